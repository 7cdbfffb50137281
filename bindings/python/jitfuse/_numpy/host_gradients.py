"""Gradients through some of NumPy's host ops, which have no rules.

The host computes f at the argument held fixed, and the first terms of f's Taylor series in d = a - stop_gradient(a) are
added. They are all 0, so the value stays NumPy's, but they carry its derivatives. The series needs as many terms as
there are gradients being taken around the call: the `order`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._stand_ins.tracer import Tracer


def _fixed(a: Any) -> Any:
    return Tracer(a.traced.apply("stop_gradient")) if isinstance(a, Tracer) else np.asarray(a)


def _inv(order: int, a: Any) -> Any:
    """(a + d)^-1 = x - x d x + x d x d x - ..., where x is the inverse of a."""
    total = inverse = np.linalg.inv(_fixed(a))
    for _ in range(order if isinstance(a, Tracer) else 0):
        total = inverse - inverse @ (a - _fixed(a)) @ total
    return total


def _solve(order: int, a: Any, b: Any) -> Any:
    x = np.linalg.solve(_fixed(a), _fixed(b))
    columns = (..., None) if np.ndim(b) == 1 else (...,)
    step = _inv(order - 1, a) @ ((b - _fixed(b))[columns] - (a - _fixed(a)) @ x[columns])
    return x + (step[..., 0] if np.ndim(b) == 1 else step).astype(x.dtype)


def _log_growth(order: int, a: Any) -> Any:
    """log det (a + d) - log det a = tr(m - m^2 / 2 + ...), where m = a^-1 d."""
    inverse, d = np.linalg.inv(_fixed(a)), a - _fixed(a)
    total, left = 0, inverse
    for k in range(1, order + 1):
        total = total - (-1) ** k / k * (left * d.mT).sum((-2, -1))
        left = left @ d @ inverse
    return total


def _slogdet(order: int, a: Any) -> Any:
    result = np.linalg.slogdet(_fixed(a))
    return result._replace(logabsdet=result.logabsdet + _log_growth(order, a))


def _det(order: int, a: Any) -> Any:
    return np.linalg.det(_fixed(a)) * np.exp(_log_growth(order, a))


def _cholesky(order: int, a: Any, /, *, upper: bool = False) -> Any:
    """The factor is l (1 + n), for the lower triangular n with n + n' + n n' = l^-1 d l'^-1."""
    if upper:
        return _cholesky(order, a.mT).mT
    factor, d = np.linalg.cholesky(_fixed(a)), a - _fixed(a)
    inverse = np.linalg.inv(factor)
    rest = m = inverse @ (np.tril(d) + np.tril(d, -1).mT) @ inverse.mT  # NumPy reads one triangle
    for _ in range(order):
        n = (np.tril(rest) + np.tril(rest, -1)) / 2
        rest = m - n @ n.mT
    return factor + factor @ n


def _sort(order: int, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(a.ravel() if axis is None else a, np.argsort(_fixed(a), axis, "stable"), axis or 0)


def _median(order: int, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    exact = np.median(_fixed(a), axis, keepdims=keepdims)
    ordered = _sort(order, a.ravel() if axis is None else np.moveaxis(a, axis, 0), 0)
    middle = ((ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2).reshape(np.shape(exact))
    return exact + np.where(np.isfinite(middle), middle - _fixed(middle), 0).astype(exact.dtype)


SERIES: dict[Any, Callable[..., Any]] = {
    np.linalg.inv: _inv,
    np.linalg.solve: _solve,
    np.linalg.slogdet: _slogdet,
    np.linalg.det: _det,
    np.linalg.cholesky: _cholesky,
    np.sort: _sort,
    np.median: _median,
}

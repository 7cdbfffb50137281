"""NumPy's statistics and calculus, and SciPy's softmax, written in the NumPy that tracers already know."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._stand_ins.tracer import FUNCTIONS, Tracer
from .common import as_tracers, axes_of, dtype_sample, raise_if, traces

_FEWEST_ROWS_TO_HALVE = 192  # of a symmetric product; smaller halves no longer repay their packing

# ---- Skipping NaN


def _without_nan(a: Any, neutral: float) -> Any:
    return np.where(np.isnan(a), a.dtype.type(neutral), a) if a.dtype.kind == "f" else a


def _skipping(function: Any, neutral: float) -> Any:
    return lambda a, *args, **kwargs: function(_without_nan(a, neutral), *args, **kwargs)


FUNCTIONS[np.nansum], FUNCTIONS[np.nancumsum] = _skipping(np.sum, 0), _skipping(np.cumsum, 0)
FUNCTIONS[np.nanprod], FUNCTIONS[np.nancumprod] = _skipping(np.prod, 1), _skipping(np.cumprod, 1)


def _nan_extreme(function: Any, neutral: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = function(_without_nan(a, neutral), axis, keepdims=keepdims)
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()] if a.dtype.kind == "f" else found


def _nan_locate(function: Any, neutral: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    raise_if(np.all(np.isnan(a), axis))
    return function(_without_nan(a, neutral), axis, keepdims=keepdims)


FUNCTIONS[np.nanmax] = partial(_nan_extreme, np.max, -np.inf)
FUNCTIONS[np.nanmin] = partial(_nan_extreme, np.min, np.inf)
FUNCTIONS[np.nanargmax] = partial(_nan_locate, np.argmax, -np.inf)
FUNCTIONS[np.nanargmin] = partial(_nan_locate, np.argmin, np.inf)


@traces(np.nanmean)
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return np.mean(a, axis, dtype, keepdims=keepdims)
    dtype = np.nanmean(dtype_sample(a), dtype=dtype).dtype
    count = np.sum(~np.isnan(a), axis, keepdims=keepdims)
    return (np.nansum(a, axis, dtype, keepdims=keepdims) / count).astype(dtype)


@traces(np.nanvar)
def _nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    deviation = np.where(np.isnan(a), 0, (a - np.nanmean(a, axis, dtype, keepdims=True)).astype(a.dtype))
    total = np.sum(deviation * deviation, axis, dtype, keepdims=keepdims)
    freedom = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, total / freedom, np.nan).astype(total.dtype)[()]


@traces(np.nanstd)
def _nanstd(*args: Any, **kwargs: Any) -> Any:
    variance = _nanvar(*args, **kwargs)
    return np.sqrt(variance).astype(variance.dtype)


# ---- Moments


@traces(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        count = math.prod(a.shape[i] for i in axes_of(a, axis))
        return (mean, np.full_like(mean, count)[()]) if returned else mean
    a, weights = as_tracers(a, weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit an array of shape {a.shape}")
        weights = np.expand_dims(np.transpose(weights, np.argsort(axes)), tuple(set(range(a.ndim)) - set(axes)))
    dtype = np.result_type(a.dtype, weights.dtype, *[np.float64] * (a.dtype.kind != "f"))
    scale = np.sum(weights, axis, dtype, keepdims=keepdims)
    raise_if(scale == 0)
    mean = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    return (mean, np.broadcast_to(scale, mean.shape).copy()[()]) if returned else mean


def _gram(x: Any, levels: int = 2) -> Any:
    """x @ x.T, whose blocks below the diagonal mirror those above."""
    if not levels or len(x) < _FEWEST_ROWS_TO_HALVE:
        return x @ x.T
    top, bottom = np.array_split(x, 2)
    across = top @ bottom.T
    return np.vstack([np.hstack([_gram(top, levels - 1), across]), np.hstack([across.T, _gram(bottom, levels - 1)])])


@traces(np.cov)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None) -> Any:
    parts = as_tracers(m) if y is None else as_tracers(m, y)
    if any(part.ndim > 2 or not part.size for part in parts) or (ddof is not None and ddof != int(ddof)):
        raise ValueError("it takes vectors and matrices that are not empty, and a whole ddof")
    dtype = np.result_type(*parts, np.float64) if dtype is None else np.dtype(dtype)
    rows = [np.atleast_2d(part).astype(dtype) for part in parts]
    is_turned = [parts[0].ndim != 1, len(rows[-1]) != 1]
    x = np.concatenate([row.T if turn and not rowvar else row for row, turn in zip(rows, is_turned, strict=False)])
    x = x - x.mean(axis=1, keepdims=True)
    freedom = x.shape[1] - (int(not bias) if ddof is None else int(ddof))
    return np.squeeze((_gram(x) * np.float64(1 / freedom if freedom > 0 else np.inf)).astype(dtype))


@traces(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = _cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diagonal(c))
    return np.clip(c / deviation[:, None] / deviation, -1, 1)


# ---- Calculus and polynomials


def _derivative(f: Any, step: Any, edge_order: int) -> Any:
    """Along the first axis."""
    if len(f) <= edge_order:
        raise ValueError("the array is too small for a numerical gradient")
    inner = (f[2:] - f[:-2]) / (2.0 * step)
    if edge_order == 1:
        first, last = (f[1:2] - f[:1]) / step, (f[-1:] - f[-2:-1]) / step
    else:
        first = -1.5 / step * f[:1] + 2.0 / step * f[1:2] + -0.5 / step * f[2:3]
        last = 0.5 / step * f[-3:-2] + -2.0 / step * f[-2:-1] + 1.5 / step * f[-1:]
    return np.concatenate([part.astype(f.dtype) for part in (first, inner, last)])


@traces(np.gradient)
def _gradient(f: Any, *steps: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = axes_of(f, axis)
    steps = (steps or (1.0,)) * (len(axes) if len(steps) < 2 else 1)
    if any(np.ndim(step) for step in steps) or edge_order not in (1, 2) or f.dtype.kind == "b":
        raise TypeError("it takes one number for each axis")
    f = f if f.dtype.kind == "f" else f.astype(np.float64)
    found = [
        Tracer(np.moveaxis(_derivative(np.moveaxis(f, i, 0), step, edge_order), 0, i).traced.in_order(f.traced.order))
        for i, step in zip(axes, steps, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


@traces(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if x is not None:
        y, x = as_tracers(y, x)
        dx = np.diff(x) if x.ndim == 1 else np.moveaxis(np.diff(x, axis=axis), axis, -1)
    elif np.ndim(dx):
        raise TypeError("dx is not a number")
    y = np.moveaxis(y, normalize_axis_index(axis, y.ndim), -1)
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@traces(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = as_tracers(p, x)
    y = np.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


# ---- SciPy's functions are known by name, since it may not be installed


def _softmax(x: Any, axis: Any = None) -> Any:
    e = np.exp(x - np.max(x, axis, keepdims=True))
    return e / np.sum(e, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    top = np.max(x, axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The largest terms are kept out of the sum, as in SciPy, so that a result near 0 keeps its digits."""
    a = np.atleast_1d(a if a.dtype.kind == "f" else a.astype(np.float64))
    top = np.max(a, axis, keepdims=True)
    ties = np.sum(a == top, axis, a.dtype, keepdims=True)
    rest = np.sum(np.where(a == top, 0, np.exp(a - top)), axis, keepdims=True)
    total = np.where(np.isfinite(top), np.log1p(rest / ties) + np.log(ties) + top, top)
    return (total if keepdims else np.squeeze(total, axes_of(a, axis)))[()]


FUNCTIONS.update({f"scipy.special.{f.__name__[1:]}": f for f in (_softmax, _log_softmax, _logsumexp)})

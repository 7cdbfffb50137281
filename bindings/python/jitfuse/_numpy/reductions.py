"""NumPy's reductions and scans."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._stand_ins.tracer import FUNCTIONS, Tracer, value_of
from .._values.ragged import Ragged
from .._values.views import Sliced
from .common import as_tracers, axes_of, dtype_sample, traces
from .joining import concatenate
from .shapes import along_axis


def _reduce(op: str, a: Tracer, axis: Any, keepdims: bool, dtype: Any = None, **attrs: Any) -> Tracer:
    value, axes = a.traced.astype(a.dtype if dtype is None else dtype), axes_of(a, axis)
    if not axes:
        value, axes, keepdims = value.apply("expand_dims", axis=(0,)), (0,), False
    if len(axes) < value.ndim:  # argmax takes one axis, or by default all
        attrs["axis"] = axes[0] if len(axes) == 1 else axes
    return Tracer.of_result(value.apply(op, keepdims=bool(keepdims), **attrs))


def _reduce_nonempty(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    """The library gives an empty maximum a value, but NumPy refuses it."""
    value, axes = a.traced, axes_of(a, axis)
    if not all(value.shape[axis] for axis in axes):
        value.pin()
        raise ValueError(f"an empty array has no {op}")
    if axes and value.trace.has_slices and not isinstance(value, Ragged):
        # At a size that leaves it empty, this reshape fails.
        first = value.apply("slice", starts=(0,) * len(axes), ends=(1,) * len(axes), axes=axes)
        shape = (first if keepdims else first.apply("squeeze", axis=axes)).late_shape()
        return Tracer.of_result(_reduce(op, a, axes, keepdims).traced.apply("reshape", shape=shape))
    return _reduce(op, a, axes, keepdims)


def _accumulate(function: Any, a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    dtype = function(dtype_sample(a), dtype=dtype).dtype
    op = {np.sum: "any", np.prod: "all"}[function] if dtype.kind == "b" else function.__name__
    return _reduce(op, a, axis, keepdims, dtype)


def _dispersion(
    function: Any, a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    dtype = function(dtype_sample(a), dtype=dtype).dtype
    return _reduce(function.__name__, a, axis, keepdims, dtype, correction=float(ddof))


def _test(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce(op, a, axis, keepdims)


def _locate(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce_nonempty(op, a, axis if axis is None else operator.index(axis), keepdims=keepdims)


FUNCTIONS.update({function: partial(_accumulate, function) for function in (np.sum, np.prod)})
FUNCTIONS.update({function: partial(_dispersion, function) for function in (np.var, np.std)})
FUNCTIONS.update({function: partial(_test, function.__name__) for function in (np.any, np.all)})
FUNCTIONS.update({function: partial(_locate, function.__name__) for function in (np.argmax, np.argmin)})
FUNCTIONS.update(dict.fromkeys((np.max, np.amax), partial(_reduce_nonempty, "max")))
FUNCTIONS.update(dict.fromkeys((np.min, np.amin), partial(_reduce_nonempty, "min")))


def _mask_for(a: Tracer, where: Any) -> Any:
    return Tracer(value_of(a.traced.trace, where).broadcast_like(a.traced))


def _with_where(function: Any, plain: Any, a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Any:
    """Adds `where` and `initial` to a reduction. What is left out is replaced by a value that changes nothing."""
    ufunc, trace = _COMBINERS[function], a.traced.trace
    initial = kwargs.pop("initial", None) if function not in (np.any, np.all) else None
    if where is not True:
        if initial is None and ufunc.identity is None:
            raise ValueError("a mask needs an initial value")
        neutral = value_of(trace, initial if ufunc.identity is None else ufunc.identity, a.dtype)
        a = Tracer(_mask_for(a, where).traced.apply("where", a.traced, neutral))
    result = plain(a, *args, **kwargs)
    return result if initial is None else ufunc(result, Tracer(value_of(trace, initial, result.dtype)))


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    if where is True:
        return _accumulate(np.mean, a, axis, dtype, keepdims=keepdims)
    dtype, mask = np.mean(dtype_sample(a), dtype=dtype).dtype, _mask_for(a, where)
    is_half = dtype.itemsize == 2 and dtype.kind not in "iu"
    total = np.sum(a, axis, np.float32 if is_half else dtype, keepdims=keepdims, where=mask)
    return (total / np.sum(mask, axis, keepdims=keepdims)).astype(dtype)


_COMBINERS: dict[Any, np.ufunc] = {
    **{np.sum: np.add, np.prod: np.multiply, np.any: np.logical_or, np.all: np.logical_and},
    **{np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum, np.amin: np.minimum},
}
FUNCTIONS.update({function: partial(_with_where, function, FUNCTIONS[function]) for function in _COMBINERS})
FUNCTIONS[np.mean] = _mean


def _along_first_axis(function: Any) -> Callable[..., Any]:
    return lambda array, axis=0, **others: function(array, axis, **others)


for _function, _ufunc in _COMBINERS.items():
    FUNCTIONS[_ufunc, "reduce"] = _along_first_axis(_function)


@traces(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@traces(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool), axis, keepdims=keepdims)


@traces(np.linalg.norm)
def _norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tracer:
    if ord == "fro" and len(axes_of(x, axis)) == 2:
        ord = None
    if ord is not None and len(axes_of(x, axis)) != 1:
        raise TypeError("an ord needs one axis")
    if axis is not None and len(axes_of(x, axis)) not in (1, 2):
        raise ValueError("Improper number of dimensions to norm.")
    dtype = np.linalg.norm(dtype_sample(x)).dtype
    return _reduce("vector_norm", x, axis, keepdims, dtype, ord=2.0 if ord is None else float(ord))


def _scan(op: str, function: Any, a: Tracer, axis: Any = None, dtype: Any = None) -> Tracer:
    value, axis = along_axis(a, axis)
    return Tracer(value.astype(function(dtype_sample(a), dtype=dtype).dtype).apply(f"cumulative_{op}", axis=axis))


def _cumulative(function: Any, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("an array of more than one axis needs the axis")
    result = function(x, axis, dtype)
    widths = [(int(i == normalize_axis_index(axis or 0, result.ndim)), 0) for i in range(result.ndim)]
    return np.pad(result, widths, constant_values=int(function is np.cumprod)) if include_initial else result


_SCANS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp}

FUNCTIONS[np.cumsum], FUNCTIONS[np.cumprod] = partial(_scan, "sum", np.cumsum), partial(_scan, "prod", np.cumprod)
FUNCTIONS[np.cumulative_sum] = partial(_cumulative, np.cumsum)
FUNCTIONS[np.cumulative_prod] = partial(_cumulative, np.cumprod)
FUNCTIONS.update({(f, "accumulate"): _along_first_axis(partial(_scan, op, f.accumulate)) for op, f in _SCANS.items()})


@traces(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a
    parts = as_tracers(*(part for part in (prepend, a, append) if part is not None))
    a = parts[prepend is not None]
    axis = normalize_axis_index(axis, a.ndim)
    if len(parts) > 1:
        edge = np.sum(a, axis, keepdims=True).traced
        a = concatenate([part if part.ndim else Tracer(part.traced.broadcast_like(edge)) for part in parts], axis)
    for _ in range(n):
        later, earlier = (a.viewed(Sliced.of(axis, part)) for part in (slice(1, None), slice(-1)))
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a

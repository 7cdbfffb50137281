"""NumPy's statistics, searches and calculus on tracers, written in the NumPy that tracers already know.

Each follows NumPy's own order of operations where that decides a result, such as the bin of a value at an edge.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._control import cond
from ._functions import _arrays, _axes, _iota, _raise_if, _sample, _traces
from ._host import _record_host_op
from ._trace import UNKNOWN, Value
from ._tracer import FUNCTIONS, Tracer

_MOST_BINS = 2**20  # whose numbers a float32 holds with room to spare
_MANY_QUERIES = 2**12  # which repay a host op, and a look at their order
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
    _raise_if(np.all(np.isnan(a), axis))
    return function(_without_nan(a, neutral), axis, keepdims=keepdims)


FUNCTIONS[np.nanmax] = partial(_nan_extreme, np.max, -np.inf)
FUNCTIONS[np.nanmin] = partial(_nan_extreme, np.min, np.inf)
FUNCTIONS[np.nanargmax] = partial(_nan_locate, np.argmax, -np.inf)
FUNCTIONS[np.nanargmin] = partial(_nan_locate, np.argmin, np.inf)


@_traces(np.nanmean)
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return np.mean(a, axis, dtype, keepdims=keepdims)
    dtype = np.nanmean(_sample(a), dtype=dtype).dtype
    count = np.sum(~np.isnan(a), axis, keepdims=keepdims)
    return (np.nansum(a, axis, dtype, keepdims=keepdims) / count).astype(dtype)


@_traces(np.nanvar)
def _nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    if a.dtype.kind != "f":
        return np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    deviation = np.where(np.isnan(a), 0, (a - np.nanmean(a, axis, dtype, keepdims=True)).astype(a.dtype))
    total = np.sum(deviation * deviation, axis, dtype, keepdims=keepdims)
    freedom = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, total / freedom, np.nan).astype(total.dtype)[()]


FUNCTIONS[np.nanstd] = lambda *args, **kwargs: np.sqrt(_nanvar(*args, **kwargs))

# ---- Moments


@_traces(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        count = math.prod(a.shape[i] for i in _axes(a, axis))
        return (mean, np.full_like(mean, count)[()]) if returned else mean
    a, weights = _arrays(a, weights)
    if weights.shape != a.shape:
        axes = _axes(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit an array of shape {a.shape}")
        weights = np.expand_dims(np.transpose(weights, np.argsort(axes)), tuple(set(range(a.ndim)) - set(axes)))
    dtype = np.result_type(a.dtype, weights.dtype, *[np.float64] * (a.dtype.kind != "f"))
    scale = np.sum(weights, axis, dtype, keepdims=keepdims)
    _raise_if(scale == 0)
    mean = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    return (mean, np.broadcast_to(scale, mean.shape).copy()[()]) if returned else mean


def _gram(x: Any, levels: int = 2) -> Any:
    """x @ x.T, whose blocks below the diagonal mirror those above."""
    if not levels or len(x) < _FEWEST_ROWS_TO_HALVE:
        return x @ x.T
    top, bottom = np.array_split(x, 2)
    across = top @ bottom.T
    return np.vstack([np.hstack([_gram(top, levels - 1), across]), np.hstack([across.T, _gram(bottom, levels - 1)])])


@_traces(np.cov)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None) -> Any:
    parts = _arrays(m) if y is None else _arrays(m, y)
    if any(part.ndim > 2 or not part.size for part in parts) or (ddof is not None and ddof != int(ddof)):
        raise ValueError("it takes vectors and matrices that are not empty, and a whole ddof")
    dtype = np.result_type(*parts, np.float64) if dtype is None else np.dtype(dtype)
    rows = [np.atleast_2d(part).astype(dtype) for part in parts]
    is_turned = [parts[0].ndim != 1, len(rows[-1]) != 1]
    x = np.concatenate([row.T if turn and not rowvar else row for row, turn in zip(rows, is_turned, strict=False)])
    x = x - x.mean(axis=1, keepdims=True)
    freedom = x.shape[1] - (int(not bias) if ddof is None else int(ddof))
    return np.squeeze((_gram(x) * np.float64(1 / freedom if freedom > 0 else np.inf)).astype(dtype))


@_traces(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = _cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviation = np.sqrt(np.diagonal(c))
    return np.clip(c / deviation[:, None] / deviation, -1, 1)


# ---- Searching and counting


def _by_order_of(queries: Any, theirs: Any, ours: Any, *args: Any) -> Any:
    """NumPy starts each search where the last one ended, which is faster than ours if the queries rise."""
    values = [x.traced for x in args if isinstance(x, Tracer)]
    trace = values[0].trace
    is_plain = all(type(x) is Value and UNKNOWN not in x.shape for x in values)
    if trace.depth or trace.gradients or not is_plain or math.prod(queries.traced.shape) < _MANY_QUERIES:
        return ours(*args)

    def on_host(*args: Any) -> Any:
        return _record_host_op(queries.traced.trace, f"numpy.{theirs.__name__}", theirs, args, {})

    flat = np.ravel(queries)
    return cond(np.all(flat[:-1] <= flat[1:]), on_host, ours, *args)


@_traces(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = _arrays(a, v)
    np.searchsorted([], 0, side)  # type: ignore[call-overload]
    if a.ndim != 1:
        raise ValueError("the sorted array must be a vector")
    return _by_order_of(v, np.searchsorted, _search, a, v, side)


def _search(a: Any, v: Any, side: str) -> Any:
    """A binary search with no branch, whose steps depend only on the length."""
    dtype = np.result_type(a, v)
    a, v = a.astype(dtype), v.astype(dtype)

    def is_before(item: Any) -> Any:  # NaN comes after every number
        return (item < v) | (np.isnan(v) & ~np.isnan(item)) if side == "left" else (item <= v) | np.isnan(v)

    low, length = np.zeros_like(v, np.int64), len(a)
    while length > 1:
        half = length // 2
        low, length = np.where(is_before(np.take(a, low + (half - 1))), low + half, low), length - half
    return low + is_before(np.take(a, low)) if length else low[()]


@_traces(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = _arrays(x, bins)
    rises, falls = np.all(bins[1:] >= bins[:-1]), np.all(bins[1:] <= bins[:-1])
    _raise_if(~(rises | falls))
    found = np.searchsorted(np.where(rises, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rises, found, len(bins) - found)[()]


@_traces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (array.astype(np.float64) for array in _arrays(x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2 or np.ndim(left) or np.ndim(right):
        raise ValueError("it takes two vectors of one length, of at least 2")
    _raise_if(~(xp[:-1] <= xp[1:]))  # NumPy's answer then depends on the way that it searches
    return _by_order_of(x, np.interp, _interpolate, x, xp, fp, left, right)


def _interpolate(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    after = _search(xp[1:-1], x, "right")
    x0, x1, y0, y1 = (np.take(table, after) for table in (xp[:-1], xp[1:], fp[:-1], fp[1:]))
    slope = np.take((fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1]), after)
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)  # an infinite end may give a number from the other side
    y = np.where(x == xp[-1], fp[-1], np.where((x == x0) | (np.isnan(y) & (y0 == y1)), y0, y))
    y = np.where(
        x < xp[0], fp[0] if left is None else left, np.where(x > xp[-1], fp[-1] if right is None else right, y)
    )
    return np.where(np.isnan(x), x, y)[()]


def _tally(places: Any, weights: Any, zeros: Any) -> Any:
    """The zeros, with each weight added at its place."""
    places, weights = _arrays(places, weights)
    amounts = weights.traced.astype(zeros.dtype).broadcast_like(places.traced)
    return Tracer(zeros.traced.apply("scatter_nd", places[:, None].traced, amounts, reduction="add"))


def _equal_bins(a: Any, count: int, limits: Any) -> tuple[Any, Any]:
    """The edges, and each element's bin. Arithmetic may be off by one bin, which a look at its edges corrects."""
    first, last = (a.min(), a.max()) if limits is None else limits
    if isinstance(first, Tracer) or isinstance(last, Tracer):
        dtype, is_point = np.result_type(first, last, a, 1.0), first == last
        first, last = np.where(is_point, first - 0.5, first), np.where(is_point, last + 0.5, last)
        edges = np.linspace(first, last, count + 1, dtype=dtype)
        _raise_if(~(np.isfinite(first) & np.isfinite(last)) | np.any(edges[:-1] >= edges[1:]))
    else:
        edges = _arrays(np.histogram_bin_edges(np.empty(0, a.dtype), count, limits), a)[0]
        first, last = (first - 0.5, last + 0.5) if first == last else (first, last)
    if not 0 < count < _MOST_BINS or edges.itemsize < 4:
        raise ValueError("NumPy counts these bins")
    x, working = a.astype(edges.dtype), np.result_type(first, last, 1.0)
    start, step = working.type(0) + first, np.subtract(last, first, dtype=working) / count

    def edge(i: Any) -> Any:  # as linspace computes it, which is quicker than looking it up
        return (i.astype(working) * step + start).astype(x.dtype)

    guess = np.clip(np.floor((x - edges[0]) / (edges[-1] - edges[0]) * count), 0, count - 1)
    found = guess - (x < edge(guess)) + ((x >= edge(guess + 1)) & (guess < count - 1))
    return edges, Tracer(found.traced.apply("astype", dtype=np.dtype(np.int32)).astype(np.int64))


@_traces(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = _arrays(a, bins, weights if weights is not None else 0)[0] if not isinstance(a, Tracer) else a
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if isinstance(bins, str) or a.dtype.kind == "b" or not a.size:
        raise TypeError("NumPy chooses these bins")
    a = np.ravel(a)
    if a.dtype == np.uint8 and weights is None and a.size > 256:  # an image, whose few levels are counted first
        levels, counts = (
            _iota(a, 256).astype(a.dtype),
            _tally(a.astype(np.int64), 1, np.zeros_like(a, np.int64, shape=256)),
        )
        return _histogram(levels, bins, (a.min(), a.max()) if range is None else range, density, counts)
    if np.ndim(bins):
        edges = _arrays(bins, a)[0]
        _raise_if(edges[:-1] > edges[1:])
        places = _search(edges[1:-1], a, "right")
    else:
        edges, places = _equal_bins(a, operator.index(bins), range)
    count = len(edges) - 1
    if edges.ndim != 1 or count < 1:
        raise ValueError("there are no bins")
    amounts: Any = np.int64(1) if weights is None else np.ravel(_arrays(weights, a)[0])
    places = np.where((a >= edges[0]) & (a <= edges[-1]), places, count)  # one more bin takes the rest
    zeros = np.zeros_like(a, np.float64 if amounts.dtype.kind == "f" else np.int64, shape=count + 1)
    totals = _tally(places.astype(np.int32).astype(np.int64), amounts, zeros)[:-1].astype(amounts.dtype)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges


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


@_traces(np.gradient)
def _gradient(f: Any, *steps: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = _axes(f, axis)
    steps = (steps or (1.0,)) * (len(axes) if len(steps) < 2 else 1)
    if any(np.ndim(step) for step in steps) or edge_order not in (1, 2) or f.dtype.kind == "b":
        raise TypeError("it takes one number for each axis")
    f = f if f.dtype.kind == "f" else f.astype(np.float64)
    found = [
        np.moveaxis(_derivative(np.moveaxis(f, i, 0), step, edge_order), 0, i).copy()
        for i, step in zip(axes, steps, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


@_traces(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if x is not None:
        y, x = _arrays(y, x)
        dx = np.diff(x) if x.ndim == 1 else np.moveaxis(np.diff(x, axis=axis), axis, -1)
    elif np.ndim(dx):
        raise TypeError("dx is not a number")
    y = np.moveaxis(y, normalize_axis_index(axis, y.ndim), -1)
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


@_traces(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = _arrays(p, x)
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
    return (total if keepdims else np.squeeze(total, _axes(a, axis)))[()]


FUNCTIONS.update({f"scipy.special.{f.__name__[1:]}": f for f in (_softmax, _log_softmax, _logsumexp)})

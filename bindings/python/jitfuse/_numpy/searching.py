"""NumPy's searches and histograms.

Each follows NumPy's own order of operations where that decides a result, such as the bin of a value at an edge.
"""

import math
import operator
from typing import Any

import numpy as np

from .._control.explicit import cond
from .._stand_ins.tracer import Tracer
from .._values.trace import UNKNOWN, Value
from .common import as_tracers, iota, raise_if, traces
from .host_ops import record_host_op

_MOST_BINS = 2**20  # whose numbers a float32 holds with room to spare
_MANY_QUERIES = 2**12  # which repay a host op, and a look at their order


def _by_order_of(queries: Any, theirs: Any, ours: Any, *args: Any) -> Any:
    """NumPy starts each search where the last one ended, which is faster than ours if the queries rise."""
    values = [x.traced for x in args if isinstance(x, Tracer)]
    trace = values[0].trace
    is_plain = all(type(x) is Value and UNKNOWN not in x.shape for x in values)
    if trace.depth or trace.gradients or not is_plain or math.prod(queries.traced.shape) < _MANY_QUERIES:
        return ours(*args)

    def on_host(*args: Any) -> Any:
        return record_host_op(queries.traced.trace, f"numpy.{theirs.__name__}", theirs, args, {})

    flat = np.ravel(queries)
    return cond(np.all(flat[:-1] <= flat[1:]), on_host, ours, *args)


@traces(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = as_tracers(a, v)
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


@traces(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = as_tracers(x, bins)
    rises, falls = np.all(bins[1:] >= bins[:-1]), np.all(bins[1:] <= bins[:-1])
    raise_if(~(rises | falls))
    found = np.searchsorted(np.where(rises, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rises, found, len(bins) - found)[()]


@traces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (array.astype(np.float64) for array in as_tracers(x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2 or np.ndim(left) or np.ndim(right):
        raise ValueError("it takes two vectors of one length, of at least 2")
    raise_if(~(xp[:-1] <= xp[1:]))  # NumPy's answer then depends on the way that it searches
    return _by_order_of(x, np.interp, _interpolate, x, xp, fp, left, right)


def _interpolate(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    after = _search(xp[1:-1], x, "right")
    x0, x1, y0, y1 = (np.take(table, after) for table in (xp[:-1], xp[1:], fp[:-1], fp[1:]))
    slope = np.take((fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1]), after)
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)  # an infinite end may give a number from the other side
    y = np.where(x == xp[-1], fp[-1], np.where((x == x0) | (np.isnan(y) & (y0 == y1)), y0, y))
    y = np.where(x > xp[-1], fp[-1] if right is None else right, y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(np.isnan(x), x, y)[()]


def tally(places: Any, weights: Any, zeros: Any) -> Any:
    """The zeros, with each weight added at its place."""
    places, weights = as_tracers(places, weights)
    amounts = weights.traced.astype(zeros.dtype).broadcast_like(places.traced)
    return Tracer(zeros.traced.apply("scatter_nd", places[:, None].traced, amounts, reduction="add"))


def _equal_bins(a: Any, count: int, limits: Any) -> tuple[Any, Any]:
    """The edges, and each element's bin. Arithmetic may be off by one bin, which a look at its edges corrects."""
    first, last = (a.min(), a.max()) if limits is None else limits
    if isinstance(first, Tracer) or isinstance(last, Tracer):
        dtype, is_point = np.result_type(first, last, a, 1.0), first == last
        first, last = np.where(is_point, first - 0.5, first), np.where(is_point, last + 0.5, last)
        edges = np.linspace(first, last, count + 1, dtype=dtype)
        raise_if(~(np.isfinite(first) & np.isfinite(last)) | np.any(edges[:-1] >= edges[1:]))
    else:
        edges = as_tracers(np.histogram_bin_edges(np.empty(0, a.dtype), count, limits), a)[0]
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


@traces(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = as_tracers(a, bins, weights if weights is not None else 0)[0] if not isinstance(a, Tracer) else a
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    if isinstance(bins, str) or a.dtype.kind == "b" or not a.size:
        raise TypeError("NumPy chooses these bins")
    a = np.ravel(a)
    if a.dtype == np.uint8 and weights is None and a.size > 256:  # an image, whose few levels are counted first
        levels = iota(a, 256).astype(a.dtype)
        counts = tally(a.astype(np.int64), 1, np.zeros_like(a, np.int64, shape=256))
        return _histogram(levels, bins, (a.min(), a.max()) if range is None else range, density, counts)
    if np.ndim(bins):
        edges = as_tracers(bins, a)[0]
        raise_if(edges[:-1] > edges[1:])
        places = _search(edges[1:-1], a, "right")
    else:
        edges, places = _equal_bins(a, operator.index(bins), range)
    count = len(edges) - 1
    if edges.ndim != 1 or count < 1:
        raise ValueError("there are no bins")
    amounts: Any = np.int64(1) if weights is None else np.ravel(as_tracers(weights, a)[0])
    if np.ndim(bins) and amounts.dtype.kind == "f":
        raise_if(~np.isfinite(amounts))  # NumPy takes differences of running sums, so one spoils the later bins
    places = np.where((a >= edges[0]) & (a <= edges[-1]), places, count)  # one more bin takes the rest
    zeros = np.zeros_like(a, np.float64 if amounts.dtype.kind == "f" else np.int64, shape=count + 1)
    totals = tally(places.astype(np.int32).astype(np.int64), amounts, zeros)[:-1].astype(amounts.dtype)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges

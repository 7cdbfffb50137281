"""NumPy's functions whose result's size depends on the elements, and reductions of what a mask selects."""

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._stand_ins.tracer import FUNCTIONS, Tracer
from .._values.masks import spread, true_places
from .._values.ragged import identity_of
from .._values.trace import UNKNOWN, Late
from .common import as_tracers, dtype_sample, raise_if, traces
from .joining import repeat_evenly
from .searching import tally


@traces(np.nonzero)
def _nonzero(a: Any) -> Any:
    if not a.ndim:
        raise ValueError("an array of rank 0 has no indices")
    return tuple(map(Tracer, true_places(a.traced.astype(bool))))


FUNCTIONS[np.flatnonzero] = lambda a: _nonzero(np.ravel(a))[0]
FUNCTIONS[np.argwhere] = lambda a: np.stack(_nonzero(a)).T
FUNCTIONS[np.extract] = lambda condition, arr: np.compress(np.ravel(condition), arr)


@traces(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    (places,) = _nonzero(as_tracers(condition, a)[0])
    return np.take(a, places, axis)


@traces(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x = as_tracers(x, 0 if weights is None else weights)[0]
    if x.ndim != 1 or not np.can_cast(x.dtype, np.int64) or operator.index(minlength) < 0:
        raise TypeError("it takes a vector of integers")
    if weights is not None:
        weights = as_tracers(weights, x)[0]
        if weights.ndim != 1 or not np.can_cast(weights.dtype, np.float64):
            raise TypeError("the weights are not a vector of numbers")
        raise_if(_count(weights) != _count(x))
    raise_if(x < 0)
    highest: Any = Tracer(x.traced.apply("max")).astype(np.int64)  # so that no wide copy of x is stored
    length = np.where(_count(x) > 0, highest + 1, 0)
    zero = x.traced.trace.constant(0, np.dtype(np.int64 if weights is None else np.float64))
    zeros = zero.apply("broadcast_to", shape=Late(np.maximum(length, minlength).traced, (UNKNOWN,)))
    return tally(x.astype(np.int64), 1 if weights is None else weights, Tracer(zeros))


@traces(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if not isinstance(repeats, Tracer) and not np.ndim(repeats):
        return repeat_evenly(a, repeats, axis)
    a = as_tracers(a, repeats)[0]
    a, axis = (np.ravel(a), 0) if axis is None else (a, axis)
    if not isinstance(repeats, Tracer):
        return np.take(a, np.repeat(np.arange(a.shape[axis]), repeats), axis)
    counts: Any = repeats
    if not np.can_cast(counts.dtype, np.int64):
        raise TypeError("the counts are not integers")
    raise_if(counts < 0)
    ends = np.cumsum(np.maximum(np.broadcast_to(counts, a.shape[axis]).astype(np.int64), 0))
    places: Any = Tracer(a.traced.trace.apply("iota", shape=Late(ends[-1].traced, (UNKNOWN,))))
    return np.take(a, np.searchsorted(ends, places, "right"), axis)


def _count(a: Any) -> Any:
    return Tracer.of_result(a.traced.apply("size"))


def _stably(op: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """NumPy's own sort is faster, so it is a host op wherever the size is known."""
    if UNKNOWN not in a.traced.shape or (op == "argsort" and not (stable or kind in ("stable", "mergesort"))):
        raise TypeError("NumPy sorts it")
    a = np.ravel(a) if axis is None else a
    return Tracer(a.traced.apply(op, axis=normalize_axis_index(-1 if axis is None else axis, a.ndim)))


FUNCTIONS[np.sort], FUNCTIONS[np.argsort] = partial(_stably, "sort"), partial(_stably, "argsort")


@traces(np.unique)
def _unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    flat: Any = np.ravel(ar)
    order: Any = Tracer(flat.traced.apply("argsort"))
    is_by_radix = flat.itemsize <= 2 and flat.dtype.kind != "f"  # which NumPy uses only for a stable sort
    ordered = flat[order] if return_index or return_inverse else np.sort(flat, stable=is_by_radix or None)
    is_new = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])  # all NaNs count as one
    is_first = np.concatenate([np.ones_like(ordered[:1], bool), is_new])
    (firsts,) = _nonzero(is_first)
    results = [ordered[firsts], *[order[firsts]] * return_index]
    if return_inverse:
        inverse = np.zeros_like(order)
        inverse[order] = np.cumsum(is_first) - 1
        results.append(Tracer(inverse.traced.apply("reshape", shape=ar.traced.late_shape())))
    if return_counts:
        results.append(np.diff(np.append(firsts, _count(flat))))
    return results[0] if len(results) == 1 else tuple(results)


FUNCTIONS[np.union1d] = lambda ar1, ar2: _unique(np.concatenate(as_tracers(ar1, ar2), None))

# ---- Reductions


def _extreme(function: Any, whole: Any, mask: Any) -> Any:
    raise_if(~np.any(mask))
    return function(whole, where=mask, initial=identity_of(function.__name__[-3:], whole.dtype))


def _variance(function: Any, whole: Any, mask: Any, ddof: Any = 0) -> Any:
    deviation = whole - np.mean(whole, where=mask)
    dtype = np.var(dtype_sample(whole)).dtype
    total = np.sum(deviation * deviation, dtype=np.promote_types(dtype, np.float32), where=mask)
    variance = (total / np.maximum(np.sum(mask) - ddof, 0)).astype(dtype)
    return variance if function is np.var else np.sqrt(variance)


def _under_mask(function: Any, whole: Any, mask: Any, **kwargs: Any) -> Any:
    return function(whole, where=mask, **kwargs)


def _reduce(function: Any, masked: Any, plain: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A reduction of a whole selection needs no selection."""
    keywords = {"ddof"} if masked is _variance else {"dtype"} if function in (np.sum, np.prod, np.mean) else set()
    if not args and kwargs.keys() <= keywords and (found := spread(a.traced)):
        return masked(function, Tracer(found.whole), Tracer(found.mask), **kwargs)
    return plain(a, *args, **kwargs)


for _masked, _functions in {
    _under_mask: (np.sum, np.prod, np.mean, np.any, np.all),
    _extreme: (np.max, np.amax, np.min, np.amin),
    _variance: (np.var, np.std),
}.items():
    FUNCTIONS.update({f: partial(_reduce, f, _masked, FUNCTIONS[f]) for f in _functions})

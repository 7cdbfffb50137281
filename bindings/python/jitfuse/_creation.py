"""NumPy's functions that make an array from traced values, or pass one through."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ._conditions import Slot
from ._functions import _arrays, _astype, _at_least, _laid_out, _stack, _traces
from ._structure import flatten
from ._trace import ANY_ORDER, UNKNOWN
from ._tracer import FUNCTIONS, StandIn, Tracer, trace_among, value_of
from ._views import MaybeCopied, view_of


def _nested(things: Any, like: Any, dtype: Any) -> Tracer:
    if isinstance(things, list | tuple) and any(isinstance(leaf, StandIn) for leaf in flatten(things)[0]):
        return _stack([_nested(thing, like, dtype) for thing in things])
    return Tracer(value_of(trace_among(like), things, dtype))


@_traces(np.array)
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Tracer:
    np.array(0, order=order)
    if (
        isinstance(object, Tracer)
        and not object.is_numpy_scalar
        and not copy
        and (dtype is None or object.dtype == dtype)
    ):
        if order in ("K", "A", None):
            return _at_least(ndmin, object)
        return _at_least(ndmin, _in_order(object, order.upper()))
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    value = _nested(object, object, None if dtype is None else np.dtype(dtype)).traced
    return _at_least(ndmin, Tracer(_laid_out(value, order or "K")))


def _in_order(array: Tracer, order: str) -> Tracer:
    """The array itself if NumPy would find it in this order, and else a copy."""
    memory, argument = array.traced_memory.value, array.of_argument
    trace, view = memory.trace, view_of(array.view_steps[argument.depth if argument else 0 :])
    if view and argument:
        is_ordered = partial(_is_ordered, view, order)
        is_kept = is_ordered(trace.arrays[argument.position])
        trace.conditions.require(is_kept, is_ordered, Slot(argument.position))
    elif view and UNKNOWN not in memory.shape and trace.assume_c_order(memory.order):
        if array.view_steps or order != "C":
            memory.pin()
        is_kept = _is_ordered(view, order, np.empty(memory.shape, memory.dtype))
    else:
        return array.viewed(MaybeCopied(array.traced, ANY_ORDER))
    return array if is_kept else Tracer(_laid_out(array.traced, order))


def _is_ordered(view: Any, order: str, array: Any) -> bool:
    return bool(view(array).flags[order])


@_traces(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tracer:
    return _array(a, dtype, copy=copy, order=order)


FUNCTIONS[np.ascontiguousarray] = lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1)
FUNCTIONS[np.asfortranarray] = lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1)
FUNCTIONS[np.isscalar] = lambda element: element.is_numpy_scalar
FUNCTIONS[np.iterable] = lambda y: y.ndim > 0
FUNCTIONS[np.isrealobj] = lambda x: x.dtype.kind != "c"


def _convert(kind: type, value: Tracer, /) -> Tracer:
    """As np.float32(x) does."""
    return Tracer.of_result(_astype(value, kind).traced) if value.ndim == 0 else _asarray(value, kind)


FUNCTIONS.update({np.dtype(code).type: partial(_convert, np.dtype(code).type) for code in "?bhilqBHILQefd"})


@_traces(np.linspace)
def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    working = np.result_type(start, stop, 1.0)
    first, last = (_astype(x, working) for x in _arrays(start, stop))
    num, span = operator.index(num), np.subtract(last, first)
    intervals = num - bool(endpoint)
    if intervals < 1:
        raise ValueError("there are fewer than two points")
    counts, step = np.arange(num, dtype=working).reshape(-1, *[1] * span.ndim), span / intervals
    points = np.where(np.any(step == 0), counts / intervals * span, counts * step) + first  # the step may underflow
    if endpoint:
        points = np.where(counts == intervals, last, points)
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.issubdtype(dtype, np.integer) else points).astype(dtype)
    return (points, step) if retstep else points

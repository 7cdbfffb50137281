"""NumPy's functions that make an array from traced values, or pass one through."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .._calls.arrays import supported_dtype
from .._calls.conditions import Slot
from .._calls.nesting import leaves_of
from .._stand_ins.tracer import FUNCTIONS, StandIn, Tracer, trace_among, value_of
from .._values.trace import ANY_ORDER, REVERSED, UNKNOWN, Value
from .._values.views import Broadcast, MaybeCopied, view_of
from .common import as_ints, as_tracers, iota, promotes_as, traces
from .joining import stack
from .shapes import with_least_rank

ORDERS = {"C": 0, "c": 0, "F": REVERSED, "f": REVERSED}


def _nested(things: Any, like: Any, dtype: Any) -> Tracer:
    if isinstance(things, list | tuple) and any(isinstance(leaf, StandIn) for leaf in leaves_of(things)):
        return stack([_nested(thing, like, dtype) for thing in things])
    return Tracer(value_of(trace_among(like), things, dtype))


@traces(np.array)
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Tracer:
    np.array(0, order=order)  # NumPy checks the order
    is_array = isinstance(object, Tracer) and not object.is_numpy_scalar
    if is_array and not copy and (dtype is None or object.dtype == dtype):
        if order in ("K", "A", None):
            return with_least_rank(ndmin, object)
        return with_least_rank(ndmin, _in_order(object, order.upper()))
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    value = _nested(object, object, None if dtype is None else np.dtype(dtype)).traced
    return with_least_rank(ndmin, Tracer(laid_out(value, order or "K")))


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
        return array.viewed(MaybeCopied(array.traced, ANY_ORDER, ORDERS[order]))
    return array if is_kept else Tracer(laid_out(array.traced, order))


def _is_ordered(view: Any, order: str, array: Any) -> bool:
    return bool(view(array).flags[order])


@traces(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tracer:
    return _array(a, dtype, copy=copy, order=order)


FUNCTIONS[np.ascontiguousarray] = lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1)
FUNCTIONS[np.asfortranarray] = lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1)
FUNCTIONS[np.isscalar] = lambda element: element.is_numpy_scalar
FUNCTIONS[np.iterable] = lambda y: y.ndim > 0
FUNCTIONS[np.isrealobj] = lambda x: x.dtype.kind != "c"


def _convert(kind: type, value: Tracer, /) -> Tracer:
    """As np.float32(x) does."""
    array = _asarray(value, kind)
    return array if array.ndim else Tracer.of_result(array.traced)


FUNCTIONS.update({np.dtype(code).type: partial(_convert, np.dtype(code).type) for code in "?bhilqBHILQefd"})


@traces(np.linspace)
def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    working = np.result_type(start, stop, 1.0)
    first, last = (astype(x, working) for x in as_tracers(start, stop))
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


# ---- Copies, and arrays of one number


def laid_out(value: Value, order: Any) -> Value:
    """Kernels choose their own layouts. NumPy's decides whether a later reshape is a view, and a result's order."""
    np.empty(0).copy(order)  # NumPy checks the order
    return value if order in ("K", "k") else value.in_order(ORDERS.get(order, ANY_ORDER))


@traces(np.astype)
def astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer:
    return x if x.dtype == dtype and not copy else Tracer(x.traced.astype(dtype), is_numpy_scalar=x.is_numpy_scalar)


@traces(np.copy)
def copy_of(a: Tracer, order: Any = "K", subok: bool = False) -> Tracer:
    return Tracer(laid_out(a.traced, order))


@traces(np.full_like)
def _full_like(
    a: Tracer, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    fill = value_of(a.traced.trace, fill_value, supported_dtype(a.dtype if dtype is None else dtype, "a result"))
    filled = fill.broadcast_like(a.traced) if shape is None else Broadcast(as_ints(shape)).read(fill)
    return Tracer(laid_out(filled.in_order(a.traced.order), order))


@traces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, like: Tracer, device: Any = None) -> Any:
    np.empty(0, order=order, device=device)  # type: ignore[call-overload]
    filled = _full_like(as_tracers(fill_value, like)[0], fill_value, dtype, shape=shape)
    return Tracer(laid_out(filled.traced, order or "C"))


def _trace_filled(plain: Any, alike: Any, fill: float) -> None:
    FUNCTIONS[alike] = lambda a, *args, **kwargs: _full_like(a, fill, *args, **kwargs)
    FUNCTIONS[plain] = lambda shape, dtype=None, order="C", **others: _full(shape, fill, dtype, order, **others)


_trace_filled(np.zeros, np.zeros_like, 0.0)
_trace_filled(np.empty, np.empty_like, 0.0)
_trace_filled(np.ones, np.ones_like, 1.0)


# ---- Matrices and grids


@traces(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return np.diagonal(v, k)
    positions = iota(v, len(v) + abs(k))
    by_row = np.pad(v, (max(-k, 0), max(k, 0)))[:, None]
    return np.where(positions[:, None] + k == positions, by_row, v.dtype.type(0))


@traces(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    np.meshgrid(indexing=indexing)  # type: ignore[call-overload]
    if not copy and any(type(x) is np.ndarray for x in xi):
        raise TypeError("it would give a view of an ordinary array")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids: Any = [
        np.reshape(x, [-1 if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(as_tracers(*xi), axes, strict=True)
    ]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


# ---- What needs no elements

FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
FUNCTIONS[np.iscomplexobj] = lambda x: False
FUNCTIONS[np.result_type] = lambda *things: np.result_type(*map(promotes_as, things))

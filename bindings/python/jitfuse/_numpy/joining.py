"""NumPy's functions that join, repeat, pad and gather arrays."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .._stand_ins.tracer import FUNCTIONS, Tracer, value_of
from .._values.indexing import as_indices
from .common import as_ints, as_tracers, axes_of, traces
from .shapes import along_axis, expand_dims, with_least_rank


@traces(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tracer:
    if axis is None and any(x.__class__ in (int, float) for x in arrays):
        raise TypeError("a Python number takes the others' width")
    values, axes = zip(*(along_axis(array, axis) for array in as_tracers(*arrays)), strict=True)
    dtype = np.concatenate([np.empty(0, value.dtype) for value in values], dtype=dtype).dtype
    return Tracer(values[0].trace.apply("concat", *(value.astype(dtype) for value in values), axis=axes[0]))


@traces(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    return concatenate([expand_dims(array, axis) for array in as_tracers(*arrays)], axis, dtype=dtype)


@traces(np.hstack)
def _hstack(tup: Any) -> Tracer:
    arrays = [with_least_rank(1, array) for array in as_tracers(*tup)]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@traces(np.vstack)
def _vstack(tup: Any) -> Tracer:
    return concatenate([with_least_rank(2, array) for array in as_tracers(*tup)])


@traces(np.roll)
def _roll(a: Tracer, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return Tracer(a.traced.apply("roll", shift=(sum(as_ints(shift)),)))
    value = a.traced
    for places, along in np.broadcast(as_ints(shift), as_ints(axis)):
        value = value.apply("roll", shift=(int(places),), axis=axes_of(a, int(along)))
    return Tracer(value)


@traces(np.tile)
def _tile(A: Tracer, reps: Any) -> Tracer:
    counts = as_ints(reps)
    value = with_least_rank(len(counts), A).traced
    return Tracer(value.apply("tile", repetitions=(1,) * (value.ndim - len(counts)) + counts))


def repeat_evenly(a: Tracer, repeats: Any, axis: Any = None) -> Tracer:
    value, axis = along_axis(a, axis)
    return Tracer(value.apply("repeat", repeats=operator.index(repeats), axis=axis))


@traces(np.pad)
def _pad(array: Tracer, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tracer:
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"the mode {mode!r} takes no constant_values")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    fill = value_of(array.traced.trace, 0 if constant_values is None else constant_values, array.dtype)
    if fill.ndim:
        raise TypeError("there is more than one constant value")
    if (widths < 0).any():
        raise ValueError("numpy.pad takes no negative widths")
    return Tracer(array.traced.apply("pad", fill, pads=as_ints(widths.T.ravel()), mode=mode))


FUNCTIONS[np.tril] = lambda m, k=0: Tracer(m.traced.apply("tril", k=k))
FUNCTIONS[np.triu] = lambda m, k=0: Tracer(m.traced.apply("triu", k=k))


def _gather(op: str, a: Any, indices: Any, axis: Any) -> Tracer:
    a, indices = as_tracers(a, indices)
    value, axis = along_axis(a, axis)
    return Tracer.of_result(value.apply(op, as_indices(indices.traced), axis=axis))


FUNCTIONS[np.take] = lambda a, indices, axis=None: _gather("take", a, indices, axis)
FUNCTIONS[np.take_along_axis] = lambda arr, indices, axis=-1: _gather("take_along_axis", arr, indices, axis)


@traces(type(np.r_).__getitem__)
def _join_items(joiner: Any, key: Any) -> Any:
    """np.r_ and np.c_, for arrays and numbers."""
    items = key if type(key) is tuple else (key,)
    dtype = np.result_type(*(np.asarray(x) if type(x) is list else x for x in items))
    parts = [x.astype(dtype) for x in as_tracers(*items)]
    if joiner is np.r_:
        return concatenate([with_least_rank(1, x) for x in parts])
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in parts], -1)


@traces(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate(as_tracers(arr, values), axis)


FUNCTIONS[np.dstack] = lambda tup: np.concatenate([np.atleast_3d(x) for x in as_tracers(*tup)], 2)


@traces(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return np.hstack([x if x.ndim > 1 else np.reshape(x, (-1, 1)) for x in as_tracers(*tup)])


@traces(np.block)
def _block(arrays: Any) -> Any:
    """The innermost lists join along the last axis, those around them along the one before, and so on."""
    leaves, depths = [], set()

    def visit(item: Any, depth: int) -> None:
        if type(item) is tuple:
            raise TypeError("only lists arrange blocks")
        if type(item) is not list:
            leaves.append(item)
            depths.add(depth)
            return
        for each in item:
            visit(each, depth + 1)

    visit(arrays, 0)
    (depth,), blocks = depths, as_tracers(*leaves)
    rank, dtype = max(depth, *(x.ndim for x in blocks)), np.result_type(*(x.dtype for x in blocks))
    remaining = (with_least_rank(rank, x.astype(dtype)) for x in blocks)

    def join(item: Any, axis: int) -> Any:
        return concatenate([join(each, axis + 1) for each in item], axis) if axis else next(remaining)

    return join(arrays, -depth)


def _cut_at(arr: Tracer, position: Any, axis: Any, gap: int) -> tuple[Any, Any, int]:
    """What lies before a position, and what lies from `gap` after it on."""
    if type(position) is bool or isinstance(position, Tracer):
        raise TypeError("the position is not a constant integer")
    value, axis = along_axis(arr, axis)
    whole = Tracer(value)
    size = whole.shape[axis]
    start = operator.index(position) + size * (position < 0)
    if not 0 <= start <= size - gap:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {size}")
    others = (slice(None),) * axis
    return whole[*others, :start], whole[*others, start + gap :], axis


@traces(np.delete)
def _delete(arr: Tracer, obj: Any, axis: Any = None) -> Tracer:
    *parts, axis = _cut_at(arr, obj, axis, gap=1)
    return concatenate(parts, axis)


@traces(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tracer:
    before, after, axis = _cut_at(as_tracers(arr, values)[0], obj, axis, gap=0)
    new: Any = with_least_rank(before.ndim, Tracer(value_of(before.traced.trace, values, before.dtype)))
    new = np.moveaxis(new, 0, axis)
    shape = (*before.shape[:axis], new.shape[axis], *before.shape[axis + 1 :])
    return concatenate([before, np.broadcast_to(new, shape), after], axis)


def _shift_by_half(sign: int, x: Tracer, axes: Any = None) -> Tracer:
    axes = axes_of(x, axes)
    return _roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


FUNCTIONS[np.fft.fftshift] = partial(_shift_by_half, 1)
FUNCTIONS[np.fft.ifftshift] = partial(_shift_by_half, -1)

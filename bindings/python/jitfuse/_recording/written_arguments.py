"""Arrays that the caller owns and the function writes to.

Each becomes one more output of the program, in the argument's own memory. That is right only while no other array
shares that memory, which is a condition of the trace. Arguments that do share it are traced as views of one array.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from .._calls.arrays import Array
from .._calls.conditions import Slot
from .._calls.watches import Watch
from .._native import share_memory
from .._stand_ins.tracer import Tracer
from .._values.trace import Trace, Value
from .._values.views import Picked, Reshaped, Sliced, ViewStep


def _placement(a: Array, b: Array) -> tuple[Any, ...]:
    return a.ctypes.data - b.ctypes.data, a.shape, a.strides, b.shape, b.strides


def _is_same_view(a: Array, b: Array) -> bool:
    return a is b or (a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides)


def _is_placed(placement: tuple[Any, ...], a: Array, b: Array) -> bool:
    return _placement(a, b) == placement


def overlapping_groups(arrays: dict[int, Array], written: Iterable[int]) -> list[set[int]]:
    """The positions of the arguments that share memory with one that is written, and so on from those."""
    groups: list[set[int]] = []
    for position in written:
        if any(position in group for group in groups):
            continue
        group = [position]
        for member in group:
            group += [i for i, array in arrays.items() if i not in group and share_memory(arrays[member], array)]
        groups.append(set(group))
    return [group for group in groups if len(group) > 1]


def _steps_to(trace: Trace, array: Array, start: int, length: int) -> tuple[ViewStep, ...]:
    """The array as a view of the `length` elements from the address `start`."""
    offset = (array.ctypes.data - start) // array.itemsize
    if array.flags.c_contiguous:
        return Sliced(0, offset, offset + array.size), Reshaped("reshape", {"shape": array.shape})
    strides = [stride // array.itemsize * 8 for stride in array.strides]
    positions = as_strided(np.arange(length, dtype=np.int64)[offset:], array.shape, strides)
    return (Picked((0,), (trace.constant(positions),), 0),)


def join(trace: Trace, tracers: dict[int, Tracer]) -> dict[int, Tracer]:
    """New stand-ins for a group of arguments that overlap."""
    arrays = {position: trace.arrays[position] for position in tracers}
    first, *others = arrays
    if len({array.dtype for array in arrays.values()}) > 1:
        raise trace.refuse("a jitted function cannot write to memory that its arguments see as different dtypes")
    if all(_is_same_view(arrays[first], arrays[other]) for other in others):
        for other in others:
            trace.conditions.require(True, _is_same_view, Slot(first), Slot(other))
        return {position: tracers[first].viewed().as_argument(position) for position in tracers}
    for other in others:
        placed = partial(_is_placed, _placement(arrays[first], arrays[other]))
        trace.conditions.require(True, placed, Slot(first), Slot(other))
    starts, ends = zip(*map(byte_bounds, arrays.values()), strict=True)
    length = (max(ends) - min(starts)) // arrays[first].itemsize
    zero = trace.constant(0, arrays[first].dtype)
    whole = Tracer(zero.apply("broadcast_to", shape=(length,)))
    views = {}
    for position, array in arrays.items():
        tracers[position].traced.pin()
        view = whole.viewed(*_steps_to(trace, array, min(starts), length))
        view.write_part((), tracers[position].traced)
        views[position] = view.as_argument(position)
    return views


def require_apart(trace: Trace, written: Iterable[int], groups: Iterable[set[int]], captured: Iterable[Watch]) -> None:
    """The elements of a captured array are constants of the program, which no write would reach."""
    shared = set(written).union(*groups)
    for a, b in combinations(trace.arrays, 2):
        if {a, b} & shared and not any({a, b} <= group for group in groups):
            trace.conditions.require(False, share_memory, Slot(a), Slot(b))
    for watch in (watch for watch in captured if type(watch.holder) is np.ndarray):
        for position in written:
            if share_memory(trace.arrays[position], watch.holder):
                raise trace.refuse(
                    f"a jitted function cannot write to an argument that shares memory with {watch.place}, which it "
                    "captured; pass both as arguments"
                )
            trace.conditions.require(False, share_memory, Slot(position), watch.holder)


def final_values(tracers: dict[int, Tracer]) -> Iterator[tuple[int, Value]]:
    for position, tracer in tracers.items():
        if position in tracer.traced_memory.writers:
            yield position, tracer.traced

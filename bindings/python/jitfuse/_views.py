"""Views and indexing, in a graph whose values never change.

A view is a list of steps from an array's memory. Each step can `read` a value through itself, and `write` one back:
that makes a new value of the whole array, with the viewed part replaced.
"""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ._trace import ANY_ORDER, Late, Value

_FAR = 2**62  # past either end of any axis


class Step(Protocol):
    def read(self, whole: Value) -> Value: ...
    def write(self, whole: Value, part: Value) -> Value: ...


@dataclass(frozen=True)
class Sliced:
    axis: int
    start: int
    stop: int
    step: int = 1

    @classmethod
    def of(cls, axis: int, key: slice) -> "Sliced":
        def bound(given: Any, default: int) -> int:
            return default if given is None else max(-_FAR, min(operator.index(given), _FAR))

        step = bound(key.step, 1)
        first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
        return cls(axis, bound(key.start, first), bound(key.stop, last), step)

    def read(self, whole: Value) -> Value:
        whole.trace.has_slices = True
        return whole.apply("slice", starts=(self.start,), ends=(self.stop,), axes=(self.axis,), steps=(self.step,))

    def write(self, whole: Value, part: Value) -> Value:
        axis = self.axis
        if self.step != 1:
            length = Late(whole.apply("size", axis=(axis,)), (whole.shape[axis],))
            positions = Sliced(0, self.start, self.stop, self.step).read(whole.trace.apply("iota", shape=length))
            return Picked((axis,), (positions,), axis).write(whole, part)
        pieces = [Sliced(axis, 0, self.start).read(whole)] if self.start else []
        pieces.append(part)
        if self.stop != _FAR:  # the rest starts where the part ends, which is not at `stop` if that is before `start`
            sizes = [piece.apply("size", axis=(axis,)) for piece in pieces]
            end = Late(reduce(lambda a, b: a.apply("add", b), sizes), (sum(piece.shape[axis] for piece in pieces),))
            pieces.append(whole.apply("slice", starts=end, ends=(_FAR,), axes=(axis,)))
        return whole.trace.apply("concat", *pieces, axis=axis)


@dataclass(frozen=True)
class Reshaped:
    """Any op that keeps the elements in order."""

    op: str
    attrs: dict[str, Any]

    def read(self, whole: Value) -> Value:
        return whole.apply(self.op, **self.attrs)

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("reshape", shape=whole.late_shape())


@dataclass(frozen=True)
class Reinterpreted:
    dtype: Any

    def read(self, whole: Value) -> Value:
        return whole.apply("bitcast", dtype=self.dtype)

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("bitcast", dtype=whole.dtype)


@dataclass(frozen=True)
class Permuted:
    axes: tuple[int, ...]

    def read(self, whole: Value) -> Value:
        return whole.apply("permute_dims", axes=self.axes)

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("permute_dims", axes=tuple(map(self.axes.index, range(len(self.axes)))))


@dataclass(frozen=True)
class Broadcast:
    shape: tuple[int, ...]

    def read(self, whole: Value) -> Value:
        return whole.apply("broadcast_to", shape=self.shape).in_order(ANY_ORDER)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of np.broadcast_to is read-only")


@dataclass(frozen=True)
class Windowed:
    windows: tuple[tuple[int, int], ...]  # each an axis and a size; an axis may come again

    def read(self, whole: Value) -> Value:
        for axis, size in self.windows:
            whole = whole.apply("window", sizes=(size,), axes=(axis,))
        return whole.in_order(ANY_ORDER)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of sliding_window_view is read-only")


@dataclass(frozen=True)
class MaybeCopied:
    """Precedes a reshape that NumPy makes a view or a copy by the strides. The two agree until something is written."""

    seen: Value
    order: int  # of the memory, as in Value; ANY_ORDER for a slice or transpose of it

    def read(self, whole: Value) -> Value:
        return whole if whole is self.seen else self.write(whole, whole)

    def write(self, whole: Value, part: Value) -> Value:
        if not whole.trace.assume_c_order(self.order):
            raise whole.trace.refuse(
                "the reshape of a slice, a transpose or an array that is not in C order may or may not share memory "
                "with it; .copy() the array before any write"
            )
        return part


@dataclass(frozen=True, eq=False)
class Picked:
    """Indexing by arrays of integers. The axes of the broadcast indices start at `position` in the result."""

    axes: tuple[int, ...]
    indices: tuple[Value, ...]
    position: int

    def _coordinates(self) -> Value:
        shape = reduce(lambda a, b: a.apply("add", b), self.indices).late_shape()
        spread = [index.apply("broadcast_to", shape=shape) for index in self.indices]
        return spread[0].apply("stack", *spread[1:], axis=-1)

    def _index_axes(self, start: int) -> tuple[int, ...]:
        return tuple(range(start, start + max(index.ndim for index in self.indices)))

    def read(self, whole: Value) -> Value:
        if self.axes == (self.position,):
            return whole.apply("take", *self.indices, axis=self.position)
        picked = whole.move_axes(self.axes, tuple(range(len(self.axes)))).apply("gather_nd", self._coordinates())
        return picked.move_axes(self._index_axes(0), self._index_axes(self.position))

    def write(self, whole: Value, part: Value) -> Value:
        front = tuple(range(len(self.axes)))
        updates = part.move_axes(self._index_axes(self.position), self._index_axes(0))
        written = whole.move_axes(self.axes, front).apply("scatter_nd", self._coordinates(), updates)
        return written.move_axes(front, self.axes)


class Selection(NamedTuple):
    steps: tuple[Step, ...]
    is_view: bool


def _single(array: Value, axis: int, index: int) -> Sliced:
    size = array.shape[axis]
    if not -size <= index < size:
        array.pin()
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return Sliced(axis, index, index + 1 or _FAR)


def as_indices(index: Value) -> Value:
    if index.dtype.kind == "b":
        raise index.trace.refuse("indexing by a boolean mask gives a shape that depends on values; use np.where")
    if index.dtype.kind not in "iu":
        raise IndexError(f"arrays used as indices must be of integer type, not {index.dtype}")
    return index.astype(np.int64)


def _spell_out(key: tuple[Any, ...], rank: int) -> list[Any]:
    """An item for each axis, and None for each new one."""
    items = list(key) if any(item is Ellipsis for item in key) else [*key, ...]
    omitted = rank - sum(item is not None and item is not Ellipsis for item in key)
    if omitted < 0:
        raise IndexError(f"too many indices for an array of rank {rank}")
    if sum(item is Ellipsis for item in key) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    at = items.index(...)
    return items[:at] + [slice(None)] * omitted + items[at + 1 :]


def select(array: Value, key: tuple[Any, ...]) -> Selection:
    """Each item of the key is None, an ellipsis, a slice, an int or a Value."""
    has_arrays = any(isinstance(item, Value) for item in key)
    if has_arrays:  # ints then count as arrays in deciding where the picked axes go
        key = tuple(array.trace.constant(item) if isinstance(item, int) else item for item in key)
    items = _spell_out(key, array.ndim)
    steps: list[Step] = []
    old_items = [item for item in items if item is not None]
    for axis, item in enumerate(old_items):
        if isinstance(item, int):
            steps.append(_single(array, axis, item))
        elif isinstance(item, slice) and item != slice(None):
            steps.append(Sliced.of(axis, item))
    if dropped := tuple(axis for axis, item in enumerate(old_items) if isinstance(item, int)):
        steps.append(Reshaped("squeeze", {"axis": dropped}))
    new_items = [item for item in items if not isinstance(item, int)]
    if added := tuple(axis for axis, item in enumerate(new_items) if item is None):
        steps.append(Reshaped("expand_dims", {"axis": added}))
    if has_arrays:
        axes = tuple(axis for axis, item in enumerate(new_items) if isinstance(item, Value))
        places = [place for place, item in enumerate(key) if isinstance(item, Value)]
        are_adjacent = places[-1] - places[0] < len(places)
        steps.append(Picked(axes, tuple(as_indices(new_items[axis]) for axis in axes), axes[0] if are_adjacent else 0))
    return Selection(tuple(steps), not has_arrays)


def write_through(whole: Value, steps: tuple[Step, ...], part: Value) -> Value:
    """The array after `part` is broadcast and assigned to a view of it."""
    stages = [whole]
    for step in steps:
        stages.append(step.read(stages[-1]))
    target = stages.pop()
    if part.ndim > target.ndim:
        part = part.apply("squeeze", axis=tuple(range(part.ndim - target.ndim)))
    part = part.astype(target.dtype).broadcast_like(target)
    for step in reversed(steps):
        part = step.write(stages.pop(), part)
    return part.in_order(whole.order)

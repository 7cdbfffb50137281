"""Views, in a graph whose values never change.

A view is a list of steps from an array's memory. Each step can `read` a value through itself, and `write` one back:
that makes a new value of the whole array, with the viewed part replaced. Most steps can instead `place` a part: say
where a box within their result lies within their operand.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._calls.arrays import Array
from .affine import Affine, from_data
from .masks import Spread, are_same, spread
from .ragged import length_of, sliced, updated
from .trace import ANY_ORDER, UNKNOWN, Late, Value

FAR = 2**62  # past either end of any axis
_UPDATE_COST = 100  # of one update_slice, in copies of an element
WIDEST_WEAVE = 4  # a slice with a longer step is written element by element


Offsets: TypeAlias = dict[int, Affine]  # by axis, where a part starts; it fills any other axis
Placed: TypeAlias = tuple[Value, Offsets]


class ViewStep(Protocol):
    """It may also have `place`, which gives None where it does not apply, and `of_array`, which does it in NumPy."""

    def read(self, whole: Value) -> Value: ...
    def write(self, whole: Value, part: Value) -> Value: ...


def moved(offsets: Offsets, axis: int, by: Affine | int) -> Offsets:
    return offsets | {axis: offsets.get(axis, Affine(0)) + by}


@dataclass(frozen=True)
class Sliced:
    axis: int
    start: int
    stop: int
    step: int = 1

    @classmethod
    def of(cls, axis: int, key: slice) -> "Sliced":
        def bound(given: Any, default: int) -> int:
            return default if given is None else max(-FAR, min(operator.index(given), FAR))

        step = bound(key.step, 1)
        first, last = (0, FAR) if step > 0 else (-1, -FAR)
        return cls(axis, bound(key.start, first), bound(key.stop, last), step)

    def read(self, whole: Value) -> Value:
        whole.trace.has_slices = True
        return whole.apply("slice", starts=(self.start,), ends=(self.stop,), axes=(self.axis,), steps=(self.step,))

    def of_array(self, array: Array) -> Array:
        return array[(*[slice(None)] * self.axis, slice(self.start, self.stop, self.step))]

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed | None:
        axis, trace = self.axis, whole.trace
        if self.step == 1 and not whole.has_pinned_shape:
            before = Sliced(axis, 0, self.start).read(whole).apply("size", axis=(axis,))
            return part, moved(offsets, axis, from_data(before, 0, FAR // 4))
        size = length_of(whole, axis).now if trace.depth else whole.shape[axis]  # in a loop, it is worth pinning
        positions = range(size)[self.start : self.stop : self.step]
        if self.step == 1:
            return part, moved(offsets, axis, positions.start)
        if self.step == -1 and whole.has_pinned_shape and positions:
            last = -offsets.get(axis, Affine(0)) + positions.start
            return part.apply("flip", axis=(axis,)), offsets | {axis: last + 1 - length_of(part, axis)}
        if axis in offsets or not positions or not whole.has_pinned_shape or abs(self.step) > WIDEST_WEAVE:
            return None
        if self.step < 0:
            part, positions = part.apply("flip", axis=(axis,)), positions[::-1]
        # The elements between are written back as they were, in groups of a step that must lie within the axis.
        span = len(positions) * positions.step
        start = min(positions.start, whole.shape[axis] - span)
        if start < 0:
            return None
        box = sliced(whole, {other: (offset, length_of(part, other)) for other, offset in offsets.items()})
        strands = [Sliced(axis, start + i, start + span, positions.step).read(box) for i in range(positions.step)]
        strands[positions.start - start] = part
        woven = trace.apply("stack", *strands, axis=axis + 1).apply("flatten", start_dim=axis, end_dim=axis + 1)
        return woven, moved(offsets, axis, start)

    def write(self, whole: Value, part: Value) -> Value:
        axis = self.axis
        if self.step != 1:
            length = Late(whole.apply("size", axis=(axis,)), (whole.shape[axis],))
            positions = Sliced(0, self.start, self.stop, self.step).read(whole.trace.apply("iota", shape=length))
            return Picked((axis,), (positions,), axis).write(whole, part)
        pieces = [Sliced(axis, 0, self.start).read(whole)] if self.start else []
        pieces.append(part)
        if self.stop != FAR:  # the rest starts where the part ends, which is not at `stop` if that is before `start`
            sizes = [piece.apply("size", axis=(axis,)) for piece in pieces]
            end = Late(reduce(lambda a, b: a.apply("add", b), sizes), (sum(piece.shape[axis] for piece in pieces),))
            pieces.append(whole.apply("slice", starts=end, ends=(FAR,), axes=(axis,)))
        return whole.trace.apply("concat", *pieces, axis=axis)


@dataclass(frozen=True)
class Boxed:
    """Slices with a step of 1 whose bounds vary with a loop, an int argument or data, and are in range."""

    parts: tuple[tuple[int, Affine, Affine], ...]  # each an axis, a start and a length

    def read(self, whole: Value) -> Value:
        return sliced(whole, {axis: (start.resolved(), length.resolved()) for axis, start, length in self.parts})

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed:
        for axis, start, _ in self.parts:
            offsets = moved(offsets, axis, start.resolved())
        return part, offsets

    def write(self, whole: Value, part: Value) -> Value:
        return updated(whole, *self.place(whole, part, {}))

    def of_array(self, array: Array) -> Array:
        for axis, start, length in self.parts:
            array = Sliced(axis, start.resolved().now, (start + length).resolved().now).of_array(array)
        return array


@dataclass(frozen=True)
class Flipped:
    axis: int

    def read(self, whole: Value) -> Value:
        return whole.apply("flip", axis=(self.axis,))

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed:
        if (axis := self.axis) in offsets:
            offsets = offsets | {axis: length_of(whole, axis) - offsets[axis] - length_of(part, axis)}
        return self.read(part), offsets

    def write(self, whole: Value, part: Value) -> Value:
        return self.read(part)

    def of_array(self, array: Array) -> Array:
        return np.flip(array, self.axis)


@dataclass(frozen=True)
class Reshaped:
    """Any op that keeps the elements in order."""

    op: str
    attrs: dict[str, Any]

    def read(self, whole: Value) -> Value:
        return whole.apply(self.op, **self.attrs)

    def of_array(self, array: Array) -> Array:
        result: Array = getattr(np, self.op)(array, *self.attrs.values())
        return result

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed | None:
        if self.op not in ("squeeze", "expand_dims"):
            return None
        axes = self.attrs["axis"]
        kept = [axis for axis in range(max(whole.ndim, part.ndim)) if axis not in axes]
        if self.op == "squeeze":
            return part.apply("expand_dims", axis=axes), {kept[axis]: x for axis, x in offsets.items()}
        if offsets.keys() & set(axes):  # the part may be empty there
            return None
        return part.apply("squeeze", axis=axes), {kept.index(axis): x for axis, x in offsets.items()}

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("reshape", shape=whole.late_shape())


class Raveled(Reshaped):
    def of_array(self, array: Array) -> Array:
        return array.ravel()


@dataclass(frozen=True)
class OnePart:
    """Changes nothing. It marks the real or imaginary part of a complex array, which in NumPy has gaps."""

    def read(self, whole: Value) -> Value:
        return whole

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed:
        return part, offsets

    def write(self, whole: Value, part: Value) -> Value:
        return part


@dataclass(frozen=True)
class Reinterpreted:
    dtype: Any

    def read(self, whole: Value) -> Value:
        return whole.apply("bitcast", dtype=self.dtype)

    def of_array(self, array: Array) -> Array:
        return np.asarray(array.view(self.dtype))

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("bitcast", dtype=whole.dtype)


@dataclass(frozen=True)
class Permuted:
    axes: tuple[int, ...]

    def read(self, whole: Value) -> Value:
        return whole.apply("permute_dims", axes=self.axes)

    def of_array(self, array: Array) -> Array:
        return array.transpose(self.axes)

    def place(self, whole: Value, part: Value, offsets: Offsets) -> Placed:
        return self.write(whole, part), {self.axes[axis]: x for axis, x in offsets.items()}

    def write(self, whole: Value, part: Value) -> Value:
        return part.apply("permute_dims", axes=tuple(map(self.axes.index, range(len(self.axes)))))


@dataclass(frozen=True)
class Broadcast:
    shape: tuple[int, ...]

    def read(self, whole: Value) -> Value:
        return whole.apply("broadcast_to", shape=self.shape).in_order(ANY_ORDER)

    def of_array(self, array: Array) -> Array:
        return np.broadcast_to(array, self.shape)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of np.broadcast_to is read-only")


@dataclass(frozen=True)
class Windowed:
    windows: tuple[tuple[int, int], ...]  # each an axis and a size; an axis may come again

    def read(self, whole: Value) -> Value:
        for axis, size in self.windows:
            whole = whole.apply("window", sizes=(size,), axes=(axis,))
        return whole.in_order(ANY_ORDER)

    def of_array(self, array: Array) -> Array:
        sizes, axes = [size for _, size in self.windows], [axis for axis, _ in self.windows]
        return sliding_window_view(array, sizes, axes)  # type: ignore[call-overload,no-any-return]

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of sliding_window_view is read-only")


@dataclass(frozen=True)
class MaybeCopied:
    """Precedes a reshape that NumPy makes a view or a copy by the strides. The two agree until something is written."""

    seen: Value
    order: int  # of the memory, as in Value; ANY_ORDER for a slice or transpose of it
    asked_order: int | None = None  # by ascontiguousarray or the like, which copies by the strides too

    def read(self, whole: Value) -> Value:
        whole = whole if whole is self.seen else self.write(whole, whole)
        return whole if self.asked_order is None else whole.in_order(self.asked_order)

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
    reduction: str = "none"  # how a write combines with what is there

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

    def read_affine(self, whole: Value) -> Value:
        """The same for integers that rise evenly along each axis, which then need not be in memory."""

        def at(starts: dict[int, int]) -> Value:
            return reduce(lambda x, axis: Sliced(axis, starts[axis], starts[axis] + 1).read(x), starts, whole)

        zeros = tuple(index.scalar(0).broadcast_like(index) for index in self.indices)
        picked = replace(self, indices=zeros).read(at(dict.fromkeys(self.axes, 0)))
        origin, later = dict.fromkeys(range(whole.ndim), 0), picked.ndim - self.position - len(self._index_axes(0))
        for axis, index in zip(self.axes, self.indices, strict=True):
            stride = at(origin | {axis: 1}).apply("subtract", at(origin)).apply("sum")
            size = Late(whole.apply("size", axis=(axis,)), (whole.shape[axis],))
            checked = stride.apply("broadcast_to", shape=size).apply("take", index, axis=0)  # fails on a bad index
            wrapped = index.apply("add", size.tensor.apply("sum"))
            distance = index.apply("less", index.scalar(0)).apply("where", wrapped, index).apply("multiply", checked)
            if later:
                distance = distance.apply("expand_dims", axis=tuple(range(index.ndim, index.ndim + later)))
            picked = picked.apply("add", distance)
        return picked

    def write(self, whole: Value, part: Value) -> Value:
        front = tuple(range(len(self.axes)))
        updates = part.move_axes(self._index_axes(self.position), self._index_axes(0))
        is_known = type(whole) is type(part) is Value and UNKNOWN not in whole.shape + part.shape
        count = math.prod(updates.shape[: len(self._index_axes(0))])
        is_few = is_known and 0 < count * _UPDATE_COST < math.prod(whole.shape)
        if whole.trace.depth and is_few and self.reduction == "none":
            return self._write_one_by_one(whole, updates, count)
        written = whole.move_axes(self.axes, front)
        written = written.apply("scatter_nd", self._coordinates(), updates, reduction=self.reduction)
        return written.move_axes(front, self.axes)

    def _write_one_by_one(self, whole: Value, updates: Value, count: int) -> Value:
        """A scatter may copy the whole array, which a loop would then do in every turn."""
        trace, box = whole.trace, [1 if axis in self.axes else size for axis, size in enumerate(whole.shape)]
        trace.pin_shapes(whole.sources | updates.sources)
        trace.may_fail_midway = True
        coordinates = self._coordinates().apply("reshape", shape=(count, len(self.axes)))
        columns = [Sliced(1, i, i + 1).read(coordinates) for i in range(len(self.axes))]
        rows = updates.apply("reshape", shape=(count * box[0], *box[1:]))

        def write_one(index: Value, array: Value) -> Value:
            offsets = [column.apply("dynamic_slice", index, sizes=(1,)) for column in columns]
            row = rows.apply("dynamic_slice", index.apply("multiply", index.scalar(box[0])), sizes=(box[0],))
            return array.apply("update_slice", row, *offsets, axes=self.axes, from_end=True)

        return trace.fold(trace.constant(count), whole, write_one)


@dataclass(frozen=True, eq=False)
class Masked:
    """Indexing by one mask of the array's own shape."""

    mask: Value
    picked: Picked  # from the flattened array

    def read(self, whole: Value) -> Value:
        part = self.picked.read(whole.apply("reshape", shape=(-1,)))
        return whole.trace.record(Spread(whole, self.mask), [part], part.dtype, part.shape)

    def write(self, whole: Value, part: Value) -> Value:
        if (found := spread(part)) and are_same(found.mask, self.mask):
            return self.mask.apply("where", found.whole, whole)
        return self.picked.write(whole.apply("reshape", shape=(-1,)), part).apply("reshape", shape=whole.late_shape())


def read_through(value: Value, steps: tuple[ViewStep, ...]) -> Value:
    for step in steps:
        value = step.read(value)
    return value


def view_of(steps: tuple[ViewStep, ...]) -> Callable[[Array], Array] | None:
    """Takes the same view of a real array. Whether a reshape copies is then left to NumPy."""
    bounds = [x.resolved() for step in steps if isinstance(step, Boxed) for part in step.parts for x in part[1:]]
    if not all(symbol.slot for bound in bounds for symbol, _ in bound.terms):
        return None
    for bound in bounds:
        bound.pin()
    takers = [getattr(step, "of_array", None) for step in steps if not isinstance(step, MaybeCopied)]
    known = [take for take in takers if take]
    return None if None in takers else lambda array: reduce(lambda view, take: take(view), known, array)

"""Views and indexing, in a graph whose values never change.

A view is a list of steps from an array's memory. Each step can `read` a value through itself, and `write` one back:
that makes a new value of the whole array, with the viewed part replaced. Most steps can instead `place` a part: say
where a box within their result lies within their operand. A run of those becomes one update_slice.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import _native
from ._affine import Affine, from_data
from ._arrays import Array
from ._masks import Spread, are_same, distance_between, require_fit, spread, true_places
from ._ragged import Ragged, extents_of, length_of, sliced, updated
from ._trace import ANY_ORDER, UNKNOWN, Late, Trace, Value

_FAR = 2**62  # past either end of any axis
_UPDATE_COST = 100  # of one update_slice, in copies of an element
_LARGE = 256  # elements, whose copy costs more than a few steps
_HUGE = 2**14  # elements, whose copy in every call costs more than a trace for each shape
_THIN = 8  # a part is thin if its array is this many times as large
_WIDEST_WEAVE = 4  # a slice with a longer step is written element by element


Offsets: TypeAlias = dict[int, Affine]  # by axis, where a part starts; it fills any other axis
Placed: TypeAlias = tuple[Value, Offsets]


class Step(Protocol):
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
            return default if given is None else max(-_FAR, min(operator.index(given), _FAR))

        step = bound(key.step, 1)
        first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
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
            return part, moved(offsets, axis, from_data(before, 0, _FAR // 4))
        size = length_of(whole, axis).now if trace.depth else whole.shape[axis]  # in a loop, it is worth pinning
        positions = range(size)[self.start : self.stop : self.step]
        if self.step == 1:
            return part, moved(offsets, axis, positions.start)
        if self.step == -1 and whole.has_pinned_shape and positions:
            last = -offsets.get(axis, Affine(0)) + positions.start
            return part.apply("flip", axis=(axis,)), offsets | {axis: last + 1 - length_of(part, axis)}
        if axis in offsets or not positions or not whole.has_pinned_shape or abs(self.step) > _WIDEST_WEAVE:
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
        if self.stop != _FAR:  # the rest starts where the part ends, which is not at `stop` if that is before `start`
            sizes = [piece.apply("size", axis=(axis,)) for piece in pieces]
            end = Late(reduce(lambda a, b: a.apply("add", b), sizes), (sum(piece.shape[axis] for piece in pieces),))
            pieces.append(whole.apply("slice", starts=end, ends=(_FAR,), axes=(axis,)))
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
        trace.pinned |= (whole.sources | updates.sources) & trace.array_bits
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


class Scalar(NamedTuple):
    """A traced integer that indexes as an int does, unlike an array of rank 0."""

    value: Value


class Selection(NamedTuple):
    steps: tuple[Step, ...]
    is_view: bool


def _single(array: Value, axis: int, index: int) -> Sliced:
    size = array.shape[axis]
    if size != UNKNOWN and not -size <= index < size:
        array.pin()
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return Sliced(axis, index, index + 1 or _FAR)


def _position(array: Value, axis: int, index: Affine | Value) -> Affine:
    """From the start, and in range."""
    size = length_of(array, axis)
    if size.is_from_data:
        x, end = as_indices(index) if isinstance(index, Value) else index.value(array.trace), size.value(array.trace)
        x = x.apply("less", x.scalar(0)).apply("where", x.apply("add", end), x)
        safe = x.apply("minimum", end.apply("subtract", end.scalar(1))).apply("relu")
        array.trace.raise_if_any(safe.apply("not_equal", x).apply("logical_or", end.apply("equal", end.scalar(0))))
        return from_data(safe, 0, size.highest() - 1)
    if isinstance(index, Value):  # taking it from all the positions checks it
        every = array.trace.apply("iota", shape=(size.pin(),))
        return from_data(every.apply("take", as_indices(index), axis=0), 0, size.now - 1)
    position = index if index.at_least(0) else index + size
    if not (position.at_least(0) and size.at_least(position + 1)):
        raise IndexError(f"index {index.pin()} is out of bounds for axis {axis} with size {size.pin()}")
    return position


def _span(size: Affine, key: slice) -> tuple[Affine, Affine, int]:
    """The lowest position, the distance past the highest, and the step. As in slice.indices, bounds are clamped."""
    step = 1 if key.step is None else key.step.pin() if isinstance(key.step, Affine) else operator.index(key.step)
    shift = int(range(0, 0, step).step < 0)

    def bound(given: Any, default: Affine) -> Affine:
        if given is None:
            return default
        given = given if isinstance(given, Affine) else Affine(operator.index(given))
        given = (given if given.at_least(0) else given + size) + shift
        return Affine(0) if not given.at_least(0) else given if size.at_least(given) else size

    first, last = (key.stop, key.start) if shift else (key.start, key.stop)
    low, high = bound(first, Affine(0)), bound(last, size)
    return low, high - low if high.at_least(low) else Affine(0), step


def _span_from_data(trace: Trace, size: Affine, key: slice) -> tuple[Affine, Affine]:
    """The same for a step of 1, where only the program can compare the bounds."""
    if key.step not in (None, 1):
        raise trace.refuse("a jitted function cannot slice by an array's value with a step")
    zero, end = trace.constant(0), size.value(trace)
    if isinstance(key.start, Scalar) and isinstance(key.stop, Scalar):
        width = distance_between(key.start.value, key.stop.value)
        if width and 0 < width <= size.lowest():  # where the slice would be clipped, NumPy runs the call
            start = as_indices(key.start.value)
            safe = start.apply("clip", zero, (size - width).value(trace))
            has_wrapped = as_indices(key.stop.value).apply("less", start)
            trace.raise_if_any(safe.apply("not_equal", start).apply("logical_or", has_wrapped))
            return from_data(safe, 0, size.highest() - width), Affine(width)

    def bound(given: Any, default: Value) -> Value:
        if given is None:
            return default
        x = as_indices(_as_array(trace, given if isinstance(given, Affine | Scalar) else operator.index(given)))
        return x.apply("less", zero).apply("where", x.apply("add", end), x).apply("clip", zero, end)

    start, most = bound(key.start, zero), size.highest()
    length = bound(key.stop, end).apply("subtract", start).apply("relu")
    return from_data(start, 0, most), from_data(length, 0, most, typical=min(most, 2))


def _is_from_data(size: Affine, key: slice) -> bool:
    parts = key.start, key.stop, key.step
    return any(isinstance(x, Scalar) for x in parts) or (size.is_from_data and parts != (None, None, -1))


def _varies(array: Value, axis: int, item: Any) -> bool:
    parts = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
    return bool(extents_of(array)[axis]) or any(isinstance(part, Affine | Scalar) for part in parts)


def _slicing_steps(array: Value, items: list[Any]) -> list[Step]:
    """An int leaves an axis of size 1."""
    box, steps = [], list[Step]()
    for axis, item in enumerate(items):
        if isinstance(item, Value) or (isinstance(item, slice) and item == slice(None)):
            continue
        if not _varies(array, axis, item):
            steps.append(Sliced.of(axis, item) if isinstance(item, slice) else _single(array, axis, item))
        elif isinstance(item, slice) and _is_from_data(length_of(array, axis), item):
            box.append((axis, *_span_from_data(array.trace, length_of(array, axis), item)))
        elif isinstance(item, slice):
            start, length, step = _span(length_of(array, axis), item)
            if abs(step) > 1 or all(symbol.slot for symbol, _ in length.terms):
                length = Affine(length.pin())
            box.append((axis, start, length))
            steps += [Flipped(axis)] * (step < 0) + [Sliced(axis, 0, _FAR, abs(step))] * (abs(step) > 1)
        else:
            index = item.value if isinstance(item, Scalar) else item if isinstance(item, Affine) else Affine(item)
            box.append((axis, _position(array, axis, index), Affine(1)))
    return [Boxed(tuple(box)), *steps] if box else steps


def as_indices(index: Value) -> Value:
    if index.dtype.kind == "b":
        raise TypeError("the indices are bools")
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


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype.kind == "b" and item.ndim > 0


def _without_masks(array: Value, key: tuple[Any, ...]) -> Iterator[Any]:
    """A mask stands for the indices of its true elements, along as many axes as it has."""
    widths = [item.ndim if _is_mask(item) else int(item is not None and item is not Ellipsis) for item in key]
    axis = 0
    for item, width in zip(key, widths, strict=True):
        if _is_mask(item):
            require_fit(item, array, axis)
        yield from true_places(item) if _is_mask(item) else [item]
        axis += array.ndim - sum(widths) if item is Ellipsis else width


def _as_array(trace: Trace, item: Any) -> Any:
    if isinstance(item, Affine | Scalar):
        return item.value(trace) if isinstance(item, Affine) else item.value
    return trace.constant(item) if isinstance(item, int) else item


def _without_symbols(item: Any) -> Any:
    if isinstance(item, slice):
        return slice(*map(_without_symbols, (item.start, item.stop, item.step)))
    return item.pin() if isinstance(item, Affine) else item.value if isinstance(item, Scalar) else item


def select(array: Value, key: tuple[Any, ...]) -> Selection:
    """Each item of the key is None, an ellipsis, a slice, an int, an Affine, a Scalar or a Value."""
    if UNKNOWN in array.shape:
        key = tuple(map(_without_symbols, key))
    has_arrays = any(isinstance(item, Value) for item in key)
    if has_arrays and len(key) == 1 and _is_mask(mask := key[0]) and mask.ndim == array.ndim:
        require_fit(mask, array, 0)
        return Selection((Masked(mask, Picked((0,), tuple(true_places(mask, is_flat=True)), 0)),), False)
    if has_arrays:
        key = tuple(_without_masks(array, key))
        # Ints now count as arrays in deciding where the picked axes go
        key = tuple(_as_array(array.trace, item) for item in key)
    items = _spell_out(key, array.ndim)
    old_items = [item for item in items if item is not None]
    steps = _slicing_steps(array, old_items)
    if dropped := tuple(axis for axis, item in enumerate(old_items) if isinstance(item, int | Affine | Scalar)):
        steps.append(Reshaped("squeeze", {"axis": dropped}))
    new_items = [item for item in items if not isinstance(item, int | Affine | Scalar)]
    if added := tuple(axis for axis, item in enumerate(new_items) if item is None):
        steps.append(Reshaped("expand_dims", {"axis": added}))
    if has_arrays:
        axes = tuple(axis for axis, item in enumerate(new_items) if isinstance(item, Value))
        places = [place for place, item in enumerate(key) if isinstance(item, Value)]
        are_adjacent = places[-1] - places[0] < len(places)
        steps.append(Picked(axes, tuple(as_indices(new_items[axis]) for axis in axes), axes[0] if are_adjacent else 0))
    return Selection(tuple(steps), not has_arrays)


def masked_view(array: Value, key: tuple[Any, ...]) -> tuple[tuple[Step, ...], Value] | None:
    """For a key such as `i, mask` or `:, mask`: the view that it selects from, and the mask, lined up with that."""
    places = [place for place, item in enumerate(key) if isinstance(item, Value) or item is None or item is Ellipsis]
    if len(places) != 1 or not _is_mask(mask := key[places[0]]):
        return None
    before, after = key[: places[0]], key[places[0] + 1 :]
    steps = select(array, (*before, *[slice(None)] * mask.ndim, *after)).steps
    view, axis = reduce(lambda value, step: step.read(value), steps, array), sum(type(x) is slice for x in before)
    require_fit(mask, view, axis)
    rest = tuple(range(mask.ndim, view.ndim - axis))
    return steps, mask.apply("expand_dims", axis=rest) if rest else mask


def view_of(steps: tuple[Step, ...]) -> Callable[[Array], Array] | None:
    """Takes the same view of a real array. Whether a reshape copies is then left to NumPy."""
    bounds = [x.resolved() for step in steps if isinstance(step, Boxed) for part in step.parts for x in part[1:]]
    if not all(symbol.slot for bound in bounds for symbol, _ in bound.terms):
        return None
    for bound in bounds:
        bound.pin()
    takers = [getattr(step, "of_array", None) for step in steps if not isinstance(step, MaybeCopied)]
    known = [take for take in takers if take]
    return None if None in takers else lambda array: reduce(lambda view, take: take(view), known, array)


def _emit_box(box: dict[int, range], graph: "_native.Graph", operands: list[int]) -> int:
    offsets = [_native.graph_constant(graph, np.array(positions.start, np.int64)) for positions in box.values()]
    attrs = {"sizes": tuple(map(len, box.values())), "axes": tuple(box)}
    return _native.graph_apply(graph, "dynamic_slice", operands + offsets, attrs, {})


def _set_thin_reads_apart(whole: Value) -> None:
    """Makes a dynamic_slice of each row or element that was read from an array which is about to be overwritten.

    An ordinary slice may fuse with work that follows the write, and the whole array would be copied to keep it.
    """
    trace, elements = whole.trace, math.prod(whole.shape)
    may_pin = trace.depth or whole.has_pinned_shape or elements >= _HUGE
    if type(whole) is not Value or elements < _LARGE or not may_pin:
        return
    boxes: dict[int, dict[int, range]] = {whole.id: {}}
    for node in [*takewhile(whole.id.__lt__, reversed(trace.views))][::-1]:
        op, x, attrs = trace.views[node]
        if op != "slice" or x.id not in boxes or attrs.get("steps") != (1,):
            continue
        axis, (start,), (stop,) = attrs["axes"][0], attrs["starts"], attrs["ends"]
        box = boxes[x.id] | {axis: boxes[x.id].get(axis, range(whole.shape[axis]))[start:stop]}
        if 0 < math.prod(len(box.get(i, range(size))) for i, size in enumerate(whole.shape)) <= elements // _THIN:
            trace.pinned |= whole.sources & trace.array_bits
            trace.tape[node] = trace.tape[node]._replace(does=partial(_emit_box, box), operands=(whole.id,))
            del trace.views[node]
        else:
            boxes[node] = box


def _is_scattered(whole: Value, steps: tuple[Step, ...], target: Value, part: Value) -> bool:
    """Whether the view is a thin part of a large array, and no box that update_slice could write."""
    values = whole, target, part
    if whole.trace.depth or any(type(x) is not Value or UNKNOWN in x.shape for x in values):
        return False
    if not all(isinstance(x, Sliced | Boxed | Flipped | Reshaped | Permuted | MaybeCopied | Picked) for x in steps):
        return False
    is_box = not any(
        isinstance(step, Picked)
        or (isinstance(step, Reshaped) and step.op == "reshape")
        or (isinstance(step, Sliced) and abs(step.step) > _WIDEST_WEAVE)
        for step in steps
    )
    is_thin = math.prod(whole.shape) >= max(_HUGE, _THIN * math.prod(target.shape))
    return is_thin and not is_box and whole.trace.assume_c_order(whole.order)


def _axes_reached(step: Step) -> int:
    """How many of the first axes it may change."""
    return 1 + max(step.axes) if isinstance(step, Picked) else 1 + step.axis if isinstance(step, Sliced) else _FAR


def _scatter(whole: Value, steps: tuple[Step, ...], part: Value) -> Value:
    """The same view of the elements' numbers says where each goes.

    Those places and the part are read at an offset that only the run knows. So they are complete, and any index that
    led to them has been checked, before the first element is overwritten.
    """
    trace, cut = whole.trace, min(max(map(_axes_reached, steps)), whole.ndim)

    def listed(x: Value) -> Value:
        """The later axes move as one piece."""
        return x.apply("expand_dims", axis=(0,)).apply("flatten", start_dim=0, end_dim=x.ndim - whole.ndim + cut)

    sizes = Late(Sliced(0, 0, cut).read(whole.apply("shape")), whole.shape[:cut])
    count = Late(whole.apply("size", axis=tuple(range(cut))), (math.prod(sizes.now),))
    places = trace.apply("iota", shape=count).apply("reshape", shape=sizes)
    reduction = "none"
    for step in steps:
        if isinstance(step, MaybeCopied):
            step.write(whole, whole)  # which refuses a view that may be a copy
        elif isinstance(step, Picked):
            places, reduction = step.read_affine(places), step.reduction
        else:
            places = step.read(places)
    places, part = places.apply("reshape", shape=(-1,)), listed(part)
    zero = Sliced(0, 0, 1).read(places).apply("sum").apply("minimum", places.scalar(0))
    length = places.late_shape()
    places, part = (x.apply("dynamic_slice", zero, sizes=length) for x in (places, part))
    with trace.indices_in_range():
        flat = listed(whole).apply("scatter_nd", places.apply("expand_dims", axis=(1,)), part, reduction=reduction)
    written = flat.apply("reshape", shape=whole.late_shape())
    trace.scatters[written.id] = whole.id, (places.id, part.id)
    return written


def write_through(whole: Value, steps: tuple[Step, ...], part: Value, in_place: bool) -> Value:
    """The array after `part` is broadcast and assigned to a view of it.

    Where most of a temporary is replaced, joining the pieces is better than an update, since that fuses.
    """
    stages = [whole]
    for step in steps:
        stages.append(step.read(stages[-1]))
    target = stages[-1]
    if part.ndim > target.ndim:
        part = part.apply("squeeze", axis=tuple(range(part.ndim - target.ndim)))
    part = part.astype(target.dtype).broadcast_like(target)
    if in_place and _is_scattered(whole, steps, target, part):
        return _scatter(whole, steps, part).in_order(whole.order)
    in_place |= (
        whole.trace.depth > 0 or isinstance(target, Ragged) or 2 * math.prod(target.shape) < math.prod(whole.shape)
    )
    offsets: Offsets = {}
    for step, before, after in reversed([*zip(steps, stages, stages[1:], strict=False)]):
        place = getattr(step, "place", None) if in_place else None
        placed = place and place(before, part, offsets)
        if not placed and offsets:
            part, offsets = updated(after, part, offsets), {}
            placed = place and place(before, part, offsets)
        part, offsets = placed or (step.write(before, part), {})
    if offsets and UNKNOWN not in whole.shape:
        _set_thin_reads_apart(whole)
    return replace(updated(whole, part, offsets), sources=whole.sources | part.sources).in_order(whole.order)

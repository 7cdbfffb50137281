"""Arrays whose lengths change from turn to turn of a loop, such as `a[i, :i]`.

A loop's body has one shape for each value, so such an array is computed in a window of a fixed size that covers it. It
stays a recipe until a reduction or a write needs it. That chooses the window, and masks what lies outside the array.
To waste little, the turns are split into a few stretches by their lengths, each with a window of its own size.
A length that data decide has no useful bound, so a reduction over it is a loop over small windows.
An op with no rule here pins the lengths, and the loop is then unrolled.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .affine import Affine, from_data
from .trace import ELEMENTWISE, UNKNOWN, Trace, Value

_FREE_ELEMENTS = 256  # computing so many in vain costs about as much as calling a kernel
_STRETCHES = 8
_GATHER_COST = 4  # in copies of an element
_BLOCK = 32  # the window that moves along a length from data


class Window(NamedTuple):
    start: Affine
    size: int


class Room(NamedTuple):
    """How far along an axis a window may reach, and still lie in the memory of one of the arrays that it reads."""

    start: Affine
    size: int


class Extent(NamedTuple):
    length: Affine
    rooms: frozenset[Room]
    weight: int  # the most elements that were read for each position along it


Windows: TypeAlias = tuple[Window | None, ...]  # by axis


@dataclass(frozen=True, eq=False)
class Ragged(Value):
    """Its `shape` is that of the first turn, its other sizes are pinned, and its `id` is no node's."""

    extents: tuple[Extent | None, ...]
    build: Callable[[Windows], Value]  # takes a window for each axis that has an extent

    def pin(self) -> None:
        for extent in filter(None, self.extents):
            extent.length.pin()

    def settled(self) -> Value:
        self.pin()
        return self.build(tuple(x and Window(Affine(0), x.length.now) for x in self.extents)).in_order(self.order)

    def intercept(self, op: str, operands: tuple[Value, ...], attrs: dict[str, Any], shape: tuple[int, ...]) -> Any:
        for extent in filter(None, self.extents):
            for symbol, _ in extent.length.terms:
                symbol.require_unchanged()
        if op in ELEMENTWISE:
            return _map(lambda *values: self.trace.apply(op, *values, **attrs), operands, shape)
        return _RULES[op](op, shape, *operands, **attrs) if op in _RULES else None

    def spread(self, other: Value) -> Value:
        if np.broadcast_shapes(other.shape, self.shape) != self.shape:
            raise ValueError(f"could not broadcast an array of shape {other.shape} to {self.shape}")
        spread = _map(lambda x, like: x.apply("broadcast_to", shape=like.shape), (other, self), self.shape, self)
        return replace(spread, dtype=other.dtype) if spread else other.settled().broadcast_like(self.settled())


def extents_of(value: Value) -> tuple[Extent | None, ...]:
    return value.extents if isinstance(value, Ragged) else (None,) * value.ndim


def length_of(value: Value, axis: int) -> Affine:
    if extent := extents_of(value)[axis]:
        return extent.length
    value.trace.pin_shapes(value.sources)
    return Affine(value.shape[axis])


def _recipe(like: Value, shape: Any, extents: Any, build: Callable[[Windows], Value], *others: Value) -> Value:
    if not any(extents):
        return build((None,) * len(extents))
    sources = reduce(int.__or__, (value.sources for value in others), like.sources)
    like.trace.pin_shapes(sources)

    @cache
    def guarded(windows: Windows) -> Value:
        """A slope outside the array may be infinite, and its gradient of 0 would then turn into NaN."""
        value = build(windows)
        if not like.trace.gradients or value.dtype.kind in "biu":
            return value
        return _masked(value, value.scalar(1), windows, [extent and extent.length for extent in extents])

    return Ragged(like.trace, sys.maxsize, like.dtype, tuple(shape), sources, like.order, tuple(extents), guarded)


# ---- Windows


def _fits(window: Window, room: Room) -> bool:
    start = window.start - room.start
    return start.lowest() >= 0 and start.highest() + window.size <= room.size


def windowed(value: Value, windows: Windows) -> Value:
    """Where a window reaches past the array, it holds any elements."""
    if isinstance(value, Ragged):
        pairs = [(w, None) if extent else (None, w) for w, extent in zip(windows, value.extents, strict=True)]
        own, windows = zip(*pairs, strict=True)
        value = value.build(own)
    given = {axis: Window(window.start.resolved(), window.size) for axis, window in enumerate(windows) if window}
    inside = {axis: window for axis, window in given.items() if _fits(window, Room(Affine(0), value.shape[axis]))}
    value = _cut(value, inside)
    for axis in sorted(given.keys() - inside.keys()):
        value = _cut_overhanging(value, axis, given[axis])
    return value


def _cut(value: Value, windows: dict[int, Window]) -> Value:
    if moving := {axis: window for axis, window in windows.items() if window.start.terms}:
        if (view := value.trace.views.get(value.id)) and (cut := _cut_before_view(windows, value.ndim, *view)):
            return cut
        starts, sizes = zip(*moving.values(), strict=True)
        value = value.apply("dynamic_slice", *(x.value(value.trace) for x in starts), sizes=sizes, axes=tuple(moving))
    for axis, (start, size) in windows.items():
        if axis not in moving and size < value.shape[axis]:
            value = value.apply("slice", starts=(start.constant,), ends=(start.constant + size,), axes=(axis,))
    return value


def _cut_before_view(windows: dict[int, Window], rank: int, op: str, x: Value, attrs: dict[str, Any]) -> Value | None:
    """A dynamic_slice reads memory, so one of a view would have the whole view copied there, in every turn."""
    if type(x) is not Value or UNKNOWN in x.shape:
        return None
    if op == "slice":
        if len(attrs.get("axes", ())) != 1:
            return None
        (axis,), (start,), (stop,), (step,) = attrs["axes"], attrs["starts"], attrs["ends"], attrs.get("steps", (1,))
        if window := windows.get(axis):
            first = window.start * step + range(x.shape[axis])[start:stop:step].start
            span = (window.size - 1) * abs(step)
            windows = windows | {axis: Window(first - span * (step < 0), span + 1)}
            attrs = attrs | {"starts": (-(step < 0),), "ends": (span + 1 if step > 0 else -span - 2,)}
    elif op == "flip":
        flipped = {i % rank for i in attrs["axis"]}
        windows = {i: Window(-w.start + x.shape[i] - w.size, w.size) if i in flipped else w for i, w in windows.items()}
    else:
        origins = _origins(op, x.ndim, rank, attrs)
        windows = {origin: window for i, window in windows.items() if (origin := origins[i]) is not None}
    return _cut(x, windows).apply(op, **attrs)


def _origins(op: str, operand_rank: int, rank: int, attrs: dict[str, Any]) -> list[int | None]:
    """For each axis of the result of permute_dims, squeeze or expand_dims, that of its operand."""
    if op == "permute_dims":
        return list(attrs["axes"])
    named = sorted(axis % max(operand_rank, rank) for axis in np.atleast_1d(attrs["axis"]).tolist())
    origins: list[int | None] = [axis for axis in range(operand_rank) if op != "squeeze" or axis not in named]
    for axis in named if op == "expand_dims" else ():
        origins.insert(axis, None)
    return origins


def _cut_overhanging(value: Value, axis: int, window: Window) -> Value:
    """From a padded copy of all that the window may reach, or if that is much larger, by gathering."""
    trace, size = value.trace, value.shape[axis]
    low, high = window.start.lowest(), window.start.highest() + window.size
    first, last = max(low, 0), min(high, size)
    if high - low <= _GATHER_COST * window.size and first < last:
        reached = _cut(value, {axis: Window(Affine(first), last - first)})
        padded = reached.apply("pad", pads=(first - low, high - last), axes=(axis,))
        return _cut(padded, {axis: Window(window.start - low, window.size)})
    positions = _positions(value, window, 0, 1)
    positions = positions.apply("clip", positions.scalar(0), positions.scalar(size - 1))
    with trace.indices_in_range():
        return value.apply("take", positions, axis=axis)


def _positions(like: Value, window: Window, axis: int, rank: int) -> Value:
    shape = tuple(window.size if i == axis else 1 for i in range(rank))
    positions = like.trace.apply("iota", shape=shape, axis=axis)
    return positions if window.start == Affine(0) else positions.apply("add", window.start.resolved().value(like.trace))


def _masked(inside: Value, outside: Value, windows: Windows, lengths: list[Affine | None]) -> Value:
    trace = inside.trace
    for axis, (window, length) in enumerate(zip(windows, lengths, strict=True)):
        if window and length is not None:
            places = _positions(inside, Window(Affine(0), window.size), axis, len(windows))
            if window.start.lowest() < 0:
                first = (-window.start).resolved().value(trace)
                inside = places.apply("greater_equal", first).apply("where", inside, outside)
            if (length - window.start).lowest() < window.size:
                end = (length - window.start).resolved().value(trace)
                inside = places.apply("less", end).apply("where", inside, outside)
    return inside


def _across(extents: Sequence[Extent | None], shape: Sequence[int], axis: int) -> int:
    sizes = [x.length.highest() if x else size for x, size in zip(extents, shape, strict=True)]
    return math.prod(sizes[:axis] + sizes[axis + 1 :])


def _window_size(value: Value, axis: int, extent: Extent) -> int:
    """Rounds the length up, and keeps the stretch of turns to those that round to the same."""
    length, capacity = extent.length, min(room.size for room in extent.rooms)
    if length.is_from_data:
        return capacity
    others = max(extent.weight, _across(extents_of(value), value.shape, axis))
    step = 8 * math.ceil(max(_FREE_ELEMENTS / others, capacity / _STRETCHES) / 8)
    size = step * max(1, math.ceil(length.now / step))
    length.at_least(size + 1)
    if size > step:
        length.at_least(size - step + 1)
    return max(1, min(size, length.highest(), capacity))


def _choose_window(value: Value, axis: int, extent: Extent) -> Window:
    size = _window_size(value, axis, extent)
    windows = Window(Affine(0), size), Window(extent.length - size, size)
    return max(windows, key=lambda window: sum(_fits(window, room) for room in extent.rooms))


# ---- Slicing and writing


def sliced(whole: Value, parts: dict[int, tuple[Affine, Affine]]) -> Value:
    """By axis, a start and a length that lie within it."""
    extents, shape = list(extents_of(whole)), list(whole.shape)
    for axis, (start, length) in parts.items():
        outer = extents[axis]
        rooms = outer.rooms if outer else [Room(Affine(0), length_of(whole, axis).constant)]
        shifted = frozenset(Room(room.start - start, room.size) for room in rooms)
        is_fixed = length.lowest() == length.highest()
        extents[axis] = None if is_fixed else Extent(length, shifted, outer.weight if outer else 1)
        shape[axis] = length.now
    extents = [x and x._replace(weight=max(x.weight, _across(extents, shape, axis))) for axis, x in enumerate(extents)]

    def build(windows: Windows) -> Value:
        own = list(windows)
        for axis, (start, _) in parts.items():
            inner = windows[axis] or Window(Affine(0), shape[axis])
            own[axis] = Window(start + inner.start, inner.size)
        return windowed(whole, tuple(own))

    return _recipe(whole, shape, extents, build)


def _window_to_write(part: Ragged, axis: int, extent: Extent, room: Room) -> Window:
    """Unlike one that is read, it must lie within the whole."""
    if extent.length.is_from_data:
        return Window(*room)
    size, end = _window_size(part, axis, extent), room.start + room.size
    for start in Affine(0), extent.length - size, end - size:
        if start.highest() <= 0 and _fits(Window(start, size), room):
            return Window(start, size)
    return Window(Affine(0) if end.at_least(size) else end - size, size)


def updated(whole: Value, part: Value, offsets: dict[int, Affine]) -> Value:
    """As update_slice, for any values."""
    if not offsets:
        return part
    if isinstance(whole, Ragged):
        return _updated_ragged(whole, part, offsets)
    if isinstance(part, Ragged):
        windows = [
            extent and _window_to_write(part, axis, extent, Room(-offsets[axis], whole.shape[axis]))
            for axis, extent in enumerate(part.extents)
        ]
        new = part.build(tuple(windows))
        offsets = {axis: offset + (w.start if (w := windows[axis]) else 0) for axis, offset in offsets.items()}
        old = windowed(whole, tuple(Window(offsets[i], n) if i in offsets else None for i, n in enumerate(new.shape)))
        part = _masked(new, old, tuple(windows), [extent and extent.length for extent in part.extents])
    starts = [offset.resolved().value(whole.trace) for offset in offsets.values()]
    return whole.apply("update_slice", part, *starts, axes=tuple(offsets))


def _updated_ragged(whole: Ragged, part: Value, offsets: dict[int, Affine]) -> Value:
    lengths = [length_of(part, axis) if axis in offsets else None for axis in range(part.ndim)]

    def build(windows: Windows) -> Value:
        old, own = whole.build(windows), list(windows)
        for axis, offset in offsets.items():
            start, size = windows[axis] or Window(Affine(0), whole.shape[axis])
            own[axis] = Window(start - offset, size)
        read = tuple(None if length == Affine(1) else window for window, length in zip(own, lengths, strict=True))
        return _masked(windowed(part, read), old, tuple(own), lengths).apply("broadcast_to", shape=old.shape)

    return whole if Affine(0) in lengths else _recipe(whole, whole.shape, whole.extents, build, part)


# ---- Rules. Each gives None where it does not apply.


def _are_equal(trace: Trace, a: Affine, b: Affine) -> bool:
    """Lengths from data are taken to be. If they are not, NumPy runs the call, and broadcasts or raises."""
    if not (a - b).is_from_data:
        return a.equals(b)
    trace.raise_if_any(a.value(trace).apply("not_equal", b.value(trace)))
    return True


def _joined(trace: Trace, extents: list[Extent | None], sizes: list[int]) -> Extent | None:
    """Of axes that broadcast against each other. None if they agree only by chance, and must be pinned."""
    first, *others = filter(None, extents)
    if any(size != 1 for extent, size in zip(extents, sizes, strict=True) if not extent):
        return None
    if not all(_are_equal(trace, first.length, other.length) for other in others):
        return None
    return Extent(first.length, first.rooms.union(*(x.rooms for x in others)), max(x.weight for x in (first, *others)))


def _map(function: Any, operands: tuple[Value, ...], shape: tuple[int, ...], like: Value | None = None) -> Any:
    rank = len(shape)
    aligned = [(None,) * (rank - x.ndim) + extents_of(x) for x in operands]
    sizes = [(1,) * (rank - x.ndim) + x.shape for x in operands]
    extents: list[Extent | None] = [None] * rank
    for axis, column in enumerate(zip(*aligned, strict=True)):
        if any(column):
            extents[axis] = _joined(operands[0].trace, list(column), [size[axis] for size in sizes])
            if not extents[axis] or (like and not extents_of(like)[axis]):
                return None

    def build(windows: Windows) -> Value:
        own = [tuple(extent and window for extent, window in zip(x, windows, strict=True)) for x in aligned]
        result: Value = function(*(windowed(x, w[rank - x.ndim :]) for x, w in zip(operands, own, strict=True)))
        return result

    return _recipe(operands[0], shape, extents, build, *operands)


def _rearrange(op: str, shape: tuple[int, ...], x: Ragged, **attrs: Any) -> Value | None:
    origins = _origins(op, x.ndim, len(shape), attrs)
    if any(extent and axis not in origins for axis, extent in enumerate(x.extents)):
        return None

    def build(windows: Windows) -> Value:
        own = tuple(windows[origins.index(axis)] if extent else None for axis, extent in enumerate(x.extents))
        return x.build(own).apply(op, **attrs)

    return _recipe(x, shape, [None if axis is None else x.extents[axis] for axis in origins], build)


def _flip(op: str, shape: tuple[int, ...], x: Ragged, axis: tuple[int]) -> Value:
    along, extents = axis[0], list(x.extents)
    if not (extent := extents[along]):
        return _recipe(x, shape, extents, lambda windows: x.build(windows).apply("flip", axis=axis))

    def mirrored(start: Affine, size: int) -> tuple[Affine, int]:
        return extent.length - start - size, size

    def build(windows: Windows) -> Value:
        own = tuple(Window(*mirrored(*w)) if w and i == along else w for i, w in enumerate(windows))
        return x.build(own).apply("flip", axis=axis)

    extents[along] = extent._replace(rooms=frozenset(Room(*mirrored(*room)) for room in extent.rooms))
    return _recipe(x, shape, extents, build)


def _slice(op: str, shape: tuple[int, ...], x: Ragged, **attrs: Any) -> Value | None:
    if not any(x.extents[axis] for axis in attrs["axes"]):
        return _recipe(x, shape, x.extents, lambda windows: x.build(windows).apply(op, **attrs))
    return None


def _reshape(op: str, result: tuple[int, ...], x: Ragged, shape: Any) -> Value | None:
    return x if shape == (-1,) and x.ndim == 1 else None


def _take(op: str, shape: tuple[int, ...], x: Value, indices: Value, axis: int) -> Value | None:
    if isinstance(x, Ragged) or not isinstance(indices, Ragged) or not x.shape[axis]:
        return None
    lengths = [extent and extent.length for extent in indices.extents]

    def build(windows: Windows) -> Value:
        own = windows[axis : axis + indices.ndim]
        return x.apply("take", _masked(indices.build(own), indices.scalar(0), own, lengths), axis=axis)

    x.trace.may_fail_midway = True
    return _recipe(x, shape, (*[None] * axis, *indices.extents, *[None] * (x.ndim - 1 - axis)), build, indices)


def identity_of(op: str, dtype: Any) -> Any:
    """The element that changes nothing in this reduction."""
    if op not in ("max", "min"):
        return int(op in ("prod", "all"))
    limits = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return ((np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else limits)[op == "min"]


def _in_blocks(trace: Trace, op: str, length: Affine, reduce_within: Callable[..., Value]) -> Value:
    def add_block(index: Value, total: Value) -> Value:
        window = Window(from_data(index, 0, length.highest() // _BLOCK) * _BLOCK, _BLOCK)
        return total.apply(_COMBINING[op], reduce_within(window))

    like = reduce_within(Window(Affine(0), 1))
    count = (length + _BLOCK - 1).value(trace).apply("floor_divide", trace.constant(_BLOCK))
    initial = like.scalar(identity_of(op, like.dtype)).apply("broadcast_to", shape=like.shape)
    return trace.fold(count, initial, add_block)


def _has_elements(trace: Trace, length: Affine) -> bool:
    if length.is_from_data:
        trace.raise_if_any(length.value(trace).apply("less", trace.constant(1)))
    return length.is_from_data or length.at_least(1)


def _reduce(op: str, shape: tuple[int, ...], x: Ragged, axis: Any = None, keepdims: bool = False, **attrs: Any) -> Any:
    axes = range(x.ndim) if axis is None else [i % x.ndim for i in np.atleast_1d(axis).tolist()]
    lengths = [extent.length if extent and i in axes else None for i, extent in enumerate(x.extents)]
    if attrs.get("ord", 1) <= 0 or (op in ("max", "min") and not all(_has_elements(x.trace, n) for n in lengths if n)):
        return None
    if op == "mean" and any(lengths):
        if x.dtype.itemsize < 4:
            return None
        count = reduce(lambda a, b: a.apply("multiply", b), (length_of(x, i).value(x.trace) for i in axes))
        return x.apply("sum", axis=tuple(axes), keepdims=keepdims).apply("divide", count.astype(x.dtype))
    kept = [i for i in range(x.ndim) if keepdims or i not in axes]

    def within(windows: Windows, given: dict[int, Window]) -> Value:
        own = tuple(
            extent and (given.get(i) or (_choose_window(x, i, extent) if i in axes else windows[kept.index(i)]))
            for i, extent in enumerate(x.extents)
        )
        terms = _masked(x.build(own), x.scalar(identity_of(op, x.dtype)), own, lengths)
        return terms.apply(op, axis=tuple(axes), keepdims=keepdims, **attrs)

    def build(windows: Windows) -> Value:
        for i, length in enumerate(lengths):
            if length and length.is_from_data and op in _COMBINING:
                return _in_blocks(x.trace, op, length, lambda window, i=i: within(windows, {i: window}))
        return within(windows, {})

    return _recipe(x, shape, [None if i in axes else x.extents[i] for i in kept], build)


def _locate(op: str, shape: tuple[int, ...], x: Ragged, keepdims: bool = False) -> Value | None:
    """Padding before the array wins only if all elements tie with it, and then the answer is 0."""
    extent = x.extents[0]
    if x.ndim > 1 or not extent or extent.length.is_from_data or not extent.length.at_least(1):
        return None
    window = _choose_window(x, 0, extent)
    terms = _masked(x.build((window,)), x.scalar(identity_of(op[3:], x.dtype)), (window,), [extent.length])
    found = terms.apply(op, keepdims=keepdims)
    return found.apply("add", window.start.resolved().value(x.trace)).apply("relu")


def _matmul(op: str, shape: tuple[int, ...], a: Value, b: Value) -> Value | None:
    if max(a.ndim, b.ndim) > 2:
        return None
    (*rows, left), (right, *columns) = extents_of(a), extents_of(b)
    depth = _joined(a.trace, [left, right], [0, 0]) if left or right else None
    if (left or right) and not depth:
        return None
    if depth and min(a.ndim, b.ndim) == 1 and a.dtype.itemsize >= 4:  # masking the products takes one pass
        column = a.apply("expand_dims", axis=(1,)) if b.ndim == 2 else a
        return column.apply("multiply", b).apply("sum", axis=(a.ndim - 1,))

    def build(windows: Windows) -> Value:
        window, length = (_choose_window(a, a.ndim - 1, depth), depth.length) if depth else (None, None)
        of_a, of_b, zero = (*windows[: len(rows)], window), (window, *windows[len(rows) :]), a.scalar(0)
        left = _masked(windowed(a, of_a), zero, of_a, [*[None] * len(rows), length])
        return left.apply("matmul", _masked(windowed(b, of_b), zero, of_b, [length, *[None] * len(columns)]))

    return _recipe(a, shape, (*rows, *columns), build, b)


_COMBINING = {
    "sum": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "any": "logical_or",
    "all": "logical_and",
}
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("permute_dims", "expand_dims", "squeeze"), _rearrange),
    **dict.fromkeys(("sum", "prod", "max", "min", "any", "all", "mean", "vector_norm"), _reduce),
    **dict.fromkeys(("argmax", "argmin"), _locate),
    "flip": _flip,
    "slice": _slice,
    "reshape": _reshape,
    "take": _take,
    "matmul": _matmul,
}

"""Turns the key of `array[key]` into the steps of a view, by NumPy's rules."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .affine import Affine, from_data
from .masks import distance_between, require_fit, true_places
from .ragged import extents_of, length_of
from .trace import UNKNOWN, Trace, Value
from .views import FAR, Boxed, Flipped, Masked, Picked, Reshaped, Sliced, ViewStep, read_through


class Scalar(NamedTuple):
    """A traced integer that indexes as an int does, unlike an array of rank 0."""

    value: Value


class Selection(NamedTuple):
    steps: tuple[ViewStep, ...]
    is_view: bool


def _single(array: Value, axis: int, index: int) -> Sliced:
    size = array.shape[axis]
    if size != UNKNOWN and not -size <= index < size:
        array.pin()
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return Sliced(axis, index, index + 1 or FAR)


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


def _slicing_steps(array: Value, items: list[Any]) -> list[ViewStep]:
    """An int leaves an axis of size 1."""
    box, steps = [], list[ViewStep]()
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
            steps += [Flipped(axis)] * (step < 0) + [Sliced(axis, 0, FAR, abs(step))] * (abs(step) > 1)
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


def masked_view(array: Value, key: tuple[Any, ...]) -> tuple[tuple[ViewStep, ...], Value] | None:
    """For a key such as `i, mask` or `:, mask`: the view that it selects from, and the mask, lined up with that."""
    places = [place for place, item in enumerate(key) if isinstance(item, Value) or item is None or item is Ellipsis]
    if len(places) != 1 or not _is_mask(mask := key[places[0]]):
        return None
    before, after = key[: places[0]], key[places[0] + 1 :]
    steps = select(array, (*before, *[slice(None)] * mask.ndim, *after)).steps
    view, axis = read_through(array, steps), sum(type(x) is slice for x in before)
    require_fit(mask, view, axis)
    rest = tuple(range(mask.ndim, view.ndim - axis))
    return steps, mask.apply("expand_dims", axis=rest) if rest else mask

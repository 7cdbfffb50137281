"""Assigning to a view, which makes a new value of the whole array.

The part goes back through the view's steps. A run of steps that can `place` it becomes one update_slice, and a thin
part that is no box becomes a scatter.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from .. import _native
from .ragged import Ragged, updated
from .trace import UNKNOWN, Late, Value
from .views import FAR, WIDEST_WEAVE, Boxed, Flipped, MaybeCopied, Offsets, Permuted, Picked, Reshaped, Sliced, ViewStep

_LARGE = 256  # elements, whose copy costs more than a few steps
_HUGE = 2**14  # elements, whose copy in every call costs more than a trace for each shape
_THIN = 8  # a part is thin if its array is this many times as large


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
            trace.pin_shapes(whole.sources)
            trace.tape[node] = trace.tape[node]._replace(does=partial(_emit_box, box), operands=(whole.id,))
            del trace.views[node]
        else:
            boxes[node] = box


def _is_scattered(whole: Value, steps: tuple[ViewStep, ...], target: Value, part: Value) -> bool:
    """Whether the view is a thin part of a large array, and no box that update_slice could write."""
    values = whole, target, part
    if whole.trace.depth or any(type(x) is not Value or UNKNOWN in x.shape for x in values):
        return False
    if not all(isinstance(x, Sliced | Boxed | Flipped | Reshaped | Permuted | MaybeCopied | Picked) for x in steps):
        return False
    is_box = not any(
        isinstance(step, Picked)
        or (isinstance(step, Reshaped) and step.op == "reshape")
        or (isinstance(step, Sliced) and abs(step.step) > WIDEST_WEAVE)
        for step in steps
    )
    is_thin = math.prod(whole.shape) >= max(_HUGE, _THIN * math.prod(target.shape))
    return is_thin and not is_box and whole.trace.assume_c_order(whole.order)


def _axes_reached(step: ViewStep) -> int:
    """How many of the first axes it may change."""
    return 1 + max(step.axes) if isinstance(step, Picked) else 1 + step.axis if isinstance(step, Sliced) else FAR


def _scatter(whole: Value, steps: tuple[ViewStep, ...], part: Value) -> Value:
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


def write_through(whole: Value, steps: tuple[ViewStep, ...], part: Value, in_place: bool) -> Value:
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
    is_minor = 2 * math.prod(target.shape) < math.prod(whole.shape)
    in_place |= is_minor or whole.trace.depth > 0 or isinstance(target, Ragged)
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

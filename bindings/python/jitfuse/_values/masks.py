"""Selecting by a mask of bools.

The size of `x[mask]` depends on the data, so it is UNKNOWN while tracing, and the program must stop to learn it. Most
selections are only computed with, element by element, and then reduced or written back under the same mask. For those,
`spread` does the same ops on the whole array. Nothing then needs the selection itself, and the tape drops it.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .tape import Tape
from .trace import ELEMENTWISE, Value, emit_constant, emit_op


@dataclass(frozen=True, eq=False)
class Spread:
    """The elements of `whole` where `mask` holds. As a node of the tape, it marks its operand as being those."""

    whole: Value
    mask: Value

    def __call__(self, graph: "_native.Graph", operands: list[int]) -> int:
        return operands[0]


class _Op(NamedTuple):
    name: str
    attrs: dict[str, Any]
    late: tuple[str, ...]


def _op_of(tape: Tape, number: int) -> _Op | None:
    does = tape[number].does
    return _Op(*does.args) if isinstance(does, partial) and does.func is emit_op else None


def _constant_of(tape: Tape, number: int) -> Any:
    does = tape[number].does
    return does.args[0] if isinstance(does, partial) and does.func is emit_constant else None


def true_places(mask: Value, is_flat: bool = False) -> list[Value]:
    """As np.nonzero gives them, of the mask or of its flattened form."""
    trace = mask.trace
    if (known := _constant_of(trace.tape, mask.id)) is not None:
        return list(map(trace.constant, np.nonzero(known.ravel() if is_flat else known)))
    mask = mask.apply("reshape", shape=(-1,)) if is_flat else mask
    trace.has_slices = trace.may_fail_midway = True  # it may be empty, or not fit another array
    places = mask.apply("nonzero")
    return [places.apply("slice", starts=(i,), ends=(i + 1,)).apply("squeeze", axis=(0,)) for i in range(mask.ndim)]


def require_fit(mask: Value, whole: Value, first_axis: int) -> None:
    sizes = whole.shape[first_axis : first_axis + mask.ndim]
    mask.pin()
    whole.pin()
    if len(sizes) < mask.ndim or any(a != b and min(a, b) >= 0 for a, b in zip(mask.shape, sizes, strict=True)):
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {whole.shape}")
    for axis, size in enumerate(sizes):
        if min(size, mask.shape[axis]) < 0:
            counts = mask.apply("size", axis=(axis,)), whole.apply("size", axis=(first_axis + axis,))
            mask.trace.raise_if_any(mask.trace.apply("not_equal", *counts))


def are_same(a: Value, b: Value) -> bool:
    """Whether the same ops made them, as in `x[x > 0] = f(x[x > 0])`."""
    tape, pending, seen = a.trace.tape, [(a.id, b.id)], set()
    while pending:
        i, j = pair = pending.pop()
        if i == j or pair in seen:
            continue
        seen.add(pair)
        x, y = _constant_of(tape, i), _constant_of(tape, j)
        if x is not None and y is not None:
            if (x.dtype, x.shape, x.tobytes()) != (y.dtype, y.shape, y.tobytes()):
                return False
        elif not (op := _op_of(tape, i)) or op != _op_of(tape, j) or len(tape[i].operands) != len(tape[j].operands):
            return False
        pending += zip(tape[i].operands, tape[j].operands, strict=True)
    return True


def spread(value: Value) -> Spread | None:
    """If it was computed, element by element, from numbers and from selections by one mask."""
    tape, masks = value.trace.tape, list[Value]()

    def guarded(whole: Value) -> Value:
        """A slope outside the mask may be infinite, and its gradient of 0 would then turn into NaN."""
        is_exposed = value.trace.gradients and whole.dtype.kind not in "biu"
        return masks[0].apply("where", whole, whole.scalar(1)) if is_exposed else whole

    @cache
    def visit(number: int) -> Value:
        node, op = tape[number], _op_of(tape, number)
        if node.rank == 0:
            return replace(value, id=number, dtype=node.dtype, shape=())
        if isinstance(node.does, Spread):
            masks.append(node.does.mask)
            if are_same(masks[0], masks[-1]):
                return guarded(node.does.whole)
        elif op and op.name in ELEMENTWISE:
            return guarded(value.trace.apply(op.name, *map(visit, node.operands), **op.attrs))
        elif op and op.name == "broadcast_to" and op.late and _op_of(tape, node.operands[1]) == _Op("shape", {}, ()):
            return visit(node.operands[0]).broadcast_like(visit(tape[node.operands[1]].operands[0]))
        raise LookupError

    try:
        return Spread(visit(value.id), masks[0]) if value.ndim == 1 else None
    except (LookupError, RecursionError):
        return None


def distance_between(a: Value, b: Value) -> int | None:
    """b - a, if both add constants to the same integer, as the bounds of `x[k - 1 : k + 2]` do."""
    tape, distance, ends = a.trace.tape, 0, []
    for sign, value in (-1, a), (1, b):
        number = value.id
        while (op := _op_of(tape, number)) and op.name in ("add", "subtract"):
            left, right = tape[number].operands
            if (constant := _constant_of(tape, right)) is None:
                break
            number, distance = left, distance + sign * int(constant) * (1 if op.name == "add" else -1)
        ends.append(replace(value, id=number))
    return distance if are_same(*ends) else None

"""A graph under construction.

Its inputs have dynamic dims, so that it serves every size. Each value also knows its shape in the call being traced,
which makes errors appear at the line that causes them. Whatever reads such a shape pins the inputs that it came from.
"""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import DType, as_input, supported_dtype


class Trace:
    def __init__(self) -> None:
        self.graph = _native.graph_create()
        self.pinned = 0  # a bit for each argument whose shape, or whose value if it is a float, has been read
        self.has_slices = False  # until then, a value is empty at one size only if it is at all
        self.is_open = True

    def input(self, name: str, position: int, dtype: DType, shape: tuple[int, ...]) -> "Value":
        identifier = _native.graph_input(self.graph, name, dtype, (-1,) * len(shape))
        return Value(self, identifier, dtype, shape, 1 << position)

    def constant(self, thing: Any, dtype: DType | None = None) -> "Value":
        array = as_input(thing if dtype is None else np.asarray(thing, dtype), "a constant")
        return Value(self, _native.graph_constant(self.graph, array), array.dtype, array.shape, 0)

    def output(self, name: str, value: "Value") -> None:
        self._require_own(value)
        _native.graph_output(self.graph, name, value.id)

    def _require_own(self, *values: "Value") -> None:
        if not self.is_open or any(value.trace is not self for value in values):
            raise TypeError("a traced array has outlived its call: a jitted function can only return its arrays")

    def apply(self, op: str, *operands: "Value", **attrs: Any) -> "Value":
        late = {name: attr.tensor for name, attr in attrs.items() if isinstance(attr, Late)}
        plain = {name: attr for name, attr in attrs.items() if name not in late}
        used = (*operands, *late.values())
        self._require_own(*used)
        sources = reduce(or_, (value.sources for value in used), 0)
        try:
            dtype, shape = _infer(op, operands, plain | {name: attrs[name].now for name in late})
        except ValueError:  # a function that catches this has learnt something of the shapes
            self.pinned |= sources
            raise
        identifier = _native.graph_apply(
            self.graph, op, [value.id for value in operands], plain, {name: value.id for name, value in late.items()}
        )
        return Value(self, identifier, dtype, shape, sources)


def _infer(op: str, operands: tuple["Value", ...], attrs: dict[str, Any]) -> tuple[DType, tuple[int, ...]]:
    """In a graph of its own, since a graph keeps its first error and the traced function may catch this one."""
    graph = _native.graph_create()
    inputs = [_native.graph_input(graph, f"x{i}", x.dtype, x.shape) for i, x in enumerate(operands)]
    return _native.graph_spec(graph, _native.graph_apply(graph, op, inputs, attrs, {}))


class Late(NamedTuple):
    """An attribute that follows the inputs' sizes."""

    tensor: "Value"
    now: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Value:
    trace: Trace
    id: int
    dtype: DType
    shape: tuple[int, ...]
    sources: int  # a bit for each argument that it depends on

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def pin(self) -> None:
        self.trace.pinned |= self.sources

    def apply(self, op: str, *others: "Value", **attrs: Any) -> "Value":
        return self.trace.apply(op, self, *others, **attrs)

    def late_shape(self) -> Late:
        return Late(self.apply("shape"), self.shape)

    def astype(self, dtype: Any) -> "Value":
        dtype = supported_dtype(dtype, "a result")
        return self if dtype == self.dtype else self.apply("astype", dtype=dtype)

    def scalar(self, number: Any) -> "Value":
        return self.trace.constant(number, self.dtype)

    def broadcast_like(self, other: "Value") -> "Value":
        return self.apply("broadcast_to", shape=other.late_shape())

    def move_axes(self, source: tuple[int, ...], destination: tuple[int, ...]) -> "Value":
        return self.apply("permute_dims", axes=moved_order(self.ndim, source, destination))


def moved_order(rank: int, source: Any, destination: Any) -> tuple[int, ...]:
    """The permutation that np.moveaxis makes."""
    return np.moveaxis(np.empty(range(rank), "V0"), source, destination).shape

"""What a rule writes with: values of a jitfuse graph, with PyTorch's dtypes and Python's operators.

A size or a scalar that changes between calls is a SymPy expression, and never a SymInt. Comparing a SymInt adds a
guard, which nothing would check for a backward graph. `==` on expressions only compares their forms.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import sympy
import torch
from torch.utils._sympy import functions

from .. import _native

Size: TypeAlias = Any  # an int or an expression
Shape: TypeAlias = tuple[Size, ...]

DTYPE_NAMES = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_SIZE_OPS = {
    sympy.Add: "add",
    sympy.Mul: "multiply",
    sympy.Max: "maximum",
    sympy.Min: "minimum",
    sympy.Mod: "remainder",
    functions.Max: "maximum",
    functions.Min: "minimum",
    functions.Mod: "remainder",
    functions.PythonMod: "remainder",
    functions.FloorDiv: "floor_divide",
    functions.CleanDiv: "floor_divide",
}
_GIVES_BOOL = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "any", "all"}
_GIVES_INDICES = {"iota", "size", "argmax", "argmin"}
_FIRST_NUMBER = {"where": 1}  # the operand that has the dtype of the result, if it is not the first


class UnsupportedError(Exception):
    """The op must run in PyTorch. The message tells the user why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def plain(number: Any) -> Any:
    """A Python number if the value is fixed, and otherwise its expression."""
    if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        number = number.node.expr
    if isinstance(number, sympy.Basic) and not number.free_symbols:
        return int(number) if number.is_Integer else float(number) if number.is_Number else bool(number)
    return number


def is_symbolic(thing: object) -> bool:
    return isinstance(thing, sympy.Basic)


def shape_of(tensor: torch.Tensor) -> Shape:
    return tuple(map(plain, tensor.shape))


def product(sizes: Sequence[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def divided(size: Size, divisor: Size) -> Size:
    return plain(functions.FloorDiv(size, divisor))


def wide(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which PyTorch computes for this one."""
    return {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.bool: torch.uint8}.get(dtype, dtype)


def _method(op: str, is_reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda x, y: x.builder.op(op, y, x) if is_reflected else x.builder.op(op, x, y)


class Value:
    """A tensor of the graph. Only the arguments of a rule have a `shape`."""

    __slots__ = "builder", "dtype", "id", "shape"
    shape: Shape

    def __init__(self, builder: "Builder", id: int, dtype: torch.dtype) -> None:
        self.builder, self.id, self.dtype = builder, id, dtype

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __lt__, __le__, __gt__, __ge__ = map(_method, ("less", "less_equal", "greater", "greater_equal"))
    __and__, __or__, __matmul__ = map(_method, ("logical_and", "logical_or", "matmul"))

    def __neg__(self) -> "Value":
        return self.op("negative")

    def op(self, name: str, *others: Any, **attrs: Any) -> "Value":
        return self.builder.op(name, self, *others, **attrs)

    def where(self, then: Any, otherwise: Any) -> "Value":
        return self.op("where", then, otherwise)

    def with_shape(self, shape: Shape) -> "Value":
        """The same value, known to have this shape."""
        value = Value(self.builder, self.id, self.dtype)
        value.shape = shape
        return value

    def to(self, dtype: torch.dtype) -> "Value":
        value = self if dtype == self.dtype else self.op("astype", dtype=dtype)
        return value.with_shape(self.shape) if hasattr(self, "shape") else value

    def widened(self) -> "Value":
        return self.to(wide(self.dtype))

    def reshape(self, *shape: Size) -> "Value":
        return self.op("reshape", shape=shape).with_shape(shape)

    def broadcast(self, *shape: Size) -> "Value":
        return self.op("broadcast_to", shape=shape).with_shape(shape)

    def permute(self, *axes: int) -> "Value":
        return self.op("permute_dims", axes=axes)

    def slice(self, axis: int, start: Size, end: Size, step: Size = 1) -> "Value":
        return self.op("slice", axes=(axis,), starts=(start,), ends=(end,), steps=(step,))

    def sum(self, *axes: int) -> "Value":
        """Keeps the axes, as does `mean`."""
        return self.op("sum", axis=axes, keepdims=True)

    def mean(self, *axes: int) -> "Value":
        return self.op("mean", axis=axes, keepdims=True)

    def axis(self, dim: int) -> int:
        require(self.shape, "it names an axis of a tensor that has none")
        return dim % len(self.shape)


class Builder:
    """One jitfuse graph. `sources` says what the caller passes for each input: an FX node, or an expression."""

    def __init__(self) -> None:
        self.graph = _native.graph_create()
        self.sources: list[Any] = []
        self._scalars: dict[Any, Value] = {}
        self._sizes: dict[Any, Value] = {}
        self.node: torch.fx.Node = None  # the one whose rule is running

    @property
    def results(self) -> list[torch.Tensor]:
        """What PyTorch inferred for the node: tensors with no data."""
        examples = self.node.meta["val"]
        return list(examples) if isinstance(examples, tuple | list) else [examples]

    @property
    def dtype(self) -> torch.dtype:
        return self.results[0].dtype

    @property
    def shape(self) -> Shape:
        return shape_of(self.results[0])

    def is_used(self, index: int) -> bool:
        return any(user.args[1] == index for user in self.node.users)

    def input(self, source: Any, dtype: torch.dtype, shape: Shape) -> Value:
        dims = tuple(_native.graph_dim(self.graph, _dim_name(n)) if is_symbolic(n) else n for n in shape)
        id = _native.graph_input(self.graph, f"x{len(self.sources)}", DTYPE_NAMES[dtype], dims)
        self.sources.append(source)
        return Value(self, id, dtype).with_shape(shape)

    def op(self, name: str, *operands: Any, **attrs: Any) -> Value:
        """Adds an op of docs/ops.md. A number among the operands takes the dtype of the result."""
        typed = [x.dtype for x in operands[_FIRST_NUMBER.get(name, 0) :] if isinstance(x, Value)]
        dtype = typed[0] if typed else None
        ids = [self.value(x, dtype).id for x in operands]
        fixed, late = {}, {}
        for key, attr in attrs.items():
            if isinstance(attr, tuple | list):
                attr = tuple(map(plain, attr))
                if any(map(is_symbolic, attr)):
                    late[key] = self.op("stack", *map(self.size, attr)).id
                    continue
            require(not is_symbolic(attr), f"its {key} changes between calls")
            if attr is not None:
                fixed[key] = DTYPE_NAMES[attr] if key == "dtype" else attr
        dtype = torch.bool if name in _GIVES_BOOL else torch.int64 if name in _GIVES_INDICES else dtype
        return Value(self, _native.graph_apply(self.graph, name, ids, fixed, late), attrs.get("dtype", dtype))

    def value(self, thing: Any, dtype: torch.dtype) -> Value:
        """A value as it is, or a number in this dtype. One that changes is data, so it needs no new plan."""
        if isinstance(thing, Value):
            return thing
        number = plain(thing)
        if is_symbolic(number):
            if number not in self._scalars:
                is_whole = number.is_integer or not isinstance(number, sympy.Expr)
                self._scalars[number] = self.input(number, torch.int64 if is_whole else torch.float64, ())
            return self._scalars[number].to(dtype)
        require(isinstance(number, int | float), f"it has an argument of type {type(number).__name__}")
        is_float = isinstance(number, float)
        id = _native.graph_constant(self.graph, np.array(number, np.float64 if is_float else np.int64))
        return Value(self, id, torch.float64 if is_float else torch.int64).to(dtype)

    def size(self, size: Size) -> Value:
        """A size as arithmetic on the inputs' dims, which the passes can reason about."""
        if size not in self._sizes:
            self._sizes[size] = self._new_size(plain(size))
        return self._sizes[size]

    def _new_size(self, size: Size) -> Value:
        if not is_symbolic(size):
            return self.value(size, torch.int64)
        if size.is_Symbol and size.is_integer and size.is_nonnegative:
            return self.input(size, torch.uint8, (size,)).op("size")
        if size.is_Pow and size.exp.is_Integer and size.exp > 0:
            return reduce(operator.mul, [self.size(size.base)] * int(size.exp))
        if type(size) in _SIZE_OPS and all(part.is_integer for part in size.args):
            return reduce(lambda a, b: self.op(_SIZE_OPS[type(size)], a, b), map(self.size, size.args))
        return self.value(size, torch.int64)

    def full(self, shape: Shape, number: Any, dtype: torch.dtype) -> Value:
        return self.value(number, dtype).to(dtype).broadcast(*shape)

    def iota(self, size: Size, axes_after: int = 0) -> Value:
        return self.op("iota", shape=(size, *[1] * axes_after))


def _dim_name(size: Size) -> str:
    """An identifier that no other expression has."""
    return str(size) if size.is_Symbol else "e" + str(size).encode().hex()

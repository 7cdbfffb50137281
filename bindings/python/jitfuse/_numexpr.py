"""numexpr's language: its names, and its promotion rules, which are not NumPy's.

It computes in five dtypes, ordered bool < int32 < int64 < float32 < float64, and an operation takes the highest among
its operands'. A literal is an int32 if it fits, an int64, or a float64.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _native
from ._calls.arrays import DType
from ._stand_ins.tracer import Tracer
from ._values.trace import Trace, Value
from ._values.ufuncs import compute

_LADDER = _BOOL, _INT, _LONG, _FLOAT, _DOUBLE = [np.dtype(code) for code in ("?", "i4", "i8", "f4", "f8")]

_Term: TypeAlias = Value | bool | int | float  # literals stay Python's own, and combine by its rules

_BINARY: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "+": ("add", operator.add),
    "-": ("subtract", operator.sub),
    "*": ("multiply", operator.mul),
    "/": ("divide", operator.truediv),
    "//": ("floor_divide", operator.floordiv),
    "%": ("remainder", operator.mod),
    "**": ("power", operator.pow),
    "<<": ("left_shift", operator.lshift),
    ">>": ("right_shift", operator.rshift),
    "&": ("bitwise_and", operator.and_),
    "|": ("bitwise_or", operator.or_),
    "^": ("bitwise_xor", operator.xor),
    "==": ("equal", operator.eq),
    "!=": ("not_equal", operator.ne),
    "<": ("less", operator.lt),
    "<=": ("less_equal", operator.le),
    ">": ("greater", operator.gt),
    ">=": ("greater_equal", operator.ge),
}
_UNARY: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "-": ("negative", operator.neg),
    "+": ("positive", operator.pos),
    "~": ("invert", operator.invert),
}


class _Function(NamedTuple):
    arity: int
    least: DType  # the narrowest dtype that it works in, for operands other than integers
    formula: str | Callable[[Value], Value]  # a ufunc's name
    keeps_integers: bool = False  # or else they become float64


def _filled(number: int) -> Callable[[Value], Value]:
    return lambda x: x.scalar(number).broadcast_like(x)


_REAL = """sqrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh log log1p log10 log2 exp expm1
    ceil floor"""
_FUNCTIONS = {
    **{name: _Function(1, _FLOAT, name) for name in (*_REAL.split(), "isnan", "isinf", "isfinite", "signbit")},
    **{name: _Function(2, _FLOAT, name) for name in ("fmod", "arctan2")},
    **{name: _Function(2, _DOUBLE, name) for name in ("hypot", "nextafter", "copysign", "maximum", "minimum")},
    "trunc": _Function(1, _DOUBLE, "trunc"),
    "real": _Function(1, _DOUBLE, "positive"),
    "imag": _Function(1, _DOUBLE, _filled(0)),
    "abs": _Function(1, _FLOAT, "absolute"),
    "sign": _Function(1, _DOUBLE, "sign", keeps_integers=True),
    "round": _Function(1, _DOUBLE, lambda x: x if x.dtype.kind == "i" else x.apply("round"), keeps_integers=True),
    "copy": _Function(1, _BOOL, "positive", keeps_integers=True),
    "ones_like": _Function(1, _BOOL, _filled(1), keeps_integers=True),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {"sum": np.sum, "prod": np.prod, "min": np.min, "max": np.max}


def _widen(value: Value) -> Value:
    if value.dtype.kind in "iu":
        return value.astype(_INT if np.can_cast(value.dtype, _INT) else _LONG)
    return value if value.dtype in (_BOOL, _DOUBLE) else value.astype(_FLOAT)


def _highest(*dtypes: DType) -> DType:
    return max(dtypes, key=_LADDER.index)


def _fold(function: Callable[..., Any], *literals: Any) -> _Term:
    """Refuses a huge integer before Python spends an age on it."""
    is_growing = function in (operator.pow, operator.lshift) and all(isinstance(x, int) for x in literals)
    if is_growing and literals[1] > 1024 and abs(literals[0]) > (function is operator.pow):
        raise OverflowError("this constant is too large")
    result: _Term = function(*literals)
    if isinstance(result, complex) or (isinstance(result, int) and result.bit_length() > 1024):
        raise ValueError("this constant is complex or too large")
    return result


def _small_power(base: Value, exponent: int | float) -> Value:
    """As numexpr spells it out: by squaring, times a root for a half. The exponent therefore promotes nothing."""
    if base.dtype.kind == "i" and exponent < 0 and isinstance(exponent, int):
        raise ValueError("Integers to negative integer powers are not allowed.")
    real = base if base.dtype.kind == "f" else base.astype(_DOUBLE)
    factors, square = [], base
    for bit in reversed(f"{int(abs(exponent)):b}"):
        factors += [square] * int(bit)
        square = compute("multiply", square, square)
    if exponent % 1:
        factors = [*(factor.astype(real.dtype) for factor in factors), real.apply("sqrt")]
    power = reduce(partial(compute, "multiply"), factors) if factors else _filled(1)(base)
    return power.astype(real.dtype).apply("reciprocal") if exponent < 0 else power


class _Node(NamedTuple):
    kind: str
    text: str
    integer: int
    number: float
    child_count: int
    line: int
    column: int


class _Axis(NamedTuple):
    axis: Any


class _Evaluation:
    def __init__(self, trace: Trace, variables: dict[str, Value]) -> None:
        self._trace, self._variables = trace, variables

    def value(self, term: Any) -> Value:
        if isinstance(term, Value):
            return term
        if not isinstance(term, int | float):
            raise TypeError("None and axis= belong only in a reduction")
        is_small = type(term) is int and -(2**31) <= term < 2**31
        return self._trace.constant(term, _INT if is_small else np.dtype(type(term)))

    def _common(self, terms: Any, least: DType = _BOOL) -> list[Value]:
        values = list(map(self.value, terms))
        dtype = _highest(least, *(value.dtype for value in values))
        return [value.astype(dtype) for value in values]

    def _binary(self, sign: str, left: Any, right: Any) -> _Term:
        if sign not in _BINARY:
            raise ValueError(f"there is no operator {sign}")
        name, function = _BINARY[sign]
        if isinstance(left, int | float) and isinstance(right, int | float):
            return _fold(function, left, right)
        if sign == "**" and isinstance(right, int | float) and abs(right) <= 50 and 2 * right % 1 == 0:
            return _small_power(self.value(left), right)
        values = self._common((left, right))
        return compute(
            name, *(self._common(values, _DOUBLE) if sign == "/" and values[0].dtype.kind != "f" else values)
        )

    def _reduce(self, name: str, term: Any, axis: Any = None) -> Value:
        value, axis = self.value(term), axis.axis if isinstance(axis, _Axis) else axis
        axis = axis if axis is None else normalize_axis_index(axis, value.ndim)
        value = value.astype(_highest(value.dtype, _INT))
        result: Value = _REDUCTIONS[name](Tracer(value), axis).traced
        return result.astype(value.dtype)

    def _where(self, condition: Any, *choices: Any) -> Any:
        if isinstance(condition, int | float):
            return self.value(choices[not condition])
        return self.value(condition).apply("where", *self._common(choices))

    def _call(self, name: str, terms: list[Any]) -> Any:
        if name not in (*_FUNCTIONS, *_REDUCTIONS, "where"):
            raise ValueError(f"there is no function {name}")
        counts = (1, 2) if name in _REDUCTIONS else (3,) if name == "where" else (_FUNCTIONS[name].arity,)
        if len(terms) not in counts:
            raise TypeError(f"{name} takes {' or '.join(map(str, counts))} arguments, not {len(terms)}")
        if name not in _FUNCTIONS:
            return self._where(*terms) if name == "where" else self._reduce(name, *terms)
        _, least, formula, keeps_integers = _FUNCTIONS[name]
        if isinstance(formula, str) and all(isinstance(term, int | float) for term in terms):
            return _widen(self._trace.constant(getattr(np, formula)(*terms)))
        values = self._common(terms)
        if values[0].dtype.kind == "i":
            least = _INT if keeps_integers else _DOUBLE
        values = self._common(values, least)
        return compute(formula, *values) if isinstance(formula, str) else formula(*values)

    def visit(self, node: _Node, children: list[Any]) -> Any:
        match node.kind, children:
            case "none", _:
                return None
            case "bool", _:
                return bool(node.integer)
            case "integer", _:
                return node.integer
            case "float", _:
                return node.number
            case "name", _:
                return self._variables[node.text]
            case "unary", [int() | float() as literal]:
                return _fold(_UNARY[node.text][1], literal)
            case "unary", [term]:
                return compute(_UNARY[node.text][0], self.value(term))
            case "binary", [left, right]:
                return self._binary(node.text, left, right)
            case "keyword", [axis] if node.text == "axis":
                return _Axis(axis)
            case "call", _:
                return self._call(node.text, children)
            case "member", _ if node.text in ("real", "imag"):
                return self._call(node.text, children)
        raise ValueError(f"an expression cannot have this {node.kind}")


class Formula:
    """A parsed expression. Its variables are `names`, in the order in which they first appear."""

    def __init__(self, text: str) -> None:
        self._nodes = [_Node(*node) for node in _native.parse_expression(text)]
        self.names = tuple(dict.fromkeys(node.text for node in self._nodes if node.kind == "name"))

    def record(self, trace: Trace, variables: list[Value]) -> Value:
        evaluation = _Evaluation(trace, dict(zip(self.names, map(_widen, variables), strict=True)))
        stack: list[Any] = []
        for node in self._nodes:
            start = len(stack) - node.child_count
            try:
                stack[start:] = [evaluation.visit(node, stack[start:])]
            except (ArithmeticError, TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"expression:{node.line}:{node.column}: {error}") from None
        return evaluation.value(stack.pop())

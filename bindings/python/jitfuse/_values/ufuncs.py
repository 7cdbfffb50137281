"""NumPy's and SciPy's ufuncs as ops. NumPy itself chooses each loop's dtypes, so promotion is exactly its own."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._calls.arrays import DType
from .affine import Affine
from .trace import Trace, Value


class Weak(NamedTuple):
    """A Python number that is known only at run time. Like a literal, it takes the other operand's width."""

    value: Value
    integer: Affine | None = None  # if it is an int

    def within(self, dtype: DType) -> "Weak | int":
        """An int that the dtype cannot hold is pinned, and then meets NumPy's rules for a literal."""
        if not self.integer or dtype.kind not in "iu":
            return self
        limits = np.iinfo(dtype)
        if self.integer.is_from_data:  # it cannot be pinned, so NumPy runs such a call
            if self.integer.lowest() < limits.min or self.integer.highest() > limits.max:
                low, high = (self.value.scalar(n) for n in (limits.min, min(limits.max, np.iinfo(np.int64).max)))
                self.value.trace.raise_if_any(self.value.apply("clip", low, high).apply("not_equal", self.value))
            return self
        return (
            self
            if self.integer.at_least(limits.min) and not self.integer.at_least(limits.max + 1)
            else self.integer.pin()
        )


Operand: TypeAlias = Value | Weak | int | float
_Formula: TypeAlias = str | Callable[..., Value]


def cast(trace: Trace, operand: Operand, dtype: DType) -> Value:
    operand = operand.within(dtype) if isinstance(operand, Weak) else operand
    if isinstance(operand, int | float):
        return trace.constant(operand, dtype)
    return (operand.value if isinstance(operand, Weak) else operand).astype(dtype)


def common_dtype(*operands: Operand) -> DType:
    return np.result_type(
        *(x.dtype if isinstance(x, Value) else _promotes_as(x)() if isinstance(x, Weak) else x for x in operands)
    )


def _scaled(factor: float) -> _Formula:
    return lambda x: x.apply("multiply", x.scalar(factor))


def _skipping_nan(op: str) -> _Formula:
    return lambda x, y: x.apply("isnan").apply("where", y, y.apply("isnan").apply("where", x, x.apply(op, y)))


def _heaviside(x: Value, at_zero: Value) -> Value:
    return x.apply("equal", x.scalar(0)).apply("where", at_zero, x.apply("sign").apply("relu"))


def _integer_reciprocal(x: Value) -> Value:
    with np.errstate(all="ignore"):  # NumPy divides in floating point, and casts the infinity
        of_zero = x.trace.constant(np.reciprocal(x.dtype.type(0)))
    return x.apply("equal", x.scalar(0)).apply("where", of_zero, x.scalar(1).apply("trunc_divide", x))


def _half_power(x: Value, exponent: float) -> Value:
    """As in a law of gravity. Roots are several times as fast as pow, which takes -inf and -0 as positive."""
    x = x.apply("isinf").apply("where", x.apply("abs"), x.apply("add", x.scalar(0)))
    root = x.apply("sqrt")
    if exponent > 0:
        return x.apply("multiply", root)
    return (x.scalar(1) if exponent == -0.5 else x.apply("reciprocal")).apply("divide", root)


_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_SAME_NAME = """add subtract multiply divide floor_divide remainder fmod negative reciprocal sqrt square exp exp2
    expm1 log log1p log2 log10 logaddexp sin cos tan sinh cosh tanh hypot floor ceil trunc isnan isinf isfinite signbit
    copysign nextafter maximum minimum logical_not logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    matmul erf"""

FORMULAS: dict[str, _Formula] = {
    **{name: name for name in (*_SAME_NAME.split(), *_COMPARISONS)},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    **dict.fromkeys(("positive", "conjugate"), "identity"),
    **dict.fromkeys(("power", "float_power"), "pow"),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi / 180)),
    "sign": lambda x: x.apply("sign").apply("add", x.scalar(0)),  # which makes 0.0 of -0.0
    "rint": "round",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    "fmax": _skipping_nan("maximum"),
    "fmin": _skipping_nan("minimum"),
    "heaviside": _heaviside,
    "expit": "sigmoid",
    "log_expit": lambda x: x.apply("negative").apply("softplus").apply("negative"),
}

# NumPy has these loops, for which the library's ops would be pointless.
_ON_INTEGERS: dict[str, _Formula] = {
    **dict.fromkeys(("floor", "ceil", "trunc"), "identity"),
    **dict.fromkeys(("isnan", "isinf"), lambda x: x.apply("not_equal", x)),
    "isfinite": lambda x: x.apply("equal", x),
    "fmax": "maximum",
    "fmin": "minimum",
    "reciprocal": _integer_reciprocal,
}
_ON_BOOLS: dict[str, _Formula] = {
    **_ON_INTEGERS,
    "add": "logical_or",
    "multiply": "logical_and",
    "absolute": "identity",
    "matmul": lambda x, y: x.astype(np.int64).apply("matmul", y.astype(np.int64)).astype(bool),
}
_BY_KIND = {"b": _ON_BOOLS, "i": _ON_INTEGERS, "u": _ON_INTEGERS}


def is_supported(ufunc: np.ufunc) -> bool:
    """Anyone may make a ufunc of any name, so it must also be the one that NumPy or SciPy exports."""
    owners = np, sys.modules.get("scipy.special")
    return ufunc.__name__ in FORMULAS and any(getattr(owner, ufunc.__name__, None) is ufunc for owner in owners)


def compute(name: str, *values: Value) -> Value:
    """The ufunc of this name, on values that have its loop's dtypes."""
    formula = _BY_KIND.get(values[0].dtype.kind, {}).get(name, FORMULAS[name])
    return values[0].apply(formula, *values[1:]) if isinstance(formula, str) else formula(*values)


def _is_out_of_range(number: Operand, other: Operand) -> bool:
    if not (isinstance(number, int) and isinstance(other, Value) and other.dtype.kind in "iu"):
        return False
    return not np.iinfo(other.dtype).min <= number <= np.iinfo(other.dtype).max


def _compare_across_signs(ufunc: np.ufunc, x: Value, y: Value) -> Value:
    signed = x if x.dtype.kind == "i" else y
    if_negative = x.trace.constant(ufunc(-1, 0) if signed is x else ufunc(0, -1))
    otherwise = compute(ufunc.__name__, x.astype(np.uint64), y.astype(np.uint64))
    return signed.apply("less", signed.scalar(0)).apply("where", if_negative, otherwise)


def _promotes_as(operand: Operand) -> Any:
    if isinstance(operand, Value):
        return operand.dtype
    return (int if operand.integer else float) if isinstance(operand, Weak) else type(operand)


def apply_ufunc(trace: Trace, ufunc: np.ufunc, operands: list[Operand], dtype: Any = None) -> Value:
    name = ufunc.__name__
    if (
        name == "power"
        and isinstance(exponent := operands[1], Weak)
        and exponent.integer
        and not exponent.integer.is_from_data
    ):
        operands = [operands[0], exponent.integer.pin()]  # which is far cheaper than a general power
    if name in _COMPARISONS:
        dtypes = tuple(x.dtype for x in operands if isinstance(x, Value))
        operands = [x.within(dtypes[0]) if isinstance(x, Weak) and dtypes else x for x in operands]
        for number, other in operands, operands[::-1]:
            if _is_out_of_range(number, other) and isinstance(other, Value):  # every element compares as 0 does
                answer = ufunc(*(other.dtype.type(0) if x is other else x for x in operands))
                return trace.constant(answer).broadcast_like(other)
    signature: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, np.dtype(dtype))}
    dtypes = ufunc.resolve_dtypes((*map(_promotes_as, operands), None), **signature)[:-1]
    if name.startswith("logical_"):
        dtypes = (np.dtype(bool),) * ufunc.nin
    values = [cast(trace, operand, loop_dtype) for operand, loop_dtype in zip(operands, dtypes, strict=True)]
    if name in _COMPARISONS and dtypes[0] != dtypes[1]:
        return _compare_across_signs(ufunc, *values)
    if name == "power" and isinstance(exponent := operands[1], int | float):
        if exponent < 0 and dtypes[0].kind == "i":
            raise ValueError("Integers to negative integer powers are not allowed.")
        if exponent == 0.5:
            return values[0].apply("sqrt")
        if exponent in (-1.5, -0.5, 1.5) and dtypes[0].itemsize >= 4:
            return _half_power(values[0], exponent)
    elif name == "power" and dtypes[0].kind == "i":
        result = compute(name, *values)
        if not (isinstance(exponent := operands[1], Value) and exponent.dtype.kind in "bu"):
            trace.raise_if_any(values[1].apply("less", values[1].scalar(0)).broadcast_like(result))
        return result
    return compute(name, *values)

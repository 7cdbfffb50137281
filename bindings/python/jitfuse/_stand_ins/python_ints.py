"""Python's own ints and bools, where the data decide them: `int(x.argmax())`, `len(x[mask])`, `bool(x.any())`.

Each is an Integer, a scalar tracer that takes another operand's width. Among Python's numbers it follows Python's
rules: where an int would outgrow 64 bits, or a division would raise, the program says so and NumPy runs the call.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._values.affine import LIMIT
from .._values.trace import UNKNOWN, Value
from .._values.ufuncs import compute
from .complex import Complex
from .numbers import Number
from .python_math import is_element, is_float_from_data, to_float
from .tracer import ARITHMETIC, Integer, Tracer, value_of

_INT, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def _require_in_range(estimate: Value, limit: int = LIMIT) -> None:
    """A NaN is not."""
    estimate.trace.raise_if_any(estimate.apply("abs").apply("less", estimate.scalar(limit)).apply("logical_not"))


def _require_exact_as_floats(*things: Any) -> None:
    """Python divides ints, and compares one with a float, without rounding them first."""
    for thing in things:
        if type(thing) is Integer:
            _require_in_range(thing.traced.astype(_FLOAT), 2**53)


def _whole(rounding: str, thing: Any) -> Integer:
    value = thing.traced
    if value.dtype.kind == "f":
        value = value.astype(_FLOAT).apply(rounding)
    if not np.can_cast(value.dtype, _INT):
        _require_in_range(value.astype(_FLOAT))
    return Integer(value.apply("astype", dtype=_INT))


def _is_from_data(thing: Any) -> bool:
    return is_element(thing) or is_float_from_data(thing)


def _to_int(*args: Any, **kwargs: Any) -> Any:
    return _whole("trunc", *args) if len(args) == 1 and not kwargs and _is_from_data(*args) else int(*args, **kwargs)


def _to_bool(*args: Any) -> Any:
    return Integer(args[0].traced.astype(bool)) if len(args) == 1 and _is_from_data(*args) else bool(*args)


def _length(thing: Any, /) -> Any:
    return thing.shape[0] if isinstance(thing, Tracer | Complex) and UNKNOWN in thing.traced.shape else len(thing)


def _of_vector(builtin: Any, function: Any, thing: Any, /) -> Any:
    return _to_bool(function(thing)) if isinstance(thing, Tracer) and thing.ndim == 1 else builtin(thing)


# What a copy of the traced function calls in the place of each builtin. Anywhere else, the name keeps its meaning.
CONVERSIONS: dict[str, Callable[..., Any]] = {
    "int": _to_int,
    "bool": _to_bool,
    "float": to_float,
    "len": _length,
    "any": partial(_of_vector, any, np.any),
    "all": partial(_of_vector, all, np.all),
}


def _item(self: Tracer, *args: Any) -> Any:
    if args or self.ndim:
        return self._refuse_number()
    return {"f": to_float, "b": _to_bool}.get(self.dtype.kind, _to_int)(self)


def _rounding(rounding: str) -> Callable[..., Any]:
    return lambda self: self._refuse_number() if self.ndim else _whole(rounding, self)


def _round(self: Tracer, digits: Any = None) -> Any:
    if digits is None:
        return _rounding("round")(self)
    return np.round(self, digits) if type(self) is Tracer else self._refuse_number()


for _name, _method in {
    "item": _item,
    "__round__": _round,
    "__floor__": _rounding("floor"),
    "__ceil__": _rounding("ceil"),
    "__trunc__": _rounding("trunc"),
}.items():
    setattr(Tracer, _name, _method)

# ---- Operators


def _on_ints(name: str, x: Any, y: Any) -> Any:
    trace = (x if type(x) is Integer else y).traced.trace
    if any(type(n) is int and not -(2**63) <= n < 2**63 for n in (x, y)):
        raise trace.refuse("a jitted function cannot combine an int from the data with one of more than 64 bits")
    if name == "pow":
        return math.prod([x] * y, start=1) if type(y) is int and 0 < y < 8 else x.__index__() ** y.__index__()
    dtype = np.dtype(bool) if name in _LOGIC and x.__class__ is y.__class__ is bool else _INT
    a, b = value_of(trace, x, dtype), value_of(trace, y, dtype)
    ufunc = (ARITHMETIC | _COMPARISONS | _LOGIC)[name].__name__
    if name in ("floordiv", "mod"):
        trace.raise_if_any(b.apply("equal", b.scalar(0)))
    if name in ("add", "sub", "mul", "floordiv"):
        _require_in_range(compute(ufunc, a.astype(_FLOAT), b.astype(_FLOAT)))
    return Integer(compute(ufunc, a, b))


def _operate(name: str, ufunc: np.ufunc, x: Any, y: Any) -> Any:
    kinds = {x.__class__, y.__class__}
    if kinds <= {int, bool} and name != "truediv":
        return _on_ints(name, x, y)
    if kinds <= {int, bool} or (float in kinds and name in _COMPARISONS):
        _require_exact_as_floats(x, y)
    if kinds <= {int, bool, float} and name in ARITHMETIC:
        return getattr(operator, name)(*(to_float(n) if type(n) is Integer else n for n in (x, y)))
    if type(None) in kinds:
        return NotImplemented
    if not all(issubclass(kind, np.ndarray | np.generic | int | float) for kind in kinds):
        return operator.index(x if type(x) is Integer else y)  # as in `[0] * n`, which needs its value
    result = ufunc(x, y)
    return _to_bool(result) if kinds <= {int, bool, float} else result


def _operator(name: str, ufunc: np.ufunc, order: int) -> Callable[..., Any]:
    return lambda *operands: _operate(name, ufunc, *operands[::order])


for _name, _ufunc in (ARITHMETIC | _COMPARISONS | _LOGIC).items():
    setattr(Integer, f"__{_name}__", _operator(_name, _ufunc, 1))
    setattr(Integer, f"__r{_name}__", _operator(_name, _ufunc, -1))
for _name, _special in {
    "neg": lambda x: 0 - x,
    "pos": lambda x: x + 0,
    "invert": lambda x: -1 - x,
    "abs": lambda x: x * (1 - 2 * (x < 0)),
    "divmod": lambda x, y: (x // y, x % y),
    "rdivmod": lambda y, x: (x // y, x % y),
    **dict.fromkeys(("lshift", "rlshift", "rshift", "rrshift"), Tracer._refuse_number),
}.items():
    setattr(Integer, f"__{_name}__", _special)


def _comparing(name: str, ufunc: np.ufunc) -> Callable[[Number, Any], Any]:
    """A float from the data has no value to compare, so the program does that."""
    by_value = getattr(Number, f"__{name}__")

    def compare(x: Number, y: Any) -> Any:
        if y.__class__ not in (bool, int, float) or not (is_float_from_data(x) or is_float_from_data(y)):
            return by_value(x, y)
        _require_exact_as_floats(y)
        truth = ufunc(Tracer.of_result(x.traced), y)
        return _to_bool(truth) if x.__class__ in (int, float) else truth

    return compare


for _name, _ufunc in _COMPARISONS.items():
    setattr(Number, f"__{_name}__", _comparing(_name, _ufunc))

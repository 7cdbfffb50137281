"""Python's own functions of numbers, on an array's elements: float, max, min and those of the math module.

A float that the data decide is a Number, so it takes another operand's width as Python's floats do. It has no value
while tracing, and whatever needs one is refused.
"""

import math
import operator
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._values.trace import Trace, Value
from .._values.ufuncs import compute
from .numbers import Number
from .tracer import Integer, Tracer, trace_among, value_of

_SAME_NAME = "sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh erf fabs hypot fmod copysign"
_UFUNCS = {
    **{getattr(math, name): name for name in (*_SAME_NAME.split(), "degrees", "radians")},
    **{getattr(math, f"a{name}"): f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    math.pow: "power",
}
_BINARY = ("hypot", "fmod", "copysign", "arctan2", "power")


class _Data(NamedTuple):
    """What such a float varies with."""

    trace: Trace

    def pin(self) -> NoReturn:
        raise self.trace.refuse(
            "a jitted function cannot branch on, round or format a float that it took from an array; use the array's "
            "own element, with np.where, jitfuse.cond or jitfuse.while_loop",
            is_final=True,
        )


def is_element(thing: Any) -> bool:
    return isinstance(thing, Tracer) and not thing.ndim


def is_float_from_data(thing: Any) -> bool:
    return type(thing) is Number and _Data in map(type, thing.varies)


def _from_data(value: Value) -> Number:
    return Number(value.astype(np.float64), math.nan, varies=(_Data(value.trace),))


def to_float(*args: Any) -> Any:
    if len(args) == 1 and is_element(args[0]):
        return _from_data(args[0].traced)
    if len(args) == 1 and type(number := args[0]) is Number and number.follows_a_loop:
        return Number(number.traced.astype(np.float64), float(number.now), varies=number.varies)
    return float(*args)


def _calculate(function: Any, *args: Any) -> Any:
    """Where NumPy's ufunc makes a NaN or an infinity, Python raises."""
    name = _UFUNCS[function]
    varying = [x for x in args if is_element(x) or (isinstance(x, Number) and x.follows_a_loop and not x.is_settled)]
    if not varying or len(args) != 1 + (name in _BINARY) or not all(is_element(x) or _is_real(x) for x in args):
        return function(*args)
    trace = trace_among(varying)
    values = [value_of(trace, x, np.dtype(np.float64)) for x in args]
    result = compute(name, *values)
    was_finite = reduce(lambda a, b: a.apply("logical_and", b), (x.apply("isfinite") for x in values))
    was_nan = reduce(lambda a, b: a.apply("logical_or", b), (x.apply("isnan") for x in values))
    trace.raise_if_any(result.apply("isinf").apply("logical_and", was_finite))
    trace.raise_if_any(result.apply("isnan").apply("greater", was_nan))
    if any(map(is_element, args)):
        return _from_data(result)
    causes = dict.fromkeys(cause for x in args if isinstance(x, Number) for cause in x.varies)
    return Number(result, function(*(x.now if isinstance(x, Number) else x for x in args)), varies=tuple(causes))


def _is_real(thing: Any) -> bool:
    return isinstance(thing, int | float | np.integer | np.floating | np.bool_)


def _extreme(builtin: Any, is_better: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Python's max or min, which keeps the earlier of two unless the later is better."""
    if kwargs or not args:
        return builtin(*args, **kwargs)
    things = list(args[0] if len(args) == 1 else args)
    if any(map(is_float_from_data, things)) and {x.__class__ for x in things} == {float}:
        trace = trace_among(things)
        return to_float(_extreme(builtin, is_better, [Tracer.of_result(value_of(trace, x)) for x in things]))
    kinds = {x.__class__ for x in things} - {int, float}  # with two, the result's dtype would depend on the values
    if not any(isinstance(x, Tracer) for x in things) or not all(map(_is_real, things)) or len(kinds) > 1:
        return builtin(things)
    best: Any = reduce(lambda best, x: np.where(is_better(x, best), x, best)[()], things)  # type: ignore[call-overload]
    return Integer(best.traced) if all(x.__class__ is int for x in things) else best


# What a copy of the traced function gets in the place of each.
REPLACEMENTS: dict[Any, Any] = {
    **{function: partial(_calculate, function) for function in _UFUNCS},
    max: partial(_extreme, max, operator.gt),
    min: partial(_extreme, min, operator.lt),
}

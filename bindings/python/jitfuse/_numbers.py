"""What a jitted function receives in place of a float."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._arrays import DType
from ._conditions import Slot
from ._structure import flatten, rebuild
from ._trace import Trace, Value, raising_modes
from ._tracer import ARITHMETIC, StandIn, Tracer, operand_of, value_of
from ._ufuncs import Operand, Weak, apply_ufunc, is_supported

_DIVISIONS = (np.divide, np.floor_divide, np.remainder)


class Number(StandIn):
    """A float argument, or arithmetic on some. It is an input of the program, so a new value needs no new trace.

    It also knows its value in this call. Any use that cannot be recorded gets that, and pins the arguments behind it.
    """

    def __init__(self, value: Value, now: Any, slot: Slot | None = None) -> None:
        self.traced, self.now = value, now
        self.slot = slot  # where the conditions find it, if it is Python's own float

    def as_operand(self, trace: Trace) -> Operand:
        if not self.traced.trace.is_open:  # as the key of a cache, say
            return operand_of(trace, self.now)
        return Weak(self.traced) if type(self.now) is float else self.traced

    def as_value(self, trace: Trace, dtype: DType | None) -> Value:
        if not self.traced.trace.is_open or (dtype is not None and dtype.kind in "iu"):  # it may not fit, and raise
            return value_of(trace, self.pinned(), dtype)
        return super().as_value(trace, dtype)

    def as_sample(self) -> Any:
        return self.now

    def outlived(self) -> Any:
        return self.pinned()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self.now), (self.pinned(),)

    def pinned(self) -> Any:
        self.traced.pin()
        return self.now

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance; a real subclass of float could be read without our knowing
        return type(self.now)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pinned(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(thing, Tracer) for thing in (*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        if method != "__call__" or kwargs:
            return _call_pinned(getattr(ufunc, method), inputs, kwargs)
        return _calculate(ufunc, ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(isinstance(leaf, Tracer) for leaf in flatten((args, kwargs))[0]):
            return Tracer(self.traced).__array_function__(function, types, args, kwargs)
        return _call_pinned(function, args, kwargs)


def _call_pinned(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = flatten((args, kwargs))
    args, kwargs = rebuild(structure, (leaf.pinned() if isinstance(leaf, Number) else leaf for leaf in leaves))
    return function(*args, **kwargs)


def _settled(thing: Any) -> Any:
    """A float that can no longer vary is just its value."""
    if type(thing) is Number and (thing.traced.is_pinned or not thing.traced.trace.is_open):
        return thing.now
    return thing


def _calculate(function: Any, ufunc: np.ufunc, *inputs: Any) -> Any:
    """`function` gives this call's result, and `ufunc` records it."""
    if any(isinstance(thing, Tracer) for thing in inputs):
        return NotImplemented
    inputs = tuple(map(_settled, inputs))
    numbers = [thing for thing in inputs if isinstance(thing, Number)]
    if not numbers:
        return function(*inputs)
    try:
        now = function(*(thing.now if isinstance(thing, Number) else thing for thing in inputs))
    except Exception:  # a function that catches this has learnt something of the values
        for number in numbers:
            number.pinned()
        raise
    is_plain = all(
        isinstance(x, Number | int | float | np.integer | np.floating) or type(x) is np.ndarray for x in inputs
    )
    is_real = isinstance(now, float | np.floating | np.ndarray) and _native.dtype_code(np.result_type(now))
    if not (is_plain and is_real and is_supported(ufunc)) or raising_modes():
        return _call_pinned(function, inputs, {})
    trace = numbers[0].traced.trace
    value = apply_ufunc(trace, ufunc, [operand_of(trace, thing) for thing in inputs])
    if type(now) is not float:
        return Tracer(value) if isinstance(now, np.ndarray) else Number(value, now)
    # Where NumPy gives an infinity or NaN, Python raises or gives a complex number. Such a call must trace again.
    may_fail = ufunc is np.power or (ufunc in _DIVISIONS and isinstance(inputs[1], Number))
    add_step = trace.conditions.require if may_fail else trace.conditions.calculate
    return Number(value, now, add_step(float, function, *(x.slot if isinstance(x, Number) else x for x in inputs)))


def _recorded(function: Any, ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda *inputs: _calculate(function, ufunc, *inputs[::order])


def _pinning(function: Any) -> Callable[..., Any]:
    def method(*inputs: Any) -> Any:
        return NotImplemented if isinstance(inputs[-1], Tracer) else _call_pinned(function, inputs, {})

    return method


for _name, _ufunc in {**ARITHMETIC, "neg": np.negative, "pos": np.positive, "abs": np.absolute}.items():
    setattr(Number, f"__{_name}__", _recorded(getattr(operator, _name), _ufunc))
for _name, _ufunc in ARITHMETIC.items():
    setattr(Number, f"__r{_name}__", _recorded(getattr(operator, _name), _ufunc, order=-1))
for _function in (
    *(bool, int, float, complex, hash, repr, str, format, round, divmod, math.floor, math.ceil, math.trunc),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge),
):
    setattr(Number, f"__{_function.__name__}__", _pinning(_function))
Number.__rdivmod__ = _pinning(lambda divisor, dividend: divmod(dividend, divisor))  # type: ignore[attr-defined]

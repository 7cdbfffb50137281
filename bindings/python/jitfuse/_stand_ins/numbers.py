"""What a jitted function receives in place of a float, an int or a loop's index."""

import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _native
from .._calls.arrays import DType
from .._calls.conditions import Slot
from .._calls.nesting import leaves_of, map_leaves
from .._values.affine import LIMIT, Affine, calculated
from .._values.trace import Trace, Value, raising_modes
from .._values.ufuncs import Operand, Weak, apply_ufunc, cast, is_supported
from .tracer import ARITHMETIC, BITWISE, StandIn, Tracer, operand_of, value_of

_DIVISIONS = (np.divide, np.floor_divide, np.remainder)


class Number(StandIn):
    """A float argument, or arithmetic on some. It is an input of the program, so a new value needs no new trace.

    It also knows its value in this call. Any use that cannot be recorded gets that, and pins the arguments behind it.
    """

    def __init__(self, value: Value, now: Any, slot: Slot | None = None, varies: tuple[Any, ...] = ()) -> None:
        self.traced, self.now = value, now
        self.slot = slot  # where the conditions find it, if it is Python's own float and no loop changes it
        self.varies = varies  # what else there is to pin: the ints behind it, and floats that a loop carries

    def vary(self, value: Value, on: Any) -> None:
        self.traced, self.slot, self.varies = value, None, (*self.varies, on)

    @property
    def is_settled(self) -> bool:
        """Whether it stands for nothing but its value now."""
        return not self.traced.trace.is_open or (self.traced.is_pinned and not self.varies)

    @property
    def follows_a_loop(self) -> bool:
        return any(getattr(x, "follows_a_loop", True) for x in self.varies)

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
        self.pin_all()
        return self.now

    def pin_all(self) -> None:
        self.traced.pin()
        for cause in self.varies if self.traced.trace.is_open else ():
            cause.pin()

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
        if any(map(_is_array, (*inputs, *kwargs.get("out", ())))):
            return NotImplemented
        if method != "__call__" or kwargs:
            return _call_pinned(getattr(ufunc, method), inputs, kwargs)
        return _calculate(ufunc, ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(isinstance(leaf, Tracer) for leaf in leaves_of((args, kwargs))):
            return Tracer(self.traced).__array_function__(function, types, args, kwargs)
        return _call_pinned(function, args, kwargs)


class Index(Number):
    """An int argument, a loop's index, or arithmetic on those that gives an int."""

    def __init__(self, affine: Affine, kind: type) -> None:
        self._affine, self.kind, self._trace = affine, kind, affine.terms[0][0].trace

    @property
    def affine(self) -> Affine:
        return self._affine.resolved() if self._trace.is_open else Affine(self._affine.now)

    @property
    def traced(self) -> Value:  # type: ignore[override]
        return self.affine.value(self._trace) if self._trace.is_open else self._affine.terms[0][0].value

    now = property(lambda self: self.kind(self.affine.now))
    slot = property(lambda self: self.affine.slot(self._trace))
    varies = property(lambda self: tuple(symbol for symbol, _ in self.affine.terms))

    @property
    def is_settled(self) -> bool:
        return self.affine.lowest() == self.affine.highest()

    def pin_all(self) -> None:
        self.affine.pin()

    def as_operand(self, trace: Trace) -> Operand:
        if self.is_settled:
            return operand_of(trace, self.now)
        return Weak(self.traced, self.affine) if self.kind is int else self.traced

    def as_value(self, trace: Trace, dtype: DType | None) -> Value:
        if self.is_settled or dtype is None:
            return value_of(trace, self.now, dtype) if self.is_settled else self.traced
        return cast(trace, self.as_operand(trace), dtype)

    def as_index(self) -> Affine:
        return self.affine

    def as_argument_of(self, function: Any) -> Any:
        return self if function in (np.where, np.take, np.array) and self.follows_a_loop else self.pinned()

    def __index__(self) -> int:
        if self._trace.is_open and not self.is_settled:
            self._trace.loops.note_pinning(sys._getframe(1))
        return int(self.pinned())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in _ON_INTS:
            return _calculate_int(_ON_INTS[ufunc], partial(_calculate, ufunc, ufunc), *inputs, kind=np.int64)
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)


def index_of(affine: Affine, kind: type = int) -> Any:
    return Index(affine, kind) if affine.terms else kind(affine.constant)


def affine_of(thing: Any) -> Affine:
    return thing.affine if type(thing) is Index else Affine(operator.index(thing))


_ON_INTS = {ARITHMETIC[name]: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")}
_COMPARISONS: dict[Any, Callable[[Affine, Affine], bool]] = {
    operator.ge: lambda x, y: x.at_least(y),
    operator.gt: lambda x, y: x.at_least(y + 1),
    operator.le: lambda x, y: y.at_least(x),
    operator.lt: lambda x, y: y.at_least(x + 1),
    operator.eq: lambda x, y: x.equals(y),
    operator.ne: lambda x, y: not x.equals(y),
}


def _calculate_int(function: Any, otherwise: Callable[..., Any], *inputs: Any, kind: type = int) -> Any:
    """Arithmetic and comparisons on two ints, as Affines. Any other operands go to `otherwise`."""
    inputs = tuple(x[()] if type(x) is np.ndarray and not x.ndim else x for x in inputs)  # how ufuncs pass scalars
    kinds = {x.kind if type(x) is Index else type(x) for x in inputs}
    if len(inputs) != 2 or not kinds <= {int, bool, np.int64} or not any(x.varies for x in inputs if type(x) is Index):
        return otherwise(*inputs)
    x, y = map(affine_of, inputs)
    kind = np.int64 if np.int64 in kinds else kind
    if function in _COMPARISONS:
        return (bool if kind is int else np.bool_)(_COMPARISONS[function](x, y))
    if function in (operator.floordiv, operator.mod) and not y.at_least(1):
        return _call_pinned(function, inputs, {})
    result = function(x, y) if function in (operator.add, operator.sub) else calculated(function, x, y)
    if max(result.highest(), -result.lowest()) >= LIMIT:
        return _call_pinned(function, inputs, {})
    return index_of(result, kind)


def _call_pinned(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = map_leaves(lambda leaf: leaf.pinned() if isinstance(leaf, Number) else leaf, (args, kwargs))
    return function(*args, **kwargs)


def _is_array(thing: Any) -> bool:
    """An operator is left to such an operand, which need not pin the number."""
    return isinstance(thing, StandIn) and not isinstance(thing, Number)


def _settled(thing: Any) -> Any:
    """A number that can no longer vary is just its value."""
    return thing.now if isinstance(thing, Number) and thing.is_settled else thing


def _calculate(function: Any, ufunc: np.ufunc, *inputs: Any) -> Any:
    """`function` gives this call's result, and `ufunc` records it."""
    if any(map(_is_array, inputs)):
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
    is_int_power = ufunc is np.power and all(isinstance(x, int) for x in inputs)  # NumPy has no 2 ** -1
    if not (is_plain and is_real and is_supported(ufunc)) or is_int_power or raising_modes():
        return _call_pinned(function, inputs, {})
    trace = numbers[0].traced.trace
    value = apply_ufunc(trace, ufunc, [operand_of(trace, thing) for thing in inputs])
    varies = tuple(dict.fromkeys(cause for number in numbers for cause in number.varies))
    if type(now) is not float:
        return Tracer(value) if isinstance(now, np.ndarray) else Number(value, now, None, varies)
    # Where NumPy gives an infinity or NaN, Python raises or gives a complex number. Such a call must trace again.
    may_fail = ufunc is np.power or (ufunc in _DIVISIONS and isinstance(inputs[1], Number))
    if any(number.slot is None for number in numbers):
        if may_fail:
            _require_defined(ufunc, inputs, value)
        return Number(value, now, None, varies)
    add_step = trace.conditions.require if may_fail else trace.conditions.calculate
    slot = add_step(float, function, *(x.slot if isinstance(x, Number) else x for x in inputs))
    return Number(value, now, slot, varies)


def _require_defined(ufunc: np.ufunc, inputs: tuple[Any, ...], result: Value) -> None:
    """In a loop, where no condition can tell. If the program finds otherwise, NumPy runs the call."""
    if ufunc is np.power:
        result.trace.raise_if_any(result.apply("isfinite").apply("logical_not"))
    elif type(divisor := inputs[1]) is Index:
        divisor.affine.equals(0)
    elif divisor.slot:
        result.trace.conditions.require(True, operator.ne, divisor.slot, 0)
    else:
        result.trace.raise_if_any(divisor.traced.apply("equal", divisor.traced.scalar(0)))


def _recorded(function: Any, ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda *inputs: _calculate(function, ufunc, *inputs[::order])


def _pinning(function: Any, order: int = 1) -> Callable[..., Any]:
    """A method that needs the number's value. An order of -1 makes the reflected form, here and in its kin."""
    return lambda *xs: NotImplemented if isinstance(xs[-1], Tracer) else _call_pinned(function, xs[::order], {})


for _name, _ufunc in {**ARITHMETIC, "neg": np.negative, "pos": np.positive, "abs": np.absolute}.items():
    setattr(Number, f"__{_name}__", _recorded(getattr(operator, _name), _ufunc))
for _name, _ufunc in ARITHMETIC.items():
    setattr(Number, f"__r{_name}__", _recorded(getattr(operator, _name), _ufunc, order=-1))
for _function in (
    *(bool, int, float, complex, hash, repr, str, format, round, divmod, math.floor, math.ceil, math.trunc),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge),
):
    setattr(Number, f"__{_function.__name__}__", _pinning(_function))
Number.__rdivmod__ = _pinning(divmod, order=-1)  # type: ignore[attr-defined]


def _on_ints(function: Any, name: str, order: int = 1) -> Callable[..., Any]:
    inherited = getattr(Number, name)
    return lambda *inputs: _calculate_int(function, lambda *_: inherited(*inputs), *inputs[::order])


for _function in (*_ON_INTS.values(), *_COMPARISONS):
    setattr(Index, f"__{_function.__name__}__", _on_ints(_function, f"__{_function.__name__}__"))
for _function in _ON_INTS.values():
    setattr(Index, f"__r{_function.__name__}__", _on_ints(_function, f"__r{_function.__name__}__", order=-1))
for _name in BITWISE:
    setattr(Index, f"__{_name}__", _pinning(getattr(operator, f"__{_name}__")))
    setattr(Index, f"__r{_name}__", _pinning(getattr(operator, f"__{_name}__"), order=-1))
for _name, _method in {
    "neg": lambda x: x * -1,
    "pos": lambda x: x,
    "abs": lambda x: x if x >= 0 else -x,
    "invert": lambda x: -1 - x,
    "bool": lambda x: bool(x != 0),
    "pow": lambda x, y, *modulus: x * x if type(y) is int and y == 2 and not modulus else _power(x, y, *modulus),
}.items():
    setattr(Index, f"__{_name}__", _method)


def _power(x: Index, y: Any, *modulus: Any) -> Any:
    return _call_pinned(pow, (x, y, *modulus), {}) if modulus else _calculate(pow, np.power, x, y)

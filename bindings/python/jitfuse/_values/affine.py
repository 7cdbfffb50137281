"""Integers that stand for many values at once: a loop's counter, an int argument, and sums of their multiples.

Each also has a value `now`, which is that of the loop's first turn in this call. Python gets its answers from that one.
A question such as `i < n` then narrows the symbols until the answer holds for all their values. For a counter, that
ends its stretch of turns early, and the next stretch is traced anew. For an argument, it is a condition of the trace.
"""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._calls.conditions import Slot
from .trace import Trace, Value

LIMIT = 2**62  # what stays below it cannot overflow in the program
ARGUMENT_LIMIT = 2**31

_serials = itertools.count()


class Affine(NamedTuple):
    """constant + the sum of factor * symbol. Later symbols come last, and their bounds use only earlier ones."""

    constant: int
    terms: tuple[tuple["Symbol", int], ...] = ()

    def __add__(self, other: "Affine | int") -> "Affine":  # type: ignore[override]
        if not isinstance(other, Affine):
            return Affine(self.constant + other, self.terms)
        factors = dict(self.terms)
        for symbol, factor in other.terms:
            factors[symbol] = factors.get(symbol, 0) + factor
        terms = sorted((term for term in factors.items() if term[1]), key=lambda term: term[0].order)
        return Affine(self.constant + other.constant, tuple(terms))

    def __mul__(self, by: int) -> "Affine":  # type: ignore[override]
        return Affine(self.constant * by, tuple((symbol, factor * by) for symbol, factor in self.terms if by))

    def __neg__(self) -> "Affine":
        return self * -1

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + -other

    def resolved(self) -> "Affine":
        """With the counters of the loops that have ended at their last values."""
        result = Affine(self.constant)
        for symbol, factor in self.terms:
            result += symbol.resolved() * factor
        return result

    @property
    def now(self) -> int:
        return self.constant + sum(symbol.now * factor for symbol, factor in self.terms)

    @property
    def is_from_data(self) -> bool:
        return any(type(symbol) is Symbol for symbol, _ in self.terms)

    def highest(self) -> int:
        if not self.terms:
            return self.constant
        symbol, factor = self.terms[-1]
        rest, extreme = Affine(self.constant, self.terms[:-1]), symbol.high if factor > 0 else symbol.low
        bound = (rest + extreme * factor).highest()
        return min(bound, self.constant - symbol.trace.least.get((-self).terms, -LIMIT * LIMIT))

    def lowest(self) -> int:
        return -(-self).highest()

    def require_nonnegative(self) -> None:
        """Narrows the symbols until it is never negative. Its value now must not be."""
        if self.lowest() < 0:
            symbol, factor = self.terms[-1]
            symbol.narrow(factor, Affine(self.constant, self.terms[:-1]))

    def at_least(self, other: "Affine | int") -> bool:
        """Whether it is so now, and from here on always."""
        difference = self - other
        is_so = difference.now >= 0
        (difference if is_so else -difference - 1).require_nonnegative()
        return is_so

    def equals(self, other: "Affine | int") -> bool:
        return self.at_least(other) and (-self).at_least(-other)

    def pin(self) -> int:
        self.equals(self.now)
        return self.now

    def value(self, trace: Trace) -> Value:
        if max(self.highest(), -self.lowest()) >= LIMIT:
            return trace.constant(self.pin(), np.dtype(np.int64))
        parts = [
            x.value if factor == 1 else x.value.apply("multiply", x.value.scalar(factor)) for x, factor in self.terms
        ]
        if self.constant or not parts:
            parts.append(trace.constant(self.constant, np.dtype(np.int64)))
        total, *others = parts
        for part in others:
            total = total.apply("add", part)
        return total

    def slot(self, trace: Trace) -> Any:
        """Where the conditions find it, if it follows from the arguments alone."""
        if not all(symbol.slot for symbol, _ in self.terms):
            return None
        calculate, total = trace.conditions.calculate, self.constant
        for symbol, factor in self.terms:
            term = symbol.slot if factor == 1 else calculate(int, operator.mul, symbol.slot, factor)
            total = calculate(int, operator.add, total, term) if total else term  # type: ignore[assignment]
        return total


class Symbol:
    """An int64 of the program that lies from `low` to `high`. Data decide it, unless a subclass says otherwise."""

    slot: Slot | None = None
    follows_a_loop = False

    def __init__(self, value: Value, now: int, low: Affine, high: Affine) -> None:
        self.trace, self.value, self.now, self.low, self.high = value.trace, value, now, low, high
        self.order = not self.slot, next(_serials)
        self.affine = Affine(0, ((self, 1),))

    def resolved(self) -> Affine:
        return self.affine

    def narrow(self, factor: int, rest: Affine) -> None:
        """Makes factor * self + rest nonnegative."""
        raise self.trace.refuse(
            "a jitted function cannot slice by an array's value here; index by start + np.arange(length), or use "
            "np.where"
        )

    def pin(self) -> None:
        self.affine.pin()

    def require_unchanged(self) -> None:
        """That `now` still describes it, for what was computed from that earlier."""


def from_data(value: Value, low: int, high: int, typical: int | None = None) -> Affine:
    return Symbol(value, low if typical is None else typical, Affine(low), Affine(high)).affine


class IntArgument(Symbol):
    """An int argument, or any arithmetic on those."""

    def __init__(self, value: Value, now: int, slot: Slot, low: int, high: int) -> None:
        self.slot = slot
        super().__init__(value, now, Affine(low), Affine(high))

    def narrow(self, factor: int, rest: Affine) -> None:
        if rest.terms:
            self.trace.least[(*rest.terms, (self, factor))] = -rest.constant
        elif factor > 0:
            self.low = Affine(-(rest.constant // factor))
        else:
            self.high = Affine(rest.constant // -factor)
        self.trace.narrowed[self] = None


def require_ranges(trace: Trace) -> None:
    """Turns what was assumed of the int arguments into conditions."""
    for symbol in trace.narrowed:
        allowed = range(symbol.low.constant, symbol.high.constant + 1)
        trace.conditions.require(True, allowed.__contains__, symbol.slot)
    for terms, least in trace.least.items():
        trace.conditions.require(True, operator.ge, Affine(0, terms).slot(trace), least)


class Counter(Symbol):
    """How many of a loop's iterations came before a turn."""

    follows_a_loop = True

    def __init__(self, value: Value, low: Affine, high: Affine, on_stale: Callable[[], Exception]) -> None:
        super().__init__(value, low.now, low, high)
        self.last: Affine | None = None  # once its stretch has ended
        self._on_stale = on_stale

    def resolved(self) -> Affine:
        return self.affine if self.last is None else self.last.resolved()

    def require_unchanged(self) -> None:
        if self.last is not None and self.last != self.low:
            raise self._on_stale()
        for symbol, _ in self.low.terms:
            symbol.require_unchanged()

    def narrow(self, factor: int, rest: Affine) -> None:
        self.require_unchanged()
        (rest + self.low * factor).require_nonnegative()
        if factor < 0 and self.last is None:
            if any(other % factor for _, other in rest.terms):
                rest = Affine(rest.pin())
            limit = floor_divided(rest, -factor)
            if (self.high - limit).lowest() >= 0 or self.high.at_least(limit + 1):
                self.high = limit


class Derived(Symbol):
    """A product, a quotient or a remainder that involves a counter. Only its bounds can be reasoned about."""

    follows_a_loop = True

    def __init__(self, value: Value, now: int, bounds: Iterable[int], function: Any, operands: list[Affine]) -> None:
        super().__init__(value, now, *map(Affine, bounds))
        self._function, self._operands = function, operands

    def resolved(self) -> Affine:
        left, right = operands = [operand.resolved() for operand in self._operands]
        return self.affine if operands == self._operands else calculated(self._function, left, right)

    def require_unchanged(self) -> None:
        for operand in self._operands:
            for symbol, _ in operand.terms:
                symbol.require_unchanged()

    def narrow(self, factor: int, rest: Affine) -> None:
        x, y = self._operands
        if self._function is operator.mul:
            x.pin()
            y.pin()
            known = Affine(self.now)
        else:  # within one lap, as from one `i % 100 == 0` to the next, it is affine
            divisor = y.pin()
            lap = x.now // divisor
            (x - lap * divisor).require_nonnegative()
            (-x + (lap + 1) * divisor - 1).require_nonnegative()
            known = Affine(lap) if self._function is operator.floordiv else x - lap * divisor
        self.low = self.high = known
        (rest + known * factor).require_nonnegative()


def floor_divided(x: Affine, by: int) -> Affine:
    return Affine(x.constant // by, tuple((symbol, factor // by) for symbol, factor in x.terms))


_OPS = {operator.mul: "multiply", operator.floordiv: "floor_divide", operator.mod: "remainder"}


def calculated(function: Any, x: Affine, y: Affine) -> Affine:
    """x * y, x // y or x % y."""
    if function is operator.mul and not (x.terms and y.terms):
        return x * y.constant if x.terms else y * x.constant
    if function is not operator.mul:
        if not y.at_least(1) or not (x.terms or y.terms):
            return Affine(function(x.pin(), y.pin()))
        if not y.terms and not any(factor % y.constant for _, factor in x.terms):
            return floor_divided(x, y.constant) if function is operator.floordiv else Affine(x.constant % y.constant)
        laps = x.lowest() // y.lowest(), x.highest() // y.lowest()
        if not y.terms and laps[1] - laps[0] <= 1:  # as in (i + 1) % n, where the two laps are best traced apart
            lap = laps[1] if x.at_least(y.constant * laps[1]) else laps[0]
            return Affine(lap) if function is operator.floordiv else x - y * lap
    corners = [function(a, b) for a in (x.lowest(), x.highest()) for b in (y.lowest(), y.highest())]
    low, high = (0, y.highest() - 1) if function is operator.mod else (min(corners), max(corners))
    if max(map(abs, (low, high, x.lowest(), x.highest(), y.lowest(), y.highest()))) > LIMIT:
        return Affine(function(x.pin(), y.pin()))
    trace = (x.terms or y.terms)[0][0].trace
    key = function, x, y
    if key not in trace.calculated:
        value, now = x.value(trace).apply(_OPS[function], y.value(trace)), function(x.now, y.now)
        slots = x.slot(trace), y.slot(trace)
        symbol = (
            Derived(value, now, (low, high), function, [x, y])
            if None in slots
            else IntArgument(value, now, trace.conditions.calculate(int, function, *slots), low, high)
        )
        trace.calculated[key] = symbol.affine
    result: Affine = trace.calculated[key]
    return result

"""Runs a function on stand-ins, and makes sure that what it recorded is all that the function does.

Later calls run none of its Python, so that must have no effect and read nothing that a watch cannot see. A first run
may fill a cache or set something up. It then serves that one call, and a second run must come out clean.
"""

import inspect
import operator
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._calls.compiled import Guard, GuardKind, Options, Variant, array_guard
from .._calls.conditions import Slot
from .._calls.nesting import Structure, flatten, rebuild
from .._calls.watches import Watch
from .._control.rolling import LongLoop, Loops
from .._inspection.captures import Captures
from .._inspection.loop_sites import LoopSite
from .._stand_ins.numbers import Index, Number
from .._stand_ins.tracer import StandIn, Tracer
from .._values.affine import ARGUMENT_LIMIT, IntArgument, require_ranges
from .._values.tape import Escaped
from .._values.trace import Refusal, Trace, current_trace
from .adapter import Adapter
from .observer import Observer
from .results import Outputs, add_outputs, packed
from .written_arguments import final_values, join, overlapping_groups, require_apart

_FLOATS = (float, np.float64, np.float32, np.float16)
_OWN_ERRORS = (ValueError, IndexError, ArithmeticError, AssertionError)  # which no stand-in for an int causes


class Call(NamedTuple):
    function: Callable[..., Any]
    leaves: tuple[Any, ...]  # of (args, kwargs)
    structure: Structure
    key: object  # of its variant
    foreign: tuple[Any, ...] = ()  # the arguments that were converted to NumPy's arrays
    copied: frozenset[int] = frozenset()  # the positions of those that had to be copied
    groups: tuple[set[int], ...] = ()  # and of those that overlap, where that matters
    is_adapted: bool = False  # whether to trace a copy of the function; see _recording/adapter.py
    has_real_ints: bool = False  # whether to pass ints as they are, and roll no loop
    unrolled: dict[LoopSite, str] | None = None  # the loops not to roll, with the reasons; None rolls none


class RaisesMidway(Exception):
    """The function raised after it wrote to an argument, or after a check that the data may not pass."""


def leaf_names(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """For messages and dumps: each leaf is named after the parameter that it came in."""
    names = []
    for name, thing in _name_arguments(function, args, kwargs):
        leaves, structure = flatten(thing)
        names += [name] if structure is None else [f"{name}[{i}]" for i in range(len(leaves))]
    return names


def _name_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    parameters: list[str] = []
    with suppress(ValueError):  # a builtin may have no signature
        signature = inspect.signature(function).parameters.values()
        parameters = [p.name for p in signature if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    parameters += [f"args[{i}]" for i in range(len(args))]
    return [*zip(parameters, args, strict=False), *kwargs.items()]


# ---- Arguments


def _stand_in(trace: Trace, has_real_ints: bool, name: str, position: int, leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        trace.arrays[position] = leaf
        return Tracer(trace.input(name, position, leaf.dtype, leaf.shape)).as_argument(position)
    if type(leaf) in _FLOATS:
        return Number(trace.input(name, position, np.dtype(float), ()).astype(type(leaf)), leaf, Slot(position))
    if type(leaf) in (int, np.int64) and abs(int(leaf)) <= ARGUMENT_LIMIT and not has_real_ints:
        value = trace.input(name, position, np.dtype(float), ()).apply("astype", dtype=np.dtype(np.int64))
        slot = Slot(position) if type(leaf) is int else trace.conditions.calculate(int, int, Slot(position))
        symbol = IntArgument(replace(value, sources=0), int(leaf), slot, -ARGUMENT_LIMIT, ARGUMENT_LIMIT)
        trace.narrowed[symbol] = None
        return Index(symbol.affine, type(leaf))
    return leaf


def _guard(leaf: Any, given: Any, is_pinned: bool) -> Guard:
    if type(leaf) is np.ndarray:
        return array_guard(leaf, is_pinned)
    if isinstance(given, Number):
        return Guard(GuardKind.PINNED_NUMBER if is_pinned else GuardKind.NUMBER, leaf)
    return Guard(GuardKind.STATIC, leaf)


def _identify(thing: Any) -> Any:
    leaves, structure = flatten(thing)
    return list(map(id, leaves)), structure


# ---- Running


class _Recording:
    """One run. `literals` gives, for some arguments, what to pass in place of a stand-in: a Slot means another's."""

    def __init__(self, call: Call, literals: dict[int, Any]) -> None:
        self._call, self.trace = call, Trace(call.foreign)
        names = leaf_names(call.function, *rebuild(call.structure, call.leaves))
        self._given = list(
            map(partial(_stand_in, self.trace, call.has_real_ints), names, range(len(names)), call.leaves)
        )
        self.trace.copied = call.copied
        for group in call.groups:
            for position, tracer in join(self.trace, {i: self._given[i] for i in sorted(group)}).items():
                self._given[position] = tracer
        passed = [literals.get(i, given) for i, given in enumerate(self._given)]
        passed = [passed[thing.number] if type(thing) is Slot else thing for thing in passed]
        roots = [(thing, name) for thing, name in zip(passed, names, strict=True) if not isinstance(thing, StandIn)]
        self.captures = Captures([(call.function, getattr(call.function, "__name__", "self")), *roots])
        self._observer = Observer(self.trace, self.captures)
        may_restart = not (call.is_adapted or call.has_real_ints)
        self.loops = Loops(self.trace, self.captures, call.unrolled, may_restart)
        self._function, self.trace.is_adapted = call.function, call.is_adapted
        self._adapter = Adapter(self.trace, self.captures)
        if call.is_adapted:
            self._function, *passed = map(self._adapter.adapt, [call.function, *passed])
        self.error: Exception | None = None
        self._has_returned = False
        token = current_trace.set(self.trace)
        try:
            self._outputs = self._run(*rebuild(call.structure, passed))
        except LongLoop:
            pass
        except Exception as error:
            self.error = error
            self._observer.examine(error)
        finally:
            self.trace.is_open = False
            current_trace.reset(token)
        self.changes = self.captures.changes()
        self.literals = literals | self._literals_for_types() | self._literals_for_identities()
        for position, literal in literals.items():
            self._condition_on_literal(position, literal)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Outputs:
        named = _name_arguments(self._call.function, args, kwargs)
        before = [_identify(thing) for _, thing in named]
        with np.errstate():  # a new one, which also keeps other jitted functions off their direct path
            modes = np.geterr()
            with self._observer.following():
                result = self._function(*args, **kwargs)
            self._has_returned = True
            if np.geterr() != modes:
                raise Refusal("a jitted function cannot leave np.seterr changed; use `with np.errstate(...)`")
        self._adapter.require_unchanged()
        for (name, thing), was in zip(named, before, strict=True):
            if _identify(thing) != was:
                raise Refusal(f"a jitted function cannot change the items of its argument {name}; return the new ones")
        written = dict(final_values({position: self._given[position] for position in self.trace.arrays}))
        require_apart(self.trace, written, self._call.groups, self.captures.watches)
        outputs = add_outputs(self.trace, packed(result, self.captures), written, bool(self._call.groups))
        try:
            self._graph = self.trace.build()
        except Escaped as escaped:
            self.loops.forbid(escaped.args[0], "a value from inside it is used after it")
        require_ranges(self.trace)
        return outputs

    def _literals_for_types(self) -> dict[int, Any]:
        """A float whose type is asked for is passed as it is."""
        leaves, typed = self._call.leaves, self._observer.typed
        return {i: leaf for i, leaf in enumerate(leaves) if typed >> i & 1 and type(leaf) in _FLOATS}

    def _literals_for_identities(self) -> dict[int, Any]:
        """Operands of `is` that are one object must be so here too, and those that are not must stay apart."""
        operands, leaves = self._observer.identified, self._call.leaves
        pairs = [(Slot(i), leaves[i]) for i, x in enumerate(self._given) if id(x) in operands and x is not leaves[i]]
        pairs += [(x, x) for x in operands.values() if type(x) in (np.ndarray, *_FLOATS)]
        literals = {}
        for (first, first_now), (second, second_now) in combinations(pairs, 2):
            if type(first) is Slot and first_now is second_now:
                literals[first.number] = second
            elif type(first) is Slot:
                self.trace.conditions.require(False, operator.is_, first, second)
        return literals

    def _condition_on_literal(self, position: int, literal: Any) -> None:
        if type(literal) in _FLOATS and id(literal) not in self._observer.identified:
            self.trace.pinned |= 1 << position
        else:
            self.trace.conditions.require(True, operator.is_, Slot(position), literal)

    def next_attempt(self) -> Call | None:
        """How to run the function again, if this run may have failed for the way that it was run.

        The order is: the function itself, its copy, the copy with ever more loops left unrolled, and then the function
        and its copy with no stand-in for any int.
        """
        call, failure, loops = self._call, self.failure(), self.loops
        is_refused = bool(self.trace.refusals)
        if loops.is_past_limit:
            return None
        if loops.wants_restart or (is_refused and not call.is_adapted and not call.has_real_ints):
            return call._replace(is_adapted=True, unrolled={})
        if call.has_real_ints:
            return call._replace(is_adapted=True) if is_refused and not call.is_adapted else None
        kept = [x for x, _ in self.captures.stand_ins if isinstance(x, Number) and x.traced.trace is self.trace]
        is_leaked = self._observer.needs_real_ints or any(type(thing) is Index or thing.varies for thing in kept)
        is_its_own = not (is_refused or self._has_returned) and isinstance(failure, _OWN_ERRORS)
        if not is_leaked and (not failure or is_its_own or getattr(failure, "is_final", False)):
            return None
        if failure and not is_leaked and (loops.unrolled != (call.unrolled or {}) or loops.blame(failure)):
            return call._replace(unrolled=loops.unrolled)
        has_stand_ins = call.is_adapted or any(type(given) is Index for given in self._given)
        return call._replace(has_real_ints=True, is_adapted=False, unrolled=None) if has_stand_ins else None

    def writers(self) -> list[int]:
        return [position for position in self.trace.arrays if position in self._given[position].traced_memory.writers]

    def failure(self) -> Exception | None:
        """A refusal counts even if the function caught it, since it then took a path that it otherwise would not."""
        if isinstance(self.error, Refusal) or not self.trace.refusals:
            return self.error
        refusal = self.trace.refusals[0]
        if refusal.__traceback__:
            refusal.add_note("The function caught this error, which it would not have met without jit.")
        return refusal

    def effect(self) -> str | None:
        if self._observer.outside_use:
            return self._observer.outside_use
        return f"changes {self.changes[0].place}" if self.changes else None

    def escape(self, *traces: Trace) -> str | None:
        """Where a stand-in of these traces was found. A float that is pinned stands for nothing but itself."""
        for thing, place in self.captures.stand_ins:
            if thing.traced.trace in traces and not (type(thing) is Number and thing.traced.is_pinned):
                return f"keeps a traced value in {place}"
        return None

    def undo(self) -> None:
        """With other threads about, a change may be theirs, so only those that left a stand-in behind are undone."""
        for watch in reversed(self.changes):
            if watch.undo and (threading.active_count() == 1 or _holds_stand_in(watch)):
                with suppress(Exception):
                    watch.undo()

    def variant(self, options: Options, watches: list[Watch]) -> Variant:
        trace = self.trace
        guards = tuple(
            _guard(leaf, self._given[i], bool(trace.pinned >> i & 1)) for i, leaf in enumerate(self._call.leaves)
        )
        program = _native.compile_graph(self._graph, options)
        conditions = trace.conditions.compile(len(guards))
        finish, must_finish, writes, orders = self._outputs
        hosts = tuple(trace.host_ops.values())
        return Variant(
            self._call.key, guards, program, finish, conditions, tuple(watches), must_finish, writes, orders, hosts
        )


def _holds_stand_in(watch: Watch) -> bool:
    holder = getattr(watch.holder, "__self__", watch.holder)  # of a dict's __len__
    return bool(Captures([(holder, "")]).stand_ins)


def _record(call: Call) -> _Recording:
    """Runs the function until a run has taught nothing new about its arguments."""
    literals: dict[int, Any] = {}
    while True:
        recording = _Recording(call, literals)
        arrays = recording.trace.arrays
        groups = tuple(overlapping_groups(arrays, [*chain(*call.groups), *recording.writers()]))
        if recording.literals.keys() == literals.keys() and len(groups) == len(call.groups):
            return recording
        recording.undo()
        call, literals = call._replace(groups=groups), recording.literals


def _impure(effect: str | None) -> TypeError:
    return TypeError(
        f"a jitted function runs its Python only while it is traced, but this one {effect}; do that outside it, "
        "pass what it needs as arguments, and return what it makes"
    )


def compile_call(call: Call, options: Options) -> tuple[Variant, Variant]:
    """The variant for this call, and the one for later calls, which is nearly always the same."""
    first = _record(call)
    while attempt := first.next_attempt():
        first.undo()
        earlier, first = first, _record(call := attempt)
        if first.loops.is_past_limit and attempt.has_real_ints and earlier.failure():  # which is then the real cause
            first.undo()
            first = earlier
            break
    if failure := first.failure():
        first.undo()
        may_stop_sooner = first.trace.has_checks and not isinstance(failure, NotImplementedError)  # no gradient rule
        if (first.writers() or may_stop_sooner) and not isinstance(failure, TypeError):
            first.changes = first.captures.changes()  # what could not be undone, NumPy's run would do again
            raise (_impure(first.effect()) if first.effect() else RaisesMidway()) from failure
        raise failure
    if not (first.effect() or first.escape(first.trace)):
        variant = first.variant(options, first.captures.lasting())
        return variant, variant
    second = _record(call)
    effect = second.escape(first.trace, second.trace) or second.effect() or (second.failure() and first.effect())
    if effect:
        second.undo()
        first.undo()
        raise _impure(effect)
    # What the first run set, such as a generator's seed, must be set again whenever someone else changes it.
    places = {watch.place for watch in first.changes}
    watches = second.captures.lasting() + [watch for watch in second.captures.tripwires if watch.place in places]
    return first.variant(options, []), second.variant(options, watches)

"""Runs a function on stand-ins, and makes sure that what it recorded is all that the function does.

Later calls run none of its Python, so that must have no effect and read nothing that a watch cannot see. A first run
may fill a cache or set something up. It then serves that one call, and a second run must come out clean.
"""

import inspect
import operator
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from . import _creation, _functions, _native, _products  # noqa: F401 (all but _native teach tracers NumPy)
from ._captures import Captures
from ._compiled import Guard, GuardKind, Options, Variant, array_guard
from ._conditions import Slot
from ._known import without_known
from ._namespaces import Adapter
from ._numbers import Number
from ._observer import Observer
from ._structure import Structure, flatten, rebuild
from ._trace import Refusal, Trace, current_trace
from ._tracer import StandIn, Tracer, value_of
from ._watches import Watch

_FLOATS = (float, np.float64, np.float32, np.float16)


class Call(NamedTuple):
    function: Callable[..., Any]
    leaves: tuple[Any, ...]  # of (args, kwargs)
    structure: Structure
    key: object  # as in Variant
    foreign: tuple[Any, ...] = ()  # the arguments that were converted to NumPy's arrays
    is_adapted: bool = False  # whether to trace a copy of the function; see _namespaces.py


class NumPyRaises(ValueError):
    """The program met elements for which NumPy raises."""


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


def _stand_in(trace: Trace, name: str, position: int, leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        trace.arrays[position] = leaf
        return Tracer(trace.input(name, position, leaf.dtype, leaf.shape), argument=name)
    if type(leaf) in _FLOATS:
        return Number(trace.input(name, position, np.dtype(float), ()).astype(type(leaf)), leaf, Slot(position))
    return leaf


def _guard(leaf: Any, is_pinned: bool) -> Guard:
    if type(leaf) is np.ndarray:
        return array_guard(leaf, is_pinned)
    if type(leaf) in _FLOATS:
        return Guard(GuardKind.PINNED_NUMBER if is_pinned else GuardKind.NUMBER, leaf)
    return Guard(GuardKind.STATIC, leaf)


def _identify(thing: Any) -> Any:
    leaves, structure = flatten(thing)
    return list(map(id, leaves)), structure


# ---- Results


def _finish(structure: Structure, makers: list[Callable[[Any], Any]], *outputs: Any) -> Any:
    remaining = iter(outputs)
    result = rebuild(structure, [make(remaining) for make in makers])
    if next(remaining, False):
        raise NumPyRaises
    return result


def _maker(leaf: Any) -> Callable[[Any], Any]:
    """Makes one leaf of the result, given an iterator over the outputs."""
    if isinstance(leaf, Number):
        kind = type(leaf.now)
        return lambda outputs: kind(next(outputs))
    if isinstance(leaf, Tracer) and leaf.is_numpy_scalar:
        return lambda outputs: next(outputs)[()]
    if isinstance(leaf, Tracer | np.ndarray):
        return next
    if not isinstance(leaf, int | float | str | np.generic | np.dtype | None):
        raise TypeError(f"a jitted function returns arrays and numbers in tuples, lists and dicts, not {type(leaf)}")
    return lambda outputs: leaf


def _add_outputs(trace: Trace, result: Any) -> Callable[..., Any] | None:
    leaves, structure = flatten(result)
    makers = list(map(_maker, leaves))
    outputs = [leaf for leaf in leaves if isinstance(leaf, StandIn | np.ndarray)]
    if not outputs:
        raise TypeError(f"a jitted function must return an array, but this one returned {result!r}")
    for i, leaf in enumerate(outputs):
        trace.output(f"result_{i}" if structure else "result", value_of(trace, leaf))
    if trace.numpy_raises:
        trace.output("numpy_raises", trace.numpy_raises)
    trace.pin_unused()
    is_plain = structure is None or (len(leaves) > 1 and structure == (tuple, (), (None,) * len(leaves)))
    is_plain = is_plain and not trace.numpy_raises and all(make is next for make in makers)
    return None if is_plain else partial(_finish, structure, makers)


# ---- Running


class _Recording:
    """One run. `literals` gives, for some arguments, what to pass in place of a stand-in: a Slot means another's."""

    def __init__(self, call: Call, literals: dict[int, Any]) -> None:
        self._call, self.trace = call, Trace(call.foreign)
        names = leaf_names(call.function, *rebuild(call.structure, call.leaves))
        self._given = list(map(partial(_stand_in, self.trace), names, range(len(names)), call.leaves))
        passed = [literals.get(i, given) for i, given in enumerate(self._given)]
        passed = [passed[thing.number] if type(thing) is Slot else thing for thing in passed]
        roots = [(thing, name) for thing, name in zip(passed, names, strict=True) if not isinstance(thing, StandIn)]
        self.captures = Captures([(call.function, getattr(call.function, "__name__", "self")), *roots])
        self._observer = Observer(self.trace, self.captures)
        self._function, self.trace.is_adapted = call.function, call.is_adapted
        if call.is_adapted:
            self._function, *passed = map(Adapter(self.trace).adapt, [call.function, *passed])
        self.error: Exception | None = None
        token = current_trace.set(self.trace)
        try:
            self._finish = self._run(*rebuild(call.structure, passed))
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

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        named = _name_arguments(self._call.function, args, kwargs)
        before = [_identify(thing) for _, thing in named]
        with np.errstate():  # a new one, which also keeps other jitted functions off their direct path
            modes = np.geterr()
            with self._observer.following():
                result = without_known(self._function(*args, **kwargs))
            if np.geterr() != modes:
                raise Refusal("a jitted function cannot leave np.seterr changed; use `with np.errstate(...)`")
        for (name, thing), was in zip(named, before, strict=True):
            if _identify(thing) != was:
                raise Refusal(f"a jitted function cannot change the items of its argument {name}; return the new ones")
        return _add_outputs(self.trace, result)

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
        guards = tuple(_guard(leaf, bool(trace.pinned >> i & 1)) for i, leaf in enumerate(self._call.leaves))
        program = _native.compile_graph(trace.graph, options)
        conditions = trace.conditions.compile(len(guards))
        return Variant(
            self._call.key, guards, program, self._finish, conditions, tuple(watches), bool(trace.numpy_raises)
        )


def _holds_stand_in(watch: Watch) -> bool:
    holder = getattr(watch.holder, "__self__", watch.holder)  # of a dict's __len__
    return bool(Captures([(holder, "")]).stand_ins)


def _record(call: Call) -> _Recording:
    literals: dict[int, Any] = {}
    while (recording := _Recording(call, literals)).literals.keys() != literals.keys():
        recording.undo()
        literals = recording.literals
    return recording


def _impure(effect: str | None) -> TypeError:
    return TypeError(
        f"a jitted function runs its Python only while it is traced, but this one {effect}; do that outside it, "
        "pass what it needs as arguments, and return what it makes"
    )


def compile_call(call: Call, options: Options) -> tuple[Variant, Variant]:
    """The variant for this call, and the one for later calls, which is nearly always the same."""
    first = _record(call)
    if first.trace.refusals:
        first.undo()
        first = _record(call := call._replace(is_adapted=True))
    if failure := first.failure():
        first.undo()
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

"""One turn of a Python loop, and whether it can stand for those that follow.

A *turn* is one iteration, or a few, run with a symbol for the counter and a placeholder for each array that they can
reach. If that leaves Python's own state as it was, then any later turn would record the same ops, for as long as the
questions that it asked of the counter get the same answers. So the turn becomes the body of a loop over that stretch,
and Python skips to the stretch's end. Otherwise the placeholders are just what they stood for, and nothing is lost.
"""

import ctypes
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._inspection.loop_sites import LoopSite
from .._inspection.snapshots import Snapshot
from .._stand_ins.numbers import Index, Number, affine_of, index_of
from .._stand_ins.tracer import Memory
from .._values.affine import Affine, Counter, calculated
from .._values.ragged import Ragged
from .._values.tape import Carried, Loop
from .._values.trace import UNKNOWN, Value

if TYPE_CHECKING:
    from .rolling import Sweep

_FUSED_OPS = 96  # a turn of elementwise ops takes more iterations up to this size, which stay in registers
IN_A_CYCLE = "its variables pass arrays round in a long cycle"  # an obstacle that another iteration may remove

Drifts: TypeAlias = dict[str, int | None]  # by variable: what an iteration adds to an int, or None for a float


class _CarriedFloat:
    """What a float depends on, if iterations assign to its variable. Its `now` is that of the first turn."""

    def __init__(self, on_stale: Callable[[], Exception]) -> None:
        self.is_pinned = self.is_stale = False
        self._on_stale = on_stale

    def pin(self) -> None:
        if self.is_stale:
            raise self._on_stale()
        self.is_pinned = True


def _assign(frame: FrameType, name: str, thing: Any) -> None:
    frame.f_locals[name] = thing
    if sys.version_info < (3, 13):  # until then, f_locals is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)


class Turn:
    """Python's own numbers that an earlier turn changed become stand-ins, so that they no longer count as its state.

    A variable is live if an iteration may read it before assigning to it. Only those must repeat. The others need only
    hold the last turn's values after the loop.
    """

    def __init__(self, sweep: "Sweep", site: LoopSite, frame: FrameType, done: Affine, born: int, drifts: Drifts):
        self._site, self._frame, self._loop_born, self._arrays = site, frame, born, sweep.arrays
        loops = self._loops = sweep.loops
        trace = self._trace = loops.trace
        for name in (name for name, drift in drifts.items() if drift is None):
            if type(number := frame.f_locals.get(name)) in (float, np.float64):
                _assign(frame, name, Number(trace.constant(number), number))
        self._was_pure = not loops.captures.changes()
        self._first, self._unfused = len(trace.tape), trace.unfused_ops
        self._index, self._stride = trace.placeholder(trace.constant(0)), trace.constant(1)
        counted = done.value(trace).apply("add", self._index.apply("multiply", self._stride))
        on_stale = partial(loops.give_up, site, "Python needs a value from its last iteration")
        self.counter = Counter(counted, done, sweep.length - 1, on_stale)
        self.period = 0  # its iterations so far
        self._drifts = {name: by for name, by in drifts.items() if by and _is_int(frame.f_locals.get(name))}
        for name, by in self._drifts.items():
            _assign(frame, name, index_of(affine_of(frame.f_locals[name]) + (self.counter.affine - done) * by))
        self._variables = dict(frame.f_locals)
        may_catch = site.code.co_exceptiontable  # the error of reading a variable that is not yet bound
        self._names = sorted(site.live if may_catch else site.live & self._variables.keys())
        self._floats = {n: x for n in self._names if n in site.assigned and type(x := self._variables.get(n)) is Number}
        self._before = self._snapshot(self._variables)
        self._initial = {memory: memory.value for memory in self._before.memories}
        self._held: dict[Memory, tuple[Value, Value]] = {}  # as the loop would carry it: before, and in a turn
        for memory, value in self._initial.items():
            if not isinstance(value, Ragged):
                reshape = self._before.reshapes[memory]  # which would otherwise be copied in each turn
                is_reshaped = reshape and UNKNOWN not in value.shape and reshape.read(value).shape != value.shape
                initial = reshape.read(value) if is_reshaped else value
                self._held[memory] = initial, trace.placeholder(initial)
                memory.value = _reshaped_like(self._held[memory][1], value)
        self._placeholders = {memory: memory.value for memory in self._initial}
        self._carried_float = _CarriedFloat(on_stale)
        self._outer_floats = {id(x): (x.traced, x.varies, x.slot) for x in self._floats.values()}
        for number in _distinct(self._floats.values()):
            number.vary(trace.placeholder(number.traced), self._carried_float)
        self._raised, self._raises = trace.numpy_raises, trace.placeholder(trace.constant(False))
        trace.numpy_raises = None
        trace.depth += 1

    def _snapshot(self, variables: dict[str, Any]) -> Snapshot:
        names = [name for name in self._names if name not in self._floats | self._drifts]
        return Snapshot([self._arrays, *(variables.get(name, ...) for name in names)])

    def drifts(self) -> Drifts:
        variables, found = self._frame.f_locals, Drifts()
        for name in self._site.assigned.intersection(self._names, self._site.code.co_varnames):
            old, new = self._variables.get(name), variables.get(name)
            if type(old) in (float, np.float64) and type(new) is type(old):
                found[name] = None
            elif _is_int(old) and _is_int(new) and not (change := affine_of(new) - affine_of(old)).terms:
                found[name] = change.constant // self.period if change.constant % self.period == 0 else 0
        return found

    def is_small_and_fused(self) -> bool:
        return self._trace.unfused_ops == self._unfused and len(self._trace.tape) - self._first < _FUSED_OPS

    def obstacle(self) -> str | None:
        """Why the next turn might differ from this one."""
        if (self.counter.high - self.counter.low).highest() < self.period:
            return "Python needs the value of its index, or a shape that depends on that"
        variables = self._frame.f_locals
        before, after = self._before, self._snapshot(variables)
        if kind := before.opaque or after.opaque:
            return f"it uses a {kind.__name__}, whose state cannot be compared"
        if not self._was_pure or self._loops.captures.changes():
            return "the function changes what it captured"
        self._successors = dict(zip(before.memories, after.memories, strict=False))
        if any(new is not old and new in before.memories for old, new in self._successors.items()):
            return IN_A_CYCLE
        is_steady = self._drifts.items() <= self.drifts().items() and self._floats_repeat(variables)
        if before.tokens != after.tokens or not is_steady:
            return f"it changes Python's own values, or a shape or dtype, in {self._changed(variables)}"
        dead = {name: thing for name, thing in variables.items() if name not in self._names}
        self._left = Snapshot([x for name, x in dead.items() if x is not self._variables.get(name, dead)])
        kept = Snapshot([x for name, x in dead.items() if x is self._variables.get(name, dead)])
        if any(id(number) in self._outer_floats for number in self._left.numbers):
            return "it keeps the earlier value of a float"
        for old, new in self._successors.items():
            is_written = old.value is not self._placeholders[old]
            if (is_written or new is not old) and Ragged in (type(self._initial[old]), type(new.value)):
                return "it carries an array whose length changes"
            is_seen = new is not old and (is_written or old in self._left.memories)
            if is_seen and (old.born <= self._loop_born or old in kept.memories):
                return "it replaces an array that is also held elsewhere"
        return None

    def _changed(self, variables: dict[str, Any]) -> str:
        names = [name for name in self._names if name in self._site.assigned]
        differing = [
            n for n in names if Snapshot([self._variables.get(n)]).tokens != Snapshot([variables.get(n)]).tokens
        ]
        return ", ".join(differing) or "a list, an array or an object"

    def _floats_repeat(self, variables: dict[str, Any]) -> bool:
        """Each must have been held by its variable alone, and have a successor of the same kind."""
        olds, news = [*self._floats.values()], list[Any](map(variables.get, self._floats))
        if self._carried_float.is_pinned or any(type(new) is not Number for new in news):
            return False
        held = [*olds, *self._before.numbers]
        return all(
            type(old.now) is type(new.now)
            and sum(x is old for x in held) == sum(x is new for x in news) == 1
            and (new is old or not any(x is new for x in held))
            for old, new in zip(olds, news, strict=True)
        )

    def _leave(self, last: Affine) -> Affine:
        self.counter.last = last
        self._trace.depth -= 1
        for number in self._floats.values():
            number.traced, number.varies, number.slot = self._outer_floats[id(number)]
        return last + self.period

    def unroll(self) -> Affine:
        """Returns how many iterations are done, as `roll` does."""
        for memory, placeholder in self._placeholders.items():
            if memory.value is placeholder:
                memory.value = self._initial[memory]
        if self._raised:
            self._trace.raise_if_any(self._raised)
        return self._leave(self.counter.low)

    def roll(self) -> Affine:
        trace, counter, variables = self._trace, self.counter, self._frame.f_locals
        turns = calculated(operator.floordiv, counter.high - counter.low, Affine(self.period)) + 1
        trace.tape[self._stride.id] = trace.tape[trace.constant(self.period).id]
        # As in Carried, with a function that hands the loop's result to Python's stand-in.
        carried: list[tuple[Value, Value, Value, Callable[[Value], None]]] = []

        def leave_behind(value: Value, deliver: Callable[[Value], None]) -> None:
            """Offers the last turn's value to later code. If that needs one that is not offered, the loop unrolls."""
            if type(value) is Value and value.id >= self._first and UNKNOWN not in value.shape:
                initial = trace.blank_like(value)
                carried.append((initial, trace.placeholder(initial), value, deliver))

        for old, new in self._successors.items():
            if new.value is not self._placeholders[old]:
                initial, held = self._held[old]
                carried.append((initial, held, _reshaped_like(new.value, held), partial(_fill, new, new.value)))
        successors = set(self._successors.values())
        for memory in self._left.memories.keys() - successors:
            if memory in self._initial or memory.born > self._first:
                leave_behind(memory.value, partial(_fill, memory, memory.value))
        floats = {id(variables[name]): (old, variables[name]) for name, old in self._floats.items()}
        for first, last in floats.values():
            if last is not first:
                vary = partial(last.vary, on=self._carried_float)
                carried.append((self._outer_floats[id(first)][0], first.traced, last.traced, vary))
        for number in _distinct(x for x in self._left.numbers if id(x) not in floats and x.varies):
            leave_behind(number.traced, partial(number.vary, on=self._carried_float))
        if trace.numpy_raises:
            raises = self._raises.apply("logical_or", trace.numpy_raises)
            carried.append((trace.constant(False), self._raises, raises, trace.raise_if_any))
        trace.numpy_raises, self._carried_float.is_stale = self._raised, True
        for memory, value in self._initial.items():
            memory.value = value
        triples = tuple(Carried(initial.id, held.id, following.id) for initial, held, following, _ in carried)
        loop = trace.record(Loop(self._first, turns.value(trace).id, self._index.id, triples), (), np.dtype(bool), ())
        for node in (self._index.id, *(triple.placeholder for triple in triples)):
            trace.tape.make_parameter(node)
            self._loops.parameters[node] = self._site
        done = self._leave(counter.low + (turns - 1) * self.period)
        for number, (initial, _, following, deliver) in enumerate(carried):
            result = trace.record(number, [loop], following.dtype, following.shape, following.order)
            deliver(replace(result, sources=initial.sources | following.sources))
        self._loops.rolled += 1
        return done


def _is_int(thing: Any) -> bool:
    return type(thing) is int or (type(thing) is Index and thing.kind is int)


def _reshaped_like(value: Value, like: Value) -> Value:
    if value.shape == like.shape:
        return value
    value.trace.pin_shapes(value.sources | like.sources)
    return value.apply("reshape", shape=like.shape).in_order(like.order)


def _fill(memory: Memory, like: Value, value: Value) -> None:
    memory.value = _reshaped_like(value, like)


def _distinct(numbers: Any) -> Any:
    """Hashing a float would pin it."""
    return {id(number): number for number in numbers}.values()

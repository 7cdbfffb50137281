"""Rolls Python's `for` loops into `loop`, while running only a few of their iterations.

A *turn* is one iteration, or a few, run with a symbol for the counter and a placeholder for each array that they can
reach. If that leaves Python's own state as it was, then any later turn would record the same ops, for as long as the
questions that it asked of the counter get the same answers. So the turn becomes the body of a loop over that stretch,
and Python skips to the stretch's end. Otherwise the placeholders are just what they stood for, and nothing is lost.
"""

import ctypes
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType, TracebackType
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ._affine import Affine, Counter, calculated
from ._captures import Captures, Origin, origin_of
from ._complex import Complex
from ._known import Known
from ._numbers import Index, Number, affine_of, index_of
from ._ragged import Ragged, length_of
from ._sites import LoopSite, loop_sites, loops_around
from ._snapshots import Snapshot
from ._tape import Carried, Loop
from ._trace import UNKNOWN, Refusal, Trace, Value
from ._tracer import Memory, TracedArray

MAX_OPS = 100_000
_FEW_OPS = 400  # so many are better unrolled, since they then fuse
_FEW_ITERATIONS = 16
_FUSED_OPS = 96  # a turn of elementwise ops takes more iterations up to this size, which stay in registers
_LONGEST_CYCLE = 4  # of variables that swap their arrays
_PATIENCE = 4  # turns in a row that may fail to roll, before the loop tries ever more seldom
_WAITS = "its variables pass arrays round in a long cycle"


class LongLoop(BaseException):
    """Ends a run that cannot roll loops, so that one that can may start."""


def _is_users(frame: FrameType) -> bool:
    return origin_of(frame.f_globals.get("__name__")) <= Origin.PACKAGE


def _stack(trace: Trace) -> Iterator[tuple[FrameType, int]]:
    frame: FrameType | None = sys._getframe()
    while frame and frame is not trace.outermost_frame:
        if _is_users(frame):
            yield frame, frame.f_lasti
        frame = frame.f_back


def _walk(traceback: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    while traceback:
        yield traceback.tb_frame, traceback.tb_lasti
        traceback = traceback.tb_next


class Loops:
    """Those of one run. It rolls none unless `unrolled` is given: the loops to leave alone, with the reasons."""

    def __init__(self, trace: Trace, captures: Captures, unrolled: dict[LoopSite, str] | None, may_restart: bool):
        self.trace, self.captures, self._may_restart = trace, captures, may_restart
        self.rolls, self.unrolled = unrolled is not None, dict(unrolled or {})
        self.obstacles: dict[LoopSite, str] = {}  # of each loop that has had a turn: why the latest did not roll
        self.parameters: dict[int, LoopSite] = {}  # by node
        self.rolled = 0
        self.large: set[LoopSite] = set()  # short loops that have proved too large to unroll
        self.wants_restart = self.is_past_limit = False
        trace.loops, trace.checkpoint = self, _FEW_OPS

    def check_length(self) -> None:
        """The trace calls this now and then."""
        trace = self.trace
        trace.checkpoint = len(trace.tape) + _FEW_OPS
        if not self._may_restart and len(trace.tape) < MAX_OPS:
            return
        sites = loops_around([*_stack(trace)][::-1])
        if self._may_restart and any(site.get_iter is not None for site in sites):
            self._restart()
        if len(trace.tape) >= MAX_OPS:
            reasons = {site: why for site in sites if (why := self.unrolled.get(site) or self.obstacles.get(site))}
            advice = "only `for` over a range or an array is rolled; jitfuse.while_loop takes any condition"
            site, why = [*reasons.items()][-1] if reasons else (next(iter(sites), "the function"), advice)
            self.is_past_limit = True
            raise trace.refuse(f"{site} takes more than the limit of {MAX_OPS:,} traced ops: {why}")

    def _restart(self) -> None:
        self.wants_restart = True
        raise LongLoop

    def note_pinning(self, frame: FrameType) -> None:
        """The builtin range needs the value of an int argument, which ours does not."""
        sites = loop_sites(frame.f_code) if self._may_restart else ()
        if any(site.span.start <= frame.f_lasti < (site.get_iter or 0) for site in sites):
            self._restart()

    def give_up(self, site: LoopSite, why: str) -> Refusal:
        """For what shows only after the loop has been rolled. The function must then be traced again."""
        self.unrolled[site] = why
        return self.trace.refuse(f"{site} cannot be rolled: {why}")

    def forbid(self, parameter: int, why: str) -> NoReturn:
        """Of the loop whose body has this parameter."""
        if site := self.parameters.get(parameter):
            raise self.give_up(site, why)
        raise self.trace.refuse(f"jitfuse.while_loop cannot be compiled, since {why}")

    def blame(self, error: Exception) -> bool:
        """Leaves the innermost loop around an error unrolled from now on, if there is one that was not."""
        sites = [x for x in loops_around(_walk(error.__traceback__)) if x in self.obstacles and x not in self.unrolled]
        if sites:
            self.unrolled[sites[-1]] = f"with a traced index, {error}"
        return bool(sites)

    def builtin(self, name: str, frame: FrameType) -> Any:
        """What a frame gets for range and its kin, if the call is the header of a `for`."""
        is_header = self.rolls and any(frame.f_lasti in site.callees for site in loop_sites(frame.f_code))
        return partial(_SWEEPS[name], self) if is_header else None

    def iterate(self, sweep: Any, frame: FrameType) -> Iterator[Any] | None:
        site = next((site for site in loop_sites(frame.f_code) if site.get_iter == frame.f_lasti), None)
        if not (site and self.rolls and _is_users(frame)) or site in self.unrolled:
            return None
        return _Iterator(self, site, frame, sweep if type(sweep) is _Sweep else _sweep_over(self, sweep))


# ---- What loops run over


@dataclass(frozen=True)
class _Sweep:
    loops: Loops
    length: Affine
    item: Callable[[Affine], Any]
    arrays: tuple[Any, ...] = ()  # that the items are views of

    def __iter__(self) -> Iterator[Any]:
        return self.loops.iterate(self, sys._getframe(1)) or self._plainly()

    def _plainly(self) -> Iterator[Any]:
        return (self.item(Affine(i)) for i in range(self.length.pin()))


def _range(loops: Loops, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not 1 <= len(args) <= 3:
        return range(*args, **kwargs)
    start, stop, step = map(affine_of, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
    by = range(0, 0, step.pin()).step
    length = calculated(operator.floordiv, (stop - start if by > 0 else start - stop) + abs(by) - 1, Affine(abs(by)))
    return _Sweep(loops, length, lambda i: index_of(start + i * by))


def _sweep_over(loops: Loops, thing: Any) -> Any:
    if type(thing) is range:
        return _range(loops, thing.start, thing.stop, thing.step)
    if type(thing) in (TracedArray, Known, Complex) and thing.ndim:
        length = Affine(len(thing)) if type(thing) is Known else length_of(thing.traced, 0)
        return _Sweep(loops, length, lambda i: thing[index_of(i)], (thing,))
    return thing


def _reversed(loops: Loops, *args: Any) -> Any:
    if len(args) != 1 or type(sweep := _sweep_over(loops, *args)) is not _Sweep:
        return reversed(*args)
    return _Sweep(loops, sweep.length, lambda i: sweep.item(sweep.length - 1 - i), sweep.arrays)


def _enumerate(loops: Loops, iterable: Any, start: Any = 0) -> Any:
    if type(sweep := _sweep_over(loops, iterable)) is not _Sweep:
        return enumerate(iterable, start)
    first = affine_of(start)
    return _Sweep(loops, sweep.length, lambda i: (index_of(first + i), sweep.item(i)), sweep.arrays)


def _zip(loops: Loops, *iterables: Any, strict: bool = False) -> Any:
    sweeps = [_sweep_over(loops, iterable) for iterable in iterables]
    if not sweeps or any(type(sweep) is not _Sweep for sweep in sweeps):
        return zip(*iterables, strict=strict)
    length = sweeps[0].length
    for sweep in sweeps:
        if strict and not length.equals(sweep.length):
            return zip(*iterables, strict=True)
        length = length if sweep.length.at_least(length) else sweep.length
    return _Sweep(loops, length, lambda i: tuple(sweep.item(i) for sweep in sweeps), tuple(x.arrays for x in sweeps))


_SWEEPS: dict[str, Any] = {"range": _range, "reversed": _reversed, "enumerate": _enumerate, "zip": _zip}


# ---- Turns


_Drifts: TypeAlias = dict[str, int | None]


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


class _Turn:
    """`drifts` has the variables with plain numbers that an earlier turn changed: for an int, by how much."""

    def __init__(self, sweep: _Sweep, site: LoopSite, frame: FrameType, done: Affine, born: int, drifts: _Drifts):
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
        self._names = sorted(site.live & self._variables.keys())
        self._floats = {n: x for n in self._names if n in site.assigned and type(x := self._variables[n]) is Number}
        self._before = self._snapshot(self._variables)
        self._initial = {memory: memory.value for memory in self._before.memories}
        for memory, value in self._initial.items():
            memory.value = value if isinstance(value, Ragged) else trace.placeholder(value)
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

    def drifts(self) -> _Drifts:
        variables, found = self._frame.f_locals, _Drifts()
        for name in self._site.assigned.intersection(self._names, self._site.code.co_varnames):
            old, new = self._variables[name], variables.get(name)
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
            return _WAITS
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
        differing = [n for n in names if Snapshot([self._variables[n]]).tokens != Snapshot([variables.get(n)]).tokens]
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
        carried: list[tuple[Value, Value, Value, Callable[[Value], None]]] = []

        def leave_behind(value: Value, deliver: Callable[[Value], None]) -> None:
            if type(value) is Value and value.id >= self._first and UNKNOWN not in value.shape:
                initial = trace.blank_like(value)
                carried.append((initial, trace.placeholder(initial), value, deliver))

        for old, new in self._successors.items():
            if new.value is not self._placeholders[old]:
                carried.append((self._initial[old], self._placeholders[old], new.value, partial(_fill, new)))
        successors = set(self._successors.values())
        for memory in self._left.memories.keys() - successors:
            if memory in self._initial or memory.born > self._first:
                leave_behind(memory.value, partial(_fill, memory))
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


def _fill(memory: Memory, value: Value) -> None:
    memory.value = value


def _distinct(numbers: Any) -> Any:
    """Hashing a float would pin it."""
    return {id(number): number for number in numbers}.values()


class _Iterator:
    def __init__(self, loops: Loops, site: LoopSite, frame: FrameType, sweep: _Sweep) -> None:
        self._loops, self._site, self._frame, self._sweep = loops, site, frame, sweep
        self._turn: _Turn | None = None
        self._drifts = _Drifts()
        self._done, self._born, self._rolled_before = Affine(0), len(loops.trace.tape), loops.rolled
        self._failures = self._plain = 0  # the latter counts down the iterations until the next turn

    def __iter__(self) -> "_Iterator":
        return self

    def __next__(self) -> Any:
        with self._loops.trace.unobserved():
            count = self._continue_turn() or self._begin()
        return self._sweep.item(count)

    def __del__(self) -> None:
        """After a break, a return or an error."""
        if self._turn and self._loops.trace.is_open:
            with self._loops.trace.unobserved():
                self._turn.unroll()

    def _continue_turn(self) -> Affine | None:
        if not (turn := self._turn):
            return None
        turn.period += 1
        obstacle, following = turn.obstacle(), turn.counter.affine + turn.period
        is_worth_more = not obstacle and turn.is_small_and_fused() and self._is_long(2 * turn.period + 2)
        goes_on = is_worth_more or (obstacle is _WAITS and turn.period < _LONGEST_CYCLE)
        if goes_on and self._sweep.length.at_least(following + 1):
            return following
        self._turn, self._drifts = None, turn.drifts()
        self._done = turn.unroll() if obstacle or goes_on else turn.roll()
        self._loops.obstacles[self._site] = obstacle or ""
        self._failures = self._failures + 1 if obstacle else 0
        self._plain = 4 ** (self._failures - _PATIENCE + 1) if self._failures >= _PATIENCE else 0
        return None

    def _is_long(self, iterations: int) -> bool:
        return (self._sweep.length - self._done).lowest() >= iterations

    def _is_better_unrolled(self) -> bool:
        """The first iteration of a short loop shows how large the rest would be."""
        length, done, loops = self._sweep.length, self._done, self._loops
        if done.now and (
            loops.rolled > self._rolled_before
            or (len(loops.trace.tape) - self._born) * length.now > _FEW_OPS * done.now
        ):
            loops.large.add(self._site)
        is_short = not length.terms and length.constant <= _FEW_ITERATIONS
        return (is_short and self._site not in loops.large) or (length - done).highest() == 1

    def _begin(self) -> Affine:
        if self._loops.trace.gradients:
            self._sweep.length.pin()
        if not self._sweep.length.at_least(self._done + 1):
            raise StopIteration
        if self._plain or self._is_better_unrolled():
            self._plain, self._done = max(0, self._plain - 1), self._done + 1
            return self._done - 1
        self._loops.obstacles.setdefault(self._site, "")
        self._turn = _Turn(self._sweep, self._site, self._frame, self._done, self._born, self._drifts)
        return self._turn.counter.affine

"""Rolls Python's `for` loops into `loop`, while running only a few of their iterations.

Only the copy of a function that adapter.py makes can be given our `range`. So a first run that meets a long loop
ends there, and the copy runs. Its `for` statements get an iterator that runs turns, as turns.py describes them, or
plain iterations where those are better or turns keep failing. If a run fails for having rolled, the next one does not.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FrameType, TracebackType
from typing import Any, NoReturn

from .._inspection.captures import Captures
from .._inspection.loop_sites import LoopSite, loop_sites, loops_around
from .._inspection.origins import Origin, origin_of
from .._stand_ins.complex import Complex
from .._stand_ins.known import Known
from .._stand_ins.numbers import affine_of, index_of
from .._stand_ins.tracer import TracedArray
from .._values.affine import Affine, calculated
from .._values.ragged import length_of
from .._values.trace import Refusal, Trace
from .turns import IN_A_CYCLE, Drifts, Turn

MAX_OPS = 100_000
_FEW_OPS = 400  # so many are better unrolled, since they then fuse
_FEW_ITERATIONS = 16
_LONGEST_CYCLE = 4  # of variables that swap their arrays
_DEEPEST = 7  # the library nests 8 loops, and an op may need one of its own
_PATIENCE = 4  # turns in a row that may fail to roll, before the loop tries ever more seldom


class LongLoop(BaseException):
    """Ends a run that cannot roll loops, so that one that can may start."""


def _is_users(frame: FrameType) -> bool:
    return origin_of(frame.f_globals.get("__name__")) <= Origin.PACKAGE


def _stack(trace: Trace) -> Iterator[tuple[FrameType, int]]:
    frame: FrameType | None = sys._getframe()
    while frame and id(frame) != trace.outermost_frame:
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
        return _Iterator(self, site, frame, sweep if type(sweep) is Sweep else _sweep_over(self, sweep))


# ---- What loops run over


@dataclass(frozen=True)
class Sweep:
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
    return Sweep(loops, length, lambda i: index_of(start + i * by))


def _sweep_over(loops: Loops, thing: Any) -> Any:
    if type(thing) is range:
        return _range(loops, thing.start, thing.stop, thing.step)
    if type(thing) in (TracedArray, Known, Complex) and thing.ndim:
        length = Affine(len(thing)) if type(thing) is Known else length_of(thing.traced, 0)
        return Sweep(loops, length, lambda i: thing[index_of(i)], (thing,))
    return thing


def _reversed(loops: Loops, *args: Any) -> Any:
    if len(args) != 1 or type(sweep := _sweep_over(loops, *args)) is not Sweep:
        return reversed(*args)
    return Sweep(loops, sweep.length, lambda i: sweep.item(sweep.length - 1 - i), sweep.arrays)


def _enumerate(loops: Loops, iterable: Any, start: Any = 0) -> Any:
    if type(sweep := _sweep_over(loops, iterable)) is not Sweep:
        return enumerate(iterable, start)
    first = affine_of(start)
    return Sweep(loops, sweep.length, lambda i: (index_of(first + i), sweep.item(i)), sweep.arrays)


def _zip(loops: Loops, *iterables: Any, strict: bool = False) -> Any:
    sweeps = [_sweep_over(loops, iterable) for iterable in iterables]
    if not sweeps or any(type(sweep) is not Sweep for sweep in sweeps):
        return zip(*iterables, strict=strict)
    length = sweeps[0].length
    for sweep in sweeps:
        if strict and not length.equals(sweep.length):
            return zip(*iterables, strict=True)
        length = length if sweep.length.at_least(length) else sweep.length
    return Sweep(loops, length, lambda i: tuple(sweep.item(i) for sweep in sweeps), tuple(x.arrays for x in sweeps))


_SWEEPS: dict[str, Any] = {"range": _range, "reversed": _reversed, "enumerate": _enumerate, "zip": _zip}


# ---- Iterating


class _Iterator:
    def __init__(self, loops: Loops, site: LoopSite, frame: FrameType, sweep: Sweep) -> None:
        self._loops, self._site, self._frame, self._sweep = loops, site, frame, sweep
        self._turn: Turn | None = None
        self._drifts = Drifts()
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
        goes_on = is_worth_more or (obstacle is IN_A_CYCLE and turn.period < _LONGEST_CYCLE)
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
        if self._plain or self._is_better_unrolled() or self._loops.trace.depth >= _DEEPEST:
            self._plain, self._done = max(0, self._plain - 1), self._done + 1
            return self._done - 1
        self._loops.obstacles.setdefault(self._site, "")
        self._turn = Turn(self._sweep, self._site, self._frame, self._done, self._born, self._drifts)
        return self._turn.counter.affine

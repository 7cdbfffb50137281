"""Follows a function while it is traced, as a profiler would, to see what the stand-ins cannot.

That is: which code runs, whether it reads the clock or a file, and whether it asks for a stand-in's type or identity.
Frames that ask that, or catch errors, are also followed line by line, unless a debugger or coverage is doing so.
"""

import datetime
import gc
import io
import os
import random
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._inspection.bytecode import Question, Site, Substitute, current_call, mentions
from .._inspection.captures import Captures
from .._inspection.origins import Origin, origin_of
from .._stand_ins.known import Known
from .._stand_ins.numbers import Index, Number
from .._stand_ins.tracer import Integer, StandIn, TracedArray, Tracer
from .._values.trace import Trace
from .adapter import original_of

_TORCH_DRAWS = "rand rand_like randn randn_like randint randint_like randperm normal bernoulli multinomial"

# What a function written in C consults: by its module or the type of its object, or by that and its name.
_OUTSIDE: dict[Any, str | None] = {
    "time": "reads the clock",
    **dict.fromkeys([(datetime.date, "today"), (datetime.date, "now"), (datetime.date, "utcnow")], "reads the clock"),
    **dict.fromkeys([("posix", "urandom"), ("posix", "getrandom")], "draws unseeded random numbers"),
    **dict.fromkeys([("torch", name) for name in _TORCH_DRAWS.split()], "draws random numbers"),
    **dict.fromkeys(["posix", "resource", "_socket", "sqlite3", "_sqlite3"], "asks the operating system"),
    **dict.fromkeys([("io", "open"), ("_io", "open"), ("numpy", "fromfile"), ("builtins", "input")], "uses a file"),
    **dict.fromkeys([("time", name) for name in ("sleep", "strptime", "mktime")]),
    **dict.fromkeys([("posix", name) for name in ("fspath", "_path_normpath", "cpu_count", "sched_getaffinity")]),
}


_ATTRIBUTE_FUNCTIONS = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir"}
_TRUE_OF_ARRAYS = re.compile("unhashable|iterable|len|callable|operand")  # errors that NumPy's own types get too


@cache
def _outside_use(home: Any, name: str) -> str | None:
    if isinstance(home, type):
        home = datetime.date if issubclass(home, datetime.date) else home.__module__
    use = _OUTSIDE.get((home, name), _OUTSIDE.get(home))
    return use and f"{use} ({name})"


def _is_entropy_discarded(frame: FrameType) -> bool:
    """RandomState(seed), and copying any generator, make an unseeded one and then overwrite its state."""
    caller = frame.f_back
    if frame.f_code is not random.SystemRandom.getrandbits.__code__ or not caller:
        return False
    if caller.f_globals.get("__name__") == "numpy.random._pickle":
        return True
    callee, *arguments = current_call(caller) or [None]
    return callee is np.random.RandomState and bool(arguments) and all(x is not None for x in arguments)


def _probes_protocol(subjects: list[Any]) -> bool:
    """As hasattr(x, "__array_interface__") does, which a stand-in cannot answer as the real thing would."""
    names = [name for name in subjects if type(name) is str and name.startswith("__")]
    stand_ins = [thing for thing in subjects if issubclass(type(thing), StandIn)]
    return any(hasattr(type(x), name) != hasattr(x.__class__, name) for x in stand_ins for name in names)


class _Code(NamedTuple):
    code: CodeType
    origin: Origin
    attribute_sites: list[Site]
    stand_in_sites: list[Site]  # the standard library's, as in copy.copy, lead to the stand-ins' own methods
    memoized_as: str | None


def _trace_nothing(frame: FrameType, event: str, arg: Any) -> None:
    """While this is set, a frame can be given a trace function of its own."""


class Observer:
    def __init__(self, trace: Trace, captures: Captures) -> None:
        self._trace, self._captures = trace, captures
        self.outside_use: str | None = None
        self.typed = 0  # a bit for each argument behind a float whose type mattered
        self.needs_real_ints = False  # whether the type or identity of an Index mattered
        self.identified: dict[int, Any] = {}  # the operands of `is`
        self._code: dict[int, _Code] = {}  # by id, since hashing code is slow
        self._unseen: FrameType | None = None  # the frame that is printing, logging or importing
        self._callee: Any = None  # print, if only that call of it is unseen
        self._refusals_before = 0
        self._thread, self._is_collecting = threading.get_ident(), False

    @contextmanager
    def following(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        self._trace.observer = self
        gc.callbacks[:] = [self._before_collecting, *gc.callbacks, self._after_collecting]
        sys.setprofile(self)
        try:
            yield
        finally:
            gc.callbacks.remove(self._before_collecting)
            gc.callbacks.remove(self._after_collecting)
            sys.setprofile(previous if callable(previous) else None)
            if sys.gettrace() is _trace_nothing:
                sys.settrace(None)
            if hasattr(previous, "enable"):  # cProfile's hook is written in C
                previous.enable()
            self._trace.observer = None

    def _before_collecting(self, phase: str, _info: object) -> None:
        """The garbage collector interrupts at any moment, with finalizers and callbacks that are not the function's."""
        self._is_collecting |= phase == "start" and threading.get_ident() == self._thread

    def _after_collecting(self, phase: str, _info: object) -> None:
        self._is_collecting &= phase != "stop"

    def __call__(self, frame: FrameType, event: str, arg: Any) -> None:
        if self._is_collecting:
            return
        if self._unseen:
            if frame is self._unseen and (event == "return" or (event != "c_call" and arg is self._callee)):
                self._unseen = None
                del self._trace.refusals[self._refusals_before :]  # a log line that failed changes no result
            return
        known = self._code.get(id(frame.f_code)) or self._meet(frame)
        if known.origin is Origin.UNSEEN:
            if event == "call" and not str(frame.f_globals.get("__name__")).startswith("jitfuse."):
                self._look_away(frame, None)
        elif event == "c_call":
            self._call_c(frame, known, arg)
        elif event == "call":
            self._enter(frame, known)
        elif event == "return":
            if known.memoized_as:
                self._captures.add(arg, known.memoized_as)
            self._answer(known.attribute_sites + known.stand_in_sites, frame)

    def _look_away(self, frame: FrameType, callee: Any) -> None:
        self._unseen, self._callee, self._refusals_before = frame, callee, len(self._trace.refusals)

    def _note(self, use: str | None, frame: FrameType) -> None:
        if use and not self.outside_use:
            while frame.f_back and origin_of(frame.f_globals.get("__name__")) is Origin.STANDARD:
                frame = frame.f_back
            self.outside_use = f"{use} at {frame.f_code.co_filename}:{frame.f_lineno}"

    def _meet(self, frame: FrameType) -> _Code:
        code, origin = frame.f_code, origin_of(frame.f_globals.get("__name__"))
        sites: tuple[Site, ...] = ()
        if origin is not Origin.UNSEEN:
            self._captures.add_code(code, frame.f_globals)
            names, sites = mentions(code).names, mentions(code).sites
            if origin is Origin.USER and names & {"datetime64", "Timestamp"} and names & {"now", "today"}:
                self._note("reads the clock", frame)  # in compiled code, where no hook sees it
        attribute_sites = [site for site in sites if site.question in (Question.ATTRIBUTE, Question.ALL_ATTRIBUTES)]
        others = [site for site in sites if site.question in (Question.TYPE, Question.IDENTITY, Question.TRUTH)]
        stand_in_sites = others if origin < Origin.STANDARD else []
        known = _Code(code, origin, attribute_sites, stand_in_sites, self._captures.memoized.get(code))
        return self._code.setdefault(id(code), known)

    def _enter(self, frame: FrameType, known: _Code) -> None:
        if frame in self._captures.generators:
            self._note(f"advances the generator {self._captures.generators[frame]}", frame)
        elif known.code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
            self._note("draws unseeded random numbers", frame)
        self._answer(known.attribute_sites + known.stand_in_sites, frame)
        catches = known.origin is Origin.USER and known.code.co_exceptiontable
        if (known.stand_in_sites or catches) and sys.gettrace() in (None, _trace_nothing):
            if not sys.gettrace():
                sys.settrace(_trace_nothing)
            frame.f_trace, frame.f_trace_lines = self._step, bool(known.stand_in_sites)

    def _call_c(self, frame: FrameType, known: _Code, function: Any) -> None:
        name, owner = function.__name__, function.__self__
        if function is print:
            self._look_away(frame, print)
        elif name in _ATTRIBUTE_FUNCTIONS:
            self._answer(known.attribute_sites, frame)
        elif name[:4] == "read" and isinstance(owner, io.IOBase) and (owner in self._captures or owner is sys.stdin):
            self._note(f"uses a file ({name})", frame)
        elif use := _outside_use(function.__module__ or (owner if type(owner) is type else type(owner)), name):
            self._note(None if function is os.urandom and _is_entropy_discarded(frame) else use, frame)

    def _step(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            sites = self._code[id(frame.f_code)].stand_in_sites
            self._answer([site for site in sites if site.line == frame.f_lineno], frame)
        elif event == "exception":
            self.examine(arg[1])
        return self._step

    def examine(self, error: BaseException) -> None:
        """C code that wants a real float or array tells us so only by naming the stand-in's class in an error."""
        if type(error) is TypeError:
            if re.search(rf"\b{Number.__name__}\b", str(error)):
                self.typed = -1
            elif re.search(rf"\b{Index.__name__}\b", str(error)):
                self.needs_real_ints = True
            elif TracedArray.__name__ in str(error) and not _TRUE_OF_ARRAYS.search(str(error)):
                self._trace.refuse(f"a traced array cannot be given to code that needs its memory: {error}")

    def _answer(self, sites: list[Site], frame: FrameType) -> None:
        """Reads the operands from the frame's variables as they are now."""
        for site in sites:
            subjects, place = site.subjects(frame), f"{frame.f_code.co_filename}:{site.line}"
            if self._trace.is_adapted:
                subjects = self._see_through(site, subjects, frame)
            if site.question is Question.IDENTITY:
                self.needs_real_ints |= any(type(thing) is Index for thing in subjects)
                self.identified.update({id(thing): thing for thing in subjects})
            elif site.question is Question.TRUTH:
                if any(issubclass(type(thing), Tracer if site.has_call else Integer) for thing in subjects):
                    self._trace.refuse(f"a bool from the data is tested by `is` at {place}; use it as it is, or ==")
            elif site.question is Question.TYPE or _probes_protocol(subjects):
                self._answer_type(subjects, place)
            else:
                self._captures.add_names(thing for thing in subjects if type(thing) is str)
            if site.question is Question.ALL_ATTRIBUTES:
                is_users = origin_of(frame.f_globals.get("__name__")) is Origin.USER
                for thing in subjects + [object] * (site.has_call and is_users):
                    if is_users or not issubclass(type(thing), ModuleType | type):
                        self._captures.open(thing)

    def _see_through(self, site: Site, subjects: list[Any], frame: FrameType) -> list[Any]:
        """A proxy has the attributes of its original, but neither its type nor its identity."""
        proxies = [thing for thing in subjects if issubclass(type(thing), Substitute | Known)]
        if proxies and site.question in (Question.TYPE, Question.IDENTITY):
            self._trace.refuse(
                f"a jitted function that fills or indexes arrays of its own cannot test the type or identity at "
                f"{frame.f_code.co_filename}:{site.line}; use isinstance or =="
            )
        return [*map(original_of, subjects), *[object] * bool(proxies)]

    def _answer_type(self, subjects: list[Any], where: str) -> None:
        for thing in subjects:
            if type(thing) is Index or (type(thing) is Number and thing.varies):
                self.needs_real_ints = True
            elif type(thing) is Number:
                self.typed |= thing.traced.sources
            elif issubclass(type(thing), Tracer):
                self._trace.refuse(
                    f"the type of a traced array, tested at {where}, is not NumPy's; use isinstance, or its dtype"
                )

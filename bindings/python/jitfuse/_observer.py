"""Follows a function while it is traced, as a profiler would, to see what the stand-ins cannot.

That is: which code runs, whether it reads the clock or a file, and whether it asks for a stand-in's type or identity.
"""

import datetime
import io
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from ._bytecode import Question, Site, current_call, mentions
from ._captures import Captures, Origin, origin_of
from ._numbers import Number
from ._trace import Trace
from ._tracer import StandIn, Tracer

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


def _outside_use(function: Any, captures: Captures) -> str | None:
    name, owner = function.__name__, function.__self__
    home: Any = function.__module__ or type(owner).__module__
    if isinstance(owner, type) and issubclass(owner, datetime.date):
        home = datetime.date
    elif name.startswith("read") and isinstance(owner, io.IOBase) and (owner in captures or owner is sys.stdin):
        return f"uses a file ({name})"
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


class Observer:
    def __init__(self, trace: Trace, captures: Captures) -> None:
        self._trace, self._captures = trace, captures
        self.outside_use: str | None = None
        self.typed: list[Number] = []  # floats whose type was asked for
        self.identified: dict[int, Any] = {}  # the operands of `is`
        self._sites: dict[CodeType, tuple[Site, ...]] = {}
        self._unseen: FrameType | None = None  # the frame that is printing, logging or importing
        self._callee: Any = None  # print, if only that call of it is unseen
        self._refusals_before = 0

    @contextmanager
    def following(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        self._trace.observer = self
        sys.setprofile(self)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile's hook is written in C
                previous.enable()
            self._trace.observer = None

    def __call__(self, frame: FrameType, event: str, arg: Any) -> None:
        if self._unseen:
            if frame is self._unseen and (event == "return" or (event != "c_call" and arg is self._callee)):
                self._unseen = None
                del self._trace.refusals[self._refusals_before :]  # a log line that failed changes no result
            return
        module = frame.f_globals.get("__name__")
        if type(module) is str and module.startswith("jitfuse."):
            return
        origin = origin_of(module)
        if (event == "call" and origin is Origin.UNSEEN) or (event == "c_call" and arg is print):
            self._unseen, self._callee, self._refusals_before = frame, arg, len(self._trace.refusals)
            return
        if event == "call":
            self._enter(frame, origin)
        elif event == "c_call":
            if not (arg is os.urandom and _is_entropy_discarded(frame)):
                self._note(_outside_use(arg, self._captures), frame)
        elif event != "return":
            return
        elif frame.f_code in self._captures.memoized:
            self._captures.add(arg, self._captures.memoized[frame.f_code])
        for site in self._sites.get(frame.f_code, ()):
            self._answer(site, frame)

    def _note(self, use: str | None, frame: FrameType) -> None:
        if use and not self.outside_use:
            while frame.f_back and origin_of(frame.f_globals.get("__name__")) is Origin.STANDARD:
                frame = frame.f_back
            self.outside_use = f"{use} at {frame.f_code.co_filename}:{frame.f_lineno}"

    def _enter(self, frame: FrameType, origin: Origin) -> None:
        code = frame.f_code
        if code not in self._sites:
            self._captures.add_code(code, frame.f_globals)
            self._sites[code] = mentions(code).sites if origin < Origin.STANDARD else _attribute_sites(code)
            names = mentions(code).names  # these two read the clock in compiled code, where no hook sees it
            if origin is Origin.USER and names & {"datetime64", "Timestamp"} and names & {"now", "today"}:
                self._note("reads the clock", frame)
        if frame in self._captures.generators:
            self._note(f"advances the generator {self._captures.generators[frame]}", frame)
        elif code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
            self._note("draws unseeded random numbers", frame)

    def _answer(self, site: Site, frame: FrameType) -> None:
        """Operands are read from the frame's variables, as it starts, as it ends and whenever it calls into C."""
        subjects = site.subjects(frame)
        if site.question is Question.IDENTITY:
            self.identified.update({id(thing): thing for thing in subjects})
        elif site.question is Question.TYPE or _probes_protocol(subjects):
            self.typed += [thing for thing in subjects if type(thing) is Number]
            if any(issubclass(type(thing), Tracer) for thing in subjects):
                self._trace.refuse(
                    f"the type of a traced array, tested at {frame.f_code.co_filename}:{site.line}, is not NumPy's; "
                    "use isinstance, or the array's dtype"
                )
        else:
            self._captures.add_names(thing for thing in subjects if type(thing) is str)
            if site.question is Question.ALL_ATTRIBUTES:
                is_users = origin_of(frame.f_globals.get("__name__")) is Origin.USER
                for thing in subjects + [object] * (site.has_call and is_users):
                    if is_users or not issubclass(type(thing), ModuleType | type):
                        self._captures.open(thing)


def _attribute_sites(code: CodeType) -> tuple[Site, ...]:
    """The standard library's tests of type, as in copy.copy, lead to the stand-ins' own methods."""
    return tuple(site for site in mentions(code).sites if site.question not in (Question.TYPE, Question.IDENTITY))

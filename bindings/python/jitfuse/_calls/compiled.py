"""What loaded models, jitted functions and expressions share: options, variants, out= and dumps.

A variant is a program with the conditions under which it is right. The extension reads these tuples by position.
"""

import os
import threading
from collections.abc import Callable, Mapping
from enum import IntEnum
from traceback import walk_tb
from typing import Any, NamedTuple, Self, TypeAlias

from .. import _native
from .arrays import Array, as_output, direct
from .conditions import Step
from .watches import Watch

Options: TypeAlias = tuple[tuple[str, bytes], ...]
ANY_SIZE = -1
_MAX_VARIANTS = 64


class GuardKind(IntEnum):
    ARRAY = 0  # of the dtype whose code is `expected`, and of `shape`, in which ANY_SIZE is any but 0
    NUMBER = 1  # a float of the same type as `expected`
    PINNED_NUMBER = 2  # the float `expected` itself
    STATIC = 3  # `expected` itself; the only kind that is not an input of the program


class Guard(NamedTuple):
    kind: GuardKind
    expected: Any = None
    shape: tuple[int, ...] | None = None  # None leaves both dtype and shape for the program to check


class Order(IntEnum):
    """How a new output lies in memory."""

    AS_INPUTS = 0  # in Fortran order if the inputs of about its shape all are, and otherwise in C order
    AS_TRANSPOSED_INPUTS = 1
    C = 2
    FORTRAN = 3


def array_guard(array: Array, is_pinned: bool = False) -> Guard:
    shape = tuple(size if is_pinned or size == 0 else ANY_SIZE for size in array.shape)
    return Guard(GuardKind.ARRAY, _native.dtype_code(array.dtype), shape)


class Variant(NamedTuple):
    key: object  # how the arguments were named and nested; None if they all came by position
    guards: tuple[Guard, ...]
    program: "_native.Program"
    finish: Callable[..., Any] | None = None  # (arguments, outputs) to the result, unless that is just the outputs
    conditions: tuple[Step, ...] = ()
    watches: tuple[Watch, ...] = ()
    must_finish: bool = False  # whether it has other outputs than its results, or the reverse, so out= cannot take them
    writes: tuple[int, ...] = ()  # the positions of the arguments that are its last outputs
    orders: tuple[Order, ...] = ()  # of the first outputs; the others are AS_INPUTS
    host_ops: tuple[Any, ...] = ()  # which the program points to


class ProcessLock:
    """A lock that a forked child finds free, whichever of its parent's threads held it."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> "threading.RLock":
        return self._locks.setdefault(os.getpid(), threading.RLock())


def bind(callee: str, names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments in the order of `names`."""
    rest = names[len(args) :]
    if len(args) <= len(names) and kwargs.keys() == set(rest):
        return (*args, *[kwargs[name] for name in rest])
    problems = [f"{len(args)} were given by position"] if len(args) > len(names) else []
    problems += [f"{name} is {'given twice' if name in names else 'unknown'}" for name in kwargs if name not in rest]
    problems += [f"{name} is missing" for name in rest if name not in kwargs]
    raise TypeError(f"{callee} takes the inputs ({', '.join(names)}), but {', '.join(problems)}")


def _spell(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list | tuple):
        return ",".join(value)
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def spell_options(options: Mapping[str, Any], *, is_model: bool = False) -> Options:
    if not is_model and options.get("constant_inputs") is not None:
        raise ValueError("only load takes constant_inputs; a function's constants are the arrays that it captures")
    return tuple((name, os.fsencode(_spell(value))) for name, value in options.items() if value is not None)


def _known(name: str, count: int) -> int:
    if count < 0:
        raise ValueError(f"there is no counter named {name!r}")
    return count


def counter(name: str) -> int:
    """A count for the whole process: "kernels_compiled", "kernels_from_disk" or "kernels_loaded"."""
    return _known(name, _native.engine_counter(name))


def is_ours(error: Exception) -> bool:
    """A call may be tried again after one of these, but not after an error from a signal's handler."""
    *_, (frame, _line) = walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("jitfuse.")


def run(variant: Variant, arguments: tuple[Any, ...], out: Any) -> Any:
    if out is None:
        return _native.run(variant, arguments, None)
    given = tuple(out) if isinstance(out, tuple | list) else (out,)
    targets = [as_output(thing) for thing in given]
    outputs = tuple(direct(target, "out") for target in targets)
    _native.run(variant, arguments, outputs)
    for target, output in zip(targets, outputs, strict=True):
        if output is not target:
            target[...] = output
    return given[0] if len(given) == 1 else given


class Compiled(_native.Dispatcher):
    """Something to call on arrays. `out=` takes an array, or a tuple with one for each output."""

    _compiling: ProcessLock

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._variants, self._compiling = (), ProcessLock()
        return self

    def _keep(self, variant: Variant) -> None:
        self._variants = (variant, *self._variants)[:_MAX_VARIANTS]

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        """The variant for a call, made if need be, and the arguments as it takes them."""
        raise NotImplementedError

    def _call_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        out = None if self._has_own_out else kwargs.pop("out", None)
        return run(*self._select(args, kwargs), out)

    def _latest_variant(self) -> Variant:
        if self._latest is None:
            raise ValueError("nothing is compiled yet: call this first, or pass example arguments")
        return self._latest

    def dump(self, stage: str, /, *args: Any, **kwargs: Any) -> str:
        """A stage, such as "fused", "nests", "plan" or "asm", for these arguments or else the latest call's."""
        if not args and not kwargs:
            return _native.dump(self._latest_variant(), stage)
        variant, arguments = self._select(args, kwargs)
        return _native.dump(variant, stage, arguments)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What fused, what did not and why, for these arguments or else the latest call's."""
        return self.dump("explain", *args, **kwargs)

    def counter(self, name: str) -> int:
        """A count of the program that ran last, such as "launches", "plans_made" or "kernels_compiled"."""
        return _known(name, _native.program_counter(self._latest_variant().program, name))

"""Describes all that some variables hold, so as to tell whether an iteration left them as it found them."""

from collections import deque
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .. import _native
from .._stand_ins.known import Known
from .._stand_ins.numbers import Index, Number
from .._stand_ins.tracer import Memory, Tracer
from .._values.views import MaybeCopied, Reshaped
from .bytecode import Substitute

_VALUES = (type(None), bool, int, str, bytes, range, type(...))
_FIXED = (type, ModuleType, np.ufunc, type(np.sum), np.dtype, Substitute, _native.Dispatcher)  # or else captured
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _is_plain_object(kind: type) -> bool:
    """Whether its attributes are all of its state."""
    classes = kind.__mro__[:-1]
    return kind is SimpleNamespace or all(
        cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not vars(cls).get("__slots__")
        for cls in classes
    )


class Snapshot:
    """Two have equal `tokens` if they differ only in what traced memory holds, and in which memory that is."""

    def __init__(self, things: list[Any]) -> None:
        self.tokens: list[Any] = []
        self.memories: dict[Memory, int] = {}  # numbered as they were met
        self.reshapes: dict[Memory, Any] = {}  # the reshape that all the views of each start with, or None
        self.numbers: list[Number] = []
        self.opaque: type | None = None  # of something whose state cannot be read
        self._seen: dict[int, int] = {}
        self._pending = things[::-1]
        self._kept = []  # so that no id is reused
        while self._pending:
            thing = self._pending.pop()
            self._kept.append(thing)
            self.tokens.append(self._describe(thing.current() if type(thing) is Known else thing))

    def _describe(self, thing: Any) -> Any:
        kind = type(thing)
        if kind in _VALUES:
            return kind, thing
        if kind in (float, complex) or issubclass(kind, np.number | np.bool_):
            return kind, np.asarray(thing).tobytes()
        if issubclass(kind, Tracer):
            memory = thing.traced_memory
            number = self.memories.setdefault(memory, len(self.memories))
            step = next((step for step in thing.view_steps if type(step) is not MaybeCopied), None)
            step = step if isinstance(step, Reshaped) and step.op == "reshape" else None
            self.reshapes[memory] = step if self.reshapes.get(memory, step) == step else None
            spec = memory.value.dtype, memory.value.shape, memory.value.order
            return number, spec, thing.view_steps, thing.of_argument, kind
        if issubclass(kind, Substitute) and (own := object.__getattribute__(thing, "__dict__"))["is_local"]:
            return self._describe(own["original"])
        if kind is Index:
            return thing.kind, thing.affine
        if kind is Number:
            self.numbers.append(thing)
        if kind is Number or issubclass(kind, _FIXED):
            return id(thing)
        if not issubclass(kind, tuple | slice):
            if id(thing) in self._seen:
                return "again", self._seen[id(thing)]
            self._seen[id(thing)] = len(self._seen)
        if kind is np.ndarray and not thing.dtype.hasobject:
            return (
                thing.dtype,
                thing.shape,
                thing.strides,
                hash(thing.tobytes()),
                thing.base is not None and thing.ctypes.data,
            )
        parts = self._parts(thing)
        self._pending += parts[::-1]
        return kind, len(parts), thing.__code__ if kind is FunctionType else None

    def _parts(self, thing: Any) -> list[Any]:
        kind = type(thing)
        if kind in (list, deque, set, frozenset) or issubclass(kind, tuple):
            return list(thing)
        if kind is dict:
            return [*thing, *thing.values()]
        if kind is slice:
            return [thing.start, thing.stop, thing.step]
        if kind is FunctionType:
            return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, thing.__dict__]
        if kind is CellType:
            with suppress(ValueError):  # it is empty
                return [thing.cell_contents]
            return []
        if kind is MethodType:
            return [thing.__func__, thing.__self__]
        if kind is BuiltinFunctionType:
            return [thing.__name__, thing.__self__]
        if kind is partial:
            return [thing.func, thing.args, thing.keywords]
        if _is_plain_object(kind):
            return [getattr(thing, "__dict__", None)]
        self.opaque = kind
        return []

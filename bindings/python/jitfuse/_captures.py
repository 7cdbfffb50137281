"""Finds what a function can read besides its arguments, and lists watches that tell when any of it has changed.

The search follows the globals that the code names, closures, defaults and containers. Of an object, class or module it
follows each attribute whose name appears in any code or string that it has reached. The extension checks the watches.
"""

import dis
import sys
from collections import deque
from contextlib import suppress
from enum import IntEnum
from functools import cached_property, lru_cache, partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import view_as_array

_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "jitfuse"}  # their state is taken never to change
_ABSENT = object()
_WRAPPERS: tuple[tuple[type, tuple[str, ...]], ...] = (
    (MethodType, ("__func__", "__self__")),
    (partial, ("func", "args", "keywords")),
    (property, ("fget",)),
    (cached_property, ("func",)),
    (staticmethod, ("__func__",)),
    (classmethod, ("__func__",)),
    (type([].append), ("__self__",)),
)


class WatchKind(IntEnum):
    ITEM = 0  # holder[key] is `expected`
    NO_ITEM = 1  # the holder has no such key
    ATTRIBUTE = 2  # the holder's attribute `key` is `expected`
    MEMBERS = 3  # iterating over the holder gives the tuple `expected`
    ELEMENTS = 4  # the holder is an array with the shape, dtype and bits of `expected`


class Watch(NamedTuple):
    kind: WatchKind
    holder: Any
    key: Any = None
    expected: Any = None


class _Mentions(NamedTuple):
    globals: frozenset[str]
    modules: frozenset[str]
    names: frozenset[str]


@lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> _Mentions:
    def operands(*opnames: str) -> frozenset[str]:
        return frozenset(step.argval for step in dis.get_instructions(code) if step.opname in opnames)

    literals = [item for const in code.co_consts for item in (const if isinstance(const, tuple) else [const])]
    names = frozenset((*code.co_names, *(item for item in literals if isinstance(item, str))))
    own = _Mentions(operands("LOAD_GLOBAL", "LOAD_NAME"), operands("IMPORT_NAME"), names)
    inner = [_mentions(const) for const in code.co_consts if isinstance(const, CodeType)]
    return _Mentions(*(frozenset().union(*sets) for sets in zip(own, *inner, strict=True)))


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class _Search:
    def __init__(self, roots: tuple[Any, ...]) -> None:
        self.watches: list[Watch] = []
        self._pending = list(roots)
        self._seen: dict[int, Any] = {}
        self._names = {"__wrapped__"}
        self._owners: list[tuple[Any, set[str]]] = []  # each thing with attributes, and the names tried on it
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            for owner, tried in self._owners:
                for name in self._names - tried:
                    self._try_attribute(owner, name)
                tried |= self._names

    def _watch(self, kind: WatchKind, holder: Any, key: Any, expected: Any) -> None:
        self.watches.append(Watch(kind, holder, key, expected))
        self._pending.append(expected)

    def _watch_item(self, holder: Any, key: str) -> None:
        if key in holder:
            self._watch(WatchKind.ITEM, holder, key, holder[key])
        else:
            self._watch(WatchKind.NO_ITEM, holder, key, None)

    def _watch_attribute(self, holder: Any, name: str) -> None:
        with suppress(AttributeError, ValueError):  # an empty slot or cell
            self._watch(WatchKind.ATTRIBUTE, holder, name, getattr(holder, name))

    def _try_attribute(self, owner: Any, name: str) -> None:
        """Looks only in dicts and slots, so that no property runs."""
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        inherited = next((vars(cls)[name] for cls in classes if name in vars(cls)), _ABSENT)
        own = getattr(owner, "__dict__", None)
        if isinstance(inherited, MemberDescriptorType) and not isinstance(owner, type | ModuleType):
            self._watch_attribute(owner, name)
        elif own is not None and (name in own or inherited is not _ABSENT):
            self._watch_item(own, name)

    def _visit_function(self, function: FunctionType) -> None:
        mentions = _mentions(function.__code__)
        self._names |= mentions.names
        for name in mentions.globals:
            self._watch_item(function.__globals__, name)
        self._pending += [sys.modules.get(name) for name in mentions.modules]
        for name in "__code__", "__defaults__", "__kwdefaults__":
            if getattr(function, name):
                self._watch_attribute(function, name)

    def _visit_contents(self, thing: Any) -> None:
        if isinstance(thing, tuple | frozenset):
            self._pending += thing
        elif isinstance(thing, list | set | dict | deque | bytearray):
            self._watch(WatchKind.MEMBERS, thing, None, tuple(thing))
            if isinstance(thing, dict):
                self._watch(WatchKind.MEMBERS, thing.values(), None, tuple(thing.values()))
        elif isinstance(thing, np.ndarray) or hasattr(type(thing), "__dlpack__"):
            with suppress(TypeError):  # then the function cannot use it either
                array = view_as_array(thing, "a captured array")
                self.watches.append(Watch(WatchKind.ELEMENTS, array, None, array.copy("A")))

    def _visit(self, thing: Any) -> None:
        if id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        kind = type(thing)
        if kind is str:
            self._names.add(thing)
        elif kind is CellType:
            self._watch_attribute(thing, "cell_contents")
        elif kind is FunctionType:
            self._pending += thing.__closure__ or ()
            if not _is_library(thing.__globals__.get("__name__")):
                self._visit_function(thing)
                self._owners.append((thing, set()))
        elif issubclass(kind, _native.Dispatcher):
            self._pending.append(getattr(thing, "__wrapped__", None))
        elif issubclass(kind, type):
            if not _is_library(thing.__module__):
                self._pending += [
                    *thing.__bases__,
                    *(item for name, item in vars(thing).items() if _is_operator(name, item)),
                ]
                self._owners.append((thing, set()))
        elif issubclass(kind, ModuleType):
            if not _is_library(thing.__name__):
                self._owners.append((thing, set()))
        else:
            self._pending += [
                getattr(thing, name) for cls, names in _WRAPPERS if issubclass(kind, cls) for name in names
            ]
            self._pending.append(kind)
            self._visit_contents(thing)
            if kind.__module__ not in ("builtins", "numpy"):
                self._owners.append((thing, set()))


def _is_operator(name: str, item: Any) -> bool:
    """Such as __call__ and __getitem__, which code uses without naming them."""
    return name.startswith("__") and isinstance(item, FunctionType)


def watch(*roots: Any) -> tuple[Watch, ...]:
    return tuple(_Search(roots).watches)

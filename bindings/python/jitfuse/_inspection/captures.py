"""Finds what a function can reach besides its arguments, and puts watches on it.

The search follows the globals that code names, closures, defaults and containers. Of an object, class or module it
follows each attribute whose name appears in any code or string that it has reached. The user's own code counts as soon
as it is reached. An installed package is too large for that, so its code counts once it starts to run.
"""

import gc
import io
import os
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter, delitem, setitem
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from .. import _native
from .._calls.watches import (
    ABSENT,
    Watch,
    WatchKind,
    iterator_state,
    watch_contents,
    watch_generator,
    watch_iterator,
    watch_result,
)
from .._stand_ins.tracer import StandIn
from .bytecode import Substitute, mentions
from .origins import Origin, origin_of

_ATOMS = {type(None), bool, int, float, complex, bytes, range, CodeType, FrameType, np.ufunc, type(np.sum)}
_MEMOIZED = type(lru_cache(print))
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_RUN_UNOBSERVED = ("__array__", "__index__", "__float__", "__len__", "__getitem__", "__call__")  # by NumPy, or threads
_ASKS_IF_PRESENT = {"getattr", "hasattr", "AttributeError", "__getattr__", "vars", "dir", "__dict__"}


def _is_compiled_getter(descriptor: Any) -> bool:
    """An extension's attribute, whose value we can only ask for."""
    kind = type(descriptor)
    return kind is GetSetDescriptorType or (kind is property and type(descriptor.fget) is not FunctionType)


def _position(file: io.IOBase) -> object:
    """Never the same twice for a pipe, or for text that is being iterated over."""
    with suppress(OSError):
        return file.tell()
    return object()


def _compiled_fields(kind: type) -> list[str]:
    classes = [cls for cls in kind.__mro__ if origin_of(cls.__module__) < Origin.STANDARD]
    return [name for cls in classes for name, item in vars(cls).items() if type(item) is GetSetDescriptorType]


def _is_opaque(descriptor: Any) -> bool:
    """An extension's own kind of property. Asking may compute and cache, so we watch all that it could read."""
    kind = type(descriptor)
    is_compiled = type(getattr(kind, "__get__", None)) is WrapperDescriptorType and not callable(descriptor)
    return is_compiled and origin_of(kind.__module__) < Origin.STANDARD


class _Owner:
    """A thing with attributes."""

    def __init__(self, thing: Any, place: str) -> None:
        self.thing, self.place = thing, place
        self.is_instance = not issubclass(type(thing), type | ModuleType | FunctionType)
        self.classes = [cls for cls in (thing if isinstance(thing, type) else type(thing)).__mro__ if cls is not object]
        self.own: Any = {}
        with suppress(AttributeError):
            self.own = vars(thing) if isinstance(thing, type) else object.__getattribute__(thing, "__dict__")
        if isinstance(thing, threading.local):
            self.own = thing.__dict__
        self.has_standard_code = any(
            origin_of(cls.__module__) is Origin.STANDARD and cls.__module__ not in ("builtins", "abc", "typing")
            for cls in self.classes
        )
        self.untried = set(self.own).union(*map(vars, self.classes)) - {"__dict__", "__class__", "__weakref__"}

    def store(self, name: str, item: Any) -> None:
        if isinstance(self.thing, type):
            (delattr(self.thing, name) if item is ABSENT else setattr(self.thing, name, item))
        else:
            _store(self.own, name, item)

    def drop_all_but(self, names: tuple[str, ...]) -> None:
        for name in self.own.keys() - names:
            self.store(name, ABSENT)


def _store(namespace: Any, name: str, item: Any) -> None:
    delitem(namespace, name) if item is ABSENT else setitem(namespace, name, item)


class Captures:
    """Each watch is made before any code that could change its subject runs, so it also shows what tracing changed."""

    def __init__(self, roots: Iterable[tuple[Any, str]]) -> None:
        self.watches: list[Watch] = []
        self.tripwires: list[Watch] = []  # for state that matters only if the function changes it
        self.stand_ins: list[tuple[Any, str]] = []
        self.generators: dict[FrameType | None, str] = {}
        self.memoized: dict[CodeType | None, str] = {}
        self._pending = list(roots)
        self._seen: dict[int, Any] = {}
        self._code: set[tuple[CodeType, int]] = set()
        self._globals: set[tuple[int, str]] = set()
        self._dormant: dict[CodeType, list[FunctionType]] = defaultdict(list)  # reached, but not yet run
        self._names, self._standard_names = {"__wrapped__"}, set[str]()
        self._owners: list[_Owner] = []
        self._waiting: dict[str, list[_Owner]] = defaultdict(list)  # by the name of an attribute
        self._opened: dict[int, Any] = {}  # classes, modules and types of instances whose every attribute counts
        self._sizes: list[Watch] = []
        self._caches: list[tuple[Any, str]] = []
        self._drain()

    # ---- What the running function reveals

    def add(self, thing: Any, place: str) -> None:
        self._pending.append((thing, place))
        self._drain()

    def add_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self._visit_code(code, getattr(namespace, "original", namespace))  # a copy's globals lead to the real ones
        if code.co_name.startswith("__") and origin_of(namespace.get("__name__")) is Origin.USER:
            self._learn([code.co_name])  # such as __call__, which its caller does not name
        self._drain()

    def add_names(self, names: Iterable[str]) -> None:
        self._learn(names)
        self._drain()

    def open(self, thing: Any) -> None:
        """Follows all its attributes, and those of its like. `object` stands for every instance."""
        key = thing if issubclass(type(thing), type | ModuleType | FunctionType) else type(thing)
        if id(key) not in self._opened:
            self._opened[id(key)] = key
            for owner in filter(self._is_open, self._owners):
                self._try_all(owner)
            self._drain()

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._seen

    def changes(self) -> list[Watch]:
        return [watch for watch in (*self.watches, *self._sizes, *self.tripwires) if not watch.holds()]

    def lasting(self) -> list[Watch]:
        """What to check before each call."""
        watches = self.watches + (self._sizes if self._names & _ASKS_IF_PRESENT else [])
        for function, place in self._caches:  # while its newest entry is there, it has not been cleared
            for entries in (x for x in gc.get_referents(function) if type(x) is dict and x is not vars(function)):
                for key in [*entries][-1:]:
                    watches.append(Watch(WatchKind.ITEM, entries, key, entries.get(key), place))
        return watches

    # ---- Code

    def _visit_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if (code, id(namespace)) in self._code:
            return
        self._code.add((code, id(namespace)))
        found = mentions(code)
        if origin_of(namespace.get("__name__")) is Origin.STANDARD:
            self._standard_names |= found.names
            for name in found.names:
                for owner in filter(attrgetter("has_standard_code"), self._waiting.get(name, ())):
                    self._try_attribute(owner, name)
            return
        self._learn(found.names)
        for name in found.globals.union(namespace if "globals" in found.globals else ()):
            if (id(namespace), name) not in self._globals and name != "__builtins__":
                self._globals.add((id(namespace), name))
                self._watch_item(namespace, name, name, partial(_store, namespace))
        self._pending += [(sys.modules.get(name), name) for name in found.modules]
        if "modules" in found.names:  # as in sys.modules[__name__]
            self._pending.append((sys.modules.get(namespace.get("__name__", "")), "sys.modules[__name__]"))
        if found.names & {"attrgetter", "methodcaller"} and origin_of(namespace.get("__name__")) is Origin.USER:
            self.open(object)
        for function in self._dormant.pop(code, ()):
            self._visit_function(function)

    def _visit_function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, getattr(function.__globals__, "original", function.__globals__)
        origin = origin_of(namespace.get("__name__"))
        if origin is Origin.PACKAGE and (code, id(namespace)) not in self._code:
            self._dormant[code].append(function)
            return
        self._pending += zip(function.__closure__ or (), code.co_freevars, strict=True)
        if origin <= Origin.PACKAGE:
            self._visit_code(code, namespace)
            for name in "__code__", "__defaults__", "__kwdefaults__":
                if getattr(function, name):
                    self._watch_attribute(function, name, f"{function.__name__}.{name}")
            self._add_owner(function, function.__name__)

    # ---- Attributes

    def _watch(self, watch: Watch) -> None:
        self.watches.append(watch)
        if watch.kind is not WatchKind.ELEMENTS:
            self._pending.append((watch.expected, watch.place))

    def _watch_item(self, holder: Any, key: str, place: str, store: Any) -> None:
        item = holder.get(key, ABSENT)
        kind = WatchKind.NO_ITEM if item is ABSENT else WatchKind.ITEM
        self._watch(Watch(kind, holder, key, item, place, partial(store, key, item)))

    def _watch_attribute(self, holder: Any, name: str, place: str) -> None:
        try:
            item = getattr(holder, name)
        except Exception:  # an empty slot or cell, or a getter that fails
            if type(holder) is not CellType:
                with suppress(Exception):
                    self._watch(watch_result(partial(hasattr, holder, name), place, partial(delattr, holder, name)))
            return
        watch = Watch(WatchKind.ATTRIBUTE, holder, name, item, place, partial(setattr, holder, name, item))
        is_registry = type(item) is list and _is_compiled_getter(getattr(type(holder), name, None))
        is_registry = is_registry and all(type(x) is weakref.ref for x in item)  # of its views, which reading adds to
        if watch.holds() and not is_registry:  # some getters make a new object each time
            self._watch(watch)

    def _try_attribute(self, owner: _Owner, name: str) -> None:
        """Runs no Python code: what a property reads is found when the function uses it."""
        if name not in owner.untried:
            return
        owner.untried.remove(name)
        thing, place = owner.thing, f"{owner.place}.{name}"
        cls, inherited = next(((cls, vars(cls)[name]) for cls in owner.classes if name in vars(cls)), (object, ABSENT))
        is_field = type(inherited) is MemberDescriptorType or (
            origin_of(cls.__module__) < Origin.STANDARD and _is_compiled_getter(inherited)
        )
        may_be_shadowed = type(thing).__dictoffset__ and not cls.__flags__ & _WRITTEN_IN_C
        if isinstance(thing, ModuleType) and (origin_of(thing.__name__) >= Origin.STANDARD or thing is os):
            item = owner.own.get(name)  # the way to np.random's generator, and to the environment
            is_object = not (type(item).__flags__ & _WRITTEN_IN_C or issubclass(type(item), type))
            if is_object or issubclass(type(item), ModuleType | MethodType | BuiltinMethodType):
                self._pending.append((item, place))
        elif _is_opaque(inherited) and owner.is_instance:
            for stored in tuple(owner.own):
                self._try_attribute(owner, stored)
                self._learn(_compiled_fields(type(owner.own[stored])))
        elif (is_field and owner.is_instance) or isinstance(thing, threading.local):
            self._watch_attribute(thing, name, place)
        elif name in owner.own or (may_be_shadowed and type(inherited) is not property):
            self._watch_item(owner.own, name, place, owner.store)

    def _is_open(self, owner: _Owner) -> bool:
        if owner.is_instance:
            return id(type(owner.thing)) in self._opened or id(object) in self._opened
        return id(owner.thing) in self._opened

    def _try_all(self, owner: _Owner) -> None:
        for name in [name for name in owner.untried if not str(name).startswith("__")]:
            self._try_attribute(owner, name)

    def _learn(self, names: Iterable[str]) -> None:
        for name in set(names) - self._names:
            self._names.add(name)
            for owner in self._waiting.pop(name, ()):
                self._try_attribute(owner, name)

    def _add_owner(self, thing: Any, place: str) -> None:
        owner = _Owner(thing, place)
        self._owners.append(owner)
        if not isinstance(thing, ModuleType) or origin_of(thing.__name__) is Origin.USER:
            undo = partial(owner.drop_all_but, tuple(owner.own))
            self._sizes.append(watch_result(owner.own.__len__, f"the attributes of {place}", undo))
        if self._is_open(owner):
            self._try_all(owner)
        for name in tuple(owner.untried):
            if name in self._names or (owner.has_standard_code and name in self._standard_names):
                self._try_attribute(owner, name)
            else:
                self._waiting[name].append(owner)

    # ---- Objects

    def _visit_class(self, cls: type) -> None:
        origin = origin_of(cls.__module__)
        if origin <= Origin.PACKAGE and not cls.__flags__ & _WRITTEN_IN_C:
            self._pending += [(base, "") for base in cls.__bases__]
            if origin is Origin.USER:
                self._pending += [(vars(cls).get(name), "") for name in _RUN_UNOBSERVED]
            self._add_owner(cls, cls.__name__)

    def _visit_iterator(self, iterator: Any, place: str) -> None:
        if type(iterator) is GeneratorType:
            self.generators[iterator.gi_frame] = place
        elif isinstance(iterator, io.IOBase):
            if not (iterator.closed or iterator.writable()):
                self.tripwires.append(watch_result(partial(_position, iterator), f"the position in the file {place}"))
        else:
            self.tripwires.append(watch_iterator(iterator, place))
            self._pending += [(part, place) for part in iterator_state(iterator) if hasattr(type(part), "__next__")]

    def _visit_memoized(self, function: Any, place: str) -> None:
        """A new entry is no change, but a change to what an entry holds is."""
        self._caches.append((function, place))
        self.memoized[getattr(function.__wrapped__, "__code__", None)] = f"{place}()"
        for part in gc.get_referents(function):
            self._pending += [(item, f"{place}()") for item in (part.values() if type(part) is dict else [part])]

    def _visit_instance(self, thing: Any, place: str) -> None:
        kind = type(thing)
        if generator := watch_generator(thing, place):
            self.tripwires.append(generator)
            return
        for watch in watch_contents(thing, place):
            self._watch(watch)
        parts: Iterable[Any] = ()
        if issubclass(kind, tuple | frozenset):
            parts = thing
        elif issubclass(kind, np.ndarray):
            parts = np.ndarray.ravel(thing).tolist() if thing.dtype.hasobject else ()
        elif issubclass(kind, weakref.ref):
            parts = [thing()]
        elif kind.__flags__ & _WRITTEN_IN_C and origin_of(kind.__module__) is Origin.STANDARD:
            # A bound method, a partial, a property or a view of a dict: the collector knows what it wraps.
            parts = [x for x in gc.get_referents(thing) if x is not getattr(thing, "__dict__", ABSENT)]
        self._pending += [(part, place) for part in parts]
        if kind.__module__ not in ("builtins", "numpy") or kind.__dictoffset__:
            self._pending.append((kind, ""))
            self._add_owner(thing, place)

    def _visit(self, thing: Any, place: str) -> None:
        kind = type(thing)
        if kind is str:
            self._learn([thing])
        elif issubclass(kind, StandIn):
            self.stand_ins.append((thing, place))
        elif issubclass(kind, Substitute):
            self._pending.append((object.__getattribute__(thing, "original"), place))
        elif kind is CellType:
            self._watch_attribute(thing, "cell_contents", place)
        elif kind is FunctionType:
            self._visit_function(thing)
        elif kind is _MEMOIZED:
            self._visit_memoized(thing, place)
        elif issubclass(kind, _native.Dispatcher):
            self._pending.append((getattr(thing, "__wrapped__", None), place))
        elif issubclass(kind, type):
            self._visit_class(thing)
        elif issubclass(kind, ModuleType):
            self._add_owner(thing, place)
        elif hasattr(kind, "__next__") and (kind.__flags__ & _WRITTEN_IN_C or issubclass(kind, io.IOBase)):
            self._visit_iterator(thing, place)
        elif origin_of(kind.__module__) is not Origin.UNSEEN:
            self._visit_instance(thing, place)

    def _drain(self) -> None:
        while self._pending:
            thing, place = self._pending.pop()
            if type(thing) not in _ATOMS and id(thing) not in self._seen:
                self._seen[id(thing)] = thing
                self._visit(thing, place)

"""A watch tells whether one piece of Python's state is as it was. The extension reads these tuples by position."""

import pickle
import random
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .arrays import view_as_array

ABSENT = object()


class WatchKind(IntEnum):
    ITEM = 0  # holder[key] is `expected`
    NO_ITEM = 1  # the holder has no such key
    ATTRIBUTE = 2  # the holder's attribute `key` is `expected`
    MEMBERS = 3  # iterating over the holder gives the tuple `expected`
    ELEMENTS = 4  # the holder is an array with the shape, dtype and bits of `expected`
    RESULT = 5  # holder() gives `expected`


class Watch(NamedTuple):
    kind: WatchKind
    holder: Any
    key: Any
    expected: Any
    place: str  # how the user would write it
    undo: Callable[[], Any] | None = None

    def holds(self) -> bool:
        return _native.watches_hold((self,))


def watch_result(read: Callable[[], Any], place: str, undo: Callable[[], Any] | None = None) -> Watch:
    return Watch(WatchKind.RESULT, read, None, read(), place, undo)


def _refill(container: Any, members: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(members)


def _bytes_of(thing: Any) -> bytes:
    """The view is not kept, since it would forbid resizing."""
    return memoryview(thing).tobytes()


def _watch_array(array: Any, place: str) -> Watch:
    if array.dtype.kind == "T":  # its elements are offsets into a heap of its own
        return watch_result(lambda: repr(array.tolist()), place)
    if array.dtype.names and not array.dtype.hasobject:  # a copy of records skips their padding
        array = array.view(f"V{array.itemsize}")
    copy = array.copy("A")
    return Watch(WatchKind.ELEMENTS, array, None, copy, place, partial(np.copyto, array, copy))


def watch_contents(thing: Any, place: str) -> Iterator[Watch]:
    """What it holds besides attributes."""
    kind = type(thing)
    if issubclass(kind, dict):
        items = tuple(dict.items(thing))
        undo = partial(_refill, thing, items)
        yield Watch(WatchKind.MEMBERS, thing, None, tuple(thing), place, undo)
        yield Watch(WatchKind.MEMBERS, dict.values(thing), None, tuple(value for _, value in items), place, undo)
    elif issubclass(kind, list | set | deque):
        members = tuple(thing)
        yield Watch(WatchKind.MEMBERS, thing, None, members, place, partial(_refill, thing, members))
    elif issubclass(kind, np.ndarray):
        yield _watch_array(thing if kind is np.ndarray else np.ndarray.view(thing, np.ndarray), place)
    elif issubclass(kind, np.void):
        yield watch_result(thing.tobytes, place)
    elif kind is ContextVar:
        yield watch_result(partial(thing.get, ABSENT), place)
    elif hasattr(kind, "__dlpack__"):
        with suppress(TypeError):  # then the function cannot use it either
            yield _watch_array(view_as_array(thing.detach() if hasattr(kind, "detach") else thing, place), place)
        if hasattr(kind, "data_ptr"):  # PyTorch can give a tensor other memory
            yield watch_result(thing.data_ptr, place)
    elif not issubclass(kind, np.generic):
        with suppress(TypeError, ValueError, BufferError):  # it has no buffer
            yield watch_result(partial(_bytes_of, thing), place)


def watch_generator(thing: Any, place: str) -> Watch | None:
    """The state of a random generator."""
    kind, place = type(thing), f"the random generator {place}"
    read: Callable[[], Any]
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        read, undo = thing.getstate, partial(thing.setstate, thing.getstate())
    elif any(base.__module__.startswith("numpy.random.") for base in kind.__mro__) and hasattr(kind, "__reduce__"):
        if isinstance(thing, np.random.RandomState):
            read = partial(thing.get_state, legacy=False)
            undo = partial(thing.set_state, read())
        elif isinstance(bits := getattr(thing, "bit_generator", thing), np.random.BitGenerator):
            read, undo = bits.__getstate__, partial(setattr, bits, "state", bits.state)
        elif isinstance(thing, np.random.SeedSequence):
            return watch_result(lambda: thing.n_children_spawned, place)
        else:
            return None
    else:
        return None
    return watch_result(lambda: pickle.dumps(read()), place, undo)


def iterator_state(iterator: Any) -> list[Any]:
    """What pickle would save of an iterator written in C. One that does not tell never gives the same twice."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python 3.12 deprecates this for itertools
            parts = iterator.__reduce__()[1:]
    except TypeError:
        return [object()]
    return [item for part in parts for item in (part if type(part) is tuple else [part])]


def watch_iterator(iterator: Any, place: str) -> Watch:
    kept = iterator_state(iterator)  # so that no id is reused

    def read() -> str:
        state = iterator_state(iterator) if kept else []
        return repr([x if type(x) in (int, float) else len(x) if type(x) in (list, range) else id(x) for x in state])

    return watch_result(read, f"the iterator {place}")._replace(key=kept)

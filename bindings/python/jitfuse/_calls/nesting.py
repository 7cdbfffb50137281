"""The leaves of nested tuples, lists and dicts. The extension takes them apart and puts them together again."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _native

# None for a leaf, or (type, keys, children, the keys' types). Equal structures compare equal.
Structure: TypeAlias = tuple[type, tuple[Any, ...], tuple["Structure", ...], tuple[Any, ...]] | None

flatten = _native.flatten
rebuild = _native.rebuild


def leaves_of(thing: Any) -> list[Any]:
    return flatten(thing)[0]


def map_leaves(function: Callable[[Any], Any], thing: Any) -> Any:
    leaves, structure = flatten(thing)
    return rebuild(structure, map(function, leaves))

"""Takes nested tuples, lists and dicts apart into their leaves, and puts them together again."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf, or (type, keys, children). Equal structures compare equal.
Structure: TypeAlias = tuple[type, tuple[Any, ...], tuple["Structure", ...]] | None


def flatten(thing: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _take_apart(thing, leaves)


def _take_apart(thing: Any, leaves: list[Any]) -> Structure:
    kind = type(thing)
    if kind is dict:
        return kind, tuple(thing), tuple([_take_apart(item, leaves) for item in thing.values()])
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return kind, (), tuple([_take_apart(item, leaves) for item in thing])
    leaves.append(thing)
    return None


def rebuild(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_put_together(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) else kind(*items)

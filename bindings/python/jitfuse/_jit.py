"""jitfuse.jit: traces a NumPy function, once for each kind of call, and keeps the programs."""

import inspect
import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial, reduce, update_wrapper
from types import MethodType
from typing import Any, overload

import cloudpickle
import numpy as np

from . import _functions, _native  # noqa: F401 (importing _functions teaches tracers NumPy)
from ._arrays import as_input, is_array_like
from ._captures import watch
from ._compiled import Cache, Compiled, Guard, GuardKind, Options, Variant, array_guard, run, spell_options
from ._structure import Structure, flatten, rebuild
from ._trace import Trace
from ._tracer import Number, Tracer, value_of

_FLOATS = (float, np.float64, np.float32, np.float16)
_is_tracing = ContextVar("is_tracing", default=False)


def _leaf_names(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """For messages and dumps: each leaf is named after the parameter that it came in."""
    parameters: list[str] = []
    with suppress(ValueError):  # a builtin may have no signature
        signature = inspect.signature(function).parameters.values()
        parameters = [p.name for p in signature if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    parameters += [f"args[{i}]" for i in range(len(args))]
    names = []
    for name, thing in (*zip(parameters, args, strict=False), *kwargs.items()):
        leaves, structure = flatten(thing)
        names += [name] if structure is None else [f"{name}[{i}]" for i in range(len(leaves))]
    return names


def _key(structure: Structure, count: int) -> Structure:
    """None for plain arguments by position, which the extension matches without calling Python."""
    return None if structure == (tuple, (), ((tuple, (), (None,) * count), (dict, (), ()))) else structure


def _stand_in(trace: Trace, name: str, position: int, leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        return Tracer(trace.input(name, position, leaf.dtype, leaf.shape), argument=name)
    if type(leaf) in _FLOATS:
        return Number(trace.input(name, position, np.dtype(float), ()).astype(type(leaf)), leaf)
    return leaf


def _guard(leaf: Any, is_pinned: bool) -> Guard:
    if type(leaf) is np.ndarray:
        return array_guard(leaf, is_pinned)
    if type(leaf) in _FLOATS:
        return Guard(GuardKind.PINNED_NUMBER if is_pinned else GuardKind.NUMBER, leaf)
    return Guard(GuardKind.STATIC, leaf)


def _finish(structure: Structure, makers: list[Callable[[Any], Any]], *outputs: Any) -> Any:
    remaining = iter(outputs)
    return rebuild(structure, [make(remaining) for make in makers])


def _maker(leaf: Any) -> Callable[[Any], Any]:
    """Makes one leaf of the result, given an iterator over the outputs."""
    if isinstance(leaf, Number):
        kind = type(leaf.now)
        return lambda outputs: kind(next(outputs))
    if isinstance(leaf, Tracer) and leaf.is_scalar:
        return lambda outputs: next(outputs)[()]
    if isinstance(leaf, Tracer | np.ndarray):
        return next
    if not isinstance(leaf, int | float | str | np.generic | np.dtype | None):
        raise TypeError(f"a jitted function returns arrays and numbers in tuples, lists and dicts, not {type(leaf)}")
    return lambda outputs: leaf


def _add_outputs(trace: Trace, result: Any) -> Callable[..., Any] | None:
    leaves, structure = flatten(result)
    makers = list(map(_maker, leaves))
    outputs = [leaf for leaf in leaves if isinstance(leaf, Tracer | Number | np.ndarray)]
    if not outputs:
        raise TypeError(f"a jitted function must return an array, but this one returned {result!r}")
    for i, leaf in enumerate(outputs):
        trace.output(f"result_{i}" if structure else "result", value_of(trace, leaf))
    is_plain = structure is None or (len(leaves) > 1 and structure == (tuple, (), (None,) * len(leaves)))
    return None if is_plain and all(make is next for make in makers) else partial(_finish, structure, makers)


class Jitted(Compiled):
    """A NumPy function that compiles itself when it is called."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        update_wrapper(self, function, updated=())
        self._options, self._cache = options, Cache()

    def _record(self, trace: Trace, leaves: tuple[Any, ...], structure: Structure) -> Callable[..., Any] | None:
        names = _leaf_names(self.__wrapped__, *rebuild(structure, leaves))
        args, kwargs = rebuild(structure, map(partial(_stand_in, trace), names, range(len(leaves)), leaves))
        token = _is_tracing.set(True)
        try:
            return _add_outputs(trace, self.__wrapped__(*args, **kwargs))
        finally:
            trace.is_open = False
            _is_tracing.reset(token)

    def _compile(self, leaves: tuple[Any, ...], structure: Structure) -> Variant:
        cache, trace = self._cache if self._is_fresh() else Cache(), Trace()
        finish = self._record(trace, leaves, structure)
        guards = tuple(_guard(leaf, bool(trace.pinned >> i & 1)) for i, leaf in enumerate(leaves))
        program = _native.compile_graph(trace.graph, self._options)
        variant = self._latest = Variant(_key(structure, len(leaves)), guards, program, finish)
        variants = cache.adding(variant).variants
        # Watching starts after the trace, so that the function's own side effects do not count as changes.
        objects = [guard.expected for v in variants for guard in v.guards if guard.kind is GuardKind.STATIC]
        self._cache = Cache(watch(self.__wrapped__, *objects), variants)
        return variant

    def _convert(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Structure]:
        leaves, structure = flatten((args, kwargs))
        for i, leaf in enumerate(leaves):
            try:
                leaves[i] = as_input(leaf, "an argument") if is_array_like(leaf) else leaf
            except (TypeError, ValueError) as error:  # names are too slow to find beforehand
                name = _leaf_names(self.__wrapped__, args, kwargs)[i]
                raise type(error)(str(error).replace("an argument", f"the argument {name}", 1)) from None
        return tuple(leaves), structure

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        leaves, structure = self._convert(args, kwargs)
        return self._find(_key(structure, len(leaves)), leaves) or self._compile(leaves, structure), leaves

    def _call_slowly(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None:
            return super()._call_slowly(*args, out=out, **kwargs)
        if _is_tracing.get():  # it becomes part of its caller
            return self.__wrapped__(*args, **kwargs)
        leaves, structure = self._convert(args, kwargs)
        if variant := self._find(_key(structure, len(leaves)), leaves):
            with suppress(ValueError):  # these sizes do not fit it, and a new trace shows at which line
                return run(variant, leaves, None)
        return run(self._compile(leaves, structure), leaves, None)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jitfuse.Jitted {getattr(self, '__qualname__', self.__wrapped__)}>"

    def _is_importable(self) -> bool:
        path = getattr(self, "__qualname__", "").split(".")
        found: Any = reduce(lambda owner, name: getattr(owner, name, None), path, sys.modules.get(self.__module__))
        return found is self and self.__module__ != "__main__"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._is_importable():
            return str(vars(self)["__qualname__"])
        pickled = io.BytesIO()
        _Pickler(pickled).dump(self)
        return _restore, (pickled.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    """One pickler for a function and all that it calls, since they may refer back to it."""

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is Jitted and not thing._is_importable():
            return Jitted, (thing.__wrapped__, thing._options)
        return super().reducer_override(thing)


@lru_cache(maxsize=64)
def _restore(pickled: bytes) -> Any:
    """A worker receives the function again with each task, but traces it once."""
    return pickle.loads(pickled)


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Jitted: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a NumPy function. Use it as @jit, or with the library's options, as in @jit(threads=1)."""
    if function is None:
        return partial(jit, **options)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Jitted(function, spell_options(options))

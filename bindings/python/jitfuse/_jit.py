"""jitfuse.jit: traces a NumPy function, once for each kind of call, and keeps the programs."""

import inspect
import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial, reduce, update_wrapper
from types import MethodType
from typing import Any, overload

import cloudpickle
import numpy as np

from . import _native
from ._calls.arrays import as_output, as_plain_input, is_array_like
from ._calls.compiled import Compiled, Options, Variant, is_ours, run, spell_options
from ._calls.nesting import Structure, flatten, leaves_of, rebuild
from ._recording.attempts import Call, RaisesMidway, compile_call, leaf_names
from ._stand_ins.complex import interleaved, is_complex_array
from ._stand_ins.tracer import StandIn, Tracer
from ._values.trace import current_trace, raising_modes


@lru_cache(maxsize=64)
def _by_position(count: int) -> Structure:
    return flatten(((None,) * count, {}))[1]


def _key(structure: Structure, count: int, foreign: tuple[Any, ...] = ()) -> object:
    """The extension knows the keys of calls that need no converting, and matches those without calling Python."""
    if (modes := raising_modes()) or foreign:
        return structure, foreign, modes
    return None if structure == _by_position(count) else structure


def _parameters(function: Any) -> list[inspect.Parameter]:
    with suppress(ValueError):  # a builtin may have no signature
        return list(inspect.signature(function).parameters.values())
    return []


def _deliver(result: Any, out: Any) -> Any:
    """What out= does, for a result that exists already."""
    targets = tuple(out) if isinstance(out, tuple | list) else (out,)
    arrays = [leaf for leaf in leaves_of(result) if isinstance(leaf, np.ndarray | np.generic | float)]
    if len(targets) != len(arrays):
        raise ValueError(f"out needs an array for each of {len(arrays)} outputs, but has {len(targets)}")
    pairs = [(x if isinstance(x, Tracer) else as_output(x), y) for x, y in zip(targets, arrays, strict=True)]
    for target, array in pairs:
        if target.dtype.newbyteorder("=") != np.result_type(array):
            raise TypeError(f"out has dtype {target.dtype}, but must have {np.result_type(array)}")
        if target.shape != np.shape(array):
            raise ValueError(f"out has shape {target.shape}, but must have {np.shape(array)}")
    for target, array in pairs:
        target[...] = array
    return targets[0] if len(targets) == 1 else targets


def _run_variant(variant: Variant, call: Call, out: Any) -> tuple[Any, Any]:
    """The result, and `out` unless that has been filled already.

    For elements that NumPy may raise on, the result is NotImplemented, and no argument has been written.
    """
    if out is not None and not variant.must_finish:
        return run(variant, call.leaves, out), None
    try:
        return run(variant, call.leaves, None), out
    except (
        IndexError,
        ValueError,
    ) as error:
        # A size that does not fit came from the data only if there are several phases.
        is_of_data = type(error) is IndexError or _native.program_counter(variant.program, "phases") > 1
        if not (is_of_data and is_ours(error)):
            raise
        return NotImplemented, out


class Jitted(Compiled):
    """A NumPy function that compiles itself when it is called."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        update_wrapper(self, function, updated=())
        self._options, self._follows_numpy = options, True
        self._counts = {"traces": 0, "numpy_calls": 0}
        parameters = _parameters(function)
        names_out = any(p.name == "out" and p.kind is not p.POSITIONAL_ONLY for p in parameters)
        self._has_own_out = names_out or isinstance(function, np.ufunc)
        self._takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def _look_up(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, Variant | None]:
        leaves, structure = flatten((args, kwargs))
        call = Call(self.__wrapped__, tuple(leaves), structure, _key(structure, len(leaves)))
        if variant := self._find(call.key, call.leaves):  # most need no converting
            return call, variant
        if any(map(is_complex_array, leaves)):
            return self._look_up(*rebuild(structure, map(interleaved, leaves)))
        foreign, copied = [], []
        for i, leaf in enumerate(leaves):
            if issubclass(type(leaf), StandIn):
                leaves[i] = leaf.outlived()
            elif is_array_like(leaf):
                try:
                    leaves[i] = as_plain_input(leaf, "an argument")
                except (TypeError, ValueError) as error:  # names are too slow to find beforehand
                    name = leaf_names(self.__wrapped__, args, kwargs)[i]
                    raise type(error)(str(error).replace("an argument", f"the argument {name}", 1)) from None
                if type(leaf) is not np.ndarray:
                    foreign.append(leaf)
                if leaves[i].size and leaves[i] is not leaf and leaves[i].flags.owndata:
                    copied.append(i)
        key = _key(structure, len(leaves), (*map(type, foreign), *copied))
        call = Call(self.__wrapped__, tuple(leaves), structure, key, tuple(foreign), frozenset(copied))
        return call, self._find(key, call.leaves)

    def _compile(self, call: Call, unfit: Variant | None = None) -> Variant:
        with self._compiling():
            found = self._find(call.key, call.leaves)  # by now, another thread may have made it
            if found and found is not unfit:
                return found
            variant, later = compile_call(call, self._options)
            self._counts["traces"] += 1
            self._variants = tuple(old for old in self._variants if _native.watches_hold(old.watches))
            self._keep(later)
            self._latest = variant
            return variant

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        call, variant = self._look_up(args, kwargs)
        try:
            return variant or self._compile(call), call.leaves
        except RaisesMidway as error:
            raise error.__cause__ or error from None

    def _call_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        out = None if self._has_own_out else kwargs.pop("out", None)
        if out is not None and self._takes_any_keyword:
            raise TypeError("out= could be for jitfuse or for the function's **keywords; name its parameters")
        if current_trace.get():  # it becomes part of its caller
            result = self.__wrapped__(*args, **kwargs)
            return result if out is None else _deliver(result, out)
        call, variant = self._look_up(args, kwargs)
        result, out = self._run_compiled(call, variant, out)
        if result is NotImplemented:
            args, kwargs = rebuild(call.structure, call.leaves)
            result = self._call_in_numpy(*args, **kwargs)
        return result if out is None else _deliver(result, out)

    def _run_compiled(self, call: Call, variant: Variant | None, out: Any) -> tuple[Any, Any]:
        if variant:
            try:
                return _run_variant(variant, call, out)
            except ValueError as error:  # these sizes do not fit it, and a new trace shows at which line
                if not is_ours(error):
                    raise
        try:
            variant = self._compile(call, unfit=variant)
        except RaisesMidway:
            return NotImplemented, out
        return _run_variant(variant, call, out)

    def _call_in_numpy(self, /, *args: Any, **kwargs: Any) -> Any:
        """Only the function can tell where NumPy raises, what is written by then, and whether it catches that."""
        self._counts["numpy_calls"] += 1
        if not self._has_own_out:
            kwargs.pop("out", None)  # it is None
        return self.__wrapped__(*args, **kwargs)

    def counter(self, name: str) -> int:
        """As for any program, and also "traces", and "numpy_calls": how many calls had to run in plain NumPy."""
        return self._counts[name] if name in self._counts else super().counter(name)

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
    if isinstance(function, getattr(sys.modules.get("torch.nn"), "Module", ())):
        raise TypeError('jit is for NumPy code; compile a PyTorch module with torch.compile(module, backend="jitfuse")')
    return Jitted(function, spell_options(options))

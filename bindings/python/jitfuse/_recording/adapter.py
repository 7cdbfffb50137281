"""Gives a function a NumPy whose every call we see, without patching anything.

np.zeros(n), np.asarray(x) and table[x] ask no argument how to proceed, so tracers alone cannot follow them. A function
that is refused is therefore traced once more, as a copy: the same code, with globals and closure cells that hand out
adapted things. A function or a container is adapted by copying it in turn, an array by making it Known, and a module,
a class or an object by a proxy that adapts its attributes. Functions that need none of this never meet it.
"""

import builtins
import dis
import math
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from .. import _native
from .._calls.arrays import is_array_like
from .._calls.nesting import leaves_of, map_leaves
from .._inspection.bytecode import Substitute
from .._inspection.captures import Captures
from .._inspection.loop_sites import SWEEPING
from .._inspection.origins import Origin, origin_of
from .._stand_ins.known import (
    PURE_METHODS,
    Known,
    call_with_known,
    is_mapping,
    is_pure_method,
    is_pure_module,
    without_known,
)
from .._stand_ins.python_ints import CONVERSIONS
from .._stand_ins.python_math import REPLACEMENTS
from .._stand_ins.tracer import Tracer
from .._values.trace import Trace

# These are left as they are: the observer must see what they read, and they take no traced array anyway.
_IMPURE_FUNCTIONS = {"fromfile", "load", "loadtxt", "genfromtxt", "frombuffer", "from_dlpack"}
_COMPILED_FUNCTIONS = ("cython_function_or_method", "_Function")  # the names of their types, in SciPy
_GENERATORS = (np.random.Generator, np.random.RandomState)
_INDEXED = tuple(map(type, (np.mgrid, np.ogrid, np.r_, np.c_)))
_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdFD")
_APPLYING = ("__call__", "__matmul__", "__rmatmul__", "__mul__", "__rmul__", "dot", "ev", *PURE_METHODS)
_SPECIAL = """call getitem setitem delitem len iter next contains bool enter exit neg pos abs invert lt le gt ge index
    float int add sub mul truediv floordiv mod pow matmul and or xor"""


@cache
def _assigned_cells(code: CodeType) -> frozenset[str] | None:
    """The cells that it assigns to, or None if it needs its real globals: to write them, or for a class's body."""
    steps = list(dis.get_instructions(code))
    inner = [_assigned_cells(const) for const in code.co_consts if isinstance(const, CodeType)]
    opnames = {step.opname for step in steps}
    if None in inner or "globals" in code.co_names or opnames & {"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}:
        return None
    cells = frozenset(step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF"))
    return cells.union(*filter(None, inner))


def original_of(thing: Any) -> Any:
    return object.__getattribute__(thing, "original") if issubclass(type(thing), Proxy) else thing


class Proxy(Substitute):
    """For a module, or for an object of the user's, whose methods then get the proxy as self."""

    def __init__(self, original: Any, adapter: "Adapter", is_local: bool = False) -> None:
        """An object is local if the function made it, and so may change it."""
        object.__getattribute__(self, "__dict__").update(original=original, adapter=adapter, is_local=is_local)

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        item = getattr(own["original"], name)
        return item if name == "__class__" else own["adapter"].adapt(item, name)

    def __setattr__(self, name: str, thing: Any) -> None:
        setattr(original_of(self), name, original_of(thing))

    def __delattr__(self, name: str) -> None:
        delattr(original_of(self), name)

    def __eq__(self, other: object) -> Any:
        return original_of(self) == original_of(other)

    def __hash__(self) -> int:
        return hash(original_of(self))

    def __repr__(self) -> str:
        return repr(original_of(self))

    def __str__(self) -> str:
        return str(original_of(self))


@cache
def _proxy_class(kind: type, base: type[Proxy] = Proxy) -> type[Proxy]:
    """Python looks for special methods in the class."""

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: getattr(self, name)(*args, **kwargs)

    names = [f"__{side}{name}__" for name in _SPECIAL.split() for side in ("", "r", "i")]
    present = [name for name in names if any(name in vars(cls) for cls in kind.__mro__)]
    return type(kind.__name__, (base,), {name: forward(name) for name in present})


class _Type(Proxy):
    """For what may be a type, and so stand in `isinstance` and `int | float`."""

    def __instancecheck__(self, thing: Any) -> bool:
        return isinstance(thing, original_of(self))

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(original_of(kind), original_of(self))

    def __or__(self, other: Any) -> Any:
        return original_of(self) | original_of(other)

    def __ror__(self, other: Any) -> Any:
        return original_of(other) | original_of(self)


class _Class(_Type):
    """For a class of the user's, whose instances are proxies from their __init__ on."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        kind, adapter = original_of(self), _adapter_of(self)
        if kind.__new__ is not object.__new__ or kind.__setattr__ is not object.__setattr__:
            return adapter.adapt(kind(*args, **kwargs))
        instance = adapter.adapt(object.__new__(kind))
        instance.__init__(*args, **kwargs)
        return instance


class _NumPyCallable(_Type):
    """For a function, a ufunc, an array or scalar type, or a thing such as np.mgrid."""

    def __getattribute__(self, name: str) -> Any:
        original = original_of(self)
        if name in ("dtype", "__numpy_dtype__") and original in _NUMBERS:  # which makes it a dtype to NumPy
            return np.dtype(original)
        item = getattr(original, name)
        return partial(_call_numpy, item) if isinstance(original, np.ufunc) and callable(item) else item

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _adapter_of(self).with_mappings(_call_numpy(original_of(self), *args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        original = original_of(self)
        return (
            call_with_known(type(original).__getitem__, original, key) if type(original) in _INDEXED else original[key]
        )


class _Mapping(Proxy):
    """For a sparse matrix, an interpolant or the like. To apply it to a traced array is a host op."""

    __array_ufunc__ = None  # so that `x @ matrix` comes here too

    def __getattribute__(self, name: str) -> Any:
        original, adapter = original_of(self), _adapter_of(self)
        item = None if name == "__array_ufunc__" else getattr(original, name)
        if type(item) is not MethodType or item.__self__ is not original:
            return adapter.with_mappings(item)

        def call(*args: Any, **kwargs: Any) -> Any:
            if name in _APPLYING:
                return adapter.with_mappings(_call_numpy(item.__func__, self, *args, **kwargs))
            args, kwargs = map_leaves(original_of, (args, kwargs))
            return adapter.with_mappings(item(*args, **kwargs))

        return call


class _MappingClass(_Type, _Mapping):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(original_of, (args, kwargs))
        return _adapter_of(self).adapt(original_of(self)(*args, **kwargs))


def _adapter_of(proxy: Proxy) -> "Adapter":
    adapter: Adapter = object.__getattribute__(proxy, "adapter")
    return adapter


def _call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = map_leaves(
        lambda x: original_of(x) if issubclass(type(x), _NumPyCallable | _Mapping) else x, (args, kwargs)
    )
    if function is np.empty or function is np.ndarray:  # whose leftovers would become constants of the program
        array = call_with_known(function, *args, **kwargs)
        if type(array) is Known and array.current().flags.owndata and array.dtype.kind in "biufc":
            array.fill(0)
        return array
    return call_with_known(function, *args, **kwargs)


def _is_loading_callee(frame: FrameType) -> bool:
    """The lowest bit of LOAD_GLOBAL's argument says that a call follows."""
    return bool(frame.f_code.co_code[frame.f_lasti + 1] & 1)


class _Globals(dict[str, Any]):
    """Python asks a subclass of dict for each global as it is used, so the copy sees what the original would."""

    def __init__(self, original: dict[str, Any], adapter: "Adapter") -> None:
        super().__init__(__name__=original.get("__name__"), __builtins__=adapter.builtins)
        self.update({name: original[name] for name in ("__package__", "__spec__", "__file__") if name in original})
        self.original, self._adapter = original, adapter

    def __missing__(self, name: str) -> Any:
        is_sweeping = name in SWEEPING and name not in self.original
        if is_sweeping and (ours := self._adapter.trace.loops.builtin(name, sys._getframe(1))):
            return ours
        if name in CONVERSIONS and name not in self.original and _is_loading_callee(sys._getframe(1)):
            return CONVERSIONS[name]
        return self._adapter.adapt(self.original[name], name)

    def __contains__(self, name: object) -> bool:
        return name in self.original


class Adapter:
    """Adapts each thing once for a trace."""

    def __init__(self, trace: Trace, captures: Captures) -> None:
        self.trace, self._captures = trace, captures
        self._containers: list[tuple[Any, str, list[int]]] = []  # each copy and original, with the ids of its items
        self._adapted: dict[int, tuple[Any, Any]] = {}  # by id, with the original, so that no id is reused
        self._globals: dict[int, _Globals] = {}
        self.builtins = vars(builtins) | {
            "__import__": lambda *args, **kwargs: self.adapt(builtins.__import__(*args, **kwargs)),
            "max": REPLACEMENTS[max],
            "min": REPLACEMENTS[min],
        }

    def adapt(self, thing: Any, name: str = "an array") -> Any:
        if type(thing) in (int, float, bool, str):
            return thing
        if id(thing) not in self._adapted:
            self._adapted[id(thing)] = thing, self._make(thing, name)
        return self._adapted[id(thing)][1]

    def with_mappings(self, result: Any) -> Any:
        """What NumPy or SciPy gave, with only its sparse matrices and the like adapted."""
        return self.adapt(result) if is_mapping(type(result)) else result

    def _make(self, thing: Any, name: str) -> Any:
        kind: Any = type(thing)
        if kind is np.ndarray:
            return Known.of(self.trace, thing, captured_as=name)
        if kind is BuiltinFunctionType and thing in REPLACEMENTS:
            return REPLACEMENTS[thing]
        if _draws(thing):
            return partial(self._draw, thing)
        if kind is np.random.Generator and thing not in self._captures:
            return Proxy(thing, self, is_local=True)
        if _is_numpy_callable(thing):
            return _NumPyCallable(thing, self)
        if is_mapping(type(thing)):
            self._captures.open(thing)  # a host op reads it unobserved
            return _proxy_class(kind, _Mapping)(thing, self, is_local=thing not in self._captures)
        if issubclass(kind, type) and is_mapping(thing):
            return _MappingClass(thing, self)
        if kind is MethodType:
            return MethodType(self.adapt(thing.__func__), self.adapt(thing.__self__)) if _is_followed(thing) else thing
        if kind is partial:
            args, keywords = map_leaves(self.adapt, (thing.args, thing.keywords))
            return partial(self.adapt(thing.func), *args, **keywords)
        if kind is ModuleType:
            is_followed = (
                thing in (math, np.random)
                or is_pure_module(thing.__name__)
                or origin_of(thing.__name__) <= Origin.PACKAGE
            )
            return Proxy(thing, self) if is_followed and thing.__name__ != "os" else thing
        if kind.__module__.startswith("scipy.stats") and is_pure_method(getattr(thing, "cdf", None)):
            return _proxy_class(kind)(thing, self)
        if kind is FunctionType:
            return self._copy(thing)
        if issubclass(kind, _native.Dispatcher) and hasattr(thing, "__wrapped__"):
            return type(thing)(self.adapt(thing.__wrapped__), thing._options)
        if kind in (tuple, list, dict) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return self._copy_container(thing, name) if thing in self._captures else thing
        if kind in (type, ABCMeta):
            return _Class(thing, self) if _is_users(thing) and not _names_itself_to_super(thing) else thing
        is_plain = (_is_users(kind) and not is_array_like(thing)) or kind is SimpleNamespace
        return _proxy_class(kind)(thing, self, is_local=thing not in self._captures) if is_plain else thing

    def _draw(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The numbers are constants, which the function may then write to."""
        if any(isinstance(leaf, Tracer) for leaf in leaves_of(without_known((args, kwargs)))):
            raise self.trace.refuse(
                "a jitted function cannot draw by traced values; draw standard numbers, and scale them"
            )
        args, kwargs = map_leaves(original_of, (args, kwargs))
        result = call_with_known(method, *args, **kwargs)
        return self.adapt(result) if type(result) is np.random.Generator else result

    def _copy_container(self, thing: Any, name: str) -> Any:
        """Only one that was captured, and so must not change, and only if it holds something to adapt."""
        items = list(thing.values() if type(thing) is dict else thing)
        self._adapted[id(thing)] = thing, thing  # it may hold itself
        adapted = [self.adapt(item, name) for item in items]
        if all(map(operator.is_, items, adapted)):
            return thing
        if type(thing) is dict:
            copied = dict(zip(thing, adapted, strict=True))
        else:
            copied = getattr(type(thing), "_make", type(thing))(adapted)
        self._containers += [(container, name, _ids(container)) for container in (thing, copied)]
        return copied

    def require_unchanged(self) -> None:
        """A change to a container or to its copy would not reach the other."""
        for container, name, ids in self._containers:
            if _ids(container) != ids:
                raise self.trace.refuse(
                    f"a jitted function that fills or indexes arrays of its own cannot change {name}"
                )

    def _copy(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, function.__globals__
        is_wrapper = hasattr(function, "__wrapped__") and function.__closure__
        if type(namespace) is _Globals or (written := _assigned_cells(code)) is None:
            return function
        if origin_of(namespace.get("__name__")) <= Origin.PACKAGE:
            if id(namespace) not in self._globals:
                self._globals[id(namespace)] = _Globals(namespace, self)
            namespace = self._globals[id(namespace)]
        elif not is_wrapper:
            return function
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        fresh = {
            name: CellType()
            for name, cell in cells.items()
            if name not in (*written, "__class__") and _may_be_adapted(cell)
        }
        copied = FunctionType(code, namespace, function.__name__, None, tuple((cells | fresh).values()))
        self._adapted[id(function)] = function, copied  # it may be in its own closure
        for name, cell in fresh.items():
            cell.cell_contents = self.adapt(cells[name].cell_contents, name)
        copied.__dict__, copied.__qualname__ = function.__dict__, function.__qualname__
        copied.__defaults__ = tuple(map(self.adapt, function.__defaults__ or ()))
        copied.__kwdefaults__ = {name: self.adapt(x, name) for name, x in (function.__kwdefaults__ or {}).items()}
        return copied


def _ids(container: Any) -> list[int]:
    return list(map(id, [*container, *container.values()] if type(container) is dict else container))


def _is_users(kind: type) -> bool:
    modules = {cls.__module__ for cls in kind.__mro__[:-1]}
    return origin_of(kind.__module__) is Origin.USER and all(
        origin_of(module) is Origin.USER for module in modules - {"abc", "typing"}
    )


def _names_itself_to_super(kind: type) -> bool:
    """As in super(Grid, self), which needs the real class."""
    codes = (item.__code__ for item in vars(kind).values() if type(item) is FunctionType)
    return any({"super", kind.__name__} <= set(code.co_names) for code in codes)


def _is_followed(method: MethodType) -> bool:
    return type(method.__func__) is FunctionType and origin_of(method.__func__.__module__) <= Origin.PACKAGE


def _may_be_adapted(cell: CellType) -> bool:
    """A cell with anything else stays shared, since another function may yet assign to it."""
    with suppress(ValueError):  # it is empty
        return not isinstance(cell.cell_contents, int | float | str | None)
    return False


def _is_numpy_callable(thing: Any) -> bool:
    kind = type(thing)
    if kind is type:
        return thing is np.ndarray or thing in _NUMBERS
    if kind is np.ufunc or kind in _INDEXED or (kind is MethodType and is_pure_method(thing)):
        return True
    is_function = kind in (FunctionType, BuiltinFunctionType, type(np.sum))
    if not (is_function or kind.__name__.endswith(_COMPILED_FUNCTIONS)):
        return False
    is_method = not isinstance(getattr(thing, "__self__", None), ModuleType | None)
    return is_pure_module(thing.__module__) and thing.__name__ not in _IMPURE_FUNCTIONS and not is_method


def _draws(thing: Any) -> bool:
    """Whether it is np.random.default_rng, or a method of a generator, as np.random.normal is."""
    kind = type(thing)
    is_method = kind is MethodType or kind is BuiltinFunctionType
    return thing is np.random.default_rng or (is_method and type(thing.__self__) in _GENERATORS)

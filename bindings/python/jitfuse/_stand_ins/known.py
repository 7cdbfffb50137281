"""Arrays that a function makes for itself, with np.zeros and the like, or captures.

Their elements are known while tracing, so they serve as shapes, as indices and in branches, and NumPy itself computes
with them. That lasts until a traced value is written to one. Its memory then becomes a tracer, which starts from the
elements so far, and each view of it is made again from that tracer by the call that first made it.
"""

import copy
import inspect
import math
import operator
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import _native
from .._calls.arrays import Array, DType
from .._calls.nesting import flatten, leaves_of, map_leaves, rebuild
from .._values.trace import Trace, Value, current_trace
from .complex import Complex, interleaved, is_complex_array
from .flat import Flat
from .numbers import Number
from .tracer import FUNCTIONS, OPERATORS, StandIn, Tracer, value_of

_OTHER_OPERATORS = "lt le eq ne gt ge neg pos abs invert getitem setitem contains index"
_WRITE_TO_FIRST = {
    *("setitem", "at", "fill", "sort", "partition", "put", "copyto", "place", "putmask", "fill_diagonal"),
    "put_along_axis",
    *(f"i{name}" for name in OPERATORS),
}
_IMPURE_MODULES = ("numpy.random", "numpy.testing", "numpy.ma", "numpy.typing", "scipy.io", "scipy.datasets")
_MAPPING_MODULES = ("scipy.sparse._", "scipy.interpolate.", "numpy.polynomial.")
PURE_METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
_TAKE_SEQUENCES = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack", "select", "array", "asarray")


@dataclass
class _Memory:
    trace: Trace
    array: Array
    captured_as: str | None = None
    tracer: Any = None  # from the first traced write on
    loans: list[weakref.ref[Any]] = field(default_factory=list)  # ordinary views, which no traced write would reach


def _constant(trace: Trace, array: Array) -> Value:
    """An array of one repeated number is filled when the program runs, and takes no room in it.

    A mask stays as it is, so that the size of what it selects is known.
    """
    first = array.reshape(-1)[:1]
    may_be_filled = array.size > 1 and array.dtype != bool and array.dtype.isnative and array.flags.c_contiguous
    if not may_be_filled or array.tobytes() != first.tobytes() * array.size:
        return trace.constant(array)
    return trace.constant(first[0]).apply("broadcast_to", shape=array.shape)


class Known(StandIn):
    """An ordinary array, until a traced value is written to its memory."""

    _array: Array
    _memory: _Memory
    _remake: Callable[[], Any] | None  # makes this view again, if it is one
    _tracer: Tracer | None
    __hash__: Any = None

    def __init__(self, array: Array, memory: _Memory, remake: Callable[[], Any] | None = None) -> None:
        vars(self).update(_array=array, _memory=memory, _remake=remake, _tracer=None)

    @classmethod
    def of(cls, trace: Trace, array: Array, captured_as: str | None = None) -> "Known":
        return cls(array, _Memory(trace, array, captured_as))

    def current(self) -> Any:
        """The ordinary array, or the tracer that has replaced it."""
        if self._tracer is None and self._memory.tracer is not None:
            vars(self)["_tracer"] = self._remake() if self._remake else self._memory.tracer
        return self._array if self._tracer is None else self._tracer

    def start_tracing(self) -> None:
        memory = self._memory
        if memory.captured_as:
            raise memory.trace.refuse(
                f"a jitted function cannot write to {memory.captured_as}, which it captured; pass it as an argument"
            )
        if any(loan() for loan in memory.loans):
            raise memory.trace.refuse(
                "a traced value cannot be written to an array whose memory other code holds; write to a .copy() of it"
            )
        if not self._array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if not memory.array.dtype.isnative:
            raise memory.trace.refuse(f"a traced value cannot be written to the byte order of {memory.array.dtype}")
        if memory.tracer is None:
            memory.tracer = _as_tracer(memory.trace, memory.array)

    @property
    def traced(self) -> Value:  # type: ignore[override]
        value: Value = _as_tracer(self._memory.trace, self.current()).traced
        return value

    def as_operand(self, trace: Trace) -> Value:
        return self.as_value(trace, None)

    def as_value(self, trace: Trace, dtype: DType | None) -> Value:
        return value_of(trace, _as_tracer(trace, self.current()), dtype)

    def as_sample(self) -> Any:
        return self._array.copy()

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self._memory.tracer is not None:
            return self.current().__array__()
        loan = as_strided(self._array)  # its base lives as long as any view of it
        self._memory.loans = [*filter(operator.call, self._memory.loans), weakref.ref(loan.base)]
        return np.array(loan, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if self._memory.tracer is not None:
            return getattr(self.current(), name)
        if name == "flat":
            return Flat(self, self._memory.trace)
        if name in ("data", "ctypes"):
            return getattr(self.__array__(), name)
        if callable(getattr(self._array, name)):
            return lambda *args, **kwargs: call_with_known(_method(name), self, *args, **kwargs)
        if name == "base":
            raise self._memory.trace.refuse("a jitted function cannot use the array attribute 'base'")
        return call_with_known(getattr, self, name)

    def __setattr__(self, name: str, thing: Any) -> None:
        if name in ("real", "imag", "flat"):
            getattr(self, name)[slice(None) if name == "flat" else ...] = thing
        elif name == "shape" and self._array.flags.c_contiguous and not self._memory.captured_as:
            before = Known(self._array, self._memory, self._remake)
            array = self._array.reshape(thing)
            vars(self).update(_array=array, _remake=lambda: before.current().reshape(array.shape), _tracer=None)
        else:
            raise self._memory.trace.refuse(f"a jitted function cannot assign to an array's {name}; use t[...] = x")

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Any:
        rolling = self._array.ndim and self._memory.trace.loops.iterate(self, sys._getframe(1))
        return rolling or (call_with_known(operator.getitem, self, i) for i in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call_with_known(getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call_with_known(function, *args, **kwargs)


def _method(name: str) -> Callable[..., Any]:
    def method(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    method.__name__ = name
    return method


def _as_tracer(trace: Trace, thing: Any) -> Any:
    if is_complex_array(thing):
        return Complex(_as_tracer(trace, thing.real.copy("K")), _as_tracer(trace, thing.imag.copy("K")))
    return Tracer(_constant(trace, thing)) if type(thing) is np.ndarray else thing


def _current(leaf: Any) -> Any:
    return leaf.current() if type(leaf) is Known else leaf


def without_known(thing: Any) -> Any:
    return map_leaves(_current, thing)


def as_result(thing: Any) -> Any:
    """What a function returned, in terms of real arrays and tracers."""
    return map_leaves(lambda leaf: interleaved(_current(leaf)), thing)


def _first_tracer(things: Any) -> Any:
    return next((part for part in _parts(leaves_of(things)) if isinstance(part, Tracer | Complex)), None)


def _parts(leaves: list[Any]) -> list[Any]:
    return [part for leaf in leaves for part in ((leaf.start, leaf.stop) if type(leaf) is slice else (leaf,))]


def _tracer_for_loop(function: Any, leaves: list[Any]) -> Tracer | None:
    """Indexing by a loop's index, or writing what depends on that, is traced too. Otherwise the loop is unrolled."""
    name = getattr(function, "__name__", "")
    if name == "getitem" or name in _WRITE_TO_FIRST:
        for number in (part for part in _parts(leaves) if isinstance(part, Number) and part.follows_a_loop):
            if not number.is_settled and type(leaves[0]) is np.ndarray and _native.dtype_code(leaves[0].dtype):
                return Tracer(number.traced)
    return None


def _is_numpys(function: Any) -> bool:
    """Whether it is a function of NumPy or SciPy, not a ufunc or an operator, which find tracers by themselves."""
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    return package in ("numpy", "scipy") and not isinstance(function, np.ufunc)


def _is_ufuncs_method(function: Any) -> bool:
    return isinstance(getattr(function, "__self__", None), np.ufunc)


def is_pure_module(module: Any) -> bool:
    """Whether it is a part of NumPy or SciPy whose functions only compute."""
    return str(module).partition(".")[0] in ("numpy", "scipy") and not str(module).startswith(_IMPURE_MODULES)


def is_pure_method(function: Any) -> bool:
    """As scipy.stats.norm.cdf is."""
    kind = type(getattr(function, "__self__", None))
    is_distribution = kind.__module__.startswith("scipy.") and any(cls.__name__ == "rv_generic" for cls in kind.__mro__)
    return is_distribution and function.__name__ in (*PURE_METHODS, "__call__")


def is_mapping(kind: type) -> bool:
    """Whether its instances map arrays to arrays: sparse matrices, interpolants, polynomials or distributions."""
    if str(kind.__module__).startswith("scipy.stats."):
        return any(cls.__name__ == "rv_frozen" for cls in kind.__mro__)
    is_theirs = str(kind.__module__).startswith(_MAPPING_MODULES)
    return is_theirs and any(vars(cls).keys() & {"__matmul__", "__call__"} for cls in kind.__mro__)


def _place_of_out(function: Any) -> int | None:
    code = getattr(inspect.unwrap(function), "__code__", None) if _is_numpys(function) else None
    names = ("a", "b", "out") if function is np.dot else code.co_varnames[: code.co_argcount] if code else ()
    return names.index("out") if "out" in names else None


def written_by(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    targets = leaves_of(kwargs.get("out"))
    if isinstance(function, np.ufunc):
        targets += args[function.nin :]
    elif len(args) > 1 and (place := _place_of_out(function)):
        targets += args[place : place + 1]
    if getattr(function, "__name__", "") in _WRITE_TO_FIRST and function not in (np.sort, np.partition):
        targets += args[:1]
    return targets


def _call_traced(tracer: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, targets = getattr(function, "__name__", ""), written_by(function, args, kwargs)
    if name == "getitem" and type(args[0]) is Known and not args[0]._memory.captured_as:
        key = args[1] if type(args[1]) is tuple else (args[1],)
        singles = [x for x in key if x is not None and x is not ... and type(x) is not slice]
        is_element = len(singles) == len(key) == args[0]._array.ndim
        if not is_element and all(isinstance(x, int | np.integer) for x in singles):  # NumPy gives a view
            targets += args[:1]
    if name.startswith(("atleast_", "broadcast_arrays")) or (name == "meshgrid" and not kwargs.get("copy", True)):
        targets += [x for x in args if type(x) is Known and not x._memory.captured_as]  # each result is a view of one
    for target in targets:
        if type(target) is Known:
            target.start_tracing()
    args, kwargs = without_known((args, kwargs))
    if not (_is_numpys(function) or isinstance(function, np.ufunc) or _is_ufuncs_method(function)):
        trace = current_trace.get() or tracer.traced.trace
        return function(_as_tracer(trace, args[0]), *args[1:], **kwargs)
    if args and type(args[0]) in (list, tuple) and function in FUNCTIONS and name not in _TAKE_SEQUENCES:
        args = (args[0] if _first_tracer(args[0]) is None else call_with_known(np.array, args[0]), *args[1:])
    if _is_numpys(function):
        return tracer.__array_function__(function, (), args, kwargs)
    return function(*args, **kwargs)


def _known_result(array: Any, place: int, function: Any, leaves: list[Any], structure: Any, trace: Trace) -> Any:
    """What NumPy returned is one of its arguments, a view of one, or new."""
    for position, leaf in enumerate(leaves):
        given = _current(leaf)
        if given is array:
            return leaf
        if type(given) is np.ndarray and np.may_share_memory(array, given):
            if type(leaf) is not Known:
                return array
            plain = [x.copy() if type(x) is np.ndarray and x is not given else x for x in map(_current, leaves)]
            parent = Known(leaf._array, leaf._memory, leaf._remake)  # as it is now: it may yet be given a new shape
            return Known(array, leaf._memory, partial(_remake, function, plain, structure, position, parent, place))
    return Known.of(trace, array)


def _remake(function: Any, leaves: list[Any], structure: Any, position: int, parent: Known, place: int) -> Any:
    args, kwargs = rebuild(structure, [*leaves[:position], parent.current(), *leaves[position + 1 :]])
    return leaves_of(call_with_known(function, *args, **kwargs))[place]


def call_with_known(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Traces the call if it involves a tracer. Otherwise NumPy runs it, and the arrays that it makes are Known."""
    leaves, structure = flatten((args, kwargs))
    current = list(map(_current, leaves))
    if (tracer := _first_tracer(current)) is None:
        tracer = _tracer_for_loop(function, current)
    if tracer is not None:
        return _call_traced(tracer, function, args, kwargs)
    trace = current_trace.get()
    if trace and not trace.loops.rolls:  # the last attempt, in which all that can be known stays so
        current = [leaf.pinned() if isinstance(leaf, Number) else leaf for leaf in current]
    args, kwargs = rebuild(structure, current)
    result = function(*args, **kwargs)
    if not trace:
        return result
    results, shape = flatten(result)
    known = (
        _known_result(x, place, function, leaves, structure, trace) if type(x) is np.ndarray else x
        for place, x in enumerate(results)
    )
    return rebuild(shape, known)


def _forwarding(function: Any, order: int = 1) -> Callable[..., Any]:
    return lambda *args: call_with_known(function, *args[::order])


for _name in OPERATORS:
    setattr(Known, f"__{_name}__", _forwarding(getattr(operator, f"__{_name}__")))
    setattr(Known, f"__r{_name}__", _forwarding(getattr(operator, f"__{_name}__"), order=-1))
    setattr(Known, f"__i{_name}__", _forwarding(getattr(operator, f"__i{_name}__")))
for _name in _OTHER_OPERATORS.split():
    setattr(Known, f"__{_name}__", _forwarding(getattr(operator, _name)))
for _function in (bool, int, float, complex, repr, str, format, divmod, math.trunc, copy.copy):
    setattr(Known, f"__{_function.__name__}__", _forwarding(_function))
Known.__rdivmod__ = _forwarding(divmod, order=-1)  # type: ignore[attr-defined]
Known.__deepcopy__ = lambda self, memo: call_with_known(copy.copy, self)  # type: ignore[attr-defined]

"""What a jitted function receives in place of its arrays and floats. They record through NumPy's dispatch protocols."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ._arrays import DType
from ._structure import flatten, rebuild
from ._trace import Trace, Value
from ._ufuncs import Operand, Weak, apply_ufunc, is_supported
from ._views import Step, select, write_through

# _functions.py fills this in: NumPy's functions, and (ufunc, method) pairs, each with its traced version.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
}


def operand_of(trace: Trace, thing: Any) -> Operand:
    if isinstance(thing, Tracer):
        return thing.value
    if isinstance(thing, Number):
        return Weak(thing.value) if type(thing.now) is float else thing.value
    return thing if type(thing) in (int, float) else trace.constant(thing)


def value_of(trace: Trace, thing: Any, dtype: DType | None = None) -> Value:
    """As np.asarray would convert it."""
    if type(thing) in (int, float, list, tuple):
        return trace.constant(thing, dtype)
    value = thing.value if isinstance(thing, Tracer | Number) else trace.constant(thing)
    return value if dtype is None else value.astype(dtype)


def trace_among(*things: Any) -> Trace:
    return next(leaf.value.trace for leaf in flatten(things)[0] if isinstance(leaf, Tracer | Number))


def _call_traced(name: str, key: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if key not in FUNCTIONS:
        raise TypeError(f"jitfuse cannot trace {name}")
    out = kwargs.pop("out", None)
    try:
        inspect.signature(FUNCTIONS[key]).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"jitfuse cannot trace {name} with these arguments: {error}") from None
    result = FUNCTIONS[key](*args, **kwargs)
    return result if out is None else _store(name, result.value, out[0] if type(out) is tuple else out)


def _store(name: str, result: Value, target: Any) -> "Tracer":
    """What out= does."""
    if not isinstance(target, Tracer):
        raise TypeError(f"{name} cannot write traced values to an ordinary array; make that with np.zeros_like")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot cast the output of {name} from {result.dtype} to {target.dtype} by the rule same_kind")
    if result.ndim > target.ndim:
        raise ValueError(f"the output of {name} has rank {result.ndim}, but its target has rank {target.ndim}")
    target.write((), result)
    return target


def _call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...], out: Any = (), dtype: Any = None, **others: Any) -> Any:
    name = ufunc.__name__
    if ufunc is np.divmod and not out:
        return tuple(_call_ufunc(part, inputs, dtype=dtype, **others) for part in (np.floor_divide, np.remainder))
    if not is_supported(ufunc):
        raise TypeError(f"jitfuse cannot trace the ufunc {name}")
    if others:
        raise TypeError(f"jitfuse cannot trace the argument {next(iter(others))!r} of the ufunc {name}")
    trace = trace_among(inputs, out)
    result = apply_ufunc(trace, ufunc, [operand_of(trace, thing) for thing in inputs], dtype)
    return _store(name, result, *out) if out else Tracer.of_result(result)


@dataclass
class _Memory:
    value: Value
    argument: str | None = None  # its name, if the caller owns it


class Tracer(NDArrayOperatorsMixin):
    """An array whose elements are unknown: a view of some memory, or else a NumPy scalar, which cannot change."""

    def __init__(self, value: Value, argument: str | None = None, is_scalar: bool = False) -> None:
        self._memory = _Memory(value, argument)
        self.steps: tuple[Step, ...] = ()
        self._seen = self._value = value  # the memory when it was last read, and this view of that
        self.is_scalar = is_scalar

    @classmethod
    def of_result(cls, value: Value) -> "Tracer":
        return cls(value, is_scalar=value.ndim == 0)

    @property
    def value(self) -> Value:
        if self._seen is not self._memory.value:
            self._value = _read(self._memory.value, self.steps)
            self._seen = self._memory.value
        return self._value

    def view(self, *steps: Step) -> "Tracer":
        view = Tracer(_read(self.value, steps))
        if not self.is_scalar:
            view._memory, view._seen, view.steps = self._memory, self._seen, self.steps + steps
        return view

    def write(self, steps: tuple[Step, ...], part: Value) -> None:
        if self._memory.argument:
            raise TypeError(f"a jitted function cannot write to its argument {self._memory.argument}; write to a copy")
        if self.is_scalar:
            raise TypeError("a NumPy scalar cannot be written to")
        self._memory.value = write_through(self._memory.value, self.steps + steps, part)

    # ---- What is known

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        self._value.pin()
        return self._value.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of an array of rank 0")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of rank {self.ndim}>"

    # ---- What is not

    def __bool__(self) -> NoReturn:
        raise TypeError("a jitted function cannot branch on an array's value; use np.where")

    def _refuse_number(self) -> NoReturn:
        raise TypeError("a jitted function cannot turn an array's value into a Python number; use NumPy's functions")

    __int__ = __float__ = __complex__ = __index__ = item = tolist = _refuse_number

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "a traced array cannot become an ordinary one, as np.asarray, np.array and most of SciPy ask, nor index or "
            "be assigned to one; use it as it is, np.stack or np.zeros_like, or pass the other array as an argument"
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"jitfuse cannot trace the array attribute {name!r}")

    # ---- Dispatch

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "outer":
            left, right = (Tracer(value_of(self.value.trace, thing)) for thing in inputs)
            inputs = left[(..., *[None] * right.ndim)], right
        if method in ("__call__", "outer"):
            return _call_ufunc(ufunc, inputs, **kwargs)
        return _call_traced(f"{ufunc.__name__}.{method}", (ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in (np.zeros, np.ones, np.empty, np.full):  # NumPy has taken `like` out of the arguments
            kwargs = {**kwargs, "like": self}
        return _call_traced(f"{function.__module__}.{function.__name__}", function, args, kwargs)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2 and not self.is_scalar:  # for bools, the dtype varies with NumPy's version
            return np.square(self, dtype=(np.ones(1, self.dtype) ** 2).dtype)
        return np.power(self, other)

    # ---- Indexing

    def _index_item(self, item: Any) -> Any:
        if item is None or item is Ellipsis or isinstance(item, slice):
            return item
        if issubclass(type(item), int | np.integer) and type(item) is not bool:
            return int(item)
        is_empty_list = isinstance(item, list) and not item
        return value_of(self.value.trace, item, np.dtype(np.int64) if is_empty_list else None)

    def _parse_key(self, key: Any) -> tuple[Any, ...]:
        return tuple(map(self._index_item, key if isinstance(key, tuple) else (key,)))

    def __getitem__(self, key: Any) -> "Tracer":
        key = self._parse_key(key)
        steps, is_view = select(self.value, key)
        view = self.view(*steps)
        is_scalar = view.ndim == 0 and Ellipsis not in key
        return view if is_view and not is_scalar else Tracer(view.value, is_scalar=is_scalar)

    def __setitem__(self, key: Any, thing: Any) -> None:
        key, whole = self._parse_key(key), self.value
        part = value_of(whole.trace, thing, self.dtype)
        if len(key) == 1 and isinstance(mask := key[0], Value) and mask.dtype.kind == "b" and part.ndim == 0:
            if mask.shape != whole.shape[: mask.ndim]:
                raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {whole.shape}")
            if mask.ndim < whole.ndim:
                mask = mask.apply("expand_dims", axis=tuple(range(mask.ndim, whole.ndim)))
            self.write((), mask.apply("where", part, whole))
            return
        steps = select(whole, key).steps
        is_in_place = isinstance(thing, Tracer) and thing._memory is self._memory and thing.steps == self.steps + steps
        if not is_in_place or self._memory.argument:  # the end of `t[key] += x` has nothing left to do
            self.write(steps, part)


def _read(value: Value, steps: tuple[Step, ...]) -> Value:
    for step in steps:
        value = step.read(value)
    return value


def _in_place(name: str) -> Callable[[Tracer, Any], Any]:
    """A scalar declines, and Python then makes a new one."""
    update = getattr(NDArrayOperatorsMixin, name)
    return lambda self, other: NotImplemented if self.is_scalar else update(self, other)


for _name in (*_ARITHMETIC, "matmul", "lshift", "rshift", "and", "or", "xor"):
    setattr(Tracer, f"__i{_name}__", _in_place(f"__i{_name}__"))


class Number:
    """A float argument, or arithmetic on some. It is an input of the program, so a new value needs no new trace.

    It also knows its value in this call. Any use that cannot be recorded gets that, and pins the arguments behind it.
    """

    def __init__(self, value: Value, now: Any) -> None:
        self.value, self.now = value, now

    def pinned(self) -> Any:
        self.value.pin()
        return self.now

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance; a real subclass of float could be read without our knowing
        return type(self.now)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pinned(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(thing, Tracer) for thing in (*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        if method != "__call__" or kwargs:
            return _call_pinned(getattr(ufunc, method), inputs, kwargs)
        return _calculate(ufunc, ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(isinstance(leaf, Tracer) for leaf in flatten((args, kwargs))[0]):
            return Tracer(self.value).__array_function__(function, types, args, kwargs)
        return _call_pinned(function, args, kwargs)


def _call_pinned(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = flatten((args, kwargs))
    args, kwargs = rebuild(structure, (leaf.pinned() if isinstance(leaf, Number) else leaf for leaf in leaves))
    return function(*args, **kwargs)


def _calculate(function: Any, ufunc: np.ufunc, *inputs: Any) -> Any:
    """`function` gives this call's result, and `ufunc` records it."""
    if any(isinstance(thing, Tracer) for thing in inputs):
        return NotImplemented
    now = function(*(thing.now if isinstance(thing, Number) else thing for thing in inputs))
    if not (isinstance(now, float | np.floating | np.ndarray) and is_supported(ufunc)):
        return _call_pinned(function, inputs, {})
    trace = trace_among(inputs)
    value = apply_ufunc(trace, ufunc, [operand_of(trace, thing) for thing in inputs])
    return Tracer(value) if isinstance(now, np.ndarray) else Number(value, now)


def _recorded(function: Any, ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    return lambda *inputs: _calculate(function, ufunc, *inputs[::order])


def _pinning(function: Any) -> Callable[..., Any]:
    def method(*inputs: Any) -> Any:
        return NotImplemented if isinstance(inputs[-1], Tracer) else _call_pinned(function, inputs, {})

    return method


for _name, _ufunc in {**_ARITHMETIC, "neg": np.negative, "pos": np.positive, "abs": np.absolute}.items():
    setattr(Number, f"__{_name}__", _recorded(getattr(operator, _name), _ufunc))
for _name, _ufunc in _ARITHMETIC.items():
    setattr(Number, f"__r{_name}__", _recorded(getattr(operator, _name), _ufunc, order=-1))
for _function in (
    *(bool, int, float, complex, hash, repr, str, format, round, divmod, math.floor, math.ceil, math.trunc),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge),
):
    setattr(Number, f"__{_function.__name__}__", _pinning(_function))

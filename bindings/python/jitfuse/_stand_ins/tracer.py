"""What a jitted function receives in place of its arrays. They record through NumPy's dispatch protocols."""

import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._calls.arrays import DType
from .._calls.nesting import leaves_of, map_leaves
from .._values.affine import LIMIT, Affine, from_data
from .._values.indexing import Scalar, masked_view, select
from .._values.masks import require_fit, spread
from .._values.trace import UNKNOWN, Refusal, Trace, Value
from .._values.ufuncs import Operand, Weak, apply_ufunc, cast, is_supported
from .._values.views import Broadcast, ViewStep, Windowed, read_through
from .._values.writes import write_through
from .checks import passing_truth

# The modules of _numpy fill this in: the traced versions of NumPy's functions and of (ufunc, method) pairs.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# What to try when such a version fails: each gives the result or NotImplemented. See _numpy/host_ops.py.
OTHER_WAYS: list[Callable[..., Any]] = []

ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
}

BITWISE = ("lshift", "rshift", "and", "or", "xor")
OPERATORS = (*ARITHMETIC, "matmul", *BITWISE)  # those that have in-place and reflected forms
# The methods of an array that do what NumPy's function of the same name does.
METHODS = """all any argmax argmin argpartition argsort astype choose clip cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
# NumPy accumulates these in the dtype of out=, where that is the wider.
_ACCUMULATING_NAMES = """sum nansum prod nanprod mean var std cumsum cumprod nancumsum nancumprod cumulative_sum
    cumulative_prod"""
_ACCUMULATING = tuple(getattr(np, name) for name in _ACCUMULATING_NAMES.split())
_ACCUMULATING_METHODS = tuple(product((np.add, np.multiply), ("reduce", "accumulate")))


class StandIn:
    """For an array or a float. Its attributes have names that code is unlikely to probe for, as it does for `value`."""

    traced: Value

    def as_operand(self, trace: Trace) -> Operand:
        return self.traced

    def as_value(self, trace: Trace, dtype: DType | None) -> Value:
        return self.traced if dtype is None else self.traced.astype(dtype)

    def pin_all(self) -> None:
        """Makes the trace depend on all that is known of it."""
        self.traced.pin()

    def as_index(self) -> Affine | Scalar | None:
        """If it is an integer, and no array."""

    def as_argument_of(self, function: Any) -> Any:
        """What our version of one of NumPy's functions gets for it."""
        return self

    def as_sample(self) -> Any:
        """A real thing of its kind."""
        raise NotImplementedError

    def outlived(self) -> Any:
        """What it means as an argument of a later call."""
        raise self.traced.trace.refuse_outlived()


def operand_of(trace: Trace, thing: Any) -> Operand:
    if isinstance(thing, StandIn):
        return thing.as_operand(trace)
    return thing if type(thing) in (int, float) else value_of(trace, thing)


def value_of(trace: Trace, thing: Any, dtype: DType | None = None) -> Value:
    """As np.asarray would convert it."""
    if isinstance(thing, StandIn):
        return thing.as_value(trace, dtype)
    if type(thing) in (list, tuple) and any(isinstance(leaf, Tracer) for leaf in leaves_of(thing)):
        joined: Value = FUNCTIONS[np.array](thing, dtype).traced
        return joined
    if type(thing) in (int, float, list, tuple) or dtype is None:
        return trace.constant(thing, dtype)
    return trace.constant(thing).astype(dtype)


def _require_whole_part_fits(scalar: Value, converted: Value) -> None:
    """NumPy assigns a scalar to a signed array by way of Python's int, which raises where a cast would wrap."""
    if not np.can_cast(scalar.dtype, converted.dtype):
        exact = scalar if scalar.dtype.kind in "iu" else scalar.apply("trunc")
        scalar.trace.raise_if_any(converted.astype(exact.dtype).apply("not_equal", exact))


def trace_among(*things: Any) -> Trace:
    traces = [leaf.traced.trace for leaf in leaves_of(things) if isinstance(leaf, StandIn)]
    return next((trace for trace in traces if trace.is_open), traces[0])


def _try_numpy(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises what NumPy raises for arrays of these shapes and dtypes."""

    def sample(leaf: Any) -> Any:
        return leaf.as_sample() if isinstance(leaf, StandIn) else leaf.copy() if type(leaf) is np.ndarray else leaf

    args, kwargs = map_leaves(sample, (args, kwargs))
    with np.errstate(all="ignore"):
        function(*args, **kwargs)


def record_call(trace: Trace, name: str, ours: Callable[..., Any], numpys: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Every operation goes through here. An error that NumPy would not raise too becomes a refusal."""
    refusals = len(trace.refusals)
    with trace.unobserved():
        try:
            return ours(*args, **kwargs)
        except Exception as error:
            for way in OTHER_WAYS:
                kept, trace.refusals[refusals:] = trace.refusals[refusals:], []
                if (result := way(trace, numpys, args, kwargs)) is not NotImplemented:
                    return result
                trace.refusals += kept
            if isinstance(error, Refusal):
                raise
            for leaf in leaves_of((args, kwargs)):  # a function that catches this has learnt something of them
                if isinstance(leaf, StandIn):
                    leaf.pin_all()
            try:
                _try_numpy(numpys, args, kwargs)
            except Exception as numpys_error:
                raise error if isinstance(error, type(numpys_error)) else numpys_error from None
            raise trace.refuse(f"jitfuse cannot trace {name} with these arguments: {error}") from None


def _call_traced(trace: Trace, name: str, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    if key not in FUNCTIONS:
        raise TypeError(f"{name} has no traced version")
    out = kwargs.get("out")
    target = out[0] if type(out) is tuple else out
    if isinstance(target, Tracer):  # each function has its own rules for the shape and dtype
        _try_numpy(getattr(*key) if type(key) is tuple else key, args, kwargs)
        if (key in _ACCUMULATING or key in _ACCUMULATING_METHODS) and len(args) < 3 and kwargs.get("dtype") is None:
            dtype = args[0].dtype if isinstance(args[0], Tracer) else np.asarray(args[0]).dtype
            is_average = key in (np.mean, np.var, np.std) and dtype.kind in "biu"
            kwargs["dtype"] = np.result_type(float if is_average else dtype, target.dtype)
        elif key is np.einsum and kwargs.get("dtype") is None:
            kwargs["dtype"] = np.result_type(target.dtype, *(x.dtype for x in args if hasattr(x, "dtype")))
    kwargs.pop("out", None)
    args, kwargs = map_leaves(lambda x: x.as_argument_of(key) if isinstance(x, StandIn) else x, (args, kwargs))
    inspect.signature(FUNCTIONS[key]).bind(*args, **kwargs)
    result = FUNCTIONS[key](*args, **kwargs)
    return result if out is None else _store(name, result.traced, target)


def _store(name: str, result: Value, target: Any) -> "Tracer":
    """What out= does."""
    if not isinstance(target, Tracer):
        raise result.trace.refuse(
            f"{name} cannot write traced values to an ordinary array; make that with np.zeros_like"
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot cast the output of {name} from {result.dtype} to {target.dtype} by the rule same_kind")
    if result.ndim > target.ndim:
        raise ValueError(f"the output of {name} has rank {result.ndim}, but its target has rank {target.ndim}")
    target.write_part((), result)
    return target


def _only_where(mask: Value, operand: Operand) -> Operand:
    """Keeps the slope at the other elements, which may be NaN, out of the operand's gradient."""
    if isinstance(operand, Weak) and not operand.integer:
        return Weak(mask.apply("where", operand.value, operand.value.scalar(1)))
    return mask.apply("where", operand, operand.scalar(1)) if isinstance(operand, Value) else operand


def _call_ufunc(ufunc: np.ufunc, /, *inputs: Any, out: Any = (), dtype: Any = None, **others: Any) -> Any:
    name, trace = ufunc.__name__, trace_among(inputs, out)
    if ufunc is np.divmod and not out:
        return tuple(_call_ufunc(part, *inputs, dtype=dtype, **others) for part in (np.floor_divide, np.remainder))
    if not is_supported(ufunc):
        raise TypeError(f"the ufunc {name} has no traced version")
    where = others.pop("where", True) if out and not ufunc.signature else True
    if others:
        raise TypeError(f"the ufunc {name} has the argument {next(iter(others))!r}")
    operands = [operand_of(trace, thing) for thing in inputs]
    if where is not True and trace.gradients:
        operands = [_only_where(value_of(trace, where), operand) for operand in operands]
    result = apply_ufunc(trace, ufunc, operands, dtype)
    if where is not True and np.can_cast(result.dtype, out[0].dtype, "same_kind"):
        result = value_of(trace, where).apply("where", result.astype(out[0].dtype), value_of(trace, out[0]))
    return _store(name, result, *out) if out else Tracer.of_result(result)


def _call_outer(ufunc: np.ufunc, /, *inputs: Any, **kwargs: Any) -> Any:
    left, right = (Tracer(value_of(trace_among(inputs, kwargs), thing)) for thing in inputs)
    return _call_ufunc(ufunc, left[(..., *[None] * right.ndim)], right, **kwargs)


def _call_quietly(trace: Trace, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    trace.require_quiet_errors()
    return function(*args, **kwargs)


@dataclass(eq=False)
class Memory:
    """What an array and its views share. A write replaces its value."""

    value: Value
    born: int  # the length of the tape when it was made
    writers: frozenset[int] = frozenset()  # the positions of the arguments through which it has been written


class Argument(NamedTuple):
    position: int
    depth: int  # how many of a view's steps lead from the memory to the argument itself


class Tracer(StandIn, NDArrayOperatorsMixin):
    """An array whose elements are unknown: a view of some memory, or else a NumPy scalar, which cannot change."""

    traced_memory: Memory
    view_steps: tuple[ViewStep, ...] = ()
    of_argument: Argument | None = None  # the argument that it is, or is a view of
    _seen: Value  # the memory when it was last read
    _value: Value  # this view of that
    is_numpy_scalar: bool

    def __new__(cls, value: Value, is_numpy_scalar: bool = False) -> "Tracer":
        return object.__new__(Tracer if is_numpy_scalar else TracedArray)

    def __init__(self, value: Value, is_numpy_scalar: bool = False) -> None:
        memory = Memory(value, len(value.trace.tape))
        vars(self).update(traced_memory=memory, _seen=value, _value=value, is_numpy_scalar=is_numpy_scalar)

    def as_argument(self, position: int) -> "Tracer":
        self.of_argument = Argument(position, len(self.view_steps))
        return self

    @classmethod
    def of_result(cls, value: Value) -> "Tracer":
        return cls(value, is_numpy_scalar=value.ndim == 0)

    @property
    def traced(self) -> Value:  # type: ignore[override]
        if self._seen is not self.traced_memory.value:
            self._value = read_through(self.traced_memory.value, self.view_steps)
            self._seen = self.traced_memory.value
        return self._value

    def viewed(self, *steps: ViewStep) -> "Tracer":
        view = Tracer(read_through(self.traced, steps))
        if not self.is_numpy_scalar:
            view.traced_memory, view._seen, view.view_steps = self.traced_memory, self._seen, self.view_steps + steps
            view.of_argument = self.of_argument
        return view

    def write_part(self, steps: tuple[ViewStep, ...], part: Value) -> None:
        memory = self.traced_memory
        if self.is_numpy_scalar:
            raise TypeError("a NumPy scalar cannot be written to")
        if self.of_argument and self.of_argument.position not in memory.writers:
            memory.value.trace.require_writeable(self.of_argument.position)
        memory.value = write_through(memory.value, self.view_steps + steps, part, in_place=bool(self.of_argument))
        if self.of_argument:
            memory.writers |= {self.of_argument.position}

    @property
    def memory_order(self) -> int:
        return self.traced_memory.value.order

    def as_sample(self) -> Any:
        array = np.zeros([1 if size == UNKNOWN else size for size in self._value.shape], self.dtype)
        array.flags.writeable = not any(isinstance(step, Broadcast | Windowed) for step in self.view_steps)
        if self.of_argument:
            array.flags.writeable &= self._value.trace.arrays[self.of_argument.position].flags.writeable
        return array[()] if self.is_numpy_scalar else array

    # ---- What is known

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return self.dtype.type if self.is_numpy_scalar else np.ndarray

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        self.traced.pin()
        return tuple(self._counted(axis) if n == UNKNOWN else n for axis, n in enumerate(self.traced.shape))

    def _counted(self, axis: int) -> Any:
        """A size that the data decide. To count what a mask selects, nothing need be selected."""
        found = spread(self.traced)
        return Integer(found.mask.astype(np.int64).apply("sum") if found else self.traced.apply("size", axis=(axis,)))

    @property
    def size(self) -> int:
        return reduce(operator.mul, self.shape or (1,))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of rank {self.ndim}>"

    # ---- What is not known, and so is refused

    def _refuse(self, what: str) -> Refusal:
        is_of_data = self._value.sources & self._value.trace.array_bits
        return self._value.trace.refuse(f"a jitted function {what}", is_final=bool(is_of_data))

    def __bool__(self) -> bool:
        caller = sys._getframe(1)
        if not self.ndim and (passes := passing_truth(caller.f_code, caller.f_lasti)) is not None:
            truth = self.traced.astype(bool)
            truth.trace.raise_if_any(truth.apply("logical_not") if passes else truth)
            truth.trace.has_checks = True
            return passes
        place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        raise self._refuse(
            f"cannot branch on an array's value, as at {place}; use np.where, jitfuse.cond or jitfuse.while_loop"
        )

    def _refuse_number(self, *args: Any) -> NoReturn:
        raise self._refuse(
            "cannot turn an array's value into a Python number; use NumPy's functions, .astype(int) for an index, or "
            "jitfuse.while_loop for a count"
        )

    __int__ = __float__ = __complex__ = __index__ = __hash__ = _refuse_number
    __reduce_ex__ = tolist = _refuse_number

    def __format__(self, specification: str) -> str:
        return self._refuse_number() if specification else repr(self)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._value.trace.refuse(
            "a traced array cannot become an ordinary one, nor index or be assigned to one, in code that jitfuse does "
            "not follow; there, make arrays with np.zeros_like or np.stack, and pass tables as arguments"
        )

    def __getattr__(self, name: str) -> NoReturn:
        """Only what the real array lacks too may be an AttributeError, which hasattr would hide."""
        if not name.startswith("_"):
            if hasattr(self.__class__, name):
                raise self._refuse(f"cannot use the array attribute {name!r}; do that outside it")
            self.require_numpys(name)
        raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, thing: Any) -> None:
        if name not in ("traced_memory", "of_argument", "_seen", "_value", "view_steps", "is_numpy_scalar"):
            if hasattr(self.__class__, name):
                raise self._refuse(f"cannot assign to an array's {name}; use t[...] = x, reshape or astype")
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        object.__setattr__(self, name, thing)

    def require_numpys(self, name: str) -> None:
        """Another library's tensor is traced as an ndarray, so an attribute that it defines otherwise is refused."""
        for tensor in self._value.trace.foreign:
            is_numpys = hasattr(np.ndarray, name) and hasattr(tensor, "__array_namespace__")
            if not is_numpys and hasattr(tensor, name):
                kind = type(tensor).__name__
                raise self._refuse(f"cannot use a {kind}'s own {name!r}; use NumPy's functions, or pass an ndarray")

    # ---- Dispatch

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        trace, name = self._value.trace, f"{ufunc.__name__}.{method}"
        ours = partial(_call_traced, trace, name, (ufunc, method))
        if method in ("__call__", "outer") and (ufunc, method) not in FUNCTIONS:
            name, ours = ufunc.__name__, partial(_call_outer if method == "outer" else _call_ufunc, ufunc)
        return record_call(trace, name, partial(_call_quietly, trace, ours), getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace, name = self._value.trace, f"{function.__module__}.{function.__name__}"
        ours = partial(_call_quietly, trace, partial(_call_traced, trace, name, function))
        if function in (np.zeros, np.ones, np.empty, np.full):  # NumPy has taken `like` out of the arguments
            ours = partial(ours, like=self)
        return record_call(trace, name, ours, function, *args, **kwargs)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2 and not self.is_numpy_scalar:
            # For bools, the dtype varies with NumPy's version.
            return np.square(self, dtype=(np.ones(1, self.dtype) ** 2).dtype)
        return np.power(self, other)

    # ---- Indexing

    def as_index(self) -> Scalar | None:
        return Scalar(self.traced) if self.is_numpy_scalar and self.dtype.kind in "iu" else None

    def _index_item(self, item: Any) -> Any:
        if isinstance(item, slice):
            parts = item.start, item.stop, item.step
            if any(isinstance(x, Tracer) and not x.as_index() for x in parts):
                raise self._refuse(
                    "cannot slice by an array's value; index by start + np.arange(length), or use np.where"
                )
            return slice(*((isinstance(x, StandIn) and x.as_index()) or x for x in parts))
        if item is None or item is Ellipsis:
            return item
        if issubclass(type(item), int | np.integer) and type(item) is not bool:
            return int(item)
        if isinstance(item, StandIn) and (index := item.as_index()):
            return index
        if type(item) is list and any(isinstance(leaf, StandIn) for leaf in leaves_of(item)):
            item = FUNCTIONS[np.array](item)
        is_empty_list = isinstance(item, list) and not item
        return value_of(self.traced.trace, item, np.dtype(np.int64) if is_empty_list else None)

    def _parse_key(self, key: Any) -> tuple[Any, ...]:
        return tuple(map(self._index_item, key if isinstance(key, tuple) else (key,)))

    def __getitem__(self, key: Any) -> Any:
        return record_call(self._value.trace, "indexing", Tracer._get, operator.getitem, self, key)

    def __setitem__(self, key: Any, thing: Any) -> None:
        record_call(self._value.trace, "assignment by index", Tracer._set, operator.setitem, self, key, thing)

    __iter__: Any = None  # or Python would iterate over a scalar by indexing it

    def _get(self, key: Any) -> "Tracer":
        key = self._parse_key(key)
        steps, is_view = select(self.traced, key)
        view = self.viewed(*steps)
        is_numpy_scalar = view.ndim == 0 and Ellipsis not in key
        return view if is_view and not is_numpy_scalar else Tracer(view.traced, is_numpy_scalar=is_numpy_scalar)

    def _set(self, key: Any, thing: Any) -> None:
        key, whole = self._parse_key(key), self.traced
        part = value_of(whole.trace, thing, self.dtype)
        if self.dtype.kind == "i" and isinstance(thing, Tracer) and thing.is_numpy_scalar:
            _require_whole_part_fits(thing.traced, part)
        if len(key) > 1 and part.ndim == 0 and (masked := masked_view(whole, key)):
            steps, chosen = masked
            self.write_part(steps, chosen.apply("where", part, read_through(whole, steps)))
            return
        if len(key) == 1 and isinstance(mask := key[0], Value) and mask.dtype.kind == "b" and part.ndim == 0:
            if UNKNOWN in mask.shape + whole.shape:
                require_fit(mask, whole, 0)
            elif mask.shape != whole.shape[: mask.ndim]:
                raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {whole.shape}")
            if mask.ndim < whole.ndim:
                mask = mask.apply("expand_dims", axis=tuple(range(mask.ndim, whole.ndim)))
            self.write_part((), mask.apply("where", part, whole))
            return
        steps = select(whole, key).steps
        is_in_place = (
            isinstance(thing, Tracer)
            and thing.traced_memory is self.traced_memory
            and thing.view_steps == self.view_steps + steps
        )
        if not is_in_place or (self.of_argument and self.of_argument.position not in self.traced_memory.writers):
            self.write_part(steps, part)  # which the end of `t[key] += x` need not do


class Integer(Tracer):
    """One of Python's own ints or bools, which the data decide. python_ints.py gives it their operators."""

    def __new__(cls, value: Value) -> "Integer":
        return object.__new__(cls)

    def __init__(self, value: Value) -> None:
        super().__init__(value, is_numpy_scalar=True)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool if self.dtype == bool else int

    def as_operand(self, trace: Trace) -> Operand:
        return (
            self.traced if self.dtype == bool else Weak(self.traced, from_data(self.traced, -2 * LIMIT, 2 * LIMIT - 1))
        )

    def as_sample(self) -> Any:
        return self.__class__()

    def as_value(self, trace: Trace, dtype: DType | None) -> Value:
        return self.traced if dtype is None else cast(trace, self.as_operand(trace), dtype)


class TracedArray(Tracer):
    """What an array has and a scalar lacks."""

    __hash__: Any = None

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of an array of rank 0")
        if self._value.shape[0] == UNKNOWN:
            raise self._refuse("cannot give Python a size that depends on values here, as for a loop over it")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        loops = self._value.trace.loops
        rolling: Iterator[Tracer] | None = loops.iterate(self, sys._getframe(1)) if loops and self.ndim else None
        return rolling or (self[i] for i in range(len(self)))


def spare_scalars(cls: type) -> None:
    """Makes the in-place operators decline on a NumPy scalar, so that Python makes a new one."""

    def unless_scalar(update: Any) -> Callable[[Any, Any], Any]:
        return lambda self, other: NotImplemented if self.is_numpy_scalar else update(self, other)

    for name in OPERATORS:
        setattr(cls, f"__i{name}__", unless_scalar(getattr(NDArrayOperatorsMixin, f"__i{name}__")))


spare_scalars(Tracer)

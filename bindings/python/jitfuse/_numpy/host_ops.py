"""What becomes of a call that the real tracers cannot compile.

If it involves complex numbers, it may be compiled on their parts. Otherwise, any pure function of NumPy or SciPy runs
as a host op: the program calls it between two kernels. Its results' shapes and dtypes are learnt from sample arrays
while tracing. Where it raises on the real ones, the program says so in one more output, and NumPy runs the call again.

If the samples show that the data decide a result's size, the op gives only the shape and keeps the array. A second op,
which is planned for that shape, then delivers it.
"""

import copy
import math
import operator
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from traceback import walk_tb
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._calls.arrays import Array, DType, as_plain_input, is_array_like, supported_dtype
from .._calls.nesting import Structure, flatten, leaves_of, rebuild
from .._inspection.origins import Origin, origin_of
from .._stand_ins.complex import Complex, Interleaved
from .._stand_ins.known import is_mapping, is_pure_method, is_pure_module, without_known, written_by
from .._stand_ins.numbers import Number
from .._stand_ins.python_ints import CONVERSIONS
from .._stand_ins.tracer import FUNCTIONS, OTHER_WAYS, StandIn, Tracer
from .._values.trace import ANY_ORDER, UNKNOWN, Late, Refusal, Trace, Value
from .complex import call_on_parts, involves_complex
from .host_gradients import SERIES
from .methods import view

_IMPURE_NAMES = ("save", "array2string", "array_repr", "array_str", "may_share_memory", "shares_memory", "as_strided")
# Two small samples may not show that the data decide these functions' sizes.
_SIZED_BY_DATA = ("unique", "bincount", "nonzero", "intersect1d", "setdiff1d", "setxor1d", "find_peaks", "argrel")
_LABELS = (str, np.dtype, ModuleType, type(None))  # results that are no outputs, and so must be the same in every run
_LONGEST_SHAPE = 16
_ONE_RESULT = flatten(([], None))[1]
_PLAIN = (int, float, complex, str, slice, range, type, np.generic, np.dtype, type(None), type(...))


class _Spec(NamedTuple):
    """An input or output. A complex one travels as a real tensor with a last axis of 2."""

    dtype: DType
    shape: tuple[int, ...]
    kind: type  # np.ndarray, or the type of a scalar

    @classmethod
    def of(cls, thing: Any) -> "_Spec":
        if isinstance(thing, Tracer | Complex):
            thing.traced.pin()
            return cls(thing.dtype, thing.traced.shape, thing.__class__)
        return cls(np.asarray(thing).dtype, np.shape(thing), type(thing))

    def as_passed(self, array: Array) -> Any:
        """What the function gets, from the tensor in which it travels."""
        whole = Interleaved(array) if self.dtype.kind == "c" else array
        return whole if self.kind is np.ndarray else self.kind(whole)

    def common(self, other: "_Spec") -> "_Spec":
        """With UNKNOWN for each size in which they differ."""
        if len(self.shape) != len(other.shape) or self._replace(shape=other.shape) != other:
            raise Refusal("the rank or dtype of its result depends on the elements")
        return self._replace(
            shape=tuple(m if m == n else UNKNOWN for m, n in zip(self.shape, other.shape, strict=True))
        )

    def require_fit(self, result: Any) -> None:
        if type(result) is not self.kind or (self.kind is np.ndarray and self.common(_Spec.of(result)) != self):
            raise ValueError("its result is not as it was for the samples")

    def store(self, result: Any, tensor: Array) -> None:
        (Interleaved(tensor) if self.dtype.kind == "c" else tensor)[...] = result

    def tensor(self) -> tuple[DType, tuple[int, ...]]:
        is_complex = self.dtype.kind == "c"
        dtype = np.empty(0, self.dtype).real.dtype if is_complex else self.dtype
        return supported_dtype(dtype, "a result"), self.shape + (2,) * is_complex

    def output(self) -> tuple[DType, tuple[int, ...]]:
        """Of the op itself: the tensor, or else its shape."""
        return (np.dtype(np.int64), (len(self.tensor()[1]),)) if UNKNOWN in self.shape else self.tensor()


class _Delivery(threading.local):
    """The op that hands over a result of unknown size. It runs next after the one that made it, on the same thread."""

    result: Any = None  # which stays so if that op failed

    def __init__(self, spec: _Spec) -> None:
        self.spec = spec

    def __call__(self, inputs: tuple[Array, ...], outputs: tuple[Array, ...]) -> None:
        self.spec.store(0 if self.result is None else self.result, *outputs)
        self.result = None

    def emit(self, graph: "_native.Graph", blank: list[int]) -> int:
        return _native.graph_apply_host(graph, "its result", self, blank, [])


def _specs(results: list[Any]) -> list[_Spec]:
    return [result for result in results if type(result) is _Spec]


@np.errstate(all="ignore")
def _quietly(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


@dataclass(eq=False)
class HostOp:
    """The program holds a pointer to it, so a variant keeps those of its trace alive."""

    name: str
    function: Any
    structure: Structure  # of (args, kwargs)
    leaves: list[Any]  # with a _Spec for each input
    written: list[int]  # the places of the leaves that it writes to
    results: tuple[list[Any], Structure] = ((), None)  # type: ignore[assignment]  # with a _Spec for each output
    deliveries: dict[int, _Delivery] = field(default_factory=dict)  # by the number of the output

    def apply(self, inputs: list[Any]) -> tuple[list[Any], Structure]:
        """The leaves that it wrote to, and then its result."""
        leaves = self.leaves.copy()
        for (place, _), thing in zip(self._inputs, inputs, strict=True):
            leaves[place] = thing
        for place in self.written:
            leaves[place] = leaves[place].copy()
        args, kwargs = (leaves, {}) if self._is_by_position else rebuild(self.structure, leaves)
        result = _quietly(self.function, args, kwargs)
        if type(result) is np.ndarray and not self.written:  # a small call would spend most of its time in flatten
            return [result], _ONE_RESULT
        return flatten(([leaves[place] for place in self.written], result))

    @cached_property
    def _inputs(self) -> list[tuple[int, _Spec]]:
        return [(place, leaf) for place, leaf in enumerate(self.leaves) if type(leaf) is _Spec]

    @cached_property
    def _is_by_position(self) -> bool:
        return self.structure == flatten(((None,) * len(self.leaves), {}))[1]

    def __call__(self, inputs: tuple[Array, ...], outputs: tuple[Array, ...]) -> None:
        """The last output says whether it failed."""
        try:
            passed = [spec.as_passed(array) for (_, spec), array in zip(self._inputs, inputs, strict=True)]
            pairs = list(zip(self.results[0], self.apply(passed)[0], strict=True))
            if any(type(label) is not _Spec and label != result for label, result in pairs):
                raise ValueError("its result is not as it was for the samples")
            for number, (spec, result) in enumerate(pair for pair in pairs if type(pair[0]) is _Spec):
                spec.require_fit(result)
                if number in self.deliveries:
                    self.deliveries[number].result = result
                    outputs[number][...] = result.shape + spec.tensor()[1][result.ndim :]
                else:
                    spec.store(result, outputs[number])
            outputs[-1][...] = False
        except Exception as error:
            modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
            if Origin.USER in map(origin_of, modules):
                raise  # from a signal's handler, since the function is given none of the user's code
            for tensor in outputs:
                tensor[...] = tensor is outputs[-1]
            for delivery in self.deliveries.values():
                delivery.result = None

    def emit(self, graph: "_native.Graph", operands: list[int]) -> int:
        specs = [spec.output() for spec in _specs(self.results[0])]
        return _native.graph_apply_host(graph, self.name, self, operands, [*specs, (np.dtype(bool), ())])


# ---- Samples


def _scattered(levels: int | None, spec: _Spec) -> Array:
    """A matrix is far from singular, and a square one is positive definite. With few levels, there are many ties."""
    array = np.random.default_rng(levels or 0).random(spec.shape)
    array = np.floor(array * levels) / levels if levels else array
    if len(spec.shape) >= 2:
        rows, columns = spec.shape[-2:]
        array = (array + array.mT) / 2 + rows * np.eye(rows) if rows == columns else array + np.eye(rows, columns)
    return np.asarray(array if spec.dtype.kind in "fc" else array * (levels or 1) >= 0.75)


_Sampler = Callable[[_Spec, int], Array]  # the int is the input's place among the others
_SAMPLERS: tuple[_Sampler, ...] = (
    lambda spec, place: _scattered(None, spec),
    lambda spec, place: _scattered(3, spec),
    lambda spec, place: np.arange(math.prod(spec.shape)).reshape(spec.shape) + 2 * (place + 1),
    lambda spec, place: np.ones(spec.shape),
    lambda spec, place: np.zeros(spec.shape),
    lambda spec, place: np.full(spec.shape, np.nan if spec.dtype.kind == "f" else 0),  # which passes a test of range
)


def _sample(sampler: _Sampler, unknown: int, place: int, thing: Any) -> Any:
    if type(thing) is Number:
        return thing.now
    spec = _Spec.of(thing)
    shape = tuple(unknown if n == UNKNOWN else n for n in spec.shape)
    array = np.asarray(sampler(spec._replace(shape=shape), place)).astype(spec.dtype)
    return array if spec.kind is np.ndarray else spec.kind(array)


def _outcomes(op: HostOp, inputs: list[Any]) -> Iterator[tuple[list[Any], Structure]]:
    """Its results as specs, for each sample that it takes."""
    for unknown, sampler in enumerate(_SAMPLERS, 20):  # a size that the data give is another each time
        samples = [_sample(sampler, unknown, *pair) for pair in enumerate(inputs)]
        arrays = [x for x in (*samples, *op.leaves) if type(x) is np.ndarray]
        before = [array.tobytes() for array in arrays]
        try:
            with warnings.catch_warnings(action="ignore"):
                results, structure = op.apply(samples)
        except Exception:
            continue
        is_written = before != [array.tobytes() for array in arrays]
        if is_written and all(array.flags.c_contiguous for array in samples if type(array) is np.ndarray):
            raise Refusal("it writes to an argument")
        attributes = getattr(rebuild(structure, results)[1], "__dict__", {})
        private = {id(x) for name, x in attributes.items() if name.startswith("_")}  # as pearsonr keeps its operands
        for result in results:
            if not (type(result) in (np.ndarray, bool, int, float) or isinstance(result, (np.generic, *_LABELS))):
                raise Refusal(f"it returns a {type(result).__name__}")
            is_view = type(result) is np.ndarray and any(np.may_share_memory(result, array) for array in arrays)
            # SciPy's overwrite_a only permits a write, and in a run it gets C order.
            if is_view and not is_written and id(result) not in private:
                raise Refusal("it returns a view")
        yield [result if isinstance(result, _LABELS) else _Spec.of(result) for result in results], structure


def _require_any_layout(op: HostOp, inputs: list[Any]) -> None:
    """A run passes arrays in C order, so a function that is told an order must not care for the one they had."""
    if not any(type(leaf) is str and leaf[:1] in tuple("FAKfak") for leaf in op.leaves):
        return
    samples = [_sample(_SAMPLERS[2], 20, *pair) for pair in enumerate(inputs)]
    others = [x.copy("F") if type(x) is np.ndarray else x for x in samples]
    try:
        with warnings.catch_warnings(action="ignore"):
            pairs = list(zip(op.apply(samples)[0], op.apply(others)[0], strict=True))
    except Exception:
        return
    for result, other in (pair for pair in pairs if type(pair[1]) is np.ndarray and pair[1].dtype.kind in "biufc"):
        is_moved = not np.array_equal(result, other) and np.array_equal(np.sort(result, None), np.sort(other, None))
        if is_moved or any(np.may_share_memory(other, x) for x in others):
            raise Refusal("its result depends on how its argument lies in memory")


def _may_give_a_size(thing: Any) -> bool:
    """A scalar may be a count, a few integers may be a shape, and one unknown size may give another."""
    if type(thing) is Number:
        return False
    dtype, shape, _ = _Spec.of(thing)
    return not shape or UNKNOWN in shape or (dtype.kind in "iu" and math.prod(shape) <= _LONGEST_SHAPE)


def _learn_results(op: HostOp, inputs: list[Any]) -> bool:
    """False if NumPy raises for every sample."""
    outcomes = _outcomes(op, inputs)
    if (first := next(outcomes, None)) is None:
        return False
    _require_any_layout(op, inputs)
    (specs, structure), second = first, next(outcomes, first)
    is_sized_by_data = any(word in op.name for word in _SIZED_BY_DATA)
    may_vary = second != first or is_sized_by_data or any(map(_may_give_a_size, inputs))
    for other, its_structure in (second, next(outcomes, first)) if may_vary else ():
        if its_structure != structure or list(map(type, other)) != list(map(type, specs)):
            raise Refusal("the number of its results depends on the elements")
        specs = [a.common(b) if type(a) is _Spec else a for a, b in zip(specs, other, strict=True)]
    if is_sized_by_data and specs == first[0]:
        specs = [x._replace(shape=(UNKNOWN,) * len(x.shape)) if type(x) is _Spec else x for x in specs]
    try:
        for spec in _specs(specs):
            spec.tensor()
    except TypeError as error:
        raise Refusal(str(error)) from None
    op.results = specs, structure
    op.deliveries = {i: _Delivery(spec) for i, spec in enumerate(_specs(specs)) if UNKNOWN in spec.shape}
    return True


# ---- Recording


def _name_of(function: Any) -> str | None:
    """None unless it is NumPy's or SciPy's, and pure. Anyone may make a ufunc, so one must be where it says it is."""
    ufunc = function if isinstance(function, np.ufunc) else getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc):
        homes = (name for name in ("numpy", "scipy.special") if _exports(name, ufunc))
        name = ufunc.__name__ if ufunc is function else f"{ufunc.__name__}.{function.__name__}"
        return next((f"{home}.{name}" for home in homes), None)
    if is_pure_method(function):
        return f"scipy.stats.{function.__self__.name}.{function.__name__}"
    module = str(getattr(function, "__module__", None))
    if not is_pure_module(module):
        return None
    public = [part for part in module.split(".") if not part.startswith("_")]
    return None if function.__name__.startswith(_IMPURE_NAMES) else ".".join([*public, function.__name__])


def _exports(module: str, ufunc: np.ufunc) -> bool:
    return any(thing is ufunc for thing in vars(sys.modules.get(module, sys)).values())


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, Tracer | Complex) or (type(leaf) is Number and isinstance(leaf.now, float | np.floating))


def _as_leaf(leaf: Any) -> Any:
    if _is_input(leaf):
        return _Spec.of(leaf.now if type(leaf) is Number else leaf)
    if type(leaf) is np.ndarray:
        return leaf.copy("K")
    if isinstance(leaf, StandIn):
        return leaf.outlived()
    if is_mapping(type(leaf)):
        return copy.deepcopy(leaf)
    if is_array_like(leaf):
        try:
            return as_plain_input(leaf, "a constant").copy("K")
        except TypeError as error:
            raise Refusal(str(error)) from None
    if not isinstance(leaf, _PLAIN) or (isinstance(leaf, type) and np.dtype(leaf).kind not in "biufc"):
        raise Refusal(f"it is given a {type(leaf).__name__}")
    return leaf


def _identity(leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        return leaf.dtype, leaf.shape, leaf.tobytes()
    return pickle.dumps(leaf) if is_mapping(type(leaf)) else repr(leaf)


def _tracer_of(spec: _Spec, tensor: Any) -> Any:
    array: Any = Tracer(tensor)
    if spec.dtype.kind == "c":
        array = Interleaved(array)
    if spec.kind in (bool, int, float):
        return CONVERSIONS[spec.kind.__name__](array)
    return array if spec.kind is np.ndarray else array[()]


def _record_output(op: HostOp, node: Value, number: int, spec: _Spec) -> Value:
    trace, (dtype, shape) = node.trace, spec.tensor()
    output = trace.record(number, [node], *spec.output())
    if number not in op.deliveries:
        return output
    trace.has_slices = trace.may_fail_midway = True  # it may be empty, or not fit another array
    blank = trace.constant(0, dtype).apply("broadcast_to", shape=Late(output, shape))
    return trace.record(op.deliveries[number].emit, [blank], dtype, shape)


def record_host_op(trace: Trace, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = flatten((args, kwargs))
    targets = [target for target in written_by(function, args, kwargs) if target is not None]
    if not all(isinstance(target, Tracer | Complex) for target in targets):
        raise Refusal("it writes to an ordinary array; make that with np.zeros_like")
    written = [max(place for place, leaf in enumerate(leaves) if leaf is target) for target in targets]
    inputs = list(filter(_is_input, leaves))
    op = HostOp(name, function, structure, list(map(_as_leaf, leaves)), written)
    key = function, structure, *map(_identity, op.leaves)
    if key not in trace.host_ops and not _learn_results(op, inputs):
        if any(is_mapping(type(leaf)) for leaf in leaves):  # whose domain the samples may just have missed
            raise Refusal("it raises on every sample array")
        return NotImplemented
    op = trace.host_ops.setdefault(key, op)
    operands = [(thing.pairs() if type(thing) is Complex else thing).traced for thing in inputs]
    node, specs = trace.record(op.emit, operands, np.dtype(bool), ()), _specs(op.results[0])
    tensors = (_record_output(op, node, i, spec).in_order(ANY_ORDER) for i, spec in enumerate(specs))
    results = [_tracer_of(x, next(tensors)) if type(x) is _Spec else x for x in op.results[0]]
    trace.raise_if_any(trace.record(len(specs), [node], np.dtype(bool), ()))
    contents, result = rebuild(op.results[1], results)
    for target, content in zip(targets, contents, strict=True):
        target[...] = content
    if result is not None and len(targets) == len(leaves_of(result)):
        return targets[0] if len(targets) == 1 else tuple(targets)
    return result


def _call_with_series(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    order, trace.gradients = trace.gradients, 0  # the calls that the series makes are plain host ops
    try:
        return SERIES[function](order, *args, **kwargs)
    finally:
        trace.gradients = order


def _call_otherwise(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented leaves the error as it was."""
    if function.__name__ == "__call__" and isinstance(getattr(function, "__self__", None), np.ufunc):
        function = function.__self__
    if function in (operator.getitem, operator.setitem, view):
        return NotImplemented
    if (name := _name_of(function)) is None:
        home = "the ufunc " if isinstance(function, np.ufunc) else f"{function.__module__}."
        raise trace.refuse(f"jitfuse cannot trace {home}{function.__name__}; call it outside the jitted function")
    trace.require_quiet_errors()
    args, kwargs = without_known((args, kwargs))
    refusals = len(trace.refusals)
    with suppress(Exception):
        if involves_complex((args, kwargs)):
            return call_on_parts(function, args, kwargs)
        if name in FUNCTIONS:
            return FUNCTIONS[name](*args, **kwargs)
        if trace.gradients and function in SERIES:
            return _call_with_series(trace, function, args, kwargs)
    del trace.refusals[refusals:]
    try:
        return record_host_op(trace, name, function, args, kwargs)
    except Refusal as why:
        if why in trace.refusals:
            raise
        raise trace.refuse(f"jitfuse cannot trace {name}, since {why}; call it outside the jitted function") from None


OTHER_WAYS.append(_call_otherwise)

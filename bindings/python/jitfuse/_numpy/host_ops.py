"""What becomes of a call that the real tracers cannot compile.

If it involves complex numbers, it may be compiled on their parts. Otherwise, any pure function of NumPy or SciPy runs
as a host op: the program calls it between two kernels. Its results' shapes and dtypes are learnt from sample arrays
while tracing. Where it raises on the real ones, the program says so in one more output, and NumPy runs the call again.
"""

import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._calls.arrays import Array, DType, as_plain_input, is_array_like, supported_dtype
from .._calls.nesting import Structure, flatten, leaves_of, rebuild
from .._inspection.origins import Origin, origin_of
from .._stand_ins.complex import Complex, Interleaved
from .._stand_ins.known import is_pure_method, is_pure_module, without_known, written_by
from .._stand_ins.numbers import Number
from .._stand_ins.python_ints import CONVERSIONS
from .._stand_ins.tracer import FUNCTIONS, OTHER_WAYS, StandIn, Tracer
from .._values.trace import ANY_ORDER, UNKNOWN, Refusal, Trace
from .complex import call_on_parts, involves_complex
from .host_gradients import SERIES
from .methods import view

_IMPURE_NAMES = ("save", "array2string", "array_repr", "array_str", "may_share_memory", "shares_memory", "as_strided")
_SIZED_BY_DATA = ("unique", "bincount", "nonzero")  # which two small samples may not show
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
        return cls(np.result_type(thing), np.shape(thing), type(thing))

    def as_passed(self, array: Array) -> Any:
        """What the function gets, from the tensor in which it travels."""
        whole = Interleaved(array) if self.dtype.kind == "c" else array
        return whole if self.kind is np.ndarray else self.kind(whole)

    def store(self, result: Any, tensor: Array) -> None:
        is_misshapen = self.kind is np.ndarray and (result.dtype, result.shape) != (self.dtype, self.shape)
        if is_misshapen or type(result) is not self.kind:
            raise ValueError("its result is not as it was for the samples")
        (Interleaved(tensor) if self.dtype.kind == "c" else tensor)[...] = result

    def tensor(self) -> tuple[DType, tuple[int, ...]]:
        is_complex = self.dtype.kind == "c"
        dtype = np.finfo(self.dtype).dtype if is_complex else self.dtype
        return supported_dtype(dtype, "a result"), self.shape + (2,) * is_complex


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
            tensors = iter(outputs)
            for spec, result in zip(self.results[0], self.apply(passed)[0], strict=True):
                if spec:
                    spec.store(result, next(tensors))
            outputs[-1][...] = False
        except Exception as error:
            modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
            if Origin.USER in map(origin_of, modules):
                raise  # from a signal's handler, since the function is given none of the user's code
            for tensor in outputs:
                tensor[...] = tensor is outputs[-1]

    def emit(self, graph: "_native.Graph", operands: list[int]) -> int:
        specs = [spec.tensor() for spec in self.results[0] if spec is not None]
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


_SAMPLERS: tuple[Callable[[_Spec], Array], ...] = (
    partial(_scattered, None),
    lambda spec: _scattered(3, spec).copy("F"),  # some functions return a view only in this order
    lambda spec: np.arange(1, math.prod(spec.shape) + 1).reshape(spec.shape),
    lambda spec: np.ones(spec.shape),
    lambda spec: np.zeros(spec.shape),
)


def _sample(sampler: Callable[[_Spec], Array], unknown: int, thing: Any) -> Any:
    if type(thing) is Number:
        return thing.now
    spec = _Spec.of(thing)
    array = sampler(spec._replace(shape=tuple(unknown if n == UNKNOWN else n for n in spec.shape))).astype(spec.dtype)
    return array if spec.kind is np.ndarray else spec.kind(array)


def _outcomes(op: HostOp, inputs: list[Any]) -> Iterator[tuple[list[Any], Structure]]:
    """Its results as specs, for each sample that it takes."""
    for unknown, sampler in enumerate(_SAMPLERS, 20):  # a size that the data give is another each time
        samples = [_sample(sampler, unknown, thing) for thing in inputs]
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
        for result in results:
            if not (type(result) in (np.ndarray, bool, int, float, type(None)) or isinstance(result, np.generic)):
                raise Refusal(f"it returns a {type(result).__name__}")
            is_view = type(result) is np.ndarray and any(np.may_share_memory(result, array) for array in arrays)
            if is_view and not is_written:  # SciPy's overwrite_a only permits that, and in a run it gets C order
                raise Refusal("it returns a view")
        yield [None if result is None else _Spec.of(result) for result in results], structure


def _learn_results(op: HostOp, inputs: list[Any]) -> bool:
    """False if NumPy raises for every sample."""
    outcomes = _outcomes(op, inputs)
    if (first := next(outcomes, None)) is None:
        return False
    if next(outcomes, first) != first or any(word in op.name for word in _SIZED_BY_DATA):
        raise Refusal("the shape or dtype of its result depends on the elements")
    try:
        for spec in filter(None, first[0]):
            spec.tensor()
    except TypeError as error:
        raise Refusal(str(error)) from None
    op.results = first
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
    if is_array_like(leaf):
        try:
            return as_plain_input(leaf, "a constant").copy("K")
        except TypeError as error:
            raise Refusal(str(error)) from None
    if not isinstance(leaf, _PLAIN) or (isinstance(leaf, type) and np.dtype(leaf).kind not in "biufc"):
        raise Refusal(f"it is given a {type(leaf).__name__}")
    return leaf


def _tracer_of(spec: _Spec, tensor: Any) -> Any:
    array: Any = Tracer(tensor)
    if spec.dtype.kind == "c":
        array = Interleaved(array)
    if spec.kind in (bool, int, float):
        return CONVERSIONS[spec.kind.__name__](array)
    return array if spec.kind is np.ndarray else array[()]


def record_host_op(trace: Trace, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, structure = flatten((args, kwargs))
    targets = [target for target in written_by(function, args, kwargs) if target is not None]
    if not all(isinstance(target, Tracer | Complex) for target in targets):
        raise Refusal("it writes to an ordinary array; make that with np.zeros_like")
    written = [max(place for place, leaf in enumerate(leaves) if leaf is target) for target in targets]
    inputs = list(filter(_is_input, leaves))
    op = HostOp(name, function, structure, list(map(_as_leaf, leaves)), written)
    key = (
        function,
        structure,
        *((x.dtype, x.shape, x.tobytes()) if type(x) is np.ndarray else repr(x) for x in op.leaves),
    )
    if key not in trace.host_ops and not _learn_results(op, inputs):
        return NotImplemented
    op = trace.host_ops.setdefault(key, op)
    operands = [(thing.pairs() if type(thing) is Complex else thing).traced for thing in inputs]
    node, specs = trace.record(op.emit, operands, np.dtype(bool), ()), list(filter(None, op.results[0]))
    tensors = (trace.record(i, [node], *spec.tensor()).in_order(ANY_ORDER) for i, spec in enumerate(specs))
    results = [spec and _tracer_of(spec, next(tensors)) for spec in op.results[0]]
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
    if function.__name__ == "__call__":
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

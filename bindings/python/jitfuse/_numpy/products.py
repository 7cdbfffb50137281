"""NumPy's products and sliding windows on tracers."""

import operator
import string
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from .._stand_ins.tracer import FUNCTIONS, Tracer
from .._values.trace import ANY_ORDER, Late, Value
from .._values.views import Windowed
from .common import as_ints, as_tracers, traces


def _miniatures(*arrays: Tracer) -> Any:
    """Ordinary arrays of the same ranks, on which NumPy checks the other arguments and shows a result's dtype."""
    return [np.ones((1,) * array.ndim, array.dtype) for array in arrays]


@traces(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = as_tracers(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    return _tensordot(a, b, (-1, -2))[()] if a.ndim > 1 and b.ndim > 2 else a @ b


@traces(np.outer)
def _outer(a: Any, b: Any) -> Any:
    a, b = map(np.ravel, as_tracers(a, b))
    return a[:, None] * b


@traces(np.inner)
def _inner(a: Any, b: Any) -> Any:
    a, b = as_tracers(a, b)
    if not (a.ndim and b.ndim):
        return a * b
    return Tracer.of_result(_tensordot(a, b, (-1, -1)).traced)


@traces((np.vecdot, "__call__"), np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1, dtype: Any = None) -> Any:
    arrays: list[Any] = as_tracers(x1, x2)
    row, column = (np.moveaxis(x, axis, -1) for x in arrays)
    return Tracer.of_result(np.matmul(row[..., None, :], column[..., None], dtype=dtype)[..., 0, 0].traced)


def _as_matrix(a: Tracer, rows: tuple[int, ...], columns: tuple[int, ...]) -> Tracer:
    """The new axes at both ends leave neither side without one."""
    value = np.transpose(a, rows + columns)[None, ..., None].traced  # type: ignore[attr-defined]
    return Tracer(value.apply("flatten", start_dim=len(rows) + 1).apply("flatten", end_dim=-2))


@traces(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = as_tracers(a, b)
    np.tensordot(_miniatures(a)[0], _miniatures(b)[0], axes)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = (normalize_axis_tuple(as_ints(summed), x.ndim) for x, summed in zip((a, b), pair, strict=True))
    if len(left) > 1 and [a.shape[i] for i in left] != [b.shape[i] for i in right]:  # matmul sees only their product
        raise ValueError(f"the axes {left} of {a.shape} differ in size from the axes {right} of {b.shape}")
    rows, columns = (tuple(i for i in range(x.ndim) if i not in summed) for x, summed in ((a, left), (b, right)))
    product = (_as_matrix(a, rows, left) @ _as_matrix(b, right, columns)).traced.in_order(0)
    kept = [(a.traced, i) for i in rows] + [(b.traced, i) for i in columns]
    if not kept:
        return Tracer(product.apply("squeeze", axis=(0, 1)))
    sizes = product.trace.apply("stack", *(value.apply("size", axis=(i,)) for value, i in kept))
    return Tracer(product.apply("reshape", shape=Late(sizes, tuple(value.shape[i] for value, i in kept))).in_order(0))


@traces(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_tracers(a, b)
    dtype = np.result_type(a, b)
    (a0, a1, a2), (b0, b1, b2) = (np.moveaxis(x.astype(dtype), i, 0) for x, i in ((a, axisa), (b, axisb)))
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axisc)


@traces(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = as_tracers(a, b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = np.reshape(a, [n for size in left for n in (size, 1)])
    product = blocks * np.reshape(b, [n for size in right for n in (1, size)])
    return np.reshape(product, tuple(map(operator.mul, left, right)))[()]


FUNCTIONS[np.vdot] = lambda a, b, /: operator.matmul(*map(np.ravel, as_tracers(a, b)))
FUNCTIONS[np.linalg.matmul] = lambda x1, x2, /: np.matmul(x1, x2)


@traces((np.matvec, "__call__"))
def _matvec(x1: Any, x2: Any, /) -> Any:
    matrix, vector = as_tracers(x1, x2)
    return (matrix @ vector[..., :, None])[..., :, 0].copy()


@traces((np.vecmat, "__call__"))
def _vecmat(x1: Any, x2: Any, /) -> Any:
    vector, matrix = as_tracers(x1, x2)
    return (vector[..., None, :] @ matrix)[..., 0, :].copy()


# ---- einsum


@dataclass(frozen=True)
class _Relabelled:
    """An einsum that sums nothing, which NumPy returns as a view."""

    equation: str

    def read(self, whole: Value) -> Value:
        numbers = whole.astype(np.uint8) if whole.dtype.kind == "b" else whole
        return numbers.apply("einsum", equation=self.equation).astype(whole.dtype).in_order(ANY_ORDER)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise whole.trace.refuse("jitfuse cannot write through the view that np.einsum returns; index the array")


def _spelled(sublist: Any) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if not all(label is ... or 0 <= operator.index(label) < len(letters) for label in sublist):
        raise ValueError(f"a subscript of {sublist} is not from 0 to {len(letters) - 1}")
    return "".join("..." if label is ... else letters[label] for label in sublist)


def _equation_and_operands(first: Any, *rest: Any) -> tuple[str, tuple[Any, ...]]:
    """The other form has each operand followed by its subscripts as numbers, and then perhaps the output's."""
    if isinstance(first, str):
        return first, rest
    output = "" if len(rest) % 2 else "->" + _spelled(rest[-1])
    return ",".join(map(_spelled, rest[::2])) + output, (first, *rest[1:-1:2])


@traces(np.einsum)
def _einsum(*operands: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Tracer:
    equation, operands = _equation_and_operands(*operands)
    arrays: list[Tracer] = as_tracers(*operands)
    miniatures = _miniatures(*arrays)
    sample = np.einsum(equation, *miniatures, dtype=dtype, casting=casting, optimize=optimize)
    if len(arrays) == 1 and np.shares_memory(sample, miniatures[0]):
        return arrays[0].viewed(_Relabelled(equation))
    values = [array.traced.astype(sample.dtype) for array in arrays]
    if sample.dtype.kind == "b":
        values = [value.astype(np.float64) for value in values]  # a count in integers could wrap to 0
    result = values[0].apply("einsum", *values[1:], equation=equation).astype(sample.dtype)
    return Tracer(result.in_order(ANY_ORDER), is_numpy_scalar=np.isscalar(sample))


# ---- Windows


@traces(sliding_window_view)
def _sliding_window_view(
    x: Tracer, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    if writeable:
        raise TypeError("it cannot be writeable")
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    return x.viewed(Windowed(tuple(zip(axes, as_ints(window_shape), strict=True))))


def _overhanging(part: Any, kernel: Any, pads: tuple[int, int]) -> Any:
    """The padding is masked and not multiplied, since the kernel may hold an infinity or a NaN."""
    windows, is_real = (sliding_window_view(np.pad(x, pads), len(kernel)) for x in (part, np.ones_like(part, bool)))
    return np.where(is_real, windows * kernel, 0).sum(-1, kernel.dtype)


def _slide(signal: Any, kernel: Any, mode: Any) -> Any:
    """The correlation with a kernel that is no longer than the signal."""
    dtype, taps = np.result_type(signal, kernel), len(kernel)
    working = np.int64 if dtype.kind == "b" else np.float32 if dtype.itemsize == 2 and dtype.kind == "f" else dtype
    signal, kernel = signal.astype(working), kernel.astype(working)
    margins = (0, 0), (taps // 2, (taps - 1) // 2), (taps - 1, taps - 1)  # valid, same and full
    before, after = margins[np.correlate(np.ones(3), np.ones(2), mode).size - 2]
    parts = [sliding_window_view(signal, taps) @ kernel]
    if before:
        parts.insert(0, _overhanging(signal[: taps - 1], kernel, (before, 0)))
    if after:
        parts.append(_overhanging(signal[1 - taps :], kernel, (0, after)))
    return np.concatenate(parts).astype(dtype)


def _sequences(function: Any, a: Any, v: Any) -> list[Any]:
    arrays = as_tracers(a, v)
    function(*_miniatures(*arrays))
    if not all(array.size for array in arrays):
        raise ValueError("a sequence cannot be empty")
    return [np.ravel(array) for array in arrays]


@traces(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _sequences(np.correlate, a, v)
    return _slide(a, v, mode) if len(a) >= len(v) else _slide(v, a, mode)[::-1].copy()


@traces(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, kernel = sorted(_sequences(np.convolve, a, v), key=len, reverse=True)
    return _slide(signal, kernel[::-1], mode)

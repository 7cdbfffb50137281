"""NumPy's functions that give a view of an array."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._stand_ins.tracer import FUNCTIONS, Tracer
from .._values.trace import ANY_ORDER, Value, moved_order, order_of
from .._values.views import Broadcast, MaybeCopied, Permuted, Raveled, Reshaped, Sliced
from .common import as_ints, as_tracers, axes_of, traces


def _in_c_order(a: Tracer, step: Reshaped, memory_order: int) -> Tracer:
    is_whole = all(isinstance(earlier, Reshaped | MaybeCopied) for earlier in a.view_steps)
    layout = memory_order if is_whole else ANY_ORDER
    return a.viewed(MaybeCopied(a.traced, layout), step) if layout else a.viewed(step)


def _is_fortran(order: str | None) -> bool:
    if order not in ("C", "c", "F", "f", None):
        raise TypeError(f"the order {order!r} depends on the strides; use C or F")
    return order in ("F", "f")


@traces(np.reshape)
def _reshape(a: Tracer, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    if copy is not None and not copy:
        raise a.traced.trace.refuse("jitfuse cannot trace reshape with copy=False, which depends on the strides")
    if _is_fortran(order):
        return transpose(_reshape(transpose(a), as_ints(shape)[::-1], copy=copy))
    a = Tracer(a.traced.in_order(0)) if copy else a
    return _in_c_order(a, Reshaped("reshape", {"shape": as_ints(shape)}), a.memory_order)


@traces(np.ravel)
def ravel(a: Tracer, order: str = "C") -> Tracer:
    """Unlike reshape, it copies even a vector if that has gaps, as an argument may."""
    if _is_fortran(order):
        return ravel(transpose(a))
    memory_order = order_of(a.of_argument.position) if a.of_argument else a.memory_order
    return _in_c_order(a, Raveled("reshape", {"shape": (-1,)}), memory_order)


def along_axis(a: Tracer, axis: Any) -> tuple[Value, int]:
    """Where an axis of None means the flattened array."""
    return (ravel(a).traced, 0) if axis is None else (a.traced, normalize_axis_index(axis, a.ndim))


@traces(np.squeeze)
def _squeeze(a: Tracer, axis: Any = None) -> Tracer:
    axes = tuple(i for i, size in enumerate(a.shape) if size == 1) if axis is None else axes_of(a, axis)
    return a.viewed(Reshaped("squeeze", {"axis": axes})) if axes else a


@traces(np.expand_dims)
def expand_dims(a: Tracer, axis: Any) -> Tracer:
    axes = normalize_axis_tuple(axis, a.ndim + len(as_ints(axis)))
    return a.viewed(Reshaped("expand_dims", {"axis": axes})) if axes else a


def with_least_rank(rank: int, a: Tracer) -> Tracer:
    return expand_dims(a, tuple(range(rank - a.ndim)))


def _each(numpys: Any, ours: Callable[[Any], Any], *arys: Any) -> Any:
    """An ordinary array among them stays one, since a write to the result must reach it."""
    pairs = zip(arys, as_tracers(*arys), strict=True)
    results = tuple(numpys(x) if type(x) is np.ndarray else ours(tracer) for x, tracer in pairs)
    return results[0] if len(results) == 1 else results


FUNCTIONS[np.atleast_1d] = partial(_each, np.atleast_1d, partial(with_least_rank, 1))
FUNCTIONS[np.atleast_2d] = partial(_each, np.atleast_2d, partial(with_least_rank, 2))
FUNCTIONS[np.atleast_3d] = partial(
    _each, np.atleast_3d, lambda a: a if a.ndim > 2 else with_least_rank(2, a)[..., None]
)


@traces(np.transpose)
def transpose(a: Tracer, axes: Any = None) -> Tracer:
    order = axes_of(a, axes)
    if len(order) != a.ndim:
        raise ValueError(f"the axes {axes} do not match an array of rank {a.ndim}")
    if a.ndim < 2:
        return a.viewed() if a.ndim else a
    return a.viewed(Permuted(order[::-1] if axes is None else order))


@traces(np.swapaxes)
def _swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    return transpose(a, np.empty(range(a.ndim), "V0").swapaxes(axis1, axis2).shape)


FUNCTIONS[np.moveaxis] = lambda a, source, destination: transpose(a, moved_order(a.ndim, source, destination))
FUNCTIONS[np.matrix_transpose] = FUNCTIONS[np.linalg.matrix_transpose] = lambda x: _swapaxes(x, -1, -2)
FUNCTIONS[np.broadcast_to] = lambda array, shape: array.viewed(Broadcast(as_ints(shape)))


@traces(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Any:
    return m[tuple(slice(None, None, -1 if i in axes_of(m, axis) else None) for i in range(m.ndim))]


@traces(np.split)
def _split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    axis, cuts = normalize_axis_index(axis, ary.ndim), indices_or_sections
    if not np.iterable(cuts):
        size, rest = divmod(ary.shape[axis], cuts)
        if rest or cuts < 0:
            raise ValueError("array split does not result in an equal division")
        cuts = [size * i for i in range(1, cuts)]
    return [ary.viewed(Sliced.of(axis, slice(*ends))) for ends in zip([0, *cuts], [*cuts, None], strict=True)]


FUNCTIONS[np.flipud] = lambda m: m[::-1]
FUNCTIONS[np.fliplr] = lambda m: m[:, ::-1]
FUNCTIONS[np.hsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, int(ary.ndim > 1))
FUNCTIONS[np.vsplit] = lambda ary, indices_or_sections: np.split(ary[:, :], indices_or_sections, 0)
FUNCTIONS[np.dsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2)
FUNCTIONS[np.unstack] = lambda x, /, *, axis=0: tuple(np.moveaxis(x, axis, 0))
FUNCTIONS[np.linalg.diagonal] = lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1)


@traces(np.ix_)
def _ix(*args: Any) -> Any:
    vectors = [x if x.dtype != bool else np.flatnonzero(x) for x in as_tracers(*args)]
    if any(np.ndim(x) != 1 for x in args):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(x[(*[None] * i, slice(None), *[None] * (len(args) - i - 1))] for i, x in enumerate(vectors))


@traces(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    if not np.iterable(cuts):
        cuts = np.cumsum([len(part) for part in np.array_split(np.empty(ary.shape[axis], "V0"), cuts)])[:-1].tolist()
    return np.split(ary, cuts, axis)


@traces(np.rollaxis)
def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return np.transpose(a, np.rollaxis(np.empty(range(a.ndim), "V0"), axis, start).shape)


@traces(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(np.flip(m, second), first, second)
    return m[:]


@traces(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> Any:
    arrays = [x if type(x) is np.ndarray else tracer for x, tracer in zip(args, as_tracers(*args), strict=True)]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else np.broadcast_to(array, shape) for array in arrays)


@dataclass(frozen=True)
class _Diagonal:
    """Of the last two axes."""

    offset: int
    start: int
    count: int
    stride: int

    def read(self, whole: Value) -> Value:
        flat, stop = whole.apply("flatten", start_dim=-2), self.start + self.count * self.stride
        diagonal = flat.apply("slice", starts=(self.start,), ends=(stop,), axes=(-1,), steps=(self.stride,))
        return diagonal.in_order(ANY_ORDER)

    def of_array(self, array: Any) -> Any:
        return np.diagonal(array, self.offset, -2, -1)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of np.diagonal is read-only")


@traces(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a, offset = np.moveaxis(a, (axis1, axis2), (-2, -1)), operator.index(offset)
    rows, columns = a.shape[-2:]
    row, column = max(-offset, 0), max(offset, 0)
    return a.viewed(_Diagonal(offset, row * columns + column, max(min(rows - row, columns - column), 0), columns + 1))


@traces(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)

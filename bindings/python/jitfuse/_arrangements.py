"""NumPy's less common ways to arrange, choose and overwrite elements, written in the NumPy that tracers know."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._functions import _arrays, _iota, _traces
from ._trace import ANY_ORDER, Value
from ._tracer import FUNCTIONS, Tracer
from ._views import Picked, as_indices

_LONG_DIAGONAL = 128  # from here on, writing its elements alone beats a pass over the matrix

# ---- Views

FUNCTIONS[np.flipud] = lambda m: m[::-1]
FUNCTIONS[np.fliplr] = lambda m: m[:, ::-1]
FUNCTIONS[np.hsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, int(ary.ndim > 1))
FUNCTIONS[np.vsplit] = lambda ary, indices_or_sections: np.split(ary[:, :], indices_or_sections, 0)
FUNCTIONS[np.dsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2)
FUNCTIONS[np.unstack] = lambda x, /, *, axis=0: tuple(np.moveaxis(x, axis, 0))
FUNCTIONS[np.linalg.diagonal] = lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1)


@_traces(np.ix_)
def _ix(*args: Any) -> Any:
    vectors = [x if x.dtype != bool else np.flatnonzero(x) for x in _arrays(*args)]
    if any(np.ndim(x) != 1 for x in args):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(x[(*[None] * i, slice(None), *[None] * (len(args) - i - 1))] for i, x in enumerate(vectors))


@_traces(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    if not np.iterable(cuts):
        cuts = np.cumsum([len(part) for part in np.array_split(np.empty(ary.shape[axis], "V0"), cuts)])[:-1].tolist()
    return np.split(ary, cuts, axis)


@_traces(np.rollaxis)
def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return np.transpose(a, np.rollaxis(np.empty(range(a.ndim), "V0"), axis, start).shape)


@_traces(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(np.flip(m, second), first, second)
    return m[:]


@_traces(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> Any:
    arrays = _arrays(*args)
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
        return flat.apply("slice", starts=(self.start,), ends=(stop,), axes=(-1,), steps=(self.stride,)).in_order(
            ANY_ORDER
        )

    def of_array(self, array: Any) -> Any:
        return np.diagonal(array, self.offset, -2, -1)

    def write(self, whole: Value, part: Value) -> NoReturn:
        raise ValueError("the result of np.diagonal is read-only")


@_traces(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a, offset = np.moveaxis(a, (axis1, axis2), (-2, -1)), operator.index(offset)
    rows, columns = a.shape[-2:]
    row, column = max(-offset, 0), max(offset, 0)
    return a.viewed(_Diagonal(offset, row * columns + column, max(min(rows - row, columns - column), 0), columns + 1))


@_traces(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


# ---- New arrays


@_traces(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return np.diagonal(v, k)
    positions = _iota(v, len(v) + abs(k))
    by_row = np.pad(v, (max(-k, 0), max(k, 0)))[:, None]
    return np.where(positions[:, None] + k == positions, by_row, v.dtype.type(0))


@_traces(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    np.meshgrid(indexing=indexing)  # type: ignore[call-overload]
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids: Any = [
        np.reshape(x, [-1 if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(_arrays(*xi), axes, strict=True)
    ]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@_traces(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate(_arrays(arr, values), axis)


FUNCTIONS[np.dstack] = lambda tup: np.concatenate([np.atleast_3d(x) for x in _arrays(*tup)], 2)
FUNCTIONS[np.column_stack] = lambda tup: np.hstack([x if x.ndim > 1 else np.reshape(x, (-1, 1)) for x in _arrays(*tup)])

# ---- Choosing and comparing


@_traces(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choices = [*choicelist, default]
    masks = _arrays(*condlist, *choices)[: len(condlist)]
    if not masks or any(mask.dtype != bool for mask in masks):
        raise TypeError("the conditions are not arrays of bools")
    dtype = np.result_type(*(np.asarray(x) if isinstance(x, list) else x for x in choices))
    *values, chosen = (x.astype(dtype) for x in _arrays(masks[0], *choices)[1:])
    for mask, value in reversed(list(zip(masks, values, strict=True))):
        chosen = np.where(mask, value, chosen)
    return chosen


@_traces(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = (x if isinstance(x, int | float) else _arrays(x, a, b, rtol, atol)[0] for x in (a, b))
    b = b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@_traces(np.sinc)
def _sinc(x: Any) -> Any:
    y = np.pi * x
    y = np.where(y != 0, y, np.finfo(y.dtype).eps)
    return np.sin(y) / y


FUNCTIONS[np.isposinf] = lambda x: np.isinf(x) & ~np.signbit(x)
FUNCTIONS[np.isneginf] = lambda x: np.isinf(x) & np.signbit(x)
FUNCTIONS[np.fix] = lambda x: np.trunc(x)
FUNCTIONS[np.angle] = lambda z, deg=False: np.arctan2(0, z) * (180 / np.pi) if deg else np.arctan2(0, z)

# ---- Products


@_traces(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _arrays(a, b)
    dtype = np.result_type(a, b)
    (a0, a1, a2), (b0, b1, b2) = (np.moveaxis(x.astype(dtype), i, 0) for x, i in ((a, axisa), (b, axisb)))
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axisc)


@_traces(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = _arrays(a, b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    product = np.reshape(a, [n for size in left for n in (size, 1)]) * np.reshape(
        b, [n for size in right for n in (1, size)]
    )
    return np.reshape(product, tuple(map(operator.mul, left, right)))[()]


FUNCTIONS[np.vdot] = lambda a, b, /: operator.matmul(*map(np.ravel, _arrays(a, b)))
FUNCTIONS[np.linalg.matmul] = lambda x1, x2, /: np.matmul(x1, x2)
FUNCTIONS[np.matvec, "__call__"] = lambda x1, x2, /: np.matmul(x1, _arrays(x2, x1)[0][..., :, None])[..., :, 0].copy()
FUNCTIONS[np.vecmat, "__call__"] = lambda x1, x2, /: np.matmul(_arrays(x1, x2)[0][..., None, :], x2)[..., 0, :].copy()

# ---- Overwriting


def _require_traced(target: Any) -> None:
    if not isinstance(target, Tracer):
        raise TypeError("traced values cannot be written to an ordinary array; make that with np.zeros_like")


@_traces(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    _require_traced(dst)
    sample = src if isinstance(src, int | float) else np.zeros((), _arrays(src, dst)[0].dtype)
    np.copyto(np.zeros((), dst.dtype), sample, casting, where is True or np.zeros((), _arrays(where, dst)[0].dtype))
    if where is not True:
        src = np.where(where, _arrays(src, dst)[0].astype(dst.dtype), dst)
    dst[...] = src


@_traces(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    _require_traced(a)
    if np.ndim(values):
        values = np.reshape(values, a.shape) if np.size(values) != 1 else np.reshape(values, ())
    np.copyto(a, values, "safe" if isinstance(values, np.ndarray) else "unsafe", np.reshape(mask, a.shape) != 0)


@_traces(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    _require_traced(a)
    rows, columns = a.shape
    count = min(rows, columns)
    entries = _arrays(val, a)[0].astype(a.dtype)
    if entries.ndim:  # a short one repeats
        entries = np.tile(np.ravel(entries), -(-count // entries.size))[:count]
    if a.of_argument and count >= _LONG_DIAGONAL:
        with a.traced.trace.indices_in_range():
            a[_iota(a, count), _iota(a, count)] = entries
    else:  # which fuses with what computes the array
        a[:count] = np.where(_iota(a, count)[:, None] == _iota(a, columns), entries[..., None], a[:count])


@_traces(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    _require_traced(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    if np.ndim(indices) != arr.ndim:
        raise ValueError("the indices and the array differ in rank")
    grid = np.ix_(*map(range, arr.shape))
    arr[(*grid[:axis], indices, *grid[axis + 1 :])] = values


@_traces(np.put)
def _put(a: Any, ind: Any, v: Any) -> None:
    _require_traced(a)
    flat = a.flatten()
    flat[np.ravel(ind)] = np.ravel(v)
    a[...] = flat.reshape(a.shape)


def _at(reduction: str, ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    """For indices along the first axes. Unlike `a[indices] += b`, it counts an index each time that it comes."""
    _require_traced(a)
    picks = [as_indices(x.traced) for x in _arrays(a, *(indices if type(indices) is tuple else [indices]))[1:]]
    amounts = _arrays(b, a)[0]
    if np.result_type(a.dtype, b if type(b) in (int, float) else amounts.dtype) != a.dtype or a.dtype == bool:
        raise TypeError("each step would be rounded from a wider dtype")
    picked = Picked(tuple(range(len(picks))), tuple(picks), 0, reduction)
    amounts = amounts.astype(a.dtype)
    updates = (-amounts if ufunc is np.subtract else amounts).traced.broadcast_like(picked.read(a.traced))
    a.write_part((picked,), updates)


_SCATTERS = {np.add: "add", np.subtract: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
FUNCTIONS.update({(ufunc, "at"): partial(_at, reduction, ufunc) for ufunc, reduction in _SCATTERS.items()})

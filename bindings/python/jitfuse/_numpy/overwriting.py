"""NumPy's functions that write to an array in place."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._stand_ins.tracer import FUNCTIONS, Tracer, value_of
from .._values.indexing import as_indices
from .._values.views import Picked
from .common import as_tracers, iota, traces

_LONG_DIAGONAL = 128  # from here on, writing its elements alone beats a pass over the matrix


def _require_traced(target: Any) -> None:
    if not isinstance(target, Tracer):
        raise TypeError("traced values cannot be written to an ordinary array; make that with np.zeros_like")


@traces(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    _require_traced(dst)
    sample = src if isinstance(src, int | float) else np.zeros((), as_tracers(src, dst)[0].dtype)
    np.copyto(np.zeros((), dst.dtype), sample, casting, where is True or np.zeros((), as_tracers(where, dst)[0].dtype))
    if where is not True:
        src = np.where(where, as_tracers(src, dst)[0].astype(dst.dtype), dst)
    dst[...] = src


@traces(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    _require_traced(a)
    if np.ndim(values):
        values = np.reshape(values, a.shape) if np.size(values) != 1 else np.reshape(values, ())
    np.copyto(a, values, "safe" if isinstance(values, np.ndarray) else "unsafe", np.reshape(mask, a.shape) != 0)


@traces(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    _require_traced(a)
    rows, columns = a.shape
    count = min(rows, columns)
    entries: Any = Tracer(value_of(a.traced.trace, val, a.dtype))
    if entries.ndim:  # a short one repeats
        entries = np.tile(np.ravel(entries), -(-count // entries.size))[:count]
    if a.of_argument and count >= _LONG_DIAGONAL:
        with a.traced.trace.indices_in_range():
            a[iota(a, count), iota(a, count)] = entries
    else:  # which fuses with what computes the array
        a[:count] = np.where(iota(a, count)[:, None] == iota(a, columns), entries[..., None], a[:count])


@traces(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    _require_traced(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    if np.ndim(indices) != arr.ndim:
        raise ValueError("the indices and the array differ in rank")
    grid = np.ix_(*map(range, arr.shape))
    arr[(*grid[:axis], indices, *grid[axis + 1 :])] = values


@traces(np.put)
def _put(a: Any, ind: Any, v: Any) -> None:
    _require_traced(a)
    flat = a.flatten()
    flat[np.ravel(ind).astype(np.int64, casting="safe")] = np.ravel(v)  # bools are no mask here
    a[...] = flat.reshape(a.shape)


def _at(reduction: str, ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    """For indices along the first axes. Unlike `a[indices] += b`, it counts an index each time that it comes."""
    _require_traced(a)
    picks = [as_indices(x.traced) for x in as_tracers(a, *(indices if type(indices) is tuple else [indices]))[1:]]
    amounts = as_tracers(b, a)[0]
    if np.result_type(a.dtype, b if type(b) in (int, float) else amounts.dtype) != a.dtype or a.dtype == bool:
        raise TypeError("each step would be rounded from a wider dtype")
    picked = Picked(tuple(range(len(picks))), tuple(picks), 0, reduction)
    amounts = amounts.astype(a.dtype)
    updates = (-amounts if ufunc is np.subtract else amounts).traced.broadcast_like(picked.read(a.traced))
    a.write_part((picked,), updates)


_SCATTERS = {np.add: "add", np.subtract: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
FUNCTIONS.update({(ufunc, "at"): partial(_at, reduction, ufunc) for ufunc, reduction in _SCATTERS.items()})

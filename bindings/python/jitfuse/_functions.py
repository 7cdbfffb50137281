"""NumPy's functions and array methods on tracers. Parameters have NumPy's names and order; any other is refused."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._arrays import supported_dtype
from ._ragged import Ragged
from ._trace import ANY_ORDER, Trace, Value, moved_order
from ._tracer import FUNCTIONS, Tracer, operand_of, trace_among, value_of
from ._ufuncs import cast, common_dtype
from ._views import Broadcast, MaybeCopied, Permuted, Reinterpreted, Reshaped, Sliced, as_indices

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _traces(*keys: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(keys, function))
        return function

    return register


def _ints(sizes: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, sizes)) if np.iterable(sizes) else (operator.index(sizes),)


def _axes(a: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _arrays(*things: Any) -> list[Any]:
    trace = trace_among(things)
    return [thing if isinstance(thing, Tracer) else Tracer(value_of(trace, thing)) for thing in things]


def _along(a: Tracer, axis: Any) -> tuple[Value, int]:
    """Where an axis of None means the flattened array."""
    return (_ravel(a).traced, 0) if axis is None else (a.traced, normalize_axis_index(axis, a.ndim))


def _sample(a: Tracer) -> Any:
    """An ordinary array on which NumPy can show a result's dtype."""
    return np.ones(1, a.dtype)


def _iota(like: Tracer, count: int) -> Any:
    """np.arange(count), computed where it is used."""
    return Tracer(like.traced.trace.apply("iota", shape=(count,)))


def _raise_if(mask: Any) -> None:
    """Where any of it is true, NumPy raises."""
    mask.traced.trace.raise_if_any(mask.traced)


# ---- What needs no elements

FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
FUNCTIONS[np.iscomplexobj] = lambda x: False
FUNCTIONS[np.result_type] = lambda *things: np.result_type(*(x.dtype if isinstance(x, Tracer) else x for x in things))

# ---- New arrays


def _laid_out(value: Value, order: Any) -> Value:
    """Kernels choose their own layouts. NumPy's only decides whether a later reshape is a view."""
    np.empty(0).copy(order)
    return value if order == "K" else value.in_order(0 if order == "C" else ANY_ORDER)


@_traces(np.astype)
def _astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer:
    return x if x.dtype == dtype and not copy else Tracer(x.traced.astype(dtype), is_numpy_scalar=x.is_numpy_scalar)


@_traces(np.copy)
def _copy(a: Tracer, order: Any = "K", subok: bool = False) -> Tracer:
    return Tracer(_laid_out(a.traced, order))


@_traces(np.full_like)
def _full_like(
    a: Tracer, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    fill = value_of(a.traced.trace, fill_value, np.dtype(a.dtype if dtype is None else dtype))
    filled = fill.broadcast_like(a.traced) if shape is None else Broadcast(_ints(shape)).read(fill)
    return Tracer(_laid_out(filled.in_order(a.traced.order), order))


@_traces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, like: Tracer, device: Any = None) -> Any:
    np.empty(0, order=order, device=device)  # type: ignore[call-overload]
    filled = _full_like(_arrays(fill_value, like)[0], fill_value, dtype, shape=shape)
    return Tracer(filled.traced.in_order(0 if order == "C" else ANY_ORDER))


def _trace_filled(plain: Any, alike: Any, fill: float) -> None:
    FUNCTIONS[alike] = lambda a, *args, **kwargs: _full_like(a, fill, *args, **kwargs)
    FUNCTIONS[plain] = lambda shape, dtype=None, order="C", **others: _full(shape, fill, dtype, order, **others)


_trace_filled(np.zeros, np.zeros_like, 0.0)
_trace_filled(np.empty, np.empty_like, 0.0)
_trace_filled(np.ones, np.ones_like, 1.0)

# ---- Elementwise


@_traces(np.where)
def _where(condition: Any, x: Any, y: Any) -> Tracer:
    trace = trace_among(condition, x, y)
    choices = operand_of(trace, x), operand_of(trace, y)
    dtype = common_dtype(*choices)
    # NumPy has its own way with a Python int that the dtype cannot hold.
    values = [
        trace.constant(np.where(True, x, dtype.type(0))) if type(x) is int else cast(trace, x, dtype) for x in choices
    ]
    return Tracer(value_of(trace, condition).astype(bool).apply("where", *values))


@_traces(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    trace = trace_among(a, low, high)
    a = Tracer(value_of(trace, a))
    if a.dtype.kind in "iu":  # a Python int beyond the dtype bounds nothing
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    bounds = {op: operand_of(trace, x) for op, x in (("maximum", low), ("minimum", high)) if x is not None}
    if not bounds:
        return +a
    value = a.traced.astype(common_dtype(a.traced, *bounds.values()))
    for op, bound in bounds.items():
        value = value.apply(op, cast(trace, bound, value.dtype))
    return Tracer.of_result(value)


@_traces(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return +a
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (np.rint(a / scale) * scale).astype(a.dtype)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@_traces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in "biu":
        return _astype(x, x.dtype)
    largest, result = np.finfo(x.dtype).max, _copy(x)
    result[np.isnan(x)] = nan
    result[x == np.inf] = largest if posinf is None else posinf
    result[x == -np.inf] = -largest if neginf is None else neginf
    return Tracer.of_result(result.traced)


FUNCTIONS[np.real] = lambda val: val
FUNCTIONS[np.imag] = np.zeros_like

# ---- Reductions


def _reduce(op: str, a: Tracer, axis: Any, keepdims: bool, dtype: Any = None, **attrs: Any) -> Tracer:
    value, axes = a.traced.astype(a.dtype if dtype is None else dtype), _axes(a, axis)
    if not axes:
        value, axes, keepdims = value.apply("expand_dims", axis=(0,)), (0,), False
    if len(axes) < value.ndim:  # argmax takes one axis, or by default all
        attrs["axis"] = axes[0] if len(axes) == 1 else axes
    return Tracer.of_result(value.apply(op, keepdims=bool(keepdims), **attrs))


def _reduce_nonempty(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    """The library gives an empty maximum a value, but NumPy refuses it."""
    value, axes = a.traced, _axes(a, axis)
    if not all(value.shape[axis] for axis in axes):
        value.pin()
        raise ValueError(f"an empty array has no {op}")
    if (
        axes and value.trace.has_slices and not isinstance(value, Ragged)
    ):  # at a size that leaves it empty, this reshape fails
        first = value.apply("slice", starts=(0,) * len(axes), ends=(1,) * len(axes), axes=axes)
        shape = (first if keepdims else first.apply("squeeze", axis=axes)).late_shape()
        return Tracer.of_result(_reduce(op, a, axes, keepdims).traced.apply("reshape", shape=shape))
    return _reduce(op, a, axes, keepdims)


def _accumulate(function: Any, a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    dtype = function(_sample(a), dtype=dtype).dtype
    op = {np.sum: "any", np.prod: "all"}[function] if dtype.kind == "b" else function.__name__
    return _reduce(op, a, axis, keepdims, dtype)


def _spread(
    function: Any, a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    dtype = function(_sample(a), dtype=dtype).dtype
    return _reduce(function.__name__, a, axis, keepdims, dtype, correction=float(ddof))


def _test(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce(op, a, axis, keepdims)


def _locate(op: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce_nonempty(op, a, axis if axis is None else operator.index(axis), keepdims=keepdims)


FUNCTIONS.update({function: partial(_accumulate, function) for function in (np.sum, np.prod)})
FUNCTIONS.update({function: partial(_spread, function) for function in (np.var, np.std)})
FUNCTIONS.update({function: partial(_test, function.__name__) for function in (np.any, np.all)})
FUNCTIONS.update({function: partial(_locate, function.__name__) for function in (np.argmax, np.argmin)})
FUNCTIONS.update(dict.fromkeys((np.max, np.amax), partial(_reduce_nonempty, "max")))
FUNCTIONS.update(dict.fromkeys((np.min, np.amin), partial(_reduce_nonempty, "min")))


def _mask_for(a: Tracer, where: Any) -> Any:
    return Tracer(value_of(a.traced.trace, where).broadcast_like(a.traced))


def _with_where(function: Any, plain: Any, a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Any:
    """Adds `where` and `initial` to a reduction. What is left out is replaced by a value that changes nothing."""
    ufunc, trace = _COMBINERS[function], a.traced.trace
    initial = kwargs.pop("initial", None) if function not in (np.any, np.all) else None
    if where is not True:
        if initial is None and ufunc.identity is None:
            raise ValueError("a mask needs an initial value")
        neutral = value_of(trace, initial if ufunc.identity is None else ufunc.identity, a.dtype)
        a = Tracer(_mask_for(a, where).traced.apply("where", a.traced, neutral))
    result = plain(a, *args, **kwargs)
    return result if initial is None else ufunc(result, Tracer(value_of(trace, initial, result.dtype)))


def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    if where is True:
        return _accumulate(np.mean, a, axis, dtype, keepdims=keepdims)
    dtype, mask = np.mean(_sample(a), dtype=dtype).dtype, _mask_for(a, where)
    total = np.sum(a, axis, np.promote_types(dtype, np.float32), keepdims=keepdims, where=mask)
    return (total / np.sum(mask, axis, keepdims=keepdims)).astype(dtype)


_COMBINERS: dict[Any, np.ufunc] = {
    **{np.sum: np.add, np.prod: np.multiply, np.any: np.logical_or, np.all: np.logical_and},
    **{np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum, np.amin: np.minimum},
}
FUNCTIONS.update({function: partial(_with_where, function, FUNCTIONS[function]) for function in _COMBINERS})
FUNCTIONS[np.mean] = _mean


def _along_first_axis(function: Any) -> Callable[..., Any]:
    return lambda array, axis=0, **others: function(array, axis, **others)


for _function, _ufunc in _COMBINERS.items():
    FUNCTIONS[_ufunc, "reduce"] = _along_first_axis(_function)


@_traces(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@_traces(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool), axis, keepdims=keepdims)


@_traces(np.linalg.norm)
def _norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tracer:
    if ord is not None and len(_axes(x, axis)) != 1:
        raise TypeError("an ord needs one axis")
    dtype = np.linalg.norm(_sample(x)).dtype
    return _reduce("vector_norm", x, axis, keepdims, dtype, ord=2.0 if ord is None else float(ord))


def _scan(op: str, function: Any, a: Tracer, axis: Any = None, dtype: Any = None) -> Tracer:
    value, axis = _along(a, axis)
    return Tracer(value.astype(function(_sample(a), dtype=dtype).dtype).apply(f"cumulative_{op}", axis=axis))


def _cumulative(function: Any, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("an array of more than one axis needs the axis")
    result = function(x, axis, dtype)
    widths = [(int(i == normalize_axis_index(axis or 0, result.ndim)), 0) for i in range(result.ndim)]
    return np.pad(result, widths, constant_values=int(function is np.cumprod)) if include_initial else result


_SCANS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp}

FUNCTIONS[np.cumsum], FUNCTIONS[np.cumprod] = partial(_scan, "sum", np.cumsum), partial(_scan, "prod", np.cumprod)
FUNCTIONS[np.cumulative_sum] = partial(_cumulative, np.cumsum)
FUNCTIONS[np.cumulative_prod] = partial(_cumulative, np.cumprod)
FUNCTIONS.update({(f, "accumulate"): _along_first_axis(partial(_scan, op, f.accumulate)) for op, f in _SCANS.items()})


@_traces(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a
    parts = _arrays(*(part for part in (prepend, a, append) if part is not None))
    a = parts[prepend is not None]
    axis = normalize_axis_index(axis, a.ndim)
    if len(parts) > 1:
        edge = np.sum(a, axis, keepdims=True).traced
        a = _concatenate([part if part.ndim else Tracer(part.traced.broadcast_like(edge)) for part in parts], axis)
    for _ in range(n):
        later, earlier = (a.viewed(Sliced.of(axis, part)) for part in (slice(1, None), slice(-1)))
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


# ---- Views


@_traces(np.reshape)
def _reshape(a: Tracer, shape: Any, order: str = "C") -> Tracer:
    if order != "C":
        raise TypeError(f"the order is {order!r}; transpose the array and use C order")
    step = Reshaped("reshape", {"shape": _ints(shape)})
    is_whole = all(isinstance(earlier, Reshaped | MaybeCopied) for earlier in a.view_steps)
    layout = a.memory_order if is_whole else ANY_ORDER
    return a.viewed(MaybeCopied(a.traced, layout), step) if layout else a.viewed(step)


@_traces(np.ravel)
def _ravel(a: Tracer, order: str = "C") -> Tracer:
    return _reshape(a, -1, order)


@_traces(np.squeeze)
def _squeeze(a: Tracer, axis: Any = None) -> Tracer:
    axes = tuple(i for i, size in enumerate(a.shape) if size == 1) if axis is None else _axes(a, axis)
    return a.viewed(Reshaped("squeeze", {"axis": axes})) if axes else a


@_traces(np.expand_dims)
def _expand_dims(a: Tracer, axis: Any) -> Tracer:
    axes = normalize_axis_tuple(axis, a.ndim + len(_ints(axis)))
    return a.viewed(Reshaped("expand_dims", {"axis": axes})) if axes else a


def _at_least(rank: int, a: Tracer) -> Tracer:
    return _expand_dims(a, tuple(range(rank - a.ndim)))


def _each(function: Callable[[Any], Any], *arys: Any) -> Any:
    results = tuple(map(function, _arrays(*arys)))
    return results[0] if len(results) == 1 else results


FUNCTIONS[np.atleast_1d] = partial(_each, partial(_at_least, 1))
FUNCTIONS[np.atleast_2d] = partial(_each, partial(_at_least, 2))
FUNCTIONS[np.atleast_3d] = partial(_each, lambda a: a if a.ndim > 2 else _at_least(2, a)[..., None])


@_traces(np.transpose)
def _transpose(a: Tracer, axes: Any = None) -> Tracer:
    order = _axes(a, axes)
    if len(order) != a.ndim:
        raise ValueError(f"the axes {axes} do not match an array of rank {a.ndim}")
    return a.viewed(Permuted(order[::-1] if axes is None else order)) if a.ndim else a


@_traces(np.swapaxes)
def _swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    return _transpose(a, np.empty(range(a.ndim), "V0").swapaxes(axis1, axis2).shape)


FUNCTIONS[np.moveaxis] = lambda a, source, destination: _transpose(a, moved_order(a.ndim, source, destination))
FUNCTIONS[np.matrix_transpose] = FUNCTIONS[np.linalg.matrix_transpose] = lambda x: _swapaxes(x, -1, -2)
FUNCTIONS[np.broadcast_to] = lambda array, shape: array.viewed(Broadcast(_ints(shape)))


@_traces(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Any:
    return m[tuple(slice(None, None, -1 if i in _axes(m, axis) else None) for i in range(m.ndim))]


@_traces(np.split)
def _split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    axis, cuts = normalize_axis_index(axis, ary.ndim), indices_or_sections
    if not np.iterable(cuts):
        size, rest = divmod(ary.shape[axis], cuts)
        if rest or cuts < 0:
            raise ValueError("array split does not result in an equal division")
        cuts = [size * i for i in range(1, cuts)]
    return [ary.viewed(Sliced.of(axis, slice(*ends))) for ends in zip([0, *cuts], [*cuts, None], strict=True)]


# ---- Joining and rearranging


@_traces(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tracer:
    values, axes = zip(*(_along(array, axis) for array in _arrays(*arrays)), strict=True)
    dtype = np.concatenate([np.empty(0, value.dtype) for value in values], dtype=dtype).dtype
    return Tracer(values[0].trace.apply("concat", *(value.astype(dtype) for value in values), axis=axes[0]))


@_traces(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    return _concatenate([_expand_dims(array, axis) for array in _arrays(*arrays)], axis, dtype=dtype)


@_traces(np.hstack)
def _hstack(tup: Any) -> Tracer:
    arrays = [_at_least(1, array) for array in _arrays(*tup)]
    return _concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@_traces(np.vstack)
def _vstack(tup: Any) -> Tracer:
    return _concatenate([_at_least(2, array) for array in _arrays(*tup)])


@_traces(np.roll)
def _roll(a: Tracer, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return Tracer(a.traced.apply("roll", shift=(sum(_ints(shift)),)))
    value = a.traced
    for places, along in np.broadcast(_ints(shift), _ints(axis)):
        value = value.apply("roll", shift=(int(places),), axis=_axes(a, int(along)))
    return Tracer(value)


@_traces(np.tile)
def _tile(A: Tracer, reps: Any) -> Tracer:
    counts = _ints(reps)
    value = _at_least(len(counts), A).traced
    return Tracer(value.apply("tile", repetitions=(1,) * (value.ndim - len(counts)) + counts))


@_traces(np.repeat)
def _repeat(a: Tracer, repeats: Any, axis: Any = None) -> Tracer:
    if np.ndim(repeats):
        raise TypeError("there is more than one count")
    value, axis = _along(a, axis)
    return Tracer(value.apply("repeat", repeats=operator.index(repeats), axis=axis))


@_traces(np.pad)
def _pad(array: Tracer, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tracer:
    widths, fill = (
        np.broadcast_to(pad_width, (array.ndim, 2)),
        value_of(array.traced.trace, constant_values, array.dtype),
    )
    if fill.ndim:
        raise TypeError("there is more than one constant value")
    if (widths < 0).any():
        raise ValueError("numpy.pad takes no negative widths")
    return Tracer(array.traced.apply("pad", fill, pads=_ints(widths.T.ravel()), mode=mode))


FUNCTIONS[np.tril] = lambda m, k=0: Tracer(m.traced.apply("tril", k=k))
FUNCTIONS[np.triu] = lambda m, k=0: Tracer(m.traced.apply("triu", k=k))


def _gather(op: str, a: Any, indices: Any, axis: Any) -> Tracer:
    a, indices = _arrays(a, indices)
    value, axis = _along(a, axis)
    return Tracer.of_result(value.apply(op, as_indices(indices.traced), axis=axis))


FUNCTIONS[np.take] = lambda a, indices, axis=None: _gather("take", a, indices, axis)
FUNCTIONS[np.take_along_axis] = lambda arr, indices, axis=-1: _gather("take_along_axis", arr, indices, axis)


@_traces(type(np.r_).__getitem__)
def _join_items(joiner: Any, key: Any) -> Any:
    """np.r_ and np.c_, for arrays and numbers."""
    items = key if type(key) is tuple else (key,)
    dtype = np.result_type(*(np.asarray(x) if type(x) is list else x for x in items))
    return (np.hstack if joiner is np.r_ else np.column_stack)([_astype(x, dtype) for x in _arrays(*items)])


# ---- Methods


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        name = function.__name__
        if (name in ("std", "var") and "ddof" not in kwargs) or name in ("repeat", "transpose", "sort", "nonzero"):
            self.require_numpys(name)  # PyTorch's take the same arguments, and give other results
        return self.__array_function__(function, (), (self, *args), kwargs)

    return method


def _copy_in_c_order(self: Tracer, order: str = "C") -> Tracer:
    """Unlike np.copy."""
    return Tracer(_laid_out(self.traced, order), is_numpy_scalar=self.is_numpy_scalar)


def _astype_method(
    self: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    np.empty(0, self.dtype).astype(dtype, order, casting)
    if order == "K":
        return _method(np.astype)(self, dtype, copy=copy)
    return self.__array_function__(np.array, (), (self, dtype), {"order": order, "copy": copy or None})


class Flat:
    """What `.flat` gives, for indexing."""

    def __init__(self, array: Any, trace: Trace) -> None:
        self._array, self._trace = array, trace

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        flat = self._array.flatten()
        if np.ndim(values):  # too few of them repeat
            part = flat[key]
            values = np.tile(np.ravel(values), -(-part.size // np.size(values)))[: part.size].reshape(part.shape)
        flat[key] = values
        self._array[...] = flat.reshape(self._array.shape)

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._trace.refuse("a jitted function can only index or iterate over .flat; use .ravel()")

    __array__ = __array_ufunc__ = __array_function__ = __next__ = copy = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    base = coords = index = property(_refuse)


def view(array: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy has only the method."""
    return array.view(*args, **kwargs)


@_traces(view)
def _view(self: Tracer, dtype: Any = ...) -> Tracer:
    viewed = self.viewed() if dtype is ... else self.viewed(Reinterpreted(supported_dtype(dtype, "a view")))
    return Tracer(viewed.traced, is_numpy_scalar=True) if self.is_numpy_scalar else viewed


def _packing(function: Any) -> Callable[..., Any]:
    """For a method that takes its numbers in one tuple or one by one."""
    return lambda self, *args, **kwargs: _method(function)(self, *(args if len(args) < 2 else [args]), **kwargs)


def _rearranging(function: Any) -> Callable[..., Any]:
    """For a method that does in place what the function does to a copy."""
    return lambda self, *args, **kwargs: self.__setitem__(..., _method(function)(self, *args, **kwargs))


METHODS = """all any argmax argmin argpartition argsort astype choose clip cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""

for _name, _attribute in {
    **{name: _method(getattr(np, name)) for name in METHODS.split()},
    "reshape": _packing(np.reshape),
    "transpose": _packing(np.transpose),
    "astype": _astype_method,
    "flat": property(lambda self: Flat(self, self.traced.trace)),
    "copy": _copy_in_c_order,
    "view": _method(view),
    "flatten": lambda self, order="C": _copy(np.ravel(self, order)),  # type: ignore[arg-type]
    "fill": lambda self, value: self.__setitem__(..., value),
    "conj": lambda self: self,
    "conjugate": lambda self: self,
    "sort": _rearranging(np.sort),
    "partition": _rearranging(np.partition),
    "compress": lambda self, condition, *args, **kwargs: np.compress(condition, self, *args, **kwargs),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "T": property(_transpose),
    "mT": property(np.matrix_transpose),
    "real": property(np.real),
    "imag": property(np.imag),
    "__copy__": _copy,
    "__deepcopy__": lambda self, memo: _copy(self),
}.items():
    setattr(Tracer, _name, _attribute)

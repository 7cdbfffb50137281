"""NumPy's functions on complex arrays, written in those on their parts.

Arithmetic follows NumPy's vector loops, with their fused multiply-adds, since iterations such as Mandelbrot's magnify
the last bit.
"""

import inspect
import itertools
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from .._calls.arrays import DType
from .._calls.nesting import leaves_of
from .._stand_ins.complex import Complex, Interleaved, paired, split
from .._stand_ins.tracer import FUNCTIONS, Integer, StandIn, Tracer, trace_among
from .._values.trace import ANY_ORDER
from .._values.views import MaybeCopied
from .creation import ORDERS
from .shapes import with_least_rank

_LARGEST_MULTIPLIED_POWER = 99  # as in NumPy
_ORDER_ASKED_BY: dict[Any, str] = {np.ascontiguousarray: "C", np.asfortranarray: "F"}


def _dtype_of(thing: Any) -> Any:
    """Python's numbers stand for themselves, since they take the other operand's width."""
    if isinstance(thing, StandIn):
        return thing.dtype if type(thing) is not Integer and isinstance(thing, Tracer | Complex) else thing.as_sample()
    if isinstance(thing, list | tuple):
        return _array_dtype(*thing)
    return thing if type(thing) in (int, float, complex) else np.asarray(thing).dtype


def _common_dtype(*things: Any) -> DType:
    return np.result_type(*map(_dtype_of, things), 0j)


def _is_complex(thing: Any) -> bool:
    return _array_dtype(thing).kind == "c"


def _array_dtype(*things: Any) -> DType:
    """Of their promotion as arrays, in which Python's numbers count with their full width."""
    return np.result_type(*(np.result_type(_dtype_of(thing)) for thing in things))


def _operands(*things: Any, dtype: Any = None) -> list[Any]:
    trace, dtype = trace_among(things), _common_dtype(*things) if dtype is None else dtype
    return [part for thing in things for part in split(trace, thing, dtype)]


# ---- Arithmetic, on a + bi and c + di


def _fma(x: Any, y: Any, z: Any) -> Any:
    return Tracer.of_result(x.traced.apply("fma", y.traced, z.traced))


def _choose(condition: Any, x: Any, y: Any) -> Any:
    return Tracer.of_result(np.where(condition, x, y).traced)


def _multiply(a: Any, b: Any, c: Any, d: Any) -> Any:
    return _fma(a, c, -(b * d)), _fma(a, d, b * c)


def _divide(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Smith's method, which divides through by the larger of c and d so that nothing overflows early."""
    is_wide, is_zero = abs(c) >= abs(d), (c == 0) & (d == 0)
    large, small = _choose(is_wide, c, d), _choose(is_wide, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real, imag = _choose(is_wide, a + b * ratio, a * ratio + b), _choose(is_wide, b - a * ratio, b * ratio - a)
    a, b = _choose(is_zero, a, 0), _choose(is_zero, b, 0)  # which keeps the infinity out of other elements' gradients
    return _choose(is_zero, a * np.inf, real * scale), _choose(is_zero, b * np.inf, imag * scale)


def _absolute(a: Any, b: Any) -> Any:
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    ratio = small / _choose(large == 0, 1, large)
    return _choose(np.isinf(a) | np.isinf(b), np.inf, np.sqrt(_fma(ratio, ratio, np.ones_like(ratio))) * large)


def _exp(a: Any, b: Any) -> Any:
    size, is_lost = np.exp(a), np.isinf(a) & ~np.isfinite(b)  # the angle is, but not the size
    imag = _choose((b == 0) & ~np.isfinite(size), b, _choose(is_lost & (a < 0), 0, size * np.sin(b)))
    return _choose(is_lost, size, size * np.cos(b)), imag


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b, c, d: (a + c, b + d),
    np.subtract: lambda a, b, c, d: (a - c, b - d),
    np.multiply: _multiply,
    np.divide: _divide,
    np.positive: lambda a, b: (+a, +b),
    np.negative: lambda a, b: (-a, -b),
    np.conjugate: lambda a, b: (+a, -b),
    np.square: lambda a, b: _multiply(a, b, a, b),
    np.absolute: _absolute,
    np.exp: _exp,
    np.equal: lambda a, b, c, d: (a == c) & (b == d),
    np.not_equal: lambda a, b, c, d: (a != c) | (b != d),
    np.isnan: lambda a, b: np.isnan(a) | np.isnan(b),
    np.isinf: lambda a, b: np.isinf(a) | np.isinf(b),
    np.isfinite: lambda a, b: np.isfinite(a) & np.isfinite(b),
}


def _elementwise(ufunc: np.ufunc, /, *inputs: Any) -> Any:
    result = _UFUNCS[ufunc](*_operands(*inputs))
    return Complex(*result) if type(result) is tuple else result


def _power(z: Any, exponent: Any) -> Any:
    if type(exponent) not in (int, float) or exponent not in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        raise TypeError("the exponent is not a small positive integer")
    squares = itertools.accumulate(range(int(exponent).bit_length() - 1), lambda x, _: x * x, initial=+z)
    return reduce(operator.mul, (x for bit, x in enumerate(squares) if int(exponent) >> bit & 1))


# ---- Functions


def _by_name(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Our versions take no `out`, so this raises if that is among the arguments."""
    return inspect.signature(FUNCTIONS[function]).bind(*args, **kwargs).arguments | kwargs


def _linear(function: Any, a: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that acts on each part of its first argument alone."""
    dtype = np.dtype(kwargs.pop("dtype")) if kwargs.get("dtype") is not None else None
    given = _by_name(function, (a, *args), kwargs)
    if given.get("dtype") is not None or len(given.get("args", ())) > 1:
        raise TypeError("the dtype is given by position")
    has_more = len(given.get("arys", ())) > 1 or involves_complex((args, kwargs))
    if has_more or given.keys() & {"prepend", "append", "constant_values", "end_values", "initial"}:
        raise TypeError("an argument would be added to both parts")
    if given.get("mode") in ("maximum", "minimum", "median"):
        raise TypeError("it orders the numbers")
    if function in _JOINING:
        parts = _operands(*a, dtype=dtype or _array_dtype(*a))
        return Complex(function(parts[::2], *args, **kwargs), function(parts[1::2], *args, **kwargs))
    return paired(
        *(function(part, *args, **kwargs) for part in split(trace_among(a, args), a, dtype or _common_dtype(a)))
    )


def _multilinear(function: Any, count: int | None, /, *args: Any, **kwargs: Any) -> Any:
    """A product of sums is the sum of a product for each choice of parts, times i for each imaginary one."""
    if function in FUNCTIONS and _by_name(function, args, kwargs).get("dtype") is not None:
        raise TypeError("the dtype is not that of the parts")
    equation, args = (args[:1], args[1:]) if count is None else ((), args)
    if not all(isinstance(text, str) for text in equation):
        raise TypeError("the subscripts are not a string")
    factors, rest = args[:count], args[len(args[:count]) :]
    trace, dtype = trace_among(factors), _array_dtype(*factors)
    choices = [list(enumerate(split(trace, x, dtype)))[: 1 + _is_complex(x)] for x in factors]
    sums: list[Any] = [None, None]
    for choice in itertools.product(*choices):
        sign, side = divmod(sum(power for power, _ in choice) % 4, 2)
        term = function(*equation, *(part for _, part in choice), *rest, **kwargs)
        sums[side] = term if sums[side] is None else sums[side] - term if sign else sums[side] + term
    if len(factors) == 1:  # an einsum, which may give a view
        return Complex(*sums)
    return Complex(*(Tracer(part.traced, term.is_numpy_scalar) for part in sums))


def _matmul(a: Any, b: Any, /) -> Any:
    """A matrix that is interleaved already is read as it lies, against rows [c, d] and [-d, c] for each c + di."""
    if type(a) is not Complex or a.of_pairs is None or a.ndim < 2 or np.ndim(b) != 1 or _common_dtype(a, b) != a.dtype:
        return _multilinear(np.matmul, 2, a, b)
    c, d = split(a.traced.trace, b, a.dtype)
    rows: Any = Tracer(a.of_pairs.traced.apply("flatten", start_dim=-2))
    return Interleaved(np.stack([rows @ np.stack(pair, -1).ravel() for pair in ((c, -d), (d, c))], -1))


def _converted(function: Any, a: Any, /, dtype: Any = None, **kwargs: Any) -> Any:
    """For astype, array and asarray. The imaginary part of a real array needs a memory of its own."""
    dtype = _array_dtype(a) if dtype is None else np.dtype(dtype)
    parts = split(trace_among(a), a, dtype)
    if type(a) is not Complex and kwargs.get("copy") is False and function is not np.astype:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    order = _ORDER_ASKED_BY.get(function, str(kwargs.get("order")).upper())
    may_be_kept = order in ("C", "F") and not kwargs.get("copy", function is np.array)
    if may_be_kept and Complex(*parts).is_interleaved:  # no part is contiguous, but the pairs may be
        least_rank = kwargs.get("ndmin", function in _ORDER_ASKED_BY)
        if order == "C" and a.of_pairs is not None and a.ndim >= least_rank:
            return Interleaved(FUNCTIONS[function](a.of_pairs, **kwargs))
        views = (part.viewed(MaybeCopied(part.traced, ANY_ORDER, ORDERS[order])) for part in parts)
        return Complex(*(with_least_rank(least_rank, view) for view in views))
    return Complex(*(FUNCTIONS[function](part, part.dtype, **kwargs) for part in parts))


def _filled_like(fill: Any, a: Any, /, dtype: Any = None, *, shape: Any = None) -> Any:
    model, dtype = a.real, a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind != "c":
        return np.full_like(model, fill, dtype, shape=shape)
    parts = split(trace_among(a, fill), fill, dtype)
    return Complex(*(np.full_like(model, part, part.dtype, shape=shape) for part in parts))


def _where(condition: Any, x: Any, y: Any, /) -> Any:
    trace, dtype = trace_among(condition, x, y), _common_dtype(x, y)
    if not (_is_complex(x) or _is_complex(y)) or _is_complex(condition):
        return np.where(condition != 0, x, y)
    (a, b), (c, d) = split(trace, x, dtype), split(trace, y, dtype)
    return Complex(np.where(condition, a, c), np.where(condition, b, d))


_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
_TESTING = (np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.any, np.all)


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    """By squares, as in NumPy: `abs` would hide a NaN that lies beside an infinity."""
    return np.linalg.norm(np.sqrt(x.real * x.real + x.imag * x.imag), axis=axis, keepdims=keepdims)


_LINEAR = """reshape ravel squeeze expand_dims atleast_1d atleast_2d atleast_3d transpose swapaxes moveaxis
    matrix_transpose broadcast_to flip flipud fliplr rot90 split array_split hsplit vsplit copy roll tile repeat pad
    tril triu take take_along_axis unstack diag diagonal trace sum mean cumsum diff"""

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{ufunc: partial(_elementwise, ufunc) for ufunc in _UFUNCS},
    **{f: partial(_linear, f) for f in (*_JOINING, *(getattr(np, name) for name in _LINEAR.split()))},
    **{f: partial(_linear, f) for f in (np.fft.fftshift, np.fft.ifftshift)},
    **{f: partial(_multilinear, f, 2) for f in (np.dot, np.outer, np.inner, np.tensordot, np.kron)},
    **{f: partial(_converted, f) for f in (np.astype, np.array, np.asarray, np.asanyarray, *_ORDER_ASKED_BY)},
    **{f: partial(_filled_like, fill) for f, fill in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1))},
    **{f: partial(lambda f, z, *args, **kwargs: f(z.real, *args, **kwargs), f) for f in (np.shape, np.ndim, np.size)},
    np.full_like: lambda a, fill_value, *args, **kwargs: _filled_like(fill_value, a, *args, **kwargs),
    np.einsum: partial(_multilinear, np.einsum, None),
    **{f: partial(lambda f, z, *args, **kwargs: f(z != 0, *args, **kwargs), f) for f in _TESTING},
    np.matmul: _matmul,
    np.power: _power,
    np.where: _where,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.angle: lambda z, deg=False: np.degrees(np.angle(z)) if deg else np.arctan2(z.imag, z.real),
    np.vdot: lambda a, b, /: np.conj(np.ravel(a)) @ np.ravel(b),
    np.linalg.norm: _norm,
    np.iscomplexobj: lambda x: True,
    np.isrealobj: lambda x: False,
    np.isscalar: lambda element: element.is_numpy_scalar,
    np.result_type: lambda *things: np.result_type(*(_dtype_of(x) if isinstance(x, StandIn) else x for x in things)),
}


def involves_complex(things: Any) -> bool:
    def is_complex(leaf: Any) -> bool:
        if isinstance(leaf, StandIn):  # asking a float for its dtype would pin it
            return type(leaf) is Complex
        if type(leaf) is type:
            return issubclass(leaf, complex | np.complexfloating)
        if type(leaf) is str:
            return leaf in ("complex", "complex64", "complex128", "c8", "c16")
        return isinstance(leaf, complex) or getattr(getattr(leaf, "dtype", leaf), "kind", None) == "c"

    return any(map(is_complex, leaves_of(things)))


def call_on_parts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Raises if it is not one that we compile."""
    others = {name: thing for name, thing in kwargs.items() if name != "out"}
    (target,) = leaves_of(kwargs.get("out"))
    if target is not None and not (isinstance(function, np.ufunc) and type(target) is Complex):
        raise TypeError("NumPy has its own rules for this out")
    is_real = target is not None and not involves_complex((args, others))  # and only then cast
    result = (function if is_real else _FUNCTIONS[function])(*args, **others)
    if target is None:
        return result
    if result.ndim > target.ndim:
        raise ValueError(f"the output has rank {result.ndim}, but its target has rank {target.ndim}")
    target[...] = result
    return target

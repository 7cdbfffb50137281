"""NumPy's elementwise functions that are not ufuncs."""

from typing import Any

import numpy as np

from .._stand_ins.tracer import FUNCTIONS, Tracer, operand_of, trace_among, value_of
from .._values.ufuncs import cast, common_dtype
from .common import as_tracers, traces
from .creation import copy_of


@traces(np.where)
def _where(condition: Any, /, *sides: Any) -> Any:
    if not sides:
        return np.nonzero(condition)
    trace, (x, y) = trace_among(condition, sides), sides
    choices = operand_of(trace, x), operand_of(trace, y)
    dtype = common_dtype(*choices)
    # NumPy has its own way with a Python int that the dtype cannot hold.
    values = [
        trace.constant(np.where(True, x, dtype.type(0))) if type(x) is int else cast(trace, x, dtype) for x in choices
    ]
    return Tracer(value_of(trace, condition).astype(bool).apply("where", *values))


@traces(np.clip)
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


@traces(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return +a
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (np.rint(a / scale) * scale).astype(a.dtype)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@traces(np.nan_to_num)
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if copy is False and x.is_numpy_scalar:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    result = copy_of(x) if copy or x.is_numpy_scalar else x
    if x.dtype.kind not in "biu":
        largest = np.finfo(x.dtype).max
        fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        for mask, fill in zip((np.isnan(x), x == np.inf, x == -np.inf), fills, strict=True):
            result[mask] = fill
    return result if result.ndim else result[()]


FUNCTIONS[np.real] = lambda val: val
FUNCTIONS[np.imag] = lambda val: np.zeros_like(val)[()] if val.is_numpy_scalar else np.zeros_like(val)


@traces(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choices = [*choicelist, default]
    masks = as_tracers(*condlist, *choices)[: len(condlist)]
    if not masks or any(mask.dtype != bool for mask in masks):
        raise TypeError("the conditions are not arrays of bools")
    dtype = np.result_type(*(np.asarray(x) if isinstance(x, list) else x for x in choices))
    *values, chosen = (x.astype(dtype) for x in as_tracers(masks[0], *choices)[1:])
    for mask, value in reversed(list(zip(masks, values, strict=True))):
        chosen = np.where(mask, value, chosen)
    return chosen


@traces(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = (x if isinstance(x, int | float) else as_tracers(x, a, b, rtol, atol)[0] for x in (a, b))
    b = b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@traces(np.sinc)
def _sinc(x: Any) -> Any:
    y = np.pi * x
    y = np.where(y != 0, y, np.finfo(y.dtype).eps)
    return np.sin(y) / y


FUNCTIONS[np.isposinf] = lambda x: np.isinf(x) & ~np.signbit(x)
FUNCTIONS[np.isneginf] = lambda x: np.isinf(x) & np.signbit(x)
FUNCTIONS[np.fix] = lambda x: np.trunc(x)
FUNCTIONS[np.angle] = lambda z, deg=False: np.arctan2(0, z) * (180 / np.pi) if deg else np.arctan2(0, z)

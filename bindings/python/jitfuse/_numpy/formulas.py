"""The ufuncs that no single op computes, written in those that one does."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._stand_ins.tracer import Tracer
from .._values.ufuncs import FORMULAS
from .common import traces


def _formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """It gets tracers that have the dtypes of NumPy's loop. The ufunc has its name."""
    FORMULAS[function.__name__[1:]] = lambda *values: function(*map(Tracer, values)).traced
    return function


@_formula
def _cbrt(x: Any) -> Any:
    size = np.abs(x).astype(np.promote_types(x.dtype, np.float32))
    root = np.exp2(np.log2(size) * (1 / 3))
    root = root - (root - size / (root * root)) / 3  # Newton's step makes up for the logarithm's rounding
    return np.where((x == 0) | np.isinf(x), x, np.copysign(root.astype(x.dtype), x))


@_formula
def _logaddexp2(x: Any, y: Any) -> Any:
    larger = np.maximum(x, y)
    return np.where(x == y, larger + 1, larger + np.log1p(np.exp2(-np.abs(x - y))) * math.log2(math.e))


def _power_of_two(exponent: Any) -> Any:
    return ((exponent + 1023) << 52).view(np.float64)


@_formula
def _ldexp(x: Any, exponent: Any) -> Any:
    """In three factors, of which only the last may round: a step down stays 53 bits above the subnormals."""
    y, left = x.astype(np.float64), np.clip(exponent.astype(np.int64), -2960, 3069)
    for _ in range(2):
        step = np.where(left > 1023, 1023, np.where(left < -1022, 53 - 1022, 0))
        y, left = y * _power_of_two(step), left - step
    return (y * _power_of_two(left)).astype(x.dtype)


@_formula
def _spacing(x: Any) -> Any:
    away = np.inf if x.dtype == np.float16 else np.where(x < 0, -np.inf, np.inf).astype(x.dtype)  # as NumPy has it
    return np.where(np.isinf(x), np.nan, np.nextafter(x, away) - x)


@_formula
def _bitwise_count(x: Any) -> Any:
    bits = np.abs(x).view(f"u{x.dtype.itemsize}").astype(np.uint64)
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return ((((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56).astype(np.uint8)


def _times_log(x: Any, y: Any, log: Any, root: int) -> Any:
    """Where x is 0 so is the result. The log is left out only if it is not finite, since it is also the slope in x."""
    is_zero = (x == 0) & ~np.isnan(y)
    product = x * log(np.where(is_zero & ((y <= root - 1) | np.isinf(y)), root, y))
    return np.where(is_zero, product + 0, product)  # which is never -0.0


@_formula
def _xlogy(x: Any, y: Any) -> Any:
    return _times_log(x, y, np.log, 1)


@_formula
def _xlog1py(x: Any, y: Any) -> Any:
    return _times_log(x, y, np.log1p, 0)


@_formula
def _logit(p: Any) -> Any:
    centred = 2 * (p - 0.5)  # near a half, the quotient is too close to 1 for its logarithm
    return np.where((p < 0.3) | (p > 0.65), np.log(p / (1 - p)), np.log1p(centred) - np.log1p(-centred))


def _as_float(x: Any) -> Any:
    return x.astype(np.modf(np.ones(1, x.dtype))[0].dtype)


@traces((np.modf, "__call__"))
def _modf(x: Any, /) -> Any:
    x = _as_float(x)
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@traces((np.frexp, "__call__"))
def _frexp(x: Any, /) -> Any:
    x = _as_float(x)
    wide = x.astype(np.float64)
    is_tiny = np.abs(wide) < 2.0**-1000
    bits = np.where(is_tiny, wide * 2.0**100, wide).view(np.int64)
    exponent = ((bits >> 52) & 0x7FF) - np.where(is_tiny, 1122, 1022)
    fraction = np.ldexp(wide, -exponent).astype(x.dtype)  # exact, and unlike a change of bits it has a gradient
    is_ordinary = np.isfinite(x) & (x != 0)
    return np.where(is_ordinary, fraction, x)[()], np.where(is_ordinary, exponent, 0).astype(np.int32)[()]

"""What the traced versions of NumPy's functions share."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._stand_ins.tracer import FUNCTIONS, Integer, Tracer, trace_among, value_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


def traces(*keys: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(keys, function))
        return function

    return register


def as_ints(sizes: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, sizes)) if np.iterable(sizes) else (operator.index(sizes),)


def axes_of(a: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def as_tracers(*things: Any) -> list[Any]:
    """As np.asarray would convert them."""
    trace = trace_among(things)
    return [x if isinstance(x, Tracer) and type(x) is not Integer else Tracer(value_of(trace, x)) for x in things]


def promotes_as(thing: Any) -> Any:
    """What stands for it in np.result_type."""
    return thing.as_sample() if type(thing) is Integer else thing.dtype if isinstance(thing, Tracer) else thing


def dtype_sample(a: Tracer) -> Any:
    """An ordinary array on which NumPy can show a result's dtype."""
    return np.ones(1, a.dtype)


def iota(like: Tracer, count: int) -> Any:
    """np.arange(count), computed where it is used."""
    return Tracer(like.traced.trace.apply("iota", shape=(count,)))


def raise_if(mask: Any) -> None:
    """Where any of it is true, NumPy raises."""
    mask.traced.trace.raise_if_any(mask.traced)

"""jitfuse.grad and jitfuse.value_and_grad.

Each wraps a function in one that traces it and adds a `gradient` operator. The wrapper is jitted, so inside another
trace it becomes a part of that one, which is all that nesting and gradients of gradients need.
"""

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from . import _native
from ._calls.compiled import spell_options
from ._calls.nesting import flatten, leaves_of, map_leaves, rebuild
from ._jit import Jitted
from ._recording.attempts import leaf_names
from ._stand_ins.complex import Complex
from ._stand_ins.numbers import Number
from ._stand_ins.tracer import StandIn, Tracer, value_of
from ._values.trace import Trace, Value, current_trace

_NUMBERS = (StandIn, np.ndarray, np.generic, int, float, complex)


def _is_float(value: Value) -> bool:
    return value.dtype.kind not in "biuc"  # bfloat16 has no kind of its own


def _positions(argnums: Any, count: int) -> list[int]:
    numbers = argnums if type(argnums) is tuple else (argnums,)
    for number in numbers:
        if not -count <= number < count:
            raise TypeError(f"argnums names argument {number}, but {count} were given by position")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")
    return positions


def _variable(trace: Trace, name: str, leaf: Any) -> Tracer | None:
    """A value of its own, apart from any other argument or captured array that happens to be the same one.

    A float becomes a traced scalar too: code that read its value, as math.sin does, would lose the gradient.
    """
    if leaf is None:
        return None
    value = value_of(trace, leaf) if isinstance(leaf, _NUMBERS) and not isinstance(leaf, complex) else None
    if value is None or not _is_float(value):
        kind = value.dtype if value else type(leaf).__name__
        raise TypeError(f"a gradient is taken with respect to real floats, but the argument {name} is of type {kind}")
    return Tracer(value.apply("identity"), is_numpy_scalar=not isinstance(leaf, np.ndarray))


def _scalar(trace: Trace, result: Any) -> Value:
    if not isinstance(result, _NUMBERS):
        hint = "; to return more, set has_aux=True" if isinstance(result, tuple | list) else ""
        raise TypeError(f"a gradient needs a function that returns one float, not a {type(result).__name__}{hint}")
    value = value_of(trace, result)
    if value.ndim:
        raise TypeError(f"a gradient needs a function that returns a scalar, but the result has shape {value.shape}")
    if not _is_float(value):
        raise TypeError(
            f"a gradient needs a function that returns a real float, but the result is of type {value.dtype}"
        )
    return value


def _emit_gradient(graph: "_native.Graph", operands: list[int]) -> int:
    return _native.graph_gradient(graph, operands[-1], operands[:-1])


def _record_gradient(trace: Trace, operands: list[Value]) -> list[Value]:
    """From the variables and y to their gradients, and y as it is computed on the way."""
    first = trace.record(_emit_gradient, operands, operands[0].dtype, operands[0].shape)
    return [trace.record(i, [first], like.dtype, like.shape) for i, like in enumerate(operands)]


def _trace_gradient(function: Callable[..., Any], argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Returns the scalar, what else the function returns, and the gradients."""
    trace = current_trace.get()
    if trace is None:  # the program met elements that NumPy raises on, and NumPy is to show at which line
        function(*args, **kwargs)
        raise ValueError(
            "there is no gradient for these elements, which need plain NumPy: a matrix is singular, a slice from data "
            "is clipped, a table is not sorted, or the function caught an error"
        )
    positions, arguments = _positions(argnums, len(args)), list(args)
    names = [leaf_names(function, (*[()] * position, args[position]), {}) for position in positions]
    leaves, structure = flatten(tuple(args[position] for position in positions))
    given = [_variable(trace, name, leaf) for name, leaf in zip(leaves_of(names), leaves, strict=True)]
    variables = [(tracer, tracer.traced) for tracer in given if tracer is not None]
    for position, argument in zip(positions, rebuild(structure, given), strict=True):
        arguments[position] = argument

    trace.gradients += 1
    try:
        result = function(*arguments, **kwargs)
    finally:
        trace.gradients -= 1
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with has_aux=True, the function must return a pair: the scalar, and anything else")
    if any(tracer.traced is not value for tracer, value in variables):
        raise trace.refuse("a function cannot write to an argument that it is differentiated in; write to a copy")
    y = _scalar(trace, result[0] if has_aux else result)
    *slopes, y = _record_gradient(trace, [*(value for _, value in variables), y]) if variables else [y]

    found = (Tracer(slope, is_numpy_scalar=x.is_numpy_scalar) for slope, (x, _) in zip(slopes, variables, strict=True))
    gradients = rebuild(structure, (None if tracer is None else next(found) for tracer in given))
    return Tracer.of_result(y), result[1] if has_aux else None, gradients if type(argnums) is tuple else gradients[0]


def _differentiated(function: Callable[..., Any], argnums: Any, has_aux: bool, has_value: bool) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"a gradient is taken of a function, not of {type(function).__name__}")
    argnums = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)

    @wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        y, aux, gradients = _trace_gradient(function, argnums, has_aux, *args, **kwargs)
        if has_value:
            return ((y, aux) if has_aux else y), gradients
        return (gradients, aux) if has_aux else gradients

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> Jitted:
    """Compiles the gradient of a NumPy function that returns one float.

    `argnums` names the argument to differentiate in, or several, which gives a tuple of gradients. Each gradient is
    nested as its argument is. With `has_aux` the function returns (float, anything), and this one (gradient, anything).
    The options are those of jit.
    """
    return Jitted(_differentiated(function, argnums, has_aux, has_value=False), spell_options(options))


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> Jitted:
    """As grad, but gives (what the function returns, gradient)."""
    return Jitted(_differentiated(function, argnums, has_aux, has_value=True), spell_options(options))


def stop_gradient(thing: Any) -> Any:
    """The same arrays, nested in the same way, which count as constants in a gradient. They are copies if traced."""

    def stopped(leaf: Any) -> Any:
        if type(leaf) is Complex:
            return Complex(stopped(leaf.real), stopped(leaf.imag))
        if type(leaf) is Number and leaf.varies:  # it may have been taken from an array
            return Number(leaf.traced.apply("stop_gradient"), leaf.now, varies=leaf.varies)
        if not isinstance(leaf, StandIn) or isinstance(leaf, Number):
            return leaf
        return Tracer(leaf.traced.apply("stop_gradient"), is_numpy_scalar=not isinstance(leaf, np.ndarray))

    return map_leaves(stopped, thing)

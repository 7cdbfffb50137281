"""jitfuse.evaluate: an array expression given as text, as in numexpr."""

import inspect
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from . import _native
from ._calls.arrays import Array, as_input, as_output
from ._calls.compiled import Compiled, ProcessLock, Variant, array_guard, bind, is_ours, spell_options
from ._numexpr import Formula
from ._values.trace import Trace


class Expression(Compiled):
    """An expression to call with its variables, by name or in the order of `names`."""

    def __init__(self, text: str, /, **options: Any) -> None:
        if not isinstance(text, str):
            raise TypeError(f"an expression is a string, not {type(text).__name__}")
        self.text, self._formula, self._options = text, Formula(text), options
        self.names = self._formula.names
        self._has_own_out = "out" in self.names

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        things = bind("the expression", self.names, args, kwargs)
        arrays = tuple(as_input(thing, f"the variable {name}") for name, thing in zip(self.names, things, strict=True))
        if variant := self._find(None, arrays):
            return variant, arrays
        with self._compiling():  # by now, another thread may have made it
            return self._find(None, arrays) or self._compile(arrays), arrays

    def _compile(self, arrays: tuple[Array, ...]) -> Variant:
        trace = Trace()
        inputs = [trace.input(self.names[i], i, array.dtype, array.shape) for i, array in enumerate(arrays)]
        with np.errstate(all="ignore"):  # as in numexpr
            trace.output("result", self._formula.record(trace, inputs))
        program = _native.compile_graph(trace.build(), spell_options(self._options))
        variant = self._latest = Variant(None, tuple(map(array_guard, arrays)), program)
        self._keep(variant)
        return variant

    def __repr__(self) -> str:
        return f"jitfuse.Expression({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.text, self._options)


_parse, _parsing = lru_cache(maxsize=256)(Expression), ProcessLock()


@lru_cache(maxsize=256)
def _expression(text: str, /, **options: Any) -> Expression:
    """Threads that miss this cache at once all get here, and share one expression through the other."""
    with _parsing():
        return _parse(text, **options)


def _restore(text: str, options: dict[str, Any]) -> Expression:
    return _expression(text, **options)


def evaluate(
    ex: str,
    local_dict: Mapping[str, Any] | None = None,
    global_dict: Mapping[str, Any] | None = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Evaluates an expression such as "a*b + sin(c)", with numexpr's functions and promotion rules.

    Variables come from local_dict and then global_dict, which by default are the caller's own. Further keywords are the
    library's options, such as threads=1.
    """
    expression, frame = _expression(ex, **options), sys._getframe(1)
    near = frame.f_locals if local_dict is None else local_dict
    far = frame.f_globals if global_dict is None else global_dict
    arguments = []
    for name in expression.names:
        thing = near[name] if name in near else far[name]
        arguments.append(np.asarray(thing) if type(thing) in (int, float) else thing)
    if local_dict is None and type(near) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        near.clear()  # before Python 3.13 it is a snapshot, which would keep the caller's arrays alive
    if out is None:
        return expression(*arguments)
    try:
        return expression(*arguments, out=out)
    except (TypeError, ValueError) as error:  # numexpr also casts and broadcasts to `out`; any other comes again
        if not is_ours(error):
            raise
        np.copyto(as_output(out), expression(*arguments), casting="same_kind")
        return out

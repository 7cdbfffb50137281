"""Computes the expressions that stand for sizes and scalars, on numbers or on FX proxies."""

from collections.abc import Mapping
from typing import Any

from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ._builder import is_symbolic


def evaluate(expression: Any, symbols: Mapping[Any, Any]) -> Any:
    if not is_symbolic(expression):
        return expression
    return sympy_interp(PythonReferenceAnalysis, {s: symbols[s] for s in expression.free_symbols}, expression)

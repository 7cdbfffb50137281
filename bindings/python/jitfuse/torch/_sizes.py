"""Computes the expressions that stand for sizes and scalars."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._sympy.printers import PythonPrinter


def as_function(expression: Any) -> tuple[Callable[..., Any], list[Any]]:
    """A function that computes it, and the symbols that the function takes."""
    symbols = sorted(expression.free_symbols, key=str)
    source = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}"
    function = eval(source, {"math": math, "torch": torch, "__name__": __name__})
    function.__name__ = function.__qualname__ = "size"  # FX cannot call a lambda
    return function, symbols

"""Compiles NumPy functions, array expressions and ONNX models to fused CPU kernels."""

# NumPy goes first: otherwise LLVM may load an older libstdc++ than the one that the other packages here need.
import numpy  # noqa: F401

from . import _native
from ._compiled import Compiled, counter
from ._program import Port, Program, load

__all__ = ["Compiled", "Port", "Program", "counter", "load"]
__version__ = _native.version

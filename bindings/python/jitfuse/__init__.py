"""Compiles NumPy functions, array expressions and ONNX models to fused CPU kernels."""

# NumPy goes first: otherwise LLVM may load an older libstdc++ than the one that the other packages here need.
import numpy  # noqa: F401

from . import _native, _numpy  # noqa: F401 (_numpy teaches tracers NumPy)
from ._calls.compiled import Compiled, counter
from ._control.explicit import cond, while_loop
from ._evaluate import Expression, evaluate
from ._gradients import grad, stop_gradient, value_and_grad
from ._installed import install_prefix, onnxruntime_options
from ._jit import Jitted, jit
from ._program import Port, Program, load
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "Compiled",
    "ExecutionMode",
    "Expression",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Jitted",
    "NodeArg",
    "Port",
    "Program",
    "SessionOptions",
    "cond",
    "counter",
    "evaluate",
    "get_available_providers",
    "get_device",
    "grad",
    "install_prefix",
    "jit",
    "load",
    "onnxruntime_options",
    "set_default_logger_severity",
    "stop_gradient",
    "value_and_grad",
    "while_loop",
]
__version__ = _native.version

"""ONNX Runtime's CPU provider, with every graph optimization, and inputs and outputs bound once."""

from pathlib import Path
from typing import Any

import onnxruntime

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import Array


def version() -> str:
    return str(onnxruntime.__version__)


def session_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def open_session(model: Path | bytes, threads: int) -> Any:
    return onnxruntime.InferenceSession(model, session_options(threads), providers=["CPUExecutionProvider"])


def prepare(case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings) -> Call:
    return bound_call(open_session(case.onnx, settings.threads), inputs, outputs)


def bound_call(session: Any, inputs: dict[str, Array], outputs: tuple[Array, ...]) -> Call:
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(output.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def call() -> tuple[Array, ...]:
        session.run_with_iobinding(binding)
        return outputs

    return call

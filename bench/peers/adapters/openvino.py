"""OpenVINO's CPU device, held to f32 and set for latency, with fixed shapes and with inputs and outputs bound once."""

import importlib
import sys
from pathlib import Path
from typing import Any

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import Array

# Importing OpenVINO's model converter sends a usage report over the network. The package does without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def open_request(model: Path, threads: int, shapes: dict[str, list[int]] | None = None) -> Any:
    """By default OpenVINO computes in bf16 or f16 where the CPU can, and may quantize activations."""
    core = openvino.Core()
    graph = core.read_model(model)
    if shapes:
        graph.reshape(shapes)
    properties = {
        "EXECUTION_MODE_HINT": "ACCURACY",
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it would drop a thread when two of the allowed CPUs share a core
    }
    return core.compile_model(graph, "CPU", properties).create_infer_request()


def prepare(case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings) -> Call:
    request = open_request(case.onnx, settings.threads, {name: list(array.shape) for name, array in inputs.items()})
    for name, array in inputs.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    for index, array in enumerate(outputs):
        request.set_output_tensor(index, openvino.Tensor(array, shared_memory=True))

    def call() -> tuple[Array, ...]:
        request.infer(share_outputs=True)
        return outputs

    return call

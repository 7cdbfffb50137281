"""Prints, as JSON, what a fresh process pays to load a model and to meet new lengths.

python -m bench.models.startup jitfuse|onnxruntime MODEL.onnx INPUTS.npz
"""

import importlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

FIRST_LENGTH = 16
USUAL_LENGTHS = (5, 33, 128)
NEW_LENGTHS = range(17, 32)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_bytes() -> int:
    """Unlike getrusage's figure, this one does not inherit the parent's peak."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(peer: str, model: Path, inputs: dict[str, Any]) -> dict[str, float]:
    module = importlib.import_module("jitfuse" if peer == "jitfuse" else "bench.peers.adapters.onnxruntime")
    start = time.perf_counter()
    loaded = module.load(model, threads=1) if peer == "jitfuse" else module.open_session(model, threads=1)

    def run(length: int) -> Any:
        cut = {name: array[:, :length] for name, array in inputs.items()}
        return loaded(**cut) if peer == "jitfuse" else loaded.run(None, cut)

    run(FIRST_LENGTH)
    figures = {"first_result": time.perf_counter() - start}
    for length in USUAL_LENGTHS:
        run(length)
    figures["peak_bytes"] = peak_bytes()
    if peer == "jitfuse":
        figures["kernels"] = module.counter("kernels_compiled")
    calls = [partial(run, length) for length in NEW_LENGTHS]
    figures["new_length"] = statistics.median(seconds(call) - seconds(call) for call in calls)
    if peer == "jitfuse":
        figures["new_kernels"] = module.counter("kernels_compiled") - figures["kernels"]
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), dict(np.load(sys.argv[3])))))

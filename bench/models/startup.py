"""Prints, as JSON, what a fresh process pays to load a model and, for a model of tokens, to meet new lengths.

python -m bench.models.startup jitfuse|saved|mapped|onnxruntime|openvino MODEL.onnx INPUTS.npz [--lengths]

jitfuse leaves its program beside the inputs. `saved` loads that, and `mapped` does so with the option map_file.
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
FROM_FILE = ("saved", "mapped")


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_bytes() -> int:
    """Unlike getrusage's figure, this one does not inherit the parent's peak."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def load(peer: str, adapter: Any, model: Path, saved: Path) -> Any:
    """Something to call on a dict of inputs."""
    if peer == "onnxruntime":
        return partial(adapter.open_session(model, threads=1).run, None)
    if peer == "openvino":
        return partial(adapter.open_request(model, threads=1).infer)
    return adapter.jitfuse.load(saved if peer in FROM_FILE else model, threads=1, map_file=peer == "mapped")


def measure(peer: str, model: Path, inputs_file: Path, has_lengths: bool) -> dict[str, float]:
    inputs, saved = dict(np.load(inputs_file)), inputs_file.with_suffix(".jitfuse")
    is_ours = peer == "jitfuse" or peer in FROM_FILE
    adapter = importlib.import_module(f"bench.peers.adapters.{'jitfuse' if is_ours else peer}")
    start = time.perf_counter()
    loaded = load(peer, adapter, model, saved)

    def run(length: int) -> object:
        """Only tokens are cut: a cache has more axes."""
        return loaded({name: x[:, :length] if has_lengths and x.ndim == 2 else x for name, x in inputs.items()})

    run(FIRST_LENGTH)
    figures = {"first_result": time.perf_counter() - start}
    for length in USUAL_LENGTHS:
        run(length)
    figures["peak_bytes"] = peak_bytes()
    if is_ours:
        figures["kernels"] = adapter.jitfuse.counter("kernels_compiled")
    if has_lengths:
        calls = [partial(run, length) for length in NEW_LENGTHS]
        figures["new_length"] = statistics.median(seconds(call) - seconds(call) for call in calls)
        if is_ours:
            figures["new_kernels"] = adapter.jitfuse.counter("kernels_compiled") - figures["kernels"]
    if peer == "jitfuse":
        loaded.save(saved)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), "--lengths" in sys.argv[4:])))

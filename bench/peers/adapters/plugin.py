"""The same ONNX Runtime with jitfuse's plugin, which is looked for in $BUILD_DIR."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime

from bench.peers.adapters import Settings
from bench.peers.adapters.onnxruntime import bound_call, session_options
from bench.peers.adapters.onnxruntime import version as version
from bench.peers.case import Call, Case
from bench.peers.source import Array

PROVIDER = "JitfuseExecutionProvider"
LIBRARY = Path(os.environ.get("BUILD_DIR", "build")).resolve() / "libjitfuse_onnxruntime.so"


@cache
def devices() -> list[Any]:
    onnxruntime.register_execution_provider_library("jitfuse", str(LIBRARY))
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def open_session(model: Path | bytes, options: Any, **provider_options: str) -> Any:
    options.add_provider_for_devices(devices(), provider_options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def run_and_count(model: Path | bytes, inputs: Mapping[str, Array], threads: int = 1) -> tuple[Any, Counter[str]]:
    """The outputs, and the nodes that ONNX Runtime's profiler saw run, by op. Each of our regions is a "jitfuse"."""
    with tempfile.TemporaryDirectory() as folder:
        options = session_options(threads)
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = open_session(model, options)
        outputs = session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event["args"]]
    return outputs, Counter("jitfuse" if node["provider"] == PROVIDER else node["op_name"] for node in nodes)


def prepare(case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings) -> Call:
    return bound_call(open_session(case.onnx, session_options(settings.threads)), inputs, outputs)

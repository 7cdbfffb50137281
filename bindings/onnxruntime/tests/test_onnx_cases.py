"""ONNX's own node cases: with the plugin, ONNX Runtime still passes each one that it passes alone."""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.peers.adapters import onnxruntime as stock
from bench.peers.adapters.plugin import run_and_count
from bench.peers.race import ROOT

CASES = Path(os.environ["BUILD_DIR"]) / "onnx-cases"
EXCEPTIONS = {line.split()[0] for line in (ROOT / "test/onnx_exceptions.txt").read_text().splitlines()}


def tensors(folder, kind, count):
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")) for i in range(count)]


def assert_right(outputs, expected):
    for output, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype.kind == "f":
            rtol = max(1e-3, 2 * np.finfo(wanted.dtype).eps)
            np.testing.assert_allclose(output, wanted, rtol=rtol, atol=1e-7, strict=True)
        else:
            np.testing.assert_array_equal(output, wanted, strict=True)


def cases_that_stock_passes():
    for path in sorted(CASES.glob("*/model.onnx")):
        if path.parent.name in EXCEPTIONS:
            continue
        graph = onnx.load(path).graph
        if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
            continue
        names = [value.name for value in graph.input]
        inputs = dict(zip(names, tensors(path.parent, "input", len(names)), strict=True))
        expected = tensors(path.parent, "output", len(graph.output))
        try:
            assert_right(stock.open_session(path, 1).run(None, inputs), expected)
        except Exception:  # it lacks a kernel, an opset or a dtype, or is wrong
            continue
        yield path, inputs, expected


def test_onnx_node_cases():
    failures, claimed = [], 0
    for path, inputs, expected in cases_that_stock_passes():
        try:
            outputs, nodes = run_and_count(path, inputs)
            assert_right(outputs, expected)
            claimed += "jitfuse" in nodes
        except Exception as error:
            failures.append(f"{path.parent.name}: {error}")
    assert not failures, "\n".join(failures)
    assert claimed >= 900

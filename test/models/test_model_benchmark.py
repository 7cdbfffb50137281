"""What the model benchmark makes of a file that it has never seen: its inputs, and the work of each step."""

import numpy as np
import onnx
import pytest

from bench.models import layers, report
from bench.models.model import Model

TEXT = """
<ir_version: 9, opset_import: ["": 18]>
net (float[N, T, 48] x, int32[N] picks) => (float[N, T, 80] y, float[N, 80] rows) {
    y = MatMul(x, w)
    rows = Gather(table, picks)
}
"""


@pytest.fixture
def path(tmp_path):
    model, random = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in {"w": (48, 80), "table": (500, 80)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random(shape, np.float32), name))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, (48, 80)))
    onnx.save(model, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_inputs_follow_the_file(path):
    inputs = Model(path, {}).inputs(3, 7)
    assert {name: (x.dtype, x.shape) for name, x in inputs.items()} == {
        "x": (np.float32, (3, 7, 48)),
        "picks": (np.int32, (3,)),
    }
    shapes = [shape for shape, _ in Model(path, {"T": 5}).distinct_inputs([(1, 7), (1, 9), (2, 9)])]
    assert shapes == ["1x5x48", "2x5x48"]


def test_each_step_has_its_own_work(path, monkeypatch):
    monkeypatch.setattr(layers, "SECONDS", 0)
    steps = layers.time_steps(path, Model(path, {}).inputs(3, 7))
    [product] = [step for step in steps if step["multiply_adds"]]
    [gather] = [step for step in steps if "Gather" in step["name"]]
    assert "MatMul" in product["name"]
    assert (product["multiply_adds"], product["reads"], product["writes"]) == (21 * 48 * 80, 21 * 48 * 4, 21 * 80 * 4)
    assert product["weights"] >= 48 * 80 * 4
    assert (gather["weights"], gather["writes"]) == (3 * 80 * 4, 3 * 80 * 4)


def test_the_speedup_is_over_the_faster_peer():
    seconds = {
        "a": {"jitfuse": 1, "onnxruntime": 9, "openvino": 8},
        "b": {"jitfuse": 2, "onnxruntime": 1, "openvino": 3},
    }
    workloads = {
        name: {"takes_tokens": False, "peers": {peer: {"seconds": time} for peer, time in peers.items()}}
        for name, peers in seconds.items()
    }
    [line] = report.means({"threads": 1, "target": None, "workloads": workloads})
    assert "a geometric mean of 2.00x, and at least 0.50x" in line

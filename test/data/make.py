"""Writes the binary files of this folder with NumPy and ONNX, so that our readers are tested on others' output."""

from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent
COUNTING = np.arange(24).reshape(2, 3, 4)

MODELS = {
    "gate": """<ir_version: 9, opset_import: ["": 20]>
        gate (float[2, 3, 4] x, float[N] bias) => (float[2, 3, 4] y) <float half = {0.5}> {
            shifted = Add(x, bias)
            scaled = Mul(shifted, half)
            y = Relu(scaled)
        }""",
    "layers": """<ir_version: 10, opset_import: ["": 23]>
        layers (int64[B, S] ids, float[5, 4] table, float[4, 4] w, float[4] b) => (float[B, S, 4] y, int8[B, S, 4] q)
        <float step = {0.1}, int8 zero = {1}> {
            x = Gather(table, ids)
            n = LayerNormalization<axis = -1, epsilon = 0.001>(x, b, b)
            h = MatMul(n, w)
            a = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(h, h, x)
            g = Gelu<approximate = "tanh">(a)
            y = Softmax<axis = -1>(g)
            q = QuantizeLinear(y, step, zero)
        }""",
    "shapes": """<ir_version: 9, opset_import: ["": 18, "local": 1]>
        shapes (int32[N, 6] x) => (int32[?, ?] y, int32[?] total)
        <int64[1] zero = {0}, int64[2] tail = {2, 3}, int64[6] pads = {0, 1, 0, 0, 2, 1}, int64[1] nine = {9}> {
            sizes = Shape(x)
            rows = Gather(sizes, zero)
            shape = Concat<axis = 0>(rows, tail)
            cube = Reshape(x, shape)
            padded = Pad<mode = "edge">(cube, pads)
            turned = Transpose<perm = [2, 0, 1]>(padded)
            cut = Slice(turned, zero, nine, zero)
            left, right = Split<axis = 0, num_outputs = 2>(cut)
            mixed = local.mix<axis = 2>(left, right)
            y = Flatten(mixed)
            total = ReduceSum<keepdims = 0>(y, zero)
        }
        <domain: "local", opset_import: ["": 18]>
        mix <axis> (a, b) => (c) {
            below = Less(a, b)
            least = Where(below, a, b)
            c = Concat<axis: int = @axis>(least, b)
        }""",
    "recursive": """<ir_version: 9, opset_import: ["": 18, "local": 1]>
        recursive (float[4] x) => (float[4] y) { y = local.again(x) }
        <domain: "local", opset_import: ["local": 1]> again (a) => (b) { b = local.again(a) }""",
    "doubling": """<ir_version: 9, opset_import: ["": 18, "local": 1]>
        doubling (float[4] x) => (float[4] y) { y = local.f20(x) }
        <domain: "local", opset_import: ["": 18]> f0 (a) => (b) { b = Neg(a) }"""
    + "".join(
        f'<domain: "local", opset_import: ["local": 1]> f{i + 1} (a) => (c) {{ b = local.f{i}(a) c = local.f{i}(b) }}'
        for i in range(20)
    ),
    "unsupported": """<ir_version: 9, opset_import: ["": 20]>
        unsupported (float[1, 1, 4, 4] x) => (float[1, 1, 1, 1] y) {
            a = DeformConv(x, x, x)
            b = DeformConv(a, a, a)
            y = Det(b)
        }""",
}


def save_arrays() -> None:
    floats = COUNTING.astype("<f4")
    arrays = {name: COUNTING.astype(name) for name in ("bool", "int8", "uint16", "int64", "float16", "float32")}
    arrays |= {
        "fortran": np.asfortranarray(floats),
        "big_endian": floats.astype(">f4"),
        "fortran_big_endian": np.asfortranarray(COUNTING.astype(">f8")),
        "scalar": np.float64(2.5),
        "empty": np.zeros((0, 3), "f4"),
        "bias": np.array([-4, 0, 1, -30], "f4"),
        "gate_y": np.maximum((floats + np.array([-4, 0, 1, -30], "f4")) / 2, 0),
        "complex": np.zeros(2, "c8"),
        "structured": np.zeros(2, [("shape", "f4")]),
    }
    for name, array in arrays.items():
        np.save(HERE / f"{name}.npy", array)
    for version in (2, 3):
        with open(HERE / f"version_{version}.npy", "wb") as file:
            np.lib.format.write_array(file, floats, (version, 0))
    onnx.save_tensor(onnx.numpy_helper.from_array(floats, "x"), HERE / "float32.pb")


def save_models() -> None:
    for name, text in MODELS.items():
        onnx.save(onnx.parser.parse_model(text), HERE / f"{name}.onnx")
    model = onnx.parser.parse_model(MODELS["gate"])
    model.graph.name = 'my "model"'
    add, multiply, relu = model.graph.node
    add.input[0] = model.graph.input[0].name = 'in "quotes"'
    add.output[0] = multiply.input[0] = "/layer.0/Add\\output:0"
    multiply.output[0] = relu.input[0] = "two\nlines"
    relu.output[0] = model.graph.output[0].name = "größe & <b>"
    onnx.save(model, HERE / "odd_names.onnx")


save_arrays()
save_models()

"""One product with 4-bit weights: the manual's Q4_0 against MatMulNBits on the same codes and scales."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import jitfuse
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from examples.small_weights import Array, q4_0, q4_0_by_integers

SIZES = [(1536, 576), (49152, 576), (4096, 4096)]  # two of SmolLM2's, and one of a model of 7 billion weights
ROUNDS = 3
# The manual's function, and the accuracy_level at which MatMulNBits computes the same.
ARITHMETIC = {"floats": (q4_0, 1), "integers": (q4_0_by_integers, 4)}


def as_q4_0(codes: Array, scales: Array) -> Array:
    return np.concatenate([scales[..., None].view(np.uint8), codes[..., :16] | codes[..., 16:] << 4], axis=-1)


def as_matmul_nbits(codes: Array, scales: Array, accuracy_level: int) -> onnx.ModelProto:
    outputs, depth = len(codes), codes[0].size
    node = helper.make_node("MatMulNBits", ["x", "b", "scales"], ["y"], domain="com.microsoft")
    attributes = {"K": depth, "N": outputs, "bits": 4, "block_size": 32, "accuracy_level": accuracy_level}
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    weights = {"b": codes[..., 0::2] | codes[..., 1::2] << 4, "scales": scales.astype(np.float32)}
    graph = helper.make_graph(
        [node],
        "product",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", depth])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["rows", outputs])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def race_product(rows: int, outputs: int, depth: int, arithmetic: str, folder: Path) -> bool:
    """Prints a row of the table, and returns whether jitfuse's three results agree."""
    example, accuracy_level = ARITHMETIC[arithmetic]
    random = np.random.default_rng(0)
    codes = random.integers(0, 16, (outputs, depth // 32, 32), np.uint8)
    scales = random.standard_normal(codes.shape[:2]).astype(np.float16)
    x, blocks = random.standard_normal((rows, depth), np.float32), as_q4_0(codes, scales)
    function = jitfuse.jit(example, threads=1)
    (folder / "q4_0.jit").write_text(function.dump("graph", x, blocks))
    onnx.save(as_matmul_nbits(codes, scales, accuracy_level), folder / "nbits.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    calls = [
        partial(function, x, blocks),
        partial(jitfuse.load(folder / "q4_0.jit", threads=1, constant_inputs="blocks"), x, blocks),
        partial(jitfuse.load(folder / "nbits.onnx", threads=1), x),
        partial(onnxruntime.InferenceSession(folder / "nbits.onnx", options).run, None, {"x": x}),
    ]
    *ours, _ = (call() for call in calls)
    agree = all(np.allclose(y, ours[-1], atol=1e-4 * np.abs(y).max()) for y in ours)
    repeats = 20 if rows == 1 else 1
    rounds = [[min(timeit.repeat(call, number=1, repeat=repeats)) for call in calls] for _ in range(ROUNDS)]
    times = " | ".join(f"{1e6 * seconds:.0f}" for seconds in np.min(rounds, axis=0))
    print(f"| {rows} | {outputs} x {depth} | {arithmetic} | {times} | {'same' if agree else 'DIFFERENT'} |", flush=True)
    return agree


def race_products(prompt_length: int) -> bool:
    print("\nOne product with 4-bit weights on one thread, in microseconds\n")
    print("| Rows | Weights | Multiplied as | Q4_0, an input | Q4_0, constant | MatMulNBits | ONNX Runtime | Results |")
    print("|--:|--:|---|--:|--:|--:|--:|---|")
    cases = [*((1, *size) for size in SIZES), (prompt_length, *SIZES[0]), (prompt_length, *SIZES[-1])]
    with tempfile.TemporaryDirectory() as folder:
        agreements = [race_product(*case, arithmetic, Path(folder)) for arithmetic in ARITHMETIC for case in cases]
    return all(agreements)

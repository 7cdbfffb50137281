"""Integer products and QDQ graphs, against sums in int64 and ONNX's reference implementation."""

import itertools
import re

import jitfuse
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator
from test_onnx_narrow import model_of

PAIRS = list(itertools.product([np.uint8, np.int8], repeat=2))
CONVOLUTIONS = [
    ((2, 3, 9, 8), (20, 3, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
    ((2, 32, 7, 10), (40, 32, 3, 3), {"pads": [1, 1, 1, 0]}),
    ((1, 3, 12, 13), (16, 3, 7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    ((1, 2, 6, 9), (8, 2, 2, 4), {"strides": [1, 3]}),
    ((1, 40, 6, 6), (33, 40, 1, 1), {}),
    ((1, 6, 7, 7), (4, 3, 2, 2), {"group": 2, "dilations": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 16, 5, 5), (16, 1, 3, 3), {"group": 16, "pads": [1, 1, 1, 1]}),
]
node = helper.make_node
random = np.random.default_rng(0)


def codes(dtype, *shape):
    """Half of them are at an end of the range."""
    limits = np.iinfo(dtype)
    return random.integers(limits.min - 128, limits.max + 129, shape).clip(limits.min, limits.max).astype(dtype)


def scales(*shape):
    return np.asarray(random.uniform(0.01, 0.03, shape), np.float32)


@pytest.fixture(autouse=True)
def seed():
    random.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture
def load(tmp_path):
    def load(nodes, feeds, constants):
        onnx.save(model_of(nodes, feeds, constants), tmp_path / "model.onnx")
        return jitfuse.load(tmp_path / "model.onnx")

    return load


@pytest.fixture(params=["constants", "inputs"])
def run(load, request):
    def run(op, *inputs, **attributes):
        named = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
        feeds = named if request.param == "inputs" else {"x0": inputs[0]}
        only = node(op, ["" if x is None else f"x{i}" for i, x in enumerate(inputs)], ["y"], **attributes)
        return load([only], feeds, {k: x for k, x in named.items() if k not in feeds})(*feeds.values())

    return run


def reference(op, *inputs, **attributes):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    return ReferenceEvaluator(node(op, list(feeds), ["y"], **attributes)).run(None, feeds)[0]


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize(
    ("a", "b", "a_zero", "b_zero"),
    [
        ((13, 67), (67, 35), (), (35,)),
        ((1, 256), (256, 48), None, ()),
        ((7, 5), (5, 7), (7,), None),
        ((2, 3, 9), (2, 9, 4), (2, 3, 1), (2, 1, 4)),
        ((9,), (2, 9, 4), (1,), (2, 1, 4)),
        ((2, 3, 9), (9,), (3,), ()),
        ((3, 0), (0, 4), (), ()),
    ],
)
def test_matmul_integer_is_exact(run, left, right, a, b, a_zero, b_zero):
    a, b = codes(left, *a), codes(right, *b)
    za, zb = (None if shape is None else codes(x.dtype, *shape) for x, shape in ((a, a_zero), (b, b_zero)))
    rows = 0 if za is None else za[:, None] if za.size > 1 and za.ndim == 1 else za
    expected = (a.astype(np.int64) - rows) @ (b.astype(np.int64) - (0 if zb is None else zb))
    assert_array_equal(run("MatMulInteger", a, b, za, zb), expected.astype(np.int32), strict=True)


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize("rows", [1, 24])
def test_the_largest_products_do_not_saturate(run, left, right, rows):
    far = {np.uint8: 255, np.int8: -128}
    y = run("MatMulInteger", np.full((rows, 512), far[left], left), np.full((512, 32), far[right], right))
    assert_array_equal(y, np.full((rows, 32), 512 * far[left] * far[right], np.int32), strict=True)


@pytest.mark.parametrize(("left", "right"), PAIRS)
@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_conv_integer_is_exact(run, left, right, x, w, attributes):
    inputs = codes(left, *x), codes(right, *w), np.array(77, left), codes(right, w[0])
    expected = reference("ConvInteger", *inputs, **attributes)
    assert_array_equal(run("ConvInteger", *inputs, **attributes), expected, strict=True)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_qlinear_matmul_is_exact(run, left, right):
    inputs = codes(left, 2, 30, 50), scales(), codes(left), codes(right, 50, 40), scales(40), codes(right, 40)
    inputs += 200 * scales(), np.array(101, left)
    assert_array_equal(run("QLinearMatMul", *inputs), reference("QLinearMatMul", *inputs), strict=True)


@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_qlinear_conv_is_exact(run, x, w, attributes):
    inputs = codes(np.uint8, *x), scales(), np.uint8(120), codes(np.int8, *w), scales(w[0]), codes(np.int8, w[0]) // 8
    inputs += 20 * scales(), np.uint8(131), random.integers(-9999, 9999, w[0], np.int32)
    expected = reference("QLinearConv", *inputs, **attributes)
    assert_array_equal(run("QLinearConv", *inputs, **attributes), expected, strict=True)


@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_dynamic_quantization_is_exact(run, offset):
    x = (random.standard_normal((50, 77)) + offset).astype(np.float32)
    assert_array_equal(run("DynamicQuantizeLinear", x), reference("DynamicQuantizeLinear", x), strict=True)


U8, ONE, ZERO = np.zeros((4, 4, 4), np.uint8), np.float32(1), np.uint8(0)
THREE_ZEROS, THREE_SCALES = np.zeros(3, np.uint8), np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("MatMulInteger", [U8, U8, THREE_ZEROS], "each row of a: u8[3] and u8[4, 4, 4]"),
        ("MatMulInteger", [U8, U8, None, U8], "each column of b: u8[4, 4, 4] and u8[4, 4, 4]"),
        ("ConvInteger", [U8, U8, THREE_ZEROS], "must be one number, not u8[3]"),
        ("ConvInteger", [U8, U8, ZERO, THREE_ZEROS], "of the weight: u8[3] and u8[4, 4, 4]"),
        ("QLinearConv", [U8, ONE, ZERO, U8, THREE_SCALES, ZERO, ONE, ZERO], "f32[3] is not one number or one for each"),
        ("QLinearMatMul", [U8, ONE, ZERO, U8, THREE_SCALES, ZERO, ONE, ZERO], "f32[3]"),
        ("QLinearMatMul", [U8, ONE, ZERO, U8, np.ones((4, 1), np.float32), ZERO, ONE, ZERO], "f32[4, 1]"),
        ("QLinearMatMul", [U8, ONE, ZERO, U8, ONE, ZERO, THREE_SCALES, ZERO], "not f32[3] and u8[()]"),
    ],
)
def test_a_parameter_of_the_wrong_shape_is_refused(run, op, inputs, cause):
    with pytest.raises(ValueError, match=f"y = {op}.*{re.escape(cause)}"):
        run(op, *inputs)


# ---- QDQ


def qdq(load, layer, x, w, axis, *, bias=None, requantize=True):
    """Returns our result, the reference's, and whether the product summed integers."""
    constants = {"w": w, "sx": scales(), "zx": np.array(90, x.dtype), "sy": 20 * scales(), "zy": np.uint8(131)}
    constants |= {"sw": scales(w.shape[axis]), "zw": codes(w.dtype, w.shape[axis]) // 8}
    constants |= {} if bias is None else {"bias": random.standard_normal(bias).astype(np.float32)}
    nodes = [
        node("DequantizeLinear", ["x", "sx", "zx"], ["a"]),
        node("DequantizeLinear", ["w", "sw", "zw"], ["b"], axis=axis),
        layer,
        node("QuantizeLinear", ["c", "sy", "zy"], ["y"]) if requantize else node("Identity", ["c"], ["y"]),
    ]
    program = load(nodes, {"x": x}, constants)
    [expected] = ReferenceEvaluator(model_of(nodes, {"x": x}, constants)).run(None, {"x": x})
    return program(x), expected, "dtype=i32" in program.dump("fused")


def assert_same_but_for_ties(y, expected):
    assert_allclose(y.astype(int), expected.astype(int), rtol=0, atol=1, strict=True)
    assert np.mean(y != expected) < 0.005


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_a_qdq_convolution_sums_integers(load, dtype, x, w, attributes):
    conv = node("Conv", ["a", "b", "bias"], ["c"], **attributes)
    y, expected, sums_integers = qdq(load, conv, codes(dtype, *x), codes(np.int8, *w), 0, bias=w[0])
    assert sums_integers
    assert_same_but_for_ties(y, expected)


@pytest.mark.parametrize(
    ("layer", "axis", "bias", "is_integer"),
    [
        (node("MatMul", ["a", "b"], ["c"]), 1, None, True),
        (node("MatMul", ["a", "b"], ["c"]), 0, None, False),
        (node("Gemm", ["a", "b", "bias"], ["c"], transB=1), 0, 40, True),
        (node("Gemm", ["a", "b", "bias"], ["c"], transA=1, alpha=0.5), -1, 40, True),
        (node("Gemm", ["a", "b"], ["c"], transB=1), 1, None, False),
    ],
)
def test_a_qdq_product_sums_integers_unless_a_scale_varies_within_a_sum(load, layer, axis, bias, is_integer):
    y, expected, sums_integers = qdq(load, layer, codes(np.uint8, 40, 40), codes(np.int8, 40, 40), axis, bias=bias)
    assert sums_integers == is_integer
    assert_same_but_for_ties(y, expected)


def test_a_sum_that_would_overflow_stays_in_floats(load):
    x, w = np.full((2, 140_000), 255, np.uint8), np.full((140_000, 2), 127, np.int8)
    y, expected, _ = qdq(load, node("MatMul", ["a", "b"], ["c"]), x, w, 1, requantize=False)
    assert_allclose(y, expected, rtol=1e-2)


@pytest.mark.parametrize(("scale", "is_undone"), [(0.3, True), (0.4, False)])
def test_pooling_keeps_its_integers(load, scale, is_undone):
    nodes = [
        node("DequantizeLinear", ["x", "first", "zero"], ["a"]),
        node("MaxPool", ["a"], ["b"], kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]),
        node("QuantizeLinear", ["b", "second", "zero"], ["y"]),
    ]
    feeds = {"x": random.integers(-128, 128, (1, 5, 9, 9), np.int8)}
    constants = {"first": np.float32(0.3), "second": np.float32(scale), "zero": np.int8(-7)}
    program = load(nodes, feeds, constants)
    assert_array_equal(program(**feeds), ReferenceEvaluator(model_of(nodes, feeds, constants)).run(None, feeds)[0])
    assert ("f32" not in program.dump("fused")) == is_undone

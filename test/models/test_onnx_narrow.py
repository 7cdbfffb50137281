"""ONNX's types of 2, 4 and 8 bits inside a model, and BitCast, against its reference implementation and NumPy."""

import jitfuse
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]
INTEGERS = ["UINT4", "INT4", "UINT2", "INT2"]
HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
node = helper.make_node


def every_code(name, shape=None):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    count = 256 if "8" in name else 16 if "4" in name else 4
    return np.resize(np.arange(count, dtype=np.uint8), count if shape is None else shape).view(dtype)


def model_of(nodes, feeds, constants, opset=25):
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in feeds.items()
    ]
    weights = [x if isinstance(x, TensorProto) else numpy_helper.from_array(x, k) for k, x in constants.items()]
    graph = helper.make_graph(nodes, "narrow", inputs, [onnx.ValueInfoProto(name="y")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


@pytest.fixture
def run(tmp_path):
    def run(nodes, feeds, constants, **settings):
        onnx.save(model_of(nodes, feeds, constants, **settings), tmp_path / "model.onnx")
        return jitfuse.load(tmp_path / "model.onnx")(*feeds.values())

    return run


@pytest.fixture
def agrees(run):
    def agrees(nodes, feeds, constants):
        with np.errstate(all="ignore"):
            [expected] = ReferenceEvaluator(model_of(nodes, feeds, constants)).run(None, feeds)
        result = run(nodes, feeds, constants)
        assert_array_equal(result, expected, strict=True)
        assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))

    return agrees


def to_float(name):
    return node("Cast", [name], ["y"], to=TensorProto.FLOAT)


@pytest.mark.parametrize("name", [*FLOATS, "FLOAT8E8M0", *INTEGERS])
@pytest.mark.parametrize("shape", [(64, 32), (37, 7), (), (0, 4)])
def test_every_code_is_decoded(agrees, name, shape):
    agrees([to_float("w")], {}, {"w": every_code(name, shape)})


def test_a_typed_list_holds_packed_bytes(agrees):
    tensor = helper.make_tensor("w", TensorProto.INT4, [5], [-8, 7, 0, -1, 3])
    agrees([node("Constant", [], ["w"], value=tensor), to_float("w")], {}, {})


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_every_half_is_rounded(agrees, name, saturate):
    x = HALVES[~np.isnan(HALVES)] if name == "FLOAT4E2M1" else HALVES
    agrees([node("Cast", ["x"], ["n"], to=getattr(TensorProto, name), saturate=saturate), to_float("n")], {"x": x}, {})


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_a_scale_is_rounded_to_a_power_of_two(agrees, mode, saturate):
    x = np.float32([np.nan, 2.0**127, 2.0**-126, *HALVES[1:0x7C00]])
    cast = node("Cast", ["x"], ["n"], to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    agrees([cast, to_float("n")], {"x": x}, {})


@pytest.mark.parametrize("name", INTEGERS)
def test_a_cast_to_a_narrow_integer_wraps_integers_and_truncates_floats(agrees, name):
    codes = every_code(name)
    for x in np.arange(-20, 20), np.linspace(int(codes.min()), int(codes.max()), 50, dtype=np.float32):
        agrees([node("CastLike", ["x", "w"], ["n"]), to_float("n")], {"x": x}, {"w": codes})


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
@pytest.mark.parametrize(("shape", "block"), [((), 0), ((10,), 0), ((6, 3), 4), ((6, 5), 2)])
def test_quantizing_takes_the_type_of_the_zero_point(agrees, name, shape, block):
    random = np.random.default_rng(0)
    x = (random.standard_normal((6, 10)) * np.logspace(-2, 3, 10)).astype(np.float32)
    zero = every_code(name, shape) if name in INTEGERS else np.zeros(shape, every_code(name).dtype)
    nodes = [
        node("Identity", ["zero"], ["moved"]),
        node("QuantizeLinear", ["x", "scale", "moved"], ["q"], block_size=block),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"], block_size=block),
    ]
    agrees(nodes, {"x": x}, {"scale": random.uniform(0.5, 2, shape).astype(np.float32), "zero": zero})


def branching(*nodes):
    branch = helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name="r")])
    return node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch)


@pytest.mark.parametrize("zero", ["zero", "moved"])
def test_a_subgraph_sees_the_type_of_what_it_captures(agrees, zero):
    choice = branching(node("QuantizeLinear", ["x", "one", zero], ["q"]), node("DequantizeLinear", ["q", "one"], ["r"]))
    feeds = {"x": np.float32([-99, -3, 99]), "flag": np.array(True)}
    agrees(
        [node("Identity", ["zero"], ["moved"]), choice], feeds, {"one": np.float32(1), "zero": every_code("INT4", ())}
    )


def test_a_narrow_result_of_a_subgraph_is_refused(run):
    with pytest.raises(NotImplementedError, match="output of a subgraph has ONNX data type INT4"):
        run([branching(node("Identity", ["w"], ["r"]))], {"flag": np.array(True)}, {"w": every_code("INT4")})


def test_a_narrow_result_is_refused(run):
    with pytest.raises(
        NotImplementedError, match=r"'y' has ONNX data type INT4, which is supported only .* inside a model"
    ):
        run([node("Transpose", ["w"], ["y"])], {}, {"w": every_code("INT4", (2, 2))})


def test_a_scale_of_the_wrong_shape_is_refused(run):
    dequantize = node("DequantizeLinear", ["w", "scale"], ["y"], block_size=32)
    with pytest.raises(ValueError, match=r"y = DequantizeLinear.*f32\[4, 3\].*\[4, 64\].*block_size=32.*f32\[4, 2\]"):
        run([dequantize], {}, {"w": every_code("UINT4", (4, 64)), "scale": np.ones((4, 3), np.float32)})


def test_bit_cast_keeps_the_width(run):
    codes = np.arange(256, dtype=np.uint8)
    y = run([node("BitCast", ["x"], ["n"], to=TensorProto.FLOAT8E5M2), to_float("n")], {"x": codes}, {}, opset=26)
    assert_array_equal(y, every_code("FLOAT8E5M2").astype(np.float32))
    with pytest.raises((TypeError, ValueError), match="u8 and f16 differ in width"):
        run([node("BitCast", ["x"], ["y"], to=TensorProto.FLOAT16)], {"x": codes}, {}, opset=26)

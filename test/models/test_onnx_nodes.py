"""Single nodes where ONNX's own cases do not reach: against its schemas, its reference implementation and NumPy."""

import itertools

import jitfuse
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

NEWEST = onnx.defs.onnx_opset_version()
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(op, inputs, opset=NEWEST, outputs=1, constants=False, dynamic=False, domain="", **attributes):
    """An input of None is omitted. With `constants`, all but the first are initializers."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    node = helper.make_node(op, names, [f"y{i}" for i in range(outputs)], domain=domain)
    for name, value in attributes.items():
        node.attribute.append(
            helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS if value == [] else None)
        )
    graph = helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=name) for name in node.output])
    feeds = {}
    for name, x in zip(names, map(np.asarray, inputs), strict=True):
        if name and constants and feeds:
            graph.initializer.append(onnx.numpy_helper.from_array(x, name))
        elif name:
            feeds[name], dtype = x, helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(helper.make_tensor_value_info(name, dtype, None if dynamic else x.shape))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, opset)]), feeds


@pytest.fixture
def run(tmp_path):
    def run(op, *inputs, **settings):
        model, feeds = model_of(op, inputs, **settings)
        onnx.save(model, tmp_path / "model.onnx")
        return jitfuse.load(tmp_path / "model.onnx")(*feeds.values())

    return run


@pytest.fixture
def agrees(run):
    def agrees(op, *inputs, rtol=1e-5, **settings):
        model, feeds = model_of(op, inputs, **settings)
        results = run(op, *inputs, **settings)
        expected = ReferenceEvaluator(model).run(None, feeds)
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            if wanted.dtype.kind == "f":
                assert_allclose(result, wanted, rtol=rtol, atol=rtol / 10, strict=True)
            else:
                assert_array_equal(result, wanted, strict=True)

    return agrees


# ---- Nothing is dropped


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Relu", [X], {"ceiling": 6.0}, "attribute 'ceiling' is not supported"),
        ("Softmax", [X], {"temperature": 2.0}, "attribute 'temperature'"),
        ("Elu", [X], {"alpha": ["one"]}, "attribute 'alpha' is not supported with a value of this type"),
        ("Relu", [X], {"body": onnx.GraphProto()}, "attribute 'body'"),
        ("Add", [X, X], {"broadcast": 1}, "attribute 'broadcast'"),
        ("Add", [X, X[:, 0]], {"broadcast": 1, "axis": 0, "opset": 6}, "attribute 'axis'"),
        ("Squeeze", [X[:1], [0]], {"axes": [0]}, "attribute 'axes'"),
        ("Constant", [], {"value_string": "text"}, "attribute 'value_string'"),
        ("Constant", [], {"value_float": 1.0, "value_int": 2}, "attribute 'value_int'"),
        ("Relu", [X, X], {}, "input 2, 'x1', is not supported"),
        ("Div", [X, X, None, X], {}, "input 4, 'x3'"),
        ("Concat", [X, None, X], {"axis": 0}, "input 3, 'x2'"),
        ("RMSNormalization", [X, X, X], {}, "input 3, 'x2'"),
        ("Relu", [X], {"outputs": 2}, "output 2 is not supported"),
        ("Gelu", [X], {"approximate": "sigmoid"}, "attribute 'approximate' is 'sigmoid'"),
        ("BitShift", [[1], [1]], {"direction": "left"}, "attribute 'direction' is 'left'"),
        ("Mod", [X, X], {"fmod": 2}, "attribute 'fmod' must be 0 or 1"),
        ("ArgMax", [X], {"keepdims": 2}, "attribute 'keepdims' must be 0 or 1"),
        ("ReduceSum", [X], {"keepdims": -1}, "attribute 'keepdims' must be 0 or 1"),
        ("Relu", [X], {"opset": NEWEST + 1}, rf"Relu of opset {NEWEST + 1} \(the newest known is {NEWEST}\)"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(run, op, inputs, attributes, cause):
    with pytest.raises(NotImplementedError, match=cause):
        run(op, *inputs, **attributes)


def test_a_split_must_have_the_outputs_that_it_counts(run):
    with pytest.raises(ValueError, match="num_outputs differs from its 2 outputs"):
        run("Split", X, axis=1, num_outputs=3, outputs=2)


VERSIONS = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
IMAGE, ROW = normal(1, 4, 2, 2), normal(4)
EXAMPLES = {
    "BatchNormalization": ([IMAGE, ROW, ROW, ROW, ROW**2], {"is_test": 1}),
    "Cast": ([X], {"to": 6}),
    "CastLike": ([X, X], {}),
    "Clip": ([X], {}),
    "Dropout": ([X], {"is_test": 1, "seed": 1}),
    "Gemm": ([X, X.T, X[:, :2]], {}),
    "GroupNormalization": ([IMAGE, ROW, ROW], {"num_groups": 4}),
    "LeakyRelu": ([X], {"consumed_inputs": [0]}),
    "MeanVarianceNormalization": ([IMAGE], {}),
    "Mul": ([X, X], {}),
    "QuantizeLinear": ([X, np.float32(2)], {}),
    "Range": ([1, 5, 2], {}),
    "SpaceToDepth": ([IMAGE], {"blocksize": 2}),
}


@pytest.mark.parametrize("op", EXAMPLES)
def test_every_version_takes_its_default_attributes(run, op):
    inputs, given = EXAMPLES[op]
    results = []
    for schema in (s for s in VERSIONS if s.name == op and (op, s.since_version) != ("Cast", 1)):
        defaults = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.name}
        attributes = {name: helper.get_attribute_value(value) for name, value in defaults.items()}
        attributes |= {name: value for name, value in given.items() if name in schema.attributes}
        results.append(run(op, *inputs, opset=schema.since_version, **attributes))
    for result in results[1:]:
        assert_allclose(result, results[0], rtol=1e-6, strict=True)


# ---- Attention


@pytest.mark.parametrize("cache", ["none", "past", "lengths"])
@pytest.mark.parametrize("mask", [None, normal(3, 5) > 0.5, np.where(normal(4, 1, 5) > 0, normal(3, 5), -np.inf)])
@pytest.mark.parametrize(("causal", "left", "right"), [(0, -1, -1), (1, -1, -1), (1, 1, 2), (0, 0, 1), (0, -1, 0)])
def test_masks_windows_and_caches_compose(agrees, cache, mask, causal, left, right):
    past = [normal(2, 2, 2, 8), normal(2, 2, 2, 4)]
    more = {"none": [], "past": past, "lengths": [None, None, [2, 5]]}[cache]
    inputs = [normal(2, 4, 3, 8), normal(2, 2, 6, 8), normal(2, 2, 6, 4), mask, *more]
    windows = {"left_window_size": left, "right_window_size": right}
    agrees("Attention", *inputs, is_causal=causal, softcap=2.0, qk_matmul_output_mode=3, outputs=4, **windows)


@pytest.mark.parametrize("mode", range(4))
def test_the_scores_of_each_stage(run, mode):
    q, k, mask = normal(1, 1, 2, 4), normal(1, 1, 3, 4), normal(2, 3)
    scaled = q @ k.swapaxes(2, 3) / 2
    masked = np.tanh(scaled) + mask
    stages = [scaled, np.tanh(scaled), masked, np.exp(masked) / np.exp(masked).sum(-1, keepdims=True)]
    scores = run("Attention", q, k, k, mask, softcap=1.0, qk_matmul_output_mode=mode, outputs=4)[3]
    assert_allclose(scores, stages[mode], rtol=1e-5, atol=1e-6)


def test_a_query_that_sees_no_key_gives_zeros_whatever_its_scores(run):
    k = normal(1, 1, 3, 4)
    y = run("Attention", np.full((1, 1, 1, 4), np.inf, np.float32), k, k, np.full((1, 3), -np.inf, np.float32))
    assert_array_equal(y, np.zeros((1, 1, 1, 4)))


def test_a_mask_of_integers_is_added(run):
    q, mask = normal(1, 1, 2, 4), np.array([[0, -3], [1, 0]])
    assert_array_equal(run("Attention", q, q, q, mask), run("Attention", q, q, q, mask.astype(np.float32)))


# ---- Dtypes and precision


@pytest.mark.parametrize(
    ("dtype", "size", "alpha", "beta"),
    [("f2", 100, 1e-7, 1.0), ("f2", 1, 1.0, 1e-7), ("i4", 1, 0.5, 0.25), ("i8", 1, -2.0, 1.5), ("u4", 1, 3.0, -1.0)],
)
def test_gemm_keeps_its_factors(run, dtype, size, alpha, beta):
    a, c = (X + 1) * size, np.array([4.0, 8.0])
    expected = alpha * (a.astype(float) @ a.T) + beta * c
    y = run("Gemm", a.astype(dtype), a.astype(dtype), c.astype(dtype), alpha=alpha, beta=beta, transB=1)
    assert_array_equal(y, expected.astype(dtype), strict=True)


def test_gemm_of_integers_is_exact_with_whole_factors(run):
    assert run("Gemm", [[2**60 + 1]], [[1]], [1], alpha=3.0, beta=-1.0).item() == 3 * 2**60 + 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("shape", [(4,), (4, 3), (2, 4, 3)])
def test_gemm_takes_any_rank(agrees, shape, dynamic):
    agrees("Gemm", normal(*shape), normal(4, 5), normal(5), transA=1, dynamic=dynamic)


@pytest.mark.parametrize(
    "bounds",
    [(2**60 + 1, 2**60 + 4, 1), (0, 2**62 + 1, 2**61), (-(2**63), 2**63 - 1, 2**62 + 1), (2**63 - 1, -5, -(2**63))],
)
def test_range_is_exact(run, bounds):
    assert run("Range", *bounds).tolist() == list(range(*bounds))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8"])
def test_real_functions_of_integers(agrees, dtype):
    x = np.arange(0 if dtype[0] == "u" else -9, 9).astype(dtype)
    agrees("Shrink", x, lambd=2.5, bias=1.5)
    agrees("Erf", np.array([0, 1, 2, 9], dtype), opset=9)


@pytest.mark.parametrize("scale", [np.float32(2), np.int32(2)])
def test_quantizing_integers(run, scale):
    assert run("QuantizeLinear", np.array([-9, 3, 5, 900], np.int32), scale, np.uint8(1)).tolist() == [0, 3, 3, 255]


@pytest.mark.parametrize("constants", [False, True])
def test_an_exponent_is_not_rounded(run, constants):
    assert run("Pow", np.float32([-1]), [2**24 + 1], constants=constants).item() == -1


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_reduces_bools(agrees, reduction):
    x, updates = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1, 1], bool)
    agrees("ScatterND", x, [[0], [1], [2], [3], [1]], updates, reduction=reduction)


def test_norms_follow_their_types(run, agrees):
    agrees("RMSNormalization", normal(2, 8).astype("f2"), normal(8), opset=23)
    x = np.float32([[1e30, 3e30]])  # whose squares overflow f32
    assert_allclose(run("LayerNormalization", x, np.float32([1, 1]), stash_type=11), np.float32([[-1, 1]]), rtol=1e-6)
    mean = run("LayerNormalization", X, X[0], stash_type=16, outputs=2)[1]
    assert mean.dtype.name == "bfloat16"
    one = np.float32([1])
    assert_array_equal(run("BatchNormalization", X[0], one, one, 2 * one, 4 * one, epsilon=0.0), X[0] / 2)


@pytest.mark.parametrize(("dtype", "margin"), [("f4", 30), ("f8", 100)])
def test_log_softmax_keeps_a_tiny_loss(run, dtype, margin):
    y = run("LogSoftmax", np.array([[0, -margin, -margin], [5, 5, -margin]], dtype))
    assert_allclose(y[:, 0], [-2 * np.exp(-margin), -np.log(2)], rtol=1e-6)


def test_an_old_clip_has_finite_defaults(run):
    assert run("Clip", np.float32([-np.inf, np.inf]), opset=6, min=0.0).tolist() == [0, np.finfo("f4").max]


# ---- Edges of shapes


@pytest.mark.parametrize("axes", [[1], []])
def test_mean_variance_normalization(agrees, axes):
    agrees("MeanVarianceNormalization", normal(2, 4), axes=axes, epsilon=0.5)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth(agrees, mode):
    agrees("SpaceToDepth", normal(2, 3, 4, 6), blocksize=2, mode=mode)


@pytest.mark.parametrize("pads", [(-7, 4), (3, -6), (-5, 0), (-9, 4), (-2, 1)])
def test_pad_crops_into_the_padding(agrees, pads):
    agrees("Pad", normal(2, 5), pads, np.float32(9), [1])


@pytest.mark.parametrize("constants", [False, True])
@pytest.mark.parametrize("axes", [None, [-2]])
def test_slice_clamps_a_start_to_the_first_element(run, constants, axes):
    for start, end in itertools.product([-9, -3, -2, -1], [-9, -2]):
        y = run("Slice", X, [start], [end], axes, [-1], constants=constants)
        assert_array_equal(y, X[max(start, -2) : end : -1], strict=True)

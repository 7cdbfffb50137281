"""ONNX's rarer operators where its own cases do not reach: larger, of unknown shapes, and with bad input."""

# ruff: noqa: F811

import itertools

import jitfuse
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_onnx_nodes import agrees, model_of, normal, run  # noqa: F401


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


@pytest.fixture
def like_onnxruntime(tmp_path):
    def check(model, *feeds):
        model.ir_version = 10
        onnx.save(model, tmp_path / "model.onnx")
        program, session = jitfuse.load(tmp_path / "model.onnx"), onnxruntime.InferenceSession(tmp_path / "model.onnx")
        for feed in feeds:
            results, expected = program(*feed.values()), session.run(None, feed)
            for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
                assert_allclose(result, wanted, rtol=1e-4, atol=2e-5, strict=True)

    return check


# ---- Sampling


@pytest.mark.parametrize(
    ("mode", "padding", "aligns"),
    list(itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample(like_onnxruntime, mode, padding, aligns):
    inputs = [normal(2, 3, 7, 9), 1.5 * normal(2, 5, 11, 2)]
    settings = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
    like_onnxruntime(*model_of("GridSample", inputs, opset=20, dynamic=True, **settings))


def test_a_grid_of_wild_points_reads_nothing_outside_the_image(run):
    grid = np.float32([np.inf, -np.inf, 1e30, np.nan]).reshape(1, 4, 1)
    x = np.float32([[[1, 2, 3]]])
    assert_array_equal(run("GridSample", x, grid)[0, 0, :3], [0, 0, 0])
    assert_array_equal(run("GridSample", x, grid, padding_mode="border")[0, 0, :3], [3, 1, 3])
    assert run("GridSample", x[..., :1], grid, padding_mode="reflection", align_corners=1).shape == (1, 1, 4)


@pytest.mark.parametrize(
    ("mode", "ratio", "opset"), [("avg", 0, 16), ("avg", 2, 16), ("avg", 0, 10), ("max", 0, 16), ("max", 1, 10)]
)
def test_roi_align(like_onnxruntime, mode, ratio, opset):
    corners = 20 + 15 * normal(9, 2)
    boxes = np.hstack([corners, corners + 30 * abs(normal(2, 9).T)])
    boxes[0, 2:] = boxes[0, :2]
    settings = {"mode": mode, "sampling_ratio": ratio, "output_height": 3, "output_width": 4, "spatial_scale": 0.5}
    model, feed = model_of(
        "RoiAlign", [normal(2, 11, 20, 25), boxes, integers(0, 2, 9)], opset, dynamic=True, **settings
    )
    like_onnxruntime(model, feed, feed | {"x1": boxes[:0], "x2": feed["x2"][:0]})


def test_roi_pool(like_onnxruntime):
    corners = (20 + 20 * normal(30, 2)).round()
    boxes = np.hstack([integers(0, 2, 30, 1), corners, corners + 10 + 20 * normal(2, 30).T]).astype(np.float32)
    settings = {"pooled_shape": [3, 4], "spatial_scale": 0.5}
    like_onnxruntime(*model_of("MaxRoiPool", [normal(2, 11, 20, 25), boxes], 20, dynamic=True, **settings))


# ---- One larger case of each, with no shapes declared

IMAGE, LABELS = normal(3, 5, 6, 7), integers(0, 5, 3, 6, 7)
LARGER = [
    ("AffineGrid", [normal(3, 2, 3), [3, 1, 6, 7]], {}),
    ("CenterCropPad", [IMAGE, [9, 2]], {"axes": [-1, 1]}),
    ("Col2Im", [normal(2, 12, 12), [6, 7], [2, 3]], {"strides": [2, 2], "pads": [1, 0, 0, 2], "dilations": [1, 1]}),
    ("EyeLike", [IMAGE[0, 0]], {"k": -2, "dtype": onnx.TensorProto.INT64}),
    ("Hardmax", [IMAGE.round()], {"axis": 1}),
    ("Hardmax", [IMAGE], {"axis": 2, "opset": 11}),
    ("HannWindow", [400], {"periodic": 0}),
    ("MelWeightMatrix", [80, 400, 16000, np.float32(20), np.float32(7600)], {}),
    ("HannWindow", [[[10]]], {}),
    ("MelWeightMatrix", [[[8]], [16], 8192, np.float32([[0]]), np.float32(4096)], {}),
    ("NegativeLogLikelihoodLoss", [IMAGE, LABELS, normal(5) ** 2], {"ignore_index": 2}),
    ("OneHot", [LABELS - 2, np.float32(4), np.float32([-1, 3])], {"axis": -3}),
    ("ReverseSequence", [IMAGE, [5, 1, 3]], {"batch_axis": 0, "time_axis": 1}),
    ("ScatterElements", [IMAGE, LABELS[None, :, :4], IMAGE[:1, :3, :4]], {"axis": 1, "reduction": "add"}),
    ("SoftmaxCrossEntropyLoss", [IMAGE, LABELS - 1], {"ignore_index": -1, "outputs": 2}),
]


@pytest.mark.parametrize(("op", "inputs", "settings"), LARGER, ids=[case[0] for case in LARGER])
def test_unknown_shapes(like_onnxruntime, op, inputs, settings):
    like_onnxruntime(*model_of(op, inputs, dynamic=True, **{"opset": 20} | settings))


@pytest.mark.parametrize(("queries", "values", "decay"), [(4, 0, 2 * 8), (2, 6, 6)])
def test_linear_attention(agrees, queries, values, decay):
    heads = values or 2
    inputs = [normal(2, 9, queries * 8), normal(2, 9, 16) / 4, normal(2, 9, heads * 12), normal(2, heads, 8, 12)]
    gates = [-abs(normal(2, 9, decay)), abs(normal(2, 9, heads)) / 2]
    settings = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values}
    agrees("LinearAttention", *inputs, *gates, outputs=3, dynamic=True, rtol=1e-4, **settings)


@pytest.mark.parametrize("length", [0, 2, 33])
def test_causal_conv(agrees, length):
    inputs = [normal(2, 9, length), normal(9, 1, 4), None, normal(2, 9, 6)]
    agrees("CausalConvWithState", *inputs, dilation=2, activation="silu", outputs=2, dynamic=True)


def test_grouped_matmul(run):
    x, weights, groups = normal(5, 40), normal(4, 40, 33), integers(0, 4, 5, 2)
    expected = np.einsum("mk,mskn->msn", x, weights[groups])
    assert_allclose(run("GroupedMatMul", x, weights, groups, dynamic=True), expected, atol=1e-5)
    assert_allclose(run("GroupedMatMul", x, weights.mT, groups, transB=1, constants=True), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32])
def test_a_scattered_mean_does_not_overflow(agrees, dtype):
    limits = np.iinfo(dtype) if dtype != np.float32 else np.finfo(dtype)
    x = np.array([limits.max, limits.min, limits.max, 5], dtype)
    agrees("ScatterElements", x, [0, 1, 0, 1], x, reduction="mean")


@pytest.mark.parametrize(
    ("op", "inputs", "settings", "cause"),
    [
        ("GridSample", [IMAGE, normal(3, 2, 2, 3)], {}, "the grid must be"),
        ("RoiAlign", [IMAGE, normal(2, 4), [0]], {}, "the index of an image for each"),
        ("RoiAlign", [IMAGE, np.float32([[0, 0, 2, 2]]), [3]], {}, "index 3 is out of range"),
        ("GroupedMatMul", [normal(1, 6), IMAGE[0], [[5]]], {}, "out of range"),
        ("NegativeLogLikelihoodLoss", [IMAGE, LABELS + 1], {}, "index 5 is out of range"),
        ("NegativeLogLikelihoodLoss", [IMAGE, LABELS[:1]], {}, "NegativeLogLikelihoodLoss"),
        ("ScatterElements", [IMAGE[:2], LABELS[:, None], IMAGE[:, :1]], {"axis": 1}, "no larger off the axis"),
        ("OneHot", [LABELS, -1, [0, 1]], {}, "not negative"),
        ("ReverseSequence", [IMAGE, [4] * 5], {}, "index 3 is out of range"),
        ("LinearAttention", [IMAGE[0]] * 3, {"q_num_heads": 1, "kv_num_heads": 1}, "do not fit the update_rule"),
        ("LinearAttention", [IMAGE[0]] * 3, {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}, "heads"),
    ],
)
def test_bad_input_is_named(run, op, inputs, settings, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        run(op, *inputs, **settings)


# ---- ai.onnx.ml

ROWS = normal(13, 4)
LINEAR = {"coefficients": normal(12).tolist(), "intercepts": [0.5, -1.0, 0.0]}
ML = [
    ("ArrayFeatureExtractor", [ROWS[0], [[3], [0]]], {}),
    ("Binarizer", [ROWS], {"threshold": 0.25}),
    ("FeatureVectorizer", [ROWS, ROWS[:, :2].copy()], {"inputdimensions": [3, 4]}),
    ("Imputer", [np.where(ROWS > 1, np.nan, ROWS)], {"imputed_value_floats": [7.0], "replaced_value_float": np.nan}),
    ("Imputer", [LABELS[0]], {"imputed_value_int64s": list(range(7)), "replaced_value_int64": 2}),
    ("LabelEncoder", [LABELS], {"keys_int64s": [3, 1], "values_floats": [0.5, 2.0], "default_float": -1.0}),
    ("LabelEncoder", [ROWS.round()], {"keys_floats": [1.0, -1.0], "values_int64s": [4, 5]}),
    ("LinearRegressor", [ROWS], LINEAR | {"targets": 3}),
    *(
        ("LinearClassifier", [x], LINEAR | {"classlabels_ints": [7, 5, 9], "post_transform": how, "outputs": 2})
        for x, how in [(ROWS, "NONE"), (ROWS.astype(float), "LOGISTIC"), (ROWS[0], "SOFTMAX")]
    ),
    *(("Normalizer", [ROWS * (ROWS[:, :1] > 0)], {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
    ("OneHotEncoder", [LABELS[0]], {"cats_int64s": [4, 0, 2]}),
    ("Scaler", [LABELS[0, :, :2].copy()], {"offset": [1.0, 2.0], "scale": [0.5, 3.0]}),
]


@pytest.mark.parametrize(("op", "inputs", "settings"), ML, ids=[case[0] for case in ML])
def test_ml(like_onnxruntime, op, inputs, settings):
    like_onnxruntime(*model_of(op, inputs, opset=3, domain="ai.onnx.ml", **settings))


def test_an_encoder_refuses_unknown_categories_and_strings(run):
    with pytest.raises(IndexError, match="OneHotEncoder"):
        run("OneHotEncoder", [1, 3], opset=1, domain="ai.onnx.ml", cats_int64s=[1, 2], zeros=0)
    with pytest.raises(NotImplementedError, match="cats_strings"):
        run("OneHotEncoder", [1, 3], opset=1, domain="ai.onnx.ml", cats_strings=["a"])


# ---- Sequences


def sequence_model(nodes, outputs="y"):
    constants = "int64 first = {0}, int64 last = {-1}, int64 one = {1}, int64 three = {3}, int64[2] sizes = {1, 3}"
    results = ", ".join(outputs.split())
    header = f'<ir_version: 9, opset_import: ["": 20]> f (float[N, 4] x, int64 i) => ({results}) <{constants}>'
    return onnx.parser.parse_model(f"{header} {{ {nodes} }}")


APPENDING = """t = Loop({count}, "", {start}) <body = b (int64 j, bool c, seq(float[]) before) => (bool d, after) {{
    d = Identity(c)  {item}  half = SequenceInsert(before, row)  e = Exp(row)  after = SequenceInsert(half, e) }}>"""
SEQUENCES = {
    "unbind": "s = SplitToSequence<keepdims = 0>(x)  y = SequenceAt(s, last)",
    "unbind as PyTorch does": "s = SplitToSequence<keepdims = 0>(x, one)  y = SequenceAt(s, last)",
    "pick at run time": "s = SplitToSequence<axis = -1>(x)  y = SequenceAt(s, i)",
    "chunks of a dynamic axis": "s = SplitToSequence(x, three)  y = SequenceAt(s, last)",
    "chunks of a fixed axis": "s = SplitToSequence<axis = 1>(x, three)  y = SequenceAt(s, last)",
    "length": "s = SplitToSequence(x, three)  y = SequenceLength(s)",
    "rejoined": "s = SplitToSequence(x, three)  y = ConcatFromSequence<axis = 0>(s)",
    "joined across": "s = SplitToSequence(x)  y = ConcatFromSequence<axis = -1>(s)",
    "stacked": "s = SplitToSequence<keepdims = 0>(x)  y = ConcatFromSequence<axis = 1, new_axis = 1>(s)",
    "edited": """s = SplitToSequence<axis = 1>(x, sizes)  t = SequenceInsert(s, x, last)  u = SequenceErase(t, first)
        v = Identity(u)  y = ConcatFromSequence<axis = 1>(v)""",
    "appended to twice": """s = SequenceConstruct(x)  e = Exp(x)  n = Neg(x)  t = SequenceInsert(s, e)
        u = SequenceInsert(s, n)  v = SequenceInsert(u, e)  a = ConcatFromSequence<axis = 1>(t)
        b = ConcatFromSequence<axis = 1>(v)  c = ConcatFromSequence<axis = 1>(s)  y = Concat<axis = 1>(a, b, c)""",
    "list at run time": "e = Exp(x)  s = SequenceConstruct(x, e)  y = SequenceAt(s, i)",
    "mapped by a loop": "s = SplitToSequence<keepdims = 0>(x)  n = SequenceLength(s)  empty = SequenceEmpty()"
    + APPENDING.format(count="n", start="empty", item="row = SequenceAt(s, j)")
    + "y = ConcatFromSequence<axis = 0, new_axis = 1>(t)",
    "extended by a loop": "s = SequenceConstruct(x)"
    + APPENDING.format(count="i", start="s", item="k = Cast<to = 1>(j)  row = Mul(x, k)")
    + "y = ConcatFromSequence<axis = 1>(t)",
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences(like_onnxruntime, name):
    feeds = [{"x": normal(rows, 4), "i": np.array(rows % 2)} for rows in (7, 6, 1)]
    like_onnxruntime(sequence_model(SEQUENCES[name]), *feeds)


def test_appending_does_not_copy_a_sequence(tmp_path):
    count = 100_000  # the copies would take 80 GB
    appends = " ".join(f"s{i + 1} = SequenceInsert(s{i}, x)" for i in range(count))
    onnx.save(sequence_model(f"s0 = SequenceEmpty() {appends} y = SequenceLength(s{count})"), tmp_path / "model.onnx")
    assert jitfuse.load(tmp_path / "model.onnx")(normal(1, 4), np.array(0)) == count


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = SequenceConstruct(x)", "output 'y' is a sequence"),
        ("s = SequenceConstruct(x)  y = Exp(s)", "is a sequence, but must be a tensor"),
        ("h = Cast<to = 10>(x)  s = SequenceConstruct(x)  y = Dropout(h, x, s)", "input 3 is a sequence"),
        ("y = SequenceAt(x, first)", "must be a sequence"),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, three)", "position 3 is out of range for 1 tensors"),
        ("s = SequenceEmpty()  y = SequenceAt(s, first)", "out of range"),
        ("s = SequenceConstruct(x, i)  y = SequenceLength(s)", "input 2 must be of f32"),
        ("s = SplitToSequence(x)  t = SequenceErase(s)  y = SequenceLength(t)", "dynamic size"),
        (
            "s = SequenceConstruct(x)"
            + APPENDING.format(count="i", start="s", item="row = SequenceAt(before, last)")
            + "y = SequenceLength(t)",
            "may only append",
        ),
    ],
)
def test_other_uses_of_sequences_are_refused(tmp_path, nodes, cause):
    onnx.save(sequence_model(nodes), tmp_path / "model.onnx")
    with pytest.raises((ValueError, TypeError, IndexError, NotImplementedError), match=cause):
        jitfuse.load(tmp_path / "model.onnx")

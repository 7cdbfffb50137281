"""The operators of com.microsoft, against ONNX Runtime, whose domain it is, and against NumPy."""

import re

import jitfuse
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import helper
from test_onnx_nodes import model_of, normal


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def other(*shape):
    return normal(2, *shape)[1]


def in_domain(model, domain):
    """In versions that ONNX Runtime knows."""
    model.ir_version, model.opset_import[0].version = 10, 21
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.node[0].domain = domain
    return model


@pytest.fixture
def save(tmp_path):
    def save(op, *inputs, domain="com.microsoft", unnamed=(), opset=None, **settings):
        model, feeds = model_of(op, inputs, **settings)
        if opset:  # QLinearSoftmax has it as an attribute
            model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
        for index in sorted(unnamed, reverse=True):
            model.graph.node[0].output[index] = ""
            del model.graph.output[index]
        onnx.save(in_domain(model, domain), tmp_path / "model.onnx")
        return tmp_path / "model.onnx", feeds

    return save


@pytest.fixture
def run(save):
    def run(op, *inputs, **settings):
        path, feeds = save(op, *inputs, **settings)
        results = jitfuse.load(path)(*feeds.values())
        return results if isinstance(results, tuple) else (results,)

    return run


@pytest.fixture
def theirs(save):
    def theirs(op, *inputs, **settings):
        path, feeds = save(op, *inputs, **settings)
        return onnxruntime.InferenceSession(path).run(None, feeds)

    return theirs


@pytest.fixture
def agrees(run, theirs):
    def agrees(op, *inputs, tolerance=1e-5, **settings):
        for result, wanted in zip(run(op, *inputs, **settings), theirs(op, *inputs, **settings), strict=True):
            assert_allclose(result, wanted, rtol=tolerance, atol=tolerance * np.abs(wanted).max(), strict=True)

    return agrees


# ---- MatMulNBits


def nbits(rows=(3,), depth=64, columns=10, bits=4, size=32, zeros=None, dtype=np.float32):
    blocks = -(-depth // size)
    points = {"packed": random_bytes(columns, -(-blocks * bits // 8)), "float": (other(columns, blocks) + 7)}.get(zeros)
    inputs = [
        normal(*rows, depth).astype(dtype),
        random_bytes(columns, blocks, size * bits // 8),
        normal(columns, blocks).astype(dtype),
        points,
    ]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": size}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize(("rows", "depth", "size"), [((1,), 96, 32), ((2, 19), 70, 16), ((), 9, 128)])
def test_matmul_nbits_follows_its_formula(run, bits, zeros, rows, depth, size):
    (x, codes, scales, points), attributes = nbits(rows, depth, 21, bits, size, zeros)

    def unpacked(packed):
        parts = packed[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
        return parts.reshape(*packed.shape[:-1], -1)

    zero = unpacked(points)[:, : scales.shape[1]] if zeros == "packed" else points if zeros else 2 ** (bits - 1)
    weights = ((unpacked(codes) - np.float64(zero)[..., None]) * scales[..., None]).reshape(21, -1)[:, :depth]
    wanted = x @ weights.T + normal(21)
    (y,) = run("MatMulNBits", x, codes, scales, points, None, normal(21), constants=True, **attributes)
    assert_allclose(y, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(
    "case",
    [{}, {"zeros": "packed", "depth": 90}, {"zeros": "float"}, {"bits": 8, "zeros": "packed"}, {"bits": 2}],
    ids=str,
)
@pytest.mark.parametrize("form", [{"constants": True}, {"dynamic": True}], ids=str)
def test_matmul_nbits(agrees, case, form):
    inputs, attributes = nbits(**case)
    agrees("MatMulNBits", *inputs, **attributes, **form)


def test_matmul_nbits_of_halves_and_flat_scales(agrees):
    (x, codes, scales, _), attributes = nbits(dtype=np.float16)
    agrees("MatMulNBits", x, codes, scales.ravel(), constants=True, tolerance=2e-3, **attributes)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_lower_accuracy_levels_cost_no_precision(run, theirs, level):
    inputs, attributes = nbits()
    (y,) = run("MatMulNBits", *inputs, constants=True, accuracy_level=level, **attributes)
    assert_allclose(y, theirs("MatMulNBits", *inputs, constants=True, **attributes)[0], atol=1e-3)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize("bits", [4, 8])
def test_the_sums_of_the_blocks_are_not_stored(save, bits, zeros):
    inputs, attributes = nbits((100,), 2048, 1024, bits, zeros=zeros)
    path, feeds = save("MatMulNBits", *inputs, constants=True, accuracy_level=4, **attributes)
    plan = jitfuse.load(path).dump("plan", *feeds.values())
    assert int(re.search(r"a block of (\d+) bytes", plan)[1]) < 2 * inputs[0].nbytes


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_accuracy_level_4_rounds_each_block_of_activations_to_8_bits(run, theirs, bits):
    (x, *weights), attributes = nbits(bits=bits)
    x[0, : attributes["block_size"]] = 0
    blocks = x.reshape(len(x), -1, attributes["block_size"])
    step = np.maximum(np.abs(blocks).max(axis=-1, keepdims=True) / np.float32(127), np.float32(1e-30))
    rounded = (np.rint(blocks / step) * step).reshape(x.shape)
    (y,) = run("MatMulNBits", x, *weights, constants=True, accuracy_level=4, **attributes)
    (expected,) = theirs("MatMulNBits", rounded, *weights, constants=True, **attributes)
    assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("index", "replacement", "changes", "cause"),
    [
        (0, normal(3, 60), {}, r"A is f32\[3, 60\], but K is 64"),
        (1, random_bytes(10, 4, 8), {}, r"B must be u8\[10, 2, 16\] .* not u8\[10, 4, 8\]"),
        (2, normal(2, 10), {}, r"scales must be f32\[10, 2\] .* not f32\[2, 10\]"),
        (3, random_bytes(10, 2), {}, r"zero_points must be u8\[10, 1\] .* not u8\[10, 2\]"),
        (3, None, {"block_size": 24}, "'block_size' must be a power of two from 16 up, not 24"),
        (3, None, {"block_size": 64}, r"B must be u8\[10, 1, 32\]"),
        (3, None, {"N": -1}, "'N' must be from 1"),
        (3, None, {"N": 2**31 - 1, "K": 2**31 - 1}, "K is 2147483647"),
    ],
)
def test_matmul_nbits_names_the_sizes_that_do_not_fit(run, index, replacement, changes, cause):
    inputs, attributes = nbits()
    inputs[index] = replacement
    with pytest.raises(ValueError, match=f"y0.*MatMulNBits.*{cause}"):
        run("MatMulNBits", *inputs, **attributes | changes)


# ---- GatherBlockQuantized

IDS = np.array([[6, 0, -2], [3, 3, 1]])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_bytes(agrees, bits, has_zeros):
    zeros = random_bytes(7, bits // 2) if has_zeros else None
    agrees("GatherBlockQuantized", random_bytes(7, 7 * bits), IDS, normal(7, 4), zeros, bits=bits, block_size=16)


def test_each_row_of_zero_points_starts_a_byte(run, theirs):
    """ONNX Runtime 1.24 misreads rows of an odd number of blocks, so it gets one block more."""
    data, scales, zeros = random_bytes(7, 32), normal(7, 4), random_bytes(7, 2)
    (y,) = run("GatherBlockQuantized", data[:, :24], IDS, scales[:, :3], zeros, block_size=16)
    assert_allclose(y, theirs("GatherBlockQuantized", data, IDS, scales, zeros, block_size=16)[0][..., :48], rtol=1e-6)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("shape", "blocks", "axes"), [((7, 40), (7, 3), (0, 1)), ((33, 7, 3), (3, 7, 3), (-2, 0))])
def test_gather_from_a_4_bit_type(tmp_path, dtype, has_zeros, shape, blocks, axes):
    tensors = {"data": random_bytes(*shape).astype(dtype), "scales": normal(*blocks)}
    tensors |= {"zeros": random_bytes(*blocks).astype(dtype)} if has_zeros else {}
    model, feeds = model_of("GatherBlockQuantized", [IDS], gather_axis=axes[0], quantize_axis=axes[1], block_size=16)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in tensors.items())
    model.graph.node[0].input[:] = ["data", "x0", *list(tensors)[1:]]
    onnx.save(in_domain(model, "com.microsoft"), tmp_path / "model.onnx")
    (wanted,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    program = jitfuse.load(tmp_path / "model.onnx")
    assert_allclose(program(IDS), wanted, rtol=1e-6, strict=True)
    assert shape[-1] % 2 or program.counter("precomputed_bytes") < tensors["data"].size


@pytest.mark.parametrize(
    ("inputs", "attributes", "cause"),
    [
        ([normal(7, 2)], {}, r"scales must be f32\[7, 3\] .* not f32\[7, 2\]"),
        ([normal(7, 3), random_bytes(7, 3)], {}, r"zero_points must be u8\[7, 2\] .* not u8\[7, 3\]"),
        ([normal(7, 3)], {"block_size": 8}, "'block_size' must be a power of two from 16 up, not 8"),
        ([normal(7, 3)], {"quantize_axis": 2}, r"data is u8\[7, 20\], but .* axes 0 and 2"),
    ],
)
def test_gather_names_the_sizes_that_do_not_fit(run, inputs, attributes, cause):
    with pytest.raises(ValueError, match=f"y0.*GatherBlockQuantized.*{cause}"):
        run("GatherBlockQuantized", random_bytes(7, 20), IDS, *inputs, **{"block_size": 16} | attributes)


# ---- Activations, products and norms

X, ROW = normal(2, 3, 16), normal(16)


@pytest.mark.parametrize(
    ("op", "inputs", "settings"),
    [
        ("Gelu", [X], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, ROW], {}),
        ("BiasGelu", [X, ROW], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("FusedMatMul", [X, normal(5, 16)], {"transB": 1, "alpha": 0.25, "transBatchA": 0}),
        ("FusedMatMul", [X, normal(2, 3, 4)], {"transA": 1}),
        ("SimplifiedLayerNormalization", [X, ROW], {"domain": "", "epsilon": 0.1, "stash_type": 1}),
        ("SimplifiedLayerNormalization", [X, X[0]], {"domain": "", "axis": 1}),
        ("SkipLayerNormalization", [X, other(2, 3, 16), ROW], {}),
        ("SkipLayerNormalization", [X, X[0], ROW, other(16), -ROW], {"outputs": 4, "unnamed": [1, 2]}),
        ("SkipSimplifiedLayerNormalization", [X * 1e-4, X * 1e-4, ROW], {}),
        ("SkipSimplifiedLayerNormalization", [X, X[:1], ROW, -ROW], {"outputs": 4, "unnamed": [1, 2], "epsilon": 0.1}),
    ],
)
def test_small_fusions(agrees, op, inputs, settings):
    agrees(op, *inputs, **settings)


def test_a_skip_norm_gives_its_statistics(run):
    _, mean, inverse, _ = run("SkipLayerNormalization", X, X, ROW, outputs=4, epsilon=0.5)
    assert_allclose(mean, (2 * X).mean(-1, keepdims=True), atol=1e-6)
    assert_allclose(inverse, ((2 * X).var(-1, keepdims=True) + 0.5) ** -0.5, rtol=1e-5)


# ---- Attention

ANGLES = [np.cos(normal(20, 8)), np.sin(normal(20, 8))]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("x", "ids", "attributes"),
    [
        (normal(2, 3, 32), [[4, 1, 7], [0, 19, 2]], {}),
        (normal(2, 3, 32), [5], {"interleaved": 1, "scale": 1.0}),
        (normal(2, 4, 3, 16), [[4, 1, 7], [0, 19, 2]], {}),
        (normal(2, 3, 64), [2], {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(agrees, x, ids, attributes, dynamic):
    agrees("RotaryEmbedding", x, ids, *ANGLES, dynamic=dynamic, **attributes)


def grouped(count, totals, room):
    """The inputs for `count` new tokens. The past is 0 after each sequence, as ONNX Runtime leaves the present."""
    batch = len(totals)
    is_past = np.arange(room)[:, None] < np.reshape(totals, (-1, 1, 1, 1)) - count
    past = [make(batch, 2, room, 16) * is_past for make in (normal, other)]
    new = [normal(batch, count, 64), normal(batch, count, 32), other(batch, count, 32)]
    return [*new, *past, np.int32(totals) - 1, np.int32(max(totals))]


HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
STEPS = [(5, [5, 5], 0), (1, [7], 6), (1, [4, 9], 12), (3, [8], 5), (4, [4], 12)]


@pytest.mark.parametrize("step", STEPS, ids=str)
@pytest.mark.parametrize(
    "attributes",
    [
        {"scale": 0.0, "smooth_softmax": 0},
        {"do_rotary": 1, "local_window_size": 3, "dynamic": True},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "scale": 0.4},
    ],
    ids=str,
)
def test_group_query_attention(agrees, step, attributes):
    agrees("GroupQueryAttention", *grouped(*step), *ANGLES * ("do_rotary" in attributes), **HEADS, **attributes)


@pytest.mark.parametrize("step", STEPS[:2], ids=str)
def test_group_query_attention_packed_with_positions_and_a_bias(agrees, step):
    count, totals, _ = step
    inputs = grouped(*step)
    ids = random_bytes(len(totals), count).astype(np.int64) % 10
    packed, bias = np.concatenate(inputs[:3], -1), normal(1, 4, count, max(totals))
    agrees("GroupQueryAttention", packed, None, None, *inputs[3:], *ANGLES, ids, bias, do_rotary=1, **HEADS)


def test_a_first_prompt_may_be_padded_and_have_no_past(run, theirs):
    inputs = grouped(5, [3, 5], 0)
    inputs[3:5] = None, None
    y, wanted = (call("GroupQueryAttention", *inputs, **HEADS)[0] for call in (run, theirs))
    assert_allclose(y[0, :3], wanted[0, :3], atol=1e-5)
    assert_allclose(y[1], wanted[1], atol=1e-5)


@pytest.mark.parametrize("totals", [[4], [4, 9]])
def test_what_follows_a_sequence_in_its_buffer_is_not_read(run, theirs, totals):
    inputs = grouped(1, totals, 12)
    wanted = theirs("GroupQueryAttention", *inputs, **HEADS)[0]
    inputs[3:5] = (np.where(past == 0, np.nan, past) for past in inputs[3:5])
    assert_allclose(run("GroupQueryAttention", *inputs, **HEADS)[0], wanted, atol=1e-5)


@pytest.mark.parametrize("grows", [False, True])
def test_a_cache_in_one_buffer_gives_the_results_of_two(save, grows):
    inputs = grouped(1, [7], 6 if grows else 12)
    path, feeds = save("GroupQueryAttention", *inputs, **HEADS)
    wanted = onnxruntime.InferenceSession(path).run(None, feeds)
    caches = [np.pad(past, [(0, 0), (0, 0), (0, 12 - past.shape[2]), (0, 0)]) for past in inputs[3:5]]
    inputs[3:5] = (cache[:, :, : past.shape[2]] for cache, past in zip(caches, inputs[3:5], strict=True))
    out = (np.empty_like(wanted[0]), *(cache[:, :, : wanted[1].shape[2]] for cache in caches))
    jitfuse.load(path)(*inputs, out=out)
    for result, expected in zip(out, wanted, strict=True):
        assert_allclose(result, expected, atol=1e-5)


Q, K, V = normal(2, 3, 16), other(2, 3, 16), normal(2, 3, 24)
PAST = [normal(2, 2, 4, 8), other(2, 2, 4, 8)]


@pytest.mark.parametrize(
    ("inputs", "settings"),
    [
        ([Q, K, V, normal(56)], {"dynamic": True}),
        ([Q, K, V, None, np.int32([2, 3])], {"scale": 0.5}),
        ([Q, K, V, None, np.int32([[1, 0, 1], [0, 1, 1]]), normal(1, 2, 3, 3)], {"mask_filter_value": -2.0}),
        ([Q, K, V, None, np.int32(normal(2, 3, 3) > 0) | np.eye(3, dtype=np.int32)], {}),
        ([Q, *PAST, normal(48)], {}),
        ([Q, K, -Q, None, None, None, *PAST], {"unidirectional": 1, "outputs": 3}),
        ([Q[:, :1], K[:, :1], -Q[:, :1], normal(48), None, None, *PAST], {"unidirectional": 1, "outputs": 3}),
    ],
)
def test_multi_head_attention(agrees, inputs, settings):
    agrees("MultiHeadAttention", *inputs, num_heads=2, **settings)


# ---- What the optimizer writes


WEIGHTS, TOKENS = [normal(8, 24) / 3, normal(24)], np.int32([[3, 0, 6], [2, 2, 5]])
PADDING = np.int32([[1, 1, 0], [1, 1, 1]])
TABLES = [normal(7, 8), normal(5, 8), normal(2, 8), normal(8), other(8)]
IMAGE, FILTERS = normal(2, 3, 6, 5), [normal(4, 3, 3, 3), normal(4)]


@pytest.mark.parametrize(
    ("op", "inputs", "settings"),
    [
        ("Attention", [normal(2, 3, 8), *WEIGHTS], {"unidirectional": 1, "scale": 0.3}),
        ("Attention", [normal(2, 3, 8), *WEIGHTS, np.int32([2, 3])], {"qkv_hidden_sizes": [6, 6, 12]}),
        ("Attention", [normal(2, 3, 8), *WEIGHTS, PADDING, None, normal(1, 2, 3, 3)], {"mask_filter_value": -2.0}),
        ("Attention", [normal(2, 3, 8), *WEIGHTS, None, normal(2, 2, 2, 5, 4)], {"unidirectional": 1, "outputs": 2}),
        ("EmbedLayerNormalization", [TOKENS, TOKENS % 2, *TABLES, PADDING], {"outputs": 3, "mask_index_type": 1}),
        (
            "EmbedLayerNormalization",
            [TOKENS, None, *TABLES[:2], None, *TABLES[3:], None, TOKENS[:1] % 5],
            {"outputs": 2},
        ),
        ("FusedConv", [IMAGE, *FILTERS, normal(2, 4, 4, 3)], {"activation": "Relu"}),
        ("FusedConv", [IMAGE, *FILTERS], {"activation": "Clip", "activation_params": [-1.0, 2.0], "strides": [2, 1]}),
        ("FusedConv", [IMAGE, FILTERS[0]], {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
        ("FusedGemm", [normal(3, 8), *WEIGHTS], {"activation": "LeakyRelu", "activation_alpha": 0.2, "alpha": 2.0}),
        ("FusedGemm", [normal(3, 24), WEIGHTS[0]], {"activation": "Tanh", "transB": 1}),
    ],
)
def test_fused_layers(agrees, op, inputs, settings):
    agrees(op, *inputs, **settings, **({"num_heads": 2} if op == "Attention" else {}))


def test_a_mask_of_ends_and_starts_is_not_taken_for_lengths(run):
    with pytest.raises(ValueError, match="Attention"):
        run("Attention", normal(1, 3, 8), *WEIGHTS, np.int32([3, 1]), num_heads=2)


# ---- What the quantizer writes


def quantized(*shape, scale=0.02, zero=120):
    return [random_bytes(*shape), np.float32(scale), np.uint8(zero)]


RESULT, BY_COLUMN = [np.float32(0.03), np.uint8(100)], [np.abs(normal(24)) / 99, random_bytes(24)]
SIGNED = [random_bytes(4, 9).view(np.int8), np.float32(0.02), np.int8(9)]
SUMS = random_bytes(24).astype(np.int32) * 40


@pytest.mark.parametrize(
    ("op", "inputs", "settings"),
    [
        ("QLinearAdd", [*quantized(4, 9), *quantized(9, scale=0.01), *RESULT], {}),
        ("QLinearMul", [*SIGNED, *SIGNED, RESULT[0], np.int8(-5)], {}),
        ("QLinearSigmoid", [*quantized(4, 9), np.float32(1 / 256), np.uint8(0)], {}),
        ("QLinearLeakyRelu", [*quantized(4, 9), *RESULT], {"alpha": 0.3}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0)], {"axis": 1, "opset": 11}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0)], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0)], {"opset": 11}),
        ("QLinearAveragePool", [*quantized(1, 2, 6, 5), *RESULT], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
        ("QLinearGlobalAveragePool", [*quantized(2, 3, 2, 2), *RESULT], {"channels_last": 0}),
        ("QLinearConcat", [*RESULT, *quantized(2, 3), *quantized(2, 5, zero=3), *quantized(2, 1)], {"axis": 1}),
        ("QLinearWhere", [normal(4, 9) > 0, *quantized(4, 9), *quantized(9, zero=3), *RESULT], {}),
        ("QGemm", [*quantized(3, 8), random_bytes(24, 8), *BY_COLUMN, SUMS, *RESULT], {"transB": 1, "alpha": 0.5}),
        ("QuantizeLinear", [normal(4, 9), np.float32(1e-4), np.int16(7)], {}),
    ],
)
def test_quantized_results_are_within_a_step(run, theirs, op, inputs, settings):
    (result,), (wanted,) = run(op, *inputs, **settings), theirs(op, *inputs, **settings)
    assert len(np.unique(wanted)) > 4
    assert_allclose(result, wanted, rtol=0, atol=1, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "settings"),
    [
        ("QGemm", [*quantized(8, 3), random_bytes(8, 24), *BY_COLUMN, SUMS], {"transA": 1}),
        ("DynamicQuantizeMatMul", [normal(2, 3, 8), random_bytes(8, 24), *BY_COLUMN, normal(24)], {}),
        ("DynamicQuantizeMatMul", [normal(8), random_bytes(2, 8, 24), normal(2, 1, 24)], {}),
        ("MatMulIntegerToFloat", [random_bytes(3, 8), random_bytes(8, 24), RESULT[0], BY_COLUMN[0], RESULT[1]], {}),
        (
            "QAttention",
            [
                random_bytes(2, 3, 8),
                random_bytes(8, 24),
                normal(24),
                RESULT[0] / 9,
                BY_COLUMN[0],
                PADDING,
                RESULT[1],
                BY_COLUMN[1],
            ],
            {"num_heads": 2},
        ),
    ],
)
def test_integer_products_that_give_floats(agrees, op, inputs, settings):
    agrees(op, *inputs, **settings)


def test_quantized_embeddings(agrees):
    tables = [random_bytes(*table.shape) for table in TABLES]
    scales, zero_points = np.float32([0.01, 0.02, 0.03, 0.04, 0.05]), np.uint8([90, 100, 110, 120, 130])
    agrees("QEmbedLayerNormalization", TOKENS, TOKENS % 2, *tables, PADDING, *scales, *zero_points, outputs=2)


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_a_quantized_lstm_is_within_the_rounding_of_its_activations(agrees, shape):
    scales = [(1 + np.abs(normal(*shape))) / 500, np.full(shape, 128, np.uint8)]
    inputs = [normal(4, 2, 5), random_bytes(2, 5, 12), random_bytes(2, 3, 12), normal(2, 24), *[None] * 4, *scales * 2]
    agrees("DynamicQuantizeLSTM", *inputs, hidden_size=3, direction="bidirectional", outputs=3, tolerance=0.01)


# ---- Nothing is dropped


@pytest.mark.parametrize(
    ("op", "inputs", "settings", "cause"),
    [
        ("MatMulNBits", [*nbits()[0], np.zeros(64, np.int32)], nbits()[1], "g_idx"),
        ("MatMulNBits", nbits()[0], nbits()[1] | {"bits": 3}, "'bits' must be 2, 4 or 8, not 3"),
        ("GatherBlockQuantized", [random_bytes(7, 8), IDS, normal(7, 1)], {"gather_axis": 1}, "gather_axis"),
        ("QLinearGlobalAveragePool", [*quantized(2, 3, 2, 2), *RESULT], {"channels_last": 1}, "channels_last"),
        ("FusedGemm", [normal(3, 8), *WEIGHTS], {"activation": "ScaledTanh"}, "ScaledTanh"),
        ("Attention", [normal(2, 3, 8), *WEIGHTS], {"num_heads": 2, "do_rotary": 1}, "do_rotary"),
        ("FusedMatMul", [X, X], {"transBatchB": 1}, "transBatchB"),
        ("RotaryEmbedding", [X, [0], *ANGLES], {"scale": 2.0}, "'scale'"),
        ("RotaryEmbedding", [X, [0], *ANGLES], {"is_packed_batching": 1}, "is_packed_batching"),
        ("GroupQueryAttention", grouped(1, [2], 1), HEADS | {"smooth_softmax": 1}, "smooth_softmax"),
        ("GroupQueryAttention", grouped(1, [2], 1), HEADS | {"qk_output": 1}, "qk_output"),
        ("GroupQueryAttention", [*grouped(1, [2], 1), *[None] * 4, normal(4)], HEADS, "head_sink"),
        ("MultiHeadAttention", [normal(2, 3, 2, 3, 8)], {"num_heads": 2}, "packed"),
        ("MultiHeadAttention", [Q, K, K, None, None, None, *PAST, np.int32(2)], {"num_heads": 2}, "input 9, 'x8'"),
        ("MultiHeadAttention", [Q, K, K], {"num_heads": 2, "outputs": 4}, "output 4"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(run, op, inputs, settings, cause):
    with pytest.raises(NotImplementedError, match=cause):
        run(op, *inputs, **settings)

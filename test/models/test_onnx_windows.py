"""Convolutions, pools, resizes and einsums with random attributes, against ONNX's reference, ONNX Runtime and NumPy.

Each case is loaded in one of three ways: with fixed sizes, with constant weights, or with nothing known of its shapes.
"""

import os
import re

import jitfuse
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from test_onnx_nodes import model_of

SEEDS = range(int(os.environ.get("JITFUSE_TEST_COUNT", "40")))
LOADINGS = [{}, {"constants": True}, {"dynamic": True}]
OPSET = 22


@pytest.fixture(params=SEEDS)
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def load(tmp_path):
    def load(model):
        if isinstance(model, str):
            (tmp_path / "model.jit").write_text(model)
            return jitfuse.load(tmp_path / "model.jit")
        onnx.save(model, tmp_path / "model.onnx")
        return jitfuse.load(tmp_path / "model.onnx")

    return load


def by_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def by_onnxruntime(model, feeds):
    model.ir_version = 10
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


@pytest.fixture
def agrees(load, rng):
    def agrees(oracle, op, *inputs, opset=OPSET, **settings):
        expected = oracle(*model_of(op, inputs, opset, **settings))
        model, feeds = model_of(op, inputs, opset, **settings, **pick(rng, *LOADINGS))
        results = load(model)(*feeds.values())
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            case = f"{[np.shape(x) for x in inputs]} {settings}"
            assert_allclose(result, wanted, rtol=2e-5, atol=2e-5, strict=True, err_msg=case)

    return agrees


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def whole(rng, *shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


def some(rng, low, high, count):
    return rng.integers(low, np.add(high, 1), count).tolist()


def random_sliding(rng):
    """Attributes, and spatial sizes that the kernel fits in."""
    rank = pick(rng, 1, 2, 2, 3)
    taps, dilations = some(rng, 1, 4, rank), some(rng, 1, pick(rng, 1, 3), rank)
    sizes = (np.subtract(taps, 1) * dilations + some(rng, 1, 18 // rank, rank)).tolist()
    attributes = {"kernel_shape": taps, "strides": some(rng, 1, 3, rank), "dilations": dilations}
    if rng.integers(3):
        return {**attributes, "pads": some(rng, 0, np.array(taps * 2) - 1, 2 * rank)}, sizes
    return {**attributes, "auto_pad": pick(rng, "VALID", "SAME_UPPER", "SAME_LOWER")}, sizes


def test_conv(agrees, rng):
    attributes, sizes = random_sliding(rng)
    groups, channels, outputs = pick(rng, 1, 1, 2, 9), pick(rng, 1, 3, 8), pick(rng, 1, 2, 17)
    x = whole(rng, pick(rng, 1, 2), groups * channels, *sizes)
    weight = whole(rng, groups * outputs, channels, *attributes["kernel_shape"])
    bias = [whole(rng, groups * outputs)] * pick(rng, 0, 1)
    agrees(by_reference, "Conv", x, weight, *bias, group=groups, **attributes)


def test_conv_transpose(agrees, rng):
    attributes, sizes = random_sliding(rng)
    rank, strides = len(sizes), np.array(attributes["strides"])
    spans = np.subtract(attributes["kernel_shape"], 1) * attributes["dilations"] + 1
    if attributes.get("auto_pad", "").startswith("SAME"):  # ONNX Runtime's result is short if the stride skips outputs
        attributes["strides"] = np.minimum(strides, spans).tolist()
    elif rng.integers(3):
        attributes["output_padding"] = some(rng, 0, strides - 1, rank)
    else:
        attributes.pop("pads", None)
        attributes["output_shape"] = np.maximum(
            (np.array(sizes) - 1) * strides + spans - some(rng, 0, 3, rank), 1
        ).tolist()
    groups, channels, outputs = pick(rng, 1, 1, 3), pick(rng, 1, 4), pick(rng, 1, 9)
    x = whole(rng, pick(rng, 1, 2), groups * channels, *sizes)
    weight = whole(rng, groups * channels, outputs, *attributes["kernel_shape"])
    bias = [whole(rng, groups * outputs)] * pick(rng, 0, 1)
    agrees(by_onnxruntime, "ConvTranspose", x, weight, *bias, group=groups, **attributes)


def random_pool(rng):
    attributes, sizes = random_sliding(rng)
    if "pads" in attributes:
        attributes["ceil_mode"] = pick(rng, 0, 1)
    else:  # ONNX Runtime pads as if there were no dilation, and crops if the stride is longer than the kernel
        del attributes["dilations"]
        attributes["strides"] = np.minimum(attributes["strides"], attributes["kernel_shape"]).tolist()
    return whole(rng, pick(rng, 1, 2), pick(rng, 1, 3, 9), *sizes), attributes


def test_max_pool(agrees, rng):
    x, attributes = random_pool(rng)
    agrees(by_onnxruntime, "MaxPool", x, outputs=pick(rng, 1, 2), storage_order=pick(rng, 0, 1), **attributes)


def test_average_pool(agrees, rng):
    x, attributes = random_pool(rng)
    agrees(by_onnxruntime, "AveragePool", x, **attributes)


def test_average_pool_that_counts_pads(agrees, rng):
    """ONNX Runtime miscounts pads that differ between the ends, so it is given an input that is padded already."""
    x, attributes = random_pool(rng)
    attributes.pop("auto_pad", None)
    pads = attributes.pop("pads", [0] * 2 * (x.ndim - 2))
    padded = np.pad(x, [(0, 0), (0, 0), *np.reshape(pads, (2, -1)).T])
    [shape] = [y.shape for y in by_onnxruntime(*model_of("AveragePool", [x], OPSET, pads=pads, **attributes))]
    [means] = by_onnxruntime(*model_of("AveragePool", [padded], OPSET, **attributes))
    agrees(lambda *_: [means[tuple(map(slice, shape))]], "AveragePool", x, count_include_pad=1, pads=pads, **attributes)


def test_norms_of_windows(agrees, rng):
    x, attributes = random_pool(rng)
    agrees(by_onnxruntime, "LpPool", x, p=pick(rng, 1, 2, 3), **attributes)
    agrees(by_reference, "LRN", x, size=pick(rng, 1, 2, 5, 30), alpha=0.3, beta=pick(rng, 0.5, 0.75), bias=2.0)


def test_resize(agrees, rng):
    x = whole(rng, *some(rng, 1, 3, 2), *(pick(rng, 1, 4, 5, 12) for _ in range(pick(rng, 1, 2))))
    axes = pick(rng, list(range(2, x.ndim)), [-1, 1], [1, 2])
    axes = list(dict.fromkeys(axis % x.ndim for axis in axes))
    mode = pick(rng, "nearest", "linear", "cubic")
    coordinates = pick(
        rng,
        *["half_pixel", "asymmetric"] * 2,
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "tf_crop_and_resize",
    )
    attributes = {"axes": axes, "mode": mode, "coordinate_transformation_mode": coordinates, "extrapolation_value": 9.0}
    if mode == "nearest":
        attributes["nearest_mode"] = pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes.update(
            antialias=pick(rng, 0, 0, 1), exclude_outside=pick(rng, 0, 0, 1), cubic_coeff_a=pick(rng, -0.5, -0.75)
        )
    roi = np.float32([pick(rng, 0, 0.25, -0.25) for _ in axes] + [pick(rng, 1, 0.5, 1.25) for _ in axes])
    lengths = np.take(x.shape, axes)
    scales = np.float32(
        [pick(rng, 2, 3, 4, 0.5, 0.25, 1.375, 0.8125) if n > 3 else pick(rng, 1, 2, 2.5) for n in lengths]
    )
    if rng.integers(2):
        agrees(by_reference, "Resize", x, roi, scales, **attributes)
    else:
        policy = pick(rng, "stretch", "stretch", "not_larger", "not_smaller")
        agrees(
            by_reference,
            "Resize",
            x,
            roi,
            None,
            np.int64(lengths * scales),
            keep_aspect_ratio_policy=policy,
            **attributes,
        )


def test_resize_before_opset_11(agrees, rng):
    op, opset = pick(rng, ("Resize", 10), ("Upsample", 9))
    factors = [1, 2, 3, 1.25, 2.5] + [0.5, 0.75] * (op == "Resize")
    scales = np.float32([1, 1, pick(rng, *factors), pick(rng, *factors)])
    agrees(by_onnxruntime, op, whole(rng, 1, 2, 4, 7), scales, opset=opset, mode=pick(rng, "nearest", "linear"))


def test_einsum(agrees, rng):
    sizes = dict(zip("abcdEF", some(rng, 1, 5, 6), strict=True))
    batch, terms, operands = some(rng, 1, 3, pick(rng, 0, 0, 1, 2)), [], []
    for _ in range(pick(rng, 1, 2, 2, 3, 4, 10)):
        letters = [pick(rng, *sizes) for _ in range(rng.integers(4))]
        own = {letter: pick(rng, size, size, size, 1) for letter, size in sizes.items()}
        shape, at = [own[letter] for letter in letters], rng.integers(len(letters) + 1)
        if batch:
            letters.insert(at, "...")
            shape[at:at] = batch[rng.integers(len(batch) + 1) :]
        terms.append("".join(letters))
        operands.append(whole(rng, *shape, dtype=np.float64))
    equation = ", ".join(terms)
    if rng.integers(3):
        output = [letter for letter in sizes if letter in equation and rng.integers(2)] + ["..."] * bool(batch)
        equation += " -> " + "".join(rng.permutation(output))
    agrees(lambda *_: [np.einsum(equation, *operands)], "Einsum", *operands, equation=equation)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_modes(load, mode):
    x, taps = np.float32([3, 1, 4, 1, 5]), np.float32([1, 10, 100])
    conv = load(
        f'def f(x: f32[1, 1, N], w: f32[1, 1, 3]):\n    return conv(x, w, pads=[2, 1], padding_mode="{mode}")\n'
    )
    assert_array_equal(conv(x[None, None], taps[None, None])[0, 0], np.correlate(np.pad(x, (2, 1), mode), taps))


@pytest.mark.parametrize("op", ["conv", "conv_transpose"])
def test_halves_are_rounded_once(load, op):
    conv = load(f"def f(x: f16[1, 2, 1], w: f16[A, B, 1], b: f16[1]):\n    return {op}(x, w, b)\n")
    weight = np.ones((1, 2, 1) if op == "conv" else (2, 1, 1), np.float16)
    assert conv(np.float16([[[2048], [1]]]), weight, np.float16([1])).item() == 2050


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("conv(x, w, strides=2)", (0, 6, 2, 3)),
        ("conv_transpose(x, w[:4], strides=2)", (0, 4, 11, 15)),
        ("max_pool(x, 2, pads=1)", (0, 4, 6, 8)),
        ("resize(x, scales=[1, 1, 0.1, 1.5])", (0, 4, 0, 10)),
        ('einsum("nchw,ocij->no", x, w)', (0, 6)),
    ],
)
def test_an_empty_batch(load, call, shape):
    model = load(f"def f(x: f32[N, 4, H, W], w: f32[6, 4, 3, 3]):\n    return {call}\n")
    assert model(np.ones((0, 4, 5, 7), np.float32), np.ones((6, 4, 3, 3), np.float32)).shape == shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("conv(x, w, dilations=3)", "conv: the kernel spans 7, but axis 2 of f32[1, 4, 5, 7] is only 5"),
        ("conv(x, w, groups=3)", "conv: the 4 channels of f32[1, 4, 5, 7] do not divide into 3 groups"),
        ("conv(x, w, groups=2)", "the weight f32[6, 4, 3, 3] takes 8 channels with groups=2"),
        ("conv(x, w[:, :1], groups=4)", "the 6 output channels of the weight f32[6, 1, 3, 3] do not divide"),
        ("conv(x, w, x[0, 0, 0])", "the bias must have one element for each output channel"),
        ("conv(x, w, strides=0)", "strides must be from 1 to 2^56, not 0"),
        ("conv(x, w, pads=[1, 1, 1])", "pads has 3 entries"),
        ('conv(x, w, pads=1, auto_pad="same_upper")', "pads or auto_pad, but not both"),
        ("conv_transpose(x, w)", "conv_transpose: the channels of x differ"),
        ("conv_transpose(x, w[:4], pads=4)", "grows to 7, of which the pads leave nothing"),
        ("max_pool(x, 8, pads=1)", "max_pool: the kernel spans 8, but axis 2 of f32[1, 4, 5, 7] is only 7"),
        ("average_pool(x[0, 0], 2)", "1 to 6 spatial axes, but is f32[5, 7]"),
        ("resize(x)", "resize: needs either sizes or scales"),
        ("resize(x, scales=[2, 2])", "scales has 2 entries, but 4 axes"),
        ("resize(x, scales=-1.0, axes=2)", "scales must be finite and above 0, not -1"),
        ("resize(x, scales=1e30, axes=2)", "2^56"),
        ('einsum("abcd,abcd", x, w)', "einsum: 'abcd,abcd': 'c' is 3 in operand 2, f32[6, 4, 3, 3], but 5 before it"),
        ('einsum("abcc", x)', "the axes 'c' of f32[1, 4, 5, 7] differ in size"),
        ('einsum("abc", x)', "term 1 names 3 axes, but its operand is f32[1, 4, 5, 7]"),
        ('einsum("ab,cd", x)', "there are 2 terms for 1 operands"),
        ('einsum("ab..", x)', "character 3 is not a letter"),
        ('einsum("abcd->aa", x)', "the output's 'a' is repeated, or in no operand"),
        ('einsum("a...->a", x)', "the output has no ellipsis"),
    ],
)
def test_bad_input_is_named_with_its_sizes(load, call, message):
    with pytest.raises((ValueError, MemoryError, OverflowError), match=re.escape(message)):
        load(f"def f(x: f32[1, 4, 5, 7], w: f32[6, 4, 3, 3]):\n    return {call}\n")


def test_resized_integers_round_and_saturate(load):
    model, feeds = model_of("Resize", [np.uint8([0, 255, 3]), None, np.float32([4])], OPSET, mode="cubic")
    assert_array_equal(load(model)(*feeds.values()), by_reference(model, feeds)[0], strict=True)


def test_a_scale_that_f32_rounds_down_loses_no_element(load):
    model, feeds = model_of("Resize", [np.ones(10, np.float32), None, np.float32([0.7])], OPSET)
    assert load(model)(*feeds.values()).shape == by_onnxruntime(model, feeds)[0].shape == (7,)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("scale", "gathers"), [(2, False), (3, False), (0.25, False), (1.5, True)])
def test_only_uneven_resizes_gather(load, mode, scale, gathers):
    model = load(f'def f(x: f32[1, 3, 8, 8]):\n    return resize(x, scales=[1, 1, {scale}, {scale}], mode="{mode}")\n')
    assert ("gather(" in model.dump("fused", np.ones((1, 3, 8, 8), np.float32))) == gathers


def test_an_einsum_is_ordered_by_cost(load):
    """From the left, it would need a matrix of 2^38 elements."""
    model = load('def f(a: f32[N], b: f32[N], c: f32[N]):\n    return einsum("i,j,j->i", a, b, c)\n')
    ones = np.ones(2**19, np.float32)
    assert_array_equal(model(ones, ones, ones), ones * 2**19)

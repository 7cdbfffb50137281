"""Convolutions whose taps become outputs. The expected values are NumPy's, on small integers, so they are exact."""

import jitfuse
import numpy as np
import pytest


def spread(x, weight, strides, dilations, pads, extra):
    sizes, taps = np.array(x.shape[2:]), np.array(weight.shape[2:])
    full = np.zeros((len(x), weight.shape[1], *((sizes - 1) * strides + (taps - 1) * dilations + 1 + extra)))
    for tap in np.ndindex(*taps):
        places = map(slice, tap * dilations, tap * dilations + (sizes - 1) * strides + 1, strides)
        full[:, :, *places] += np.einsum("nc...,co->no...", x, weight[:, :, *tap])
    return full[:, :, *map(slice, pads[0], full.shape[2:] - pads[1])]


def slid(x, weight, strides, dilations, pads, mode):
    x, taps = np.pad(x, [(0, 0), (0, 0), *pads.T], mode), np.array(weight.shape[2:])
    reach = x.shape[2:] - (taps - 1) * dilations
    return sum(
        np.einsum("nc...,oc->no...", x[:, :, *map(slice, at, at + reach, strides)], weight[:, :, *tap])
        for tap in np.ndindex(*taps)
        for at in [tap * dilations]
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    rank, channels, outputs = rng.choice([1, 2, 2, 3]), rng.choice([16, 64]), rng.choice([1, 2, 3, 17])
    taps, dilations = rng.integers(1, 6, rank), rng.choice([1, 1, 1, 2], rank)
    pads = rng.integers(0, (taps + 1) // 2, (2, rank))
    if seed % 2:
        sizes, strides = rng.choice([1, 2, 7], rank), rng.choice([1, 2, 3, 4], rank)
        op, shape, extra = "conv_transpose", (channels, outputs), rng.integers(0, strides)
        formula, last, keyword = spread, extra, f"output_padding={extra.tolist()}"
    else:
        sizes, strides = rng.integers(9, 13, rank), rng.choice([1, 1, 1, 2], rank)
        op, shape, mode = "conv", (outputs, channels), rng.choice(["zeros", "reflect"])
        formula, last, keyword = slid, str(mode).replace("zeros", "constant"), f'padding_mode="{mode}"'
    dtype = rng.choice(["f32", "f32", "f16", "i32"])
    x, weight, bias = (
        rng.integers(-2, 3, sizes).astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
        for sizes in [(2, channels, *sizes), (*shape, *taps), (outputs,)]
    )
    text = f"""def f(x: {dtype}{list(x.shape)}, w: {dtype}{list(weight.shape)}, b: {dtype}[{outputs}]):
        return {op}(x, w, b, strides={strides.tolist()}, dilations={dilations.tolist()},
                    pads={pads.ravel().tolist()}, {keyword})"""
    expected = formula(x.astype("f8"), weight.astype("f8"), strides, dilations, pads, last) + bias.reshape(
        -1, *[1] * rank
    )
    found = jitfuse.load(text.encode(), constant_inputs="w" if seed % 3 else None)(x, weight, bias)
    np.testing.assert_array_equal(found, expected.astype(x.dtype), text, strict=True)


@pytest.mark.parametrize(("outputs", "taps"), [(3, 3), (3, 9), (2, 5)])
def test_a_convolution_with_few_outputs_does_not_copy_its_windows(outputs, taps):
    x, weight = np.ones((1, 32, 96, 96), "f4"), np.ones((outputs, 32, taps, taps), "f4")
    text = "def f(x: f32[N, C, H, W], w: f32[O, C, K, K]): return conv(x, w)"
    program = jitfuse.load(text.encode(), constant_inputs="w")
    assert (program(x, weight) == 32 * taps**2).all()
    assert program.counter("intermediate_bytes") < 3 * x.nbytes


def test_the_phases_of_a_long_stride_share_one_product():
    x, weight = np.ones((1, 64, 50), "f4"), np.ones((64, 1, 512), "f4")
    text = "def f(x: f32[N, C, T], w: f32[C, 1, K]): return conv_transpose(x, w, strides=128)"
    program = jitfuse.load(text.encode())
    assert (program(x, weight)[..., 512:-512] == 4 * 64).all()
    assert program.counter("launches") < 8

"""What Winograd's method must keep of a direct convolution. The expected values are NumPy's, in f64."""

import jitfuse
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

DIRECT = "decompose,layout,fixpoint(fold,simplify,cse,dce),fuse"


@pytest.fixture
def convolution(tmp_path):
    def load(weight, **options):
        np.save(tmp_path / "w.npy", weight)
        text = f"""def f(x: f32[N, {weight.shape[1]}, H, W]):
            return conv(x, load(f32{list(weight.shape)}, "w.npy"), pads=[1, 1, 1, 1])"""
        (tmp_path / "model.jit").write_text(text)
        return jitfuse.load(tmp_path / "model.jit", **options)

    return load


def exact(x, weight):
    windows = sliding_window_view(np.pad(x.astype("f8"), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight.astype("f8"), optimize=True)


def sample(channels, height, width, batch=1):
    rng = np.random.default_rng(channels)
    x = np.maximum(rng.standard_normal((batch, channels, height, width), "f4"), 0)
    return x, rng.standard_normal((40, channels, 3, 3), "f4")


@pytest.mark.parametrize(("channels", "height", "width"), [(32, 56, 56), (100, 13, 30), (512, 7, 7)])
def test_it_is_about_as_accurate_as_the_direct_sum(convolution, channels, height, width):
    x, weight = sample(channels, height, width)
    ours, direct, expected = convolution(weight)(x), convolution(weight, passes=DIRECT)(x), exact(x, weight)
    assert not np.array_equal(ours, direct)
    errors = [np.linalg.norm(y - expected) / np.linalg.norm(expected) for y in (ours, direct)]
    assert errors[0] < min(2.5 * errors[1], 1e-6)


def test_a_nan_reaches_only_the_outputs_whose_kernel_covers_it(convolution):
    x, weight = sample(32, 9, 12)
    x[0, 3, 4, 5] = x[0, 0, 7, 10] = np.nan
    np.testing.assert_array_equal(np.isnan(convolution(weight)(x)), np.isnan(exact(x, weight)))


def test_an_image_has_the_same_bits_in_any_batch(convolution):
    x, weight = sample(32, 14, 14, batch=9)
    program = convolution(weight)
    np.testing.assert_array_equal(program(x)[4:5], program(x[4:5]))


@pytest.mark.parametrize(("height", "width", "pads"), [(12, 12, 1), (13, 11, 0), (9, 11, 2)])
def test_both_gradients_use_it(height, width, pads):
    x, weight = sample(48, height, width, batch=6)
    g = np.random.default_rng(0).standard_normal((6, 40, height + 2 * pads - 2, width + 2 * pads - 2), "f4")
    text = f"""def y(x, w, g): return sum(conv(x, w, pads={pads}) * g)
def f(x: f32[N, C, H, W], w: f32[O, C, 3, 3], g: f32[N, O, P, Q]): return gradient(y, x, w, g, variables=2)"""
    ours, direct = (jitfuse.load(text.encode(), passes=passes)(x, weight, g)[:2] for passes in (None, DIRECT))

    def windows(image, pad):
        return sliding_window_view(np.pad(image.astype("f8"), [(0, 0)] * 2 + [(pad, pad)] * 2), (3, 3), axis=(2, 3))

    of_x = np.einsum("nohwij,ocij->nchw", windows(g, 2 - pads), weight[..., ::-1, ::-1], optimize=True)
    of_weight = np.einsum("nchwij,nohw->ocij", windows(x, pads), g, optimize=True)
    for found, plain, expected in zip(ours, direct, (of_x, of_weight), strict=True):
        assert not np.array_equal(found, plain)
        assert np.linalg.norm(found - expected) < 1e-6 * np.linalg.norm(expected)

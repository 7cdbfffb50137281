"""ndarray.view, against NumPy."""

import itertools

import jitfuse
import numpy as np
import pytest

DTYPES = ["u1", "i1", "i2", "f2", "u4", "f4", "i8", "f8"]
BYTES = np.random.default_rng(0).integers(0, 256, (50, 200), np.uint8)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(DTYPES, 2)))
def test_a_view_keeps_every_bit(source, target):
    x = BYTES.view(source)
    y = jitfuse.jit(lambda x: x.view(target))(x)
    assert (y.dtype, y.shape, y.tobytes()) == (np.dtype(target), x.view(target).shape, x.tobytes())


def test_a_view_of_an_odd_slice_needs_no_alignment():
    def scales(blocks):
        return blocks[:, 1:3].view(np.float16).astype(np.float32)

    np.testing.assert_array_equal(jitfuse.jit(scales)(BYTES), scales(BYTES), strict=True)


def test_a_write_to_a_view_reaches_the_array():
    def clear_low_halves(x):
        y = x.copy()
        y.view(np.uint16)[:, ::2] = 0
        return y

    x = np.linspace(-3, 3, 40, dtype=np.float32).reshape(4, 10)
    np.testing.assert_array_equal(jitfuse.jit(clear_low_halves)(x), clear_low_halves(x), strict=True)


def test_bytes_that_are_left_over_are_refused():
    with pytest.raises(ValueError, match="last axis"):
        jitfuse.jit(lambda x: x.view(np.float32))(BYTES[:, :6])

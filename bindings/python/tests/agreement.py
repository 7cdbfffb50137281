"""What it means to agree with NumPy, and arrays to try it on."""

from pathlib import Path

import jitfuse
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

ROOT = Path(__file__).parents[3]
DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]
dtypes = st.sampled_from(DTYPES)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def shapes(min_dims=0, min_side=0):
    return hnp.array_shapes(min_dims=min_dims, max_dims=3, min_side=min_side, max_side=5)


@st.composite
def arrays(draw, dtype, shape, elements=None):
    """In one of several layouts."""
    array = draw(hnp.arrays(dtype, shape, elements=elements))
    layout = draw(st.sampled_from(["C", "F", "reversed", "spaced"])) if array.ndim else "C"
    if layout == "reversed":
        return array[::-1].copy()[::-1]
    return np.repeat(array, 2, axis=-1)[..., ::2] if layout == "spaced" else array.copy(layout)


def small_numbers(dtype, shape):
    """Sums and products of these are exact in any order."""
    return dtype.flatmap(
        lambda d: arrays(d, shape, st.integers(0 if d.kind in "bu" else -2, 2).map(lambda n: d.type(n).item()))
    )


def assert_same(actual, expected, ulps=0):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, ulps)
    elif ulps and np.asarray(expected).dtype.kind == "f":
        limits = np.finfo(np.asarray(expected).dtype)
        tolerance = {"rtol": ulps * float(limits.eps), "atol": ulps * float(limits.smallest_subnormal)}
        np.testing.assert_allclose(actual, expected, **tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_agrees(function, *args, ulps=0, jitted=None):
    """The same types, dtypes, shapes and values as NumPy, or an exception where NumPy raises one."""
    jitted = jitted or jitfuse.jit(function)
    refusals = TypeError, ValueError, IndexError, OverflowError
    with np.errstate(all="ignore"):
        try:
            expected = function(*args)
        except refusals:
            with pytest.raises(refusals):
                jitted(*args)
        else:
            assert_same(jitted(*args), expected, ulps)

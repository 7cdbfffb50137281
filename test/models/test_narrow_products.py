"""Many rows times a matrix of few columns. Small integers make every order of summation exact."""

import jitfuse
import numpy as np
import pytest


def layer(x, w, bias):
    return np.maximum(x @ w + bias, 0)


def operands(dtype, rows, depth, columns):
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(dtype) for shape in ((*rows, depth), (depth, columns), columns)]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4"])
@pytest.mark.parametrize("rows", [(37,), (20011,), (151, 133)])
@pytest.mark.parametrize(("depth", "columns"), [(3, 3), (4, 3), (2, 8), (12, 4), (79, 2), (300, 3)])
def test_it_agrees_with_numpy(dtype, rows, depth, columns):
    x, w, bias = operands(dtype, rows, depth, columns)
    expected = layer(x.astype("f4"), w.astype("f4"), bias.astype("f4"))
    np.testing.assert_array_equal(jitfuse.jit(layer)(x, w, bias), expected)
    np.testing.assert_array_equal(jitfuse.jit(layer)(x[..., 1:, :], np.asfortranarray(w), bias), expected[..., 1:, :])


@pytest.mark.parametrize(("depth", "columns"), [(40, 10), (601, 70)])
def test_rows_that_exceed_the_caches(depth, columns):
    x, w, bias = operands("f4", (2**24 // depth + 1,), depth, columns)
    np.testing.assert_array_equal(jitfuse.jit(layer)(x, w, bias), layer(x, w, bias))

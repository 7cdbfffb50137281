"""scatter_elements, one_hot and the scans, against NumPy."""

# ruff: noqa: F811

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_onnx_nodes import normal
from test_sorting import program  # noqa: F401

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("reduction", ["none", *UFUNCS])
@pytest.mark.parametrize(
    ("axis", "indices", "updates"),
    [(0, (40, 5, 19), (40, 5, 19)), (1, (3, 40, 1), (3, 40, 19)), (-1, (1, 1, 40), (2, 4, 40)), (0, (40, 1, 1), ())],
)
def test_updates_are_combined_in_order(program, reduction, axis, indices, updates):
    x, updates = normal(3, 5, 19), np.asarray(normal(*updates))
    indices = np.random.default_rng(0).integers(-x.shape[axis], x.shape[axis], indices, np.int8)
    f = program(
        f"def f(x: f32[A, B, C], i: i8[D, E, F], u: f32[{', '.join('GHI'[: updates.ndim]) or '()'}]):\n"
        f'  return scatter_elements(x, i, u, axis={axis}, reduction="{reduction}")'
    )
    places = list(np.indices(np.broadcast_shapes(indices.shape, updates.shape)))
    places[axis], expected = indices + np.zeros_like(places[0]), x.copy()
    if reduction == "none":
        expected[tuple(places)] = updates
    else:
        UFUNCS[reduction].at(expected, tuple(places), updates)
    assert_array_equal(f(x, indices, updates), expected)


def test_counting_needs_no_more_than_its_result(program):
    f = program('def f(x: i64[M], i: i32[N]):\n  return scatter_elements(x, i, 1, reduction="add")')
    indices = np.random.default_rng(0).integers(0, 10**6, 10**6, np.int32)
    assert_array_equal(f(np.zeros(10**6, np.int64), indices), np.bincount(indices, minlength=10**6))
    with pytest.raises(IndexError, match="scatter_elements: index 3 is out of range"):
        f(np.zeros(3, np.int64), np.int32([0, 3]))


def test_one_hot_marks_only_what_is_in_range(program):
    f = program("def f(i: i8[N], u: u64[N]):\n  return one_hot(i, depth=200, axis=0), one_hot(u, depth=3)")
    signed, unsigned = f(np.int8([0, -1, 127]), np.uint64([2, 3, 2**64 - 1]))
    assert_array_equal(signed, np.eye(200, dtype=bool)[:, [0, -1, 127]], strict=True)
    assert_array_equal(unsigned, [[0, 0, 1], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("name", "ufunc"), [("prod", np.multiply), ("max", np.maximum), ("min", np.minimum), ("logsumexp", np.logaddexp)]
)
def test_scans(program, name, ufunc, axis):
    f = program(f"def f(x: f32[M, N]):\n  return cumulative_{name}(x, axis={axis})")
    for shape in [(1, 1), (0, 3), (37, 3), (3, 37), (21, 70)]:
        x = normal(*shape)
        x.flat[::29], x.flat[50::101] = -np.inf, np.nan
        with np.errstate(invalid="ignore"):
            assert_allclose(f(x), ufunc.accumulate(x, axis), rtol=1e-5, atol=1e-6, strict=True)

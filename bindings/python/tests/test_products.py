"""Products and sliding windows agree with NumPy in values, dtypes and errors."""

import jitfuse
import numpy as np
import pytest
from agreement import assert_agrees, dtypes, normal, small_numbers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.lib.stride_tricks import sliding_window_view

operands = small_numbers(dtypes, hnp.array_shapes(min_dims=0, max_dims=3, min_side=1, max_side=2))
axes = st.integers(-2, 2)


@given(st.data(), st.lists(st.text("abC", max_size=3), min_size=1, max_size=3), st.none() | st.text("abC", max_size=2))
def test_einsum(data, terms, output):
    sizes = {letter: data.draw(st.integers(0, 3)) for letter in "abC"}
    arrays = [data.draw(small_numbers(dtypes, tuple(sizes[letter] for letter in term))) for term in terms]
    equation = ",".join(terms) + ("" if output is None else f"->{output}")
    assert_agrees(lambda *xs: np.einsum(equation, *xs), *arrays)


def into_wider(a, b):
    return np.einsum("ij,kj", a.astype(np.int8) + 100, b.astype(np.int8) + 9, out=np.zeros_like(a, shape=(3, 5)))


def seen_through_a_view(a, b):
    square = a[:, :3].copy()
    diagonal = np.einsum("ii->i", square)
    square += 1
    return diagonal


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.einsum(a, [0, 1], b, [..., 1], [..., 0]),
        lambda a, b: np.einsum(a, [30, 1], b, [2, 1]),
        lambda a, b: np.einsum("ij,kj,kl->il", a, b, b, optimize=True),
        lambda a, b: np.einsum("ij,kj", a, b, dtype=np.float32, casting="same_kind"),
        lambda a, b: np.einsum("ij,kj", a, b, dtype=np.float32),
        lambda a, b: np.einsum("ij,jk", a, b),
        lambda a, b: np.einsum("i?,jk", a, b),
        lambda a, b: np.linalg.vecdot(a[:, None], b),
        into_wider,
        seen_through_a_view,
    ],
)
def test_other_forms(function):
    assert_agrees(function, np.arange(12.0).reshape(3, 4), np.arange(20.0).reshape(5, 4))


@given(operands, operands, st.integers(0, 3) | st.tuples(*[axes | st.lists(axes, max_size=2)] * 2))
def test_tensordot(a, b, summed):
    assert_agrees(lambda a, b: np.tensordot(a, b, summed), a, b)


@given(operands, operands, st.sampled_from([np.inner, np.dot, np.vecdot, lambda a, b: np.vecdot(a, b, axis=0)]))
def test_products_over_one_axis(a, b, function):
    assert_agrees(lambda a, b: function(a, b), a, b)


@pytest.mark.parametrize("function", [np.inner, np.vecdot, lambda a, b: np.tensordot(a, b, (1, 1))])
def test_one_trace_serves_other_sizes_and_still_checks_them(function):
    jitted = jitfuse.jit(lambda a, b: function(a, b))
    for left, right in (3, 3), (5, 5), (5, 1):
        assert_agrees(function, np.ones((2, left)), np.ones((2, right)), jitted=jitted)
    assert jitted.counter("traces") <= 2


@given(st.data(), st.lists(st.integers(1, 3), max_size=2), st.none() | st.lists(axes, max_size=2))
def test_sliding_window_view(data, sizes, axis):
    x = data.draw(small_numbers(dtypes, hnp.array_shapes(max_dims=2, min_side=2, max_side=6)))
    assert_agrees(lambda x: sliding_window_view(x, sizes, axis), x)


def test_windows_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        jitfuse.jit(lambda x: sliding_window_view(x + 1, 2).fill(0))(normal(4))


@given(st.data(), st.sampled_from([np.convolve, np.correlate]), st.sampled_from(["valid", "same", "full", "other"]))
def test_convolve_and_correlate(data, function, mode):
    a, v = (data.draw(small_numbers(dtypes, data.draw(st.integers(0, 9)))) for _ in range(2))
    assert_agrees(lambda a, v: function(a, v, mode), a, v)


def test_an_infinite_tap_spoils_only_what_it_reaches():
    assert_agrees(lambda a, v: np.convolve(a, v), np.arange(1.0, 7), np.array([1, np.inf, 2]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_a_matrix_times_its_transpose(dtype):
    def products(x):
        return x @ x.T, x.T @ x + 1, x[:, :96] @ x[:96, :96]

    jitted = jitfuse.jit(products)
    for shape in (96, 128), (97, 150), (193, 257), (300, 129):
        x = np.random.default_rng(0).integers(-1, 2, shape).astype(dtype)
        for found, expected in zip(jitted(x), products(x.astype(np.float64)), strict=True):
            np.testing.assert_array_equal(found, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("is_constant", [False, True])
def test_any_number_of_columns_over_several_slabs(dtype, is_constant):
    kind = f"{np.dtype(dtype).kind}{8 * np.dtype(dtype).itemsize}"
    text = f"def f(x: {kind}[M, K], w: {kind}[K, N]): return x @ w"
    program = jitfuse.load(text.encode(), constant_inputs="w" if is_constant else None)
    rng = np.random.default_rng(0)
    for columns in range(5, 135):
        x, w = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(13, 600), (600, columns)])
        np.testing.assert_array_equal(program(x, w), x @ w)

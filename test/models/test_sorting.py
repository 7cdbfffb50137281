"""sort, argsort, top_k and nonzero, against NumPy."""

import jitfuse
import numpy as np
import pytest
from numpy.testing import assert_array_equal

DTYPES = {"bool": "?", "i8": "i1", "u16": "u2", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8"}
DTYPES |= {"f16": "f2", "f32": "f4", "f64": "f8"}


@pytest.fixture
def program(tmp_path):
    def program(text, **options):
        (tmp_path / "f.jit").write_text(text)
        return jitfuse.load(tmp_path / "f.jit", **options)

    return program


def samples(dtype, shape):
    """Random bits, many ties, keys that differ only in their low bits, and rows that are in order already."""
    random, dtype = np.random.default_rng(shape), np.dtype(dtype)
    few = random.integers(0, 5, shape)
    yield few.astype(dtype)
    if dtype.kind == "b":
        return
    bits = random.integers(0, 256, (*shape[:-1], shape[-1] * dtype.itemsize), np.uint8).view(dtype)
    yield from (bits, np.sort(bits), np.sort(bits)[..., ::-1])
    if dtype.kind == "f":
        yield np.array([0.0, -0.0, np.nan, -np.nan, np.inf], dtype)[few]
    else:
        limits = np.array([0, 1, 2, np.iinfo(dtype).min, np.iinfo(dtype).max - 7], dtype)
        yield limits[few] + random.integers(0, 8, shape).astype(dtype)


def descending_order(x):
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorting_is_stable_and_puts_nan_last(program, dtype):
    f = program(
        f"def f(x: {dtype}[R, N], k: i64[()]):\n  top, at = top_k(x, k=k)\n"
        "  return sort(x), argsort(x), argsort(x, descending=True), top, at"
    )
    for rows, length, k in [(3, 1, 1), (3, 0, 0), (3, 23, 0), (3, 300, 5), (3, 300, 200), (3, 9001, 40)]:
        for x in samples(DTYPES[dtype], (rows, length)):
            ordered, up, down, top, at = f(x, k)
            assert_array_equal(up, np.argsort(x, stable=True), strict=True)
            assert_array_equal(down, descending_order(x))
            assert_array_equal(at, down[:, :k])
            assert ordered.tobytes() == np.take_along_axis(x, up, -1).tobytes()
            assert top.tobytes() == np.take_along_axis(x, at, -1).tobytes()


def test_any_axis_is_sorted_on_any_threads(program):
    x = np.random.default_rng(0).standard_normal((50, 70, 30), np.float32)
    text = "def f(x: f32[50, 70, 30]):\n  low, at = top_k(x, k=3, axis=0, largest=False)\n  return sort(x, axis=1), low"
    ordered, low = program(text, threads=3)(x)
    assert_array_equal(ordered, np.sort(x, axis=1))
    assert_array_equal(low, np.sort(x, axis=0)[:3])


@pytest.mark.parametrize("shape", [(0,), (1,), (1000,), (7, 130), (3, 0), (5, 4, 9)])
def test_nonzero_lists_positions_in_order(program, shape):
    dims = ", ".join("ABC"[: len(shape)])
    f = program(f"def f(x: f32[{dims}], mask: bool[{dims}]):\n  return nonzero(x), nonzero(mask, size=5)")
    for density in (0, 0.1, 0.9, 1):
        mask = (np.random.default_rng(0).random(shape) < density) * np.uint8(128)
        found, five = f(np.where(mask, np.nan, -0.0).astype(np.float32), mask.view(bool))
        assert_array_equal(found, np.array(np.nonzero(mask)), strict=True)
        assert_array_equal(five, np.pad(found, [(0, 0), (0, 5)])[:, :5])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("top_k(x, k=4)", r"top_k: axis 0 of f32\[3\] has fewer than 4"),
        ("top_k(x, k=-1)", "k cannot be -1"),
        ("sort(x, axis=1)", "axis 1 is out of range"),
        ("nonzero(x, size=-2)", "size cannot be -2"),
    ],
)
def test_bad_sizes_are_refused(program, call, words):
    with pytest.raises(ValueError, match=words):
        program(f"def f(x: f32[3]):\n  return {call}")

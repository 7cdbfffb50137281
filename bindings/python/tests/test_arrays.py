"""What may be passed in and out, by each of the three ways to compile."""

import gc
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jitfuse
import numpy as np
import pytest
from agreement import assert_same, normal


@pytest.fixture(params=["load", "jit", "expression"])
def double(request, tmp_path):
    """2 x, on float64 matrices."""
    if request.param == "load":
        (tmp_path / "double.jit").write_text("def double(x: f64[None, None]):\n    return x + x\n")
        return jitfuse.load(tmp_path / "double.jit")
    return jitfuse.jit(lambda x: x + x) if request.param == "jit" else jitfuse.Expression("x + x")


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def field(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


class OnlyDLPack:
    def __init__(self, array):
        self.__array = array

    def __dlpack__(self, **keywords):
        return self.__array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.__array.__dlpack_device__()


@pytest.mark.parametrize("lay_out", [np.asfortranarray, np.flip, lambda x: x[::2, 1::3], unaligned, field, swapped])
def test_any_layout_in_and_out(double, lay_out):
    x, out = lay_out(normal(7, 33)), lay_out(np.zeros((7, 33)))
    expected = np.array(x * 2, float)
    assert_same(double(x), expected)
    assert double(x, out=out) is out
    assert_same(np.array(out, float), expected)


def test_results_keep_fortran_order(double):
    x = normal(3, 4)
    assert (double(x).strides, double(x.T).strides) == ((x + x).strides, (x.T + x.T).strides)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("function", [lambda x: x[2:, 1:] - x[:-2, :-1], lambda x: x[..., 0] + x[..., 1]])
def test_stencils_keep_the_order_of_their_inputs(function, order):
    x = np.asarray(normal(9, 30, 3), order=order)
    result = jitfuse.jit(function)(x)
    assert_same(result, function(x))
    assert result.strides == function(x).strides


def filled(x, order):
    result = np.zeros(x.shape, order=order)
    result[1:] = x[:-1]
    return result


ORDERED = {
    "transposes": lambda x: x.T + 2 * x.T,
    "transposed_result": lambda x: (x + 1).T,
    "transposed_twice": lambda x: (x.T + 1).T,
    "transposed_stencil": lambda x: x.T[1:] - x.T[:-1],
    "centred_transpose": lambda x: (x.T - x.T.mean(axis=1, keepdims=True)) * x[:, 0],
    "copy": lambda x: x.copy(),
    "copy_of_transpose": lambda x: x.T.copy(),
    "fortran_copy": lambda x: x.copy("F"),
    "contiguous": lambda x: np.ascontiguousarray(x + 1),
    "contiguous_transpose": lambda x: np.ascontiguousarray(x.T + 1),
    "fortran": lambda x: np.asfortranarray(x + 1),
    "astype": lambda x: x.astype(np.float32, order="F"),
    "zeros": lambda x: filled(x, "C"),
    "fortran_zeros": lambda x: filled(x, "F"),
    "full_like": lambda x: np.full_like(x.T, x.sum()),
}


@pytest.mark.parametrize("shape", [(6, 7), (5, 30)])
@pytest.mark.parametrize("name", ORDERED)
def test_a_result_has_the_order_that_numpy_gives_it(name, shape):
    function = jitfuse.jit(ORDERED[name])
    for order in "CFC":
        x = np.asarray(normal(*shape), order=order)
        result, expected = function(x), ORDERED[name](x)
        np.testing.assert_allclose(result, expected, atol=1e-12)
        assert result.strides == expected.strides, order


def test_broadcast_empty_and_read_only_inputs(double):
    for x in np.broadcast_to(normal(5), (3, 5)), np.zeros((0, 5)):
        assert_same(double(x=x), x * 2)


def test_no_input_is_copied(double):
    x = normal(1000, 1000)[::-2, ::2].T
    out = np.empty_like(x)
    double(x, out=out)
    tracemalloc.start()
    double(x, out=out)
    double(OnlyDLPack(x), out=OnlyDLPack(out))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20
    assert double.counter("intermediate_bytes") == 0
    assert_same(out, x * 2)


def test_out_may_overlap_an_input(double):
    x = normal(9, 9)
    expected = x.T * 4
    double(x, out=(x,))
    double(x.T, out=x)
    assert_same(x, expected)


def test_bad_out(double):
    x, frozen = normal(3, 4), np.zeros((3, 4))
    frozen.flags.writeable = False
    double(x)
    for out, error, cause in [
        (frozen, ValueError, "read-only"),
        (np.zeros((4, 3)), ValueError, "dim 0 is 4, but must be 3"),
        (np.zeros((3, 4), np.float32), TypeError, "f32"),
        ((x, x), ValueError, "but has 2"),
        (1.5, TypeError, "out must be an array"),
    ]:
        with pytest.raises(error, match=cause):
            double(x, out=out)
    assert not frozen.any()


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones((2, 2), np.clongdouble), "x has dtype complex256"),
        (np.ones((2, 2), object), "x has dtype object"),
        (np.ones((2, 2), "M8[s]"), "x has dtype datetime64"),
        (np.ma.ones((2, 2)), "x is a masked array"),
        (np.ones((2, 2)).view(np.matrix), "x is an np.matrix"),
        (np.ones((1,) * 17), "x has rank 17"),
    ],
)
def test_bad_arrays(double, x, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        double(x)


def test_large_outputs_are_aligned_ordinary_arrays_whose_memory_is_reused(double):
    x = normal(300, 301)
    first, second = double(x), double(x)
    address = first.ctypes.data
    assert address % 64 == 0
    assert not np.shares_memory(first, second)
    del first
    assert double(x).ctypes.data == address
    second.resize(400, 301, refcheck=False)
    assert_same(second[:300], x * 2)


def test_calls_leak_no_references(double):
    x, out = normal(3, 4), np.zeros((3, 4))
    double(x)
    gc.collect()
    counts = sys.getrefcount(x), sys.getrefcount(out), sys.getallocatedblocks()
    for _ in range(1000):
        double(x), double(x=x), double(x, out=out)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(out)) == counts[:2]
    assert sys.getallocatedblocks() < counts[2] + 500


def test_threads_share_a_program(double):
    inputs = [normal(1 + n % 7, 50 * n + 5, seed=n) for n in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(double, inputs)), [x * 2 for x in inputs])


def test_a_long_run_releases_the_gil(double):
    """With so long a switch interval, the other thread runs only if this one lets it."""
    x, may_go, has_gone = normal(1000, 1000), threading.Event(), []
    double(x)
    thread = threading.Thread(target=lambda: has_gone.append(may_go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        may_go.set()
        assert any(double(x) is not None and has_gone for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("width", [5, 9, 17, 35, 70])
def test_the_end_of_a_row_is_updated_once_in_place(dtype, width):
    x, row = (np.arange(7 * width) % 50).astype(dtype).reshape(7, width), np.arange(width).astype(dtype)
    expected = x + x + row
    jitfuse.jit(lambda x, row: x + x + row)(x, row, out=x)
    assert_same(x, expected)


@pytest.mark.parametrize("length", [2560, 2561, 2687, 20000])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_search_finds_the_first_extreme(length, axis):
    x = np.zeros((8, length), np.float32)
    for row, places in enumerate([[0], [127, 128], [length - 1], [length - 128, length - 1], [length - 129, -2]]):
        x[row, places] = 1
    x[5, [3, 700, 900]] = np.inf, np.nan, np.nan
    x[6, [3, length - 1]] = np.inf, np.nan
    x = np.ascontiguousarray(np.moveaxis(x, 1, axis))
    largest, smallest = jitfuse.jit(lambda x: (x.argmax(axis), (-x).argmin(axis)))(x)
    assert largest.tolist() == smallest.tolist() == x.argmax(axis).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_sums_to_the_same_bits_in_fortran_order(dtype):
    totals = jitfuse.jit(lambda x: (x.sum(axis=-1), (x * x).sum(axis=-1), x.var(axis=-1)))
    for width in [*range(5, 70), 127, 128, 513, 1024, 1025, 2100, 70_000]:
        x = np.random.default_rng(width).standard_normal((45, width)).astype(dtype)
        np.testing.assert_array_equal(totals(np.asfortranarray(x)), totals(x))
        np.testing.assert_allclose(totals(x)[0], x.sum(axis=-1), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("others", [-1.0, -0.0])
@pytest.mark.parametrize("one", [np.nan, -np.nan, 0.0, -0.0, np.inf])
def test_the_maximum_of_a_row_is_found_in_any_lane(dtype, others, one):
    x = np.where(np.eye(150, dtype=bool), one, others).astype(dtype)
    found = jitfuse.jit(lambda x: x.max(axis=-1))(x)
    np.testing.assert_array_equal(found, np.full(150, one, dtype))
    assert np.isnan(one) or (np.signbit(found) == np.signbit(one)).all()


BYTES = np.arange(4, dtype=np.uint8)
BIG_TABLE = np.ones(4, ">u2")


def big_buffer(x):
    buffer = np.zeros(4, ">u2")
    buffer[:] = x
    return buffer


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.view(">u2") + 0, BYTES),
        (lambda x: x.astype(">u2"), BYTES),
        (lambda x: x.astype(">c8"), BYTES),
        (lambda x: np.zeros_like(x, ">u2"), BYTES),
        (lambda x: (x + 1, np.ones(4, ">u2")), BYTES),
        (big_buffer, BYTES),
        (lambda x: BIG_TABLE[x].view(np.uint8), BYTES),
        (lambda x: x.copy().view(np.uint8), BYTES.astype(">u2")),
    ],
)
def test_a_byte_order_is_never_dropped(function, x):
    with pytest.raises(TypeError, match=r"byte order|byte-swapped"):
        jitfuse.jit(function)(x)

"""NumPy's everyday functions: compiled, as host ops, and on complex numbers."""

import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jitfuse
import numpy as np
import pytest
import scipy
from agreement import assert_agrees, normal
from jitfuse._numpy import host_ops

A, B, V, W = normal(4, 6), normal(4, 6, seed=1), normal(6, seed=2), normal(6, seed=3)
S = A[:, :4] @ A[:, :4].T + np.eye(4)
HOLES = np.where(normal(4, 6, seed=4) > 0.5, np.nan, A)
EMPTY_ROW = np.where(np.arange(4)[:, None] == 2, np.nan, HOLES)
EDGES = np.array([0.0, -0.0, 1, -1, 0.5, 27, -8, 1e-310, 5e-324, 1e308, -1e-5, np.inf, -np.inf, np.nan])
INTS = np.random.default_rng(0).integers(-9, 9, (4, 6))
SORTED, LONG = np.sort(V), normal(1000)
Z, Y = A + 1j * B, normal(4, 6, seed=5) + 1j * normal(4, 6, seed=6)
ODD = np.array(
    [complex(a, b) for a in (0, 1, -2, 1e300, np.inf, -np.inf, np.nan) for b in (0, 3, 1e300, np.inf, np.nan)]
)


softmax, logsumexp = scipy.special.softmax, scipy.special.logsumexp


def assert_close(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind in "fc":
        tolerance = 64 * float(np.finfo(expected.dtype).eps) if expected.itemsize > 2 else 4e-3
        scale = np.median(np.abs(expected[np.isfinite(expected)])) if np.isfinite(expected).any() else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * min(scale, 1), strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(source, *args):
    """Compares results and arguments with NumPy's, and returns the explanation."""
    function = eval(f"lambda {', '.join('xyz'[: len(args)])}: ({source})") if isinstance(source, str) else source
    ours, theirs = ([x.copy() if isinstance(x, np.ndarray) else x for x in args] for _ in range(2))
    jitted = jitfuse.jit(function)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
        assert_close(jitted(*ours), expected)
    assert_close(*([x for x in side if isinstance(x, np.ndarray)] for side in (ours, theirs)))
    return jitted.explain()


def cases(*rows):
    return pytest.mark.parametrize("case", rows, ids=[row[0] for row in rows])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@cases(
    ("np.nansum(x, 0), np.nanprod(x, 1), np.nancumsum(x, 1), np.nancumprod(x)", HOLES),
    ("np.nanmax(x, 1), np.nanmin(x), np.nanmin(x, 1, keepdims=True), np.nanmax(y, 0)", EMPTY_ROW, INTS),
    ("np.nanargmax(x, 1), np.nanargmin(x)", HOLES),
    ("np.nanmean(x, 1), np.nanvar(x, 1, ddof=1), np.nanstd(x), np.nanmean(y), np.nanstd(y, 0)", EMPTY_ROW, INTS),
    ("np.nanmean(x, 0), np.nanstd(x, 1, keepdims=True)", HOLES.astype(np.float32)),
    ("np.cumprod(x, 1), x.cumprod(), np.cumprod(y, 0), np.multiply.accumulate(x)", A, INTS.astype(np.int8)),
    ("np.maximum.accumulate(x, 1), np.minimum.accumulate(y), np.logaddexp.accumulate(x)", HOLES, INTS),
    ("np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(x[0])", A),
    ("x.sum(1, where=x > 0), np.prod(x, initial=2), x.max(0, where=x < 0, initial=-9), x.mean(where=x > 0)", A),
    ("np.any(x > 1, 0, where=x < 2), np.all(x > 0, where=x > 0), x.min(initial=-20), x.sum(initial=1.5)", INTS),
    ("np.average(x), np.average(x, 1, y, True), np.average(x, 0, x * x), np.average(x, 0, returned=True)", A, V),
    ("np.average(x, (1, 0), x.T + 10, keepdims=True), np.average(x, 0, [1, 2, 3, 4])", INTS),
    ("np.cov(x), np.cov(x, y, rowvar=False), np.cov(x[0], y[0], bias=True), np.cov(x[0], ddof=2)", A, B),
    ("np.cov(x)", normal(401, 5)),
    ("np.corrcoef(x), np.corrcoef(x[0], y[1]), np.corrcoef(y, rowvar=False)", A, INTS),
    (
        "np.searchsorted(x, y), x.searchsorted(x, 'right'), np.searchsorted(x[:1], y), np.searchsorted(x, 0)",
        SORTED,
        HOLES,
    ),
    ("np.searchsorted(x, x), np.searchsorted(x, x, side='right'), np.searchsorted([0, 1, 1], x)", np.sort(EDGES)),
    ("np.digitize(y, x), np.digitize(y, x[::-1], right=True), np.digitize(x, x[::-1])", SORTED, A),
    ("np.interp(z, x, y), np.interp(x, x, y), np.interp(z, x, y, -5, 5), np.interp(0.1, x, y)", SORTED, W, 2 * HOLES),
    ("np.interp(x, [-3, 0, 4], [np.inf, 1, 1]), np.interp(x, [0, 1], [2, 3])", INTS),
    ("np.histogram(x), np.histogram(x, 7, (-1, 1), weights=x * x), np.histogram(x, 5, density=True)", LONG),
    ("np.histogram(x, y), np.histogram(x, [-1, 0, 2], weights=x), np.histogram(x * 0, 4)", LONG, SORTED),
    ("np.histogram(x, 17), np.histogram(x, 6, (-3, 3)), np.histogram(x / 10, 17), np.histogram(x, weights=x)", INTS),
    ("np.histogram(x, 30), np.histogram(x, 8, (0, 1), weights=x)", LONG.astype(np.float32)),
    ("np.histogram(x, 4, (-1, 1))", HOLES),
    ("np.histogram(x, 256, (0, 256)), np.histogram(x, 7), np.histogram(x, [9, 50, 60])", (50 + 9 * LONG).astype("u1")),
    (
        "np.histogram(x, 30, (0, 0.3)), np.histogram(y, 30, (0, 0.3)), np.histogram(y, 49)",
        *(np.linspace(0, 0.49, 50, dtype=t) for t in "df"),
    ),
    ("x**-1.5, x**1.5, x**-0.5, y**-1.5", EDGES, INTS),
    ("np.gradient(x), np.gradient(x, 0.5, axis=1), np.gradient(y, 2, 3, edge_order=2)", A.astype(np.float32), INTS),
    ("np.interp(y, x, y), np.atleast_2d(x, y), np.atleast_3d(x, 1), np.linalg.diagonal(np.outer(x, y))", V, W),
    ("np.trapezoid(x), np.trapezoid(x, y), np.trapezoid(x, dx=0.1, axis=0), np.trapezoid(x, x, axis=0)", A, V),
    ("np.polyval(y, x), np.polyval([1, 2, 3], x), np.polyval(y, 2), np.polyval(y, y[0])", A.astype(np.float32), V),
    ("softmax(x), softmax(x, axis=1), scipy.special.log_softmax(x, 0), softmax(y, 0)", 100 * A, INTS),
    ("logsumexp(x), logsumexp(x, 1, keepdims=True), logsumexp(y, axis=0), logsumexp(x[0, 0])", 100 * A, INTS),
    ("logsumexp(x[:, None], 1), logsumexp(x[:-3]), logsumexp(x[:-1])", EDGES),
    (
        "np.meshgrid(x, y), np.meshgrid(x, y, [1, 2], indexing='ij'), np.meshgrid(x, y, sparse=True), np.meshgrid(x)",
        V,
        INTS[:, 0],
    ),
    ("np.cross(x[:, :3], y[:3]), np.cross(x[:3], x[1:], axis=0), np.cross(y[:3], [1, 0, 0])", A, V),
    ("np.trace(x), x.trace(1), np.trace(x.reshape(2, 3, 4), -1, 2, 1), x.diagonal(2) + 0, np.trace(x, 9)", INTS),
    ("np.diag(x) + 0, np.diag(x, -1) + 0, np.diag(y), np.diag(y, 2), np.diag(y, -1)", A, V),
    ("np.select([x > 1, x < 0], [x, y], 7), np.select([x > 0], [1.5]), np.select([y > 0, x > 0], [1, 2])", A, INTS),
    ("np.flipud(x), np.fliplr(x), np.rot90(x), np.rot90(x, -1, (1, 0)), np.rollaxis(x, 1), np.unstack(x)", A),
    (
        "np.hsplit(+x, 2), np.vsplit(+x, [1]), np.array_split(+x, 4, 1), np.dsplit(np.atleast_3d(x), 1)",
        A,
    ),
    (
        "np.append(x, 1), np.append(x, x, 0), np.dstack([x, x]), np.column_stack([y, x.T]), np.broadcast_arrays(x, y)",
        A,
        V,
    ),
    ("np.isclose(x, x + 1e-7), np.isclose(x, 0, atol=0.6), np.isclose(x, x, equal_nan=True), np.isclose(1, x)", EDGES),
    ("np.isposinf(x), np.isneginf(x), np.fix(x), np.angle(x), np.sinc(x[:7] / 7), np.sinc(y / 1.1)", EDGES, INTS),
    ("np.kron(x, y), np.kron(x, x), np.vdot(x, x), np.matvec(x, y), np.vecmat(y, x.T), np.linalg.matmul(x, y)", A, V),
    ("np.subtract.outer(x, y), np.maximum.outer(y, y), np.logaddexp2.outer(y, y)", A, V),
    ("np.copyto(x, y), np.copyto(x, 2, where=x > 0), np.putmask(x, x < -1, -x)", A, V),
    ("np.fill_diagonal(x, 3), np.fill_diagonal(y, x[0, :3]), np.fill_diagonal(z.T, z[0])", A, B, INTS),
    ("np.put_along_axis(x, x.argmax(1)[:, None], 9, 1), np.put(y, [0, 7], x[0, :2]), y.put(-1, 5)", A, B),
    ("np.cbrt(x), np.spacing(x), np.modf(x), np.frexp(x), np.logaddexp2(x[:, None], x)", EDGES),
    (
        "np.cbrt(x), np.spacing(x), np.modf(x), np.frexp(x), np.ldexp(x, 9)",
        np.array([*EDGES[:7], 1e-40, np.inf], np.float32),
    ),
    (
        "np.spacing(x), np.frexp(x), np.cbrt(y), np.modf(y)",
        np.array([*EDGES[:7], 1e-7], np.float16),
        INTS.astype(np.int8),
    ),
    ("np.ldexp(x[:, None], y)", EDGES, np.array([0, 5, -1074, -1060, 1023, 2090, -2090, 10**6, -(10**6)])),
    ("np.bitwise_count(x), np.bitwise_count(x.astype(np.uint16)), np.bitwise_count(x.astype(np.int8) << 7)", INTS),
    (
        "scipy.special.xlogy(x[:, None], x), scipy.special.xlog1py(x[:, None], x), scipy.special.logit(abs(y) / 2)",
        EDGES,
        A,
    ),
    ("np.divide(x, y, out=np.zeros_like(x), where=y != 0), np.sqrt(x, out=x, where=x > 0) + 0", A, INTS),
    ("np.add.at(x, y % 4, 1), np.subtract.at(x, (y[0] % 4, y[1] % 6), x[0]), np.maximum.at(y, [0, 0], y[2:])", A, INTS),
    ("x.nbytes + x, x.itemsize + x, x.conjugate() + 0, np.r_[x[0], 1, x[1]], np.c_[x, x[:, 0]]", A),
    ("np.block([[x, y], [y, x]]), np.block([x[0], 1, y[0]]), np.block([[[x]], [[y]]]), np.block(x) + 0", A, INTS),
    ("np.delete(x, 2, 1), np.delete(x, -1, 0), np.delete(x, 0), np.insert(x, 0, 1, 1), np.insert(x, -1, 2.5)", INTS),
    ("np.insert(x, 4, y, 0), np.insert(x, 6, y[:4], 1), np.insert(x, 1, x.T[:2], 1), np.insert(y, 2, y)", A, V),
    ("np.fft.fftshift(x), np.fft.ifftshift(x[1:, 1:]), np.fft.fftshift(y[1:], 0), np.fft.ifftshift(y, -1)", A, Z),
    ("np.bincount(x), np.bincount(x[:0]), np.bincount(x > 0), np.bincount(x[:0], minlength=2)", np.uint8([255, 0, 7])),
)
def test_compiled(case):
    assert "host op:" not in check(*case)


def test_the_frobenius_norm_is_compiled_by_its_name_too():
    assert "host op:" not in check("np.linalg.norm(x, 'fro'), np.linalg.norm(x[None], 'fro', (2, 1), True)", A)


@cases(
    ("np.linalg.solve(x, y) * 2, np.linalg.inv(x), np.linalg.det(x), np.linalg.cholesky(x)", S, A),
    ("np.linalg.eigh(x), np.linalg.svd(y, full_matrices=False), np.linalg.qr(y), np.linalg.lstsq(y.T, y[0])", S, A),
    (
        "np.sort(x), np.argsort(x, 0), x.argsort(), np.median(x), np.percentile(x, [10, 50], 1), np.partition(x, 2)",
        INTS,
    ),
    ("x.sort(0), x[1].sort(), np.place(x, x > 0, [1, 2])", A),
    ("np.fft.fft(x), np.fft.irfft(np.fft.rfft(x) * 2), np.fft.ifft2(y).real, np.fft.fftshift(y)", A, Z),
    ("scipy.special.gamma(x), scipy.special.jv(1, x), scipy.special.erfc(x), scipy.special.sici(x)", A),
    ("scipy.linalg.expm(x), scipy.linalg.solve_triangular(x, y, lower=True), scipy.linalg.lu_factor(x)", S, A),
    ("scipy.ndimage.gaussian_filter(x, y), scipy.signal.convolve2d(x, np.ones((2, 2)), 'same')", A, 1.5),
    ("scipy.fft.dct(x), scipy.spatial.distance.cdist(x, x), scipy.linalg.lu(x), np.delete(x, [0, 2], 1)", A),
    ("scipy.stats.norm.cdf(x), scipy.stats.norm.pdf(x, scale=y), scipy.stats.zscore(x)", A, 1.5),
    ("np.gcd(x, 6), np.lcm(x, x[0]), np.bitwise_xor.reduce(x), np.add.reduceat(x, [0, 2]), np.isin(x, [1, 2])", INTS),
    ("np.gradient(x, np.sort(y), axis=1), np.cov(x, aweights=y * y), np.linalg.norm(x, 2), np.pad(x, 1, 'mean')", A, V),
    ("np.roll(x, x.argmax()), np.gcd(x, 4, out=x) + 0, np.add(x, 0.5, out=x, casting='unsafe') + 0", INTS),
    ("np.sqrt(x), np.log(x), x**0.5, x**-2, np.sin(x), x.prod(0), x.var(), np.linalg.solve(x[:, :4], x)", Z),
    ("x / scipy.linalg.norm(x[0])", A.astype(np.float32)),
    ("np.where(np.allclose(x, x), x, 0), np.where(np.array_equal(x, -x), x, 0)", A),
)
def test_on_the_host(case):
    assert "host op:" in check(*case)


@cases(
    ("x + y, x - 2, 1j - x, x * y, x / y, 2 / x, -x, x.conj(), x**2, x**3, x**7, abs(x), np.exp(x), x == y", Z, Y),
    (
        "x * y, x / y, x * 2.5, x * 1j, abs(x), np.exp(x), x + y.real.astype(float)",
        *(z.astype(np.complex64) for z in (Z, Y)),
    ),
    ("x * 1j, x + y, np.exp(-2j * x), x.astype(complex), x * np.arange(6) * 1j, x / (1 + 2j), z * 1j", A, Y, INTS),
    ("abs(x), np.exp(x), np.isnan(x), np.isinf(x), np.isfinite(x), x != x", ODD),
    ("x @ y.T, z @ x.T, x @ z[0], np.dot(x[0], y[0]), np.outer(x, y), np.vdot(x, y), np.tensordot(x, y)", Z, Y, A),
    ("np.einsum('ij,kj,kl->il', x, y, y), np.einsum('ij,ij', x, z), np.inner(x, y), np.kron(x, z)", Z, Y, A),
    ("x.sum(), x.mean(0), np.cumsum(x, 1), np.trace(x), np.linalg.norm(x), np.angle(x), np.diff(x)", Z),
    ("x.T + 0, x.reshape(3, -1) + 0, x[1:, ::2] + 0, x[0, 0], x[[0, 2]], np.roll(x, 1, 0), np.split(+x, 2)", Z),
    ("np.concatenate([x, y]), np.stack([x, y], 1), np.where(y > 0, x, 1), np.where(y > 0, y, 1j), np.pad(x, 1)", Z, A),
    ("np.zeros_like(x), np.ones_like(y, complex), np.full_like(x, 2j), np.zeros_like(x, float), x.real + x.imag", Z, A),
    ("np.array([x[0, 0], 1, y[0, 0]]), np.asarray(y, complex), np.array(x, np.complex64), x.copy(), 1j", Z, A),
    ("x * y, np.exp(1j * y) * x, np.arange(2) * 1j", Z, 0.5),
)
def test_complex(case):
    assert "host op:" not in check(*case)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_complex_products_and_quotients_are_within_a_rounding_of_numpys():
    x, y = (normal(500, seed=i) + 1j * normal(500, seed=i + 1) for i in (0, 2))
    np.testing.assert_allclose(jitfuse.jit(np.multiply)(x, y), x * y, rtol=3e-16)
    np.testing.assert_allclose(jitfuse.jit(np.divide)(ODD[:, None], ODD[1:3]), ODD[:, None] / ODD[1:3], rtol=3e-16)


def test_writes_to_complex_arrays():
    def write(z, x):
        own = np.zeros(z.shape, complex)
        own[1:] = z[:-1] * x[1:]
        own += 1j
        z[0] = own[1]
        z *= z
        z[1].real = x[0]
        z[2] = z[2].imag + 1j * z[2].real
        return own, z

    assert "host op:" not in check(write, Z, A)
    z = Z.copy()
    assert np.shares_memory(jitfuse.jit(write)(z, A)[1], z)


def test_complex_arguments_of_any_layout_share_a_trace():
    jitted = jitfuse.jit(lambda z: z * z.conj() + 1j)
    for z in Z, Z.T, Z[::-1, ::2], np.asfortranarray(Z):
        assert_close(jitted(z), z * z.conj() + 1j)
    assert jitted.counter("traces") == 1


def test_a_host_op_is_named_and_runs_at_every_call():
    jitted = jitfuse.jit(lambda a, b: np.linalg.solve(a + 1, b) * 2)
    for a in S, 2 * S:
        gc.collect()
        assert_close(jitted(a, A), np.linalg.solve(a + 1, A) * 2)
    assert "host op: numpy.linalg.solve" in jitted.explain()
    assert jitted.counter("traces") == 1
    assert_close(jitted(S[:2, :2], A[:2]), np.linalg.solve(S[:2, :2] + 1, A[:2]) * 2)


@pytest.mark.parametrize("source", ["np.searchsorted(y, x * 2, 'right')", "np.interp(x, y, y * y, left=z) + 1"])
def test_many_queries_go_to_numpy_only_when_they_rise(source):
    function, queries = eval(f"lambda x, y, z: {source}"), normal(5000)
    jitted = jitfuse.jit(function)
    for x, is_on_host in (queries, False), (np.sort(queries), True), (np.append(np.sort(queries)[1:], np.nan), False):
        assert_close(jitted(x, SORTED, 0.5), function(x, SORTED, 0.5))
        with mock.patch.object(host_ops, "_quietly", wraps=host_ops._quietly) as call_numpy:
            jitted(x, SORTED, 0.5)
        assert call_numpy.call_count == is_on_host
    assert jitted.counter("traces") == 1


def test_a_host_ops_errors_are_numpys():
    def factor(a):
        a += 1
        try:
            np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return -a
        return +a

    jitted, solve = jitfuse.jit(factor), jitfuse.jit(lambda a, b: np.linalg.solve(a, b))
    for a in S, -S, S:
        assert_close(jitted(a.copy()), factor(a.copy()))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        solve(0 * S, A)
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        solve(A, A)


def test_host_ops_on_several_threads():
    jitted = jitfuse.jit(lambda x: np.sort(x * 2)[::-1] + 1)
    with ThreadPoolExecutor(4) as pool:
        for i, result in enumerate(pool.map(jitted, [LONG + i for i in range(200)])):
            assert_close(result, np.sort((LONG + i) * 2)[::-1] + 1)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError, ValueError])
def test_a_signal_stops_a_host_op(error):
    def interrupt(number, frame):
        raise error

    jitted, x = jitfuse.jit(lambda x: np.sort(x)), normal(1000, 1000)
    jitted(x)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(error):
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            for _ in range(1000):
                jitted(x)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_host_ops_result_may_have_another_dtype_than_for_the_samples():
    jitted, turn = jitfuse.jit(lambda x: np.linalg.eigvals(x) * 2), np.array([[0.0, -1], [1, 0]])
    for x, numpy_calls in (np.eye(2), 0), (turn, 1), (turn, 2), (np.eye(2), 2):
        assert_close(jitted(x), np.linalg.eigvals(x) * 2)
        assert jitted.counter("numpy_calls") == numpy_calls


@cases(
    ("np.r_[x, x], np.r_[x[0], 1], np.c_[x, x[:, 0]], np.c_[x[None], x[None]], np.c_[x[0, 0], 1]", A),
    ("x.reshape((3, -1), order='F'), x.ravel('F'), x.flatten('F'), y.reshape(2, 3, order='F')", A, V),
    ("np.put(x, x[0] > 0, 7.0), np.imag(x[0, 0])", A),
    ("np.mean(x[x > 0] * 3, dtype=int), np.mean(x * 3, 0, int, where=x > -9)", A),
    ("np.concatenate([x, 1], None), np.concatenate([x, y], None)", A.astype(np.float32), 2.0),
    ("x * 2**y, x * y**-1, x * y**y", A, -3),
    ("scipy.linalg.lu_factor(x + 0, overwrite_a=True)", S),
)
def test_corners(case):
    check(*case)


@pytest.mark.parametrize("view", [lambda x: x.ravel("F"), lambda x: np.reshape(x, 24, "F"), lambda x: x.ravel("A")])
def test_a_write_to_what_is_a_view_only_in_fortran_order_is_not_lost(view):
    with pytest.raises(TypeError, match=r"share memory|returns a view"):
        jitfuse.jit(lambda x: view(x).fill(1))(np.asfortranarray(A))


@pytest.mark.parametrize(
    ("source", "args", "error"),
    [
        ("np.nanargmax(x, 1)", [EMPTY_ROW], ValueError),
        ("np.average(x, weights=x * 0)", [A], ZeroDivisionError),
        ("np.histogram(x)", [HOLES], ValueError),
        ("np.histogram(x, x)", [V], ValueError),
        ("np.digitize(x, x)", [V], ValueError),
        ("np.copyto(x, x / 2)", [INTS], TypeError),
        ("np.mean(x, axes=1)", [A], TypeError),
        ("np.pad(x, 1, 'edge', constant_values=1)", [A], ValueError),
        ("np.linalg.norm(x[None], axis=(0, 1, 2))", [A], ValueError),
        ("np.fill_diagonal(x, 300)", [INTS.astype(np.int8)], OverflowError),
        ("np.add(x, 1j, out=x)", [A], TypeError),
    ],
)
def test_errors_are_numpys(source, args, error):
    function = eval(f"lambda x: {source}")
    for called in function, jitfuse.jit(function):
        with pytest.raises(error):
            called(*(x.copy() for x in args))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("np.save('saved.npy', x)", "numpy.save"),
        ("np.savetxt('saved.txt', x)", "numpy.savetxt"),
        ("np.apply_along_axis(sorted, 0, x)", "is given a builtin"),
        ("np.real_if_close(x)", "returns a view"),
        ("np.emath.arcsin(x[0, 0])", "dtype of its result depends on the elements"),
        ("np.array2string(x)", "array2string"),
        ("scipy.stats.norm.rvs(x)", "jitted function cannot"),
    ],
)
def test_what_is_not_pure_is_refused(source, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match=cause):
        jitfuse.jit(eval(f"lambda x: (x + 1, {source})"))(normal(30, 30))
    assert not os.listdir()


def test_clip_without_bounds_raises_for_bools_as_numpy_does():
    for clip in np.clip, jitfuse.jit(np.clip):
        with pytest.raises(TypeError, match="positive"):
            clip(np.array([True]), None, None)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_norms_and_histograms_of_what_is_not_finite(odd):
    for element in (complex(odd, 1), complex(np.inf, odd)):
        z = np.array([1j] * 40 + [element])
        assert_agrees(lambda z: (np.linalg.norm(z), np.linalg.norm(z, axis=0)), z)
    x, weights = np.array([1.0, 2.0, 5.0]), np.array([1, odd, 1])
    assert_agrees(lambda x, w: np.histogram(x, 4, weights=w), x, weights)
    assert_agrees(lambda x, w: np.histogram(x, [0, 1.5, 3, 9], weights=w), x, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_cube_roots_that_a_float_can_hold_are_exact(dtype):
    powers = [(a, n, a**n) for a in range(-300, 301) for n in range(60) if abs(a**n) < 2 ** np.finfo(dtype).nmant]
    base, exponent, expected = np.array(powers, dtype).T
    np.testing.assert_array_equal(jitfuse.jit(lambda x, y: x**y)(base, exponent), expected)
    whole = np.arange(-200, 201, dtype=dtype)
    np.testing.assert_array_equal(jitfuse.jit(lambda x: np.cbrt(x))(whole * whole * whole), whole)


def test_a_power_is_within_one_ulp_where_the_logarithm_must_be_most_precise():
    generator = np.random.default_rng(0)
    x = generator.uniform(0.7, 1.42, 100_000)
    y = generator.uniform(-700, 700, len(x)) / np.log(x)
    exact = x.astype(np.longdouble) ** y
    assert np.max(abs(jitfuse.jit(lambda x, y: x**y)(x, y) - exact) / np.spacing(exact.astype(float))) < 1


def doubled_after(convert):
    def double(z):
        converted = convert(z)
        converted *= 2
        return converted + 0

    return double


@pytest.mark.parametrize(
    ("convert", "is_compiled"),
    [
        (lambda z: np.ascontiguousarray(z), True),
        (lambda z: np.asarray(z, order="C"), True),
        (lambda z: z.astype(dtype=complex, order="C", copy=False), True),
        (lambda z: np.array(z, order="C"), True),
        (lambda z: np.ascontiguousarray(z + 1), True),
        (lambda z: np.ascontiguousarray(z[1:]), False),
        (lambda z: np.asfortranarray(z), False),
        (lambda z: np.einsum("ij->ji", z), False),
    ],
)
def test_a_write_to_what_may_be_the_complex_array_itself_is_not_lost(convert, is_compiled):
    for order in "CF":
        ours, theirs, function = Z.copy(order), Z.copy(order), doubled_after(convert)
        try:
            result = jitfuse.jit(function)(ours)
        except TypeError:
            assert not is_compiled or order == "F"
            continue
        assert_close((result, ours), (function(theirs), theirs))


def test_nan_to_num_may_work_in_place():
    ours, theirs = EDGES.copy(), EDGES.copy()
    assert jitfuse.jit(lambda x: np.nan_to_num(x, copy=False, nan=7))(ours) is ours
    np.testing.assert_array_equal(ours, np.nan_to_num(theirs, copy=False, nan=7))


def test_a_jitted_ufunc_keeps_what_its_where_leaves_out():
    assert_close(jitfuse.jit(np.add)(V, 1, out=W.copy(), where=V > 0), np.add(V, 1, out=W.copy(), where=V > 0))


def as_function(lines):
    scope = {"np": np}
    exec("def function(x, z):\n    " + lines.replace("; ", "\n    "), scope)
    return scope["function"]


def assert_same_effect(lines, order="C"):
    ours, theirs = ((A.copy(order), Z.copy(order)) for _ in range(2))
    with np.errstate(all="ignore"):
        assert_close((jitfuse.jit(as_function(lines))(*ours), *ours), (as_function(lines)(*theirs), *theirs))


@pytest.mark.parametrize(
    "lines",
    [
        "o = np.zeros_like(z, shape=(6, 6)); np.outer(z[0], z[1], o); return o",
        "o = np.zeros_like(z); np.cumsum(z, 0, None, o); return o",
        "return np.mean(x, 0, 'c8'), np.cumsum(x, 0, 'c8'), np.diff(z, 1, 0, 0), np.pad(z, 1, 'edge')",
        "o = np.zeros_like(z); np.divide(x, 0, out=o); np.add(x > 0, x > 0, out=z); return o",
        "t = x[0, 0, ...].astype(complex); u = t; u += 1; return t",
        "t = np.zeros(6); u, _ = np.atleast_1d(t, x); u += x[0]; return t",
        "t = np.zeros(6); u, _ = np.broadcast_arrays(t, x[0]); u += x[0]; return t",
        "w = z * 2; w.real += 1; w.imag[0] = 0; w.ravel()[3] = 5; return w",
        "u = x.reshape(-1, copy=True); u[0] = 9; return u, x.view(np.ndarray) + 1",
        "o = np.zeros_like(x[0]); return np.cumprod(np.full_like(x[0], 1e30, 'f4'), out=o)",
    ],
)
def test_views_and_positional_arguments_have_numpys_effect(lines):
    assert_same_effect(lines)


@pytest.mark.parametrize(
    "lines",
    [
        "w = z * 2; u = w.real.ravel(); u -= 1; return w",
        "w = z * 2; u = np.ascontiguousarray(w.imag); w *= 2; return u",
        "u = np.gradient(x, axis=0); u.ravel()[0] = 9; return u",
        "u = np.argwhere(x > 0); u.ravel()[0] = 9; return u",
        "u = np.require(x, requirements='F'); u[0] = 9",
        "return np.reshape(x, -1, order='A', copy=True)",
        "return np.reshape(x, -1, order='F', copy=False)",
        "return x.astype(int, casting='same_value')",
    ],
)
def test_what_depends_on_the_strides_or_the_elements_is_refused(lines):
    with pytest.raises(TypeError):
        assert_same_effect(lines, "F")


def test_the_ravel_of_a_vector_with_gaps_is_no_view():
    def overwrite(x):
        x.ravel()[0] = 9

    x = A.copy()
    assert not np.shares_memory(jitfuse.jit(lambda x: x.ravel())(x[:, 0]), x)
    jitfuse.jit(overwrite)(x[0])
    assert x[0, 0] == 9
    with pytest.raises(TypeError, match="may or may not share memory"):
        jitfuse.jit(overwrite)(x[:, 1])

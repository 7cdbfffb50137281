"""Selecting by masks, and functions whose result's size depends on the elements."""

import jitfuse
import numpy as np
import pytest
import scipy.signal
from agreement import assert_agrees, normal

A, B = normal(4, 6).round(1), normal(4, 6, seed=1).round(1)
KEEP = B > 0


def compare(source):
    """For several counts, none among them. Returns the number of phases."""
    namespace = {"np": np, "KEEP": KEEP}
    exec(f"def function(x, y):\n x = x.copy(); m = y > 0; {source}", namespace)
    function = namespace["function"]
    jitted = jitfuse.jit(function)
    for y in B, -B, -abs(B), abs(B) + 1:
        assert_agrees(function, A, y, jitted=jitted, ulps=200)
    return jitted.counter("phases")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "source",
    [
        "x[m] = np.exp(x[m]) * y[m] + 1; return x",
        "x[y > 0] = x[y > 0] ** 2; x[m] += y[m]; x[~m] *= x.max(); return x",
        "z = x + 1j * y; z[m] = z[m] * z[m] + x[m]; return z.real + z.imag",
        "s = abs(x[m]); return s.sum(), s.mean(), s.prod(), s.std(), s.var(ddof=1), (s > 1).any(), np.all(s > 0)",
        "return x[m].max(), x[m].astype(int).min(), (x[m] - x[m].mean()).max()",
        "x[KEEP] = y[KEEP][::-1]; return x, y[KEEP].reshape(len(y[KEEP]), 1), y[:, KEEP[0]]",
    ],
)
def test_a_selection_that_needs_no_size(source):
    assert compare(source) == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "source",
    [
        "return x[m], x[m] + y[m], x[m[:, 0]], x[:, m[0]], x[m[:, 0], 1:], x[..., m[0]], x[1, m[0]], x[None][:, m]",
        "return np.nonzero(m), np.where(m[0]), np.flatnonzero(m), np.argwhere(m), m.nonzero(), x[np.where(m)]",
        "return np.compress(m[0], x, 1), np.extract(m, x), x.compress(m[:, 0], axis=0)",
        "x[m] = np.cumsum(abs(y[m])); x[m[:, 0]] = y[m[:, 0]] * 2; x[:, m[1]] += 1; return x",
        "s = x[m]; t = s[s > 0]; s[s < 0] = 0; s[1:] = 5; return s, t, np.concatenate([s, t]), np.zeros_like(t)",
        "return np.sort(x[m]), np.argsort(x[m], kind='stable'), np.median(x[m]), np.diff(x[m]), abs(x[m]) @ y[m]",
        "return x[m][0], x[m][-1], x[m].argmax(), x[m[:, 0]].min(axis=0)",
        "return x[m] + x[~m]",
        "x[m] = y[0]; return x",
        "return np.unique(np.where(m, x, np.nan)), np.unique(y.astype(int), True, True, True), np.unique(x[m])",
        "i = abs(3 * y[0]).astype(int); return np.bincount(i), np.bincount(i, x[0], 4), np.bincount(i[m[0]])",
        "return np.bincount(y[0].astype(int))",
        "i = y[0].astype(int); return np.repeat(x, abs(i), 1), np.repeat(x[0], i), x.repeat([1, 0, 2, 1], axis=0)",
        "return np.union1d(x, y[0]), x[np.ix_(m[:, 0], [0, 2])], np.nonzero(1j * x * m)",
    ],
)
def test_a_size_from_the_data(source):
    assert compare(source) > 1


@pytest.mark.parametrize("function", [lambda x: x[x[0] > 0], lambda x: x[:, x[:, 0] > 0], lambda x: x[0][x > 0]])
def test_a_mask_that_does_not_fit(function):
    with pytest.raises(IndexError):
        jitfuse.jit(function)(A)


def test_a_new_count_needs_no_new_trace():
    jitted = jitfuse.jit(lambda x: np.sqrt(x[x > 0]))
    for x in A, -A, -abs(A):
        assert_agrees(jitted.__wrapped__, x, jitted=jitted)
    assert jitted.counter("traces") == 1


@pytest.mark.parametrize(
    "expression",
    [
        "scipy.signal.find_peaks(x, height=0)",
        "np.argsort(x[x > 0]), np.fft.rfft(x[x > 0]).imag.round(9)",
        "np.interp(np.flatnonzero(x < 0), np.flatnonzero(x > 0), x[x > 0], period=50)",
        "np.unique(x.reshape(-1, 2) > 0, axis=0, return_counts=True)",
        "np.setdiff1d(x.round(), [0]).sum(), np.intersect1d(x.round(), (2 * x).round())",
        "np.arange(x.min(), x.max(), 0.5), np.ones(len(x[x > 0])), np.eye(x.argmax() + 1)",
    ],
)
def test_the_data_may_decide_the_size_of_a_host_ops_result(expression):
    function = eval(f"lambda x: ({expression})", {"np": np, "scipy": scipy})
    jitted = jitfuse.jit(function)
    for x in normal(50), normal(50, seed=1), np.zeros(50):
        np.testing.assert_equal(outcome(jitted, x), outcome(function, x))
    assert jitted.counter("numpy_calls") <= 1  # for the zeros


def outcome(function, x):
    try:
        return function(x)
    except ValueError as error:
        return str(error)

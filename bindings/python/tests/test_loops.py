"""Loops are rolled where that is right, and int arguments need no new trace. Each result is compared with NumPy's."""

import copy
import math
import re

import jitfuse
import numpy as np
import pytest
from agreement import normal


def agreeing(function, *args, jitted=None):
    jitted = jitted or jitfuse.jit(function, threads=1)
    outcomes = []
    for callee in jitted, function:
        arguments = copy.deepcopy(args)
        result = callee(*arguments)
        outcomes.append([*(result if type(result) is tuple else [] if result is None else [result]), *arguments])
    for actual, expected in zip(*outcomes, strict=True):
        assert type(actual) is type(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11, strict=True)
    return jitted


def positive_definite(n):
    return normal(n, n) @ normal(n, n).T / n + np.eye(n)


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


def pivoted_lu(a):
    for k in range(len(a) - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def householder(a):
    for k in range(len(a) - 1):
        v = a[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        a[k:, k:] -= np.outer(v, 2 * (v @ a[k:, k:]) / (v @ v))


def windows(a):
    lows, means = np.empty(len(a)), np.empty(len(a))
    for i in reversed(range(len(a))):
        lows[i], means[i] = a[i, : i + 1].min(), np.flip(a[max(i - 3, 0) : i + 2, i]).mean()
    return lows, means


def ping_pong(a):
    u, v = a, a.copy()
    for _ in range(len(a) + 1):
        v[1:-1:2, 1::3] = 0.5 * (u[2::2, 1::3] + u[:-2:2, :-1:3])
        u, v = v, u
    return u + 0


def counters(a):
    time, place, energy = 0.0, 3, np.zeros(3 * len(a) + 3)
    for i, (row, column) in enumerate(zip(a, a.T, strict=True), 1):
        time += 0.1
        energy[place] = row @ column * np.sin(time) / i
        place += 3
    return energy, time, place, i, row * 1


def sparse_product(a):
    starts = np.cumsum(np.abs(a[0] * 40).astype(int) % len(a) // 2)
    values, y = a.ravel().copy(), np.empty(len(a) - 1)
    columns = np.abs(values * 1000).astype(int) % len(a)
    for i in range(len(a) - 1):
        y[i] = values[starts[i] : starts[i + 1]] @ a[1][columns[starts[i] : starts[i + 1]]]
    return y


def patches(a):
    corners, total = np.abs(a * 1000).astype(int) % (len(a) - 3) + 1, np.zeros((3, 3))
    for i in range(len(a)):
        row, column = corners[i, 0], corners[i, 1]
        a[row - 1 : row + 2, column : column + 3] += 1
        total += a[row - 1 : row + 2, :3]
        if i % (len(a) // 3) == 0:
            total /= 2
    return total


def borders(a):
    for i in range(len(a)):
        for j in range(len(a)):
            if i == j:
                continue
            a[i, j] += 0.1 * (a[i - 1, (j + 1) % len(a)] if j < i + 2 else 1)
        if i > len(a) - 5:
            break


@pytest.mark.parametrize(
    "function", [cholesky, pivoted_lu, householder, windows, ping_pong, counters, sparse_product, patches, borders]
)
def test_the_program_does_not_grow_with_the_loop(function):
    small, large = (agreeing(function, positive_definite(n)).dump("graph").count("\n") for n in (120, 240))
    assert large < min(1.5 * small, 1500)


def through_views(a):
    rows, flipped = a.T[1:, ::-1], a[::-2]
    for i in range(len(flipped)):
        rows[i, 2:] += 0.5 * flipped[i, None, 2:][0]
        a[i, a[i] > 1] = 0


def through_a_reshape(a):
    flat = a.ravel()
    for i in range(1, 500):
        flat[i] += 0.5 * flat[i - 1]


def with_old_values(a):
    for i in range(1, len(a)):
        column, corner = a[1:-1, 0] * 2, a[0, 0]
        a[i] += 1
        a[1:-1, 1] = column + a[2:, 2] + corner


def by_indices(a):
    corners = np.abs(a[:, :3] * 1000).astype(int) % len(a) - 7
    for corner in corners:
        a[corner[:, None], corner] += 1
        a[:2, corner] *= 0.5


@pytest.mark.parametrize("function", [through_views, through_a_reshape, with_old_values, by_indices])
def test_a_small_write_copies_no_array_in_the_loop(function):
    plan = agreeing(function, normal(100, 100)).dump("plan")
    in_loop = plan[plan.index(": loop\n") : plan.rindex(": end\n")]
    assert max(map(int, re.findall(r"writes .*, (\d+) bytes", in_loop))) <= 2 * 100 * 8


def test_padding_hides_what_lies_beside_a_slice():
    def solve(lower, b):
        x = np.full(len(b), np.nan)
        for i in range(len(b)):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        return x

    lower = np.where(np.tri(600), positive_definite(600), np.inf)
    assert agreeing(solve, lower, normal(600)).counter("kernels_compiled") < 10


def collects(x):
    history = []
    for _ in range(40):
        x = x * 0.5 + 1
        history.append(x)
    return np.stack(history)


def draws(x):
    rng = np.random.default_rng(0)
    for _ in range(40):
        x = x * rng.random() + 1
    return x


def asks_python(x):
    weights = list(np.linspace(0, 1, 40))
    for i in range(40):
        x = x * weights[i] + math.sin(i) + len(str(i)) + (type(i) is int)
    return x


def keeps_the_first(x):
    for i in range(40):
        x = x + 1
        if i == 3:
            first = x
        x[0] = i
    return x, first


def starts_unbound(x):
    for _ in range(400):
        try:
            total = total + x
        except NameError:
            total = x * 2
    return total


def needs_the_last(x):
    for i in range(40):
        x, angle, head = x + 1, 0.1 * i, x[: i // 4] * 2
    return x * math.cos(angle), head


@pytest.mark.parametrize("function", [collects, draws, asks_python, keeps_the_first, starts_unbound, needs_the_last])
def test_what_python_does_in_a_loop_is_kept(function):
    agreeing(function, normal(12))


def test_errors_come_at_their_iteration():
    def overrun(x):
        for i in range(100):
            x[i] = 1 / (70.0 - i)

    with pytest.raises(IndexError, match="index 50 is out of bounds"):
        jitfuse.jit(overrun)(np.zeros(50))
    with pytest.raises(ZeroDivisionError):
        jitfuse.jit(overrun)(np.zeros(100))


def test_an_error_after_a_long_loop_is_reported_as_itself(monkeypatch):
    def fails(x, last):
        for i in range(10**6):
            x[1] += i
        return last(x)

    monkeypatch.setattr("jitfuse._control.rolling.MAX_OPS", 2000)
    with pytest.raises(ValueError, match="broadcast"):
        jitfuse.jit(fails)(normal(3), lambda x: x + x[1:])
    with pytest.raises(TypeError, match="attribute 'strides'"):
        jitfuse.jit(fails)(normal(3), lambda x: x.strides)
    with pytest.raises(TypeError, match="unsupported operand"):
        jitfuse.jit(fails)(normal(3), lambda x: None + 1)


def test_a_loop_that_cannot_be_rolled_is_refused_by_name(monkeypatch):
    def endless(x):
        history = [x]
        for _ in range(10**12):
            history.append(history[-1] + 1)

    monkeypatch.setattr("jitfuse._control.rolling.MAX_OPS", 2000)
    with pytest.raises(TypeError, match=rf"test_loops.py:{endless.__code__.co_firstlineno + 2} .* limit .* a list"):
        jitfuse.jit(endless)(normal(3))


def test_int_arguments_that_count_index_or_calculate_share_a_trace():
    def advance(u, steps, at, scale):
        for t in range(steps):
            u[1:] += u[:-1] / scale
            u[at] = t * 2
        return u[at - 1] * (steps + 1), steps - 1

    jitted = jitfuse.jit(advance)
    for numbers in (3, 1, 10), (500, 7, 1000), (1, 4, 3):
        agreeing(advance, normal(8), *numbers, jitted=jitted)
    assert jitted.counter("traces") == 1
    for numbers in map(np.int64, [(3, 1, 10), (40, 2, 90)]):
        agreeing(advance, normal(8), *numbers, jitted=jitted)
    assert jitted.counter("traces") == 2
    for numbers in (0, 1, 10), (3, -2, 10), (3, 0, -1):
        agreeing(advance, normal(8), *numbers, jitted=jitted)
    with pytest.raises(IndexError):
        jitted(normal(8), 3, 8, 10)


def test_an_int_argument_follows_numpys_rules_for_a_literal():
    add, x = jitfuse.jit(lambda x, n: x + n), np.arange(3, dtype=np.uint8)
    for n in 1, 255:
        np.testing.assert_array_equal(add(x, n), x + n, strict=True)
    with pytest.raises(OverflowError):
        add(x, 256)
    for n in 2, 300, -1:
        np.testing.assert_array_equal(jitfuse.jit(lambda x, n: x < n)(x, n), x < n)


# ---- cond and while_loop


def newton(a, tolerance):
    def improve(state):
        x, _, steps = state
        better = jitfuse.cond(steps % 2 == 0, lambda x: (x + a / x) / 2, lambda x: x - (x * x - a) / (2 * x), x)
        return better, np.abs(better - x).max(), steps + 1

    return jitfuse.while_loop(lambda state: state[1] > tolerance, improve, (a, np.inf, 0))


def test_while_loop_and_cond_are_what_they_are_in_plain_python():
    jitted = jitfuse.jit(newton)
    for n, tolerance in (5, 1e-12), (9, 0.5), (5, np.inf):
        agreeing(newton, np.arange(1.0, n + 1), tolerance, jitted=jitted)
    assert jitted.counter("traces") == 1
    np.testing.assert_allclose(jitted(np.array([2.0]), 1e-12)[0], math.sqrt(2))


def test_they_nest_with_rolled_loops():
    def f(a):
        def sweep(u):
            for i in range(1, len(u)):
                u[i] = jitfuse.cond(u[i - 1] > 0, lambda: u[i] / 2, lambda: u[i] / 3)  # noqa: B023
            return u

        for i in range(len(a)):
            a[i] = jitfuse.while_loop(lambda u: np.abs(u[1:]).max() > 0.01, sweep, a[i])

    agreeing(f, normal(30, 40))


def test_only_the_chosen_branch_runs():
    pick = jitfuse.jit(lambda x, i: jitfuse.cond(i[0] < len(x), lambda: x[i[0]], lambda: 0))
    assert [pick(np.array([3.0, 4.0]), np.array([i])) for i in (1, 9)] == [4, 0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: jitfuse.cond(x[0] > 0, lambda: x, lambda: x[1:]), "float64[3] and float64[2]"),
        (lambda x: jitfuse.cond(x > 0, lambda: x, lambda: -x), "must be a scalar"),
        (lambda x: jitfuse.cond(x[0] > 0, lambda: np.exp(x, out=x), lambda: x), "from outside it"),
        (lambda x: jitfuse.while_loop(lambda v: v[0] < 1, lambda v: v.astype("f"), x), "float64[3] and float32[3]"),
        (lambda x: x if x[0] > 0 else -x, "np.where, jitfuse.cond or jitfuse.while_loop"),
    ],
)
def test_refusals(function, cause):
    with pytest.raises(TypeError, match=re.escape(cause)) as caught:
        jitfuse.jit(function)(normal(3))
    assert any(entry.frame.code.raw is function.__code__ for entry in caught.traceback)


def test_an_error_in_a_branch_that_the_data_may_not_choose_is_refused():
    def guarded(x):
        try:
            return jitfuse.cond(x[0] > 0, lambda: x[5], lambda: x[0])
        except IndexError:
            return x[1]

    with pytest.raises(TypeError, match=r"even if the data do not choose it, and raised IndexError"):
        jitfuse.jit(guarded)(-np.ones(3))

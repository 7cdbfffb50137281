"""Checks that only raise, and Python's ints and bools where the data decide them."""

import math

import jitfuse
import numpy as np
import pytest
import scipy.ndimage
from agreement import assert_agrees, assert_same, normal

ASSERTING = """
def asserting(x):
    assert np.isfinite(x).all() and x.max() < 9, f"{x.max()} is too much"
    x *= 2
"""
exec(ASSERTING, names := {"np": np})  # where pytest does not rewrite it


def validating(x):
    if np.isnan(x).any() or not x.max() < 9:
        raise ValueError(f"cannot take {x.max():.1f}")
    x *= 2


def checking_each(x):
    for i in range(len(x)):
        x[i] *= 2
        if x[i] < 18:
            continue
        raise ValueError(i)


def catching(x):
    try:
        validating(x)
    except ValueError:
        x[:] = 0


def outcome(function, x):
    x = x.copy()
    try:
        function(x)
    except (AssertionError, ValueError) as error:
        return repr(error), x
    return "", x


@pytest.mark.parametrize("function", [names["asserting"], validating, checking_each, catching])
def test_a_check_raises_for_the_calls_in_which_numpy_does(function):
    jitted, good = jitfuse.jit(function), normal(300)
    for x in (np.where(np.arange(300) == 150, 10, good), good, np.where(good > 2, np.nan, good), -good):
        assert_same(outcome(jitted, x), outcome(function, x))
    assert jitted.counter("traces") == 1


def test_a_check_that_passes_runs_no_python(capsys):
    @jitfuse.jit
    def inverse(x):
        print("ran")
        if x.min() <= 0:
            raise ValueError
        return 1 / x

    inverse(np.ones(3))
    capsys.readouterr()
    assert inverse(np.array([2.0, 4.0])).tolist() == [0.5, 0.25]
    assert not capsys.readouterr().out


def test_a_gradient_keeps_the_check():
    def loss(x):
        if (x <= 0).any():
            raise ValueError("not positive")
        return np.log(x).sum()

    assert jitfuse.grad(loss)(np.array([2.0, 4.0])).tolist() == [0.5, 0.25]
    with pytest.raises(ValueError, match="not positive"):
        jitfuse.grad(loss)(np.array([2.0, -4.0]))


def counting(x):
    count = 0
    for i in range(len(x)):
        count += int(x[i] > 0)
    return x * count, count


EXPRESSIONS = """
len(x[x > 0]) / len(x), x[x > 0].size, x.reshape(-1, 2)[x[::2] > 0].shape, np.unique(x.round()).size
x / max(len(x[x > 0]), 1), x * x[x > 0].shape[0] ** 0.5, 1 / (len(x[x > 9]) - 2)
x[int(x.argmax())], x[int(np.argmin(x)) // 2 - 1], x.argmax().item(), np.roll(x, len(x[x > 0]))
int(x[0]), round(x[1]), math.floor(x[2]), math.ceil(x[2] * 9), int(float(x[3]) * 1e3), round(x[0], 1)
bool(x[0]), any(x > 1), all(x > 1), (x[0] > 0).item(), np.allclose(x, 0) + np.array_equal(x, x)
(lambda n: (-n, ~n, abs(n), n % -3, divmod(7, n), n**2, n & 5, n < 0.5))(int(x[0]))
(lambda n: ((n > 0) + (n > 1), (n > 0) | (n < 0), 2.5 * n, np.float32(2) * n, np.sqrt(abs(n))))(int(x[0]))
(x > 0).astype(np.int8) * int(x[0] * 9), abs(x) ** int(x[0])
(lambda n: (np.r_[x, n], np.dot(x, n), np.select([x > 0], [x], n), (x + 1j) * n, np.append(x, n)))(int(x[0]))
(lambda y: np.sqrt(y, where=y > 1, out=np.zeros(y.shape)))(x.reshape(-1, 2)[x[::2] > 0]), len((x + 1j)[x > 0])
float(x[0]) < 0.1, 1 >= x[1].item(), float(x[0]) == float(x[0]), np.sqrt(abs(float(x[2]))) > 1
math.exp(x[0]) > len(x[x > 6])
scipy.ndimage.label(x > 0)
counting(x)
"""


BEYOND = """
(x > 0).astype(np.int8) + int(x[0] * 999)
(x > 0).astype(np.uint8) > int(x[0])
int(x[0] * 1e9) * int(x[1] * 1e12)
int(x[2] * 1e30)
int(x[0] / x[0])
"""


@pytest.mark.parametrize("expression", (EXPRESSIONS + BEYOND.lstrip()).strip().splitlines())
def test_ints_and_bools_from_data_act_as_pythons(expression, capsys):
    names = {"math": math, "scipy": scipy, "np": np, "counting": counting}
    function = eval(f"lambda x: print('ran') or ({expression})", names)
    jitted, inputs = jitfuse.jit(function), [3 * normal(200, dtype=np.float32, seed=seed) for seed in (1, 3, 4)]
    for x in (*inputs, np.zeros(200, np.float32)):
        try:
            assert_agrees(function, x, ulps=4, jitted=jitted)
        except ZeroDivisionError:
            with pytest.raises(ZeroDivisionError):
                jitted(x)
    if expression not in BEYOND:
        capsys.readouterr()
        jitted(inputs[0])
        assert not capsys.readouterr().out


def test_counting_a_selection_selects_nothing():
    share = jitfuse.jit(lambda x: len(x[x > 0]) / x.size)
    assert share(np.array([1.0, -1.0, 2.0, 3.0])) == 0.75
    assert share.counter("phases") == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda a: int(a[0]) / int(a[1]),
        lambda a: int(a[0]) == 2.0**53,
        lambda a: float(a[0]) < int(a[0]),
        lambda a: np.uint8(int(a[0])),
        lambda a: int(a[0]) in (None,),
    ],
)
def test_an_int_from_data_is_never_rounded_or_wrapped(function):
    jitted = jitfuse.jit(function)
    for first in (7, 2**53 + 1, -7):
        assert_agrees(function, np.array([first, 3]), jitted=jitted)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: int(a[0]) % 2**64, "64 bits"),
        (lambda a: bool(a[0]) is True, "`is`"),
        (lambda a: a.any().item() is not False, "`is`"),
        (lambda a: f"{len(a[a > 0])} found", "text"),
        (lambda a: {str(a[0]): a}, "text"),
    ],
)
def test_what_only_a_real_int_or_bool_can_answer_is_refused(function, message):
    with pytest.raises(TypeError, match=message):
        jitfuse.jit(function)(np.array([1, 2]))


def test_a_failed_check_comes_before_a_later_error():
    @jitfuse.jit
    def tenth(x):
        if x.min() < 0:
            raise KeyError
        return x[9]

    with pytest.raises(KeyError):
        tenth(-np.ones(3))
    with pytest.raises(IndexError):
        tenth(np.ones(3))
    assert tenth(np.ones(10)) == 1
    with pytest.raises(KeyError):
        tenth(-np.ones(3))


def test_a_check_does_not_hide_why_there_is_no_gradient():
    def loss(x):
        if x.min() < 0:
            raise KeyError
        return scipy.ndimage.gaussian_filter(x, 1).sum()

    with pytest.raises(NotImplementedError, match="gaussian_filter"):
        jitfuse.grad(loss)(np.ones(9))

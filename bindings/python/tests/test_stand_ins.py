"""A function cannot tell a stand-in from its argument: it does what it does without jit, or the call is refused."""

import contextlib
import copy
import decimal
import functools
import warnings

import jitfuse
import numpy as np
import pandas as pd
import pytest
from agreement import DTYPES, assert_agrees, assert_same, normal

X = normal(2, 3)


def assert_agrees_in_any_order(function, *calls):
    for ordered in calls, calls[::-1]:
        jitted = jitfuse.jit(function)
        for args in ordered:
            assert_agrees(function, *args, jitted=jitted)


# ---- Arrays with behaviour of their own


class Tagged(np.ndarray):
    unit = "m"


class Bare:
    def __array__(self, dtype=None, copy=None):
        return X


class Tensor:
    unit = "m"

    def __dlpack__(self, **keywords):
        return X.__dlpack__(**keywords)


class Robust(Bare):
    def mean(self):
        return np.median(X)


class Modular(Tensor):
    def __add__(self, other):
        return (X + other) % 1


@pytest.mark.parametrize("thing", [pd.DataFrame(X), pd.Series(X[0]), X.view(Tagged), Robust(), Modular()], ids=type)
def test_an_array_with_its_own_behaviour_is_refused(thing):
    with pytest.raises(TypeError, match=f"the argument x is a {type(thing).__name__}.*np.asarray"):
        jitfuse.jit(lambda x: x + 1)(thing)
    with pytest.raises(TypeError, match=f"is a {type(thing).__name__}.*np.asarray"):
        jitfuse.jit(lambda x: np.add(x, thing))(X)


def test_a_mere_holder_of_elements_is_an_array(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for thing in Bare(), Tensor(), np.load(tmp_path / "x.npy", mmap_mode="r"):
        assert_same(jitfuse.jit(lambda x: x + 1)(thing), X + 1)
    scaled = jitfuse.jit(lambda x: x * len(getattr(x, "unit", "")))
    assert_same(scaled(X), X * 0)
    with pytest.raises(TypeError, match="Tensor's own 'unit'"):
        scaled(Tensor())


# ---- Errors


def assign(name, thing):
    return lambda x: setattr(x * 1, name, thing)


@pytest.mark.parametrize(
    "attempt",
    [
        *(memoryview, np.real_if_close, lambda x: range(x.argmax()), lambda x: x.tolist(), lambda x: {x.max()}),
        *(lambda x: x.strides, lambda x: x.view("S1"), lambda x: x * np.longdouble(1), lambda x: [*x[x > 0]]),
        *(np.array2string, lambda x: x.reshape((1,) * 20 + (6,))),
        *(lambda x: f"{x.max():.2f}", lambda x: 0 in x, assign("flat", 7), assign("shape", 6), assign("real", 0)),
    ],
)
def test_a_refusal_cannot_be_caught(attempt):
    def function(x):
        with contextlib.suppress(Exception):
            attempt(x)
        return x + 1

    with pytest.raises(TypeError):
        jitfuse.jit(function)(X)


def catching(error, function):
    def caught(x, *others):
        try:
            return function(x, *others)
        except error:
            return x * 0 - 1

    return caught


@pytest.mark.parametrize(
    ("error", "function", "good", "bad"),
    [
        (ZeroDivisionError, lambda x, s: x * (1 / s), 2.0, 0.0),
        (ZeroDivisionError, lambda x, s: x * (3 % (s * 2 - 1) + 3 // s), 2.0, 0.5),
        (ZeroDivisionError, lambda x, s: x * s**-1, 2.0, 0.0),
        (OverflowError, lambda x, s: x * s**2, 2.0, 1e200),
        (ValueError, lambda x, n: x * 2**n, np.array([1, 2, 3]), np.array([1, -2, 3])),
        (IndexError, lambda x, i: x[:, i], np.array([0, 1, 2]), np.array([0, 1, 3])),
        (IndexError, lambda x, y: (y[4], x)[1], normal(5), normal(4)),
        (ValueError, lambda x, y: (x + y, x)[1], normal(3), normal(4)),
        (TypeError, lambda x, y: x * len(y), normal(3), np.array(1.0)),
        (TypeError, lambda x, y: x * (y & y), np.array(1), np.array(1.0)),
    ],
)
def test_pythons_and_numpys_errors_come_in_any_call(error, function, good, bad):
    assert_agrees_in_any_order(catching(error, function), (X, good), (X, bad))
    jitted = jitfuse.jit(function)
    jitted(X, good)
    with pytest.raises(error):
        jitted(X, bad)


def test_a_float_that_may_fail_is_still_free():
    jitted = jitfuse.jit(lambda x, s: x * (1 / (s + 1)) * s**0.5)
    for s in 0.25, 4.0, 9.0:
        assert_agrees(jitted.__wrapped__, X, s, jitted=jitted, ulps=2)
    assert jitted.counter("traces") == 1
    np.testing.assert_allclose(jitted(X, -4.0), jitted.__wrapped__(X, -4.0), strict=True)


def test_a_negative_power_leaves_out_alone():
    power, base, out = jitfuse.jit(lambda x, n: x**n), np.array([2, 3]), np.zeros(2, int)
    assert power(base, base, out=out) is out
    with pytest.raises(ValueError, match="negative integer powers"):
        power(base, -base, out=out)
    assert out.tolist() == [4, 27]


def test_errors_that_kernels_cannot_report_are_refused():
    def strict(x):
        with np.errstate(divide="raise"):
            return 1 / x

    def strict_warnings(x):
        with warnings.catch_warnings(action="error"):
            return 1 / x

    def lenient(x):
        with np.errstate(all="ignore"):
            return 1 / x

    for function, cause in (strict, "errstate.divide='raise'"), (strict_warnings, "RuntimeWarning"):
        with pytest.raises(TypeError, match=cause):
            jitfuse.jit(function)(X)
    inverse = jitfuse.jit(lambda x: 1 / x)
    inverse(X)
    with np.errstate(all="raise"):
        with pytest.raises(TypeError, match="errstate"):
            inverse(X)
        assert np.isinf(jitfuse.jit(lenient)(X * 0)).all()
    with np.errstate(all="ignore"):
        assert_same(inverse(X), 1 / X)
    assert inverse.counter("traces") == 1


# ---- Type and identity


@functools.singledispatch
def weight(thing):
    return 1


weight.register(np.ndarray, lambda thing: 2)
weight.register(float, lambda thing: 3)


def count_of_type(kind, *things):
    count = 0
    for thing in things:
        count += type(thing) is kind
    return count


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: x * count_of_type(float, 1, s, 1),
        lambda x, s: x * float(decimal.Decimal(s)),
        catching(TypeError, lambda x, s: x * float(decimal.Decimal(s))),
        lambda x, s: x * (type(s) is float),
        lambda x, s: x * (type(s * 2) in (int, float)),
        lambda x, s: x * (type(x.shape) is tuple),
        lambda x, s: x * (s is np.inf),
        lambda x, s: x * hasattr(s, "__array__"),
        lambda x, s: x * weight(x) * weight(s) * weight(x.sum()),
        lambda x, s: x * hasattr(x, "value") + hasattr(x.sum(), "__len__") + np.iterable(x.sum()),
        lambda x, s: copy.deepcopy(x) * copy.copy(s) + divmod(7, s)[1],
    ],
)
def test_questions_of_type_get_the_true_answer(function):
    assert_agrees_in_any_order(function, (X, 2.0), (X, np.inf), (X, np.float32(3)), (X, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * (type(x) is np.ndarray),
        lambda x: x * (type(x.sum()) == np.float64),  # noqa: E721
        lambda x: x * hasattr(x, "__array_interface__"),
        lambda *xs: xs[0] * (np.ndarray in map(type, xs)),
        lambda x: x * count_of_type(np.ndarray, 1, x, 1),
        lambda x: x * (type(x).__name__ == "ndarray"),
        lambda x: x * all(type(y) is np.ndarray for y in [x, 1]),
        lambda *xs: xs[0] * {np.ndarray: 2}.get(type(xs[0]), 1),
    ],
)
def test_the_type_of_an_array_is_refused(function):
    with pytest.raises(TypeError, match=r"test_stand_ins.py.*use isinstance"):
        jitfuse.jit(function)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * (a is b) + b,
        lambda a, b: a * (id(a) == id(b)) + b,
        lambda *xs: xs[0] * (xs[0] is not xs[1]),
        lambda a, b: a * (b is X),
    ],
)
def test_identity_is_the_arguments(function):
    y = X.copy()
    assert_agrees_in_any_order(function, (X, X), (X, y), (y, y), (y, X))


# ---- Parameters named as ours


def test_a_parameter_named_out_is_the_functions(tmp_path):
    jitted = jitfuse.jit(lambda x, out=2, self=1: x * out * self if out is not None else -x)
    jitted(X)
    assert_same([jitted(X, out=X), jitted(X, out=None), jitted(X, self=3)], [X * X, -X, X * 2 * 3])
    with pytest.raises(TypeError, match="keywords"):
        jitfuse.jit(lambda x, **options: x + options.get("out", 0))(X, out=X.copy())
    assert_same(jitfuse.Expression("x - out")(out=X, x=X * 3), X * 3 - X)
    assert_same(jitfuse.evaluate("out * 2", {"out": X}, out=X.copy()), X * 2)
    (tmp_path / "f.jit").write_text("def f(out: f64[2, 3]):\n    return out + out\n")
    assert_same(jitfuse.load(tmp_path / "f.jit")(out=X), X * 2)


def test_out_of_a_nested_call_is_written():
    inner = jitfuse.jit(lambda x: x * 2)
    assert_agrees(lambda x: (t := x + 1, inner(x, out=t), t)[2], X)


# ---- Values


@pytest.mark.parametrize("function", [np.sum, np.nansum, np.prod, np.mean, np.cumsum, np.add.reduce])
@pytest.mark.parametrize("x", [np.full(4, 60000, np.float16), np.full(4, 2**62), np.float32([2**24, 1, 1, 1])])
def test_out_widens_an_accumulation(function, x):
    assert_agrees(lambda x: function(x, out=np.zeros(4 if function is np.cumsum else (), like=x)), x, ulps=2)


def test_out_of_a_reduction_does_not_broadcast():
    assert_agrees(lambda x: np.sum(x, axis=0, out=x * 1), X)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "iu"])
@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_a_float_that_does_not_fit_is_cast_as_by_numpy(source, dtype):
    numbers = [-1.5, 300.7, -200, 60000]
    if dtype not in (np.uint32, np.uint64):  # for these NumPy's vector and scalar loops disagree
        numbers += [np.nan, np.inf, -np.inf] + [3e9, -3e9, 1e19] * (source is not np.float16)
    assert_agrees(lambda x: x.astype(dtype), np.array(numbers, source))


def test_corners_of_ufuncs():
    assert_agrees(lambda x: np.signbit(np.sign(x)), np.array([-0.0, 0.0, -1]))
    assert_agrees(lambda x: np.where(x > 1, x, 300), np.int8([1, 2]))
    assert_agrees(lambda *xs: list(map(np.reciprocal, xs)), *(np.arange(3).astype(dtype) for dtype in DTYPES))


@pytest.mark.parametrize(
    ("make", "follows_argument", "is_c_ordered"),
    [
        (lambda x: x * 2, True, True),
        (lambda x: np.zeros_like(x), True, True),
        (lambda x: x.T.copy(), False, True),
        (lambda x: np.ones(x.shape, like=x), False, True),
        (lambda x: np.ones(x.shape, order="F", like=x), False, False),
        (lambda x: x.T * 2, False, False),
        (lambda x: x[:, [0, 2]], False, False),
    ],
)
def test_a_write_through_ravel_needs_c_order(make, follows_argument, is_c_ordered):
    def function(x):
        t = make(x)
        t.ravel()[1] = 9
        return t

    jitted = jitfuse.jit(function)
    for x, is_traced in (X, is_c_ordered), (np.asfortranarray(X), is_c_ordered and not follows_argument):
        if is_traced:
            assert_agrees(function, x, jitted=jitted)
        else:
            with pytest.raises(TypeError, match="may or may not share memory"):
                jitted(x)

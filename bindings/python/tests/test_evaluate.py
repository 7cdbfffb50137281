"""jitfuse.evaluate against numexpr itself."""

import weakref

import jitfuse
import numexpr
import numpy as np
import pytest
from agreement import DTYPES, assert_same, normal
from hypothesis import assume, given
from hypothesis import strategies as st

OFFSET = 10
BINARY_FUNCTIONS = ["arctan2", "copysign", "fmod", "hypot", "maximum", "minimum", "nextafter"]
NOT_UNARY = {*BINARY_FUNCTIONS, "complex", "conj", "contains", "where", "sum", "prod", "min", "max"}
UNARY_FUNCTIONS = sorted(numexpr.expressions.functions.keys() - NOT_UNARY)
SIGNS = "+ - * / // % ** << >> & | ^ < <= == != >= >"
VARIABLES = {dtype.char: np.array([1, 2, 5, 3]).astype(dtype) for dtype in DTYPES if dtype.kind != "b"}
VARIABLES |= {
    "p": np.array([True, False, True, True]),
    "n": 3,
    "r": 1.5,
    "s": np.float32(2.5),
    "m": np.int32([-7, 4, -1, 2]),
}


def by_numexpr(text):
    """None if numexpr has no such operation."""
    try:
        return numexpr.evaluate(text, VARIABLES)
    except (NotImplementedError, TypeError, ValueError, ArithmeticError):
        return None


def assert_as_numexpr(text):
    expected = by_numexpr(text)
    if expected is not None:
        result = jitfuse.evaluate(text, VARIABLES)
        assert (text, result.dtype) == (text, expected.dtype)
        assert_same(result, expected, ulps=8)
    return expected is not None


@pytest.mark.parametrize("name", UNARY_FUNCTIONS + BINARY_FUNCTIONS)
def test_every_real_function(name):
    rest = ", f" if name in BINARY_FUNCTIONS else ""
    assert sum(assert_as_numexpr(f"{name}({x}{rest})") for x in ("p", "m", "f / 4", "d / 4")) >= 2


@given(
    *[st.sampled_from([*VARIABLES, "2", "-1", "3000000000", "0.5", "2.0", "-1.5", "True"])] * 2,
    st.sampled_from(SIGNS.split()),
)
def test_promotion(left, right, sign):
    assume(sign not in ("**", "<<", ">>") or (right not in ("m", "-1", "3000000000") and left != "3000000000"))
    assume(assert_as_numexpr(f"({left}) {sign} ({right})"))


@pytest.mark.parametrize(
    "text",
    [
        *("2*d + 3*f", "f * 2", "f * 2.0", "f * l", "f * r", "i * n", "i / i", "-f**2", "2**-1 * i", "1e3 * .5 + d"),
        *(
            "f**2.0",
            "i**2.0",
            "i**0.5",
            "i**-2.0",
            "f**-3",
            "f**51",
            "d**10",
            "d**0",
            "i**2.5",
            "p**3",
            "2**i",
            "p + p",
            "p * p",
            "~p",
            "~i",
            "+f",
        ),
        *("where(p, i, f)", "where(d > 2, 1, 0)", "where(True, i, d)", "(i > 1) & (d < 5) | p", "d.real + f.imag"),
        *("sum(i)", "sum(f * f, axis=0)", "prod(d, 0)", "min(d)", "max(f)", "1 + 2", "sin(1) * f", "abs(-3) * i", "n"),
        *("maximum(i, m)", "fmod(m, 3)", "m % 3", "m // 2", "(d +\n d)", "d\n"),
    ],
)
def test_expressions(text):
    assert assert_as_numexpr(text)


def test_variables_come_from_the_caller_or_from_dicts():
    x = normal(5)
    assert_same(jitfuse.evaluate("  x + OFFSET "), x + 10)
    assert_same(jitfuse.evaluate("x + OFFSET", local_dict={"x": [1.5]}), np.array([11.5]))
    assert_same(jitfuse.evaluate("x + OFFSET", global_dict={"OFFSET": 1, "x": 0}, threads=1), x + 1)
    with pytest.raises(KeyError, match="absent"):
        jitfuse.evaluate("x + absent")


def test_the_callers_arrays_are_not_kept():
    x = normal(5)
    reference = weakref.ref(x)
    jitfuse.evaluate("x + 1")
    del x
    assert reference() is None


def test_new_numbers_compile_nothing():
    x = normal(50)
    jitfuse.evaluate("x * a + n", {"x": x, "a": 1.5, "n": 1})
    before = jitfuse.counter("kernels_compiled")
    assert_same(jitfuse.evaluate("x * a + n", {"x": x[:30], "a": 2.5, "n": 7}), x[:30] * 2.5 + 7)
    assert jitfuse.counter("kernels_compiled") == before


def test_out_is_cast_and_broadcast_to():
    for shape, dtype in (4, float), (4, np.float32), ((2, 4), float):
        out, expected = np.zeros(shape, dtype), np.zeros(shape, dtype)
        assert jitfuse.evaluate("d / 2", VARIABLES, out=out) is out
        assert_same(out, numexpr.evaluate("d / 2", VARIABLES, out=expected))
    with pytest.raises(TypeError, match="cast"):
        jitfuse.evaluate("d / 2", VARIABLES, out=np.zeros(4, int))
    with pytest.raises(ValueError, match="read-only"):
        jitfuse.evaluate("d / 2", VARIABLES, out=np.broadcast_to(0.0, 4))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("d +", "expression:1:4"),
        ("", "expression:1:1"),
        ("d + eval(d)", "1:5: there is no function eval"),
        ("d.__class__", "cannot have this member"),
        ("__import__('os')", "cannot have this string"),
        ("d[0]", "cannot have this subscript"),
        ("d @ d", "no operator @"),
        ("d and d", "expression:1:3"),
        ("1 < d < 3", "expression:1:"),
        ("2j * d", "2j"),
        ("sin(d, d)", "sin takes 1"),
        ("d & d", "f64"),
        ("where(d, 1, 2)", "bool"),
        ("d + None", "None"),
        ("d + 9**9**9", "too large"),
        ("d + 1/0", "division by zero"),
        ("i ** -1", "negative integer powers"),
        ("(" * 1000 + "d" + ")" * 1000, "256"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_expressions(text, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jitfuse.evaluate(text, VARIABLES)


def test_a_long_expression_needs_no_recursion():
    assert_same(jitfuse.evaluate("+".join(["i"] * 1200), VARIABLES), VARIABLES["i"] * 1200)

"""Whole functions as people write them, and what a jitted function refuses."""

import collections
import dataclasses
import math
import types

import jitfuse
import ml_dtypes
import numpy as np
import pytest
import scipy.special
from agreement import assert_agrees, assert_same, normal

WEIGHTS = normal(6, 3)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def heat_step(x):
    new = x.copy()
    new[1:-1, 1:-1] += 0.1 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1])
    new[0] = new[-1] = 0
    return new


def masked_assignment(x):
    t = np.empty_like(x)
    t.fill(2)
    t[x < 0] = 0.5
    t[x[:, 0] > 0] = -1
    return t


def scalars_do_not_change(x):
    total = before = x[0, 0]
    total += x
    return total, before


def ufunc_arguments(x):
    t = np.zeros(x.shape, np.float32, like=x)
    np.multiply(x, 2, out=t[::-1])
    np.clip(t, -1, 1, out=t)
    np.maximum.reduce(x, out=t[0])
    return (
        t,
        np.subtract.outer(x[0], x),
        x.max(out=None),
        np.add(x, 1, dtype=np.float32),
        np.maximum.reduce(x),
        np.add.accumulate(x > 0),
    )


def write_through_a_reshape(x):
    t = x * 2
    t.reshape(-1)[::3] = 0
    return t


@pytest.mark.parametrize(
    "function",
    [
        *(softmax, heat_step, masked_assignment, scalars_do_not_change, ufunc_arguments, write_through_a_reshape),
        lambda x: (x - x.mean(0)) / x.std(0, ddof=1),
        lambda x: 0.5 * x * (1 + scipy.special.erf(abs(x) / math.sqrt(2))) * scipy.special.expit(x),
        lambda x: (abs(x) @ abs(WEIGHTS), np.dot(abs(x), abs(x).mT), np.outer(x[0], x[1])),
        lambda x: (np.linalg.norm(x), np.linalg.norm(x, 1, axis=0), np.linalg.norm(x, np.inf, -1, True)),
        lambda x: (np.round(x, 2), np.round(x * 100, -1), x.round(), np.nan_to_num(np.log(x))),
        lambda x: [np.pad(x, ((1, 2), (0, 3)), mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")],
        lambda x: (np.tril(x), np.triu(x, 1), np.broadcast_to(x[0], (2, 6)), np.atleast_2d(x[0]), *np.split(x, 3, 1)),
        lambda x: (x[np.arange(len(x)), x.argmax(1)], np.take_along_axis(x, x.argmin(1, keepdims=True), 1)),
        lambda x: (x[[0, 2]], x[[]], x.take([1, 1], 1), [row * 2 for row in x], x.transpose(1, 0), x.flatten()),
        lambda x: (x, x, x.real, x.imag, WEIGHTS, x.shape, x.size, None),
        lambda x: (x[x[:, 0].argmax()], isinstance(x, np.ndarray), np.isscalar(x), np.isscalar(x.sum())),
        lambda x: np.clip((x * 10).astype(np.int8), -1000, 5),
    ],
)
def test_agrees_with_numpy(function):
    assert_agrees(function, normal(4, 6), ulps=16)


def test_a_parameter_may_have_the_outputs_name():
    assert_agrees(lambda result: result + 1, normal(3))
    assert_agrees(lambda result: result, normal(3))


def test_arguments_and_results_may_nest():
    Pair = collections.namedtuple("Pair", "low high")

    @jitfuse.jit
    def function(layers, *, bounds):
        return {"y": Pair(layers[0]["w"] + bounds.low, [layers[1] * bounds.high])}

    x = normal(3)
    result = function([{"w": x}, x], bounds=Pair(1.5, 2))
    assert list(result) == ["y"]
    assert_same(result["y"], Pair(x + 1.5, [x * 2]))


def test_a_jitted_function_joins_the_one_that_calls_it():
    inner = jitfuse.jit(lambda x: x * 2)
    outer = jitfuse.jit(lambda x: inner(x) + 1)
    assert_same(outer(np.ones(5)), np.full(5, 3.0))
    assert outer.counter("launches") == 1


def test_bfloat16():
    x = normal(40, dtype=ml_dtypes.bfloat16)
    assert_agrees(lambda x: x * x + x, x)


def test_explain_and_dump():
    jitted = jitfuse.jit(softmax)
    with pytest.raises(ValueError, match="nothing is compiled yet"):
        jitted.explain()
    assert "1 kernel" in jitted.explain(normal(8, 64))
    jitted(normal(8, 64, dtype=np.float32))
    assert "x: f32" in jitted.dump("graph")
    assert "define" in jitted.dump("llvm")
    with pytest.raises(ValueError, match="nonsense"):
        jitted.dump("nonsense")


def test_options():
    unfused = jitfuse.jit(fuse=False, threads=1)(lambda x: np.exp(x) * x + x)
    unfused(normal(100))
    assert unfused.counter("launches") == 3
    with pytest.raises(ValueError, match="thraeds"):
        jitfuse.jit(thraeds=1)(softmax)(normal(3))


def write_under_a_reshape(x):
    t = x + 1
    flat = t.T.reshape(-1)
    t += 1
    return flat


def narrow_in_place(x):
    t = x.astype(int)
    t += x


def grow_in_place(x):
    t = x[:1] + 1
    t += x


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda x: np.frompyfunc(math.exp, 1, 1)(x), TypeError, "cannot trace the ufunc"),
        (lambda x: x.tobytes(), TypeError, "tobytes"),
        (lambda x: x if x.sum() > 0 else -x, TypeError, "cannot branch on an array's value"),
        (lambda x: x * math.factorial(x[0, 0]), TypeError, "into a Python number"),
        (lambda x: [*x[x > 0]], TypeError, "size that depends on values"),
        (lambda x: x[x.argmax() :], TypeError, "cannot slice by an array's value"),
        (lambda x: x["price"], IndexError, "valid indices"),
        (lambda x: x.price, AttributeError, "price"),
        (lambda x: x[x], IndexError, "integer type"),
        (lambda x: x[4], IndexError, "index 4 is out of bounds"),
        (lambda x: x.take(x.argmax() + 24), IndexError, "index"),
        (lambda x: x + x.T, ValueError, r"\[4, ?6\].*\[6, ?4\]"),
        (lambda x: x.astype(np.longdouble), TypeError, "floats of up to 64 bits"),
        (lambda x: {x.sum}, TypeError, "not <class 'set'>"),
        (write_under_a_reshape, TypeError, "may or may not share memory"),
        (narrow_in_place, TypeError, "same_kind"),
        (grow_in_place, ValueError, "broadcast"),
    ],
)
def test_refusals_name_their_cause(function, error, cause):
    x = normal(4, 6)
    with pytest.raises(error, match=cause):
        jitfuse.jit(function)(x)
    assert_same(x, normal(4, 6))


def test_a_function_may_catch_an_error():
    def function(x):
        try:
            return x.reshape(5, 5)
        except ValueError:
            return x * 2

    jitted = jitfuse.jit(function)
    for size in 4, 25, 6:
        assert_agrees(function, normal(size), jitted=jitted)


def test_a_size_that_does_not_fit_fails_as_if_it_came_first():
    fifth = jitfuse.jit(lambda x: x[4])
    fifth(normal(9))
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 3"):
        fifth(normal(3))


def test_a_tracer_is_useless_after_its_call():
    def leak(x):
        raise LookupError(x)

    with pytest.raises(LookupError) as caught:
        jitfuse.jit(leak)(normal(3))
    kept = caught.value.args
    with pytest.raises(TypeError, match="outlived"):
        kept[0] + 1
    with pytest.raises(TypeError, match="outlived"):
        jitfuse.jit(lambda x: x + kept[0])(normal(3))


def test_a_call_with_keywords_and_containers_runs_no_python_once_seen(monkeypatch):
    def affine(model, x, *, scale):
        return (x * model["w"] + model["rest"][0].real) * scale

    jitted, x = jitfuse.jit(affine), np.arange(3.0)
    jitted({"w": x, "rest": [x]}, x, scale=1.0)
    monkeypatch.setattr(jitted, "_call_slowly", None)
    model = {"w": x + 1, "rest": [x - 1]}
    assert_same(jitted(model, x, scale=2.0), affine(model, x, scale=2.0))
    with pytest.raises(TypeError, match="not callable"):
        jitted({"rest": [x], "w": x}, x, scale=2.0)


def test_an_argument_that_holds_itself_is_refused():
    endless = [np.ones(1)]
    endless.append(endless)
    with pytest.raises(RecursionError):
        jitfuse.jit(lambda x: x[0])(endless)


@dataclasses.dataclass(frozen=True, slots=True)
class Fit:
    mean: float
    parts: object


@pytest.mark.parametrize("make", [np.ones_like, lambda x: np.asarray(x) * 1j])  # the second is traced as a copy
def test_results_may_be_dataclasses_and_namespaces(make):
    def fit(x):
        return [Fit(x.max(), types.SimpleNamespace(rest=x - x.max(), made=(make(x), "label")))]

    jitted = jitfuse.jit(fit)
    for x in normal(5), normal(5, seed=1):
        (ours,), (theirs,) = jitted(x), fit(x)
        assert (type(ours), type(ours.parts)) == (Fit, types.SimpleNamespace)
        assert_same((ours.mean, *vars(ours.parts).values()), (theirs.mean, *vars(theirs.parts).values()))
    with pytest.raises(TypeError, match="new dataclasses"):  # a copy of it would not be the caller's
        jitfuse.jit(lambda x: (x + 1, theirs))(x)


class Doubled(collections.namedtuple("Doubled", "x")):
    def __new__(cls, x):
        return super().__new__(cls, 2 * x)


def test_a_named_tuple_is_constructed_once():
    assert_agrees(lambda given: Doubled(given.x + 1), Doubled(normal(3)))


def test_equal_keys_of_other_types_are_told_apart():
    def weighted(terms):
        return sum(x * weight for (weight,), x in terms.items())

    jitted = jitfuse.jit(weighted)
    for weight in (1, 1.0, True):
        assert_agrees(weighted, {(weight,): np.array([True, False])}, jitted=jitted)


def test_a_dataclass_loses_nothing_that_is_no_field():
    @dataclasses.dataclass
    class Squared:
        __slots__ = ("square", "x")
        x: np.ndarray

        def __post_init__(self):
            self.square = self.x * self.x

    assert jitfuse.jit(lambda x: Squared(x))(np.array([3])).square == 9
    listing = dataclasses.make_dataclass("Listing", ["x"], bases=(list,))
    with pytest.raises(TypeError, match="Listing"):
        jitfuse.jit(lambda x: listing(x))(np.array([3]))

"""random_key and the distributions, from .jit text and from ONNX."""

# ruff: noqa: F811

from statistics import NormalDist

import jitfuse
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_onnx_nodes import model_of
from test_sorting import program  # noqa: F401

MANY = 100_000


def follows(x, cdf):
    """Kolmogorov and Smirnov's test, which a right sample fails once in a thousand."""
    shares = np.array([cdf(value) for value in np.sort(x, axis=None).tolist()])
    return abs(shares - np.linspace(0, 1, x.size)).max() < 1.95 / x.size**0.5


def splitmix(seed, count):
    """As published: with a state that is passed along."""
    for _ in range(count):
        seed = x = (seed + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        yield x ^ x >> 31


@pytest.mark.parametrize(("dtype", "digits"), [("f16", 11), ("f32", 24), ("f64", 53)])
def test_uniform_numbers_are_the_top_bits_of_splitmix(program, dtype, digits):
    assert next(splitmix(0, 1)) == 0xE220A8397B1DCDAF
    f = program(f"def f(key: i64[()]):\n  return random_uniform(key, shape=[7, 11], dtype={dtype})")
    for key in (0, -5):
        assert f(key).ravel().tolist() == [(word >> 64 - digits) / 2**digits for word in splitmix(key, 77)]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_normal_numbers_are_normal_and_independent(program, dtype):
    f = program(f"def f():\n  return random_normal(random_key(seed=1), shape=[{MANY}], dtype={dtype})")
    x, y = f(), f()
    assert follows(x, NormalDist().cdf)
    for a, b in [(x, y), (x[1:], x[:-1]), (x[1:] ** 2, x[:-1] ** 2), (x[1:], y[:-1])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / MANY**0.5


TWO_DRAWS = """def f(x: f32[N]):
    a = random_normal(random_key({seed}), shape=shape(x))
    b = random_normal(random_key({seed}), shape=shape(x))
    return a, b, exp(a + x) - exp(a + x)"""


def runs_of(f):
    return [f(np.zeros(size, np.float32)) for size in (MANY, MANY, 50)]


def test_a_seed_fixes_the_runs_whatever_the_threads_and_the_fusion(program):
    text = TWO_DRAWS.format(seed="seed=3")
    runs = runs_of(program(text, threads=1))
    assert len({draw[:50].tobytes() for a, b, _ in runs for draw in (a, b)}) == 6
    assert not any(same.any() for _, _, same in runs)
    for options in ({"threads": 2}, {"fuse": False}):
        for ours, theirs in zip(runs, runs_of(program(text, **options)), strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.parametrize("seeds", [("", ""), ("seed=1", "seed=2")])
def test_other_programs_draw_other_numbers(program, seeds):
    first, second = (program(TWO_DRAWS.format(seed=seed))(np.zeros(50, np.float32))[0] for seed in seeds)
    assert (first != second).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("random_uniform(random_key(), shape=[2], dtype=i32)", "must be a float"),
        ("random_uniform(arange(stop=2), shape=[2])", "rank 0"),
        ("random_normal(random_key(seed=k), shape=[2])", "seed must be a constant"),
    ],
)
def test_bad_calls_are_refused(program, call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        program(f"def f(k: i64[()]):\n  return {call}")


# ---- ONNX


@pytest.fixture
def load(tmp_path):
    def load(model):
        onnx.save(model, tmp_path / "model.onnx")
        return jitfuse.load(tmp_path / "model.onnx")

    return load


@pytest.mark.parametrize(
    ("op", "attributes", "distribution"),
    [
        ("RandomUniform", {"low": -1.0, "high": 3.0}, lambda x: (x + 1) / 4),
        ("RandomNormal", {"mean": 2.0, "scale": 0.5}, NormalDist(2, 0.5).cdf),
    ],
)
def test_onnx_distributions(load, op, attributes, distribution):
    x = load(model_of(op, [], shape=[2, MANY], seed=0.5, **attributes)[0])()
    like = load(model_of(op + "Like", [x], dynamic=True, seed=0.25, dtype=onnx.TensorProto.DOUBLE, **attributes)[0])(x)
    assert (x.dtype, like.dtype, like.shape) == (np.float32, np.float64, (2, MANY))
    assert all(follows(y, distribution) for y in (x, like))


def test_bernoulli_and_multinomial_follow_their_chances(load):
    chances = np.float32([0, 0.1, 0.9, 1]).repeat(MANY).reshape(4, -1)
    assert_allclose(load(model_of("Bernoulli", [chances], seed=1.0)[0])(chances).mean(1), chances[:, 0], rtol=0.04)
    logits = np.float32([[0, -np.inf, np.log(3), -np.inf], [9, 9, 9, 9]])
    samples = load(model_of("Multinomial", [logits], sample_size=MANY, seed=1.0)[0])(logits)
    shares = [np.bincount(row, minlength=4) / MANY for row in samples]
    assert_allclose(shares, [[0.25, 0, 0.75, 0], [0.25] * 4], rtol=0.03)


def test_dropout_drops_only_in_training(load):
    x = np.arange(1, MANY, dtype=np.float32)
    f = load(model_of("Dropout", [x, np.float32(0.75), True], outputs=2, seed=4)[0])
    y, mask = f(x, 0.75, True)
    assert_array_equal(y, 4 * x * mask)
    assert abs(mask.mean() - 0.25) < 0.01
    y, mask = f(x, 0.75, False)
    assert_array_equal(y, x)
    assert mask.all()


def test_each_turn_of_a_loop_draws_anew(load):
    text = """<ir_version: 9, opset_import: ["": 20]> f (int64 n) => (float[N, 3] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[3] r) {
            d = Identity(c)  r = RandomUniform<shape = [3], seed = 1.0>() }> }"""
    assert len(np.unique(load(onnx.parser.parse_model(text))(20))) == 60


def test_a_size_may_be_random(load):
    text = """<ir_version: 9, opset_import: ["": 20]> f (float[N] x) => (int64[1, M] y) {
        b = Bernoulli<seed = 1.0>(x)  y = NonZero(b) }"""
    f, chances = load(onnx.parser.parse_model(text)), np.full(1000, 0.5, np.float32)
    results = [f(chances)[0] for _ in range(5)]
    assert len({len(y) for y in results}) > 1
    assert all((np.diff(y) > 0).all() and y[-1] > 980 for y in results)

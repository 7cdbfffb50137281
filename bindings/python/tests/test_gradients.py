"""jitfuse.grad against formulas, and against central differences of the same function run by NumPy."""

import math
import pickle
from typing import NamedTuple

import jitfuse
import numpy as np
import pytest
from jitfuse import grad, value_and_grad
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

random = np.random.default_rng(0)
TABLE = random.standard_normal((4, 3))


def differences(function, x):
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6
    return np.array([(function(x + step) - function(x - step)) / 2e-6 for step in steps]).reshape(x.shape)


def writes_rows(x):
    y = np.zeros(x.shape)
    y[0] = x[-1]
    for i in range(1, len(x)):
        y[i] = np.sin(y[i - 1]) * x[i]
    y[::2, 1] *= 2
    return y


def recurs(x):
    h = x[0]
    for _ in range(40):
        h = np.tanh(h @ x[1:]) + 0.3 * h
    return h


def solves(x):
    total = x[0]
    for i in range(300):
        total = 0.9 * total + np.sin(x[i % 4] * total)
    return total


def repels(x):
    points = np.concatenate([x + k for k in range(25)])
    energy = 0.0
    for i in range(1, len(points)):
        energy += (0.001 / np.linalg.norm(points[i] - points[:i], axis=1)).sum()
    return energy


def solves_again(x):
    b = x[0]
    for _ in range(40):
        b = np.linalg.solve(0.01 * x[1:] + np.eye(3), b)
    return b


def roots_where_positive(x):
    y = x.copy()
    y[y > 0] = np.sqrt(y[y > 0] * x[0, 0] ** 2)
    return y + np.log(x[x > 0]).mean()


FUNCTIONS = {
    "softmax": lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x - x.max(1, keepdims=True)).sum(1)[:, None],
    "statistics": lambda x: x.std(0) + x.var(ddof=1) + np.linalg.norm(x, axis=0) + x.prod(0),
    "captured": lambda x: (x * TABLE).T @ TABLE,
    "einsum": lambda x: np.einsum("ii,ij,kj->k", x[:3], x[1:], x),
    "views": lambda x: np.concatenate([x.T[::-1].ravel(), np.diff(x, axis=0)[1], np.pad(x[0], 2, "reflect")]),
    "indices": lambda x: x[[0, 2, 0], [1, 1, 1]] * x[x[:, 0].argmax()],
    "mask": lambda x: x[x > 0] ** 2,
    "windows": lambda x: sliding_window_view(x, (2, 2)).max((2, 3)).sum() * np.convolve(x[0], x[:, 1]),
    "scans": lambda x: np.cumsum(x, 0) * np.cumprod(x, 1),
    "clip": lambda x: np.clip(x, -0.5, x[0, 0] ** 2) + np.abs(x) ** 1.5,
    "sorting": lambda x: np.sort(x, axis=0)[1] * np.median(x, axis=0) + np.median(x[:3]) + np.frexp(x[0])[0],
    "matrices": lambda x: np.linalg.solve(x[1:] + 2 * np.eye(3), x[0]) @ np.linalg.inv(x[:3] + 2 * np.eye(3)),
    "factors": lambda x: np.linalg.cholesky(x[:3] + 3 * np.eye(3)) * np.linalg.det(x[1:]) + np.linalg.slogdet(x[:3])[1],
    "complex": lambda x: (x / (1 + 1j * x)).real + np.exp(1j * (x - x[0, 0])).imag + abs((x - x[0, 0]) * 1j) ** 2,
    "ties": lambda x: np.logaddexp2(x, x[0, 0]) + xlogy(x - x[0, 0], 2 + x * x) + np.logaddexp2(x[1] - x[1, 0], 0),
    "factor_from_a_view": lambda x: np.sin(x[0, :2]) @ x[1, :2],
    "missing": lambda x: np.nanstd(x + np.array([0, 0, np.nan])),
    "constant": lambda x: np.floor(x) + (x > 0),
    **{
        function.__name__: function
        for function in (writes_rows, recurs, solves, solves_again, repels, roots_where_positive)
    },
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_differences(name):
    function = FUNCTIONS[name]

    def loss(x):
        return np.sin(function(x)).sum()

    x = np.random.default_rng(1).standard_normal((4, 3)) / 2
    value, gradient = value_and_grad(loss)(x)
    assert_allclose(value, loss(x))
    assert_allclose(gradient, differences(loss, x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["matrices", "factors", "recurs"])
def test_second_derivatives_agree_with_differences(name):
    function, x = FUNCTIONS[name], np.random.default_rng(1).standard_normal((4, 3)) / 2
    gradient = grad(lambda x: np.sin(function(x)).sum())

    def along_table(x):
        return (gradient(x) * TABLE).sum()

    assert_allclose(grad(along_table)(x), differences(along_table, x), rtol=1e-4, atol=1e-5)


def test_errors_while_running():
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        grad(lambda x, i: x[i].sum())(np.ones(3), np.array([5]))
    with pytest.raises(ValueError, match="a matrix is singular"):
        grad(np.linalg.det)(np.ones((2, 2)))
    with pytest.raises(NotImplementedError, match=r"numpy\.linalg\.eigvalsh: cannot be differentiated: a host op"):
        grad(lambda x: np.linalg.eigvalsh(x)[0])(np.eye(2))


class Layer(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray | None


def test_gradients_are_nested_as_their_arguments():
    def loss(model, x, scale, *, offset):
        y = x @ model["layers"][0].weight * model["gain"]
        return (scale * y + offset).sum(), {"y": y}

    w, x = random.random((3, 2), np.float32), random.random((5, 3), np.float32)
    model = {"layers": [Layer(w, None)], "gain": np.float32(2), "unused": np.ones(4, np.float16)}
    (value, aux), (of_scale, of_model) = value_and_grad(loss, (-1, 0), has_aux=True)(model, x, 3.0, offset=1)
    assert_allclose(value, 6 * (x @ w).sum() + 10, rtol=1e-6)
    assert_allclose(aux["y"], 2 * x @ w, rtol=1e-6)
    assert_allclose(of_scale, 2 * (x @ w).sum(), rtol=1e-6)
    assert_allclose(of_model["layers"][0].weight, np.tile(6 * x.sum(0)[:, None], 2), rtol=1e-6, strict=True)
    assert of_model["layers"][0].bias is None
    assert type(of_model["gain"]) is np.float32
    assert_array_equal(of_model["unused"], np.zeros(4, np.float16), strict=True)
    assert grad(loss, has_aux=True)(model, x, 3.0, offset=1)[1].keys() == {"y"}


def test_gradients_of_gradients():
    assert_allclose(grad(grad(grad(np.sin)))(0.5), -math.cos(0.5))
    x, v = random.standard_normal((2, 5))
    along = grad(lambda x, v: grad(lambda x: (x**3).sum() * x[0])(x) @ v)
    assert_allclose(along(x, v), 6 * x * x[0] * v + 3 * x * x * v[0] + np.eye(5)[0] * (3 * x * x @ v))


def test_an_inner_gradient_holds_what_it_captures_fixed():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(2.0))(3.0) == 6
    x = np.arange(3.0)
    assert_array_equal(jitfuse.jit(lambda x: grad(lambda a, b: a @ b)(x, x))(x), x)


def test_inside_and_around_jit():
    loss = jitfuse.jit(lambda w, x: ((x @ w - 1) ** 2).mean())

    @jitfuse.jit
    def descend(w, x):
        for _ in range(30):
            w = w - 0.1 * grad(loss)(w, x)
        return w

    w, x = np.zeros(3), random.standard_normal((8, 3))
    found = descend(w, x)
    assert_allclose(grad(loss)(w, x), -x.sum(0) / 4)
    for _ in range(30):
        w = w - 0.1 * x.T @ (x @ w - 1) / 4
    assert_allclose(found, w)


def test_one_trace_serves_every_size_and_sees_what_is_captured():
    scales = [2.0]
    gradient = grad(lambda w, x: scales[0] * np.tanh(x[1:] @ w).mean())
    w = random.standard_normal(3)
    for rows in 5, 9, 40:
        x = random.standard_normal((rows, 3))
        assert_allclose(gradient(w, x), 2 * (1 - np.tanh(x[1:] @ w) ** 2) @ x[1:] / (rows - 1))
    assert gradient.counter("traces") == gradient.counter("graphs_fused") == 1
    before, scales[0] = gradient(w, x), 4.0
    assert_allclose(gradient(w, x), 2 * before)


def test_ties_share_and_nan_shows():
    assert_array_equal(grad(np.max)(np.array([7.0, 2, 7])), [0.5, 0, 0.5])
    assert_array_equal(grad(lambda x: np.maximum(x, 0).sum())(np.array([-1.0, 0, 1])), [0, 0.5, 1])
    assert np.isnan(grad(np.max)(np.array([7.0, np.nan]))).all()


def test_a_slope_that_is_not_taken_adds_nothing():
    x = np.array([-1.0, 0, 4])
    assert_array_equal(grad(lambda x: np.sqrt(np.where(x > 0, x, 0)).sum())(x), [0, 0, 0.25])
    assert_array_equal(grad(lambda x: (x[:, None] ** np.arange(3)).sum())(x), 1 + 2 * x)
    assert_array_equal(grad(lambda x: (x * jitfuse.stop_gradient([x])[0]).sum())(x), x)


def test_halves_are_summed_in_f32():
    gradient = grad(lambda table, rows, b: (table[rows] + b).sum(dtype=np.float32), (0, 2))
    of_table, of_b = gradient(np.ones(2, np.float16), np.zeros(4096, int), np.float16(1))
    assert_array_equal(of_table, np.array([4096, 0], np.float16), strict=True)
    assert of_b == 4096


def test_empty_arrays():
    of_w, of_x = grad(lambda w, x: (x @ w).sum(), (0, 1))(np.ones(3), np.ones((0, 3)))
    assert_array_equal(of_w, np.zeros(3), strict=True)
    assert of_x.shape == (0, 3)


def test_survives_saving(tmp_path):
    text = b"def y(a, b): return sum(a * a * b)\ndef f(a: f64[2], b: f64[2]): return gradient(y, a, b, variables=2)"
    jitfuse.load(text).save(tmp_path / "slopes.jitfuse")
    of_a, of_b, _ = jitfuse.load(tmp_path / "slopes.jitfuse")(np.array([1.0, 2]), np.array([3.0, 4]))
    assert_array_equal([of_a, of_b], [[6, 16], [1, 4]])


def test_survives_pickling():
    assert pickle.loads(pickle.dumps(grad(lambda x: x * x)))(3.0) == 6


def doubles(x):
    x *= 2
    return x.sum()


@pytest.mark.parametrize(
    ("gradient", "argument", "message"),
    [
        (grad(lambda x: 2 * x), np.ones(3), r"returns a scalar, but the result has shape \(3,\)"),
        (grad(lambda x: (x.sum(), x)), np.ones(3), "not a tuple; to return more, set has_aux=True"),
        (grad(lambda x: x.sum(), has_aux=True), np.ones(3), "must return a pair"),
        (grad(lambda x: x.argmax()), np.ones(3), "the result is of type int64"),
        (grad(lambda n: n * 1.5), 3, "the argument n is of type int64"),
        (grad(lambda p: p[0].sum()), [np.ones(2), np.ones(2, np.int32)], r"the argument p\[1\] is of type int32"),
        (grad(lambda x: x, argnums=1), 1.0, "argnums names argument 1, but 1 were given"),
        (grad(lambda x: math.gamma(x)), 1.0, "cannot turn an array's value into a Python number"),
        (grad(doubles), np.ones(3), "cannot write to an argument that it is differentiated in"),
    ],
)
def test_errors_name_the_cause(gradient, argument, message):
    with pytest.raises(TypeError, match=message):
        gradient(argument)


def test_stop_gradient_takes_complex_arrays_and_floats_from_data():
    x = np.array([3.0, 5.0])
    assert grad(lambda x: (jitfuse.stop_gradient(1j * x) * 1j * x).real.sum())(x).tolist() == [-3, -5]
    assert grad(lambda x: jitfuse.stop_gradient(float(x[0])) * x[1])(x).tolist() == [0, 3]


def test_what_a_ufuncs_where_leaves_out_has_no_slope():
    def ratios(a, b):
        return np.divide(a, b, out=np.zeros_like(b), where=b != 0).sum()

    b = np.array([0.0, 4.0])
    assert_array_equal(grad(ratios, argnums=(0, 1))(np.array([1.0, 2.0]), b), [[0, 1 / 4], [0, -2 / 16]])
    assert grad(ratios)(3.0, b) == 1 / 4

"""SciPy's objects: sparse matrices, interpolants and distributions on traced arrays, and results with attributes."""

import jitfuse
import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats
from agreement import assert_agrees, normal


def laplacian(size=9):
    return scipy.sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(size, size)).tocsr()


KNOTS = np.arange(400.0, 409)
NAMES = {
    "np": np,
    "scipy": scipy,
    "laplacian": laplacian,
    "array": laplacian(),
    "other": scipy.sparse.csr_array(np.triu(laplacian().toarray()) + np.tril(laplacian().toarray(), -1) * 3),
    "matrix": scipy.sparse.csc_matrix(normal(9, 9).clip(0)),
    "spline": scipy.interpolate.CubicSpline(KNOTS, normal(9)),
    "prior": scipy.stats.gamma(2, loc=-5),
    "bounded": scipy.interpolate.interp1d(KNOTS, normal(9)),
}


@pytest.mark.parametrize(
    "expression",
    [
        "array @ x, other @ x, x @ other, other.T.dot(x), (2 * array - other) @ np.outer(x, x)",
        "matrix * x, x * matrix, matrix.diagonal() * x, matrix.shape, scipy.sparse.issparse(matrix)",
        "laplacian(len(x)) @ x, scipy.sparse.csr_array(np.eye(9)) @ x, isinstance(array, scipy.sparse.csr_array)",
        "scipy.sparse.linalg.spsolve(array, x)",
        "prior.logpdf(x), scipy.stats.norm(1, 2).cdf(x) + prior.mean()",
        "spline(404 + x), spline.derivative()(404 + x), spline(404 + x[0], 1), bounded(404 + x)",
        "np.polynomial.Chebyshev([1, 2, 3]).deriv()(x), np.polynomial.Polynomial.fit([0, 1, 2], [1, 0, 4], 2)(x)",
    ],
)
def test_applying_one_is_a_host_op(expression):
    function = eval(f"lambda x: ({expression})", NAMES)
    jitted = jitfuse.jit(function)
    for seed in range(2):
        assert_agrees(function, normal(9, seed=seed), jitted=jitted)
    assert (jitted.counter("traces"), jitted.counter("numpy_calls")) == (1, 0)


def test_a_change_to_a_matrix_is_seen():
    matrix, x = laplacian(), normal(9)
    functions = (lambda x, a: matrix @ x), (lambda x, a: a.T @ x)
    for function, jitted in zip(functions, map(jitfuse.jit, functions), strict=True):
        for _ in range(2):
            assert_agrees(function, x, matrix, jitted=jitted)
            matrix.data[1] += 1


def test_a_loop_may_apply_a_matrix_and_change_it():
    def diffuse(u, decay):
        step = laplacian()
        for _ in range(60):
            u = u + 0.1 * (step @ u)
            if decay:
                step *= 0.9
        return u

    for decay in False, True:
        assert_agrees(diffuse, normal(9), decay, jitted=(jitted := jitfuse.jit(diffuse)))
        assert ("loop" in jitted.explain()) != decay


def test_a_traced_value_cannot_be_written_to_one():
    def assemble(x):
        matrix = laplacian()
        matrix.setdiag(x)
        return matrix @ x

    with pytest.raises(TypeError, match="traced array"):
        jitfuse.jit(assemble)(normal(9))


def test_a_distribution_may_be_made_from_a_float_argument():
    def density(x, mean):
        return scipy.stats.norm(mean, 2).pdf(x)

    jitted = jitfuse.jit(density)
    for mean in 0.5, 1.5:
        assert_agrees(density, normal(9), mean, jitted=jitted)


def test_a_result_keeps_its_attributes():
    def compare(x, y):
        line = scipy.stats.linregress(x, y)
        return line.intercept_stderr * 2, line, scipy.stats.pearsonr(x, y), scipy.stats.ttest_ind(x, y)

    jitted = jitfuse.jit(compare)
    for seed in 1, 2:
        ours, theirs = (function(normal(20), normal(20, seed=seed)) for function in (jitted, compare))
        assert ours == theirs
        assert [x.confidence_interval() for x in ours[2:]] == [x.confidence_interval() for x in theirs[2:]]
    assert jitted.counter("numpy_calls") == 0

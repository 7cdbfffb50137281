"""Factorizations, and solvers of linear systems."""

import numpy as np

from bench.kernels.kernel import Array, kernel


def positive_definite(r: np.random.Generator, n: int) -> Array:
    a = r.random((n, n))
    return a @ a.T / n + np.eye(n)


@kernel(lambda r, n: (positive_definite(r, n),), 100, 7)
def cholesky(a: Array) -> Array:
    n = len(a)
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - np.dot(lower[i, :i], lower[i, :i]))
    return lower


@kernel(lambda r, n: (positive_definite(r, n),), 250, 9)
def lu_in_place(a: Array) -> None:
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@kernel(lambda r, n: (np.tril(positive_definite(r, n)), r.random(n)), 1000, 9)
def forward_substitution(lower: Array, b: Array) -> Array:
    x = np.empty(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


@kernel(lambda r, n: (r.random((2 * n, n)),), 70, 6)
def gram_schmidt(a: Array) -> tuple[Array, Array]:
    n = a.shape[1]
    q, r = np.zeros(a.shape), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ a[:, j]
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


@kernel(lambda r, n: (r.random(n), 3 + r.random(n), r.random(n), r.random(n)), 3000, 12)
def thomas(lower: Array, diagonal: Array, upper: Array, b: Array) -> Array:
    n = len(b)
    d, x = diagonal.copy(), b.copy()
    for i in range(1, n):
        factor = lower[i] / d[i - 1]
        d[i] -= factor * upper[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= d[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / d[i]
    return x


def poisson_operator(p: Array) -> Array:
    result = np.zeros(p.shape)
    result[1:-1, 1:-1] = 4 * p[1:-1, 1:-1] - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]
    return result


@kernel(lambda r, n: (np.pad(r.random((n, n)), 1), n // 4), 250, 20)
def conjugate_gradients(b: Array, iterations: int) -> Array:
    x = np.zeros(b.shape)
    residual = b.copy()
    direction, norm = residual.copy(), np.sum(residual * residual)
    for _ in range(iterations):
        image = poisson_operator(direction)
        alpha = norm / np.sum(direction * image)
        x += alpha * direction
        residual -= alpha * image
        norm, previous = np.sum(residual * residual), norm
        direction = residual + norm / previous * direction
    return x


@kernel(lambda r, n: (r.normal(size=(n, 12)), (r.random(n) < 0.5).astype(float), 6), 20_000, 100)
def logistic_newton(x: Array, y: Array, iterations: int) -> Array:
    weights = np.zeros(x.shape[1])
    for _ in range(iterations):
        p = 1 / (1 + np.exp(-x @ weights))
        hessian = (x * (p * (1 - p))[:, None]).T @ x + 1e-3 * np.eye(len(weights))
        weights = weights - np.linalg.solve(hessian, x.T @ (p - y))
    return weights

"""Finite differences, stepped in time."""

import numpy as np

from bench.kernels.kernel import Array, kernel


@kernel(lambda r, n: (r.random(40 * n), r.random(40 * n), n), 500, 6)
def jacobi_1d(a: Array, b: Array, steps: int) -> None:
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3


@kernel(lambda r, n: (r.random((n, n)), 0.2, n // 3), 300, 15)
def heat_2d(u: Array, alpha: float, steps: int) -> Array:
    for _ in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] += alpha * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2] - 4 * old[1:-1, 1:-1])
        u[0, :] = u[1, :]
        u[-1, :] = 0.0
    return u


@kernel(lambda r, n: (r.random((n, n, n), np.float32), 1 + r.random((n, n, n), np.float32), n // 2), 64, 8)
def acoustic_wave_3d(pressure: Array, velocity: Array, steps: int) -> Array:
    previous = pressure.copy()
    courant = (0.2 * velocity[1:-1, 1:-1, 1:-1]) ** 2
    for _ in range(steps):
        p = pressure
        laplacian = (
            p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
            + p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2] - 6 * p[1:-1, 1:-1, 1:-1]
        )  # fmt: skip
        following = np.zeros(p.shape, dtype=p.dtype)
        following[1:-1, 1:-1, 1:-1] = 2 * p[1:-1, 1:-1, 1:-1] - previous[1:-1, 1:-1, 1:-1] + courant * laplacian
        previous, pressure = pressure, following
    return pressure


@kernel(lambda r, n: (*r.random((3, n, n + 9)), np.sin(0.1 * np.arange(n // 2))), 250, 12)
def fdtd_2d(ez: Array, hx: Array, hy: Array, source: Array) -> None:
    for t in range(len(source)):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.5 * (ez[1:, :] - ez[:-1, :])
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[ez.shape[0] // 2, ez.shape[1] // 2] = source[t]


def periodic_laplacian(z: Array) -> Array:
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@kernel(lambda r, n: (1 - 0.3 * r.random((n, n)), 0.3 * r.random((n, n)), 0.035, 0.06, n // 4), 200, 16)
def gray_scott(u: Array, v: Array, feed: float, kill: float, steps: int) -> Array:
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * periodic_laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * periodic_laplacian(v) + reaction - (feed + kill) * v
    return v


@kernel(lambda r, n: ((r.random((n, n)) < 0.3).astype(np.uint8), n // 10), 500, 40)
def game_of_life(board: Array, generations: int) -> Array:
    for _ in range(generations):
        padded = np.pad(board, 1)
        neighbours = (
            padded[:-2, :-2] + padded[:-2, 1:-1] + padded[:-2, 2:] + padded[1:-1, :-2]
            + padded[1:-1, 2:] + padded[2:, :-2] + padded[2:, 1:-1] + padded[2:, 2:]
        )  # fmt: skip
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


@kernel(lambda r, n: (r.random((n, n)), 4), 50, 7)
def gauss_seidel(u: Array, sweeps: int) -> None:
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

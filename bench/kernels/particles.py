"""Bodies, atoms and charges."""

import numpy as np

from bench.kernels.kernel import Array, kernel


def gravity(position: Array, mass: Array, softening: float) -> Array:
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inverse_cube = (dx**2 + dy**2 + dz**2 + softening**2) ** -1.5
    return np.hstack(((dx * inverse_cube) @ mass, (dy * inverse_cube) @ mass, (dz * inverse_cube) @ mass))


@kernel(lambda r, n: (r.normal(size=(n, 3)), r.normal(size=(n, 3)), np.full((n, 1), 1 / n), 0.01, n // 15), 300, 45)
def n_body(position: Array, velocity: Array, mass: Array, dt: float, steps: int) -> Array:
    energy = np.zeros(steps)
    acceleration = gravity(position, mass, 0.1)
    for t in range(steps):
        velocity += acceleration * dt / 2
        position += velocity * dt
        acceleration = gravity(position, mass, 0.1)
        velocity += acceleration * dt / 2
        energy[t] = 0.5 * np.sum(mass * velocity**2)
    return energy


@kernel(lambda r, n: (1.1 * np.indices((n, n, n)).reshape(3, -1).T + 0.1 * r.random((n**3, 3)), 1.1 * n), 9, 3)
def lennard_jones(position: Array, box: float) -> tuple[Array, Array]:
    delta = position[:, None, :] - position[None, :, :]
    delta -= box * np.round(delta / box)
    r2 = (delta**2).sum(axis=-1)
    np.fill_diagonal(r2, np.inf)
    inverse6 = np.where(r2 < 2.5**2, 1 / r2**3, 0.0)
    force = ((48 * inverse6**2 - 24 * inverse6) / r2)[:, :, None] * delta
    return force.sum(axis=1), 2 * np.sum(inverse6**2 - inverse6)


@kernel(lambda r, n: (64 * r.random(n), r.normal(size=n), 64, 0.1, 10), 100_000, 200)
def particle_in_cell(x: Array, v: Array, cells: int, dt: float, steps: int) -> None:
    for _ in range(steps):
        left = np.floor(x).astype(np.int64)
        right, share = (left + 1) % cells, x - left
        density = np.zeros(cells)
        np.add.at(density, left, 1 - share)
        np.add.at(density, right, share)
        field = np.cumsum(1 - density * cells / len(x))
        field -= field.mean()
        v -= dt * ((1 - share) * field[left] + share * field[right])
        x[:] = (x + dt * v) % cells


@kernel(lambda r, n: (r.normal(size=(n, 8)), r.normal(size=(12, 8)), 8), 10_000, 200)
def k_means(points: Array, centres: Array, iterations: int) -> Array:
    for _ in range(iterations):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        members = distances.argmin(axis=1)[:, None] == np.arange(len(centres))
        centres = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    return centres

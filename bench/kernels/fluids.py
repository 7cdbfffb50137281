"""Fluid solvers."""

import numpy as np

from bench.kernels.kernel import Array, kernel


def relax_pressure(p: Array, b: Array, h: float, iterations: int) -> None:
    for _ in range(iterations):
        pn = p.copy()
        p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - h**2 * b[1:-1, 1:-1]) / 4
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def transport(f: Array, u: Array, v: Array, h: float, nu: float) -> Array:
    centre = f[1:-1, 1:-1]
    advection = u[1:-1, 1:-1] * (centre - f[1:-1, :-2]) / h + v[1:-1, 1:-1] * (centre - f[:-2, 1:-1]) / h
    return nu * (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * centre) / h**2 - advection


@kernel(lambda r, n: (*np.zeros((3, n, n)), 2 / (n - 1), 0.0005, 0.1, n // 3, n // 3), 90, 12)
def lid_driven_cavity(u: Array, v: Array, p: Array, h: float, dt: float, nu: float, steps: int, sweeps: int) -> None:
    b = np.zeros(p.shape)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        dudx, dudy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
        dvdx, dvdy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * h), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
        b[1:-1, 1:-1] = (dudx + dvdy) / dt - dudx**2 - 2 * dudy * dvdx - dvdy**2
        relax_pressure(p, b, h, sweeps)
        u[1:-1, 1:-1] += dt * (transport(un, un, vn, h, nu) - (p[1:-1, 2:] - p[1:-1, :-2]) / (2 * h))
        v[1:-1, 1:-1] += dt * (transport(vn, un, vn, h, nu) - (p[2:, 1:-1] - p[:-2, 1:-1]) / (2 * h))
        u[-1, :] = 1


CX, CY = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36])


@kernel(lambda r, n: (WEIGHTS[:, None, None] * (1 + 0.05 * r.random((9, n, 2 * n))), 0.8, n // 5), 100, 15)
def lattice_boltzmann(f: Array, tau: float, steps: int) -> Array:
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f * CX[:, None, None]).sum(axis=0) / rho
        uy = (f * CY[:, None, None]).sum(axis=0) / rho
        for i in range(9):
            cu = 3 * (CX[i] * ux + CY[i] * uy)
            equilibrium = WEIGHTS[i] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
            f[i] = np.roll(f[i] - (f[i] - equilibrium) / tau, (CY[i], CX[i]), axis=(0, 1))
    return f.sum(axis=0)


@kernel(lambda r, n: (1 + 0.1 * r.random((n, n)), *np.zeros((2, n + 1, n + 1)), 0.02, n // 4), 200, 16)
def shallow_water(h: Array, u: Array, v: Array, dt: float, steps: int) -> None:
    for _ in range(steps):
        u[:-1, 1:-1] -= 9.81 * dt * np.diff(h, axis=1)
        v[1:-1, :-1] -= 9.81 * dt * np.diff(h, axis=0)
        flux_x, flux_y = np.zeros((h.shape[0], h.shape[1] + 1)), np.zeros((h.shape[0] + 1, h.shape[1]))
        flux_x[:, 1:-1] = u[:-1, 1:-1] * np.where(u[:-1, 1:-1] > 0, h[:, :-1], h[:, 1:])
        flux_y[1:-1, :] = v[1:-1, :-1] * np.where(v[1:-1, :-1] > 0, h[:-1, :], h[1:, :])
        h -= dt * (np.diff(flux_x, axis=1) + np.diff(flux_y, axis=0))


@kernel(lambda r, n: (np.repeat([[1.0, 0.125], [0.0, 0.0], [2.5, 0.25]], 20 * n, axis=1), n), 200, 5)
def sod_shock_tube(q: Array, steps: int) -> Array:
    gamma = 1.4
    for _ in range(steps):
        rho, velocity = q[0], q[1] / q[0]
        pressure = (gamma - 1) * (q[2] - 0.5 * rho * velocity**2)
        speed = np.abs(velocity) + np.sqrt(gamma * pressure / rho)
        flux = np.array([q[1], q[1] * velocity + pressure, velocity * (q[2] + pressure)])
        faces = 0.5 * (flux[:, 1:] + flux[:, :-1]) - 0.5 * np.maximum(speed[1:], speed[:-1]) * (q[:, 1:] - q[:, :-1])
        q[:, 1:-1] -= 0.5 / speed.max() * (faces[:, 1:] - faces[:, :-1])
    return q[0] + 0


@kernel(lambda r, n: (r.random((n, n, n // 2)), r.random((n, n, n // 2)), 0.3), 100, 8)
def vertical_diffusion(field: Array, diffusivity: Array, dt: float) -> None:
    levels = field.shape[2]
    upper, right = np.empty(field.shape), np.empty(field.shape)
    k = dt * diffusivity[:, :, 0]
    upper[:, :, 0], right[:, :, 0] = -k / (1 + k), field[:, :, 0] / (1 + k)
    for z in range(1, levels):
        below, above = dt * diffusivity[:, :, z - 1], dt * diffusivity[:, :, z]
        pivot = 1 / (1 + below + above + below * upper[:, :, z - 1])
        upper[:, :, z] = -above * pivot
        right[:, :, z] = (field[:, :, z] + below * right[:, :, z - 1]) * pivot
    field[:, :, -1] = right[:, :, -1]
    for z in range(levels - 2, -1, -1):
        field[:, :, z] = right[:, :, z] - upper[:, :, z] * field[:, :, z + 1]

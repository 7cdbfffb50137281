"""Spectra, waves and binned statistics."""

import numpy as np

from bench.kernels.kernel import Array, kernel


@kernel(lambda r, n: (r.random(2**n) + 1j * r.random(2**n),), 16, 4)
def radix_2_fft(x: Array) -> Array:
    spectra = x.reshape(1, -1)
    while spectra.shape[0] < len(x):
        rows, half = spectra.shape[0], spectra.shape[1] // 2
        twiddle = np.exp(-1j * np.pi * np.arange(rows) / rows)[:, None]
        even, odd = spectra[:, :half], twiddle * spectra[:, half:]
        spectra = np.vstack((even + odd, even - odd))
    return spectra.ravel()


@kernel(lambda r, n: (np.exp(-(np.linspace(-8, 8, n) ** 2)).astype(complex), 0.001, 50), 4096, 16)
def split_step_schrodinger(psi: Array, dt: float, steps: int) -> Array:
    k = 2 * np.pi * np.fft.fftfreq(len(psi), 16 / len(psi))
    kinetic = np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi = psi * np.exp(1j * dt * np.abs(psi) ** 2)
        psi = np.fft.ifft(kinetic * np.fft.fft(psi))
    return np.abs(psi) ** 2


@kernel(lambda r, n: (r.random((n, 3)), 10 * r.random((n, 3)), r.random(n)), 700, 9)
def structure_factor(atoms: Array, wave_vectors: Array, charges: Array) -> Array:
    return np.abs(np.exp(1j * (wave_vectors @ atoms.T)) @ charges) ** 2


@kernel(lambda r, n: (r.random((n, n)), 100), 700, 150)
def radial_profile(image: Array, bins: int) -> Array:
    y, x = np.meshgrid(np.arange(image.shape[0]), np.arange(image.shape[1]), indexing="ij")
    radius = np.hypot(x - image.shape[1] / 2, y - image.shape[0] / 2) * (1 + 0.001 * image)
    return np.histogram(radius, bins, weights=image)[0] / np.maximum(np.histogram(radius, bins)[0], 1)


@kernel(lambda r, n: (r.random(n), r.random(n), 40), 100_000, 600)
def binned_means(values: Array, position: Array, bins: int) -> Array:
    means = np.zeros(bins)
    for i in range(bins):
        selected = np.logical_and(i / bins <= position, position < (i + 1) / bins)
        means[i] = values[selected].mean()
    return means


@kernel(lambda r, n: (np.sort(100 * r.random(n)), r.normal(size=n), np.linspace(0.1, 5, n // 2)), 1000, 12)
def lomb_scargle(t: Array, y: Array, frequencies: Array) -> Array:
    w = frequencies[:, None]
    tau = np.arctan2(np.sin(2 * w * t).sum(axis=1), np.cos(2 * w * t).sum(axis=1))[:, None] / (2 * w)
    c, s = np.cos(w * (t - tau)), np.sin(w * (t - tau))
    return 0.5 * ((c @ y) ** 2 / (c * c).sum(axis=1) + (s @ y) ** 2 / (s * s).sum(axis=1))

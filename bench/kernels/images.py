"""Image filters, and pictures."""

import numpy as np

from bench.kernels.kernel import Array, kernel


def filtered(image: Array, taps: Array) -> Array:
    padded = np.pad(image, len(taps) // 2, mode="edge")
    result = np.zeros(image.shape, image.dtype)
    for i in range(taps.shape[0]):
        for j in range(taps.shape[1]):
            result += taps[i, j] * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return result


@kernel(lambda r, n: (r.random((n, n), np.float32),), 1000, 12)
def sobel(image: Array) -> Array:
    taps = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
    return np.hypot(filtered(image, taps), filtered(image, taps.T))


@kernel(lambda r, n: (r.random((n, n), np.float32), 0.05), 700, 12)
def harris_corners(image: Array, k: float) -> Array:
    dy, dx = np.gradient(image)
    box = np.ones((3, 3), np.float32) / 9
    xx, yy, xy = filtered(dx * dx, box), filtered(dy * dy, box), filtered(dx * dy, box)
    return xx * yy - xy**2 - k * (xx + yy) ** 2


@kernel(lambda r, n: (r.random((n, n), np.float32), 2, 0.1), 500, 12)
def bilateral_filter(image: Array, radius: int, sigma: float) -> Array:
    rows, columns = image.shape
    padded = np.pad(image, radius, mode="reflect")
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for i in range(2 * radius + 1):
        for j in range(2 * radius + 1):
            shifted = padded[i : i + rows, j : j + columns]
            weight = np.exp(-((i - radius) ** 2 + (j - radius) ** 2) / 8 - (shifted - image) ** 2 / (2 * sigma**2))
            total += weight * shifted
            weights += weight
    return total / weights


@kernel(lambda r, n: (r.integers(30, 200, (n, n), np.uint8),), 1200, 20)
def equalize_histogram(image: Array) -> Array:
    counts, _ = np.histogram(image, bins=256, range=(0, 256))
    cumulative = counts.cumsum()
    return (255 * cumulative // cumulative[-1]).astype(np.uint8)[image]


@kernel(lambda r, n: (np.linspace(-2, 0.5, n), np.linspace(-1.2, 1.2, n), 40), 300, 12)
def mandelbrot(x: Array, y: Array, iterations: int) -> Array:
    c = x + 1j * y[:, None]
    z = np.zeros(c.shape, dtype=np.complex128)
    counts = np.zeros(c.shape, dtype=np.int64)
    for n in range(iterations):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts

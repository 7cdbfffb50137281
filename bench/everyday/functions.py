"""Small functions as people write them. XLA's process puts jax.numpy in place of `np`."""

from typing import Any, TypeAlias

import numpy as np

from bench.everyday.catalogue import takes

Array: TypeAlias = Any

ANY_FLOAT = "float16 float32 float64"
PIXELS = "uint8 float32"
SHORT = (2, 17)
SIDE = (8, 8192)
LONG = (256, 1 << 30)

# Statistics


@takes("nm", chains=True)
def zscore_columns(x: Array) -> Array:
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-2)


@takes("nm", chains=True)
def centre_rows(x: Array) -> Array:
    return x - x.mean(axis=1, keepdims=True)


@takes("nm", chains=True)
def min_max_scale(x: Array) -> Array:
    low, high = x.min(axis=0), x.max(axis=0)
    return (x - low) / (high - low + 1e-2)


@takes("nm")
def column_sums(x: Array) -> Array:
    return x.sum(axis=0)


@takes("nm")
def row_variances(x: Array) -> Array:
    return x.var(axis=1)


@takes("nm")
def row_ranges(x: Array) -> Array:
    return x.max(axis=1) - x.min(axis=1)


@takes("abc")
def mean_over_middle(x: Array) -> Array:
    return x.mean(axis=1)


@takes("nm", "+n")
def weighted_average(x: Array, weights: Array) -> Array:
    return (x * weights[:, None]).sum(axis=0) / weights.sum()


@takes("n", "n")
def pearson(x: Array, y: Array) -> Array:
    a, b = x - x.mean(), x + y - y.mean()
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


@takes("nm")
def kurtosis(x: Array) -> Array:
    squares = (x - x.mean(axis=0)) ** 2
    return (squares**2).mean(axis=0) / (squares.mean(axis=0) ** 2 + 1e-2)


@takes("nm", m=(2, 128), n=LONG)
def covariance(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    return centred.T @ centred / (x.shape[0] - 1)


@takes("+nm")
def entropy(counts: Array) -> Array:
    p = counts / counts.sum(axis=1, keepdims=True)
    return -(p * np.log(p)).sum(axis=1)


@takes("nm")
def count_outliers(x: Array) -> Array:
    return (np.abs(x) > 2).sum(axis=0)


@takes("n", "m", work="nm")
def kernel_density(samples: Array, grid: Array) -> Array:
    return np.exp(-2 * (grid[:, None] - samples) ** 2).mean(axis=1)


@takes("n", "bk<n")
def bootstrap_means(x: Array, picks: Array) -> Array:
    return x[picks].mean(axis=1)


@takes("nm", chains=True)
def running_totals(x: Array) -> Array:
    return np.cumsum(x, axis=1)


# Images


@takes("hw3", dtypes=PIXELS)
def grayscale(image: Array) -> Array:
    rgb = image.astype(np.float32)
    return 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]


@takes("hwc", dtypes="uint8", c=(3, 4))
def brighten(image: Array) -> Array:
    return np.clip(image.astype(np.float32) * 1.2 + 10, 0, 255).astype(np.uint8)


@takes("hwc", "+c:float32", dtypes=PIXELS, c=(3, 4))
def white_balance(image: Array, gains: Array) -> Array:
    return np.minimum(image * gains, 255)


@takes("hw4", "hw3", dtypes="uint8")
def alpha_blend(front: Array, back: Array) -> Array:
    alpha = front[..., 3:].astype(np.float32) / 255
    return (front[..., :3] * alpha + back * (1 - alpha)).astype(np.uint8)


@takes("hw", dtypes="uint8", h=SIDE, w=SIDE)
def box_blur(image: Array) -> Array:
    p = np.pad(image, 1).astype(np.int16)
    rows = p[:-2] + p[1:-1] + p[2:]
    return ((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) // 9).astype(np.uint8)


@takes("hw", dtypes=PIXELS, h=SIDE, w=SIDE)
def sobel(image: Array) -> Array:
    p = image.astype(np.float32)
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.sqrt(gx * gx + gy * gy)


@takes("hw3", dtypes=PIXELS, h=SIDE, w=SIDE)
def gaussian_blur(image: Array) -> Array:
    p = image.astype(np.float32)
    p = (p[:-4] + 4 * p[1:-3] + 6 * p[2:-2] + 4 * p[3:-1] + p[4:]) / 16
    return (p[:, :-4] + 4 * p[:, 1:-3] + 6 * p[:, 2:-2] + 4 * p[:, 3:-1] + p[:, 4:]) / 16


@takes("hw", dtypes=PIXELS, h=SIDE, w=SIDE)
def dilate(image: Array) -> Array:
    rows = np.maximum(np.maximum(image[:-2], image[1:-1]), image[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


@takes("hw3", dtypes=PIXELS, h=SIDE, w=SIDE)
def halve(image: Array) -> Array:
    h, w = image.shape[0] // 2, image.shape[1] // 2
    return image[: 2 * h, : 2 * w].astype(np.float32).reshape(h, 2, w, 2, 3).mean(axis=(1, 3))


@takes("hw", dtypes=PIXELS, work="hw4")
def enlarge(image: Array) -> Array:
    return np.repeat(np.repeat(image, 2, axis=0), 2, axis=1)


@takes("hw3", dtypes=PIXELS)
def mirror_bgr(image: Array) -> Array:
    return image[:, ::-1, ::-1].copy()


@takes("k3", "hw<k", dtypes=PIXELS, k=(16, 256))
def apply_palette(palette: Array, labels: Array) -> Array:
    return palette[labels]


@takes("hw", "hw", "hw", dtypes=PIXELS)
def merge_channels(red: Array, green: Array, blue: Array) -> Array:
    return np.stack([red, green, blue], axis=-1)


@takes("hw3", dtypes=PIXELS)
def channel_means(image: Array) -> Array:
    return image.astype(np.float64).mean(axis=(0, 1))


@takes("hw", dtypes="int32 float64")
def integral_image(image: Array) -> Array:
    return np.cumsum(np.cumsum(image, axis=0), axis=1)


@takes("+hw", "+hw", dtypes="uint16 float32")
def vegetation_index(infrared: Array, red: Array) -> Array:
    a, b = infrared.astype(np.float32), red.astype(np.float32)
    return (a - b) / (a + b + 1)


# Signals


@takes("n", "k", n=LONG, k=(3, 17))
def fir_filter(signal: Array, taps: Array) -> Array:
    count = signal.shape[0] - taps.shape[0] + 1
    return sum(taps[i] * signal[i : i + count] for i in range(taps.shape[0]))


@takes("n", n=LONG, dtypes="float64")
def moving_average(signal: Array) -> Array:
    totals = np.cumsum(signal)
    return (totals[20:] - totals[:-20]) / 20


@takes("nc", dtypes="int16", c=(2, 8))
def mix_to_mono(samples: Array) -> Array:
    return (samples.astype(np.float32) / 32768).mean(axis=1)


@takes("nm")
def zero_crossings(frames: Array) -> Array:
    return ((frames[:, 1:] > 0.01) != (frames[:, :-1] > 0.01)).sum(axis=1)


@takes("n2")
def decibels(spectrum: Array) -> Array:
    return 10 * np.log10(spectrum[:, 0] ** 2 + spectrum[:, 1] ** 2 + 1e-6)


@takes("n2", "n2")
def complex_product(a: Array, b: Array) -> Array:
    return np.stack([a[:, 0] * b[:, 0] - a[:, 1] * b[:, 1], a[:, 0] * b[:, 1] + a[:, 1] * b[:, 0]], axis=1)


@takes("n", n=LONG)
def find_peaks(signal: Array) -> Array:
    return (signal[1:-1] > signal[:-2]) & (signal[1:-1] > signal[2:]) & (signal[1:-1] > 0.5)


@takes("n", n=LONG)
def haar_step(signal: Array) -> Array:
    even, odd = signal[:-1:2], signal[1::2]
    return np.concatenate([even + odd, even - odd]) * 0.5**0.5


@takes("n", n=LONG)
def upsample(signal: Array) -> Array:
    return np.stack([signal[:-1], (signal[:-1] + signal[1:]) / 2], axis=1).reshape(-1)


@takes("nm", chains=True)
def mu_law(x: Array) -> Array:
    return np.sign(x) * np.log1p(255 * np.abs(x)) / 5.545


@takes("nm", chains=True)
def pre_emphasis(x: Array) -> Array:
    return np.concatenate([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], axis=1)


@takes("nm")
def loudest_frame(x: Array) -> Array:
    return np.abs(x).argmax(axis=0)


@takes("k", "+n", k=(16, 4096))  # in a longer table, a position in float32 is too coarse to be checked
def interpolate(table: Array, x: Array) -> Array:
    position = x * ((table.shape[0] - 2) / 2)
    below = np.floor(position)
    index = below.astype(np.int32)
    return table[index] + (position - below) * (table[index + 1] - table[index])


# Physics


@takes("nm", chains=True)
def diffuse_periodic(u: Array) -> Array:
    return u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)


@takes("hw", h=SIDE, w=SIDE)
def jacobi_twice(u: Array) -> Array:
    for _ in range(2):
        u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@takes("abc", a=SIDE, b=SIDE, c=SIDE)
def laplacian_3d(u: Array) -> Array:
    sides = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return sides + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * u[1:-1, 1:-1, 1:-1]


@takes("hw", dtypes="uint8 int32", h=SIDE, w=SIDE)
def game_of_life(cells: Array) -> Array:
    alive = cells & 1
    around = sum(np.roll(alive, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return (around == 3) | ((alive == 1) & (around == 2))


@takes("n3", "+n", work="nn3")
def gravity(position: Array, mass: Array) -> Array:
    apart = position[None] - position[:, None]
    squared = (apart**2).sum(axis=-1) + 0.01
    return (apart * (mass / (squared * np.sqrt(squared)))[..., None]).sum(axis=1)


@takes("n3", "+n")
def kinetic_energy(velocity: Array, mass: Array) -> Array:
    return 0.5 * (mass * (velocity**2).sum(axis=1)).sum()


@takes("n3", "n3")
def unit_normals(a: Array, b: Array) -> Array:
    normal = np.stack([a[:, i - 2] * b[:, i - 1] - a[:, i - 1] * b[:, i - 2] for i in range(3)], axis=1)
    return normal / np.sqrt((normal**2).sum(axis=1, keepdims=True))


@takes("nk", "kk", "k", k=(2, 4))
def transform_points(points: Array, rotation: Array, shift: Array) -> Array:
    return points @ rotation.T + shift


@takes("n3", "m<n", "m<n")
def bond_lengths(position: Array, first: Array, second: Array) -> Array:
    return np.sqrt(((position[first] - position[second]) ** 2).sum(axis=1))


@takes("+n", dtypes=ANY_FLOAT)
def lennard_jones(r: Array) -> Array:
    inverse = 1 / (r * r + 0.5)
    sixth = inverse * inverse * inverse
    return 4 * (sixth * sixth - sixth)


@takes("nkk", k=SHORT)
def strain(gradient: Array) -> Array:
    return 0.5 * (gradient + np.swapaxes(gradient, 1, 2))


@takes("nkk", "nk", k=SHORT)
def apply_matrices(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nij,nj->ni", matrices, vectors)


@takes("+n", "n")
def polar_to_cartesian(radius: Array, angle: Array) -> Array:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


@takes("nm")
def trapezoid(y: Array) -> Array:
    return 0.005 * (y[:, 1:] + y[:, :-1]).sum(axis=1)


# Finance


@takes("+nm")
def log_returns(prices: Array) -> Array:
    return np.log(prices[1:] / prices[:-1])


@takes("nm")
def sharpe_ratio(returns: Array) -> Array:
    return 15.87 * returns.mean(axis=0) / (returns.std(axis=0) + 1e-2)


@takes("nm", chains=True)
def cumulative_profit(returns: Array) -> Array:
    return np.cumsum(returns, axis=0)


@takes("nm", m=(2, 1024))
def asian_option(shocks: Array) -> Array:
    paths = 100 * np.exp(np.cumsum(0.0002 + 0.01 * shocks, axis=1))
    return np.maximum(paths.mean(axis=1) - 100, 0).mean()


@takes("+nm", "+n", "+m")
def present_value(flows: Array, rates: Array, years: Array) -> Array:
    return (flows * np.exp(-0.05 * rates[:, None] * years)).sum(axis=1)


@takes("+n4", n=LONG)
def true_range(bars: Array) -> Array:
    high, low, close = bars[1:, 1], bars[1:, 2], bars[:-1, 3]
    return np.maximum(high - low, np.maximum(np.abs(high - close), np.abs(low - close)))


@takes("+n")
def income_tax(income: Array) -> Array:
    return np.where(income < 0.5, 0, np.where(income < 1, 0.2 * (income - 0.5), 0.1 + 0.4 * (income - 1)))


@takes("nm", "m")
def portfolio_returns(returns: Array, weights: Array) -> Array:
    return returns @ weights


@takes("nm", chains=True)
def winsorize(x: Array) -> Array:
    limit = 2 * np.abs(x).mean()
    return np.clip(x, -limit, limit)


# Machine learning


@takes("nm", chains=True)
def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@takes("nm")
def logsumexp_columns(x: Array) -> Array:
    top = x.max(axis=0)
    return top + np.log(np.exp(x - top).sum(axis=0))


@takes("nm", chains=True)
def unit_rows(x: Array) -> Array:
    return x / np.sqrt((x * x).sum(axis=1, keepdims=True) + 1e-2)


@takes("nm", dtypes=ANY_FLOAT, chains=True)
def leaky_relu(x: Array) -> Array:
    return np.where(x > 0, x, 0.1 * x)


@takes("nm", "nm", "m", dtypes=ANY_FLOAT)
def scaled_residual(x: Array, skip: Array, scale: Array) -> Array:
    return np.maximum(x * scale + skip, 0) * 0.5 + x


@takes("nchw", "c", "+c", h=(4, 224), w=(4, 224))
def normalize_planes(x: Array, mean: Array, deviation: Array) -> Array:
    return (x - mean[:, None, None]) / deviation[:, None, None]


@takes("chw", h=(4, 512), w=(4, 512))
def max_pool(x: Array) -> Array:
    h, w = x.shape[1] // 2, x.shape[2] // 2
    return x[:, : 2 * h, : 2 * w].reshape(-1, h, 2, w, 2).max(axis=(2, 4))


@takes("nm")
def predict(scores: Array) -> Array:
    return scores.argmax(axis=1)


@takes("nm", "n<m")
def negative_log_likelihood(scores: Array, labels: Array) -> Array:
    picked = np.take_along_axis(scores, labels[:, None], axis=1)[:, 0]
    return (np.log(np.exp(scores).sum(axis=1)) - picked).mean()


@takes("nd", "kd", work="nkd", k=SHORT, d=(2, 64))
def nearest_centre(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)


@takes("nm", "nm")
def huber_loss(predicted: Array, target: Array) -> Array:
    error = np.abs(predicted - target)
    return np.where(error < 1, 0.5 * error**2, error - 0.5).mean()


@takes("nm", "m", "+n", m=(2, 512))
def logistic_gradient(x: Array, weights: Array, y: Array) -> Array:
    return x.T @ (1 / (1 + np.exp(-(x @ weights))) - y) / x.shape[0]


@takes("bnd", "bnd", "bnd", work="bnn", n=(5, 600), d=(8, 80), dtypes="float32")
def attention(q: Array, k: Array, v: Array) -> Array:
    scores = q @ np.swapaxes(k, 1, 2) / q.shape[2] ** 0.5
    e = np.exp(scores - scores.max(axis=2, keepdims=True))
    return e / e.sum(axis=2, keepdims=True) @ v


@takes("vd", "nk<v", work="nkd", k=SHORT, d=(4, 300), v=(100, 50000))
def embedding_bag(table: Array, words: Array) -> Array:
    return table[words].mean(axis=1)


@takes("nd", "dk", "k", d=(2, 128), k=(2, 64))
def dense_layer(x: Array, weights: Array, bias: Array) -> Array:
    return np.tanh(x @ weights + bias)

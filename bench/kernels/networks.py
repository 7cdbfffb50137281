"""Small neural networks."""

import numpy as np

from bench.kernels.kernel import Array, kernel


def weights(r: np.random.Generator, *shapes: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(0.1 * r.standard_normal(shape, np.float32) for shape in shapes)


def softmax(x: Array) -> Array:
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


@kernel(lambda r, n: (*weights(r, (n, 64), (64, 128), (128,), (128, 10)), r.integers(0, 10, n), 20), 512, 8)
def train_mlp(x: Array, w1: Array, b1: Array, w2: Array, labels: Array, epochs: int) -> None:
    for _ in range(epochs):
        hidden = np.maximum(x @ w1 + b1, 0)
        error = softmax(hidden @ w2)
        error[np.arange(len(x)), labels] -= 1
        error /= len(x)
        back = (error @ w2.T) * (hidden > 0)
        w2 -= 0.1 * hidden.T @ error
        w1 -= 0.1 * x.T @ back
        b1 -= 0.1 * back.sum(axis=0)


def convolve(x: Array, w: Array) -> Array:
    k = w.shape[0]
    out = np.empty((x.shape[0], x.shape[1] - k + 1, x.shape[2] - k + 1, w.shape[3]), dtype=np.float32)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[:, i, j, :] = np.sum(x[:, i : i + k, j : j + k, :, np.newaxis] * w[np.newaxis], axis=(1, 2, 3))
    return out


def pool(x: Array) -> Array:
    n, height, width, channels = x.shape
    return x.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


@kernel(lambda r, n: weights(r, (8, n, n, 3), (3, 3, 3, 16), (3, 3, 16, 32), (32 * ((n - 6) // 4) ** 2, 10)), 30, 10)
def small_cnn(x: Array, w1: Array, w2: Array, dense: Array) -> Array:
    x = pool(np.maximum(convolve(x, w1), 0))
    x = pool(np.maximum(convolve(x, w2), 0))
    return softmax(x.reshape(len(x), -1) @ dense)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@kernel(lambda r, n: weights(r, (n, 16, 32), (32, 256), (64, 256), (256,)), 200, 5)
def lstm(inputs: Array, w: Array, u: Array, b: Array) -> Array:
    steps, batch, _ = inputs.shape
    h, c = np.zeros((batch, len(u)), np.float32), np.zeros((batch, len(u)), np.float32)
    outputs = np.empty((steps, batch, len(u)), np.float32)
    for t in range(steps):
        i, f, o, g = np.split(inputs[t] @ w + h @ u + b, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs[t] = h
    return outputs


@kernel(lambda r, n: (*weights(r, (n, 128), (128, 384), (128, 128)), 4), 384, 6)
def causal_attention(x: Array, w_in: Array, w_out: Array, heads: int) -> Array:
    normal = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    mask = (1 - np.tri(len(x), dtype=x.dtype)) * -1e10
    qs, ks, vs = [np.split(part, heads, axis=-1) for part in np.split(normal @ w_in, 3, axis=-1)]
    mixed = [softmax(q @ k.T / q.shape[-1] ** 0.5 + mask) @ v for q, k, v in zip(qs, ks, vs, strict=True)]
    return x + np.hstack(mixed) @ w_out

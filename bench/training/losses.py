"""Losses of small networks. Each is written once, for `np` as NumPy or as jax.numpy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy

Loss = Callable[..., Any]  # of np, the list of weights, and the data

random = numpy.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    loss: Loss
    weights: list[Any]
    data: tuple[Any, ...]
    text: str | None = None  # the loss as a .jit function, where NumPy lacks an op. It takes the weights one by one


def normal(*shape: int, scale: float | None = None) -> Any:
    return (random.standard_normal(shape) * (scale or shape[0] ** -0.5)).astype(numpy.float32)


def labels(classes: int, *shape: int) -> Any:
    return random.integers(classes, size=shape)


def softmax(np: Any, x: Any) -> Any:
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def cross_entropy(np: Any, scores: Any, y: Any) -> Any:
    scores = scores - scores.max(axis=-1, keepdims=True)
    return (np.log(np.exp(scores).sum(axis=-1)) - np.take_along_axis(scores, y[..., None], -1)[..., 0]).mean()


def layer_norm(np: Any, x: Any, gain: Any, bias: Any) -> Any:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def mlp(batch: int, *widths: int) -> Case:
    def loss(np: Any, weights: Any, x: Any, y: Any) -> Any:
        for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = np.maximum(x @ w + b, 0)
        return cross_entropy(np, x @ weights[-2] + weights[-1], y)

    weights = [w for m, n in pairwise(widths) for w in (normal(m, n), normal(n))]
    return Case(loss, weights, (normal(batch, widths[0], scale=1), labels(widths[-1], batch)))


def transformer_block(batch: int, length: int, width: int, heads: int) -> Case:
    def loss(np: Any, weights: Any, x: Any) -> Any:
        gain1, bias1, gain2, bias2, w_qkv, w_out, w_up, b_up, w_down = weights
        qkv = layer_norm(np, x, gain1, bias1) @ w_qkv
        q, k, v = qkv.reshape(batch, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        scores = q @ k.swapaxes(-1, -2) * (width // heads) ** -0.5
        scores = np.where(numpy.tri(length, dtype=bool), scores, -1e30)
        x = x + (softmax(np, scores) @ v).swapaxes(1, 2).reshape(x.shape) @ w_out
        h = layer_norm(np, x, gain2, bias2) @ w_up + b_up
        x = x + 0.5 * h * (1 + np.tanh(0.7978846 * (h + 0.044715 * h * h * h))) @ w_down
        return (x * x).mean()

    weights = [normal(width, scale=1) for _ in range(4)] + [normal(width, 3 * width), normal(width, width)]
    weights += [normal(width, 4 * width), normal(4 * width), normal(4 * width, width)]
    return Case(loss, weights, (normal(batch, length, width, scale=1),))


def lstm(steps: int, batch: int, width: int) -> Case:
    def loss(np: Any, weights: Any, xs: Any, h: Any, c: Any) -> Any:
        w, r, b = weights

        def step(state: Any, x: Any) -> Any:
            h, c = state
            i, f, o, g = np.split(x + h @ r, 4, axis=1)
            c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            return (np.tanh(c) / (1 + np.exp(-o)), c), None

        if np is not numpy:
            import jax

            return (jax.lax.scan(step, (h, c), xs @ w + b)[0][0] ** 2).mean()
        inputs = xs @ w + b
        for t in range(steps):
            (h, c), _ = step((h, c), inputs[t])
        return (h**2).mean()

    weights = [normal(width, 4 * width), normal(width, 4 * width), normal(4 * width)]
    return Case(loss, weights, (normal(steps, batch, width, scale=1), normal(batch, width), normal(batch, width)))


def embeddings(rows: int, width: int, batch: int, length: int) -> Case:
    def loss(np: Any, weights: Any, tokens: Any, y: Any) -> Any:
        table, w = weights
        return cross_entropy(np, np.tanh(table[tokens]).mean(axis=1) @ w, y)

    weights = [normal(rows, width, scale=1), normal(width, 16)]
    return Case(loss, weights, (labels(rows, batch, length), labels(16, batch)))


def regression(rows: int, width: int) -> Case:
    def loss(np: Any, weights: Any, x: Any, y: Any) -> Any:
        return np.logaddexp(0, -y * (x @ weights[0] + weights[1])).mean()

    return Case(loss, [normal(width), normal(1)], (normal(rows, width, scale=1), numpy.sign(normal(rows))))


def cnn(batch: int, side: int, channels: int, *layers: tuple[int, int, int, int, int]) -> Case:
    """A layer is (outputs, kernel, stride, groups, the size of the pool after it)."""

    def loss(np: Any, weights: Any, x: Any, y: Any) -> Any:
        from jax import lax, nn

        for (_, kernel, stride, groups, pool), w, b in zip(layers, weights[::2], weights[1::2], strict=False):
            pads = [(kernel // 2,) * 2] * 2
            x = lax.conv_general_dilated(x, w, (stride, stride), pads, feature_group_count=groups)
            x = nn.relu(x + b[:, None, None])
            if pool > 1:
                x = lax.reduce_window(x, -np.inf, lax.max, (1, 1, pool, pool), (1, 1, pool, pool), "VALID")
        return cross_entropy(np, x.mean(axis=(2, 3)) @ weights[-1], y)

    data, weights, lines = (normal(batch, channels, side, side, scale=1), labels(10, batch)), [], []
    for i, (outputs, kernel, stride, groups, pool) in enumerate(layers):
        scale = (2 * groups / channels) ** 0.5 / kernel
        weights += [normal(outputs, channels // groups, kernel, kernel, scale=scale), normal(outputs)]
        lines.append(
            f"x = relu(conv(x, w{2 * i}, w{2 * i + 1}, strides={stride}, pads={kernel // 2}, groups={groups}))"
        )
        lines += [f"x = max_pool(x, {pool}, strides={pool})"] * (pool > 1)
        channels = outputs
    lines.append(f"x = log_softmax(mean(x, [2, 3]) @ w{len(weights)})")
    lines.append("return -mean(take_along_axis(x, expand_dims(y, 1)))")
    return Case(loss, [*weights, normal(channels, 10)], data, "\n    ".join(lines))


CASES: dict[str, Callable[[], Case]] = {
    "mlp_small": partial(mlp, 32, 64, 64, 64, 10),
    "mlp": partial(mlp, 128, 784, 512, 256, 10),
    "mlp_tall": partial(mlp, 4096, 32, 64, 64, 4),
    "transformer_block": partial(transformer_block, 4, 128, 256, 4),
    "transformer_small": partial(transformer_block, 16, 32, 64, 4),
    "lstm": partial(lstm, 32, 32, 128),
    "embeddings": partial(embeddings, 10_000, 128, 256, 32),
    "regression": partial(regression, 20_000, 100),
    "cnn": partial(cnn, 16, 32, 3, (32, 3, 1, 1, 2), (64, 3, 1, 1, 2), (128, 3, 1, 1, 2)),
    "cnn_strided": partial(cnn, 8, 64, 3, (32, 5, 2, 1, 1), (64, 3, 2, 1, 1), (128, 3, 2, 1, 1)),
    "cnn_depthwise": partial(cnn, 8, 28, 16, (96, 1, 1, 1, 1), (96, 3, 1, 96, 1), (32, 1, 1, 1, 1)),
}

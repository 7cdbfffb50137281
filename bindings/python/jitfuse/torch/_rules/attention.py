"""Attention on [batch, heads, length, size], its gradient, and the layers that PyTorch runs as one op in inference."""

import math
from typing import Any

import torch

from .._builder import Builder, Size, Value, divided, is_symbolic, require
from .layers import layer_norm, safe_softmax
from .table import rule

LEAST_BAND, MOST_BANDS = 64, 4
MOST_STORED_SCORES = 1024 * 1024  # of one head. The gradient stores them, and PyTorch's own kernel does not.


def per_query_head(memory: Value, q: Value) -> Value:
    (batch, shared, *rest), heads = memory.shape, q.shape[1]
    if shared == heads:
        return memory.widened()
    repeated = memory.widened().reshape(batch, shared, 1, *rest).broadcast(batch, shared, divided(heads, shared), *rest)
    return repeated.reshape(batch, heads, *rest)


def scale_for(q: Value, scale: Any) -> Any:
    return q.builder.value(q.shape[-1], torch.float64).op("rsqrt").to(q.widened().dtype) if scale is None else scale


class Band:
    """Some of the queries, with the keys and values that they may see."""

    def __init__(self, q: Value, k: Value, v: Value, start: Size, end: Size, seen: Size) -> None:
        self.start, self.end, self.seen = start, end, seen
        self.q = self.rows(q.widened())
        self.k, self.v = (per_query_head(x, q).slice(2, 0, seen) for x in (k, v))

    def rows(self, x: Value) -> Value:
        return x.slice(2, self.start, self.end)

    def scores(self, is_causal: bool, mask: Value | None, scale: Any) -> Any:
        g, x = self.q.builder, self.q @ self.k.op("matrix_transpose") * scale
        x = x + mask.to(x.dtype) if mask else x
        if is_causal:
            return (g.iota(self.seen) <= g.iota(self.end - self.start, 1) + self.start).where(x, -math.inf)
        return x


def bands(q: Value, k: Value, v: Value, is_causal: bool, mask: Value | None) -> list[Band]:
    """Under a causal mask the earlier bands need fewer keys, so four of them save 3/8 of the work."""
    length, keys = q.shape[2], k.shape[2]
    if not is_causal or mask or is_symbolic(length) or is_symbolic(keys):
        return [Band(q, k, v, 0, length, keys)]
    step = LEAST_BAND * -(-length // (MOST_BANDS * LEAST_BAND))
    return [Band(q, k, v, at, min(at + step, length), min(at + step, keys)) for at in range(0, length, step)]


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention(g: Builder, q: Value, k: Value, v: Value, dropout: Any, *settings: Any) -> Any:
    require(dropout == 0, "it has dropout")
    is_causal, mask, scale = settings
    results, totals = [], []
    for band in bands(q, k, v, is_causal, mask):
        weights, logsumexp = safe_softmax(band.scores(is_causal, mask, scale_for(q, scale)), 3)
        results.append(weights @ band.v)
        totals.append(logsumexp)
    return g.op("concat", *results, axis=2), g.op("concat", *totals, axis=2).reshape(*q.shape[:3])


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(g: Builder, grad: Value, q: Value, k: Value, v: Value, y: Value, *rest: Any) -> Any:
    logsumexp, dropout, is_causal, mask, scale = rest
    count = q.shape[2] * k.shape[2]
    require(dropout == 0, "it has dropout")
    require(not is_symbolic(count) and count <= MOST_STORED_SCORES, "its scores may be too many to store")
    grad, scale, logsumexp = grad.widened(), scale_for(q, scale), logsumexp.reshape(*q.shape[:3], 1)
    offsets, q_grads, k_grads, v_grads = (grad * y.widened()).sum(3), [], [], []
    for band in bands(q, k, v, is_causal, mask):
        weights = (band.scores(is_causal, mask, scale) - band.rows(logsumexp)).op("exp")
        scores_grad = weights * (band.rows(grad) @ band.v.op("matrix_transpose") - band.rows(offsets)) * scale
        unseen = {"pads": [0, k.shape[2] - band.seen], "axes": [2]}
        q_grads.append(scores_grad @ band.k)
        k_grads.append((scores_grad.op("matrix_transpose") @ band.q).op("pad", **unseen))
        v_grads.append((weights.op("matrix_transpose") @ band.rows(grad)).op("pad", **unseen))

    def total(parts: list[Value], memory: Value) -> Value:
        x, (batch, heads, *sizes) = sum(parts[1:], parts[0]), memory.shape
        return x if heads == q.shape[1] else x.reshape(batch, heads, -1, *sizes).op("sum", axis=[2])

    return g.op("concat", *q_grads, axis=2), total(k_grads, k), total(v_grads, v)


# ---- The fast paths of nn.MultiheadAttention and nn.TransformerEncoderLayer

PADDING_MASK = 1  # a mask of [batch, keys]; the other kinds broadcast to the scores as they are


def linear(x: Value, weight: Value, bias: Value) -> Any:
    return x.widened() @ weight.widened().op("matrix_transpose") + bias.widened()


def multi_head(sources: list[Value], heads: int, parameters: Any, mask: Value | None, kind: int) -> tuple[Value, Value]:
    """The result and the weights of the heads. A mask hides the keys where it is not 0."""
    weight, bias, *projection = parameters
    batch, length, width = sources[0].shape

    def projected(index: int) -> Any:
        x = linear(sources[index], *[p.slice(0, index * width, (index + 1) * width) for p in (weight, bias)])
        return x.reshape(batch, -1, heads, divided(width, heads)).permute(0, 2, 1, 3)

    x = projected(0) @ projected(1).op("matrix_transpose") * divided(width, heads) ** -0.5
    if mask:
        x = (mask.reshape(batch, 1, 1, -1) if kind == PADDING_MASK else mask).to(torch.bool).where(-math.inf, x)
    weights = x.op("softmax")
    return linear((weights @ projected(2)).permute(0, 2, 1, 3).reshape(batch, length, width), *projection), weights


@rule("_native_multi_head_attention")
def multi_head_attention(g: Builder, q: Value, k: Value, v: Value, _: Size, heads: int, *rest: Any) -> Any:
    *parameters, mask, needs_weights, averages, kind = rest
    y, weights = multi_head([q, k, v], heads, parameters, mask, kind)
    return y, None if not needs_weights else weights.op("mean", axis=[1]) if averages else weights


@rule("_transformer_encoder_layer_fwd")
def encoder_layer(g: Builder, x: Value, width: Size, heads: int, *rest: Any) -> Value:
    parameters, (uses_gelu, normalizes_first, eps), (mask, kind) = rest[:4], rest[4:7], rest[15:]

    def attend(x: Value) -> Value:
        return multi_head([x] * 3, heads, parameters, mask, kind)[0]

    def feed_forward(x: Value) -> Any:
        return linear(linear(x, *rest[11:13]).op("gelu" if uses_gelu else "relu"), *rest[13:15])

    def normalized(x: Value, norm: Any) -> Any:
        return layer_norm(g, x.with_shape(g.shape), [width], *norm, eps)[0].with_shape(g.shape)

    x = x.widened()
    for block, norm in (attend, rest[7:9]), (feed_forward, rest[9:11]):
        x = x + block(normalized(x, norm)) if normalizes_first else normalized(x + block(x), norm)
    return x

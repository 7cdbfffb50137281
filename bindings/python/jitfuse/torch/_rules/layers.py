"""Matrix products, softmax and norms, with their gradients."""

import math
from typing import Any

from .._builder import Builder, Shape, Size, Value, divided, is_symbolic, product, require
from .elementwise import scaled
from .reductions import moments
from .table import rule

rule("mm bmm mv dot")(lambda g, a, b: a.widened() @ b.widened())


@rule("addmm baddbmm addmv")
def add_product(g: Builder, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Any:
    require(not is_symbolic(beta), "its beta changes between calls")
    result = scaled(a.widened() @ b.widened(), alpha)
    return result if beta == 0 else result + scaled(bias.widened(), beta)  # a beta of 0 hides a NaN


rule("_softmax")(lambda g, x, dim, _: x.widened().op("softmax", axis=x.axis(dim)))
rule("_log_softmax")(lambda g, x, dim, _: x.widened().op("log_softmax", axis=x.axis(dim)))
rule("_safe_softmax")(lambda g, x, dim, _: safe_softmax(x.to(g.dtype).widened(), x.axis(dim))[0])


def safe_softmax(x: Value, axis: int) -> tuple[Value, Value]:
    """The softmax and the logsumexp, both 0 for a row that is all -inf."""
    top = x.op("max", axis=[axis], keepdims=True)
    top = top.op("equal", -math.inf).where(0, top)
    weights = (x - top).op("exp")
    total = weights.sum(axis).op("maximum", 1)
    return weights * total.op("reciprocal"), top + total.op("log")


@rule("_softmax_backward_data")
def softmax_backward(g: Builder, grad: Value, y: Value, dim: int, _: Any) -> Value:
    grad, y = grad.widened(), y.widened()
    return y * (grad - (grad * y).sum(y.axis(dim)))


@rule("_log_softmax_backward_data")
def log_softmax_backward(g: Builder, grad: Value, y: Value, dim: int, _: Any) -> Value:
    return grad.widened() - y.widened().op("exp") * grad.widened().sum(y.axis(dim))


# ---- Norms


def affine(x: Value, weight: Value | None, bias: Value | None, shape: Shape) -> Value:
    x = x * weight.to(x.dtype).reshape(*shape) if weight else x
    return x + bias.to(x.dtype).reshape(*shape) if bias else x


def normalized_backward(grad: Value, normalized: Value, scale: Value, axes: Any) -> Value:
    """The gradient of x, given that of (x - mean(x)) * scale, where the scale is 1 / sqrt(var(x) + eps)."""
    return (grad - grad.mean(*axes) - normalized * (grad * normalized).mean(*axes)) * scale


def total(x: Value, axes: Any, shape: Shape) -> Value:
    return (x.sum(*axes) if axes else x).reshape(*shape)


@rule("native_layer_norm")
def layer_norm(g: Builder, x: Value, shape: Shape, weight: Value | None, bias: Value | None, eps: Any) -> Any:
    x = x.widened()
    mean, variance = moments(x, range(len(x.shape) - len(shape), len(x.shape)))
    scale = (variance + eps).op("rsqrt")
    return affine((x - mean) * scale, weight, bias, shape), mean, scale


@rule("native_layer_norm_backward")
def layer_norm_backward(
    g: Builder, grad: Value, x: Value, shape: Shape, mean: Value, scale: Value, weight: Value | None, *_: Any
) -> Any:
    grad, scale, first = grad.widened(), scale.widened(), len(x.shape) - len(shape)
    normalized = (x.widened() - mean.widened()) * scale
    x_grad = normalized_backward(affine(grad, weight, None, shape), normalized, scale, range(first, len(x.shape)))
    return x_grad, total(grad * normalized, range(first), shape), total(grad, range(first), shape)


def channel_shape(x: Value) -> Shape:
    return x.shape[1], *[1] * (len(x.shape) - 2)


def all_but_channels(x: Value) -> list[int]:
    return [0, *range(2, len(x.shape))]


@rule("native_group_norm")
def group_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, n: Size, c: Size, size: Size, groups: int, eps: Any
) -> Any:
    grouped = x.widened().reshape(n, groups, divided(c, groups), size)
    mean, variance = moments(grouped, (2, 3))
    scale = (variance + eps).op("rsqrt")
    y = affine(((grouped - mean) * scale).reshape(*x.shape), weight, bias, channel_shape(x))
    return y, mean.reshape(n, groups), scale.reshape(n, groups)


@rule("_native_batch_norm_legit_no_training")
def frozen_batch_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, mean: Value, variance: Value, _: Any, eps: Any
) -> Any:
    x, shape = x.widened(), channel_shape(x)
    scale = affine((variance.to(x.dtype) + eps).op("rsqrt"), weight, None, shape[:1]).reshape(*shape)
    return affine((x - mean.to(x.dtype).reshape(*shape)) * scale, None, bias, shape), None, None


@rule("_native_batch_norm_legit_functional")
def batch_norm(g: Builder, x: Value, weight: Value | None, bias: Value | None, *rest: Any) -> Any:
    old_mean, old_variance, is_training, momentum, eps = rest
    if not is_training:
        return *frozen_batch_norm(g, x, weight, bias, old_mean, old_variance, momentum, eps), old_mean, old_variance
    x, channels = x.widened(), x.shape[1]
    mean, variance = moments(x, all_but_channels(x))
    scale = (variance + eps).op("rsqrt")
    y = affine((x - mean) * scale, weight, bias, channel_shape(x))
    mean, count = mean.reshape(channels), g.value(product([x.shape[0], *x.shape[2:]]), x.dtype)
    unbiased = variance.reshape(channels) * (count / (count - 1))
    pairs = (old_mean, mean), (old_variance, unbiased)
    return y, mean, scale.reshape(channels), *[old.to(x.dtype) * (1 - momentum) + new * momentum for old, new in pairs]


@rule("native_batch_norm_backward")
def batch_norm_backward(g: Builder, grad: Value, x: Value, weight: Value | None, *rest: Any) -> Any:
    old_mean, old_variance, mean, scale, is_training, eps, _ = rest
    grad, x, shape, axes = grad.widened(), x.widened(), channel_shape(x), all_but_channels(x)
    if not is_training:
        mean, scale = old_mean, (old_variance.to(x.dtype) + eps).op("rsqrt")
    mean, scale = mean.to(x.dtype).reshape(*shape), scale.to(x.dtype).reshape(*shape)
    normalized, gain = (x - mean) * scale, affine(scale, weight, None, shape)
    x_grad = normalized_backward(grad, normalized, gain, axes) if is_training else grad * gain
    return x_grad, total(grad * normalized, axes, shape[:1]), total(grad, axes, shape[:1])

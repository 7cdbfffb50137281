"""Convolutions and pools, with their gradients."""

from itertools import product as combinations
from typing import Any

import torch

from .._builder import Builder, Shape, Size, Value, divided, is_symbolic, product, require
from .table import rule

MAX_TAPS = 64  # the gradient of a pool is written out for each element of the window


def per_axis(values: list[int], rank: int) -> list[int]:
    require(not any(map(is_symbolic, values)), "its window changes between calls")
    return values * rank if len(values) == 1 else values


class Window:
    """How a kernel slides over each spatial axis."""

    def __init__(self, rank: int, kernel: Any, strides: list[int], pads: list[int], dilations: list[int]) -> None:
        self.kernel, self.strides = per_axis([*kernel], rank), per_axis(strides or kernel, rank)
        self.pads, self.dilations = per_axis(pads, rank), per_axis(dilations, rank)
        self.attrs: dict[str, Any] = {"strides": self.strides, "pads": self.pads, "dilations": self.dilations}

    def spare(self, sizes: Shape, positions: Shape) -> list[Size]:
        """How many elements of each padded axis lie past the last window."""
        axes = zip(sizes, positions, self.kernel, self.strides, self.pads, self.dilations, strict=True)
        return [n + 2 * pad - ((m - 1) * stride + (k - 1) * step + 1) for n, m, k, stride, pad, step in axes]


@rule("convolution")
def convolution(g: Builder, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    strides, pads, dilations, is_transposed, output_pads, groups = settings
    rank = len(weight.shape) - 2
    window = Window(rank, weight.shape[2:], strides, pads, dilations)
    operands = [operand.widened() for operand in (x, weight, bias) if operand]
    if is_transposed:
        return g.op(
            "conv_transpose", *operands, **window.attrs, groups=groups, output_padding=per_axis(output_pads, rank)
        )
    return g.op("conv", *operands, **window.attrs, groups=groups)


@rule("convolution_backward")
def convolution_backward(g: Builder, grad: Value, x: Value, weight: Value, _: Any, *settings: Any) -> Any:
    strides, pads, dilations, is_transposed, _, groups, _ = settings
    grad, x, weight, rank = grad.widened(), x.widened(), weight.widened(), len(weight.shape) - 2
    window = Window(rank, weight.shape[2:], strides, pads, dilations)
    bias_grad = grad.op("sum", axis=[0, *range(2, rank + 2)])
    attrs = {**window.attrs, "kernel_shape": window.kernel, "groups": groups}
    if is_transposed:
        x_grad = grad.op("conv", weight, **window.attrs, groups=groups)
        x_grad = x_grad.op("slice", starts=[0] * rank, ends=x.shape[2:], axes=[*range(2, rank + 2)])
        return x_grad, grad.op("conv_weight_gradient", x, **attrs), bias_grad
    spare = window.spare(x.shape[2:], grad.shape[2:])
    x_grad = grad.op("conv_transpose", weight, **window.attrs, groups=groups, output_padding=spare)
    return x_grad, x.op("conv_weight_gradient", grad, **attrs), bias_grad


# ---- Pools, over two axes. PyTorch turns those over one axis into these.


def batched(x: Value) -> Value:
    return x if len(x.shape) == 4 else x.reshape(1, *x.shape)


def spread(window: Window, sizes: Shape, *tensors: Value) -> Any:
    """Yields the tensors, which have an element for each window, laid over the pool's input.

    An element of the input lies in up to ceil(extent / stride) windows along an axis. Each turn gives it one of those,
    or 0 where there is none, and the places of the elements within those windows.
    """
    g = tensors[0].builder
    axes = zip(window.kernel, window.dilations, window.strides, strict=True)
    turns = [range(0, (k - 1) * step + 1, stride) for k, step, stride in axes]
    require(product([*map(len, turns)]) <= MAX_TAPS, f"an element may lie in over {MAX_TAPS} of its windows")
    for shifts in combinations(*turns):
        laid, places = [], []
        before = [shift - pad for shift, pad in zip(shifts, window.pads, strict=True)]
        for x in tensors:
            *outer, rows, columns = x.shape
            wide = [rows * window.strides[0], columns * window.strides[1]]
            x = x.reshape(*outer, rows, 1, columns, 1).broadcast(
                *outer, rows, window.strides[0], columns, window.strides[1]
            )
            after = [n - m - pad for n, m, pad in zip(sizes, wide, before, strict=True)]
            laid.append(x.reshape(*outer, *wide).op("pad", pads=before + after, axes=[-2, -1]))
        for axis, (size, shift, pad, stride) in enumerate(zip(sizes, shifts, window.pads, window.strides, strict=True)):
            places.append((g.iota(size, 1 - axis).to(torch.int32) + pad).op("remainder", stride) + shift)
        yield *laid, places


@rule("max_pool2d_with_indices")
def max_pool(g: Builder, x: Value, kernel: list[int], *settings: Any) -> Any:
    *sliding, ceil_mode = settings
    window = Window(2, kernel, *sliding)
    y = batched(x).op("max_pool", kernel_shape=window.kernel, **window.attrs, ceil_mode=ceil_mode).reshape(*g.shape)
    return y, maximum_indices(x, y, window) if g.is_used(1) else None


def maximum_indices(x: Value, y: Value, window: Window) -> Value:
    """The place within its plane of each window's first maximum, or of its last NaN."""
    g, sizes, positions = x.builder, x.shape[-2:], y.shape[-2:]
    require(product(window.kernel) <= MAX_TAPS, f"its window has over {MAX_TAPS} elements")
    after = [pad - spare for pad, spare in zip(window.pads, window.spare(sizes, positions), strict=True)]
    pads = {"pads": [*window.pads, *after], "axes": [-2, -1]}
    places = (g.iota(sizes[0], 1) * sizes[1] + g.iota(sizes[1])).to(torch.int32).op("pad", -1, **pads)
    padded, first, last_nan = x.op("pad", **pads), g.value(0, torch.int32), g.value(-1, torch.int32)
    for tap in reversed([*combinations(*map(range, window.kernel))]):
        starts = [i * step for i, step in zip(tap, window.dilations, strict=True)]
        ends = [
            start + (n - 1) * stride + 1 for start, n, stride in zip(starts, positions, window.strides, strict=True)
        ]
        value, place = (
            t.op("slice", starts=starts, ends=ends, steps=window.strides, axes=[-2, -1]) for t in (padded, places)
        )
        first = (value.op("equal", y) & (place >= 0)).where(place, first)
        last_nan = value.op("not_equal", value).where(last_nan.op("maximum", place), last_nan)
    return (last_nan >= 0).where(last_nan, first)


@rule("max_pool2d_with_indices_backward")
def max_pool_backward(g: Builder, grad: Value, x: Value, kernel: list[int], *settings: Any) -> Any:
    *sliding, _, indices = settings
    window, sizes = Window(2, kernel, *sliding), x.shape[-2:]
    require(product(window.kernel) <= MAX_TAPS, f"its window has over {MAX_TAPS} elements")
    own = (g.iota(sizes[0], 1) * sizes[1] + g.iota(sizes[1])).to(torch.int32)
    laid = spread(window, sizes, grad.widened(), indices.to(torch.int32))
    first, *others = [index.op("equal", own).where(part, 0) for part, index, _ in laid]
    return sum(others, first)


def mean_pool(x: Value, window: Window, ceil_mode: bool, counts_pads: bool) -> Value:
    attrs = {"kernel_shape": window.kernel, "ceil_mode": ceil_mode, "count_include_pad": counts_pads}
    return batched(x.widened()).op("average_pool", **window.attrs, **attrs).reshape(*x.builder.shape)


def mean_pool_backward(grad: Value, x: Value, window: Window, counts_pads: bool) -> Any:
    g, sizes, grad = x.builder, x.shape[-2:], grad.widened()
    require(product(window.kernel) <= MAX_TAPS, f"its window has over {MAX_TAPS} elements")
    counts = []
    for axis, (size, k, stride, pad) in enumerate(zip(sizes, window.kernel, window.strides, window.pads, strict=True)):
        start, border = g.iota(grad.shape[axis - 2], 1 - axis) * stride - pad, pad if counts_pads else 0
        counts.append((start + k).op("minimum", size + border) - start.op("maximum", -border))
    shares = (grad / (counts[0] * counts[1]).to(grad.dtype)).with_shape(grad.shape)
    laid = spread(window, sizes, shares)
    first, *others = [
        ((row < window.kernel[0]) & (column < window.kernel[1])).where(part, 0) for part, (row, column) in laid
    ]
    return sum(others, first)


@rule("avg_pool2d")
def average_pool(g: Builder, x: Value, kernel: list[int], strides: list[int], pads: list[int], *settings: Any) -> Value:
    ceil_mode, counts_pads, divisor = settings
    require(divisor is None and x.dtype.is_floating_point, "it has a divisor of its own, or integers")
    return mean_pool(x, Window(2, kernel, strides, pads, [1]), ceil_mode, counts_pads)


@rule("avg_pool2d_backward")
def average_pool_backward(g: Builder, grad: Value, x: Value, kernel: list[int], *settings: Any) -> Any:
    strides, pads, _, counts_pads, divisor = settings
    require(divisor is None, "it has a divisor of its own")
    return mean_pool_backward(grad, x, Window(2, kernel, strides, pads, [1]), counts_pads)


def even_window(sizes: Shape, positions: Shape) -> Window:
    pairs = list(zip(sizes[-2:], positions[-2:], strict=True))
    require(all(n % m == 0 for n, m in pairs), "its windows differ in size")
    return Window(2, [divided(n, m) for n, m in pairs], [], [0], [1])


rule("_adaptive_avg_pool2d")(lambda g, x, _: mean_pool(x, even_window(x.shape, g.shape), False, True))
rule("_adaptive_avg_pool2d_backward")(
    lambda g, grad, x: mean_pool_backward(grad, x, even_window(x.shape, grad.shape), True)
)

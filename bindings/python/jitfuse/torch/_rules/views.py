"""Ops that only move elements, and those that make a tensor from nothing."""

from itertools import accumulate
from typing import Any

import torch
from sympy import sympify
from torch.utils._sympy.functions import Max, Min

from .._builder import Builder, Size, Value, is_symbolic, plain, require, shape_of
from .table import rule

rule("alias detach", is_free=True)(lambda g, x: x)
rule("expand", is_free=True)(lambda g, x, *_: x.broadcast(*g.shape))
rule("permute", is_free=True)(lambda g, x, dims: x.permute(*map(x.axis, dims)) if dims else x)
rule("t", is_free=True)(lambda g, x: x.op("permute_dims"))


@rule("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims", is_free=True)
def reshape(g: Builder, x: Value, *_: Any) -> Value:
    return x.reshape(*g.shape)


@rule("as_strided", is_free=True)
def restride(g: Builder, x: Value, _: Any, strides: list[Size], offset: Size) -> Value:
    """Pooling a channels-last image to one pixel ends with a change to the strides of axes of size 1."""
    before = map(plain, g.node.args[0].meta["val"].stride())
    is_same = g.shape == x.shape and all(n == 1 or a == b for n, a, b in zip(x.shape, before, strides, strict=True))
    require(is_same and offset is None, "it depends on the layout")
    return x


@rule("transpose.int", is_free=True)
def transpose(g: Builder, x: Value, a: int, b: int) -> Value:
    swaps = {x.axis(a): x.axis(b), x.axis(b): x.axis(a)}
    return x.permute(*[swaps.get(axis, axis) for axis in range(len(x.shape))])


@rule("slice.Tensor", is_free=True)
def slice_(g: Builder, x: Value, dim: int, start: Size, end: Size, step: Size) -> Value:
    return x.slice(dim, 0 if start is None else start, x.shape[dim] if end is None else end, step)


@rule("select.int", is_free=True)
def select(g: Builder, x: Value, dim: int, index: Size) -> Value:
    start = from_start(index, x.shape[dim])
    return x.slice(dim, start, start + 1).reshape(*g.shape)


@rule("split.Tensor unsafe_split.Tensor split_with_sizes unsafe_split_with_sizes", is_free=True)
def split(g: Builder, x: Value, _: Any, dim: int) -> list[Value]:
    ends = list(accumulate(shape_of(part)[dim] for part in g.results))
    return [x.slice(dim, start, end) for start, end in zip([0, *ends], ends, strict=False)]


@rule("unbind.int", is_free=True)
def unbind(g: Builder, x: Value, dim: int) -> list[Value]:
    shape = g.shape
    return [x.slice(dim, index, index + 1).reshape(*shape) for index in range(len(g.results))]


def from_start(index: Size, size: Size) -> Size:
    if is_symbolic(index):
        require(index.is_nonnegative or index.is_negative, "the sign of its index may change between calls")
    return index + size if index < 0 else index


# ---- Copies

rule("cat")(lambda g, parts, dim: g.op("concat", *[x.to(g.dtype) for x in parts], axis=dim))
rule("stack")(lambda g, parts, dim: g.op("stack", *[x.to(g.dtype) for x in parts], axis=dim))
rule("flip")(lambda g, x, dims: x.op("flip", axis=[*map(x.axis, dims)]) if dims else x)
rule("repeat")(lambda g, x, repeats: x.op("tile", repetitions=repeats))
rule("tril")(lambda g, x, k: x.op("tril", k=k))
rule("triu")(lambda g, x, k: x.op("triu", k=k))


@rule("roll")
def roll(g: Builder, x: Value, shifts: list[Size], dims: list[int]) -> Value:
    return x.op("roll", shift=shifts, axis=[*map(x.axis, dims)] or None)


def pad(mode: str, x: Value, widths: list[Size], *value: Any) -> Value:
    require(mode == "constant" or all(sympify(n).is_nonnegative for n in widths), "it crops")
    axes = [len(x.shape) - 1 - i for i in range(len(widths) // 2)]
    return x.op("pad", *value, pads=[*widths[::2], *widths[1::2]], axes=axes, mode=mode) if axes else x


rule("constant_pad_nd")(lambda g, x, widths, value: pad("constant", x, widths, value))
rule("reflection_pad1d reflection_pad2d reflection_pad3d")(lambda g, x, widths: pad("reflect", x, widths))
rule("replication_pad1d replication_pad2d replication_pad3d")(lambda g, x, widths: pad("edge", x, widths))


def replaced(x: Value, part: Value, dim: int, start: Size) -> Value:
    """x with `part` written from `start` on. A slice of an input that is then written back stays in place."""
    g, end = x.builder, start + part.shape[dim]
    if g.node.args[0].op == "placeholder":
        return g.op("update_slice", x, part.to(x.dtype), g.value(start, torch.int64), axes=[x.axis(dim)])
    return g.op("concat", x.slice(dim, 0, start), part.to(x.dtype), x.slice(dim, end, x.shape[dim]), axis=dim)


def slice_start(start: Size, step: Size, size: Size) -> Size:
    require(step == 1, "its step is not 1")
    start = from_start(0 if start is None else start, size)
    return plain(Min(Max(sympify(start), sympify(0)), sympify(size)))


def zero_padded(part: Value, dim: int, start: Size, size: Size) -> Value:
    return part.op("pad", pads=[start, size - start - part.shape[dim]], axes=[dim])


def with_axis(x: Value, axis: int) -> Value:
    return x.reshape(*x.shape[:axis], 1, *x.shape[axis:])


@rule("slice_scatter")
def slice_scatter(g: Builder, x: Value, part: Value, dim: int, start: Size, _: Size, step: Size) -> Value:
    return replaced(x, part, dim, slice_start(start, step, x.shape[dim]))


@rule("select_scatter")
def select_scatter(g: Builder, x: Value, part: Value, dim: int, index: Size) -> Value:
    return replaced(x, with_axis(part, x.axis(dim)), dim, from_start(index, x.shape[dim]))


@rule("slice_backward")
def slice_backward(g: Builder, grad: Value, sizes: list[Size], dim: int, start: Size, _: Size, step: Size) -> Value:
    return zero_padded(grad, dim, slice_start(start, step, sizes[dim]), sizes[dim])


@rule("select_backward")
def select_backward(g: Builder, grad: Value, sizes: list[Size], dim: int, index: Size) -> Value:
    return zero_padded(with_axis(grad, dim % len(sizes)), dim, from_start(index, sizes[dim]), sizes[dim])


# ---- Tensors from nothing. What is empty is filled with zeros.


def filled(g: Builder, number: Any) -> Value:
    return g.full(g.shape, number, g.dtype)


ZEROS = "zeros zeros_like new_zeros zero empty.memory_format empty_strided empty_like new_empty new_empty_strided"
rule(ZEROS, is_free=True)(lambda g, *_: filled(g, 0))
rule("ones ones_like new_ones", is_free=True)(lambda g, *_: filled(g, 1))
rule("scalar_tensor", is_free=True)(lambda g, number, *_: filled(g, number))
rule("full full_like fill.Scalar", is_free=True)(lambda g, _, number, *__: filled(g, number))
rule("new_full", is_free=True)(lambda g, _, __, number, *___: filled(g, number))
rule("fill.Tensor")(lambda g, _, number: filled(g, number))


def arange(g: Builder, start: Any, step: Any) -> Any:
    return g.iota(g.shape[0]).to(torch.float64 if g.dtype.is_floating_point else torch.int64) * step + start


rule("arange", is_free=True)(lambda g, *_: arange(g, 0, 1))
rule("arange.start", is_free=True)(lambda g, start, *_: arange(g, start, 1))
rule("arange.start_step", is_free=True)(lambda g, start, _, step, *__: arange(g, start, step))

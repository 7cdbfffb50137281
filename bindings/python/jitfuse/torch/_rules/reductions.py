"""Reductions and scans."""

from functools import partial
from typing import Any

import torch

from .._builder import Builder, Value, is_symbolic, product, require
from .table import rule

Dims = list[int] | int | None


def axes_of(x: Value, dims: Dims) -> list[int]:
    """No dims at all, or an empty list, mean every axis."""
    dims = [dims] if isinstance(dims, int) else dims
    return [*map(x.axis, dims)] if dims and x.shape else [*range(len(x.shape))]


def reduced(op: str, g: Builder, x: Value, dims: Dims = None, *_: Any, **attrs: Any) -> Value:
    x = x if x.shape else x.reshape(1)
    return x.op(op, axis=axes_of(x, dims), **attrs).reshape(*g.shape)


def accumulated(op: str, g: Builder, x: Value, dims: Dims = None, *_: Any, **attrs: Any) -> Value:
    return reduced(
        op, g, x.to(g.dtype).widened() if g.dtype != torch.bool else x.to(g.dtype).to(torch.float32), dims, **attrs
    )


for op in "sum", "mean", "prod":
    rule(op)(lambda g, x, _, op=op: accumulated(op, g, x))
rule("sum.dim_IntList")(partial(accumulated, "sum"))
rule("mean.dim")(partial(accumulated, "mean"))
rule("prod.dim_int")(partial(accumulated, "prod"))
rule("logsumexp")(partial(accumulated, "logsumexp"))
rule("amax max")(partial(reduced, "max"))
rule("amin min")(partial(reduced, "min"))
rule("any any.dim")(partial(reduced, "any"))
rule("all all.dim")(partial(reduced, "all"))
rule("linalg_vector_norm")(lambda g, x, ord, dims, *_: accumulated("vector_norm", g, x, dims, ord=as_float(ord)))


def as_float(number: Any) -> float:
    require(not is_symbolic(number), "one of its settings changes between calls")
    return float(number)


def position(op: str, g: Builder, x: Value, dim: int | None, *_: Any) -> Value:
    return x.op(op, axis=None if dim is None or not x.shape else [dim]).reshape(*g.shape)


for op in "max", "min":
    rule(f"arg{op}")(partial(position, f"arg{op}"))
    rule(f"{op}.dim")(lambda g, x, dim, _, op=op: (reduced(op, g, x, dim), position(f"arg{op}", g, x, dim)))


def moments(x: Value, axes: Any) -> tuple[Value, Value]:
    """The deviations' own mean mends the first one's rounding, so a constant row has no variance, as in PyTorch."""
    rough = x.mean(*axes)
    deviation = x - rough
    error = deviation.mean(*axes)
    return rough + error, ((deviation * deviation).mean(*axes) - error * error).op("maximum", 0)


@rule("var.correction")
def variance(g: Builder, x: Value, dims: Dims, correction: Any, _: bool) -> Value:
    axes, x = axes_of(x, dims), x.widened()
    require(axes, "it names an axis of a tensor that has none")
    count = g.value(product([x.shape[axis] for axis in axes]), x.dtype)
    freedom = (count - (1 if correction is None else correction)).op("maximum", 0)
    return (moments(x, axes)[1] * (count / freedom)).reshape(*g.shape)


rule("std.correction")(lambda g, *args: variance(g, *args).op("sqrt"))
rule("var_mean.correction")(lambda g, x, dims, *rest: (variance(g, x, dims, *rest), accumulated("mean", g, x, dims)))


@rule("cumsum")
def cumulative_sum(g: Builder, x: Value, dim: int, _: Any) -> Value:
    """PyTorch keeps the running total of f32 in f64."""
    total = x.to(g.dtype).to(torch.float64 if g.dtype == torch.float32 else g.dtype).widened()
    return total.op("cumulative_sum", axis=x.axis(dim))

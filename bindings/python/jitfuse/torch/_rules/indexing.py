"""Ops that read or write at indices given by tensors. A kernel checks each index, and fails if one is out of range."""

from functools import reduce
from typing import Any

import torch

from .._builder import Builder, Shape, Size, Value, product, require
from .table import rule

NO_REDUCTION, MEAN = 0, 1  # of a loss


def unsigned(indices: Value, size: Size) -> Value:
    """For ops that refuse negative indices. Ours would count those from the end, so they are moved out of range."""
    wide = indices.to(torch.int64)
    return (wide < 0).where(size, wide).with_shape(indices.shape)


rule("embedding")(lambda g, table, indices, *_: table.op("take", unsigned(indices, table.shape[0]), axis=0))


@rule("index_select")
def index_select(g: Builder, x: Value, dim: int, indices: Value) -> Value:
    axis = x.axis(dim)
    return x.op("take", unsigned(indices, x.shape[axis]), axis=axis).reshape(*g.shape)


@rule("gather")
def gather(g: Builder, x: Value, dim: int, indices: Value, _: bool) -> Value:
    axis = x.axis(dim)
    return x.op("gather_elements", unsigned(indices, x.shape[axis]), axis=axis)


@rule("embedding_dense_backward")
def embedding_backward(g: Builder, grad: Value, indices: Value, rows: Size, padding: Size, scales: bool) -> Value:
    require(not scales, "it scales by frequency")
    count = product(indices.shape)
    indices, grad = indices.to(torch.int64).reshape(count, 1), grad.widened().reshape(count, g.shape[1])
    if padding != -1:
        grad = indices.op("equal", padding).where(0, grad)
    return g.op("scatter_nd", g.full(g.shape, 0, grad.dtype), indices, grad, reduction="add")


# ---- x[indices]. The indexed axes go first, and the axes of the indices then return to their place.


class Selection:
    def __init__(self, x: Value, indices: list[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        require(all(index.dtype in (torch.int32, torch.int64) for index in given.values()), "it is indexed by a mask")
        axes = [*given]
        self.indices = [index.to(torch.int64) for index in given.values()]
        self.shape: Shape = reduce(broadcast_shape, [index.shape for index in self.indices])
        self.order = axes + [axis for axis in range(len(x.shape)) if axis not in given]
        self.rest = [x.shape[axis] for axis in self.order[len(axes) :]]
        rank, place = len(self.shape), axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.result_order = [*range(rank, rank + place), *range(rank), *range(rank + place, rank + len(self.rest))]


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    return tuple(n if m == 1 else m for m, n in zip(a, b, strict=True))


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@rule("index.Tensor _unsafe_index.Tensor")
def index(g: Builder, x: Value, indices: list[Value | None]) -> Value:
    at = Selection(x, indices)
    count, rank = len(at.indices), len(at.shape)
    sizes = [x.shape[axis] for axis in at.order]
    source = x.permute(*at.order).reshape(*sizes[:count], *[1] * rank, *at.rest)
    spread = [i.reshape(*[1] * (count + rank - len(i.shape)), *i.shape, *[1] * len(at.rest)) for i in at.indices]
    return source.op("gather", *spread, axes=[*range(count)]).reshape(*at.shape, *at.rest).permute(*at.result_order)


@rule("index_put _unsafe_index_put")
def index_put(g: Builder, x: Value, indices: list[Value | None], values: Value, accumulates: bool) -> Value:
    if len(indices) == 1 and indices[0] and indices[0].dtype == torch.bool and not values.shape:
        mask = indices[0].reshape(*indices[0].shape, *[1] * (len(x.shape) - len(indices[0].shape)))
        return mask.where(
            x.widened() + values.to(x.dtype).widened() if accumulates else values.to(x.dtype).widened(), x.widened()
        )
    at = Selection(x, indices)
    require(x.dtype != torch.bool or not accumulates, "it adds bools")
    shape = [*at.shape, *at.rest]
    values = values.reshape(*values.shape[max(len(values.shape) - len(shape), 0) :]).to(x.dtype)
    updates = values.broadcast(*[shape[axis] for axis in at.result_order]).permute(*inverse(at.result_order))
    places = g.op("stack", *[index.broadcast(*at.shape) for index in at.indices], axis=-1)
    result = g.op("scatter_nd", x.permute(*at.order), places, updates, reduction="add" if accumulates else "none")
    return result.permute(*inverse(at.order))


# ---- The negative log likelihood, for classes along axis 1, or along the only axis


def weighted_targets(x: Value, target: Value, weight: Value | None, ignored: Size) -> tuple[Value, Value, Value]:
    """The classes, whether each counts, and their weights, all with an axis of size 1 for the classes."""
    g, axis = x.builder, min(len(x.shape) - 1, 1)
    target = target.to(torch.int64).reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    counts = target.op("not_equal", ignored)
    classes = unsigned(counts.where(target, 0).with_shape(target.shape), x.shape[axis])
    weights = weight.widened().op("take", classes, axis=0) if weight else g.value(1, x.widened().dtype)
    return classes, counts, counts.where(weights, 0)


@rule("nll_loss_forward nll_loss2d_forward")
def nll_loss(g: Builder, x: Value, target: Value, weight: Value | None, reduction: int, ignored: Size) -> Any:
    classes, counts, weights = weighted_targets(x, target, weight, ignored)
    picked = x.widened().op("take_along_axis", classes, axis=min(len(x.shape) - 1, 1))
    losses, total = counts.where(-picked * weights, 0), weights.op("sum")
    if reduction == NO_REDUCTION:
        return losses.reshape(*g.shape), total if len(x.shape) == 1 else g.value(0, x.dtype)
    return losses.op("sum") / total if reduction == MEAN else losses.op("sum"), total


@rule("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    g: Builder, grad: Value, x: Value, target: Value, weight: Value | None, reduction: int, ignored: Size, total: Value
) -> Value:
    classes, counts, weights = weighted_targets(x, target, weight, ignored)
    grad = grad.widened().reshape(*classes.shape) if reduction == NO_REDUCTION else grad.widened()
    grad = counts.where(-weights * (grad / total.widened() if reduction == MEAN else grad), 0)
    axis = min(len(x.shape) - 1, 1)
    return g.iota(x.shape[axis], len(x.shape) - 1 - axis).op("equal", classes).where(grad, 0)

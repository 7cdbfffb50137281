"""What PyTorch does to a graph before we lower it: which ops it decomposes, and what it saves for backward."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from ._builder import plain, product, shape_of
from ._lowering import is_empty, is_plain, tensors_in
from ._rules import RULES

aten = torch.ops.aten
CHANNELS_LAST = "jitfuse_channels_last"  # a key of node.meta: a contiguous image that may be saved in that order

# Ops that PyTorch can spell in those that we have rules for, with eager mode's errors. Any other op stays whole, since
# PyTorch's own kernel is faster than its parts would be there.
_DECOMPOSED = """
    _fused_rms_norm _fused_rms_norm_backward _native_batch_norm_legit _prelu_kernel _prelu_kernel_backward
    _weight_norm_interface addr aminmax binary_cross_entropy_backward binary_cross_entropy_with_logits celu
    channel_shuffle count_nonzero deg2rad elu_backward eye frac glu glu_backward hardshrink hardsigmoid_backward
    hardswish_backward heaviside huber_loss huber_loss_backward isneginf isposinf linalg_cross log_sigmoid_backward
    log_sigmoid_forward logit mish_backward mse_loss mse_loss_backward nan_to_num nansum native_dropout_backward
    native_group_norm_backward norm pixel_shuffle pixel_unshuffle rad2deg sinc smooth_l1_loss smooth_l1_loss_backward
    soft_margin_loss soft_margin_loss_backward softplus_backward softshrink std_mean threshold xlogy
"""


def _dropout(x: torch.Tensor, p: float, is_training: bool | None) -> Any:
    """PyTorch draws the mask, in memory order, so a seed gives eager mode's. Applying it can then be fused."""
    if is_training is False or not 0 < p < 1 or x.device.type != "cpu":
        return NotImplemented
    order = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(x)[0]
    mask = aten.bernoulli.p(torch.empty([x.shape[axis] for axis in order], dtype=torch.bool, device=x.device), 1 - p)
    mask = mask.permute([order.index(axis) for axis in range(x.dim())])
    return x * mask * (1 / (1 - p)), mask


# The optimizers' ops on lists of tensors, as the op that each applies.
_FOR_EACH = {
    **{
        name: getattr(torch, name) for name in ("abs", "add", "div", "lerp", "mul", "neg", "pow", "sign", "sqrt", "sub")
    },
    "addcdiv": lambda x, y, z, value=1: torch.addcdiv(x, y, z, value=value),
    "addcmul": lambda x, y, z, value=1: torch.addcmul(x, y, z, value=value),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "reciprocal": torch.reciprocal,
}


def _for_each(function: Callable[..., torch.Tensor], *arguments: Any, **keywords: Any) -> Any:
    lists = [x for x in arguments if isinstance(x, list | tuple)]
    if any(x.device.type != "cpu" for x in lists[0]) or (len(arguments) == 4 and torch.is_tensor(arguments[3])):
        return NotImplemented  # the fourth argument of addcmul would be a list of numbers in a tensor
    columns = [x if isinstance(x, list | tuple) else [x] * len(lists[0]) for x in arguments]
    return [function(*row, **keywords) for row in zip(*columns, strict=True)]


@cache
def decompositions() -> dict[Any, Any]:
    table = get_decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])
    for name, function in _FOR_EACH.items():
        packet = getattr(aten, f"_foreach_{name}")
        table |= {getattr(packet, x): partial(_for_each, function) for x in packet.overloads() if "out" not in x}
    return {op: function for op, function in table.items() if op not in RULES} | {aten.native_dropout.default: _dropout}


def is_row_major(image: torch.Tensor) -> bool:
    shape = shape_of(image)
    return all(plain(image.stride(axis)) == product(shape[axis + 1 :]) for axis in range(len(shape)))


def split_joint_graph(joint: GraphModule, *arguments: Any, **keywords: Any) -> tuple[GraphModule, GraphModule]:
    """Into forward and backward. Images that only backward will see are marked to be saved as we compute them."""
    forward, backward = min_cut_rematerialization_partition(joint, *arguments, **keywords)
    images: set[Node] = set()
    for node in forward.graph.nodes:
        example = node.meta.get("val")
        follows = node.target is aten.convolution.default or any(x in images for x in node.all_input_nodes)
        if follows and any(x.dim() == 4 for x in tensors_in(example)):
            images.add(node)
    results = forward.graph.output_node().args[0]
    visible, inputs = results[: keywords["num_fwd_outputs"]], backward.graph.find_nodes(op="placeholder")
    saved = {x.name: x for x in results if x in images and x not in visible}
    for node in inputs:
        if node.name in saved and all(map(is_plain, tensors_in(node.meta["val"]))) and node.meta["val"].dim() == 4:
            node.meta[CHANNELS_LAST] = saved[node.name].meta[CHANNELS_LAST] = is_row_major(node.meta["val"])
    return forward, backward


def drop_empty_parts(graph: Graph) -> None:
    """A cache often starts as an empty tensor, which `cat` takes at any rank."""
    for node in graph.find_nodes(op="call_function", target=aten.cat.default):
        parts = [x for x in node.args[0] if not any(map(is_empty, tensors_in(x.meta.get("val"))))]
        if any(x.dtype == node.meta["val"].dtype for part in parts for x in tensors_in(part.meta.get("val"))):
            dropped = {*node.args[0]} - {*parts}
            node.update_arg(0, parts)
            for part in dropped:
                if not part.users and not part.is_impure():
                    graph.erase_node(part)

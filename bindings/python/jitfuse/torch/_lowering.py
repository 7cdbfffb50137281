"""Applies the rules to nodes of an ATen graph."""

import operator
from typing import Any

import torch
from torch.fx import Node

from .. import _native
from ._builder import DTYPE_NAMES, Builder, UnsupportedError, Value, plain, require, shape_of
from ._rules import RULES


def tensors_in(example: Any) -> list[torch.Tensor]:
    return [x for x in (example if isinstance(example, tuple | list) else [example]) if isinstance(x, torch.Tensor)]


def is_empty(tensor: torch.Tensor) -> bool:
    return 0 in shape_of(tensor)


def is_write(node: Node) -> bool:
    """Whether it writes an input, which AOTAutograd leaves for the end of the graph."""
    return node.target is torch.ops.aten.copy_.default


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a kernel can read it: strided, on the CPU, and of a dtype and rank that we have."""
    return _flaw(tensor) is None


def _flaw(tensor: torch.Tensor) -> str | None:
    if tensor.device.type != "cpu":
        return f"a tensor is on {tensor.device}"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
        return "a tensor is not a plain array in memory"
    if tensor.dtype not in DTYPE_NAMES:
        return f"a tensor is {tensor.dtype}"
    return f"a tensor has over {_native.MAX_RANK} axes" if tensor.dim() > _native.MAX_RANK else None


class Lowering:
    """Builds one graph. A node that is used but was never added becomes an input."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.values: dict[Node, Any] = {}

    def add(self, node: Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        schema = node.target._schema.arguments
        arguments = [*node.args, *[node.kwargs.get(item.name, item.default_value) for item in schema[len(node.args) :]]]
        self.builder.node = node
        results = RULES[node.target](self.builder, *map(self._argument, arguments))
        examples = node.meta["val"]
        if isinstance(examples, torch.Tensor):
            self.values[node] = _like(results, examples)
        else:
            self.values[node] = [_like(*pair) for pair in zip(results, examples, strict=True)]

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, tuple | list):
            return [*map(self._argument, argument)]
        if not isinstance(argument, Node):
            return plain(argument)
        example = argument.meta["val"]
        if not isinstance(example, torch.Tensor):
            return plain(example)
        if argument not in self.values:
            self.values[argument] = self.builder.input(argument, example.dtype, shape_of(example))
        return self.values[argument]


def _like(value: Value | None, example: torch.Tensor | None) -> Value | None:
    return None if value is None or example is None else value.to(example.dtype).with_shape(shape_of(example))


def refusal(node: Node) -> str | None:
    """Why the node must run in PyTorch, if it must. Its rule is tried on a graph that is then thrown away."""
    if node.target not in RULES:
        return "there is no rule for it"
    try:
        require(all("val" in x.meta for x in (node, *node.all_input_nodes)), "PyTorch did not infer its types")
        results = tensors_in(node.meta["val"])
        for tensor in results + [x for source in node.all_input_nodes for x in tensors_in(source.meta["val"])]:
            flaw = _flaw(tensor)
            require(flaw is None, str(flaw))
        operands = [x for source in node.all_input_nodes[:2] for x in tensors_in(source.meta["val"])]
        require(results and not any(map(is_empty, results[:1] + operands)), "a tensor is empty")
        Lowering().add(node)
    except UnsupportedError as error:
        return str(error)
    except Exception as error:  # the graph builder's refusal, or a case that the rule did not foresee
        return f"it could not be compiled: {error}"
    return None

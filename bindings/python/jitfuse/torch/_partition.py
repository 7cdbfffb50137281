"""Cuts an ATen graph into regions, and writes the FX graph that calls those and PyTorch's own ops in turn.

Nodes are taken in order, and each that we can lower joins the open region. Any other runs in PyTorch: before the open
region if it needs nothing from it, and otherwise after closing it. So PyTorch's ops keep their order, random ones too.

Free nodes (views, and tensors of one number) belong to no region. Each region that reads one makes it again, and
PyTorch makes those that it needs. So only a view's base is ever stored, with the strides that eager mode gives it, and
a result shares memory with exactly the tensors that it would in eager mode.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch._C._dynamo.guards import _empty_strided_cpu
from torch.fx import Graph, GraphModule, Node

from .._calls.compiled import Options
from ._builder import is_symbolic, plain, product, shape_of
from ._lowering import is_empty, is_write, refusal, tensors_in
from ._prepare import CHANNELS_LAST
from ._region import Region
from ._rules import FREE
from ._sizes import as_function

_NUMBERS = torch.SymInt, torch.SymFloat, torch.SymBool


def _symbols_in(example: Any) -> set[Any]:
    numbers = [n for x in tensors_in(example) if x.layout == torch.strided for n in (*x.shape, *x.stride())]
    return {s for n in map(plain, numbers or [example]) if is_symbolic(n) for s in n.free_symbols}


class Partition:
    """`module` computes what the given graph does. `steps` has its regions, and each op of PyTorch with the reason.

    With a `reason`, every op is left to PyTorch.
    """

    def __init__(self, module: GraphModule, options: Options, frozen: set[Node], reason: str | None = None) -> None:
        self.steps: list[Region | tuple[str, str]] = []
        self._options, self._frozen, self._reason = options, frozen, reason
        self._graph = Graph()
        self._order = {node: index for index, node in enumerate(module.graph.nodes)}
        self._emitted: dict[Node, Node] = {}
        self._symbols: dict[Any, Callable[[], Node]] = {}  # how to get each in the new graph
        self._numbers: dict[Any, Any] = {}
        self._open: dict[Node, None] = {}  # in order
        self._free: set[Node] = set()
        self._waiting: set[Node] = set()  # the free nodes that read the open region
        for node in module.graph.nodes:
            self._place(node)
        self.module = GraphModule(module, self._graph)

    def _place(self, node: Node) -> None:
        if node.op != "call_function":
            return self._emit_now(node, closes=node.op == "output")
        example = node.meta.get("val")
        is_known = _symbols_in(example) <= self._symbols.keys()
        if self._is_known_number(node):
            return None  # it is computed where it is needed
        if node.target is operator.getitem:
            if node.args[0] in self._emitted and node.args[0] not in self._free:
                return self._emit_now(node)
            if node.args[0] not in self._free:
                return None  # it joined a region with its op
            is_free = True
        elif reason := self._reason or refusal(node) or self._storage_refusal(node, is_known):
            if tensors_in(example) or any(tensors_in(x.meta.get("val")) for x in node.all_input_nodes):
                self._emit_now(node, closes=_writes(node))
                return self.steps.append((str(node.target), reason))
            return self._emit_now(node)
        else:
            is_free = node.target in FREE
        if not is_free:
            self._open |= dict.fromkeys([node, *[x for x in node.users if x.target is operator.getitem]])
            return None
        self._free.add(node)
        if self._reads_open(node):
            self._waiting.add(node)
        return None

    def _storage_refusal(self, node: Node, is_known: bool) -> str | None:
        symbols = {s for x in node.all_input_nodes for s in _symbols_in(x.meta["val"])}
        if not is_known or not symbols <= self._symbols.keys():
            return "a size is not known before it runs"
        if node.target in FREE:
            return None
        if is_write(node):
            return None if node.args[0].op == "placeholder" else "it writes a view"
        has_offset = any(plain(x.storage_offset()) != 0 for x in tensors_in(node.meta["val"]))
        return "its result is part of a larger tensor" if has_offset else None

    def _reads_open(self, node: Node) -> bool:
        return any(x in self._open or x in self._waiting for x in node.all_input_nodes if not _is_number(x))

    # ---- PyTorch's side

    def _emit_now(self, node: Node, closes: bool = False) -> None:
        if closes or self._reads_open(node):
            self._close()
        self._learn_symbols(node.meta.get("val"), self._emit(node))

    def _emit(self, node: Node) -> Node:
        for free in self._free_ancestors(node.all_input_nodes, lambda x: x not in self._emitted):
            self._emitted[free] = self._graph.node_copy(free, self._eager_argument)
        self._emitted[node] = self._graph.node_copy(node, self._eager_argument)
        return self._emitted[node]

    def _eager_argument(self, source: Node) -> Any:
        """PyTorch's ops were traced for eager mode's strides, which a saved image may not have."""
        if source.op == "placeholder" and source.meta.get(CHANNELS_LAST):
            return self._graph.call_method("contiguous", (self._emitted[source],))
        return self._argument(source)

    def _argument(self, source: Any) -> Any:
        """What stands in the new graph for a node, a number or an expression."""
        if isinstance(source, Node):
            return self._emitted[source] if source in self._emitted else self._argument(plain(source.meta["val"]))
        if not is_symbolic(source):
            return source
        if source not in self._numbers:
            if source in self._symbols:
                self._numbers[source] = self._symbols[source]()
            else:
                function, symbols = as_function(source)
                self._numbers[source] = self._graph.call_function(function, (*map(self._argument, symbols),))
        return self._numbers[source]

    def _learn_symbols(self, example: Any, node: Node) -> None:
        def learn(number: Any, getter: Callable[[], Node]) -> None:
            if is_symbolic(number) and number.is_Symbol:
                self._symbols.setdefault(number, getter)

        if isinstance(example, _NUMBERS):
            learn(plain(example), lambda: node)
        elif isinstance(example, torch.Tensor) and example.layout == torch.strided:
            for method in "size", "stride":
                for axis, number in enumerate(getattr(example, method)()):
                    learn(plain(number), partial(self._graph.call_method, method, (node, axis)))

    # ---- Our side

    def _free_ancestors(self, nodes: Iterable[Node], is_wanted: Callable[[Node], bool]) -> list[Node]:
        found: set[Node] = set()
        stack = list(nodes)
        while stack:
            node = stack.pop()
            if node in self._free and node not in found and is_wanted(node):
                found.add(node)
                stack += node.all_input_nodes
        return sorted(found, key=self._order.__getitem__)

    def _later_users(self, node: Node) -> list[Node]:
        """Those that are outside the open region, and read the node's elements, directly or through free nodes."""
        found, stack = [], list(node.users)
        while stack:
            user = stack.pop()
            if user in self._waiting:
                stack += user.users
            elif user not in self._open and not self._is_known_number(user):
                found.append(user)
        return found

    def _is_known_number(self, node: Node) -> bool:
        return _is_number(node) and _symbols_in(node.meta["val"]) <= self._symbols.keys()

    def _close(self) -> None:
        needed = [x for x in self._open if is_write(x) or self._later_users(x)]
        for node in needed:
            self._emitted[node] = self._storage_for(node)
        outputs = [x for x in needed if isinstance(x.meta["val"], torch.Tensor) and not is_empty(x.meta["val"])]
        if outputs:
            free = self._free_ancestors([x for node in self._open for x in node.all_input_nodes], lambda _: True)
            nodes = sorted([*free, *self._open], key=self._order.__getitem__)
            region = Region(nodes, outputs, self._options, self._frozen)
            self._graph.call_function(region, (*map(self._argument, [*region.sources, *outputs]),))
            self.steps.append(region)
        self._open, self._waiting = {}, set()

    def _storage_for(self, node: Node) -> Any:
        if is_write(node):
            return self._emitted[node.args[0]]
        example = node.meta["val"]
        if not isinstance(example, torch.Tensor):
            return None
        shape, steps = shape_of(example), tuple(map(plain, example.stride()))
        if node.meta.get(CHANNELS_LAST) and [x.op for x in self._later_users(node)] == ["output"]:
            steps = product(shape[1:]), 1, shape[3] * shape[1], shape[1]
        sizes, strides = tuple(map(self._argument, shape)), tuple(map(self._argument, steps))
        return self._graph.call_function(_empty_strided_cpu, (sizes, strides, example.dtype))


def _is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), _NUMBERS)


def _writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable

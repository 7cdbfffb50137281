"""What a trace has recorded, and how that becomes a graph.

Nothing goes into a graph while the function runs, since only afterwards is it known which ops form the body of a loop,
and which of that loop's values anything needs. The tape is a list of nodes, in which operands come before their users.
A body is a stretch of it. Whatever the body takes from before that stretch becomes an operand of its `loop` or `if`.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from .. import _native
from .._calls.arrays import DType

Emit: TypeAlias = Callable[["_native.Graph", list[int]], int]  # adds an op to a graph, given its operands there


class Carried(NamedTuple):
    """Three nodes: a value before a loop, at the start of a turn, and at the end of one."""

    initial: int
    placeholder: int
    following: int


@dataclass(frozen=True)
class Loop:
    first: int  # the body's first node
    count: int
    index: int
    carried: tuple[Carried, ...]
    is_conditional: bool = False  # whether it also ends once its first carried value is false


@dataclass(frozen=True)
class Branches:
    first: int
    condition: int
    results: tuple[tuple[int, ...], tuple[int, ...]]  # if it holds, and if not


class Node(NamedTuple):
    """What it does is an op, control flow, the number of one of its operand's results, or None to be that operand."""

    does: Emit | Loop | Branches | int | None
    operands: tuple[int, ...]
    dtype: DType
    rank: int


class Escaped(Exception):
    """A value from inside a body is needed outside it. The argument is that body's parameter."""


class _Plan(NamedTuple):
    """What a graph needs of the tape."""

    nodes: list[int]  # in order
    outer: list[int]  # those from before its stretch
    results: dict[int, list[int]]  # of each node with several, which are needed
    bodies: dict[int, list["_Plan"]]

    def all_bodies(self) -> Iterator[tuple[int, "_Plan"]]:
        for number, bodies in self.bodies.items():
            for body in bodies:
                yield number, body
                yield from body.all_bodies()

    def all_nodes(self) -> set[int]:
        return set(self.nodes).union(*(body.nodes for _, body in self.all_bodies()))


class Tape(list[Node]):
    def make_parameter(self, node: int) -> None:
        """From now on, only a graph that takes it as an input has its value."""
        self[node] = self[node]._replace(does=None, operands=())

    def plan(self, outputs: Iterable[int], first: int = 0) -> _Plan:
        """Goes backwards, so that it comes to a loop when it knows which of its results are needed."""
        plan, seen = _Plan([], [], {}, {}), set(outputs)
        pending = sorted(-number for number in seen)
        while pending:
            number = -heapq.heappop(pending)
            does, operands, _, rank = self[number]
            is_literal = callable(does) and not operands and rank == 0
            if number < first and not is_literal:
                plan.outer.append(number)
                continue
            plan.nodes.append(number)
            if isinstance(does, int):
                plan.results.setdefault(operands[0], []).append(does)
            elif isinstance(does, Loop):
                operands = self._plan_loop(plan, number, does)
            elif isinstance(does, Branches):
                bodies = [self.plan([side[i] for i in plan.results[number]], does.first) for side in does.results]
                plan.bodies[number], operands = bodies, (does.condition, *_outer(bodies))
            for operand in operands:
                if operand not in seen:
                    seen.add(operand)
                    heapq.heappush(pending, -operand)
        plan.nodes.reverse()
        return plan

    def _plan_loop(self, plan: _Plan, number: int, loop: Loop) -> tuple[int, ...]:
        """A value is carried if it is needed after the loop, or by one that is carried."""
        needed = {*plan.results[number], *[0] * loop.is_conditional}
        while True:
            body = self.plan([loop.carried[i].following for i in needed], loop.first)
            reached = set(body.nodes)
            if (read := {i for i, carried in enumerate(loop.carried) if carried.placeholder in reached}) <= needed:
                break
            needed |= read
        plan.results[number], plan.bodies[number] = sorted(needed), [body]
        return loop.count, *(loop.carried[i].initial for i in sorted(needed)), *body.outer

    def graph(self, inputs: dict[int, str], outputs: list[tuple[str, int]], plan: _Plan) -> "_native.Graph":
        graph = _native.graph_create()
        ids = {i: _native.graph_input(graph, name, self[i].dtype, (-1,) * self[i].rank) for i, name in inputs.items()}
        for number in plan.nodes:
            does, operands, _, _ = self[number]
            if number in inputs:
                continue
            if isinstance(does, Loop | Branches):
                ids[number] = self._add_control(graph, ids, does, plan.results[number], plan.bodies[number])
            elif isinstance(does, int):
                place = plan.results[operands[0]].index(does) if operands[0] in plan.bodies else does
                ids[number] = _native.graph_result(graph, ids[operands[0]], place)
            elif does:
                ids[number] = does(graph, [ids[operand] for operand in operands])
            elif operands:
                ids[number] = ids[operands[0]]
            else:
                raise Escaped(number)
        for name, number in outputs:
            _native.graph_output(graph, name, ids[number])
        return graph

    def body(self, inputs: Iterable[int], outputs: Iterable[int], plan: _Plan) -> "_native.Graph":
        return self.graph({i: f"v{i}" for i in inputs}, [(f"result_{k}", i) for k, i in enumerate(outputs)], plan)

    def _add_control(
        self, graph: "_native.Graph", ids: dict[int, int], does: Loop | Branches, needed: list[int], plans: list[_Plan]
    ) -> int:
        outer = _outer(plans)
        if isinstance(does, Branches):
            then, otherwise = (
                self.body(outer, [side[i] for i in needed], plan)
                for side, plan in zip(does.results, plans, strict=True)
            )
            return _native.graph_if(graph, ids[does.condition], then, otherwise, [ids[i] for i in outer])
        initial, placeholders, following = zip(*(does.carried[i] for i in needed), strict=True)
        body = self.body([does.index, *placeholders, *outer], following, plans[0])
        operands = [ids[i] for i in (*initial, *outer)]
        return _native.graph_loop(graph, ids[does.count], body, operands, does.is_conditional)


def _outer(plans: list[_Plan]) -> list[int]:
    return sorted({number for plan in plans for number in plan.outer})

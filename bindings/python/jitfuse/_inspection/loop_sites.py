"""Where a code object's loops are, and which variables each carries from one iteration to the next."""

import dis
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from types import CodeType, FrameType
from typing import NamedTuple

from .bytecode import end_of_call, instructions

SWEEPING = ("range", "reversed", "enumerate", "zip")

_NEVER_FALL_THROUGH = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_VARARGS", "RERAISE")
_COLLECTING = ("LIST_APPEND", "SET_ADD", "MAP_ADD")  # with an operand above 1, onto a comprehension's hidden result


class LoopSite(NamedTuple):
    code: CodeType
    line: int | None
    span: range  # of offsets; that of a `for` starts with its header
    get_iter: int | None  # of a `for` statement that may be rolled
    callees: frozenset[int] = frozenset()  # the offsets that load range and its kin for calls that only it consumes
    live: frozenset[str] = frozenset()  # the variables that an iteration may read before it assigns to them
    assigned: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"the loop at {self.code.co_filename}:{self.line}"


def _accesses(step: dis.Instruction) -> Iterator[tuple[str, bool]]:
    """Each variable, and whether this assigns to it. From Python 3.13, one instruction may have two."""
    if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
        names = step.argval if isinstance(step.argval, tuple) else [step.argval]
        for i, name in enumerate(names):
            yield name, step.opname.startswith("STORE") and (i == 0 or "LOAD" not in step.opname)


def _live(code: CodeType, steps: list[dis.Instruction], head: int) -> frozenset[str]:
    """A cell counts even if it is not mentioned, since a function that the loop calls may read it."""
    places = {step.offset: i for i, step in enumerate(steps)}

    def place(offset: int) -> int:  # a jump may lead to an EXTENDED_ARG
        return places[offset] if offset in places else place(offset + 2)

    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    target = {name for name, is_store in _accesses(steps[head + 1]) if is_store}
    live = {*code.co_cellvars, *code.co_freevars} - target
    assigned_before: dict[int, frozenset[str]] = {}
    pending = [(head + 1, frozenset[str]())]
    while pending:
        i, assigned = pending.pop()
        if i == head or i == len(steps) or (i in assigned_before and assigned_before[i] <= assigned):
            continue
        step = steps[i]
        assigned = assigned_before[i] = assigned & assigned_before.get(i, assigned)
        if i > head + 1:
            pending += [(place(entry.target), assigned) for entry in handlers if entry.start <= step.offset < entry.end]
        for name, is_store in _accesses(step):
            if is_store:
                assigned |= {name}
            elif name not in assigned:
                live.add(name)
        if step.opcode in dis.hasjrel:
            pending.append((place(step.argval), assigned))
        if not step.opname.startswith(_NEVER_FALL_THROUGH):
            pending.append((i + 1, assigned))
    return frozenset(live)


def _callees(steps: list[dis.Instruction], calls: dict[int, int], end: int) -> Iterator[int]:
    """Of the call that ends here, and of those whose results are its arguments, and so on."""
    if end not in calls:
        return
    yield steps[calls[end]].offset
    arguments = [i for i in range(calls[end] + 1, end) if steps[i].opname not in ("PRECALL", "KW_NAMES") or i < end - 2]
    for inner in (i for i in arguments if i in calls and steps[calls[end]].argval != "range"):
        later = (dis.stack_effect(steps[i].opcode, steps[i].arg, jump=False) for i in arguments if i > inner)
        if all(depth > 0 for depth in accumulate(later)):  # nothing else takes it from the stack
            yield from _callees(steps, calls, inner)


def _for_site(code: CodeType, steps: list[dis.Instruction], calls: dict[int, int], head: int) -> LoopSite:
    step = steps[head]
    line = step.positions.lineno if step.positions else None
    body = [x for x in steps[head:] if x.offset < step.argval]
    is_comprehension = any(x.opname in _COLLECTING and (x.arg or 0) > 1 for x in body[-4:])
    uses_frame = {"locals", "vars", "eval", "exec"} & set(code.co_names) or any("YIELD" in x.opname for x in steps)
    if steps[head - 1].opname != "GET_ITER" or is_comprehension or uses_frame:
        return LoopSite(code, line, range(step.offset, step.argval), None)
    callees = frozenset(_callees(steps, calls, head - 2))
    assigned = frozenset(name for x in body for name, is_store in _accesses(x) if is_store)
    span = range(min(callees, default=step.offset), step.argval)
    return LoopSite(code, line, span, steps[head - 1].offset, callees, _live(code, steps, head), assigned)


@lru_cache(maxsize=1024)
def _loop_sites(code: CodeType, filename: str) -> tuple[LoopSite, ...]:
    steps = instructions(code)
    loads = [i for i, step in enumerate(steps) if step.opname == "LOAD_GLOBAL" and step.argval in SWEEPING]
    calls = {end_of_call(steps, i): i for i in loads if (steps[i].arg or 0) & 1}
    sites = [_for_site(code, steps, calls, i) for i, step in enumerate(steps) if step.opname == "FOR_ITER"]
    for step in steps:
        if "BACKWARD" in step.opname:
            target = next(x for x in steps if x.offset >= step.argval)
            if target.opname != "FOR_ITER":
                line = step.positions.lineno if step.positions else None
                sites.append(LoopSite(code, line, range(target.offset, step.offset + 1), None))
    return tuple(sorted(sites, key=lambda site: site.span.start))


def loop_sites(code: CodeType) -> tuple[LoopSite, ...]:
    """The outer ones first."""
    return _loop_sites(code, code.co_filename)  # which code objects ignore when they are compared


def loops_around(places: Iterable[tuple[FrameType, int]]) -> list[LoopSite]:
    """Given frames and offsets in them, from the outermost."""
    return [site for frame, offset in places for site in loop_sites(frame.f_code) if offset in site.span]

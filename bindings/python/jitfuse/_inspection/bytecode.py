"""What a code object can name, and where it asks questions that no object can intercept, such as `type(x)`."""

import dis
import inspect
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from .._calls.nesting import leaves_of
from .._stand_ins.tracer import StandIn

_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_MESSAGE_ENDS = ("FORMAT_", "CONVERT_VALUE", "RAISE_VARARGS", "POP_TOP")
_DECISIONS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "STORE_", "POP_JUMP", "JUMP", "RETURN_", "YIELD_")


class Question(Enum):
    TYPE = auto()  # type(x), other than for a message
    IDENTITY = auto()  # x is y, id(x)
    TRUTH = auto()  # x is True
    ATTRIBUTE = auto()  # getattr(x, name)
    ALL_ATTRIBUTES = auto()  # vars(x), x.__dict__, getattr(x, f"w{i}")


_ASKED_BY = {
    "type": Question.TYPE,
    "id": Question.IDENTITY,
    **dict.fromkeys(("getattr", "hasattr", "setattr", "delattr"), Question.ATTRIBUTE),
    **dict.fromkeys(("vars", "dir"), Question.ALL_ATTRIBUTES),
}


class Substitute:
    """Acts for a module, a function or an object in a copy of the traced function, but is not that thing."""


class Path(NamedTuple):
    """A variable, then attributes (strings) and constant subscripts (each in a list)."""

    variable: str
    steps: list[Any]

    def follow(self, frame: FrameType) -> Any:
        """Runs no property. Gives None where the way is lost, and a stand-in for an array made from it."""
        scopes = frame.f_locals, frame.f_globals, frame.f_builtins
        thing: Any = next((scope[self.variable] for scope in scopes if self.variable in scope), None)
        for step in self.steps:
            if issubclass(type(thing), StandIn):
                return None if step in ("dtype", "shape", "ndim", "size") else thing
            if issubclass(type(thing), Substitute):
                if not (isinstance(thing, ModuleType) and isinstance(step, str)):
                    return thing
                thing = getattr(thing, step, None)
            elif isinstance(step, str):
                thing = inspect.getattr_static(thing, step, None)
            elif type(thing) is dict:
                thing = thing.get(*step)
            elif type(thing) in (list, tuple) and step[0] in range(-len(thing), len(thing)):
                thing = thing[int(*step)]
            else:
                return None
        return thing


class Site(NamedTuple):
    question: Question
    line: int | None
    paths: list[Path]  # the variables in its operands
    constants: list[Any]
    has_call: bool
    has_subscript: bool  # by something other than a constant

    def subjects(self, frame: FrameType) -> list[Any]:
        things = [path.follow(frame) for path in self.paths]
        return (leaves_of(things) if self.has_subscript else things) + self.constants


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"


def _site(question: Question, at: dis.Instruction, operands: Sequence[dis.Instruction]) -> Site:
    paths: list[Path] = []
    others: list[dis.Instruction] = []
    is_in_path = False
    for previous, step in zip([at, *operands], operands, strict=False):
        if step.opname.startswith(_LOADS):  # from Python 3.13, one instruction may load two
            paths += [Path(name, []) for name in (step.argval if isinstance(step.argval, tuple) else [step.argval])]
            is_in_path = True
        elif is_in_path and step.opname in _ATTRIBUTES and previous.opname not in _CONSTANTS:
            paths[-1].steps.append(step.argval)
        elif is_in_path and _is_subscript(step) and previous.opname in _CONSTANTS:
            paths[-1].steps.append([previous.argval])
        elif step.opname not in (*_CONSTANTS, "PRECALL", "PUSH_NULL"):
            others.append(step)
            is_in_path = False
    if others and question is Question.ATTRIBUTE:
        question = Question.ALL_ATTRIBUTES
    has_call = any(step.opname.startswith("CALL") for step in others)
    constants = [step.argval for step in operands if step.opname in _CONSTANTS]
    line = at.positions.lineno if at.positions else None
    return Site(question, line, paths, constants, has_call, any(map(_is_subscript, others)))


def _effect(step: dis.Instruction) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=False)


def _operands_before(steps: list[dis.Instruction], end: int, count: int) -> list[dis.Instruction]:
    start = end
    while count > 0 and start > 0:
        start -= 1
        count -= _effect(steps[start])
    return steps[start:end]


def end_of_call(steps: list[dis.Instruction], callee: int) -> int:
    """The callee's load pushes two items, and its call leaves one."""
    depth, end = 2, callee
    while depth > 1 and end + 1 < len(steps):
        end += 1
        depth += _effect(steps[end])
    return end


def _is_for_message(rest: list[dis.Instruction]) -> bool:
    names = (step.opname for step in rest if step.opname.startswith(_MESSAGE_ENDS + _DECISIONS))
    return next(names, "").startswith(_MESSAGE_ENDS)


def _makes_a_bool(step: dis.Instruction) -> bool:
    return step.argval in (("item",) if step.opname in _ATTRIBUTES else ("bool", "any", "all"))


def _sites(steps: list[dis.Instruction]) -> Iterator[Site]:
    for i, step in enumerate(steps):
        if step.opname == "IS_OP" and steps[i - 1].opname not in _CONSTANTS:
            yield _site(Question.IDENTITY, step, _operands_before(steps, i, 2))
        elif step.opname == "IS_OP" and type(steps[i - 1].argval) is bool:
            operand = _operands_before(steps, i - 1, 1)  # in which only a call that makes a bool of the data matters
            yield _site(Question.TRUTH, step, operand)._replace(has_call=any(map(_makes_a_bool, operand)))
        elif step.opname in _ATTRIBUTES and step.argval == "__dict__":
            yield _site(Question.ALL_ATTRIBUTES, step, _operands_before(steps, i, 1))
        elif step.opname == "LOAD_GLOBAL" and step.argval == "map" and steps[i + 1].argval == "type":
            yield _site(Question.TYPE, step, steps[i + 2 : end_of_call(steps, i)])._replace(has_subscript=True)
        elif step.opname == "LOAD_GLOBAL" and step.argval in _ASKED_BY and _effect(step) == 2:
            end = end_of_call(steps, i)
            if step.argval != "type" or not _is_for_message(steps[end:]):
                yield _site(_ASKED_BY[step.argval], step, steps[i + 1 : end])


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def current_call(frame: FrameType) -> list[Any]:
    """What the frame is calling, then the variables and constants among the arguments."""
    steps = instructions(frame.f_code)
    end = next((i for i, step in enumerate(steps) if step.offset >= frame.f_lasti and step.opname[:4] == "CALL"), 0)
    operands = _operands_before(steps, end + 1, 1)
    return _site(Question.IDENTITY, steps[end], operands).subjects(frame)


class Mentions(NamedTuple):
    """The three sets include those of nested functions."""

    globals: frozenset[str]
    modules: frozenset[str]
    names: frozenset[str]
    sites: tuple[Site, ...]


@lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    steps = instructions(code)
    literals = [item for const in code.co_consts for item in (const if isinstance(const, tuple) else [const])]
    strings = [item for item in literals if isinstance(item, str)]
    fields = [name for string in strings if "{" in string for name in re.findall(r"\.(\w+)", string)]  # of str.format
    inner = [mentions(const) for const in code.co_consts if isinstance(const, CodeType)]

    def operands(*opnames: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname in opnames)

    return Mentions(
        operands("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL").union(*(m.globals for m in inner)),
        operands("IMPORT_NAME").union(*(m.modules for m in inner)),
        frozenset(code.co_names).union(strings, fields, *(m.names for m in inner)),
        tuple(_sites(steps)),
    )

"""Makes a program's outputs of what a function returned and wrote, and the call's result of those outputs."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cache
from inspect import ismemberdescriptor
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._calls.arrays import supported_dtype
from .._calls.compiled import Order
from .._calls.nesting import Structure, flatten, map_leaves, rebuild
from .._inspection.captures import Captures
from .._stand_ins.known import as_result
from .._stand_ins.numbers import Number
from .._stand_ins.tracer import Integer, StandIn, Tracer, value_of
from .._values.trace import ANY_ORDER, REVERSED, Refusal, Trace, Value
from .._values.views import MaybeCopied, view_of
from .adapter import original_of

_Maker = Callable[[tuple[Any, ...], tuple[Any, ...]], Any]  # one leaf of the result, from the arguments and the outputs


@dataclass(frozen=True, slots=True)
class _Finish:
    """Gives the result, or NotImplemented if the program met elements that NumPy must deal with."""

    structure: Structure
    makers: list[_Maker]
    numpy_raises: int | None  # the number of that output
    deferred: tuple[int, ...]  # the positions of the arguments to which the last outputs are still to be copied

    def __call__(self, arguments: tuple[Any, ...], outputs: tuple[Any, ...]) -> Any:
        if self.numpy_raises is not None and outputs[self.numpy_raises]:
            return NotImplemented
        for number, position in enumerate(self.deferred, -len(self.deferred)):
            arguments[position][...] = outputs[number]
        if self.structure is None:
            return self.makers[0](arguments, outputs)
        return rebuild(self.structure, [make(arguments, outputs) for make in self.makers])


@cache
def _packing_of(kind: Any) -> type:
    """A named tuple that holds the attributes of an instance. To rebuild it makes that instance again."""
    base: Any = SimpleNamespace if issubclass(kind, SimpleNamespace) else object  # its __setattr__ is never frozen

    def unpack(cls: type, attributes: dict[str, Any]) -> Any:
        instance = base.__new__(kind)
        for name, value in attributes.items():
            base.__setattr__(instance, name, value)
        return instance

    return type(
        kind.__name__, (tuple,), {"_fields": ("attributes",), "_unpacks": True, "__slots__": (), "__new__": unpack}
    )


def _is_record(kind: Any) -> bool:
    """Whether its instances are nothing but their attributes, as one that is also a list is not."""
    return issubclass(kind, SimpleNamespace) or (is_dataclass(kind) and kind.__new__ is object.__new__)


def _attributes_of(thing: Any) -> dict[str, Any]:
    members = (name for cls in type(thing).__mro__ for name, x in vars(cls).items() if ismemberdescriptor(x))
    slots = {name: getattr(thing, name) for name in members if name != "__dict__" and hasattr(thing, name)}
    return slots | getattr(thing, "__dict__", {})


def packed(result: Any, captures: Captures) -> Any:
    """With the dataclasses and namespaces that the function made as containers, and only arrays and tracers inside."""

    def pack(leaf: Any) -> Any:
        thing = original_of(leaf)
        kind: Any = type(thing)
        if not _is_record(kind) or thing in captures:
            return as_result(leaf)
        return tuple.__new__(_packing_of(kind), [packed(_attributes_of(thing), captures)])

    return map_leaves(pack, result)


def _view_maker(leaf: Any) -> _Maker | None:
    """For an argument, or a view of one."""
    if not isinstance(leaf, Tracer) or leaf.of_argument is None:
        return None
    position, steps = leaf.of_argument.position, leaf.view_steps[leaf.of_argument.depth :]
    if any(type(step) is MaybeCopied for step in steps):
        _ = leaf.traced  # which refuses if it may be a copy, since that would have missed the later writes
    view = view_of(steps)
    return view and (lambda arguments, outputs: view(arguments[position]))


def _maker(leaf: Any, number: int) -> _Maker:
    if isinstance(leaf, Number | Integer):
        kind = leaf.__class__
        return lambda arguments, outputs: kind(outputs[number])
    if isinstance(leaf, Tracer) and leaf.is_numpy_scalar:
        return lambda arguments, outputs: outputs[number][()]
    if isinstance(leaf, Tracer | np.ndarray):
        supported_dtype(leaf.dtype, "a result")
        return lambda arguments, outputs: outputs[number]
    if not isinstance(leaf, int | float | complex | str | np.generic | np.dtype | ModuleType | None):
        containers = "tuples, lists, dicts and new dataclasses"
        raise TypeError(f"a jitted function returns arrays and numbers in {containers}, not {type(leaf)}")
    return lambda arguments, outputs: leaf


class Outputs(NamedTuple):
    """The fields of these names in Variant."""

    finish: _Maker | None
    must_finish: bool
    writes: tuple[int, ...]
    orders: tuple[Order, ...]


def _order_in_numpy(value: Value) -> Order:
    if value.order == ANY_ORDER or not value.order & REVERSED:
        return Order.AS_INPUTS if value.order else Order.C
    return Order.FORTRAN if value.order == REVERSED else Order.AS_TRANSPOSED_INPUTS


def add_outputs(trace: Trace, result: Any, written: dict[int, Value], overlap: bool) -> Outputs:
    """A program that may fail halfway leaves the arguments alone, since NumPy must then start again from them."""
    leaves, structure = flatten(result)
    if "<traced " in repr((structure, [leaf for leaf in leaves if type(leaf) is str])):
        raise Refusal("a jitted function cannot return text made from an array's values; format them outside it")
    numbers: dict[int, int] = {}  # by the id of a leaf
    makers, orders, views = [], [], list(map(_view_maker, leaves))
    for leaf, view in zip(leaves, views, strict=True):
        if not view and isinstance(leaf, StandIn | np.ndarray) and id(leaf) not in numbers:
            value = value_of(trace, leaf)
            trace.output(f"result_{len(numbers)}" if structure else "result", value)
            orders.append(_order_in_numpy(value))
            numbers[id(leaf)] = len(numbers)
        makers.append(view or _maker(leaf, numbers.get(id(leaf), 0)))
    checks = bool(trace.numpy_raises) or not (numbers or written)  # a program needs an output
    if checks:
        trace.output("numpy_raises", trace.numpy_raises or trace.constant(False))
    for position, value in written.items():
        trace.output(f"written_{position}", value)
    is_deferred = overlap or checks or trace.may_fail_after_writing([*written.values()])
    finish: _Maker = _Finish(structure, makers, len(numbers) if checks else None, tuple(written) if is_deferred else ())
    if structure is None and not is_deferred:  # which saves a small call some time
        finish = makers[0]
    repeats = len(numbers) < sum(isinstance(leaf, StandIn | np.ndarray) for leaf in leaves)
    must_finish = checks or bool(written) or repeats
    is_plain = structure is None or (len(leaves) > 1 and structure == flatten(tuple(leaves))[1])
    is_plain &= all(type(x) is np.ndarray or (isinstance(x, Tracer) and not x.is_numpy_scalar) for x in leaves)
    writes = () if is_deferred else tuple(written)
    return Outputs(None if is_plain and not must_finish else finish, must_finish, writes, tuple(orders))

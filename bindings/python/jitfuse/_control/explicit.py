"""jitfuse.cond and jitfuse.while_loop: branches and loops that the data decide.

Outside a jitted function they are plain Python. Inside one, the functions that they are given run once, to be traced,
so those may do nothing but return their results.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._calls.nesting import Structure, flatten, map_leaves, rebuild
from .._inspection.snapshots import Snapshot
from .._stand_ins.complex import Complex, split
from .._stand_ins.known import without_known
from .._stand_ins.tracer import Tracer, value_of
from .._values.tape import Branches, Carried, Loop
from .._values.trace import Trace, Value, current_trace

_ENDLESS = np.iinfo(np.int64).max
_BOOL = np.dtype(bool)


class _Leaf(NamedTuple):
    """An array or a number, as one value, or as two if it is complex."""

    values: tuple[Value, ...]
    is_scalar: bool
    is_weak: bool  # a Python number, which adopts another's dtype

    @classmethod
    def of(cls, trace: Trace, thing: Any) -> "_Leaf":
        is_weak = thing.__class__ in (bool, int, float, complex)
        if type(thing) is Complex or np.iscomplexobj(thing):
            dtype = thing.dtype if hasattr(thing, "dtype") else np.dtype(complex)
            values = tuple(value_of(trace, part).settled() for part in split(trace, thing, dtype))
        else:
            values = (value_of(trace, thing).settled(),)
        return cls(values, not isinstance(thing, np.ndarray), is_weak)

    def __str__(self) -> str:
        return f"{self.stand_in().dtype}{list(self.values[0].shape)}"

    def astype(self, other: "_Leaf") -> "_Leaf":
        dtype = other.values[0].dtype
        if len(self.values) != len(other.values) or not np.can_cast(self.values[0].dtype, dtype, "same_kind"):
            return self
        return self._replace(values=tuple(value.astype(dtype) for value in self.values))

    def stand_in(self) -> Any:
        parts = [Tracer(value, is_numpy_scalar=self.is_scalar) for value in self.values]
        return Complex(*parts) if len(parts) == 2 else parts[0]


def _take_apart(trace: Trace, thing: Any) -> tuple[list[_Leaf], Structure]:
    leaves, structure = flatten(without_known(thing))
    return [_Leaf.of(trace, leaf) for leaf in leaves], structure


def _values(leaves: list[_Leaf]) -> list[Value]:
    return [value for leaf in leaves for value in leaf.values]


def _stand_ins(leaves: list[_Leaf], structure: Structure, values: Iterator[Value]) -> Any:
    return rebuild(structure, (x._replace(values=tuple(next(values) for _ in x.values)).stand_in() for x in leaves))


def _require_alike(trace: Trace, what: str, a: tuple[list[_Leaf], Structure], b: tuple[list[_Leaf], Structure]) -> None:
    if a[1] != b[1] or list(map(str, a[0])) != list(map(str, b[0])):
        first, second = (rebuild(structure, map(str, leaves)) for leaves, structure in (a, b))
        raise trace.refuse(f"{what} must agree in nesting, dtypes and shapes, but are {first} and {second}")


def _truth(trace: Trace, name: str, thing: Any) -> Value:
    value = value_of(trace, without_known(thing))
    if value.ndim:
        raise trace.refuse(f"the condition of jitfuse.{name} must be a scalar, but has rank {value.ndim}")
    return value.astype(_BOOL)


@contextmanager
def _as_body(trace: Trace, name: str, *reachable: Any) -> Iterator[list[Value]]:
    """Gives a list that ends up holding the body's own `numpy_raises`."""
    before, outer_raises, raises = Snapshot(list(reachable)), trace.numpy_raises, list[Value]()
    contents = [memory.value for memory in before.memories]
    if before.opaque:
        raise trace.refuse(
            f"a function for jitfuse.{name} cannot use a {before.opaque.__name__}, whose state may change"
        )
    trace.numpy_raises, trace.depth = None, trace.depth + 1
    try:
        yield raises
        raises.append(trace.numpy_raises or trace.constant(False))
    except TypeError:
        raise
    except Exception as error:  # which plain Python might never have met
        raise trace.refuse(
            f"a function for jitfuse.{name} is traced even if the data do not choose it, and raised {error!r}; "
            "rule that case out first, with Python's `if`"
        ) from error
    finally:
        trace.numpy_raises, trace.depth = outer_raises, trace.depth - 1
    after = Snapshot(list(reachable))
    if before.tokens != after.tokens or [memory.value for memory in after.memories] != contents:
        raise trace.refuse(
            f"a function for jitfuse.{name} cannot change an array or an object from outside it; write to a copy, "
            "and return that"
        )


def _results(trace: Trace, node: Value, *alternatives: list[Value]) -> Iterator[Value]:
    for number, (first, second) in enumerate(zip(*alternatives, strict=True)):
        result = trace.record(number, [node], first.dtype, first.shape, first.order | second.order)
        yield replace(result, sources=first.sources | second.sources)


def _may_raise(trace: Trace, raises: list[Value]) -> bool:
    """A body that cannot raise gives the constant False, which has no operands."""
    return any(trace.tape[value.id].operands for value in raises)


def _fresh(thing: Any, convert: Callable[[Any], Any]) -> Any:
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else convert(leaf), thing)


def _as_scalar(number: Any) -> Any:
    return np.asarray(number)[()]


def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, where `pred` may depend on the data.

    Both must return the same nesting, dtypes and shapes. The results are new arrays, or NumPy scalars.
    """
    trace = current_trace.get()
    if not (trace and isinstance(without_known(pred), Tracer)):
        return _fresh((true_fun if pred else false_fun)(*operands), (lambda x: x) if trace else _as_scalar)
    condition, first, sides, raises = _truth(trace, "cond", pred), len(trace.tape), [], []
    for function in true_fun, false_fun:
        with _as_body(trace, "cond", function, operands) as raised:
            sides.append(_take_apart(trace, function(*operands)))
        raises += raised
    for (leaves, _), (others, _) in sides, sides[::-1]:
        if len(leaves) == len(others):
            leaves[:] = [x.astype(y) if x.is_weak else x for x, y in zip(leaves, others, strict=True)]
    _require_alike(trace, "the results of the branches of jitfuse.cond", *sides)
    then, otherwise = ([*_values(leaves), raised] for (leaves, _), raised in zip(sides, raises, strict=True))
    ids = tuple(x.id for x in then), tuple(x.id for x in otherwise)
    *results, raised_in_either = _results(
        trace, trace.record(Branches(first, condition.id, ids), (), _BOOL, ()), then, otherwise
    )
    if _may_raise(trace, raises):
        trace.raise_if_any(raised_in_either)
    return _stand_ins(*sides[0], iter(results))


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Repeats `val = body_fun(val)` for as long as `cond_fun(val)` holds, from a copy of `init_val`, and returns `val`.

    Its nesting, dtypes and shapes must not change. Python's numbers in it become NumPy scalars.
    """
    if not (trace := current_trace.get()):
        val = _fresh(init_val, _as_scalar)
        while cond_fun(val):
            val = _fresh(body_fun(val), _as_scalar)
        return val
    leaves, structure = _take_apart(trace, init_val)
    goes_on = _truth(trace, "while_loop", cond_fun(_stand_ins(leaves, structure, iter(_values(leaves)))))
    initial, first = [goes_on, *_values(leaves), trace.constant(False)], len(trace.tape)
    index, *placeholders = map(trace.placeholder, [trace.constant(0), *initial])
    with _as_body(trace, "while_loop", cond_fun, body_fun) as raises:
        val = body_fun(_stand_ins(leaves, structure, iter(placeholders[1:])))
        later, later_structure = _take_apart(trace, val)
        goes_on = _truth(trace, "while_loop", cond_fun(_stand_ins(later, later_structure, iter(_values(later)))))
    if len(later) == len(leaves):
        later = [new.astype(old) if new.is_weak else new for old, new in zip(leaves, later, strict=True)]
        adopted = [old.astype(new) if old.is_weak else old for old, new in zip(leaves, later, strict=True)]
        if list(map(str, adopted)) != list(map(str, leaves)):
            retyped = [x._replace(is_weak=False) for x in adopted]
            return while_loop(cond_fun, body_fun, _stand_ins(retyped, structure, iter(_values(retyped))))
    _require_alike(
        trace, "the values before and after a turn of jitfuse.while_loop", (leaves, structure), (later, later_structure)
    )
    following = [goes_on.apply("logical_and", raises[0].apply("logical_not")), *_values(later), raises[0]]
    carried = tuple(Carried(a.id, b.id, c.id) for a, b, c in zip(initial, placeholders, following, strict=True))
    node = trace.record(Loop(first, trace.constant(_ENDLESS).id, index.id, carried, True), (), _BOOL, ())
    for parameter in index, *placeholders:
        trace.tape.make_parameter(parameter.id)
    _, *results, raised = _results(trace, node, initial, following)
    if _may_raise(trace, raises):
        trace.raise_if_any(raised)
    return _stand_ins(leaves, structure, iter(results))

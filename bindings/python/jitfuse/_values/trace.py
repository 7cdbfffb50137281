"""A program under construction.

Its inputs have dynamic dims, so that it serves every size. Each value also knows its shape in the call being traced,
which makes errors appear at the line that causes them. Whatever reads such a shape *pins* the arguments that it came
from: the trace then holds only for those very shapes. A number is pinned to its value in the same way.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from operator import attrgetter, or_
from typing import Any, NamedTuple

import numpy as np
from numpy._core import umath

from .. import _native
from .._calls.arrays import Array, DType, as_plain_input, is_array_like, supported_dtype
from .._calls.conditions import Conditions, Slot
from .tape import Branches, Carried, Emit, Loop, Node, Tape

ANY_ORDER = -1  # as Value.order: NumPy may lay it out in any order, whatever the arguments' is
REVERSED = 1  # in Value.order: its axes lie the other way round, so that alone this is Fortran order
UNKNOWN = -1  # in Value.shape: a size that depends on the data
_DEMANDING = ("squeeze", "reshape", "broadcast_to", "matmul", "einsum", "window")  # some sizes do not fit
_REORDERING = ("permute_dims", "take", "take_along_axis", "gather_nd")  # after which NumPy's order is unknown
_VIEWING = ("slice", "flip", "permute_dims", "squeeze", "expand_dims")
_INDEXING = ("take", "take_along_axis", "gather", "gather_elements", "gather_nd", "scatter_nd")
_ELEMENTWISE = """identity astype abs negative sign reciprocal sqrt square exp exp2 expm1 log log1p log2 log10 sin cos
    tan asin acos atan sinh cosh tanh asinh acosh atanh erf floor ceil round trunc isnan isinf isfinite signbit relu
    sigmoid softplus add subtract multiply divide floor_divide trunc_divide remainder fmod pow maximum minimum atan2
    hypot copysign nextafter logaddexp equal not_equal less less_equal greater greater_equal where fma logical_not
    logical_and logical_or logical_xor bitwise_invert bitwise_and bitwise_or bitwise_xor bitwise_left_shift
    bitwise_right_shift"""
ELEMENTWISE = frozenset(_ELEMENTWISE.split())
_KEEPING_ORDER = ELEMENTWISE | {"slice", "flip", "concat"}

current_trace: ContextVar["Trace | None"] = ContextVar("current_trace", default=None)


class Refusal(TypeError):
    """What NumPy would do and we cannot."""

    is_final = False  # whether it is certain to come again if loops are unrolled and ints are passed as they are


# np.geterr takes longer than a small call. This gives another object whenever its answer may have changed.
_errstate = umath._extobj_contextvar.get


@lru_cache(maxsize=8)
def _raising_modes_in(errstate: object) -> tuple[str, ...]:
    return tuple(f"{error}={mode!r}" for error, mode in np.geterr().items() if mode in ("raise", "call", "log"))


def raising_modes() -> tuple[str, ...]:
    """The floating-point errors on which NumPy is now set to do more than warn."""
    return _raising_modes_in(_errstate())


_native.set_direct_check(_errstate, lambda: not current_trace.get() and not raising_modes())


class _Unobserved:
    """Turns the profile hook off for a while. It does not use contextlib, whose code the hook would follow."""

    def __init__(self, observer: Any) -> None:
        self._observer = observer if observer and sys.getprofile() is observer else None
        if self._observer:
            sys.setprofile(None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if self._observer:
            sys.setprofile(self._observer)


class Trace:
    def __init__(self, foreign: tuple[Any, ...] = ()) -> None:
        self.tape = Tape()
        self.pinned = 0  # a bit for each argument whose shape, or whose value if it is a float, has been read
        self.conditions = Conditions()
        self.arrays: dict[int, Array] = {}  # the arguments, by position
        self.foreign = foreign  # those that were other libraries' tensors
        self.has_slices = False  # until then, a value is empty at one size only if it is at all
        self.numpy_raises: Value | None = None  # a bool, true for elements that NumPy would raise on
        self.has_checks = False  # whether tracing got past an assert or the like that the data might have failed
        self.host_ops: dict[Any, Any] = {}  # each distinct one
        self.refusals: list[Refusal] = []
        self.observer: Any = None  # the profile hook, while it follows the function
        self.is_open = True
        self.is_adapted = False  # whether the function runs as a copy; see _recording/adapter.py
        self.may_fail_midway = False  # whether a run may fail in a body, or on a size that the data give
        self.fallible_indices: set[int] = set()  # the nodes that fail on an index that is out of range
        self.scatters: dict[int, tuple[int, tuple[int, ...]]] = {}  # by node: its array, and what runs before it writes
        self.copied: frozenset[int] = frozenset()  # the arguments that are only copies of what the caller passed
        self.has_swapped_constant = False  # whose bytes are no longer in the order that the function sees
        self.loops: Any = None  # see _control/rolling.py
        self.outermost_frame = id(sys._getframe(1))  # the frame itself would keep its callers' arrays alive
        self.checkpoint = -1  # the length of the tape at which the loops want to be told
        self.depth = 0  # of the turns and bodies that are being traced
        self.gradients = 0  # how many are being traced around this point; their loops must have known lengths
        self.unfused_ops = 0  # how many so far were not elementwise
        self.narrowed: dict[Any, None] = {}  # the symbols of int arguments whose ranges must be checked; see affine.py
        self.least: dict[Any, int] = {}  # by its terms, the least value that a sum of those may have
        self.calculated: dict[Any, Any] = {}  # the products and quotients of symbols so far
        self.views: dict[int, tuple[str, Value, dict[str, Any]]] = {}  # by node: the op, its operand and attributes
        self._unsized: set[int] = set()  # the nodes whose sizes depend on the data
        self._inputs: dict[int, str] = {}
        self._fallible: dict[int, int] = {}  # the sources of each value that some sizes do not fit
        self._outputs: list[tuple[str, int]] = []
        self._filters = tuple(warnings.filters)

    def refuse(self, message: str, is_final: bool = False) -> Refusal:
        """The error to raise. It is also kept, since the function may catch it."""
        refusal = Refusal(message)
        refusal.is_final = is_final
        (current_trace.get() or self).refusals.append(refusal)
        return refusal

    def unobserved(self) -> "_Unobserved":
        """For our own code, which the profile hook would only slow down."""
        return _Unobserved(self.observer)

    @property
    def array_bits(self) -> int:
        return sum(1 << position for position in self.arrays)

    def pin_shapes(self, sources: int) -> None:
        """Makes the trace depend on the shapes of the arrays among these arguments."""
        self.pinned |= sources & self.array_bits

    def require_quiet_errors(self) -> None:
        """Kernels do not report a division by zero or an overflow."""
        if modes := raising_modes():
            raise self.refuse(
                f"a jitted function cannot honour np.errstate({modes[0]}); use np.errstate(all='ignore') around its "
                "arithmetic, and test the result with np.isfinite"
            )
        if tuple(warnings.filters) != self._filters:
            matching = (entry for entry in warnings.filters if issubclass(RuntimeWarning, entry[2]))
            if (first := next(matching, None)) and first[0] == "error" and first not in self._filters:
                raise self.refuse("a jitted function gives no RuntimeWarning to turn into an error; use np.isfinite")

    def raise_if_any(self, mask: "Value") -> None:
        found = mask.apply("any") if mask.ndim else mask
        self.numpy_raises = self.numpy_raises.apply("logical_or", found) if self.numpy_raises else found

    @contextmanager
    def indices_in_range(self) -> Iterator[None]:
        """For ops whose indices we made ourselves."""
        before = self.may_fail_midway, self.fallible_indices
        self.fallible_indices = set()
        try:
            yield
        finally:
            self.may_fail_midway, self.fallible_indices = before

    def may_fail_after_writing(self, written: list["Value"]) -> bool:
        """Whether a failed run could leave the arguments changed, if these new values were written straight to them."""
        if self.may_fail_midway or not self.fallible_indices or not written:
            return self.may_fail_midway
        array, earlier = self.scatters.get(written[0].id, (None, ()))
        if len(written) > 1 or array not in self._inputs:
            earlier = ()
        pending, seen = [number for _, number in self._outputs], set(earlier)
        while pending:
            if (number := pending.pop()) in seen:
                continue
            if number in self.fallible_indices or isinstance(self.tape[number].does, Loop | Branches):
                return True
            seen.add(number)
            pending += self.tape[number].operands
        return False

    def assume_c_order(self, order: int) -> bool:
        """Whether NumPy would hold a new array of this Value.order in C order. If so, the trace now depends on it."""
        arrays = {position: array for position, array in self.arrays.items() if order & order_of(position)}
        if order & REVERSED or not all(array.flags.c_contiguous for array in arrays.values()):
            return False
        for position in arrays:
            self.conditions.require(True, attrgetter("flags.c_contiguous"), Slot(position))
        return True

    def require_writeable(self, position: int) -> None:
        if position in self.copied:
            raise self.refuse("a jitted function cannot write to an argument that is byte-swapped or unaligned")
        is_writeable = self.arrays[position].flags.writeable
        self.conditions.require(is_writeable, attrgetter("flags.writeable"), Slot(position))
        if not is_writeable:
            raise ValueError("assignment destination is read-only")

    def record(
        self,
        does: Emit | Loop | Branches | int | None,
        operands: Sequence["Value"],
        dtype: DType,
        shape: tuple[int, ...],
        order: int = 0,
    ) -> "Value":
        """Adds a node to the tape."""
        self._require_own(*operands)
        if 0 <= self.checkpoint <= len(self.tape):
            self.loops.check_length()
        operands = [value.settled() for value in operands]
        self.tape.append(Node(does, tuple([value.id for value in operands]), dtype, len(shape)))
        if UNKNOWN in shape:
            self._unsized.add(len(self.tape) - 1)
        sources = reduce(or_, [value.sources for value in operands], 0)
        return Value(self, len(self.tape) - 1, dtype, shape, sources, order if len(shape) > 1 else 0)

    def placeholder(self, value: "Value") -> "Value":
        """The same value as another node, which a body may later take as a parameter."""
        return self.record(None, [value], value.dtype, value.shape, value.order)

    def blank_like(self, value: "Value") -> "Value":
        """Zeros. Only if the program needs them does it depend on the shape."""

        def emit(graph: "_native.Graph", zero: list[int]) -> int:
            self.pin_shapes(value.sources if value.ndim else 0)
            return _native.graph_apply(graph, "broadcast_to", zero, {"shape": value.shape}, {})

        return self.record(emit, [value.scalar(0)], value.dtype, value.shape)

    def fold(self, count: "Value", initial: "Value", step: Callable[["Value", "Value"], "Value"]) -> "Value":
        """A loop that carries one value. The step takes the index and that value."""
        first, index, held = len(self.tape), self.placeholder(self.constant(0)), self.placeholder(initial)
        following = step(index, held)
        loop = Loop(first, count.id, index.id, (Carried(initial.id, held.id, following.id),))
        self.tape.make_parameter(index.id)
        self.tape.make_parameter(held.id)
        result = self.record(0, [self.record(loop, (), initial.dtype, ())], initial.dtype, initial.shape, initial.order)
        return replace(result, sources=following.sources)

    def input(self, name: str, position: int, dtype: DType, shape: tuple[int, ...]) -> "Value":
        value = self.record(None, (), dtype, shape, order_of(position))
        self._inputs[value.id] = name
        return replace(value, sources=1 << position)

    def constant(self, thing: Any, dtype: DType | None = None) -> "Value":
        array = thing if dtype is None and is_array_like(thing) else np.asarray(thing, dtype)
        self.has_swapped_constant |= isinstance(array, np.ndarray) and not array.dtype.isnative
        try:
            array = as_plain_input(array, "a constant")
        except TypeError as error:
            raise self.refuse(str(error)) if array is thing else error from None
        order = 0 if array.flags.c_contiguous else REVERSED if array.flags.f_contiguous else ANY_ORDER
        return self.record(partial(emit_constant, array.copy()), (), array.dtype, array.shape, order)

    def output(self, name: str, value: "Value") -> None:
        self._require_own(value)
        self._outputs.append((name, value.settled().id))

    def build(self) -> "_native.Graph":
        """A program drops what no output needs, and with it the error that NumPy would raise at other sizes."""
        plan = self.tape.plan(number for _, number in self._outputs)
        for number in self._fallible.keys() - plan.all_nodes():
            self.pin_shapes(self._fallible[number])
        for number, body in plan.all_bodies() if self._unsized else ():
            if isinstance(loop := self.tape[number].does, Loop) and self._unsized.intersection(body.nodes):
                self.loops.forbid(loop.index, "it has a size that depends on the data")
        return self.tape.graph(self._inputs, self._outputs, plan)

    def refuse_outlived(self) -> Refusal:
        return self.refuse("a traced array has outlived its call: a jitted function can only return its arrays")

    def _require_own(self, *values: "Value") -> None:
        for value in values:
            if value.trace is not self or not self.is_open:
                raise self.refuse_outlived()

    def apply(self, op: str, *operands: "Value", **attrs: Any) -> "Value":
        late = {name: attr.tensor for name, attr in attrs.items() if isinstance(attr, Late)}
        plain = {name: attr for name, attr in attrs.items() if name not in late}
        used = (*operands, *late.values())
        self._require_own(*used)
        now: Any = tuple([(name, type(x), x.now if type(x) is Late else x) for name, x in attrs.items()])
        try:
            dtype, shape = _infer(op, tuple([(value.dtype, value.shape) for value in operands]), now)
        except ValueError:  # a function that catches this has learnt something of the shapes
            for value in used:
                value.pin()
            raise
        order = _order_after(op, used, attrs)
        special = next((value for value in operands if type(value) is not Value), None)
        if special and not late and (own := special.intercept(op, operands, attrs, shape)):
            return Value.in_order(replace(own, dtype=dtype), order)
        self.unfused_ops += op not in ELEMENTWISE and op not in ("shape", "broadcast_to")
        result = self.record(partial(emit_op, op, plain, tuple(late)), used, dtype, shape, order)
        if op in _DEMANDING or len({value.sources for value in operands if value.ndim}) > 1:
            self._fallible[result.id] = result.sources
        if op in _VIEWING and not late:
            self.views[result.id] = op, operands[0], attrs
        if op in _INDEXING:
            self.fallible_indices.add(result.id)
            self.may_fail_midway |= self.depth > 0
        return result


def order_of(position: int) -> int:
    """The bit of Value.order that stands for this argument."""
    return 2 << position


def _order_after(op: str, operands: Sequence["Value"], attrs: dict[str, Any]) -> int:
    order = reduce(or_, [value.order for value in operands], 0)
    if not order & REVERSED:
        is_reversal = op == "permute_dims" and tuple(attrs["axes"]) == tuple(reversed(range(operands[0].ndim)))
        return order | REVERSED if is_reversal else ANY_ORDER if op in _REORDERING else order
    deciding = [value.order for value in operands if value.ndim - value.shape.count(1) > 1]  # no row or column does
    is_kept = op in _KEEPING_ORDER and deciding and all(each & REVERSED for each in deciding)
    return reduce(or_, deciding) if is_kept else ANY_ORDER


def emit_constant(array: Array, graph: "_native.Graph", operands: list[int]) -> int:
    return _native.graph_constant(graph, array)


def emit_op(op: str, attrs: dict[str, Any], late: tuple[str, ...], graph: "_native.Graph", used: list[int]) -> int:
    count = len(used) - len(late)
    return _native.graph_apply(graph, op, used[:count], attrs, dict(zip(late, used[count:], strict=True)))


@lru_cache(maxsize=4096)
def _infer(op: str, specs: tuple[Any, ...], attrs: tuple[Any, ...]) -> tuple[DType, tuple[int, ...]]:
    graph = _native.graph_create()
    inputs = [_native.graph_input(graph, f"x{i}", *spec) for i, spec in enumerate(specs)]
    models = {
        name: _native.graph_input(graph, name, np.dtype(bool), x)
        for name, kind, x in attrs
        if kind is Late and UNKNOWN in x
    }
    late = {name: _native.graph_apply(graph, "shape", [model], {}, {}) for name, model in models.items()}
    plain = {name: x for name, _, x in attrs if name not in late}
    return _native.graph_spec(graph, _native.graph_apply(graph, op, inputs, plain, late))


class Late(NamedTuple):
    """An attribute that follows the inputs' sizes: the value that computes it, and what it is in this call."""

    tensor: "Value"
    now: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Value:
    """An array of the program. It never changes: a write makes another."""

    trace: Trace
    id: int  # its node on the tape
    dtype: DType
    shape: tuple[int, ...]
    sources: int  # a bit for each argument that it depends on
    order: int  # a bit for each argument whose order in memory NumPy would give it, and REVERSED; or ANY_ORDER

    @property
    def is_pinned(self) -> bool:
        return not self.sources & ~self.trace.pinned and UNKNOWN not in self.shape

    @property
    def has_pinned_shape(self) -> bool:
        return not self.sources & self.trace.array_bits & ~self.trace.pinned and UNKNOWN not in self.shape

    def in_order(self, order: int) -> "Value":
        return replace(self, order=order if self.ndim > 1 else 0)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def pin(self) -> None:
        """Pins an array's shape. A scalar has none, and pins all the arguments behind it, floats too."""
        self.trace.pinned |= self.sources & self.trace.array_bits if self.ndim else self.sources

    def apply(self, op: str, *others: "Value", **attrs: Any) -> "Value":
        return self.trace.apply(op, self, *others, **attrs)

    # A subclass may stand for a value that is not on the tape yet; see _values/ragged.py.

    def settled(self) -> "Value":
        """The same value, as a node of the tape."""
        return self

    def intercept(self, op: str, operands: tuple["Value", ...], attrs: dict[str, Any], shape: tuple[int, ...]) -> Any:
        """The result of an op on it, or None to have it settled first."""

    def spread(self, other: "Value") -> "Value":
        """The other, broadcast to this one's shape."""
        return other.apply("broadcast_to", shape=self.late_shape())

    def late_shape(self) -> Late:
        return Late(self.apply("shape"), self.shape)

    def astype(self, dtype: Any) -> "Value":
        dtype = supported_dtype(dtype, "a result")
        if dtype.kind in "iu" and self.dtype.kind not in "biu":
            return self._truncate(dtype)
        return self if dtype == self.dtype else self.apply("astype", dtype=dtype)

    def _truncate(self, dtype: DType) -> "Value":
        """The library's cast saturates. NumPy's is the CPU's conversion to 32 or 64 bits, which then wraps."""
        x = self if self.dtype.itemsize >= 4 else self.astype(np.float32)
        wide = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
        limit = 2.0 ** (8 * wide.itemsize - 1)
        with np.errstate(invalid="ignore"):
            too_large, nan, lowest = (np.array(n, self.dtype).astype(dtype) for n in (np.inf, np.nan, -np.inf))
        if too_large == nan == lowest and dtype != np.uint64:  # as on x86, where one test then covers both
            x = x.apply("less", x.scalar(limit)).apply("where", x, x.scalar(-limit))
            return x.apply("astype", dtype=wide).astype(dtype)
        result = x.apply("astype", dtype=wide).astype(dtype)
        if dtype == np.uint64:
            result, limit = x.apply("less", x.scalar(0)).apply("where", result, x.apply("astype", dtype=dtype)), 2.0**64
        result = x.apply("less", x.scalar(limit)).apply("where", result, x.trace.constant(too_large))
        return x.apply("isnan").apply("where", x.trace.constant(nan), result)

    def scalar(self, number: Any) -> "Value":
        return self.trace.constant(number, self.dtype)

    def broadcast_like(self, other: "Value") -> "Value":
        return other.spread(self)

    def move_axes(self, source: tuple[int, ...], destination: tuple[int, ...]) -> "Value":
        return self.apply("permute_dims", axes=moved_order(self.ndim, source, destination))


def moved_order(rank: int, source: Any, destination: Any) -> tuple[int, ...]:
    """The permutation that np.moveaxis makes."""
    return np.moveaxis(np.empty(range(rank), "V0"), source, destination).shape

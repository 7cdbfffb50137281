"""Elementwise ops and their gradients. PyTorch has already inferred the result's dtype, which settles promotion."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
import torch._inductor.inductor_prims  # defines prims::fma, which Dynamo writes for an optimizer's addcmul_

from .._builder import Builder, Value, is_symbolic, require, wide
from .table import Rule, rule


def arithmetic(names: str, *, scales: bool = False) -> Callable[[Rule], Rule]:
    """Registers a formula. Its first argument, and each tensor, comes in the dtype that PyTorch computes in.

    A tensor is rounded to the result's dtype first, unless it is one number that a product or quotient `scales` by.
    """

    def register(formula: Rule) -> Rule:
        def lower(g: Builder, first: Any, *rest: Any) -> Any:
            dtype = wide(g.dtype)
            rest = tuple(x.to(g.dtype) if isinstance(x, Value) and not (scales and is_number(x)) else x for x in rest)
            return formula(term(g, first).to(dtype), *[x.to(dtype) if isinstance(x, Value) else x for x in rest])

        rule(names)(lower)
        return formula

    return register


def is_number(x: Any) -> bool:
    return all(size == 1 for size in getattr(x, "shape", ()))


def applied(op: str, x: Value, *others: Any) -> Value:
    return x.op(op, *others)


def scaled(x: Value, factor: Any) -> Value:
    return x if factor == 1 else x * factor


SAME_NAME = """abs reciprocal sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh erf relu sigmoid silu mish maximum minimum atan2 hypot logaddexp"""
RENAMED = {
    "neg": "negative",
    "copysign.Tensor copysign.Scalar": "copysign",
    "clamp_min clamp_min.Tensor": "maximum",
    "clamp_max clamp_max.Tensor": "minimum",
}
for names, op in ({name: name for name in SAME_NAME.split()} | RENAMED).items():
    arithmetic(names)(partial(applied, op))
arithmetic("mul.Tensor mul.Scalar", scales=True)(partial(applied, "multiply"))
arithmetic("div.Tensor div.Scalar true_divide.Tensor", scales=True)(partial(applied, "divide"))


def rounded(op: str, x: Value) -> Value:
    return x.op(op) if x.dtype.is_floating_point else x


for op in "floor", "ceil", "round", "trunc":
    arithmetic(op)(partial(rounded, op))


def term(g: Builder, x: Any) -> Value:
    """Most ops, unlike a product, first round a number to half precision."""
    return g.value(x, g.dtype).to(g.dtype).widened()


rule("add.Tensor add.Scalar")(lambda g, x, y, alpha: term(g, x) + scaled(term(g, y), alpha))
rule("sub.Tensor sub.Scalar")(lambda g, x, y, alpha: term(g, x) - scaled(term(g, y), alpha))
rule("rsub.Tensor rsub.Scalar")(lambda g, x, y, alpha: term(g, y) - scaled(term(g, x), alpha))
arithmetic("prims::fma", scales=True)(partial(applied, "fma"))
arithmetic("addcmul")(lambda x, y, z, value: x + scaled(y, value) * z)
arithmetic("addcdiv")(lambda x, y, z, value: x + scaled(y, value) / z)
arithmetic("sign sgn")(lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype))  # 0 for NaN
arithmetic("hardtanh")(lambda x, low, high: x.op("clip", low, high))
arithmetic("hardsigmoid")(lambda x: (x + 3).op("clip", 0, 6) / 6)
arithmetic("hardswish")(lambda x: x * (x + 3).op("clip", 0, 6) / 6)
arithmetic("leaky_relu")(lambda x, slope: (x > 0).where(x, x * slope))
arithmetic("elu")(lambda x, alpha, scale, rate: (x > 0).where(x * scale, scaled(x, rate).op("expm1") * (alpha * scale)))
arithmetic("gelu")(lambda x, approximate: x.op("gelu_tanh" if approximate == "tanh" else "gelu"))
arithmetic("softplus")(lambda x, beta, limit: (x * beta > limit).where(x, (x * beta).op("softplus") / beta))
arithmetic("pow.Tensor_Tensor pow.Scalar")(partial(applied, "pow"))


@arithmetic("pow.Tensor_Scalar")
def power(x: Value, exponent: Any) -> Value:
    require(x.dtype.is_floating_point or (not is_symbolic(exponent) and exponent >= 0), "its exponent may be negative")
    if exponent == 0.5:
        return x.op("sqrt")
    return x.op("rsqrt") if exponent == -0.5 else x.op("pow", term(x.builder, exponent))


@arithmetic("clamp clamp.Tensor")
def clamp(x: Value, low: Any, high: Any) -> Value:
    x = x if low is None else x.op("maximum", low)
    return x if high is None else x.op("minimum", high)


@arithmetic("lerp.Scalar lerp.Tensor")
def lerp(start: Value, end: Value, weight: Any) -> Any:
    """Starts from the nearer end, so that a weight of 1 gives exactly `end`."""
    weight = start.builder.value(weight, start.dtype)
    is_small = weight.op("abs") < 0.5
    return is_small.where(weight, weight - 1).op("fma", end - start, is_small.where(start, end))


def quotient(op: str, x: Value, y: Any) -> Value:
    is_nonzero = (isinstance(y, int) and y != 0) or (is_symbolic(y) and y.is_positive)
    require(x.dtype.is_floating_point or is_nonzero, "PyTorch raises an error for an integer divisor of 0")
    return x.op(op, y if op.endswith("divide") else term(x.builder, y))


arithmetic("remainder.Tensor remainder.Scalar")(partial(quotient, "remainder"))
arithmetic("fmod.Tensor fmod.Scalar")(partial(quotient, "fmod"))
arithmetic("floor_divide", scales=True)(partial(quotient, "floor_divide"))


@arithmetic("div.Tensor_mode div.Scalar_mode", scales=True)
def divide(x: Value, y: Any, mode: str | None) -> Any:
    if mode is None:
        return x / y
    if mode == "trunc" and x.dtype.is_floating_point:
        return (x / y if is_number(y) else (x / y).to(x.builder.dtype)).op("trunc")
    return quotient(f"{mode}_divide", x, y)


# ---- Gradients

arithmetic("threshold_backward")(lambda grad, x, threshold: (x <= threshold).where(0, grad))
arithmetic("hardtanh_backward")(lambda grad, x, low, high: ((x <= low) | (x >= high)).where(0, grad))
arithmetic("leaky_relu_backward")(lambda grad, x, slope, _: (x > 0).where(grad, grad * slope))
arithmetic("sigmoid_backward")(lambda grad, y: grad * (1 - y) * y)
arithmetic("tanh_backward")(lambda grad, y: grad * (1 - y * y))


@arithmetic("silu_backward")
def silu_backward(grad: Value, x: Value) -> Value:
    gate = x.op("sigmoid")
    return grad * gate * (1 + x * (1 - gate))


@arithmetic("gelu_backward")
def gelu_backward(grad: Value, x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        beta, kappa = math.sqrt(2 / math.pi), 0.044715
        tanh = (beta * (x + kappa * (x * x * x))).op("tanh")
        return grad * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * (beta * (1 + 3 * kappa * (x * x))))
    density = (x * x * -0.5).op("exp") * (1 / math.sqrt(2 * math.pi))
    return grad * (0.5 * (1 + (x * math.sqrt(0.5)).op("erf")) + x * density)


# ---- Comparisons, logic and casts


def common_dtype(*operands: Any) -> torch.dtype:
    """Tensors outrank those of rank 0, which outrank numbers. A lower class counts only if it is of a higher kind."""

    def kind(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(dtype != torch.bool)

    def number_dtype(x: Any) -> torch.dtype:
        is_whole = isinstance(x, int) or (is_symbolic(x) and x.is_integer)
        return torch.bool if isinstance(x, bool) else torch.int64 if is_whole else torch.get_default_dtype()

    classes = (
        [x.dtype for x in operands if isinstance(x, Value) and x.shape],
        [x.dtype for x in operands if isinstance(x, Value) and not x.shape],
        [number_dtype(x) for x in operands if not isinstance(x, Value)],
    )
    return max((reduce(torch.promote_types, dtypes) for dtypes in classes if dtypes), key=kind)


def compare(op: str, g: Builder, *operands: Any) -> Value:
    dtype = common_dtype(*operands)
    return g.op(op, *[g.value(x, dtype).to(dtype) for x in operands])


def in_result_dtype(op: str, g: Builder, *operands: Any) -> Value:
    return g.op(op, *[g.value(x, g.dtype).to(g.dtype) for x in operands])


def logic(op: str, g: Builder, *operands: Value) -> Value:
    return g.op(op, *[x.to(torch.bool) for x in operands])


def classify(op: str, g: Builder, x: Value) -> Value:
    return x.op(op) if x.dtype.is_floating_point else g.full(x.shape, False, torch.bool)


COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for name, op in COMPARISONS.items():
    rule(f"{name}.Tensor {name}.Scalar")(partial(compare, op))
for op in "bitwise_and", "bitwise_or", "bitwise_xor":
    rule(f"{op}.Tensor {op}.Scalar")(partial(in_result_dtype, op))
for op in "bitwise_left_shift", "bitwise_right_shift":
    rule(f"{op}.Tensor {op}.Tensor_Scalar")(partial(in_result_dtype, op))
for op in "logical_and", "logical_or", "logical_xor", "logical_not":
    rule(op)(partial(logic, op))
for op in "isnan", "isinf":
    rule(op)(partial(classify, op))
rule("bitwise_not")(partial(in_result_dtype, "bitwise_invert"))


@rule("where.self")
def where(g: Builder, condition: Value, *choices: Any) -> Value:
    return condition.to(torch.bool).where(*[g.value(x, g.dtype).to(g.dtype) for x in choices])


rule("masked_fill.Scalar masked_fill.Tensor")(lambda g, x, mask, value: where(g, mask, value, x))


@rule("_to_copy prims::convert_element_type clone lift_fresh_copy")
def cast(g: Builder, x: Value, *_: Any) -> Value:
    """A float that is too large for a narrow integer wraps in PyTorch, where ours would saturate."""
    is_narrow = g.dtype in (torch.int8, torch.uint8, torch.int16)
    return x.to(torch.int32) if is_narrow and x.dtype.is_floating_point else x


rule("copy copy_")(lambda g, _, source, __: cast(g, source).broadcast(*g.shape))

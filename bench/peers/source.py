"""Runs a .jit file as Python, with some framework's functions standing for its ops."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES = {"bool": "bool"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}"
    for kind, widths in [("int", (8, 16, 32, 64)), ("uint", (8, 16, 32, 64)), ("float", (16, 32, 64))]
    for bits in widths
}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str  # NumPy's name for it
    shape: tuple[int, ...]


def definition(text: str) -> ast.FunctionDef:
    return [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)][-1]


def parameters(text: str) -> list[Parameter]:
    found = []
    for argument in definition(text).args.args:
        assert isinstance(argument.annotation, ast.Subscript)
        shape = np.atleast_1d(ast.literal_eval(argument.annotation.slice)).tolist()
        found.append(Parameter(argument.arg, DTYPES[ast.unparse(argument.annotation.value)], tuple(shape)))
    return found


def make_inputs(text: str) -> dict[str, Array]:
    """Standard normal floats, 80% true bools and uniform integers, unless a comment says `# range a, b: 0.5 to 2`."""
    ranges = {
        name.strip(): (float(low), float(high))
        for names, low, high in re.findall(r"# range (.+): (\S+) to (\S+)", text)
        for name in names.split(",")
    }
    random = np.random.default_rng(0)

    def draw(parameter: Parameter) -> Array:
        if parameter.dtype == "bool":
            return random.random(parameter.shape) < 0.8
        if "int" in parameter.dtype:
            limits = np.iinfo(parameter.dtype)
            low, high = ranges.get(parameter.name, (limits.min, limits.max))
            return random.integers(int(low), int(high), parameter.shape, endpoint=True)
        if parameter.name in ranges:
            return random.uniform(*ranges[parameter.name], parameter.shape)
        return random.standard_normal(parameter.shape)

    return {parameter.name: draw(parameter).astype(parameter.dtype) for parameter in parameters(text)}


def bind(text: str, ops: Mapping[str, Any], constant: Callable[[Array], Any]) -> Callable[..., Any]:
    """The file's function, calling `ops`. A list in arithmetic becomes an f32 `constant`, made once."""
    function = definition(text)
    function.name = "_graph"  # a file may share its name with an op that it calls
    scope = dict(ops)

    def hoist(operand: ast.expr) -> ast.expr:
        if not isinstance(operand, ast.List):
            return operand
        name = f"_constant{len(scope)}"
        scope[name] = constant(np.array(ast.literal_eval(operand), np.float32))
        return ast.copy_location(ast.Name(name, ast.Load()), operand)

    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.BinOp):
            node.left, node.right = hoist(node.left), hoist(node.right)
    exec(compile(ast.Module([function], []), "<workload>", "exec"), scope)
    bound: Callable[..., Any] = scope["_graph"]
    return bound


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)

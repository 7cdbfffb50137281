"""The table from ATen's ops to rules.

A rule takes the builder and then all of the op's arguments by position, in the order of its schema. It returns a value
or a sequence of them, in any dtype: each is then rounded to the one that PyTorch inferred.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

Rule: TypeAlias = Callable[..., Any]

RULES: dict[Any, Rule] = {}
# Views and tensors of one number. They cost nothing, so each is made again wherever it is needed, and never stored.
FREE: set[Any] = set()


def rule(names: str, is_free: bool = False) -> Callable[[Rule], Rule]:
    """`names` are like "add.Tensor" or "prims::fma", between spaces."""

    def register(function: Rule) -> Rule:
        for name in names.split():
            namespace, _, name = name.rpartition("::")
            packet, _, overload = name.partition(".")
            op = getattr(getattr(getattr(torch.ops, namespace or "aten"), packet), overload or "default")
            RULES[op] = function
            if is_free:
                FREE.add(op)
        return function

    return register

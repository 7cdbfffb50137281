"""How a function says which arrays it takes, so that a seed can draw them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Code = TypeVar("Code", bound=Callable[..., Any])

FLOATS = "float32 float64"


@dataclass(frozen=True)
class Function:
    code: Callable[..., Any]
    arguments: tuple[str, ...]
    dtypes: tuple[str, ...]
    ranges: dict[str, tuple[int, int]]
    work: str
    chains: bool


CATALOGUE: dict[str, Function] = {}


def takes(
    *arguments: str, dtypes: str = FLOATS, work: str = "", chains: bool = False, **ranges: tuple[int, int]
) -> Callable[[Code], Code]:
    """Adds a function to the catalogue.

    Each argument is its axes, as letters or digits: "hw3". "+n" is positive, "n<k" holds indices below k, and
    "hw:uint8" has a dtype of its own. `ranges` bound some letters. `work` names the axes of a temporary that is larger
    than any argument. A function that `chains` keeps a matrix's shape and dtype, so any other may follow it.
    """

    def add(code: Code) -> Code:
        CATALOGUE[code.__name__] = Function(code, arguments, tuple(dtypes.split()), ranges, work, chains)
        return code

    return add

"""What a trace assumed of its arguments, beyond what a guard can say, as a short program that the extension runs.

Its slots hold the arguments and then each step's result. A step fails if it raises, as a division by zero does, or if
its result is neither `expected` nor of that type.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Slot(NamedTuple):
    number: int  # an argument's position, or -1 for the first step, -2 for the second and so on


class Step(NamedTuple):
    function: Callable[..., Any]
    expected: Any
    operands: tuple[Any, ...]  # slots and constants; once compiled, each slot is an int and each constant a 1-tuple


class Conditions:
    def __init__(self) -> None:
        self._steps: dict[int, Step] = {}
        self._required: set[int] = set()

    def calculate(self, expected: Any, function: Callable[..., Any], *operands: Any) -> Slot:
        """A step that runs only if a required one needs it."""
        slot = Slot(~len(self._steps))
        self._steps[slot.number] = Step(function, expected, operands)
        return slot

    def require(self, expected: Any, function: Callable[..., Any], *operands: Any) -> Slot:
        slot = self.calculate(expected, function, *operands)
        self._required.add(slot.number)
        return slot

    def compile(self, argument_count: int) -> tuple[Step, ...]:
        needed = set(self._required)
        for index, step in reversed(self._steps.items()):
            if index in needed:
                needed.update(x.number for x in step.operands if type(x) is Slot and x.number < 0)
        places = {index: place for place, index in enumerate(sorted(needed, reverse=True), argument_count)}

        def encode(operand: Any) -> Any:
            return places.get(operand.number, operand.number) if type(operand) is Slot else (operand,)

        return tuple(
            step._replace(operands=tuple(map(encode, step.operands))) for step in map(self._steps.__getitem__, places)
        )

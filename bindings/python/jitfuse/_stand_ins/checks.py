"""Tells a check, such as `assert x.min() >= 0` or `if np.isnan(x).any(): raise ...`, from any other branch.

One side of a check can only raise. So tracing takes the other, and the program reports any call in which the data would
not have. NumPy then runs that call, and raises the function's own error.
"""

import dis
from functools import lru_cache
from types import CodeType

_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


def _must_raise(steps: list[dis.Instruction], places: dict[int, int], place: int) -> bool:
    for _ in steps:  # jumps may go round in a circle
        step = steps[place]
        if step.opname == "RAISE_VARARGS":
            return True
        if step.opname in _JUMPS:
            place = places[step.argval]
        elif step.opcode in dis.hasjrel or step.opname.startswith(("RETURN_", "YIELD_", "RERAISE")):
            return False
        else:
            place += 1
    return False


@lru_cache(maxsize=1024)
def passing_truth(code: CodeType, offset: int) -> bool | None:
    """The truth that gets past the check at this instruction, or None if it is no check."""
    steps = list(dis.get_instructions(code))
    places = {step.offset: place for place, step in enumerate(steps)}
    place = max(place for start, place in places.items() if start <= offset)
    if steps[place].opname == "COMPARE_OP" and not steps[place].argrepr.startswith("bool("):
        return None  # from Python 3.13, a comparison may ask for its own result's truth
    if steps[place].opname in ("TO_BOOL", "COMPARE_OP"):
        place = next(i for i in range(place + 1, len(steps)) if steps[i].opname != "EXTENDED_ARG")
    jump = steps[place]
    if not (jump.opname.startswith("POP_JUMP") and jump.opname.endswith(("_TRUE", "_FALSE"))):
        return None
    raises_there, raises_here = (_must_raise(steps, places, side) for side in (places[jump.argval], place + 1))
    return None if raises_there == raises_here else jump.opname.endswith("_TRUE") == raises_here

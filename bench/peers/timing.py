"""Times a call, from Python."""

import statistics
import timeit
from collections.abc import Callable

SHORTEST_SAMPLE = 100e-6  # a faster call is repeated within each sample, to hide the clock's own cost
FEWEST_SAMPLES = 2


def median_seconds(call: Callable[[], object], budget: float) -> float:
    """Spends about `budget` seconds on samples, after a third as long on refilling the caches and waking threads."""
    timer = timeit.Timer(call)
    spent = 0.0
    while spent < budget / 3:
        once = timer.timeit(1)
        spent += once
    calls = int(SHORTEST_SAMPLE / once) + 1
    samples = max(FEWEST_SAMPLES, int(budget / (once * calls)))
    return statistics.median(timer.repeat(samples, calls)) / calls

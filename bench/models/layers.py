"""The time of each step of a model on one core, beside the least that its arithmetic and its bytes could take."""

import json
import re
import statistics
import time
import timeit
from collections import Counter
from functools import cache, partial
from pathlib import Path

import jitfuse
import numpy as np

from bench.models.model import Inputs
from bench.peers.adapters.floor import TRIALS, Stream, library
from bench.peers.case import CACHE_LINE, aligned_copy
from bench.peers.race import Record
from bench.peers.timing import median_seconds

SECONDS = 1.0
FEWEST_RUNS = 5
TRACE_EVENTS = 1 << 16  # a trace keeps the latest so many

STEP = re.compile(r"^step \d+: .*\n(?:  .*\n)*", re.MULTILINE)
MULTIPLY_ADDS = re.compile(r", (\d+) multiply-adds$", re.MULTILINE)
BINDING = re.compile(r"^  (reads|writes) (.*): (.*), (\d+) bytes(?:, touching (\d+))?$", re.MULTILINE)


def fma_peak() -> float:
    """Floating-point operations a second in f32, on this core."""
    spin = partial(library().multiply_and_add, 1_000_000)
    return float(spin() / min(median_seconds(spin, 0.03) for _ in range(TRIALS)))


@cache
def seconds_to_move(read: int, written: int) -> float:
    """Time after time, so from the nearest cache that holds that many bytes."""
    arrays = [aligned_copy(np.ones(size, np.uint8)) for size in (read, written)]

    def fastest(lines: list[int]) -> float:
        streams = (Stream * 2)(*(Stream(a.ctypes.data, n, n) for a, n in zip(arrays, lines, strict=True)))
        calls = [partial(library().move_bytes, streams, 1, 1, 1, 1, bypass_cache) for bypass_cache in (False, True)]
        return min(min(timeit.repeat(call, number=1, repeat=TRIALS)) for call in calls)

    return max(fastest([read // CACHE_LINE, written // CACHE_LINE]) - fastest([0, 0]), 0)


def count_work(step: str) -> Record:
    """From a step of the stage `plan`. It has a line for each access, but a buffer's bytes count once."""
    touched: Counter[tuple[str, str, str, int]] = Counter()
    for verb, place, shape, size, part in BINDING.findall(step):
        touched[verb, place, shape, int(size)] += int(part or size)
    work: Record = {"multiply_adds": sum(map(int, MULTIPLY_ADDS.findall(step))), "weights": 0, "reads": 0, "writes": 0}
    for (verb, place, _, size), total in touched.items():
        work["weights" if place.startswith(("constant", "precomputed")) else verb] += min(total, size)
    return work | {"result": next((shape for verb, _, shape, _ in touched if verb == "writes"), "")}


def time_steps(path: Path, inputs: Inputs) -> list[Record]:
    program = jitfuse.load(path, threads=1, profile=True)
    program(*inputs.values())
    steps = [count_work(step) for step in STEP.findall(program.dump("plan"))]
    runs, end = 0, time.perf_counter() + SECONDS
    while runs < FEWEST_RUNS or time.perf_counter() < end:
        program(*inputs.values())
        runs += 1
    kept = min(runs, TRACE_EVENTS // max(len(steps), 1))
    events = json.loads(program.dump("trace"))["traceEvents"][-kept * len(steps) :]
    for index, step in enumerate(steps):
        own = events[index :: len(steps)]
        step |= {"name": own[0]["name"], "seconds": 1e-6 * statistics.median(event["dur"] for event in own)}
    return steps


def measure_layers(path: Path, inputs: Inputs) -> Record:
    """A weight is read once a run, so it comes from the cache that holds all of them. Other tensors are fresh."""
    steps, peak = time_steps(path, inputs), fma_peak()
    weights = sum(step["weights"] for step in steps)
    seconds_a_weight = seconds_to_move(weights, 0) / max(weights, 1)
    for step in steps:
        step["at_peak"] = 2 * step["multiply_adds"] / peak
        step["floor"] = step["weights"] * seconds_a_weight + seconds_to_move(step["reads"], step["writes"])
    return {"peak": peak, "steps": steps}

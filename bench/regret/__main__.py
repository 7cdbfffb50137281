"""Tests the estimator: times every candidate of every choice, and divides the time of the chosen schedule by the best.

docs/scheduler.md describes the method.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jitfuse
import numpy as np

from bench.regret.graphs import Graph, draw_graph

CHOICE = re.compile(r"choice (\d+): (.*)\? (.*)")
SAMPLE_SECONDS = 3e-4


@dataclass
class Schedule:
    name: str
    run: Callable[[], Any]
    seconds: float = float("inf")


def load(path: Path, target: str, forcing: str) -> Any:
    os.environ["JITFUSE_FORCE"] = forcing
    return jitfuse.load(path, threads=1, target=target)


def schedules_of(graph: Graph, path: Path, target: str) -> list[Schedule]:
    """The chosen schedule, and then each that differs from it by one forced choice."""
    path.write_text(graph.text())
    dtype = {"f32": np.float32, "f64": np.float64}[graph.dtype]
    inputs = [np.random.default_rng(0).random(shape).astype(dtype) for shape in graph.inputs.values()]
    chosen = load(path, target, "")
    out = chosen(*inputs)
    schedules = [Schedule("as chosen", partial(chosen, *inputs, out=out))]
    for number, question, candidates in CHOICE.findall(chosen.explain()):
        for index, candidate in enumerate(candidates.split(", ")):
            if not candidate.startswith("["):
                forced = load(path, target, f"{number}={index}")
                name = f"{number}={index}, {question}? {candidates}"
                schedules.append(Schedule(name, partial(forced, *inputs, out=out)))
    return schedules


def sample(run: Callable[[], Any], repeats: int) -> float:
    start = time.thread_time()
    for _ in range(repeats):
        run()
    return (time.thread_time() - start) / repeats


def race(schedules: list[Schedule], rounds: int) -> None:
    """Keeps each one's least time. They take turns, so that a busy moment falls on all alike."""
    for _ in range(rounds):
        for schedule in schedules:
            repeats = 1 + int(SAMPLE_SECONDS / sample(schedule.run, 1))
            schedule.seconds = min(schedule.seconds, sample(schedule.run, repeats))


def regret_of(schedules: list[Schedule], rounds: int) -> float:
    race(schedules, 2)
    close = [each for each in schedules[1:] if each.seconds < 1.5 * schedules[0].seconds]
    race([schedules[0], *close], rounds)
    return schedules[0].seconds / min(each.seconds for each in schedules)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --regret", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--graphs", type=int, default=180)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--target", default="host")
    parser.add_argument("--worst", type=int, default=10, help="how many of the worst graphs to print")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(arguments.graphs):
            graph = draw_graph(arguments.seed, index)
            schedules = schedules_of(graph, Path(folder) / "graph.jit", arguments.target)
            if len(schedules) > 1:
                regret = regret_of(schedules, arguments.rounds)
                best = min(schedules, key=lambda each: each.seconds)
                times = f"{schedules[0].seconds * 1e6:.0f} us, against {best.seconds * 1e6:.0f} us"
                rows.append((regret, f"graph {index}: {times} for {best.name}\n{graph.text()}"))
    for regret, description in sorted(rows, reverse=True)[: arguments.worst]:
        print(f"{regret:.2f}x on {description}", end="")
    regrets = [regret for regret, _ in rows]
    mean = statistics.geometric_mean(regrets)
    print(f"regret on {len(rows)} graphs with a choice: geometric mean {mean:.3f}, worst {max(regrets):.2f}")


if __name__ == "__main__":
    main()

"""The model benchmark's JSON as Markdown."""

import statistics
from collections.abc import Callable
from typing import Any

from bench.peers.race import Record
from bench.peers.report import TITLES, failures, figures, machine, mean_speedup, number, ratios, table, times


def speed(runs: list[Record]) -> str:
    titles = ["Model and length", "Threads", "jitfuse, ms", "ONNX Runtime, ms", "Speedup"]
    rows = [
        [name, str(run["threads"])]
        + [number(figures(run, name).get(peer), 1e-3) for peer in ("jitfuse", "onnxruntime")]
        + [times(ratios(run).get(name))]
        for run in runs
        for name in run["workloads"]
    ]
    means = [mean for run in runs if (mean := mean_speedup(run))]
    notes = [f"The geometric mean is {times(statistics.geometric_mean(means))}."] if means else []
    notes += [f"{TITLES[peer]} failed on {name}: `{error}`" for run in runs for name, peer, error in failures(run)]
    return "\n\n".join([machine(runs[0]), table(titles, rows), *notes])


def agreement(models: Record) -> str:
    rows = [[name, str(len(errors)), f"{max(errors.values()):.1e}"] for name, errors in models.items()]
    return table(["Model", "Shapes", "Largest difference, of the largest output"], rows)


def startup(models: Record) -> str:
    titles = ["Model", "Run by".ljust(12), "First result, ms", "Peak MiB", "New length, ms", "Kernels", "Later kernels"]
    units = {"first_result": 1e-3, "peak_bytes": 2**20, "new_length": 1e-3}
    rows = [
        [
            name,
            TITLES[peer],
            *(number(cost[key], unit) for key, unit in units.items()),
            *(str(cost.get(key, "-")) for key in ("kernels", "new_kernels")),
        ]
        for name, peers in models.items()
        for peer, cost in peers.items()
    ]
    return table(titles, rows)


def product(flops: Record) -> str:
    rows = [
        [TITLES.get(name, "FMA peak"), number(rate, 1e9), f"{rate / flops['peak']:.0%}"] for name, rate in flops.items()
    ]
    return table(["1024-cubed f32 product", "GFLOP/s", "Of peak"], rows)


SECTIONS: dict[str, Callable[[Any], str]] = {
    "agreement": agreement,
    "speed": speed,
    "startup": startup,
    "product": product,
}

"""The model benchmark's JSON as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bench.peers.race import Record
from bench.peers.report import TITLES, conditions, failures, figures, machine, number, ratios, table, times

RIVALS = ("onnxruntime", "openvino")
PEERS = ("jitfuse", *RIVALS)
RUNNERS = TITLES | {"saved": "jitfuse, saved", "mapped": "jitfuse, saved and mapped"}
FAMILIES = {True: "models of tokens", False: "other models"}


def wide_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Each column is as wide as its widest cell."""
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    first, *rest = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in [titles, *rows])
    return table(first, rest)


def with_errors(text: str, records: Iterable[tuple[str, str, Record]]) -> str:
    errors = [(name, peer, record["error"].splitlines()[0]) for name, peer, record in records if "error" in record]
    return "\n\n".join([text, *(f"{RUNNERS[peer]} failed on {name}: `{error}`" for name, peer, error in errors)])


def means(run: Record) -> list[str]:
    lines = []
    for takes_tokens, family in FAMILIES.items():
        names = {name for name, workload in run["workloads"].items() if workload["takes_tokens"] == takes_tokens}
        if speedups := [speedup for name, speedup in ratios(run, RIVALS).items() if name in names]:
            mean, least = times(statistics.geometric_mean(speedups)), times(min(speedups))
            lines.append(f"- On {conditions(run)}, {family}: a geometric mean of {mean}, and at least {least}.")
    return lines


def speed(runs: list[Record]) -> str:
    titles = ["Model and input", "Threads", *(f"{TITLES[peer]}, ms" for peer in PEERS), "Speedup"]
    rows = [
        [name, str(run["threads"])]
        + [number(figures(run, name).get(peer), 1e-3) for peer in PEERS]
        + [times(ratios(run, RIVALS).get(name))]
        for run in runs
        for name in run["workloads"]
    ]
    notes = [line for run in runs for line in means(run)]
    notes += dict.fromkeys(
        f"- {TITLES[peer]} failed on {name}: `{error}`" for run in runs for name, peer, error in failures(run)
    )
    return "\n\n".join([machine(runs[0]), wide_table(titles, rows), "\n".join(notes)])


def agreement(models: Record) -> str:
    rows = [
        [name, str(len(errors)), f"{np.max(list(errors.values())):.1e}"]
        for name, errors in models.items()
        if "error" not in errors
    ]
    text = wide_table(["Model", "Shapes", "Largest difference, of the largest output"], rows)
    return with_errors(text, ((name, "jitfuse", errors) for name, errors in models.items()))


def limits(group: list[Record], unit: float) -> list[str]:
    """A step can be no faster than the larger of its two limits."""
    seconds, at_peak, floor = (sum(step[key] for step in group) for key in ("seconds", "at_peak", "floor"))
    least = sum(max(step["at_peak"], step["floor"]) for step in group)
    ratio = seconds / least if least else None
    return [*(number(time or None, unit) for time in (seconds, at_peak, floor)), times(ratio)]


def limit_titles(unit: str) -> list[str]:
    return [f"Time, {unit}", "At FMA peak", "Memory floor", "Over limit"]


def steps(name: str, model: Record) -> str:
    """A row for each step, in the order that they run. Its ops follow the row, since their names can be long."""
    total = sum(step["seconds"] for step in model["steps"])
    rows = [
        [f"{index} {step['result']}", f"{step['seconds'] / total:.1%}", *limits([step], 1e-6)]
        for index, step in enumerate(model["steps"])
    ]
    lines = wide_table(["Step and result", "Share", *limit_titles("us")], rows).splitlines()
    ops = ["Ops", "---", *(" ".join(step["name"].replace("|", r"\|").split()) for step in model["steps"])]
    heading = f"{name}, on one thread. The FMA peak is {number(model['peak'], 1e9)} GFLOP/s.\n"
    return "\n".join([heading, *(f"{line} {text} |" for line, text in zip(lines, ops, strict=True))])


def layers(models: Record) -> str:
    rows = [
        [name, str(len(model["steps"])), *limits(model["steps"], 1e-3)]
        for name, model in models.items()
        if "error" not in model
    ]
    text = wide_table(["Model and input", "Steps", *limit_titles("ms")], rows)
    return with_errors(text, ((name, "jitfuse", model) for name, model in models.items()))


def startup(models: Record) -> str:
    titles = ["Model", "Run by", "First result, ms", "Peak MiB", "New length, ms", "Kernels", "Later kernels"]
    units = {"first_result": 1e-3, "peak_bytes": 2**20, "new_length": 1e-3}
    costs = [(name, peer, cost) for name, peers in models.items() for peer, cost in peers.items()]
    rows = [
        [
            name,
            RUNNERS[peer],
            *(number(cost.get(key), unit) for key, unit in units.items()),
            *(str(cost.get(key, "-")) for key in ("kernels", "new_kernels")),
        ]
        for name, peer, cost in costs
    ]
    return with_errors(wide_table(titles, rows), costs)


def product(flops: Record) -> str:
    rows = [
        [TITLES.get(name, "FMA peak"), number(rate, 1e9), f"{rate / flops['peak']:.0%}"] for name, rate in flops.items()
    ]
    return table(["1024-cubed f32 product", "GFLOP/s", "Of peak"], rows)


SECTIONS: dict[str, Callable[[Any], str]] = {
    "agreement": agreement,
    "speed": speed,
    "layers": layers,
    "startup": startup,
    "product": product,
}

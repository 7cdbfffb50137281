"""A run's JSON as Markdown, aligned so that it reads well in a terminal too."""

import statistics
from collections.abc import Sequence

from bench.peers.adapters import OURS, RIVALS
from bench.peers.race import Record

TITLES = {
    "floor": "Floor",
    "jitfuse": "jitfuse",
    "unfused": "Unfused",
    "serial": "One thread",
    "xla": "XLA",
    "inductor": "Inductor",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "eager": "Eager PyTorch",
}
BASELINES = {"a peer": RIVALS, "unfused": ("unfused",), "one thread": ("serial",)}
NAME_WIDTH = 22


def line(titles: Sequence[str], cells: Sequence[str]) -> str:
    numbers = (cell.rjust(max(len(title), 8)) for title, cell in zip(titles[1:], cells[1:], strict=True))
    return f"| {' | '.join([cells[0].ljust(NAME_WIDTH), *numbers])} |"


def table(titles: Sequence[str], rows: Sequence[Sequence[str]] = ()) -> str:
    rule = ["-" * max(len(titles[0]), NAME_WIDTH), *(":".rjust(max(len(title), 8), "-") for title in titles[1:])]
    return "\n".join(line(titles, cells) for cells in [titles, rule, *rows])


def number(value: float | None, unit: float = 1) -> str:
    if value is None:
        return "-"
    value /= unit
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def times(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def figures(run: Record, workload: str, key: str = "seconds") -> dict[str, float]:
    return {peer: record[key] for peer, record in run["workloads"][workload]["peers"].items() if key in record}


def ratios(run: Record, others: Sequence[str] = RIVALS, key: str = "seconds") -> dict[str, float]:
    """For each workload, the time of the fastest of the others over jitfuse's."""
    found = {}
    for workload in run["workloads"]:
        seconds = figures(run, workload, key)
        theirs = [seconds[peer] for peer in others if peer in seconds]
        if theirs and "jitfuse" in seconds:
            found[workload] = min(theirs) / seconds["jitfuse"]
    return found


def mean_speedup(run: Record, others: Sequence[str] = RIVALS) -> float | None:
    speedups = ratios(run, others).values()
    return statistics.geometric_mean(speedups) if speedups else None


def failures(run: Record) -> list[tuple[str, str, str]]:
    return [
        (workload, peer, record["error"].splitlines()[0])
        for workload, result in run["workloads"].items()
        for peer, record in result["peers"].items()
        if "error" in record
    ]


def conditions(run: Record) -> str:
    parts = [
        f"{run['threads']} thread{'s' * (run['threads'] > 1)}",
        run.get("scale", 1) != 1 and f"{run['scale']:g} times the size",
        run.get("odd") and "odd extents",
        run["target"],
    ]
    return ", ".join(filter(None, parts))


def machine(run: Record) -> str:
    versions = [
        f"{TITLES[peer]} {version}" for peer, version in run["versions"].items() if version and peer not in OURS[1:]
    ]
    return "; ".join([run["cpu"], f"Python {run['python']}", *versions]) + "."


def titles(run: Record) -> list[str]:
    return ["Workload", *(TITLES[peer] for peer in run["versions"]), "Speedup", "Of floor"]


def heading(run: Record) -> str:
    return f"Microseconds a call, {conditions(run)}. {machine(run)}\n\n{table(titles(run))}"


def row(run: Record, workload: str) -> str:
    seconds, floor = figures(run, workload), ratios(run, ["floor"]).get(workload)
    cells = [number(seconds.get(peer), 1e-6) for peer in run["versions"]]
    return line(titles(run), [workload, *cells, times(ratios(run).get(workload)), times(floor and 1 / floor)])


def losses(speedups: dict[str, float]) -> str:
    slower = [f"{name} ({times(speedup)})" for name, speedup in sorted(speedups.items()) if round(speedup, 2) < 1]
    return ", ".join(slower) or ("none" if speedups else "-")


def first_results(run: Record) -> str:
    firsts = [figures(run, workload, "first_result") for workload in run["workloads"]]
    samples = {peer: [first[peer] for first in firsts if peer in first] for peer in ("jitfuse", *RIVALS)}
    text = ", ".join(f"{TITLES[peer]} {number(statistics.median(s), 1e-3)} ms" for peer, s in samples.items() if s)
    against_xla = ratios(run, ["xla"], "first_result").values()
    return text + (f"; jitfuse takes {1 / statistics.median(against_xla):.2f} of XLA's time" if against_xla else "")


def summary(run: Record) -> str:
    lines = [f"From graph to first result, as medians: {first_results(run) or 'not measured'}."]
    if ratios(run):
        lines.append(
            f"Speedup over the fastest peer of each workload, as a geometric mean: {times(mean_speedup(run))}."
        )
    compared = {title: ratios(run, others) for title, others in BASELINES.items()}
    lines += [f"Slower than {title}: {losses(speedups)}." for title, speedups in compared.items() if speedups]
    lines += [f"{TITLES[peer]} failed on {workload}: `{error}`" for workload, peer, error in failures(run)]
    return "\n".join(f"- {text}" for text in lines)

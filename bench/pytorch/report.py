"""The PyTorch benchmark's JSON as Markdown."""

import statistics

from bench.peers import report
from bench.peers.race import Record
from bench.peers.report import TITLES, figures, number, ratios, times

COMPILERS = "jitfuse", "inductor"


def titles(run: Record) -> list[str]:
    firsts = [f"First result, {TITLES[peer]}" for peer in COMPILERS]
    return ["Workload", *(TITLES[peer] for peer in run["versions"]), "Speedup", *firsts]


def heading(run: Record) -> str:
    text = f"Milliseconds a step, and seconds to the first result, on {report.conditions(run)}. {report.machine(run)}"
    return f"{text}\n\n{report.table(titles(run))}"


def row(run: Record, workload: str) -> str:
    seconds, firsts = figures(run, workload), figures(run, workload, "first_result")
    cells = [number(seconds.get(peer), 1e-3) for peer in run["versions"]]
    cells += [times(ratios(run).get(workload)), *(number(firsts.get(peer)) for peer in COMPILERS)]
    return report.line(titles(run), [workload, *cells])


def summary(run: Record) -> str:
    start = "in a new process" if run["cold"] else "in a process that has compiled before"
    compared = {
        "Speedup over the faster peer": ratios(run),
        f"First result sooner than Inductor's with an empty cache, {start}": ratios(run, ["inductor"], "first_result"),
    }
    lines = [
        f"{title}: a geometric mean of {times(statistics.geometric_mean(found.values()))}, "
        f"and at least {times(min(found.values()))}."
        for title, found in compared.items()
        if found
    ]
    lines += [f"{TITLES[peer]} failed on {workload}: `{error}`" for workload, peer, error in report.failures(run)]
    return "\n".join(f"- {line}" for line in lines)


def section(runs: list[Record]) -> str:
    tables = (
        "\n".join([heading(run), *(row(run, name) for name in run["workloads"]), "", summary(run)]) for run in runs
    )
    return "\n\n".join(tables)

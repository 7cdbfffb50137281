"""A run of the kernels as Markdown."""

import statistics

from bench.peers import report
from bench.peers.race import Record

TITLES = {"jitfuse": "jitfuse", "numpy": "NumPy", "numba": "Numba", "jax": "JAX"}


def titles(run: Record) -> list[str]:
    firsts = [f"First, {TITLES[peer]}" for peer in run["versions"] if peer != "numpy"]
    return ["Kernel", *(TITLES[peer] for peer in run["versions"]), "Over NumPy", *firsts]


def heading(run: Record) -> str:
    versions = "; ".join(f"{TITLES[peer]} {version}" for peer, version in run["versions"].items())
    return (
        "Milliseconds a call on one thread, and of the first call. A dash means that the peer cannot run the kernel as "
        f"it is\nwritten. {run['cpu']}; {versions}.\n\n{report.table(titles(run))}"
    )


def row(run: Record, name: str) -> str:
    seconds, first = report.figures(run, name), report.figures(run, name, "first_result")
    cells = [report.number(seconds.get(peer), 1e-3) for peer in run["versions"]]
    cells.append(report.times(report.ratios(run, ["numpy"]).get(name)))
    cells += [report.number(first.get(peer), 1e-3) for peer in run["versions"] if peer != "numpy"]
    return report.line(titles(run), [name, *cells])


def summary(run: Record) -> str:
    lines = [
        f"- Over {title}, on the {len(speedups)} that both run: {statistics.geometric_mean(speedups.values()):.2f}x "
        f"as a geometric mean. Slower on: {report.losses(speedups)}."
        for peer, title in TITLES.items()
        if peer != "jitfuse" and (speedups := report.ratios(run, [peer]))
    ]
    lines += [f"- jitfuse failed on {name}: {error}" for name, peer, error in report.failures(run) if peer == "jitfuse"]
    return "\n".join(lines)


def section(run: Record) -> str:
    return "\n".join([heading(run), *(row(run, name) for name in run["workloads"]), "", summary(run)])

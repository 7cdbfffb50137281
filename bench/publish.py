"""Writes measured figures into docs/performance.md, and draws its chart.

    python -m bench.publish FILE.json...

The files come from `./dev bench --json` with --peers, --models, --kernels or --torch. The first run of the peers gets
the table and the chart; each run gets a row of the overview. What no file measures is left as it is.
"""

import json
import re
import sys
from pathlib import Path

from bench.kernels import report as kernels
from bench.models import report as models
from bench.peers import report
from bench.peers.chart import draw_chart
from bench.peers.race import ROOT, Record
from bench.pytorch import report as torch_report

PAGE = ROOT / "docs/performance.md"
SECTIONS = {**models.SECTIONS, "kernels": kernels.section}


def overview(runs: list[Record]) -> str:
    titles = [
        "Conditions",
        "Speedup",
        "Over unfused",
        *(f"Slower than {title}" for title in report.BASELINES),
        "Failed",
    ]
    rows = [
        [
            report.conditions(run),
            report.times(report.mean_speedup(run)),
            report.times(report.mean_speedup(run, ["unfused"])),
            *(report.losses(report.ratios(run, others)) for others in report.BASELINES.values()),
            ", ".join(f"{report.TITLES[peer]} on {name}" for name, peer, _ in report.failures(run)) or "none",
        ]
        for run in runs
    ]
    return report.table(titles, rows)


def workloads(run: Record) -> str:
    table = "\n".join([report.heading(run), *(report.row(run, name) for name in run["workloads"])])
    return f"![Speedup over the fastest peer of each workload](performance.svg)\n\n{table}\n\n{report.summary(run)}"


def fill(page: str, name: str, text: str) -> str:
    before, _, after = re.split(rf"(<!-- {name} -->.*<!-- /{name} -->)", page, flags=re.DOTALL)
    return f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}"


def publish(results: list[Record], page: Path) -> None:
    runs = [result for result in results if "workloads" in result]
    sections = {name: write(result[name]) for result in results for name, write in SECTIONS.items() if name in result}
    if torch_runs := [result["torch"] for result in results if "torch" in result]:
        sections["torch"] = torch_report.section(torch_runs)
    if runs:
        sections |= {"workloads": workloads(runs[0]), "overview": overview(runs)}
        page.with_suffix(".svg").write_text(draw_chart(runs[0]))
    text = page.read_text()
    for name, section in sections.items():
        text = fill(text, name, section)
    page.write_text(text)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    publish([json.loads(Path(name).read_text()) for name in sys.argv[1:]], PAGE)

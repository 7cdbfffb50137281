"""A run's JSON as an SVG chart: jitfuse's speedup over the fastest peer of each workload, on a logarithmic axis."""

import math
from html import escape

from bench.peers import report
from bench.peers.adapters import RIVALS
from bench.peers.race import Record

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 170, 620, 84, 19
INK, MUTED, GRID, AHEAD, BEHIND = "#1f2328", "#656d76", "#d8dee4", "#2f6fb7", "#c9552b"


def label(x: float, y: float, text: str, anchor: str = "start", fill: str = INK, size: int = 12) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{fill}" font-size="{size}">{escape(text)}</text>'


def draw_chart(run: Record) -> str:
    speedups = sorted(report.ratios(run).items(), key=lambda item: -item[1])
    exponents = [0, 1, *(math.log2(speedup) for _, speedup in speedups)]
    low, high = math.floor(min(exponents)), math.ceil(max(exponents))
    bottom = TOP + ROW * len(speedups)

    def position(speedup: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(speedup) - low) / (high - low)

    mean = report.times(report.mean_speedup(run))
    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 16}" fill="white"/>',
        label(16, 28, f"jitfuse against the fastest peer of each workload: {mean}", size=17),
        label(
            16, 48, f"Geometric mean of {len(speedups)} workloads; {report.conditions(run)}; {run['cpu']}", fill=MUTED
        ),
        label(WIDTH - 16, TOP - 8, "fastest peer", "end", MUTED),
    ]
    for tick in (2.0**exponent for exponent in range(low, high + 1)):
        parts.append(f'<path d="M{position(tick):.1f} {TOP}V{bottom}" stroke="{INK if tick == 1 else GRID}"/>')
        parts.append(label(position(tick), TOP - 8, f"{tick:g}x", "middle", MUTED))
    for index, (workload, speedup) in enumerate(speedups):
        y = TOP + ROW * index + 14
        start, end = sorted([position(1), position(speedup)])
        seconds = report.figures(run, workload)
        fastest = min(RIVALS, key=lambda peer: seconds.get(peer, math.inf))
        colour = AHEAD if speedup >= 1 else BEHIND
        parts += [
            label(LEFT - 10, y, workload, "end"),
            f'<rect x="{start:.1f}" y="{y - 11}" width="{end - start:.1f}" height="13" fill="{colour}"/>',
            label(end + 5, y, report.times(speedup)),
            label(WIDTH - 16, y, report.TITLES[fastest], "end", MUTED),
        ]
    size = f'width="{WIDTH}" height="{bottom + 16}" viewBox="0 0 {WIDTH} {bottom + 16}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *parts, "</svg>\n"])

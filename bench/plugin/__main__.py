"""Times ONNX Runtime with and without jitfuse's plugin. docs/onnxruntime.md describes the method."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.models.inputs import model_inputs
from bench.models.store import FOLDER, find_models
from bench.peers.adapters import Settings
from bench.peers.adapters.onnxruntime import open_session
from bench.peers.adapters.plugin import run_and_count
from bench.peers.case import Case, relative_error, save_arrays
from bench.peers.race import ROOT, Record, describe, race, start_peers
from bench.peers.report import number, table, times
from bench.peers.source import Array
from bench.peers.workload import WORKLOADS, make_case
from bench.publish import fill

PAGE = ROOT / "docs/onnxruntime.md"
SIDES = ("onnxruntime", "plugin")
TOLERANCE = 1e-4

Races = dict[int, dict[str, Record]]  # by the number of threads, then by side


def images(_: Path, batch: int) -> dict[str, Array]:
    return {"pixel_values": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


MODELS = {
    "minilm": {f"{length} tokens": partial(model_inputs, batch=1, length=length) for length in (16, 128, 512)},
    "microsoft_resnet50": {"1 image": partial(images, batch=1)},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --plugin", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"a workload, {' or '.join(MODELS)}; by default, all")
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--rounds", type=int, default=5)
    add("--folder", type=Path, default=FOLDER, help="where the models are kept; missing ones are made")
    add("--publish", action="store_true", help="also write the figures into docs/onnxruntime.md")
    arguments = parser.parse_args()
    known = [*sorted(path.stem for path in WORKLOADS.glob("*.jit")), *MODELS]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    arguments.names = arguments.names or known
    return arguments


def cases(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Case]]:
    """Each case replaces the files of the one before. A model's expected outputs are stock ONNX Runtime's."""
    for name in arguments.names:
        if name not in MODELS:
            yield name, make_case((WORKLOADS / f"{name}.jit").read_text(), folder)
            continue
        [path] = find_models(arguments.folder, [name])
        for size, make_inputs in MODELS[name].items():
            inputs = make_inputs(path)
            outputs = {str(i): output for i, output in enumerate(open_session(path, 1).run(None, inputs))}
            expected = list(save_arrays(folder, "expected", outputs).values())
            yield f"{name}, {size}", Case(path, path, save_arrays(folder, "input", inputs), expected, {}, TOLERANCE)


def inspect(name: str, case: Case) -> list[str]:
    """What ran, and how far it is from what is expected. A case that the plugin leaves alone measures nothing."""
    outputs, nodes = run_and_count(case.onnx, case.load_inputs())
    if not nodes["jitfuse"]:
        sys.exit(f"{name}: none of our nodes ran")
    error = max(
        relative_error(1.0 * ours, 1.0 * np.load(path)) for ours, path in zip(outputs, case.expected, strict=True)
    )
    return [f"{nodes['jitfuse']} of {nodes.total()}", f"{error:.0e}"]


def speedup(records: dict[str, Record]) -> float | None:
    stock, plugin = (records[side].get("seconds") for side in SIDES)
    return stock and plugin and stock / plugin


def titles(first: str, counts: list[int]) -> list[str]:
    return [first, *(f"{title}, {count}" for count in counts for title in ("Stock", "Plugin", "Speedup"))]


def cells(races: Races) -> list[str]:
    return [
        cell
        for records in races.values()
        for cell in [*(number(records[side].get("seconds"), 1e-6) for side in SIDES), times(speedup(records))]
    ]


def workload_section(results: dict[str, Races], counts: list[int]) -> str:
    means = []
    for count in counts:
        speedups = [ratio for races in results.values() if (ratio := speedup(races[count]))]
        means += ["", "", times(statistics.geometric_mean(speedups) if speedups else None)]
    rows = [[name, *cells(races)] for name, races in results.items()]
    return table(titles("Workload", counts), [*rows, ["**Geometric mean**", *means]])


def model_section(results: dict[str, Races], notes: dict[str, list[str]], counts: list[int]) -> str:
    rows = [[name, *cells(races), *notes[name]] for name, races in results.items()]
    return table([*titles("Model", counts), "Our nodes", "Difference"], rows)


def measure(arguments: argparse.Namespace, folder: Path) -> tuple[str, bool]:
    """The figures as Markdown, and whether the plugin was right throughout."""
    results: dict[str, Races] = {}
    notes = {}
    for count in arguments.threads:
        with start_peers(SIDES, Settings(count)) as peers:
            machine = describe(peers)
            for name, case in cases(arguments, folder):
                if name not in notes:
                    notes[name] = inspect(name, case)
                records = race(peers, case, Settings(count), arguments.rounds)
                results.setdefault(name, {})[count] = records
                print(f"{name}, threads={count}: {times(speedup(records))}", file=sys.stderr)
    models = {name: races for name, races in results.items() if name.split(",")[0] in MODELS}
    workloads = {name: races for name, races in results.items() if name not in models}
    errors = {
        (name, side): record["error"].splitlines()[0]
        for name, races in results.items()
        for records in races.values()
        for side, record in records.items()
        if "error" in record
    }
    sections = [
        f"Microseconds a call, by thread count. {machine['cpu']}; ONNX Runtime {machine['versions']['plugin']}.",
        workloads and workload_section(workloads, arguments.threads),
        models and model_section(models, notes, arguments.threads),
        "\n".join(
            f"- {name} failed {'with' if side == 'plugin' else 'without'} the plugin: `{error}`"
            for (name, side), error in errors.items()
        ),
    ]
    return "\n\n".join(section for section in sections if section), all(side != "plugin" for _, side in errors)


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        text, is_right = measure(arguments, Path(folder))
    print(text)
    if arguments.publish:
        PAGE.write_text(fill(PAGE.read_text(), "plugin", text))
    return not is_right


if __name__ == "__main__":
    sys.exit(main())

"""Runs whole transformer models on jitfuse and on ONNX Runtime. docs/performance.md describes the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import jitfuse
import numpy as np

from bench.models import report
from bench.models.inputs import model_inputs
from bench.models.store import FOLDER, find_models
from bench.peers.adapters import Settings
from bench.peers.adapters.floor import library
from bench.peers.adapters.onnxruntime import open_session
from bench.peers.case import Case, relative_error, save_arrays
from bench.peers.race import ROOT, Record, describe, pinned, race, start_peers
from bench.peers.report import failures
from bench.peers.source import as_tuple
from bench.peers.timing import median_seconds
from bench.peers.workload import make_case

MODELS = ("minilm", "distilgpt2", "llama")
PEERS = ("jitfuse", "onnxruntime")
TOLERANCE = 1e-4
SHAPES = ((1, 1), (1, 9), (2, 16), (3, 37), (8, 4), (1, 200))
SIDE = 1024


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --models", description=__doc__)
    add = parser.add_argument
    add("--model", action="append", choices=MODELS, help="run only this one; may be repeated")
    add("--part", action="append", choices=report.SECTIONS, help="measure only this; may be repeated")
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--lengths", type=int, nargs="+", default=[16, 128, 512])
    add("--rounds", type=int, default=3)
    add("--folder", type=Path, default=FOLDER, help="where the models are kept; missing ones are made")
    add("--json", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if min(arguments.rounds, *arguments.lengths) < 1:
        parser.error("--rounds and --lengths must be positive")
    return arguments


def agreement(path: Path) -> dict[str, float]:
    """One compiled program, at every shape."""
    program, session = jitfuse.load(path), open_session(path, threads=1)
    errors = {}
    for batch, length in SHAPES:
        inputs = model_inputs(path, batch, length)
        pairs = zip(as_tuple(program(**inputs)), session.run(None, inputs), strict=True)
        errors[f"{batch}x{length}"] = max(relative_error(ours, theirs) for ours, theirs in pairs)
    return errors


def model_case(path: Path, length: int, folder: Path) -> Case:
    inputs = model_inputs(path, 1, length)
    expected = {str(i): output for i, output in enumerate(open_session(path, threads=1).run(None, inputs))}
    files = list(save_arrays(folder, "expected", expected).values())
    return Case(path, path, save_arrays(folder, "input", inputs), files, {}, TOLERANCE)


def speed(paths: list[Path], threads: int, arguments: argparse.Namespace, folder: Path) -> Record:
    settings = Settings(threads)
    with start_peers(PEERS, settings) as peers:
        run = {**describe(peers), **asdict(settings), "workloads": {}}
        for path in paths:
            for length in arguments.lengths:
                records = race(peers, model_case(path, length, folder), settings, arguments.rounds)
                run["workloads"][f"{path.stem}, {length}"] = {"peers": records}
    return run


def startup(path: Path, folder: Path) -> Record:
    inputs: dict[str, Any] = model_inputs(path, 1, 128)
    np.savez(folder / "inputs.npz", **inputs)
    command = [sys.executable, "-m", "bench.models.startup"]
    with pinned(1):
        return {
            peer: json.loads(subprocess.check_output([*command, peer, path, folder / "inputs.npz"], cwd=ROOT))
            for peer in PEERS
        }


def product(rounds: int, folder: Path) -> dict[str, float]:
    """Floating-point operations a second, on one core. Neither operand is a constant, so packing is timed too."""
    case = make_case(f"def product(a: f32[{SIDE}, {SIDE}], b: f32[{SIDE}, {SIDE}]):\n    return a @ b\n", folder)
    spin = partial(library().multiply_and_add, 1_000_000)
    with start_peers(PEERS, Settings(1)) as peers:
        records = race(peers, case, Settings(1), rounds)
        peak = spin() / min(median_seconds(spin, 0.05) for _ in range(rounds))
    for peer, record in records.items():
        if "error" in record:
            sys.exit(f"{peer}: {record['error']}")
    return {"peak": peak} | {peer: 2 * SIDE**3 / record["seconds"] for peer, record in records.items()}


def measure(part: str, arguments: argparse.Namespace, folder: Path) -> Any:
    if part == "product":
        return product(arguments.rounds, folder)
    paths = find_models(arguments.folder, arguments.model or MODELS)
    if part == "speed":
        return [speed(paths, threads, arguments, folder) for threads in arguments.threads]
    return {path.stem: agreement(path) if part == "agreement" else startup(path, folder) for path in paths}


def is_right(results: Record) -> bool:
    errors = [error for model in results.get("agreement", {}).values() for error in model.values()]
    return all(error <= TOLERANCE for error in errors) and not any(map(failures, results.get("speed", [])))


def main() -> int:
    arguments, results = parse_arguments(), {}
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.part or report.SECTIONS:
            results[part] = measure(part, arguments, Path(folder))
            print(report.SECTIONS[part](results[part]), end="\n\n", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    return not is_right(results)


if __name__ == "__main__":
    sys.exit(main())

"""Runs whole models on jitfuse, ONNX Runtime and OpenVINO. docs/performance.md describes the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import jitfuse
import numpy as np

from bench.models import report
from bench.models.layers import fma_peak, measure_layers
from bench.models.model import Inputs, Model
from bench.models.report import PEERS
from bench.models.startup import FROM_FILE, USUAL_LENGTHS
from bench.models.store import FOLDER, find_models
from bench.peers.adapters import Settings
from bench.peers.adapters.onnxruntime import open_session
from bench.peers.case import Case, relative_error, save_arrays
from bench.peers.race import ROOT, Record, describe, pinned, race, start_peers
from bench.peers.source import as_tuple
from bench.peers.workload import make_case

TRANSFORMERS = ("minilm", "distilgpt2", "llama")
VISION = ("resnet18", "resnet50", "mobilenetv3_small_100", "efficientnet_b0", "convnext_tiny")
QUANTIZED = ("minilm_int8", "resnet50_int8")
USUAL_MODELS = (*TRANSFORMERS, *VISION, *QUANTIZED, "whisper_tiny_encoder")
MODELS = (
    *USUAL_MODELS,
    *("mobilenetv2_100", "regnety_004", "densenet121", "vgg11_bn", "unet", "lraspp", "detr_resnet50", "swin_tiny"),
    *("dinov2_small", "bilstm", "gru_tagger", "crnn", "wav2vec2", "whisper_tiny_decoder", "t5_small", "seq2seq"),
)
BATCHES_AND_LENGTHS = ((1, 1), (1, 9), (2, 16), (3, 37), (8, 4), (1, 200))
SIDE = 1024
STARTS = 3  # of each peer, since memory that a virtual machine has not touched lately is slow to get


def name_or_file(text: str) -> str:
    if text not in MODELS and not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is neither a file nor one of {', '.join(MODELS)}")
    return text


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name, int(size)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --models", description=__doc__)
    add, several = parser.add_argument, partial(parser.add_argument, action="extend", nargs="+")
    several("--model", type=name_or_file, help=f"run only these: ONNX files, or any of {', '.join(MODELS)}")
    several("--part", choices=report.SECTIONS, help="measure only these")
    add("--threads", type=positive, nargs="+", default=[1, 2])
    add("--batch", type=positive, default=1, help="the size of a dynamic first dim")
    add("--lengths", type=positive, nargs="+", default=[16, 128, 512], help="for a model that takes input_ids")
    add("--sides", type=positive, nargs="+", default=[224], help="for the other dynamic dims of other models")
    several("--dim", type=named_size, default=[], metavar="NAME=SIZE", help="fixes a dynamic dim")
    add("--rounds", type=positive, default=5)
    add("--folder", type=Path, default=FOLDER, help="where the named models are kept; missing ones are made")
    add("--json", type=Path, metavar="FILE")
    return parser.parse_args()


def open_models(arguments: argparse.Namespace) -> list[Model]:
    wanted, dims = arguments.model or USUAL_MODELS, dict(arguments.dim)
    names = [name for name in wanted if name in MODELS]
    kept = dict(zip(names, find_models(arguments.folder, names), strict=True))
    models = [Model(kept.get(name) or Path(name).resolve(), dims) for name in wanted]
    if unknown := set(dims).difference(*(model.dim_names for model in models)):
        sys.exit(f"--dim: no model has a dynamic dim named '{min(unknown)}'")
    if len({model.name for model in models}) < len(models):
        sys.exit("--model: two of the models have the same name")
    return models


def asked_sizes(model: Model, arguments: argparse.Namespace) -> list[tuple[int, int]]:
    return [(arguments.batch, size) for size in (arguments.lengths if model.takes_tokens else arguments.sides)]


def trials(models: list[Model], arguments: argparse.Namespace) -> Iterator[tuple[str, Model, Inputs]]:
    for model in models:
        for shape, inputs in model.distinct_inputs(asked_sizes(model, arguments)):
            yield f"{model.name}, {shape}", model, inputs


def or_error(measure: Callable[..., Record], *arguments: Any) -> Record:
    """A model that jitfuse refuses must not cost the figures of the others."""
    try:
        return measure(*arguments)
    except (ValueError, TypeError, IndexError, NotImplementedError) as error:
        return {"error": str(error)}


def agreement(model: Model, arguments: argparse.Namespace) -> Record:
    """One compiled program, at every shape."""
    program, session = jitfuse.load(model.path), open_session(model.path, threads=1)
    asked = asked_sizes(model, arguments)
    sizes = BATCHES_AND_LENGTHS if model.takes_tokens else [*asked, (3, asked[0][1])]
    errors = {}
    for shape, inputs in model.distinct_inputs(sizes):
        pairs = zip(as_tuple(program(*inputs.values())), session.run(None, inputs), strict=True)
        errors[shape] = float(np.max([relative_error(1.0 * ours, 1.0 * theirs) for ours, theirs in pairs]))
    return errors


def model_case(model: Model, inputs: Inputs, folder: Path) -> Case:
    path = model.path
    expected = {str(i): output for i, output in enumerate(open_session(path, threads=1).run(None, inputs))}
    files = list(save_arrays(folder, "expected", expected).values())
    return Case(path, path, save_arrays(folder, "input", inputs), files, {}, model.tolerance)


def speed(models: list[Model], threads: int, arguments: argparse.Namespace, folder: Path) -> Record:
    settings = Settings(threads)
    # No peer here uses OpenMP, but NumPy's BLAS may. It would bind the main thread, and so all later ones, to one core.
    with start_peers(PEERS, settings, OMP_PROC_BIND="false") as peers:
        run = {**describe(peers), **asdict(settings), "workloads": {}}
        for name, model, inputs in trials(models, arguments):
            records = race(peers, model_case(model, inputs, folder), settings, arguments.rounds)
            run["workloads"][name] = {"peers": records, "takes_tokens": model.takes_tokens}
    return run


def layers(models: list[Model], arguments: argparse.Namespace) -> Record:
    results = {}
    with pinned(1):
        for name, model, inputs in trials(models, arguments):
            results[name] = or_error(measure_layers, model.path, inputs)
            if arguments.model and "error" not in results[name]:
                print(report.steps(name, results[name]), end="\n\n", flush=True)
    return results


def startup(model: Model, arguments: argparse.Namespace, folder: Path) -> Record:
    size = max(USUAL_LENGTHS) if model.takes_tokens else arguments.sides[0]
    inputs: dict[str, Any] = model.inputs(arguments.batch, size)
    np.savez(folder / "inputs.npz", **inputs)
    (folder / "inputs.jitfuse").unlink(missing_ok=True)  # the last model's

    def start(peer: str) -> Any:
        command = [sys.executable, "-m", "bench.models.startup", peer, str(model.path), str(folder / "inputs.npz")]
        command += ["--lengths"] * model.takes_tokens
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            return {"error": done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"}
        return json.loads(done.stdout)

    with pinned(1):
        rounds = [{peer: start(peer) for peer in ("jitfuse", *FROM_FILE, *report.RIVALS)} for _ in range(STARTS)]
    return {
        peer: min((figures[peer] for figures in rounds), key=lambda found: found.get("first_result", 0))
        for peer in rounds[0]
    }


def product(rounds: int, folder: Path) -> dict[str, float]:
    """Floating-point operations a second, on one core. Neither operand is a constant, so packing is timed too."""
    case = make_case(f"def product(a: f32[{SIDE}, {SIDE}], b: f32[{SIDE}, {SIDE}]):\n    return a @ b\n", folder)
    with start_peers(PEERS, Settings(1)) as peers:
        records, peak = race(peers, case, Settings(1), rounds), fma_peak()
    for peer, record in records.items():
        if "error" in record:
            sys.exit(f"{peer}: {record['error']}")
    return {"peak": peak} | {peer: 2 * SIDE**3 / record["seconds"] for peer, record in records.items()}


def measure(part: str, models: list[Model], arguments: argparse.Namespace, folder: Path) -> Any:
    match part:
        case "agreement":
            return {model.name: or_error(agreement, model, arguments) for model in models}
        case "speed":
            return [speed(models, threads, arguments, folder) for threads in arguments.threads]
        case "layers":
            return layers(models, arguments)
        case "startup":
            return {model.name: startup(model, arguments, folder) for model in models}
        case _:
            return product(arguments.rounds, folder)


def is_right(results: Record, models: list[Model]) -> bool:
    """Only jitfuse's failures count."""
    agreements = results.get("agreement", {})
    ours = [*agreements.values(), *results.get("layers", {}).values()]
    ours += [peers["jitfuse"] for peers in results.get("startup", {}).values()]
    ours += [each["peers"]["jitfuse"] for run in results.get("speed", []) for each in run["workloads"].values()]
    if any("error" in record for record in ours):
        return False
    return all(error <= model.tolerance for model in models for error in agreements.get(model.name, {}).values())


def main() -> int:
    arguments, results = parse_arguments(), {}
    parts = arguments.part or [part for part in report.SECTIONS if part != "product" or not arguments.model]
    models = [] if parts == ["product"] else open_models(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for part in parts:
            results[part] = measure(part, models, arguments, Path(folder))
            print(report.SECTIONS[part](results[part]), end="\n\n", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    return not is_right(results, models)


if __name__ == "__main__":
    sys.exit(main())

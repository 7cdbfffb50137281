"""Decodes with a language model on jitfuse and ONNX Runtime. docs/performance.md describes the method."""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jitfuse
import numpy as np
import onnx
import onnxruntime

from bench.decode.products import race_products
from bench.models.store import FOLDER
from bench.peers.adapters.floor import Stream, library
from bench.peers.case import CACHE_LINE
from bench.peers.race import ROOT
from examples.generate import generate

SETTLING_SECONDS = 0.3  # for the other runtime's threads to stop spinning
FORMS = ["f32", "int8", "q4"]
MIB = 1 << 20
# With quantized activations, one rounding that falls the other way moves all later ones, so two right answers differ
# about as much as each does from f32. Ours may be this many times as far from f32 as ONNX Runtime's.
MOST_ERROR_RATIO = 1.5


class Prompt(NamedTuple):
    tokens: list[int]
    logits: Any  # of the model in f32, by ONNX Runtime


class Text(NamedTuple):
    tokens: list[int]
    prompt_seconds: float
    token_seconds: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --decode", description=__doc__)
    parser.add_argument("--model", type=Path, help="a file from examples/export_decoder.py; by default SmolLM2")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS, help="made once, beside the model")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--prompt", type=int, default=100, help="its length in tokens")
    parser.add_argument("--tokens", type=int, default=24, help="how many steps to time after the prompt")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.prompt, arguments.tokens, arguments.rounds) < 1:
        parser.error("each number must be positive")
    return arguments


def smollm2() -> Path:
    path = FOLDER / "smollm2.onnx"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as draft:  # the weights move before the model that names them
            subprocess.run([sys.executable, ROOT / "examples/export_decoder.py", Path(draft, path.name)], check=True)
            for file in sorted(Path(draft).iterdir(), reverse=True):
                file.replace(FOLDER / file.name)
    return path


def in_form(model: Path, form: str) -> Path:
    path = model if form == "f32" else model.with_stem(f"{model.stem}_{form}")
    if not path.exists() or path.stat().st_mtime < model.stat().st_mtime:
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            draft = Path(folder, path.name)
            subprocess.run([sys.executable, "-m", "bench.decode.quantize", model, form, draft], cwd=ROOT, check=True)
            draft.replace(path)
    return path


def bytes_read_by_a_step(path: Path) -> int:
    """Those of all weights but an embedding that is only gathered from."""
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node for name in node.input[node.op_type.startswith("Gather") :]}
    return sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read
    )


def empty_caches(session: Any) -> list[Any]:
    return [np.empty((1, port.shape[1], 0, port.shape[3]), np.float32) for port in session.get_inputs()[1:]]


def logits_of(session: Any, tokens: Sequence[int]) -> Any:
    inputs = [np.array([tokens]), *empty_caches(session)]
    return session.run(None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)})[0]


def seeded_prompt(model: Path, length: int) -> Prompt:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    tokens = np.random.default_rng(0).integers(0, session.get_outputs()[0].shape[-1], length).tolist()
    return Prompt(tokens, logits_of(session, tokens))


def generate_with_session(session: Any, prompt: Sequence[int], count: int) -> Iterator[int]:
    ports = session.get_inputs()
    caches = empty_caches(session)
    tokens = list(prompt)
    for _ in range(count):
        inputs = {port.name: array for port, array in zip(ports, [np.array([tokens]), *caches], strict=True)}
        logits, *caches = session.run(None, inputs)
        tokens = [int(logits.argmax())]
        yield tokens[0]


def timed(tokens: Iterator[int]) -> Text:
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    first = next(tokens)
    middle = time.perf_counter()
    rest = list(tokens)
    return Text([first, *rest], middle - start, (time.perf_counter() - middle) / len(rest))


def seconds_to_read(size: int, threads: int) -> float:
    """The best of several numbers of streams, since one alone does not keep memory busy."""
    memory = np.ones(size + CACHE_LINE, np.uint8)
    start = memory.ctypes.data + -memory.ctypes.data % CACHE_LINE

    def seconds(count: int) -> float:
        lines = size // CACHE_LINE // count
        streams = (Stream * count)(*(Stream(start + i * lines * CACHE_LINE, lines, 8) for i in range(count)))
        read = partial(library().move_bytes, streams, count, 0, threads, -(-lines // 8), False)
        return min(timeit.repeat(read, number=1, repeat=5))

    return min(seconds(count) for count in (1, 2, 4, 8))


def race(path: Path, form: str, threads: int, prompt: Prompt, arguments: argparse.Namespace) -> bool:
    """Prints a row of the table, and returns whether the two agree."""
    program = jitfuse.load(path, threads=threads, max_plans=1)  # so that each round meets every length anew
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    count = arguments.tokens + 1
    rounds = [
        (timed(generate(program, prompt.tokens, count)), timed(generate_with_session(session, prompt.tokens, count)))
        for _ in range(arguments.rounds + 1)
    ]
    ours, theirs = zip(*rounds[1:], strict=True)
    token = [1e3 * statistics.median(text.token_seconds for text in texts) for texts in (ours, theirs)]
    first = [1e3 * statistics.median(text.prompt_seconds for text in texts) for texts in (ours, theirs)]
    floor = 1e3 * seconds_to_read(bytes_read_by_a_step(path), threads)
    logits = program(np.array([prompt.tokens]), *empty_caches(session))[0], logits_of(session, prompt.tokens)
    error = [np.std(each - prompt.logits) / np.std(prompt.logits) for each in logits]
    agree = all(a.tokens == b.tokens for a, b in rounds) if form == "f32" else error[0] <= MOST_ERROR_RATIO * error[1]
    print(
        f"| {form} | {threads} | {token[0]:.1f} | {token[1]:.1f} | {token[1] / token[0]:.2f}x | {floor:.1f} "
        f"| {first[0]:.0f} | {first[1]:.0f} | {error[0]:.2f} | {error[1]:.2f} | {'yes' if agree else 'NO'} |",
        flush=True,
    )
    return agree


def report_memory(paths: dict[str, Path], prompt_length: int) -> None:
    print("\nWhat loading and decoding add to a process, in MiB\n")
    print("| Weights | The model's files | Resident | At the peak |")
    print("|---|--:|--:|--:|")
    for form, path in paths.items():
        command = [sys.executable, "-m", "bench.decode.memory", str(path), str(prompt_length)]
        resident, peak = map(int, subprocess.check_output(command, cwd=ROOT).split())
        size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
        print(f"| {form} | {size / MIB:.0f} | {resident / MIB:.0f} | {peak / MIB:.0f} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    model = (arguments.model or smollm2()).absolute()
    paths = {form: in_form(model, form) for form in arguments.forms}
    print(f"{model.name}: {arguments.tokens} tokens after a prompt of {arguments.prompt}, in milliseconds\n")
    print(
        "| Weights | Threads | A token | ONNX Runtime | Speedup | Reading the weights | The prompt | ONNX Runtime "
        "| Error of the logits | ONNX Runtime | They agree |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|")
    prompt = seeded_prompt(model, arguments.prompt)
    agreements = [
        race(path, form, threads, prompt, arguments) for form, path in paths.items() for threads in arguments.threads
    ]
    report_memory(paths, arguments.prompt)
    if "q4" in paths:
        agreements.append(race_products(arguments.prompt))
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()

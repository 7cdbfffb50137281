"""Answers a prompt with SmolLM2, printing the text as it comes.

pip install huggingface_hub tokenizers
python examples/export_decoder.py smollm2.onnx
python examples/generate.py smollm2.onnx [PROMPT]
"""

import sys
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import jitfuse
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
MOST_TOKENS = 200


def allocate(port: jitfuse.Port, length: int) -> NDArray[Any]:
    """An array for the port, with `length` in place of each size that the model leaves open."""
    return np.empty([size or length for size in port.shape or ()], port.dtype)


def generate(model: jitfuse.Program, prompt: Sequence[int], count: int) -> Iterator[int]:
    """The likeliest next token, `count` times.

    Each cache is allocated once. The model gets its first rows as the past, and a few more as the present, so that
    only the new rows are written.
    """
    caches = [allocate(port, len(prompt) + count) for port in model.inputs[1:]]
    logits = allocate(model.outputs[0], 1)
    tokens, past = list(prompt), 0
    for _ in range(count):
        present = past + len(tokens)
        outputs = (logits, *(cache[:, :, :present] for cache in caches))
        model(np.array([tokens]), *(cache[:, :, :past] for cache in caches), out=outputs)
        tokens, past = [int(logits.argmax())], present
        yield tokens[0]


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    prompt = tokenizer.encode(CHAT.format(" ".join(sys.argv[2:]) or "Why is the sky blue?")).ids
    end = tokenizer.token_to_id("<|im_end|>")
    answer: list[int] = []
    times, printed = [], ""
    for token in takewhile(lambda token: token != end, generate(jitfuse.load(sys.argv[1]), prompt, MOST_TOKENS)):
        times.append(time.perf_counter())
        answer.append(token)
        text = tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")  # a character may take several tokens
        print(text[len(printed) :], end="", flush=True)
        printed = text
    speed = f", {(len(times) - 1) / (times[-1] - times[0]):.1f} a second" if len(times) > 1 else ""
    print(f"\n[{len(times)} tokens{speed}]")


if __name__ == "__main__":
    main()

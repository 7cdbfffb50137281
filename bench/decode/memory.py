"""Prints the bytes that loading a model and decoding with it add to this process: at the end, and at the peak."""

import re
import sys
from pathlib import Path

import jitfuse

from examples.generate import generate


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(path: str, prompt_length: str) -> None:
    before = status_bytes("VmRSS")
    program = jitfuse.load(path, threads=1)
    list(generate(program, [0] * int(prompt_length), 4))
    print(status_bytes("VmRSS") - before, status_bytes("VmHWM") - before)


if __name__ == "__main__":
    main(*sys.argv[1:])

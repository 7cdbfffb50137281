"""What every peer is given: one computation, with its inputs and the expected outputs in files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers.source import Array

CACHE_LINE = 64

# A peer's `prepare` returns a call that computes the case and returns the outputs.
Call = Callable[[], Any]


def aligned_copy(array: Array) -> Array:
    """Starts on a cache line, as the frameworks' own tensors do."""
    block = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    copy = block[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Case:
    source: Path  # .jit, or .onnx for a whole model
    onnx: Path
    inputs: dict[str, Path]
    expected: list[Path]
    bytes_read: dict[str, int]  # of the inputs that are not read in full
    tolerance: float  # of the largest output

    def load_inputs(self) -> dict[str, Array]:
        return {name: aligned_copy(np.load(path, mmap_mode="r")) for name, path in self.inputs.items()}

    def make_outputs(self) -> tuple[Array, ...]:
        return tuple(aligned_copy(np.zeros_like(np.load(path, mmap_mode="r"))) for path in self.expected)

    def check(self, outputs: Sequence[Any]) -> None:
        for output, path in zip(outputs, self.expected, strict=True):
            require_close(np.asarray(output), np.load(path, mmap_mode="r"), self.tolerance)


def save_arrays(folder: Path, kind: str, arrays: Mapping[str, Any]) -> dict[str, Path]:
    paths = {name: folder / f"{kind}{i}.npy" for i, name in enumerate(arrays)}
    for name, path in paths.items():
        np.save(path, arrays[name])
    return paths


def relative_error(actual: Array, expected: Array) -> float:
    """Of the largest expected value, or absolute if all are zero."""
    return float(np.abs(actual - expected).max(initial=0)) / (float(np.abs(expected).max(initial=0)) or 1)


def require_close(actual: Array, expected: Array, tolerance: float) -> None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise ValueError(f"gave {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}")
    if expected.dtype.kind != "f":
        # A float that is one ULP from a tie rounds to the next integer.
        differs = actual != expected
        if differs.mean() > tolerance or np.any(np.abs(actual[differs].astype(np.int64) - expected[differs]) > 1):
            raise ValueError(f"{differs.sum()} of {differs.size} integers are wrong")
        return
    error = relative_error(actual, expected)
    if not error <= max(tolerance, 2 * float(np.finfo(expected.dtype).eps)):
        raise ValueError(f"wrong by {error:.2g} of the largest output")

"""One module for each peer, which only that peer's process imports.

Each has `version()`, and `prepare(case, inputs, outputs, settings)`, which returns the call to time.
`outputs` are preallocated arrays, for a peer that can use them.
"""

from dataclasses import dataclass

OURS = ("jitfuse", "unfused", "serial")
RIVALS = ("xla", "inductor", "onnxruntime", "eager")


@dataclass(frozen=True)
class Settings:
    threads: int
    target: str | None = None

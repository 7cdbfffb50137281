"""jitfuse on one thread, in a run that gives it more."""

from dataclasses import replace

from bench.peers.adapters import Settings, jitfuse
from bench.peers.case import Call, Case
from bench.peers.source import Array

version = jitfuse.version


def prepare(case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings) -> Call:
    return jitfuse.prepare(case, inputs, outputs, replace(settings, threads=1))

"""jitfuse, through its Python package."""

from functools import partial
from typing import Any

import jitfuse

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import Array


def version() -> str:
    return jitfuse.__version__


def prepare(
    case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings, **options: Any
) -> Call:
    if settings.target:
        options["target"] = settings.target
    program = jitfuse.load(case.source, threads=settings.threads, **options)
    return partial(program, *inputs.values(), out=outputs)

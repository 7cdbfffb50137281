"""torch.compile, on the whole graph and for static shapes."""

from functools import partial

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa

from bench.peers.adapters import Settings, eager
from bench.peers.case import Call, Case
from bench.peers.source import Array


def version() -> str:
    isa = pick_vec_isa()
    if not isa:
        raise RuntimeError("Inductor found no vector ISA, and would run scalar code; it needs g++ and Python's headers")
    return f"{torch.__version__} ({isa})"


def prepare(case: Case, inputs: dict[str, Array], _outputs: tuple[Array, ...], settings: Settings) -> Call:
    torch.compiler.reset()  # all workloads share one wrapper, whose guards would pile up
    compiled = torch.compile(eager.make_function(case, settings), fullgraph=True, dynamic=False)
    return partial(compiled, *map(torch.from_numpy, inputs.values()))

"""Not a peer: reads the inputs and writes the outputs, in whichever order and kind of store is fastest here."""

import ctypes
import os
import timeit
from functools import partial
from pathlib import Path

from bench.peers.adapters import Settings
from bench.peers.case import CACHE_LINE, Call, Case
from bench.peers.source import Array

BUILD = Path(os.environ.get("BUILD_DIR", Path(__file__).parents[3] / "build"))
LINES_AT_A_TIME = (8, 64, 1 << 40)  # the last finishes one array before it starts the next
TRIALS = 8  # the best of them counts: the first few refill the caches, and any may be interrupted


class Stream(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("lines", ctypes.c_int64), ("piece_lines", ctypes.c_int64))


def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(BUILD / "bench/peers/libmachine_limits.so"))


def version() -> str:
    return ""


def prepare(case: Case, inputs: dict[str, Array], outputs: tuple[Array, ...], settings: Settings) -> Call:
    sizes = [min(array.nbytes, case.bytes_read.get(name, array.nbytes)) for name, array in inputs.items()]
    sizes += [array.nbytes for array in outputs]
    lines = [size // CACHE_LINE for size in sizes]
    addresses = [array.ctypes.data for array in (*inputs.values(), *outputs)]

    def mover(lines_at_a_time: int, bypass_cache: bool) -> Call:
        pieces = max(lines) // lines_at_a_time + settings.threads
        each = [Stream(address, count, -(-count // pieces)) for address, count in zip(addresses, lines, strict=True)]
        streams = (Stream * len(each))(*each)
        return partial(library().move_bytes, streams, len(inputs), len(outputs), settings.threads, pieces, bypass_cache)

    calls = [mover(count, bypass_cache) for count in LINES_AT_A_TIME for bypass_cache in (False, True)]
    return min(calls, key=lambda call: min(timeit.repeat(call, number=1, repeat=TRIALS)))

"""One line on standard error that shows how far long work has come. Unless that is a terminal, nothing is written."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLEAR_LINE = "\r\033[K"
_SECONDS_BETWEEN = 0.1  # so quick work shows nothing


@contextmanager
def progress(count: int) -> Iterator[Callable[[int, str], None]]:
    """Gives a function to call as each item starts, with its index and its name."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    started = shown = time.monotonic()

    def show(index: int, name: str) -> None:
        nonlocal shown
        if is_terminal and time.monotonic() - shown >= _SECONDS_BETWEEN:
            print(f"{_CLEAR_LINE}[{index + 1}/{count}] {name:.60}", end="\r", file=sys.stderr, flush=True)
            shown = time.monotonic()

    try:
        yield show
    finally:
        if shown != started:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

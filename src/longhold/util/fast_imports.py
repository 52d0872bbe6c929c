"""Import large modules without the garbage collector, which would add a third to a command's start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_own_process = False


def enable() -> None:
    """Only the `longhold` command calls this, so a program that embeds longhold is not affected."""
    global _is_own_process
    _is_own_process = True
    gc.set_threshold(20_000)  # A job makes many short-lived tuples, and hardly any cycles.


@contextmanager
def importing() -> Iterator[None]:
    """Imported objects live until the process ends, so the collector never needs to look at them."""
    if not _is_own_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

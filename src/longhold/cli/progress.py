"""A progress bar on a terminal. Elsewhere, only a line when a job has to wait."""

import sys
import time
from typing import TYPE_CHECKING, Self

from longhold.cli.output import Output
from longhold.model import TICKET_KINDS, Job

if TYPE_CHECKING:
    from rich.progress import Progress

# A quick command shows no bar, and does not pay for loading one.
_DELAY_SECONDS = 0.3


class Bar:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._show_after = time.monotonic() + _DELAY_SECONDS if sys.stderr.isatty() else float("inf")
        self._progress: Progress | None = None
        self._waiting_for: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        """Make room for other output. The bar comes back with the next update."""
        if self._progress:
            self._progress.stop()
            self._progress = None
            self._show_after = time.monotonic() + _DELAY_SECONDS

    def follow(self, job: Job) -> None:
        if job.waiting_for and job.waiting_for != self._waiting_for:
            self._waiting_for = job.waiting_for
            self.clear()
            self._output.say(f"Waiting for {job.waiting_for}")
        tally = job.tally
        if job.kind in TICKET_KINDS:
            text = f"{job.step or ''}: {tally.files:,} files"
        elif job.kind in ("put", "get", "retrieve"):
            text = f"{tally.files:,}/{tally.planned_files:,}{'+' if job.planning else ''} files"
        else:
            text = f"{tally.packs:,} packs"
        self.show(text, tally.size, tally.planned_size or None, is_growing=job.planning)

    def show(self, text: str, size: int, total: int | None = None, is_growing: bool = False) -> None:
        if self._progress is None:
            if time.monotonic() < self._show_after:
                return
            self._progress = _start()
        # One byte more keeps a bar that has caught up with a growing total from counting as finished.
        total = None if total is None else max(total, size) + is_growing
        self._progress.update(self._progress.task_ids[0], description=text, completed=size, total=total)


def _start() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        expand=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=None)
    bar.start()
    return bar

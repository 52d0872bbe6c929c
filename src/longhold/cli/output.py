"""Print results to standard output, as text or JSON. Print messages and progress to standard error."""

import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, Self

from rich.cells import cell_len
from rich.filesize import decimal

from longhold.model import TICKET_KINDS, CopySummary, Finding, Job, Tally, as_json
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.units import count

if TYPE_CHECKING:
    from rich.progress import Progress

STORE_PURPOSES = {"cache": "cache", "copy": "permanent", "drain": "being emptied", "none": "not in use"}
_INCOMPLETE = {"copy": "lacks good copies", "cache": "partly cached"}
# A quick command shows no bar, which saves the time to import it.
_BAR_DELAY_SECONDS = 0.3
# The reason of such a finding already says what was expected and what was found.
_CODES_WITH_OBVIOUS_VALUES = {
    "absolute",
    "climbs-out",
    "duplicate",
    "encrypted",
    "identifier",
    "listed-twice",
    "missing",
    "oxum",
    "several-packages",
    "unlisted",
}


class Output:
    def __init__(self) -> None:
        self.as_json = False
        self._began_json = False
        self.held: IO[str] | None = None  # With --quiet, the text that is printed only if the command fails.

    def hold(self) -> None:
        self.held = tempfile.SpooledTemporaryFile(2**20, "w+", errors="backslashreplace")  # noqa: SIM115

    def release(self, prints: bool = True) -> None:
        """Stop holding the text back, and print what was held to standard error."""
        if held := self.held:
            with held:
                self.held = None
                held.seek(0)
                sys.stderr.writelines(held if prints else ())

    def line(self, text: str = "") -> None:
        """Print a line of the result to standard output."""
        (self.held or sys.stdout).write(text + "\n")

    def message(self, text: str) -> None:
        """Print a message to standard error."""
        sys.stdout.flush()
        print(text, file=self.held or sys.stderr, flush=True)

    def error(self, code: str, message: str) -> None:
        if self.as_json and not self._began_json:
            self.json(error={"code": code, "message": message})
        self.message(f"longhold: {message}")

    def json(self, **fields: Any) -> None:
        """Print one object. It may hold iterators and functions, as `as_json.streamed` describes."""
        self._began_json = True
        sys.stdout.writelines(as_json.streamed(fields))
        sys.stdout.write("\n")

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str] = ()
    ) -> bool:
        """Print a table, and return whether it had rows. The columns named in `right` are right-aligned."""
        widths = [0] * len(headings)
        number = -1
        for number, page in enumerate(batched(rows, 1000)):
            lines = page if number else [headings, *page]
            widths = [max(width, *(cell_len(row[i]) for row in lines)) for i, width in enumerate(widths)]
            for row in lines:
                pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
                cells = (p + c if h in right else c + p for h, c, p in zip(headings, row, pads, strict=True))
                self.line("  ".join(cells).rstrip())
        return number >= 0


def format_size(number: int) -> str:
    return decimal(number)


def format_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def format_contents(tally: Tally) -> str:
    parts = [f"{count(tally.files, 'file')} ({format_size(tally.size)})"]
    if tally.links:
        parts.append(count(tally.links, "link"))
    if tally.directories:
        parts.append(count(tally.directories, "folder"))
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def format_finding(finding: Finding) -> str:
    place = "" if finding.path is None else f"{show(finding.path)}: "
    return f"{finding.severity}: {place}{finding.reason}{format_values(finding)}"


def format_values(finding: Finding) -> str:
    if finding.expected is None or finding.code in _CODES_WITH_OBVIOUS_VALUES:
        return ""
    return f" (expected {finding.expected}, found {finding.found})"


def format_copies(copies: CopySummary) -> str:
    """Return the stores that have or should have copies, as in "disk, tape (lacks good copies)"."""
    words = (
        share.store + ("" if share.packs == copies.packs else f" ({_INCOMPLETE.get(share.use, 'partly')})")
        for share in copies.stores
        if share.packs or share.short
    )
    return ", ".join(words) + ("; pinned in the cache" if copies.pinned else "")


class ProgressBar:
    """A progress bar on a terminal. Without a terminal it only prints a line when a job has to wait."""

    def __init__(self, output: Output) -> None:
        self._output = output
        is_shown = sys.stderr.isatty() and not output.held
        self._show_after = time.monotonic() + _BAR_DELAY_SECONDS if is_shown else float("inf")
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
            self._show_after = time.monotonic() + _BAR_DELAY_SECONDS

    def show_job(self, job: Job) -> None:
        if job.waiting_for and job.waiting_for != self._waiting_for:
            self._waiting_for = job.waiting_for
            self.clear()
            self._output.message(f"Waiting for {job.waiting_for}")
        tally = job.tally
        if job.kind in TICKET_KINDS:
            text = f"{(job.step or '').replace('_', ' ')}: {tally.files:,} files"
        elif job.kind in ("put", "get", "retrieve", "identify", "scan", "import", "convert"):
            text = f"{tally.files:,}/{tally.planned_files:,}{'+' if job.planning else ''} files"
        else:
            text = job.kind
        self.show(text, tally.size, tally.planned_size or None, is_growing=job.planning)

    def show(self, text: str, completed: int, total: int | None = None, is_growing: bool = False) -> None:
        if self._progress is None:
            if time.monotonic() < self._show_after:
                return
            self._progress = _start_bar()
        # While the total still grows, add one byte, or the bar would count as finished when it catches up.
        total = None if total is None else max(total, completed) + is_growing
        self._progress.update(self._progress.task_ids[0], description=text, completed=completed, total=total)


def _start_bar() -> "Progress":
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

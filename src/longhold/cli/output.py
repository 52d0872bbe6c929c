"""Results go to standard output, as text or JSON; messages go to standard error."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len
from rich.filesize import decimal

from longhold.model import CopySummary, Finding, Tally, as_json
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.units import count


class Output:
    def __init__(self) -> None:
        self.as_json = False
        self._began_json = False

    def line(self, text: str = "") -> None:
        sys.stdout.write(text + "\n")

    def say(self, text: str) -> None:
        sys.stdout.flush()
        print(text, file=sys.stderr, flush=True)

    def error(self, code: str, message: str) -> None:
        if self.as_json and not self._began_json:
            self.json(error={"code": code, "message": message})
        self.say(f"longhold: {message}")

    def json(self, **fields: Any) -> None:
        """One object. It may hold iterators and functions, as `as_json.streamed` describes."""
        self._began_json = True
        sys.stdout.writelines(as_json.streamed(fields))
        self.line()

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str] = ()) -> bool:
        """False if there were no rows. The columns named in `right` are aligned that way."""
        widths = [0] * len(heads)
        number = -1
        for number, page in enumerate(batched(rows, 1000)):
            lines = page if number else [heads, *page]
            widths = [max(width, *(cell_len(row[i]) for row in lines)) for i, width in enumerate(widths)]
            for row in lines:
                pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
                cells = (p + c if h in right else c + p for h, c, p in zip(heads, row, pads, strict=True))
                self.line("  ".join(cells).rstrip())
        return number >= 0


def size(number: int) -> str:
    return decimal(number)


def when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def contents(tally: Tally) -> str:
    parts = [f"{count(tally.files, 'file')} ({size(tally.size)})"]
    if tally.links:
        parts.append(count(tally.links, "link"))
    if tally.directories:
        parts.append(count(tally.directories, "directory", "directories"))
    return ", ".join(parts)


def finding_line(finding: Finding) -> str:
    place = "" if finding.path is None else f"{show(finding.path)}: "
    values = "" if finding.expected is None else f" (expected {finding.expected}, found {finding.found})"
    return f"{finding.severity}: {place}{finding.reason}{values}"


def places(copies: CopySummary) -> str:
    """Such as: disk, tape (2 of 5 packs)."""
    words = (
        share.store
        + ("" if share.packs == copies.packs else f" ({share.packs:,} of {count(copies.packs, 'pack')})")
        for share in copies.stores
        if share.packs or share.short
    )
    return ", ".join(words) + ("; pinned" if copies.pinned else "")

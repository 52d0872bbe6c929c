"""The client's side of a get."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec
import platformdirs

from longhold.client.transfer import Transfer, key_of
from longhold.config.settings import GetSettings
from longhold.fs.guard import TRUSTING
from longhold.fs.writing import write_file
from longhold.model import Entry, Tally
from longhold.nearline.archived import Listing, VersionReader
from longhold.nearline.get_delivery import Delivery, deliver
from longhold.nearline.get_directories import Directories, DirectoryMaker, ListingSource
from longhold.nearline.get_plan import plan_pages
from longhold.nearline.get_target import Placement


def fetch(transfer: Transfer, archived: VersionReader, listing: Listing, placement: Placement) -> None:
    source = ListingSource(archived, listing)
    source.findings = source.findings + transfer.warnings
    unfinished = _Unfinished(placement)
    with closing(Directories(TRUSTING, transfer.advance, placement, True)) as directories:
        for made, findings, batches, _ in plan_pages(
            source, DirectoryMaker(unfinished.add, directories, source), GetSettings()
        ):
            for batch in batches:
                with closing(
                    Delivery(TRUSTING, transfer.advance, placement, str(transfer.job_id), 0)
                ) as delivery:
                    tally, faults = deliver(delivery, batch, archived.read_files, transfer.advance)
                transfer.tally += tally
                findings += faults
            transfer.tally += made
            if findings:
                transfer.report(findings)
        for page in unfinished.take_backwards():
            source.findings += directories.finish(page)
        placement.sync()
    transfer.report(source.findings)


def survey(archived: VersionReader, listing: Listing) -> tuple[Tally, bool]:
    """What is to be fetched, and whether any of it is on tape."""
    planned, is_offline = Tally(), False
    for entry in listing:
        planned.planned_files += entry.has_content
        planned.planned_size += entry.size * (entry.kind == "file")
        is_offline |= archived.is_offline(entry)
    return planned, is_offline


class _Unfinished:
    """The directories that gets into one place have made, and have yet to give their modes and times.

    Each page is a file, so that several gets at once, and one that was killed, leave only whole ones.
    """

    def __init__(self, placement: Placement) -> None:
        self._folder = platformdirs.user_state_path("longhold")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._prefix = f"get-{key_of(placement.directory, placement.base).hex()[:32]}-"

    def add(self, directories: list[Entry]) -> None:
        path, body = self._folder / f"{self._prefix}{time.time_ns():020}", msgspec.msgpack.encode(directories)
        write_file(bytes(path), lambda file: file.writelines([body]), "get", replace=True)

    def take_backwards(self) -> Iterator[list[Entry]]:
        for path in sorted(self._folder.glob(f"{self._prefix}*"), reverse=True):
            with suppress(FileNotFoundError):
                yield msgspec.msgpack.decode(path.read_bytes(), type=list[Entry])
                path.unlink()

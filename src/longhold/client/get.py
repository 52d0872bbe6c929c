"""The client's side of a get."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec
import platformdirs

from longhold.client.transfer import Transfer, transfer_key
from longhold.config.settings import GetSettings
from longhold.fs.guard import TRUSTING
from longhold.fs.paths import common_path
from longhold.fs.writing import write_file
from longhold.model import Entry, Tally
from longhold.nearline.archived import Listing, VersionReader
from longhold.nearline.get_delivery import Delivery, deliver
from longhold.nearline.get_directories import Directories, DirectoryMaker, ListingSource
from longhold.nearline.get_plan import plan_pages
from longhold.nearline.get_target import Placement


def download_files(
    transfer: Transfer, archived: VersionReader, listing: Listing, placement: Placement
) -> None:
    source = ListingSource(archived, listing)
    source.findings = source.findings + transfer.warnings
    pending = _PendingDirectories(placement)
    with closing(Directories(TRUSTING, transfer.advance, placement, True)) as directories:
        for made, findings, batches, _ in plan_pages(
            source, DirectoryMaker(pending.add, directories, source), GetSettings()
        ):
            for batch in batches:
                with closing(
                    Delivery(TRUSTING, transfer.advance, placement, str(transfer.job_id), 0)
                ) as delivery:
                    tally, failures = deliver(delivery, batch, archived.read_files, transfer.advance)
                transfer.tally += tally
                findings += failures
            transfer.tally += made
            if findings:
                transfer.report(findings)
        for page in pending.pop_newest_first():
            source.findings += directories.finish(page)
        placement.sync()
    transfer.report(source.findings)


def plan_download(archived: VersionReader, listing: Listing) -> tuple[Tally, bool, bytes]:
    """Return how much there is to download, whether any of it is on tape, and the path that has all of it."""
    planned, is_offline, folder = Tally(), False, None
    for entry in listing:
        planned.planned_files += entry.has_content
        planned.planned_size += entry.size * (entry.kind == "file")
        is_offline |= archived.is_offline(entry)
        folder = common_path(folder, entry.path)
    return planned, is_offline, folder or b"/"


class _PendingDirectories:
    """Remembers the directories that gets into one target have created, until their modes and times are set.

    Each page of directories is a separate file, so a concurrent or killed get never leaves a partial page.
    """

    def __init__(self, placement: Placement) -> None:
        self._folder = platformdirs.user_state_path("longhold")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._prefix = f"get-{transfer_key(placement.directory, placement.base).hex()[:32]}-"

    def add(self, directories: list[Entry]) -> None:
        path, body = self._folder / f"{self._prefix}{time.time_ns():020}", msgspec.msgpack.encode(directories)
        write_file(bytes(path), lambda file: file.writelines([body]), "get", replace=True)

    def pop_newest_first(self) -> Iterator[list[Entry]]:
        for path in sorted(self._folder.glob(f"{self._prefix}*"), reverse=True):
            with suppress(FileNotFoundError):
                yield msgspec.msgpack.decode(path.read_bytes(), type=list[Entry])
                path.unlink()

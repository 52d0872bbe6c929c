"""Make the directories of a get, and give them their owners, modes and times when all is in them."""

import os
import stat
from contextlib import suppress

import msgspec

from longhold.catalog import Catalog, entries, jobs
from longhold.disk.writing import Writer
from longhold.jobs.lease import Lease
from longhold.model import Entry, Finding, Tally
from longhold.names import lineage, parent
from longhold.nearline.get_target import Target
from longhold.nearline.selection import Selection
from longhold.trees.roots import tree_key

# Until it is finished a directory is private, whatever mode it will have.
_UNFINISHED = 0o700
_REMEMBERED = 20_000


class DirectoryMaker:
    def __init__(self, catalog: Catalog, lease: Lease, target: Target, selection: Selection) -> None:
        self._catalog = catalog
        self._lease = lease
        self._target = target
        self._selection = selection
        self._seen: set[bytes] = set()

    def make_for(self, page: list[Entry]) -> tuple[Tally, list[Finding]]:
        missing = [path for path in self._on_the_way(page) if not self._is_directory(path)]
        if not missing:
            return Tally(), []
        with self._lease.transaction() as tx:
            known = entries.lookup(tx, self._selection.holding_id, self._selection.version, missing)
            # Noted before they are made, so that after a crash they still count as this job's.
            ours = [known[path] for path in missing if path in known]
            jobs.add_pages(tx, self._lease.job_id, [msgspec.msgpack.encode(ours)])
        tally, findings = Tally(), []
        for path in missing:
            try:
                self._make(path, _UNFINISHED if path in known else 0o777)
                tally.directories += 1
            except OSError as error:
                findings.append(self._target.failure(path, error))
        return tally, findings

    def _on_the_way(self, page: list[Entry]) -> list[bytes]:
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        found = []
        for deepest in {entry.path if entry.kind == "directory" else parent(entry.path) for entry in page}:
            for path in lineage(deepest):
                if path in self._seen or not self._target.contains(path):
                    break
                self._seen.add(path)
                found.append(path)
        return sorted(found, key=tree_key)

    def _is_directory(self, path: bytes) -> bool:
        try:
            return stat.S_ISDIR(self._target.lstat(path).st_mode)
        except OSError:
            return False

    def _make(self, path: bytes, mode: int) -> None:
        folder, name = self._target.locate(path)
        if self._target.overwrite:
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(name, dir_fd=folder)
        try:
            os.mkdir(name, mode, dir_fd=folder)
        except FileExistsError:
            if not self._is_directory(path):  # Another get may have made it just now.
                raise


def finish_directories(lease: Lease, target: Target) -> None:
    """Deepest first, since a parent's mode may shut the way to its children."""
    for page in lease.pages(list[Entry], backwards=True):
        writer = Writer(str(lease.job_id))
        for entry in reversed(page):
            lease.advance()
            try:
                descriptor = target.open_directory(entry.path)
            except OSError:
                continue  # It was never made, which is reported, or an earlier try has finished it.
            try:
                if os.fstat(descriptor).st_mode & 0o777 == _UNFINISHED:
                    writer.apply_metadata(descriptor, entry)
            finally:
                os.close(descriptor)
        if writer.findings:
            lease.report(Tally(), writer.findings)

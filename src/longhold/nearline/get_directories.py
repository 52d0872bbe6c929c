"""Create the directories of a get, and set their owners, modes and times once they are filled."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from longhold.errors import NotFound
from longhold.fs.guard import Guard
from longhold.fs.paths import tree_key
from longhold.fs.reading import describe
from longhold.fs.writing import Writer
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import Listing, VersionReader
from longhold.nearline.get_target import Placement
from longhold.privilege.access import Advance
from longhold.util.names import lineage, parent


class Source(Protocol):
    findings: list[Finding]  # The caller empties this list between entries.

    def __iter__(self) -> Iterator[Entry]: ...

    def directories(self, paths: list[bytes]) -> list[Entry]:
        """Return entries, in order, for the paths that may be created. Unarchived ones have no pack."""


class ListingSource:
    def __init__(self, archived: VersionReader, listing: Listing) -> None:
        self.findings = listing.findings
        self._archived = archived
        self._listing = listing

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._listing)

    def directories(self, paths: list[bytes]) -> list[Entry]:
        try:
            known = self._archived.lookup(paths)
        except NotFound:  # The version was just deleted on the server. Each missing file is reported.
            known = {}
        return [known.get(path) or Entry(path, "directory") for path in paths]


# A directory stays private until it is finished, whatever its final mode is.
_UNFINISHED = 0o700
_MAX_SEEN = 20_000


class Directories:
    """Creates, unlocks and finishes directories in the target.

    An entry without a pack stands for a parent directory that is not archived. If such an entry has an inode,
    the directory already existed and was read-only, and the get unlocks it while it writes.
    """

    def __init__(self, guard: Guard, advance: Advance, placement: Placement, create: bool) -> None:
        self._target = placement.open(guard, create)
        self._guard = guard
        self._advance = advance

    def close(self) -> None:
        self._target.close()

    def missing(self, paths: list[bytes]) -> list[bytes]:
        return [path for path in paths if self._target.contains(path) and not self._is_finished(path)]

    def locked(self, paths: list[bytes]) -> list[Entry]:
        """Return the user's own directories that lack owner permissions, as an earlier get may leave them."""
        found = []
        for path in filter(self._target.contains, paths):
            with suppress(OSError):
                status = self._target.lstat(path)
                is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
                if not is_own or status.st_mode & stat.S_IRWXU == stat.S_IRWXU:
                    continue
                # A service account's directory counts only if a get created it for this user.
                if not self._guard.defers_ownership or self._guard.is_unfinished(*self._target.locate(path)):
                    found.append(describe(path, "directory", status))
        return found

    def unlock(self, locked: list[Entry]) -> None:
        for entry in locked:
            self._change_mode(entry, entry.mode, entry.mode | stat.S_IRWXU)

    def make(self, wanted: list[Entry]) -> tuple[Tally, list[Finding]]:
        tally, findings = Tally(), []
        for entry in wanted:
            try:
                self._make(entry.path, _UNFINISHED if entry.pack else 0o777)
                tally.directories += 1
            except OSError as error:
                findings.append(self._target.failure(entry.path, error))
        return tally, findings

    def finish(self, made: list[Entry]) -> list[Finding]:
        """Set the metadata, deepest directory first, because a parent's mode may block access to children."""
        writer = Writer("", guard=self._guard)
        for entry in reversed(made):
            self._advance(0, 0)
            if entry.inode and not entry.pack:
                self._change_mode(entry, entry.mode | stat.S_IRWXU, entry.mode)
                continue
            try:
                descriptor = self._target.open_directory(entry.path)
            except OSError:
                continue  # It could not be created, which is reported, or an earlier try finished it.
            try:
                if not self._guard.defers_ownership or self._guard.awaits_chown(descriptor):
                    if entry.pack and os.fstat(descriptor).st_mode & 0o777 == _UNFINISHED:
                        writer.apply_metadata(descriptor, entry)
                    writer.chown_to_user(descriptor, entry)
            finally:
                os.close(descriptor)
        return writer.findings

    def _change_mode(self, entry: Entry, old: int, new: int) -> None:
        """Change the mode if it is still the same directory with the old mode.

        Errors are ignored here, because the writes to the directory then fail and are reported.
        """
        with suppress(OSError):
            folder, name = self._target.locate_to_change(entry.path)
            # O_PATH is needed because the directory may be unreadable.
            descriptor = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            try:
                now = describe(entry.path, "directory", os.fstat(descriptor))
                if (now.inode, now.mode) == (entry.inode, old):
                    os.chmod(f"/proc/self/fd/{descriptor}", new)
            finally:
                os.close(descriptor)

    def _is_finished(self, path: bytes) -> bool:
        return self._is_directory(path) and not self._guard.is_unfinished(*self._target.locate(path))

    def _is_directory(self, path: bytes) -> bool:
        try:
            return stat.S_ISDIR(self._target.lstat(path).st_mode)
        except OSError:
            return False

    def _make(self, path: bytes, mode: int) -> None:
        if self._guard.defers_ownership and self._is_directory(path):
            return
        folder, name = self._target.locate_to_change(path)
        if self._target.overwrite:
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(name, dir_fd=folder)
        try:
            os.mkdir(name, mode, dir_fd=folder)
        except FileExistsError:
            if not self._is_directory(path):  # Another get may have just created it.
                raise
        else:
            self._guard.made(folder, name)


class DirectoryMaker:
    def __init__(
        self, record: Callable[[list[Entry]], None], directories: Directories, source: Source
    ) -> None:
        """`record` saves directories before they are created, so the job knows them after a crash."""
        self._record = record
        self._directories = directories
        self._source = source
        self._seen: set[bytes] = set()

    def make_for(self, page: list[Entry]) -> tuple[Tally, list[Finding]]:
        paths = self._directories_for(page)
        self._unlock(paths)
        wanted = self._source.directories(self._directories.missing(paths))
        if not wanted:
            return Tally(), []
        self._record(wanted)
        return self._directories.make(wanted)

    def _unlock(self, paths: list[bytes]) -> None:
        """Unlock the directories that the archive has.

        Unlocking one may reveal more locked ones inside it.
        """
        while found := {entry.path: entry for entry in self._directories.locked(paths)}:
            if locked := [found[entry.path] for entry in self._source.directories(list(found)) if entry.pack]:
                self._record(locked)
                self._directories.unlock(locked)
            paths = [path for path in paths if path not in found]

    def _directories_for(self, page: list[Entry]) -> list[bytes]:
        if len(self._seen) > _MAX_SEEN:
            self._seen.clear()
        found = []
        for deepest in {entry.path if entry.kind == "directory" else parent(entry.path) for entry in page}:
            for path in lineage(deepest):
                if path in self._seen:
                    break
                self._seen.add(path)
                found.append(path)
        return sorted(found, key=tree_key)

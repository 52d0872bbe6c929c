"""Make the directories of a get, and give them their owners, modes and times when all is in them."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from longhold.errors import NotFound
from longhold.fs.guard import Guard
from longhold.fs.reading import describe
from longhold.fs.roots import tree_key
from longhold.fs.writing import Writer
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import Archived, Listing
from longhold.nearline.get_target import Placement
from longhold.privilege.access import Advance
from longhold.util.names import lineage, parent


class Source(Protocol):
    findings: list[Finding]  # The caller empties it between entries.

    def __iter__(self) -> Iterator[Entry]: ...

    def directories(self, paths: list[bytes]) -> list[Entry]:
        """Those that may be made, in order. One that is not archived has an entry with no pack."""


class Selected:
    def __init__(self, archived: Archived, listing: Listing) -> None:
        self.findings = listing.findings
        self._archived = archived
        self._listing = listing

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._listing)

    def directories(self, paths: list[bytes]) -> list[Entry]:
        try:
            known = self._archived.lookup(paths)
        except NotFound:  # A server's version was deleted meanwhile. Each file that is left out is named.
            known = {}
        return [known.get(path) or Entry(path, "directory") for path in paths]


# Until it is finished a directory is private, whatever mode it will have.
_UNFINISHED = 0o700
_REMEMBERED = 20_000


class Directories:
    """An entry that is in no pack stands for a directory that is only on the way.

    If such an entry has an inode, the directory was there and read-only. The get unlocks it while it writes.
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
        """The user's own directories whose modes shut the user out, as an earlier get may have left them."""
        found = []
        for path in filter(self._target.contains, paths):
            with suppress(OSError):
                status = self._target.lstat(path)
                is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
                if not is_own or status.st_mode & stat.S_IRWXU == stat.S_IRWXU:
                    continue
                # Of a service account's directories, only those that a get made for this user are the user's.
                if not self._guard.lends or self._guard.is_left_over(*self._target.locate(path)):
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
        """Deepest first, since a parent's mode may shut the way to its children."""
        writer = Writer("", guard=self._guard)
        for entry in reversed(made):
            self._advance(0, 0)
            if entry.inode and not entry.pack:
                self._change_mode(entry, entry.mode | stat.S_IRWXU, entry.mode)
                continue
            try:
                descriptor = self._target.open_directory(entry.path)
            except OSError:
                continue  # It was never made, which is reported, or an earlier try has finished it.
            try:
                if not self._guard.lends or self._guard.is_lent(descriptor):
                    if entry.pack and os.fstat(descriptor).st_mode & 0o777 == _UNFINISHED:
                        writer.apply_metadata(descriptor, entry)
                    writer.hand_over(descriptor, entry)
            finally:
                os.close(descriptor)
        return writer.findings

    def _change_mode(self, entry: Entry, old: int, new: int) -> None:
        """Only if it is still the same directory, with the old mode. A failure shows in the writes to it."""
        with suppress(OSError):
            folder, name = self._target.locate_to_change(entry.path)
            # The directory may not be readable, and no link may be followed.
            descriptor = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            try:
                now = describe(entry.path, "directory", os.fstat(descriptor))
                if (now.inode, now.mode) == (entry.inode, old):
                    os.chmod(f"/proc/self/fd/{descriptor}", new)
            finally:
                os.close(descriptor)

    def _is_finished(self, path: bytes) -> bool:
        return self._is_directory(path) and not self._guard.is_left_over(*self._target.locate(path))

    def _is_directory(self, path: bytes) -> bool:
        try:
            return stat.S_ISDIR(self._target.lstat(path).st_mode)
        except OSError:
            return False

    def _make(self, path: bytes, mode: int) -> None:
        if self._guard.lends and self._is_directory(path):
            return
        folder, name = self._target.locate_to_change(path)
        if self._target.overwrite:
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(name, dir_fd=folder)
        try:
            os.mkdir(name, mode, dir_fd=folder)
        except FileExistsError:
            if not self._is_directory(path):  # Another get may have made it just now.
                raise
        else:
            self._guard.made(folder, name)


class DirectoryMaker:
    def __init__(self, note: Callable[[list[Entry]], None], directories: Directories, source: Source) -> None:
        """`note` saves them before they are made, so that after a crash they still count as this job's."""
        self._note = note
        self._directories = directories
        self._source = source
        self._seen: set[bytes] = set()

    def make_for(self, page: list[Entry]) -> tuple[Tally, list[Finding]]:
        paths = self._on_the_way(page)
        self._unlock(paths)
        wanted = self._source.directories(self._directories.missing(paths))
        if not wanted:
            return Tally(), []
        self._note(wanted)
        return self._directories.make(wanted)

    def _unlock(self, paths: list[bytes]) -> None:
        """Only directories that the archive has. One that is unlocked may reveal others inside it."""
        while found := {entry.path: entry for entry in self._directories.locked(paths)}:
            if locked := [found[one.path] for one in self._source.directories(list(found)) if one.pack]:
                self._note(locked)
                self._directories.unlock(locked)
            paths = [path for path in paths if path not in found]

    def _on_the_way(self, page: list[Entry]) -> list[bytes]:
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        found = []
        for deepest in {entry.path if entry.kind == "directory" else parent(entry.path) for entry in page}:
            for path in lineage(deepest):
                if path in self._seen:
                    break
                self._seen.add(path)
                found.append(path)
        return sorted(found, key=tree_key)

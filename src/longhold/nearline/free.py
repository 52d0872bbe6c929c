"""Delete from disk the files that are safely archived, one by one, and keep all others."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Literal, NamedTuple

from longhold.errors import NotFound
from longhold.fs import ignore
from longhold.fs.cursor import Cursor
from longhold.fs.mount_table import mount_points
from longhold.fs.reading import directory_xattrs, has_more_attributes, kind_of, reason, special
from longhold.fs.removal import FileRemoval, MustKeep, original_name, put_back
from longhold.fs.walk import Excludes, Found, ProtectedPaths, Walk
from longhold.model import Entry, Finding, Kind, Tally
from longhold.model.history import content_mark
from longhold.nearline.archived import VersionReader
from longhold.util.iterate import batched, by_size
from longhold.util.names import lineage, moved, show, split
from longhold.util.spill import Spill

# A batch is read back and then deleted. Its files are all open at once, and their writers have to wait.
_BATCH_FILES, _BATCH_BYTES = 200, 64 * 2**20
_NOT_ARCHIVED = "it is not in the archive, because it is new or a put has ignored it"


class FreeOutcome(NamedTuple):
    action: Literal["deleted", "kept"]  # In a dry run, what would be done.
    path: bytes
    kind: Kind | None
    size: int
    reason: str | None = None  # Why the path was kept.


class FreeOptions(NamedTuple):
    path: bytes
    archived_path: bytes  # Where the holding has that path.
    own: ProtectedPaths
    key_digests: frozenset[bytes]
    dry_run: bool


class _Candidate(NamedTuple):
    path: bytes
    entry: Entry


class FreeRun:
    """Deletes while it is iterated, and yields each outcome. Then `deleted` and `kept` have the totals."""

    def __init__(
        self,
        archived: VersionReader,
        options: FreeOptions,
        check_catalog: Callable[[], None],
        announce: Callable[[], None],
        progress: Callable[[Tally], None] | None,
    ) -> None:
        """`check_catalog` raises if the catalog is behind a store. `announce` precedes any deletion."""
        self.holding, self.version = archived.holding, archived.version
        self.path, self.dry_run = options.path, options.dry_run
        self.deleted, self.kept = Tally(), 0
        self._archived = archived
        self._options = options
        self._check_catalog = check_catalog
        self._announce: Callable[[], None] | None = announce
        self._progress = progress
        self._outcomes = self._run()

    def __iter__(self) -> Iterator[FreeOutcome]:
        return self._outcomes

    def _run(self) -> Iterator[FreeOutcome]:
        with Cursor() as self._cursor, Spill() as self._folders, Spill() as self._not_empty:
            for outcomes in (self._files(), self._emptied_folders()):
                for outcome in outcomes:
                    self._count(outcome)
                    yield outcome

    def _count(self, outcome: FreeOutcome) -> None:
        if outcome.action == "kept":
            self.kept += 1
            self._not_empty.update((above, b"") for above in lineage(outcome.path))
        elif outcome.kind:
            self.deleted.count(Entry(outcome.path, outcome.kind, outcome.size))

    def _files(self) -> Iterator[FreeOutcome]:
        borders = _MountPoints(self._cursor, self.path)
        for found, findings in Walk([self.path], borders, self._options.own).pages():
            yield from map(_not_walked, findings)
            yield from self._free(list(self._with_names_restored(found)))
        for path in borders.found:
            yield FreeOutcome("kept", path, None, 0, "it is a mount point, so nothing in it was looked at")

    def _with_names_restored(self, found: list[Found]) -> Iterator[Found]:
        """Undo what a run that was killed has left half done, and hold the ignore files back."""
        listed = {path for path, _ in found}
        for path, status in found:
            folder, name = split(path)
            if (original := original_name(name)) and kind_of(status) != "directory":
                with suppress(OSError):
                    if not self.dry_run and put_back(*self._cursor.locate(path)):
                        path, name = folder + original, original
                        if path in listed:
                            continue
            if name != ignore.FILE_NAME or path == self.path or kind_of(status) == "directory":
                yield path, status

    def _free(self, found: list[Found]) -> Iterator[FreeOutcome]:
        known = self._archived.lookup([self._in_archive(path) for path, _ in found])
        candidates = []
        for path, status in found:
            entry, kind = known.get(self._in_archive(path)), kind_of(status)
            if kind == "directory":
                self._folders.add(_deepest_first(path), path)
            elif kind is None:
                yield FreeOutcome("kept", path, None, 0, special(path, status).reason)
            elif not entry:
                yield FreeOutcome("kept", path, kind, status.st_size, _NOT_ARCHIVED)
            elif kind != ("file" if entry.has_content else entry.kind) or (
                kind == "file" and status.st_size != entry.size
            ):
                yield FreeOutcome("kept", path, kind, status.st_size, "it differs from what the archive has")
            elif entry.sha256 in self._options.key_digests:
                why = "it is a copy of a store's key, which is needed to read the archive"
                yield FreeOutcome("kept", path, kind, status.st_size, why)
            else:
                candidates.append(_Candidate(path, entry))
        for batch in by_size(candidates, lambda one: one.entry.size, _BATCH_BYTES, _BATCH_FILES):
            # No file is open or renamed while the caller handles the outcomes.
            yield from self._free_batch(batch)

    def _free_batch(self, batch: list[_Candidate]) -> list[FreeOutcome]:
        safety = self._archived.safety(True, self._advance, counts_away=False)
        unsafe = safety([entry for _, entry in batch]).unsafe
        why = {path: unsafe[entry.path] for path, entry in batch if entry.path in unsafe}
        removals = [FileRemoval(self._cursor, path, entry) for path, entry in batch]

        def for_each(step: Callable[[FileRemoval], None]) -> None:
            for removal in (removal for removal in removals if removal.path not in why):
                try:
                    step(removal)
                except (MustKeep, OSError) as error:
                    why[removal.path] = reason(error) if isinstance(error, OSError) else str(error)
                    removal.close()

        with ExitStack() as undo:
            for removal in removals:
                undo.enter_context(closing(removal))
            for_each(lambda removal: removal.check(self._advance))
            if len(why) < len(batch) and not self.dry_run:
                self._announce_once()
                for_each(FileRemoval.set_aside)
                why |= self._lost_since([one for one in batch if one.path not in why])
                for_each(FileRemoval.delete)
        return [_outcome(removal, why.get(removal.path)) for removal in removals]

    def _announce_once(self) -> None:
        if self._announce:
            self._announce()
            self._announce = None

    def _lost_since(self, batch: list[_Candidate]) -> dict[bytes, str]:
        """Return the paths whose entry was deleted from the archive since it was read back."""
        self._check_catalog()
        try:
            now = self._archived.refreshed().lookup([entry.path for _, entry in batch])
        except NotFound:
            now = {}
        return {
            path: "it was deleted from the archive while it was being checked"
            for path, entry in batch
            if entry.path not in now or content_mark(now[entry.path]) != content_mark(entry)
        }

    def _emptied_folders(self) -> Iterator[FreeOutcome]:
        for page in batched((path for _, path in self._folders.items()), _BATCH_FILES):
            known = self._archived.lookup(list(map(self._in_archive, page)))
            unsafe = self._archived.safety(False, self._advance, counts_away=False)(
                list(known.values())
            ).unsafe
            for path in page:
                yield from self._ignore_file(path)
                if self._not_empty.get(path) is None:
                    name = self._in_archive(path)
                    yield self._remove_folder(path, known.get(name), unsafe.get(name))

    def _ignore_file(self, folder: bytes) -> Iterator[FreeOutcome]:
        """An ignore file stays as long as other files do, or the next put would archive the ignored ones."""
        try:
            status = self._cursor.lstat(path := os.path.join(folder, ignore.FILE_NAME))
        except OSError:
            return
        if kind_of(status) == "directory":
            return
        if self._not_empty.get(folder) is None:
            yield from self._free([(path, status)])
        else:
            yield FreeOutcome(
                "kept", path, kind_of(status), status.st_size, "its rules apply to the files that stay"
            )

    def _remove_folder(self, path: bytes, entry: Entry | None, why: str | None) -> FreeOutcome:
        try:
            # A folder has no entry if its files were put one by one.
            if entry.kind != "directory" if entry else not self._archived.exists(self._in_archive(path)):
                why = _NOT_ARCHIVED
            elif has_more_attributes(directory_xattrs(self._cursor, path), entry or Entry(path, "directory")):
                why = "it has extended attributes that are not in the archive"
            elif not (why or self.dry_run):
                folder, name = self._cursor.locate(path)
                os.rmdir(name, dir_fd=folder)
        except OSError as error:
            why = "something new has appeared in it" if error.errno == errno.ENOTEMPTY else reason(error)
        return FreeOutcome("kept" if why else "deleted", path, "directory", 0, why)

    def _in_archive(self, path: bytes) -> bytes:
        return moved(path, self.path, self._options.archived_path)

    def _advance(self, _: int) -> None:
        if self._progress:
            self._progress(self.deleted)


class _MountPoints(Excludes):
    """Keeps a walk out of other file systems."""

    def __init__(self, cursor: Cursor, top: bytes) -> None:
        super().__init__([])
        self.found: list[bytes] = []
        self._cursor = cursor
        self._device = cursor.lstat(top).st_dev
        self._mounted = mount_points() - {top}

    def __bool__(self) -> bool:
        return True

    def match(self, path: bytes, is_directory: bool) -> bool:
        is_border = path in self._mounted
        with suppress(OSError):  # The walk reports this error itself.
            is_border = is_border or (is_directory and self._cursor.lstat(path).st_dev != self._device)
        if is_border:
            self.found.append(path)
        return is_border


def _deepest_first(path: bytes) -> bytes:
    return (2**32 - 1 - path.count(b"/")).to_bytes(4) + path


def _not_walked(finding: Finding) -> FreeOutcome:
    why = "it is a part of the archive itself" if finding.code == "own-home" else finding.reason
    return FreeOutcome("kept", finding.path or b"", None, 0, why)


def _outcome(removal: FileRemoval, why: str | None) -> FreeOutcome:
    if removal.left_as:
        why = f"{why}. Another file has taken its name, so it is now called {show(removal.left_as)}"
    kind: Kind = "file" if removal.entry.has_content else "symlink"
    return FreeOutcome("kept" if why else "deleted", removal.path, kind, removal.entry.size, why)

"""Inspect users' files without changing them."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from longhold.fs.cursor import Cursor
from longhold.fs.guard import Guard
from longhold.fs.ignore import IgnoreRules
from longhold.fs.patterns import literal_spellings
from longhold.fs.reading import (
    MIN_SAMPLED_SIZE,
    OpenFile,
    Status,
    directory_xattrs,
    has_more_attributes,
    kind_of,
    read_xattrs,
    reason,
)
from longhold.fs.walk import Excludes, Found, ProtectedPaths, Walk, existing_names, is_gone
from longhold.model import Entry, Finding, Kind
from longhold.model.nlds import ONLY_IN_NLDS
from longhold.privilege.access import Advance
from longhold.util.iterate import batched
from longhold.util.names import parent
from longhold.util.spill import Spill

T = TypeVar("T")

# Every state except "only-archived" means that the path must not be deleted.
State = Literal["new", "changed", "unsafe", "unreadable", "only-archived"]
Seen = tuple[bytes, Status]
Page = tuple[list[Seen], list[Finding]]

OTHER_CONTENT = "the content differs from the archived file"
_KIND_NAMES = {"file": "file", "directory": "folder", "symlink": "symbolic link"}
_BATCH_SIZE = 2000
_STATUS_FIELDS = attrgetter(*Status.__struct_fields__)


class Difference(NamedTuple):
    state: State
    path: bytes
    reason: str


class PathStatus(NamedTuple):
    kind: Kind | None = None
    fault: str | None = None  # Why the path cannot be inspected.


class Exclusions(Struct):
    patterns: list[bytes]
    names: list[bytes]  # These are matched literally.
    ignore: IgnoreRules | None = None  # Only a put has these. An ignored file is not safe to delete.


class Compared(NamedTuple):
    difference: Difference | None = None
    is_racy: bool = False  # The content could change again without a change of the file's times.


class Inspector:
    def __init__(self, guard: Guard, advance: Advance) -> None:
        self._guard = guard
        self._advance = advance
        self._cursor = Cursor(guard=guard)
        self._digests = Spill()  # The digests of files that have several hard links.
        self._pages: Iterator[tuple[list[Found], list[Finding]]] = iter(())

    def close(self) -> None:
        self._pages = iter(())
        self._digests.close()
        self._cursor.close()

    def resolve(self, paths: list[bytes]) -> list[bytes]:
        return list(map(self._guard.resolve, paths))

    def statuses(self, paths: list[bytes]) -> list[PathStatus]:
        return list(map(self._status, paths))

    def are_gone(self, paths: list[bytes]) -> list[bool]:
        return [is_gone(self._cursor, path) for path in paths]

    def anchored(self, patterns: list[bytes]) -> list[bytes]:
        """Return the patterns, and also each absolute pattern with its links resolved."""
        resolved = (Excludes.anchored(glob, self._guard.resolve) for glob in patterns if glob[:1] == b"/")
        return sorted({*patterns, *resolved})

    def existing(
        self, roots: list[bytes], names: list[bytes], patterns: list[bytes], own: ProtectedPaths
    ) -> list[bytes]:
        return list(existing_names(roots, names, patterns, own, self._guard, lambda: self._advance(0, 0)))

    def begin_walk(self, roots: list[bytes], excludes: Exclusions, own: ProtectedPaths) -> None:
        patterns = Excludes(excludes.patterns, excludes.names)
        self._walk = Walk(roots, patterns, own, self._guard, excludes.ignore)
        self._pages = self._walk.pages()

    def count_ignored(self) -> int:
        """Return how many files the last walk has left out."""
        return self._walk.ignored

    def next_page(self) -> Page | None:
        if page := next(self._pages, None):
            return [(path, Status(*_STATUS_FIELDS(status))) for path, status in page[0]], page[1]
        return None

    def follow(self, link: bytes) -> list[bytes]:
        """Return the link's target as written, made absolute, and resolved. Return [] on an error."""
        with suppress(OSError):
            folder, name = self._cursor.locate(link)
            target = os.readlink(name, dir_fd=folder)
            leads_to = posixpath.join(parent(link), target)
            return [target, posixpath.normpath(leads_to), self._guard.resolve(leads_to)]
        return []

    def compare(self, path: bytes, kind: Kind | None, entry: Entry) -> Compared:
        """Compare the path with the entry by content."""

        def changed(why: str) -> Compared:
            return Compared(Difference("changed", path, why))

        if kind != (archived_kind := "file" if entry.has_content else entry.kind):
            return changed(f"in the archive, this path is a {_KIND_NAMES[archived_kind]}")
        if entry.has_content and not entry.known_sha256:
            return Compared(Difference("unsafe", path, ONLY_IN_NLDS))
        is_racy = False
        try:
            folder, name = self._cursor.locate(path)
            if kind == "symlink" and os.readlink(name, dir_fd=folder) != entry.target:
                return changed("the link points to a different place than the archived link")
            if kind == "file":
                with OpenFile(folder, name, self._guard) as file:
                    is_racy = file.is_racy()
                    if file.status.st_size != entry.size or self._sha256(file, self._count) != entry.sha256:
                        return changed(OTHER_CONTENT)
                    attributes = read_xattrs(file.descriptor)
                self._advance(1, 0)
            else:
                attributes = directory_xattrs(self._cursor, path) if kind == "directory" else None
            if has_more_attributes(attributes, entry):
                return changed("the path has extended attributes that are not in the archive")
        except OSError as error:
            return Compared(Difference("unreadable", path, reason(error)))
        return Compared(is_racy=is_racy)

    def has_content_of(self, entry: Entry) -> bool:
        """Return whether the file at the entry's path is readable and has the archived content."""
        try:
            with OpenFile(*self._cursor.locate(entry.path), self._guard) as file:
                return self._sha256(file, lambda _: self._advance(0, 0)) == entry.sha256
        except OSError:
            return False

    def are_readable(self, paths: list[bytes]) -> list[bool]:
        return [bool(self._from_file(path, bool)) for path in paths]

    def resemble(self, files: list[Entry]) -> list[bool]:
        """Return whether each file on disk has the entry's content, as far as a quick look can tell."""

        def resembles(entry: Entry, file: OpenFile) -> bool:
            if file.status.st_size != entry.size:
                return False
            if entry.size < MIN_SAMPLED_SIZE:
                return file.sha256() == entry.sha256
            return entry.sample in (None, file.sample())

        return [bool(self._from_file(entry.path, partial(resembles, entry))) for entry in files]

    def samples(self, paths: list[bytes]) -> list[int | None]:
        return [self._from_file(path, OpenFile.sample) for path in paths]

    def entries(self, paths: list[bytes]) -> list[Entry | None]:
        """Read the files, and return their entries with digests. A file that cannot be read gives None."""
        return [self._from_file(path, partial(self._entry, path)) for path in paths]

    def _entry(self, path: bytes, file: OpenFile) -> Entry:
        entry = file.describe(path)
        entry.sha256 = file.sha256(lambda _: self._advance(0, 0))
        return entry

    def _from_file(self, path: bytes, read: Callable[[OpenFile], T]) -> T | None:
        try:
            with OpenFile(*self._cursor.locate(path), self._guard) as file:
                return read(file)
        except OSError:
            return None  # The error is reported when the file is packed.

    def forget_digests(self) -> None:
        self._digests.close()
        self._digests = Spill()

    def _sha256(self, file: OpenFile, advance: Callable[[int], None]) -> bytes:
        """Return the file's digest. A file with several hard links is read only once."""
        if (status := file.status).st_nlink == 1:
            return file.sha256(advance)
        key = b"%d %d %d %d" % (status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns)
        if not (digest := self._digests.get(key)):
            self._digests.add(key, digest := file.sha256(advance))
        return digest

    def _status(self, path: bytes) -> PathStatus:
        try:
            return PathStatus(kind_of(self._cursor.lstat(path)))
        except OSError as error:
            return PathStatus(fault=reason(error))

    def _count(self, size: int) -> None:
        self._advance(0, size)


def with_statuses(survey: Inspector, paths: Iterable[bytes]) -> Iterator[tuple[bytes, PathStatus]]:
    for batch in batched(paths, _BATCH_SIZE):
        yield from zip(batch, survey.statuses(batch), strict=True)


def exclusions(
    survey: Inspector, roots: Iterable[bytes], given: list[bytes], own: ProtectedPaths
) -> Exclusions:
    """Split exclusions into patterns and names. An argument that exactly names something is a name."""
    patterns = survey.anchored(given) if given else []
    spellings = {pattern: literal_spellings(pattern) for pattern in patterns}
    found: set[bytes] = set()
    if names := [name for forms in spellings.values() for name in forms]:
        for batch in batched(roots, _BATCH_SIZE):
            found.update(survey.existing(batch, names, patterns, own))
    meant = {
        pattern: next((name for name in spellings[pattern] if name in found), None) for pattern in patterns
    }
    return Exclusions(
        [pattern for pattern in patterns if not meant[pattern]], [name for name in meant.values() if name]
    )


def walk(survey: Inspector, roots: list[bytes], excludes: Exclusions, own: ProtectedPaths) -> Iterator[Page]:
    survey.begin_walk(roots, excludes, own)
    return iter(survey.next_page, None)

"""Look at users' files, and change nothing."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Literal, NamedTuple

from longhold.disk.cursor import Cursor
from longhold.disk.guard import Guard
from longhold.disk.reading import OpenFile, Status, directory_xattrs, kind_of, read_xattrs, reason
from longhold.iterate import batched
from longhold.model import Entry, Finding, Kind
from longhold.names import parent
from longhold.privilege.access import Advance
from longhold.trees.walk import Excludes, Found, Marks, Walk, is_gone

# Every state but "only-archived" stands in the way of deleting.
State = Literal["new", "changed", "unsafe", "unreadable", "only-archived"]
Seen = tuple[bytes, Status]
Page = tuple[list[Seen], list[Finding]]

_AT_ONCE = 2000
_FACTS = attrgetter(*Status.__struct_fields__)


class Difference(NamedTuple):
    state: State
    path: bytes
    reason: str


class Look(NamedTuple):
    kind: Kind | None = None
    fault: str | None = None  # Why nothing can be seen there.


class Survey:
    def __init__(self, guard: Guard, advance: Advance) -> None:
        self._guard = guard
        self._advance = advance
        self._cursor = Cursor(guard=guard)
        self._pages: Iterator[tuple[list[Found], list[Finding]]] = iter(())

    def close(self) -> None:
        self._pages = iter(())
        self._cursor.close()

    def resolve(self, paths: list[bytes]) -> list[bytes]:
        return list(map(self._guard.resolve, paths))

    def look(self, paths: list[bytes]) -> list[Look]:
        return list(map(self._look, paths))

    def are_gone(self, paths: list[bytes]) -> list[bool]:
        return [is_gone(self._cursor, path) for path in paths]

    def begin_walk(self, roots: list[bytes], excludes: list[bytes], own: Marks) -> None:
        patterns = {
            *excludes,
            *(Excludes.anchored(one, self._guard.resolve) for one in excludes if one[:1] == b"/"),
        }
        self._pages = Walk(roots, Excludes(list(patterns)), own, self._guard).pages()

    def next_page(self) -> Page | None:
        if page := next(self._pages, None):
            return [(path, Status(*_FACTS(status))) for path, status in page[0]], page[1]
        return None

    def follow(self, link: bytes) -> list[bytes]:
        """Its target as it is written, as a path, and as that resolves. Nothing if it cannot be read."""
        with suppress(OSError):
            folder, name = self._cursor.locate(link)
            target = os.readlink(name, dir_fd=folder)
            leads_to = posixpath.join(parent(link), target)
            return [target, posixpath.normpath(leads_to), self._guard.resolve(leads_to)]
        return []

    def compare(self, path: bytes, kind: Kind | None, entry: Entry) -> Difference | None:
        """By content."""
        if kind != (archived_kind := "file" if entry.has_content else entry.kind):
            return Difference("changed", path, f"the archive has a {archived_kind} here")
        try:
            folder, name = self._cursor.locate(path)
            if kind == "symlink" and os.readlink(name, dir_fd=folder) != entry.target:
                return Difference("changed", path, "the link has another target")
            if kind == "file":
                with OpenFile(folder, name, self._guard) as file:
                    if file.status.st_size != entry.size or file.sha256(self._count) != entry.sha256:
                        return Difference("changed", path, "its content differs")
                    attributes = read_xattrs(file.descriptor)
                self._advance(1, 0)
            else:
                attributes = directory_xattrs(self._cursor, path) if kind == "directory" else None
            if _has_more_attributes(attributes, entry):
                return Difference("changed", path, "it has extended attributes that the archive lacks")
        except OSError as error:
            return Difference("unreadable", path, reason(error))
        return None

    def _look(self, path: bytes) -> Look:
        try:
            return Look(kind_of(self._cursor.lstat(path)))
        except OSError as error:
            return Look(fault=reason(error))

    def _count(self, size: int) -> None:
        self._advance(0, size)


def looks(survey: Survey, paths: Iterable[bytes]) -> Iterator[tuple[bytes, Look]]:
    for some in batched(paths, _AT_ONCE):
        yield from zip(some, survey.look(some), strict=True)


def walk(survey: Survey, roots: list[bytes], excludes: list[bytes], own: Marks) -> Iterator[Page]:
    survey.begin_walk(roots, excludes, own)
    return iter(survey.next_page, None)


def _has_more_attributes(on_disk: dict[bytes, bytes] | None, entry: Entry) -> bool:
    """Only users' own count: the others say who may do what, like modes and owners."""
    archived = entry.xattrs or {}
    return any(
        key.startswith(b"user.") and archived.get(key) != value for key, value in (on_disk or {}).items()
    )

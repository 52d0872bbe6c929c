"""Walk trees on disk, of any depth and width, in flat memory."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from longhold.catalog.spill import Spill
from longhold.disk.cursor import Cursor, resolve
from longhold.disk.reading import unreadable
from longhold.iterate import batched
from longhold.model import Finding
from longhold.names import as_folder, is_within
from longhold.nearline.globs import Glob
from longhold.nearline.roots import from_tree_key, tree_key

Found = tuple[bytes, os.stat_result]

_SORTED_AT_ONCE = 10_000


@dataclass(frozen=True)
class OwnPlaces:
    """The archive's own folders and files, which are never put into it."""

    home: Path
    stores: Sequence[Path]
    files: Sequence[Path]

    def identities(self) -> set[tuple[int, int]]:
        """By inode, so that a bind mount or another spelling of the path is known too."""
        found = set()
        for place in (self.home, *self.stores, *self.files):
            with suppress(OSError):
                status = place.stat()
                found.add((status.st_ino, status.st_dev))
        return found

    def is_in_store(self, path: bytes) -> bool:
        return any(is_within(path, bytes(store)) for store in self.stores)


class Excludes:
    """A pattern that ends in a slash matches only directories."""

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._globs = [(Glob(pattern), pattern.endswith(b"/")) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._globs)

    def match(self, path: bytes, is_directory: bool) -> bool:
        return any(
            glob.matches(path)
            for glob, only_directories in self._globs
            if is_directory or not only_directories
        )

    @staticmethod
    def anchored(pattern: bytes) -> bytes:
        """`./x` and `../x` start at the working directory, and absolute patterns are resolved like paths."""
        if not pattern.startswith((b"/", b"./", b"../")):
            return pattern
        return resolve(pattern.rstrip(b"/") or b"/") + (b"/" if pattern.endswith(b"/") else b"")


class Walk:
    """Yields each root and all under it. What cannot be read, or is left out, goes to `report`."""

    def __init__(
        self, roots: Iterable[bytes], excludes: Excludes, own: OwnPlaces, report: Callable[[Finding], None]
    ) -> None:
        self._roots = roots
        self._excludes = excludes
        self._own = own
        self._own_identities = own.identities()
        self._report = report

    def __iter__(self) -> Iterator[Found]:
        with Cursor() as cursor, Spill() as pending:
            for root in self._roots:
                try:
                    status = cursor.lstat(root)
                except OSError as error:
                    self._report(unreadable(root, error))
                    continue
                if (status.st_ino, status.st_dev) in self._own_identities or self._own.is_in_store(root):
                    self._report(Finding("failed", "own-home", root, "it is part of the archive itself"))
                elif self._admit(root, status):
                    if root != b"/":
                        yield root, status
                    if stat.S_ISDIR(status.st_mode):
                        yield from self._tree(cursor, pending, root)

    def _tree(self, cursor: Cursor, pending: Spill, top: bytes) -> Iterator[Found]:
        pending.add(tree_key(top))
        while key := pending.pop_first():
            directory = from_tree_key(key)
            try:
                for found in self._listing(cursor, directory):
                    pending.update(
                        (tree_key(path), b"") for path, status in found if stat.S_ISDIR(status.st_mode)
                    )
                    yield from found
            except OSError as error:
                self._report(unreadable(directory, error))

    def _listing(self, cursor: Cursor, directory: bytes) -> Iterator[list[Found]]:
        folder, descriptor = as_folder(directory), cursor.open_directory(directory)
        try:
            with os.scandir(descriptor) as listing:
                for names in batched((item.name for item in listing), _SORTED_AT_ONCE):
                    found = []
                    for name in sorted(map(os.fsencode, names)):
                        try:
                            status = os.lstat(name, dir_fd=descriptor)
                        except OSError as error:
                            self._report(unreadable(folder + name, error))
                            continue
                        if self._admit(path := folder + name, status):
                            found.append((path, status))
                    yield found
        finally:
            os.close(descriptor)

    def _admit(self, path: bytes, status: os.stat_result) -> bool:
        if self._excludes and self._excludes.match(path, stat.S_ISDIR(status.st_mode)):
            return False
        if (status.st_ino, status.st_dev) in self._own_identities:
            self._report(
                Finding("note", "own-home", path, "left out, as it is the archive's own home or store")
            )
            return False
        return True


def is_gone(cursor: Cursor, path: bytes) -> bool:
    """Only if it is certain: a path in a directory that cannot be read is not gone."""
    try:
        cursor.lstat(path)
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR)
    return False

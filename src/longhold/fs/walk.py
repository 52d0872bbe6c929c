"""Walk directory trees of any depth and width in constant memory."""

import errno
import hashlib
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from longhold.errors import TooLarge, UsageError
from longhold.fs.cursor import Cursor
from longhold.fs.guard import TRUSTING, Guard, Identities
from longhold.fs.ignore import IgnoreMatcher, IgnoreRules
from longhold.fs.lookalikes import Lookalikes
from longhold.fs.paths import Roots, from_tree_key, resolve, tree_key
from longhold.fs.patterns import Glob
from longhold.fs.reading import unreadable
from longhold.model import MAX_IGNORED_COUNT, Finding
from longhold.util.iterate import batched
from longhold.util.names import as_folder, is_within, split
from longhold.util.spill import Spill

Found = tuple[bytes, os.stat_result]

_SORTED_AT_ONCE = 10_000
_PAGE = 2000


class ProtectedPaths(Struct, frozen=True):
    """Recognises the archive's own files by path, and by inode in case of bind mounts or other aliases."""

    identities: Identities
    store_paths: list[bytes]  # Nothing in these folders may be put.

    def covers(self, path: bytes) -> bool:
        return any(is_within(path, place) for place in self.store_paths)


@dataclass(frozen=True)
class ArchivePaths:
    """The archive's own folders and files, which are never put into it."""

    stores: Sequence[Path]
    others: Sequence[Path]
    key_files: Sequence[Path] = ()  # These are among the `others` too.

    def key_digests(self) -> frozenset[bytes]:
        """Return the SHA-256 of each key file that can be read."""
        digests = set()
        for file in self.key_files:
            with suppress(OSError):
                digests.add(hashlib.sha256(file.read_bytes()).digest())
        return frozenset(digests)

    def marks(self) -> ProtectedPaths:
        identities = set()
        for place in (*self.stores, *self.others):
            with suppress(OSError):
                status = place.stat()
                identities.add((status.st_ino, status.st_dev))
        return ProtectedPaths(frozenset(identities), list(map(bytes, self.stores)))

    def under(self, path: bytes) -> list[bytes]:
        places = (bytes(place) for place in (*self.stores, *self.others) if place.exists())
        with Roots(place for place in places if is_within(place, path)) as outermost:
            return list(outermost)

    def is_in_store(self, path: bytes) -> bool:
        return any(is_within(path, bytes(store)) for store in self.stores)


class Excludes:
    """Patterns of paths to leave out. A pattern that ends in a slash matches only directories."""

    def __init__(self, patterns: Sequence[bytes], names: Sequence[bytes] = ()) -> None:
        """`names` are matched literally."""
        self._globs = [(Glob(pattern), pattern.endswith(b"/")) for pattern in patterns]
        self._globs += [(Glob(name, is_literal=True), name.endswith(b"/")) for name in names]

    def __bool__(self) -> bool:
        return bool(self._globs)

    def match(self, path: bytes, is_directory: bool) -> bool:
        return any(
            glob.matches(path)
            for glob, only_directories in self._globs
            if is_directory or not only_directories
        )

    @staticmethod
    def anchored(pattern: bytes, resolve: Callable[[bytes], bytes] = resolve) -> bytes:
        """Resolve a pattern that starts with `/`, `./` or `../` like a path. Return others unchanged."""
        if not pattern.startswith((b"/", b"./", b"../")):
            return pattern
        return resolve(pattern.rstrip(b"/") or b"/") + (b"/" if pattern.endswith(b"/") else b"")


class Walk:
    """Yields each root and everything under it, and a finding for what is unreadable or left out."""

    def __init__(
        self,
        roots: Iterable[bytes],
        excludes: Excludes,
        own: ProtectedPaths,
        guard: Guard = TRUSTING,
        ignore: IgnoreRules | None = None,
    ) -> None:
        """With `ignore`, the walk also counts the files that it leaves out."""
        self.ignored = 0
        self._counts_ignored = ignore is not None
        self._ignorer = IgnoreMatcher(ignore or IgnoreRules(reads_files=False), guard)
        self._roots = roots
        self._excludes = excludes
        self._own = own
        self._guard = guard

    def pages(self) -> Iterator[tuple[list[Found], list[Finding]]]:
        for page in batched(self, _PAGE):
            yield (
                [item for item in page if isinstance(item, tuple)],
                [item for item in page if isinstance(item, Finding)],
            )

    def __iter__(self) -> Iterator[Found | Finding]:
        with Cursor(guard=self._guard) as cursor, Spill() as pending, Spill() as listings:
            lookalikes = Lookalikes(cursor, listings)
            for root in self._roots:
                try:
                    status = cursor.lstat(root)
                except OSError as error:
                    why = lookalikes.explain(root) if error.errno == errno.ENOENT else None
                    yield Finding("failed", "missing", root, why) if why else unreadable(root, error)
                    continue
                if (status.st_ino, status.st_dev) in self._own.identities or self._own.covers(root):
                    yield Finding(
                        "failed",
                        "own-home",
                        root,
                        "this path is part of the archive itself, so it cannot be archived",
                    )
                elif not self._leaves_out(cursor, root, status, is_root=True):
                    if root != b"/":
                        yield root, status
                    if stat.S_ISDIR(status.st_mode):
                        yield from self._tree(cursor, pending, root)

    def _tree(self, cursor: Cursor, pending: Spill, top: bytes) -> Iterator[Found | Finding]:
        pending.add(tree_key(top))
        self._ignorer.begin(top)
        while key := pending.pop_first():
            directory = from_tree_key(key)
            try:
                for found, findings in self._listing(cursor, directory):
                    pending.update(
                        (tree_key(path), b"") for path, status in found if stat.S_ISDIR(status.st_mode)
                    )
                    yield from found
                    yield from findings
            except OSError as error:
                yield unreadable(directory, error)
            except (UsageError, TooLarge) as error:  # The folder may have files that must not be archived.
                why = f"nothing in this folder was archived, because its file {error}"
                yield Finding("failed", "bad-ignore-file", directory, why)

    def _leaves_out(self, cursor: Cursor, path: bytes, status: os.stat_result, is_root: bool = False) -> bool:
        is_directory = stat.S_ISDIR(status.st_mode)
        if not (
            self._excludes.match(path, is_directory)
            or (not is_root and self._ignorer.ignores(path, is_directory))
        ):
            return False
        if self._counts_ignored and self.ignored < MAX_IGNORED_COUNT:
            room = MAX_IGNORED_COUNT - self.ignored
            self.ignored += _count_files(cursor, path, room) if is_directory else 1
        return True

    def _listing(self, cursor: Cursor, directory: bytes) -> Iterator[tuple[list[Found], list[Finding]]]:
        folder, descriptor = as_folder(directory), cursor.open_directory(directory)
        try:
            self._ignorer.enter(folder, descriptor)
            may_leave_out = bool(self._excludes or self._ignorer)
            with os.scandir(descriptor) as listing:
                for names in batched((item.name for item in listing), _SORTED_AT_ONCE):
                    found, findings = [], []
                    for name in sorted(map(os.fsencode, names)):
                        path = folder + name
                        try:
                            status = os.lstat(name, dir_fd=descriptor)
                        except OSError as error:
                            findings.append(unreadable(path, error))
                            continue
                        if may_leave_out and self._leaves_out(cursor, path, status):
                            continue
                        if (status.st_ino, status.st_dev) in self._own.identities:
                            reason = (
                                "this path was left out, because it is longhold's own home, "
                                "store, key file or login file"
                            )
                            findings.append(Finding("note", "own-home", path, reason))
                        else:
                            found.append((path, status))
                    yield found, findings
        finally:
            os.close(descriptor)


def _count_files(cursor: Cursor, top: bytes, limit: int) -> int:
    """Count the files and links under a folder, looking at no more than `limit` of them or of its folders."""
    files, folders = 0, [top]
    for directory in folders:
        with suppress(OSError):
            descriptor = cursor.open_directory(directory)
            try:
                with os.scandir(descriptor) as listing:
                    for item in listing:
                        if not item.is_dir(follow_symlinks=False):
                            files += 1
                        elif len(folders) < limit:
                            folders.append(as_folder(directory) + os.fsencode(item.name))
                        if files == limit:
                            return files
            finally:
                os.close(descriptor)
    return files


def existing_names(
    roots: Sequence[bytes],
    names: Sequence[bytes],
    patterns: Sequence[bytes],
    own: ProtectedPaths,
    guard: Guard,
    advance: Callable[[], None],
) -> set[bytes]:
    """Return the `names` that exist under the roots, outside the folders that `patterns` match."""
    sought, found = {name: Excludes([], [name]) for name in names}, set[bytes]()
    last_names = {Glob(name, is_literal=True).hint.name for name in names}

    class NameRecorder(Excludes):
        def match(self, path: bytes, is_directory: bool) -> bool:
            advance()
            if split(path)[1] in last_names:
                found.update(name for name, exclude in sought.items() if exclude.match(path, is_directory))
            return is_directory and super().match(path, is_directory)

    deque(Walk(roots, NameRecorder(patterns), own, guard), 0)
    return found


def is_gone(cursor: Cursor, path: bytes) -> bool:
    """Return whether the path is certainly missing. A path in an unreadable directory is not."""
    try:
        cursor.lstat(path)
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR)
    return False

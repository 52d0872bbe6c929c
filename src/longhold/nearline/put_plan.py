"""Decide what a put has to store."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, groupby

import msgspec
from msgspec import Struct

from longhold.care.reliance import Reliance
from longhold.catalog import Catalog, entries, repacks
from longhold.catalog.spill import Spill
from longhold.disk.reading import Status, is_unchanged, kind_of, special
from longhold.iterate import batched
from longhold.model import Entry, Finding, Holding, Kind
from longhold.names import as_folder, show
from longhold.nearline.find import at_paths
from longhold.nearline.survey import Seen, Survey, looks, walk
from longhold.pack.quoting import unquote
from longhold.pack.records import VersionHead
from longhold.trees.roots import Roots
from longhold.trees.walk import Marks

_INODE = struct.Struct(">QQ")


class Item(Struct, array_like=True, omit_defaults=True, gc=False):
    """Something to store. It is looked at afresh when it is packed."""

    path: bytes
    kind: Kind
    size: int = 0
    other_names: tuple[bytes, ...] = ()
    stored: Entry | None = None  # The holding has this file already, under another name.
    tries: int = 0

    @property
    def name_count(self) -> int:
        return 1 + len(self.other_names)


def _too_large(path: bytes, size: int, limit: int | None) -> Finding | None:
    if limit is None or size <= limit:
        return None
    reason = "it is larger than the archive takes (put.max_file_bytes)"
    return Finding("failed", "too-large", path, reason, f"{limit:,} bytes at most", f"{size:,}")


class Planner:
    """Yields items in short lists. Between those, the caller may take `findings` and `unchanged`."""

    def __init__(
        self,
        catalog: Catalog,
        reliance: Reliance,
        survey: Survey,
        holding: Holding | None,
        roots: Roots,
        version: VersionHead,
        max_file_bytes: int | None,
        rivals: Sequence[int],
    ) -> None:
        """An unchanged file is stored again if one of the holdings `rivals` has a newer one at its path."""
        self.findings: list[Finding] = []
        self.unchanged = 0
        self._catalog = catalog
        self._reliance = reliance
        self._survey = survey
        self._holding = holding
        self._roots = roots
        self._rivals = rivals
        self._max_file_bytes = max_file_bytes
        self._base = as_folder(unquote(version.base))
        # Another job's unfinished version may still change, so this put needs one of its own.
        self._needs_version = bool(
            holding and not holding.newest.finished and holding.newest.number != version.number
        )

    def items(self, excludes: list[bytes], own: Marks, snapshot: bool) -> Iterator[list[Item]]:
        with Spill() as shared:
            for roots in batched(self._roots, entries.PAGE):
                for found, findings in walk(self._survey, roots, excludes, own):
                    self.findings += findings
                    yield list(self._compare(found, shared))
            yield from batched(self._shared_files(shared), entries.PAGE)
        if snapshot and self._holding:
            for paths in batched((entry.path for entry in self._known(self._holding)), entries.PAGE):
                yield [Item(path, "gone") for path in compress(paths, self._survey.are_gone(paths))]

    def _compare(self, found: list[Seen], shared: Spill) -> Iterator[Item]:
        known = self._lookup(path for path, _ in found)
        for path, status in found:
            if (kind := kind_of(status)) is None:
                self.findings.append(special(path, status))
                continue
            if not path.startswith(self._base):
                self.findings.append(
                    Finding("failed", "changing", path, "it appeared after the put had begun")
                )
                continue
            stored = known.get(path)
            if stored and stored.kind == "directory" != kind:
                self._note_displaced(path)
            if stored and not self._needs_version and self._is_kept(stored, status):
                self.unchanged += 1
            elif kind == "file" and (refusal := _too_large(path, status.st_size, self._max_file_bytes)):
                self.findings.append(refusal)
                continue
            else:
                stored, self._needs_version = None, False
            if kind == "file" and status.st_nlink > 1:
                # Its other names may come at any point of the walk.
                key = _INODE.pack(status.st_dev, status.st_ino) + path
                shared.add(key, msgspec.msgpack.encode(Item(path, kind, status.st_size, stored=stored)))
            elif not stored:
                if kind == "symlink":
                    self._note_outside_target(path)
                yield Item(path, kind, status.st_size if kind == "file" else 0)

    def _is_kept(self, stored: Entry, status: Status) -> bool:
        return is_unchanged(stored, status) and self._reliance.can_lean_on(stored)

    def _note_displaced(self, path: bytes) -> None:
        assert self._holding
        reason = f"it takes the place of a directory, which version {self._holding.newest.number} still has"
        self.findings.append(Finding("note", "displaced", path, reason))

    def _lookup(self, paths: Iterable[bytes]) -> dict[bytes, Entry]:
        if not self._holding:
            return {}
        with self._catalog.reading() as tx:
            known = entries.lookup(tx, self._holding.id, self._holding.newest.number, paths)
        files = [path for path, entry in known.items() if entry.kind != "directory"] if self._rivals else []
        for _, path, theirs in at_paths(self._catalog, self._rivals, files):
            ours = known.get(path)
            if ours and (theirs.sha256, theirs.target) != (ours.sha256, ours.target):
                with self._catalog.reading() as tx:
                    if repacks.origin_of(tx, theirs.pack) > repacks.origin_of(tx, ours.pack):
                        del known[path]
        return known

    def _shared_files(self, shared: Spill) -> Iterator[Item]:
        for _, group in groupby(shared.items(), key=lambda pair: pair[0][: _INODE.size]):
            names = [msgspec.msgpack.decode(value, type=Item) for _, value in group]
            stored = next((name.stored for name in names if name.stored), None)
            if new := [name.path for name in names if not name.stored]:
                yield Item(new[0], "file", 0 if stored else names[0].size, tuple(new[1:]), stored)

    def _note_outside_target(self, path: bytes) -> None:
        if (ways := self._survey.follow(path)) and not any(map(self._roots.cover, ways[1:])):
            reason = f"kept as a link; its target {show(ways[0])} is not part of this put"
            self.findings.append(Finding("note", "link-outside", path, reason))

    def _known(self, holding: Holding) -> Iterator[Entry]:
        """A root that is missing has failed. It ends nothing, as its volume may only be unmounted."""
        for root, look in looks(self._survey, self._roots):
            if look.kind == "directory":
                yield from entries.beneath(self._catalog.reading, holding.id, holding.newest.number, root)

"""What each folder of a mount contains. Only the catalog is asked, so nothing here recalls from tape."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Protocol, TypeVar

from longhold.errors import CatalogMismatch
from longhold.model import Entry, Holding, Version
from longhold.mount.inodes import MountNode, NamedNode
from longhold.mount.labels import folder_names, label_or_id
from longhold.mount.read_ahead import ReadAhead
from longhold.nearline.archived import VersionReader, incompleteness_findings
from longhold.service import holdings
from longhold.service.operation import ById, Operation, RequestT
from longhold.util.iterate import batched
from longhold.util.names import as_folder, is_text

T = TypeVar("T")

_READER_SECONDS = 1  # After this time, a version is looked up again.
_PAGE = 2000
# Counting hard links takes a pass over the whole version, which would stall a listing in a larger one.
_MAX_FILES_TO_COUNT_LINKS = 200_000


class _Call(Protocol):
    def __call__(self, operation: Operation[RequestT, T], request: RequestT) -> T: ...


@dataclass(frozen=True)
class MountedArchive:
    """The parts of an archive that a mount uses."""

    call: _Call
    archived: Callable[[int, int], VersionReader]  # Takes a holding's id and a version's number.
    require_current: Callable[[], None]
    user: str


class MountLayout:
    def __init__(self, source: MountedArchive, report: Callable[[str], None]) -> None:
        self.root = MountNode("root", _folder(b"", datetime.now(UTC)))
        self._source = source
        self._report = report
        self._read_ahead = ReadAhead()
        self._readers = lru_cache(64)(self._open_version)
        self._name_counts = lru_cache(4)(self._count_names)

    def pages(self, folder: MountNode) -> Iterator[list[NamedNode]]:
        """Yield the children of a folder, some at a time."""
        if folder.role == "archived":
            return self._archived_pages(folder)
        listers = {"root": self._holdings, "holding": self._in_holding, "versions": self._versions}
        return (list(page) for page in batched(listers[folder.role](folder), _PAGE))

    def find(self, folder: MountNode, name: bytes) -> MountNode | None:
        """Return one child of a folder. If the folder itself has been deleted, raise `NotFound`."""
        if folder.role == "archived":
            return self._find_archived(folder, name)
        if folder.role == "root":
            return self._find_holding(name)
        if folder.role == "versions":
            if not re.fullmatch(rb"[1-9]\d{0,8}", name):
                return None
            return _version_node(folder.holding, self._reader(folder.holding, int(name)).version)
        holding = self._holding(folder.holding)
        if name == b"latest":
            return self._latest(holding)
        return _versions_node(holding) if name == b"versions" else None

    def read(self, file: MountNode, wanted: range) -> Iterator[bytes]:
        return self._read_ahead.read(self._reader(file.holding, file.version), file.entry, wanted)

    def _holding(self, holding_id: int) -> Holding:
        return self._source.call(holdings.get_holding, ById(holding_id))

    def _holdings(self, _: MountNode) -> Iterator[NamedNode]:
        found = self._source.call(holdings.list_holdings, holdings.ListHoldings(order="label"))
        for _label, group in groupby(found, attrgetter("label")):
            for name, holding in folder_names(list(group), self._source.user).items():
                yield name, _holding_node(holding)

    def _find_holding(self, name: bytes) -> MountNode | None:
        wanted = label_or_id(name)
        if not is_text(label := self._holding(wanted).label if isinstance(wanted, int) else wanted):
            return None
        found = self._source.call(holdings.list_holdings, holdings.ListHoldings(label=label))
        holding = folder_names(list(found), self._source.user).get(name)
        return _holding_node(holding) if holding else None

    def _in_holding(self, folder: MountNode) -> Iterator[NamedNode]:
        holding = self._holding(folder.holding)
        try:
            yield b"latest", self._latest(holding)
        except CatalogMismatch as error:
            self._report(str(error))
        yield b"versions", _versions_node(holding)

    def _latest(self, holding: Holding) -> MountNode:
        """`latest` is a link, so that a program that has entered it stays in one version."""
        self._source.require_current()
        link = _folder(b"", holding.newest.created)
        link.kind, link.mode, link.target = "symlink", 0o777, b"versions/%d" % holding.newest.number
        return MountNode("latest", link, holding.id)

    def _versions(self, folder: MountNode) -> Iterator[NamedNode]:
        for version in self._source.call(holdings.list_versions, holdings.ListVersions(folder.holding)):
            yield b"%d" % version.number, _version_node(folder.holding, version)

    def _archived_pages(self, folder: MountNode) -> Iterator[list[NamedNode]]:
        after, cut = b"", len(as_folder(folder.entry.path))
        while True:
            reader = self._reader(folder.holding, folder.version)
            entries = reader.children(folder.entry.path, after, _PAGE)
            yield [(entry.path[cut:], self._archived_node(reader, entry)) for entry in entries]
            if len(entries) < _PAGE:
                return
            after = entries[-1].path[cut:]

    def _find_archived(self, folder: MountNode, name: bytes) -> MountNode | None:
        reader, path = self._reader(folder.holding, folder.version), as_folder(folder.entry.path) + name
        if entry := reader.lookup([path]).get(path):
            return self._archived_node(reader, entry)
        return self._archived_node(reader, Entry(path, "directory")) if reader.exists(path) else None

    def _archived_node(self, reader: VersionReader, entry: Entry) -> MountNode:
        holding, version = reader.holding.id, reader.version
        if not entry.since:  # A folder that was not archived itself, but leads to something that was.
            entry = _folder(entry.path, version.created)
        node = MountNode("archived", entry, holding, version.number)
        if entry.shared and entry.has_content:
            counts = self._name_counts(holding, version) if version.files <= _MAX_FILES_TO_COUNT_LINKS else {}
            node.name_count = counts.get(entry.link_key, 2)
        return node

    def _count_names(self, holding_id: int, version: Version) -> dict[tuple[int, int, int], int]:
        entries = self._reader(holding_id, version.number).beneath(version.base)
        return Counter(entry.link_key for entry in entries if entry.shared and entry.has_content)

    def _reader(self, holding_id: int, number: int) -> VersionReader:
        """Return a reader that is new enough to have noticed a deletion."""
        return self._readers(holding_id, number, time.monotonic() // _READER_SECONDS)

    def _open_version(self, holding_id: int, number: int, _period: float) -> VersionReader:
        reader = self._source.archived(holding_id, number)
        for finding in incompleteness_findings(reader.version):
            self._report(f"in '{reader.holding.label}', {finding.reason}")
        return reader


def _holding_node(holding: Holding) -> MountNode:
    return MountNode("holding", _folder(b"", holding.newest.created), holding.id)


def _versions_node(holding: Holding) -> MountNode:
    return MountNode("versions", _folder(b"", holding.newest.created), holding.id)


def _version_node(holding_id: int, version: Version) -> MountNode:
    return MountNode("archived", _folder(version.base, version.created), holding_id, version.number)


def _folder(path: bytes, changed: datetime) -> Entry:
    """Return the entry of a folder that has no archived mode, owner or time."""
    return Entry(path, "directory", 0, 0o755, os.getuid(), os.getgid(), int(changed.timestamp()))

"""Read and edit the descriptions of a holding and its files."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import msgpack

from longhold.catalog import Catalog, Transaction, deletions, descriptions, entries, packages
from longhold.catalog.descriptions import EDITS, HOLDING_PATH, Row
from longhold.errors import NotFound
from longhold.format.records import Described
from longhold.journal import records
from longhold.model import Holding, Package, Version
from longhold.model.deletions import DeletedPaths
from longhold.model.descriptions import DescribedItem, Description, check_size, stated_by, with_edits
from longhold.util.iterate import batched
from longhold.util.names import is_within, moved, quote, show
from longhold.util.spill import Spill

_PATHS_IN_A_RECORD = 500


class Descriptions:
    """The descriptions that apply to one version: those of its packages, with the users' edits."""

    def __init__(self, tx: Transaction, holding: Holding, version: int | None = None) -> None:
        self._tx = tx
        self._holding = holding
        self._version = version or holding.newest.number

    @cached_property
    def packages(self) -> list[Package]:
        is_asset = self._holding.door == "deposit"
        return packages.in_version(self._tx, self._holding.id, self._version) if is_asset else []

    @cached_property
    def _deleted(self) -> DeletedPaths:
        """The rows of the paths whose names were erased are gone already."""
        tx, holding_id = self._tx, self._holding.id
        return DeletedPaths([*deletions.pending_of(tx, holding_id), *deletions.not_erased(tx, holding_id)])

    def without_deleted(self, rows: Iterable[Row]) -> list[Row]:
        """A new file does not take the description of a deleted one that had its path."""
        return [row for row in rows if not (row.path and self._deleted.has_since(row.record, row.path))]

    def of(self, path: bytes = HOLDING_PATH) -> Description:
        return self.of_paths([path]).get(path, {})

    def of_paths(self, paths: Collection[bytes]) -> dict[bytes, Description]:
        """Leave out the paths that the version does not have."""
        return {path: with_edits(*layers) for path, layers in self._layers(paths).items()}

    def _layers(self, paths: Collection[bytes]) -> dict[bytes, tuple[Description, Description]]:
        """Return what the packages say about each path, and the edits."""
        present = entries.existing(
            self._tx, self._holding.id, self._version, [path for path in paths if path]
        )
        found: dict[bytes, tuple[Description, Description]] = {
            path: ({}, {}) for path in paths if path in present
        }
        if HOLDING_PATH in paths:
            found[HOLDING_PATH] = stated_by(self.packages[0].description) if self.packages else {}, {}
        aips = {package.aip for package in self.packages}
        for row in self.without_deleted(descriptions.at_paths(self._tx, self._holding.id, found)):
            deposited, edits = found[row.path]
            if row.aip == EDITS:
                edits.update(row.fields)
            elif row.aip in aips:
                deposited.update(row.fields)
        return found

    def page(self, after: int) -> list[tuple[int, DescribedItem | None]]:
        """Return the next described files. A number without a subject stands for a row that is not shown."""
        rows = descriptions.page(self._tx, self._holding.id, after)
        layers = self._layers([row.path for row in rows if row.path])
        aips, found = {package.aip for package in self.packages}, list[tuple[int, DescribedItem | None]]()
        for row in rows:
            deposited, edits = layers.get(row.path, ({}, {}))
            fields = with_edits(deposited, edits)
            is_first_layer = row.aip in aips if deposited else row.aip == EDITS
            found.append((row.number, DescribedItem(row.path, fields) if fields and is_first_layer else None))
        return found

    def edit(self, changes: Mapping[bytes, Description], by: str) -> list[bytes]:
        """Set the given fields of each path, and return the paths whose description has changed."""
        edited, layers = {}, self._layers(changes)
        for path, given in changes.items():
            if path not in layers:
                raise NotFound(f"'{self._holding.label}' has no file or folder {show(path)}")
            deposited, edits = layers[path]
            before = with_edits(deposited, edits)
            if new := {name: values for name, values in given.items() if values != before.get(name, [])}:
                # A field without values is needed only to hide a deposited one.
                edited[path] = {name: v for name, v in (edits | new).items() if v or name in deposited}
                check_size(edited[path])
        commit(self._tx, self._holding.uid, edited.items(), by=by)
        return list(edited)


def of_files(
    catalog: Catalog, holding: Holding, version: int, after: int = 0
) -> Iterator[tuple[int, DescribedItem]]:
    """Yield each described file or folder of the version, with the key from which the list continues."""
    while True:
        with catalog.reading() as tx:
            page = Descriptions(tx, holding, version).page(after)
        yield from ((number, subject) for number, subject in page if subject)
        if len(page) < descriptions.PAGE:
            return
        after = page[-1][0]


def commit(
    tx: Transaction,
    uid: str,
    described: Iterable[tuple[bytes, Description]],
    by: str | None = None,
    aip: int = EDITS,
) -> None:
    for batch in batched(described, _PATHS_IN_A_RECORD):
        records.commit(tx, Described(uid, {quote(path): fields for path, fields in batch}, by, aip))


def follow_move(tx: Transaction, holding: Holding, version: Version) -> None:
    """Copy the descriptions to the new paths of a folder that has moved. Earlier versions keep theirs."""
    if not (old_top := version.moved_from):
        return
    described, after = Descriptions(tx, holding, version.number), 0
    with Spill() as copies:  # They are committed only at the end, so that no copy is copied again.
        while rows := descriptions.page(tx, holding.id, after):
            after = rows[-1].number
            page = {
                moved(row.path, old_top, version.source): row.fields
                for row in described.without_deleted(rows)
                if row.path and is_within(row.path, old_top)
            }
            present = entries.existing(tx, holding.id, version.number, page)
            copies.update((path, msgpack.encode(page[path])) for path in page if path in present)
        commit(tx, holding.uid, ((path, msgpack.decode(body)) for path, body in copies.items()))

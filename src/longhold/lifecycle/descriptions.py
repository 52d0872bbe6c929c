"""Read and edit the descriptions of a holding and its files."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from longhold.catalog import Catalog, Transaction, descriptions, entries, packages
from longhold.catalog.descriptions import EDITS, HOLDING
from longhold.errors import NotFound
from longhold.format.records import Described
from longhold.journal import records
from longhold.model import Holding, Package, Version
from longhold.model.descriptions import Description, Subject, check_size, stated_by, with_edits
from longhold.util.iterate import batched
from longhold.util.names import is_within, moved, quote, show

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

    def of(self, path: bytes = HOLDING) -> Description:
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
        if HOLDING in paths:
            found[HOLDING] = stated_by(self.packages[0].description) if self.packages else {}, {}
        aips = {EDITS, *(package.aip for package in self.packages)}
        for row in descriptions.at_paths(self._tx, self._holding.id, found):
            if row.aip in aips:
                found[row.path][row.aip == EDITS].update(row.fields)
        return found

    def page(self, after: int) -> list[tuple[int, Subject | None]]:
        """Return the next described files. A number without a subject stands for a row that is not shown."""
        rows = descriptions.page(self._tx, self._holding.id, after)
        layers = self._layers([row.path for row in rows if row.path])
        aips, found = {package.aip for package in self.packages}, list[tuple[int, Subject | None]]()
        for row in rows:
            deposited, edits = layers.get(row.path, ({}, {}))
            fields = with_edits(deposited, edits)
            is_first_layer = row.aip in aips if deposited else row.aip == EDITS
            found.append((row.number, Subject(row.path, fields) if fields and is_first_layer else None))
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
) -> Iterator[tuple[int, Subject]]:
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
    old_top, after, copies = version.moved_from, 0, dict[bytes, Description]()
    while old_top and (rows := descriptions.page(tx, holding.id, after)):
        after = rows[-1].number
        copies |= {
            moved(row.path, old_top, version.source): row.fields
            for row in rows
            if row.path and is_within(row.path, old_top)
        }
    present = entries.existing(tx, holding.id, version.number, copies)
    commit(tx, holding.uid, ((path, fields) for path, fields in copies.items() if path in present))

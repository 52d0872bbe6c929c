"""The deposited packages. Each version of an asset has one."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext

import msgspec
from sqlalchemy import Connection, bindparam, func, select, tuple_

from longhold.catalog import entries
from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import holdings, packages, versions
from longhold.catalog.sql_helpers import Among, only
from longhold.model import Entry, Package
from longhold.model.deposits import PREMIS_FOLDER

_PAGE = 50  # A package's description may have 1 MiB.
_OF_HOLDING = select(packages.c.body).where(packages.c.holding_id == bindparam("holding"))
_OF_VERSION = Prepared(_OF_HOLDING.where(packages.c.version == bindparam("version")))
_NEWEST = Prepared(
    _OF_HOLDING.where(packages.c.aip == bindparam("aip")).order_by(packages.c.version.desc()).limit(1)
)


def add(tx: Connection, holding_id: int, package: Package) -> None:
    row = {"holding_id": holding_id, "version": package.version, "aip": package.aip}
    row["is_unscanned"] = package.scan != "clean"
    if package.adds_to:
        row["files"] = entries.count_files(tx, holding_id, package.version, package.folder.encode())
    insert_row(tx, packages, {**row, "body": msgspec.msgpack.encode(package)})


def newest(tx: Connection, holding_id: int, aip: int) -> Package | None:
    """Return the package that has the AIP's newest metadata."""
    return _decode(_NEWEST.scalar(tx, holding=holding_id, aip=aip))


def newest_of(tx: Connection, aips: Collection[tuple[int, int]]) -> dict[tuple[int, int], Package]:
    """Return the newest package for each pair of holding id and AIP."""
    key = packages.c.holding_id, packages.c.aip
    is_near = key[0].in_({holding_id for holding_id, _ in aips})
    last = select(key[0], func.max(packages.c.version)).where(is_near, tuple_(*key).in_(aips)).group_by(*key)
    query = select(*key, packages.c.body).where(is_near, tuple_(key[0], packages.c.version).in_(last))
    return {
        (holding, aip): msgspec.msgpack.decode(body, type=Package) for holding, aip, body in tx.execute(query)
    }


def of_version(tx: Connection, holding_id: int, version: int) -> Package | None:
    return _decode(_OF_VERSION.scalar(tx, holding=holding_id, version=version))


def in_version(tx: Connection, holding_id: int, version: int) -> list[Package]:
    """Return the packages whose files the version has, oldest first. There are several after an accrual."""
    last = of_version(tx, holding_id, version)
    if last is None or last.adds_to is None:
        return [last] if last else []
    by_aip = {one.aip: one for one in kept_with(tx, holding_id, last.adds_to) if one.version <= version}
    # A version lacks a package that was deleted when it was made, or that only a merged history had.
    present = {file.since for file in premis_files(tx, holding_id, version)}
    return [one for one in by_aip.values() if one.aip in present or one.aip == last.aip]


def premis_files(tx: Connection, holding_id: int, version: int) -> list[Entry]:
    """Return the file that longhold has added for each package of the version, and for each update."""
    found = entries.beneath(lambda: nullcontext(tx), holding_id, version, PREMIS_FOLDER)
    return [one for one in found if one.has_content]


def kept_with(tx: Connection, holding_id: int, first_aip: int) -> Iterator[Package]:
    """Yield a package, its accruals, and their metadata updates, oldest first."""
    return (one for one in from_version(tx, holding_id, first_aip) if one.first_aip == first_aip)


def from_version(tx: Connection, holding_id: int, version: int) -> Iterator[Package]:
    query = select(packages.c.body).where(packages.c.holding_id == holding_id).order_by(packages.c.version)
    while bodies := tx.scalars(query.where(packages.c.version >= version).limit(_PAGE)).all():
        yield from (page := [msgspec.msgpack.decode(body, type=Package) for body in bodies])
        version = page[-1].version + 1


def versions_of(tx: Connection, holding_id: int, aip: int) -> list[int]:
    query = select(packages.c.version).where(packages.c.holding_id == holding_id, packages.c.aip == aip)
    return list(tx.scalars(query.order_by(packages.c.version)))


def unscanned(tx: Connection, among: Among = None) -> tuple[int, int]:
    """Return the number of AIPs that were not fully scanned, and of their files without the event logs."""
    own = (versions.c.holding_id == packages.c.holding_id) & (versions.c.number == packages.c.version)
    query = (
        select(func.count(), func.sum(func.coalesce(packages.c.files, versions.c.files - 1)))
        .join_from(packages, versions, own)
        .join(holdings, holdings.c.id == packages.c.holding_id)
        .where(packages.c.is_unscanned, packages.c.aip == packages.c.version)
        .where(packages.c.version > holdings.c.clean_version, *only(packages.c.holding_id, among))
    )
    aips, files = tx.execute(query).one()
    return aips, int(files or 0)


def _decode(body: bytes | None) -> Package | None:
    return None if body is None else msgspec.msgpack.decode(body, type=Package)

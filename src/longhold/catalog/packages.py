"""The deposited packages. Each version of an asset has one."""

from collections.abc import Collection

import msgspec
from sqlalchemy import Connection, func, insert, select, tuple_

from longhold.catalog.schema import packages, versions
from longhold.model import Package


def add(tx: Connection, holding_id: int, package: Package) -> None:
    row = {"holding_id": holding_id, "version": package.version, "aip": package.aip}
    row["is_unscanned"] = package.scan != "clean"
    tx.execute(insert(packages), {**row, "body": msgspec.msgpack.encode(package)})


def newest(tx: Connection, holding_id: int, aip: int) -> Package | None:
    """Return the package that has the AIP's newest metadata."""
    query = select(packages.c.body).where(packages.c.holding_id == holding_id, packages.c.aip == aip)
    return _decode(tx.scalar(query.order_by(packages.c.version.desc()).limit(1)))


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
    this = (packages.c.holding_id == holding_id) & (packages.c.version == version)
    return _decode(tx.scalar(select(packages.c.body).where(this)))


def versions_of(tx: Connection, holding_id: int, aip: int) -> list[int]:
    query = select(packages.c.version).where(packages.c.holding_id == holding_id, packages.c.aip == aip)
    return list(tx.scalars(query.order_by(packages.c.version)))


def unscanned(tx: Connection) -> tuple[int, int]:
    """Return the number of AIPs that were not fully scanned, and of their files without the event logs."""
    own = (versions.c.holding_id == packages.c.holding_id) & (versions.c.number == packages.c.version)
    query = select(func.count(), func.sum(versions.c.files - 1)).join_from(packages, versions, own)
    aips, files = tx.execute(query.where(packages.c.is_unscanned, packages.c.aip == packages.c.version)).one()
    return aips, int(files or 0)


def _decode(body: bytes | None) -> Package | None:
    return None if body is None else msgspec.msgpack.decode(body, type=Package)

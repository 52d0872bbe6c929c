"""The packages that an asset was made from, one for each of its versions."""

import msgspec
from sqlalchemy import Connection, insert, select

from longhold.catalog.schema import packages
from longhold.model import Package


def add(tx: Connection, holding_id: int, package: Package) -> None:
    row = {"holding_id": holding_id, "version": package.version, "aip": package.aip}
    tx.execute(insert(packages), {**row, "body": msgspec.msgpack.encode(package)})


def newest(tx: Connection, holding_id: int, aip: int) -> Package | None:
    """The one that has the AIP's newest metadata."""
    query = select(packages.c.body).where(packages.c.holding_id == holding_id, packages.c.aip == aip)
    return _decode(tx.scalar(query.order_by(packages.c.version.desc()).limit(1)))


def of_version(tx: Connection, holding_id: int, version: int) -> Package | None:
    this = (packages.c.holding_id == holding_id) & (packages.c.version == version)
    return _decode(tx.scalar(select(packages.c.body).where(this)))


def _decode(body: bytes | None) -> Package | None:
    return None if body is None else msgspec.msgpack.decode(body, type=Package)

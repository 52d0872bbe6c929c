"""Read assets. A version has its package in /package, accruals in /package-N and events in /preservation."""

from collections.abc import Iterator

from longhold.catalog import Catalog, Transaction, entries, holdings, packages
from longhold.deposit.tickets import DepositRequest
from longhold.errors import Conflict, Damaged, NotFound
from longhold.lifecycle.labels import find_version
from longhold.model import PACKAGE_FOLDER, Entry, Holding, Package


def added_files(catalog: Catalog, holding_id: int, version: int) -> list[Entry]:
    """Return the files of a version that longhold has written itself."""
    with catalog.reading() as tx:
        return packages.premis_files(tx, holding_id, version)


def events_files(catalog: Catalog, holding_id: int, version: int) -> Iterator[Entry]:
    """Yield the version's own PREMIS file. Its name has another number if a merge renumbered the version."""
    return (entry for entry in added_files(catalog, holding_id, version) if entry.since == version)


def members(catalog: Catalog, holding_id: int, package: Package) -> Iterator[tuple[bytes, Entry]]:
    """Yield each entry of the package, with its path relative to the package's root."""
    top = package.folder.encode()
    for entry in entries.beneath(catalog.reading, holding_id, package.version, top):
        yield entry.path[len(top) + 1 :], entry


def folders_in(catalog: Catalog, holding_id: int, version: int) -> list[bytes]:
    """Return the folders of the version's packages."""
    with catalog.reading() as tx:
        found = [package.folder for package in packages.in_version(tx, holding_id, version)]
    return [folder.encode() for folder in found or [PACKAGE_FOLDER]]


def writable(tx: Transaction, identifier: str, request: DepositRequest) -> Holding | None:
    """Return the existing asset that a package with this identifier adds to. Raise if it may not."""
    asset = holdings.asset(tx, identifier)
    if asset and not request.may_add_to(asset):
        raise Conflict(
            f"the identifier '{identifier}' is already used by a holding that belongs to another owner, and "
            "you may not add packages to that holding",
            "Use another identifier, or ask the holding's owner to deposit the package.",
        )
    if asset and request.is_group_chosen and asset.group != request.group:
        raise Conflict(
            f"the holding '{identifier}' belongs to the group '{asset.group}', "
            f"but the package was deposited for the group '{request.group}'",
            f"To add the package to that holding, deposit it for the group '{asset.group}'. "
            "To make a new holding, give the package another identifier.",
        )
    if not asset and holdings.owned(tx, request.owner, identifier):
        raise Conflict(
            f"the identifier '{identifier}' is already the label of a holding that was not made from "
            "packages",
            "Use another identifier for the package, or change the label of that "
            "holding (`longhold meta LABEL --label NEW`).",
        )
    return asset


def package_of(
    tx: Transaction, asset: Holding, aip: int | None = None, version: int | None = None
) -> Package:
    """Return the package of the given version, or else the newest one of the AIP, or else of the asset."""
    name, newest = asset.label, asset.newest.number
    if aip is not None:
        if 0 < aip <= newest and (package := packages.newest(tx, asset.id, aip)):
            return package
        raise NotFound(
            f"the holding '{name}' has no archived package {aip}",
            "Look up the package numbers in the holding's list of packages (`longhold asset ID`).",
        )
    number = newest if version is None else version
    find_version(tx, asset, number)
    if package := packages.of_version(tx, asset.id, number):
        return package
    raise Damaged(
        f"the package in version {number} of '{name}' cannot be reconstructed, because a change record of "
        "that version is lost",
        "You can still restore the files that the archive knows of (`longhold get ID`).",
    )


def all_packages(catalog: Catalog, asset: Holding, after: int = 0) -> Iterator[Package]:
    for number in range(after + 1, asset.newest.number + 1):
        with catalog.reading() as tx:
            package = packages.of_version(tx, asset.id, number)
        if package:
            yield package

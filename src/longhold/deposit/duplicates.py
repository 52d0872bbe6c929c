"""Compare a package with those that an asset already has."""

from collections.abc import Iterator

from longhold.catalog import Catalog, entries
from longhold.deposit.assets import members
from longhold.deposit.fixity import digests_of
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.integrity.copy_checker import CopyChecker
from longhold.model import Entry, Holding, Package
from longhold.repository import Repository
from longhold.util.names import quote


def stored_already(repo: Repository, sip: Sip, asset: Holding, current: list[Package]) -> Package | None:
    """Return the current package that has exactly these files, and reads back undamaged."""
    for package in reversed(current):
        # The wrapper folders' names may be the only difference between two plain packages.
        has_other_wrapper = (
            package.profile == "plain" and len({package.wrapper, quote(sip.wrapper)} - {""}) > 1
        )
        if not has_other_wrapper and has_same_files(repo.catalog, sip, asset, package):
            checker = CopyChecker(repo, read_back=lambda _: sip.advance(0, 0))
            if all(checker.can_restore(entry) for _, entry in _pairs(repo.catalog, sip, asset, package)):
                return package
    return None


def has_same_files(catalog: Catalog, sip: Sip, asset: Holding, package: Package) -> bool:
    """Return whether the catalog lists exactly these files for the package. No store is read."""
    files = 0
    for path, entry in members(catalog, asset.id, package):
        if entry.has_content:
            if not (file := sip.file(path)) or file.size != entry.size:
                return False
            files += file.source != "aip"
    if files != sip.inventory.totals()[0] or not _has_folders(catalog, sip, asset, package):
        return False
    return all(
        bytes.fromhex(digests_of(sip, file, {"sha256"})["sha256"]) == entry.sha256
        for file, entry in _pairs(catalog, sip, asset, package)
    )


def files_not_in(catalog: Catalog, sip: Sip, asset: Holding, current: list[Package]) -> int:
    """Count the asset's current files whose paths the package does not have."""
    return sum(
        entry.has_content and not sip.file(path)
        for package in current
        for path, entry in members(catalog, asset.id, package)
    )


def _pairs(catalog: Catalog, sip: Sip, asset: Holding, package: Package) -> Iterator[tuple[Member, Entry]]:
    """Yield each file of the new package, with the entry at its path in the stored one."""
    for path, entry in members(catalog, asset.id, package):
        if entry.sha256 and (file := sip.file(path)) and file.source != "aip":
            yield file, entry


def _has_folders(catalog: Catalog, sip: Sip, asset: Holding, package: Package) -> bool:
    """Return whether the asset has the package's empty folders. Some tools do not list folders with files."""
    return all(
        entries.exists(catalog.reading, asset.id, package.version, package.folder.encode() + b"/" + path)
        for path in sip.inventory.empty_folders()
    )

"""Open an archive so that nothing in it changes: the stores refuse writes, and the catalog is a copy."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from longhold.care import identity
from longhold.care.backup import end_work_in_progress
from longhold.care.divergence import newest_record
from longhold.care.rebuild import rebuild
from longhold.care.vault import Vault
from longhold.catalog import Catalog, copying, journal, sqlite
from longhold.config.settings import BrokerSettings, CatalogSettings, RedisSettings, Settings
from longhold.errors import CatalogError, StoreError, StoreUnavailable
from longhold.model import Finding
from longhold.stores.read_only import ReadOnlyStore
from longhold.wiring import Parts


@contextmanager
def read_only_parts(real: Parts) -> Iterator[tuple[Parts, list[Finding]]]:
    """Also yields what a rebuild could not read, if there was no catalog to copy."""
    with (
        TemporaryDirectory(prefix="longhold-") as folder,
        closing(Parts(Path(folder), _isolated(real.current_settings()), ReadOnlyStore)) as parts,
    ):
        # Listed before the catalog is copied, so that records which a server adds meanwhile do not count.
        newest = _newest_records(parts.vault)
        _copy(real.catalog, parts.catalog)
        with parts.catalog.writing() as tx:
            end_work_in_progress(tx)
            last = journal.last_number(tx)
        if not last:
            yield parts, [one for one in rebuild(parts.vault, False, None).findings if one.severity != "note"]
            return
        for name in (name for name, number in newest.items() if number > last):
            identity.check(parts.vault, parts.vault.stores[name])  # Raises, as the catalog is out of date.
        yield parts, []


def _isolated(settings: Settings) -> Settings:
    """Helper processes would open the stores for writing, so one process does all the work."""
    return replace(
        settings,
        catalog=CatalogSettings(),
        broker=BrokerSettings(),
        redis=RedisSettings(),
        jobs=replace(settings.jobs, workers=1),
        deposit=replace(settings.deposit, work=None),
    )


def _newest_records(vault: Vault) -> dict[str, int]:
    found = {}
    for name in vault.online:
        with suppress(StoreError, StoreUnavailable):  # `verify` reports a store that is down.
            found[name] = newest_record(vault.stores[name], 0)
    return found


def _copy(source: Catalog, target: Catalog) -> None:
    assert target.file
    if source.file:
        sqlite.copy_untouched(source.file, target.file)
        return
    with source.reading() as old, target.writing() as new:
        if table := copying.copy_all(old, new, lambda _: None):
            raise CatalogError(f"{table} did not read back from the copy of the catalog")

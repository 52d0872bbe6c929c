"""Open an archive so that nothing in it changes: the stores refuse writes, and the catalog is a copy."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from longhold.app.application import App
from longhold.catalog import Catalog, copying, journal, packs, sqlite
from longhold.config.settings import BrokerSettings, CatalogSettings, RedisSettings, Settings
from longhold.errors import CatalogError, StoreError, StoreUnavailable
from longhold.journal import identity
from longhold.journal.divergence import newest_record
from longhold.model import Finding
from longhold.recovery.backup import end_work_in_progress
from longhold.recovery.rebuild import rebuild
from longhold.repository import Repository
from longhold.stores.wrapper import ReadOnlyStore


@contextmanager
def read_only_app(real: App) -> Iterator[tuple[App, list[Finding]]]:
    """Yield the read-only application and, if the catalog had to be rebuilt, what that could not read."""
    with (
        TemporaryDirectory(prefix="longhold-") as folder,
        closing(App(Path(folder), _isolated(real.current_settings()), ReadOnlyStore)) as app,
    ):
        app.is_read_only = True
        # Listed before the catalog is copied, so that records which a server adds meanwhile do not count.
        newest = _newest_records(app.repo)
        _copy(real.catalog, app.catalog)
        app.catalog.title = real.catalog.title  # Messages must not name the temporary copy.
        with app.catalog.writing() as tx:
            end_work_in_progress(tx)
            last = journal.last_number(tx)
        if not last:
            yield app, [one for one in rebuild(app.repo, False, None).findings if one.severity != "note"]
            return
        for name in (name for name, number in newest.items() if number > last):
            identity.check(app.repo, app.repo.stores[name])  # Raises, as the catalog is out of date.
        app.repo.is_copy_given_up = partial(_is_copy_given_up, real.catalog)
        yield app, []


def _is_copy_given_up(real: Catalog, number: int, store: str) -> bool:
    """Return whether a purge or an eviction has removed the copy. If that is not known, it is missing."""
    with suppress(CatalogError), sqlite.reading_untouched(real.file) if real.file else real.reading() as tx:
        copy = packs.copy_in(tx, number, store)
        return bool(packs.by_number(tx, number)) and (not copy or copy.state == "obsolete")
    return False


def _isolated(settings: Settings) -> Settings:
    """Return settings with no outside services, and with one worker, as others could write to the stores."""
    return replace(
        settings,
        catalog=CatalogSettings(),
        broker=BrokerSettings(),
        redis=RedisSettings(),
        jobs=replace(settings.jobs, workers=1),
        deposit=replace(settings.deposit, work=None),
    )


def _newest_records(repo: Repository) -> dict[str, int]:
    found = {}
    for name in repo.online:
        with suppress(StoreError, StoreUnavailable):  # `verify` reports a store that is down.
            found[name] = newest_record(repo.stores[name], 0)
    return found


def _copy(source: Catalog, target: Catalog) -> None:
    assert target.file
    if source.file:
        sqlite.copy_untouched(source.file, target.file)
        return
    with source.reading() as old, target.writing() as new:
        if table := copying.copy_all(old, new, lambda _: None):
            raise CatalogError(
                f"the temporary copy of the catalog differs from the original in the table {table}"
            )

"""Make the catalog anew by replaying the records in the stores. It reads indexes and no payload."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice, product

from longhold.care import identity
from longhold.care.journal import store_owed
from longhold.care.replay import Rebuilt, Replay
from longhold.care.shelf import Shelf
from longhold.care.stocktaking import unknown_objects
from longhold.care.unpacked import Unpacked
from longhold.care.vault import Vault
from longhold.catalog import Transaction, jobs, journal, packs, tape, totals
from longhold.catalog.spill import Spill
from longhold.errors import (
    CatalogDamaged,
    CatalogMismatch,
    Conflict,
    Damaged,
    NotFound,
    StoreError,
)
from longhold.model import Finding, Severity
from longhold.names import count
from longhold.pack.layout import record_key
from longhold.pack.records import MAX_RECORD_SIZE, decode_record
from longhold.stores.base import Store

_MAX_UNKNOWN_LISTED = 1000


def rebuild(vault: Vault, force: bool, progress: Callable[[Rebuilt], None] | None) -> Rebuilt:
    result = Rebuilt()
    with ExitStack() as closer:
        _rebuild(vault, *_sources(vault, result, closer, force), result, force, progress)
    return result


def _rebuild(
    vault: Vault,
    archive_id: str,
    stores: list[Store],
    result: Rebuilt,
    force: bool,
    progress: Callable[[Rebuilt], None] | None,
) -> None:
    if not _keep_catalog(vault, archive_id, stores):
        if kept := vault.catalog.set_aside():
            result.replaced_catalog = str(kept)
        elif not force:
            hint = "Check the settings. `longhold rebuild --force` replaces it, and keeps no copy."
            raise Conflict(f"{vault.catalog.title} is another archive's, so nothing was changed", hint)
    # One transaction: others see the old catalog or the new one, and a crash changes nothing.
    with vault.catalog.writing(patient=True) as tx:
        jobs.require_none_at_work(tx)
        known = journal.last_number(tx) if journal.archive_id(tx) == archive_id else 0
        result.had_catalog = known > 0
        forks = list(islice(_forks(tx, stores), 1)) if known else []
        Replay(vault, tx, archive_id, stores, result, progress).run(keep_marks=known > 0)
        if known and not force:
            _refuse_to_forget(result, forks, known - journal.last_number(tx))
        for name in vault.stores.keys() - {store.name for store in stores}:
            if force:
                journal.forget_store(tx, name)
                tape.forget(tx, name)
                packs.forget_copies(tx, except_in=[store.name for store in stores])
            else:
                # It may only be unmounted, and a new store in its place would reuse its record numbers.
                journal.set_stored_up_to(tx, name, 0)
        totals.recount(tx)
        result.holdings = totals.read(tx)[totals.HOLDINGS].number
    for store in stores:
        with suppress(StoreError):  # A store may be read-only.
            identity.introduce(store, archive_id)
        result.findings += islice(unknown_objects(vault, vault.stores[store.name]), _MAX_UNKNOWN_LISTED)


def _sources(vault: Vault, result: Rebuilt, closer: ExitStack, force: bool) -> tuple[str, list[Store]]:
    ids, down, stores = {}, [], []
    for name in vault.order:
        store = vault.stores[name]
        if not (health := store.health()).up:
            down.append(health.reason)
            continue
        if isinstance(store, Shelf):
            store = Unpacked(store.inner, vault.policy, closer.enter_context(Spill()))
            result.findings += store.findings
        if found := identity.archive_id_in_records(store) or identity.archive_id_of(store):
            ids[name] = found
            stores.append(store)
    if not ids:
        raise NotFound("there is no archive to rebuild from: " + ("; ".join(down) or "the stores are empty"))
    if len(set(ids.values())) > 1:
        raise CatalogMismatch(
            f"the stores {', '.join(ids)} belong to different archives", "Check their paths."
        )
    advice = "rebuild again when it is back; if it is new or lost for good, --force lets it start empty"
    advice = "it starts empty" if force else advice
    severity: Severity = "note" if force else "skipped"
    result.findings += [Finding(severity, "store-down", None, f"not read: {why}; {advice}") for why in down]
    return next(iter(ids.values())), stores


def _keep_catalog(vault: Vault, archive_id: str, stores: list[Store]) -> bool:
    """Whether the catalog is sound and this archive's. If so, the stores first get what they are owed."""
    try:
        vault.catalog.check()
        with vault.catalog.reading() as tx:
            if journal.archive_id(tx) not in (None, archive_id):
                return False
    except CatalogDamaged:
        return False
    for store in stores:
        with suppress(CatalogMismatch):
            if not vault.takes_bundles(store.name):
                store_owed(vault, store)
    return True


def _forks(tx: Transaction, stores: list[Store]) -> Iterator[str]:
    """The records that a store has in another form than the catalog, and not through damage."""
    after = 0
    while page := journal.page(tx, after):
        after = page[-1][0]
        for (number, body), store in product(page, stores):
            with suppress(Damaged, StoreError):
                theirs = store.read_all(record_key(number), 0, MAX_RECORD_SIZE)
                if body and theirs != body and decode_record(theirs).number == number:
                    yield f"the store '{store.name}' has another record {number} than the catalog"


def _refuse_to_forget(result: Rebuilt, forks: list[str], records_short: int) -> None:
    losses = forks + [finding.reason for finding in result.findings if finding.severity == "failed"]
    if records_short > 0:
        losses.append(f"the stores lack the last {count(records_short, 'record')}")
    if losses:
        raise Conflict(
            f"a rebuild could forget what the catalog still knows, so nothing was changed: {losses[0]}",
            "`longhold verify` lists the damage. `longhold rebuild --force` rebuilds all the same.",
        )

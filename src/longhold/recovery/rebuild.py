"""Rebuild the catalog by replaying the records in the stores. Only indexes are read, and no file content."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import islice

from longhold.catalog import (
    Transaction,
    deletions,
    erasures,
    forks,
    jobs,
    journal,
    packs,
    reservations,
    store_states,
    tape,
    totals,
)
from longhold.catalog.apply import apply, forget_applied
from longhold.errors import (
    CatalogDamaged,
    CatalogMismatch,
    Conflict,
    KeyUnusable,
    LongholdError,
    NotFound,
    StoreError,
    StoreUnavailable,
)
from longhold.format.layout import record_key
from longhold.format.records import decode_record
from longhold.integrity.inventory import unknown_objects
from longhold.journal import identity
from longhold.journal.divergence import Forked
from longhold.journal.records import rewrite_erased_records, store_new_records
from longhold.model import Finding, Severity
from longhold.packio import copy_states
from longhold.recovery import record_sources
from longhold.recovery.merging import Merge
from longhold.recovery.record_sources import MainHistory
from longhold.recovery.replay import Rebuilt, Replay
from longhold.recovery.tape_metadata import TapeMetadata
from longhold.repository import Repository
from longhold.repository.bundled_store import BundledStore
from longhold.stores.base import Store
from longhold.tiering.bundling import note_loss
from longhold.util.clock import now
from longhold.util.spill import Spill
from longhold.util.units import count

_MAX_UNKNOWN_LISTED = 1000
_NOT_ERASED = (
    "the catalog still has the names of data that was purged. The next purge erases them (`longhold purge`)"
)


def rebuild(
    repo: Repository, force: bool, progress: Callable[[Rebuilt], None] | None, is_automatic: bool = False
) -> Rebuilt:
    """Rebuild the catalog in one transaction.

    Nobody reads the findings of an automatic rebuild, so it refuses to merge histories or to accept any loss.
    """
    result = Rebuilt()
    with ExitStack() as closer:
        archive_id, stores = _sources(repo, result, closer, force)
        if not _keep_catalog(repo, archive_id, stores):
            _set_catalog_aside(repo, result, force)
        # One transaction: others see the old catalog or the new one, and a crash changes nothing.
        with repo.catalog.writing(patient=True) as tx:
            jobs.require_none_running(tx)
            known = journal.last_number(tx) if journal.archive_id(tx) == archive_id else 0
            result.had_catalog = known > 0
            listed = closer.enter_context(Spill())
            listed.update((pack_id.encode(), b"yes") for pack_id in packs.listed_ids(tx))
            history = _read_history(tx, archive_id, stores, closer, result)
            if history.forks:
                if is_automatic:
                    raise Forked(
                        "the archive has two histories",
                        "To merge them, rebuild the catalog (`longhold rebuild`).",
                    )
                _merge(tx, archive_id, stores, history, result)
            (replay := Replay(repo, tx, stores, result, progress)).run()
            if history.forks:  # The other history may have brought names back.
                erasures.forget_erased(tx)
            if not force and (known or history.forks):
                # A pack whose entries the old catalog lacks too is reported, but nothing of it is forgotten.
                new = {
                    finding
                    for pack_id, finding in replay.unreadable.items()
                    if not listed.get(pack_id.encode())
                }
                losses = [loss for loss in result.findings if is_automatic or loss not in new]
                _refuse_to_forget(losses, 0 if history.forks else known - history.last)
            _note_stores(repo, tx, stores, history, result, force)
            if deletions.holdings_not_erased(tx, 1):
                result.findings.append(Finding("note", "not-erased", None, _NOT_ERASED))
            totals.recount(tx)
            result.holdings = totals.read(tx)[totals.HOLDINGS].number
        if history.forks:
            _store_merged_history(repo, stores, history, result)
        for store in stores:
            for key in store.healed if isinstance(store, TapeMetadata) else ():
                note_loss(repo, store.name, key)
            with suppress(StoreError, StoreUnavailable):  # A store may be read-only.
                identity.write_identity_files(repo.stores[store.name], archive_id)
            result.findings += islice(unknown_objects(repo, repo.stores[store.name]), _MAX_UNKNOWN_LISTED)
    return result


def _set_catalog_aside(repo: Repository, result: Rebuilt, force: bool) -> None:
    if kept := repo.catalog.set_aside():
        result.replaced_catalog = str(kept)
    elif not force:
        hint = (
            "Check catalog.url and the stores in the settings. To replace that catalog without keeping a "
            "copy of it, run `longhold rebuild --force`."
        )
        raise Conflict(f"{repo.catalog.title} belongs to another archive, so nothing was changed", hint)


def _read_history(
    tx: Transaction, archive_id: str, stores: list[Store], closer: ExitStack, result: Rebuilt
) -> MainHistory:
    sources = list(map(record_sources.in_store, stores))
    sources += (
        source for store in stores if isinstance(store, TapeMetadata) for source in store.other_histories()
    )
    if result.had_catalog:
        sources.append(record_sources.in_catalog(tx, closer.enter_context(Spill())))
    else:
        # An existing catalog keeps its marks of damage, because the stores do not hold them.
        copy_states.forget_copies(tx)
    journal.clear(tx)
    reservations.clear(tx)
    journal.set_archive_id(tx, archive_id)
    history = record_sources.read_main_history(tx, archive_id, sources)
    result.findings += history.findings
    return history


def _merge(
    tx: Transaction, archive_id: str, stores: list[Store], history: MainHistory, result: Rebuilt
) -> None:
    forget_applied(tx)
    for _, body in journal.all_after(tx, 0):
        apply(tx, decode_record(body))
    titles = " and ".join(dict.fromkeys(source.title for source in history.forks))
    reason = (
        f"the archive had two histories, which differed from change record {min(history.forks.values())} "
        f"onwards. The history in {titles} was merged into the other history. Run `longhold migrate` to "
        "copy the files of both histories to every store"
    )
    findings = [Finding("note", "forked", None, reason)]
    for source, fork in history.forks.items():
        merge = Merge(tx, archive_id, stores, source, fork)
        merge.run()
        findings += merge.findings
        if source.store is None:
            forks.renumber_from(tx, fork, merge.numbers)
    result.findings += dict.fromkeys(findings)


def _note_stores(
    repo: Repository, tx: Transaction, stores: list[Store], history: MainHistory, result: Rebuilt, force: bool
) -> None:
    """Record how far each store has the records."""
    unread = repo.stores.keys() - {store.name for store in stores}
    journal.forget_stores(tx, except_for=unread if result.had_catalog else ())
    for store in stores:
        stored_up_to = history.complete_up_to.get(store.name, history.last)
        if isinstance(store, TapeMetadata):
            result.findings += store.save(tx)
            stored_up_to = store.records_on_tape(stored_up_to)
            if _fork_in(history, store) and store.ledgers:
                # The next ledger begins with the first record, and replaces these once it is on tape.
                tape.set_stale(tx, store.name, store.ledgers)
                stored_up_to = 0
        journal.set_stored_up_to(tx, store.name, stored_up_to)
    for name in unread:
        if repo.stores[name].is_away():
            _note_away(tx, name, result)
        elif force:
            journal.forget_store(tx, name)
            erasures.note_rewritten(tx, name)
            tape.forget(tx, name)
            copy_states.forget_copies(tx, except_in=repo.stores.keys() - {name})
        else:
            # It may only be unmounted, and a new store in its place would reuse its record numbers.
            journal.set_stored_up_to(tx, name, 0)


def _note_away(tx: Transaction, name: str, result: Rebuilt) -> None:
    """Prepare for the return of a removable store that the rebuild could not read."""
    journal.set_stored_up_to(tx, name, 0)
    if not result.had_catalog:
        copy_states.suspect_leftovers(tx, name)
    if not store_states.last_seen(tx, name):
        store_states.set_seen(tx, name, now())


def _store_merged_history(
    repo: Repository, stores: list[Store], history: MainHistory, result: Rebuilt
) -> None:
    """Replace the records in the online stores by the merged history.

    A store loses the records of its own history only after another store has all the merged records. Tape
    takes records only in a later job. If the main history is on tape alone, the first online store is
    therefore rewritten at once, and the catalog has the merged records meanwhile.
    """
    online = [repo.stores[store.name] for store in stores if not repo.takes_bundles(store.name)]
    is_stored = False
    for place, store in enumerate(sorted(online, key=lambda store: bool(_fork_in(history, store)))):
        try:
            if fork := _fork_in(history, store):
                if place and not is_stored:
                    return
                _remove_records(store, fork)
            store_new_records(repo, store)
            rewrite_erased_records(repo, store)
            is_stored = True
        except LongholdError as error:
            reason = (
                f"the merged change records could not be written to the store '{store.name}' "
                f"({str(error).rstrip('.')}). When the store can be written to again, repeat "
                "`longhold rebuild`"
            )
            result.findings.append(Finding("skipped", "forked", None, reason))


def _remove_records(store: Store, first: int) -> None:
    """Delete the records from `first` on, newest first, so that a crash leaves no gap."""
    for number in reversed([n for n in record_sources.in_store(store).numbers() if n >= first]):
        store.delete(record_key(number))


def _fork_in(history: MainHistory, store: Store) -> int | None:
    return min((fork for source, fork in history.forks.items() if source.store == store.name), default=None)


def _sources(repo: Repository, result: Rebuilt, closer: ExitStack, force: bool) -> tuple[str, list[Store]]:
    """Return the archive's id, and the stores that are up and hold that archive."""
    ids, stores = {}, []
    down: list[str] = []
    away: list[str] = []
    for name in repo.order:
        store = repo.stores[name]
        if not (health := store.health()).up:
            (away if health.is_away else down).append(health.reason)
            continue
        try:
            declared = identity.archive_id_of(store) if store.encoding or not store.has_tape else None
        except KeyUnusable as error:
            if len(repo.stores) == 1:
                raise
            down.append(str(error))
            continue
        if isinstance(store, BundledStore):
            store = TapeMetadata(store.inner, repo.policy, closer.enter_context(Spill()))
            result.findings += store.findings
        if (
            found := identity.archive_id_in_records(store)
            or declared
            or identity.archive_id_of(repo.stores[name])
        ):
            ids[name] = found
            stores.append(store)
    if not ids:
        raise NotFound(
            "there is no archive to rebuild from: " + ("; ".join(down + away) or "the stores are empty")
        )
    if len(set(ids.values())) > 1:
        raise CatalogMismatch(
            f"the stores {', '.join(ids)} belong to different archives",
            "Check the path of each store in the settings.",
        )
    advice = (
        "Repeat the rebuild when the store is available again. If the store is new or permanently lost, "
        "run `longhold rebuild --force`, which treats it as empty"
    )
    advice = "Because of --force, the store is now treated as empty" if force else advice
    severity: Severity = "note" if force else "skipped"
    result.findings += [
        Finding(severity, "store-down", None, f"a store could not be read: {why.rstrip('.')}. {advice}")
        for why in down
    ]
    result.findings += [Finding("note", "store-away", None, f"{why}, so it was not read") for why in away]
    return next(iter(ids.values())), stores


def _keep_catalog(repo: Repository, archive_id: str, stores: list[Store]) -> bool:
    """Return whether the catalog is sound and this archive's. If so, write its new records to the stores."""
    try:
        repo.catalog.check()
        with repo.catalog.reading() as tx:
            if journal.archive_id(tx) not in (None, archive_id):
                return False
    except CatalogDamaged:
        return False
    for store in stores:
        with suppress(CatalogMismatch):
            if not repo.takes_bundles(store.name):
                store_new_records(repo, store)
    return True


def _refuse_to_forget(findings: list[Finding], records_short: int) -> None:
    losses = [finding.reason for finding in findings if finding.severity == "failed"]
    if records_short > 0:
        losses.append(f"the stores do not have the newest {count(records_short, 'change record')}")
    if losses:
        raise Conflict(
            "nothing was changed, because a rebuild could lose information that the catalog still has: "
            f"{losses[0].rstrip('.')}",
            "Run `longhold verify` to list the damage. To rebuild the catalog in spite of the loss, run "
            "`longhold rebuild --force`.",
        )

"""The preservation report: how many copies exist, when they were checked, and what was damaged or lost."""

from datetime import timedelta
from itertools import chain, islice

from longhold.catalog import (
    Transaction,
    events,
    file_formats,
    holdings,
    journal,
    nlds_files,
    packages,
    packs,
    scrub_state,
    totals,
)
from longhold.catalog.sql_helpers import Among
from longhold.config.maintenance import ScrubSettings
from longhold.integrity.damage_findings import damaged_files
from longhold.lifecycle.purge import has_leftovers
from longhold.model import BAD_STATES, StoreCopies
from longhold.model.nlds import Unconverted
from longhold.model.reports import Format, Incident, Report, StoreReport, Unscanned
from longhold.monitoring.alert_rules import stores_away
from longhold.recovery.backup import last_backup
from longhold.repository import Repository
from longhold.tiering.copy_summary import has_one_copy, summary_of
from longhold.util.clock import latest_present, now
from longhold.util.format_names import name_of
from longhold.util.units import count

_FORMATS, _EVENTS, _LOST = 200, 50, 1000
_GAP = (
    "A change record is lost. It may have described stored files, a new label, a deletion, a legal hold, "
    "an embargo, or the end of a grant or link."
)
_LEFTOVERS = (
    "Some deleted or replaced data is still in the stores. Run a purge to remove the data or to see why it "
    "is kept (`longhold purge`)."
)


def report(repo: Repository, settings: ScrubSettings, among: Among = None, for_admin: bool = True) -> Report:
    """Report on the whole archive, or on the holdings that `among` selects."""
    down = {
        name: health.reason
        for name in repo.connected(repo.order)
        if not (health := repo.stores[name].health()).up
    }
    with repo.catalog.reading() as tx:
        held = totals.read(tx) if among is None else totals.counted(tx, among)
    copies = summary_of(repo, held)
    with repo.catalog.reading() as tx:
        formats = totals.by_format(tx) if among is None else file_formats.counted(tx, among)
        stores = [
            _store_report(tx, share, held, settings.days_of(share.store), share.store in down, among)
            for share in copies.stores
        ]
        damaged_holdings = packs.holdings_with_damage(tx, among)
        beyond_repair = sum(
            packs.beyond_repair(tx, one)[0] for one in ([None] if among is None else damaged_holdings)
        )
        found, repairs = events.count(tx, "damage", among), events.count(tx, "repair", among)
        incidents = [_incident(tx, event) for event in events.newest_faults(tx, _EVENTS, among)]
        files_put = sum(row.files for row in formats if row.door == "nearline")
        unscanned = Unscanned(
            *packages.unscanned(tx, among), files_put - file_formats.put_files_found_clean(tx, among)
        )
        infected = file_formats.labels_with_viruses(tx, among)
        in_nlds = nlds_files.unconverted(tx, among)
        backup = last_backup(tx)
        has_gap = journal.has_gap_after(tx, 0)
    files = chain.from_iterable(damaged_files(repo, holding_id) for holding_id in damaged_holdings)
    all_lost = (finding for finding in files if finding.code == "lost")
    lost = list(islice(all_lost, _LOST))
    lost_files = len(lost) + sum(1 for _ in all_lost)
    away = repo.stores.keys() - set(repo.connected(repo.order))
    concerns = _concerns(
        stores,
        away,
        beyond_repair,
        lost_files,
        [name for name in repo.online if repo.stores[name].parity_percent],
    )
    # Only the news of lost files is worse than a store that is down.
    place = bool(lost_files)
    concerns[place:place] = [
        # The reason may name the server's own folders.
        f"A store cannot be reached at the moment: {why if for_admin else name}."
        for name, why in down.items()
    ]
    concerns += _viruses_in(infected) + _only_in_nlds(in_nlds)
    concerns += [problem.text for problem in stores_away(repo)]
    concerns += [_GAP] * has_gap + [_LEFTOVERS] * (among is None and has_leftovers(repo))
    return Report(
        time=now(),
        concerns=concerns,
        holdings=held[totals.HOLDINGS].number,
        packs=copies.packs,
        size=copies.size,
        stores=stores,
        damage_found=found,
        repairs=repairs,
        lost_files=lost_files,
        lost=lost,
        incidents=incidents,
        unscanned=unscanned,
        in_nlds=in_nlds,
        formats=[Format(*row, name_of(row.format)) for row in formats[:_FORMATS]],
        last_backup=backup.ended if backup else None,
    )


def _only_in_nlds(left: Unconverted) -> list[str]:
    if not left.files:
        return []
    return [
        f"Only NLDS has the content of {count(left.files, 'imported file')}, so longhold neither checks nor "
        f"repairs it until it is converted. {count(left.unread, 'file has', 'files have')} no checksum yet."
    ]


def _viruses_in(labels: list[str]) -> list[str]:
    if not labels:
        return []
    named = ", ".join(f"'{label}'" for label in labels[:10]) + (" and others" if labels[10:] else "")
    return [
        f"The last virus scan found infected files in {count(len(labels), 'holding')}: {named}. The "
        "events of each holding name the files."
    ]


def _store_report(
    tx: Transaction, copies: StoreCopies, held: totals.Totals, days: float, is_down: bool, among: Among
) -> StoreReport:
    name, never = copies.store, scrub_state.count_before(tx, copies.store, "checked", None, among)
    owed = journal.last_number(tx) - (journal.stored_up_to(tx, name) or 0) if copies.use == "copy" else 0
    overdue = scrub_state.count_before(tx, name, "checked", now() - timedelta(days=days), among) - never
    return StoreReport(
        *(name, copies.use, copies.is_tape, copies.packs, copies.size, copies.short),
        *(held.of(name, *BAD_STATES).number, owed, days, never),
        overdue + scrub_state.count_after(tx, name, "checked", latest_present(), among),
        scrub_state.oldest(tx, name, "checked", among),
        scrub_state.oldest(tx, name, "read_back", among),
        *packs.protected_in(tx, name, among),
        copies.is_away,
        is_down,
    )


def _incident(tx: Transaction, numbered: events.NumberedEvent) -> Incident:
    holding = holdings.find(tx, numbered.holding_id)
    return Incident(numbered.holding_id, holding.label if holding else None, numbered.event)


def _concerns(
    stores: list[StoreReport], away: set[str], beyond_repair: int, lost_files: int, can_gain_parity: list[str]
) -> list[str]:
    found = [f"No good copy is left of {count(lost_files, 'file')}."] if lost_files else []
    found += (
        [
            (
                f"{count(beyond_repair, 'pack')} cannot be repaired from any store. A pack is a tar file of "
                "archived data."
            )
        ]
        if beyond_repair
        else []
    )
    found += [
        f"The store '{store.store}' has {count(store.damaged, 'damaged or missing pack')}."
        for store in stores
        if store.damaged
    ]
    for store in stores:
        name, uncopied = f"store '{store.store}'", max(store.short - store.damaged, 0)
        if store.store in away:  # It is expected to be behind, until it has been away for too long.
            continue
        if uncopied:
            found.append(f"The {name} still needs a copy of {count(uncopied, 'pack')}.")
        if (unprotected := store.packs - store.protected_packs) and store.store in can_gain_parity:
            found.append(
                f"The {name} has {count(unprotected, 'pack')} without parity data. A repair adds it "
                "(`longhold verify --repair`)."
            )
        if store.never_checked:
            found.append(f"In the {name}, longhold has never checked {count(store.never_checked, 'pack')}.")
        if store.overdue:
            period = f"the last {store.check_days:g} days"
            found.append(
                f"In the {name}, longhold has not checked {count(store.overdue, 'pack')} in {period}."
            )
        if store.records_owed and not store.is_tape:  # Tape gets them in batches.
            found.append(f"The {name} still needs a copy of {count(store.records_owed, 'change record')}.")
    if has_one_copy(store.use for store in stores):
        found.append(
            "The archive keeps only one permanent copy. Parity data can repair bad sectors, but if the disk "
            "fails, the data is lost. Add a store on another device (`longhold store add`)."
        )
    return found

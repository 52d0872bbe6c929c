"""The preservation report: how well all that the archive holds is kept."""

from datetime import timedelta
from itertools import chain, islice

from longhold.catalog import (
    Transaction,
    check_times,
    events,
    format_counts,
    holdings,
    journal,
    packages,
    packs,
    totals,
)
from longhold.config.maintenance import AuditSettings
from longhold.integrity.damage_findings import damaged_files
from longhold.lifecycle.purge import has_leftovers
from longhold.model import BAD_STATES, StoreCopies
from longhold.model.reports import Format, Incident, Report, StoreReport, Unscanned
from longhold.recovery.backup import last_backup
from longhold.repository import Repository
from longhold.tiering.copy_summary import summarize
from longhold.util.clock import latest_present, now
from longhold.util.names import count

_FORMATS, _EVENTS, _LOST = 200, 50, 1000
_GAP = "A record is lost. It may have held a pack, a new label, a deletion or a legal hold."
_LEFTOVERS = "Some packs that are deleted or replaced are still in the stores. `longhold purge` says why."


def report(repo: Repository, settings: AuditSettings) -> Report:
    copies = summarize(repo, None)
    with repo.catalog.reading() as tx:
        held, formats = totals.read(tx), [Format(*one) for one in format_counts.read(tx)]
        stores = [_care_of(tx, share, held, settings.days_of(share.store)) for share in copies.stores]
        beyond_repair, having = packs.beyond_repair(tx)[0], packs.holdings_with_damage(tx)
        found, repairs = events.count(tx, "damage"), events.count(tx, "repair")
        incidents = [_incident(tx, one) for one in events.newest_faults(tx, _EVENTS)]
        unscanned = Unscanned(
            *packages.unscanned(tx), sum(one.files for one in formats if one.door == "nearline")
        )
        backup = last_backup(tx)
        has_gap = journal.has_gap_after(tx, 0)
    files = chain.from_iterable(damaged_files(repo, holding_id) for holding_id in having)
    all_lost = (one for one in files if one.code == "lost")
    lost = list(islice(all_lost, _LOST))
    lost_files = len(lost) + sum(1 for _ in all_lost)
    down = (health.reason for name in repo.order if not (health := repo.stores[name].health()).up)
    concerns = [f"Not reached now: {why}." for why in down] + _concerns(stores, beyond_repair, lost_files)
    concerns += [_GAP] * has_gap + [_LEFTOVERS] * has_leftovers(repo)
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
        formats=formats[:_FORMATS],
        last_backup=backup.ended if backup else None,
    )


def _care_of(tx: Transaction, share: StoreCopies, held: totals.Totals, days: float) -> StoreReport:
    name, never = share.store, check_times.count_before(tx, share.store, "checked", None)
    owed = journal.last_number(tx) - (journal.stored_up_to(tx, name) or 0) if share.use == "copy" else 0
    overdue = check_times.count_before(tx, name, "checked", now() - timedelta(days=days)) - never
    return StoreReport(
        *(name, share.use, share.is_tape, share.packs, share.size, share.short),
        *(held.of(name, *BAD_STATES).number, owed, days, never),
        overdue + check_times.count_after(tx, name, "checked", latest_present()),
        check_times.oldest(tx, name, "checked"),
        check_times.oldest(tx, name, "read_back"),
    )


def _incident(tx: Transaction, happening: events.NumberedEvent) -> Incident:
    holding = holdings.find(tx, happening.holding_id)
    return Incident(happening.holding_id, holding.label if holding else None, happening.event)


def _concerns(stores: list[StoreReport], beyond_repair: int, lost_files: int) -> list[str]:
    found = [f"{count(lost_files, 'file')} lost."] if lost_files else []
    found += [f"{count(beyond_repair, 'pack')} beyond repair."] if beyond_repair else []
    for one in stores:
        numbers = {
            "damaged or missing": one.damaged,
            "yet to be copied there": max(one.short - one.damaged, 0),
            "never checked": one.never_checked,
            f"not checked for {one.check_days:g} days": one.overdue,
        }
        found += [
            f"'{one.store}': {count(number, 'pack')} {what}." for what, number in numbers.items() if number
        ]
        if one.records_owed and not one.is_tape:  # Tape gets them in batches.
            found.append(f"'{one.store}': {count(one.records_owed, 'record')} yet to be copied there.")
    if sum(one.use == "copy" for one in stores) < 2:
        found.append("The policy keeps only one permanent copy, so a damaged file may be lost.")
    return found

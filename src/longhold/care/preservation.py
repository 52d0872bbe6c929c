"""The preservation report: how well all that the archive holds is kept."""

from datetime import datetime, timedelta
from itertools import chain, islice

from msgspec import Struct

from longhold.care.backup import last_backup
from longhold.care.damage_findings import damaged_files
from longhold.care.purge import has_leftovers
from longhold.care.vault import Vault
from longhold.care.whereabouts import whereabouts
from longhold.catalog import (
    Transaction,
    audits,
    census,
    events,
    holdings,
    journal,
    packages,
    packs,
    totals,
)
from longhold.catalog.columns import now
from longhold.config.care import AuditSettings
from longhold.control.clock import latest_present
from longhold.model import BAD_STATES, Door, Event, Finding, Share, Use
from longhold.names import count

_FORMATS, _EVENTS, _LOST = 200, 50, 1000
_GAP = "A record is lost. It may have held a pack, a new label, a deletion or a legal hold."
_LEFTOVERS = "Some packs that are deleted or replaced are still in the stores. `longhold purge` says why."


class StoreCare(Struct, frozen=True):
    store: str
    use: Use
    is_tape: bool
    packs: int  # That have a good copy there.
    size: int
    short: int  # That the policy wants there, and that have no good copy there.
    damaged: int
    records_owed: int
    check_days: float
    never_checked: int
    overdue: int  # Checked, but longer ago than `check_days`.
    oldest_check: datetime | None
    oldest_read: datetime | None


class Incident(Struct, frozen=True):
    holding: int
    label: str | None
    event: Event


class Format(Struct, frozen=True):
    door: Door
    format: str  # A PRONOM id, an ending with its dot, or nothing.
    files: int
    size: int


class Unscanned(Struct, frozen=True):
    aips: int  # That were not scanned for viruses in full.
    files_in_aips: int
    files_put: int  # A put never scans.


class Report(Struct, frozen=True):
    time: datetime
    concerns: list[str]
    holdings: int
    packs: int
    size: int
    stores: list[StoreCare]
    damage_found: int  # This and the next count events.
    repairs: int
    lost_files: int
    lost: list[Finding]  # The first 1,000.
    incidents: list[Incident]  # The newest 50.
    unscanned: Unscanned
    formats: list[Format]  # The commonest 200.
    last_backup: datetime | None


def report(vault: Vault, settings: AuditSettings) -> Report:
    copies = whereabouts(vault, None)
    with vault.catalog.reading() as tx:
        held, formats = totals.read(tx), [Format(*one) for one in census.read(tx)]
        stores = [_care_of(tx, share, held, settings.days_of(share.store)) for share in copies.stores]
        beyond_repair, having = packs.beyond_repair(tx)[0], packs.holdings_with_damage(tx)
        found, repairs = events.count(tx, "damage"), events.count(tx, "repair")
        incidents = [_incident(tx, one) for one in events.newest_faults(tx, _EVENTS)]
        unscanned = Unscanned(
            *packages.unscanned(tx), sum(one.files for one in formats if one.door == "nearline")
        )
        backup = last_backup(tx)
        has_gap = journal.has_gap_after(tx, 0)
    files = chain.from_iterable(damaged_files(vault, holding_id) for holding_id in having)
    all_lost = (one for one in files if one.code == "lost")
    lost = list(islice(all_lost, _LOST))
    lost_files = len(lost) + sum(1 for _ in all_lost)
    down = (health.reason for name in vault.order if not (health := vault.stores[name].health()).up)
    concerns = [f"Not reached now: {why}." for why in down] + _concerns(stores, beyond_repair, lost_files)
    concerns += [_GAP] * has_gap + [_LEFTOVERS] * has_leftovers(vault)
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


def _care_of(tx: Transaction, share: Share, held: totals.Totals, days: float) -> StoreCare:
    name, never = share.store, audits.count_before(tx, share.store, "checked", None)
    owed = journal.last_number(tx) - (journal.stored_up_to(tx, name) or 0) if share.use == "copy" else 0
    overdue = audits.count_before(tx, name, "checked", now() - timedelta(days=days)) - never
    return StoreCare(
        *(name, share.use, share.is_tape, share.packs, share.size, share.short),
        *(held.of(name, *BAD_STATES).number, owed, days, never),
        overdue + audits.count_after(tx, name, "checked", latest_present()),
        audits.oldest(tx, name, "checked"),
        audits.oldest(tx, name, "read_back"),
    )


def _incident(tx: Transaction, happening: events.Happening) -> Incident:
    holding = holdings.find(tx, happening.holding_id)
    return Incident(happening.holding_id, holding.label if holding else None, happening.event)


def _concerns(stores: list[StoreCare], beyond_repair: int, lost_files: int) -> list[str]:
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

"""Mend a pack's bad copies: from a good one or, if there is none, from the good files of each."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from longhold.care import copying, identity, journal
from longhold.care.inspection import require_online, verify_copy
from longhold.care.pack_copying import PackCopier
from longhold.care.repack import BeyondRepair, repack
from longhold.care.vault import Vault
from longhold.catalog import audits, entries, events, jobs, packs, repacks
from longhold.catalog.columns import now
from longhold.catalog.packs import Copy, StoredPack
from longhold.catalog.tiers import clock
from longhold.jobs.lease import Lease
from longhold.model import BAD_STATES, Entry, Event, Finding
from longhold.names import count, show
from longhold.pack.layout import pack_key
from longhold.pack.records import EventsAdded

_NAMED = 100


def repair(vault: Vault, lease: Lease, stored: StoredPack) -> list[Finding]:
    """Copies in bundles are left to `repair_bundled`, which gathers them."""
    findings = []
    for copy in _bad(vault, stored):
        if not _has_good(vault, stored):
            break
        if copy.store in vault.policy.cache and copy.state == "missing":
            with lease.transaction() as tx:
                if copy in packs.copies_of(tx, stored.number):
                    packs.remove_copy(tx, stored.number, copy.store)
        elif not vault.takes_bundles(copy.store):
            identity.check(vault, vault.stores[copy.store])
            if not copying.copy(vault, lease, copy.store, [stored]):
                findings.append(_repaired(stored, copy.store))
    if _bad(vault, stored) and not _has_good(vault, stored):
        # A mark may be out of date, or stand for a whole bundle.
        for copy in vault.locate(stored.number)[1]:
            if not _was_read(vault, lease, stored, copy):
                require_online(stored, vault.stores[copy.store])
                verify_copy(vault, stored, vault.stores[copy.store], lambda _: lease.advance())
        return findings + (repair if _has_good(vault, stored) else _merge)(vault, lease, stored)
    return findings


def repair_bundled(vault: Vault, lease: Lease, name: str, holding_id: int | None) -> list[Finding]:
    def is_bad(stored: StoredPack) -> bool:
        return any(copy.store == name for copy in _bad(vault, stored))

    wanted = [one for one in damaged(vault, holding_id) if is_bad(one) and _has_good(vault, one)]
    copying.copy_all(vault, lease, name, wanted)
    return [_repaired(stored, name) for stored in wanted if not is_bad(stored)]


def damaged(vault: Vault, holding_id: int | None) -> Iterator[StoredPack]:
    found = vault.catalog.paged(
        lambda tx, last: packs.with_copies(tx, BAD_STATES, last), 0, attrgetter("number")
    )
    return (stored for stored in found if holding_id in (None, stored.holding_id))


def _bad(vault: Vault, stored: StoredPack) -> list[Copy]:
    copies = vault.locate(stored.number)[1]
    return [copy for copy in copies if copy.state in BAD_STATES and copy.store in vault.policy.stores]


def _has_good(vault: Vault, stored: StoredPack) -> bool:
    return any(copy.state == "good" for copy in vault.locate(stored.number)[1])


def _was_read(vault: Vault, lease: Lease, stored: StoredPack, copy: Copy) -> bool:
    """By this job, so that it does not recall one tape after the other without end."""
    with vault.catalog.reading() as tx:
        job = jobs.get(tx, lease.job_id)
        read = audits.last_checks(tx, stored.number).get(copy.store, (0, 0))[1]
        return bool(job and clock(job.created) <= read <= clock())


def _merge(vault: Vault, lease: Lease, stored: StoredPack) -> list[Finding]:
    with vault.catalog.reading() as tx:
        if repacks.standing_of(tx, stored.number).replaces:
            return []  # A successor that has not taken over is given up, and made again.
    try:
        if not repack(vault, lease, stored):
            return []
    except BeyondRepair as error:
        _note_loss(vault, lease, stored, str(error))
        return list(_salvage(vault, lease, stored))
    with lease.transaction() as tx:
        events.note_check(tx, stored.holding_id, vault.primary.name, "merged")
    reason = f"pack {stored.pack.id} had no whole copy, and was made anew from the good files"
    return [Finding("note", "repaired", None, reason)]


def _salvage(vault: Vault, lease: Lease, stored: StoredPack) -> Iterator[Finding]:
    """A lost file must not keep the other files of its pack from being repaired."""
    for copy in _bad(vault, stored):
        if packs.could_gain(vault.locate(stored.number)[1], copy.store):
            identity.check(vault, vault.stores[copy.store])
            PackCopier(vault, lease, stored, vault.stores[copy.store]).salvage()
            place = f"{pack_key(stored.pack.id)} in the store '{copy.store}'"
            yield Finding("note", "repaired", None, f"{place} was given the intact files of the other copies")


def _note_loss(vault: Vault, lease: Lease, stored: StoredPack, why: str) -> None:
    copies = vault.locate(stored.number)[1]

    def lost() -> Iterator[Entry]:
        for entry in entries.beneath(vault.catalog.reading, stored.holding_id, None, b"/"):
            is_here = entry.has_content and entry.location[0] == stored.number
            if is_here and all(copy.has_lost(entry.offset) for copy in copies):
                yield entry

    rest = lost()
    names = [show(entry.path) for entry in islice(rest, _NAMED)]
    number = len(names) + sum(1 for _ in rest)
    if not number and any(copy.state == "unreadable" for copy in copies):
        return  # The read error may pass, so later repairs try again.
    more = f", and {number - _NAMED:,} more" if number > _NAMED else ""
    detail = (
        f"{count(number, 'file')} lost: {', '.join(names)}{more}" if number else f"no file is lost, but {why}"
    )
    with lease.transaction() as tx:
        if packs.loss_of(tx, stored.number) != number:
            packs.set_loss(tx, stored.number, number)
            event = Event(events.REPAIR, now(), "failure", detail[:100_000])
            journal.commit(tx, EventsAdded([(stored.holding_id, event)]))


def _repaired(stored: StoredPack, store: str) -> Finding:
    reason = f"{pack_key(stored.pack.id)} in the store '{store}' was written anew from a good copy"
    return Finding("note", "repaired", None, reason)

"""Repair the bad copies of a pack: from a good copy, with parity, or from the good files of each copy."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from longhold.catalog import entries, events, jobs, packs, repacks, scrub_state
from longhold.catalog.packs import Copy, StoredPack
from longhold.catalog.tiers import microseconds
from longhold.format.records import EventsAdded
from longhold.jobs.lease import Lease
from longhold.journal import identity, records
from longhold.model import BAD_STATES, Entry, Event, Finding
from longhold.packio import copy_states
from longhold.packio.availability import describe_place, require_online
from longhold.packio.checking import verify_copy
from longhold.packio.content import content_of, pack_of
from longhold.packio.copier import PackCopier
from longhold.packio.repack import BeyondRepair, repack
from longhold.repository import Repository
from longhold.repository.holding_names import name_holding
from longhold.tiering import replication
from longhold.util.clock import now
from longhold.util.names import show
from longhold.util.units import count

_MAX_NAMED = 100


def repair(repo: Repository, lease: Lease, stored: StoredPack) -> list[Finding]:
    """Repair the pack's copies, except those in bundles, which `repair_bundled` writes together."""
    findings: list[Finding] = []
    at_hand = repo.connected(repo.online)
    if not any(copy.state == "good" and copy.store in at_hand for copy in repo.locate(stored.number)[1]):
        findings += _heal(repo, lease, stored, repo.online)  # This is quicker than a recall.
    for copy in _bad_copies(repo, stored):
        if not _has_good_copy(repo, stored):
            break
        if copy.store in repo.policy.cache and copy.state == "missing":
            with lease.transaction() as tx:
                if copy in packs.copies_of(tx, stored.number):
                    copy_states.note_removed(tx, stored.number, copy.store)
        elif not repo.takes_bundles(copy.store):
            identity.check(repo, repo.stores[copy.store])
            if not replication.copy(repo, lease, copy.store, [stored]):
                findings.append(_repaired(repo, stored, copy.store))
    if _bad_copies(repo, stored) and not _has_good_copy(repo, stored):
        # Read every copy first. A mark may be out of date, or come from damage elsewhere in a bundle.
        for copy in repo.locate(stored.number)[1]:
            if not _was_read(repo, lease, stored, copy):
                require_online(stored, repo.stores[copy.store])
                verify_copy(repo, stored, repo.stores[copy.store], lambda _: lease.advance())
        if repo.has_tape and not _has_good_copy(repo, stored):
            findings += _heal(repo, lease, stored, repo.order)
        return findings + (repair if _has_good_copy(repo, stored) else _merge)(repo, lease, stored)
    return findings


def _heal(repo: Repository, lease: Lease, stored: StoredPack, names: list[str]) -> Iterator[Finding]:
    """Heal the copies in these stores until one is good. The others can then be copied from that one."""
    for copy in _bad_copies(repo, stored):
        if copy.store in names and copy.state != "missing":
            identity.check(repo, repo.stores[copy.store])
            if PackCopier(repo, lease, stored, repo.stores[copy.store]).heal():
                source = "its parity data" + (
                    " and any intact parts of other copies" if repo.order[1:] else ""
                )
                yield _repaired(repo, stored, copy.store, source)
                return


def repair_bundled(repo: Repository, lease: Lease, name: str, holding_id: int | None) -> list[Finding]:
    def is_bad(stored: StoredPack) -> bool:
        return any(copy.store == name for copy in _bad_copies(repo, stored))

    wanted = [
        stored for stored in damaged(repo, holding_id) if is_bad(stored) and _has_good_copy(repo, stored)
    ]
    replication.copy_all(repo, lease, name, wanted)
    return [_repaired(repo, stored, name) for stored in wanted if not is_bad(stored)]


def damaged(repo: Repository, holding_id: int | None) -> Iterator[StoredPack]:
    found = repo.catalog.paged(
        lambda tx, last: packs.with_copies(tx, BAD_STATES, last), 0, attrgetter("number")
    )
    return (stored for stored in found if holding_id in (None, stored.holding_id))


def _bad_copies(repo: Repository, stored: StoredPack) -> list[Copy]:
    copies = repo.locate(stored.number)[1]
    wanted = repo.connected(repo.policy.stores)
    return [copy for copy in copies if copy.state in BAD_STATES and copy.store in wanted]


def _has_good_copy(repo: Repository, stored: StoredPack) -> bool:
    return any(copy.state == "good" for copy in repo.locate(stored.number)[1])


def _was_read(repo: Repository, lease: Lease, stored: StoredPack, copy: Copy) -> bool:
    """Return whether this job has read the copy already. Otherwise it would recall tapes without end."""
    with repo.catalog.reading() as tx:
        job = jobs.get(tx, lease.job_id)
        read = scrub_state.last_checks(tx, stored.number).get(copy.store, (0, 0))[1]
        return bool(job and microseconds(job.created) <= read <= microseconds())


def _merge(repo: Repository, lease: Lease, stored: StoredPack) -> list[Finding]:
    """Write a successor from the good files of each copy.

    If a file is lost, record that and salvage the rest.
    """
    with repo.catalog.reading() as tx:
        if repacks.status_of(tx, stored.number).replaces:
            return []  # A successor that has not taken over is given up, and made again.
    try:
        if not repack(repo, lease, stored):
            return []
    except BeyondRepair as error:
        _note_loss(repo, lease, stored, str(error))
        return list(_salvage(repo, lease, stored))
    with lease.transaction() as tx:
        events.note_check(tx, stored.holding_id, repo.primary.name, "merged")
    reason = (
        f"data of {name_holding(repo, stored.holding_id)} was repaired. No store had a complete copy of the "
        f"pack {stored.pack.id}, so a new pack was made from the intact files"
    )
    return [Finding("note", "repaired", None, reason)]


def _salvage(repo: Repository, lease: Lease, stored: StoredPack) -> Iterator[Finding]:
    """Give each bad copy the intact files of the others, although some file of the pack is lost."""
    for copy in _bad_copies(repo, stored):
        if packs.could_gain(repo.locate(stored.number)[1], copy.store):
            identity.check(repo, repo.stores[copy.store])
            PackCopier(repo, lease, stored, repo.stores[copy.store]).salvage()
            place = describe_place(copy.store, stored.pack)
            reason = (
                f"data of {name_holding(repo, stored.holding_id)} was partly repaired in {place}. That copy "
                "now has every file that is intact in any other copy"
            )
            yield Finding("note", "repaired", None, reason)


def _note_loss(repo: Repository, lease: Lease, stored: StoredPack, why: str) -> None:
    copies = repo.locate(stored.number)[1]

    def lost() -> Iterator[Entry]:
        for entry in entries.beneath(repo.catalog.reading, stored.holding_id, None, b"/"):
            is_here = entry.has_content and pack_of(entry) == stored.number
            if is_here and all(map(content_of(entry).is_lost_in, copies)):
                yield entry

    rest = lost()
    names = [show(entry.path) for entry in islice(rest, _MAX_NAMED)]
    number = len(names) + sum(1 for _ in rest)
    if not number and any(copy.state == "unreadable" for copy in copies):
        return  # The read error may pass, so later repairs try again.
    more = f", and {number - _MAX_NAMED:,} more" if number > _MAX_NAMED else ""
    detail = (
        f"the repair found no good copy of {count(number, 'file')}: {', '.join(names)}{more}"
        if number
        else f"no file is known to be lost, but the repair failed: {why}"
    )
    with lease.transaction() as tx:
        if packs.loss_of(tx, stored.number) != number:
            copy_states.note_beyond_repair(tx, stored.number, number)
            event = Event(events.REPAIR, now(), "failure", detail[:100_000])
            records.commit(tx, EventsAdded([(stored.holding_id, event)]))


def _repaired(
    repo: Repository, stored: StoredPack, store: str, source: str = "a good copy from another store"
) -> Finding:
    reason = (
        f"data of {name_holding(repo, stored.holding_id)} was repaired in "
        f"{describe_place(store, stored.pack)}, using {source}"
    )
    return Finding("note", "repaired", None, reason)

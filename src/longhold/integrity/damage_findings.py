"""Say which copies are bad or missing, which files that costs, and what to do about it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from longhold.catalog import deletions, entries, holdings, journal, packs, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import StoreUnavailable
from longhold.model import Entry, Finding, Holding, Severity
from longhold.packio.availability import describe_place
from longhold.packio.content import ContentRef, content_of, file_for
from longhold.packio.parity_check import ParityOutcome
from longhold.packio.reader import PackReader, discarding
from longhold.repository import Repository
from longhold.repository.holding_names import (
    holdings_waiting_for_tape,
    join_names,
    name_files,
    name_holding,
    name_holdings,
)
from longhold.util.units import count

_FAULTS = {"missing": "missing from", "unreadable": "unreadable in"}
_MIGRATE = (
    "A running server makes the missing copies automatically, or you can make them now (`longhold migrate`)"
)


def describe_copy(repo: Repository, stored: StoredPack, copy: Copy) -> str:
    """Describe a bad copy: first the files and the holding, and then the store and the pack."""
    place = describe_place(copy.store, stored.pack)
    if copy.state == "missing":
        return f"data of {name_holding(repo, stored.holding_id)} is missing from {place}"
    affected = name_files(repo, stored, copy.damaged_offsets)
    if copy.state == "unreadable":
        return f"{affected} cannot be read from {place}, because the store gives an I/O error"
    if not copy.damaged_offsets:
        return (
            f"a tar file with {affected} is incomplete or damaged in {place}. None of the files that the "
            "catalog lists in it is known to be damaged"
        )
    damage = f"{affected} {'is' if len(copy.damaged_offsets) == 1 else 'are'} damaged in {place}"
    if copy.state == "broken":
        return f"{damage}. The pack is also incomplete, or its index or tar headers are damaged"
    return damage


def missing_copies(repo: Repository, holding_id: int | None, newest: int) -> Iterator[Finding]:
    """Yield a finding for each permanent store that lacks packs, or records up to the number `newest`."""
    for name in repo.connected(repo.policy.copies):
        severity: Severity = "note" if name in repo.optional else "failed"
        with repo.catalog.reading() as tx:
            uncopied = packs.count_uncopied(tx, name, holding_id)
            stored = journal.stored_up_to(tx, name) or 0
            # Tape gets records in batches, so only those count without which a pack cannot be found.
            is_behind = (
                tape.has_packs_after(tx, name, stored) if repo.takes_bundles(name) else stored < newest
            )
        if uncopied:
            names = name_holdings(repo, [holding_id] if holding_id else _holdings_not_copied(repo, name))
            reason = (
                f"data of {names} has not been copied to the store '{name}' yet ({count(uncopied, 'pack')})"
            )
            yield Finding(severity, "not-copied", None, f"{reason}. {_MIGRATE}")
        elif is_behind:
            reason = f"the archive's newest change records have not been copied to the store '{name}' yet"
            yield Finding(severity, "not-copied", None, f"{reason}. {_MIGRATE}")


def _holdings_not_copied(repo: Repository, store: str) -> Iterator[int]:
    def has_copy(stored: StoredPack) -> bool:
        return any(copy.store == store for copy in repo.locate(stored.number)[1])

    unsent = (stored.holding_id for stored in repo.packs(not_in_store=store) if not has_copy(stored))
    return chain(unsent, holdings_waiting_for_tape(repo, store))


def parity_findings(
    repo: Repository, stored: StoredPack, store: str, outcome: ParityOutcome
) -> Iterator[Finding]:
    if outcome in ("good", "none"):
        return
    holding = name_holding(repo, stored.holding_id)
    if outcome == "added":
        yield Finding(
            "note", "parity-added", None, f"parity data was added for {holding} in the store '{store}'"
        )
        return
    problem = f"the parity data for {holding} is damaged or missing in {describe_place(store, stored.pack)}"
    if outcome == "rewritten":
        yield Finding("note", "repaired", None, f"{problem}. The repair has written it again")
        return
    advice = (
        "The next purge writes the data to tape again (`longhold purge`)"
        if repo.takes_bundles(store)
        else "A repair writes the parity data again (`longhold verify --repair`)"
    )
    yield Finding("failed", "bad-parity", None, f"{problem}. The files themselves are intact. {advice}")


def damaged_files(
    repo: Repository,
    holding_id: int,
    advance: Callable[[int], None] | None = None,
    is_after_repair: bool = False,
) -> Iterator[Finding]:
    """Yield a finding for each file of the holding that has failed in any copy.

    Only an attempt shows whether a file that has failed in all copies can be healed. With `advance`, that
    attempt is made here. Without it, such a file counts as lost unless it has parity and awaits a repair.
    """
    with repo.catalog.reading() as tx:
        holding = holdings.find(tx, holding_id)
    copies_of = lru_cache(maxsize=1000)(lambda number: repo.locate(number)[1])

    @lru_cache(maxsize=1000)
    def can_heal(ref: ContentRef) -> bool | None:
        with repo.catalog.reading() as tx:
            has_parity = any(
                packs.parity_of(tx, ref.pack, copy.store)
                for copy in copies_of(ref.pack)
                if copy.state != "missing"
            )
            is_given_up = packs.loss_of(tx, ref.pack) is not None
        if not has_parity or (is_given_up and (is_after_repair or not advance)):
            return False
        with suppress(StoreUnavailable):
            return not PackReader(repo).read_files([file_for(ref)], discarding(advance)) if advance else None
        return None

    for entry in entries.beneath(repo.catalog.reading, holding_id, None, b"/") if holding else ():
        if holding and entry.has_content:
            ref = content_of(entry)
            copies = copies_of(ref.pack)
            if any(ref.has_failed_in(copy) for copy in copies):
                yield _damaged_file(holding, entry, copies, can_heal)


def damaged_deleted_files(repo: Repository, holding_id: int) -> Iterator[Finding]:
    """Yield a note if the holding has deleted files, since damage in those is reported until the purge."""
    with repo.catalog.reading() as tx:
        pending = deletions.pending_of(tx, holding_id)
    if pending:
        reason = (
            f"the damage in the holding '{pending[-1].label}' may be in files that you have deleted. Such "
            "damage is reported until a purge removes those files (`longhold purge`), which is possible "
            f"after {pending[-1].due:%Y-%m-%d %H:%M} UTC"
        )
        yield Finding("note", "deleted", None, reason)


def _damaged_file(
    holding: Holding, entry: Entry, copies: Sequence[Copy], can_heal: Callable[[ContentRef], bool | None]
) -> Finding:
    ref = content_of(entry)
    file = f"the archived copy of this file (version {entry.since} of the holding '{holding.label}')"
    if good := [copy.store for copy in copies if not ref.has_failed_in(copy)]:
        bad = [
            f"{_FAULTS.get(copy.state, 'damaged in')} the store '{copy.store}'"
            for copy in copies
            if ref.has_failed_in(copy)
        ]
        reason = (
            f"{file} is {join_names(bad)}. The file is not lost, because the store '{good[0]}' has a good "
            "copy"
        )
        return Finding("failed", "damaged", entry.path, reason)
    if (is_healable := can_heal(ref)) is not False:
        stores = join_names([f"the store '{copy.store}'" for copy in copies])
        outlook = (
            "The file is not lost, because its parity data can repair the damage"
            if is_healable
            else "Its parity data may be able to repair the damage"
        )
        reason = f"{file} is damaged in {stores}. {outlook} (`longhold verify --repair`)"
        return Finding("failed", "damaged", entry.path, reason)
    if failing := [copy.store for copy in copies if not ref.is_lost_in(copy)]:
        reason = (
            f"{file} cannot be read now, because the store '{failing[0]}' gives an I/O error. Check the "
            "disk or server of that store, and then verify the holding again (`longhold verify`)"
        )
        return Finding("failed", "unreadable", entry.path, reason)
    reason = f"{file} is lost: no good copy is left in any store. {_advice(holding, entry)}"
    return Finding("failed", "lost", entry.path, reason)


def _advice(holding: Holding, entry: Entry) -> str:
    if holding.door == "deposit":
        return (
            "If you still have the package, deposit it again under the same identifier. Then delete the "
            "damaged package from the archive (`longhold rm --aip`)"
        )
    if entry.until is None:
        return (
            "If you still have the original file, put it into this holding again, and then repair the "
            "holding (`longhold verify --repair`). If you do not have it, you can stop this report by "
            "deleting the file (`longhold rm`). That deletes the file from every version, so first restore "
            "any intact earlier version of it that you need"
        )
    return (
        "If you still have the file with the content that it had in that version, put it into this "
        "holding again, and then repair the holding (`longhold verify --repair`). If you do not have it, "
        "first restore any other files that you need from the versions that contain the lost file, and then "
        "delete those versions (`longhold rm --version`)"
    )

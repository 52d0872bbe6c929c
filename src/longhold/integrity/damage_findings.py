"""Say which copies are bad or missing, which files that costs, and what to do about it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from longhold.catalog import deletions, entries, holdings, journal, packs, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.model import Entry, Finding, Holding
from longhold.packio.availability import describe_place
from longhold.packio.content import content_of
from longhold.repository import Repository
from longhold.util.units import count

_MIGRATE = "A running server makes the copies by itself, and so does `longhold migrate`"


def describe_copy(stored: StoredPack, copy: Copy) -> str:
    files = count(len(copy.damaged_offsets), "file")
    what = {
        "missing": "is missing",
        "unreadable": "gives an I/O error when it is read",
        "damaged": f"has damage in {files}",
        "broken": f"is cut short, or its index or headers are damaged; that affects {files}",
    }[copy.state]
    return f"{describe_place(copy.store, stored.pack)} {what}"


def missing_copies(repo: Repository, holding_id: int | None, newest: int) -> Iterator[Finding]:
    """Yield a finding for each permanent store that lacks packs, or records up to the number `newest`."""
    for name in repo.policy.copies:
        with repo.catalog.reading() as tx:
            uncopied = packs.count_uncopied(tx, name, holding_id)
            stored = journal.stored_up_to(tx, name) or 0
            # Tape gets records in batches, so only those count without which a pack cannot be found.
            is_behind = (
                tape.has_packs_after(tx, name, stored) if repo.takes_bundles(name) else stored < newest
            )
        if uncopied or is_behind:
            lacks = f"has no copy of {count(uncopied, 'pack')}" if uncopied else "lacks the newest records"
            yield Finding("failed", "not-copied", None, f"the store '{name}' {lacks} yet. {_MIGRATE}")


def damaged_files(repo: Repository, holding_id: int) -> Iterator[Finding]:
    """Yield a finding for each file of the holding that has failed in any copy."""
    with repo.catalog.reading() as tx:
        holding = holdings.find(tx, holding_id)
    copies_of = lru_cache(maxsize=1000)(lambda number: repo.locate(number)[1])
    for entry in entries.beneath(repo.catalog.reading, holding_id, None, b"/") if holding else ():
        if holding and entry.has_content:
            ref = content_of(entry)
            copies = copies_of(ref.pack)
            if any(ref.has_failed_in(copy) for copy in copies):
                yield _damaged_file(holding, entry, copies)


def damaged_deleted_files(repo: Repository, holding_id: int) -> Iterator[Finding]:
    """Yield a note if the holding has deleted files, since damage in those is reported until the purge."""
    with repo.catalog.reading() as tx:
        pending = deletions.pending_of(tx, holding_id)
    if pending:
        reason = (
            f"if the damage in '{pending[-1].label}' is in files that you have deleted, it is reported until "
            f"`longhold purge` removes them, after {pending[-1].due:%Y-%m-%d %H:%M} UTC"
        )
        yield Finding("note", "deleted", None, reason)


def _damaged_file(holding: Holding, entry: Entry, copies: Sequence[Copy]) -> Finding:
    ref = content_of(entry)
    where = f"as stored in version {entry.since} of '{holding.label}'"
    if good := [copy.store for copy in copies if not ref.has_failed_in(copy)]:
        return Finding("failed", "damaged", entry.path, f"damaged {where}; '{good[0]}' has a good copy")
    if failing := [copy.store for copy in copies if not ref.is_lost_in(copy)]:
        advice = "Check that device, and run `longhold verify` again"
        reason = f"cannot be read now {where}, as the store '{failing[0]}' gives an I/O error. {advice}"
        return Finding("failed", "unreadable", entry.path, reason)
    return Finding("failed", "lost", entry.path, f"no good copy is left {where}. {_advice(holding, entry)}")


def _advice(holding: Holding, entry: Entry) -> str:
    if holding.door == "deposit":
        return (
            "If you still have the package, deposit it again under this identifier, "
            "and then delete the damaged AIP with `longhold rm --aip`"
        )
    if entry.until is None:
        return (
            "If you still have the file, put it again from the same path and run `longhold verify --repair`. "
            "If not, delete it with `longhold rm`, which takes it from every version"
        )
    return (
        "If you still have that content, put it at the same path and run `longhold verify --repair`. "
        "If not, delete the versions that show it with `longhold rm --version`, "
        "but first get any other files that you need from them"
    )

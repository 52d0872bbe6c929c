"""Delete and undelete, and set the retention dates and legal holds that forbid a deletion.

Deleted bytes stay in the stores until they are purged.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from longhold.catalog import (
    Catalog,
    Transaction,
    apply_deletions,
    deletions,
    entries,
    holdings,
    packages,
    schema,
    trash,
)
from longhold.catalog.scope import Scope
from longhold.errors import Conflict, NotFound, Retained, UsageError
from longhold.format.records import Deleted, RetentionSet, Undeleted
from longhold.journal import records
from longhold.lifecycle import periods
from longhold.lifecycle.labels import find_version, refuse_while_written
from longhold.model import Deletion, Holding
from longhold.model.deletions import mark_of, retention_of, subject_with_label
from longhold.util.clock import now
from longhold.util.names import check_text, lineage, quote, unquote


class Target(NamedTuple):
    """What to delete. At most one field is set. If none is, the target is the whole holding."""

    paths: Sequence[bytes] = ()  # The paths are absolute, and none is under another.
    version: int | None = None
    aip: int | None = None
    pruned: Sequence[int] = ()  # The numbers of several versions.


def preview(tx: Transaction, user: str, holding: Holding, target: Target, grace_days: float) -> Deletion:
    change = _deletion_record(tx, user, holding, target, grace_days)
    spans = trash.spans(
        tx,
        schema.entries,
        trash.selected_by(tx, holding.id, list(map(unquote, change.paths)), change.versions),
    )
    return apply_deletions.describe(holding, 0, now(), change, spans)


def delete(
    tx: Transaction, user: str, seen: Holding, target: Target, grace_days: float, mark: str | None
) -> Deletion:
    """Commit a deletion, or raise if the holding has changed since the user chose the target.

    `seen` is the holding as it was then. `mark` identifies the preview that the user confirmed.
    """
    holding = holdings.by_id(tx, seen.id)
    deletion = require(tx, records.commit(tx, _deletion_record(tx, user, holding, target, grace_days)))
    if holding.newest != seen.newest or mark not in (None, mark_of(deletion)):
        raise Conflict(
            f"the holding '{holding.label}' has changed since the deletion was prepared, so nothing was "
            "deleted",
            "Check what the holding contains now, and then repeat the deletion.",
        )
    periods.start_grace(tx, deletion, deletion.time)
    return deletion


def pending(catalog: Catalog, scope: Scope, after: int = 0, label: str | None = None) -> Iterator[Deletion]:
    """Yield the deletions that can still be undone, oldest first."""
    return catalog.paged(
        lambda tx, last: deletions.pending(tx, scope, last, label),
        after,
        attrgetter("id"),
        deletions.PAGE,
    )


def _deletion_record(
    tx: Transaction, user: str, holding: Holding, target: Target, grace_days: float
) -> Deleted:
    if reason := retention_of(holding) or _retention_reason(tx, holding.id, holding.retain_until):
        raise Retained(f"nothing can be deleted from '{holding.label}', because {reason}")
    refuse_while_written(tx, holding.owner, holding.label, holding.door)
    numbers = _versions_to_delete(tx, holding, target)
    remaining = [number for number in holdings.version_numbers(tx, holding.id) if number not in numbers]
    _refuse_losing_a_move(tx, holding, numbers, remaining)
    back_to = remaining[-1] if remaining and holding.newest.number in numbers else None
    inherited = _inherited_paths(tx, holding, target.aip, numbers) if target.aip else []
    due, paths = now() + timedelta(days=grace_days), list(map(quote, inherited or target.paths))
    return Deleted(
        holding.uid, user, due, paths, numbers if remaining else [], back_to, is_prune=bool(target.pruned)
    )


def _inherited_paths(tx: Transaction, holding: Holding, aip: int, numbers: list[int]) -> list[bytes]:
    """Return the package's paths if later versions have them too, because accruals were added to it."""
    package = packages.of_version(tx, holding.id, numbers[0])
    assert package
    own = [one for one in packages.premis_files(tx, holding.id, numbers[-1]) if one.since in numbers]
    end = min((one.until for one in own if one.until), default=holding.last_number + 1)
    kept_with = packages.kept_with(tx, holding.id, package.first_aip)
    if not (later := [one.aip for one in kept_with if aip < one.aip < end]):
        return []
    # After a merge of two histories, the PREMIS files of two packages can have the same path.
    rivals = {one.since for file in own for one in entries.history_of(tx, holding.id, file.path)}
    for other in packages.from_version(tx, holding.id, 1):
        if other.aip != aip and (other.folder == package.folder or other.version in rivals):
            raise Conflict(
                f"package {aip} cannot be deleted yet, because package {later[0]} was added to it as an "
                f"accrual, and package {other.aip} is another edition of it, or uses the same paths",
                "First delete either its accruals or its other editions.",
            )
    return [package.folder.encode(), *(file.path for file in own)]


def _refuse_losing_a_move(
    tx: Transaction, holding: Holding, numbers: list[int], remaining: list[int]
) -> None:
    """A version that records a move is needed to find the old path of a file that is to be deleted."""
    for number in numbers:
        if (
            remaining
            and remaining[0] < number < remaining[-1]
            and find_version(tx, holding, number).moved_from
        ):
            raise Conflict(
                f"version {number} cannot be deleted yet, because it records that the folder has moved",
                "Delete the versions before it first.",
            )


def _versions_to_delete(tx: Transaction, holding: Holding, target: Target) -> list[int]:
    if bool(target.paths) + (target.version is not None) + (target.aip is not None) > 1:
        raise UsageError(
            "one deletion can name paths, a version or an archived package, but only one of these",
            "A path is always deleted from every version.",
        )
    if holding.door == "deposit" and (target.paths or target.version is not None):
        hint = (
            "Delete one archived package together with its metadata updates (`--aip N`), or delete the "
            "whole holding."
        )
        raise UsageError(
            f"'{holding.label}' was made from deposited packages, so single files or versions cannot be "
            "deleted from it",
            hint,
        )
    if target.pruned:
        return [find_version(tx, holding, number).number for number in target.pruned]
    if target.aip is None:
        return [] if target.version is None else [find_version(tx, holding, target.version).number]
    if 0 < target.aip <= holding.last_number and (
        numbers := packages.versions_of(tx, holding.id, target.aip)
    ):
        return numbers
    raise NotFound(f"'{holding.label}' has no archived package {target.aip}")


def undelete(tx: Transaction, deletion_id: int, label: str | None) -> Deletion:
    """Undo a deletion. `label` gives a whole holding a new label, for use when its old one is taken."""
    deletion = require(tx, deletion_id)
    if deletion.state != "pending":
        raise Conflict(f"deletion {deletion.id} has already been {deletion.state}")
    for later in reversed(deletions.pending_of(tx, deletion.holding)):
        if later.id > deletion.id and not _are_disjoint(later, deletion):
            problem = (
                f"deletion {deletion.id} cannot be undone yet, because {subject_with_label(later)} was "
                "deleted later"
            )
            raise Conflict(
                problem,
                f"Undo deletion {later.id} first (`longhold undelete --id {later.id}`). You can repeat "
                f"deletion {later.id} afterwards.",
            )
    if label is not None and (not deletion.is_whole or deletion.door == "deposit"):
        raise UsageError(
            "a new label can be given only when a whole holding is undeleted, and not to a holding that "
            "was made from deposited packages"
        )
    if deletion.is_whole:
        _require_free_label(tx, deletion, label or deletion.label)
    else:
        holding = holdings.by_id(tx, deletion.holding)
        refuse_while_written(tx, holding.owner, holding.label, holding.door)
    records.commit(tx, Undeleted(deletion.id, label or deletion.label, first_version_without(tx, deletion)))
    return require(tx, deletion.id)


def first_version_without(tx: Transaction, deletion: Deletion) -> int | None:
    """Return the first version that was made after the deletion, and so lacks what was deleted.

    An undelete changes neither that version nor any later one.
    """
    # Later versions build on the newest one, so the deletion of an older version does not affect them.
    if not deletion.paths and not deletion.back_to:
        return None
    last = deletions.last_number_at(tx, deletion.id)
    return last + 1 if holdings.by_id(tx, deletion.holding).newest.number > last else None


def _are_disjoint(deletion: Deletion, other: Deletion) -> bool:
    """Return whether both deletions are of paths, and no path of either is at or under one of the other."""

    def has_path_under(first: Deletion, second: Deletion) -> bool:
        roots = set(second.paths)
        return any(roots.intersection(lineage(path)) for path in first.paths)

    return (
        bool(deletion.paths and other.paths)
        and not (deletion.versions or other.versions)
        and not has_path_under(deletion, other)
        and not has_path_under(other, deletion)
    )


def _require_free_label(tx: Transaction, deletion: Deletion, label: str) -> None:
    check_text("label", label)
    refuse_while_written(tx, deletion.owner, label, deletion.door)
    if deletion.door == "deposit" and (
        holdings.asset(tx, label) or holdings.owned(tx, deletion.owner, label)
    ):
        raise Conflict(
            f"the deleted holding cannot be brought back, because its label '{label}' has been used again",
            "Download the data that has this label now, delete that data from the archive, and then "
            "undo the earlier deletion.",
        )
    if holdings.owned(tx, deletion.owner, label):
        raise Conflict(
            f"the deleted holding cannot be brought back as '{label}', because another holding has that "
            "label now",
            "Choose a different label for the deleted holding (`--label NEW`).",
        )


def require(tx: Transaction, deletion_id: int) -> Deletion:
    if deletion := deletions.get(tx, deletion_id):
        return deletion
    raise NotFound(f"there is no deletion {deletion_id}")


def retention_at_purge(tx: Transaction, holding_id: int) -> str | None:
    """Return the reason why no deletion of this holding may be purged, or None.

    This is checked again at the purge, because a wrong clock may have allowed the deletion.
    """
    if holding := holdings.find(tx, holding_id):
        return retention_of(holding) or _retention_reason(tx, holding_id, holding.retain_until)
    whole = next((deletion for deletion in deletions.pending_of(tx, holding_id) if deletion.is_whole), None)
    return _retention_reason(tx, holding_id, deletions.retention_date(tx, whole)) if whole else None


def _retention_reason(tx: Transaction, holding_id: int, until: datetime | None) -> str | None:
    if until is None or periods.is_retention_over(tx, holding_id, until):
        return None
    clock_warning = (
        ""
        if until > now()
        else ", and that date seems to have passed only because this machine's clock has jumped forward"
    )
    return f"the holding is retained until {until:%Y-%m-%d %H:%M} UTC{clock_warning}"


def retain(tx: Transaction, holding_id: int, until: datetime) -> Holding:
    holding = holdings.by_id(tx, holding_id)
    if until <= now():
        raise UsageError(
            f"the retention date {until:%Y-%m-%d} is in the past", "Choose a date in the future."
        )
    if holding.retain_until and until < holding.retain_until:
        raise Retained(
            f"the holding '{holding.label}' is already retained until {holding.retain_until:%Y-%m-%d}",
            "A retention period can be extended, but nobody can shorten it.",
        )
    records.commit(tx, RetentionSet(holding.uid, until, holding.legal_hold))
    periods.start_retention(tx, holding_id, until)
    return holdings.by_id(tx, holding_id)


def set_legal_hold(tx: Transaction, holding: Holding, reason: str | None) -> Holding:
    """Place a legal hold, or release it if `reason` is None."""
    if reason is not None:
        check_text("reason for the legal hold", reason)
    if reason != holding.legal_hold:
        if reason and holding.legal_hold and holding.legal_hold not in reason:
            problem = f"the holding '{holding.label}' is already under a legal hold ({holding.legal_hold})"
            raise Conflict(
                problem,
                "A holding has only one legal hold, and one release ends it. To add a reason, enter a text "
                "that contains both the existing reason and the new one.",
            )
        records.commit(tx, RetentionSet(holding.uid, holding.retain_until, reason))
    return holdings.by_id(tx, holding.id)

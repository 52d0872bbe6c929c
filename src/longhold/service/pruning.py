"""Delete old versions by rule, and protect the versions whose files were deleted from disk."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from longhold.errors import Conflict
from longhold.model.history import KeepRules, Pruning
from longhold.service.context import RequestContext
from longhold.service.deletion import audit_deletion
from longhold.service.holdings import GetVersion, audit_name
from longhold.service.lazy import catalog, lifecycle
from longhold.service.operation import HoldingId, Request, operation

if TYPE_CHECKING:
    from longhold.catalog import Transaction


class Prune(Request):
    holding: HoldingId
    keep: KeepRules
    drop_deleted_files: Annotated[
        bool,
        Meta(description="Also delete versions that have the last copy of a file that is gone from disk."),
    ] = False
    utc_offset: Annotated[
        int, Meta(gt=-1440, lt=1440, description="The time zone in which days begin, in minutes east of UTC.")
    ] = 0
    dry_run: Annotated[bool, Meta(description="Only say what would be deleted.")] = False
    mark: Annotated[
        str | None,
        Meta(
            description="The deletion's `mark` from a dry run. If the result would differ, nothing is "
            "deleted."
        ),
    ] = None


@operation("delete", "POST /prunes", effect="record")
def prune(context: RequestContext, request: Prune) -> Pruning:
    """Delete the versions that no rule keeps, as one deletion that can be undone.

    The newest version is always kept. So is the last version with a file that was deleted from disk.
    """
    context.require_change(holding := context.holding(request.holding))

    def state(tx: "Transaction") -> object:
        return catalog.deletions.pending_of(tx, holding.id), catalog.events.of_holding(
            tx, holding.id, None, 1, True
        )

    with context.catalog.reading() as tx:
        before = state(tx)
    zone = timedelta(minutes=request.utc_offset)
    versions = lifecycle.pruning.plan(
        context.catalog, holding, request.keep, request.drop_deleted_files, zone
    )
    target = lifecycle.deletion.Target(pruned=[version.number for version in versions if not version.keep])
    user, days = context.who.name, context.app.settings.deletion.grace_days
    if not target.pruned:
        return Pruning(versions, None)
    if request.dry_run:
        context.notice_interrupted_jobs()
        with context.catalog.reading() as tx:
            return Pruning(versions, lifecycle.deletion.preview(tx, user, holding, target, days))

    def commit(tx: "Transaction") -> Pruning:
        if state(tx) != before:
            raise Conflict(
                f"'{holding.label}' changed during the prune, so nothing was deleted", "Try again."
            )
        deletion = lifecycle.deletion.delete(tx, user, holding, target, days, request.mark)
        audit_deletion(context, tx, "deleted", deletion)
        return Pruning(versions, deletion)

    return context.record(commit)


@operation("use", effect="record")
def note_freeing(context: RequestContext, request: GetVersion) -> None:
    """Record that the caller is about to delete from disk the files that a version has."""
    context.require_change(holding := context.holding(request.id))

    def commit(tx: "Transaction") -> None:
        lifecycle.labels.find_version(tx, context.holding_in(tx, holding.id), request.number)
        lifecycle.freed_versions.note_freed(tx, holding.id, request.number)
        context.audit(tx, "freed", audit_name(holding.label, holding.id), f"version {request.number}")

    if request.number not in lifecycle.freed_versions.freed_versions(context.catalog, holding.id):
        context.record(commit)

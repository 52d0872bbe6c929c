"""Delete and undelete, protect holdings from deletion, and set quotas."""

from collections.abc import Iterator
from datetime import UTC, datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from longhold.errors import Forbidden, NotFound, UsageError
from longhold.model import Deletion, Holding, Job, Usage
from longhold.model.deletions import LAST_DATE, subject_of
from longhold.service.context import RequestContext
from longhold.service.holdings import audit_name
from longhold.service.lazy import catalog, lifecycle, nearline
from longhold.service.operation import (
    MAX_LIST_BODY,
    ById,
    HoldingId,
    NoArguments,
    Number,
    Paged,
    Request,
    Serial,
    operation,
)
from longhold.util.names import check_text, show

if TYPE_CHECKING:
    from longhold.catalog import Transaction

_MAX_QUOTA = 2**62
_PATHS_IN_AUDIT_LINE = 20


class Delete(Request):
    """What to delete from a holding.

    Set at most one of `paths`, `version` and `aip`. If none is set, the whole holding or asset is deleted.
    """

    holding: HoldingId
    paths: Annotated[
        list[bytes] | None,
        Meta(
            description="The paths or shell patterns of the files and folders to delete from every version."
        ),
    ] = None
    version: Annotated[Number | None, Meta(description="The number of the version to delete.")] = None
    aip: Annotated[
        Number | None, Meta(description="The number of the archived package to delete from an asset.")
    ] = None
    dry_run: Annotated[
        bool,
        Meta(description="If true, the response describes what would be deleted, and nothing is deleted."),
    ] = False
    mark: Annotated[
        str | None,
        Meta(
            description=(
                "The `mark` from the response to a dry run. If the deletion would now remove something "
                "other than what that dry run showed, nothing is deleted."
            )
        ),
    ] = None


@operation("delete", "POST /deletions", effect="record", max_body=MAX_LIST_BODY)
def delete(context: RequestContext, request: Delete) -> Deletion:
    """Delete a holding, a version, an archived package or some paths.

    Only the holding's owner, a manager of its group or an admin may delete. The deletion can be undone
    until the time `due` in the response. After that time, a purge removes the data permanently.
    """
    holding = context.holding(request.holding)
    context.require_change(holding)
    paths = []
    if request.paths is not None:
        paths = nearline.paths_to_delete.paths_to_delete(context.catalog, holding, request.paths)
    target = lifecycle.deletion.Target(paths, request.version, request.aip)
    user, days = context.who.name, context.app.settings.deletion.grace_days
    if request.dry_run:
        context.notice_interrupted_jobs()
        with context.catalog.reading() as tx:
            return lifecycle.deletion.preview(tx, user, holding, target, days)

    def commit(tx: "Transaction") -> Deletion:
        deletion = lifecycle.deletion.delete(tx, user, holding, target, days, request.mark)
        audit_deletion(context, tx, "deleted", deletion)
        return deletion

    return context.record(commit)


class ListDeletions(Request):
    label: Annotated[
        str | None, Meta(description="Include only the deletions in holdings with this label.")
    ] = None
    after: Serial = 0


@operation("use", "GET /deletions")
def list_deletions(context: RequestContext, request: ListDeletions) -> Paged[Deletion]:
    """List the deletions that can still be undone, oldest first."""
    if request.label is not None:
        check_text("label", request.label)
    context.app.check_readable()
    found = lifecycle.deletion.pending(context.catalog, context.scope, request.after, request.label)
    return Paged.by(attrgetter("id"), found)


def newest_deletions(
    context: RequestContext, holding_id: int | None = None, before: int | None = None
) -> Iterator[Deletion]:
    """Yield the deletions that the caller may read and that can still be undone, newest first."""
    context.app.check_readable()
    if holding_id is not None and not 0 < holding_id < 2**63:
        return iter(())
    return context.catalog.paged(
        lambda tx, last: catalog.deletions.newest_pending(tx, context.scope, last, holding_id),
        before,
        attrgetter("id"),
        catalog.deletions.PAGE,
    )


@operation("use", "GET /deletions/{id}")
def get_deletion(context: RequestContext, request: ById) -> Deletion:
    """Return one deletion, even if it has been undone or purged."""
    with context.catalog.reading() as tx:
        deletion = catalog.deletions.get(tx, request.id)
        if deletion and catalog.deletions.is_within(tx, context.scope, deletion.id):
            return deletion
    raise NotFound(f"there is no deletion {request.id}")


class Undelete(Request):
    id: int
    label: Annotated[
        str | None,
        Meta(
            description=(
                "A new label for the holding, if a whole holding is undeleted. It is needed if another "
                "holding has the old label now."
            )
        ),
    ] = None


@operation("use", "POST /deletions/{id}/undo", effect="record")
def undelete(context: RequestContext, request: Undelete) -> Deletion:
    """Undo a deletion that has not been purged yet."""
    context.app.check_has_content()
    deletion = get_deletion(context, ById(request.id))
    if not context.who.may_change(deletion):
        raise Forbidden(
            f"only the owner {deletion.owner} and the managers of the group '{deletion.group}' may undo "
            f"deletion {deletion.id}"
        )

    def commit(tx: "Transaction") -> Deletion:
        undone = lifecycle.deletion.undelete(tx, request.id, request.label)
        audit_deletion(context, tx, "undeleted", deletion)
        return undone

    return context.record(commit)


@operation("admin", "POST /purges", effect="job")
def purge(context: RequestContext, request: NoArguments) -> Job:
    """Start a job that permanently removes the deleted data whose grace period is over."""
    context.app.check_has_content()
    return context.start_job("purge", {})


class Retain(Request):
    id: int
    until: Annotated[
        datetime,
        Meta(
            tz=True,
            description="The end of the retention period, with a time zone, such as 2040-12-31T23:59:59Z.",
        ),
    ]


@operation("admin", "PUT /holdings/{id}/retention", effect="record")
def retain(context: RequestContext, request: Retain) -> Holding:
    """Protect a holding from deletion until a given time.

    The retention period can be extended later, but nobody can shorten it.
    """
    holding = context.holding(request.id)
    if not datetime.fromtimestamp(0, UTC) < request.until <= LAST_DATE:
        raise UsageError("the retention date must be between the years 1970 and 9999")
    until = request.until.astimezone(UTC)

    def commit(tx: "Transaction") -> Holding:
        retained = lifecycle.deletion.retain(tx, holding.id, until)
        context.audit(tx, "retained", audit_name(retained.label, retained.id), f"until {until.isoformat()}")
        return retained

    return context.record(commit)


class PlaceLegalHold(Request):
    id: int
    reason: Annotated[str, Meta(description="Why the holding must be kept.")]


@operation("admin", "PUT /holdings/{id}/legal-hold", effect="record")
def place_legal_hold(context: RequestContext, request: PlaceLegalHold) -> Holding:
    """Place a legal hold, which protects a holding from deletion until the hold is released."""
    return _set_legal_hold(context, request.id, request.reason)


@operation("admin", "DELETE /holdings/{id}/legal-hold", effect="record")
def release_legal_hold(context: RequestContext, request: ById) -> Holding:
    """Release a holding's legal hold. A retention date still applies."""
    return _set_legal_hold(context, request.id, None)


def _set_legal_hold(context: RequestContext, holding_id: int, reason: str | None) -> Holding:
    context.holding(holding_id)

    def commit(tx: "Transaction") -> Holding:
        before = context.holding_in(tx, holding_id)
        after = lifecycle.deletion.set_legal_hold(tx, before, reason)
        if reason != before.legal_hold:
            event = "legal_hold_set" if reason else "legal_hold_released"
            context.audit(tx, event, audit_name(before.label, before.id), reason or before.legal_hold or "")
        return after

    return context.record(commit)


@operation("use", "GET /usage")
def list_usage(context: RequestContext, request: NoArguments) -> list[Usage]:
    """Show how much data each of your groups has stored, and its quota.

    An admin sees every group that has data or a quota.
    """
    context.app.check_readable()
    context.notice_interrupted_jobs()
    with context.catalog.reading() as tx:
        groups = catalog.quotas.groups(tx) if context.who.is_admin else context.who.account.groups
        return [catalog.quotas.usage_of(tx, group) for group in groups]


class SetQuota(Request):
    group: Annotated[str, Meta(description="The name of the group.")]
    size: Annotated[int, Meta(description="The number of bytes that the group may store.")]


class LiftQuota(Request):
    group: Annotated[str, Meta(description="The name of the group.")]


@operation("admin", "PUT /quotas/{group:any}", effect="change")
def set_quota(context: RequestContext, request: SetQuota) -> Usage:
    """Set the limit on how much data a group may store."""
    if not 0 <= request.size <= _MAX_QUOTA:
        raise UsageError(f"a quota must be between 0 and {_MAX_QUOTA:,} bytes")
    return _set_quota(context, request.group, request.size)


@operation("admin", "DELETE /quotas/{group:any}", effect="change")
def lift_quota(context: RequestContext, request: LiftQuota) -> Usage:
    """Remove a group's quota, so that the group may store any amount of data."""
    return _set_quota(context, request.group, None)


def _set_quota(context: RequestContext, group: str, size: int | None) -> Usage:
    check_text("group", group)
    context.app.check_readable()
    with context.catalog.writing() as tx:
        catalog.quotas.set_quota(tx, group, size)
        context.audit(tx, "quota_set", group, "none" if size is None else f"{size:,} bytes")
        return catalog.quotas.usage_of(tx, group)


def audit_deletion(context: RequestContext, tx: "Transaction", event: str, deletion: Deletion) -> None:
    paths = f": {', '.join(map(show, deletion.paths[:_PATHS_IN_AUDIT_LINE]))}" if deletion.paths[1:] else ""
    detail = f"deletion {deletion.id}: {subject_of(deletion)}{paths}"
    context.audit(tx, event, audit_name(deletion.label, deletion.holding), detail)

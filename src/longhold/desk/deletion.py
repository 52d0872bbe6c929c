"""Delete and undelete, retain, and see quotas, for an account."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from longhold.catalog import deletions, quotas
from longhold.desk import holdings
from longhold.desk.visit import RequestContext, Submission
from longhold.errors import Forbidden, NotFound
from longhold.lifecycle import deletion, quota
from longhold.lifecycle.deletion import Target
from longhold.model import Deletion, Holding, Job, Usage
from longhold.nearline.removal import paths_to_delete


def target(
    context: RequestContext,
    holding: Holding,
    paths: Sequence[bytes] | None,
    version: int | None,
    aip: int | None,
) -> Target:
    context.who.require("delete")
    holdings.require_change(context, holding)
    return Target(
        () if paths is None else paths_to_delete(context.catalog, holding, paths, False), version, aip
    )


def preview(context: RequestContext, holding: Holding, what: Target) -> Deletion:
    with context.catalog.reading() as tx:
        return deletion.preview(
            tx, context.who.actor, holding, what, context.app.settings.deletion.grace_days
        )


def delete(context: RequestContext, holding: Holding, what: Target, mark: str | None) -> Deletion:
    days = context.app.settings.deletion.grace_days
    return context.record(lambda tx: deletion.delete(tx, context.who.actor, holding, what, days, mark))


def pending(context: RequestContext, after: int) -> Iterator[Deletion]:
    return deletion.pending(context.catalog, context.who.scope, after)


def get(context: RequestContext, deletion_id: int) -> Deletion:
    with context.catalog.reading() as tx:
        found = deletions.get(tx, deletion_id)
    if found and context.who.may_read(found):
        return found
    raise NotFound(f"there is no deletion {deletion_id}")


def undelete(context: RequestContext, deletion_id: int, label: str | None) -> Deletion:
    if not context.who.may_change(found := get(context, deletion_id)):
        raise Forbidden(f"only {found.owner} and the managers of the group '{found.group}' may undo this")
    return context.record(lambda tx: deletion.undelete(tx, context.who.actor, deletion_id, label))


def purge(context: RequestContext, how: Submission) -> Job:
    context.who.require("admin")
    context.app.check_has_content()
    return context.queue(how, "purge", {}, None)


def retain(context: RequestContext, holding: Holding, until: datetime) -> Holding:
    """For admins, as it cannot be undone."""
    context.who.require("admin")
    return context.record(lambda tx: deletion.retain(tx, context.who.actor, holding.id, until))


def set_legal_hold(context: RequestContext, holding: Holding, reason: str | None) -> Holding:
    context.who.require("admin")
    return context.record(lambda tx: deletion.set_legal_hold(tx, context.who.actor, holding.id, reason))


def usage(context: RequestContext) -> list[Usage]:
    with context.catalog.reading() as tx:
        groups = quotas.groups(tx) if context.who.is_admin else context.who.account.groups
        return [quotas.usage_of(tx, group) for group in groups]


def set_quota(context: RequestContext, group: str, size: int | None) -> Usage:
    context.who.require("admin")
    with context.catalog.writing() as tx:
        return quota.set_quota(tx, context.who.actor, group, size)

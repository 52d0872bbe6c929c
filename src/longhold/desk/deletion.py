"""Delete and undelete, retain, and see quotas, for an account."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from longhold.care import deletion, quota
from longhold.care.deletion import Target
from longhold.catalog import deletions, quotas
from longhold.desk import holdings
from longhold.desk.visit import Submission, Visit
from longhold.errors import Forbidden, NotFound
from longhold.model import Deletion, Holding, Job, Usage
from longhold.nearline.removal import paths_to_delete


def target(
    visit: Visit, holding: Holding, paths: Sequence[bytes] | None, version: int | None, aip: int | None
) -> Target:
    visit.who.require("delete")
    holdings.require_change(visit, holding)
    return Target(
        () if paths is None else paths_to_delete(visit.catalog, holding, paths, False), version, aip
    )


def preview(visit: Visit, holding: Holding, what: Target) -> Deletion:
    with visit.catalog.reading() as tx:
        return deletion.preview(tx, visit.who.actor, holding, what, visit.parts.settings.deletion.grace_days)


def delete(visit: Visit, holding: Holding, what: Target, mark: str | None) -> Deletion:
    days = visit.parts.settings.deletion.grace_days
    return visit.record(lambda tx: deletion.delete(tx, visit.who.actor, holding, what, days, mark))


def pending(visit: Visit, after: int) -> Iterator[Deletion]:
    return deletion.pending(visit.catalog, visit.who.scope, after)


def get(visit: Visit, deletion_id: int) -> Deletion:
    with visit.catalog.reading() as tx:
        found = deletions.get(tx, deletion_id)
    if found and visit.who.may_read(found):
        return found
    raise NotFound(f"there is no deletion {deletion_id}")


def undelete(visit: Visit, deletion_id: int, label: str | None) -> Deletion:
    if not visit.who.may_change(found := get(visit, deletion_id)):
        raise Forbidden(f"only {found.owner} and the managers of the group '{found.group}' may undo this")
    return visit.record(lambda tx: deletion.undelete(tx, visit.who.actor, deletion_id, label))


def purge(visit: Visit, how: Submission) -> Job:
    visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "purge", {}, None)


def retain(visit: Visit, holding: Holding, until: datetime) -> Holding:
    """For admins, as it cannot be undone."""
    visit.who.require("admin")
    return visit.record(lambda tx: deletion.retain(tx, visit.who.actor, holding.id, until))


def set_legal_hold(visit: Visit, holding: Holding, reason: str | None) -> Holding:
    visit.who.require("admin")
    return visit.record(lambda tx: deletion.set_legal_hold(tx, visit.who.actor, holding.id, reason))


def usage(visit: Visit) -> list[Usage]:
    with visit.catalog.reading() as tx:
        groups = quotas.groups(tx) if visit.who.is_admin else visit.who.account.groups
        return [quotas.usage_of(tx, group) for group in groups]


def set_quota(visit: Visit, group: str, size: int | None) -> Usage:
    visit.who.require("admin")
    with visit.catalog.writing() as tx:
        return quota.set_quota(tx, visit.who.actor, group, size)

"""Each group's usage, its quota, and the room that running jobs have claimed."""

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import claims, quotas, usage
from longhold.model import Usage

_GROW = Prepared(
    update(usage).where(usage.c.group_name == bindparam("of")).values(used=usage.c.used + bindparam("more"))
)
_QUOTA = Prepared(select(quotas.c.size).where(quotas.c.group_name == bindparam("of")))


def grow(tx: Connection, group: str, size: int) -> None:
    if size and not _GROW.run(tx, of=group, more=size):
        tx.execute(insert(usage), {"group_name": group, "used": size})


def quota_of(tx: Connection, group: str) -> int | None:
    size: int | None = _QUOTA.scalar(tx, of=group)
    return size


def set_quota(tx: Connection, group: str, size: int | None) -> None:
    tx.execute(delete(quotas).where(quotas.c.group_name == group))
    if size is not None:
        tx.execute(insert(quotas), {"group_name": group, "size": size})


def usage_of(tx: Connection, group: str) -> Usage:
    used = tx.scalar(select(usage.c.used).where(usage.c.group_name == group))
    claimed = tx.scalar(select(func.sum(claims.c.size)).where(claims.c.group_name == group))
    return Usage(group, used or 0, int(claimed or 0), quota_of(tx, group))


def groups(tx: Connection) -> list[str]:
    """Return the groups that have data or a quota."""
    storing = tx.scalars(select(usage.c.group_name).where(usage.c.used > 0))
    return sorted({*storing, *tx.scalars(select(quotas.c.group_name))})


def claim_of(tx: Connection, job_id: int) -> int:
    return tx.scalar(select(claims.c.size).where(claims.c.job_id == job_id)) or 0


def set_claim(tx: Connection, job_id: int, group: str, size: int) -> None:
    """Claim room in a group's quota. The claim is removed when the job ends."""
    tx.execute(delete(claims).where(claims.c.job_id == job_id))
    if size > 0:
        tx.execute(insert(claims), {"job_id": job_id, "group_name": group, "size": size})

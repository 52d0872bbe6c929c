"""Enforce each group's quota.

A job claims space before it writes, so two jobs never count on the same space.
"""

from rich.filesize import decimal

from longhold.catalog import Transaction, quotas
from longhold.errors import OverQuota
from longhold.model import Usage


def claim(tx: Transaction, job_id: int, group: str, size: int) -> None:
    """Replace the job's claim by one of `size` bytes, or raise if the group has no room for it."""
    if quotas.quota_of(tx, group) is not None:
        quotas.set_claim(tx, job_id, group, 0)
        require_room(quotas.usage_of(tx, group), size)
        quotas.set_claim(tx, job_id, group, size)


def spend(tx: Transaction, job_id: int, group: str, size: int) -> None:
    """Take `size` bytes from the job's claim, just before they are committed.

    The claim is raised first if files have grown since it was made.
    """
    if quotas.quota_of(tx, group) is not None:
        if size > (claimed := quotas.claim_of(tx, job_id)):
            claim(tx, job_id, group, size)
        quotas.set_claim(tx, job_id, group, claimed - size)


def require_room(usage: Usage, size: int) -> None:
    if size and usage.quota is not None and size > (room := usage.quota - usage.used - usage.claimed):
        claimed = (
            f", and running jobs have reserved another {decimal(usage.claimed)}" if usage.claimed else ""
        )
        raise OverQuota(
            f"storing {decimal(size)} would exceed the quota of the group '{usage.group}' by "
            f"{decimal(size - room)}. The group uses {decimal(usage.used)} of its quota of "
            f"{decimal(usage.quota)}{claimed}",
            "Ask an admin for a larger quota, or delete data. Deleted data counts towards the quota until "
            "it is purged.",
        )

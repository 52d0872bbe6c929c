"""A worker reads and writes files with its own rights, so it must not lend those to another user."""

import os

from msgspec import Struct

from longhold.errors import LongholdError
from longhold.jobs.lease import Lease


class _Requester(Struct):
    uid: int


def check_requester(lease: Lease) -> None:
    if lease.task.role and (uid := lease.request(_Requester).uid) not in (0, os.geteuid()):
        raise LongholdError(
            f"it was queued by uid {uid}, and its worker runs as uid {os.geteuid()}",
            "Workers act only for their own user and for root: run it without --queue, or as that user.",
        )

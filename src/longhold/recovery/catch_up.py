"""Bring a catalog up to date by itself, when its home was restored from an older backup."""

import logging
from collections.abc import Callable
from contextlib import suppress

from longhold.errors import LongholdError
from longhold.jobs.queue import JobQueue
from longhold.journal import identity
from longhold.journal.divergence import StoreAhead
from longhold.journal.records import store_new_records
from longhold.recovery.rebuild import rebuild
from longhold.repository import Repository

log = logging.getLogger(__name__)


def check_or_catch_up(repo: Repository, queue: JobQueue, check: Callable[[], None]) -> None:
    """Run a check of the stores. If it finds a store ahead of the catalog, try to catch up with that."""
    try:
        check()
    except StoreAhead:
        if not _catch_up(repo, queue):
            raise
        check()


def _catch_up(repo: Repository, queue: JobQueue) -> bool:
    """Rebuild the catalog if that is safe without an operator, and return whether it was rebuilt.

    It is not safe if the rebuild would recall tapes, merge two histories or lose anything. Nor is it safe if
    the first store is ahead too, because a second catalog may be writing to that store.
    """
    if repo.has_tape:
        return False
    try:
        identity.check(repo, repo.primary)
        queue.notice_interrupted()
        rebuild(repo, force=False, progress=None, is_automatic=True)
    except LongholdError as error:
        log.debug("cannot catch up with the stores: %s", error)
        return False
    with suppress(LongholdError):
        store_new_records(repo, repo.primary)
    log.warning(
        "The catalog was older than one of the stores, which can happen after it is restored from a "
        "backup. longhold has brought the catalog up to date. Run `longhold migrate` to copy the newer "
        "files to every store."
    )
    return True

"""Bring a catalog up to date by itself, when its home was restored from an older backup."""

import logging
from collections.abc import Callable
from contextlib import suppress

from longhold.care import identity
from longhold.care.divergence import StoreAhead
from longhold.care.journal import store_owed
from longhold.care.rebuild import rebuild
from longhold.care.vault import Vault
from longhold.errors import LongholdError
from longhold.jobs.queue import JobQueue

log = logging.getLogger(__name__)


def check_or_catch_up(vault: Vault, queue: JobQueue, check: Callable[[], None]) -> None:
    """Run a check of the stores. If it finds a store ahead of the catalog, try to catch up with that."""
    try:
        check()
    except StoreAhead:
        if not _catch_up(vault, queue):
            raise
        check()


def _catch_up(vault: Vault, queue: JobQueue) -> bool:
    """Rebuild the catalog if that is safe without an operator, and return whether it was rebuilt.

    It is not safe if the rebuild would recall tapes, merge two histories or lose anything. Nor is it safe if
    the first store is ahead too, because a second catalog may be writing to that store.
    """
    if vault.has_tape:
        return False
    try:
        identity.check(vault, vault.primary)
        queue.notice_interrupted()
        rebuild(vault, force=False, progress=None, is_automatic=True)
    except LongholdError as error:
        log.debug("cannot catch up with the stores: %s", error)
        return False
    with suppress(LongholdError):
        store_owed(vault, vault.primary)
    log.warning(
        "The catalog was older than a store, as after a restore from a backup, and has been brought up to "
        "date. Run `longhold migrate` to give every store the newer files."
    )
    return True

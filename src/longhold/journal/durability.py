"""Write the records of a committed change to a store, and report accurately whether that has worked.

A change takes effect when the catalog commits it. It is durable once any store has its record.
"""

from collections.abc import Callable
from typing import TypeVar

from longhold.catalog import Transaction, journal
from longhold.errors import (
    CatalogMismatch,
    CatalogUnavailable,
    LongholdError,
    OutcomeUnknown,
    RecordNotStored,
    with_code,
)
from longhold.journal.records import store_in_other_stores, store_new_records
from longhold.model import Finding
from longhold.repository import Repository

T = TypeVar("T")


def record(repo: Repository, change: Callable[[Transaction], T]) -> T:
    """Commit a change that is made outside a job, store its records, and return what `change` returns.

    Any error other than `RecordNotStored` and `OutcomeUnknown` means that nothing was changed.
    """
    result, number = _commit(repo, change)
    try:
        if not _store(repo, number):
            store_in_other_stores(repo)
    except LongholdError as cause:
        raise RecordNotStored(RecordNotStored.describe(str(cause)), result) from cause
    return result


def store_records(repo: Repository) -> list[Finding]:
    """Store the records at the end of a job. Return a note if the first store does not have them yet.

    If no store has them, the error has the code of its cause, so that a temporary fault is retried.
    """
    with repo.catalog.reading() as tx:
        number = journal.last_number(tx)
    try:
        fault = _store(repo, number)
    except LongholdError as cause:
        raise with_code(cause.code, RecordNotStored.describe(str(cause))) from cause
    if not fault:
        return []
    name = repo.primary.name
    reason = (
        f"the change records of this job are saved in another store, but the store '{name}' does not have "
        "them yet"
    )
    if name in repo.policy.wait_for:
        raise with_code(fault.code, f"the change has taken effect, and {reason}: {fault}") from fault
    return [
        Finding(
            "note",
            "records-owed",
            None,
            f"{reason} ({str(fault).rstrip('.')}). When that store works again, update the copies "
            "(`longhold migrate`)",
        )
    ]


def _commit(repo: Repository, change: Callable[[Transaction], T]) -> tuple[T, int]:
    """Return the result of `change` and the number of the newest record."""
    newest: dict[int, bytes] | None = None
    try:
        with repo.catalog.writing(patient=True) as tx:
            result, number = change(tx), journal.last_number(tx)
            newest = journal.bodies(tx, [number])
    except CatalogUnavailable as outage:
        if newest is None:
            raise
        # The database may have committed, and only its answer was lost.
        try:
            with repo.catalog.reading() as tx:
                is_committed = journal.bodies(tx, newest) == newest
        except LongholdError:
            raise OutcomeUnknown.after(outage) from outage
        if not is_committed:
            raise
    return result, number


def _store(repo: Repository, number: int) -> LongholdError | None:
    """Store the records up to `number`. If the first store fails, return its error, or raise it if all do."""
    try:
        store_new_records(repo, repo.primary)
    except CatalogMismatch:
        raise  # Another catalog writes to the first store. The other stores must not get a second history.
    except LongholdError as fault:
        store_in_other_stores(repo)
        with repo.catalog.reading() as tx:
            if all((journal.stored_up_to(tx, name) or 0) < number for name in repo.policy.stores):
                raise
        return fault
    return None

"""The job behind a ticket."""

from contextlib import ExitStack, suppress
from datetime import timedelta

from longhold.catalog import tickets
from longhold.catalog.tickets import TicketProgress
from longhold.config.volumes import is_full
from longhold.deposit import inventory, recovery
from longhold.deposit.clamd import ScannerDown
from longhold.deposit.context import DepositContext
from longhold.deposit.formats import Identifier
from longhold.deposit.loading import Loading
from longhold.deposit.outage import failing_fast
from longhold.deposit.scan import scanner_of
from longhold.deposit.workarea import NoRoom
from longhold.errors import Damaged, DiskFull, LongholdError, TryAgain
from longhold.fs.reading import reason
from longhold.jobs.lease import Lease, Wait
from longhold.journal import durability, identity, records
from longhold.model import Tally
from longhold.tiering.replication import await_copies
from longhold.util.clock import now
from longhold.util.names import show

_HOLDS_FOR_ROOM = 60
_TRIES_FOR_ROOM = 100


class Ingest:
    def __init__(self, door: DepositContext) -> None:
        self._door = door
        self._catalog = door.repo.catalog
        self._identifier = Identifier()

    def close(self) -> None:
        self._identifier.close()

    def plan(self, lease: Lease) -> None:
        """All the steps up to the commit. One task, since they share a work folder."""
        door = self._door
        with self._catalog.reading() as tx:
            notes = tickets.notes_of(tx, lease.job_id)
        is_waiting = notes.room_until and not door.queue.has_passed(notes.room_until)
        with suppress(OSError):  # The next step reports a work area that cannot be used.
            if is_waiting and notes.room_needed > door.work.free_space():
                raise self._waiting_for_room(notes.room_needed)
        try:
            if scanner := scanner_of(door.settings.scan):
                scanner.version()
        except ScannerDown as outage:
            raise self._hold(f"the virus scanner: {outage}") from outage
        try:
            with door.work_folder(lease) as folder, ExitStack() as closer:
                Loading(door, lease, folder, closer, self._identifier).run()
        except ScannerDown as outage:
            # This package may be what stops the scanner, so these tries are counted.
            raise TryAgain(f"the virus scanner failed on this package: {outage}") from outage
        except NoRoom as shortage:
            raise self._hold_for_room(lease, shortage.needed) from shortage
        except (OSError, inventory.CannotWrite) as error:
            if isinstance(error, OSError) and not is_full(error):
                place = f"{show(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
                raise LongholdError(f"{place}{reason(error)}") from error
            if isinstance(error, inventory.CannotWrite) and not inventory.is_full(error):
                raise TryAgain(f"the work area cannot be used: {error}") from error
            # All that is free again, now that this ticket's folder is gone, was not enough.
            raise self._hold_for_room(lease, door.work.free_space() + 1) from error

    def finish(self, lease: Lease) -> None:
        """Past the commit point a queued ticket waits for its stores, however long that takes.

        A command whose records no store takes does not wait. It ends, and says what has taken effect.
        """
        if lease.task.kind != "deposit":
            return
        repo, notes = self._door.repo, []
        if lease.task.role:
            try:
                with failing_fast(self._door, lease):
                    identity.check(repo, repo.primary)
                    records.store_owed(repo, repo.primary)
            except LongholdError as error:
                raise self._hold(f"the store to take the records: {error}") from error
        else:
            notes = durability.store_records(repo)
        try:
            with failing_fast(self._door, lease):
                await_copies(repo, lease)
            lease.complete(Tally(), notes)
        except Damaged as error:  # Waiting would not help.
            raise Damaged(
                f"the package is stored, but its further copies cannot be made: {error}",
                "Run `longhold verify --repair`, and then retry this ticket.",
            ) from error
        except LongholdError as error:
            raise self._hold(f"its further copies: {error}") from error

    def recover(self, lease: Lease) -> None:
        recovery.roll_back(self._door, lease)

    def _hold_for_room(self, lease: Lease, needed: int) -> Wait | DiskFull:
        with suppress(LongholdError), lease.transaction() as tx:
            notes: TicketProgress = tickets.notes_of(tx, lease.job_id)
            patience = timedelta(seconds=_HOLDS_FOR_ROOM * self._door.settings.deposit.hold_seconds)
            notes.room_needed, notes.room_until = needed, now() + patience
            notes.room_failures += 1
            tickets.change(tx, lease.job_id, notes)
            if notes.room_failures % _TRIES_FOR_ROOM == 0:
                return DiskFull(
                    f"gave up after {_TRIES_FOR_ROOM} tries: the work area {show(str(self._door.work.root))} "
                    f"has no room for this package, which needs {needed:,} bytes or more",
                    "Make room, or set deposit.work to a larger volume. Then retry this ticket.",
                )
        return self._waiting_for_room(needed)

    def _waiting_for_room(self, needed: int) -> Wait:
        work = show(str(self._door.work.root))
        return self._hold(f"room in the work area {work}: it needs {needed:,} bytes or more")

    def _hold(self, what: str) -> Wait:
        return Wait(what, self._door.settings.deposit.hold_seconds)

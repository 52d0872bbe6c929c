"""The job that processes a ticket."""

from contextlib import ExitStack, suppress
from datetime import timedelta

from longhold.catalog import tickets
from longhold.catalog.tickets import TicketProgress
from longhold.config.volumes import is_full
from longhold.deposit import inventory, recovery
from longhold.deposit.context import DepositContext
from longhold.deposit.formats import FormatIdentifier
from longhold.deposit.loading import PackageLoader
from longhold.deposit.outage import pausing_on_outage
from longhold.deposit.scan import ScannerDown, scanner_of
from longhold.deposit.workarea import NoRoom
from longhold.errors import Damaged, DiskFull, LongholdError, TryAgain
from longhold.fs.reading import reason
from longhold.jobs.lease import Lease, Wait
from longhold.journal import durability, identity, records
from longhold.model import Tally
from longhold.tiering.replication import await_copies
from longhold.util.clock import now
from longhold.util.names import show

_WAITS_FOR_ROOM = 60
_TRIES_FOR_ROOM = 100


class Ingest:
    def __init__(self, context: DepositContext) -> None:
        self._context = context
        self._catalog = context.repo.catalog
        self._format_identifier = FormatIdentifier()

    def close(self) -> None:
        self._format_identifier.close()

    def plan(self, lease: Lease) -> None:
        """Run all steps up to the commit. They are one task, because they share a work folder."""
        context = self._context
        with self._catalog.reading() as tx:
            notes = tickets.notes_of(tx, lease.job_id)
        is_waiting = notes.room_until and not context.queue.has_passed(notes.room_until)
        with suppress(OSError):  # The next step reports a work area that cannot be used.
            if is_waiting and notes.room_needed > context.work.free_space():
                raise self._room_needed(notes.room_needed)
        try:
            if scanner := scanner_of(context.settings.scan):
                scanner.version()
        except ScannerDown as outage:
            raise self._wait(f"the virus scanner to become available: {outage}") from outage
        try:
            with context.work_folder(lease) as folder, ExitStack() as closer:
                PackageLoader(context, lease, folder, closer, self._format_identifier).run()
        except ScannerDown as outage:
            # This package may be what crashes the scanner, so these tries are counted.
            raise TryAgain(
                f"the virus scanner failed while it was scanning this package: {outage}"
            ) from outage
        except NoRoom as shortage:
            raise self._wait_for_room(lease, shortage.needed) from shortage
        except (OSError, inventory.CannotWrite) as error:
            if isinstance(error, OSError) and not is_full(error):
                place = f"{show(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
                raise LongholdError(f"the package could not be processed: {place}{reason(error)}") from error
            if isinstance(error, inventory.CannotWrite) and not inventory.is_full(error):
                raise TryAgain(
                    f"the work area (deposit.work), where packages are unpacked, cannot be used: {error}"
                ) from error
            # The ticket's folder is removed by now, so the package needs more than all the free space.
            raise self._wait_for_room(lease, context.work.free_space() + 1) from error

    def finish(self, lease: Lease) -> None:
        """Store the records and wait for the further copies.

        After the commit, a queued ticket waits for its stores for as long as it takes. A command does not
        wait if no store accepts its records. It ends, and reports what has taken effect.
        """
        if lease.task.kind != "deposit":
            return
        repo, notes = self._context.repo, []
        if lease.task.role:
            try:
                with pausing_on_outage(self._context, lease):
                    if not records.store_new_records(repo, repo.primary):
                        identity.check(repo, repo.primary)
            except LongholdError as error:
                raise self._wait(f"the store to accept the package's change records: {error}") from error
        else:
            notes = durability.store_records(repo)
        try:
            with pausing_on_outage(self._context, lease):
                await_copies(repo, lease)
            lease.complete(Tally(), notes)
        except Damaged as error:  # Waiting would not help.
            raise Damaged(
                f"the package is stored, but it cannot be copied to the other stores: {error}",
                "Repair the damage (`longhold verify --repair`), and then retry this job.",
            ) from error
        except LongholdError as error:
            raise self._wait(f"the package to be copied to the other stores: {error}") from error

    def recover(self, lease: Lease) -> None:
        recovery.roll_back(self._context, lease)

    def _wait_for_room(self, lease: Lease, needed: int) -> Wait | DiskFull:
        with suppress(LongholdError), lease.transaction() as tx:
            notes: TicketProgress = tickets.notes_of(tx, lease.job_id)
            patience = timedelta(seconds=_WAITS_FOR_ROOM * self._context.settings.deposit.hold_seconds)
            notes.room_needed, notes.room_until = needed, now() + patience
            notes.room_failures += 1
            tickets.change(tx, lease.job_id, notes)
            if notes.room_failures % _TRIES_FOR_ROOM == 0:
                work = show(str(self._context.work.root))
                return DiskFull(
                    f"the work area {work} still does not have enough free space after {_TRIES_FOR_ROOM} "
                    f"attempts. The package needs at least {needed:,} bytes there",
                    "Free some space, or change the setting deposit.work to a folder on a larger disk. "
                    "Then retry this job.",
                )
        return self._room_needed(needed)

    def _room_needed(self, needed: int) -> Wait:
        work = show(str(self._context.work.root))
        return self._wait(f"free space in the work area {work}: the package needs at least {needed:,} bytes")

    def _wait(self, what: str) -> Wait:
        return Wait(what, self._context.settings.deposit.hold_seconds)

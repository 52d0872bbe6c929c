"""A put or get that this process carries out, as a job on the server."""

import hashlib
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from longhold.client.base import ServerArchive
from longhold.client.connection import Connection, rest, retry_delays
from longhold.errors import (
    BadPack,
    BeingRecalled,
    Interrupted,
    LongholdError,
    Paused,
    TransferEnded,
    TryAgain,
    Unreachable,
)
from longhold.model import Finding, Job, Progress, Tally
from longhold.nearline import messages
from longhold.util.iterate import batched

_TICK_SECONDS, _PULSE_SECONDS = 0.1, 2
_PAUSE_POLL_SECONDS = 1


class Transfer:
    """One run of the job. Its `tally` goes to the server with each sign of life."""

    def __init__(self, connection: Connection, opened: messages.Opened) -> None:
        self.job_id = opened.job
        self.warnings = opened.warnings
        self.tally = Tally()
        self.is_planning = True
        self.waiting_for: str | None = None
        self.is_ending = False
        self.stored = 0  # Entries, that a put has had confirmed.
        self._connection = connection
        self._run = {messages.RUN_HEADER: opened.run}
        self._pulse_seconds = min(opened.lease_seconds / 4, _PULSE_SECONDS)
        self._files = self._size = 0
        self._fault: LongholdError | None = None
        self._reporting = threading.Lock()

    @property
    def reached(self) -> int:
        """It grows from run to run for as long as they get anywhere."""
        return self.stored + self.tally.files + self.tally.unchanged

    def wait(self, event: threading.Event) -> None:
        while not event.wait(_TICK_SECONDS):
            self.advance()

    def advance(self, files: int = 0, size: int = 0) -> None:
        if self._fault:
            raise self._fault
        self._files += files
        self._size += size

    def call(self, what: str, message: object, kind: Any = None) -> Any:
        return self._connection.call(f"/transfers/{self.job_id}/{what}", message, kind, headers=self._run)

    def send_pack(self, chunks: Iterable[bytes], size: int, entries: int) -> None:
        path, query = f"/transfers/{self.job_id}/packs", {"size": size, "entries": entries}
        self._connection.send("POST", path, query, body=chunks, headers=self._run, is_patient=True)

    def report(self, findings: Iterable[Finding] = (), claim: int | None = None) -> None:
        with self._reporting:  # Or an older tally might arrive last.
            for some in list(batched(findings, messages.PAGE)) or [[]]:
                self.call("reports", messages.Report(self.tally, some, claim))

    def stop(self, fault: LongholdError) -> None:
        """Whoever advances next gets it."""
        self._fault = self._fault or fault

    @contextmanager
    def alive(self, job: Job, progress: Progress | None) -> Iterator[None]:
        done = threading.Event()

        def pulse() -> None:
            while not done.wait(self._pulse_seconds):
                try:
                    self.report()
                except TransferEnded as ended:
                    self.stop(ended)
                except LongholdError:
                    continue  # The work meets the same fault.

        def show_progress(progress: Progress) -> None:
            while not done.wait(_TICK_SECONDS):
                tally = replace(self.tally, files=self._files, size=self._size)
                progress(replace(job, tally=tally, planning=self.is_planning, waiting_for=self.waiting_for))

        threading.Thread(target=pulse, name="longhold-pulse", daemon=True).start()
        shower = threading.Thread(target=show_progress, args=(progress,), daemon=True)
        if progress:
            shower.start()
        try:
            yield
        finally:
            done.set()
            if progress:
                shower.join()


def key_of(*facts: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode((socket.gethostname(), *facts))).digest()


def carry_out(
    archive: ServerArchive,
    connection: Connection,
    opening: messages.PutOpening | messages.GetOpening,
    work: Callable[[Transfer], int],
    progress: Progress | None,
) -> int:
    """`work` returns the packs that it has stored. After a break it runs again, and finds what is left to do.

    Returns the job's id. The job has ended, or is in the hands of the server.
    """
    transfer = Transfer(connection, connection.ask("/transfers", opening, messages.Opened))
    delays, furthest = retry_delays(), 0
    try:
        while True:
            try:
                _run(archive, transfer, work, progress)
                return transfer.job_id
            except Paused:
                _await_resume(archive, transfer, progress)
            except (TryAgain, BadPack, TransferEnded) as error:
                state = archive.job(transfer.job_id).state
                if transfer.is_ending and isinstance(error, TryAgain) and state in ("done", "partial"):
                    return transfer.job_id  # Only the answer was lost.
                if isinstance(error, TransferEnded) and state != "interrupted":
                    raise
                if isinstance(error, BeingRecalled):
                    archive.follow(error.job_id, progress=progress)
                if transfer.reached > furthest:
                    delays, furthest = retry_delays(), transfer.reached
                rest(delays, error)
            again = replace(opening, resumes=transfer.job_id)
            transfer = Transfer(connection, connection.ask("/transfers", again, messages.Opened))
    except KeyboardInterrupt:
        with suppress(LongholdError):
            transfer.call("end", messages.EndRequest(is_stopped=True))
        raise Interrupted(transfer.job_id, "To go on, run the same command again.") from None
    except LongholdError as error:
        return _give_up(archive, transfer, error)


def _run(
    archive: ServerArchive, transfer: Transfer, work: Callable[[Transfer], int], progress: Progress | None
) -> None:
    with transfer.alive(archive.job(transfer.job_id), progress):
        packs = work(transfer)
        transfer.report()
    transfer.is_ending = True
    transfer.call("end", messages.EndRequest(packs))


def _await_resume(archive: ServerArchive, transfer: Transfer, progress: Progress | None) -> None:
    """A pause is waited for without limit, and does not count as a failed try."""
    transfer.waiting_for = "the server's operator to end a pause"
    with transfer.alive(archive.job(transfer.job_id), progress):
        time.sleep(_PAUSE_POLL_SECONDS)
        while archive.obstacles(transfer.job_id):
            time.sleep(_PAUSE_POLL_SECONDS)


def _give_up(archive: ServerArchive, transfer: Transfer, error: LongholdError) -> int:
    """Raises unless the job tells of the fault. If another run has taken it over, its outcome is not ours."""
    try:
        with suppress(TransferEnded):
            transfer.call("end", messages.EndRequest(error=(error.code, str(error))))
    except TryAgain:
        hint = "What was done so far is kept: run the same command again to go on."
        raise Unreachable(f"job {transfer.job_id} is cut off: {error}", hint) from None
    if archive.job(transfer.job_id).state not in ("failed", "cancelled"):
        raise error
    return transfer.job_id

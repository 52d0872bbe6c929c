"""Run a put or get in this process, while the server tracks it as a job."""

import hashlib
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from longhold.archive.base import BaseArchive
from longhold.client.connection import Connection, retry_delays, wait_before_retry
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

_TICK_SECONDS, _HEARTBEAT_SECONDS = 0.1, 2
_PAUSE_POLL_SECONDS = 1


class Transfer:
    """One attempt at the job. Each heartbeat sends its `tally` to the server."""

    def __init__(self, connection: Connection, opened: messages.Opened) -> None:
        self.job_id = opened.job
        self.warnings = opened.warnings
        self.tally = Tally()
        self.is_planning = True
        self.waiting_for: str | None = None
        self.is_ending = False
        self.stored = 0  # The entries of a put that the server has confirmed.
        self._connection = connection
        self._headers = {messages.RUN_HEADER: opened.run}
        self._heartbeat_seconds = min(opened.lease_seconds / 4, _HEARTBEAT_SECONDS)
        self._files = self._size = 0
        self._error: LongholdError | None = None
        self._report_lock = threading.Lock()

    @property
    def progress_mark(self) -> int:
        """Return a number that grows from attempt to attempt as long as the attempts make progress."""
        return self.stored + self.tally.files + self.tally.unchanged

    def wait(self, event: threading.Event) -> None:
        while not event.wait(_TICK_SECONDS):
            self.advance()

    def advance(self, files: int = 0, size: int = 0) -> None:
        if self._error:
            raise self._error
        self._files += files
        self._size += size

    def call(self, what: str, message: object, kind: Any = None) -> Any:
        return self._connection.call(f"/transfers/{self.job_id}/{what}", message, kind, headers=self._headers)

    def confirm_content(self, digests: Iterable[bytes]) -> set[bytes]:
        """Return the digests of the content that the server has just read back."""
        path, confirmed = f"/transfers/{self.job_id}/confirmations", set()
        for batch in batched(digests, messages.PAGE):
            request = messages.ContentRequest(digests=batch)
            confirmed.update(
                self._connection.call(path, request, list[bytes], headers=self._headers, is_slow=True)
            )
        return confirmed

    def send_pack(self, chunks: Iterable[bytes], size: int, entries: int, expected: int = 0) -> None:
        path, query = (
            f"/transfers/{self.job_id}/packs",
            {"size": size, "entries": entries, "expected": expected},
        )
        self._connection.send("POST", path, query, body=chunks, headers=self._headers, is_slow=True)

    def report(self, findings: Iterable[Finding] = (), claim: int | None = None) -> None:
        with self._report_lock:  # Without the lock, an older tally might arrive last.
            for page in list(batched(findings, messages.PAGE)) or [[]]:
                self.call("reports", messages.Report(self.tally, page, claim))

    def stop(self, error: LongholdError) -> None:
        """Make the next call of `advance` raise the error, in whichever thread it is made."""
        self._error = self._error or error

    @contextmanager
    def keep_alive(self, job: Job, progress: Progress | None) -> Iterator[None]:
        """Send heartbeats and show progress in background threads."""
        done = threading.Event()

        def send_heartbeats() -> None:
            while not done.wait(self._heartbeat_seconds):
                try:
                    self.report()
                except TransferEnded as ended:
                    self.stop(ended)
                except LongholdError:
                    continue  # The main thread will meet the same error and handle it.

        def show_progress(progress: Progress) -> None:
            while not done.wait(_TICK_SECONDS):
                tally = replace(self.tally, files=self._files, size=self._size)
                progress(replace(job, tally=tally, planning=self.is_planning, waiting_for=self.waiting_for))

        threading.Thread(target=send_heartbeats, name="longhold-pulse", daemon=True).start()
        progress_thread = threading.Thread(target=show_progress, args=(progress,), daemon=True)
        if progress:
            progress_thread.start()
        try:
            yield
        finally:
            done.set()
            if progress:
                progress_thread.join()


def transfer_key(*arguments: object) -> bytes:
    """Return the key by which the server recognises the same command from the same machine."""
    return hashlib.sha256(msgspec.msgpack.encode((socket.gethostname(), *arguments))).digest()


def run_transfer(
    archive: BaseArchive,
    connection: Connection,
    opening: messages.PutOpening | messages.GetOpening,
    work: Callable[[Transfer], int],
    progress: Progress | None,
) -> int:
    """Run `work` as a job, and return the job's id once the job has ended or the server has taken over.

    `work` returns how many packs it has stored. After an interruption it is called again, and must find
    out what is left to do.
    """
    transfer = Transfer(connection, connection.call_with_retries("/transfers", opening, messages.Opened))
    delays, furthest = retry_delays(), 0
    try:
        while True:
            try:
                _attempt(archive, transfer, work, progress)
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
                if transfer.progress_mark > furthest:
                    delays, furthest = retry_delays(), transfer.progress_mark
                wait_before_retry(delays, error)
            reopening = replace(opening, resumes=transfer.job_id)
            transfer = Transfer(
                connection, connection.call_with_retries("/transfers", reopening, messages.Opened)
            )
    except KeyboardInterrupt:
        with suppress(LongholdError):
            transfer.call("end", messages.EndRequest(is_stopped=True))
        raise Interrupted(transfer.job_id, "To continue, run the same command again.") from None
    except LongholdError as error:
        return _give_up(archive, transfer, error)


def _attempt(
    archive: BaseArchive, transfer: Transfer, work: Callable[[Transfer], int], progress: Progress | None
) -> None:
    with transfer.keep_alive(archive.job(transfer.job_id), progress):
        packs = work(transfer)
        transfer.report()
    transfer.is_ending = True
    transfer.call("end", messages.EndRequest(packs))


def _await_resume(archive: BaseArchive, transfer: Transfer, progress: Progress | None) -> None:
    """Wait for a pause to end. There is no time limit, and a pause does not count as a failed attempt."""
    transfer.waiting_for = "the server's operator to end a pause"
    with transfer.keep_alive(archive.job(transfer.job_id), progress):
        time.sleep(_PAUSE_POLL_SECONDS)
        while archive.obstacles(transfer.job_id):
            time.sleep(_PAUSE_POLL_SECONDS)


def _give_up(archive: BaseArchive, transfer: Transfer, error: LongholdError) -> int:
    """End the job with the error. Return the job's id if the job has failed or was cancelled, or else raise.

    Another attempt may have taken the job over, and its outcome must not be reported as ours.
    """
    try:
        with suppress(TransferEnded):
            transfer.call("end", messages.EndRequest(error=(error.code, str(error))))
    except TryAgain:
        hint = "The work done so far is kept. Run the same command again to continue."
        raise Unreachable(
            f"job {transfer.job_id} has lost its connection to the server: {error}", hint
        ) from None
    if archive.job(transfer.job_id).state not in ("failed", "cancelled"):
        raise error
    return transfer.job_id

"""Look at jobs, and steer them."""

import time
from collections.abc import Iterator
from itertools import chain, repeat

import msgspec

from longhold.archive.base import Base
from longhold.catalog import jobs
from longhold.deposit.outage import retry_failed
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.deposit.tickets import check_is_last
from longhold.errors import UsageError
from longhold.jobs.queue import refuse_if_by_client
from longhold.jobs.worker_pool import until_ended
from longhold.model import ACTIVE_STATES, TICKET_KINDS, Finding, Job, Progress, Step, succeeded
from longhold.monitoring import blockers
from longhold.notifications import outbox

_FOLLOW_SECONDS = 0.2


class JobCalls(Base):
    def jobs(self) -> Iterator[Job]:
        """Newest first."""
        self._queue.notice_interrupted()
        return self._queue.newest_first()

    def job(self, job_id: int) -> Job:
        self._queue.notice_interrupted()
        return self._queue.get(job_id)

    def steps(self, job_id: int) -> list[Step]:
        return self._queue.steps(job_id)

    def findings(self, job_id: int) -> Iterator[Finding]:
        return self._queue.findings(job_id)

    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        """Wait for a job that others run. Ctrl-C ends the wait, and not the job."""
        rests = chain([0.02] * 10, repeat(_FOLLOW_SECONDS))

        def look() -> Job:
            if (job := self.job(job_id)).state in ACTIVE_STATES:
                if progress:
                    progress(job)
                time.sleep(next(rests))
            return job

        return succeeded(until_ended(look))

    def missing_roles(self, job_id: int) -> list[str]:
        """The roles that the job waits for, and that no living worker has."""
        return blockers.missing_roles(self._app.monitor, job_id)

    def obstacles(self, job_id: int) -> list[str]:
        """The pauses and missing roles that hold the job up, each as a sentence."""
        return list(blockers.blockers_of(self._app.monitor, self._queue.get(job_id)))

    def notify(self, job_id: int, address: str) -> None:
        """Have a mail sent when the job ends, or at once if it has."""
        outbox.follow(self._catalog, self.settings, self._queue.get(job_id).id, address)

    def retry_outage(self) -> list[int]:
        """Queue all the tickets again that an outage has failed. Returns their numbers."""
        self._check_broker(True)
        return retry_failed(self._app.door, self._actor)

    def retry(self, job_id: int, *, queue: bool = False, progress: Progress | None = None) -> Job:
        """Run a job again that did not end as "done". What it had finished is not done twice."""
        refuse_if_by_client(job := self.job(job_id))
        kind = job.kind
        if kind in TICKET_KINDS:
            check_is_last(self._catalog, job_id)
        if queue and not self._may_be_queued(job_id, kind):
            raise UsageError(f"job {job_id} is not one that workers run", "Retry it without --queue.")
        self._app.check_current()
        self._app.recover()
        self._check_broker(queue)
        self._queue.requeue(job_id, queue, self._actor)
        return self._start(job_id, queue, progress)

    def cancel(self, job_id: int) -> Job:
        """Stop a job, in whichever process it runs. What it has stored or restored stays."""
        self._queue.cancel(job_id, self._actor)
        self._app.recover()
        clean_up_ended(self._app.door, job_id)
        return self._queue.get(job_id)

    def _may_be_queued(self, job_id: int, kind: str) -> bool:
        """A package or DIP at a path of the user's choice needs the user's own rights."""
        if kind in ("put", "get") or self._queue.get(job_id).origin:
            return True
        with self._catalog.reading() as tx:
            request = msgspec.msgpack.decode(jobs.request_of(tx, job_id))
        if kind == "retrieve":
            return not request["target"].startswith(b"/")
        return kind == "deposit" and request["upload"] is not None

"""Leases for jobs that a remote client carries out.

The client holds the job's `plan` task as a worker would. Each request proves this with the task's token.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from longhold.catalog import Transaction, jobs, tasks
from longhold.jobs.lease import Lease, LeaseLost, LeaseRenewer
from longhold.jobs.pauses import refuse_if_paused
from longhold.jobs.queue import JobQueue, encode_request
from longhold.model import BY_CLIENT, RESUMABLE_STATES
from longhold.util.clock import now


class ClientLeases:
    def __init__(self, queue: JobQueue) -> None:
        self.lease_seconds = queue.settings.jobs.lease_seconds
        self._queue = queue
        self._catalog = queue.catalog

    def open(
        self, tx: Transaction, kind: str, owner: str, label: str, request: object, address: str
    ) -> Lease:
        """Start a job for a client, or resume the job that has the same request.

        The job is resumed even if it still seems to be running, because the earlier client may have died.
        """
        body, fingerprint = encode_request(kind, owner, request)
        earlier = jobs.newest_like(tx, fingerprint)
        if earlier and (earlier.state in RESUMABLE_STATES or tasks.has_step(tx, earlier.id, "plan")):
            job_id, step = earlier.id, "resumed"
            tasks.remove_all(tx, job_id)
            jobs.clear_results(tx, job_id)
        else:
            job_id, step = jobs.add(tx, kind, owner, label, body, fingerprint), "queued"
        runner = f"{address}:client:-:0"  # The same form as `Presence.name`.
        jobs.change(tx, job_id, state="running", runner=runner, origin=BY_CLIENT)
        jobs.add_step(tx, job_id, step)
        return self._claim(tx, job_id, "plan", runner)

    def lease(self, job_id: int, token: str) -> Lease:
        """Return the client's lease on the job, or raise `LeaseLost` if the token is no longer valid."""
        with self._catalog.reading() as tx:
            for task in tasks.claimed(tx, job_id):
                if (task.step, task.token, task.role) == ("plan", token, None):
                    return self._lease_on(task)
        raise LeaseLost

    def renew(self, tx: Transaction, lease: Lease) -> None:
        tasks.renew(tx, lease.task, self._end_of_lease())
        jobs.change(tx, lease.job_id)

    @contextmanager
    def working(self, client_lease: Lease) -> Iterator[Lease]:
        """Hold a `work` task while this process stores a client's pack.

        The task is removed if the block does not complete it.
        """
        refuse_if_paused(self._catalog, "ingest")
        with client_lease.transaction() as tx:
            lease = self._claim(tx, client_lease.job_id, "work", self._queue.presence.name)
        try:
            with LeaseRenewer().renewing(lease):
                yield lease
        finally:
            if not lease.completed:
                with self._catalog.writing() as tx:
                    tasks.remove(tx, lease.task)

    def _claim(self, tx: Transaction, job_id: int, step: str, worker: str) -> Lease:
        tasks.add(tx, job_id, step)
        task = tasks.claim(tx, tasks.unclaimed(tx, job_id), worker, self._end_of_lease())
        assert task
        return self._lease_on(task)

    def _lease_on(self, task: tasks.Task) -> Lease:
        return Lease(self._catalog, task, b"", self.lease_seconds, threading.Event())

    def _end_of_lease(self) -> datetime:
        return now() + timedelta(seconds=self.lease_seconds)

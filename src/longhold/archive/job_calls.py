"""The calls of the Python API that follow jobs and deposits, and that monitor the archive."""

from collections.abc import Iterator
from typing import Any, cast

from longhold.archive.core import ArchiveCore
from longhold.model import (
    AuditLine,
    Finding,
    Heartbeat,
    Holding,
    Job,
    Package,
    Pause,
    Progress,
    Resolution,
    Statistics,
    Step,
    Ticket,
    Workload,
)
from longhold.model.reports import Overview
from longhold.service import (
    deposit,
    holdings,
    jobs,
    monitoring,
)
from longhold.service.operation import ById, NoArguments
from longhold.util.names import as_bytes, check_text


class JobCalls(ArchiveCore):
    def jobs(self) -> Iterator[Job]:
        """List the jobs, newest first."""
        return iter(self.call(jobs.list_jobs, jobs.ListJobs()))

    def job(self, job_id: int) -> Job:
        return self.call(jobs.get_job, ById(job_id))

    def steps(self, job_id: int) -> list[Step]:
        return list(self.call(jobs.list_steps, jobs.ListSteps(job_id)))

    def findings(self, job_id: int) -> Iterator[Finding]:
        return iter(self.call(jobs.list_findings, jobs.ListFindings(job_id)))

    def obstacles(self, job_id: int) -> list[str]:
        """List the pauses and missing roles that hold the job up, each as a sentence."""
        return self.call(jobs.list_obstacles, ById(job_id))

    def notify(self, job_id: int, address: str) -> None:
        """Send a mail when the job ends, or at once if it has ended."""
        self.call(jobs.ask_for_mail, jobs.AskForMail(job_id, address))

    def retry(self, job_id: int, *, queue: bool = False, progress: Progress | None = None) -> Job:
        """Run a job again that did not end as "done". Whatever it had finished is not done twice."""
        return self.run_job(jobs.retry_job, ById(job_id), progress, queue)

    def retry_outage(self) -> list[int]:
        """Queue all the tickets again that have failed because a store was down. Return their numbers."""
        return self.call(monitoring.retry_after_outage, NoArguments()).tickets

    def cancel(self, job_id: int) -> Job:
        """Stop a job, in whichever process it runs. Whatever it has stored or restored stays."""
        return self.call(jobs.cancel_job, ById(job_id))

    def packages(self, identifier: str) -> Iterator[Package]:
        """List the AIPs and metadata updates of an asset, oldest first."""
        return iter(self.call(deposit.list_packages, deposit.ListPackages(self._asset(identifier).id)))

    def ticket(self, job_id: int) -> Ticket:
        return self.call(deposit.get_ticket, ById(job_id))

    def tickets(self, name: str) -> Iterator[Ticket]:
        """List the tickets with this file name or persistent identifier, newest first."""
        return iter(self.call(deposit.list_tickets, deposit.ListTickets(as_bytes(name))))

    def _asset(self, identifier: str) -> Holding:
        check_text("identifier", identifier)
        return self.call(holdings.get_labelled, holdings.ByLabel(identifier, asset=True))

    def pause(self, what: str = "ingest") -> Pause:
        """Pause "ingest" or "retrieval". Tasks that have begun are finished, and other jobs wait."""
        return self.call(monitoring.pause, monitoring.ChangePause(cast(Any, what)))

    def resume(self, what: str = "ingest") -> Pause | None:
        """Return the pause that has ended, if there was one."""
        return self.call(monitoring.resume, monitoring.ChangePause(cast(Any, what)))

    def pauses(self) -> list[Pause]:
        return self.call(monitoring.list_pauses, NoArguments())

    def overview(self) -> Overview:
        """Return all that the dashboard shows. Its `level` is "well", "warning" or "alarm"."""
        return self.call(monitoring.get_health, NoArguments())

    def statistics(self, resolution: Resolution = "day") -> Statistics:
        return self.call(monitoring.get_statistics, monitoring.GetStatistics(resolution))

    def workers(self) -> list[Heartbeat]:
        """Return one heartbeat for each role of each running process."""
        return self.call(monitoring.list_heartbeats, NoArguments())

    def workload(self) -> dict[str, Workload]:
        """Count the tasks of each role. The figures may be a few seconds old."""
        return self.call(monitoring.get_workload, NoArguments())

    def differences(self) -> list[str]:
        """Say where running workers have other stores or folders than this process. A client has none."""
        return []

    def audit(self, *, actor: str | None = None, event: str | None = None) -> Iterator[AuditLine]:
        """Read the audit log, newest line first."""
        return iter(self.call(monitoring.read_audit_log, monitoring.ReadAuditLog(actor, event)))

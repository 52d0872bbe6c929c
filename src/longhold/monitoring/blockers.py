"""Explain why an unfinished job makes no progress."""

from collections.abc import Iterator
from contextlib import suppress

from longhold.catalog import tasks
from longhold.errors import RedisUnavailable
from longhold.jobs import pauses
from longhold.model import Job
from longhold.monitoring.monitor import Monitor
from longhold.monitoring.wording import describe_pause, describe_role


def missing_roles(monitor: Monitor, job_id: int) -> list[str]:
    """Return the roles that the job waits for and that no live worker has."""
    with monitor.catalog.reading() as tx:
        needed = tasks.unclaimed_by_role(tx, job_id).keys()
    with suppress(RedisUnavailable):
        return sorted(needed and needed - {beat.role for beat in monitor.workers.alive()})
    return []


def blockers_of(monitor: Monitor, job: Job) -> Iterator[str]:
    """Yield a sentence for each missing role or pause that blocks the job."""
    with monitor.catalog.reading() as tx:
        needed = tasks.unclaimed_by_role(tx, job.id)
        blocking = [] if job.ended else pauses.blocking_job(tx, job.kind, is_command=not needed)
    for role in missing_roles(monitor, job.id):
        yield (
            f"The job is waiting for {describe_role(role)}, which is not running. An operator can start it "
            f"(`longhold run {role}`)."
        )
    for pause in monitor.pauses.all():
        if pauses.ROLES[pause.what] in needed or pause.what in blocking:
            by_itself = pauses.ends_by_itself(pause, monitor.settings.outage)
            advice = (
                "The pause ends automatically when the store is working again"
                if by_itself
                else f"An operator can end the pause (`longhold resume {pause.what}`)"
            )
            yield f"{describe_pause(pause)}. The job waits until the pause ends. {advice}."

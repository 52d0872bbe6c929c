"""Why a job that has not ended does not get on."""

from collections.abc import Iterator
from contextlib import suppress

from longhold.catalog import tasks
from longhold.control import pauses
from longhold.errors import RedisUnavailable
from longhold.model import Job
from longhold.monitor.station import Station


def missing_roles(station: Station, job_id: int) -> list[str]:
    """The roles that the job waits for, and that no living worker has."""
    with station.catalog.reading() as tx:
        needed = tasks.unclaimed_by_role(tx, job_id).keys()
    with suppress(RedisUnavailable):
        return sorted(needed and needed - {beat.role for beat in station.workers.alive()})
    return []


def obstacles(station: Station, job: Job) -> Iterator[str]:
    with station.catalog.reading() as tx:
        needed = tasks.unclaimed_by_role(tx, job.id)
        holding = [] if job.ended else pauses.holding_job(tx, job.kind, is_command=not needed)
    for role in missing_roles(station, job.id):
        yield f"No worker has the role {role} at present: `longhold run {role}` starts one."
    for pause in station.pauses.all():
        if pauses.ROLES[pause.what] in needed or pause.what in holding:
            by_itself = pauses.ends_by_itself(pause, station.settings.outage)
            way = (
                "it resumes when the store is back"
                if by_itself
                else f"`longhold resume {pause.what}` releases that"
            )
            yield f"It waits while {pause.what} is paused ({pause.reason}): {way}."

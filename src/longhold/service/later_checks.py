"""Identify the formats of stored files, and scan them for viruses."""

from longhold.errors import Conflict
from longhold.model import Job
from longhold.service.context import RequestContext
from longhold.service.lazy import deposit, lifecycle
from longhold.service.operation import ById, operation


@operation("use", "POST /holdings/{id}/identifications", effect="job")
def identify(context: RequestContext, request: ById) -> Job:
    """Start a job that identifies and checks the formats of the files in all versions of a holding.

    The job's findings name the files that are empty, damaged or of a doubtful format.
    """
    return _start(context, "identify", request.id)


@operation("use", "POST /holdings/{id}/scans", effect="job")
def scan(context: RequestContext, request: ById) -> Job:
    """Start a job that scans the files in all versions of a holding for viruses.

    The job's findings name the files that are infected or could not be scanned. No file is changed.
    """
    return _start(context, "scan", request.id)


def _start(context: RequestContext, kind: str, holding_id: int) -> Job:
    context.require_change(holding := context.holding(holding_id))
    finished = [one.number for one in lifecycle.labels.all_versions(context.catalog, holding) if one.finished]
    if not finished:
        raise Conflict(f"'{holding.label}' has no finished version", "Try again when its put has ended.")
    if context.is_local:
        context.app.check_current()
    return context.start_job(kind, deposit.later_checks.CheckRequest(holding.id, finished[-1]), holding)

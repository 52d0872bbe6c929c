"""The route for the command `nlds stat`.

The client derives a record's state from its sub-records, so this module makes up sub-records that give the
right state.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from uuid import UUID, uuid5

from fastapi import Response
from msgspec.structs import replace
from pydantic import BaseModel

from longhold.catalog.jobs import JobFilter
from longhold.errors import UsageError
from longhold.fs.patterns import Regex
from longhold.model import Finding, Job
from longhold.service import jobs, queries
from longhold.service.context import RequestContext
from longhold.util.names import show
from longhold.web.nlds import wire
from longhold.web.nlds.selection import (
    ORIGIN,
    Caller,
    CurrentCaller,
    Limit,
    job_by_id,
    jobs_of,
    limited,
    nlds_router,
)
from longhold.web.routes import Texts

users = nlds_router()
ROUTERS = [users]

_STATES = (
    *("INITIALISING", "ROUTING", "SPLITTING", "INDEXING", "CATALOG_PUTTING", "TRANSFER_PUTTING"),
    *("CATALOG_GETTING", "ARCHIVE_GETTING", "TRANSFER_GETTING", "TRANSFER_INIT", "ARCHIVE_INIT"),
    *("ARCHIVE_PUTTING", "ARCHIVE_PREPARING", "CATALOG_DELETING", "CATALOG_UPDATING"),
    *("CATALOG_ARCHIVE_UPDATING", "CATALOG_REMOVING", "COMPLETE", "FAILED", "COMPLETE_WITH_ERRORS"),
    *("COMPLETE_WITH_WARNINGS", "SPLIT", "SEARCHING", "QUEUED"),
)
_RUNNING_STATES = {"put": ("INDEXING", "TRANSFER_PUTTING"), "get": ("CATALOG_GETTING", "TRANSFER_GETTING")}
_TAPE_STATES = {
    "recalling": "ARCHIVE_PREPARING",
    "refilling": "ARCHIVE_GETTING",
    "copying": "ARCHIVE_PUTTING",
}
_SUB_RECORDS = 10  # The number of sub-records of a running job. The client computes its percentage from them.
_MAX_WARNINGS = 1000
_EXISTS_REASON = (
    "a different file or folder already exists at this path and was not changed; move it away, or choose "
    "another --target"
)


class StatFilter(BaseModel):
    api_action: Texts | None = None
    exclude_api_action: Texts | None = None
    state: Texts | None = None

    def matches(self, job: Job) -> bool:
        action = _action(job)
        is_wanted = action in (self.api_action or [action]) and action not in (self.exclude_api_action or ())
        return is_wanted and (not self.state or _overall_state(job) in self.state)


@users.get("/status/")
def nlds_stat(
    caller: CurrentCaller,
    stat_filter: StatFilter | None = None,
    id: int | None = None,
    transaction_id: UUID | None = None,
    job_label: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    stat_filter = stat_filter or StatFilter()
    if wrong := next((state for state in stat_filter.state or () if state not in _STATES), None):
        raise UsageError(
            f"{show(ascii(wrong[:100])[1:-1])} is not a state", f"The states are: {', '.join(_STATES)}."
        )
    if id is not None:
        named = job_by_id(caller, id)
    elif transaction_id and job_label is None:
        named = jobs_of(caller, transaction_id)
    else:
        named = _jobs_by_label(caller, job_label, regex, descending)
    if not (
        found := limited(
            limit, (job for job in named if job.kind in _RUNNING_STATES and stat_filter.matches(job))
        )
    ):
        return caller.answer("stat", {"records": []}, "No transaction matches.")
    return caller.answer("stat", {"records": (_record(caller, job) for job in found)})


def _jobs_by_label(caller: Caller, job_label: str | None, is_regex: bool, descending: bool) -> Iterator[Job]:
    regex = Regex(job_label) if is_regex and job_label is not None else None
    wanted = JobFilter(list(_RUNNING_STATES), name=None if regex else job_label)
    return (job for job in caller.jobs(wanted, descending) if not regex or regex.matches(job.name or ""))


def _action(job: Job) -> str:
    return job.origin.removeprefix(ORIGIN) if job.origin and job.origin.startswith(ORIGIN) else job.kind


def _overall_state(job: Job) -> str:
    if job.state == "running":
        return _TAPE_STATES.get(job.step or "") or _RUNNING_STATES[job.kind][not job.planning]
    if job.state == "done":
        return "COMPLETE_WITH_WARNINGS" if job.tally.notes else "COMPLETE"
    return {"queued": "QUEUED", "partial": "COMPLETE_WITH_ERRORS"}.get(job.state, "FAILED")


def _sub_states(job: Job) -> list[str]:
    state, tally = _overall_state(job), job.tally
    if job.state == "running" and not job.planning:
        done = min(_SUB_RECORDS * tally.size // max(tally.planned_size, 1), _SUB_RECORDS - 1)
        return ["COMPLETE"] * done + [state] * (_SUB_RECORDS - done)
    return {"queued": [], "done": ["COMPLETE"], "partial": ["COMPLETE", "FAILED"]}.get(job.state, [state])


def _record(caller: Caller, job: Job) -> dict[str, Any]:
    context = caller.context
    transaction_id = (
        job.reference if job.reference and wire.is_uuid(job.reference) else wire.synthetic_id(job.id)
    )
    holding, updated = queries.holding_of_job(context, job), wire.timestamp(job.ended or job.updated)
    sub_records = (
        {
            "id": job.id * _SUB_RECORDS + index,
            "sub_id": str(uuid5(UUID(transaction_id), str(index))),
            "state": state,
            "last_updated": updated,
            "failed_files": _failed_files(context, job, job.id * _SUB_RECORDS + index)
            if state == "FAILED"
            else [],
        }
        for index, state in enumerate(_sub_states(job))
    )
    return {
        "id": job.id,
        "transaction_id": transaction_id,
        "user": job.owner,
        "group": caller.group,
        "job_label": job.name,
        "api_action": _action(job),
        "creation_time": wire.timestamp(job.created),
        "label": holding.label if holding else job.label or "",
        "warnings": _warnings(context, job),
        "sub_records": sub_records,
    }


def _warnings(context: RequestContext, job: Job) -> list[str]:
    warnings = [f"waiting for {job.waiting_for}"] if job.waiting_for else []
    if job.ended and job.state not in ("done", "partial"):
        warnings.append(job.error or f"the job was {job.state}")
    if job.tally.notes:
        notes = (note for note in context.app.queue.findings(job.id) if note.severity == "note")
        warnings += [
            f"{show(note.path)}: {note.reason}" if note.path else note.reason
            for note in islice(notes, _MAX_WARNINGS)
        ]
    if job.tally.notes > _MAX_WARNINGS:
        warnings.append(f"and {job.tally.notes - _MAX_WARNINGS:,} more")
    return warnings


def _failed_files(context: RequestContext, job: Job, sub_record_id: int) -> Iterator[dict[str, Any]]:
    for number, finding in enumerate(_failures(context, job), 1):
        yield {
            "id": number,
            "sub_record_id": sub_record_id,
            "filepath": wire.path(finding.path or b""),
            "reason": _EXISTS_REASON if finding.code == "exists" else finding.reason,
        }


def _failures(context: RequestContext, job: Job) -> Iterator[Finding]:
    """Yield the job's failures. If the whole job has failed, each path that it was given counts as failed."""
    failed_as_a_whole = job.state != "partial" and not (job.tally.failed and job.error_code == "nothing-done")
    given = dict.fromkeys(jobs.given_paths(context, job) if failed_as_a_whole else ())
    placement = jobs.placement_of(context, job)
    for finding in context.app.queue.findings(job.id):
        if finding.severity != "note":
            # The archived path is reported, so that the list of failures can be used for another get.
            if placement and finding.path and finding.code != "no-match":
                finding = replace(finding, path=placement.origin(finding.path))
            given.pop(finding.path or b"", None)
            yield finding
    yield from (Finding("failed", "", path, job.error or f"the job was {job.state}") for path in given)

"""stat. The client folds a record's sub-records into one state, so they are chosen to give the right one."""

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
from longhold.web.nlds.asking import Asker, Asking, Limit, job_by_id, jobs_of, nlds_router, up_to
from longhold.web.nlds.files import ORIGIN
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
_RUNNING = {"put": ("INDEXING", "TRANSFER_PUTTING"), "get": ("CATALOG_GETTING", "TRANSFER_GETTING")}
_ON_TAPE = {"recalling": "ARCHIVE_PREPARING", "refilling": "ARCHIVE_GETTING", "copying": "ARCHIVE_PUTTING"}
_PARTS = 10  # A job at work has so many sub-records, from which the client takes its percentage.
_MAX_WARNINGS = 1000
_EXISTS = "something else is there already, and is left as it is; move it away, or give another --target"


class Narrowing(BaseModel):
    api_action: Texts | None = None
    exclude_api_action: Texts | None = None
    state: Texts | None = None

    def admits(self, job: Job) -> bool:
        action = _action(job)
        is_wanted = action in (self.api_action or [action]) and action not in (self.exclude_api_action or ())
        return is_wanted and (not self.state or _folded_state(job) in self.state)


@users.get("/status/")
def nlds_stat(
    asker: Asking,
    narrowing: Narrowing | None = None,
    id: int | None = None,
    transaction_id: UUID | None = None,
    job_label: str | None = None,
    regex: bool = False,
    limit: Limit = 0,
    descending: bool = False,
) -> Response:
    narrowing = narrowing or Narrowing()
    if wrong := next((state for state in narrowing.state or () if state not in _STATES), None):
        raise UsageError(
            f"{show(ascii(wrong[:100])[1:-1])} is not a state", f"The states are: {', '.join(_STATES)}."
        )
    if id is not None:
        named = job_by_id(asker, id)
    elif transaction_id and job_label is None:
        named = jobs_of(asker, transaction_id)
    else:
        named = _listed(asker, job_label, regex, descending)
    if not (found := up_to(limit, (job for job in named if job.kind in _RUNNING and narrowing.admits(job)))):
        return asker.answer("stat", {"records": []}, "No transaction matches.")
    return asker.answer("stat", {"records": (_record(asker.context, job) for job in found)})


def _listed(asker: Asker, job_label: str | None, is_regex: bool, descending: bool) -> Iterator[Job]:
    regex = Regex(job_label) if is_regex and job_label is not None else None
    wanted = JobFilter(list(_RUNNING), name=None if regex else job_label)
    found = queries.jobs_by_age(
        asker.context, wanted, owner=asker.owner, group=asker.group, backwards=descending
    )
    return (job for job in found if not regex or regex.matches(job.name or ""))


def _action(job: Job) -> str:
    return job.origin.removeprefix(ORIGIN) if job.origin and job.origin.startswith(ORIGIN) else job.kind


def _folded_state(job: Job) -> str:
    if job.state == "running":
        return _ON_TAPE.get(job.step or "") or _RUNNING[job.kind][not job.planning]
    if job.state == "done":
        return "COMPLETE_WITH_WARNINGS" if job.tally.notes else "COMPLETE"
    return {"queued": "QUEUED", "partial": "COMPLETE_WITH_ERRORS"}.get(job.state, "FAILED")


def _sub_states(job: Job) -> list[str]:
    state, tally = _folded_state(job), job.tally
    if job.state == "running" and not job.planning:
        done = min(_PARTS * tally.size // max(tally.planned_size, 1), _PARTS - 1)
        return ["COMPLETE"] * done + [state] * (_PARTS - done)
    return {"queued": [], "done": ["COMPLETE"], "partial": ["COMPLETE", "FAILED"]}.get(job.state, [state])


def _record(context: RequestContext, job: Job) -> dict[str, Any]:
    transaction_id = (
        job.reference if job.reference and wire.is_uuid(job.reference) else wire.made_up_id(job.id)
    )
    holding, updated = queries.holding_of_job(context, job), wire.timestamp(job.ended or job.updated)
    sub_records = (
        {
            "id": job.id * _PARTS + place,
            "sub_id": str(uuid5(UUID(transaction_id), str(place))),
            "state": state,
            "last_updated": updated,
            "failed_files": _failed_files(context, job, job.id * _PARTS + place) if state == "FAILED" else [],
        }
        for place, state in enumerate(_sub_states(job))
    )
    return {
        "id": job.id,
        "transaction_id": transaction_id,
        "user": job.owner,
        "group": job.group,
        "job_label": job.name,
        "api_action": _action(job),
        "creation_time": wire.timestamp(job.created),
        "label": holding.label if holding else job.label or "",
        "warnings": _warnings(context, job),
        "sub_records": sub_records,
    }


def _warnings(context: RequestContext, job: Job) -> list[str]:
    found = [f"waiting for {job.waiting_for}"] if job.waiting_for else []
    if job.ended and job.state not in ("done", "partial"):
        found.append(job.error or f"it was {job.state}")
    if job.tally.notes:
        notes = (one for one in context.app.queue.findings(job.id) if one.severity == "note")
        found += [
            f"{show(one.path)}: {one.reason}" if one.path else one.reason
            for one in islice(notes, _MAX_WARNINGS)
        ]
    if job.tally.notes > _MAX_WARNINGS:
        found.append(f"and {job.tally.notes - _MAX_WARNINGS:,} more")
    return found


def _failed_files(context: RequestContext, job: Job, sub_record_id: int) -> Iterator[dict[str, Any]]:
    for number, finding in enumerate(_failures(context, job), 1):
        yield {
            "id": number,
            "sub_record_id": sub_record_id,
            "filepath": wire.path(finding.path or b""),
            "reason": _EXISTS if finding.code == "exists" else finding.reason,
        }


def _failures(context: RequestContext, job: Job) -> Iterator[Finding]:
    """If the job as a whole has failed, so has each path that it was given."""
    is_whole = job.state != "partial" and not (job.tally.failed and job.error_code == "nothing-done")
    given = dict.fromkeys(jobs.given_paths(context, job) if is_whole else ())
    placement = jobs.placement_of(context, job)
    for finding in context.app.queue.findings(job.id):
        if finding.severity != "note":
            if (
                placement and finding.path and finding.code != "no-match"
            ):  # So that the list can be got again.
                finding = replace(finding, path=placement.origin(finding.path))
            given.pop(finding.path or b"", None)
            yield finding
    yield from (Finding("failed", "", path, job.error or f"the job was {job.state}") for path in given)

"""Make jobs, look at them, and steer them."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import ConfigDict, Field

from longhold.catalog.jobs import JobFilter
from longhold.desk import holdings, jobs, nearline
from longhold.errors import UsageError
from longhold.model import JobState, as_json
from longhold.monitoring.blockers import blockers_of
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Submitted, VersionField, Wait, accepted, when_ended
from longhold.web.api.paging import Ordinal, Page, Paged, Serial
from longhold.web.routes import MAX_LIST_BODY, Context, Tags, Texts, path_of, router

senders = router("use", "Put and get", max_body=MAX_LIST_BODY)
users = router("use", "Jobs")
ROUTERS = [senders, users]

_Kind = Literal[
    "put",
    "get",
    "diff",
    "deposit",
    "check",
    "retrieve",
    "verify",
    "migrate",
    "evict",
    "stage",
    "purge",
    "backup",
]
_Excludes = Annotated[Texts, Field(description="Shell patterns for what to leave out.")]
_HoldingId = Annotated[int, Field(ge=1, description="The holding's id.")]


class Put(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"paths": ["/data/photos"], "label": "photos"}]}
    )

    paths: Texts = Field(description="Absolute, on the server's file system.")
    label: str | None = Field(
        None, description="Of one of your own holdings, or a new one. By default, the path's name."
    )
    holding: _HoldingId | None = None
    group: str | None = Field(None, description="Of a new holding. Needed if you have several.")
    tags: Tags = Field({})
    exclude: _Excludes = Field([])
    snapshot: bool = Field(False, description="Leave out of the new version what is gone from these paths.")
    verify: bool = Field(False, description="Read the store back before saying done.")
    rehash: bool = Field(False, description="Read every file, and store those whose content has changed.")


class Get(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"holding": 1, "target": "/data/restored"}]})

    holding: _HoldingId
    target: str = Field(description="A directory on the server's file system. It is made if it is missing.")
    paths: Texts = Field([], description="Paths and shell patterns. By default, all.")
    version: VersionField = None
    full_paths: bool = Field(False, description="Lay files out by their whole original paths.")
    overwrite: bool = False


class Diff(Body):
    holding: _HoldingId
    path: str
    version: VersionField = None
    exclude: _Excludes = Field([])
    read_back: bool = Field(True, description="Also read the archive's copies.")


class Verify(Body):
    repair: bool = Field(False, description="Mend what can be mended from other copies.")
    recall: bool = Field(False, description="Read what is on tape, and not only ask for its checksum.")
    holding: _HoldingId | None = Field(None, description="Only an admin may leave it out, to check all.")
    only_due: bool = Field(False, description="Only what the audit's intervals ask for.")
    max_bytes: int | None = Field(None, gt=0, lt=2**63)
    max_seconds: float | None = Field(None, gt=0, lt=10**9)


@senders.post("/puts", status_code=202, response_model=shapes.Job)
def put(request: Request, response: Response, context: Context, how: Submitted, put: Put) -> Any:
    """Archive files and trees. They are read with your system user's rights, and must lie under a root."""
    if not (job := context.earlier(how)):
        if put.holding and put.label is not None:
            raise UsageError("give a label or a holding, not both")
        paths, exclude = list(map(path_of, put.paths)), list(map(path_of, put.exclude))
        into = holdings.get(context, put.holding) if put.holding else put.label
        job = nearline.put(
            context,
            how,
            paths,
            nearline.default_label(context, paths) if into is None else into,
            put.group,
            tags=put.tags,
            exclude=exclude,
            snapshot=put.snapshot,
            verify=put.verify,
            rehash=put.rehash,
        )
    return accepted(request, response, job)


@senders.post("/gets", status_code=202, response_model=shapes.Job)
def get(request: Request, response: Response, context: Context, how: Submitted, get: Get) -> Any:
    """Restore files, as `cp -r` would lay them out. They belong to your system user."""
    job = context.earlier(how) or nearline.get(
        context,
        how,
        holdings.get(context, get.holding),
        list(map(path_of, get.paths)),
        path_of(get.target),
        number=get.version,
        full_paths=get.full_paths,
        overwrite=get.overwrite,
    )
    return accepted(request, response, job)


@senders.post("/diffs", status_code=202, response_model=shapes.Job)
def diff(request: Request, response: Response, context: Context, how: Submitted, diff: Diff) -> Any:
    """May this path be deleted? Only if the job ends as `done`. Its findings are the differences.

    What `exclude` matches is not compared, and would be lost with the path.
    """
    job = context.earlier(how) or nearline.diff(
        context,
        how,
        holdings.get(context, diff.holding),
        path_of(diff.path),
        number=diff.version,
        exclude=list(map(path_of, diff.exclude)),
        read_back=diff.read_back,
    )
    return accepted(request, response, job)


@users.post("/verifications", status_code=202, response_model=shapes.Job)
def verify(request: Request, response: Response, context: Context, how: Submitted, verify: Verify) -> Any:
    """Read the copies back. The job ends as `partial` if any is damaged."""
    holding = holdings.get(context, verify.holding) if verify.holding else None
    options = verify.model_dump(exclude={"holding"})
    return accepted(request, response, context.earlier(how) or jobs.verify(context, how, holding, **options))


@users.get("/jobs", response_model=Page[shapes.Job])
def list_jobs(
    context: Context,
    pager: Paged,
    kind: Annotated[list[_Kind] | None, Query()] = None,
    state: JobState | None = None,
    label: str | None = None,
    owner: str | None = None,
    reference: str | None = None,
) -> Any:
    """Your own, and your groups' puts and tickets. Newest first."""
    wanted = JobFilter(kind or (), state, label, reference=reference)
    return pager.page(
        jobs.listed(context, wanted, owner=owner, after=pager.after(Serial)), lambda j: j.id, as_json.job
    )


@users.get("/jobs/{id}", response_model=shapes.Job)
async def get_job(context: Context, id: Id, wait: Wait = 0) -> Any:
    return as_json.job(await when_ended(lambda: jobs.get(context, id), lambda job: job, wait))


@users.get("/jobs/{id}/steps", response_model=Page[shapes.Step])
def list_steps(context: Context, id: Id, pager: Paged) -> Any:
    """The history of a job or ticket."""
    steps = list(enumerate(context.app.queue.steps(jobs.get(context, id).id), 1))[pager.after(Ordinal, 0) :]
    return pager.page(steps, lambda pair: pair[0], lambda pair: as_json.plain(pair[1]))


@users.get("/jobs/{id}/findings", response_model=Page[shapes.Finding])
def list_findings(context: Context, id: Id, pager: Paged) -> Any:
    """What failed, was skipped or is worth a note, in a job or ticket."""
    found = context.app.queue.numbered_findings(jobs.get(context, id).id, pager.after(Serial, 0))
    return pager.page(found, lambda pair: pair[0], lambda pair: as_json.finding(pair[1]))


@users.get("/jobs/{id}/obstacles", response_model=Page[str])
def list_obstacles(context: Context, id: Id) -> Any:
    """The pauses and missing roles that hold it up, each as a sentence."""
    return {"items": list(blockers_of(context.app.monitor, jobs.get(context, id))), "next": None}


@users.post("/jobs/{id}/cancel", response_model=shapes.Job)
def cancel_job(context: Context, id: Id) -> Any:
    """What it has stored or restored stays."""
    return as_json.job(jobs.cancel(context, id))


@users.post("/jobs/{id}/retry", status_code=202, response_model=shapes.Job)
def retry_job(request: Request, response: Response, context: Context, id: Id) -> Any:
    """One of your own that did not end as `done`. What it had finished is not done twice."""
    return accepted(request, response, jobs.retry(context, id))


@users.put("/jobs/{id}/notification", status_code=204)
def ask_for_mail(context: Context, id: Id) -> None:
    """Your account's address gets a mail when it ends, or at once if it has."""
    jobs.notify(context, id, True)


@users.delete("/jobs/{id}/notification", status_code=204)
def ask_for_no_mail(context: Context, id: Id) -> None:
    jobs.notify(context, id, False)

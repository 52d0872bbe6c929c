"""Deletions, retention and quotas."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import AwareDatetime, BaseModel, Field, field_validator

from longhold import model
from longhold.desk import deletion, holdings
from longhold.model import MAX_QUOTA, as_json
from longhold.model.deletions import mark_of
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Submitted, accepted
from longhold.web.api.paging import Page, Paged, Serial
from longhold.web.routes import MAX_LIST_BODY, RECORDING, Context, Texts, path_of, router

deleters = router("delete", "Deletion", max_body=MAX_LIST_BODY)
users = router("use", "Deletion")
admins = router("admin", "Deletion")
ROUTERS = [deleters, users, admins]

_Ordinal = Annotated[int | None, Field(ge=1, strict=True)]
_FIRST, _LAST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


class Deleting(Body):
    """At most one of `paths`, `version` and `aip`. With none, the whole holding or asset goes."""

    holding: int = Field(ge=1, strict=True, description="The id of the holding or asset.")
    paths: Texts | None = Field(None, description="Paths and shell patterns. They go from every version.")
    version: _Ordinal = None
    aip: _Ordinal = None
    dry_run: bool = Field(False, description="Only say what would go.")
    mark: str | None = Field(None, description="That of a dry run. It is refused if something else would go.")


class Undoing(Body):
    label: str | None = Field(None, description="For a whole holding whose label has been used again.")


class Retention(Body):
    until: AwareDatetime = Field(gt=_FIRST, lt=_LAST)

    @field_validator("until", mode="before")
    @classmethod
    def _is_written_out(cls, given: object) -> object:
        """A number would pass for seconds since 1970, and that cannot be undone."""
        if not isinstance(given, str) or ":" not in given:
            raise ValueError("give a time with its zone, such as 2040-12-31T23:59:59Z")
        return given


class LegalHold(Body):
    reason: str


class Quota(Body):
    size: int = Field(ge=0, le=MAX_QUOTA, strict=True, description="In bytes.")


class Path(BaseModel):
    path: str
    path_base64: shapes.Exact = None


class Deletion(BaseModel):
    id: int = Field(description="0 in a dry run.")
    holding: int
    label: str
    owner: str
    group: str
    door: model.Door
    paths: list[Path]
    versions: list[int]
    back_to: int | None = Field(description="If the newest version goes: the one that takes its place.")
    files: int
    size: int
    by: str
    time: datetime
    due: datetime = Field(description="The end of its grace period.")
    state: model.DeletionState
    until: int | None = Field(description="Once it is undone: the first version that was made without it.")
    mark: str


class Usage(BaseModel):
    group: str
    used: int = Field(description="Bytes of content, in all versions and until they are purged.")
    claimed: int = Field(description="By the jobs that are storing more.")
    quota: int | None


def _json(one: model.Deletion) -> as_json.Json:
    return as_json.deletion(one) | {"mark": mark_of(one)}


@deleters.post("/deletions", response_model=Deletion, responses=RECORDING)
def delete(context: Context, asked: Deleting) -> Any:
    """For the holding's owner and its group's managers. It can be undone until `due`."""
    holding = holdings.get(context, asked.holding)
    paths = None if asked.paths is None else list(map(path_of, asked.paths))
    what = deletion.target(context, holding, paths, asked.version, asked.aip)
    if asked.dry_run:
        return _json(deletion.preview(context, holding, what))
    return _json(deletion.delete(context, holding, what, asked.mark))


@users.get("/deletions", response_model=Page[Deletion])
def list_deletions(context: Context, pager: Paged) -> Any:
    """Those that can be undone, oldest first."""
    return pager.page(deletion.pending(context, pager.after(Serial, 0)), lambda one: one.id, _json)


@users.get("/deletions/{id}", response_model=Deletion)
def get_deletion(context: Context, id: Id) -> Any:
    return _json(deletion.get(context, id))


@users.post("/deletions/{id}/undo", response_model=Deletion, responses=RECORDING)
def undelete(context: Context, id: Id, asked: Undoing | None = None) -> Any:
    return _json(deletion.undelete(context, id, asked.label if asked else None))


@admins.post("/purges", status_code=202, response_model=shapes.Job)
def purge(request: Request, response: Response, context: Context, how: Submitted) -> Any:
    """Remove the bytes of the deletions that are due, without waiting for the schedule."""
    return accepted(request, response, context.earlier(how) or deletion.purge(context, how))


@admins.put("/holdings/{id}/retention", response_model=shapes.Holding, responses=RECORDING)
def retain(context: Context, id: Id, asked: Retention) -> Any:
    """Nobody can delete from the holding before then, or bring that time forward."""
    return as_json.holding(deletion.retain(context, holdings.get(context, id), asked.until.astimezone(UTC)))


@admins.put("/holdings/{id}/legal-hold", response_model=shapes.Holding, responses=RECORDING)
def place_legal_hold(context: Context, id: Id, asked: LegalHold) -> Any:
    return as_json.holding(deletion.set_legal_hold(context, holdings.get(context, id), asked.reason))


@admins.delete("/holdings/{id}/legal-hold", status_code=204, responses=RECORDING)
def release_legal_hold(context: Context, id: Id) -> None:
    deletion.set_legal_hold(context, holdings.get(context, id), None)


@users.get("/usage", response_model=Page[Usage])
def list_usage(context: Context) -> Any:
    """Of your groups; for an admin, of all."""
    return {"items": list(map(as_json.plain, deletion.usage(context))), "next": None}


@admins.put("/quotas/{group:any}", response_model=Usage)
def set_quota(context: Context, group: str, asked: Quota) -> Any:
    return as_json.plain(deletion.set_quota(context, group, asked.size))


@admins.delete("/quotas/{group:any}", status_code=204)
def lift_quota(context: Context, group: str) -> None:
    deletion.set_quota(context, group, None)

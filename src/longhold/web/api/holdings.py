"""Holdings, their versions and entries, and the content of one file."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from fastapi import Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import Field

from longhold.catalog.entries import place_of
from longhold.catalog.holdings import HoldingFilter
from longhold.desk import holdings, tiers
from longhold.errors import NotFound
from longhold.fs.globs import Glob
from longhold.model import Door, Entry, Holding, as_json
from longhold.nearline.staleness import refuse_if_stale
from longhold.packio import streaming
from longhold.packio.reader import OnTape
from longhold.util.names import show, split
from longhold.web import downloads
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id, Number, Tagged
from longhold.web.api.paging import Name, Ordinal, Page, Paged, Serial, cursor
from longhold.web.api.staleness import WARNS
from longhold.web.routes import API, RECORDING, Context, Tags, Texts, base_url, path_of, router

users = router("use", "Holdings")
ROUTERS = [users]

PlaceKey = tuple[bytes, bytes, Ordinal]
SearchKey = tuple[Serial, PlaceKey | None]
_FILE = "/holdings/{id}/files/{path:any}"
_RECALLING: dict[int | str, dict[str, Any]] = {
    202: {
        "description": "This job is recalling it from tape. Ask again after Retry-After.",
        "model": shapes.Job,
    }
}


class Change(Body):
    label: str | None = None
    tags: Tags = Field({}, description="To set.")
    untag: Texts = Field([], description="The names of those to remove.")


def entry_json(base: str, holding: Holding, entry: Entry) -> as_json.Json:
    return {
        **as_json.entry(entry),
        "url": downloads.file_url(base, holding, entry) if entry.has_content else None,
    }


@users.get("/holdings", response_model=Page[shapes.Holding], dependencies=WARNS)
def list_holdings(
    context: Context,
    pager: Paged,
    tags: Tagged,
    label: str | None = None,
    owner: str | None = None,
    group: str | None = None,
    door: Door | None = None,
    prefix: Annotated[str, Query(description="Of the label.")] = "",
    order: Literal["age", "label"] = "age",
) -> Any:
    """Your own and your groups', by default oldest first."""
    wanted = HoldingFilter(door, label, tags, prefix=prefix)
    if order == "label":
        found = holdings.by_label(
            context, wanted, owner=owner, group=group, after=pager.after(tuple[Name, Name])
        )
        return pager.page(found, lambda holding: (holding.label, holding.owner), as_json.holding)
    found = holdings.listed(context, wanted, owner=owner, group=group, after=pager.after(Serial))
    return pager.page(found, lambda holding: holding.id, as_json.holding)


@users.get("/labels", response_model=shapes.Holding)
def get_labelled(context: Context, label: str, owner: str | None = None, asset: bool = False) -> Any:
    """The holding that a command means by this label: your own, or the `owner`'s, or else the only one."""
    return as_json.holding(holdings.named(context, label, owner, asset))


@users.get("/holdings/{id}", response_model=shapes.Holding)
def get_holding(context: Context, id: Id) -> Any:
    return as_json.holding(holdings.get(context, id))


@users.patch("/holdings/{id}", response_model=shapes.Holding, responses=RECORDING)
def change_holding(context: Context, id: Id, change: Change) -> Any:
    """Its label and tags: all of it, or nothing. For its owner and its group's managers."""
    ((_, changed),) = holdings.edit(context, [holdings.Edit(id, change.label, change.tags, change.untag)])
    return as_json.holding(changed)


@users.get("/holdings/{id}/versions", response_model=Page[shapes.Version], dependencies=WARNS)
def list_versions(context: Context, id: Id, pager: Paged) -> Any:
    found = holdings.versions(context, holdings.get(context, id), pager.after(Ordinal, 0))
    return pager.page(found, lambda version: version.number, as_json.version)


@users.get("/holdings/{id}/versions/{number}", response_model=shapes.Version)
def get_version(context: Context, id: Id, number: Id) -> Any:
    return as_json.version(holdings.version(context, holdings.get(context, id), number))


@users.get("/holdings/{id}/entries", response_model=Page[shapes.Entry], dependencies=WARNS)
def list_entries(
    request: Request,
    context: Context,
    id: Id,
    pager: Paged,
    version: Number = None,
    under: Annotated[
        str, Query(description="The whole path of a directory.", json_schema_extra={"pattern": "^/"})
    ] = "/",
) -> Any:
    """The files, links and directories of a version, folder by folder."""
    if not under.startswith("/"):  # Pydantic cannot match a pattern against a name that is not UTF-8.
        raise RequestValidationError([{"loc": ("query", "under"), "msg": "It must begin with a slash"}])
    holding = holdings.get(context, id)
    number = holdings.version(context, holding, version).number
    found = holdings.beneath(context, holding, number, path_of(under), pager.after(PlaceKey))
    return pager.page(found, place_of, partial(entry_json, base_url(request), holding))


@users.get("/entries", response_model=Page[shapes.Match], dependencies=WARNS)
def find_entries(
    request: Request,
    context: Context,
    pager: Paged,
    tags: Tagged,
    pattern: Annotated[
        str, Query(description="A shell pattern for the last names of a path, or for all of it.")
    ],
    label: str | None = None,
    all_versions: bool = False,
) -> Any:
    """In all the holdings that you may read. A page may be short or empty and still have a `next`."""
    start, base = pager.after(SearchKey, (0, None)), base_url(request)
    found, stop = holdings.find(
        context, HoldingFilter(None, label, tags), Glob(path_of(pattern)), all_versions, start, pager.limit
    )
    items = [
        entry_json(base, holding, entry)
        | {"holding": holding.id, "label": holding.label, "owner": holding.owner}
        for holding, entry in found
    ]
    return {"items": items, "next": stop and cursor(stop)}


@users.head(_FILE, include_in_schema=False)
@users.get(_FILE, response_class=Response, responses=downloads.RESPONSES | _RECALLING)
def read_file(
    request: Request,
    context: Context,
    id: Id,
    path: Annotated[str, Path(description="The file's whole path, without its first slash.")],
    version: Number = None,
) -> Response:
    """With `Range`, `If-Range` and `If-None-Match`. The ETag is the file's SHA-256.

    `Longhold-Checked: no` marks a part of a file above 4 MiB, which cannot be checked. If a whole one
    turns out damaged, the connection is cut before its end.
    """
    # `path` has lost the bytes that are not UTF-8.
    exact = b"/" + unquote_to_bytes(request.scope["raw_path"]).split(b"/", API.count("/") + 4)[-1]
    holding = holdings.get(context, id)
    if version is None:
        refuse_if_stale(context.app.warnings_for_listings())
    file = holdings.entry(context, holding, version, exact)
    if file.sha256 is None:
        raise NotFound(f"{show(exact)} is a {file.kind}, which has no content")
    digest = downloads.digest_header(file.sha256)

    def facts(wanted: range) -> dict[str, str]:
        return digest | {"Longhold-Checked": "yes" if streaming.is_checked(file, wanted) else "no"}

    def read(wanted: range) -> Iterator[bytes]:
        if wanted.start and request.headers["range"].endswith("-"):
            streaming.check_may_resume(context.app.repo, file)
        return streaming.stream(context.app.repo, file, wanted)

    name = split(exact)[1].decode(errors="replace")
    try:
        return downloads.download(request, name, file.size, file.sha256.hex(), read, facts)
    except OnTape as offline:
        job = tiers.stage_pack(context, holding, offline.packs[0])
    if context.who.token == "session":
        return RedirectResponse(f"/jobs/{job.id}?done=recall", 303)
    seconds = math.ceil(context.app.settings.policy.poll_seconds)
    headers = {"Retry-After": str(seconds), "Location": f"{base_url(request)}{API}/jobs/{job.id}"}
    return JSONResponse(as_json.job(job), 202, headers | {"Cache-Control": "no-store"})

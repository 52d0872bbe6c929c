"""One holding: its files as a tree, versions, formats, copies and events."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from os.path import splitext
from typing import Any, Literal, NamedTuple

from fastapi import Request, Response

from longhold.catalog.holdings import versions_before
from longhold.catalog.jobs import JobFilter
from longhold.catalog.packs import beyond_repair
from longhold.deposit import assets
from longhold.errors import NotFound
from longhold.integrity.damage_findings import damaged_files
from longhold.journal.check_events import events_of
from longhold.model import Holding, Package, Version
from longhold.model.deletions import retention_of
from longhold.service import deposit, queries, registries, storage
from longhold.service.context import RequestContext
from longhold.service.operation import Ordinal, Serial
from longhold.tiering.copy_summary import summarize
from longhold.util.names import is_within, lineage, show
from longhold.web.routes import Context, Id, Number
from longhold.web.ui.pages import (
    PAGE_LENGTH,
    Form,
    after,
    done,
    exact_path,
    page_router,
    paged,
    render,
    typed,
)

users = page_router("use")
ROUTERS = [users]

_Tab = Literal["files", "versions", "formats", "copies", "events"]
_ENTRIES = 200
_FORMATS = 100
_LOST = 20


class _Look(NamedTuple):
    request: Request
    context: RequestContext
    holding: Holding
    version: Version


@users.get("/holdings/{id}")
def holding_page(
    request: Request, context: Context, id: Id, tab: _Tab = "files", version: Number = None
) -> Response:
    holding = context.holding(id)
    look = _Look(request, context, holding, context.version(holding, version))
    with context.catalog.reading() as tx:
        lost_files = beyond_repair(tx, holding.id)[1]
    values = {
        "lost": list(
            islice((one for one in damaged_files(context.app.repo, id) if one.code == "lost"), _LOST)
        )
        if lost_files
        else [],
        "lost_files": lost_files,
        "holding": holding,
        "version": look.version,
        "package": _package(look, look.version),
        "retention": (retention := retention_of(holding)),
        "may_delete": context.who.meets("delete") and context.who.may_change(holding) and not retention,
        "tab": tab,
        "tabs": _TABS,
        "is_stale": bool(context.app.warnings_for_listings()),
    }
    return render(request, "holding.html", values | _TABS[tab](look))


@users.post("/holdings/{id}/dips")
def request_dip_by_form(context: Context, id: Id, form: Form, version: Number = None) -> Response:
    what = typed(form, "what")
    request = deposit.RequestDip(id, "tar" if what == "tar" else "zip", None, version, what == "metadata")
    job = deposit.request_dip(context, request)
    return done(f"/jobs/{job.id}", "dip")


@users.post("/holdings/{id}/verify")
def verify_by_form(context: Context, id: Id) -> Response:
    job = storage.verify(context, storage.Verify(id, context.app.settings.audit.repair))
    return done(f"/jobs/{job.id}", "verify")


def _files(look: _Look) -> dict[str, Any]:
    request, context, holding, version = look
    if (folder := exact_path(request)) is None:
        folder = assets.PACKAGE if holding.door == "deposit" else _top_of(look)
    found = queries.children(
        context, holding, version.number, folder, after(request.query_params, bytes, b""), _ENTRIES + 1
    )
    if (
        not found
        and folder != b"/"
        and queries.entry(context, holding, version.number, folder).kind != "directory"
    ):
        raise NotFound(f"{show(folder)} is not a folder")
    page = paged(found, lambda entry: entry.path.rpartition(b"/")[2], _ENTRIES)
    page["items"].sort(key=lambda entry: entry.kind != "directory")
    return {"folder": folder, "trail": list(lineage(folder))[::-1], "page": page}


def _top_of(look: _Look) -> bytes:
    """The deepest folder that holds all of the version."""
    _, context, holding, version = look
    folder = b"/"
    while True:
        found = queries.children(context, holding, version.number, folder, b"", 2)
        if len(found) != 1 or found[0].kind != "directory" or not is_within(version.source, found[0].path):
            return folder
        folder = found[0].path


def _versions(look: _Look) -> dict[str, Any]:
    page = _newest_versions(look)
    return {"page": page, "packages": {one.number: _package(look, one) for one in page["items"]}}


def _formats(look: _Look) -> dict[str, Any]:
    _, context, holding, version = look
    files, sizes, looked_at = Counter[tuple[str, bytes]](), Counter[tuple[str, bytes]](), 0
    top = assets.PACKAGE if holding.door == "deposit" else b"/"
    for entry in islice(queries.beneath(context, holding, version.number, top), queries.MAX_LOOKED_AT):
        looked_at += 1
        if entry.has_content:
            files[key := (entry.format or "", splitext(entry.path)[1].lower())] += 1
            sizes[key] += entry.size
    return {
        "formats": [(*key, number, sizes[key]) for key, number in files.most_common(_FORMATS)],
        "known": dict(registries.list_file_types(context, registries.ListByName())),
        "total": files.total(),
        "more": max(len(files) - _FORMATS, 0),
        "is_cut": looked_at == queries.MAX_LOOKED_AT,
    }


def _copies(look: _Look) -> dict[str, Any]:
    return {"copies": summarize(look.context.app.repo, look.holding.id)}


def _events(look: _Look) -> dict[str, Any]:
    """Its jobs, checks, repairs and deletions. The events of an ingest are in the version's package."""
    found = queries.jobs_by_age(
        look.context, JobFilter(holding=look.holding.uid), after=after(look.request.query_params, Serial)
    )
    page = paged(found, lambda job: job.id)
    since = islice(events_of(look.context.catalog, look.holding.id, backwards=True), PAGE_LENGTH)
    return {
        "page": page,
        "files": queries.file_names(look.context, page["items"]),
        "since": [one.event for one in since],
    }


def _newest_versions(look: _Look) -> dict[str, Any]:
    before = after(look.request.query_params, Ordinal, look.holding.newest.number + 1)
    with look.context.catalog.reading() as tx:
        return paged(versions_before(tx, look.holding.id, before, PAGE_LENGTH + 1), lambda one: one.number)


def _package(look: _Look, version: Version) -> Package | None:
    if look.holding.door != "deposit" or not version.finished:
        return None
    return deposit.package_of(look.context, look.holding, None, version.number)


_TABS: dict[_Tab, Callable[[_Look], dict[str, Any]]] = {
    "files": _files,
    "versions": _versions,
    "formats": _formats,
    "copies": _copies,
    "events": _events,
}

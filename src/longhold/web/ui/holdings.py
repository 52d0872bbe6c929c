"""The page of one holding, with tabs for its files, versions, formats, copies and events."""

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
    cursor_key,
    exact_path,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
    render,
)

users = page_router("use")
readers = page_router("read")
ROUTERS = [readers, users]

_Tab = Literal["files", "versions", "formats", "copies", "events"]
_ENTRIES_PER_PAGE = 200
_MAX_FORMATS = 100
_MAX_LOST_FILES = 20


class _TabRequest(NamedTuple):
    request: Request
    context: RequestContext
    holding: Holding
    version: Version


@readers.get("/holdings/{id}")
def holding_page(
    request: Request, context: Context, id: Id, tab: _Tab = "files", version: Number = None
) -> Response:
    holding = context.holding(id)
    tab_request = _TabRequest(request, context, holding, context.version(holding, version))
    with context.catalog.reading() as tx:
        lost_files = beyond_repair(tx, holding.id)[1]
    values = {
        "lost": list(
            islice(
                (finding for finding in damaged_files(context.app.repo, id) if finding.code == "lost"),
                _MAX_LOST_FILES,
            )
        )
        if lost_files
        else [],
        "lost_files": lost_files,
        "holding": holding,
        "version": tab_request.version,
        "package": _package(tab_request, tab_request.version),
        "retention": (retention := retention_of(holding)),
        "may_delete": context.who.meets("delete") and context.who.may_change(holding) and not retention,
        "tab": tab,
        "tabs": _TABS,
        "is_stale": bool(context.app.warnings_for_listings()),
    }
    return render(request, "holding.html", values | _TABS[tab](tab_request))


@users.post("/holdings/{id}/dips")
def request_dip_by_form(context: Context, id: Id, form: Form, version: Number = None) -> Response:
    what = field_text(form, "what")
    request = deposit.RequestDip(id, "tar" if what == "tar" else "zip", None, version, what == "metadata")
    job = deposit.request_dip(context, request)
    return redirect_with_notice(f"/jobs/{job.id}", "dip")


@users.post("/holdings/{id}/verify")
def verify_by_form(context: Context, id: Id) -> Response:
    job = storage.verify(context, storage.Verify(id, context.app.settings.audit.repair))
    return redirect_with_notice(f"/jobs/{job.id}", "verify")


def _files_tab(tab_request: _TabRequest) -> dict[str, Any]:
    request, context, holding, version = tab_request
    if (folder := exact_path(request)) is None:
        folder = assets.PACKAGE if holding.door == "deposit" else _top_folder(tab_request)
    found = queries.children(
        context,
        holding,
        version.number,
        folder,
        cursor_key(request.query_params, bytes, b""),
        _ENTRIES_PER_PAGE + 1,
    )
    if (
        not found
        and folder != b"/"
        and queries.entry(context, holding, version.number, folder).kind != "directory"
    ):
        raise NotFound(f"{show(folder)} is not a folder")
    page = paged(found, lambda entry: entry.path.rpartition(b"/")[2], _ENTRIES_PER_PAGE)
    page["items"].sort(key=lambda entry: entry.kind != "directory")
    return {"folder": folder, "trail": list(lineage(folder))[::-1], "page": page}


def _top_folder(tab_request: _TabRequest) -> bytes:
    """Return the deepest folder that contains everything in the version."""
    _, context, holding, version = tab_request
    folder = b"/"
    while True:
        found = queries.children(context, holding, version.number, folder, b"", 2)
        if len(found) != 1 or found[0].kind != "directory" or not is_within(version.source, found[0].path):
            return folder
        folder = found[0].path


def _versions_tab(tab_request: _TabRequest) -> dict[str, Any]:
    page = _newest_versions(tab_request)
    return {
        "page": page,
        "packages": {version.number: _package(tab_request, version) for version in page["items"]},
    }


def _formats_tab(tab_request: _TabRequest) -> dict[str, Any]:
    _, context, holding, version = tab_request
    files, sizes, looked_at = Counter[tuple[str, bytes]](), Counter[tuple[str, bytes]](), 0
    top = assets.PACKAGE if holding.door == "deposit" else b"/"
    for entry in islice(queries.beneath(context, holding, version.number, top), queries.MAX_LOOKED_AT):
        looked_at += 1
        if entry.has_content:
            files[key := (entry.format or "", splitext(entry.path)[1].lower())] += 1
            sizes[key] += entry.size
    return {
        "formats": [(*key, number, sizes[key]) for key, number in files.most_common(_MAX_FORMATS)],
        "known": dict(registries.list_file_types(context, registries.ListByName())),
        "total": files.total(),
        "more": max(len(files) - _MAX_FORMATS, 0),
        "is_cut": looked_at == queries.MAX_LOOKED_AT,
    }


def _copies_tab(tab_request: _TabRequest) -> dict[str, Any]:
    return {"copies": summarize(tab_request.context.app.repo, tab_request.holding.id)}


def _events_tab(tab_request: _TabRequest) -> dict[str, Any]:
    """List the holding's jobs, checks, repairs and deletions. The version's package has the ingest events."""
    found = queries.jobs_by_age(
        tab_request.context,
        JobFilter(holding=tab_request.holding.uid),
        after=cursor_key(tab_request.request.query_params, Serial),
    )
    page = paged(found, lambda job: job.id)
    events = islice(
        events_of(tab_request.context.catalog, tab_request.holding.id, backwards=True), PAGE_LENGTH
    )
    return {
        "page": page,
        "files": queries.file_names(tab_request.context, page["items"]),
        "since": [item.event for item in events],
    }


def _newest_versions(tab_request: _TabRequest) -> dict[str, Any]:
    before = cursor_key(tab_request.request.query_params, Ordinal, tab_request.holding.newest.number + 1)
    with tab_request.context.catalog.reading() as tx:
        return paged(
            versions_before(tx, tab_request.holding.id, before, PAGE_LENGTH + 1),
            lambda version: version.number,
        )


def _package(tab_request: _TabRequest, version: Version) -> Package | None:
    if tab_request.holding.door != "deposit" or not version.finished:
        return None
    return deposit.package_of(tab_request.context, tab_request.holding, None, version.number)


_TABS: dict[_Tab, Callable[[_TabRequest], dict[str, Any]]] = {
    "files": _files_tab,
    "versions": _versions_tab,
    "formats": _formats_tab,
    "copies": _copies_tab,
    "events": _events_tab,
}

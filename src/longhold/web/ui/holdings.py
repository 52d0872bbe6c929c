"""The tabs of a holding's page."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from os.path import splitext
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from longhold.catalog.holdings import versions_before
from longhold.catalog.jobs import JobFilter
from longhold.errors import NotFound
from longhold.lifecycle.labels import all_versions
from longhold.model import Version
from longhold.nearline.archived import former_paths
from longhold.nearline.browsing import PAGE_LENGTH as FOLDER_PAGE_LENGTH
from longhold.nearline.browsing import Order, View, page_of_folder
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.version_changes import Changes
from longhold.service import deposit, descriptions, later_checks, queries, registries, storage
from longhold.service.operation import ById, Ordinal, Serial
from longhold.tiering.copy_summary import summarize
from longhold.util.names import is_within, lineage, moved, parent, split
from longhold.web.routes import Context, Id, Number
from longhold.web.ui.holding_events import events_page
from longhold.web.ui.holding_page import HoldingPage, open_page, users_totals
from longhold.web.ui.holding_settings import settings_values
from longhold.web.ui.pages import (
    PAGE_LENGTH,
    Form,
    cursor_key,
    exact_path,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
)

readers, users = page_router("read"), page_router("use")
ROUTERS = [readers, users]

_Tab = Literal["files", "description", "versions", "changes", "formats", "copies", "events", "settings"]
_MAX_FORMATS = 100
_MAX_CHOICES = 200  # Of versions, in a menu.


@readers.get("/holdings/{id}")
def holding_page(
    request: Request,
    context: Context,
    id: Id,
    tab: _Tab = "files",
    version: Number = None,
    old: Number = None,
    sort: Order = "name",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    shown = open_page(request, context, id, version)
    if tab not in shown.tabs:
        raise NotFound("you do not have permission to see this tab")
    if tab == "files":
        view = View(field_text(request.query_params, "filter"), sort, "down" in request.query_params, page)
        return shown.render(tab, _files_tab(shown, view))
    return shown.render(tab, _changes_tab(shown, old, page) if tab == "changes" else _TABS[tab](shown))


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


@users.post("/holdings/{id}/identify")
def identify_by_form(context: Context, id: Id) -> Response:
    return redirect_with_notice(f"/jobs/{later_checks.identify(context, ById(id)).id}", "check")


@users.post("/holdings/{id}/scan")
def scan_by_form(context: Context, id: Id) -> Response:
    return redirect_with_notice(f"/jobs/{later_checks.scan(context, ById(id)).id}", "check")


def _files_tab(shown: HoldingPage, view: View) -> dict[str, Any]:
    """The parameter `path` names a folder, or a file whose place in its folder is to be shown."""
    archived, top, asked = shown.archived, top_folder(shown), exact_path(shown.request)
    path = _same_place(shown, asked) if asked else top
    found = path and next((one for one in lineage(path) if archived.exists(one)), None)
    folder = found or top
    if (entry := archived.lookup([folder]).get(folder)) and entry.kind != "directory":
        folder, view = parent(folder), view._replace(at=split(folder)[1])
    trail = [
        one for one in reversed(list(lineage(folder))) if is_within(one, top) or not is_within(folder, top)
    ]
    return {
        "folder": folder,
        "top": top,
        "trail": trail,
        "is_elsewhere": path not in (b"/", top, found),
        "view": view,
        "page": page_of_folder(shown.context.catalog, shown.holding.id, shown.version.number, folder, view),
        "is_offline": archived.is_offline,
        "choices": _version_choices(shown),
    }


def top_folder(shown: HoldingPage) -> bytes:
    """Return the deepest folder that contains everything in the version."""
    if shown.holding.door == "deposit":
        return b"/" if (folders := shown.package_folders())[1:] else folders[0]
    found = shown.archived.children(shown.version.base, b"", 2)
    return found[0].path if len(found) == 1 and found[0].kind == "directory" else shown.version.base


def _same_place(shown: HoldingPage, path: bytes) -> bytes:
    """Return where this version has a path of another version, which differs if the folder has moved."""
    if shown.archived.exists(path):
        return path
    moves = [one for one in all_versions(shown.context.catalog, shown.holding) if one.moved_from]
    for _, former in former_paths((one for one in moves if one.number > shown.version.number), path):
        path = former
    for one in moves:
        if one.moved_from and one.number <= shown.version.number and is_within(path, one.moved_from):
            path = moved(path, one.moved_from, one.source)
    return path


def _version_choices(shown: HoldingPage) -> list[Version]:
    with shown.context.catalog.reading() as tx:
        newest = versions_before(tx, shown.holding.id, shown.holding.newest.number + 1, _MAX_CHOICES)
    return newest + [shown.version] * (shown.version.number < newest[-1].number)


def _changes_tab(shown: HoldingPage, old: int | None, page: int) -> dict[str, Any]:
    _, context, holding, new = shown
    versions = list(all_versions(context.catalog, holding))
    old = old or max((one.number for one in versions if one.number < new.number), default=None)
    # The user may have chosen the two versions in either order.
    numbers = sorted({old or new.number, new.number})
    *before, after = (InCatalog(context.app.repo, holding, context.version(holding, one)) for one in numbers)
    changes = Changes(before[0] if before else after if old else None, after, versions, [])
    wanted = range((page - 1) * FOLDER_PAGE_LENGTH, page * FOLDER_PAGE_LENGTH)
    listed = [change for place, change in enumerate(changes) if place in wanted]
    pages = -(-changes.counts.total() // FOLDER_PAGE_LENGTH)
    return {
        "changes": changes,
        "listed": listed,
        "number": page,
        "pages": pages,
        "choices": _version_choices(shown),
    }


def _description_tab(shown: HoldingPage) -> dict[str, Any]:
    request, context, holding, version = shown
    wanted = descriptions.ListDescriptions(
        holding.id, version.number, cursor_key(request.query_params, Serial, 0)
    )
    return {"page": paged(descriptions.list_descriptions(context, wanted).pairs, lambda pair: pair[0])}


def _versions_tab(shown: HoldingPage) -> dict[str, Any]:
    request, context, holding, _ = shown
    before = cursor_key(request.query_params, Ordinal, holding.newest.number + 1)
    with context.catalog.reading() as tx:
        page = paged(versions_before(tx, holding.id, before, PAGE_LENGTH + 1), lambda version: version.number)
    return {
        "page": page,
        "packages": {version.number: shown.package(version) for version in page["items"]},
        "counts": {version.number: users_totals(context, holding, version) for version in page["items"]},
    }


def _formats_tab(shown: HoldingPage) -> dict[str, Any]:
    _, context, holding, version = shown
    files, sizes, looked_at = Counter[tuple[str, bytes]](), Counter[tuple[str, bytes]](), 0
    tops = shown.package_folders() if holding.door == "deposit" else [b"/"]
    listed = (entry for top in tops for entry in queries.beneath(context, holding, version.number, top))
    for entry in islice(listed, queries.MAX_LOOKED_AT):
        looked_at += 1
        if entry.has_content:
            files[key := (entry.format or "", splitext(entry.path)[1].lower())] += 1
            sizes[key] += entry.size
    return {
        "formats": [(*key, number, sizes[key]) for key, number in files.most_common(_MAX_FORMATS)],
        "known": dict(registries.list_file_types(context, registries.ListByName()))
        if context.who.meets("use")
        else {},
        "has_scanner": bool(context.app.settings.scan.clamd),
        "total": files.total(),
        "more": max(len(files) - _MAX_FORMATS, 0),
        "is_cut": looked_at == queries.MAX_LOOKED_AT,
    }


def _copies_tab(shown: HoldingPage) -> dict[str, Any]:
    repo = shown.context.app.repo
    health = {name: store.health() for name, store in repo.stores.items() if not repo.is_slow(name)}
    return {"copies": summarize(repo, shown.holding.id), "health": health}


def _events_tab(shown: HoldingPage) -> dict[str, Any]:
    """List the holding's preservation events and its jobs."""
    request, context, holding, _ = shown
    after = cursor_key(request.query_params, Serial)
    page = paged(
        queries.jobs_by_age(context, JobFilter(holding=holding.uid), after=after), lambda job: job.id
    )
    return {
        "page": page,
        "files": queries.file_names(context, page["items"]),
        "history": events_page(shown),
    }


_TABS: dict[_Tab, Callable[[HoldingPage], dict[str, Any]]] = {
    "description": _description_tab,
    "versions": _versions_tab,
    "formats": _formats_tab,
    "copies": _copies_tab,
    "events": _events_tab,
    "settings": settings_values,
}

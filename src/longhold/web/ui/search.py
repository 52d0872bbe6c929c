"""The list of holdings, and one search over labels, tags, metadata and the names of files and packages."""

import re
from collections.abc import Iterator
from glob import escape
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from longhold.catalog import packs
from longhold.catalog.holdings import HoldingFilter
from longhold.errors import UsageError
from longhold.lifecycle.descriptions import Descriptions
from longhold.model import Holding, Package
from longhold.model.descriptions import title_in
from longhold.service import deposit, descriptions, holdings, queries
from longhold.service.context import RequestContext
from longhold.service.holdings import SearchKey
from longhold.service.operation import Name, Ordinal, Paged, Serial
from longhold.util.names import as_text, folded, unquote
from longhold.web.routes import Context, path_of
from longhold.web.ui.holding_page import users_totals
from longhold.web.ui.pages import PAGE_LENGTH, cursor_key, field_text, page_of, page_router, paged, render

users = page_router("use")
ROUTERS = [users]

# The number of results of each kind while all kinds are shown.
_PREVIEW_LENGTH = 10
_MAX_HOLDINGS_OPENED = 500  # For one page of a search by the name of a package.


@users.get("/holdings")
def holdings_page(request: Request, context: Context) -> Response:
    query = request.query_params
    searches = {
        "labels": _by_label,
        "packages": _by_package_name,
        "metadata": _by_metadata,
        "files": _by_file_name,
    }
    only = query.get("in") if (text := field_text(query, "q")) else "labels"
    if only in searches:
        found = {only: searches[only](context, text, query, PAGE_LENGTH)}
    else:
        found = {
            name: search(context, text, QueryParams(), _PREVIEW_LENGTH) for name, search in searches.items()
        }
    listed = found["labels"]["items"] if "labels" in found else []
    if listed and "metadata" in found:  # A label or a tag is found in both ways, and is shown once.
        ids, hits = {holding.id for holding in listed}, found["metadata"]["items"]
        hits[:] = [(key, hit) for key, hit in hits if hit.package or hit.files or hit.asset not in ids]
    values: dict[str, Any] = {
        "text": text,
        "found": found,
        "facts": {holding.id: _facts(context, holding) for holding in listed},
    }
    with context.catalog.reading() as tx:
        values["damaged"] = {
            id: packs.beyond_repair(tx, id)[1]
            for id in {*packs.holdings_with_damage(tx)} & {one.id for one in listed}
        }
    return render(request, "holdings.html", values | {"is_stale": bool(context.app.warnings_for_listings())})


def _facts(context: RequestContext, holding: Holding) -> dict[str, Any]:
    with context.catalog.reading() as tx:
        title = title_in(Descriptions(tx, holding).of())
    return {"title": title, "tags": holding.tags, "totals": users_totals(context, holding, holding.newest)}


def _by_label(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    name, colon, value = query.get("tag", "").partition(":")
    wanted = HoldingFilter(tags={name: value} if colon else {}, text=text or None)
    found = queries.holdings_by_age(context, wanted, after=cursor_key(query, Serial), backwards=True)
    return paged(found, lambda holding: holding.id, length)


def _by_package_name(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    def matches() -> Iterator[tuple[int, tuple[Holding, Package] | None]]:
        after, part = cursor_key(query, Serial), folded(text)
        deposited = queries.holdings_by_age(context, HoldingFilter("deposit"), after=after, backwards=True)
        for number, holding in enumerate(deposited, 1):
            listed = deposit.list_packages(context, deposit.ListPackages(holding.id))
            named = [one for one in listed if part in folded(as_text(unquote(one.file_name)))]
            if named:
                yield holding.id, (holding, named[-1])
            if number % _MAX_HOLDINGS_OPENED == 0:
                yield holding.id, None

    return page_of(Paged(matches()), length)


def _by_metadata(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    last = cursor_key(query, tuple[Name, Name, Ordinal])
    try:
        found = descriptions.search(context, descriptions.Search(text, after=last)).pairs
    except UsageError:  # A text such as "*" has no word, but may still match a label or a file.
        return {"items": [], "next": None}
    return paged(found, lambda pair: pair[0], length)


def _by_file_name(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    """Search all versions. A text without `*` or `?` is a part of a name, or of the end of a path."""
    pattern = path_of(text)
    if not re.search(rb"[*?]", pattern):
        part = escape(pattern.rstrip(b"/") or b"/")
        pattern = part.lstrip(b"/") + b"*" if part.startswith(b"/") else b"*%s*" % part
    request = holdings.FindEntries(
        pattern, all_versions=True, after=cursor_key(query, SearchKey), ignore_case=True
    )
    page = page_of(holdings.find_entries(context, request), length)
    # The states of one file come oldest first, so this keeps the newest.
    return page | {"items": list({(one.holding.id, one.entry.path): one for one in page["items"]}.values())}

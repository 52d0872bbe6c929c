"""The list of holdings, and one search over labels, metadata and file names."""

from typing import Any

from fastapi import Request, Response
from starlette.datastructures import QueryParams

from longhold.catalog import packages
from longhold.catalog.holdings import HoldingFilter
from longhold.catalog.search_index import Hit
from longhold.deposit import assets
from longhold.errors import UsageError
from longhold.fs.patterns import has_magic
from longhold.model import Holding
from longhold.service import holdings, queries
from longhold.service.context import RequestContext
from longhold.service.holdings import SearchKey
from longhold.service.operation import Name, Ordinal, Serial
from longhold.web.routes import Context, path_of
from longhold.web.ui import wording
from longhold.web.ui.pages import PAGE_LENGTH, cursor_key, field_text, page_of, page_router, paged, render

users = page_router("use")
ROUTERS = [users]

# The number of results of each kind while all three kinds are shown.
_PREVIEW_LENGTH = 10


@users.get("/holdings")
def holdings_page(request: Request, context: Context) -> Response:
    query, searches = (
        request.query_params,
        {"labels": _by_label, "metadata": _by_metadata, "files": _by_file_name},
    )
    only = query.get("in") if (text := field_text(query, "q")) else "labels"
    if only in searches:
        found = {only: searches[only](context, text, query, PAGE_LENGTH)}
    else:
        found = {
            name: search(context, text, QueryParams(), _PREVIEW_LENGTH) for name, search in searches.items()
        }
    titles = _titles(context, found["labels"]["items"] if "labels" in found else [])
    values = {"text": text, "found": found, "titles": titles}
    return render(request, "holdings.html", values | {"is_stale": bool(context.app.warnings_for_listings())})


def _titles(context: RequestContext, listed: list[Holding]) -> dict[int, str | None]:
    with context.catalog.reading() as tx:
        newest = {
            holding.id: packages.of_version(tx, holding.id, holding.newest.number) for holding in listed
        }
    return {number: wording.title_of(package) for number, package in newest.items() if package}


def _by_label(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    found = queries.holdings_by_age(
        context, HoldingFilter(label_part=text or None), after=cursor_key(query, Serial), backwards=True
    )
    return paged(found, lambda holding: holding.id, length)


def _by_metadata(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    last = cursor_key(query, tuple[Name, Ordinal, Serial])
    try:
        found = assets.hits(context.catalog, text, context.scope, last and Hit(*last))
    except UsageError:  # A text such as "*" has no word, but may still match a label or a file.
        return {"items": [], "next": None}
    return paged(found, lambda pair: pair[0], length)


def _by_file_name(context: RequestContext, text: str, query: QueryParams, length: int) -> dict[str, Any]:
    pattern = path_of(text)
    if not has_magic(pattern) and b"/" not in pattern:
        pattern = b"*%s*" % pattern
    return page_of(
        holdings.find_entries(context, holdings.FindEntries(pattern, after=cursor_key(query, SearchKey))),
        length,
    )

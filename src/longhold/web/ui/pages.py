"""What all pages share: routers, forms, paging, templates and the error page."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from rich.filesize import decimal
from starlette.datastructures import FormData, QueryParams

from longhold.accounts.principal import AccessLevel
from longhold.errors import LongholdError
from longhold.model import PAUSE_REASONS
from longhold.model.descriptions import title_in
from longhold.notifications import alerts
from longhold.service.context import RequestContext
from longhold.service.operation import Paged
from longhold.util.advice import without_shell_advice
from longhold.util.clock import now
from longhold.util.names import as_bytes, parent, quote, show, split, unquote
from longhold.util.units import count, duration
from longhold.web import downloads, sessions
from longhold.web.paging import decode_cursor, encode_cursor
from longhold.web.routes import API, router
from longhold.web.ui import wording

T = TypeVar("T")

_ERROR_TITLES = {
    400: "Something in the request is wrong",
    403: "You may not do that",
    404: "Not found",
    409: "That cannot be done now",
    422: "Something in the address is wrong",
    500: "That has failed",
    503: "The archive cannot do that at the moment",
}
NO_SUCH_PAGE = "there is no page at this address. Check the address for a typing mistake."
PAGE_LENGTH = 50

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    # With "no-referrer", a browser would send no Origin header, even with our own forms.
    "Referrer-Policy": "same-origin",
}


class View(NamedTuple):
    """The template and values of a page whose block `live` is rendered again while the page is open."""

    template: str
    values: dict[str, Any]


def page_router(need: AccessLevel | None) -> APIRouter:
    return router(need, prefix="", takes_basic=False, for_pages=True)


async def _form(request: Request) -> FormData:
    return FormData(list(await sessions.form_fields(request)))


Form = Annotated[FormData, Depends(_form)]


def allow_only_once(context: RequestContext, form: FormData) -> None:
    """Give the request a key that a reload repeats. A new form differs in its random field `form_id`."""
    key = hashlib.sha256(ascii((context.who.name, form.multi_items())).encode()).hexdigest()
    context.submission = context.submission._replace(idempotency_key=key)


def field_text(form: FormData | QueryParams, name: str) -> str:
    """Return a field's value, without the spaces that often surround pasted text."""
    return str(form.get(name, "")).strip()


def exact_path(request: Request) -> bytes | None:
    given = request.query_params.get("path")
    return None if given is None else b"/" + as_bytes(given).strip(b"/")


def paged(items: Iterable[T], key: Callable[[T], object], length: int = PAGE_LENGTH) -> dict[str, Any]:
    return page_of(Paged.by(key, items), length)


def page_of(listed: Paged[T], length: int = PAGE_LENGTH) -> dict[str, Any]:
    """Return the first `items` of the list, and the cursor `next`, which is None if no more follow."""
    items, next_key = listed.first_page(length)
    return {"items": items, "next": encode_cursor(next_key)}


def cursor_key(query: QueryParams, kind: Any, default: Any = None) -> Any:
    """Return the key in the query's cursor, or `default` on the first page."""
    return decode_cursor(cursor, kind) if (cursor := query.get("after")) else default


def render(request: Request, template: str, values: Mapping[str, Any], status: int = 200) -> Response:
    context = getattr(request.state, "context", None)
    shared = common_values(
        context and context.who, sessions.csrf_token(request), request.url.path, request.query_params
    )
    return HTMLResponse(environment().get_template(template).render({**shared, **values}), status, _HEADERS)


def common_values(who: object, csrf: str, path: str, query: QueryParams) -> dict[str, Any]:
    notice = wording.NOTICES.get(query.get("done", ""))
    return {
        "who": who,
        "csrf": csrf,
        "path": path,
        "query": query,
        "link": partial(_link, path, query),
        "notice": notice,
        "fault": None,
        "field_errors": {},
        "typed": {},
        "is_stale": False,
    }


def refused(form: FormData | QueryParams, error: LongholdError) -> dict[str, Any]:
    """Return the values with which a page shows a form again: what was typed, and the error.

    The error appears beside the field that `in_field` has named, or else at the top of the page.
    """
    if error.field:
        return {"typed": form, "field_errors": {error.field: str(error)}}
    return {"typed": form, "fault": str(error)}


def redirect_with_notice(path: str, notice: str, **query: object) -> Response:
    """Redirect after a form.

    The URL has only the notice's name, so no link can put its own text on a page.
    """
    assert notice in wording.NOTICES
    return RedirectResponse(f"{path}?{urlencode({'done': notice} | query)}", 303)


def wants_html(request: Request) -> bool:
    """Return whether an error should be shown as a page.

    That holds for pages, for downloads that a page links to, and for unknown paths opened in a browser.
    """
    is_browsing = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    is_ours = (
        sessions.secret_of(request)
        or sessions.link_secret_of(request)
        or not request.url.path.startswith("/api/")
    )
    return getattr(request.state, "is_page", False) or bool(is_browsing and is_ours)


def error_page(request: Request, status: int, detail: str, headers: Mapping[str, str]) -> Response:
    if status == 401 and not request.url.path.startswith("/auth/"):
        page = (
            request.scope["raw_path"] + b"?" + request.scope["query_string"]
            if request.method == "GET"
            else b"/"
        )
        page = page.rstrip(b"?")
        return RedirectResponse("/sign-in" + ("" if page == b"/" else f"?{urlencode({'page': page})}"), 303)
    if status == 404 and detail == HTTPStatus.NOT_FOUND.phrase:
        detail = NO_SUCH_PAGE
    response = render(
        request,
        "problem.html",
        {
            "title": _ERROR_TITLES.get(status) or HTTPStatus(status).phrase,
            "detail": wording.with_plain_permissions(detail),
        },
        status,
    )
    response.headers.update({name: value for name, value in headers.items() if name != "WWW-Authenticate"})
    return response


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters |= {
        "size": decimal,
        "number": "{:,}".format,
        "count": count,
        "duration": duration,
        "age": _age,
        "time": _time,
        "modified": _modified,
        "show": show,
        "quoted": quote,
        "unquoted": unquote,
        "parent": parent,
        "name": lambda path: split(path)[1],
        "without_shell_advice": without_shell_advice,
        "prose": wording.prose,
        "sentence": wording.sentence,
        "with_headings": _with_headings,
        "alert_title": alerts.title_of,
    }
    jinja.globals |= {
        "API": API,
        "PAUSE_REASONS": PAUSE_REASONS,
        "VERSION": version("longhold"),
        "words": wording,
        "title_in": title_in,
        "random_id": secrets.token_hex,
        "file_url": partial(downloads.file_url, ""),
    }
    return jinja


def _link(path: str, query: QueryParams, /, **changes: object) -> str:
    """Return this page's URL with changed parameters.

    A list starts at its first page unless `after` is given.
    """
    kept = {name: value for name, value in query.items() if name not in ("after", "done")} | changes
    search = urlencode({name: value for name, value in kept.items() if value}, errors="surrogateescape")
    return f"{path}?{search}".rstrip("?")


def _with_headings(rows: str, headings: Sequence[str]) -> Markup:
    """Give each cell its column's heading, which a phone shows beside it. The rows are escaped already."""
    column = 0

    def with_heading(tag: re.Match[str]) -> str:
        nonlocal column
        column = column + 1 if tag[0] == "<td" else 0
        heading = headings[column - 1].rstrip("#~") if 1 < column <= len(headings) else ""
        return f'<td data-heading="{escape(heading)}"' if heading else tag[0]

    return Markup(re.sub(r"<t[rd]\b", with_heading, rows))


def _time(time: datetime, seconds: bool = False) -> Markup:
    """Return a `time` element, which the script converts to the reader's time zone."""
    text = f"{time:%Y-%m-%d %H:%M:%S}" if seconds else f"{time:%Y-%m-%d %H:%M}"
    exact = Markup(" data-seconds") if seconds else ""
    return Markup('<time datetime="{}"{}>{} UTC</time>').format(f"{time:%Y-%m-%dT%H:%M:%SZ}", exact, text)


def _modified(seconds: int) -> str:
    """Format a modification time. File systems allow times that `datetime` cannot represent."""
    try:
        return _time(datetime.fromtimestamp(seconds, UTC))
    except (OverflowError, OSError, ValueError):
        return f"{seconds:,} s from 1970"


def _age(since: datetime) -> str:
    """Format an age in whole minutes at the finest, so that a live page does not change every second."""
    return duration(now() - since) if now() - since >= timedelta(minutes=1) else "under a minute"

"""Keep an open page up to date: render its live block every second, and send it when it has changed."""

import logging
import re
from contextlib import suppress

import anyio
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.datastructures import QueryParams

from longhold.errors import Forbidden, NotFound, Unauthorized, as_longhold_error
from longhold.service.context import RequestContext, Submission
from longhold.web import sessions
from longhold.web.routes import address_of, is_own_origin, site_of
from longhold.web.ui import dashboard, jobs, manage, pages

sockets = APIRouter()
ROUTERS = [sockets]

_SECONDS = 1
# So that the script can tell a quiet archive from a dead connection.
_SIGN_OF_LIFE_EVERY = 5
# The script loads the page anew on the first, and connects again on any other.
_NO_ACCESS, _TRY_AGAIN = 4403, 1013

log = logging.getLogger("longhold.web")


@sockets.websocket("/live")
async def live(socket: WebSocket, page: str = "/") -> None:
    # A browser sends the cookie along, whichever site's script opens the socket.
    if not is_own_origin(socket, socket.headers.get("origin", "")):
        await socket.close()
        return
    await socket.accept()
    async with anyio.create_task_group() as together:
        together.start_soon(_send_changes, socket, page)
        await socket.receive()  # A page sends nothing, so this is its end.
        together.cancel_scope.cancel()


async def _send_changes(socket: WebSocket, page: str) -> None:
    sent, quiet, threads = None, 0, site_of(socket).live_pages
    with suppress(WebSocketDisconnect):
        while True:
            try:
                html = await anyio.to_thread.run_sync(_block_of, socket, page, limiter=threads)
            except (Unauthorized, Forbidden, NotFound):
                return await socket.close(_NO_ACCESS)
            except Exception as error:
                log.warning("a page cannot be kept live: %s", as_longhold_error(error), exc_info=True)
                return await socket.close(_TRY_AGAIN)
            quiet = quiet + 1 if html == sent else 0
            if quiet % _SIGN_OF_LIFE_EVERY == 0:
                await socket.send_text("" if quiet else html)
            sent = html
            await anyio.sleep(_SECONDS)


def _block_of(socket: WebSocket, page: str) -> str:
    """The session and its rights are checked each time."""
    site, (path, _, search) = site_of(socket), page.partition("?")
    context = RequestContext(
        site.app, site.gate.by_session(sessions.secret_of(socket), address_of(socket)), Submission("ui")
    )
    view = _view_of(context, path, query := QueryParams(search))
    template = pages.environment().get_template(view.template)
    values = pages.common_values(context.who, sessions.proof_for(socket), path, query) | view.values
    return "".join(template.blocks["live"](template.new_context(values)))


def _view_of(context: RequestContext, path: str, query: QueryParams) -> pages.View:
    if path == "/":
        return dashboard.view(context, query)
    if path == "/manage":
        return manage.view(context)
    if path == "/jobs":
        return jobs.list_view(context, query)
    if path == "/deposit":
        return jobs.deposit_view(context)
    if found := re.fullmatch("/jobs/([0-9]{1,18})", path):
        return jobs.job_view(context, int(found[1]), query)
    raise NotFound("that page is not live")

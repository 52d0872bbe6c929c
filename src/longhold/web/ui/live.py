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
from longhold.web.ui import admin, dashboard, jobs, pages

sockets = APIRouter()
ROUTERS = [sockets]

_REFRESH_SECONDS = 1
# An empty message is sent this often, so that the script can tell an idle archive from a dead connection.
_KEEPALIVE_EVERY = 5
# WebSocket close codes. The script reloads the page after `_NO_ACCESS`, and reconnects after any other.
_NO_ACCESS, _TRY_AGAIN = 4403, 1013

log = logging.getLogger("longhold.web")


@sockets.websocket("/live")
async def live(socket: WebSocket, page: str = "/") -> None:
    # A browser sends the cookie even if another site's script opens the socket.
    if not is_own_origin(socket, socket.headers.get("origin", "")):
        await socket.close()
        return
    await socket.accept()
    async with anyio.create_task_group() as task_group:
        task_group.start_soon(_send_changes, socket, page)
        await socket.receive()  # A page sends nothing, so this returns when the page is closed.
        task_group.cancel_scope.cancel()


async def _send_changes(socket: WebSocket, page: str) -> None:
    sent, unchanged, threads = None, 0, site_of(socket).live_page_threads
    with suppress(WebSocketDisconnect):
        while True:
            try:
                html = await anyio.to_thread.run_sync(_render_block, socket, page, limiter=threads)
            except (Unauthorized, Forbidden, NotFound):
                return await socket.close(_NO_ACCESS)
            except Exception as error:
                log.warning("a page cannot be kept live: %s", as_longhold_error(error), exc_info=True)
                return await socket.close(_TRY_AGAIN)
            unchanged = unchanged + 1 if html == sent else 0
            if unchanged % _KEEPALIVE_EVERY == 0:
                await socket.send_text("" if unchanged else html)
            sent = html
            await anyio.sleep(_REFRESH_SECONDS)


def _render_block(socket: WebSocket, page: str) -> str:
    """Render the page's live block. The session and its permissions are checked again each time."""
    site, (path, _, search) = site_of(socket), page.partition("?")
    context = RequestContext(
        site.app, site.sign_in.by_session(sessions.secret_of(socket), address_of(socket)), Submission("ui")
    )
    view = _view_of(context, path, query := QueryParams(search))
    template = pages.environment().get_template(view.template)
    values = pages.common_values(context.who, sessions.csrf_token(socket), path, query) | view.values
    return "".join(template.blocks["live"](template.new_context(values)))


def _view_of(context: RequestContext, path: str, query: QueryParams) -> pages.View:
    if path == "/":
        return dashboard.view(context, query)
    if path == "/manage":
        return admin.manage_view(context)
    if path == "/jobs":
        return jobs.list_view(context, query)
    if path == "/deposit":
        return jobs.deposit_view(context)
    if found := re.fullmatch("/jobs/([0-9]{1,18})", path):
        return jobs.job_view(context, int(found[1]), query)
    raise NotFound("that page is not live")

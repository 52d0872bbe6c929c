"""Build the web application, and serve it with uvicorn in a thread."""

import logging
import os
import socket
import threading
from contextvars import copy_context
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from longhold.accounts.sign_in import SignInService
from longhold.app.application import App
from longhold.errors import LongholdError
from longhold.web import auth, docs, links, probes, problems
from longhold.web.api import files as api_files
from longhold.web.api import operations, transfers, tus
from longhold.web.middleware import Middleware
from longhold.web.nlds import catalog, files, setup, status
from longhold.web.routes import Site
from longhold.web.ui import (
    admin,
    dashboard,
    deletion,
    descriptions,
    holding_files,
    holding_settings,
    holdings,
    jobs,
    live,
    search,
    sign_in,
    uploads,
    users,
)

_GRACE_SECONDS = 3
_MAX_HEAD_BYTES = 2**18  # NLDS's client sends a path in the query.

log = logging.getLogger("longhold.web")


class _UvicornLogHandler(logging.Handler):
    """A handler that passes uvicorn's messages to our log, at the debug level."""

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s", record.getMessage())


logging.getLogger("uvicorn").addHandler(_UvicornLogHandler())
logging.getLogger("uvicorn").propagate = False


_ABOUT = """
With this API you can archive and restore files and folders (put and get), and deposit and retrieve packages.

**Signing in.** Use Basic authentication with your name and password, or Bearer authentication with a token.

**Lists.** A list comes in pages. Each page has `items` and `next`. To get the following page, send the value
of `next` as the parameter `after`. On the last page, `next` is null.

**Jobs.** Longer work runs as a job. `GET /api/v1/jobs/{id}?wait=30` answers as soon as the job has ended,
or after 30 seconds.

**Errors.** An error is an RFC 9457 problem document. Its `code` does not change between releases.
"""


def make_app(app: App) -> FastAPI:
    api = FastAPI(
        title="longhold",
        description=_ABOUT,
        version=version("longhold"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.site = Site(app, SignInService(app.catalog, app.settings))
    api_modules = operations, api_files, tus, transfers, auth, docs, probes
    nlds_modules = files, catalog, status, setup
    page_modules = sign_in, links, live, dashboard, jobs, search, holdings, deletion, admin, users
    holding_modules = holding_files, holding_settings, descriptions, uploads
    for module in (*api_modules, *nlds_modules, *page_modules, *holding_modules):
        for router in module.ROUTERS:
            api.include_router(router)
    problems.install(api)
    api.add_middleware(Middleware)
    return api


class Server:
    """The server listens as soon as it is made, and answers requests after `start`."""

    def __init__(self, app: App) -> None:
        settings = app.settings.web
        config = uvicorn.Config(
            make_app(app),
            http="h11",
            ws="websockets-sansio",
            ws_max_size=1024,  # Pages send nothing.
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=settings.proxies,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
        )
        self._server = uvicorn.Server(config)
        self._thread: threading.Thread | None = None
        is_ipv6 = ":" in settings.host
        try:
            family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
            self._socket = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
        except OSError as error:
            reason = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else "the host name is unknown"
            )
            hint = (
                "Choose another port or address with the option --port or --host, or with the setting "
                "web.port or web.host."
            )
            raise LongholdError(
                f"cannot listen on {settings.host}:{settings.port}: {reason.lower()}", hint
            ) from None
        # asyncio sets this only on sockets that name their protocol. Without it, each response waits 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{settings.host}]" if is_ipv6 else settings.host
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"

    def start(self) -> None:
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._server.run, [self._socket]), name="http"
        )
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def close(self) -> None:
        """Stop the server. Requests in progress get a few seconds to finish."""
        self._server.should_exit = True
        if self._thread:
            self._thread.join()
        self._socket.close()

"""Serve the application with uvicorn, in a thread."""

import logging
import os
import socket
import threading
from contextvars import copy_context

import uvicorn

from longhold.app.application import App
from longhold.errors import LongholdError
from longhold.web.app import make_app

_GRACE_SECONDS = 3
_MAX_HEAD_BYTES = 2**18  # NLDS's client sends a path in the query.

log = logging.getLogger("longhold.web")


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s", record.getMessage())


logging.getLogger("uvicorn").addHandler(_Relay())
logging.getLogger("uvicorn").propagate = False


class Server:
    """It listens once it is made, and answers once it is started."""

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
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
            hint = "Give another --port or --host, or set web.port or web.host."
            raise LongholdError(
                f"cannot listen on {settings.host}:{settings.port}: {why.lower()}", hint
            ) from None
        # asyncio sets this only on sockets that name their protocol. Without it, each answer waits 40 ms.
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
        """Requests that are under way get a few seconds."""
        self._server.should_exit = True
        if self._thread:
            self._thread.join()
        self._socket.close()

"""The `web` role, which runs the HTTP server."""

import logging
import threading

from longhold.app.application import App
from longhold.catalog import accounts
from longhold.errors import Halt
from longhold.roles.base import Role
from longhold.util.names import show
from longhold.web.routes import API
from longhold.web.server import Server

_FIRST_ADMIN = "longhold user add NAME --permission admin"

log = logging.getLogger("longhold.web")


class WebRole(Role):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("web", app, stop)
        self._server = Server(app)
        self._has_started = False

    def poll(self) -> float:
        if not self._has_started:
            self._server.start()
            self._has_started = True
            self._log_startup()
        elif not self._server.is_running:
            raise Halt(
                "the web server stopped unexpectedly",
                "To see the cause, start it again with the environment variable LONGHOLD_DEBUG=1.",
            )
        return 1

    def close(self) -> None:
        self._server.close()

    def _log_startup(self) -> None:
        log.info(
            "listening on %s; open it in a browser. The API documentation is at %s%s/docs",
            self._server.url,
            self._server.url,
            API,
        )
        if roots := self.app.settings.files.roots:
            log.info("accounts may put and get files under %s", ", ".join(map(show, roots)))
        else:
            log.info(
                "users can send files from their own computers. To let them also archive files that are "
                "already on this server, set files.roots"
            )
        with self.app.catalog.reading() as tx:
            if not accounts.any_admin(tx):
                log.warning(
                    "there is no admin account, and longhold has no default password. To create an admin "
                    "account, run: %s",
                    _FIRST_ADMIN,
                )

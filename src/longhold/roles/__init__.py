"""The long-running roles. Each does what is due, turn by turn, in a thread of its own."""

import logging
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import get_args

from longhold.app.application import App
from longhold.app.logs import routing
from longhold.config.settings import RoleName
from longhold.errors import Halt, LongholdError, StoreUnavailable, TryAgain, UsageError, for_people
from longhold.notifications import alerts
from longhold.roles.auditing import Auditing
from longhold.roles.base import Role
from longhold.roles.deposit import Purging, Scheduling
from longhold.roles.heartbeat import HeartbeatThread
from longhold.roles.monitoring import Mailing, Watching
from longhold.roles.tiering import Tiering
from longhold.roles.working import Working
from longhold.util.names import show

log = logging.getLogger(__name__)

ROLES: tuple[str, ...] = get_args(RoleName)
_SIGNAL_SECONDS = 0.5
_WITHOUT_STORES = {"scheduler", "purger", "logger", "stats"}


class Roles:
    def __init__(self, app: App, names: Iterable[str], user: str, group: str, stop: threading.Event) -> None:
        self._names = list(names)
        if unknown := next((name for name in self._names if name not in ROLES), None):
            raise UsageError(f"there is no role '{show(unknown)}'", f"The roles are: {', '.join(ROLES)}.")
        if "logger" in self._names and not app.settings.broker.url:
            hint = "Set broker.url; or, on one machine, logging.files."
            raise UsageError("the logger gathers logs from a broker, and none is set", hint)
        self._app = app
        self._owners = user, group
        self._stop = stop
        self._fatal: LongholdError | None = None

    def check_stores(self) -> None:
        """A worker that cannot reach the archive would fail the jobs that others could do.

        In an outage none can, and those that are restarted then must be there when it ends. So must the
        process that tells of the outage.
        """
        if not set(self._names) <= _WITHOUT_STORES:
            try:
                self._app.check_current()
            except StoreUnavailable:
                with self._app.catalog.reading() as tx:
                    is_known = any(alert.name.startswith("store-down:") for alert in alerts.raised(tx))
                if not is_known and "stats" not in self._names:
                    raise

    def run(self) -> None:
        """Until `stop` is set, or Ctrl-C. Work in hand then goes back to the queue."""
        with ExitStack() as closer:
            roles = [closer.enter_context(closing(self._make(name))) for name in self._names]
            pulse = closer.enter_context(closing(HeartbeatThread(self._app, roles)))
            threads = [
                threading.Thread(target=self._keep_up, args=(one,), name=one.name)
                for one in (pulse, *roles, *self._mailing())
            ]
            try:
                for thread in threads:
                    thread.start()
                log.info("started: %s", ", ".join(self._names))
                # A signal that lands in another thread does not end a wait, and is handled only after it.
                while not self._stop.wait(_SIGNAL_SECONDS):
                    pass
            finally:
                self._stop.set()
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join()
        if self._fatal:
            raise self._fatal

    def run_once(self) -> None:
        """Do all that is due, and return. The purger goes first and last."""
        for name in ("purger", *(one for one in ROLES if one not in ("purger", "web")), "purger"):
            if name in self._names:
                with closing(self._make(name)) as role, routing.in_role(name):
                    role.catch_up()
        for mailing in self._mailing():
            mailing.catch_up()

    def _mailing(self) -> list[Role]:
        """Any process that knows the mail server sends. If the `stats` role knows none, it drops the mail."""
        is_wanted = self._app.settings.mail.host or "stats" in self._names
        return [Mailing(self._app, self._stop)] if is_wanted else []

    def _make(self, name: str) -> Role:
        if name == "scheduler":
            return Scheduling(self._app, self._stop, *self._owners)
        if name == "purger":
            return Purging(self._app, self._stop)
        if name == "archive-put":
            return Tiering(name, self._app, self._stop, self._owners[0])
        if name == "auditor":
            return Auditing(name, self._app, self._stop, self._owners[0])
        if name == "stats":
            return Watching(self._app, self._stop)
        if name == "logger":
            from longhold.roles.logger import Gathering

            return Gathering(self._app, self._stop)
        if name == "web":
            from longhold.roles.web import Serving

            return Serving(self._app, self._stop)
        return Working(name, self._app, self._stop)

    def _keep_up(self, role: Role) -> None:
        rest, deposit = 0.0, self._app.settings.deposit
        with routing.in_role(role.name):
            while not self._stop.wait(rest):
                try:
                    rest = role.turn()
                except Halt as error:
                    self._fatal = error
                    self._stop.set()
                except TryAgain as error:
                    log.warning("%s", error, exc_info=True)
                    rest = deposit.interval_seconds
                except Exception as error:
                    log.error("%s", error if isinstance(error, OSError) else for_people(error), exc_info=True)
                    rest = max(deposit.interval_seconds, deposit.hold_seconds)

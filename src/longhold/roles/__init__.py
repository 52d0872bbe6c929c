"""The long-running roles of `longhold run` and `longhold serve`. Each role has a thread of its own."""

import logging
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import get_args

from longhold.app import log_routing
from longhold.app.application import App
from longhold.config.settings import RoleName
from longhold.errors import Halt, LongholdError, StoreUnavailable, TryAgain, UsageError, as_longhold_error
from longhold.notifications import alerts
from longhold.roles.base import Role, TaskRole
from longhold.roles.deposit import PurgerRole, SchedulerRole
from longhold.roles.maintenance import AuditorRole, TieringRole
from longhold.roles.monitoring import HeartbeatRole, MailRole, StatsRole
from longhold.util.advice import did_you_mean
from longhold.util.names import show

log = logging.getLogger(__name__)

ROLES: tuple[str, ...] = get_args(RoleName)
_SIGNAL_SECONDS = 0.5
_WITHOUT_STORES = {"scheduler", "purger", "logger", "stats"}


class Roles:
    def __init__(self, app: App, names: Iterable[str], user: str, group: str, stop: threading.Event) -> None:
        self._names = list(names)
        if unknown := next((name for name in self._names if name not in ROLES), None):
            hint = f"{did_you_mean(unknown, ROLES)} The roles are: {', '.join(ROLES)}.".lstrip()
            raise UsageError(f"there is no role '{show(unknown)}'", hint)
        if "logger" in self._names and not app.settings.broker.url:
            hint = (
                "Set broker.url. If longhold runs on only one machine, you do not need this role: set "
                "logging.files instead."
            )
            raise UsageError(
                "the role 'logger' collects logs through a message broker (RabbitMQ), but no broker is "
                "configured",
                hint,
            )
        self._app = app
        self._owners = user, group
        self._stop = stop
        self._fatal: LongholdError | None = None

    def check_stores(self) -> None:
        """Raise if no store can be reached, because this worker would fail jobs that others could do.

        There are two exceptions. During a known outage, a restarted worker must be running when the outage
        ends. A process with the `stats` role must start in order to report the outage.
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
        """Run the roles until `stop` is set or Ctrl-C is pressed. Unfinished tasks go back to the queue."""
        with ExitStack() as closer:
            roles = [closer.enter_context(closing(self._make(name))) for name in self._names]
            heartbeat = closer.enter_context(closing(HeartbeatRole(self._app, roles)))
            threads = [
                threading.Thread(target=self._run_role, args=(role,), name=role.name)
                for role in (heartbeat, *roles, *self._mail_roles())
            ]
            try:
                for thread in threads:
                    thread.start()
                log.info("started: %s", ", ".join(self._names))
                # A signal delivered to another thread does not interrupt this wait, so the wait has to be
                # short.
                while not self._stop.wait(_SIGNAL_SECONDS):
                    pass
            finally:
                self._stop.set()
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join()
        if self._fatal:
            raise self._fatal

    def run_once(self) -> None:
        """Do all the work that is due, and return. The purger runs first and last."""
        for name in ("purger", *(other for other in ROLES if other not in ("purger", "web")), "purger"):
            if name in self._names:
                with closing(self._make(name)) as role, log_routing.in_role(name):
                    role.run_due()
        for mail_role in self._mail_roles():
            mail_role.run_due()

    def _mail_roles(self) -> list[Role]:
        """Return the mail role if this process needs one.

        Every process that knows the mail server sends email. If the `stats` role knows none, it drops the
        email.
        """
        is_wanted = self._app.settings.mail.host or "stats" in self._names
        return [MailRole(self._app, self._stop)] if is_wanted else []

    def _make(self, name: str) -> Role:
        if name == "scheduler":
            return SchedulerRole(self._app, self._stop, *self._owners)
        if name == "purger":
            return PurgerRole(self._app, self._stop)
        if name == "archive-put":
            return TieringRole(name, self._app, self._stop, self._owners[0])
        if name == "auditor":
            return AuditorRole(name, self._app, self._stop, self._owners[0])
        if name == "stats":
            return StatsRole(self._app, self._stop)
        if name == "logger":
            from longhold.roles.logger import LoggerRole

            return LoggerRole(self._app, self._stop)
        if name == "web":
            from longhold.roles.web import WebRole

            return WebRole(self._app, self._stop)
        return TaskRole(name, self._app, self._stop)

    def _run_role(self, role: Role) -> None:
        delay, deposit = 0.0, self._app.settings.deposit
        with log_routing.in_role(role.name):
            while not self._stop.wait(delay):
                try:
                    delay = role.poll()
                except Halt as error:
                    self._fatal = error
                    self._stop.set()
                except TryAgain as error:
                    log.warning("%s", error, exc_info=True)
                    delay = deposit.interval_seconds
                except Exception as error:
                    log.error(
                        "%s", error if isinstance(error, OSError) else as_longhold_error(error), exc_info=True
                    )
                    delay = max(deposit.interval_seconds, deposit.hold_seconds)

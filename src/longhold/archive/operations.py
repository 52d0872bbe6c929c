"""Run roles, and look after the services."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from longhold.accounts.principal import Principal
from longhold.archive.base import Base
from longhold.catalog import Catalog, schema
from longhold.catalog.audit import AuditFilter, audit_lines
from longhold.config import urls
from longhold.config.settings import RoleName
from longhold.errors import RedisUnavailable, UsageError
from longhold.model import (
    AuditLine,
    Heartbeat,
    Pause,
    Resolution,
    Statistics,
    Workload,
)
from longhold.model.reports import Overview
from longhold.monitoring.overview import overview
from longhold.monitoring.statistics import RESOLUTIONS
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.recovery.backup import copy_catalog
from longhold.util.iterate import one_or_many

if TYPE_CHECKING:
    from longhold.app.doctor import Check

log = logging.getLogger(__name__)


class OperationCalls(Base):
    def run(self, roles: Iterable[str], *, once: bool = False, stop: threading.Event | None = None) -> None:
        """Work in these roles until `stop` is set or, with `once`, until nothing is due."""
        from longhold.app.doctor import settings_warnings
        from longhold.app.logs.routing import logging_for
        from longhold.roles import Roles

        roles, stop, catalog = one_or_many(roles), stop or threading.Event(), self._catalog
        pool = Roles(self._app, roles, self.user, arguments.current_group(), stop)
        with logging_for(roles, self.settings, self.home), ExitStack() as closer:
            for warning in settings_warnings(self._app, self.configuration):
                log.warning("%s", warning)
            closer.callback(setattr, catalog, "stop", catalog.stop)
            catalog.stop, catalog.sits_out_outages = None if once else stop, True
            self._app.check_readable()
            self._app.policies.forget_command()
            if not once:
                pool.check_stores()
            self._check_broker(True)
            for difference in self.differences():
                log.warning("%s", difference)
            pool.run_once() if once else pool.run()

    def serve(self, *, stop: threading.Event | None = None) -> None:
        """Run the web application and every other role, until `stop` is set."""
        roles = [role for role in get_args(RoleName) if role != "logger" or self.settings.broker.url]
        self.run(roles, stop=stop)

    def nlds_config(
        self,
        user: str,
        folder: AnyPath,
        *,
        group: str | None = None,
        url: str | None = None,
        overwrite: bool = False,
    ) -> list[bytes]:
        """Write a config and a token for NLDS's client. Returns their paths."""
        from longhold.web.nlds import client_config

        account, web = self.users.get(user), self.settings.web
        Principal(account, "").require("use")
        if group is None and len(account.groups) == 1:
            group = account.groups[0]
        if group not in account.groups:
            raise UsageError(f"give one of the groups of {user}: {', '.join(account.groups)}")
        assert group
        url = url or web.url or f"http://{f'[{web.host}]' if ':' in web.host else web.host}:{web.port}"
        return client_config.write(
            next(arguments.resolved(folder)),
            url,
            user,
            group,
            lambda: self.tokens.grant(user, "nlds-config")._asdict(),
            overwrite,
        )

    def pause(self, what: str = "ingest") -> Pause:
        """Hold "ingest" or "retrieval": tasks that have begun are finished, and other jobs wait."""
        self._app.check_readable()
        return self._app.pauses.pause(what, self._actor)

    def resume(self, what: str = "ingest") -> Pause | None:
        """Returns the pause that has ended, if there was one."""
        self._app.check_readable()
        return self._app.pauses.resume(what, self._actor)

    def pauses(self) -> list[Pause]:
        return self._app.pauses.all()

    def overview(self) -> Overview:
        """All that the dashboard shows. `level` is "well", "warning" or "alarm"."""
        self._app.check_readable()
        return overview(self._app.monitor)

    def statistics(self, resolution: Resolution = "day") -> Statistics:
        if resolution not in RESOLUTIONS:
            raise UsageError(f"the resolution must be one of {', '.join(RESOLUTIONS)}")
        return self._app.monitor.statistics.get(resolution)

    def workers(self) -> list[Heartbeat]:
        """One for each role of each running process."""
        return self._app.workers.alive()

    def differences(self) -> list[str]:
        """Where running workers have other stores or areas than these settings."""
        with suppress(RedisUnavailable):
            return self._app.workers.differences()
        return []

    def workload(self) -> dict[str, Workload]:
        """By role. The figures may be a few seconds old."""
        return self._app.workers.workload()

    def audit(self, *, actor: str | None = None, event: str | None = None) -> Iterator[AuditLine]:
        """Newest first."""
        return audit_lines(self._catalog, AuditFilter(actor, event))

    def doctor(self) -> Iterator["Check"]:
        """Try every service, store and folder."""
        from longhold.app.doctor import examine

        return examine(self._app, self.configuration)

    def upgrade_catalog(self) -> tuple[str | None, str]:
        """Returns the schema's revision before and after. A catalog that was missing had none."""
        return self._catalog.upgrade(), schema.REVISION

    def copy_catalog(self, url: str, *, progress: Callable[[int], None] | None = None) -> int:
        """Copy the whole catalog into an empty database, and read it back. Returns the number of rows."""
        if problem := urls.fault_of(url, "catalog"):
            raise UsageError(f"the URL is wrong: {problem}")
        self._app.check_has_content()
        self._app.recover()
        with closing(Catalog(replace(self.settings.catalog, url=url), self.home)) as target:
            return copy_catalog(self._catalog, target, progress)

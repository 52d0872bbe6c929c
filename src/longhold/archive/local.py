"""The calls that only a home has: run the roles, and look after the catalog and the services."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from msgspec.structs import replace

from longhold.accounts.principal import Principal
from longhold.archive.base import BaseArchive
from longhold.archive.home import HomeArchive
from longhold.archive.read_only import read_only_app
from longhold.catalog import Catalog, jobs, schema
from longhold.config import locations, urls
from longhold.config.nlds_site import load_site
from longhold.config.settings import RoleName
from longhold.errors import CatalogDamaged, NotFound, RedisUnavailable, UsageError
from longhold.model import (
    Finding,
    Job,
    Progress,
    Tally,
)
from longhold.monitoring import blockers
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.nlds.reconcile import Reconciler
from longhold.packio.sweep import sweep
from longhold.recovery import backup
from longhold.recovery.backup import copy_catalog
from longhold.recovery.rebuild import rebuild
from longhold.recovery.replay import Rebuilt
from longhold.service import nlds_import
from longhold.service.accounts import tokens_of
from longhold.util.advice import did_you_mean
from longhold.util.iterate import one_or_many
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold.app.doctor import Check
    from longhold.app.store_retirement import RetiredStore
    from longhold.app.store_setup import AddedStore

log = logging.getLogger(__name__)


class Archive(HomeArchive):
    """An archive in a home folder, which is made by the first write."""

    # The files that the rebuild of a read-only archive's temporary catalog could not read.
    _unread: Sequence[Finding] = ()

    def _start(self, job_id: int, queue: bool, progress: Progress | None) -> Job:
        if self._unread:
            with self._catalog.writing() as tx:
                jobs.report(tx, job_id, Tally(), self._unread)
        return super()._start(job_id, queue, progress)

    @contextmanager
    def read_only(self) -> Iterator[Self]:
        """Yield this archive for a `verify` that changes neither the stores nor the catalog.

        The job and its findings are in a temporary copy of the catalog, so read them inside the block.
        """
        with read_only_app(self._app) as (app, unread):
            view = copy(self)
            BaseArchive.__init__(view)  # Its `users` and the like must use the temporary catalog too.
            view._app, view._unread = app, unread
            yield view

    def rebuild(self, *, force: bool = False, progress: Callable[[Rebuilt], None] | None = None) -> Rebuilt:
        """Rebuild the catalog from the stores. With `force`, do so even if it knows more than they do."""
        with suppress(CatalogDamaged):
            self._queue.notice_interrupted()
            sweep(self._repo)
        return rebuild(self._repo, force, progress)

    def rebuild_from(
        self,
        location: str | os.PathLike[str],
        *,
        name: str = "recovered",
        key_file: str | os.PathLike[str] | None = None,
        signers: Iterable[str] = (),
        endpoint: str | None = None,
        force: bool = False,
        progress: Callable[[Rebuilt], None] | None = None,
    ) -> Rebuilt:
        """Make an existing store the only store of this empty home, and rebuild the catalog from it."""
        from longhold.app.store_discovery import use_existing_store

        options = {"key_file": key_file and locations.absolute(key_file), "signers": one_or_many(signers)}
        use_existing_store(self._app, name, _store_values(location, endpoint, options))
        return self.rebuild(force=force, progress=progress)

    def add_store(
        self,
        name: str,
        location: str | os.PathLike[str],
        *,
        removable: bool = False,
        away_days: float | None = None,
        compress: bool = False,
        key_file: str | os.PathLike[str] | None = None,
        escrow: Iterable[str] = (),
        signers: Iterable[str] = (),
        first: bool = False,
        endpoint: str | None = None,
        tape: bool = True,
    ) -> "AddedStore":
        """Test a location, and add it to the settings as a permanent store. `migrate` then fills it.

        With a `key_file`, the store is encrypted. That file is created if it does not exist.
        """
        from longhold.app.store_setup import add_store

        options = {
            "removable": removable,
            "away_days": away_days,
            "compress": compress,
            "key_file": key_file and locations.absolute(key_file),
            "escrow": one_or_many(escrow),
            "signers": one_or_many(signers),
        }
        values = _store_values(location, endpoint, options) | ({} if tape else {"tape": False})
        for is_wrong, problem in (
            (removable and values["kind"] != "directory", "only a folder can be a removable store"),
            (away_days is not None and not removable, "--away-days applies only to a removable store"),
            (not tape and values["kind"] != "xrootd", "--no-tape applies only to a root:// location"),
            (escrow and not key_file, "--escrow applies only to an encrypted store"),
        ):
            if is_wrong:
                raise UsageError(problem)
        return add_store(self._app, self._actor, name, values, first)

    def retire_store(self, name: str, *, progress: Progress | None = None) -> "RetiredStore":
        """Make and verify the copies in the other stores, then take this one out. Its files stay."""
        from longhold.app.store_retirement import retire_store

        return retire_store(self._app, self._actor, name, progress)

    def import_nlds(self, server_config: str | os.PathLike[str], *, progress: Progress | None = None) -> Job:
        """Add the holdings of an NLDS site, or what they have gained since the last import."""
        request = nlds_import.ImportNlds(os.path.abspath(server_config))
        with self.reconcile_nlds(server_config):  # A site that cannot be imported makes no job.
            pass
        return self.run_job(nlds_import.import_nlds, request, progress)

    def convert_nlds(self, *, progress: Progress | None = None) -> Job:
        """Copy the content of all imported files from NLDS into the archive's own stores."""
        return self.run_job(nlds_import.convert_nlds, nlds_import.ConvertNlds(), progress)

    @contextmanager
    def reconcile_nlds(self, server_config: str | os.PathLike[str]) -> Iterator["Reconciler"]:
        """Compare an NLDS site with the archive. Read the result's `oddities()` before its `totals`."""
        with ExitStack() as closer:
            yield Reconciler(self._app.repo, load_site(os.path.abspath(server_config)), closer)

    def backup_catalog(self, *, progress: Progress | None = None) -> Job:
        """Save the catalog into a new file in `backup.path`. The job's step "saved" names the file."""
        self._app.check_has_content()
        return self._app.run(self._queue.submit("backup", self.user, None, {}), progress)

    def restore_catalog(
        self, file: str | os.PathLike[str] | None = None, *, progress: Callable[[int], None] | None = None
    ) -> Path:
        """Fill an empty catalog from a backup, by default the newest. `rebuild` must follow."""
        folder = Path(self.settings.backup.path or "")
        if file and not os.path.exists(file) and (folder / file).exists():
            file = folder / file
        if not (found := [Path(file)] if file else backup.backups_in(folder)):
            raise NotFound(
                f"there is no backup in {show(str(folder))}",
                "To rebuild the catalog from the stores without a backup, run `longhold rebuild`.",
            )
        backup.restore(found[-1], self._catalog, progress)
        return found[-1]

    def run(self, roles: Iterable[str], *, once: bool = False, stop: threading.Event | None = None) -> None:
        """Work in these roles until `stop` is set or, with `once`, until nothing is due."""
        from longhold.app.doctor import settings_warnings
        from longhold.app.log_routing import logging_for
        from longhold.roles import Roles

        roles, stop, catalog = one_or_many(roles), stop or threading.Event(), self._catalog
        running = Roles(self._app, roles, self.user, arguments.current_group(), stop)
        with logging_for(roles, self.settings, self.home), ExitStack() as closer:
            for warning in settings_warnings(self._app, self.configuration):
                log.warning("%s", warning)
            closer.callback(setattr, catalog, "stop", catalog.stop)
            catalog.stop, catalog.retries_in_outage = None if once else stop, True
            self._app.check_readable()
            self._app.policies.forget_command()
            if not once:
                running.check_stores()
            self._check_broker(True)
            for difference in self.differences():
                log.warning("%s", difference)
            running.run_once() if once else running.run()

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
        """Write a config and a token for NLDS's client. Return their paths."""
        from longhold.web.nlds import client_config

        account = self.users.get(user)
        Principal(account, "").require("use")
        if group is None and len(account.groups) == 1:
            group = account.groups[0]
        if group not in account.groups:
            raise UsageError(
                f"the group is missing, or {user} is not a member of it",
                f"{did_you_mean(group, account.groups) if group else ''} Choose one of these with --group: "
                f"{', '.join(account.groups)}.".lstrip(),
            )
        assert group
        url = url or self.settings.web.own_url
        return client_config.write(
            next(arguments.resolved(folder)),
            url,
            user,
            group,
            lambda: tokens_of(self._context()).grant(user, "nlds-config")._asdict(),
            overwrite,
        )

    def missing_roles(self, job_id: int) -> list[str]:
        """List the roles that the job waits for, and that no running worker has."""
        return blockers.missing_roles(self._app.monitor, job_id)

    def differences(self) -> list[str]:
        with suppress(RedisUnavailable):
            return self._app.workers.differences()
        return []

    def doctor(self) -> Iterator["Check"]:
        """Try every service, store and folder."""
        from longhold.app.doctor import run_checks

        return run_checks(self._app, self.configuration)

    def upgrade_catalog(self) -> tuple[str | None, str]:
        """Return the schema's revision before and after. A catalog that was missing had none."""
        return self._catalog.upgrade(), schema.REVISION

    def copy_catalog(self, url: str, *, progress: Callable[[int], None] | None = None) -> int:
        """Copy the whole catalog into an empty database, and read it back. Return the number of rows."""
        if problem := urls.fault_of(url, "catalog"):
            raise UsageError(f"the URL is not valid: {problem}")
        self._app.check_has_content()
        self._app.recover()
        with closing(Catalog(replace(self.settings.catalog, url=url), self.home)) as target:
            return copy_catalog(self._catalog, target, progress)


def _store_values(
    location: str | os.PathLike[str], endpoint: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the settings for a store. A path object always means a folder."""
    values = locations.settings_for(
        location if isinstance(location, str) else os.path.abspath(location), endpoint
    )
    return values | {key: value for key, value in options.items() if value}

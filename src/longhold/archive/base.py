"""What all the calls of the API share."""

import os
from collections.abc import Callable, Mapping

from longhold.accounts.tokens import Tokens
from longhold.accounts.users import Users
from longhold.app.application import App
from longhold.calls import SharedCalls
from longhold.config.load import find_home, load_configuration
from longhold.config.settings import Settings
from longhold.config.stores import folders_of
from longhold.deposit.registries import FileTypes, XmlSchemas
from longhold.errors import UsageError
from longhold.format.layout import IDENTITY_KEY, RECORDS
from longhold.fs.walk import OwnPlaces
from longhold.jobs.pauses import refuse_if_paused
from longhold.lifecycle import labels
from longhold.model import Actor, Finding, Holding, Job, Progress, Version
from longhold.nearline import arguments
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.names import check_text, show

Tags = Mapping[str, str]


class Base(SharedCalls):
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        wrap_store: Callable[[Store], Store] | None = None,
    ) -> None:
        """`settings`, by dotted key, win over all others. `wrap_store` wraps this process's stores only."""
        self.home = find_home(home)
        self.configuration = load_configuration(self.home, config, flags=settings)
        self._app = App(self.home, self.configuration.settings, wrap_store, self.configuration.source)
        if os.path.isfile(self.home / IDENTITY_KEY) and os.path.isdir(self.home / RECORDS):
            self._refuse_store_as_home()
        self.place = show(str(self.home))
        self._user = self.settings.user or arguments.current_user()
        check_text("user's name", self.user)
        self._actor = Actor(self.user)
        self._use(self._app)

    def _use(self, app: App) -> None:
        self._app, self._catalog, self._queue = app, app.catalog, app.queue
        self.file_types = FileTypes(self._catalog, self._actor)
        self.schemas = XmlSchemas(self._catalog, self._actor)
        self.users = Users(self._catalog, self._actor)
        self.tokens = Tokens(self._catalog, self.settings.sign_in, self._actor)

    def close(self) -> None:
        self._app.close()

    @property
    def user(self) -> str:
        return self._user

    @property
    def settings(self) -> Settings:
        """The stores and the policy follow the settings file. All else stays as it was at the start."""
        return self._app.current_settings()

    @property
    def _repo(self) -> Repository:
        return self._app.repo

    @property
    def _own(self) -> OwnPlaces:
        return self._app.own

    def _refuse_store_as_home(self) -> None:
        if str(self.home) not in folders_of(self.settings.stores).values():
            hint = "Give the folder that has it as store/, or one whose settings name it under [stores]."
            raise UsageError(f"{show(str(self.home))} is a store, not a home", hint)

    def _start(self, job_id: int, queue: bool, progress: Progress | None) -> Job:
        return self._queue.get(job_id) if queue else self._app.run(job_id, progress)

    def _check_broker(self, is_needed: bool) -> None:
        if is_needed and self._app.dispatch:
            self._app.dispatch.check()

    def _prepare_to_write(self) -> None:
        if not self._app.is_paused("ingest"):  # In a pause a job waits, even if its store is away.
            self._app.prepare_to_write()
        self._app.recover()

    def warnings(self) -> list[Finding]:
        return self._app.warnings_for_listings()

    def _prepare_to_compare(self) -> None:
        refuse_if_paused(self._catalog, "retrieval")
        self._app.check_current()
        self._app.recover()

    def _holding_at(self, label: str, version: int | None) -> tuple[Holding, Version]:
        self._app.check_readable()
        with self._catalog.reading() as tx:
            holding = labels.find_holding(tx, self.user, label)
            return holding, labels.find_version(tx, holding, version)

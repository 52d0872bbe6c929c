"""Run operations on a server, and wait for its jobs."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from longhold.accounts.principal import Principal
from longhold.archive.base import BaseArchive, T
from longhold.client.on_server import OnServer
from longhold.client.signing_in import connection_for
from longhold.config.login import Login, file_of_login
from longhold.errors import Interrupted
from longhold.format.layout import IDENTITY_KEY
from longhold.format.records import Identity
from longhold.fs.walk import ArchivePaths
from longhold.model import ACTIVE_STATES, Account, Holding, Job, Progress, succeeded
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.nearline.messages import ServerPaths
from longhold.service import accounts, jobs
from longhold.service.operation import ById, NoArguments, Operation, RequestT

# How long the server may hold one request for a job's state: with a progress bar, and without one.
_PROGRESS_SECONDS, _WAIT_SECONDS = 0.3, 30


class ServerArchive(BaseArchive):
    def __init__(self, login: Login) -> None:
        super().__init__()
        self.place = login.url
        self._owner = os.environ.get("LONGHOLD_USER") or None
        self._connection = connection_for(login)
        self._dips: dict[int, bytes] = {}

    def call(self, operation: Operation[RequestT, T], request: RequestT) -> T:
        return self._connection.run(operation, request)

    def run_job(
        self,
        operation: Operation[RequestT, Job],
        request: RequestT,
        progress: Progress | None = None,
        queue: bool = False,
    ) -> Job:
        job = self.call(operation, request)
        return job if queue else self._await(job.id, progress)

    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        seconds = _PROGRESS_SECONDS if progress else _WAIT_SECONDS
        while (job := self._connection.run(jobs.get_job, ById(job_id), wait=seconds)).state in ACTIVE_STATES:
            if progress:
                progress(job)
        return succeeded(job)

    def archived(self, label: str, version: int | None = None) -> OnServer:
        return OnServer(self._connection, *self._holding_and_version(label, version))

    def close(self) -> None:
        self._connection.close()

    @cached_property
    def account(self) -> Account:
        return self.call(accounts.get_own_account, NoArguments())

    @property
    def user(self) -> str:
        return self.account.name

    @property
    def _own(self) -> ArchivePaths:
        """The server's folders count only if they are this archive's, and not merely of the same name."""
        places: ServerPaths = self._connection.ask("/transfers/places", None, ServerPaths)
        stores = [Path(os.fsdecode(store)) for store in places.stores if _is_store_of(places.archive, store)]
        home = Path(os.fsdecode(places.home))
        homes = [home] if stores and os.path.exists(home / "work/presence") else []
        return ArchivePaths(stores, [file_of_login(), *homes])

    def _paths_in(self, holding: Holding, version: int | None, paths: Paths) -> list[bytes]:
        return self.archived(holding.label, version).spelled(arguments.encoded(paths))

    def _may_undelete(self, holding: Holding) -> bool:
        return Principal(self.account, None).may_change(holding)

    def _prepare_to_compare(self) -> None:
        """The server prepares for each page of a comparison."""

    def _await(self, job_id: int, progress: Progress | None) -> Job:
        try:
            return self.follow(job_id, progress=progress)
        except KeyboardInterrupt:
            raise Interrupted(job_id, f"The job goes on; `longhold cancel {job_id}` stops it.") from None


def _is_store_of(archive: str | None, folder: bytes) -> bool:
    with suppress(OSError, ValueError), open(os.path.join(folder, IDENTITY_KEY.encode()), "rb") as file:
        return msgspec.json.decode(file.read(4096), type=Identity).archive == archive
    return False

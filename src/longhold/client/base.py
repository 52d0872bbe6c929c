"""What all the calls to a server share, and its jobs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from longhold.accounts.principal import Principal
from longhold.calls import SharedCalls
from longhold.client import from_json
from longhold.client.managing import FileTypes, Schemas, Tokens, Users
from longhold.client.on_server import OnServer
from longhold.client.signing_in import link_for
from longhold.config.login import Login, file_of_login
from longhold.errors import Forbidden, Interrupted, NotFound
from longhold.format.layout import IDENTITY_KEY
from longhold.format.records import Identity
from longhold.fs.walk import OwnPlaces
from longhold.model import ACTIVE_STATES, Account, Finding, Holding, Job, Progress, Step, succeeded
from longhold.nearline.messages import Places
from longhold.util.names import check_text

Tags = Mapping[str, str]

_GLANCE_SECONDS, _WAIT_SECONDS = 0.3, 30


class Base(SharedCalls):
    def __init__(self, login: Login) -> None:
        self.place = login.url
        self._link = link_for(login)
        self._dips: dict[int, bytes] = {}
        self.file_types = FileTypes(self._link)
        self.schemas = Schemas(self._link)
        self.users = Users(self._link)
        self.tokens = Tokens(self._link)

    def close(self) -> None:
        self._link.close()

    @cached_property
    def account(self) -> Account:
        return from_json.convert(self._link.get("/me"), Account)

    @property
    def user(self) -> str:
        return self.account.name

    def holding(self, label: str) -> Holding:
        return self._labelled("label", label)

    def archived(self, label: str, version: int | None = None) -> OnServer:
        holding = self.holding(label)
        if version in (None, holding.newest.number):
            return OnServer(self._link, holding, holding.newest)
        shown = from_json.version(self._link.get(f"/holdings/{holding.id}/versions/{version}"))
        return OnServer(self._link, holding, shown)

    def jobs(self) -> Iterator[Job]:
        return map(from_json.job, self._link.pages("/jobs"))

    def job(self, job_id: int) -> Job:
        return from_json.job(self._link.get(_path_of(job_id)))

    def steps(self, job_id: int) -> list[Step]:
        return [from_json.convert(one, Step) for one in self._link.pages(f"{_path_of(job_id)}/steps")]

    def findings(self, job_id: int) -> Iterator[Finding]:
        return map(from_json.finding, self._link.pages(f"{_path_of(job_id)}/findings"))

    def obstacles(self, job_id: int) -> list[str]:
        return list(self._link.pages(f"{_path_of(job_id)}/obstacles"))

    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        path, seconds = _path_of(job_id), _GLANCE_SECONDS if progress else _WAIT_SECONDS
        while (job := from_json.job(self._link.get(path, wait=seconds))).state in ACTIVE_STATES:
            if progress:
                progress(job)
        return succeeded(job)

    def notify(self, job_id: int, address: str) -> None:
        if address != self.account.email:
            raise Forbidden("a server mails only to your account's own address", "Set that in the web UI.")
        self._link.change("PUT", f"{_path_of(job_id)}/notification")

    def retry(self, job_id: int, *, queue: bool = False, progress: Progress | None = None) -> Job:
        job = from_json.job(self._link.change("POST", f"{_path_of(job_id)}/retry"))
        return job if queue else self._await(job.id, progress)

    def retry_outage(self) -> list[int]:
        return list(self._link.change("POST", "/outage/retry")["tickets"])

    def cancel(self, job_id: int) -> Job:
        return from_json.job(self._link.change("POST", f"{_path_of(job_id)}/cancel"))

    @property
    def _own(self) -> OwnPlaces:
        """The server's folders count only if they are this archive's, and not merely of the same name."""
        places = self._places()
        stores = [Path(os.fsdecode(store)) for store in places.stores if _is_store_of(places.archive, store)]
        home = Path(os.fsdecode(places.home))
        homes = [home] if stores and os.path.exists(home / "work/presence") else []
        return OwnPlaces(stores, [file_of_login(), *homes])

    def _places(self) -> Places:
        places: Places = self._link.ask("/transfers/places", None, Places)
        return places

    def warnings(self) -> list[Finding]:
        return self._places().warnings

    def _may_undelete(self, holding: Holding) -> bool:
        return Principal(self.account, "").may_change(holding)

    def _url_of(self, label: str) -> str:
        return f"/holdings/{self.holding(label).id}"

    def _labelled(self, what: str, label: str) -> Holding:
        check_text(what, label)
        owner = os.environ.get("LONGHOLD_USER") or None
        return from_json.holding(self._link.get("/labels", label=label, owner=owner, asset=what != "label"))

    def _run(self, path: str, queue: bool, progress: Progress | None, /, **body: object) -> Job:
        job = from_json.job(self._link.submit(path, **body))
        return job if queue else self._await(job.id, progress)

    def _await(self, job_id: int, progress: Progress | None) -> Job:
        try:
            return self.follow(job_id, progress=progress)
        except KeyboardInterrupt:
            raise Interrupted(job_id, f"The job goes on; `longhold cancel {job_id}` stops it.") from None


def _path_of(job_id: int) -> str:
    if job_id < 1:
        raise NotFound(f"there is no job {job_id}", "`longhold status` lists the jobs.")
    return f"/jobs/{job_id}"


def _is_store_of(archive: str | None, folder: bytes) -> bool:
    with suppress(OSError, ValueError), open(os.path.join(folder, IDENTITY_KEY.encode()), "rb") as file:
        return msgspec.json.decode(file.read(4096), type=Identity).archive == archive
    return False

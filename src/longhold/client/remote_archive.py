"""The Python API for an archive on a server."""

import base64
import os
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import asdict, replace

from longhold.accounts.principal import Principal
from longhold.archive.base import BaseArchive
from longhold.archive.core import T
from longhold.client.get import download_files, plan_download
from longhold.client.package_upload import PackageUpload
from longhold.client.premis import download_premis
from longhold.client.put import PackSender, wait_for_write_lock
from longhold.client.signing_in import connection_for
from longhold.client.transfer import Transfer, run_transfer, transfer_key
from longhold.client.version_reader import RemoteVersionReader
from longhold.config.login import Login, file_of_login
from longhold.deposit.dip import already_there, writer_for, writing_dip
from longhold.errors import Interrupted, StoreUnavailable, UsageError
from longhold.format import FORMAT_VERSION
from longhold.format.checksums import checked
from longhold.format.layout import IDENTITY_KEY
from longhold.format.records import Identity
from longhold.fs.guard import TRUSTING
from longhold.fs.paths import Roots
from longhold.fs.walk import ArchivePaths
from longhold.fs.writing import write_file
from longhold.model import ACTIVE_STATES, Account, Holding, Job, Progress, Ticket, succeeded
from longhold.model.deposits import DepositOptions
from longhold.nearline import arguments, messages
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.messages import ServerPaths
from longhold.nearline.previews import PutPreview
from longhold.nearline.put_choices import PutChoices
from longhold.nearline.put_plan import Planner, PlanRules, extent_of
from longhold.nearline.survey import Inspector
from longhold.nearline.working_folder import with_local_paths
from longhold.service import accounts, deposit, holdings, jobs, nearline, storage
from longhold.service.operation import ById, NoArguments, Operation, RequestT
from longhold.util.names import check_text

# How long the server may wait before it answers a request for a job's state, with and without a progress bar.
_PROGRESS_SECONDS, _WAIT_SECONDS = 0.3, 30


class RemoteArchive(BaseArchive):
    """An archive on a server, as the token's account sees it. `longhold.connect` opens one.

    `put` and `get` transfer files over HTTP. With `queue`, they use the server's own file system instead.
    """

    def __init__(self, login: Login) -> None:
        super().__init__()
        self.place = login.url
        self._owner = os.environ.get("LONGHOLD_USER") or None
        self._connection = connection_for(login)
        self._dip_paths: dict[int, bytes] = {}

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
        return job if queue else self._wait_for_job(job.id, progress)

    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        seconds = _PROGRESS_SECONDS if progress else _WAIT_SECONDS
        while (job := self._connection.run(jobs.get_job, ById(job_id), wait=seconds)).state in ACTIVE_STATES:
            if progress:
                progress(job)
        return succeeded(job)

    def archived(self, label: str, version: int | None = None) -> RemoteVersionReader:
        return RemoteVersionReader(self._connection, *self._holding_and_version(label, version))

    def premis(self, label: str) -> Iterator[bytes]:
        """Yield a holding's PREMIS 3 document in chunks. If it breaks off, the chunks raise."""
        return download_premis(self._connection, self.holding(label).id)

    def close(self) -> None:
        self._connection.close()

    @cached_property
    def account(self) -> Account:
        return self.call(accounts.get_own_account, NoArguments())

    @property
    def user(self) -> str:
        return self.account.name

    def _put(
        self,
        roots: Roots,
        label: str | None,
        owner: str | None,
        choices: PutChoices,
        group: str | None,
        tags: dict[str, str],
        verify: bool,
        queue: bool,
        progress: Progress | None,
    ) -> Job:
        settings, rules, key = self._prepare_put(roots, label, owner, choices)
        if queue:
            given: dict[str, Any] = asdict(choices) | {"owner": owner}
            request = nearline.Put(
                list(roots), settings.label, None, group, tags, given.pop("excludes"), verify=verify, **given
            )
            return self.call(nearline.put, request)
        if verify and settings.holding:
            self._verify_before_put(settings.holding, progress)

        def work(transfer: Transfer) -> int:
            with closing(Inspector(TRUSTING, transfer.advance)) as inspector:
                lock = wait_for_write_lock(transfer, extent_of(inspector, roots))
                assert lock.version
                if lock.version.note != choices.note:
                    raise UsageError("this server is too old to keep a note", "Upgrade longhold there.")
                planner = Planner(self._newest_version(lock.holding), inspector, roots, lock.version, rules)
                return PackSender(transfer, settings.packs).send_all(planner, lock.has_quota)

        opening = messages.PutOpening(
            key, settings.label, group, tags, verify, None, choices.note, choices.moved_from, owner
        )
        return self._wait_for_job(run_transfer(self, self._connection, opening, work, progress), progress)

    def _preview_put(
        self, roots: Roots, label: str | None, owner: str | None, choices: PutChoices
    ) -> PutPreview:
        settings, rules, _ = self._prepare_put(roots, label, owner, choices)
        return PutPreview(settings.label, self._newest_version(settings.holding), roots, rules)

    def get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        with self.warned():  # The job reports these warnings itself.
            archived = self.archived(label, version)
        holding, number = archived.holding.id, archived.version.number
        placement = self._placement(archived.version, target, full_paths, overwrite)
        wanted = with_local_paths(archived, arguments.encoded(paths))
        if queue:
            request = nearline.Get(holding, placement.directory, wanted, number, full_paths, overwrite)
            return self.call(nearline.get, request)
        listing = archived.select(wanted)
        planned, is_offline, folder = plan_download(archived, listing)
        if is_offline:
            self.stage(label, wanted, version=number, progress=progress)

        def work(transfer: Transfer) -> int:
            transfer.tally, transfer.is_planning = transfer.tally + planned, False
            archived.read_for_job(transfer.job_id)
            download_files(transfer, archived, listing, placement)
            return 0

        key = transfer_key(wanted, placement)
        opening = messages.GetOpening(key, holding, number, format=FORMAT_VERSION, folder=folder)
        return self._wait_for_job(run_transfer(self, self._connection, opening, work, progress), progress)

    def deposit(
        self,
        package: AnyPath,
        identifier: str | None = None,
        *,
        group: str | None = None,
        check: bool = False,
        add: bool = False,
        lenient: bool = False,
        zip_encoding: str | None = None,
        id_from_name: bool = False,
        progress: Progress | None = None,
    ) -> Ticket:
        for what, text in (("identifier", identifier), ("group", group)):
            if text is not None:
                check_text(what, text)
        options = DepositOptions(add, lenient, zip_encoding, id_from_name)
        # This line makes a request, so a wrong token is noticed before the package is read.
        upload_file = PackageUpload(
            os.path.realpath(next(arguments.resolved(package))), self._archive_paths.marks()
        )
        query = {"name": upload_file.name, "identifier": identifier, "group": group, "check": check}
        query |= {"sha256": upload_file.sha256.hex(), **asdict(options)}
        headers = {"Idempotency-Key": str(uuid.uuid4()), "Content-Length": str(upload_file.size)}

        def upload() -> int:
            body = upload_file.chunks()
            answer = self._connection.send(
                "POST", "/tickets", query, body=body, headers=headers, is_slow=True
            )
            return int(answer.json()["id"])

        job_id = self._connection.with_retries(upload)
        return self.ticket(self._wait_for_job(job_id, progress).id)

    def retrieve(
        self,
        identifier: str,
        *,
        target: AnyPath,
        aip: int | None = None,
        version: int | None = None,
        metadata_only: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        asset, path = self._asset(identifier), next(arguments.resolved(target))
        writer_for(path)
        if not (queue or overwrite) and os.path.lexists(path):
            raise already_there(path)
        request = deposit.RequestDip(
            asset.id, "tar" if path[-3:].lower() == b"tar" else "zip", aip, version, metadata_only
        )
        job = self.run_job(deposit.request_dip, request, progress, queue)
        if not queue:
            with writing_dip(path):
                write_file(path, partial(self._download_dip, job.id), str(job.id), overwrite)
            self._dip_paths[job.id] = path
        return job

    def dip_path(self, job_id: int) -> bytes:
        """Return the path that `retrieve` wrote the DIP to, or else its URL on the server."""
        return self._dip_paths.get(job_id) or f"{self.place}/api/v1/dips/{job_id}".encode()

    def tickets(self, name: str) -> Iterator[Ticket]:
        """Also return the tickets of NAME.tar, because a folder is uploaded as a tar file."""
        return chain(super().tickets(name), super().tickets(f"{name}.tar"))

    @property
    def _archive_paths(self) -> ArchivePaths:
        """Return the archive's folders on this machine. Folders that only have the same path do not count."""
        paths: ServerPaths = self._connection.call_with_retries("/transfers/places", None, ServerPaths)
        stores = [Path(os.fsdecode(store)) for store in paths.stores if _is_store_of(paths.archive, store)]
        home = Path(os.fsdecode(paths.home))
        homes = [home] if stores and os.path.exists(home / "work/presence") else []
        return ArchivePaths(stores, [file_of_login(), *homes])

    def _may_change(self, holding: Holding) -> bool:
        return Principal(self.account, None).may_change(holding)

    def _prepare_to_compare(self) -> None:
        """Do nothing, because the server prepares for each page of a comparison."""

    def _wait_for_job(self, job_id: int, progress: Progress | None) -> Job:
        try:
            return self.follow(job_id, progress=progress)
        except KeyboardInterrupt:
            raise Interrupted(
                job_id, f"The job continues on the server. To stop it, run `longhold cancel {job_id}`."
            ) from None

    def _prepare_put(
        self, roots: Roots, label: str | None, owner: str | None, choices: PutChoices
    ) -> tuple[messages.PutSettings, PlanRules, bytes]:
        """Return the server's settings for a put, its rules, and the key that identifies the put."""
        source, digest = arguments.summarise(roots)
        settings = self._connection.call_with_retries(
            "/transfers/terms",
            messages.PutSettingsRequest(label, choices.moved_from or source, owner),
            messages.PutSettings,
        )
        rules = PlanRules(choices, self._archive_paths.marks(), settings.max_file_bytes)
        return settings, rules, transfer_key(digest, replace(choices, rehash=False))

    def _verify_before_put(self, holding_id: int, progress: Progress | None) -> None:
        """Verify the holding, so that the put sends again whatever is damaged."""
        job = self.run_job(storage.verify, storage.Verify(holding_id), progress)
        for finding in self.findings(job.id):
            if finding.code == "store-down":
                raise StoreUnavailable(
                    f"nothing was stored, because job {job.id} could not check the existing copies: "
                    f"{finding.reason}"
                )

    def _newest_version(self, holding_id: int | None) -> RemoteVersionReader | None:
        if holding_id is None:
            return None
        holding = self.call(holdings.get_holding, ById(holding_id))
        return RemoteVersionReader(self._connection, holding, holding.newest, for_put=True)

    def _download_dip(self, job_id: int, file: BinaryIO) -> None:
        url, want_digest = f"/dips/{job_id}", {"Want-Repr-Digest": "sha-256=10"}
        headers = self._connection.with_retries(
            lambda: self._connection.send("HEAD", url, headers=want_digest, is_slow=True)
        ).headers
        size, sha256 = int(headers["Content-Length"]), base64.b64decode(headers["Repr-Digest"].split(":")[1])
        file.writelines(
            checked(self._connection.download(url, {}, range(size), headers["ETag"]), size, sha256)
        )


def _is_store_of(archive: str | None, folder: bytes) -> bool:
    with suppress(OSError, ValueError), open(os.path.join(folder, IDENTITY_KEY.encode()), "rb") as file:
        return msgspec.json.decode(file.read(4096), type=Identity).archive == archive
    return False

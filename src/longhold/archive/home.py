"""An archive in a home, and the calls that move files between this process and its stores."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, repeat

import msgspec
from msgspec.structs import asdict, replace

from longhold.accounts.principal import Principal
from longhold.app.application import App
from longhold.archive.base import BaseArchive
from longhold.archive.core import T
from longhold.catalog import Catalog, audit, entries
from longhold.catalog.tickets import TicketProgress
from longhold.config.load import find_home, load_configuration
from longhold.config.settings import Settings
from longhold.config.stores import folders_of
from longhold.deposit.retrieve import dip_path, request_for
from longhold.deposit.tickets import DepositRequest, add_ticket
from longhold.errors import (
    BeingRecalled,
    RecordNotStored,
    UsageError,
)
from longhold.format.layout import IDENTITY_KEY, RECORDS
from longhold.fs.paths import Roots
from longhold.fs.walk import ArchivePaths
from longhold.jobs.pauses import refuse_if_paused
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker_pool import until_ended
from longhold.model import (
    ACTIVE_STATES,
    Account,
    Actor,
    Consumer,
    Entry,
    Holding,
    Job,
    Progress,
    Ticket,
    Version,
    succeeded,
)
from longhold.model.deposits import DepositOptions
from longhold.monitoring.blockers import blockers_of
from longhold.nearline import arguments
from longhold.nearline.archived import VersionReader, explaining_absence
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.get import GetRequest
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.previews import PutPreview
from longhold.nearline.put import PutRequest
from longhold.nearline.put_choices import PutChoices
from longhold.nearline.put_plan import PlanRules
from longhold.nearline.selection import select
from longhold.nearline.stage import recall_for_reader
from longhold.nearline.working_folder import with_local_paths
from longhold.packio.offline import OnTape
from longhold.privilege.access import Requester
from longhold.repository import Repository
from longhold.service import read_log, storage
from longhold.service.context import RequestContext, Submission
from longhold.service.deposit import package_of
from longhold.service.nearline import default_label, holding_for_put
from longhold.service.operation import Operation, RequestT
from longhold.stores.base import Store
from longhold.util.iterate import batched
from longhold.util.names import check_text, show, split

_FOLLOW_SECONDS = 0.2


class HomeArchive(BaseArchive):
    """Runs the operations in this process, as a user who has every permission."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        wrap_store: Callable[[Store], Store] | None = None,
    ) -> None:
        """`settings`, by dotted key, win over all others. `wrap_store` wraps this process's stores only."""
        super().__init__()
        self.home = find_home(home)
        self.configuration = load_configuration(self.home, config, flags=settings)
        self._app = App(self.home, self.configuration.settings, wrap_store, self.configuration.source)
        if os.path.isfile(self.home / IDENTITY_KEY) and os.path.isdir(self.home / RECORDS):
            self._refuse_store_as_home()
        self.place = show(str(self.home))
        self._user = self.settings.user or arguments.current_user()
        check_text("user's name", self.user)
        self._actor = Actor(self.user)

    def call(self, operation: Operation[RequestT, T], request: RequestT) -> T:
        context = self._context()
        result = operation(context, request)
        if context.record_not_stored:
            raise RecordNotStored(str(context.record_not_stored), result)
        return result

    def run_job(
        self,
        operation: Operation[RequestT, Job],
        request: RequestT,
        progress: Progress | None = None,
        queue: bool = False,
    ) -> Job:
        return self._start(operation(self._context(for_workers=queue), request).id, queue, progress)

    def _context(self, for_workers: bool = True) -> RequestContext:
        account = Account(self.user, ["admin"], [], [], "local", self.user)
        return RequestContext(self._app, Principal(account, None), Submission(None, for_workers=for_workers))

    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        delays = chain([0.02] * 10, repeat(_FOLLOW_SECONDS))

        def look() -> Job:
            if (job := self.job(job_id)).state in ACTIVE_STATES:
                if progress:
                    progress(job)
                time.sleep(next(delays))
            return job

        return succeeded(until_ended(look))

    def archived(self, label: str, version: int | None = None) -> VersionReader:
        return _RecallingVersion(self._app, self.user, *self._holding_and_version(label, version))

    def premis(self, label: str) -> Iterator[bytes]:
        """Yield a holding's PREMIS 3 document in chunks. If it cannot be finished, the chunks raise."""
        return storage.premis(self._context(), self.holding(label).id)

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
    def _catalog(self) -> Catalog:
        return self._app.catalog

    @property
    def _queue(self) -> JobQueue:
        return self._app.queue

    @property
    def _repo(self) -> Repository:
        return self._app.repo

    @property
    def _archive_paths(self) -> ArchivePaths:
        return self._app.own

    def _refuse_store_as_home(self) -> None:
        if str(self.home) not in folders_of(self.settings.stores).values():
            hint = (
                "Use the folder that contains this store as its subfolder store/, "
                "or a folder whose longhold.toml names this store."
            )
            raise UsageError(f"{show(str(self.home))} is a store, and not the archive's home folder", hint)

    def _start(self, job_id: int, queue: bool, progress: Progress | None) -> Job:
        return self._queue.get(job_id) if queue else self._app.run(job_id, progress)

    def _check_broker(self, is_needed: bool) -> None:
        if is_needed:
            self._app.check_broker()

    def _may_change(self, holding: Holding) -> bool:
        return True

    def _prepare_to_compare(self) -> None:
        refuse_if_paused(self._catalog, "retrieval")
        self._app.check_current()
        self._app.recover()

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
        request = replace(self._put_request(roots, label, owner, choices, group), tags=tags, verify=verify)
        self._app.prepare_and_recover()
        self._check_broker(queue)
        pages = map(msgspec.msgpack.encode, batched(roots, entries.PAGE))
        job_id = self._queue.submit("put", self.user, request.label, request, pages, queue)
        return self._start(job_id, queue, progress)

    def _preview_put(
        self, roots: Roots, label: str | None, owner: str | None, choices: PutChoices
    ) -> PutPreview:
        request = self._put_request(roots, label, owner, choices, None)
        holding = self._app.put.holding_for(request)
        newest = InCatalog(self._repo, holding, holding.newest) if holding else None
        rules = PlanRules(choices, self._archive_paths.marks(), self.settings.put.max_file_bytes)
        return PutPreview(request.label, newest, roots, rules)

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
        """Restore a holding, or the `paths` and patterns in it, into the directory `target`."""
        with explaining_absence(self._app.warnings_for_readers()) as warnings:
            holding, shown = self._holding_and_version(label, version)
            placement = self._placement(shown, target, full_paths, overwrite)
            wanted = with_local_paths(InCatalog(self._repo, holding, shown), arguments.encoded(paths))
            selection = select(self._catalog, holding, shown, wanted)
        selection.findings += warnings
        request = GetRequest(selection, placement, Requester(os.geteuid()))
        self._app.recover()
        self._check_broker(queue)
        if queue:  # The server's workers will read the files. The line must be there before they can start.
            with self._catalog.writing() as tx:
                line = read_log.selection(tx, "queued get", holding, shown, wanted)
                audit.add_read(tx, self._actor, holding, line)
        return self._start(self._queue.submit("get", self.user, label, request, (), queue), queue, progress)

    def _put_request(
        self, roots: Roots, label: str | None, owner: str | None, choices: PutChoices, group: str | None
    ) -> PutRequest:
        self._app.check_readable()
        source, digest = arguments.summarise(roots)
        context, chosen_group = self._context(), group or arguments.current_group()
        label = label or default_label(context, owner, [choices.moved_from or source])
        holding_for_put(context, label, owner, chosen_group)  # Raises unless it is clear which one is meant.
        return PutRequest(
            label,
            owner or self.user,
            chosen_group,
            digest,
            {},
            False,
            Requester(os.geteuid()),
            insists_on_group=group is not None,
            **asdict(choices),
        )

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
        """Check a package and store it, or with `check` only check it. The package's file is left alone."""
        for what, text in (("identifier", identifier), ("group", group)):
            if text is not None:
                check_text(what, text)
        path = os.path.realpath(next(arguments.resolved(package)))
        request = DepositRequest(
            split(path)[1][:1024],
            self.user,
            group or arguments.current_group(),
            identifier,
            is_group_chosen=group is not None,
            options=DepositOptions(add, lenient, zip_encoding, id_from_name),
        )
        self._app.check_readable()
        self._app.recover()
        with self._catalog.writing() as tx:
            job_id = add_ticket(
                tx, self._queue, "check" if check else "deposit", request, TicketProgress(path)
            )
            if not check:
                audit.add(tx, self._actor, "deposit", show(request.file_name), f"job {job_id}")
        return self.ticket(self._app.run(job_id, progress).id)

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
        """Build a DIP. With `queue`, return at once: a retriever builds it, at `dip_path`."""
        with self.warned() as warnings:
            asset = self._asset(identifier)
            package = package_of(self._context(), asset, aip, version)
        path = next(arguments.encoded(target) if queue else arguments.resolved(target))
        if queue and b"/" in path:
            raise UsageError(
                "a queued retrieval writes to the server's download folder, "
                "so its target must be a file name without a folder"
            )
        self._refuse_target_in_store(path)
        request = request_for(asset.id, package, aip is not None, metadata_only, path, overwrite)
        request.warnings = warnings
        self._app.recover()
        self._check_broker(queue)
        with self._catalog.writing() as tx:
            job_id = self._queue.add(tx, "retrieve", self.user, identifier, request, for_roles=queue)
            if queue:
                line = audit.Read(read_log.retrieval(job_id, metadata_only), package.version)
                audit.add_read(tx, self._actor, asset, line)
        return self._start(job_id, queue, progress)

    def dip_path(self, job_id: int) -> bytes:
        """Return the path at which a retrieve job builds its DIP."""
        if self._queue.get(job_id).kind != "retrieve":
            raise UsageError(f"job {job_id} is not a retrieve job")
        return dip_path(self._app.deposit, job_id)


class _RecallingVersion(InCatalog):
    """Obeys a pause of retrieval, and queues a recall for a file that is only on tape."""

    def __init__(self, app: App, reader: str, holding: Holding, version: Version) -> None:
        super().__init__(app.repo, holding, version)
        self._app = app
        self._reader = reader

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        refuse_if_paused(self._catalog, "retrieval")
        return super().read_files(files, consume)

    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        refuse_if_paused(self._catalog, "retrieval")
        try:
            return super().read(file, wanted)
        except OnTape as offline:
            with self._catalog.writing() as tx:
                job_id = recall_for_reader(tx, self._app.queue, self._reader, self.holding, offline.packs[0])
        in_the_way = " ".join(blockers_of(self._app.monitor, self._app.queue.get(job_id)))
        raise BeingRecalled(show(file.path), job_id, in_the_way)

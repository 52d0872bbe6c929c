"""The Python API. The command line is a thin layer over it."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Self

import msgspec

from longhold.care import identity, labels
from longhold.care.journal import store_owed
from longhold.care.rebuild import Rebuilt, rebuild
from longhold.care.storing import sweep
from longhold.care.verify import VerifyRequest
from longhold.catalog import entries, holdings
from longhold.catalog.tickets import Notes
from longhold.config.load import find_home, load_settings
from longhold.deposit import assets
from longhold.deposit.registries import FileTypes, XmlSchemas
from longhold.deposit.retrieve import dip_path, request_for
from longhold.deposit.search import Result, search
from longhold.deposit.settling import settle_ended
from longhold.deposit.tickets import DepositRequest, add_ticket, find_tickets, get_ticket
from longhold.errors import CatalogDamaged, Conflict, UsageError
from longhold.iterate import batched
from longhold.jobs.crew import Progress
from longhold.model import TICKET_KINDS, Finding, Holding, Job, Package, Step, Tally, Ticket, Version
from longhold.names import check_text, show, split
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.diff import Comparison
from longhold.nearline.find import Match, all_holdings, find
from longhold.nearline.get import GetRequest
from longhold.nearline.get_target import Placement
from longhold.nearline.previews import GetPreview, PutPreview
from longhold.nearline.put import PutRequest
from longhold.nearline.selection import Listing, select
from longhold.roles import Roles
from longhold.stores.base import Store
from longhold.trees.globs import Glob
from longhold.trees.roots import Roots
from longhold.trees.walk import Excludes
from longhold.wiring import Parts

Tags = Mapping[str, str]


class Archive:
    """An archive in a home folder, which is made on the first write.

    Calls that run a job return when it has ended as "done" or "partial", and raise `JobFailed` otherwise.
    Check `job.state`: "partial" means that something was left out, and `findings` says what.
    A `progress` function is called from another thread several times a second.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        *,
        wrap_store: Callable[[Store], Store] | None = None,
    ) -> None:
        """`wrap_store` adds behaviour to each store, in this process only and not in its helpers."""
        self.home = find_home(home)
        self.settings = load_settings(self.home, config)
        self.user = self.settings.user or arguments.current_user()
        check_text("user's name", self.user)
        self._parts = Parts(self.home, self.settings, wrap_store)
        self._catalog = self._parts.catalog
        self._vault = self._parts.vault
        self._queue = self._parts.queue
        self.file_types = FileTypes(self._catalog)
        self.schemas = XmlSchemas(self._catalog)

    def close(self) -> None:
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        tags: Tags | None = None,
        exclude: Paths = (),
        snapshot: bool = False,
        verify: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Store what is new or changed under `paths` as a version of the holding `label`."""
        with Roots(arguments.resolved(paths)) as roots:
            request = self._put_request(roots, label, tags or {}, exclude, snapshot, verify)
            self._prepare_to_write()
            pages = map(msgspec.msgpack.encode, batched(roots, entries.PAGE))
            job_id = self._queue.submit("put", self.user, request.label, request, pages)
        return self._parts.run(job_id, progress)

    def preview_put(
        self, paths: Paths, label: str | None = None, *, exclude: Paths = (), snapshot: bool = False
    ) -> PutPreview:
        """What `put` would store."""
        roots = Roots(arguments.resolved(paths))
        try:
            return self._parts.put.preview(
                self._put_request(roots, label, {}, exclude, snapshot, False), roots
            )
        except BaseException:
            roots.close()
            raise

    def get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Restore a holding, or the `paths` and patterns in it, into the directory `target`."""
        request = self._get_request(label, paths, target, version, full_paths, overwrite)
        self._parts.recover()
        return self._parts.run(self._queue.submit("get", self.user, label, request), progress)

    def preview_get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
    ) -> GetPreview:
        """What `get` would do about each entry."""
        request = self._get_request(label, paths, target, version, full_paths, overwrite)
        return GetPreview(self._catalog, request.selection, request.placement)

    def diff(
        self,
        label: str,
        path: AnyPath,
        *,
        version: int | None = None,
        exclude: Paths = (),
        read_back: bool = True,
        progress: Callable[[Tally], None] | None = None,
    ) -> Comparison:
        """Compare `path` with the holding by content. The result's `safe` says whether it may be deleted."""
        holding, shown = self._holding_at(label, version)
        self._parts.check_current()
        self._parts.recover()
        excludes = Excludes(arguments.exclude_patterns(exclude))
        on_disk = next(arguments.resolved(path))
        return Comparison(
            self._vault, holding, shown, on_disk, excludes, self._parts.own, read_back, progress
        )

    def deposit(
        self,
        package: AnyPath,
        identifier: str | None = None,
        *,
        check: bool = False,
        progress: Progress | None = None,
    ) -> Ticket:
        """Check a package and store it; with `check`, only check it. The original is left alone."""
        if identifier is not None:
            check_text("identifier", identifier)
        path = os.path.realpath(next(arguments.resolved(package)))
        request = DepositRequest(split(path)[1][:1024], self.user, arguments.current_group(), identifier)
        self._parts.check_readable()
        self._parts.recover()
        with self._catalog.writing() as tx:
            job_id = add_ticket(tx, self._queue, "check" if check else "deposit", request, Notes(path))
        return self.ticket(self._parts.run(job_id, progress).id)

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
        if aip is not None and version is not None:
            raise UsageError("give an AIP or a version, not both")
        self._parts.check_readable()
        with self._catalog.reading() as tx:
            asset = labels.find_asset(tx, identifier)
            package = assets.package_of(tx, asset, aip, version)
        path = next(arguments.encoded(target) if queue else arguments.resolved(target))
        if queue and b"/" in path:
            raise UsageError(
                "a queued DIP is built in the download area, so its target is only a file's name"
            )
        self._refuse_target_in_store(path)
        request = request_for(asset.id, package, metadata_only, path, overwrite)
        self._parts.recover()
        with self._catalog.writing() as tx:
            job_id = self._queue.add(tx, "retrieve", self.user, identifier, request, for_roles=queue)
        return self.job(job_id) if queue else self._parts.run(job_id, progress)

    def dip_path(self, job_id: int) -> bytes:
        """Where a retrieve job builds its DIP."""
        if self.job(job_id).kind != "retrieve":
            raise UsageError(f"job {job_id} is no retrieval")
        return dip_path(self._parts.door, job_id)

    def packages(self, identifier: str) -> Iterator[Package]:
        """The AIPs and metadata updates of an asset, oldest first."""
        self._parts.check_readable()
        with self._catalog.reading() as tx:
            return assets.all_packages(self._catalog, labels.find_asset(tx, identifier))

    def search(self, query: str) -> Iterator[Result]:
        """The AIPs that have all the words, by identifier."""
        self._parts.check_readable()
        return search(self._catalog, query)

    def ticket(self, job_id: int) -> Ticket:
        self._queue.notice_interrupted()
        return get_ticket(self._catalog, job_id)

    def tickets(self, name: str) -> Iterator[Ticket]:
        """Those with this file name or persistent identifier, newest first."""
        self._queue.notice_interrupted()
        return find_tickets(self._catalog, name)

    def run(self, roles: Iterable[str], *, once: bool = False, stop: threading.Event | None = None) -> None:
        """Work in these roles until `stop` is set or, with `once`, until nothing is due."""
        crew = Roles(self._parts, roles, self.user, arguments.current_group(), stop or threading.Event())
        self._parts.check_readable()
        crew.run_once() if once else crew.run()

    def holdings(self, tags: Tags | None = None) -> Iterator[Holding]:
        """All holdings that have these tags, by label."""
        labels.check_tags(tags or {})
        self._parts.check_readable()
        return all_holdings(self._catalog, tags or {})

    def holding(self, label: str) -> Holding:
        return self._holding_at(label, None)[0]

    def versions(self, label: str) -> Iterator[Version]:
        return labels.all_versions(self._catalog, self.holding(label))

    def entries(self, label: str, paths: Paths = (), *, version: int | None = None) -> Listing:
        """The entries of a version, or those at and under `paths`, which may be patterns."""
        holding, shown = self._holding_at(label, version)
        return Listing(
            self._catalog, holding, shown, select(self._catalog, holding, shown, arguments.encoded(paths))
        )

    def find(
        self,
        pattern: AnyPath,
        *,
        label: str | None = None,
        tags: Tags | None = None,
        all_versions: bool = False,
    ) -> Iterator[Match]:
        """Entries whose path matches, or ends in names that match, in all holdings or in one."""
        labels.check_tags(tags or {})
        self._parts.check_readable()
        only = None if label is None else self.holding(label)
        return find(self._catalog, Glob(next(arguments.encoded(pattern))), only, tags or {}, all_versions)

    def update(
        self,
        label: str,
        *,
        new_label: str | None = None,
        tags: Tags | None = None,
        untag: Collection[str] = (),
    ) -> Holding:
        """Relabel a holding, and set and remove its tags: all of that, or nothing."""
        self.holding(label)
        self._prepare_to_write()
        with self._catalog.writing() as tx:
            holding = labels.find_holding(tx, self.user, label)
            labels.edit_holding(tx, holding, new_label, tags or {}, untag)
            holding = holdings.by_id(tx, holding.id)
        store_owed(self._vault, self._vault.primary)
        return holding

    def verify(self, label: str | None = None, *, progress: Progress | None = None) -> Job:
        """Read every copy back. The job is "partial" if anything is damaged, and its findings say what."""
        holding_id = None if label is None else self.holding(label).id
        self._parts.check_has_content()
        self._parts.recover()
        return self._parts.run(
            self._queue.submit("verify", self.user, label, VerifyRequest(holding_id)), progress
        )

    def migrate(self, *, progress: Progress | None = None) -> Job:
        """Make the copies that the policy asks for."""
        self._parts.check_has_content()
        self._parts.recover()
        return self._parts.run(self._queue.submit("migrate", self.user, None, None), progress)

    def rebuild(self, *, force: bool = False, progress: Callable[[Rebuilt], None] | None = None) -> Rebuilt:
        """Make the catalog anew from the stores; with `force`, even if it knows more than they do."""
        with suppress(CatalogDamaged):
            self._queue.notice_interrupted()
            sweep(self._vault)
        return rebuild(self._vault, force, progress)

    def jobs(self) -> Iterator[Job]:
        """Newest first."""
        self._queue.notice_interrupted()
        return self._queue.newest_first()

    def job(self, job_id: int) -> Job:
        self._queue.notice_interrupted()
        return self._queue.get(job_id)

    def steps(self, job_id: int) -> list[Step]:
        return self._queue.steps(job_id)

    def findings(self, job_id: int) -> Iterator[Finding]:
        return self._queue.findings(job_id)

    def retry(self, job_id: int, *, progress: Progress | None = None) -> Job:
        """Run a job again that did not end as "done". What it had finished is not done twice."""
        if self.job(job_id).kind in TICKET_KINDS and (following := self.ticket(job_id).next):
            raise Conflict(f"ticket {job_id} went on as ticket {following}")
        self._parts.check_current()
        self._parts.recover()
        self._queue.requeue(job_id)
        return self._parts.run(job_id, progress)

    def cancel(self, job_id: int) -> Job:
        """Stop a job, in whichever process it runs. What it has stored or restored stays."""
        self._queue.cancel(job_id)
        self._parts.recover()
        settle_ended(self._parts.door, job_id)
        return self._queue.get(job_id)

    def _prepare_to_write(self) -> None:
        identity.prepare(self._vault, self._vault.primary)
        self._parts.recover()

    def _refuse_target_in_store(self, target: bytes) -> None:
        if self._parts.own.is_in_store(target):
            raise UsageError(f"the target {show(target)} lies in one of the archive's stores")

    def _holding_at(self, label: str, version: int | None) -> tuple[Holding, Version]:
        self._parts.check_readable()
        with self._catalog.reading() as tx:
            holding = labels.find_holding(tx, self.user, label)
            return holding, labels.find_version(tx, holding, version)

    def _put_request(
        self, roots: Roots, label: str | None, tags: Tags, exclude: Paths, snapshot: bool, verify: bool
    ) -> PutRequest:
        self._parts.check_readable()
        source, digest = arguments.summarise(roots)
        if label is None:
            label = labels.default_label(self._catalog, self.user, source)
        check_text("label", label)
        labels.check_tags(tags)
        patterns = arguments.exclude_patterns(exclude)
        group = arguments.current_group()
        return PutRequest(label, self.user, group, digest, dict(tags), patterns, snapshot, verify)

    def _get_request(
        self,
        label: str,
        paths: Paths,
        target: AnyPath,
        version: int | None,
        full_paths: bool,
        overwrite: bool,
    ) -> GetRequest:
        holding, shown = self._holding_at(label, version)
        directory = os.path.realpath(next(arguments.resolved(target)))
        self._refuse_target_in_store(directory)
        selection = select(self._catalog, holding, shown, arguments.encoded(paths))
        selection.findings += self._parts.warnings_for_readers()
        return GetRequest(selection, Placement(directory, b"/" if full_paths else shown.base, overwrite))

"""Build the application from its settings, and run a command's job in it."""

import json
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

import msgspec

from longhold.app.store_changes import refuse_losing_stores
from longhold.catalog import Catalog, Transaction, journal
from longhold.catalog.tasks import Due
from longhold.config.load import Source
from longhold.config.places import own_places
from longhold.config.reloading import Reloader
from longhold.config.settings import RoleName, Settings
from longhold.config.stores import StoreSettings, folders_of, key_files_of
from longhold.deposit.context import DepositContext
from longhold.deposit.later_checks import Identify, ScanStored
from longhold.deposit.retrieve import Retrieve
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.deposit.workarea import WorkArea
from longhold.errors import (
    CatalogMismatch,
    Interrupted,
    LongholdError,
    NotFound,
    SettingsError,
    StoreError,
    StoreUnavailable,
    require_extra,
)
from longhold.fs import uploaded_files
from longhold.fs.walk import ArchivePaths
from longhold.integrity.verify import Verify
from longhold.jobs.expiry import expire_jobs
from longhold.jobs.heartbeats import Heartbeats
from longhold.jobs.kv_cache import KeyValueCache, TableCache
from longhold.jobs.lease import Lease, Wait
from longhold.jobs.pauses import Pauses, blocking_task, manually_paused, refuse_if_paused
from longhold.jobs.policies import PolicyRegistry
from longhold.jobs.presence import Presence
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker import GuardedHandler, Handler, Worker
from longhold.jobs.worker_pool import WorkerPool, work_until_ended
from longhold.journal import durability, identity
from longhold.journal.records import store_new_records
from longhold.lifecycle.pack_gc import catch_up
from longhold.lifecycle.purge import Purge
from longhold.model import TICKET_KINDS, Finding, Job, Progress, succeeded
from longhold.monitoring.monitor import Monitor
from longhold.nearline.diff_job import Diff
from longhold.nearline.get import Get
from longhold.nearline.put import Put
from longhold.nearline.stage import Stage
from longhold.nlds.convert import Convert
from longhold.nlds.register import Import
from longhold.packio.sweep import sweep
from longhold.parity.stored import ProtectedStore
from longhold.privilege.access import Rights
from longhold.recovery.backup import Backup
from longhold.recovery.catch_up import check_or_catch_up
from longhold.repository import Repository
from longhold.repository.bundled_store import BundledStore
from longhold.stores import open_store
from longhold.stores.base import Store
from longhold.tiering.evict import Evict
from longhold.tiering.migrate import Migrate
from longhold.util.names import show

if TYPE_CHECKING:
    from longhold.jobs.dispatch import TaskAnnouncer

T = TypeVar("T")

_POLICY_POLL_SECONDS = 1


class WorkerConfig(msgspec.Struct):
    """What a worker process needs to start. It is sent through a pipe, as settings may hold secrets."""

    source: Source
    settings: Settings
    job_id: int

    # The standard json module, unlike msgspec, carries paths that are not UTF-8.
    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def decode(cls, line: bytes) -> "WorkerConfig":
        return msgspec.convert(json.loads(line), cls)


@dataclass
class _Storage:
    """The parts that depend on the stores and the policy. They are built anew when those change."""

    settings: Settings
    stores: dict[str, Store]
    repo: Repository
    own: ArchivePaths
    rights: Rights
    put: Put
    deposit: DepositContext
    handlers: dict[str, Handler]


def _prepare_new_primary(repo: Repository) -> None:
    """Set up a new first store. A job may have been planned while another store was the first."""
    with repo.catalog.reading() as tx:
        is_new = journal.stored_up_to(tx, repo.primary.name) is None and journal.store_names(tx)
    if is_new:
        identity.prepare(repo, repo.primary)


class App:
    def __init__(
        self,
        home: Path,
        settings: Settings,
        wrap_store: Callable[[Store], Store] | None = None,
        source: Source | None = None,
    ) -> None:
        """With a `source`, the stores and the policy follow the settings file."""
        self.home = home
        self.is_read_only = False
        self.catalog = Catalog(settings.catalog, home, settings.jobs.lease_seconds)
        # Without a broker, these wake the roles of this process before their next poll.
        self.wakeups = {role: threading.Event() for role in get_args(RoleName)}
        self.catalog.announce = self._announce
        self.queue = JobQueue(self.catalog, Presence(home), settings)
        self.policies = PolicyRegistry(self.catalog)
        self.worker = self.new_worker(threading.Event())
        self._closer = ExitStack()
        self._wrap_store = wrap_store
        self.source = source or Source(str(home), None, {}, {}, {})
        # A task that began before a change of the settings keeps its `_Storage`, so all of them stay open.
        self._storages = [self._build(settings, {})]
        self._reloader = Reloader(self.source, settings, self._storages[0], self._rebuild)

    @property
    def settings(self) -> Settings:
        """The settings as they were last read. Unlike the properties below, this never waits for a file."""
        return self._reloader.settings

    @property
    def settings_fault(self) -> str | None:
        """Why the stores and the policy in the settings file cannot be used, or None."""
        self._reloader.current()
        return self._reloader.fault

    @property
    def repo(self) -> Repository:
        return self._reloader.current().repo

    @property
    def own(self) -> ArchivePaths:
        return self._reloader.current().own

    @property
    def rights(self) -> Rights:
        return self._reloader.current().rights

    @property
    def put(self) -> Put:
        return self._reloader.current().put

    @property
    def deposit(self) -> DepositContext:
        return self._reloader.current().deposit

    def current_settings(self) -> Settings:
        return self._reloader.current().settings

    def _build(self, settings: Settings, kept: dict[str, Store]) -> _Storage:
        home, queue = self.home, self.queue
        stores = {name: kept.get(name) or self.open_store(name, one) for name, one in settings.stores.items()}
        repo = Repository(self.catalog, stores, settings.policy, lambda: self._reloader.current().stores)
        work = WorkArea(settings.deposit.work or str(home / "work"))
        key_files = list(map(Path, key_files_of(settings.stores).values()))
        own = ArchivePaths(
            list(map(Path, folders_of(settings.stores).values())),
            [home, *self.catalog.files, work.root, *key_files],
            key_files,
        )
        closed = [*map(Path, own_places(settings, home).values()), *self.catalog.files]
        all_own = ArchivePaths(closed, [home])
        rights = Rights(settings.files, own, all_own, self.catalog)
        put = Put(repo, queue, settings, rights)
        deposit = DepositContext(repo, queue, settings, own, work)
        may_remove = partial(self._check_may_remove, repo)
        handlers: dict[str, Handler] = {
            "put": put,
            "get": Get(repo, settings.get, rights),
            "diff": Diff(repo, rights, all_own),
            "verify": Verify(repo, settings.audit),
            "purge": GuardedHandler(Purge(repo, queue, settings), may_remove),
            "backup": Backup(queue, settings.backup, home),
            "migrate": Migrate(repo, queue, partial(catch_up, repo)),
            "evict": GuardedHandler(Evict(repo, queue), may_remove),
            "stage": Stage(repo),
            "retrieve": Retrieve(deposit),
            "identify": Identify(deposit),
            "scan": ScanStored(deposit),
            "import": Import(repo, queue),
            "convert": GuardedHandler(Convert(repo, queue), may_remove),
        }
        return _Storage(settings, stores, repo, own, rights, put, deposit, handlers)

    def _rebuild(self, settings: Settings) -> _Storage:
        old = self._storages[-1]
        same = (name for name, one in old.settings.stores.items() if settings.stores.get(name) == one)
        new = self._build(settings, {name: old.stores[name] for name in same})
        refuse_losing_stores(old.repo, new.repo)
        self._storages.append(new)
        return new

    def open_store(self, name: str, settings: StoreSettings) -> Store:
        store = open_store(name, settings)
        store = ProtectedStore(
            self._wrap_store(store) if self._wrap_store else store, settings.parity_percent, settings.encoding
        )
        return BundledStore(store, self.catalog) if store.has_tape else store

    def _check_may_remove(self, repo: Repository, lease: Lease) -> None:
        """Raise unless the task's policy is current. An outdated one may remove copies that must stay."""
        if fault := self.settings_fault:
            if not lease.task.role:
                raise SettingsError(
                    "longhold does not remove any data from the stores (evict or purge) until the settings "
                    f"file is corrected: {fault}"
                )
            raise Wait("an operator to correct the settings file", _POLICY_POLL_SECONDS)
        with self.catalog.reading() as tx:  # These tasks can run for hours, so they stop for a pause.
            if reason := blocking_task(tx, lease.task):
                raise Wait(reason, _POLICY_POLL_SECONDS)
        if repo is not self.repo:
            raise Wait("a restart of the task, because the stores or the copy policy have changed", 0)
        found = self.policies.disagreements(repo.policy)
        if lease.task.role:
            found += self.policies.disagreements_with_command(repo.policy)
        if found:
            reason = (
                f"the process {found[0].process} to use the same copy policy as this process (the archive's "
                "health check has details)"
            )
            raise Wait(reason, _POLICY_POLL_SECONDS)

    @cached_property
    def kv_cache(self) -> KeyValueCache:
        if not self.settings.redis.url:
            return TableCache(self.catalog)
        require_extra("redis", "redis")
        from longhold.jobs.redis_cache import RedisCache

        return self._closer.enter_context(closing(RedisCache(self.settings.redis.url)))

    @cached_property
    def dispatch(self) -> "TaskAnnouncer | None":
        if not self.settings.broker.url:
            return None
        from longhold.jobs.dispatch import TaskAnnouncer

        dispatch = TaskAnnouncer(self.settings)
        self._closer.callback(dispatch.publisher.close)
        return dispatch

    @property
    def monitor(self) -> Monitor:
        storage = self._reloader.current()
        return Monitor(storage.repo, storage.settings, self.kv_cache, self.dispatch)

    @property
    def pauses(self) -> Pauses:
        return Pauses(self.catalog, self.kv_cache)

    @property
    def workers(self) -> Heartbeats:
        return Heartbeats(self.catalog, self.kv_cache, self.current_settings())

    def new_worker(self, stop: threading.Event) -> Worker:
        return Worker(self.queue, self._handler, self._sweep, stop)

    def _sweep(self) -> None:
        if not self.is_paused("ingest"):
            sweep(self.repo)

    def is_paused(self, what: str) -> bool:
        """Whether an operator has paused "ingest" or "retrieval", as before work on a store's disk."""
        with self.catalog.reading() as tx:
            return what in manually_paused(tx)

    def _handler(self, kind: str) -> Handler:
        storage = self._reloader.current()
        if kind in ("put", "deposit"):
            _prepare_new_primary(storage.repo)
        if kind in TICKET_KINDS and kind not in storage.handlers:
            from longhold.deposit.ingest import Ingest  # Slow to load, and few commands need it.

            ingest = self._closer.enter_context(closing(Ingest(storage.deposit)))
            storage.handlers |= dict.fromkeys(TICKET_KINDS, ingest)
        return storage.handlers[kind]

    def _announce(self, due: list[Due]) -> None:
        if self.dispatch:
            self.dispatch.announce(due)
        for role in {one.role for one in due}:
            self.wakeups[role].set()

    def check_readable(self) -> None:
        """Raise if the catalog is lost, which would otherwise look like an empty archive."""
        with self.catalog.reading() as tx:
            if journal.archive_id(tx):
                return
        repo = self.repo
        for store in repo.stores.values():
            identity.check(repo, store)

    def check_current(self) -> None:
        """Raise unless some store is up, and the catalog has every record that the reachable stores have."""
        check_or_catch_up(self.repo, self.queue, self._check_stores)

    def prepare_to_write(self) -> None:
        repo = self.repo
        check_or_catch_up(repo, self.queue, partial(identity.prepare, repo, repo.primary))

    def prepare_and_recover(self) -> None:
        """Get ready for a command's write, and finish whatever dead commands have left."""
        if not self.is_paused("ingest"):  # In a pause a job waits, even if its store is away.
            self.prepare_to_write()
        self.recover()

    def check_broker(self) -> None:
        if self.dispatch:
            self.dispatch.check()

    def _check_stores(self) -> None:
        """Check the stores. A slow one, such as tape, is asked only if no other store answers."""
        repo = self.repo
        outages: list[StoreUnavailable] = []
        for place, name in enumerate(repo.order):
            if repo.is_slow(name) and len(outages) < place:
                return
            try:
                identity.check(repo, repo.stores[name])
            except StoreUnavailable as outage:
                outages.append(outage)
        if len(outages) == len(repo.stores):
            raise outages[0]

    def check_has_content(self) -> None:
        """Raise if there is no archive here, so that a mistyped home never gives "nothing is wrong"."""
        self.check_current()
        with self.catalog.reading() as tx:
            if journal.archive_id(tx) is None:
                raise NotFound(
                    f"no data has been archived in {show(str(self.home))}",
                    "Check that this is the archive's home folder. If it is, "
                    "try again after the first put or deposit.",
                )

    def warnings_for_readers(self) -> list[Finding]:
        """Warn if the catalog is behind a store. It still gives its files, but they may not be the newest."""
        try:
            self.check_current()
        except CatalogMismatch as mismatch:
            return [Finding("skipped", mismatch.code, None, str(mismatch))]
        except StoreUnavailable:
            # In a pause the job waits, and the store may be back by then.
            if not self.is_paused("retrieval"):
                raise
        return []

    def warnings_for_listings(self) -> list[Finding]:
        """Like `warnings_for_readers`, but no store has to answer, as a listing needs only the catalog."""
        try:
            return self.warnings_for_readers()
        except (StoreError, StoreUnavailable):
            return []

    def record(self, change: Callable[[Transaction], T]) -> T:
        """Make a change that commits records. A store has them when this returns."""
        refuse_if_paused(self.catalog, "ingest")
        self.prepare_to_write()
        repo = self.repo
        self.queue.notice_interrupted()
        return durability.record(repo, change)

    def recover(self) -> None:
        """Clean up after dead processes, and remove old jobs. Whatever fails now is tried next time."""
        self.queue.notice_interrupted()
        self.deposit.work.sweep(self.queue.has_claimed_task)
        with suppress(LongholdError):
            clean_up_ended(self.deposit)
        uploaded_files.sweep(self.deposit.work.root, lambda job_id: not self.queue.get(job_id).ended)
        with suppress(LongholdError):  # A get must work even if the catalog's disk is nearly full.
            expire_jobs(self.catalog, self.settings.jobs.keep_days)
        if not self.is_paused("ingest"):
            sweep(repo := self.repo)
            with suppress(LongholdError):
                store_new_records(repo, repo.primary)

    def run(self, job_id: int, progress: Progress | None) -> Job:
        worker_config = WorkerConfig(self.source, self.current_settings(), job_id).encode()
        try:
            if self.queue.get(job_id).kind in ("migrate", "evict", "purge") and not self.settings_fault:
                self.policies.note_command(self.settings.policy)
            with WorkerPool(self.queue, job_id, worker_config, progress):
                job = work_until_ended(self.queue, self.worker, job_id)
        except BaseException as error:
            with suppress(LongholdError):
                self.queue.interrupt(job_id)
                self._sweep()
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted(job_id) from None
            raise
        if job.kind in TICKET_KINDS:
            clean_up_ended(self.deposit, job.id)
        if job.state not in ("done", "partial"):
            self._sweep()
        return succeeded(job)

    def close(self) -> None:
        self._closer.close()
        for name in ("kv_cache", "dispatch"):
            vars(self).pop(name, None)
        for storage, kind in product(self._storages, TICKET_KINDS):
            storage.handlers.pop(kind, None)
        for store in {store for storage in self._storages for store in storage.stores.values()}:
            store.close()
        self.catalog.close()
        self.queue.presence.close()

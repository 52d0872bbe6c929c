"""Build the parts of an archive from its settings, and run jobs on them."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import msgspec

from longhold.care import identity
from longhold.care.backup import Backup
from longhold.care.evict import Evict
from longhold.care.journal import spread, store_owed
from longhold.care.migrate import Migrate
from longhold.care.purge import Purge
from longhold.care.shelf import Shelf
from longhold.care.storing import sweep
from longhold.care.vault import Vault
from longhold.care.verify import Verify
from longhold.catalog import Catalog, Transaction, journal
from longhold.catalog.tasks import Due
from longhold.config.places import own_places
from longhold.config.settings import RoleName, Settings
from longhold.config.stores import folders_of
from longhold.control.board import Board, TableBoard
from longhold.control.pauses import Pauses
from longhold.control.workers import Workers
from longhold.deposit.door import Door
from longhold.deposit.retrieve import Retrieve
from longhold.deposit.settling import settle_ended
from longhold.deposit.workarea import WorkArea
from longhold.errors import (
    CatalogMismatch,
    Interrupted,
    LongholdError,
    NotFound,
    StoreUnavailable,
    require_extra,
)
from longhold.jobs.crew import Crew, Progress, succeeded, work_until_ended
from longhold.jobs.presence import Presence
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker import Handler, Worker
from longhold.model import TICKET_KINDS, Finding, Job
from longhold.monitor.station import Station
from longhold.names import show
from longhold.nearline.diff_job import Diff
from longhold.nearline.get import Get
from longhold.nearline.put import Put
from longhold.nearline.stage import Stage
from longhold.privilege.access import Rights
from longhold.stores import open_store
from longhold.stores.base import Store
from longhold.trees.walk import OwnPlaces

if TYPE_CHECKING:
    from longhold.jobs.dispatch import Dispatch


class Briefing(msgspec.Struct):
    """What a helper process is told. It travels by pipe, since settings may hold secrets."""

    home: str
    settings: Settings
    job_id: int

    # The standard json module, unlike msgspec, carries paths that are not UTF-8.
    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def decode(cls, line: bytes) -> "Briefing":
        return msgspec.convert(json.loads(line), cls)


class Parts:
    def __init__(
        self, home: Path, settings: Settings, wrap_store: Callable[[Store], Store] | None = None
    ) -> None:
        self.home = home
        self.settings = settings
        self.catalog = Catalog(settings.catalog, home, settings.jobs.lease_seconds)
        # Wakes a role of this process, which with no broker would otherwise wait for its next look.
        self.bells = {role: threading.Event() for role in get_args(RoleName)}
        self.catalog.announce = self._announce
        stores = {name: open_store(name, store) for name, store in settings.stores.items()}
        if wrap_store:
            stores = {name: wrap_store(store) for name, store in stores.items()}
        stores |= {name: Shelf(store, self.catalog) for name, store in stores.items() if store.has_tape}
        self.vault = Vault(self.catalog, stores, settings.policy)
        work = WorkArea(settings.deposit.work or str(home / "work"))
        self.own = OwnPlaces(
            list(map(Path, folders_of(settings.stores).values())), [home, *self.catalog.files, work.root]
        )
        self.queue = JobQueue(self.catalog, Presence(home), settings)
        closed = [*map(Path, own_places(settings, home).values()), *self.catalog.files]
        all_own = OwnPlaces(closed, [home])
        self.rights = Rights(settings.files, self.own, all_own, self.catalog)
        self.put = Put(self.vault, self.queue, settings, self.rights)
        self.door = Door(self.vault, self.queue, settings, self.own, work)
        self.worker = self.new_worker(threading.Event())
        self.handlers: dict[str, Handler] = {
            "put": self.put,
            "get": Get(self.vault, settings.get, self.rights),
            "diff": Diff(self.vault, self.rights, all_own),
            "verify": Verify(self.vault, settings.audit),
            "purge": Purge(self.vault, self.queue),
            "backup": Backup(self.queue, settings.backup, home),
            "migrate": Migrate(self.vault, self.queue),
            "evict": Evict(self.vault, self.queue),
            "stage": Stage(self.vault),
            "retrieve": Retrieve(self.door),
        }
        self._closer = ExitStack()

    @cached_property
    def board(self) -> Board:
        if not self.settings.redis.url:
            return TableBoard(self.catalog)
        require_extra("redis", "redis")
        from longhold.control.redis_board import RedisBoard

        return self._closer.enter_context(closing(RedisBoard(self.settings.redis.url)))

    @cached_property
    def dispatch(self) -> "Dispatch | None":
        if not self.settings.broker.url:
            return None
        from longhold.jobs.dispatch import Dispatch

        dispatch = Dispatch(self.settings)
        self._closer.callback(dispatch.publisher.close)
        return dispatch

    @property
    def station(self) -> Station:
        return Station(self.vault, self.settings, self.board, self.dispatch)

    @property
    def pauses(self) -> Pauses:
        return Pauses(self.catalog, self.board)

    @property
    def workers(self) -> Workers:
        return Workers(self.catalog, self.board, self.settings)

    def new_worker(self, stop: threading.Event) -> Worker:
        return Worker(self.queue, self._handler, lambda: sweep(self.vault), stop)

    def _handler(self, kind: str) -> Handler:
        return self._ingest if kind in TICKET_KINDS else self.handlers[kind]

    def _announce(self, due: list[Due]) -> None:
        if self.dispatch:
            self.dispatch.announce(due)
        for role in {one.role for one in due}:
            self.bells[role].set()

    @cached_property
    def _ingest(self) -> Handler:
        from longhold.deposit.ingest import Ingest  # Slow to load, and most commands have no use for it.

        return self._closer.enter_context(closing(Ingest(self.door)))

    def check_readable(self) -> None:
        """A lost catalog must not pass for an empty archive."""
        with self.catalog.reading() as tx:
            if journal.archive_id(tx):
                return
        for store in self.vault.stores.values():
            identity.check(self.vault, store)

    def check_current(self) -> None:
        """Raise unless some store is up, and the catalog knows all that those which are up know.

        Tape may be slow to answer, so it is asked only if no other store does.
        """
        outages: list[StoreUnavailable] = []
        for place, name in enumerate(self.vault.order):
            if name not in self.vault.online and len(outages) < place:
                return
            try:
                identity.check(self.vault, self.vault.stores[name])
            except StoreUnavailable as outage:
                outages.append(outage)
        if len(outages) == len(self.vault.stores):
            raise outages[0]

    def check_has_content(self) -> None:
        """With a mistyped home, "nothing is wrong" would be the wrong answer."""
        self.check_current()
        with self.catalog.reading() as tx:
            if journal.archive_id(tx) is None:
                raise NotFound(f"there is no archive in {show(str(self.home))}")

    def warnings_for_readers(self) -> list[Finding]:
        """A catalog that is behind still gives its files, but they may not be the newest."""
        try:
            self.check_current()
        except CatalogMismatch as mismatch:
            return [Finding("skipped", mismatch.code, None, str(mismatch))]
        return []

    @contextmanager
    def recording(self) -> Iterator[Transaction]:
        """For a change that commits records. The first store has them when this returns."""
        identity.prepare(self.vault, self.vault.primary)
        self.queue.notice_interrupted()
        with self.catalog.writing(patient=True) as tx:
            yield tx
        store_owed(self.vault, self.vault.primary)
        spread(self.vault)

    def recover(self) -> None:
        """Roll back or finish what dead processes left. Whatever cannot be done now is tried next time."""
        self.queue.notice_interrupted()
        sweep(self.vault)
        self.door.work.sweep(self.queue.is_in_hand)
        with suppress(LongholdError):
            store_owed(self.vault, self.vault.primary)

    def run(self, job_id: int, progress: Progress | None) -> Job:
        briefing = Briefing(str(self.home), self.settings, job_id).encode()
        try:
            with Crew(self.queue, job_id, briefing, progress):
                job = work_until_ended(self.queue, self.worker, job_id)
        except BaseException as error:
            with suppress(LongholdError):
                self.queue.interrupt(job_id)
                sweep(self.vault)
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted(job_id) from None
            raise
        if job.kind in TICKET_KINDS:
            settle_ended(self.door, job.id)
        if job.state not in ("done", "partial"):
            sweep(self.vault)
        return succeeded(job)

    def close(self) -> None:
        self._closer.close()
        for name in ("_ingest", "board", "dispatch"):
            vars(self).pop(name, None)
        for store in self.vault.stores.values():
            store.close()
        self.catalog.close()
        self.queue.presence.close()

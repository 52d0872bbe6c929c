"""The put job."""

from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct

from longhold.care import identity, journal
from longhold.care.labels import change_holding, label_lock
from longhold.care.reliance import Reliance
from longhold.care.storing import new_pack, sweep
from longhold.care.vault import Vault
from longhold.catalog import Transaction, holdings, jobs
from longhold.config.settings import Settings
from longhold.disk.cursor import Cursor
from longhold.errors import Conflict, LongholdError
from longhold.jobs.lease import Lease
from longhold.jobs.queue import JobQueue
from longhold.model import Holding, Tally
from longhold.names import parent
from longhold.nearline.previews import PutPreview
from longhold.nearline.put_packer import Packer
from longhold.nearline.put_plan import Item, Planner
from longhold.nearline.rights import check_requester
from longhold.pack.batching import Batcher
from longhold.pack.layout import new_id
from longhold.pack.quoting import quote
from longhold.pack.records import HoldingHead, VersionFinished, VersionHead
from longhold.trees.roots import Roots, common_path
from longhold.trees.walk import Excludes, OwnPlaces


class PutRequest(Struct):
    """The paths themselves are in the job's pages."""

    label: str
    owner: str
    group: str
    paths_sha256: bytes
    tags: dict[str, str]
    excludes: list[bytes]
    snapshot: bool
    verify: bool
    uid: int


class _Destination(Struct):
    holding: HoldingHead
    version: VersionHead


class Put:
    def __init__(self, vault: Vault, queue: JobQueue, settings: Settings, own: OwnPlaces) -> None:
        self._vault = vault
        self._queue = queue
        self._packs = settings.packs
        self._max_file_bytes = settings.put.max_file_bytes
        self._own = own

    def plan(self, lease: Lease) -> None:
        check_requester(lease)
        request = lease.request(PutRequest)
        self._queue.take_lock(lease, label_lock(request.label), "is writing to this holding")
        identity.prepare(self._vault, self._vault.primary)
        sweep(self._vault)
        with Roots(chain.from_iterable(lease.pages(list[bytes]))) as roots:
            holding = self._holding(request)
            destination = _destination(request, holding, roots, self._queue.get(lease.job_id).version)
            with lease.transaction() as tx:
                jobs.change(tx, lease.job_id, context=msgspec.msgpack.encode(destination))
            reliance = Reliance(self._vault, (lambda _: lease.advance()) if request.verify else None)
            planner = Planner(
                self._vault.catalog, reliance, holding, roots, destination.version, self._max_file_bytes
            )
            batcher = Batcher[Item](self._packs)
            for items in planner.items(Excludes(request.excludes), self._own, request.snapshot):
                lease.advance()
                if (batches := batcher.add(items)) or len(planner.findings) > 1000:
                    lease.report(_planned(batches), planner.findings, batches)
                    planner.findings.clear()
        batches = batcher.rest()
        lease.complete(_planned(batches) + Tally(unchanged=planner.unchanged), planner.findings, batches)

    def preview(self, request: PutRequest, roots: Roots) -> PutPreview:
        holding = self._holding(request)
        version = _destination(request, holding, roots, None).version
        planner = Planner(
            self._vault.catalog, Reliance(self._vault), holding, roots, version, self._max_file_bytes
        )
        items = planner.items(Excludes(request.excludes), self._own, request.snapshot)
        return PutPreview(request.label, planner, items, roots)

    def work(self, lease: Lease) -> None:
        check_requester(lease)
        destination = lease.context(_Destination)
        with new_pack(self._vault, lease, destination.holding, destination.version) as pack:
            packer = Packer(pack.writer, lease.payload(list[Item]), lease.advance)
            pack.write(packer.chunks(), packer.max_size)
            listed = pack.writer.entries
            if listed and lease.request(PutRequest).verify:
                pack.read_back()
            tally = Tally(packs=1 if listed else 0)
            for entry in listed:
                tally.count(entry)
            batcher = Batcher[Item](self._packs)
            again = batcher.add(packer.left_over) + batcher.rest()
            with lease.completing(tally, packer.findings, again) as tx:
                if listed:
                    pack.commit(tx)
                    jobs.change(tx, lease.job_id, version=destination.version.number)
        if not listed:
            sweep(self._vault)
        with suppress(LongholdError):  # The job does not end before `finish` has stored them.
            journal.store_owed(self._vault, self._vault.primary)

    def finish(self, lease: Lease) -> None:
        request, destination = lease.request(PutRequest), lease.context(_Destination)
        with lease.transaction() as tx:
            job, holding = jobs.get(tx, lease.job_id), holdings.by_uid(tx, destination.holding.uid)
            assert job
            if holding is None or not (job.tally.packs or job.tally.unchanged):
                raise LongholdError("nothing was stored")
            _finish_version(tx, holding, destination.version.number)
            change_holding(tx, holding, holding.label, holding.tags | request.tags)
            jobs.change(tx, lease.job_id, version=holding.newest.number)
        journal.store_owed(self._vault, self._vault.primary)
        sweep(self._vault)

    def _holding(self, request: PutRequest) -> Holding | None:
        with self._vault.catalog.reading() as tx:
            holding = holdings.owned(tx, request.owner, request.label)
        if holding and holding.door != "nearline":
            raise Conflict(f"'{holding.label}' is a deposited asset", "Give another --label.")
        return holding


def _destination(
    request: PutRequest, holding: Holding | None, roots: Roots, begun: int | None
) -> _Destination:
    """`begun` is the version that an earlier run of this job added to. No other job may change that."""
    source, base = None, holding.newest.base if holding else None
    with Cursor() as cursor:
        for root in roots:
            with suppress(OSError):  # A path that fails must not move the layout of the others.
                cursor.lstat(root)
                source, base = common_path(source, root), common_path(base, parent(root))
    if holding is None:
        head, number = HoldingHead(new_id(), request.label, request.owner, request.group), 1
    else:
        head, newest = HoldingHead(holding.uid, holding.label, holding.owner, holding.group), holding.newest
        resumes = not newest.finished and (newest.number, newest.source, newest.base) == (begun, source, base)
        number = newest.number if resumes else newest.number + 1
    return _Destination(head, VersionHead(number, quote(source or b"/"), quote(base or b"/")))


def _finish_version(tx: Transaction, holding: Holding, number: int) -> None:
    # A put that found nothing changed has made no version.
    if holding.newest.number == number and not holding.newest.finished:
        journal.commit(tx, VersionFinished(holding.uid, number))


def _planned(batches: list[list[Item]]) -> Tally:
    files = [item for batch in batches for item in batch if item.kind == "file"]
    return Tally(
        planned_files=len(files) + sum(len(item.other_names) for item in files),
        planned_size=sum(item.size for item in files),
    )

"""The put job."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct

from longhold.care import identity, journal, quota
from longhold.care.copying import await_copies
from longhold.care.labels import asset_lock, change_holding, label_lock
from longhold.care.recall import Recalling
from longhold.care.reliance import Reliance
from longhold.care.storing import new_pack, sweep
from longhold.care.vault import Vault
from longhold.care.waiting import awaiting_tape
from longhold.catalog import Transaction, holdings, jobs, quotas
from longhold.catalog.spill import Spill
from longhold.config.settings import Settings
from longhold.errors import Conflict, LongholdError, NotFound, NothingDone
from longhold.jobs.lease import Lease
from longhold.jobs.queue import JobQueue
from longhold.model import Finding, Holding, Tally
from longhold.names import parent
from longhold.nearline.previews import PutPreview
from longhold.nearline.put_packer import Packer, max_pack_size
from longhold.nearline.put_plan import Item, Planner
from longhold.nearline.survey import Survey, looks
from longhold.pack.batching import Batcher
from longhold.pack.layout import new_id
from longhold.pack.quoting import quote
from longhold.pack.records import HoldingHead, PackAdded, VersionFinished, VersionHead
from longhold.privilege.access import Access, AccountAccess, Requester, Rights
from longhold.trees.roots import Roots, common_path

Batches = list[list[Item]]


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
    requester: Requester
    holding: str | None = None  # Its uid, if the put is for a holding that was there.
    reference: str | None = None
    warnings: list[Finding] = []
    rivals: list[int] = []  # Holdings among which a get takes the newest of each path.


class _Destination(Struct):
    holding: HoldingHead
    version: VersionHead


class Put(Recalling):
    def __init__(self, vault: Vault, queue: JobQueue, settings: Settings, rights: Rights) -> None:
        super().__init__(vault)
        self._queue = queue
        self._packs = settings.packs
        self._max_file_bytes = settings.put.max_file_bytes
        self._rights = rights

    def plan(self, lease: Lease) -> None:
        request = lease.request(PutRequest)
        access = self._rights.of(request.requester, bool(lease.task.role))
        holding = self._take_turn(lease, request)
        identity.prepare(self._vault, self._vault.primary)
        sweep(self._vault)
        with access.hands(Survey, lease.advance) as survey, Roots(_given(lease, access, survey)) as roots:
            destination = _destination(request, holding, survey, roots, self._queue.get(lease.job_id).version)
            with lease.transaction() as tx:
                context = msgspec.msgpack.encode(destination)
                jobs.change(tx, lease.job_id, context=context, holding=destination.holding.uid)
            reliance = Reliance(self._vault, (lambda _: lease.advance()) if request.verify else None)
            planner = self._planner(reliance, survey, holding, roots, destination.version, request.rivals)
            planner.findings += request.warnings
            batches = self._batches(
                lease, planner, planner.items(request.excludes, access.marks, request.snapshot)
            )
            for some in self._within_quota(lease, destination.holding.group, batches):
                lease.report(_planned(some), work=some)
        lease.complete(Tally(unchanged=planner.unchanged), planner.findings)

    def _batches(self, lease: Lease, planner: Planner, planned: Iterator[list[Item]]) -> Iterator[Batches]:
        batcher = Batcher[Item](self._packs)
        for items in planned:
            lease.advance()
            if len(planner.findings) > 1000:
                lease.report(Tally(), planner.findings)
                planner.findings.clear()
            if batches := batcher.add(items):
                yield batches
        if batches := batcher.rest():
            yield batches

    def _within_quota(self, lease: Lease, group: str, planned: Iterator[Batches]) -> Iterator[Batches]:
        """Under a quota no work begins until all of it is known to fit."""
        with self._vault.catalog.reading() as tx:
            has_quota = quotas.quota_of(tx, group) is not None
        if not has_quota:
            yield from planned
            return
        with Spill() as held:
            size = 0
            for place, batches in enumerate(planned):
                size += _planned(batches).planned_size
                held.add(place.to_bytes(8), msgspec.msgpack.encode(batches))
            with lease.transaction() as tx:
                quota.claim(tx, lease.job_id, group, size)
            yield from (msgspec.msgpack.decode(body, type=Batches) for _, body in held.items())

    def preview(self, request: PutRequest, roots: Roots) -> PutPreview:
        holding, access = self._holding(request), self._rights.of(request.requester)

        def planned() -> Iterator[tuple[Planner, list[Item]]]:
            with roots, access.hands(Survey, lambda *_: None) as survey:
                version = _destination(request, holding, survey, roots, None).version
                planner = self._planner(Reliance(self._vault), survey, holding, roots, version, [])
                for items in chain(planner.items(request.excludes, access.marks, request.snapshot), [[]]):
                    yield planner, items

        return PutPreview(request.label, planned())

    def work(self, lease: Lease) -> None:
        request, destination = lease.request(PutRequest), lease.context(_Destination)
        access, items = self._rights.of(request.requester, bool(lease.task.role)), lease.payload(list[Item])
        with new_pack(self._vault, lease, destination.holding, destination.version) as pack:
            with access.hands(Packer, lease.advance, pack.id, pack.info, items) as packer:
                pack.write(packer.chunks(), max_pack_size(items))
                packed = packer.outcome()
            listed = packed.entries
            if listed and request.verify:
                pack.read_back(packed.pack, listed)
            tally = Tally(packs=1 if listed else 0)
            for entry in listed:
                tally.count(entry)
            batcher = Batcher[Item](self._packs)
            again = batcher.add(packed.left_over) + batcher.rest()
            with lease.completing(tally, packed.findings, again) as tx:
                if listed:
                    quota.spend(tx, lease.job_id, destination.holding.group, tally.size)
                    heads = destination.holding, destination.version
                    pack.commit(tx, PackAdded(*heads, packed.pack, packed.has_void), listed)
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
                raise NothingDone("nothing was stored")
            _finish_version(tx, holding, destination.version.number)
            change_holding(tx, holding, holding.label, holding.tags | request.tags)
            jobs.change(tx, lease.job_id, version=holding.newest.number)
        journal.store_owed(self._vault, self._vault.primary)
        with awaiting_tape(self._vault, lease):
            await_copies(self._vault, lease)
        sweep(self._vault)

    def _planner(
        self,
        reliance: Reliance,
        survey: Survey,
        holding: Holding | None,
        roots: Roots,
        version: VersionHead,
        rivals: list[int],
    ) -> Planner:
        return Planner(
            self._vault.catalog, reliance, survey, holding, roots, version, self._max_file_bytes, rivals
        )

    def _take_turn(self, lease: Lease, request: PutRequest) -> Holding | None:
        """From here on no other job writes to the holding, and it keeps its label."""
        locked = None
        while True:
            holding = self._holding(request)
            label = holding.label if holding else request.label
            if label == locked:
                return holding
            lock = label_lock(request.owner, locked := label)
            self._queue.take_lock(lease, lock, "is writing to this holding", asset_lock(label))

    def _holding(self, request: PutRequest) -> Holding | None:
        with self._vault.catalog.reading() as tx:
            if request.holding:
                if holding := holdings.by_uid(tx, request.holding):
                    return holding
                raise NotFound(
                    f"the holding '{request.label}' has been deleted", "Put it again as a new one."
                )
            holding = holdings.owned(tx, request.owner, request.label)
        if holding:
            check_takes_put(holding, request.group if request.requester.system_user else None)
        return holding


def check_takes_put(holding: Holding, group: str | None) -> None:
    if holding.door != "nearline":
        raise Conflict(f"'{holding.label}' is a deposited asset", "Give another label.")
    if group not in (None, holding.group):
        hint = "Give that group, or another label."
        raise Conflict(f"the holding '{holding.label}' belongs to the group '{holding.group}'", hint)


def _given(lease: Lease, access: Access, survey: Survey) -> Iterator[bytes]:
    """An account's paths are resolved here, as only its own rights may tell where they lead."""
    for paths in lease.pages(list[bytes]):
        if not isinstance(access, AccountAccess):
            yield from paths
            continue
        refused = []
        for given, path in zip(paths, survey.resolve(paths), strict=True):
            if why := access.refusal(path):
                refused.append(Finding("failed", "out-of-bounds", given, why))
            else:
                yield path
        if refused:
            lease.report(Tally(), refused)


def _destination(
    request: PutRequest, holding: Holding | None, survey: Survey, roots: Roots, begun: int | None
) -> _Destination:
    """`begun` is the version that an earlier run of this job added to. No other job may change that."""
    source, base = None, holding.newest.base if holding else None
    for root, look in looks(survey, roots):
        if not look.fault:  # A path that fails must not move the layout of the others.
            source, base = common_path(source, root), common_path(base, parent(root))
    if holding is None:
        head, number = HoldingHead(new_id(), request.label, request.owner, request.group), 1
    else:
        head, newest = HoldingHead(holding.uid, holding.label, holding.owner, holding.group), holding.newest
        resumes = not newest.finished and (newest.number, newest.source, newest.base) == (begun, source, base)
        number = holding.last_number + (not resumes or holding.last_number != newest.number)
    paths = quote(source or b"/"), quote(base or b"/")
    return _Destination(head, VersionHead(number, *paths, reference=request.reference))


def _finish_version(tx: Transaction, holding: Holding, number: int) -> None:
    # A put that found nothing changed has made no version.
    if holding.newest.number == number and not holding.newest.finished:
        journal.commit(tx, VersionFinished(holding.uid, number))


def _planned(batches: Batches) -> Tally:
    files = [item for batch in batches for item in batch if item.kind == "file"]
    return Tally(
        planned_files=len(files) + sum(len(item.other_names) for item in files),
        planned_size=sum(item.size for item in files),
    )

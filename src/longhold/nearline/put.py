"""The put job: store files as a new version of a holding."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longhold.catalog import Transaction, holdings, jobs, quotas, tasks
from longhold.config.settings import Settings
from longhold.errors import Conflict, LongholdError, NotFound, NothingDone
from longhold.format.batching import Batcher
from longhold.format.layout import new_id
from longhold.format.records import HoldingHead, PackAdded, VersionFinished, VersionHead
from longhold.fs.paths import Roots
from longhold.fs.uploaded_files import UploadFolder
from longhold.integrity.copy_checker import CopyChecker
from longhold.integrity.reusable_content import ReusableContent, require_still_reusable, reused_size
from longhold.jobs.lease import Lease, Wait
from longhold.jobs.queue import JobQueue
from longhold.journal import durability, identity, records
from longhold.lifecycle import descriptions, quota
from longhold.lifecycle.labels import asset_lock, change_holding, label_lock
from longhold.model import Finding, Holding, Tally
from longhold.nearline.in_catalog import InCatalog, NewestAcrossHoldings
from longhold.nearline.moved_folder import base_after_move
from longhold.nearline.put_choices import PutChoices
from longhold.nearline.put_items import PutItem, digests_to_reuse, split_unconfirmed
from longhold.nearline.put_packer import Packed, Packer, expected_pack_size, max_pack_size
from longhold.nearline.put_plan import (
    Extent,
    Planner,
    PlanRules,
    after_claiming,
    extent_of,
    planned_for,
    version_for,
)
from longhold.nearline.survey import Inspector
from longhold.packio.builder import PackBuilder, new_pack
from longhold.packio.content import point_at
from longhold.packio.sweep import sweep
from longhold.privilege.access import Access, AccountAccess, FolderAccess, Requester, Rights
from longhold.repository import Repository
from longhold.tiering.recall import RecallingJob
from longhold.tiering.replication import await_copies
from longhold.tiering.tape_wait import awaiting_tape
from longhold.util.names import quote

_REPEAT_POLL_SECONDS = 0.1


class PutRequest(PutChoices):
    """The options of a put. Its paths are stored separately, in the job's pages."""

    label: str
    owner: str
    group: str
    paths_sha256: bytes
    tags: dict[str, str]
    verify: bool
    requester: Requester
    holding: str | None = None  # The holding's uid, if it existed when the put was requested.
    reference: str | None = None
    warnings: list[Finding] = []
    rivals: list[int] = []  # Other holdings from which a get may take a newer file at the same path.
    insists_on_group: bool = False  # An existing holding must belong to `group`.
    # The id of the upload that has the files, instead of their own paths, and the number of those files.
    upload: tuple[str, int] | None = None


class Destination(Struct):
    holding: HoldingHead
    version: VersionHead


class Put(RecallingJob):
    def __init__(self, repo: Repository, queue: JobQueue, settings: Settings, rights: Rights) -> None:
        super().__init__(repo)
        self._queue = queue
        self._packs = settings.packs
        self._max_file_bytes = settings.put.max_file_bytes
        self._rights = rights
        self._upload_folder = partial(UploadFolder, settings.deposit.work or "")

    def _access(self, lease: Lease, request: PutRequest) -> Access:
        if request.upload:
            return FolderAccess(self._upload_folder(request.upload[0]).files)
        return self._rights.of(request.requester, bool(lease.task.role))

    def plan(self, lease: Lease) -> None:
        request = lease.request(PutRequest)
        access = self._access(lease, request)
        holding = self.lock_holding(lease, request)
        if request.upload:
            self._check_upload(lease, request, holding, *request.upload)
        with (
            access.file_ops(Inspector, lease.advance) as survey,
            Roots(_given(lease, access, survey)) as roots,
        ):
            destination = self.choose_destination(lease, request, holding, extent_of(survey, roots))
            checker = CopyChecker(self._repo, (lambda _: lease.advance()) if request.verify else None)
            newest = NewestAcrossHoldings(self._repo, holding, checker, request.rivals) if holding else None
            rules = PlanRules(request, access.marks, self._max_file_bytes)
            planner = Planner(newest, survey, roots, destination.version, rules)
            planner.findings += request.warnings
            batches = planner.batches(self._packs, lease.advance, partial(lease.report, Tally()))
            if self.has_quota(group := destination.holding.group):
                batches = after_claiming(batches, partial(claim_room, lease, group))
            for batch_group in batches:
                lease.report(planned_for(batch_group), work=batch_group)
        lease.complete(planner.counts, planner.findings)

    def _check_upload(
        self, lease: Lease, request: PutRequest, holding: Holding | None, upload_id: str, files: int
    ) -> None:
        if holding and not request.holding and self._queue.get(lease.job_id).holding != holding.id:
            raise Conflict(
                "the upload was meant for a new holding, but another holding has got the label "
                f"'{holding.label}'",
                "Rename that holding, and retry this job.",
            )
        if sum(1 for _ in self._upload_folder(upload_id).arrived()) != files:
            raise NotFound(
                "some of the uploaded files have disappeared from the server", "Upload the files again."
            )

    def choose_destination(
        self, lease: Lease, request: PutRequest, holding: Holding | None, extent: Extent
    ) -> Destination:
        """Decide which version of which holding the job's packs belong to, and save that with the job."""
        identity.prepare(self._repo, self._repo.primary)
        sweep(self._repo)
        if holding:
            head = HoldingHead(holding.uid, holding.label, holding.owner, holding.group)
        else:
            head = HoldingHead(new_id(), request.label, request.owner, request.group)
        job = self._queue.get(lease.job_id)
        before = InCatalog(self._repo, holding, holding.newest) if holding else None
        version = version_for(before, extent, request, job.version, request.reference)
        destination = Destination(head, replace(version, by=job.owner))
        with lease.transaction() as tx:
            jobs.change(tx, lease.job_id, context=msgspec.msgpack.encode(destination), holding=head.uid)
        return destination

    def has_quota(self, group: str) -> bool:
        with self._repo.catalog.reading() as tx:
            return quotas.quota_of(tx, group) is not None

    def work(self, lease: Lease) -> None:
        request, items = lease.request(PutRequest), lease.payload(list[PutItem])
        access = self._access(lease, request)
        items, unconfirmed = self._locate_reusable(lease, items)

        def write(pack: PackBuilder) -> Packed:
            with access.file_ops(Packer, lease.advance, pack.id, pack.info, items) as packer:
                pack.write(packer.chunks(), max_pack_size(items), expected_pack_size(items))
                packed = packer.outcome()
            return replace(packed, left_over=packed.left_over + unconfirmed)

        self.store_pack(lease, request, write)

    def _locate_reusable(self, lease: Lease, items: list[PutItem]) -> tuple[list[PutItem], list[PutItem]]:
        """Point the files at the content that they share. Also return new items for content that is gone."""
        if any(item.waits for item in items):
            with self._repo.catalog.reading() as tx:
                if tasks.has_earlier(tx, lease.task):
                    raise Wait("the earlier files to be stored", _REPEAT_POLL_SECONDS, is_progress=True)
        if not (digests := digests_to_reuse(items)):
            return items, []
        content = self.content_for(lease)
        found = content.find_and_read(digests, lambda _: lease.advance()) if content else {}
        for file in (item.reusable for item in items):
            if file and file.sha256 in found:
                point_at(file, found[file.sha256])
        return split_unconfirmed(items, found)

    def content_for(self, lease: Lease) -> ReusableContent | None:
        """Return the content of the job's holding, or None if the holding does not exist yet."""
        uid = lease.context(Destination).holding.uid
        with self._repo.catalog.reading() as tx:
            holding_id = holdings.id_of(tx, uid)
        return ReusableContent(self._repo, holding_id) if holding_id else None

    def store_pack(self, lease: Lease, request: PutRequest, write: Callable[[PackBuilder], Packed]) -> None:
        """Store one pack: reserve its key, let `write` fill it, and commit its record."""
        destination = lease.context(Destination)
        with new_pack(self._repo, lease, destination.holding, destination.version) as pack:
            packed = write(pack)
            listed = packed.entries
            if listed and request.verify:
                pack.read_back(packed.pack, listed)
            tally = Tally(packs=1 if listed else 0, reused_size=reused_size(listed))
            for entry in listed:
                tally.count(entry)
            if destination.version.moved_from:  # The old place of the folder is not a removed path.
                tally.removed -= any(
                    quote(entry.path) == destination.version.moved_from for entry in listed[-1:]
                )
            batcher = Batcher[PutItem](self._packs)
            again = batcher.add(packed.left_over) + batcher.rest()
            with lease.completing(tally, packed.findings, again) as tx:
                if listed:
                    require_still_reusable(tx, listed)
                    size = tally.size - tally.reused_size + packed.void_size
                    quota.spend(tx, lease.job_id, destination.holding.group, size)
                    heads = destination.holding, destination.version
                    pack.commit(tx, PackAdded(*heads, packed.pack, packed.void_size), listed)
                    jobs.change(tx, lease.job_id, version=destination.version.number)
        if not listed:
            sweep(self._repo)
        with suppress(LongholdError):  # `finish` tries again, and the job does not end before it succeeds.
            records.store_new_records(self._repo, self._repo.primary)

    def finish(self, lease: Lease) -> None:
        request, destination = lease.request(PutRequest), lease.context(Destination)
        base = self._base_after_move(lease, destination) if destination.version.moved_from else None
        with lease.transaction() as tx:
            job, holding = jobs.get(tx, lease.job_id), holdings.by_uid(tx, destination.holding.uid)
            assert job
            if holding is None or not (job.tally.packs or job.tally.unchanged):
                raise NothingDone("nothing was stored")
            _finish_version(tx, holding, destination.version.number, base)
            change_holding(tx, holding, holding.label, holding.tags | request.tags)
            jobs.change(tx, lease.job_id, version=holding.newest.number)
        notes = durability.store_records(self._repo)
        with awaiting_tape(self._repo, lease):
            await_copies(self._repo, lease)
        sweep(self._repo)
        if request.upload and not job.tally.is_partial:  # Otherwise a retry needs the files.
            self._upload_folder(request.upload[0]).remove()
        lease.complete(Tally(), notes)

    def _base_after_move(self, lease: Lease, destination: Destination) -> str | None:
        with self._repo.catalog.reading() as tx:
            if not (holding := holdings.by_uid(tx, destination.holding.uid)):
                return None
        left = InCatalog(self._repo, holding, holding.newest).beneath(b"/")
        return quote(base_after_move(left, holding.newest, lease.advance))

    def lock_holding(self, lease: Lease, request: PutRequest) -> Holding | None:
        """Lock the holding and return it. No other job can then write to it or change its label."""
        locked = None
        while True:
            holding = self.holding_for(request)
            label = holding.label if holding else request.label
            if label == locked:
                return holding
            lock = label_lock(request.owner, locked := label)
            self._queue.take_lock(lease, lock, "is writing to this holding", asset_lock(label))

    def holding_for(self, request: PutRequest) -> Holding | None:
        with self._repo.catalog.reading() as tx:
            if request.holding:
                if holding := holdings.by_uid(tx, request.holding):
                    _refuse_if_handed_over(holding, request)
                    return holding
                raise NotFound(
                    f"the holding '{request.label}' was deleted before this put finished",
                    "Run the put again to create a new holding.",
                )
            holding = holdings.owned(tx, request.owner, request.label)
        if holding:
            require_accepts_put(holding, request.group if request.insists_on_group else None)
        return holding


def _refuse_if_handed_over(holding: Holding, request: PutRequest) -> None:
    """The user's right to change the holding was checked for its former owner and group."""
    if (holding.owner, holding.group) != (request.owner, request.group):
        raise Conflict(
            f"the holding '{request.label}' was handed over before this put finished", "Run the put again."
        )


def require_accepts_put(holding: Holding, group: str | None) -> None:
    if holding.door != "nearline":
        raise Conflict(
            f"'{holding.label}' holds deposited packages, so files cannot be added to it with a put",
            "Choose a different label (`--label NAME`).",
        )
    if group not in (None, holding.group):
        hint = "Use that group to add to this holding, or choose a different label to create a new holding."
        raise Conflict(f"the holding '{holding.label}' belongs to the group '{holding.group}'", hint)


def claim_room(lease: Lease, group: str, size: int) -> None:
    with lease.transaction() as tx:
        quota.claim(tx, lease.job_id, group, size)


def _given(lease: Lease, access: Access, survey: Inspector) -> Iterator[bytes]:
    """Yield the paths of the put. An account's paths are resolved here, with that account's own rights."""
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


def _finish_version(tx: Transaction, holding: Holding, number: int, base: str | None) -> None:
    # A put that found nothing changed has made no version.
    if holding.newest.number == number and not holding.newest.finished:
        records.commit(tx, VersionFinished(holding.uid, number, base))
        if holding.newest.moved_from:
            descriptions.follow_move(tx, holding, holding.newest)

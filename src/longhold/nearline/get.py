"""The get job."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec
from msgspec import Struct

from longhold.care.vault import Vault
from longhold.catalog import Transaction, entries, jobs
from longhold.catalog.spill import Spill
from longhold.config.settings import GetSettings
from longhold.disk.writing import sync_volume
from longhold.errors import LongholdError
from longhold.iterate import batched
from longhold.jobs.lease import Lease
from longhold.model import Entry, Tally
from longhold.nearline.get_delivery import Delivery
from longhold.nearline.get_directories import DirectoryMaker, finish_directories
from longhold.nearline.get_target import Placement
from longhold.nearline.rights import check_requester
from longhold.nearline.selection import Selection, selected


class GetRequest(Struct):
    selection: Selection
    placement: Placement
    uid: int


class Get:
    def __init__(self, vault: Vault, settings: GetSettings) -> None:
        self._vault = vault
        self._settings = settings

    def plan(self, lease: Lease) -> None:
        check_requester(lease)
        request, catalog = lease.request(GetRequest), self._vault.catalog
        selection = request.selection
        with lease.transaction() as tx:
            context = msgspec.msgpack.encode(request.placement)
            jobs.change(tx, lease.job_id, version=selection.version, context=context)
            _adopt_directories(tx, lease.job_id, request.placement)
        lease.report(Tally(), selection.findings)
        with request.placement.open(create=True) as target, Spill() as shared:
            maker = DirectoryMaker(catalog, lease, target, selection)
            for page in batched(selected(catalog, selection), 2 * entries.PAGE):
                made, findings = maker.make_for(page)
                shared.update((_location_key(e), msgspec.msgpack.encode(e)) for e in page if e.shared)
                batches = list(_batches(([e] for e in page if not e.shared), self._settings))
                lease.report(made + _planned(batches), findings, batches)
            for batch in _batches(_names_together(shared), self._settings, in_order=True):
                lease.report(_planned([batch]), work=[batch])

    def work(self, lease: Lease) -> None:
        check_requester(lease)
        with lease.context(Placement).open() as target:
            delivery = Delivery(self._vault, target, lease)
            delivery.deliver(lease.payload(list[Entry]))
        lease.complete(delivery.tally, delivery.findings)

    def finish(self, lease: Lease) -> None:
        check_requester(lease)
        placement = lease.context(Placement)
        with placement.open() as target:
            finish_directories(lease, target)
        try:
            sync_volume(placement.directory)
        except OSError as error:
            raise placement.unusable(error) from error
        with self._vault.catalog.reading() as tx:
            job = jobs.get(tx, lease.job_id)
        if job and job.tally.failed and not (job.tally.files or job.tally.links or job.tally.unchanged):
            raise LongholdError("no file was restored")


def _adopt_directories(tx: Transaction, job_id: int, placement: Placement) -> None:
    """Those that an unfinished get made in the same place, and never gave their modes."""
    for other, body in jobs.cut_short(tx, "get"):
        theirs = msgspec.msgpack.decode(body, type=GetRequest).placement
        if (theirs.directory, theirs.base) == (placement.directory, placement.base):
            jobs.move_pages(tx, other, job_id)


def _location_key(entry: Entry) -> bytes:
    return b"".join(number.to_bytes(8) for number in entry.location) + entry.path


def _names_together(shared: Spill) -> Iterator[list[Entry]]:
    for _, group in groupby(shared.items(), key=lambda pair: pair[0][:16]):
        yield [msgspec.msgpack.decode(value, type=Entry) for _, value in group]


def _batches(
    files: Iterable[list[Entry]], limits: GetSettings, in_order: bool = False
) -> Iterator[list[Entry]]:
    """Each batch is of links, or of files from one pack. The names of one file stay together.

    If `files` come `in_order` of their packs, only one batch is held at a time.
    """
    filling: dict[int, list[Entry]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for names in files:
        first = names[0]
        if first.kind == "directory":
            continue
        pack = (first.content_pack or first.pack) if first.has_content else 0
        if in_order and filling and pack not in filling:
            yield filling.popitem()[1]
        filling[pack] += names
        sizes[pack] += first.size
        if len(filling[pack]) >= limits.task_files or sizes[pack] >= limits.task_bytes:
            sizes[pack] = 0
            yield filling.pop(pack)
    yield from filling.values()


def _planned(batches: list[list[Entry]]) -> Tally:
    of_files = [batch for batch in batches if batch[0].has_content]
    sizes = (sum({entry.offset: entry.size for entry in batch}.values()) for batch in of_files)
    return Tally(planned_files=sum(map(len, of_files)), planned_size=sum(sizes))

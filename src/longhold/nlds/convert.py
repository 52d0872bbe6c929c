"""The convert job: copy the bytes of imported files into ordinary packs.

Each pack that lists such files gets a successor that contains them, so no version changes. The job works on a
few tars at a time, and each task queues the next.
"""

from msgspec import Struct

from longhold.catalog import jobs, journal, nlds_files, packs, repacks
from longhold.errors import TapeTimeout
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.journal import durability
from longhold.lifecycle.pack_gc import PackCollector
from longhold.model import Entry, Finding, Tally
from longhold.packio.nlds_reader import WAS_WRONG, NldsReader
from longhold.packio.repack import BeyondRepair, repack
from longhold.repository import Repository
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape
from longhold.util.names import show

_PACKS_AT_ONCE = 16


class ConvertRequest(Struct):
    max_bytes: int | None = None  # The job starts no more packs after this much. It skips damaged tars.


class _Batch(Struct):
    packs: list[int]
    after: int  # The next batch begins after this pack.
    last: int  # Later packs were written by this job.
    room: int | None


def is_due(repo: Repository) -> bool:
    with repo.catalog.reading() as tx:
        return bool(repacks.with_files_in_nlds(tx, 0, journal.last_number(tx), 1))


class Convert(RecallingJob):
    def __init__(self, repo: Repository, queue: JobQueue) -> None:
        super().__init__(repo)
        self._queue = queue

    def plan(self, lease: Lease) -> None:
        self._queue.take_lock(lease, lock_name("convert"), "is converting files from NLDS")
        with self._repo.catalog.reading() as tx:
            left, last = nlds_files.unconverted(tx), journal.last_number(tx)
        room = lease.request(ConvertRequest).max_bytes
        planned = Tally(planned_files=left.files, planned_size=left.size) if room is None else Tally()
        lease.complete(planned, work=self._next_batch(0, last, room))

    def _next_batch(self, after: int, last: int, room: int | None) -> list[_Batch]:
        """A batch has every pack that needs one of its tars, so that no tar is recalled twice."""
        numbers: set[int] = set()
        size = 0
        with self._repo.catalog.reading() as tx:
            for after in repacks.with_files_in_nlds(tx, after, last, _PACKS_AT_ONCE):  # noqa: B020
                files = nlds_files.entries_in_pack(tx, after)
                tars = {one.tar for one in nlds_files.by_ids(tx, [file.nlds_id for file in files]).values()}
                numbers |= {
                    after,
                    *(one.pack for tar in tars if tar for one in nlds_files.entries_in_tar(tx, tar)),
                }
                if (size := size + sum(file.size for file in files)) >= (room or size + 1):
                    break
        return [_Batch(sorted(numbers), after, last, room)] if numbers else []

    def work(self, lease: Lease) -> None:
        repo, batch = self._repo, lease.payload(_Batch)
        with repo.catalog.reading() as tx:
            numbers = [number for number in batch.packs if repacks.can_repack(tx, number)]
            files = {number: nlds_files.entries_in_pack(tx, number) for number in numbers}
        reader, size = NldsReader(repo, lease.advance), 0
        every = [file for listed in files.values() for file in listed]
        if batch.room is not None:
            reader.skip_damaged_tars(every)
        try:
            with awaiting_tape(repo, lease):
                reader.recall(every, even_if_object_exists=True)
        except TapeTimeout:  # One stuck tape must not hold up all the others.
            reader.waits_for_tape = False
        with lease.transaction() as tx:
            if jobs.last_step(tx, lease.job_id) == "recalling":  # The next batch has its own time limit.
                jobs.add_step(tx, lease.job_id, "recalled")
        with awaiting_tape(repo, lease):
            for number in numbers:
                size += self._convert(lease, reader, number, files[number])
            PackCollector(repo, lease).run()
        release_packs(repo, lease)
        room = None if batch.room is None else batch.room - size
        lease.complete(
            Tally(), work=self._next_batch(batch.after, batch.last, room) if room is None or room > 0 else ()
        )

    def _convert(self, lease: Lease, reader: NldsReader, number: int, listed: list[Entry]) -> int:
        # A tar with a checksum decides which content is right. Any other tar must match the object.
        reader.with_checksums([file for file in listed if reader.state_of(file).adler32 is None])
        reader.check_tars(listed)
        good, findings = [], []
        for before, file in zip(listed, reader.with_checksums(listed), strict=True):
            if before.known_sha256 not in (None, file.sha256):
                findings.append(Finding("failed", "nlds-disagree", file.path, WAS_WRONG))
            if (state := reader.state_of(file)).tar_offset == nlds_files.DISAGREES:
                reason = (
                    "this file is not converted, because its object differs from its copy in "
                    f"{show(state.tar or '')}, which has no checksum. Compare the two, put the right one "
                    "again, and delete the "
                    "imported version"
                )
                findings.append(Finding("failed", "nlds-disagree", file.path, reason))
            elif not reader.can_give(file):
                findings.append(Finding("failed", "nlds-lost", file.path, reader.why_lost(file)))
            else:
                good.append(file)
                for fault in reader.faults.get(file.nlds_id, {}).values():
                    reason = f"this file was converted from its other copy, because {fault}"
                    findings.append(Finding("note", "nlds-bad-copy", file.path, reason))
        with self._repo.catalog.reading() as tx:
            stored = packs.by_number(tx, number)
        assert stored
        tally = Tally()
        try:
            if good and repack(self._repo, lease, stored, good, reader.chunks):
                tally = Tally(files=len(good), size=sum(file.size for file in good), packs=1)
        except BeyondRepair as error:
            findings.append(Finding("failed", "nlds-lost", None, str(error)))
        lease.report(tally, findings)
        return tally.size

    def finish(self, lease: Lease) -> None:
        findings, collector = durability.store_records(self._repo), PackCollector(self._repo, lease)
        with awaiting_tape(self._repo, lease):
            collector.run()
        release_packs(self._repo, lease)
        for what in collector.blockers:
            reason = (
                f"the conversion is not complete. The next one will finish it, but has to wait for {what}"
            )
            findings.append(Finding("skipped", "not-yet", None, reason))
        lease.complete(Tally(), findings)

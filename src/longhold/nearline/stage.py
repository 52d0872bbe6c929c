"""The stage job: recall packs from tape before they are needed."""

from msgspec import Struct

from longhold.catalog import Transaction, holdings, jobs, nlds_files, packs, recalls
from longhold.catalog.scope import Scope
from longhold.jobs.lease import Lease
from longhold.jobs.queue import JobQueue
from longhold.lifecycle.labels import find_version
from longhold.model import Finding, Holding, Tally
from longhold.nearline.selection import select, selected
from longhold.packio.content import pack_of
from longhold.packio.nlds_reader import NldsReader
from longhold.packio.offline import OnNldsTape
from longhold.tiering.recall import RecallingJob
from longhold.tiering.tape_wait import awaiting_tape, declare_needed, start_recall


class StageRequest(Struct):
    holding_id: int
    version: int
    paths: list[bytes]
    pack: int | None = None  # Recall this pack, and ignore the paths.


def recall_for_reader(tx: Transaction, queue: JobQueue, reader: str, holding: Holding, pack: int) -> int:
    """Queue the recall of a pack, and return the job's id. Repeated requests of one reader share a job."""
    wanted = jobs.JobFilter(["stage"], name=f"pack {pack}")
    for job in jobs.within(tx, Scope(owner=reader), wanted, None, 1, backwards=True):
        if not job.ended:
            return job.id
    request = StageRequest(holding.id, holding.newest.number, [], pack=pack)
    job_id = queue.add(tx, "stage", reader, holding.label, request, True)
    jobs.change(tx, job_id, name=wanted.name)
    return job_id


class Stage(RecallingJob):
    def plan(self, lease: Lease) -> None:
        request, catalog = lease.request(StageRequest), self._repo.catalog
        findings: list[Finding] = []
        if request.pack:
            numbers = {request.pack}
        else:
            with catalog.reading() as tx:
                holding = holdings.by_id(tx, request.holding_id)
                version = find_version(tx, holding, request.version)
            selection = select(catalog, holding, version, request.paths, lease.advance)
            numbers = {pack_of(entry) for entry in selected(catalog, selection) if entry.has_content}
            findings = selection.findings
        self._recall_from_nlds(lease, [-number for number in numbers if number < 0])
        numbers = {number for number in numbers if number > 0}
        declare_needed(self._repo, lease, numbers)
        with catalog.reading() as tx:
            offline = [packs.by_number(tx, need.pack) for need in recalls.of_job(tx, lease.job_id, "offline")]
        size = sum(stored.pack.size for stored in offline if stored)
        tally = Tally(packs=len(offline), size=size, planned_size=size, unchanged=len(numbers) - len(offline))
        with lease.completing(tally, findings) as tx:
            if request.pack and not offline:  # A reader has found the online copy unusable.
                recalls.change(tx, lease.job_id, request.pack, state="offline", rounds=1)
            start_recall(tx, lease.job_id)

    def _recall_from_nlds(self, lease: Lease, numbers: list[int]) -> None:
        """Ask for all the tars before waiting for any."""
        offline = None
        with awaiting_tape(self._repo, lease):
            for number in numbers:
                with self._repo.catalog.reading() as tx:
                    files = nlds_files.entries_in_pack(tx, number)
                try:
                    NldsReader(self._repo, lease.advance).recall(files)
                except OnNldsTape as error:
                    offline = error
            if offline:
                raise offline

    def finish(self, lease: Lease) -> None:
        """Report the packs that the cache did not take.

        Those stay in the tape server's buffer for a while.
        """
        with lease.transaction() as tx:
            left = recalls.of_job(tx, lease.job_id, "ready")
            lost = [packs.by_number(tx, need.pack) for need in left if not need.store]
            for need in left:
                if need.store and need.object_key:
                    recalls.forget_recall(tx, need.store, need.object_key)
        findings = []
        if lost:
            reason = (
                "some of the data is in none of the stores that the settings name. "
                "An operator can search the stores again by rebuilding the catalog (`longhold rebuild`)"
            )
            findings.append(Finding("failed", "no-copy", None, reason))
        if self._repo.policy.cache and len(left) > len(lost):
            reason = (
                "some of the recalled data could not be copied to the cache, "
                "so a get will read it from the tape store"
            )
            findings.append(Finding("note", "not-cached", None, reason))
        lease.complete(
            Tally(packs=-len(lost), size=-sum(stored.pack.size for stored in lost if stored)), findings
        )

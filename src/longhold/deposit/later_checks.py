"""The jobs that identify the formats of a holding's stored files, and that scan them for viruses."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longhold.catalog import Transaction, deletions, entries, file_formats, holdings, jobs
from longhold.catalog.events import VALIDATION, VIRUS_CHECK
from longhold.deposit import scan
from longhold.deposit.context import DepositContext
from longhold.errors import Damaged, LongholdError, TryAgain
from longhold.format.records import Change, EventsAdded, FormatsIdentified, Scanned
from longhold.fs.reading import CHUNK_SIZE
from longhold.jobs.lease import Lease
from longhold.journal import durability, identity, records
from longhold.model import Entry, Event, Finding, Holding, Scan, Tally
from longhold.model.deposits import PREMIS_FOLDER
from longhold.packio.content import pack_of
from longhold.packio.reader import PackReader
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape, declare_needed, start_recall, wait_for_tape
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.names import is_within, quote, show

_MAX_FAILURE_EVENTS = 1000


class CheckRequest(Struct):
    holding_id: int
    version: int  # The files of this version and of all earlier ones are checked.


class _StoredFiles:
    """Reads the files for one run of a job, and counts them."""

    def __init__(self, context: DepositContext, lease: Lease) -> None:
        self.request = lease.request(CheckRequest)
        self.tally = Tally()
        self._repo = context.repo
        self._lease = lease
        self._failures: list[Event] = []
        self._unreadable: dict[tuple[bytes, int], str] = {}
        with self._repo.catalog.reading() as tx:
            self.holding: Holding = holdings.by_id(tx, self.request.holding_id)
            self.clean_version = file_formats.clean_version(tx, self.holding.id)
            self._left_out = [deletion.id for deletion in deletions.pending_of(tx, self.holding.id)]

    def __iter__(self) -> Iterator[Entry]:
        for entry in entries.beneath(self._repo.catalog.reading, self.holding.id, None, b"/"):
            is_own = self.holding.door == "deposit" and is_within(entry.path, PREMIS_FOLDER)
            if entry.has_content and entry.since <= self.request.version and not is_own:
                yield entry

    def chunks(self, file: Entry) -> Iterator[bytes]:
        """The chunks of a damaged file end early, and `why_unreadable` then gives the reason."""
        try:
            for chunk in PackReader(self._repo).read_range(file, range(file.size)) if file.size else ():
                self._lease.advance(0, len(chunk))
                yield chunk
        except Damaged as error:
            self._unreadable[file.path, file.since] = str(error)

    def why_unreadable(self, file: Entry) -> list[Finding]:
        """Call this once for each file, when the file is done."""
        self._lease.advance(1)
        if why := self._unreadable.pop((file.path, file.since), None):
            return [Finding("failed", "damaged", file.path, why)]
        self.tally.files += 1
        self.tally.size += file.size
        return []

    def require_nothing_missed(self, tx: Transaction) -> None:
        holdings.by_id(tx, self.holding.id)  # It raises if the holding has been deleted.
        if any((one := deletions.get(tx, number)) and one.state == "undone" for number in self._left_out):
            raise TryAgain("files were undeleted during the check")

    def add_failure(self, event_type: str, file: Entry, reason: str) -> None:
        """An event outlasts the job's findings, which a rebuild of the catalog does not restore."""
        if len(self._failures) < _MAX_FAILURE_EVENTS:
            detail = f"{show(file.path)} (version {file.since}): {reason}"
            self._failures.append(Event(event_type, now(), "failure", detail))

    def events(self, summary: Iterable[Event]) -> Change:
        return EventsAdded([(self.holding.id, event) for event in (*self._failures, *summary)])

    def in_version(self, file: Entry, finding: Finding) -> Finding:
        """Say if a finding is about a file that the newest version does not have."""
        if file.until is None:
            return finding
        return replace(
            finding, reason=f"{finding.reason} (this file is in version {file.since}, and not in the newest)"
        )


class _LaterCheck(RecallingJob):
    def __init__(self, context: DepositContext) -> None:
        super().__init__(context.repo)
        self._context = context

    @abstractmethod
    def _check(self, lease: Lease, files: _StoredFiles, folder: Path) -> list[Change]:
        """Report the findings, and return the changes that record the result."""

    def plan(self, lease: Lease) -> None:
        files, planned, numbers = _StoredFiles(self._context, lease), Tally(), set()
        for file in files:
            planned.planned_files += 1
            planned.planned_size += file.size
            numbers.add(pack_of(file))
        declare_needed(self._repo, lease, numbers)
        with lease.completing(planned, work=[None]) as tx:
            jobs.change(tx, lease.job_id, holding=files.holding.uid)
            start_recall(tx, lease.job_id)

    def work(self, lease: Lease) -> None:
        wait_for_tape(self._repo, lease)
        identity.prepare(self._repo, self._repo.primary)
        with lease.transaction() as tx:  # An interrupted run begins again.
            jobs.remove_findings(tx, lease.job_id)
        files = _StoredFiles(self._context, lease)
        with awaiting_tape(self._repo, lease), self._context.work_folder(lease) as folder:
            changes = self._check(lease, files, folder)
        with lease.completing(files.tally) as tx:
            files.require_nothing_missed(tx)
            for change in changes:
                records.commit(tx, change)

    def finish(self, lease: Lease) -> None:
        lease.report(Tally(), durability.store_records(self._repo))
        release_packs(self._repo, lease)


class Identify(_LaterCheck):
    def _check(self, lease: Lease, files: _StoredFiles, folder: Path) -> list[Change]:
        from longhold.file_formats.examiner import (  # Few commands need these.
            Examiner,
            FileToExamine,
            Summary,
        )

        summary = Summary()
        with closing(Examiner()) as examiner:
            for page in batched(files, entries.PAGE):
                given = (FileToExamine(one.path, one.size, partial(files.chunks, one)) for one in page)
                results = examiner.examine(given, self._context.settings, folder, lease.advance, summary)
                findings, formats = list[Finding](), []
                for file, (_, puid, found) in zip(page, results, strict=True):
                    unreadable = files.why_unreadable(file)
                    findings += (files.in_version(file, finding) for finding in unreadable or found)
                    for finding in () if unreadable else found:
                        if finding.code in ("damaged-file", "invalid-file"):
                            files.add_failure(VALIDATION, file, finding.reason)
                    if puid and puid != file.format and not unreadable:
                        formats.append((quote(file.path), file.since, puid))
                with lease.transaction() as tx:
                    jobs.report(tx, lease.job_id, Tally(), findings)
                    if formats:
                        records.commit(tx, FormatsIdentified(files.holding.uid, formats))
        return [files.events(summary.events())]


class ScanStored(_LaterCheck):
    def plan(self, lease: Lease) -> None:
        self._scanner()
        super().plan(lease)

    def _scanner(self) -> scan.Clamd:
        if scanner := scan.scanner_of(self._context.settings.scan):
            return scanner
        raise LongholdError(
            "no virus scanner is set up",
            "An operator must give the address of clamd in the setting scan.clamd.",
        )

    def _check(self, lease: Lease, files: _StoredFiles, folder: Path) -> list[Change]:
        scanner, outcomes = self._scanner(), Counter[Scan]()
        try:
            version = scanner.version()
            for page in batched(files, entries.PAGE):
                findings: list[Finding] = []
                for file in page:
                    outcome, found = self._scan(scanner, files, file, folder / "file")
                    outcomes[outcome] += 1
                    findings += (files.in_version(file, finding) for finding in found)
                lease.report(Tally(), findings)
            if outcomes["clean"] and not scanner.reports_limits():
                lease.report(Tally(), [Finding("skipped", "not-scanned", None, scan.HIDES_LIMITS)])
                outcomes["not-scanned"] += outcomes.pop("clean")
        except scan.ScannerDown as outage:
            raise TryAgain(f"the virus scanner is not available: {outage}") from outage
        worst, detail = scan.summarize(version, outcomes)
        # An incomplete scan leaves an earlier result as it is.
        clean_versions = {"clean": files.request.version, "not-scanned": files.clean_version, "infected": 0}
        return [
            files.events([Event(VIRUS_CHECK, now(), worst.replace("-", " "), detail)]),
            Scanned(files.holding.uid, clean_versions[worst], outcomes["infected"]),
        ]

    def _scan(
        self, scanner: scan.Clamd, files: _StoredFiles, file: Entry, copy: Path
    ) -> tuple[Scan, list[Finding]]:
        def chunks() -> Iterator[bytes]:
            # The file is read first, so that a fault of a store cannot look like one of the scanner.
            with copy.open("wb") as stream:
                stream.writelines(files.chunks(file))
            return _chunks_of(copy)

        limit = self._context.settings.scan.max_bytes
        outcome, why = scan.scan_file(scanner, file.size, chunks, lambda: copy.open("rb"), limit)
        if unreadable := files.why_unreadable(file):
            return "not-scanned", unreadable
        if outcome == "infected":
            reason = "the virus scanner reports that the file is infected"
            files.add_failure(VIRUS_CHECK, file, f"{reason} with {why}")
            return outcome, [Finding("failed", "infected", file.path, reason, "clean", why)]
        reason = f"the file was not scanned for viruses: {why}"
        return outcome, [Finding("skipped", "not-scanned", file.path, reason)] * (outcome != "clean")


def _chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from iter(partial(stream.read, CHUNK_SIZE), b"")

"""The steps that a loader runs for one package, from unpacking to the commit."""

import hashlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from longhold.catalog import Transaction, jobs, packages, registry, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import assets, containers, naming, uploads
from longhold.deposit.aip import AipWriter, is_stored_already
from longhold.deposit.context import DepositContext
from longhold.deposit.findings import Findings, PackageError, quoted
from longhold.deposit.fixity import check_fixity
from longhold.deposit.formats import FormatIdentifier, refuse_unknown_types
from longhold.deposit.inventory import Member
from longhold.deposit.outage import pausing_on_outage
from longhold.deposit.premis import premis_xml
from longhold.deposit.profiles import PLAIN, find_root
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.scan import scan
from longhold.deposit.sip import Sip, changed
from longhold.deposit.tickets import DepositRequest
from longhold.deposit.xml import Schemas, XmlReader
from longhold.errors import Conflict, UsageError
from longhold.format.layout import new_id
from longhold.format.records import HoldingHead, VersionHead
from longhold.fs.reading import CHUNK_SIZE
from longhold.jobs.lease import Lease
from longhold.journal import identity, records
from longhold.lifecycle import quota
from longhold.model import Event, Finding, Holding, Package, Tally
from longhold.util.clock import now
from longhold.util.names import check_text, quote
from longhold.util.units import count

_PREMIS_TYPES = {
    "unpack": "unpacking",
    "virus_scan": "virus check",
    "validate": "validation",
    "checksum": "fixity check",
    "store_aip": "ingestion",
    "update_data_management": "accession",
}


class PackageLoader:
    def __init__(
        self,
        context: DepositContext,
        lease: Lease,
        folder: Path,
        closer: ExitStack,
        formats: FormatIdentifier,
    ) -> None:
        self._context = context
        self._lease = lease
        self._catalog = context.repo.catalog
        self._settings = context.settings.deposit
        self._request = lease.request(DepositRequest)
        self._format_identifier = formats
        self._findings = Findings(lambda found: lease.report(Tally(), found))
        options = self._request.options
        options = replace(options, zip_encoding=options.zip_encoding or self._settings.zip_encoding)
        self._sip = Sip(folder, self._findings, lease.advance, closer, options)
        self._events: list[Event] = []
        self._profile = PLAIN
        self._name: str | None = None  # The persistent identifier.
        self._asset: Holding | None = None
        self._updated: Package | None = None  # The package whose metadata this one replaces.
        self._replaced: list[bytes] = []  # Its metadata files that this package does not have by name.
        self._container_digest: Future[str] | None = None
        with lease.transaction() as tx:
            old = tickets.notes_of(tx, lease.job_id)
            moved = old.error_place if old.error_place and not uploads.is_there(old.place) else None
            self._notes = TicketProgress(
                moved or old.place, old.requeues, old.error_place, room_failures=old.room_failures
            )
            tickets.change(tx, lease.job_id, self._notes, settled=False)
            self._schemas = registry.all_schemas(tx)
            self._known_types = {known.id for known in registry.all_file_types(tx)}

    def run(self) -> None:
        self._unpack()
        self._findings.refuse_if_failed()
        self._scan()
        description = self._validate()
        self._checksum()
        self._identify()
        self._notes.sha256 = self._container_digest.result() if self._container_digest else None
        self._save_notes()
        self._findings.refuse_if_failed()
        if self._lease.task.kind == "check":
            self._lease.complete(self._totals())
        else:
            with pausing_on_outage(self._context, self._lease):
                self._store(description)

    def _unpack(self) -> None:
        sip, path, name = self._sip, self._notes.place, self._request.file_name
        self._lease.begin_step("unpack")
        self._notes.source_state = uploads.state_of(path, self._context.own)
        with self._findings.catching_errors():
            file = containers.open_container(sip, path)
            if file:
                self._digest_in_background(file.descriptor)
            as_file = self._request.identifier is not None
            kind = containers.unpack(sip, path, name, file, self._settings, self._context.own, as_file)
            self._findings.refuse_if_failed()
            self._profile = find_root(sip, uploads.stem_of(name))
            self._notes.profile = self._profile.name
            totals = self._totals()
            self._lease.report(Tally(planned_files=totals.files, planned_size=totals.size))
            source = f"the {kind if kind in ('file', 'folder') else f'{kind} file'} {quoted(name)}"
            self._event(
                "unpack", f"read {count(totals.files, 'file')} ({count(totals.size, 'byte')}) from {source}"
            )

    def _digest_in_background(self, descriptor: int) -> None:
        def digest() -> str:
            sha256, position = hashlib.sha256(), 0
            while not stop.is_set() and (chunk := os.pread(descriptor, CHUNK_SIZE, position)):
                sha256.update(chunk)
                position += len(chunk)
            return sha256.hexdigest()

        stop = threading.Event()
        self._container_digest = self._sip.closer.enter_context(ThreadPoolExecutor(1)).submit(digest)
        self._sip.closer.callback(stop.set)

    def _scan(self) -> None:
        self._lease.begin_step("virus_scan")
        self._notes.scan, detail = scan(self._sip, self._context.settings.scan)
        self._event("virus_scan", detail, self._notes.scan.replace("-", " "))

    def _validate(self) -> dict[str, list[str]]:
        self._lease.begin_step("validate")
        xml = XmlReader(self._sip, Schemas(self._schemas), self._settings.max_xml_bytes)
        inspection = Inspection(self._sip, xml, self._adopt_content, self._settings.unknown_types == "refuse")
        with self._findings.catching_errors():
            self._profile.inspect(inspection)
            if name := self._stated_name(inspection):
                self._take_name(name)
            else:
                self._take_new_name()
        self._notes.schemas = sorted(xml.schemas_used)
        self._event(
            "validate",
            f"checked as {self._profile.title}; XML schemas used: {', '.join(self._notes.schemas) or 'none'}",
        )
        inspection.describe("id", inspection.identifier if inspection.identifier != self._name else None)
        return inspection.description | {"id": [self._name or "", *inspection.description.get("id", ())]}

    def _stated_name(self, inspection: Inspection) -> str | None:
        given, own = self._request.identifier, inspection.identifier
        if given and own and given != own and self._profile.has_own_identifier:
            raise PackageError(
                "identifier",
                None,
                "the identifier that was entered for the deposit differs from the identifier in the "
                "package's mets.xml. Deposit the package without entering an identifier, or correct "
                "mets.xml",
                given,
                own,
            )
        if name := given or own:
            return name
        if self._profile is PLAIN:
            why = (
                "this is not a BagIt, E-ARK or koala package. To archive it as plain files, deposit it "
                "with an identifier (`--id NAME`)"
            )
            raise PackageError("identifier", None, why, "mets.xml, bagit.txt or METS.xml", "none of them")
        return None

    def _take_new_name(self) -> None:
        job = self._context.queue.get(self._lease.job_id)
        # A ticket that was interrupted after its commit has already created its asset.
        name = job.label if job.holding and job.label else self._reserve_new_name()
        self._name = name
        self._take_name(name)
        why = (
            f"the package contains no identifier, so the archive gives it the identifier {quoted(name)} if "
            "it is accepted. "
            "To add a later package to this holding, deposit that package with this identifier (`--id NAME`)"
        )
        self._findings.note("identifier", None, why)

    def _reserve_new_name(self) -> str:
        def reserve(name: str) -> bool:
            if self._lease.task.kind == "deposit":
                self._context.lock_asset(self._lease, self._request.owner, name)
            return is_available(name)  # Another ticket may have taken the name while this one waited.

        is_available = partial(naming.is_available, self._catalog, self._sip, self._request)
        return next(filter(reserve, filter(is_available, naming.candidates(self._sip, self._request))))

    def _take_name(self, name: str, is_update: bool = False) -> None:
        """Set the identifier and lock its asset, so that no other job writes to it."""
        try:
            check_text("identifier", name)
        except UsageError as error:
            raise PackageError("identifier", None, str(error)) from error
        is_new, self._name = self._name is None, name
        # Check first, so that a depositor without access cannot block the asset's owners.
        with self._catalog.reading() as tx:
            self._writable_asset(tx, name)
        self._save_notes()
        if self._request.upload and is_new:
            self._context.wait_for_earlier_uploads(self._lease, name, is_update)
        if self._lease.task.kind == "deposit":
            self._context.lock_asset(self._lease, self._request.owner, name)
        with self._lease.transaction() as tx:
            self._asset = self._writable_asset(tx, name)
            if self._asset:  # Whoever can read the asset may see the ticket.
                jobs.change(tx, self._lease.job_id, group_name=self._asset.group)

    def _writable_asset(self, tx: Transaction, name: str) -> Holding | None:
        try:
            return assets.writable(tx, name, self._request)
        except Conflict as conflict:
            raise PackageError("identifier", None, str(conflict)) from conflict

    def _adopt_content(self, name: str) -> None:
        self._take_name(name, is_update=True)
        asset = self._asset
        with self._catalog.reading() as tx:
            self._updated = packages.of_version(tx, asset.id, asset.newest.number) if asset else None
        if not asset or not self._updated or self._updated.profile != self._profile.name:
            why = (
                "the package has no content files, so it is treated as a metadata update, but the archive "
                f"has no holding with this identifier whose newest package is {self._profile.title}. Check "
                "the identifier, or add the content files to the package"
            )
            raise PackageError(
                "no-asset",
                None,
                why,
                f"the holding '{name}'",
                self._updated.profile if self._updated else "none",
            )
        for path, entry in assets.members(self._catalog, asset.id, asset.newest.number):
            if entry.sha256 and self._profile.is_content(path):
                checksums = " ".join((*entry.checksums, f"sha256:{entry.sha256.hex()}"))
                self._sip.inventory.add(Member(path, False, entry.size, 0, 0, "aip", 0, checksums))
            elif entry.sha256 and not self._sip.file(path):
                self._replaced.append(entry.path)

    def _checksum(self) -> None:
        self._lease.begin_step("checksum")
        files, algorithms = check_fixity(self._sip)
        against = "the archived package" if self._updated else "the files' content"
        listed = f"the listed checksums ({', '.join(algorithms).upper()}) of {count(files, 'file')}"
        detail = f"compared {listed} with {against}"
        self._event(
            "checksum",
            detail if files else "the package lists no checksums",
            "success" if files else "not checked",
        )

    def _identify(self) -> None:
        if self._settings.identify:
            self._lease.begin_step("identify")
            self._events += self._format_identifier.identify(self._sip, self._context.settings)
        if self._settings.unknown_types == "refuse":
            refuse_unknown_types(self._sip, self._profile.is_content, self._known_types)

    def _store(self, description: dict[str, list[str]]) -> None:
        repo, lease, notes, asset = self._context.repo, self._lease, self._notes, self._asset
        assert self._name
        lease.begin_step("store_aip")
        identity.prepare(repo, repo.primary)
        records.store_new_records(repo, repo.primary)  # An AIP counts as stored only when its records are.
        with self._catalog.reading() as tx:
            newest = asset and packages.of_version(tx, asset.id, asset.newest.number)
            later = self._request.upload and tickets.later_upload(tx, lease.job_id, self._name)
        if asset and newest and self._has_same_wrapper(newest) and is_stored_already(repo, self._sip, asset):
            notes.outcome, notes.aip = "duplicate", newest.aip
            with self._committing(self._totals(), asset.uid, newest.version):
                return
        if later:
            why = (
                f"the package of job {later} was uploaded after this package but was stored first. As a "
                "result, this older upload is now the holding's newest version"
            )
            lease.report(Tally(), [Finding("note", "overtaken", None, why)])
        number = asset.last_number + 1 if asset else 1
        notes.outcome, notes.aip = ("updated", self._updated.aip) if self._updated else ("stored", number)
        self._event(
            "store_aip", f"wrote the package to the store '{repo.primary.name}' and read it back to check it"
        )
        added = f"{'new metadata for ' if self._updated else ''}archived package {notes.aip}"
        self._event("update_data_management", f"added {added} to the catalog as version {number}")
        names = quote(self._request.file_name), quote(self._sip.wrapper)
        package = Package(
            number, notes.aip, self._profile.name, *names, notes.sha256, notes.scan, description, self._events
        )
        uid, owner, group = (
            (asset.uid, asset.owner, asset.group)
            if asset
            else (new_id(), self._request.owner, self._request.group)
        )
        version = VersionHead(number, quote(assets.PACKAGE), "/", fresh=not self._updated)
        head = HoldingHead(uid, self._name, owner, group, "deposit")
        premis = premis_xml(self._name, f"{uid}/{number}", package.events)
        with AipWriter(repo, lease, self._sip, head, version) as writer:
            reused_size = writer.find_reusable(asset) if asset else 0
            with lease.transaction() as tx:
                quota.claim(tx, lease.job_id, group, self._totals().size - reused_size + len(premis))
            writer.write(self._context.settings.packs, premis, self._replaced)
        with self._committing(writer.tally, uid, number) as tx:
            quota.spend(tx, lease.job_id, group, writer.tally.size - writer.tally.reused_size)
            writer.commit(tx, package)

    def _has_same_wrapper(self, stored: Package) -> bool:
        """Compare the wrapper folders, whose names may be the only difference between two plain packages."""
        return self._profile is not PLAIN or len({stored.wrapper, quote(self._sip.wrapper)} - {""}) < 2

    @contextmanager
    def _committing(self, tally: Tally, uid: str, version: int) -> Iterator[Transaction]:
        if uploads.state_of(self._notes.place, self._context.own) != self._notes.source_state:
            raise changed()
        self._lease.begin_step("update_data_management")
        with self._lease.completing(tally) as tx:
            yield tx
            tickets.change(tx, self._lease.job_id, self._notes)
            jobs.change(tx, self._lease.job_id, holding=uid, version=version, lock_name=None)

    def _save_notes(self) -> None:
        with self._lease.transaction() as tx:
            tickets.change(tx, self._lease.job_id, self._notes, identifier=self._name)
            jobs.change(tx, self._lease.job_id, label=self._name)

    def _totals(self) -> Tally:
        files, size = self._sip.inventory.totals()
        return Tally(files=files, size=size)

    def _event(self, step: str, detail: str, outcome: str = "success") -> None:
        self._events.append(Event(_PREMIS_TYPES[step], now(), outcome, detail))

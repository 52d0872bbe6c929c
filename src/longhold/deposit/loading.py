"""The steps in which a loader unpacks and checks one package."""

import hashlib
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from longhold.catalog import Transaction, jobs, packages, registry, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import assets, containers, naming, uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.findings import Findings, PackageError, quoted
from longhold.deposit.fixity import check_fixity
from longhold.deposit.formats import FormatIdentifier, refuse_unknown_types
from longhold.deposit.inventory import Member
from longhold.deposit.metadata_sheet import DepositedDescriptions
from longhold.deposit.outage import pausing_on_outage
from longhold.deposit.profiles import PLAIN, find_root
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.scan import scan
from longhold.deposit.sip import Sip
from longhold.deposit.storing import CheckedPackage, PackageStorer
from longhold.deposit.tickets import DepositRequest
from longhold.deposit.xml import Schemas, XmlReader
from longhold.errors import Conflict, UsageError
from longhold.fs.reading import CHUNK_SIZE
from longhold.jobs.lease import Lease
from longhold.model import Event, Holding, Tally
from longhold.model.descriptions import lower_cased
from longhold.util.clock import now
from longhold.util.names import check_text
from longhold.util.units import count

_BAG_COUNT = re.compile(r"([0-9]{1,9}) *(?:of|/) *([0-9]{1,9}|\?)", re.IGNORECASE)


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
        self._sip = Sip(folder, self._findings, lease.advance, closer, self._request.options)
        self._checked = CheckedPackage(self._sip)
        self._profile = PLAIN
        self._planned = Tally()
        self._container_digest: Callable[[], str] | None = None
        with lease.beginning_step("unpack") as tx:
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
        self._validate()
        self._checksum()
        self._identify()
        self._notes.sha256 = self._container_digest() if self._container_digest else None
        self._save_notes()
        self._findings.refuse_if_failed()
        if self._lease.task.kind == "check":
            self._lease.complete(self._checked.totals())
        else:
            with pausing_on_outage(self._context, self._lease):
                PackageStorer(self._context, self._lease, self._checked, self._notes).run()

    def _unpack(self) -> None:
        sip, path, name = self._sip, self._notes.place, self._request.file_name
        self._notes.source_state = uploads.state_of(path, self._context.own)
        with self._findings.catching_errors():
            file = containers.open_container(sip, path)
            if file:
                self._digest_in_background(file.descriptor)
            as_file = self._request.identifier is not None or sip.options.id_from_name
            kind = containers.unpack(sip, path, name, file, self._settings, self._context.own, as_file)
            self._findings.refuse_if_failed()
            self._profile = find_root(sip, uploads.stem_of(name))
            self._notes.profile = self._profile.name
            totals = self._checked.totals()
            self._planned = Tally(planned_files=totals.files, planned_size=totals.size)
            source = f"the {kind if kind in ('file', 'folder') else f'{kind} file'} {quoted(name)}"
            self._event(
                "unpacking",
                f"read {count(totals.files, 'file')} ({count(totals.size, 'byte')}) from {source}",
            )

    def _digest_in_background(self, descriptor: int) -> None:
        def digest() -> str:
            sha256, position = hashlib.sha256(), 0
            while not stop.is_set() and (chunk := os.pread(descriptor, CHUNK_SIZE, position)):
                sha256.update(chunk)
                position += len(chunk)
            return sha256.hexdigest()

        stop = threading.Event()
        if os.fstat(descriptor).st_size <= CHUNK_SIZE:  # A thread would cost more than it saves.
            self._container_digest = digest
        else:
            self._container_digest = (
                self._sip.closer.enter_context(ThreadPoolExecutor(1)).submit(digest).result
            )
            self._sip.closer.callback(stop.set)

    def _scan(self) -> None:
        with self._lease.beginning_step("virus_scan") as tx:
            jobs.report(tx, self._lease.job_id, self._planned, ())
        self._notes.scan, detail = scan(self._sip, self._context.settings.scan)
        self._event("virus check", detail, self._notes.scan.replace("-", " "))

    def _validate(self) -> None:
        self._lease.begin_step("validate")
        xml = XmlReader(self._sip, Schemas(self._schemas), self._settings.max_xml_bytes)
        inspection = Inspection(self._sip, xml, self._adopt_content, self._settings.unknown_types == "refuse")
        with self._findings.catching_errors():
            self._profile.inspect(inspection)
            if name := self._stated_name(inspection):
                self._take_name(name)
            else:
                self._take_new_name()
            self._checked.is_accrual = self._is_accrual(inspection)
        self._describe(inspection)
        self._notes.schemas = sorted(xml.schemas_used)
        schemas, broken = ", ".join(self._notes.schemas) or "none", self._findings.broken_requirements
        detail = f"checked the structure of the package as {self._profile.title}; XML schemas used: {schemas}"
        detail += f"; accepted although it breaks {', '.join(broken)}" if broken else ""
        self._event("validation", detail, "warning" if self._findings.warning_count else "success")

    def _describe(self, inspection: Inspection) -> None:
        checked = self._checked
        inspection.describe(
            "id", inspection.identifier if inspection.identifier != checked.identifier else None
        )
        checked.description = inspection.description | {
            "id": [checked.identifier, *inspection.description.get("id", ())]
        }
        if not checked.updated:
            checked.sheet = DepositedDescriptions(self._sip, is_bag=self._profile.name == "bagit")
            checked.sheet.read()
            checked.description |= lower_cased(checked.sheet.of_package)

    def _is_accrual(self, inspection: Inspection) -> bool:
        """One bag of a set must not take the place of the others, so it is an accrual too."""
        stated = _BAG_COUNT.fullmatch(next(iter(inspection.description.get("bag-count", ())), ""))
        exists, name = self._checked.asset is not None, quoted(self._checked.identifier)
        if stated and (stated[2] == "?" or int(stated[2]) > 1):
            why = (
                f"this is bag {stated[1]} of {stated[2]} (Bag-Count). The bags of the set that have the "
                f"identifier {name} are kept side by side in one holding"
            )
            self._findings.note("bag-count", None, why)
        elif not self._sip.options.add:
            return False
        elif not exists:
            why = (
                f"the package is to be added as an accrual, but there is no holding {name} to add it to. "
                "Give the identifier of an existing holding (`--id NAME`), or deposit the package as a new "
                "holding"
            )
            raise PackageError("no-asset", None, why)
        return exists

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
        if self._sip.options.id_from_name:
            return None
        if self._profile is PLAIN:
            why = (
                "this is not a BagIt, E-ARK or koala package. To archive it as plain files, deposit it "
                "with an identifier (`--id NAME`), or under its own name (`--id-from-name`)"
            )
            raise PackageError("identifier", None, why, "mets.xml, bagit.txt or METS.xml", "none of them")
        return None

    def _take_new_name(self) -> None:
        job = self._context.queue.get(self._lease.job_id)
        # A ticket that was interrupted after its commit has already created its asset.
        name = job.label if job.holding and job.label else self._reserve_new_name()
        self._checked.identifier = name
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
        is_new, self._checked.identifier = not self._checked.identifier, name
        # Check first, so that a depositor without access cannot block the asset's owners.
        with self._catalog.reading() as tx:
            self._writable_asset(tx, name)
        self._save_notes()
        if self._request.upload and is_new:
            self._context.wait_for_earlier_uploads(self._lease, name, is_update)
        if self._lease.task.kind == "deposit":
            self._context.lock_asset(self._lease, self._request.owner, name)
        with self._catalog.reading() as tx:
            self._checked.asset = self._writable_asset(tx, name)
        if self._checked.asset:  # Whoever can read the asset may see the ticket.
            with self._lease.transaction() as tx:
                jobs.change(tx, self._lease.job_id, group_name=self._checked.asset.group)

    def _writable_asset(self, tx: Transaction, name: str) -> Holding | None:
        try:
            return assets.writable(tx, name, self._request)
        except Conflict as conflict:
            raise PackageError("identifier", None, str(conflict)) from conflict

    def _adopt_content(self, name: str) -> None:
        self._take_name(name, is_update=True)
        asset = self._checked.asset
        with self._catalog.reading() as tx:
            self._checked.updated = packages.of_version(tx, asset.id, asset.newest.number) if asset else None
        if not asset or not self._checked.updated or self._checked.updated.profile != self._profile.name:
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
                self._checked.updated.profile if self._checked.updated else "none",
            )
        for path, entry in assets.members(self._catalog, asset.id, self._checked.updated):
            if entry.sha256 and self._profile.is_content(path):
                checksums = " ".join((*entry.checksums, f"sha256:{entry.sha256.hex()}"))
                self._sip.inventory.add(Member(path, False, entry.size, 0, 0, "aip", 0, checksums))
            elif entry.sha256 and not self._sip.file(path):
                self._checked.replaced.append(entry.path)

    def _checksum(self) -> None:
        self._lease.begin_step("checksum")
        files, algorithms = check_fixity(self._sip)
        against = "the archived package" if self._checked.updated else "the files' content"
        listed = f"the listed checksums ({', '.join(algorithms).upper()}) of {count(files, 'file')}"
        detail = f"compared {listed} with {against}"
        if not files:
            self._event("fixity check", "the package lists no checksums", "not checked")
        elif wrong := self._sip.tolerated_mismatches:
            self._event(
                "fixity check", f"{detail}, and found {count(wrong, 'mismatch', 'mismatches')}", "warning"
            )
        else:
            self._event("fixity check", detail)

    def _identify(self) -> None:
        if self._settings.identify:
            self._lease.begin_step("identify")
            self._checked.events += self._format_identifier.identify(self._sip, self._context.settings)
        if self._settings.unknown_types == "refuse":
            refuse_unknown_types(self._sip, self._profile.is_content, self._known_types)

    def _save_notes(self) -> None:
        with self._lease.transaction(durable=False) as tx:
            tickets.change(tx, self._lease.job_id, self._notes, identifier=self._checked.identifier or None)
            jobs.change(tx, self._lease.job_id, label=self._checked.identifier or None)

    def _event(self, kind: str, detail: str, outcome: str = "success") -> None:
        self._checked.events.append(Event(kind, now(), outcome, detail))

"""Store a package that has passed its checks, as a new asset, a new edition, an accrual or new metadata."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from longhold.catalog import Transaction, jobs, packages, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import duplicates, uploads
from longhold.deposit.aip import AipWriter
from longhold.deposit.context import DepositContext
from longhold.deposit.metadata_sheet import DepositedDescriptions
from longhold.deposit.premis import premis_xml
from longhold.deposit.sip import Sip, changed
from longhold.deposit.tickets import DepositRequest
from longhold.format.layout import new_id
from longhold.format.records import HoldingHead, VersionHead
from longhold.jobs.lease import Lease
from longhold.journal import identity, records
from longhold.lifecycle import descriptions, quota
from longhold.model import PACKAGE_FOLDER, Event, Finding, Holding, Package, Tally
from longhold.model.deposits import premis_path
from longhold.model.descriptions import stated_by
from longhold.util.clock import now
from longhold.util.names import quote, show
from longhold.util.units import count


@dataclass
class CheckedPackage:
    """What the checks have learnt about a package."""

    sip: Sip
    identifier: str = ""
    asset: Holding | None = None  # The existing asset with that identifier.
    is_accrual: bool = False
    updated: Package | None = None  # The package whose metadata this one replaces.
    replaced: list[bytes] = field(default_factory=list)  # Its metadata files that this package lacks by name.
    description: dict[str, list[str]] = field(default_factory=dict)
    sheet: DepositedDescriptions | None = None
    events: list[Event] = field(default_factory=list)

    def totals(self) -> Tally:
        files, size = self.sip.inventory.totals()
        return Tally(files=files, size=size)


class PackageStorer:
    def __init__(
        self, context: DepositContext, lease: Lease, checked: CheckedPackage, notes: TicketProgress
    ) -> None:
        self._context = context
        self._repo = context.repo
        self._lease = lease
        self._request = lease.request(DepositRequest)
        self._checked = checked
        self._notes = notes

    def run(self) -> None:
        repo, checked, asset = self._repo, self._checked, self._checked.asset
        self._lease.begin_step("store_aip")
        identity.prepare(repo, repo.primary)
        records.store_new_records(repo, repo.primary)  # An AIP counts as stored only when its records are.
        with repo.catalog.reading() as tx:
            current = packages.in_version(tx, asset.id, asset.newest.number) if asset else []
            later = self._request.upload and tickets.later_upload(tx, self._lease.job_id, checked.identifier)
        if asset and (same := duplicates.stored_already(repo, checked.sip, asset, current)):
            self._notes.outcome, self._notes.aip = "duplicate", same.aip
            with self._committing(checked.totals(), asset.uid, same.version):
                return
        if later:
            self._note(
                "overtaken",
                f"the package of job {later} was uploaded after this package but was stored first. As a "
                "result, this older upload is now the holding's newest version",
            )
        if asset and not (checked.is_accrual or checked.updated):
            self._note_replaced_files(asset, current)
        self._note_repeated_bag(current)
        self._write(self._package(asset.last_number + 1 if asset else 1, current))

    def _note_replaced_files(self, asset: Holding, current: list[Package]) -> None:
        if files := duplicates.files_not_in(self._repo.catalog, self._checked.sip, asset, current):
            self._note(
                "replaces",
                f"this package is a new edition, so the holding's newest version no longer has "
                f"{count(files, 'file')} of version {asset.newest.number}, which is kept as it was. To keep "
                "the earlier files current, deposit a package as an accrual (`--add`)",
            )

    def _note_repeated_bag(self, current: list[Package]) -> None:
        stated = self._checked.description.get("bag-count")
        for package in current if stated and self._checked.is_accrual else ():
            if package.description.get("bag-count") == stated:
                self._note(
                    "bag-count",
                    f"package {package.aip} has the same Bag-Count, but other content. Both are kept. If "
                    f"this bag is to replace it, delete package {package.aip} (`longhold rm ID --aip "
                    f"{package.aip}`)",
                )

    def _package(self, number: int, current: list[Package]) -> Package:
        checked, notes, updated = self._checked, self._notes, self._checked.updated
        folder, adds_to = PACKAGE_FOLDER, None
        if updated:
            folder, adds_to = updated.folder, updated.adds_to
        elif checked.is_accrual:
            folder, adds_to = f"{PACKAGE_FOLDER}-{number}", current[0].first_aip if current else number
        notes.outcome, notes.aip = ("updated", updated.aip) if updated else ("stored", number)
        wrote = f"wrote the package to the store '{self._repo.primary.name}' and read it back to check it"
        added = f"{'new metadata for ' if updated else ''}archived package {notes.aip}"
        added += " as an accrual" * (checked.is_accrual and not updated)
        events = [
            *checked.events,
            *self._warnings_event(number),
            Event("ingestion", now(), "success", wrote),
            Event("accession", now(), "success", f"added {added} to the catalog as version {number}"),
        ]
        assert notes.profile
        return Package(
            number,
            notes.aip,
            notes.profile,
            quote(self._request.file_name),
            quote(checked.sip.wrapper),
            notes.sha256,
            notes.scan,
            checked.description,
            events,
            folder,
            adds_to,
        )

    def _warnings_event(self, number: int) -> list[Event]:
        if not (warnings := self._checked.sip.findings.warning_count):
            return []
        detail = (
            f"the checks gave {count(warnings, 'warning')}; the details are in {show(premis_path(number))}"
        )
        return [Event("validation", now(), "warning", detail)]

    def _write(self, package: Package) -> None:
        lease, checked, asset = self._lease, self._checked, self._checked.asset
        uid, owner, group = (
            (asset.uid, asset.owner, asset.group)
            if asset
            else (new_id(), self._request.owner, self._request.group)
        )
        head = HoldingHead(uid, checked.identifier, owner, group, "deposit")
        version = VersionHead(
            package.version,
            package.folder,
            "/",
            fresh=not (checked.updated or package.adds_to),
            by=self._request.owner,
        )
        warnings = checked.sip.findings.warnings_to_archive()
        premis = premis_xml(checked.identifier, f"{uid}/{package.version}", package.events, warnings=warnings)
        with AipWriter(self._repo, lease, checked.sip, head, version) as writer:
            reused_size = writer.find_reusable(asset) if asset else 0
            with lease.transaction() as tx:
                quota.claim(tx, lease.job_id, group, checked.totals().size - reused_size + len(premis))
            writer.write(self._context.settings.packs, premis, checked.replaced)
        with self._committing(writer.tally, uid, package.version) as tx:
            quota.spend(tx, lease.job_id, group, writer.tally.size - writer.tally.reused_size)
            writer.commit(tx, package)
            if checked.sheet:
                descriptions.commit(tx, uid, checked.sheet.items(package.folder.encode()), aip=package.aip)
            if package.adds_to and (fields := stated_by(package.description)):
                descriptions.commit(tx, uid, [(package.folder.encode(), fields)], aip=package.aip)

    @contextmanager
    def _committing(self, tally: Tally, uid: str, version: int) -> Iterator[Transaction]:
        if uploads.state_of(self._notes.place, self._context.own) != self._notes.source_state:
            raise changed()
        self._lease.begin_step("update_data_management")
        with self._lease.completing(tally) as tx:
            yield tx
            tickets.change(tx, self._lease.job_id, self._notes)
            jobs.change(tx, self._lease.job_id, holding=uid, version=version, lock_name=None)
            self._link_earlier_attempts(tx, uid, version)

    def _link_earlier_attempts(self, tx: Transaction, uid: str, version: int) -> None:
        """Their tickets and audit lines name the package too, so a purge must find them by its holding."""
        token = self._request.upload.token if self._request.upload else None
        for earlier in tickets.earlier_attempts(tx, token, self._request.owner, self._notes.place):
            jobs.change(tx, earlier, holding=uid, version=version)
            if not token:  # The tickets of an upload already name their successors.
                tickets.change(tx, earlier, next=self._lease.job_id)

    def _note(self, code: str, reason: str) -> None:
        self._lease.report(Tally(), [Finding("note", code, None, reason)])

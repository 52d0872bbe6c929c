"""Erase the names and descriptions of purged data, once no pack has them any more.

The jobs and the audit log come first, because the records say which names to look for. Then the catalog's
records are replaced, and each store is noted as needing the new ones. Every step can be repeated.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from longhold.catalog import Transaction, erasures, job_erasure, journal
from longhold.config.settings import Settings
from longhold.format.records import Purged
from longhold.fs.uploaded_files import all_uploads
from longhold.jobs.lease import Lease
from longhold.lifecycle.purged_holdings import PurgedHolding, purged_holdings
from longhold.lifecycle.record_erasure import RecordEraser
from longhold.model import erased
from longhold.repository import Repository

_AUDIT_HOLDING, _AUDIT_JOB = re.compile(r" \(holding ([0-9]+)\)$"), re.compile(r"job ([0-9]+)")


def erase_names(
    repo: Repository, lease: Lease, holding_ids: Sequence[int], settings: Settings
) -> tuple[int, list[int]]:
    """Return for how many holdings the names were erased, and the jobs for which the others must wait."""
    idle, waiting_for = [], []
    for holding in purged_holdings(repo.catalog, holding_ids, lease.advance):
        if active := [job.id for job in holding.jobs if job.is_active]:
            waiting_for.append(active[0])
        else:
            idle.append(holding)
    if idle:
        if downloads := settings.download.path:
            _remove_download_packages(Path(downloads), idle)
        if work := settings.deposit.work:
            _remove_uploads(work, idle)
        with lease.transaction(patient=True) as tx:
            _erase_from_jobs(tx, idle)
        for holding in idle:
            with lease.transaction(patient=True) as tx:
                _erase_from_records(tx, holding)
        with lease.transaction(patient=True) as tx:
            erasures.remove_unused_terms(tx)
        repo.catalog.remove_remnants()
        with lease.transaction() as tx:
            erasures.note_erased(tx, [deletion.id for holding in idle for deletion in holding.due])
    return len(idle), waiting_for


def _remove_uploads(work: str, holdings: list[PurgedHolding]) -> None:
    """Remove the files that were kept for a retry, and the unfinished uploads to a holding that is gone."""
    jobs = {job.id for holding in holdings for job in holding.jobs}
    gone = {holding.id for holding in holdings if holding.is_whole}
    for folder, upload in all_uploads(work):
        if upload.job in jobs or upload.holding in gone:
            folder.remove()


def _remove_download_packages(folder: Path, holdings: list[PurgedHolding]) -> None:
    """Remove what was retrieved from purged packages. Each file's name begins with the id of its job."""
    retrievals = {job.id for holding in holdings for job in holding.jobs if job.kind == "retrieve"}
    job_ids = {str(one) for holding in holdings for one in _wholly_purged_jobs(holding) if one in retrievals}
    for file in folder.glob("*-*"):
        if file.name.partition("-")[0] in job_ids and file.is_file():
            file.unlink(missing_ok=True)


def _wholly_purged_jobs(holding: PurgedHolding) -> list[int]:
    is_asset, versions = holding.due[0].door == "deposit", (*holding.versions, None)
    # The download of a later version has the purged package too, if an accrual was added to it.
    kinds = ("retrieve",) if is_asset and any(deletion.paths for deletion in holding.due) else ()
    return [
        job.id
        for job in holding.jobs
        if holding.is_whole or job.kind in kinds or (is_asset and job.version in versions)
    ]


def _erase_from_records(tx: Transaction, holding: PurgedHolding) -> None:
    eraser = RecordEraser(tx, holding)
    stores = journal.store_names(tx)
    for number in holding.records:
        record = journal.record(tx, number)
        change = eraser.erased(number, record.change)
        # The purge's own record is rewritten last, so its mark tells a rebuild that all is done.
        if change != record.change or (isinstance(change, Purged) and not record.erasures):
            erasures.replace_record(
                tx, holding.id, replace(record, change=change, erasures=record.erasures + 1)
            )
            erasures.owe_rewrite(tx, stores, number)
    if holding.is_whole:
        erasures.relabel_deletions(tx, holding.id, erased.label_for(holding.uid))


def _erase_from_jobs(tx: Transaction, holdings: list[PurgedHolding]) -> None:
    by_id = {holding.id: holding for holding in holdings}
    subjects: dict[int, str] = {}  # The new subject for the audit lines of a job.
    for holding in holdings:
        subjects |= _erase_from_own_jobs(tx, holding)
    uses = [(f"'{use.label}'", use.end, holding) for holding in holdings for use in holding.sole_labels]

    def names_any(text: str, created: datetime) -> bool:
        return any(
            label in text and created <= end and holding.is_named_in(text) for label, end, holding in uses
        )

    def rewrite(subject: str, detail: str) -> tuple[str, str]:
        if (found := _AUDIT_JOB.fullmatch(detail)) and int(found[1]) in subjects:
            return subjects[int(found[1])], detail
        if (found := _AUDIT_HOLDING.search(subject)) and (holding := by_id.get(int(found[1]))):
            subject = erased.label_for(holding.uid) + found[0] if holding.is_whole else subject
            return subject, erased.TEXT if detail and holding.is_named_in(detail) else detail
        return subject, detail

    job_erasure.erase_texts(tx, None, names_any)
    job_erasure.erase_audit_lines(tx, rewrite)


def _erase_from_own_jobs(tx: Transaction, holding: PurgedHolding) -> dict[int, str]:
    """Return the new audit subject of each job that was wholly about purged data."""
    new_label = erased.label_for(holding.uid) if holding.is_whole else None
    is_asset, all_ids = holding.due[0].door == "deposit", [job.id for job in holding.jobs]
    wholly_purged = _wholly_purged_jobs(holding)
    job_erasure.erase_requests(tx, wholly_purged if is_asset else all_ids)
    job_erasure.erase_descriptions(tx, wholly_purged, new_label)
    job_erasure.erase_texts(tx, wholly_purged, lambda *_: True)
    job_erasure.erase_texts(tx, all_ids, lambda text, _: holding.is_named_in(text))
    return dict.fromkeys(wholly_purged, new_label or erased.TEXT)

"""The depositor's receipt, in JSON, and the report that lies beside a refused package."""

import os
from collections.abc import Iterable, Iterator

from longhold.catalog import holdings
from longhold.deposit import assets, uploads
from longhold.deposit.context import DepositContext
from longhold.fs.writing import write_file
from longhold.model import Ticket, as_json
from longhold.util.names import show

_TOLD = (
    "file_name",
    "state",
    "error",
    "created",
    "ended",
    "identifier",
    "aip",
    "version",
    "outcome",
    "profile",
    "sha256",
    "scan",
    "schemas",
    "previous",
)


def write_receipt(door: DepositContext, ticket: Ticket, folder: bytes) -> None:
    os.makedirs(folder, exist_ok=True)
    name = uploads.fitting(b"", ticket.file_name, b".%d.json" % ticket.job.id)
    _write(folder + b"/" + name, _receipt(door, ticket))


def _receipt(door: DepositContext, ticket: Ticket) -> Iterator[str]:
    told = {key: fact for key, fact in as_json.ticket(ticket).items() if key.removesuffix("_base64") in _TOLD}
    findings = map(as_json.finding, door.queue.findings(ticket.job.id))
    yield from as_json.streamed(
        {"ticket": ticket.job.id, **told, "findings": findings, "files": _files(door, ticket)}, ",\n"
    )
    yield "\n"


def _files(door: DepositContext, ticket: Ticket) -> Iterator[as_json.Json]:
    with door.repo.catalog.reading() as tx:
        asset = holdings.asset(tx, ticket.identifier or "")
    if asset and ticket.job.state == "done" and ticket.job.version:
        for path, entry in assets.members(door.repo.catalog, asset.id, ticket.job.version):
            if entry.sha256:
                facts = {"size": entry.size, "sha256": entry.sha256.hex(), "checksums": entry.checksums}
                yield as_json.name("path", path) | facts | {"format": entry.format}


def write_report(door: DepositContext, ticket: Ticket, path: bytes) -> None:
    _write(path, (line + "\n" for line in _report(door, ticket)))


def _report(door: DepositContext, ticket: Ticket) -> Iterator[str]:
    job = ticket.job
    yield f"Ticket {job.id} for {show(ticket.file_name)} ended in {job.state}."
    if job.error:
        yield job.error[0].upper() + job.error[1:]
    for finding in door.queue.findings(job.id):
        yield f"\n{finding.severity} ({finding.code}): {finding.reason}"
        facts = {
            "file": finding.path and show(finding.path),
            "expected": finding.expected,
            "found": finding.found,
        }
        yield from (f"  {name + ':':9} {value}" for name, value in facts.items() if value is not None)
    yield f"\nUpload a mended package, or run `longhold retry {job.id}` to try this one again."


def _write(path: bytes, text: Iterable[str]) -> None:
    write_file(path, lambda file: file.writelines(part.encode() for part in text), "receipt", replace=True)

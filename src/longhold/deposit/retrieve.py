"""The retrieve job: build a download package (DIP), and check every file as it is added."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from longhold.catalog import entries, holdings, jobs, packages
from longhold.config.volumes import private_mode
from longhold.deposit import assets, uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.dip import DipWriter, already_there, writer_for, writing_dip
from longhold.errors import Conflict, Damaged, NotFound
from longhold.fs.writing import Chunks, write_file
from longhold.jobs.lease import Lease
from longhold.model import Entry, Finding, Package, Tally
from longhold.packio.content import pack_of
from longhold.packio.reader import PackReader
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape, declare_needed, start_recall, wait_for_tape
from longhold.util.iterate import batched
from longhold.util.names import parent, unquote
from longhold.util.units import count


class RetrieveRequest(Struct):
    holding_id: int
    version: int
    metadata_only: bool
    target: bytes  # An absolute path, or a name for the download area.
    overwrite: bool
    is_private: bool = False  # Only the server hands it out.
    warnings: list[Finding] = []
    is_one_package: bool = False  # Leave out the other packages that the version has because of accruals.


def request_for(
    holding_id: int,
    package: Package,
    is_one_package: bool,
    metadata_only: bool,
    target: bytes,
    overwrite: bool,
) -> RetrieveRequest:
    writer_for(target)
    if metadata_only and package.profile == "plain" and (is_one_package or not package.adds_to):
        raise _no_metadata()
    if target.startswith(b"/") and not overwrite and os.path.lexists(target):
        raise already_there(target)
    return RetrieveRequest(
        holding_id, package.version, metadata_only, target, overwrite, is_one_package=is_one_package
    )


def _no_metadata() -> NotFound:
    return NotFound(
        "this package was deposited as plain files, so it has no metadata files to retrieve",
        "Retrieve the whole package, or look at the events that the archive recorded for "
        "it (`longhold asset ID`).",
    )


def dip_path(context: DepositContext, job_id: int) -> bytes:
    with context.repo.catalog.reading() as tx:
        body = jobs.request_of(tx, job_id)  # It is empty if a purge has erased it.
    target = msgspec.msgpack.decode(body, type=RetrieveRequest).target if body else b"erased"
    assert context.settings.download.path
    if target.startswith(b"/"):
        return target
    return os.fsencode(context.settings.download.path) + b"/" + uploads.fit_name(b"%d-" % job_id, target)


class Retrieve(RecallingJob):
    def __init__(self, context: DepositContext) -> None:
        super().__init__(context.repo)
        self._context = context

    def plan(self, lease: Lease) -> None:
        request = lease.request(RetrieveRequest)
        planned, numbers = Tally(), set()
        for _, entry in _DipBuilder(self._context, lease, request).members():
            planned.count(entry)
            if entry.has_content:
                numbers.add(pack_of(entry))
        declare_needed(self._repo, lease, numbers)
        with lease.completing(
            Tally(planned_files=planned.files, planned_size=planned.size), request.warnings, work=[planned]
        ) as tx:
            jobs.change(tx, lease.job_id, version=request.version)
            start_recall(tx, lease.job_id)

    def work(self, lease: Lease) -> None:
        wait_for_tape(self._repo, lease)
        with awaiting_tape(self._repo, lease):
            self._write(lease, lease.request(RetrieveRequest))
        lease.complete(lease.payload(Tally))

    def finish(self, lease: Lease) -> None:
        release_packs(self._repo, lease)

    def _write(self, lease: Lease, request: RetrieveRequest) -> None:
        path, build = dip_path(self._context, lease.job_id), _DipBuilder(self._context, lease, request)
        with writing_dip(path):
            replace = request.overwrite or path != request.target
            mode = 0o666 & private_mode(Path(os.fsdecode(parent(path)))) if request.is_private else 0o666
            write_file(path, build.fill, str(lease.job_id), replace, lease.task.failures, mode)


class _DipBuilder:
    def __init__(self, context: DepositContext, lease: Lease, request: RetrieveRequest) -> None:
        self._repo = context.repo
        self._lease = lease
        self._request = request

    def members(self) -> Iterator[tuple[bytes, Entry]]:
        from longhold.deposit.profiles import BY_NAME  # They load lxml, which a listing has no use for.

        request, included = self._request, self._packages()
        if request.metadata_only and all(package.profile == "plain" for package in included):
            raise _no_metadata()
        for package in included:
            profile = BY_NAME[package.profile]
            top = package.folder[1:].encode() + b"/" if included[1:] else b""
            top += unquote(package.wrapper) + b"/" if package.wrapper and profile.keeps_wrapper else b""
            for path, entry in assets.members(self._repo.catalog, request.holding_id, package):
                if not request.metadata_only or (entry.has_content and not profile.is_content(path)):
                    yield top + path, entry
        if self._packages() != included:
            raise Conflict(
                "a package was deleted while the download package was being built", "Request it again."
            )

    def _packages(self) -> list[Package]:
        """Raise if the version has been deleted."""
        request = self._request
        with self._repo.catalog.reading() as tx:
            last = assets.package_of(tx, holdings.by_id(tx, request.holding_id), None, request.version)
            return (
                [last]
                if request.is_one_package
                else packages.in_version(tx, request.holding_id, last.version)
            )

    def fill(self, file: BinaryIO) -> None:
        with closing(writer_for(self._request.target)(file)) as writer:
            lost = sum(self._add(writer, page) for page in batched(self.members(), entries.PAGE))
        if lost:
            raise Damaged(
                "the download package was not created, because the archive has no undamaged copy of "
                f"{count(lost, 'file')}",
                "You can still restore the other files of the holding (`longhold get ID`).",
            )

    def _add(self, writer: DipWriter, page: list[tuple[bytes, Entry]]) -> int:
        """Add a page of entries to the package, and return how many files are lost."""
        names = {entry.path: name for name, entry in page}
        for name, entry in page:
            if not entry.has_content:
                writer.add(name, entry, ())

        def add(entry: Entry, chunks: Chunks) -> None:
            writer.add(names[entry.path], entry, self._lease.counted(chunks))
            self._lease.advance(files=1)

        files = (entry for _, entry in page if entry.has_content)
        lost = [
            Finding("failed", "damaged", names[entry.path], why)
            for entry, why in PackReader(self._repo).read_files(files, add)
        ]
        if lost:
            self._lease.report(Tally(), lost)
        return len(lost)

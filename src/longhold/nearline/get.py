"""The get job: restore files from the archive into a folder."""

from contextlib import ExitStack
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longhold.catalog import Transaction, holdings, jobs
from longhold.config.settings import GetSettings
from longhold.errors import Forbidden, NothingDone
from longhold.jobs.lease import Lease
from longhold.lifecycle.labels import find_version
from longhold.model import Actor, Entry, Finding, Tally
from longhold.nearline.get_delivery import Delivery, deliver
from longhold.nearline.get_directories import Directories, DirectoryMaker, ListingSource, Source
from longhold.nearline.get_plan import plan_pages, planned_for
from longhold.nearline.get_target import Placement
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.search_log import log_search
from longhold.nearline.selection import Selection, select
from longhold.nearline.sources import AccountSource, Search, SearchSource
from longhold.nearline.survey import Inspector
from longhold.packio.content import pack_of
from longhold.packio.nlds_reader import NldsReader
from longhold.packio.reader import PackReader
from longhold.privilege.access import Access, AccountAccess, Requester, Rights
from longhold.repository import Repository
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape, declare_needed, start_recall, wait_for_tape
from longhold.util.names import is_within, show
from longhold.util.spill import Spill

_KEPT = "the restored files belong to longhold's service account, because the setting files.chown is not set"

_HEALED = (
    "some files are damaged in the archive, and were restored correctly with their parity data. Repair the "
    "archive before the damage grows (`longhold verify --repair`)"
)


class Choice(Struct, tag=True):
    """Paths and patterns in one version, which the job has yet to look up."""

    holding_id: int
    version: int
    paths: list[bytes]


class GetRequest(Struct):
    wanted: Selection | Choice | Search
    placement: Placement
    requester: Requester
    warnings: list[Finding] = []


class _Context(Struct):
    placement: Placement  # For an account this is "/", and each entry has its destination as its path.
    requester: Requester
    volumes: list[bytes]  # Folders whose file systems are written to.


class _Outline(Struct):
    """A `GetRequest` without its paths, which may be many."""

    placement: Placement
    requester: Requester


class Get(RecallingJob):
    def __init__(self, repo: Repository, settings: GetSettings, rights: Rights) -> None:
        super().__init__(repo)
        self._settings = settings
        self._rights = rights

    def plan(self, lease: Lease) -> None:
        request = lease.request(GetRequest)
        access = self._rights.of(request.requester, bool(lease.task.role))
        with ExitStack() as closer:
            source, context = self._prepare(lease, request, access, closer)
            with lease.transaction() as tx:
                jobs.change(tx, lease.job_id, context=msgspec.msgpack.encode(context))
                if not isinstance(request.wanted, Search):
                    jobs.change(tx, lease.job_id, version=request.wanted.version)
                _adopt_directories(tx, lease.job_id, request)
            source.findings += request.warnings
            directories = closer.enter_context(
                access.file_ops(Directories, lease.advance, context.placement, True)
            )
            maker = DirectoryMaker(partial(_note_directories, lease), directories, source)
            for made, findings, batches, packs in plan_pages(source, maker, self._settings):
                declare_needed(self._repo, lease, packs)
                lease.report(made + planned_for(batches), findings, batches)
        with lease.completing(Tally(), source.findings) as tx:
            if self._repo.has_tape:
                start_recall(tx, lease.job_id)

    def work(self, lease: Lease) -> None:
        context, batch = lease.context(_Context), lease.payload(list[Entry])
        if batch[0].has_content:
            wait_for_tape(self._repo, lease, pack_of(batch[0]))
        access = self._rights.of(context.requester, bool(lease.task.role))
        run, attempt = str(lease.job_id), lease.task.failures
        with (
            awaiting_tape(self._repo, lease),
            access.file_ops(Delivery, lease.advance, context.placement, run, attempt) as delivery,
        ):
            # A file that is in the target already can be recognised only by its checksum.
            batch = NldsReader(self._repo, lease.advance).with_checksums(batch)
            reader = PackReader(self._repo)
            tally, findings = deliver(
                delivery, batch, partial(reader.read_files, skip_away=True), lease.advance
            )
            if reader.has_healed:
                findings.append(Finding("note", "healed", None, _HEALED))
            lease.complete(tally, findings)

    def finish(self, lease: Lease) -> None:
        release_packs(self._repo, lease)
        context = lease.context(_Context)
        access = self._rights.of(context.requester, bool(lease.task.role))
        with access.file_ops(Directories, lease.advance, context.placement, False) as directories:
            for page in lease.pages(list[Entry], backwards=True):
                if findings := directories.finish(page):
                    lease.report(Tally(), findings)
        for folder in context.volumes:
            replace(context.placement, directory=folder).sync()
        with self._repo.catalog.reading() as tx:
            job = jobs.get(tx, lease.job_id)
        assert job
        refuse_if_nothing_restored(job.tally)

    def _prepare(
        self, lease: Lease, request: GetRequest, access: Access, closer: ExitStack
    ) -> tuple[Source, _Context]:
        catalog, wanted, placement = self._repo.catalog, request.wanted, request.placement
        survey = closer.enter_context(access.file_ops(Inspector, lease.advance))
        if not isinstance(wanted, Search):  # It may have been deleted while the job was queued.
            with catalog.reading() as tx:
                holding = holdings.by_id(tx, wanted.holding_id)
                version = find_version(tx, holding, wanted.version)
        if isinstance(wanted, Choice):
            wanted = select(catalog, holding, version, wanted.paths, advance=lease.advance)
        source: Source
        if isinstance(wanted, Selection):
            archived = InCatalog(self._repo, holding, version)
            source = ListingSource(archived, archived.listing(wanted))
        else:
            source = SearchSource(catalog, wanted, survey, closer.enter_context(Spill()), lease.advance)
            with catalog.reading() as tx:
                reader = wanted.reader or Actor(jobs.owner_of(tx, lease.job_id))
            log_search(catalog, lease, reader, source)
        if not isinstance(access, AccountAccess):
            return source, _Context(placement, request.requester, [placement.directory])
        (target,) = survey.resolve([placement.directory + b"/"])
        if target != b"/" and (why := access.refusal(target)):
            raise Forbidden(f"the target folder {show(placement.directory)} cannot be used: {why}")
        if access.cannot_chown:
            source.findings.append(Finding("note", "owner", None, _KEPT))
        roots = [root for root in access.roots if is_within(target, root) or target == b"/"]
        context = _Context(Placement(b"/", b"/", placement.overwrite), request.requester, roots)
        return AccountSource(source, replace(placement, directory=target), access), context


def refuse_if_nothing_restored(tally: Tally) -> None:
    if tally.failed and not (tally.files or tally.links or tally.unchanged):
        raise NothingDone("no file was restored")


def _note_directories(lease: Lease, wanted: list[Entry]) -> None:
    with lease.transaction() as tx:
        jobs.add_pages(tx, lease.job_id, [msgspec.msgpack.encode(wanted)])


def _adopt_directories(tx: Transaction, job_id: int, request: GetRequest) -> None:
    """Take over the directories that an unfinished get made in the same place, to give them their modes."""
    ours = request.placement.directory, request.placement.base, request.requester
    for other, body in jobs.resumable_with_pages(tx, "get", jobs.owner_of(tx, job_id)):
        theirs = msgspec.msgpack.decode(body, type=_Outline)
        if (theirs.placement.directory, theirs.placement.base, theirs.requester) == ours:
            jobs.move_pages(tx, other, job_id)

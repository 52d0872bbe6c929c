"""Answer the remote client's queries about the entries of one version of a holding."""

from collections.abc import Iterator

from longhold.catalog import deletions
from longhold.errors import TooLarge
from longhold.fs.writing import Chunks
from longhold.integrity.reusable_content import ReusableContent
from longhold.jobs.pauses import refuse_if_paused
from longhold.model import Entry
from longhold.nearline import messages
from longhold.nearline.archived import SafetyReport
from longhold.nearline.exact_names import KnownNames
from longhold.nearline.in_catalog import InCatalog
from longhold.packio.content import pack_of
from longhold.packio.streaming import note_use
from longhold.service.client_transfers import log_download
from longhold.service.context import RequestContext
from longhold.service.nearline import check_selection
from longhold.util.iterate import batched

_GONE = "the file is no longer in the archive"


def lookup(context: RequestContext, holding_id: int, request: messages.PathsRequest) -> messages.Found:
    reader = _version_reader(context, holding_id, request.version)
    found = _found(reader, list(reader.lookup(request.paths).values()))
    if request.check_copies:
        found.unsound = [entry.path for entry in found.entries if not reader.can_reuse(entry)]
        found.changed = list(reader.found_changed(found.entries))
    if request.ask_former:
        with KnownNames(context.catalog, holding_id) as known:
            found.former = list(known.among({*request.paths} - {entry.path for entry in found.entries}))
    return found


def children(context: RequestContext, holding_id: int, request: messages.BrowseRequest) -> messages.Found:
    reader = _version_reader(context, holding_id, request.version)
    return _found(reader, reader.children(request.directory, request.after, request.limit))


def selection(
    context: RequestContext, holding_id: int, request: messages.SelectRequest
) -> Iterator[messages.Found]:
    """Return the selected entries in pages. If nothing matches, raise before the first page."""
    reader = _version_reader(context, holding_id, request.version)
    if request.paths:
        check_selection(request.paths)
    listing = reader.select(request.paths)

    def pages() -> Iterator[messages.Found]:
        yield messages.Found([], findings=listing.findings)
        for page in batched(
            reader.beneath(request.directory) if request.directory else listing, messages.PAGE
        ):
            yield _found(reader, page)
        context.version(context.holding(holding_id), request.version)  # Raises if the version was deleted.

    return pages()


def last_deletion(context: RequestContext, holding_id: int) -> int:
    with context.catalog.reading() as tx:
        return deletions.last_deletion(tx, holding_id)


def why_unsafe(context: RequestContext, holding_id: int, request: messages.PathsRequest) -> SafetyReport:
    """Return the paths whose content is not safely stored, each with the reason, and count the copies."""
    reader = _version_reader(context, holding_id, request.version)
    refuse_if_paused(context.catalog, "retrieval")
    context.app.check_current()
    found = reader.lookup(request.paths)
    report = reader.safety(request.read_back, lambda _: None, request.counts_away)(list(found.values()))
    report.unsafe |= {path: _GONE for path in request.paths if path not in found}
    return report


def known_content(
    context: RequestContext, holding_id: int, request: messages.ContentRequest
) -> messages.ContentRequest:
    """Return the request with only those keys and digests that the holding has."""
    content = ReusableContent(context.app.repo, context.holding(holding_id).id)
    digests = list(filter(None, content.find(request.digests)))
    return messages.ContentRequest(sorted(content.known_keys(request.keys)), digests)


def note_changed(context: RequestContext, holding_id: int, request: messages.PathsRequest) -> None:
    """Record that these files differ from their archived content.

    Anybody who may read the holding may report this, because it only makes the next put read these files.
    """
    reader = _version_reader(context, holding_id, request.version)
    reader.note_changed([entry for entry in reader.lookup(request.paths).values() if entry.has_content])


def contents(
    context: RequestContext, holding_id: int, request: messages.PathsRequest, job_id: int | None
) -> list[bytes | str]:
    """Return for each path its checked content, or the reason why that cannot be read.

    `job_id` is the client's get, if the files are for one.
    """
    reader = _version_reader(context, holding_id, request.version)
    refuse_if_paused(context.catalog, "retrieval")
    found = reader.lookup(request.paths)
    if sum(found[path].size for path in request.paths if path in found) > messages.MAX_CONTENTS:
        raise TooLarge(
            f"these files have more than {messages.MAX_CONTENTS:,} bytes, the limit for one request"
        )
    files = [file for file in found.values() if file.has_content]
    results: dict[bytes, bytes | str] = {}

    def keep(file: Entry, chunks: Chunks) -> None:
        results[file.path] = b"".join(chunks)

    for number in set(map(pack_of, files)):
        note_use(context.app.repo, number)
    for file, reason in reader.read_files(files, keep):
        results[file.path] = reason
    if sent := [path for path, content in results.items() if isinstance(content, bytes)]:
        log_download(context, reader.holding, request.version, sent, job_id)
    return [results.get(path, _GONE) for path in request.paths]


def _version_reader(context: RequestContext, holding_id: int, number: int) -> InCatalog:
    holding = context.holding(holding_id)
    return InCatalog(context.app.repo, holding, context.version(holding, number))


def _found(reader: InCatalog, entries: list[Entry]) -> messages.Found:
    return messages.Found(entries, [entry.path for entry in entries if reader.is_offline(entry)])

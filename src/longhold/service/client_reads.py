"""Answer the remote client's questions about one version."""

from collections.abc import Iterator

from longhold.catalog import deletions
from longhold.errors import TooLarge
from longhold.fs.writing import Chunks
from longhold.jobs.pauses import refuse_if_paused
from longhold.model import Entry
from longhold.nearline import messages
from longhold.nearline.exact_names import KnownNames
from longhold.nearline.in_catalog import InCatalog
from longhold.packio.content import pack_of
from longhold.packio.streaming import note_use
from longhold.service.context import RequestContext
from longhold.service.nearline import check_selection
from longhold.util.iterate import batched

_GONE = "it is no longer in the archive"


def lookup(context: RequestContext, holding_id: int, wanted: messages.PathsRequest) -> messages.Found:
    archived = _archived(context, holding_id, wanted.version)
    found = _found(archived, list(archived.lookup(wanted.paths).values()))
    if wanted.check_copies:
        found.unsound = [entry.path for entry in found.entries if not archived.can_reuse(entry)]
        found.changed = list(archived.found_changed(found.entries))
    if wanted.ask_former:
        with KnownNames(context.catalog, holding_id) as known:
            found.former = list(known.among({*wanted.paths} - {entry.path for entry in found.entries}))
    return found


def children(context: RequestContext, holding_id: int, asked: messages.BrowseRequest) -> messages.Found:
    archived = _archived(context, holding_id, asked.version)
    return _found(archived, archived.children(asked.directory, asked.after, asked.limit))


def selection(
    context: RequestContext, holding_id: int, asked: messages.SelectRequest
) -> Iterator[messages.Found]:
    """It raises at once if nothing matches."""
    archived = _archived(context, holding_id, asked.version)
    if asked.paths:
        check_selection(asked.paths)
    listing = archived.select(asked.paths, on_this_machine=False)

    def pages() -> Iterator[messages.Found]:
        yield messages.Found([], findings=listing.findings)
        for page in batched(archived.beneath(asked.directory) if asked.directory else listing, messages.PAGE):
            yield _found(archived, page)
        context.version(context.holding(holding_id), asked.version)  # It raises if the version is gone now.

    return pages()


def last_deletion(context: RequestContext, holding_id: int) -> int:
    with context.catalog.reading() as tx:
        return deletions.last_deletion(tx, holding_id)


def why_unsafe(context: RequestContext, holding_id: int, wanted: messages.PathsRequest) -> dict[bytes, str]:
    archived = _archived(context, holding_id, wanted.version)
    refuse_if_paused(context.catalog, "retrieval")
    context.app.check_current()
    found = archived.lookup(wanted.paths)
    unsafe = archived.safety(wanted.read_back, lambda _: None)(list(found.values()))
    return unsafe | {path: _GONE for path in wanted.paths if path not in found}


def note_changed(context: RequestContext, holding_id: int, wanted: messages.PathsRequest) -> None:
    """Whoever may read the holding may report this, as it only makes the next put read these files."""
    archived = _archived(context, holding_id, wanted.version)
    archived.note_changed([entry for entry in archived.lookup(wanted.paths).values() if entry.has_content])


def contents(context: RequestContext, holding_id: int, wanted: messages.PathsRequest) -> list[bytes | str]:
    """For each path its checked content, or why there is none."""
    archived = _archived(context, holding_id, wanted.version)
    refuse_if_paused(context.catalog, "retrieval")
    found = archived.lookup(wanted.paths)
    if sum(found[path].size for path in wanted.paths if path in found) > messages.MAX_CONTENTS:
        raise TooLarge(
            f"these files have more than {messages.MAX_CONTENTS:,} bytes, the limit for one request"
        )
    files = [file for file in found.values() if file.has_content]
    answers: dict[bytes, bytes | str] = {}

    def keep(file: Entry, chunks: Chunks) -> None:
        answers[file.path] = b"".join(chunks)

    for number in set(map(pack_of, files)):
        note_use(context.app.repo, number)
    for file, why in archived.read_files(files, keep):
        answers[file.path] = why
    return [answers.get(path, _GONE) for path in wanted.paths]


def _archived(context: RequestContext, holding_id: int, number: int) -> InCatalog:
    holding = context.holding(holding_id)
    return InCatalog(context.app.repo, holding, context.version(holding, number))


def _found(archived: InCatalog, entries: list[Entry]) -> messages.Found:
    return messages.Found(entries, [entry.path for entry in entries if archived.is_offline(entry)])

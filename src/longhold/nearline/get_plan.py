"""Split the entries of a get into batches, and make their directories on the way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from longhold.config.settings import GetSettings
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import PAGE
from longhold.nearline.get_directories import DirectoryMaker, Source
from longhold.packio.content import content_size, pack_of, sort_key
from longhold.util.iterate import batched
from longhold.util.spill import Spill


class GetPlanPage(NamedTuple):
    made: Tally
    findings: list[Finding]
    batches: list[list[Entry]]
    packs: set[int]  # The packs that the page's files are in. Earlier pages may have named some too.


def plan_pages(source: Source, maker: DirectoryMaker, limits: GetSettings) -> Iterator[GetPlanPage]:
    """Yield the plan in pages. Findings that come after the last page stay in `source.findings`."""
    with Spill() as shared:
        for page in batched(source, 2 * PAGE):
            made, findings = maker.make_for(page)
            linked = (entry for entry in page if entry.shared)
            shared.update((sort_key(entry) + entry.path, msgspec.msgpack.encode(entry)) for entry in linked)
            batches = list(_batches(([entry] for entry in page if not entry.shared), limits))
            packs = {pack_of(entry) for entry in page if entry.has_content}
            yield GetPlanPage(made, source.findings + findings, batches, packs)
            source.findings.clear()
        for batch in _batches(_names_together(shared), limits, in_order=True):
            yield GetPlanPage(Tally(), [], [batch], set())


def _names_together(shared: Spill) -> Iterator[list[Entry]]:
    entries = (msgspec.msgpack.decode(value, type=Entry) for _, value in shared.items())
    return (list(names) for _, names in groupby(entries, sort_key))


def _batches(
    files: Iterable[list[Entry]], limits: GetSettings, in_order: bool = False
) -> Iterator[list[Entry]]:
    """Yield batches, each of links or of files from one pack. The names of one file stay together.

    If the files come `in_order` of their packs, only one batch is held in memory at a time.
    """
    filling: dict[int, list[Entry]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for names in files:
        first = names[0]
        if first.kind == "directory":
            continue
        pack = pack_of(first) if first.has_content else 0
        if in_order and filling and pack not in filling:
            yield filling.popitem()[1]
        filling[pack] += names
        sizes[pack] += first.size
        if len(filling[pack]) >= limits.task_files or sizes[pack] >= limits.task_bytes:
            sizes[pack] = 0
            yield filling.pop(pack)
    yield from filling.values()


def planned_for(batches: list[list[Entry]]) -> Tally:
    of_files = [batch for batch in batches if batch[0].has_content]
    return Tally(planned_files=sum(map(len, of_files)), planned_size=sum(map(content_size, of_files)))

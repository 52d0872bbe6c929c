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
from longhold.util.iterate import batched
from longhold.util.spill import Spill


class GetPlanPage(NamedTuple):
    made: Tally
    findings: list[Finding]
    batches: list[list[Entry]]
    packs: set[int]  # That are first heard of, or may be.


def plan_pages(source: Source, maker: DirectoryMaker, limits: GetSettings) -> Iterator[GetPlanPage]:
    """The last findings stay with the source."""
    with Spill() as shared:
        for page in batched(source, 2 * PAGE):
            made, findings = maker.make_for(page)
            shared.update((_location_key(e), msgspec.msgpack.encode(e)) for e in page if e.shared)
            batches = list(_batches(([e] for e in page if not e.shared), limits))
            packs = {entry.location[0] for entry in page if entry.has_content}
            yield GetPlanPage(made, source.findings + findings, batches, packs)
            source.findings.clear()
        for batch in _batches(_names_together(shared), limits, in_order=True):
            yield GetPlanPage(Tally(), [], [batch], set())


def _location_key(entry: Entry) -> bytes:
    return b"".join(number.to_bytes(8) for number in entry.location) + entry.path


def _names_together(shared: Spill) -> Iterator[list[Entry]]:
    for _, group in groupby(shared.items(), key=lambda pair: pair[0][:16]):
        yield [msgspec.msgpack.decode(value, type=Entry) for _, value in group]


def _batches(
    files: Iterable[list[Entry]], limits: GetSettings, in_order: bool = False
) -> Iterator[list[Entry]]:
    """Each batch is of links, or of files from one pack. The names of one file stay together.

    If `files` come `in_order` of their packs, only one batch is held at a time.
    """
    filling: dict[int, list[Entry]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for names in files:
        first = names[0]
        if first.kind == "directory":
            continue
        pack = (first.content_pack or first.pack) if first.has_content else 0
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
    sizes = (sum({entry.offset: entry.size for entry in batch}.values()) for batch in of_files)
    return Tally(planned_files=sum(map(len, of_files)), planned_size=sum(sizes))

"""Search for entries by name or path across holdings."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from longhold.catalog import Catalog, entries, holdings
from longhold.model import Entry, Holding
from longhold.trees.globs import Glob


class Match(NamedTuple):
    holding: Holding
    entry: Entry


def all_holdings(catalog: Catalog, tags: Mapping[str, str]) -> Iterator[Holding]:
    after = None
    while True:
        with catalog.reading() as tx:
            page = holdings.page(tx, after, tags)
        yield from page
        if len(page) < holdings.PAGE:
            return
        after = page[-1]


def find(
    catalog: Catalog, glob: Glob, only: Holding | None, tags: Mapping[str, str], all_versions: bool
) -> Iterator[Match]:
    if glob.exact_name:
        candidates = _named(catalog, glob.exact_name)
    else:
        candidates = (
            Match(holding, entry)
            for holding in ([only] if only else all_holdings(catalog, tags))
            for entry in entries.beneath(catalog.reading, holding.id, None, glob.directory)
        )
    for holding, entry in candidates:
        if (
            (all_versions or entry.until is None)
            and glob.matches(entry.path)
            and (only is None or holding.id == only.id)
            and tags.items() <= holding.tags.items()
        ):
            yield Match(holding, entry)


def _named(catalog: Catalog, name: bytes) -> Iterator[Match]:
    @lru_cache(maxsize=1000)
    def holding(holding_id: int) -> Holding:
        with catalog.reading() as tx:
            return holdings.by_id(tx, holding_id)

    return (Match(holding(holding_id), entry) for holding_id, entry in entries.named(catalog.reading, name))

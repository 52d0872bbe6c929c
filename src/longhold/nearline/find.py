"""Search for entries by name or path across holdings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from longhold.catalog import Catalog, entries, folders, holdings
from longhold.iterate import batched
from longhold.model import Entry, Holding
from longhold.names import as_folder
from longhold.trees.globs import Glob
from longhold.trees.regexes import Regex

_AT_ONCE = 500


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


def at_paths(
    catalog: Catalog, holding_ids: Sequence[int], paths: Iterable[bytes]
) -> Iterator[tuple[int, bytes, Entry]]:
    """Holding, path and entry, for all that the newest versions show at and under these paths."""
    for some, ids in product(batched(set(paths), _AT_ONCE), batched(holding_ids, _AT_ONCE)):
        with catalog.reading() as tx:
            candidates = [one for one in entries.holdings_near(tx, ids, some) if holdings.find(tx, one)]
        for holding_id in candidates:
            with catalog.reading() as tx:
                found = entries.lookup(tx, holding_id, entries.NEWEST, some)
                filled = folders.ids(tx, holding_id, list(map(as_folder, some)))
            yield from ((holding_id, path, entry) for path, entry in found.items())
            for path in (path for path in some if as_folder(path) in filled):
                for entry in entries.beneath(catalog.reading, holding_id, entries.NEWEST, path):
                    yield holding_id, path, entry


def by_regex(catalog: Catalog, holding_id: int, regex: Regex) -> Iterator[Entry]:
    everything = entries.beneath(catalog.reading, holding_id, entries.NEWEST, b"/")
    return (entry for entry in everything if regex.matches(entry.path))


def _named(catalog: Catalog, name: bytes) -> Iterator[Match]:
    @lru_cache(maxsize=1000)
    def holding_of(holding_id: int) -> Holding | None:
        with catalog.reading() as tx:
            return holdings.find(tx, holding_id)

    for holding_id, entry in entries.named(catalog.reading, name):
        if holding := holding_of(holding_id):  # A deleted one keeps its entries until it is purged.
            yield Match(holding, entry)

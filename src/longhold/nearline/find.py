"""Find the entries at given paths, or by a regular expression, in the newest versions of holdings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from longhold.catalog import Catalog, entries, folders, holdings
from longhold.fs.patterns import Regex
from longhold.model import Entry
from longhold.util.iterate import batched
from longhold.util.names import as_folder

_BATCH_LENGTH = 500


def at_paths(
    catalog: Catalog, holding_ids: Sequence[int], paths: Iterable[bytes]
) -> Iterator[tuple[int, bytes, Entry]]:
    """Yield (holding id, given path, entry) for each entry at or under `paths` in the newest versions."""
    for batch, ids in product(batched(set(paths), _BATCH_LENGTH), batched(holding_ids, _BATCH_LENGTH)):
        with catalog.reading() as tx:
            candidates = [
                candidate
                for candidate in entries.holdings_that_may_have(tx, ids, batch)
                if holdings.find(tx, candidate)
            ]
        for holding_id in candidates:
            with catalog.reading() as tx:
                found = entries.lookup(tx, holding_id, entries.NEWEST, batch)
                folder_ids = folders.ids(tx, holding_id, list(map(as_folder, batch)))
            yield from ((holding_id, path, entry) for path, entry in found.items())
            for path in (path for path in batch if as_folder(path) in folder_ids):
                for entry in entries.beneath(catalog.reading, holding_id, entries.NEWEST, path):
                    yield holding_id, path, entry


def by_regex(catalog: Catalog, holding_id: int, regex: Regex) -> Iterator[Entry]:
    everything = entries.beneath(catalog.reading, holding_id, entries.NEWEST, b"/")
    return (entry for entry in everything if regex.matches(entry.path))

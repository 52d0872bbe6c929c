"""Search for entries by name or path across holdings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from longhold.catalog import Catalog, entries, entry_search, folders, holdings
from longhold.catalog.scope import Scope
from longhold.fs.globs import Glob
from longhold.fs.regexes import Regex
from longhold.lifecycle.labels import holdings_by_age
from longhold.model import Entry, Holding, Match
from longhold.nearline.exact_names import as_meant
from longhold.util.iterate import batched
from longhold.util.names import as_folder

_AT_ONCE = 500


def find(
    catalog: Catalog, glob: Glob, only: Holding | None, tags: Mapping[str, str], all_versions: bool
) -> Iterator[Match]:
    wanted = holdings.HoldingFilter(label=only.label if only else None, tags=tags)
    glob = as_meant(catalog, glob, Scope(owner=only.owner if only else None), wanted, all_versions)
    if glob.hint.is_flat or (glob.hint.narrows and not only):
        found = entry_search.candidates(catalog.reading, glob.hint, Scope(), wanted, all_versions)
        candidates = (Match(one.holding, one.entry) for one in found if not only or one.holding.id == only.id)
    else:
        candidates = (
            Match(holding, entry)
            for holding in ([only] if only else holdings_by_age(catalog, holdings.HoldingFilter(tags=tags)))
            if tags.items() <= holding.tags.items()
            for entry in entries.beneath(
                catalog.reading, holding.id, None if all_versions else entries.NEWEST, glob.directory
            )
        )
    return (match for match in candidates if glob.matches(match.entry.path))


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

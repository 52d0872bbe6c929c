"""Turn the paths and patterns of a deletion into paths. They are looked for in every version."""

from collections.abc import Iterable, Iterator
from itertools import islice

from longhold.catalog import Catalog, entries
from longhold.errors import NotFound, TooLarge, UsageError
from longhold.model import Holding
from longhold.names import as_folder, show
from longhold.nearline.selection import MAX_SEARCHES, readings
from longhold.trees.globs import Glob, has_magic
from longhold.trees.roots import Roots

# They must fit into one record, where a byte may take six.
MAX_PATHS, _MAX_BYTES = 50_000, 2 * 2**20


def paths_to_delete(
    catalog: Catalog, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> list[bytes]:
    """Unlike a get, this takes no bare name for a pattern, and refuses all if one matches nothing."""
    with Roots(_found(catalog, holding, wanted, on_this_machine)) as roots:
        paths = list(islice(roots, MAX_PATHS + 1))
    if not paths:
        raise UsageError("the list of paths is empty, so nothing was deleted")
    if paths == [b"/"]:
        raise UsageError(f"that is all of '{holding.label}'", "To delete the holding, give no path.")
    if len(paths) > MAX_PATHS or sum(map(len, paths)) > _MAX_BYTES:
        limit = f"one deletion takes {MAX_PATHS:,} paths, of 2 MiB in all"
        raise TooLarge(limit, "Delete their folders, or a part at a time.")
    return paths


def _found(
    catalog: Catalog, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> Iterator[bytes]:
    base, searches = holding.newest.base, 0
    for pattern in wanted:
        spellings = readings(base, pattern, on_this_machine)
        if path := next(
            (one for one in spellings if entries.exists(catalog.reading, holding.id, None, one)), None
        ):
            yield path
            continue
        if (searches := searches + 1) > MAX_SEARCHES:
            raise TooLarge(f"one deletion takes {MAX_SEARCHES} patterns")
        matches = _matching(catalog, holding, Glob(pattern)) if has_magic(pattern) else iter(())
        if not (first := next(matches, None)):
            raise NotFound(
                f"no version of '{holding.label}' has '{show(pattern)}', so nothing was deleted",
                f"Paths are absolute or start from {show(base)}, as `longhold ls` shows them.",
            )
        yield first
        yield from matches


def _matching(catalog: Catalog, holding: Holding, glob: Glob) -> Iterator[bytes]:
    cut = 0 if glob.is_absolute else len(as_folder(holding.newest.base)) - 1
    everything = entries.beneath(catalog.reading, holding.id, None, glob.directory)
    return (entry.path for entry in everything if glob.matches(entry.path[cut:]))

"""Resolve the paths and patterns of a deletion into paths, searching every version of the holding."""

from collections.abc import Iterable, Iterator
from itertools import islice

from longhold.catalog import Catalog, entries
from longhold.errors import NotFound, TooLarge, UsageError
from longhold.fs.globs import Glob, has_magic
from longhold.fs.roots import Roots
from longhold.model import Holding
from longhold.nearline.archived import absolute
from longhold.nearline.exact_names import KnownNames
from longhold.nearline.selection import MAX_SEARCHES, known_path
from longhold.util.names import as_folder, show

# The paths must fit into one record, where one byte may be escaped as six.
MAX_PATHS, _MAX_BYTES = 50_000, 2 * 2**20


def paths_to_delete(
    catalog: Catalog, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> list[bytes]:
    """Return the paths to delete. Raise if any argument matches nothing.

    Unlike a get, a deletion does not treat a plain name as a pattern.
    """
    with (
        KnownNames(catalog, holding.id) as known,
        Roots(_found(catalog, known, holding, wanted, on_this_machine)) as roots,
    ):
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
    catalog: Catalog, known: KnownNames, holding: Holding, wanted: Iterable[bytes], on_this_machine: bool
) -> Iterator[bytes]:
    base, searches = holding.newest.base, 0
    for pattern in wanted:
        matches: Iterator[bytes] = iter(())
        hint = "That is the exact name of an entry that was deleted earlier, so it is not taken as a pattern."
        if path := known_path(known, base, pattern, on_this_machine):
            matches = iter([path] if entries.exists(catalog.reading, holding.id, None, path) else [])
        elif (searches := searches + 1) > MAX_SEARCHES:
            raise TooLarge(f"one deletion takes {MAX_SEARCHES} patterns")
        elif name := known.as_name(pattern, len(as_folder(base)) - 1):
            matches = _named(catalog, known, holding, name)
        else:
            if has_magic(pattern):
                glob = Glob(known.with_exact_folders(pattern, (base, holding.newest.source)))
                matches = _matching(catalog, holding, glob)
            hint = f"Paths are absolute or start from {show(base)}, as `longhold ls` shows them."
        if not (first := next(matches, None)):
            raise NotFound(
                f"no version of '{holding.label}' has '{show(pattern)}', so nothing was deleted", hint
            )
        yield first
        yield from matches


def _named(catalog: Catalog, known: KnownNames, holding: Holding, name: bytes) -> Iterator[bytes]:
    """Return the one entry that the name means: the one in the folder that was put, or else the only one."""
    in_source = absolute(holding.newest.source, name)
    paths = {in_source}
    if not known.among(paths):
        paths = known.ending_in(name, len(as_folder(holding.newest.base)) - 1, limit=2)
    if len(paths) > 1:
        raise UsageError(
            f"'{show(name)}' could mean {' or '.join(map(show, sorted(paths)))}, so nothing was deleted",
            "Give the whole path.",
        )
    return (path for path in paths if entries.exists(catalog.reading, holding.id, None, path))


def _matching(catalog: Catalog, holding: Holding, glob: Glob) -> Iterator[bytes]:
    cut = 0 if glob.is_absolute else len(as_folder(holding.newest.base)) - 1
    everything = entries.beneath(catalog.reading, holding.id, None, glob.directory)
    return (entry.path for entry in everything if glob.matches(entry.path[cut:]))

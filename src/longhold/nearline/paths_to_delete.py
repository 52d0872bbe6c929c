"""Resolve a user's paths and patterns into the paths to delete from every version of a holding."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product

from longhold.catalog import Catalog, entries
from longhold.errors import NotFound, TooLarge, UsageError
from longhold.fs.paths import Roots
from longhold.fs.patterns import Glob, has_magic
from longhold.lifecycle.labels import all_versions
from longhold.model import Holding, Version
from longhold.nearline.exact_names import under_base
from longhold.nearline.typed_paths import MAX_SEARCHES, TypedPaths, is_ending, path_hint, pattern_for_all
from longhold.util.names import is_within, lineage, moved, show

# The paths must fit into one record, where one byte may be escaped as six.
MAX_PATHS, _MAX_BYTES = 50_000, 2 * 2**20
_DELETED_BEFORE = (
    "A file or folder with exactly this name was deleted earlier, so it is not used as a pattern."
)


def paths_to_delete(catalog: Catalog, holding: Holding, wanted: Iterable[bytes]) -> list[bytes]:
    """Return the paths to delete. Raise if an argument matches nothing, or is the end of several paths."""
    moves = [version for version in all_versions(catalog, holding) if version.moved_from]
    with (
        TypedPaths(catalog, holding.id, holding.newest) as typed,
        Roots(_with_former(catalog, holding, moves, _found(catalog, typed, holding, moves, wanted))) as roots,
    ):
        paths = list(islice(roots, MAX_PATHS + 1))
    if not paths:
        raise UsageError("the list of paths is empty, so nothing was deleted")
    if paths == [b"/"]:
        raise UsageError(
            f"the path / covers all of '{holding.label}', so nothing was deleted",
            "To delete the whole holding, give no path.",
        )
    if len(paths) > MAX_PATHS or sum(map(len, paths)) > _MAX_BYTES:
        raise TooLarge(
            f"one deletion can name at most {MAX_PATHS:,} paths, with a total length of 2 MiB",
            "Delete the folders that contain them, or delete them in several steps.",
        )
    _refuse_half_of_a_move(catalog, holding, moves, paths)
    return paths


def _with_former(
    catalog: Catalog, holding: Holding, moves: list[Version], paths: Iterable[bytes]
) -> Iterator[bytes]:
    """Add the paths that the files had before their folder moved, unless others were put there since."""
    for path in paths:
        names = [path]
        for move in reversed(moves):
            formers = (_across(name, move.source, move.moved_from) for name in list(names))
            names += [old for old in formers if old and not _is_used_after(catalog, holding, old, move)]
        yield from (path, *_existing(catalog, holding, names[1:]))


def _refuse_half_of_a_move(
    catalog: Catalog, holding: Holding, moves: list[Version], paths: list[bytes]
) -> None:
    """Deleting the new path too could take files that a user who tidies up old paths wants to keep."""
    chosen = set(paths)
    for move, path in product(moves, paths):
        new = _across(path, move.moved_from, move.source)
        if (
            new
            and chosen.isdisjoint(lineage(new))
            and not _is_used_after(catalog, holding, path, move)
            and entries.exists(catalog.reading, holding.id, move.number, new)
        ):
            raise UsageError(
                f"nothing was deleted, because the files at {show(path)} have moved to {show(new)}, where "
                "they would stay",
                "Give the new path, which deletes the files at both places.",
            )


def _across(path: bytes, one_end: bytes | None, other_end: bytes | None) -> bytes | None:
    """Return where the other end of a move has what this end has at or under the path."""
    if not (one_end and other_end):
        return None
    if is_within(path, one_end):
        return moved(path, one_end, other_end)
    return other_end if is_within(one_end, path) else None


def _is_used_after(catalog: Catalog, holding: Holding, path: bytes, move: Version) -> bool:
    with catalog.reading() as tx:
        own = list(entries.history_of(tx, holding.id, path))
    return any(
        one.since > move.number
        for one in chain(own, entries.beneath(catalog.reading, holding.id, None, path))
    )


def _found(
    catalog: Catalog, typed: TypedPaths, holding: Holding, moves: list[Version], wanted: Iterable[bytes]
) -> Iterator[bytes]:
    searches = 0
    for argument in wanted:
        matches: Iterator[bytes] = iter(())
        hint = _DELETED_BEFORE if has_magic(argument) else path_hint(holding.label)
        if path := typed.exact(argument):
            matches = _existing(catalog, holding, [path])
        elif (searches := searches + 1) > MAX_SEARCHES:
            raise TooLarge(f"one deletion can search for at most {MAX_SEARCHES} patterns or path endings")
        elif name := typed.literal_name(argument) or (argument if is_ending(argument) else None):
            matches = _existing(catalog, holding, _only_path_ending_in(typed, moves, name))
        elif has_magic(argument):
            matches, hint = (
                _matching(catalog, holding, Glob(typed.pattern(argument))),
                path_hint(holding.label),
            )
        if not (first := next(matches, None)):
            raise NotFound(
                f"no version of '{holding.label}' contains '{show(argument)}', so nothing was deleted", hint
            )
        yield first
        yield from matches


def _only_path_ending_in(typed: TypedPaths, moves: list[Version], name: bytes) -> list[bytes]:
    """Deleted paths count too, so that repeating a deletion cannot delete a different file."""
    paths = typed.ending_in(name, moves=moves)
    if len(paths) > 1:
        raise UsageError(
            f"several paths end with '{show(name)}' ({typed.describe(paths)}), so nothing was deleted",
            f"Give more of the path, or use the pattern '{pattern_for_all(name)}' to delete all of them.",
        )
    return paths


def _existing(catalog: Catalog, holding: Holding, paths: list[bytes]) -> Iterator[bytes]:
    return (path for path in paths if entries.exists(catalog.reading, holding.id, None, path))


def _matching(catalog: Catalog, holding: Holding, glob: Glob) -> Iterator[bytes]:
    base = b"/" if glob.is_absolute else holding.newest.base
    everything = entries.beneath(catalog.reading, holding.id, None, glob.directory)
    return (entry.path for entry in everything if glob.matches(under_base(entry.path, base)))

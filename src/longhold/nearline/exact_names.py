"""Decide whether an argument is a file name or a pattern.

An argument that is exactly the name of an entry means that entry: `f [1].txt` does not also match `f 1.txt`.
This includes deleted entries, so that repeating a deletion cannot delete a different file.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from glob import escape
from posixpath import join, normpath
from typing import Self

from longhold.catalog import Catalog, entry_search, exact_names, holdings
from longhold.catalog.deletions import deletions_after
from longhold.catalog.scope import Scope
from longhold.fs.patterns import MAX_PATTERN_LENGTH, Glob, has_magic, literal_spellings
from longhold.model import erased
from longhold.util.names import as_folder, is_within, lineage
from longhold.util.spill import Spill


class KnownNames:
    """The paths that one holding has in any version, or had before a deletion."""

    def __init__(self, catalog: Catalog, holding_id: int) -> None:
        self._reading = catalog.reading
        self._holding_id = holding_id
        self._spill = Spill()

    def among(self, paths: Collection[bytes]) -> set[bytes]:
        known = exact_names.known_among(self._reading, self._holding_id, paths)
        return known | {path for path in paths if path not in known and self._was_deleted(path)}

    def is_in_deleted(self, path: bytes) -> bool:
        return any(map(self._was_deleted, lineage(path)))

    def as_name(self, argument: bytes, base: bytes) -> bytes | None:
        """Return the unescaped argument if a known path, as seen from `base`, ends with it."""
        if argument.startswith(b"/") or len(argument) > MAX_PATTERN_LENGTH:
            return None
        return next(
            (
                name
                for name in literal_spellings(argument)
                if any(self.ending_in(name, base)) or self._was_erased(name)
            ),
            None,
        )

    def with_exact_folders(self, pattern: bytes, tops: Sequence[bytes]) -> bytes:
        """Escape the folder in a pattern like `d [1]/*`, if any of the `tops` has a folder of that name."""
        names = pattern.split(b"/") if len(pattern) <= MAX_PATTERN_LENGTH else []
        for end in reversed(range(1, len(names))):
            folder = b"/".join(names[:end])
            if has_magic(names[end - 1]) and self.among({normpath(join(top, folder)) for top in tops}):
                return escape(folder) + pattern[len(folder) :]
        return pattern

    def ending_in(self, name: bytes, base: bytes) -> Iterator[bytes]:
        """Yield the known paths that end with the name. A path may come more than once."""
        glob = Glob(name, is_literal=True)
        return (
            path
            for path in self._candidates(glob.hint.name)
            if (end := under_base(path, base)) and glob.matches(end)
        )

    def _was_deleted(self, path: bytes) -> bool:
        return bool(self._deleted.get(path) or self._was_erased(path))

    def _was_erased(self, path: bytes) -> bool:
        patterns = [name for name in path.split(b"/") if has_magic(name)]
        return bool(self._deleted.get(erased.digest_path(self._uid, patterns[-1] if patterns else path)))

    @cached_property
    def _uid(self) -> str:
        with self._reading() as tx:
            holding = holdings.find(tx, self._holding_id)
        return holding.uid if holding else ""

    def _candidates(self, name: bytes) -> Iterator[bytes]:
        yield from exact_names.with_last_name(self._reading, self._holding_id, name)
        yield from (path for path, _ in self._deleted.items())

    @cached_property
    def _deleted(self) -> Spill:
        """Return the deleted paths. A purge replaces them by the stand-ins of `model.erased`."""
        for deletion in deletions_after(self._reading, self._holding_id, 0):
            self._spill.update((path, b"deleted") for path in deletion.paths)
        return self._spill

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._spill.close()


def under_base(path: bytes, base: bytes) -> bytes:
    """Return the path from the slash after the base. The old paths of a moved folder stay whole."""
    return path[len(as_folder(base)) - 1 :] if is_within(path, base) else path


def literal_if_exists(
    catalog: Catalog, glob: Glob, scope: Scope, wanted: holdings.HoldingFilter, all_versions: bool
) -> Glob:
    """Return the glob as a literal name, if a search across holdings finds an entry with that name.

    Deleted names do not count. Otherwise a stray file called `*.nc` would break that search forever.
    """
    for spelling in literal_spellings(glob.pattern):
        literal = Glob(spelling, is_literal=True, fold=glob.fold)
        candidates = entry_search.candidates(catalog.reading, literal.hint, scope, wanted, all_versions)
        if any(literal.matches(candidate.entry.path) for candidate in candidates):
            return literal
    return glob

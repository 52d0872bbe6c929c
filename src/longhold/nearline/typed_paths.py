"""The one rule by which `get`, `ls`, `stage`, `rm` and `diff` understand a path that a user has typed.

The first of these meanings that fits is used:

1. an absolute path, or a path as `ls` shows it;
2. a path relative to the working folder, which `working_folder.py` has already made absolute;
3. a path relative to the folder that was put;
4. the end of a path.
"""

import shlex
from collections.abc import Sequence
from functools import cached_property
from glob import escape
from typing import Self

from longhold.catalog import Catalog, entries
from longhold.fs.patterns import MAX_PATTERN_LENGTH, has_magic
from longhold.model import Version
from longhold.nearline.archived import absolute, former_paths, is_dotted
from longhold.nearline.exact_names import KnownNames
from longhold.util.names import as_folder, is_within, show, unshow

MAX_SEARCHES = 250  # Each search for a pattern or an ending may read the whole version.

_MAX_CANDIDATES_SHOWN = 3


class TypedPaths:
    def __init__(self, catalog: Catalog, holding_id: int, version: Version) -> None:
        self._catalog = catalog
        self._holding_id = holding_id
        self._version = version
        self._known = KnownNames(catalog, holding_id)

    def exact(self, argument: bytes) -> bytes | None:
        """Return the path that the argument means by rule 1 or 3. The path may have been deleted."""
        if not argument or 0 in argument:
            return None
        spellings = list(dict.fromkeys([argument, unshow(argument)]))
        if path := self._first_known([absolute(self._version.base, spelling) for spelling in spellings]):
            return path
        if is_dotted(argument) or not (top := self._top_folder):
            return None
        inside = [path for spelling in spellings if is_within(path := absolute(top, spelling), top)]
        # After a purge, the catalog knows a deleted folder, but no longer the files that were in it.
        purged = (path for path in inside if not has_magic(argument) and self._known.is_in_deleted(path))
        return self._first_known(inside) or next(purged, None)

    def literal_name(self, argument: bytes) -> bytes | None:
        """Return the name that an argument with wildcards or escapes stands for, if a path ends with it."""
        return self._known.as_name(argument, self._version.base)

    def pattern(self, argument: bytes) -> bytes:
        return self._known.with_exact_folders(argument, (self._version.base, self._version.source))

    def ending_in(
        self, name: bytes, version: int | None = None, moves: Sequence[Version] = ()
    ) -> list[bytes]:
        """Return a few paths that end with the name, in one version or else in any version or deletion.

        The paths that one of them had before the `moves` are left out.
        """
        found: set[bytes] = set()
        former: set[bytes] = set()
        for path in self._known.ending_in(name, self._version.base):
            if version is None or entries.exists(self._catalog.reading, self._holding_id, version, path):
                found.add(path)
                former.update(old for _, old in former_paths(moves, path))
            if len(found) >= (_MAX_CANDIDATES_SHOWN + 1) * (len(moves) + 1):
                break
        return sorted(found - former)

    def describe(self, paths: list[bytes]) -> str:
        """Return the result of `ending_in` as a list for a message."""
        shown = ", ".join(
            show(path.removeprefix(as_folder(self._version.base))) for path in paths[:_MAX_CANDIDATES_SHOWN]
        )
        return shown + (" and more" if paths[_MAX_CANDIDATES_SHOWN:] else "")

    def _first_known(self, paths: list[bytes]) -> bytes | None:
        found = self._known.among(paths)
        return next((path for path in paths if path in found), None)

    @cached_property
    def _top_folder(self) -> bytes | None:
        """Return the folder that was put, or None if the holding has several at its top."""
        with self._catalog.reading() as tx:
            tops = entries.children(tx, self._holding_id, self._version.number, self._version.base, b"", 2)
        return tops[0].path if len(tops) == 1 and tops[0].kind == "directory" else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._known.close()


def path_hint(label: str) -> str:
    return f"Look up the path in the holding's list of files (`longhold ls {shlex.quote(label)}`)."


def is_ending(argument: bytes) -> bool:
    """Return whether the argument is a relative path without wildcards."""
    is_plain = not (argument.startswith(b"/") or is_dotted(argument) or has_magic(argument))
    return is_plain and len(argument) <= MAX_PATTERN_LENGTH and bool(argument.strip(b"./"))


def pattern_for_all(name: bytes) -> str:
    """Return the pattern that matches every path with this ending."""
    return f"**/{show(escape(name))}"

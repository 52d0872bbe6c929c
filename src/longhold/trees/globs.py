"""Shell patterns on paths: `*`, `?` and `[...]` stay within one name, and `**` spans any directories."""

import fnmatch
import re
from collections.abc import Callable

from longhold.catalog.finding import Clue
from longhold.errors import UsageError
from longhold.names import as_folder, as_text, split

MAX_PATTERN_LENGTH = 4096

_MAGIC = re.compile(rb"[*?\[]")
_Matcher = Callable[[str], object]


def has_magic(pattern: bytes) -> bool:
    return _MAGIC.search(pattern) is not None


class Glob:
    """An absolute pattern matches whole paths; any other matches their last names."""

    def __init__(self, pattern: bytes, with_contents: bool = False) -> None:
        """`with_contents` also matches whatever lies under a match."""
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise UsageError(f"a pattern has {len(pattern):,} bytes; the limit is {MAX_PATTERN_LENGTH:,}")
        self.is_absolute = pattern.startswith(b"/")
        names = [name for name in pattern.split(b"/") if name not in (b"", b".")]
        if not names and not self.is_absolute:
            raise UsageError("a pattern is empty")
        fixed = next((place for place, name in enumerate(names) if has_magic(name)), len(names) - 1)
        self.directory = b"/" + b"/".join(names[:fixed] if self.is_absolute else ())
        last = names[-1] if names else b"*"
        is_flat = self.is_absolute and fixed == len(names) - 1 and last != b"**"
        self.clue = Clue(as_folder(self.directory), is_flat, _MAGIC.split(last)[0], not has_magic(last))
        names = [b"**"] * (not self.is_absolute) + names + [b"**"] * with_contents
        self._parts = [None if name == b"**" else _matcher(as_text(name)) for name in names]
        self._folder: bytes | None = None
        self._in_folder: set[int] = set()

    def matches(self, path: bytes) -> bool:
        # Tracks how many parts can have matched so far, so the time is linear in the path.
        folder, name = split(path)
        if folder != self._folder:
            self._folder, self._in_folder = folder, self._past_spans({0})
            for directory in filter(None, folder.split(b"/")):
                self._in_folder = self._step(self._in_folder, as_text(directory))
        return len(self._parts) in self._step(self._in_folder, as_text(name))

    def _step(self, reached: set[int], name: str) -> set[int]:
        after = set()
        for place in reached:
            if place < len(self._parts):
                if (part := self._parts[place]) is None:
                    after.add(place)
                elif part(name):
                    after.add(place + 1)
        return self._past_spans(after)

    def _past_spans(self, reached: set[int]) -> set[int]:
        for place in list(reached):
            while place < len(self._parts) and self._parts[place] is None and place + 1 not in reached:
                place += 1
                reached.add(place)
        return reached


def _matcher(name: str) -> _Matcher:
    # A name such as "scan [1].tif" also matches itself.
    return re.compile(f"{re.escape(name)}\\Z|{fnmatch.translate(name)}").match

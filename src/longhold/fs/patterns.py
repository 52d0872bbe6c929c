"""Match paths against users' shell patterns and regular expressions.

`*`, `?` and `[...]` match within one name, and `**` matches any number of directories.
"""

import fnmatch
import re
import unicodedata
from collections.abc import Callable
from typing import Literal, NamedTuple

from longhold.errors import TooLarge, UsageError
from longhold.util.names import as_bytes, as_folder, as_text, folded, show, split, unshow


class IndexHint(NamedTuple):
    """What all matches of a pattern have in common, so that a search can use an index."""

    folder: bytes  # Every match is under this folder. It ends in a slash.
    is_flat: bool  # Every match is directly in the folder.
    name: bytes  # The last name of every match starts with this.
    is_whole_name: bool

    @property
    def narrows(self) -> bool:
        return self.is_flat or self.folder != b"/" or bool(self.name)


MAX_PATTERN_LENGTH = 4096

_MAGIC = re.compile(rb"[*?\[]")
_Matcher = Callable[[str], object]

# Which differences between names do not count: none, the Unicode normalisation form, or also letter case.
Fold = Literal["nothing", "form", "case"]
# The bytes that are the same in all names that fold to the same text.
_STABLE = {
    "nothing": re.compile(rb".*", re.DOTALL),
    "form": re.compile(rb"[\x00-\x7f]*"),
    "case": re.compile(rb"[\x00-@\[-`{-\x7f]*"),
}


def has_magic(pattern: bytes) -> bool:
    return _MAGIC.search(pattern) is not None


def literal_spellings(pattern: bytes) -> list[bytes]:
    """Return the file names that a pattern could stand for: as typed, and without a listing's escapes.

    The list is empty if the pattern has no wildcards or escapes.
    """
    spellings = [pattern] if has_magic(pattern) or b"\\" in pattern else []
    if (unescaped := unshow(pattern)) != pattern and 0 not in unescaped and unescaped.strip(b"./"):
        spellings.append(unescaped)
    return spellings


class Glob:
    """A shell pattern. An absolute pattern matches a whole path, and a relative one the end of a path."""

    def __init__(
        self, pattern: bytes, with_contents: bool = False, is_literal: bool = False, fold: Fold = "nothing"
    ) -> None:
        """`with_contents` also matches everything under a match. `is_literal` turns wildcards off."""
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise UsageError(f"a pattern has {len(pattern):,} bytes; the limit is {MAX_PATTERN_LENGTH:,}")
        self.pattern, self.fold = pattern, fold
        self.is_absolute = pattern.startswith(b"/")
        names = [as_bytes(self._text(name)) for name in pattern.split(b"/") if name not in (b"", b".")]
        if not names and not self.is_absolute:
            raise UsageError("a pattern is empty")
        wild = [not is_literal and has_magic(name) for name in names]
        starts = [_start(name, is_wild, fold) for name, is_wild in zip(names, wild, strict=True)]
        varies = [start != name for start, name in zip(starts, names, strict=True)]
        fixed = varies.index(True) if any(varies) else len(names) - 1
        self.directory = b"/" + b"/".join(names[:fixed] if self.is_absolute else ())
        last, is_whole = (names[-1], not varies[-1]) if names else (b"*", False)
        is_flat = self.is_absolute and fixed == len(names) - 1 and (is_whole or last != b"**")
        self.hint = IndexHint(as_folder(self.directory), is_flat, starts[-1] if names else b"", is_whole)
        parts = [_matcher(as_text(name), is_wild) for name, is_wild in zip(names, wild, strict=True)]
        if parts and parts[-1] is None:
            parts.append(bool)  # A final `**` needs a name to match, so `DIR/**` leaves DIR itself out.
        self._parts = [None] * (not self.is_absolute) + parts + [None] * with_contents
        self._folder: bytes | None = None
        self._in_folder: set[int] = set()

    def matches(self, path: bytes) -> bool:
        # This tracks how many parts of the pattern can have matched so far, which takes linear time.
        folder, name = split(path)
        if folder != self._folder:
            self._folder, self._in_folder = folder, self._skip_double_stars({0})
            for directory in filter(None, folder.split(b"/")):
                self._in_folder = self._step(self._in_folder, self._text(directory))
        return len(self._parts) in self._step(self._in_folder, self._text(name))

    def _text(self, name: bytes) -> str:
        if self.fold == "nothing":
            return as_text(name)
        return folded(as_text(name)) if self.fold == "case" else unicodedata.normalize("NFC", as_text(name))

    def _step(self, reached: set[int], name: str) -> set[int]:
        after = set()
        for place in reached:
            if place < len(self._parts):
                if (part := self._parts[place]) is None:
                    after.add(place)
                elif part(name):
                    after.add(place + 1)
        return self._skip_double_stars(after)

    def _skip_double_stars(self, reached: set[int]) -> set[int]:
        for place in list(reached):
            while place < len(self._parts) and self._parts[place] is None and place + 1 not in reached:
                place += 1
                reached.add(place)
        return reached


def _start(name: bytes, is_wild: bool, fold: Fold) -> bytes:
    """Return the bytes with which every name begins that matches this part of a pattern."""
    stable = _STABLE[fold].match(_MAGIC.split(name)[0] if is_wild else name)
    return stable[0] if stable else b""


def _matcher(name: str, is_wild: bool) -> _Matcher | None:
    """Return a function that matches one name, or None for `**`."""
    if not is_wild:
        return name.__eq__
    # A name also matches literally, so that "scan [1]/*.tif" finds the folder "scan [1]".
    return None if name == "**" else re.compile(f"{re.escape(name)}\\Z|{fnmatch.translate(name)}").match


class Regex:
    """A user's regular expression, which matches anywhere in a text. RE2 runs it in linear time.

    In a name that is not UTF-8, each invalid byte counts as one character.
    """

    def __init__(self, pattern: str) -> None:
        import re2  # It is slow to import, and most commands do not need it.

        if len(pattern) > MAX_PATTERN_LENGTH:
            raise TooLarge(f"a pattern has {len(pattern):,} characters; the limit is {MAX_PATTERN_LENGTH:,}")
        options = re2.Options()
        options.dot_nl, options.never_capture, options.log_errors = True, True, False
        try:
            self._search = re2.compile(_valid(as_bytes(pattern)), options).search
        except re2.error as error:
            hint = "longhold uses the RE2 syntax, which has no look-ahead and no back-references."
            raise UsageError(
                f"the regular expression '{show(pattern)}' is not valid: {show(error.args[0])}", hint
            ) from None

    def matches(self, text: bytes | str) -> bool:
        return self._search(_valid(text) if isinstance(text, bytes) else text.encode()) is not None


def _valid(text: bytes) -> bytes:
    return text if text.isascii() else text.decode(errors="replace").encode()

"""Ignore files, which have the rules of git's `.gitignore`."""

import codecs
import errno
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from longhold.errors import TooLarge, UsageError
from longhold.fs.guard import Guard
from longhold.fs.reading import OpenFile
from longhold.util.names import as_folder, show

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

FILE_NAME = b".longholdignore"
MAX_SIZE = 2**18
MAX_RULES = 5000
# The last name of a matched path says whether it is a folder. No real name has a NUL.
_MARKS, _EITHER_MARK = {True: "/\0d", False: "/\0f"}, "/\0?"


class IgnoreRules(Struct):
    rules: list[str] = []  # These apply as if they stood in an ignore file at the top of each root.
    reads_files: bool = True


def rules_in(content: bytes, name: bytes) -> list[str]:
    """Return the lines of an ignore file. Raise if they are not valid."""
    if len(content) > MAX_SIZE:
        raise TooLarge(f"{show(name)} is larger than 256 KiB, which is the limit for a list of patterns")
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell writes this.
    try:
        text = content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{show(name)} is not UTF-8 text", "Save the file with the encoding UTF-8.")
    compiled(rules := [line for line in re.split("\r\n?|\n", text) if line and line[0] != "#"], name)
    return rules


def compiled(rules: Sequence[str], name: bytes = b"the list of patterns") -> "GitIgnoreSpec":
    import re2
    from pathspec import GitIgnoreSpec  # Both are slow to import, and most puts have no rules.

    if len(rules) > MAX_RULES:
        raise TooLarge(f"{show(name)} has {len(rules):,} patterns; the limit is {MAX_RULES:,}")
    try:
        return GitIgnoreSpec.from_lines(
            map(_for_path_itself, rules), backend="re2"
        )  # RE2 matches in linear time.
    except (ValueError, re.error, re2.error) as error:
        raise UsageError(f"{show(name)} has a pattern that is not valid: {show(str(error))}") from None


def _for_path_itself(rule: str) -> str:
    """Rewrite a rule so that it must match the mark at the end of a path.

    pathspec lets a rule match everything under a folder too. With negated rules, that differs from git.
    """
    negation, pattern = "!" * rule.startswith("!"), re.sub(r"(?<!\\) +$", "", rule.removeprefix("!"))
    if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise ValueError(f"'{rule}' ends with a backslash. Folders are separated by /")
    if not (body := pattern.removesuffix("/")):
        return ""
    start, end = "" if "/" in body else "**/", "/*" if body.rpartition("/")[2] == "**" else ""
    return f"{negation}{start}{body}{end}{_MARKS[True] if pattern.endswith('/') else _EITHER_MARK}"


class IgnoreMatcher:
    """Follows a walk, which must visit each folder directly before the folders inside it."""

    def __init__(self, wanted: IgnoreRules, guard: Guard) -> None:
        self._given = compiled(wanted.rules) if wanted.rules else None
        self._reads_files = wanted.reads_files
        self._guard = guard
        self._in_force: list[tuple[bytes, GitIgnoreSpec]] = []  # By folder, the outermost first.

    def __bool__(self) -> bool:
        return bool(self._in_force)

    def begin(self, top: bytes) -> None:
        self._in_force = [(as_folder(top), self._given)] if self._given else []

    def enter(self, folder: bytes, descriptor: int) -> None:
        """Read the folder's ignore file. Raise if it has one that cannot be used."""
        while self._in_force and not folder.startswith(self._in_force[-1][0]):
            self._in_force.pop()
        if not self._reads_files:
            return
        try:
            with OpenFile(descriptor, FILE_NAME, self._guard) as file:
                content = file.read() if file.status.st_size <= MAX_SIZE else bytes(MAX_SIZE + 1)
        except OSError as error:
            if error.errno == errno.ENOENT:
                return
            why = "it is a symbolic link" if error.errno == errno.ELOOP else error.strerror or "it is no file"
            raise UsageError(f"{show(FILE_NAME)} cannot be read: {why}") from error
        if rules := rules_in(content, FILE_NAME):
            self._in_force.append((folder, compiled(rules)))

    def ignores(self, path: bytes, is_directory: bool) -> bool:
        for folder, rules in reversed(self._in_force):
            relative = path[len(folder) :].decode(errors="replace") + _MARKS[is_directory]
            if (is_ignored := rules.check_file(relative).include) is not None:
                return is_ignored
        return False

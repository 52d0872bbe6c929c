"""Users' regular expressions. RE2 runs them in linear time."""

from longhold.errors import TooLarge, UsageError
from longhold.fs.globs import MAX_PATTERN_LENGTH
from longhold.util.names import as_bytes, show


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
            hint = "Patterns have RE2's syntax, which has no look-ahead and no back-references."
            raise UsageError(f"the pattern '{show(pattern)}' is wrong: {show(error.args[0])}", hint) from None

    def matches(self, text: bytes | str) -> bool:
        return self._search(_valid(text) if isinstance(text, bytes) else text.encode()) is not None


def _valid(text: bytes) -> bytes:
    return text if text.isascii() else text.decode(errors="replace").encode()

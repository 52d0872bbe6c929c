"""Report a finding that may apply to thousands of files, without burying the other findings."""

from collections.abc import Callable

from longhold.util.units import count

_NAMED = 50


class Repeated:
    """Reports the first files one by one, and the number of the others when the block ends."""

    def __init__(self, report: Callable[[str, bytes | None, str], None], code: str, summary: str) -> None:
        """`summary` says what is true of each file, as in "not opened"."""
        self._report = report
        self._code = code
        self._summary = summary
        self._total = 0

    def __enter__(self) -> "Repeated":
        return self

    def __call__(self, path: bytes, reason: str) -> None:
        self._total += 1
        if self._total <= _NAMED:
            self._report(self._code, path, reason)

    def __exit__(self, *_: object) -> None:
        if (others := self._total - _NAMED) > 0:
            verb = "is" if others == 1 else "are"
            self._report(self._code, None, f"{count(others, 'more file')} {verb} {self._summary}")

"""Collect all findings about a package, so that its producer can correct everything at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from longhold.errors import Refused
from longhold.model import Finding
from longhold.util.names import show

_FLUSH_AT = 1000
_MAX_ARCHIVED_WARNINGS = 10_000
_MAX_VALUE_LENGTH = 300


class Findings:
    def __init__(self, save: Callable[[list[Finding]], None]) -> None:
        self.failures = 0
        self.warning_count = 0
        self.broken_requirements: dict[str, None] = {}  # In the order in which they were found.
        self._save = save
        self._pending: list[Finding] = []
        self._first = ""
        self._warnings: list[Finding] = []

    def fail(
        self,
        code: str,
        path: bytes | None,
        reason: str,
        expected: object = None,
        found: object = None,
        requirement: str | None = None,
    ) -> None:
        """Record a finding that refuses the package. `expected` and `found` may be untrusted text."""
        self.failures += 1
        self._first = self._first or (f"{show(path)}: {reason}" if path else reason)
        self.add(Finding("failed", code, path, reason, _value(expected), _value(found), requirement))

    def warn(
        self,
        code: str,
        path: bytes | None,
        reason: str,
        expected: object = None,
        found: object = None,
        requirement: str | None = None,
    ) -> None:
        """Record a flaw that does not refuse the package. Unlike a note, it is archived with the package."""
        self.add(finding := Finding("note", code, path, reason, _value(expected), _value(found), requirement))
        self.warning_count += 1
        if self.warning_count <= _MAX_ARCHIVED_WARNINGS:
            self._warnings.append(finding)
        if requirement:
            self.broken_requirements[requirement] = None

    def warnings_to_archive(self) -> list[Finding]:
        left_out = self.warning_count - len(self._warnings)
        why = f"the checks gave {left_out:,} more warnings, which are not listed here"
        return self._warnings + [Finding("note", "limit", None, why)] * bool(left_out)

    def note(self, code: str, path: bytes | None, reason: str) -> None:
        self.add(Finding("note", code, path, reason))

    def add(self, finding: Finding) -> None:
        self._pending.append(finding)
        if len(self._pending) >= _FLUSH_AT:
            self.flush()

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Record a `PackageError` from the block as a failure, so that later checks still run."""
        try:
            yield
        except PackageError as fault:
            self.fail(*fault.args)

    def flush(self) -> None:
        if self._pending:
            self._save(self._pending)
            self._pending = []

    def refuse_if_failed(self) -> None:
        self.flush()
        if self.failures:
            several = f" because of {self.failures:,} problems. The first problem" * (self.failures > 1)
            raise Refused(f"the package was refused{several}: {self._first}")


class PackageError(Exception):
    """A container or file cannot be read any further. Takes the arguments of `Findings.fail`."""

    def __init__(
        self,
        code: str,
        path: bytes | None,
        reason: str,
        expected: object = None,
        found: object = None,
        requirement: str | None = None,
    ) -> None:
        super().__init__(code, path, reason, expected, found, requirement)


def quoted(text: str | bytes) -> str:
    """Return text from a package, escaped and shortened to fit in one line of a message."""
    return f"'{_value(text)}'"


def _value(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str | bytes) else str(value)
    return show(text[:_MAX_VALUE_LENGTH]) + ("..." if len(text) > _MAX_VALUE_LENGTH else "")

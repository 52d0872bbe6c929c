"""Collect all that is wrong with a package, so that its producer can mend it in one go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from longhold.errors import Refused
from longhold.model import Finding
from longhold.util.names import count, show

_FLUSH_AT = 1000
_MAX_VALUE_LENGTH = 300


class Findings:
    def __init__(self, save: Callable[[list[Finding]], None]) -> None:
        self.failures = 0
        self._save = save
        self._pending: list[Finding] = []
        self._first = ""

    def fail(
        self, code: str, path: bytes | None, reason: str, expected: object = None, found: object = None
    ) -> None:
        """Refuses the package. `expected` and `found` may be the package's own text."""
        self.failures += 1
        self._first = self._first or (f"{show(path)}: {reason}" if path else reason)
        self.add(Finding("failed", code, path, reason, _value(expected), _value(found)))

    def note(self, code: str, path: bytes | None, reason: str) -> None:
        self.add(Finding("note", code, path, reason))

    def add(self, finding: Finding) -> None:
        self._pending.append(finding)
        if len(self._pending) >= _FLUSH_AT:
            self.flush()

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """A fault ends the block, and the checks go on after it."""
        try:
            yield
        except Fault as fault:
            self.fail(*fault.args)

    def flush(self) -> None:
        if self._pending:
            self._save(self._pending)
            self._pending = []

    def refuse_if_failed(self) -> None:
        self.flush()
        if self.failures:
            more = f" (and {count(self.failures - 1, 'more fault')})" if self.failures > 1 else ""
            raise Refused(f"the package was refused: {self._first}{more}")


class Fault(Exception):
    """A finding after which a container or file cannot be read on. Takes the arguments of `Findings.fail`."""

    def __init__(
        self, code: str, path: bytes | None, reason: str, expected: object = None, found: object = None
    ) -> None:
        super().__init__(code, path, reason, expected, found)


def quoted(text: str | bytes) -> str:
    """A package's own text, fit for one line of a message."""
    return f"'{_value(text)}'"


def _value(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str | bytes) else str(value)
    return show(text[:_MAX_VALUE_LENGTH]) + ("..." if len(text) > _MAX_VALUE_LENGTH else "")

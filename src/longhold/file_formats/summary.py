"""Count what was examined, and say it in preservation events."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from longhold.file_formats.findings import Problem
from longhold.file_formats.identification import Identification
from longhold.model import Event
from longhold.util.clock import now
from longhold.util.units import count

_WORDS = {
    "empty-file": "empty",
    "extension-mismatch": "with an extension that does not fit the content",
    "damaged-file": "damaged",
    "invalid-file": "not valid",
    "format-not-checked": "not checked",
}
_DOUBTS = {"mismatch", "weak", "unidentified", "identifier-crash"}


class Summary:
    def __init__(self) -> None:
        self._files = self._identified = self._without_signature = 0
        self._identifier = "siegfried"
        self._has_doubts = False
        self._flaws: Counter[str] = Counter()  # What was found without opening a file, by finding code.
        self._tools: set[str] = set()
        # By the validator's name, or None for longhold's own checks. The key None counts the sound files.
        self._results: dict[str | None, Counter[str | None]] = defaultdict(Counter)
        self._versions: dict[str, str] = {}

    def add_file(self, identifier: str, match: Identification, problem: Problem | None) -> None:
        self._identifier = identifier
        self._files += 1
        self._identified += match.puid is not None
        self._without_signature += match.puid is not None and not match.is_by_signature
        if problem:
            self._has_doubts |= problem.cause in _DOUBTS
            if problem.cause in ("empty", "mismatch"):
                self._flaws[problem.code] += 1

    def add_opened(self, tools: Iterable[str], problem: Problem | None) -> None:
        self._tools.update(tools)
        self._results[None][problem.code if problem else None] += 1

    def add_validated(self, name: str, version: str, problem: Problem | None) -> None:
        self._versions[name] = version
        self._results[name][problem.code if problem else None] += 1

    def events(self) -> list[Event]:
        """Return an event for the identification, one for longhold's checks, and one for each validator."""
        events = [self._identification()]
        opened = self._results.get(None, Counter())
        if opened or self._flaws:
            tools = ", ".join(sorted(self._tools))
            detail = f"tried to open {opened.total():,} of {count(self._files, 'file')}"
            detail += f" with {tools}" if tools else ""
            detail = (
                detail if opened else f"compared the sizes and extensions of {count(self._files, 'file')}"
            )
            events.append(_validation(detail, "opened", opened + self._flaws))
        for name, version in sorted(self._versions.items()):
            results = self._results[name]
            detail = f"gave {count(results.total(), 'file')} to the validator '{name}' ({version})"
            events.append(_validation(detail, "valid", results))
        return events

    def _identification(self) -> Event:
        detail = f"identified the format of {self._identified:,} of {count(self._files, 'file')}"
        detail += f" with {self._identifier}"
        if self._without_signature:
            detail += f"; {self._without_signature:,} only by extension or as plain text"
        if mismatched := self._flaws["extension-mismatch"]:
            detail += f"; {mismatched:,} {_WORDS['extension-mismatch']}"
        return Event("format identification", now(), "warning" if self._has_doubts else "success", detail)


def _validation(detail: str, sound: str, results: Counter[str | None]) -> Event:
    counts = [f"{results[None]:,} {sound}"] if results[None] else []
    counts += (f"{results[code]:,} {words}" for code, words in _WORDS.items() if results[code])
    codes = set(results)
    outcome = (
        "success" if codes == {None} else "not checked" if codes == {"format-not-checked"} else "warning"
    )
    return Event("validation", now(), outcome, f"{detail}: {', '.join(counts)}")

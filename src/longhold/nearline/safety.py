"""Whether each copy that the policy asks for could give entries back."""

from collections.abc import Callable

from longhold.errors import Offline, StoreUnavailable
from longhold.integrity.copy_checker import CopyChecker
from longhold.model import Entry, Version
from longhold.nearline.archived import unfinished
from longhold.packio.content import ContentRef, content_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository


class SafetyCheck:
    def __init__(
        self, repo: Repository, newest: Version, read_back: bool, advance: Callable[[int], None]
    ) -> None:
        self._repo = repo
        self._newest = newest
        self._read_back = read_back
        self._advance = advance
        self._checker = CopyChecker(repo, indexes=read_back)

    def __call__(self, entries: list[Entry]) -> dict[bytes, str]:
        unsafe = {entry.path: why for entry in entries if (why := self._doubt(entry))}
        files = [entry for entry in entries if entry.has_content and entry.path not in unsafe]
        lost = self._lost(files) if self._read_back else {}
        return unsafe | {file.path: why for file in files if lost and (why := lost.get(content_of(file)))}

    def _doubt(self, entry: Entry) -> str | None:
        if why := unfinished(self._newest, entry):
            return why
        having = self._checker.stores_holding(entry)
        for store in self._repo.policy.copies:
            if store in self._checker.stores_down:
                return f"the store '{store}' is down"
            if store not in having:
                advice = (
                    "a server makes it by itself, and so does `longhold migrate`"
                    if having
                    else "put it again"
                )
                return f"the store '{store}' has no good copy; {advice}"
            if not self._checker.has_records(store, entry):
                return (
                    f"the store '{store}' lacks some of the holding's records; `longhold migrate` stores "
                    "new ones, and `longhold verify --repair` replaces damaged ones"
                )
            if self._repo.stores[store].has_tape and not self._checker.is_on_tape(store, entry):
                return f"the store '{store}' has not brought it to tape yet"
        return self._checker.shared_file(entry)

    def _lost(self, files: list[Entry]) -> dict[ContentRef, str]:
        """Read the files from each copy, since the user may be about to remove the originals."""
        lost: dict[ContentRef, str] = {}
        reader, advice = (
            PackReader(self._repo),
            "`longhold verify --repair` repairs it, or says what else to do",
        )
        for store in self._repo.policy.copies:
            for ref, error in reader.check_files(files, self._repo.stores[store], self._advance).items():
                if not isinstance(error, Offline):  # An offline copy has been checked without a recall.
                    lost[ref] = str(error) if isinstance(error, StoreUnavailable) else f"{error}; {advice}"
        return lost

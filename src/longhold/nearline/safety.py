"""Whether each copy that the policy asks for could give entries back."""

from collections import defaultdict
from collections.abc import Callable

from longhold.errors import Offline, StoreUnavailable
from longhold.integrity.copy_checker import CopyChecker
from longhold.model import Entry, Version
from longhold.nearline.archived import unfinished
from longhold.packio.checking import drain
from longhold.packio.reader import read_from_copy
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
        return unsafe | {file.path: lost[file.location] for file in files if file.location in lost}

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

    def _lost(self, wanted: list[Entry]) -> dict[tuple[int, int], str]:
        """Read each copy, since this may be the last chance to find it rotten."""
        by_pack: dict[int, dict[int, Entry]] = defaultdict(dict)
        for file in wanted:
            by_pack[file.location[0]][file.offset] = file
        lost: dict[tuple[int, int], str] = {}
        for number, by_offset in by_pack.items():
            files, stored = [by_offset[offset] for offset in sorted(by_offset)], self._repo.locate(number)[0]
            assert stored
            for store in self._repo.policy.copies:
                try:
                    failed, why = read_from_copy(
                        self._repo, number, stored.pack, store, files, lambda _, c: drain(c, self._advance)
                    )
                except StoreUnavailable as error:
                    # What is offline has been looked at, and is not recalled for this.
                    failed, why = [] if isinstance(error.__cause__, Offline) else files, str(error)
                else:
                    why += "; `longhold verify --repair` repairs it, or says what else to do"
                lost |= {file.location: why for file in failed}
        return lost

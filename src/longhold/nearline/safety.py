"""Count the verified copies of entries, and say whether they are enough to delete the originals."""

from collections.abc import Callable
from functools import lru_cache

from longhold.catalog import tiers
from longhold.errors import Offline, StoreUnavailable
from longhold.integrity.copy_checker import CopyChecker
from longhold.model import Entry, Version
from longhold.model.nlds import ONLY_IN_NLDS
from longhold.nearline.archived import CopyCount, SafetyReport, unfinished
from longhold.packio.content import content_of, pack_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository, removable
from longhold.util.units import count

_REPAIR = "Run a repair, which fixes the copy or says what else to do (`longhold verify --repair`)"

_Faults = dict[str, str]  # For each store whose copy of an entry does not count, the reason.


class SafetyCheck:
    """A copy counts if the entry could be restored from that store alone.

    A removable store that is away cannot be asked. Its copy counts if it was verified, unless the store has
    been away for too long. At least one copy must be within reach.
    """

    def __init__(
        self,
        repo: Repository,
        newest: Version,
        read_back: bool,
        advance: Callable[[int], None],
        counts_away: bool,
    ) -> None:
        self._counts_away = counts_away
        self._repo = repo
        self._newest = newest
        self._read_back = read_back
        self._advance = advance
        self._stores = repo.policy.copies
        self._required = repo.required
        self._away = set(self._stores).difference(repo.connected(self._stores))
        self._overdue = {name for name in self._away if removable.is_overdue(repo, name)}
        self._checker = CopyChecker(repo, indexes=read_back)
        self._copies = lru_cache(10_000)(lambda number: repo.locate(number)[1])
        self._was_verified = lru_cache(10_000)(self._was_verified_in)

    def __call__(self, entries: list[Entry]) -> SafetyReport:
        faults = {entry.path: self._faults_of(entry) for entry in entries}
        if self._read_back:
            self._read([entry for entry in entries if entry.has_content], faults)
        report = SafetyReport()
        for entry in entries:
            why = unfinished(self._newest, entry) or self._shortage(faults[entry.path])
            if entry.is_in_nlds:
                why = ONLY_IN_NLDS
            if why := why or self._checker.shared_file(entry):
                report.unsafe[entry.path] = why
        for behind in map(set, {tuple(found) for found in faults.values()}):
            report.copies.add(CopyCount(len(self._stores) - len(behind), behind, self._away - behind))
        return report

    def _shortage(self, faults: _Faults) -> str | None:
        if not (faults or self._away):
            return None
        good = [name for name in self._stores if name not in faults]
        if not (wanted := self._repo.policy.min_copies):
            if why := next((faults[name] for name in self._required if name in faults), None):
                return why
        elif len(good) < wanted:
            have = count(len(good), "verified copy", "verified copies")
            return f"the path has {have}, but policy.min_copies is {wanted}: {next(iter(faults.values()))}"
        if self._away.issuperset(good):
            reasons = (why for name, why in faults.items() if name not in self._away)
            return next(reasons, "no store that has a copy is connected. Connect one, and compare again")
        return None

    def _faults_of(self, entry: Entry) -> _Faults:
        having = self._checker.stores_holding(entry)
        return {name: why for name in self._stores if (why := self._fault_in(name, entry, having))}

    def _fault_in(self, store: str, entry: Entry, having: list[str]) -> str | None:
        if store in self._away:
            return self._fault_while_away(store, entry, having)
        if store in self._checker.stores_down:
            return f"the store '{store}' cannot be reached, so its copy could not be checked"
        if store not in having and self._has_failed_in(store, entry):
            return f"the copy in the store '{store}' is damaged. {_REPAIR}"
        if store not in having:
            advice = (
                "A running server makes the copy by itself, so compare again later. Without a server, "
                "make the copy now (`longhold migrate`)"
                if having
                else "No other store has one either, so archive the file again"
            )
            return f"the store '{store}' has no good copy yet. {advice}"
        if not self._checker.has_records(store, entry):
            return (
                f"the store '{store}' lacks some of the change records that describe this holding. "
                "Copy the new ones (`longhold migrate`), and repair any damaged ones "
                "(`longhold verify --repair`)"
            )
        if self._repo.stores[store].has_tape and not self._checker.is_on_tape(store, entry):
            return f"the store '{store}' has not written its copy to tape yet"
        return None

    def _fault_while_away(self, store: str, entry: Entry, having: list[str]) -> str | None:
        was_verified = all(self._was_verified(store, number) for number in (entry.pack, pack_of(entry)))
        if not (store in having and was_verified and self._checker.has_records(store, entry)):
            return (
                f"the removable store '{store}' has no verified copy yet. Connect it, and make the copy "
                "(`longhold migrate`)"
            )
        if not self._counts_away:
            return f"the removable store '{store}' is not connected, so its copy cannot be read back"
        if store in self._overdue:
            return f"the removable store '{store}' has been away for too long to rely on its copy. Connect it"
        return None

    def _was_verified_in(self, store: str, number: int) -> bool:
        with self._repo.catalog.reading() as tx:
            return store in tiers.verified_in(tx, number)

    def _has_failed_in(self, store: str, entry: Entry) -> bool:
        ref = content_of(entry)
        copies = self._copies(ref.pack) if entry.has_content else ()
        return any(copy.store == store and ref.is_damaged_in(copy) for copy in copies)

    def _read(self, files: list[Entry], faults: dict[bytes, _Faults]) -> None:
        """Read the files from each copy, since the user may be about to remove the originals."""
        reader = PackReader(self._repo)
        for store in (store for store in self._stores if store not in self._away):
            wanted = [file for file in files if store not in faults[file.path]]
            errors = reader.check_files(wanted, self._repo.stores[store], self._advance)
            for file in wanted if errors else ():
                # An offline copy has been checked without a recall.
                if (error := errors.get(content_of(file))) and not isinstance(error, Offline):
                    advice = "" if isinstance(error, StoreUnavailable) else f". {_REPAIR}"
                    faults[file.path][store] = str(error).rstrip(".") + advice

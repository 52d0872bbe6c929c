"""Find out which stores can be relied on to give an entry back."""

from functools import lru_cache

from longhold.catalog import journal
from longhold.catalog.events import DELETION, UNDELETE
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, StoreUnavailable
from longhold.journal.check_events import events_of
from longhold.journal.records import holds_records
from longhold.model import Entry
from longhold.packio import availability, copy_states
from longhold.packio.checking import Advance, check_without_reading, verify_copy
from longhold.packio.content import content_of, pack_of
from longhold.packio.indexes import read_index
from longhold.packio.store_alias_check import shared_file
from longhold.repository import Repository


class CopyChecker:
    """Asks the stores about each pack once, because the catalog alone would not notice a lost pack."""

    def __init__(self, repo: Repository, read_back: Advance | None = None, indexes: bool = False) -> None:
        """By default, only sizes and server checksums are compared.

        With `read_back`, each pack is read in full. With `indexes`, its index is read.
        """
        self.stores_down: set[str] = set()
        self._repo = repo
        self._read_back = read_back
        self._indexes = indexes
        self._copies = lru_cache(maxsize=10_000)(self._checked_copies)
        self._whole = lru_cache(maxsize=10_000)(self._has_whole_copy)
        self._recorded = lru_cache(maxsize=10_000)(self._has_pack_records)
        self._deletions = lru_cache(maxsize=10_000)(self._has_deletion_records)
        self._shared = lru_cache(maxsize=10_000)(self._shared_file)
        self._taped = lru_cache(maxsize=10_000)(self._is_on_tape)

    def stores_holding(self, entry: Entry) -> list[str]:
        listing = self._copies(entry.pack)
        if not entry.has_content:
            return [copy.store for copy in listing if copy.has_index]
        if entry.is_in_nlds:
            return []
        ref = content_of(entry)
        if not entry.content_pack:
            return [copy.store for copy in listing if ref.is_sound_in(copy)]
        content = {copy.store for copy in self._copies(ref.pack) if ref.is_sound_in(copy)}
        return [copy.store for copy in listing if copy.has_index and copy.store in content]

    def can_restore(self, entry: Entry) -> bool:
        """Return whether some store alone could give the entry back."""
        if not (entry.content_pack or entry.is_in_nlds) and self._whole(entry.pack):
            return True
        return any(
            store in self.stores_down or self.has_records(store, entry)
            for store in self.stores_holding(entry)
        )

    def _has_whole_copy(self, number: int) -> bool:
        """Answer `can_restore` for all the entries of a pack at once, which is the usual case."""
        return any(
            copy.has_index
            and not copy.damaged_offsets
            and (copy.store in self.stores_down or self._recorded(copy.store, number))
            for copy in self._copies(number)
        )

    def has_records(self, store: str, entry: Entry) -> bool:
        return self._recorded(store, entry.pack) and self._recorded(store, pack_of(entry))

    def is_on_tape(self, store: str, entry: Entry) -> bool:
        return self._taped(store, entry.pack) and self._taped(store, pack_of(entry))

    def shared_file(self, entry: Entry) -> str | None:
        """Return a message if two stores share one file for the entry, so that it has only one copy."""
        return self._shared(entry.pack) or self._shared(pack_of(entry))

    def _shared_file(self, number: int) -> str | None:
        stored = self._repo.locate(number)[0]
        return shared_file(self._repo, stored, self._repo.order) if stored else None

    def _is_on_tape(self, store: str, number: int) -> bool:
        stored = self._repo.locate(number)[0]
        return bool(stored and availability.is_on_tape(self._repo.stores[store], stored.pack))

    def _has_pack_records(self, store: str, number: int) -> bool:
        """Return whether the store has the records that a rebuild needs to find the pack again."""
        stored = self._repo.locate(number)[0]
        return bool(
            stored and self._has_stored_records(store, [number]) and self._deletions(store, stored.holding_id)
        )

    def _has_deletion_records(self, store: str, holding_id: int) -> bool:
        """Check the deletions and undeletes.

        A rebuild from a store that lacks an undelete loses the holding.
        """
        events = events_of(self._repo.catalog, holding_id)
        return self._has_stored_records(
            store, [found.place[0] for found in events if found.event.type in (DELETION, UNDELETE)]
        )

    def _has_stored_records(self, name: str, numbers: list[int]) -> bool:
        if name in self._repo.online and not self._repo.stores[name].is_away():
            return holds_records(self._repo, self._repo.stores[name], numbers)
        with self._repo.catalog.reading() as tx:
            return max(numbers, default=0) <= (journal.stored_up_to(tx, name) or 0)

    def _checked_copies(self, number: int) -> list[Copy]:
        stored, copies = self._repo.locate(number)
        return [self._confirm(stored, copy) for copy in copies] if stored else []

    def _confirm(self, stored: StoredPack, copy: Copy) -> Copy:
        store = self._repo.stores[copy.store]
        if copy.store in self.stores_down:
            return copy
        try:
            if self._read_back:
                return verify_copy(self._repo, stored, store, self._read_back)
            if (state := check_without_reading(self._repo, stored, store)) != "good":
                return copy._replace(state=state)
            if self._indexes and not store.has_tape:
                read_index([store], stored.pack, heal=False)
            return copy
        except Damaged:
            with self._repo.catalog.writing() as tx:
                copy_states.note_broken(tx, stored.number, copy.store)
            return copy._replace(state="broken")
        except StoreUnavailable:
            if self._read_back:
                raise
            self.stores_down.add(copy.store)
            return copy

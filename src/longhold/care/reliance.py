"""Which stores can be relied on to give an entry back."""

from functools import lru_cache

from longhold.care.inspection import Advance, look_at_copy, verify_copy
from longhold.care.reading import read_index
from longhold.care.vault import Vault
from longhold.catalog import journal, packs
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, ObjectMissing, StoreUnavailable
from longhold.model import CopyState, Entry
from longhold.pack.layout import pack_key, record_key


class Reliance:
    """Asks the stores about each pack once, as the catalog alone would not notice a lost one."""

    def __init__(self, vault: Vault, read_back: Advance | None = None, indexes: bool = False) -> None:
        """With `read_back`, each pack is read in full and not only looked at; with `indexes`, its index."""
        self.stores_down: set[str] = set()
        self._vault = vault
        self._read_back = read_back
        self._indexes = indexes
        self._copies = lru_cache(maxsize=10_000)(self._look)
        self._recorded = lru_cache(maxsize=10_000)(self._has_record)
        self._taped = lru_cache(maxsize=10_000)(self._is_on_tape)

    def stores_holding(self, entry: Entry) -> list[str]:
        listing = self._copies(entry.pack)
        if not entry.has_content:
            return [copy.store for copy in listing if copy.has_index]
        if not entry.content_pack:
            return [copy.store for copy in listing if copy.holds(entry.offset)]
        content = {copy.store for copy in self._copies(entry.content_pack) if copy.holds(entry.offset)}
        return [copy.store for copy in listing if copy.has_index and copy.store in content]

    def can_lean_on(self, entry: Entry) -> bool:
        """Whether some store alone could give the entry back."""
        return any(
            store in self.stores_down or self.has_records(store, entry)
            for store in self.stores_holding(entry)
        )

    def has_records(self, store: str, entry: Entry) -> bool:
        return self._recorded(store, entry.pack) and self._recorded(store, entry.location[0])

    def is_on_tape(self, store: str, entry: Entry) -> bool:
        return self._taped(store, entry.pack) and self._taped(store, entry.location[0])

    def _is_on_tape(self, store: str, number: int) -> bool:
        stored = self._vault.locate(number)[0]
        return bool(stored and self._vault.stores[store].is_on_tape(pack_key(stored.pack.id)))

    def _has_record(self, store: str, number: int) -> bool:
        """Without its record, a pack is not found again when the catalog is lost."""
        with self._vault.catalog.reading() as tx:
            if self._vault.stores[store].has_tape:
                return number <= (journal.stored_up_to(tx, store) or 0)
            body = journal.bodies(tx, [number])[number]
        try:
            return self._vault.stores[store].read_all(record_key(number)) == body
        except ObjectMissing:
            return False

    def _look(self, number: int) -> list[Copy]:
        stored, copies = self._vault.locate(number)
        return [self._confirm(stored, copy) for copy in copies] if stored else []

    def _confirm(self, stored: StoredPack, copy: Copy) -> Copy:
        store = self._vault.stores[copy.store]
        if copy.store in self.stores_down:
            return copy
        state: CopyState
        try:
            if self._read_back:
                return verify_copy(self._vault, stored, store, self._read_back)
            if (state := look_at_copy(self._vault, stored, store)) != "good":
                return copy._replace(state=state)
            if self._indexes and not store.has_tape:
                read_index([store], stored.pack)
            return copy
        except Damaged:
            state = "broken"
        except StoreUnavailable:
            if self._read_back:
                raise
            self.stores_down.add(copy.store)
            return copy
        with self._vault.catalog.writing() as tx:
            packs.add_damage(tx, stored.number, copy.store, state)
        return copy._replace(state=state)

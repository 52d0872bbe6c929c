"""A wrapper for a tape store that gives each pack under its usual key, even if it lies in a bundle."""

from collections.abc import Iterator

from longhold.catalog import Catalog, tape
from longhold.errors import StoreError
from longhold.format.bundle import bundle_key
from longhold.format.layout import pack_id_of
from longhold.stores.base import Store, StoredObject
from longhold.stores.wrapper import StoreWrapper


class BundledStore(StoreWrapper):
    def __init__(self, inner: Store, catalog: Catalog) -> None:
        super().__init__(inner)
        self._catalog = catalog

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if not (found := self.find(key)):
            return self.inner.read(key, offset, size)
        slot, bundle = found
        left = max(slot.size - offset, 0)
        return self.inner.read(
            bundle.object_key, slot.position + offset, left if size is None else min(size, left)
        )

    def stat(self, key: str) -> StoredObject:
        if not (found := self.find(key)):
            return self.inner.stat(key)
        slot, bundle = found
        size = self.inner.stat(bundle.object_key).size
        return StoredObject(key, min(max(size - slot.position, 0), slot.size))

    def is_ready(self, key: str) -> bool:
        return self.inner.is_ready(self._object(key))

    def is_on_tape(self, key: str) -> bool:
        return self.inner.is_on_tape(self._object(key))

    def has_checksum(self, key: str, adler32: int) -> bool | None:
        if found := self.find(key):
            key, adler32 = found[1].object_key, found[1].adler32
        return self.inner.has_checksum(key, adler32)

    def _object(self, key: str) -> str:
        found = self.find(key)
        return found[1].object_key if found else key

    def find(self, key: str) -> tuple[tape.Slot, tape.TapeObject] | None:
        """Return the place of the pack with this key and its bundle, or None if it is in no bundle."""
        if not (pack_id := pack_id_of(key)):
            return None
        with self._catalog.reading() as tx:
            if not (slot := tape.slot_of(tx, self.name, pack_id)):
                return None
            if not (bundle := tape.get(tx, self.name, bundle_key(slot.bundle))):
                raise StoreError(
                    f"the catalog has no entry for the tar file {bundle_key(slot.bundle)} in the store "
                    f"'{self.name}'",
                    "Rebuild the catalog (`longhold rebuild`).",
                )
        return slot, bundle

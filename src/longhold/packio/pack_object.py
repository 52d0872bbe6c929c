"""The object that holds one pack in one store.

Every read and write of a pack goes through this class. Its callers use the offsets and the bytes of the plain
pack, so this is the place for anything that changes how a pack is stored.
"""

from collections.abc import Iterable, Iterator

from longhold.errors import ObjectMissing
from longhold.format.pack_key import pack_key
from longhold.model import Pack
from longhold.stores.base import Store


class PackObject:
    def __init__(self, store: Store, pack_id: str) -> None:
        self.store = store
        self.pack_id = pack_id
        self.key = pack_key(pack_id)

    def read(self, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        """Yield a range of the pack, unchecked. There are fewer bytes only if the object ends early."""
        return self.store.read(self.key, offset, size)

    def read_all(self, offset: int, size: int) -> bytes:
        return self.store.read_all(self.key, offset, size)

    def write(self, chunks: Iterable[bytes], max_size: int) -> None:
        self.store.write(self.key, chunks, max_size)

    def replace(self, chunks: Iterable[bytes], max_size: int) -> None:
        """Write the pack over an old object, which stays until `chunks` has ended without an error."""
        self.store.replace(self.key, chunks, max_size)

    def delete(self) -> None:
        self.store.delete(self.key)

    def exists(self) -> bool:
        try:
            self.store.stat(self.key)
        except ObjectMissing:
            return False
        return True

    def has_size_of(self, pack: Pack) -> bool:
        return self.store.stat(self.key).size == pack.size

    def has_checksum_of(self, pack: Pack) -> bool | None:
        """Compare the ADLER32 that the server keeps. Return None if it cannot tell that without a read."""
        return self.store.has_checksum(self.key, pack.adler32)

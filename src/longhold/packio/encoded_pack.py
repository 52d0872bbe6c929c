"""A pack in a store that compresses or encrypts. On tape, the whole bundle is encoded as one object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from longhold.encoding.stored import EncodedObject
from longhold.errors import Offline
from longhold.format.tar import BLOCK
from longhold.model import Pack
from longhold.packio.pack_object import Advance, CheckedPack, PackObject
from longhold.parity import stored
from longhold.stores.base import Store


class EncodedPack(PackObject):
    def __init__(self, store: Store, pack_id: str) -> None:
        super().__init__(store, pack_id)
        self._loose = EncodedObject(store, self.key, is_pack=True)
        self._objects = {self.key: self._loose}  # Each keeps its header and seek table.

    def read(self, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if not (found := self._slot()):
            return self._loose.read(offset, size)
        slot, bundle = found
        left = max(slot.size - offset, 0)
        return self._object(bundle.object_key).read(
            slot.position + offset, left if size is None else min(size, left)
        )

    def write(
        self, chunks: Iterable[bytes], max_size: int, expected_size: int, confirm: Callable[[], None]
    ) -> None:
        self._loose.write(chunks, max_size, expected_size, confirm=confirm)

    def write_copy(self, pack: Pack, chunks: Iterable[bytes], overwrite: bool) -> None:
        original = pack.size, pack.adler32
        self._loose.write(
            chunks, pack.size, pack.size, overwrite, is_original=lambda *found: found == original
        )

    def add_parity(self, pack: Pack, chunks: Iterable[bytes], advance: Advance) -> None:
        self._loose.add_parity(chunks, advance)

    def has_size_of(self, pack: Pack) -> bool:
        if bundle := self._bundle()[1]:
            return self.store.stat(bundle.object_key).size == bundle.size
        with suppress(Offline):
            return self._loose.ends_at(pack.size)
        return True  # The plain size of an offline object is unknown, but the object exists.

    def has_checksum_of(self, pack: Pack) -> bool | None:
        return super().has_checksum_of(pack) if self.is_bundled() else None

    def has_parity(self) -> bool:
        return stored.has_parity(self.store, self._place()[0])

    def parity_state(self, pack: Pack, advance: Advance) -> stored.ParityState:
        key, position = self._place()
        if position > 3 * BLOCK:
            return "good" if self.has_parity() else "missing"
        return self._object(key).parity_state(advance)

    def checked(
        self, pack: Pack, others: Sequence[PackObject] = (), advance: Advance = lambda _: None
    ) -> CheckedPack | None:
        """Other copies have other stored bytes, so their blocks cannot help to heal this one."""
        key, position = self._place()
        healed = self._object(key).healed(advance)
        return CheckedPack(healed.healer, position, healed.read) if healed else None

    def _place(self) -> tuple[str, int]:
        """Return the key of the object that holds the pack, and the pack's offset in its plain bytes."""
        position, bundle = self._bundle()
        return bundle.object_key if bundle else self.key, position

    def _object(self, key: str) -> EncodedObject:
        return self._objects.setdefault(key, EncodedObject(self.store, key))

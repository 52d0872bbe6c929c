"""The object that holds one pack in one store, and its parity.

Every read and write of a pack goes through this module. Its callers use the offsets and the bytes of the
plain pack. `encoded_pack` has what differs in a store that compresses or encrypts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from longhold.catalog.tape import Slot, TapeObject
from longhold.errors import ObjectMissing, StoreUnavailable
from longhold.format.pack_key import pack_key
from longhold.format.tar import BLOCK
from longhold.model import Pack
from longhold.parity import embedded, stored
from longhold.parity.healer import Healer
from longhold.parity.parity_file import ParityFile
from longhold.parity.sectors import SectorReader
from longhold.parity.stored import ParityState
from longhold.repository.bundled_store import BundledStore
from longhold.stores.base import Store

Advance = Callable[[int], None]
_HealingRead = Callable[[int, int, bool], Iterator[bytes]]  # Takes the arguments of `Healer.read`.


def pack_object(store: Store, pack_id: str) -> "PackObject":
    if not store.encoding:
        return PackObject(store, pack_id)
    from longhold.packio.encoded_pack import EncodedPack  # It is slow to load, and few stores need it.

    return EncodedPack(store, pack_id)


class PackObject:
    """A pack that is stored as it is. Get one from `pack_object`."""

    def __init__(self, store: Store, pack_id: str) -> None:
        self.store = store
        self.pack_id = pack_id
        self.key = pack_key(pack_id)

    def read(self, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        """Yield a range of the pack, unchecked. There are fewer bytes only if the object ends early."""
        return self.store.read(self.key, offset, size)

    def read_all(self, offset: int, size: int) -> bytes:
        return b"".join(self.read(offset, size))

    def write(
        self, chunks: Iterable[bytes], max_size: int, expected_size: int, confirm: Callable[[], None]
    ) -> None:
        """Write a new pack and, unless `confirm` raises then, its parity.

        If the pack is far from the expected size, it is read back once.
        """

        def write(tapped: Iterable[bytes]) -> None:
            self.store.write(self.key, tapped, max_size)
            confirm()

        stored.write_protected(self.store, self.key, chunks, expected_size, write)

    def write_copy(self, pack: Pack, chunks: Iterable[bytes], overwrite: bool) -> None:
        """Write a copy of a pack. An old object stays until `chunks` has ended without an error.

        A copy that is not whole gets no new parity, because the checksums must describe the true content.
        """
        write = partial(self.store.replace if overwrite else self.store.write, self.key, max_size=pack.size)
        stored.write_protected(
            self.store, self.key, chunks, pack.size, write, lambda *found: found == (pack.size, pack.adler32)
        )

    def add_parity(self, pack: Pack, chunks: Iterable[bytes], advance: Advance) -> None:
        stored.add_parity(self.store, self.key, chunks, pack.size, pack.adler32)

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

    def is_bundled(self) -> bool:
        return bool(self._bundle()[1])

    def has_parity(self) -> bool:
        """Return whether the copy has parity, without reading it."""
        bundle = self._bundle()[1]
        return bool(bundle.parity_offset) if bundle else stored.has_parity(self.store, self.key)

    def parity_state(self, pack: Pack, advance: Advance) -> ParityState:
        """Read the copy's parity. A bundle's parity is read only for the first pack in the bundle."""
        position, bundle = self._bundle()
        if not bundle:
            return stored.parity_state(self.store, self.key, pack.size, pack.adler32, advance)
        if not bundle.parity_offset:
            return "missing"
        if position > 3 * BLOCK:
            return "good"
        key, parity = bundle.object_key, self._parity_in(bundle)
        read = partial(self.store.read, key)
        return (
            "good"
            if parity and embedded.is_intact(read, key, self.store.stat(key).size, parity)
            else "damaged"
        )

    def checked(
        self, pack: Pack, others: Sequence["PackObject"] = (), advance: Advance = lambda _: None
    ) -> "CheckedPack | None":
        """Return a reader that checks and heals each block, or None if the copy has no usable parity."""
        position, bundle = self._bundle()
        parity = self._parity_in(bundle) if bundle else stored.find_parity(self.store, self.key)
        if not parity or not (bundle or parity.describes(pack.size, pack.adler32)):
            return None
        read = partial(self.store.read, bundle.object_key if bundle else self.key)
        substitutes = [partial(other._substitute, position, pack.size) for other in others]
        return CheckedPack(Healer(read, parity, substitutes, advance), position)

    def _bundle(self) -> tuple[int, TapeObject | None]:
        """Return the pack's offset in its bundle and that bundle, if the pack is in one."""
        found = self._slot()
        return (found[0].position, found[1]) if found else (0, None)

    def _slot(self) -> tuple[Slot, TapeObject] | None:
        return self.store.find(self.key) if isinstance(self.store, BundledStore) else None

    def _parity_in(self, bundle: TapeObject) -> ParityFile | None:
        if not bundle.parity_offset:
            return None
        read = partial(self.store.read, bundle.object_key)
        return ParityFile.find(read, bundle.object_key, lambda: bundle.size, bundle.parity_offset)

    def _substitute(self, position: int, pack_size: int, offset: int, content: bytes) -> bytes:
        """Put this copy's bytes into a range of another object, in which the pack begins at `position`."""
        start, end = max(offset, position), min(offset + len(content), position + pack_size)
        if start < end:
            with suppress(ObjectMissing, StoreUnavailable):
                own = SectorReader(self.read).read_all(start - position, end - start)
                return content[: start - offset] + own + content[end - offset :]
        return content


class CheckedPack:
    """Reads a copy of a pack through its parity."""

    def __init__(self, healer: Healer, position: int, read: _HealingRead | None = None) -> None:
        """`read` decodes what the healer gives, if the stored bytes are not those of the pack."""
        self.healer = healer
        self._read = read or healer.read
        self._position = position

    def read(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield a range of the pack, and raise `Damaged` before any byte that may be wrong."""
        return self._read(self._position + offset, size, True)

    def read_best(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield a range with all the blocks healed that can be. The caller must check the result."""
        return self._read(self._position + offset, size, False)


def checked_copies(
    copies: Sequence[PackObject], pack: Pack, advance: Advance = lambda _: None
) -> Iterator[CheckedPack]:
    """Yield a reader for each copy that has parity and is within reach. Each may use all other copies."""
    for copy in copies:
        with suppress(ObjectMissing, StoreUnavailable):
            others = [other for other in copies if other is not copy]
            if (
                copy.exists()
                and copy.store.is_ready(copy.key)
                and (checked := copy.checked(pack, others, advance))
            ):
                yield checked

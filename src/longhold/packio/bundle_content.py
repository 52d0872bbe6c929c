"""Read the packs that go into a tape bundle, each from a good copy, and check them on the way."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import IO

from zlib_ng import zlib_ng

from longhold.catalog.packs import StoredPack
from longhold.errors import ObjectMissing, Offline, StoreError, TryAgain
from longhold.format import bundle
from longhold.format.tar import padding
from longhold.jobs.lease import Lease
from longhold.packio.checking import verify_copy
from longhold.packio.offline import OnTape
from longhold.packio.pack_object import PackObject, pack_object
from longhold.repository import Repository
from longhold.stores.base import Store


class BadBundleSource(Exception):
    """A copy has failed while it was read. The bundle must be begun again after a call of `rule_out`."""

    def __init__(self, stored: StoredPack, store: Store) -> None:
        self.stored, self.store = stored, store


class BundleContent:
    def __init__(
        self, repo: Repository, lease: Lease, wanted: Sequence[StoredPack], not_from: str | None
    ) -> None:
        self._repo = repo
        self._lease = lease
        self._wanted = wanted
        self._ruled_out = {(stored.number, not_from) for stored in wanted}
        self._sources: list[tuple[StoredPack, PackObject]] = []

    def choose_sources(self) -> list[StoredPack]:
        """Choose a good copy of each pack, and return the packs that have one. Raise if any is offline."""
        chosen = ((stored, self._best_source(stored)) for stored in self._wanted)
        self._sources = [(stored, pack_object(store, stored.pack.id)) for stored, store in chosen if store]
        if offline := [stored.number for stored, source in self._sources if _is_offline(stored, source)]:
            raise OnTape("some of the data has to be recalled from tape first", offline)
        return [stored for stored, _ in self._sources]

    def rule_out(self, bad: BadBundleSource) -> None:
        """Record the damage of the copy that has failed, and do not choose that copy again."""
        self._ruled_out.add((bad.stored.number, bad.store.name))
        if verify_copy(self._repo, bad.stored, bad.store, lambda _: self._lease.advance()).state == "good":
            raise TryAgain(
                f"the store '{bad.store.name}' returned wrong data once, but the right data on a second read"
            ) from None

    def chunks(self, indexes: IO[bytes]) -> Iterator[bytes]:
        """Yield the chosen packs as tar members, and write the members of its index bundle to `indexes`."""
        for stored, source in self._sources:
            pack = stored.pack
            yield bundle.header(source.key, pack.size)
            size, adler32, index = 0, 1, bytearray()
            try:
                for chunk in source.read(0, pack.size):
                    self._lease.advance(size=len(chunk))
                    start = pack.index_offset - size
                    index += chunk[max(start, 0) : max(start + pack.index_size, 0)]
                    size, adler32 = size + len(chunk), zlib_ng.adler32(chunk, adler32)
                    yield chunk
            except Offline as error:
                raise OnTape(str(error), [stored.number]) from error
            except StoreError as error:
                raise BadBundleSource(stored, source.store) from error
            index_sha256 = hashlib.sha256(index).hexdigest()
            if (size, adler32, index_sha256) != (pack.size, pack.adler32, pack.index_sha256):
                raise BadBundleSource(stored, source.store)
            indexes.write(bundle.member(bundle.index_name(pack.id), bytes(index)))
            yield padding(pack.size)

    def _best_source(self, stored: StoredPack) -> Store | None:
        good = (copy.store for copy in self._repo.locate(stored.number)[1] if copy.state == "good")
        stores = [self._repo.stores[name] for name in good if (stored.number, name) not in self._ruled_out]
        if len(stores) > 1:
            stores = [store for store in stores if store.health().up] or stores
        return stores[0] if stores else None


def _is_offline(stored: StoredPack, source: PackObject) -> bool:
    try:
        return source.store.has_tape and not source.store.is_ready(source.key)
    except ObjectMissing:
        raise BadBundleSource(stored, source.store) from None

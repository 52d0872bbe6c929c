"""The file that holds one record in a store, with its encoding and its parity."""

from contextlib import suppress

from zlib_ng import zlib_ng

from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.format.records import MAX_RECORD_SIZE, check_envelope
from longhold.parity import stored
from longhold.stores.base import Store

_MAX_STORED_SIZE = MAX_RECORD_SIZE + MAX_RECORD_SIZE // 32


class RecordFile:
    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key
        self._stored = b""  # The bytes in the store, as they were last read or written.

    def read(self) -> bytes:
        """Return the record unchecked and unhealed. The result is empty if it cannot be decoded."""
        with suppress(Damaged):
            return self._read()
        return b""

    def read_healed(self) -> bytes:
        """Raise `Damaged` or `StoreError` if neither the record nor its parity gives it whole."""
        try:
            check_envelope(body := self._read())
            return body
        except ObjectMissing:
            raise
        except (Damaged, StoreError):
            if healed := stored.read_healed(self._store, self._key, _MAX_STORED_SIZE):
                return self._decode(healed)
            raise

    def read_from_parity(self) -> bytes | None:
        """Return a record whose file is gone. The parity file of a small record is enough for that."""
        healed = stored.read_healed(self._store, self._key, _MAX_STORED_SIZE, is_missing=True)
        return healed and self._decode(healed)

    def write(self, body: bytes) -> None:
        """Write the record without its parity. Raise `ObjectExists` if the key is taken."""
        self._stored = self._encode(body)
        self._store.write(self._key, [self._stored], len(self._stored))

    def replace(self, body: bytes) -> None:
        stored.replace_protected(self._store, self._key, self._encode(body))

    def protect(self) -> None:
        """Write the parity for the bytes that were last read or written."""
        stored.protect(self._store, self._key, self._stored)

    def parity_state(self) -> stored.ParityState:
        """Check the parity against the bytes that were last read."""
        return stored.parity_state(self._store, self._key, len(self._stored), zlib_ng.adler32(self._stored))

    def _read(self) -> bytes:
        self._stored = self._store.read_all(self._key, 0, _MAX_STORED_SIZE)
        return self._decode(self._stored)

    def _encode(self, body: bytes) -> bytes:
        if not self._store.encoding:
            return body
        from longhold.encoding import codec  # It is slow to load, and plain stores do not need it.

        return b"".join(codec.encode(self._store, self._key, [body]))

    def _decode(self, content: bytes) -> bytes:
        if not self._store.encoding:
            return content
        from longhold.encoding import codec

        return codec.decode_whole(self._store, self._key, content, MAX_RECORD_SIZE)


def read_record(store: Store, key: str) -> bytes:
    return RecordFile(store, key).read_healed()

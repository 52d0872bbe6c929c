"""Read a record from a store, and heal it if it is damaged."""

from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.format.records import MAX_RECORD_SIZE, check_envelope
from longhold.parity.stored import read_healed
from longhold.stores.base import Store


def read_record(store: Store, key: str) -> bytes:
    """Raise `Damaged` or `StoreError` if neither the record nor its parity gives it whole."""
    try:
        check_envelope(body := store.read_all(key, 0, MAX_RECORD_SIZE))
        return body
    except ObjectMissing:
        raise
    except (Damaged, StoreError):
        if healed := read_healed(store, key, MAX_RECORD_SIZE):
            return healed
        raise

"""Ask where a copy of a pack is, and whether it can be read now. Nothing here reads its bytes."""

from contextlib import suppress

from longhold.catalog import Transaction, tape
from longhold.catalog.packs import StoredPack
from longhold.errors import ObjectMissing
from longhold.format.bundle import bundle_key
from longhold.format.pack_key import pack_key
from longhold.model import Pack
from longhold.packio.offline import OnTape
from longhold.packio.pack_object import pack_object
from longhold.stores.base import Store


def is_offline(store: Store, pack: Pack) -> bool:
    """Return whether the copy must be recalled before it can be read. A missing copy is not offline."""
    with suppress(ObjectMissing):
        return (store.has_tape or store.may_archive) and not store.is_ready(pack_key(pack.id))
    return False


def require_online(stored: StoredPack, store: Store) -> None:
    """Raise `OnTape` if the copy must be recalled before it can be read."""
    if is_offline(store, stored.pack):
        problem = f"the pack {stored.pack.id} has to be recalled from tape in the store '{store.name}'"
        raise OnTape(problem, [stored.number], store.name)


def is_on_tape(store: Store, pack: Pack) -> bool:
    return store.is_on_tape(pack_key(pack.id))


def has_full_size(store: Store, pack: Pack) -> bool:
    """Return whether the copy has the size that it should have. Raise `ObjectMissing` if there is none."""
    return pack_object(store, pack.id).has_size_of(pack)


def has_parity(store: Store, pack: Pack) -> bool:
    return pack_object(store, pack.id).has_parity()


def recall_key(tx: Transaction, store: str, pack: Pack) -> str:
    """Return the key of the object that holds the pack. On tape, that is usually a bundle."""
    slot = tape.slot_of(tx, store, pack.id)
    return bundle_key(slot.bundle) if slot else pack_key(pack.id)


def describe_place(store: str, pack: Pack) -> str:
    return f"the store '{store}' (pack {pack_key(pack.id)})"

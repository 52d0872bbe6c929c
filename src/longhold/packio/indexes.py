"""Read the index of a pack, which lists its entries."""

from collections.abc import Iterable
from contextlib import suppress

from longhold.catalog import pack_contents
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, ObjectMissing, StoreError, StoreUnavailable
from longhold.format.index import decode_index, reconstruct_index
from longhold.format.records import PackAdded, PackRepacked
from longhold.model import Entry, Pack
from longhold.packio.pack_object import checked_copies, pack_object
from longhold.repository import Repository
from longhold.stores.base import Store


def read_index(stores: Iterable[Store], pack: Pack, heal: bool = True) -> list[Entry]:
    """Return the index from the first store that has it whole, or else healed or put together.

    Raise `Damaged` if neither works, or the outage if a store could not be asked.
    """
    reason, variants = f"no store has the pack {pack.id}", []
    copies = [pack_object(store, pack.id) for store in stores]
    outage: StoreUnavailable | None = None
    for copy in copies:
        try:
            variants.append(copy.read_all(pack.index_offset, pack.index_size))
            return decode_index(pack, variants[-1])
        except ObjectMissing:
            continue
        except StoreUnavailable as error:
            outage = outage or error
        except (Damaged, StoreError) as error:
            reason = str(error)
    for checked in checked_copies(copies, pack) if heal else ():
        with suppress(Damaged, ObjectMissing):
            return decode_index(pack, b"".join(checked.read_best(pack.index_offset, pack.index_size)))
    if variants[1:] and (whole := reconstruct_index(pack, variants)):
        return decode_index(pack, whole)
    raise outage or Damaged(reason)


def read_entries(stores: Iterable[Store], change: PackAdded | PackRepacked) -> list[Entry]:
    """Return the index of the record's pack, with the places of its references brought up to date."""
    listed, renumbered = read_index(stores, change.pack), dict(change.renumbered or ())
    relocated = {(pack, offset): now for pack, offset, *now in change.relocated or ()}
    for place, entry in enumerate(listed if renumbered else ()):
        if entry.content_pack and (now := relocated.get((entry.content_pack, entry.offset))):
            entry.content_pack, entry.offset = now
        elif entry.content_pack in renumbered:
            entry.content_pack = renumbered[entry.content_pack]
            listed[place] = entry if entry.content_pack else Entry(entry.path, "deleted")
    return listed


def offsets_by_digest(stores: Iterable[Store], pack: Pack) -> dict[bytes | None, int]:
    return {line.sha256: line.offset for line in read_index(stores, pack) if line.is_packed}


def packed_files(repo: Repository, stored: StoredPack, *stores: Store) -> list[Entry]:
    """Return the files whose bytes are in the pack. The catalog is asked if these stores lack the index."""
    with suppress(Damaged):
        return [entry for entry in read_index(stores, stored.pack) if entry.is_packed]
    with repo.catalog.reading() as tx:
        return list(pack_contents.files_in(tx, stored).values())

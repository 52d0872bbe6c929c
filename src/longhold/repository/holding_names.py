"""Name holdings and files in messages, because users do not know the packs that contain them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from longhold.catalog import Transaction, deletions, holdings, pack_contents, packs, tape
from longhold.catalog.packs import StoredPack
from longhold.format.bundle import bundle_id_of
from longhold.repository import Repository
from longhold.util.names import show
from longhold.util.units import count

_MAX_NAMED = 3


def name_holding(repo: Repository, holding_id: int) -> str:
    return name_holdings(repo, [holding_id])


def name_holdings(repo: Repository, holding_ids: Iterable[int]) -> str:
    """Return words such as "the holdings 'a' and 'b'", or "the archive" if there are no ids.

    This reads only as many ids as it needs, and must be called outside a transaction.
    """
    ids: dict[int, None] = {}
    for holding_id in holding_ids:
        ids[holding_id] = None
        if len(ids) > _MAX_NAMED:
            break
    if not ids:
        return "the archive"
    with repo.catalog.reading() as tx:
        labels = [_label(tx, holding_id) for holding_id in sorted(list(ids)[:_MAX_NAMED])]
    others = ["others"] if len(ids) > _MAX_NAMED else []
    return f"the {'holdings' if labels[1:] else 'holding'} {join_names(labels + others)}"


def name_files(repo: Repository, stored: StoredPack, offsets: Collection[int]) -> str:
    """Return words such as "the file /a of the holding 'b'" for the content at these offsets in a pack."""
    holding = name_holding(repo, stored.holding_id)
    if not offsets:
        return f"data of {holding}"
    with repo.catalog.reading() as tx:
        files = pack_contents.files_in(tx, stored)
    paths = sorted(files[offset].path for offset in offsets if offset in files)
    if not (names := [show(path) for path in paths[:_MAX_NAMED]]):  # Purged files have no names.
        return f"{count(len(offsets), 'file')} of {holding}"
    if more := len(offsets) - len(names):
        names.append(f"{more:,} more")
    return f"the {'file' if len(offsets) == 1 else 'files'} {join_names(names)} of {holding}"


def join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def holdings_waiting_for_tape(repo: Repository, store: str) -> Iterator[int]:
    """Yield the holding of each pack that is in the tape server's buffer, and not on tape yet."""
    with repo.catalog.reading() as tx:
        bundles = dict.fromkeys(bundle_id_of(waiting.object_key) for waiting in tape.buffered(tx, store))
    for bundle_id in bundles:
        with repo.catalog.reading() as tx:
            inside = [packs.by_number(tx, number) for number in tape.packs_in(tx, store, bundle_id)]
        yield from (stored.holding_id for stored in inside if stored)


def _label(tx: Transaction, holding_id: int) -> str:
    if holding := holdings.find(tx, holding_id):
        return f"'{holding.label}'"
    if deletion := deletions.get(tx, deletions.last_deletion(tx, holding_id)):
        return f"'{deletion.label}' (deleted)"
    return f"number {holding_id}"

"""Which site, holdings and transactions were imported from NLDS, and the ids that NLDS's client uses."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog import nlds_files
from longhold.catalog.schema import deletions, holdings, nlds_holdings, nlds_site, nlds_transactions
from longhold.format.records import NldsFilesPlaced, NldsHoldingImported, NldsSiteSet
from longhold.util.names import as_text, unquote

# The client sees this much added to the id of a holding if that id belongs to one of NLDS's holdings.
_DISPLACED = 10**9


class ImportedHolding(NamedTuple):
    holding_id: int
    keeps_id: bool
    digest: str | None


def apply_site(tx: Connection, change: NldsSiteSet) -> None:
    tx.execute(delete(nlds_site))
    tx.execute(insert(nlds_site), {"slot": 1, "server_config": unquote(change.server_config)})


def apply_holding(tx: Connection, holding_id: int, change: NldsHoldingImported) -> None:
    tx.execute(delete(nlds_holdings).where(nlds_holdings.c.id == change.nlds_id))
    row = {
        "id": change.nlds_id,
        "holding_id": holding_id,
        "keeps_id": change.keeps_id,
        "digest": change.digest,
    }
    tx.execute(insert(nlds_holdings), row)


def apply_transaction(tx: Connection, holding_id: int, change: NldsFilesPlaced) -> None:
    tx.execute(delete(nlds_transactions).where(nlds_transactions.c.uuid == change.transaction))
    tx.execute(insert(nlds_transactions), {"uuid": change.transaction, "fingerprint": change.fingerprint})
    nlds_files.apply_places(tx, holding_id, change)


def server_config(tx: Connection) -> str | None:
    path = tx.scalar(select(nlds_site.c.server_config))
    return as_text(path) if path else None


def holding(tx: Connection, nlds_id: int) -> ImportedHolding | None:
    query = select(*(nlds_holdings.c[name] for name in ImportedHolding._fields))
    row = tx.execute(query.where(nlds_holdings.c.id == nlds_id)).first()
    return ImportedHolding(*row) if row else None


def fingerprint(tx: Connection, uuid: str) -> str | None:
    """Return None for an unknown transaction, and an empty text for one that must be read again."""
    found: str | None = tx.scalar(
        select(nlds_transactions.c.fingerprint).where(nlds_transactions.c.uuid == uuid)
    )
    return found


def some_transactions(tx: Connection) -> list[str]:
    return list(tx.scalars(select(nlds_transactions.c.uuid).limit(100)))


def is_id_free(tx: Connection, nlds_id: int) -> bool:
    """Return whether the client knows no holding by this id. A deleted holding may come back."""
    queries = (select(column).where(column == nlds_id) for column in (holdings.c.id, deletions.c.holding_id))
    return not any(map(tx.scalar, queries)) or id_for_client(tx, nlds_id) != nlds_id


def id_for_client(tx: Connection, holding_id: int) -> int:
    """An imported holding never goes by longhold's id, which another of NLDS's holdings may need."""
    own = select(nlds_holdings.c.id, nlds_holdings.c.keeps_id).where(nlds_holdings.c.holding_id == holding_id)
    if row := tx.execute(own).first():
        return int(row.id) if row.keeps_id else holding_id + _DISPLACED
    rival = holding(tx, holding_id)
    return holding_id + _DISPLACED if rival and rival.keeps_id else holding_id


def id_from_client(tx: Connection, given: int) -> int | None:
    """Return None if the client knows no holding by this id."""
    if not 0 <= given < 2**62:
        return None
    if (imported := holding(tx, given)) and imported.keeps_id:
        return imported.holding_id
    return next((one for one in (given - _DISPLACED, given) if id_for_client(tx, one) == given), None)

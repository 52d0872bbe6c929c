"""Read the catalog of an NLDS site, through a connection that cannot write."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, DateTime, Engine, bindparam, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from longhold.errors import LongholdError, require_extra
from longhold.util.names import show

_COLUMNS = {
    "holding": "id label user group",
    "tag": "id key value holding_id",
    "transaction": "id transaction_id ingest_time holding_id",
    "file": "id transaction_id original_path path_type link_path size user group file_permissions",
    "location": "id storage_type url_scheme url_netloc root path access_time file_id aggregation_id",
    "aggregation": "id tarname checksum algorithm failed_fl",
}
_FILES = text("""
    SELECT f.id, f.original_path, CAST(f.path_type AS TEXT), f.link_path, f.size, f."user", f."group",
        f.file_permissions, o.url_netloc, o.root, o.path, t.url_netloc, t.root, t.path,
        a.tarname, a.checksum, a.algorithm, a.failed_fl
    FROM file f
    LEFT JOIN location o ON o.file_id = f.id AND o.storage_type = 'OBJECT_STORAGE'
    LEFT JOIN location t ON t.file_id = f.id AND t.storage_type = 'TAPE'
    LEFT JOIN aggregation a ON a.id = t.aggregation_id
    WHERE f.transaction_id = :id ORDER BY t.aggregation_id, f.id
""")
_FINGERPRINT = text("""
    SELECT count(*), sum(f.id), sum(l.id), sum(length(l.root)), sum(a.id), sum(length(a.checksum)),
        sum(CASE WHEN a.failed_fl THEN 1 ELSE 0 END)
    FROM file f LEFT JOIN location l ON l.file_id = f.id LEFT JOIN aggregation a ON a.id = l.aggregation_id
    WHERE f.transaction_id = :id
""")
_TRANSACTIONS = text(
    'SELECT id, transaction_id, ingest_time FROM "transaction" WHERE holding_id = :id '
    "ORDER BY ingest_time, id"
).columns(ingest_time=DateTime)


class NldsTransaction(NamedTuple):
    id: int
    uuid: str
    time: datetime | None


class NldsHolding(NamedTuple):
    id: int
    label: str
    user: str
    group: str
    tags: dict[str, str]
    transactions: list[NldsTransaction]


class FileRow(NamedTuple):
    """A row of the table `file` with its locations. The fields of a location that does not exist are None."""

    id: int
    path: str | None
    path_type: str | None
    link_path: str | None
    size: int | None
    uid: int | None
    gid: int | None
    mode: int | None
    object_host: str | None
    object_root: str | None
    object_key: str | None
    tape_host: str | None
    tape_root: str | None
    tape_path: str | None
    tar_name: str | None
    checksum: str | None
    algorithm: str | None
    has_failed: bool | None


class NldsCatalog:
    """Each query stands alone, so NLDS may keep running."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def holdings(self) -> Iterator[NldsHolding]:
        page = text('SELECT id, label, "user", "group" FROM holding WHERE id > :id ORDER BY id LIMIT 500')
        tags_of, last = text('SELECT "key", value FROM tag WHERE holding_id = :id'), -1
        while rows := self._all(page, id=last):
            for last, label, user, group in rows:
                tags = {key or "": value or "" for key, value in self._all(tags_of, id=last)}
                transactions = [NldsTransaction(*row) for row in self._all(_TRANSACTIONS, id=last)]
                yield NldsHolding(last, label, user, group, tags, transactions)

    def files(self, transaction: NldsTransaction) -> Iterator[FileRow]:
        """Yield the files of each tar together."""
        with self._connect() as connection:
            rows = connection.execution_options(yield_per=2000).execute(_FILES, {"id": transaction.id})
            yield from map(FileRow._make, rows)

    def fingerprint(self, transaction: NldsTransaction) -> str:
        """Return a text that changes when the transaction gains a file, or a file gains or loses a copy."""
        return " ".join(str(int(one or 0)) for one in self._all(_FINGERPRINT, id=transaction.id)[0])

    def has_any_transaction(self, uuids: Sequence[str]) -> bool:
        query = text('SELECT 1 FROM "transaction" WHERE transaction_id IN :uuids')
        return bool(self._all(query.bindparams(bindparam("uuids", expanding=True)), uuids=uuids))

    def require_known_schema(self) -> None:
        with self._connect() as connection:
            tables = inspect(connection)
            found = {
                name: {column["name"] for column in tables.get_columns(name)}
                for name in _COLUMNS
                if tables.has_table(name)
            }
        faults = [f"the table '{name}' is missing" for name in _COLUMNS if name not in found]
        for name, columns in found.items():
            known = set(_COLUMNS[name].split())
            faults += (f"the column {name}.{one} is missing" for one in sorted(known - columns))
            faults += (f"the column {name}.{show(one)} is not known" for one in sorted(columns - known))
        if faults:
            raise LongholdError(
                "nothing was imported, because NLDS's catalog has an unknown schema: "
                f"{', '.join(faults[:5])}",
                "longhold reads the catalogs of NLDS 1.0.0 to 1.0.20. Upgrade an older NLDS first.",
            )

    def _all(self, query: Any, **parameters: object) -> Sequence[Any]:
        with self._connect() as connection:
            return connection.execute(query, parameters).all()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            why = show(str(error.orig).strip().partition("\n")[0][:300])
            raise LongholdError(f"NLDS's catalog cannot be read: {why}") from None


@contextmanager
def open_nlds_catalog(url: str) -> Iterator[NldsCatalog]:
    """Raise unless the schema is known."""
    engine = _engine(url)
    try:
        (catalog := NldsCatalog(engine)).require_known_schema()
        yield catalog
    finally:
        engine.dispose()


def _engine(address: str) -> Engine:
    if address.startswith("sqlite"):
        uri = Path(address.partition(":///")[2]).as_uri() + "?mode=ro"
        return create_engine(address, creator=lambda: sqlite3.connect(uri, uri=True, timeout=60))
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):  # The message would quote the password.
        raise LongholdError("the db_options in NLDS's server_config do not form a database address") from None
    if url.get_backend_name() != "postgresql":
        raise LongholdError("longhold can import an NLDS catalog only from PostgreSQL or SQLite")
    require_extra("psycopg", "postgresql")
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
        execution_options={"postgresql_readonly": True},
    )

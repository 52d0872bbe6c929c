"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer

from longhold.catalog.columns import Blob, Id, Prose, Time, short_bytes, text

revision = "0001"
down_revision = None


def _columns(nullable: bool = False, **kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable) for name, kind in kinds.items()]


def _keys(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name, kind in kinds.items()]


def _serial() -> list[Column[Any]]:
    return [Column("id", Id, primary_key=True)]


def _table(name: str, columns: list[Column[Any]], **options: Any) -> None:
    op.create_table(f"longhold_{name}", *columns, **options)


def _index(table: str, name: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"longhold_{table}_{name}", f"longhold_{table}", list(columns), unique=unique)


def _table_of_jobs(name: str, columns: list[Column[Any]]) -> None:
    job = Column("job_id", Id, ForeignKey("longhold_jobs.id", ondelete="CASCADE"), nullable=False)
    _table(name, [*_serial(), job, *columns])
    _index(name, "job", "job_id", "id")


def upgrade() -> None:
    _archive()
    _holdings()
    _jobs()
    _deposits()


def _archive() -> None:
    _table("archive", _keys(slot=Integer) + _columns(nullable=True, id=text(32)))
    op.execute("INSERT INTO longhold_archive (slot) VALUES (1)")
    _table("stores", _keys(name=text(64)) + _columns(last_record=BigInteger))
    _table("records", _keys(number=Id) + _columns(body=Blob))
    _table(
        "copies",
        _keys(pack=Id, store=text(64)) + _columns(state=text(16)) + _columns(nullable=True, verified=Time),
    )
    _table("damage", _keys(pack=Id, store=text(64), position=BigInteger))
    _table("reservations", _keys(store=text(64), object_key=text(255)) + _columns(token=text(32)))


def _holdings() -> None:
    _table(
        "holdings",
        _keys(id=Id)
        + _columns(uid=text(32), label=text(255), owner=text(255), group_name=text(255))
        + _columns(created=Time, door=text(16), newest_version=Integer),
    )
    _index("holdings", "uid", "uid", unique=True)
    _index("holdings", "label", "label", "owner", unique=True)
    _table("tags", _keys(holding_id=Id, name=text(255)) + _columns(value=text(255)))
    _index("tags", "value", "name", "value")
    _table(
        "versions",
        _keys(holding_id=Id, number=Integer)
        + _columns(created=Time, source=Blob, base=Blob, finished=Boolean, files=BigInteger, links=BigInteger)
        + _columns(directories=BigInteger, size=BigInteger, unreadable_packs=Integer),
    )
    _table(
        "packs",
        _keys(number=Id)
        + _columns(holding_id=Id, version=Integer, id=text(32), size=BigInteger, adler32=BigInteger)
        + _columns(index_offset=BigInteger, index_size=BigInteger, index_sha256=text(64)),
    )
    _index("packs", "id", "id", unique=True)
    _index("packs", "holding", "holding_id", "number")
    _table("folders", _serial() + _columns(holding_id=Id, sort_key=short_bytes(700), path=Blob))
    _index("folders", "in_holding", "holding_id", "sort_key", unique=True)
    _table(
        "entries",
        _keys(folder_id=Id, name=short_bytes(1024), since=Integer)
        + _columns(nullable=True, until=Integer)
        + _columns(pack=Id, kind=text(9), size=BigInteger, mode=Integer, uid=BigInteger, gid=BigInteger)
        + _columns(mtime=BigInteger, mtime_nsec=Integer, ctime_ns=BigInteger, inode=BigInteger)
        + _columns(nullable=True, sha256=short_bytes(32))
        + _columns(position=BigInteger, flags=Integer)
        + _columns(nullable=True, extras=Blob),
        sqlite_with_rowid=False,
    )
    _index("entries", "name", "name")


def _jobs() -> None:
    _table(
        "jobs",
        _serial()
        + _columns(kind=text(32), state=text(16), owner=text(255), request=Blob, fingerprint=text(64))
        + _columns(seen=Time, tally=Blob, created=Time)
        + _columns(nullable=True, label=text(255), version=Integer, context=Blob, lock_name=text(64))
        + _columns(nullable=True, runner=text(255), ended=Time, error=Prose, error_code=text(32)),
    )
    _index("jobs", "state", "state")
    _index("jobs", "fingerprint", "fingerprint")
    _index("jobs", "lock", "lock_name", unique=True)
    _table_of_jobs("steps", _columns(time=Time, name=text(32), detail=Prose))
    _table_of_jobs(
        "findings",
        _columns(severity=text(16), code=text(32), reason=Prose)
        + _columns(nullable=True, path=Blob, expected=Prose, found=Prose),
    )
    _table_of_jobs("job_pages", _columns(body=Blob))
    _table_of_jobs(
        "tasks",
        _columns(step=text(16), due=Time, failures=Integer, files_done=BigInteger, size_done=BigInteger)
        + _columns(nullable=True, token=text(32), worker=text(255), waiting_for=Prose),
    )
    _index("tasks", "token", "token", unique=True)
    task = ForeignKey("longhold_tasks.id", ondelete="CASCADE")
    _table(
        "payloads", [Column("task_id", Id, task, primary_key=True, autoincrement=False), *_columns(body=Blob)]
    )


def _deposits() -> None:
    _table("packages", _keys(holding_id=Id, version=Integer) + _columns(aip=Integer, body=Blob))
    _table(
        "words",
        _keys(word=short_bytes(128), field=text(64), holding_id=Id, aip=Integer, pack=Id),
        sqlite_with_rowid=False,
    )
    _table("fields", _keys(name=text(64)))
    job = ForeignKey("longhold_jobs.id", ondelete="CASCADE")
    _table(
        "tickets",
        [
            Column("job_id", Id, job, primary_key=True, autoincrement=False),
            *_columns(file_name=short_bytes(1024), settled=Boolean, notes=Blob),
            *_columns(nullable=True, identifier=text(255), token=text(32), previous=Id, next=Id),
        ],
    )
    for column in ("file_name", "identifier", "token", "settled"):
        _index("tickets", column, column)
    _table("leaders", _keys(role=text(32)) + _columns(worker=text(255), until=Time))
    _table("file_types", _keys(id=text(255)) + _columns(description=text(255)))
    _table("xml_schemas", _keys(name=text(255)) + _columns(namespace=Prose, body=Blob))

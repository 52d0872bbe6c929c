"""The code that is specific to SQLite."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import cast

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.pool import ConnectionPoolEntry

from longhold.catalog.upgrade import upgrade
from longhold.config.volumes import disk_full, is_full, private_mode
from longhold.errors import CatalogDamaged, CatalogError, LongholdError
from longhold.util.names import show

_LOCK_WAIT_SECONDS = 3600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.01
_NEARLY_FULL = 2**20
_MAX_REWRITTEN_SIZE = 2**30
_REBUILD = (
    "If you have a backup of the catalog, restore it (`longhold catalog restore`). Otherwise, rebuild the "
    "catalog from the stores (`longhold rebuild`)."
)


def files_of(file: Path) -> list[Path]:
    return [file.with_name(file.name + ending) for ending in ("", "-wal", "-shm")]


def exists(file: Path) -> bool:
    return _inode_of(file) is not None


def _inode_of(file: Path) -> int | None:
    try:
        return os.stat(file).st_ino
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CatalogError(f"cannot open the catalog {show(str(file))}: {error.strerror}") from error


def open_engine(file: Path) -> Engine:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # Closing an existing file would drop this process's locks on it.
            file.touch(private_mode(file.parent) & 0o666)
    except OSError as error:
        if is_full(error):
            raise disk_full(file, "the catalog") from error
        raise CatalogError(f"cannot create the catalog {show(str(file))}: {error.strerror}") from error
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        # longhold issues BEGIN itself.
        connect_args={
            "isolation_level": None,
            "timeout": 60,
            "check_same_thread": False,
            "cached_statements": 512,
        },
        hide_parameters=True,
        poolclass=NullPool,
    )

    @event.listens_for(engine, "do_connect")
    def note_inode(_: object, pooled: ConnectionPoolEntry, *__: object) -> None:
        if (inode := _inode_of(file)) is None:
            raise CatalogError(f"the catalog file {show(str(file))} has disappeared", _REBUILD)
        pooled.info["inode"] = inode

    @event.listens_for(engine, "invalidate")
    def release_lock(connection: sqlite3.Connection, *_: object) -> None:
        """Roll back, because closing keeps the write lock while an exception's traceback holds a cursor."""
        with suppress(sqlite3.Error):
            connection.rollback()

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            with _folder_lock(file.parent):  # SQLite does not wait for a lock when it changes the mode.
                connection.execute("PRAGMA journal_mode = WAL")
        for pragma in (
            "synchronous = FULL",
            "foreign_keys = ON",
            "secure_delete = ON",
            "journal_size_limit = 16777216",
            "cache_size = -16000",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def is_current(connection: Connection, file: Path) -> bool:
    """Keep a server from writing to the old file after the catalog was lost and rebuilt."""
    return bool(connection.info["inode"] == _inode_of(file))


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def empty_in_memory() -> Iterator[Connection]:
    engine, content = _empty_catalog()
    with engine.connect() as connection:
        _driver(connection).deserialize(content)
        yield connection


@cache
def _empty_catalog() -> tuple[Engine, bytes]:
    engine = create_engine("sqlite://", poolclass=NullPool)
    with engine.connect() as connection:
        upgrade(connection)
        connection.commit()
        return engine, _driver(connection).serialize()


def begin_reading(connection: Connection) -> None:
    _driver(connection).execute("BEGIN")  # This takes no lock yet, so it cannot fail.


def end_reading(connection: Connection) -> bool:
    """End a snapshot that SQLAlchemy has not seen. Return whether that has worked."""
    with suppress(sqlite3.Error):
        _driver(connection).rollback()
        return True
    return False


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


@contextmanager
def changing_schema(connection: Connection) -> Iterator[None]:
    begin_writing(connection)
    yield


def begin_writing(connection: Connection, durable: bool = True) -> None:
    """Wait for the write lock. SQLite's own wait ignores Ctrl-C, and sleeps longer than a write takes."""
    deadline, pause = time.monotonic() + _LOCK_WAIT_SECONDS, _SHORTEST_PAUSE
    driver = _driver(connection)
    driver.execute("PRAGMA busy_timeout = 0")
    driver.execute("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
    while True:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            break
        except OperationalError as error:
            if _code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
    driver.execute("PRAGMA busy_timeout = 60000")


def check(connection: Connection, file: Path) -> None:
    if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
        raise CatalogDamaged(f"the catalog {show(str(file))} is damaged", _REBUILD)


def remove_remnants(connection: Connection, file: Path) -> None:
    """Rewrite the file, because parts of deleted rows may remain in its pages and in its log.

    All writers wait for that, so a very large file only has its log emptied.
    """
    connection.connection.execute("PRAGMA synchronous = FULL")
    if file.stat().st_size <= _MAX_REWRITTEN_SIZE:
        connection.exec_driver_sql("VACUUM")
    connection.connection.execute("PRAGMA busy_timeout = 5000")
    try:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
    finally:
        connection.connection.execute("PRAGMA busy_timeout = 60000")


def copy_untouched(file: Path, target: Path) -> None:
    """Copy the catalog, if it exists, without creating any file beside it. Its disk may be read-only."""
    _, log, shared_memory = files_of(file)
    try:
        while exists(file):
            if shared_memory.exists():  # A process has it open, or has crashed.
                uri = f"{file.absolute().as_uri()}?mode=ro"
                with closing(sqlite3.connect(uri, uri=True)) as old, closing(sqlite3.connect(target)) as new:
                    old.backup(new)
                return
            # Copy the bytes, because opening the database would create the shared memory file.
            changed = file.stat().st_mtime_ns
            shutil.copyfile(file, target)
            if log.exists():
                shutil.copyfile(log, files_of(target)[1])
            if not shared_memory.exists() and file.stat().st_mtime_ns == changed:
                return
            for stale in files_of(target):
                stale.unlink(missing_ok=True)
    except sqlite3.Error as error:
        raise explain(error, file) from error
    except OSError as error:
        raise CatalogError(f"cannot copy the catalog {show(str(file))}: {error.strerror}") from error


@contextmanager
def reading_untouched(file: Path) -> Iterator[Connection]:
    """Open the catalog for a short query, without creating any file beside it."""
    _, log, shared_memory = files_of(file)
    if log.exists() and not shared_memory.exists():
        raise CatalogError(f"the log of the catalog {show(str(file))} cannot be read without a change")
    uri = f"{file.absolute().as_uri()}?{'mode=ro' if log.exists() else 'immutable=1'}"
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
    try:
        with engine.connect() as tx:
            yield tx
    except (sqlite3.Error, DBAPIError) as error:
        raise CatalogError(f"cannot read the catalog {show(str(file))}") from error


def set_aside(file: Path) -> Path:
    number = 1
    while (kept := file.with_name(f"{file.name}.replaced-{number}")).exists():
        number += 1
    # Rename the log first. If it were left behind, SQLite would apply it to the next catalog.
    for old, new in reversed(list(zip(files_of(file), files_of(kept), strict=True))):
        if old.exists():
            old.rename(new)
    return kept


def explain(error: BaseException | None, file: Path) -> LongholdError:
    code, title = _code(error), f"the catalog {show(str(file))}"
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return CatalogDamaged(f"{title} is damaged: {error}", _REBUILD)
    cannot_grow = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and _is_nearly_full(file.parent)
    if code == sqlite3.SQLITE_FULL or cannot_grow:
        return disk_full(file, title)
    return CatalogError(f"{title} cannot be used: {error}")


def _is_nearly_full(folder: Path) -> bool:
    return folder.exists() and shutil.disk_usage(folder).free < _NEARLY_FULL


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF

"""A store of archive objects in one Spectrum Protect filespace.

The server does not keep an object's exact size, and adds a second object if a name is sent again. Each data
object therefore has a *label*: an empty object that is sent after it in the same transaction. The label's
`info` field holds the data's size and a random *mark*. The data object carries the same mark.
"""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from longhold.config.stores import Tsm
from longhold.errors import LongholdError, ObjectExists, ObjectMissing, StoreUnavailable
from longhold.stores.base import CHUNK_SIZE, Health, SentChunks, Store, StoredObject, check_key
from longhold.stores.tsm.session import Object, Session

T = TypeVar("T")

_DATA, _LABELS = "/objects", "/labels"


class TsmStore(Store):
    """Every object counts as ready, because the server mounts a tape by itself during a read."""

    has_tape = True
    checks_writes = True
    span = 32 * CHUNK_SIZE

    def __init__(self, name: str, settings: Tsm) -> None:
        self.name = name
        self._settings = settings
        self._title = f"the store '{name}' (Spectrum Protect, {settings.filespace})"
        self._idle: list[Session] = []
        self._committing = threading.Lock()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def create(self) -> None:
        self._query(Session.register_filespace)

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        if self._find(_LABELS, key):
            raise ObjectExists(f"{self._title} already has {key}")
        mark, sent = secrets.token_hex(8), SentChunks(key, chunks, max_size)
        with ExitStack() as commit_lock:
            with self._session() as session, session.transaction():
                session.send(*_names(_DATA, key), mark, map(bytes, sent), max_size)
                session.send(*_names(_LABELS, key), f"{mark} {sent.size}", (), 0)
                commit_lock.enter_context(self._committing)
            if len(self._find(_LABELS, key)) > 1:
                self._remove(item for item in self._objects(key) if _mark_of(item) == mark)
                raise StoreUnavailable(
                    f"{self._title} did not keep this write of {key}, because another write of it ran at "
                    "the same time"
                )
        self.read_back(key, sent.size, sent.adler32)

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Replace an object. The oldest label wins, so the new bytes take effect when the old are removed."""
        old_marks = {_mark_of(label) for label in self._find(_LABELS, key)}
        mark, sent = secrets.token_hex(8), SentChunks(key, chunks, max_size)
        try:
            with self._session() as session, session.transaction():
                session.send(*_names(_DATA, key), mark, map(bytes, sent), max_size)
            sent.require_same(self._retrieve(key, mark, 0, sent.size), self.name)
            with self._session() as session, session.transaction():
                session.send(*_names(_LABELS, key), f"{mark} {sent.size}", (), 0)
        except BaseException:
            with suppress(LongholdError):  # Anything left behind is listed as unfinished.
                self._remove(item for item in self._objects(key) if _mark_of(item) == mark)
            raise
        found = self._objects(key)
        if sum(_mark_of(item) == mark for item in found) < 2:
            raise StoreUnavailable(f"{key} disappeared from {self._title} while it was being written")
        self._remove(item for item in found if _mark_of(item) in old_marks)

    def unfinished(self) -> Iterator[str]:
        data = self._query(lambda session: session.find(f"{_DATA}*", "/*"))
        labels = self._query(lambda session: session.find(f"{_LABELS}*", "/*"))
        marks = {_key_of(label): _mark_of(label) for label in reversed(labels)}
        return iter(sorted({_key_of(item) for item in data if marks.get(_key_of(item)) != _mark_of(item)}))

    def discard_unfinished(self, key: str) -> None:
        found = self._objects(key)
        kept = [_mark_of(label) for label in self._find(_LABELS, key)[:1]]
        self._remove(item for item in found if _mark_of(item) not in kept)

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        mark, whole = self._label(key)
        yield from self._retrieve(key, mark, offset, min(whole - offset, whole if size is None else size))

    def _retrieve(self, key: str, mark: str, offset: int, length: int) -> Iterator[bytes]:
        if length <= 0:
            return
        data, position = self._data(key, mark), 0
        with suppress(_RangeComplete), self._session() as session:
            if data.has_ranges:
                yield from session.retrieve(data.id, range(offset, offset + length))
                return
            for chunk in session.retrieve(data.id, None):
                if wanted := chunk[max(offset - position, 0) : offset + length - position]:
                    yield wanted
                if (position := position + len(chunk)) >= offset + length:
                    raise _RangeComplete

    def stat(self, key: str) -> StoredObject:
        mark, size = self._label(key)
        self._data(key, mark)
        return StoredObject(key, size)

    def _data(self, key: str, mark: str) -> Object:
        """Look the data object up by its name, because ids change when a server is exported."""
        for item in self._find(_DATA, key):
            if _mark_of(item) == mark:
                return item
        if self._label(key)[0] != mark:
            raise StoreUnavailable(f"{key} was replaced in {self._title} while it was being read")
        raise ObjectMissing(f"{self._title} lists {key}, but the data of that object is missing")

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        labels = self._query(lambda session: session.find(f"{_LABELS}/{check_key(folder)}*", "/*"))
        sizes = {_key_of(item): _read_label(item)[1] for item in reversed(labels)}
        yield from (
            StoredObject(key, sizes[key])
            for key in sorted(sizes)
            if key > after and key.startswith(f"{folder}/")
        )

    def delete(self, key: str) -> None:
        self._remove(self._objects(key))

    def health(self) -> Health:
        """Check with a query, because the API may answer other calls without asking the server."""
        try:
            self._find(_LABELS, "archive.json")
        except LongholdError as error:
            return Health(False, str(error))
        return Health(True)

    def is_on_tape(self, key: str) -> bool:
        """Return True if the object exists. The server migrates committed objects to tape by itself."""
        self.stat(key)
        return True

    def warnings(self) -> Iterator[str]:
        will_expire = self.health().up and any(item.expires for item in self._find(_DATA, "archive.json"))
        fact = (
            "the objects in this store have an expiry date, after which the server deletes them"
            if will_expire
            else "longhold cannot check whether the Spectrum Protect server will delete old objects"
        )
        yield f"{fact}. Make sure that the management class keeps archive objects forever (RETVER=NOLIMIT)."

    def _label(self, key: str) -> tuple[str, int]:
        if not (labels := self._find(_LABELS, key)):
            raise ObjectMissing(f"{self._title} does not have {key}")
        return _read_label(labels[0])

    def _find(self, top: str, key: str) -> Sequence[Object]:
        return self._query(lambda session: session.find(*_names(top, key)))

    def _objects(self, key: str) -> Sequence[Object]:
        return [*self._find(_LABELS, key), *self._find(_DATA, key)]

    def _remove(self, objects: Iterable[Object]) -> None:
        if found := tuple(objects):
            with self._session() as session, session.transaction():
                for item in found:
                    session.delete(item.id)

    def _query(self, query: Callable[[Session], T]) -> T:
        """Run a query. If it fails on an idle session, which the server may have ended, use a new one."""
        if self._idle:
            with suppress(StoreUnavailable), self._session() as session:
                return query(session)
            self.close()
        with self._session() as session:
            return query(session)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self._settings, self._title)
        try:
            yield session
        except BaseException:
            session.close()  # Closing rolls back an open transaction.
            raise
        self._idle.append(session)


class _RangeComplete(Exception):
    """Raised to close the session in the middle of a retrieve, which is quicker than reading the rest."""


def _names(top: str, key: str) -> tuple[str, str]:
    folder, _, name = f"{top}/{check_key(key)}".rpartition("/")
    return folder, f"/{name}"


def _key_of(found: Object) -> str:
    return (found.folder + found.name).split("/", 2)[2]


def _mark_of(found: Object) -> str:
    return found.info.partition(" ")[0]


def _read_label(label: Object) -> tuple[str, int]:
    mark, _, size = label.info.partition(" ")
    return mark, int(size)

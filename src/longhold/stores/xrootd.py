"""A store behind an XRootD server, such as CTA's tape front end."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from longhold.config.stores import Xrootd, place_of
from longhold.errors import (
    DiskFull,
    LongholdError,
    ObjectExists,
    ObjectMissing,
    Offline,
    StoreError,
    StoreUnavailable,
)
from longhold.stores.base import (
    CHUNK_SIZE,
    INCOMING,
    Health,
    SentChunks,
    Store,
    StoredObject,
    check_key,
    final_key,
    final_keys,
    is_key,
    temporary_name,
)
from longhold.util.iterate import batched
from longhold.util.names import show

# From XRootD's protocol.
_IS_DIRECTORY, _OFFLINE, _UNFINISHED, _ON_TAPE = 2, 8, 64, 128
_NEW, _READ, _MAKE_PATH, _ONLY_IF_CLOSED = 8, 16, 256, 4096
_PREPARE_QUERY, _CHECKSUM_QUERY = 2, 3
_STAGE, _EVICT = 8, 256
_WITH_STATUS = _WITH_PARENTS = 1
_PARTIAL, _SERVER_ERROR = 3, 400
_NO_SPACE, _NOT_FOUND, _UNSUPPORTED, _EXISTS, _OVER_QUOTA = 3009, 3011, 3013, 3018, 3021
_BAD_MEDIUM = 3007
# Servers limit the number of paths in one request, by default to 48.
_PATHS_PER_REQUEST = 40
_CONNECT_SECONDS = 5
_READING = ("open", "read", "look up", "list", "check")


class _RecallState(msgspec.Struct):
    path: str
    requested: bool = False
    online: bool = False
    error_text: str = ""

    @property
    def has_failed(self) -> bool:
        """Ignore an error during a recall, when EOS may still report one from an earlier write to tape."""
        return bool(self.error_text) and not (self.online or self.requested)


class _RecallStates(msgspec.Struct):
    responses: list[_RecallState]


class XrootdStore(Store):
    checks_writes = True
    span = 8 * CHUNK_SIZE

    def __init__(self, name: str, settings: Xrootd) -> None:
        self.name = name
        self.has_tape = settings.tape
        self._settings = settings
        url = place_of(settings)[1]
        self._title = f"the store '{name}' ({url})"
        self._server = "/".join(url.split("/")[:3])
        self._base = url[len(self._server) + 1 :].rstrip("/")
        self._timeout = settings.timeout_seconds

    @cached_property
    def _client(self) -> Any:
        from XRootD import client

        # By default the client tries a dead server for many minutes. XRD_* variables override these.
        timeouts = {"ConnectionRetry": 1, "ConnectionWindow": _CONNECT_SECONDS, "StreamErrorWindow": 0}
        for name, value in (timeouts | {"TimeoutResolution": 1}).items():
            client.EnvPutInt(name, value)
        return client

    @cached_property
    def _files(self) -> Any:
        return self._client.FileSystem(self._server)

    def create(self) -> None:
        if not self.health().up:
            with suppress(ObjectExists):
                self._checked(
                    self._files.mkdir(self._base, _WITH_PARENTS, timeout=self._timeout),
                    "create",
                    "its folder",
                )

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self._send(self._path(key), key, chunks, max_size)

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        path, temporary = self._path(key), f"{self._base}/{INCOMING}/{temporary_name(key)}"
        try:
            self._send(temporary, key, chunks, max_size)
            # If the folder cannot be made, the move fails and says why.
            self._files.mkdir(path.rpartition("/")[0], _WITH_PARENTS, timeout=self._timeout)
            self._checked(self._files.mv(temporary, path, timeout=self._timeout), "write", key)
        except BaseException:
            self._files.rm(temporary, timeout=_CONNECT_SECONDS)
            raise

    def _send(self, path: str, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Write a new file and check it."""
        sent = SentChunks(key, chunks, max_size)
        self.require_up()
        file = self._client.File()
        file.set_property("WriteRecovery", "false")
        flags = _NEW | _MAKE_PATH | _ONLY_IF_CLOSED
        try:
            self._checked(file.open(f"{self._server}/{path}", flags, timeout=self._timeout), "write", key)
        except ObjectExists:
            with suppress(ObjectMissing):
                self.stat(key)
                raise
            raise StoreUnavailable(
                f"{self._title} cannot write {key}, because another write of that object has not finished"
            ) from None
        try:
            for chunk in _joined(sent, self._settings.chunk_bytes):
                self._checked(file.write(chunk, sent.size - len(chunk), timeout=self._timeout), "write", key)
            self._checked(file.sync(timeout=self._timeout), "write", key)
        except BaseException:
            # Before the close, which would mark the file as complete.
            self._remove_unfinished(path, max_size)
            file.close(timeout=_CONNECT_SECONDS)
            raise
        self._checked(file.close(timeout=self._timeout), "write", key)
        if not self._matches(path, sent):
            self._remove(path, key)
            raise StoreUnavailable(
                f"{self._title} reports a checksum for {key} that does not match the data that was sent"
            )

    def _matches(self, path: str, sent: SentChunks) -> bool:
        if (theirs := self._adler32(path, sent.key)) is None:
            return sent.matches(self._read(path, sent.key, 0, None))
        return (theirs, self._status(sent.key, path).size) == (sent.adler32, sent.size)

    def _remove_unfinished(self, path: str, max_size: int) -> None:
        """Remove the file unless it is complete. Another writer may have written it while this stalled."""
        outcome, status = self._files.stat(path, timeout=_CONNECT_SECONDS)
        if outcome.ok and (status.flags & _UNFINISHED or status.size < max_size):
            self._files.rm(path, timeout=_CONNECT_SECONDS)

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        yield from self._read(self._path(key), key, offset, size)

    def _read(self, path: str, key: str, offset: int, size: int | None) -> Iterator[bytes]:
        status = self._status(key, path)
        if status.flags & _OFFLINE:
            raise Offline(f"{self._title} has {key} only on tape, from which it must be recalled first")
        end, file = status.size if size is None else min(offset + size, status.size), self._client.File()
        self._checked(file.open(f"{self._server}/{path}", _READ, timeout=self._timeout), "open", key)
        try:
            while offset < end:
                length = min(self._settings.chunk_bytes, end - offset)
                if not (
                    chunk := self._checked(file.read(offset, length, timeout=self._timeout), "read", key)
                ):
                    raise StoreUnavailable(
                        f"{self._title} sent fewer bytes of {key} than the size that it reports for that "
                        "object"
                    )
                offset += len(chunk)
                yield chunk
        finally:
            file.close(timeout=_CONNECT_SECONDS)

    def stat(self, key: str) -> StoredObject:
        return StoredObject(key, self._status(key).size)

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        for key, status in self._walk(f"{check_key(folder)}/", after):
            if not status.flags & _UNFINISHED:
                yield StoredObject(key, status.size)

    def _walk(self, folder: str, after: str) -> Iterator[tuple[str, Any]]:
        """Yield the name and status of each file. `folder` is empty or ends with a slash."""
        found = {
            f"{folder}{name}{'/' if status.flags & _IS_DIRECTORY else ''}": status
            for name, status in self._listing(folder).items()
        }
        for key in sorted(found):
            if key.endswith("/"):
                if is_key(key[:-1]) and (key > after or after.startswith(key)):
                    yield from self._walk(key, after)
            elif key > after:
                yield key, found[key]

    def _listing(self, folder: str) -> dict[str, Any]:
        """Return each name's status. A listing with statuses omits the files whose status is unavailable."""
        path = f"{self._base}/{folder}".rstrip("/")
        names = [item.name for item in self._entries(path or "/", 0)]
        described = self._entries(path or "/", _WITH_STATUS) if names else ()
        found = {item.name: item.statinfo for item in described if item.statinfo}
        for name in set(names).difference(found):
            with suppress(ObjectMissing):
                answer = self._files.stat(f"{path}/{name}", timeout=self._timeout)
                found[name] = self._checked(answer, "list", path)
        return found

    def _entries(self, path: str, flags: int) -> Sequence[Any]:
        outcome, listing = self._files.dirlist(path, flags, self._timeout)
        if outcome.ok and outcome.code == _PARTIAL:
            raise StoreUnavailable(f"{self._title} returned an incomplete listing of {path}")
        with suppress(ObjectMissing):
            return [*self._checked((outcome, listing), "list", path)]
        return ()

    def unfinished(self) -> Iterator[str]:
        unclosed = {key for key, status in self._walk("", "") if status.flags & _UNFINISHED and is_key(key)}
        return iter(sorted(unclosed | final_keys(self._listing(INCOMING))))

    def discard_unfinished(self, key: str) -> None:
        path = self._path(key)
        for name in self._listing(INCOMING):
            if final_key(name) == key:
                self._remove(f"{self._base}/{INCOMING}/{name}", key)
        with suppress(ObjectMissing):
            if (
                self._checked(self._files.stat(path, timeout=self._timeout), "look up", key).flags
                & _UNFINISHED
            ):
                self._remove(path, key)

    def delete(self, key: str) -> None:
        self._remove(self._path(key), key)
        self.discard_unfinished(key)

    def _remove(self, path: str, key: str) -> None:
        with suppress(ObjectMissing):
            self._checked(self._files.rm(path, timeout=self._timeout), "delete", key)

    def health(self) -> Health:
        outcome, _ = self._files.stat(self._base or "/", timeout=min(self._timeout, 2 * _CONNECT_SECONDS))
        if outcome.code == _SERVER_ERROR and outcome.errno == _NOT_FOUND:
            return Health(False, f"the folder of {self._title} does not exist on the server", is_absent=True)
        return Health(True) if outcome.ok else Health(False, f"{self._title} is down: {_message(outcome)}")

    def adler32(self, key: str) -> int | None:
        return self._adler32(self._path(key), key)

    def _adler32(self, path: str, key: str) -> int | None:
        if not self._settings.query_checksum:
            return None
        outcome, reply = self._files.query(_CHECKSUM_QUERY, f"{path}?cks.type=adler32", self._timeout)
        if outcome.code != _SERVER_ERROR:
            self._checked((outcome, reply), "check", key)
        found = re.match(rb"adler32 ([0-9a-fA-F]{1,8})", reply or b"")
        return int(found[1], 16) if outcome.ok and found else None

    def recall(self, keys: Sequence[str]) -> None:
        """Request a recall, unless one is in progress.

        EOS allows only 64 requests for a file, and keeps the file on disk until each has been released.
        """
        for batch in batched((key for key in keys if self._status(key).flags & _OFFLINE), _PATHS_PER_REQUEST):
            if paths := self._not_requested(batch):
                self._checked(self._files.prepare(paths, _STAGE, timeout=self._timeout), "recall", batch[0])

    def failed_recalls(self, keys: Sequence[str]) -> dict[str, str]:
        states = (
            pair for batch in batched(keys, _PATHS_PER_REQUEST) for pair in self._recall_states(batch).items()
        )
        return {key: show(state.error_text[:300]) for key, state in states if state.has_failed}

    def _not_requested(self, keys: Sequence[str]) -> Sequence[str]:
        """Return the paths of the objects for which no recall is under way."""
        states = self._recall_states(keys)
        return [self._path(key) for key in keys if not (key in states and states[key].requested)]

    def _recall_states(self, keys: Sequence[str]) -> dict[str, _RecallState]:
        """Return the state of each object's recall, or nothing if the server does not offer this query."""
        by_path = {self._path(key): key for key in keys}
        outcome, reply = self._files.query(_PREPARE_QUERY, "\n".join(("*", *by_path)), self._timeout)
        if outcome.code != _SERVER_ERROR:
            self._checked((outcome, reply), "look up", keys[0])
        try:
            answer = msgspec.json.decode((reply or b"").partition(b"\0")[0], type=_RecallStates)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return {}
        return {by_path[item.path]: item for item in answer.responses if item.path in by_path}

    def is_ready(self, key: str) -> bool:
        return not self._status(key).flags & _OFFLINE

    def is_on_tape(self, key: str) -> bool:
        return bool(self._status(key).flags & _ON_TAPE)

    def release(self, keys: Sequence[str]) -> None:
        """Release the objects, except those for which a recall is in progress."""
        for batch in batched(keys, _PATHS_PER_REQUEST):
            if paths := self._not_requested(batch):
                self._checked(self._files.prepare(paths, _EVICT, timeout=self._timeout), "release", batch[0])

    def _path(self, key: str) -> str:
        return f"{self._base}/{check_key(key)}"

    def _status(self, key: str, path: str = "") -> Any:
        status = self._checked(
            self._files.stat(path or self._path(key), timeout=self._timeout), "look up", key
        )
        if status.flags & _UNFINISHED:
            raise ObjectMissing(f"{self._title} has only an unfinished upload of {key}")
        return status

    def _checked(self, answer: tuple[Any, Any], verb: str, key: str) -> Any:
        outcome, result = answer
        if outcome.ok:
            return result
        number = outcome.errno if outcome.code == _SERVER_ERROR else None
        if number in (_NOT_FOUND, _BAD_MEDIUM):
            self.require_up()
        kinds: dict[int | None, type[LongholdError]] = {
            # A file is opened just after the server has said that it exists.
            _NOT_FOUND: StoreUnavailable if verb in ("write", "open", "read") else ObjectMissing,
            _EXISTS: ObjectExists,
            _NO_SPACE: StoreUnavailable if verb in _READING else DiskFull,
            _OVER_QUOTA: StoreUnavailable if verb in _READING else DiskFull,
            _UNSUPPORTED: StoreUnavailable if verb in _READING else StoreError,
            _BAD_MEDIUM: StoreError if verb == "read" else StoreUnavailable,
        }
        raise kinds.get(number, StoreUnavailable)(f"{self._title} cannot {verb} {key}: {_message(outcome)}")


def _message(outcome: Any) -> str:
    return show(re.sub(r"^\[\w+\] ", "", outcome.message).strip()[:300])


def _joined(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    kept, length = [], 0
    for chunk in chunks:
        kept.append(chunk)
        if (length := length + len(chunk)) >= size:
            yield b"".join(kept)
            kept, length = [], 0
    if length:
        yield b"".join(kept)

"""A store on any remote that the program rclone can reach.

On some remotes a partial upload is visible, so every object is uploaded to `.incoming/` and then moved.

When rclone renames a file onto another, it deletes that other file first, and a crash could leave neither.
`replace` therefore renames the old object into `.replaced/`, and no rename is allowed to overwrite. A file in
`.replaced/` counts as the object while its key is free. It is removed only after the key was seen to be
taken, so an object survives even if two machines work on it at the same time.
"""

import errno
import hashlib
import re
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from longhold.config.stores import Rclone
from longhold.errors import LongholdError, ObjectExists, ObjectMissing, StoreUnavailable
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
    temporary_name,
)
from longhold.stores.rclone_process import ROOT, NotFound, RcloneProcess

REPLACED = ".replaced"
# Buckets have no empty folders. This file tells a new store from one that has disappeared.
_MARKER = f"{INCOMING}/keep"
_MARKER_TEXT = b"longhold keeps unfinished uploads in this folder.\n"
_DOWN_HINT = "Check that the store's `remote` in the settings is correct, and that its server has the folder."
_NAMES_AND_SIZES = {"noModTime": True, "noMimeType": True}


class RcloneStore(Store):
    answers_slowly = True
    span = 8 * CHUNK_SIZE

    def __init__(self, name: str, settings: Rclone) -> None:
        self.name, self.max_bytes = name, settings.max_bytes
        self._settings = settings
        self._title = f"the store '{name}' ({settings.remote})"
        self._rclone = RcloneProcess(settings, self._title)
        self._made_folders = {""}

    def close(self) -> None:
        self._rclone.close()

    def create(self) -> None:
        with self._locked("/"):
            if self._size(_MARKER) is None:
                self._rclone.call("create its folder", "operations/mkdir", fs=ROOT, remote="")
                self._rclone.upload("create its folder", _MARKER, [_MARKER_TEXT], len(_MARKER_TEXT))

    def health(self) -> Health:
        try:
            if self._entries(""):
                return Health(True)
        except LongholdError as error:
            return Health(False, str(error))
        return Health(False, self._absent, _DOWN_HINT, is_absent=True)

    @property
    def _absent(self) -> str:
        return f"the folder of {self._title} is missing or empty"

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        sent = SentChunks(check_key(key), chunks, max_size)
        if key in final_keys(self._replaced_if_up()):
            raise ObjectExists(f"{self._title} already has {key}")
        with self._incoming(sent, max_size) as temporary, self._locked(key):
            is_whole = self._size(temporary) == sent.size
            # Another writer that has finished first may have removed the temporary file.
            if not is_whole and self._size(key) is None:
                raise StoreUnavailable(f"{key} did not arrive whole in {self._title}")
            if not is_whole or not self._move_if_free(temporary, key, sent.size):
                raise ObjectExists(f"{self._title} already has {key}")
            if sent.size > CHUNK_SIZE:  # What earlier tries of a small write left is not worth a request.
                with suppress(LongholdError):
                    self._remove_all(INCOMING, key)

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        sent = SentChunks(check_key(key), chunks, max_size)
        self.require_up()
        with self._incoming(sent, max_size) as temporary:
            sent.require_same(self._download(temporary, key, 0, None), self.name)
            with self._locked(key):
                if self._can_rename:
                    self._swap(temporary, key, sent.size)
                else:  # Here rclone copies the file, and a copy in a bucket overwrites in one step.
                    self._move(temporary, key, sent.size, {"IgnoreTimes": True})

    def _swap(self, temporary: str, key: str, size: int) -> None:
        self._end_replacement(key)
        self._make_folder(REPLACED)
        old = f"{REPLACED}/{temporary_name(key)}"
        with self._locked(f"{_folder_of(key)}/."):  # A listing of the folder would miss the key.
            try:
                with suppress(NotFound):
                    self._move(key, old, size, {"IgnoreExisting": True})
                if not self._move_if_free(temporary, key, size):
                    raise StoreUnavailable(f"another process wrote {key} in {self._title} at the same time")
            except BaseException:
                with suppress(LongholdError):
                    self._end_replacement(key)
                raise
        self._remove(old)

    def _end_replacement(self, key: str) -> None:
        """Put the old object back if a replacement has left its key free. Otherwise remove the old object."""
        for path, size in self._files_for(REPLACED, key).items():
            if not self._move_if_free(path, key, size) and self._size(key) is not None:
                self._remove(path)

    @cached_property
    def _can_rename(self) -> bool:
        return bool(self._rclone.call("open its remote", "operations/fsinfo", fs=ROOT)["Features"]["Move"])

    @contextmanager
    def _incoming(self, sent: SentChunks, max_size: int) -> Iterator[str]:
        """Yield the path of a temporary file with this content. The caller moves the file to its key."""
        temporary = f"{INCOMING}/{temporary_name(sent.key)}"
        try:
            self._rclone.upload(f"write {sent.key}", temporary, sent, max_size)
            self._make_folder(_folder_of(sent.key))
            yield temporary
        except BaseException:
            with suppress(LongholdError):
                self._remove(temporary)
            raise

    def unfinished(self) -> Iterator[str]:
        return iter(sorted(final_keys([*self._replaced_if_up(), *self._entries(INCOMING)])))

    def discard_unfinished(self, key: str) -> None:
        with self._locked(check_key(key)):
            if self._replaced_if_up():
                self._end_replacement(key)
            self._remove_all(INCOMING, key)

    def delete(self, key: str) -> None:
        with self._locked(check_key(key)):
            # The old object goes first, because it would count again once the key is free.
            if self._replaced_if_up():
                self._remove_all(REPLACED, key)
            self._remove_all(INCOMING, key)
            if not self._remove(key):
                self.require_up()

    def stat(self, key: str) -> StoredObject:
        return StoredObject(key, self._locate(check_key(key))[1])

    def _locate(self, key: str) -> tuple[str, int]:
        """Return the path and the size of the file that holds an object."""
        if (size := self._size(key)) is not None:
            return key, size
        for name, size in self._replaced_if_up().items():
            if final_key(name) == key:
                return f"{REPLACED}/{name}", size
        if (size := self._size(key)) is not None:  # A replacement or an outage may have just ended.
            return key, size
        raise ObjectMissing(f"{self._title} does not have {key}")

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if size == 0:
            self.stat(key)
            return
        try:
            yield from self._download(check_key(key), key, offset, size)
        except NotFound:
            path, total = self._locate(key)
            if offset < total:
                yield from self._download(path, key, offset, size)

    def _download(self, path: str, key: str, offset: int, size: int | None) -> Iterator[bytes]:
        """Yield a range of a file. Before the first byte, raise `NotFound` if rclone does not offer it."""
        wanted = {"Range": f"bytes={offset}-{offset + size - 1 if size else ''}"} if offset or size else {}
        with self._rclone.download(f"read {key}", path, wanted) as reply:
            left = _announced_length(reply.headers, offset, size) if reply.status in (200, 206) else None
            if left is None:
                raise NotFound(f"{self._title} cannot read {key}: rclone did not send the requested bytes")
            while left and (chunk := reply.read(min(CHUNK_SIZE, left))):
                left -= len(chunk)
                yield chunk
            if left or reply.read(1):
                raise StoreUnavailable(f"{self._title} cannot read {key}: the reply has the wrong length")

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        check_key(folder)
        replaced = {final_key(name): size for name, size in reversed(self._replaced_if_up().items())}
        yield from self._walk(folder, after, replaced)

    def _walk(self, folder: str, after: str, replaced: dict[str, int]) -> Iterator[StoredObject]:
        with self._locked(f"{folder}/."):
            found = {f"{folder}/{name}": size for name, size in self._entries(folder).items()}
        if not found:
            self.require_up()
        found = {key: size for key, size in replaced.items() if _folder_of(key) == folder} | found
        for key in sorted(found):
            if key.endswith("/"):
                if key > after or after.startswith(key):
                    yield from self._walk(key[:-1], after, replaced)
            elif key > after:
                yield StoredObject(key, found[key])

    def _replaced_if_up(self) -> dict[str, int]:
        """Return the entries of `.replaced/`. Raise if the store is down or has disappeared."""
        if not (top := self._entries("")):
            raise StoreUnavailable(self._absent, _DOWN_HINT)
        return self._entries(REPLACED) if f"{REPLACED}/" in top else {}

    def _entries(self, folder: str) -> dict[str, int]:
        """Return the sizes of what a folder holds, by name. The name of a subfolder ends with a slash."""
        action = f"list {folder or 'its folder'}"
        try:
            reply = self._rclone.call(action, "operations/list", fs=ROOT, remote=folder, opt=_NAMES_AND_SIZES)
        except NotFound:
            return {}
        return dict(sorted((item["Name"] + "/" * item["IsDir"], item["Size"]) for item in reply["list"]))

    def _files_for(self, folder: str, key: str) -> dict[str, int]:
        entries = self._entries(folder)
        return {f"{folder}/{name}": size for name, size in entries.items() if final_key(name) == key}

    def _size(self, path: str) -> int | None:
        options = _NAMES_AND_SIZES | {"filesOnly": True}
        try:
            reply = self._rclone.call(f"look up {path}", "operations/stat", fs=ROOT, remote=path, opt=options)
        except NotFound:
            return None
        return None if reply["item"] is None else int(reply["item"]["Size"])

    def _make_folder(self, folder: str) -> None:
        """Make folders one at a time, because Google Drive would accept two folders with the same name."""
        if folder not in self._made_folders:
            with self._locked("/"):
                self._rclone.call(f"write to {folder}", "operations/mkdir", fs=ROOT, remote=folder)
            self._made_folders.add(folder)

    def _move(self, source: str, target: str, size: int, options: dict[str, Any]) -> None:
        paths = {"srcFs": ROOT, "srcRemote": source, "dstFs": ROOT, "dstRemote": target}
        self._rclone.call(f"write {target}", "operations/movefile", size, _config=options, **paths)

    def _move_if_free(self, source: str, target: str, size: int) -> bool:
        """Return whether the file was moved. If the target exists, rclone leaves both and reports success."""
        self._move(source, target, size, {"IgnoreExisting": True})
        return self._size(source) is None

    def _remove(self, path: str) -> bool:
        """Return whether there was such a file."""
        try:
            self._rclone.call(f"delete {path}", "operations/deletefile", fs=ROOT, remote=path)
        except NotFound:
            return False
        return True

    def _remove_all(self, folder: str, key: str) -> None:
        for path in self._files_for(folder, key):
            self._remove(path)

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        """Exclude the other threads and processes of this machine, because rclone has no exclusive create.

        The lock is the name of an abstract socket. It needs no file, and it ends with its process.
        """
        digest = hashlib.sha256(f"{self._settings.remote.rstrip('/')}\0{name}".encode()).hexdigest()
        deadline = time.monotonic() + self._settings.timeout_seconds
        with socket.socket(socket.AF_UNIX) as lock:
            while True:
                try:
                    lock.bind(f"\0longhold-rclone-{digest}")
                    break
                except OSError as error:
                    if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                        raise StoreUnavailable(
                            f"{self._title} cannot take its turn among longhold's processes: {error.strerror}"
                        ) from error
                    time.sleep(0.01)
            yield


def _folder_of(key: str) -> str:
    return key.rpartition("/")[0]


def _announced_length(headers: Mapping[str, str], offset: int, size: int | None) -> int | None:
    """Return how many bytes a reply must contain, or None if it is not the range that was asked for."""
    if found := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", "")):
        start, end, total = int(found[1]), int(found[2]) + 1, int(found[3])
    elif "Content-Range" not in headers and headers.get("Content-Length", "").isdigit():
        start, end = 0, (total := int(headers["Content-Length"]))
    else:
        return None
    is_as_asked = start <= end and (start, end) == (offset, min(offset + size, total) if size else total)
    return end - start if is_as_asked and "Content-Encoding" not in headers else None

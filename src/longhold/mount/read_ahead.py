"""Fetch small files in batches when a program such as `cp` or `rsync` works through a folder."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from longhold.errors import LongholdError
from longhold.model import Entry
from longhold.nearline.archived import VersionReader
from longhold.util.names import parent, split

_MAX_FILE_BYTES = 2**17
_MAX_BATCH_BYTES = 4 * 2**20
_MAX_BATCH_FILES = 250
_KEEP_SECONDS = 5  # A pause of retrieval takes effect after this time at the latest.


class ReadAhead:
    """Keeps one batch, by SHA-256. Threads need no lock, because a batch is replaced and never changed."""

    def __init__(self) -> None:
        self._batch: dict[bytes | None, bytes] = {}
        self._expiry = 0.0
        self._previous = b"/"

    def read(self, reader: VersionReader, file: Entry, wanted: range) -> Iterator[bytes]:
        if file.size > _MAX_FILE_BYTES:
            return reader.read(file, wanted)
        previous, self._previous = self._previous, file.path
        content = self._batch.get(file.sha256) if time.monotonic() < self._expiry else None
        if content is None:
            content = b"".join(reader.read(file, range(file.size)))
            if previous < file.path and parent(previous) == parent(file.path):
                with suppress(LongholdError):  # The file that is the cause reports it when it is opened.
                    self._fetch_after(reader, file)
        return iter([content[wanted.start : wanted.stop]])

    def _fetch_after(self, reader: VersionReader, file: Entry) -> None:
        files, room, batch = [], _MAX_BATCH_BYTES, {}

        def keep(entry: Entry, chunks: Iterable[bytes | memoryview]) -> None:
            batch[entry.sha256] = b"".join(chunks)

        for entry in reader.children(parent(file.path), split(file.path)[1], _MAX_BATCH_FILES):
            # Another pack may be on tape, but this one has just been read.
            is_near = entry.has_content and entry.location[0] == file.location[0]
            if is_near and 0 < entry.size <= min(room, _MAX_FILE_BYTES):
                files.append(entry)
                room -= entry.size
        reader.read_files(files, keep)
        self._batch, self._expiry = batch, time.monotonic() + _KEEP_SECONDS

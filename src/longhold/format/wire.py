"""The form in which a client sends a pack to the server.

Each entry is sent as its index line. A file's line is followed by its content and its SHA-256, unless the
holding has that content. An empty line and the SHA-256 of all the lines end the stream. The server trusts no
tar headers, offsets or manifests from the client, and makes those itself.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from longhold.errors import BadPack
from longhold.format.checksums import Sha256
from longhold.format.index import Line, encode_line, entry_of
from longhold.format.writer import MAX_INDEX
from longhold.model import Entry

CHUNK_SIZE = 2**20
# This is sent in place of the digest of a file that changed while it was read.
VOID = bytes(32)
MAX_LINE = 4 * 2**20

_UNKNOWN = VOID.hex()
_decoder = msgspec.json.Decoder(Line)


class WireWriter:
    """Writes the wire form. It has the same methods as `PackWriter`."""

    def __init__(self) -> None:
        self.listed = 0
        self._pending: list[bytes] = []
        self._pending_size = self._index_size = 0
        self._lines = hashlib.sha256()

    @property
    def has_chunk(self) -> bool:
        return self._pending_size >= CHUNK_SIZE

    @property
    def index_is_full(self) -> bool:
        return self._index_size >= MAX_INDEX // 2

    def note(self, entry: Entry) -> None:
        self._lines.update(line := encode_line(entry))
        self._pending.append(line)
        self._pending_size += len(line)
        self._index_size += len(line)
        self.listed += 1

    def reuse(self, file: Entry) -> None:
        """Add a file whose content the server has. The server finds that content by its digest."""
        file.reused = True
        self.note(file)

    def link(self, file: Entry, path: bytes) -> None:
        """Add a hard link. The server finds the content by the `target`, and checks it by the digest."""
        self.note(Entry(path, "hardlink", sha256=file.sha256, target=file.path))

    def add(self, entry: Entry, content: bytes) -> None:
        self.note(entry)
        entry.sha256 = hashlib.sha256(content).digest()
        self._pending += content, entry.sha256
        self._pending_size += entry.size

    def stream(self, entry: Entry, chunks: Iterable[bytes]) -> Iterator[bytes]:
        self.note(entry)
        yield from self.flush()
        digest, left = Sha256(entry.size), entry.size
        try:
            for chunk in chunks:
                digest.update(chunk)
                left -= len(chunk)
                yield chunk
        except OSError:
            yield from (bytes(min(rest, CHUNK_SIZE)) for rest in range(left, 0, -CHUNK_SIZE))
            self._pending.append(VOID)
            self.listed -= 1
            raise
        entry.sha256 = digest.digest()
        self._pending.append(entry.sha256)

    def flush(self) -> Iterator[bytes]:
        chunk, self._pending, self._pending_size = b"".join(self._pending), [], 0
        yield chunk

    def close(self) -> Iterator[bytes]:
        self._pending += b"\n", self._lines.digest()
        return self.flush()


class WireReader:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def entries(self) -> Iterator[Entry]:
        """Yield the entries. A hard link has only its path, its target and its digest.

        After each file that is not `reused`, the caller must `take` the file's content and then its digest.
        """
        lines = hashlib.sha256()
        while (text := self._stream.readline(MAX_LINE)) != b"\n":
            if not text.endswith(b"\n"):
                raise BadPack(
                    f"the uploaded data is incomplete, or has a file description of more than {MAX_LINE:,} "
                    "bytes"
                )
            lines.update(text)
            try:
                yield _entry(_decoder.decode(text))
            except (ValueError, RecursionError) as error:
                raise BadPack(
                    f"a file description in the uploaded data cannot be read: {str(error)[:300]!a}"
                ) from None
        if self.take(len(VOID)) != lines.digest() or self._stream.read(1):
            raise BadPack("the file descriptions in the uploaded data do not match their checksum")

    def take(self, size: int) -> bytes:
        if len(content := self._stream.read(size)) < size:
            raise BadPack("the uploaded data is incomplete")
        return content


def _entry(line: Line) -> Entry:
    line.offset, line.content_pack, line.format, line.checksums, line.link_group = 0, None, None, (), 0
    if line.kind == "hardlink":  # Its path and target are validated like those of a symlink.
        link = entry_of(Line(line.path, "symlink", target=line.target))
        return replace(link, kind="hardlink", sha256=bytes.fromhex(line.sha256 or ""))
    if line.kind == "file":
        line.sha256 = line.sha256 if line.reused else _UNKNOWN
    elif line.size or line.reused or line.kind == "deleted":
        raise ValueError(f"{line.path!r} cannot be a {line.kind} of {line.size} bytes")
    return entry_of(line)

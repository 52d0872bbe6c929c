"""Build a pack from a client's upload.

The server computes offsets, digests and sizes, and checks the rest.
"""

import stat
from collections.abc import Iterator
from typing import BinaryIO

from msgspec.structs import replace

from longhold.errors import BadPack, TooLarge
from longhold.format.nesting import folders_above, is_too_deep
from longhold.format.wire import CHUNK_SIZE, VOID, WireReader
from longhold.format.writer import MAX_INDEX, PackWriter
from longhold.integrity.reusable_content import ReusableContent
from longhold.model import Entry, Finding
from longhold.nearline.archived import VersionReader
from longhold.nearline.messages import MAX_PATH_LENGTH
from longhold.nearline.put_packer import Packed
from longhold.packio.content import pack_of, point_at
from longhold.privilege.access import Advance, without_privileges
from longhold.util.names import as_folder, show

MAX_ENTRIES = 200_000
_MAX_NAME = 1020
_MAX_ID = 2**32 - 1
_PRIVILEGES = (
    "this path was stored without its setuid and setgid bits and its system attributes, "
    "because the server does not accept those from a client"
)


class _Changed(OSError):
    """The client's file changed while it was read."""


class PackReceiver:
    def __init__(
        self,
        stream: BinaryIO,
        writer: PackWriter,
        newest: VersionReader | None,
        content: ReusableContent | None,
        base: bytes,
        max_file_bytes: int | None,
        advance: Advance,
    ) -> None:
        self._wire = WireReader(stream)
        self._writer = writer
        self._newest = newest
        self._content = content
        self._base = as_folder(base)
        self._max_file_bytes = max_file_bytes
        self._advance = advance
        self._seen: dict[bytes, Entry | None] = {}
        self._findings: list[Finding] = []

    def chunks(self, size: int, entries: int) -> Iterator[bytes]:
        """Yield the pack's bytes.

        Raise if it has more than `size` bytes of content, or more than `entries`.
        """
        writer = self._writer
        for entry in self._wire.entries():
            self._check(entry)
            size -= 0 if entry.reused else entry.size
            if size < 0 or len(self._seen) >= entries or writer.index_size > 2 * MAX_INDEX:
                raise BadPack("the client sent more data than it had announced")
            if entry.xattrs or entry.mode & (stat.S_ISUID | stat.S_ISGID):
                entry = self._unprivileged(entry)
            self._seen[entry.path] = entry
            if entry.kind == "hardlink":
                writer.link(self._file_for(entry), entry.path)
            elif entry.kind != "file":
                writer.note(entry)
            elif entry.reused:
                writer.reuse(point_at(entry, self._content_for(entry)))
                self._advance(1, entry.size)
            elif entry.size <= CHUNK_SIZE:
                writer.add(entry, self._wire.take(entry.size))
                _compare(entry, self._wire.take(len(VOID)))
                self._advance(1, entry.size)
            else:
                yield from self._stream(entry)
            if writer.has_chunk:
                yield from writer.flush()
        self._check_is_a_tree()
        yield from writer.close()

    def outcome(self) -> Packed:
        return Packed(self._writer.pack, self._writer.entries, self._findings, [], self._writer.void_size)

    def _check(self, entry: Entry) -> None:
        path = entry.path
        if len(path) > _MAX_NAME and (
            len(path) > MAX_PATH_LENGTH or max(map(len, path.split(b"/"))) > _MAX_NAME
        ):
            limit = (
                f"a server accepts paths of up to {MAX_PATH_LENGTH:,} bytes and names of up to "
                f"{_MAX_NAME:,} bytes"
            )
            raise TooLarge(f"{show(path[:300])}... is too long: {limit}")
        if path in self._seen or not path.startswith(self._base):
            raise BadPack(f"{show(path[:300])} was sent twice, or is outside the paths of this put")
        names = (entry.target or b"", *(entry.xattrs or ()))
        if entry.uid > _MAX_ID or entry.gid > _MAX_ID or 0 in b"".join(names):
            raise BadPack(f"{show(path[:300])} has an invalid owner, link target or attribute")
        if self._max_file_bytes and entry.size > self._max_file_bytes:
            raise TooLarge(
                f"{show(path[:300])} is larger than this archive allows (the setting put.max_file_bytes)"
            )

    def _unprivileged(self, entry: Entry) -> Entry:
        """Remove the entry's privileges, as a client can claim any owner and root may later restore it."""
        plain = without_privileges(entry)
        if (plain.mode, plain.xattrs) != (entry.mode, entry.xattrs):
            self._findings.append(Finding("skipped", "metadata", entry.path, _PRIVILEGES))
            plain.ctime_ns = 0  # A later put must not treat the file as unchanged.
        return plain

    def _stream(self, file: Entry) -> Iterator[bytes]:
        claimed = b""

        def content() -> Iterator[bytes]:
            nonlocal claimed
            for left in range(file.size, 0, -CHUNK_SIZE):
                yield (chunk := self._wire.take(min(left, CHUNK_SIZE)))
                self._advance(0, len(chunk))
            if (claimed := self._wire.take(len(VOID))) == VOID:
                raise _Changed

        try:
            yield from self._writer.stream(file, content())
        except _Changed:
            self._seen[file.path] = None
        else:
            _compare(file, claimed)
            self._advance(1, 0)

    def _content_for(self, file: Entry) -> Entry:
        found = self._content.find([file.sha256 or b""]).get(file.sha256) if self._content else None
        if not found or found.size != file.size:
            raise BadPack(f"{show(file.path[:300])} refers to content that the holding does not have")
        return found

    def _file_for(self, link: Entry) -> Entry:
        assert link.target
        file = self._seen.get(link.target)
        if file and file.kind != "file":
            file = None
        if not file and self._newest:
            stored = self._newest.lookup([link.target]).get(link.target)
            if stored and self._newest.can_reuse(stored):
                file = replace(stored, content_pack=pack_of(stored))
        if not file or file.sha256 != link.sha256 or not file.shared:
            raise BadPack(f"{show(link.path[:300])} is a hard link to a file that is not in the holding")
        return file

    def _check_is_a_tree(self) -> None:
        filled = {path for path, entry in self._seen.items() if not entry or entry.kind != "gone"}
        if is_too_deep(self._seen):
            raise TooLarge("the folders are nested too deeply for a server")
        for above in folders_above(filled):
            if above in self._seen and getattr(self._seen[above], "kind", "file") != "directory":
                raise BadPack(f"{show(above[:300])} is not a folder, but the client sent paths inside it")


def _compare(file: Entry, claimed: bytes) -> None:
    if file.sha256 != claimed:
        raise BadPack(
            f"{show(file.path[:300])} was damaged on its way to the server: its SHA-256 checksum "
            "does not match"
        )

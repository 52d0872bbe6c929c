"""Write a pack in one pass: payload first, tag files last."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace
from zlib_ng import zlib_ng

from longhold.format import FORMAT_VERSION
from longhold.format.checksums import Sha256
from longhold.format.index import encode_line, require_readable
from longhold.format.tar import BLOCK, file_header, nameless, padding, payload_name
from longhold.model import Entry, Pack

_CHUNK = 2**20
# Long paths and extended attributes can make an index large. A pack should be closed at this size.
MAX_INDEX = 16 * 2**20
DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
# Neither BagIt nor `sha256sum -c` accepts an empty manifest.
PLACEHOLDER_NAME = b"data/no-files.txt"
PLACEHOLDER = b"This bag holds no file content. Its entries are in index.jsonl.\n"


def max_overhead(entries: int) -> int:
    """Return an upper bound for the size of a pack's headers, manifest and index."""
    return entries * 8192 + 4 * MAX_INDEX


def expected_size(paths: Iterable[bytes], member_sizes: Sequence[int]) -> int:
    """Estimate the size of a pack whose index has these paths, and whose members have these sizes."""
    lengths = list(map(len, paths))
    line = 250 + sum(lengths) // max(len(lengths), 1)
    members = sum([size + -size % BLOCK for size in member_sizes]) + len(member_sizes) * (BLOCK + line // 2)
    return members + len(lengths) * line


class PackWriter:
    """Turns entries into a pack. The caller stores every chunk that `flush`, `stream` and `close` yield."""

    def __init__(self, pack_id: str, info: Mapping[str, str]) -> None:
        self.entries: list[Entry] = []
        self.void_size = 0
        self.id = pack_id
        self._bag = pack_id.encode() + b"/"
        self._info = info
        self._pending: list[bytes] = []
        self._size = 0
        self._sent = 0
        self._adler32 = 1
        self._index = bytearray()
        self._manifest = bytearray()
        self._reused = bytearray()
        self._offsets: dict[bytes, int] = {}  # Of the content in this pack, by its digest.
        self._payload_files = 0
        self._payload_size = 0
        self._pack: Pack | None = None

    @property
    def has_chunk(self) -> bool:
        return self._size - self._sent >= _CHUNK

    @property
    def index_size(self) -> int:
        return len(self._index)

    @property
    def index_is_full(self) -> bool:
        return len(self._index) >= MAX_INDEX

    @property
    def pack(self) -> Pack:
        assert self._pack, "the pack is not closed"
        return self._pack

    def note(self, entry: Entry) -> None:
        """Add an entry that has no content of its own in this pack."""
        self._index += encode_line(entry)
        self.entries.append(entry)
        if entry.sha256 and not entry.is_in_nlds:
            self._reused += b"%s  %s\n" % (entry.sha256.hex().encode(), payload_name(entry.path))

    def reuse(self, file: Entry) -> None:
        """Add a file that has the digest and the location of content that is stored already."""
        file.reused, file.link_group = True, 1 + secrets.randbelow(2**53) if file.shared else 0
        self.note(file)

    def reuse_own(self, file: Entry, sha256: bytes) -> bool:
        """Add the file as a reference if this pack has its content, and return whether it has."""
        if offset := self._offsets.get(sha256):
            file.sha256, file.offset = sha256, offset
            self.reuse(file)
        return bool(offset)

    def link(self, file: Entry, path: bytes) -> None:
        """Add a hard link to a file."""
        self.note(replace(file, path=path, kind="hardlink"))

    def add(self, entry: Entry, content: bytes, may_reuse: bool = True) -> None:
        """Add a file that is in memory, and fill in the entry's digest and offset."""
        sha256 = hashlib.sha256(content).digest()
        if not (sha256 in self._offsets and may_reuse and content and self.reuse_own(entry, sha256)):
            name = self._begin(entry)
            self._pending.append(content)
            self._end(entry, name, sha256)

    def stream(self, entry: Entry, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Add a file of `entry.size` bytes. If `chunks` raises, so does this, and the pack stays valid."""
        name = self._begin(entry)
        yield from self.flush()
        digest = Sha256(entry.size)
        left = entry.size
        try:
            for chunk in chunks:
                digest.update(chunk)
                left -= len(chunk)
                yield self._send(chunk)
            if left:
                raise ValueError(f"the content differs by {abs(left)} bytes from the entry's size")
        except OSError:
            while left:
                zeros = bytes(min(left, _CHUNK))
                digest.update(zeros)
                left -= len(zeros)
                yield self._send(zeros)
            self._end(entry, name, digest.digest(), void=True)
            raise
        self._end(entry, name, digest.digest())

    def flush(self) -> Iterator[bytes]:
        chunk = b"".join(self._pending)
        self._pending.clear()
        yield self._send(chunk)

    def close(self) -> Iterator[bytes]:
        require_readable(index := bytes(self._index))
        if not self._payload_files:
            self._add_member(PLACEHOLDER_NAME, PLACEHOLDER)
            self._list_payload(PLACEHOLDER_NAME, hashlib.sha256(PLACEHOLDER).digest(), len(PLACEHOLDER))
        info = {
            "Bagging-Date": time.strftime("%Y-%m-%d", time.gmtime()),
            "Payload-Oxum": f"{self._payload_size}.{self._payload_files}",
            "Longhold-Format": str(FORMAT_VERSION),
            **self._info,
        }
        tag_files = {
            b"bagit.txt": DECLARATION,
            b"bag-info.txt": "".join(f"{key}: {value}\n" for key, value in info.items()).encode(),
            b"manifest-sha256.txt": bytes(self._manifest),
            b"reused-sha256.txt": bytes(self._reused),
            b"index.jsonl": index,
        }
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in tag_files.items()}
        offsets = {name: self._add_member(name, content) for name, content in tag_files.items()}
        tag_manifest = b"".join(b"%s  %s\n" % (digest.encode(), name) for name, digest in digests.items())
        self._add_member(b"tagmanifest-sha256.txt", tag_manifest)
        self._append(bytes(2 * BLOCK))
        yield from self.flush()
        self._pack = Pack(
            id=self.id,
            size=self._sent,
            adler32=self._adler32,
            index_offset=offsets[b"index.jsonl"],
            index_size=len(self._index),
            index_sha256=digests[b"index.jsonl"],
        )

    def _begin(self, entry: Entry) -> bytes:
        name = nameless(self._size) if entry.kind == "deleted" else payload_name(entry.path)
        header = file_header(self._bag + name, entry.size, entry.mode, entry.uid, entry.gid, entry.mtime)
        self._pending.append(header)
        entry.offset = self._size = self._size + len(header)
        return name

    def _end(self, entry: Entry, name: bytes, sha256: bytes, void: bool = False) -> None:
        if filler := -entry.size % BLOCK:
            self._pending.append(bytes(filler))
        self._size += entry.size + filler
        self._list_payload(name, sha256, entry.size)
        entry.sha256 = sha256
        self._index += encode_line(entry, None if name[4:] == entry.path else name.decode(), void)
        if void:
            self.void_size += entry.size
        else:
            self.entries.append(entry)
            self._offsets[sha256] = entry.offset

    def _list_payload(self, name: bytes, sha256: bytes, size: int) -> None:
        self._manifest += b"%s  %s\n" % (sha256.hex().encode(), name)
        self._payload_files += 1
        self._payload_size += size

    def _add_member(self, name: bytes, content: bytes) -> int:
        self._append(file_header(self._bag + name, len(content), 0o644, 0, 0, int(time.time())))
        offset = self._size
        self._append(content)
        self._append(padding(len(content)))
        return offset

    def _append(self, data: bytes) -> None:
        self._pending.append(data)
        self._size += len(data)

    def _send(self, chunk: bytes) -> bytes:
        self._adler32 = zlib_ng.adler32(chunk, self._adler32)
        self._sent += len(chunk)
        return chunk

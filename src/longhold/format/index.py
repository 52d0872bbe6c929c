"""The index of a pack: one JSON object per line, with the metadata that tar and BagIt cannot hold."""

import hashlib
from itertools import islice, product
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from longhold.errors import Damaged, LongholdError
from longhold.model import NLDS_OFFSET, Entry, Kind, Pack, stand_in_checksum
from longhold.util.names import is_plain_path, quote, unquote

_PIECE, _MAX_TRIES = 64, 1024

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Signed = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Line(Struct, omit_defaults=True, gc=False):
    path: str
    kind: Kind
    size: Count = 0
    mode: Annotated[int, Meta(ge=0, le=0o7777)] = 0
    uid: Count = 0
    gid: Count = 0
    mtime: Signed = 0
    mtime_nsec: Annotated[int, Meta(ge=0, lt=10**9)] = 0
    ctime_ns: Signed = 0
    inode: Count = 0
    sha256: str | None = None
    offset: Count = 0
    sparse: bool = False
    shared: bool = False
    target: str | None = None
    content_pack: Count | None = None
    xattrs: dict[str, bytes] | None = None
    format: str | None = None
    checksums: tuple[str, ...] = ()
    packed_as: str | None = None
    void: bool = False
    reused: bool = False
    link_group: Count = 0
    sample: Annotated[int, Meta(ge=0, lt=2**32)] | None = None


_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(Line)


def encode_line(entry: Entry, packed_as: str | None = None, void: bool = False) -> bytes:
    line = Line(
        quote(entry.path),
        entry.kind,
        entry.size,
        entry.mode,
        entry.uid,
        entry.gid,
        entry.mtime,
        entry.mtime_nsec,
        entry.ctime_ns,
        entry.inode,
        None if entry.is_in_nlds or not (sha256 := entry.known_sha256) else sha256.hex(),
        entry.offset,
        entry.sparse,
        entry.shared,
        None if entry.target is None else quote(entry.target),
        entry.content_pack,
        {quote(name): value for name, value in entry.xattrs.items()} if entry.xattrs else None,
        entry.format,
        entry.checksums,
        packed_as,
        void,
        entry.reused,
        entry.link_group,
        entry.sample,
    )
    return _encoder.encode(line) + b"\n"


def decode_index(pack: Pack, content: bytes) -> list[Entry]:
    """Check an index against the digest in its record, and return the entries that the pack adds or ends."""
    if hashlib.sha256(content).hexdigest() != pack.index_sha256:
        raise Damaged(f"the list of files in pack {pack.id} does not match its checksum")
    try:
        return _entries_of(content)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"the list of files in pack {pack.id} cannot be read: {error}") from error


def require_readable(content: bytes) -> None:
    """Raise unless a rebuild could read this index."""
    try:
        lines = _decoder.decode_lines(content)
        # The writer itself computes a file's digest, so only the path can be wrong. Absolute paths that are
        # joined give a plain path only if each of them is plain, which is much quicker to check.
        are_plain = is_plain_path(unquote("".join([line.path for line in lines])))
        for line in lines:
            if not are_plain or line.kind != "file" or line.target or line.path[:1] != "/":
                entry_of(line)
    except ValueError as error:
        raise LongholdError(
            "some files were not stored, because longhold would not be able to read their entries back "
            f"later: {error}"
        ) from error


def _entries_of(content: bytes) -> list[Entry]:
    return [entry_of(line) for line in _decoder.decode_lines(content) if not line.void]


def entry_of(line: Line) -> Entry:
    path = unquote(line.path)
    # Whoever wrote the index, no path in it may lead out of a target directory.
    if not is_plain_path(path):
        raise ValueError(f"{line.path!r} is not a plain absolute path")
    sha256 = None if line.sha256 is None else bytes.fromhex(line.sha256)
    if line.offset >= NLDS_OFFSET and line.kind == "file":
        sha256 = stand_in_checksum(line.offset)
    has_content = line.kind in ("file", "hardlink") or (line.kind == "deleted" and sha256 is not None)
    if len(sha256 or b"") != (32 if has_content else 0) or sha256 == b"":
        raise ValueError(
            f"{line.path!r} has a checksum that is not valid for an entry of the kind '{line.kind}'"
        )
    if (line.kind == "symlink") != bool(line.target):
        raise ValueError(
            f"{line.path!r} has a link target that is not valid for an entry of the kind '{line.kind}'"
        )
    return Entry(
        path,
        line.kind,
        line.size,
        line.mode,
        line.uid,
        line.gid,
        line.mtime,
        line.mtime_nsec,
        line.ctime_ns,
        line.inode,
        sha256,
        line.offset,
        line.sparse,
        line.shared,
        None if line.target is None else unquote(line.target),
        line.content_pack,
        {unquote(name): value for name, value in line.xattrs.items()} if line.xattrs else None,
        format=line.format,
        checksums=line.checksums,
        reused=line.reused,
        link_group=line.link_group,
        sample=line.sample,
    )


def reconstruct_index(pack: Pack, variants: list[bytes]) -> bytes:
    """Reconstruct an index from damaged copies, or return b"" if that fails.

    Where the copies differ, try each copy's bytes, until the result matches the index's digest.
    """
    pieces: list[list[bytes]] = []
    for start in range(0, pack.index_size, _PIECE):
        size = min(_PIECE, pack.index_size - start)
        choices = sorted({part for variant in variants if len(part := variant[start : start + size]) == size})
        pieces.append(choices)
    for chosen in islice(product(*pieces), _MAX_TRIES):
        if hashlib.sha256(whole := b"".join(chosen)).hexdigest() == pack.index_sha256:
            return whole
    return b""

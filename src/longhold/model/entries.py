"""A file, link or directory in a holding."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

# "hardlink" is a further name of a file. "gone" and "deleted" occur only in pack indexes, and add no entry.
Kind = Literal["file", "hardlink", "symlink", "directory", "gone", "deleted"]


# The offset of a file whose content is still in NLDS is this number plus NLDS's id of the file.
NLDS_OFFSET = 2**62
_STAND_IN = b"no checksum is known yet"  # With an offset, it is as long as a SHA-256.


def stand_in_checksum(offset: int) -> bytes:
    """Return a value for `sha256` that equals no other file's, so that no comparison says yes by mistake."""
    return _STAND_IN + offset.to_bytes(8)


class Entry(Struct, array_like=True, gc=False):
    """A file, link or directory. It is sent to clients as an array, so a new field must come last."""

    path: bytes
    kind: Kind
    size: int = 0
    mode: int = 0
    uid: int = 0
    gid: int = 0
    mtime: int = 0  # Whole seconds: file systems hold dates whose nanoseconds overflow 64 bits.
    mtime_nsec: int = 0
    ctime_ns: int = 0
    inode: int = 0
    sha256: bytes | None = None
    offset: int = 0
    sparse: bool = False
    shared: bool = False  # The file had several names.
    target: bytes | None = None
    content_pack: int | None = None  # Set if the content lies in an earlier pack.
    xattrs: dict[bytes, bytes] | None = None
    pack: int = 0  # The pack whose index lists this entry.
    since: int = 0
    until: int | None = None  # The first version that no longer shows it.
    format: str | None = None  # The PRONOM id of a deposited file.
    checksums: tuple[str, ...] = ()  # As its producer gave them, each as "algorithm:digest".
    reused: bool = False  # The file refers to content that was stored for another file.
    link_group: int = 0  # Tells apart several hard-linked files that have the same content.
    sample: int | None = (
        None  # A checksum of a few blocks of a large file, to rule out equal content quickly.
    )

    @property
    def mtime_ns(self) -> int:
        return self.mtime * 1_000_000_000 + self.mtime_nsec

    @property
    def has_content(self) -> bool:
        return self.sha256 is not None

    @property
    def is_packed(self) -> bool:
        """Whether the content was stored for this entry. A deleted file keeps it while others refer to it."""
        return self.sha256 is not None and self.kind != "hardlink" and not self.reused and not self.is_in_nlds

    @property
    def is_in_nlds(self) -> bool:
        """Whether the file was imported from NLDS, and its content is not in a pack yet."""
        return self.offset >= NLDS_OFFSET

    @property
    def nlds_id(self) -> int:
        return self.offset - NLDS_OFFSET

    @property
    def known_sha256(self) -> bytes | None:
        """The checksum to show or to check against. An imported file has none until it is first read."""
        return None if self.sha256 and self.sha256.startswith(_STAND_IN) else self.sha256

    @property
    def location(self) -> tuple[int, int]:
        """The pack and the offset of the content. Any number of entries may have the same location."""
        return self.content_pack or self.pack, self.offset

    @property
    def link_key(self) -> tuple[int, int, int]:
        """Entries that are `shared` and have the same key are hard links of each other."""
        return self.content_pack or self.pack, self.offset, self.link_group


class ListedEntry(NamedTuple):
    holding_id: int
    entry: Entry


# A function that receives a file's content. If a large file is damaged, its chunks raise an error only at
# their end, so the function must not publish anything before then.
Consumer = Callable[[Entry, Iterable[bytes | memoryview]], None]

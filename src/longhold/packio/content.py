"""Where the bytes of a file are. Other packages use these functions and never compute with offsets."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct

from longhold.format.records import Shifts, shifted
from longhold.model import Entry

if TYPE_CHECKING:  # A client uses this module too, and must not load the database libraries.
    from longhold.catalog.packs import Copy

# A file of up to this size is read into memory and checked before any of its bytes is handed out.
MAX_BUFFERED_SIZE = 4 * 2**20


class ContentRef(Struct, frozen=True, gc=False):
    """The place and the checksum of a file's bytes. Entries that share content have equal references."""

    pack: int
    offset: int
    size: int
    sha256: bytes | None

    def is_sound_in(self, copy: "Copy") -> bool:
        """Return whether the copy has this content and the pack's index, as far as the catalog knows."""
        return copy.has_index and self.offset not in copy.damaged_offsets

    def has_failed_in(self, copy: "Copy") -> bool:
        """Return whether a read of this content from the copy has failed, for any reason."""
        return copy.lacks(self.offset)

    def is_damaged_in(self, copy: "Copy") -> bool:
        """Return whether a read of this very content has failed. A missing copy does not count."""
        return self.offset in copy.damaged_offsets

    def is_lost_in(self, copy: "Copy") -> bool:
        """Return whether the content has failed its checksum in the copy, or the copy is gone."""
        return copy.lacks(self.offset) and copy.state != "unreadable"


def content_of(file: Entry) -> ContentRef:
    return ContentRef(pack_of(file), file.offset, file.size, file.sha256)


def pack_of(file: Entry) -> int:
    """Return the number of the pack that has the file's bytes. Another pack may list a hard link to them.

    For a file that is still in NLDS, the number is negative. No pack has it, so no copy counts for the file.
    """
    return -file.pack if file.is_in_nlds else file.content_pack or file.pack


def group_by_pack(files: Iterable[Entry]) -> dict[int, list[Entry]]:
    """Return the files of each pack, in the order in which they are quickest to read."""
    groups = defaultdict(list)
    for file in files:
        groups[pack_of(file)].append(file)
    return {number: sorted(group, key=attrgetter("offset")) for number, group in groups.items()}


def sort_key(file: Entry) -> bytes:
    """Return a key of fixed length that sorts files in reading order, and is equal for hard links."""
    return b"".join(number.to_bytes(8) for number in file.link_key)


def content_size(files: Iterable[Entry]) -> int:
    """Return how many bytes must be read for these files. A file with several names counts once."""
    return sum({file.link_key if file.shared else file.path: file.size for file in files}.values())


def point_at(file: Entry, content: Entry) -> Entry:
    """Give the file the location of content that is already stored, and return the file."""
    file.sha256, file.content_pack, file.offset = content.sha256, content.pack, content.offset
    return file


def file_for(ref: ContentRef) -> Entry:
    """Return an entry without a name, through which the content can be read."""
    return Entry(b"", "file", ref.size, sha256=ref.sha256, offset=ref.offset, pack=ref.pack)


def damaged_in_all(copies: Iterable["Copy"]) -> frozenset[int]:
    """Return the offsets of the files that are damaged in every copy that still exists."""
    damaged = [copy.damaged_offsets for copy in copies if copy.state != "missing"]
    return frozenset.intersection(*damaged) if damaged else frozenset()


def move_link(link: Entry, successor: int, shifts: Shifts) -> None:
    """Point a reference at the place that its content has in the successor of its pack."""
    link.content_pack, link.offset = successor, shifted(shifts, link.offset)

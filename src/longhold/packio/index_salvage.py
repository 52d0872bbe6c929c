"""List the intact files of a pack from its tar headers, when its index cannot be read.

Only bytes that match the block checksums of the parity are used. A tar header has less than the index: no
links, no extended attributes, and times in whole seconds.
"""

import hashlib
import io
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress

from longhold.errors import Damaged, StoreError
from longhold.format.tar import BLOCK, payload_name
from longhold.format.writer import PLACEHOLDER_NAME
from longhold.model import Entry, Pack
from longhold.packio.pack_object import CheckedPack, checked_copies, pack_object
from longhold.stores.base import Store
from longhold.util.names import is_plain_path


def salvage_files(stores: Iterable[Store], pack: Pack) -> list[Entry]:
    """Return the files whose header and content are intact, and whose names did not have to be escaped."""
    copies = checked_copies([pack_object(store, pack.id) for store in stores], pack)
    by_offset = {file.offset: file for checked in copies for file in _intact_files(checked, pack)}
    return [by_offset[offset] for offset in sorted(by_offset)]


def _intact_files(checked: CheckedPack, pack: Pack) -> list[Entry]:
    files = []
    for member in _members(checked, pack):
        name = member.name.encode(errors="surrogateescape").partition(b"/")[2]
        path = name.removeprefix(b"data")
        if name != PLACEHOLDER_NAME and is_plain_path(path) and payload_name(path) == name:
            with suppress(Damaged, StoreError):
                files.append(_entry(checked, path, member))
    return files


def _entry(checked: CheckedPack, path: bytes, member: tarfile.TarInfo) -> Entry:
    digest = hashlib.sha256()
    for chunk in checked.read(member.offset_data, member.size):
        digest.update(chunk)
    metadata = member.size, member.mode, member.uid, member.gid, int(member.mtime)
    return Entry(path, "file", *metadata, sha256=digest.digest(), offset=member.offset_data)


def _members(checked: CheckedPack, pack: Pack) -> Iterator[tarfile.TarInfo]:
    position, follows_damage = 0, False
    while position < pack.index_offset:
        if member := _member_at(checked, position):
            # The damage may have taken an extended header, which had this member's true name or size.
            if not follows_damage:
                yield member
            position = member.offset_data + member.size + -member.size % BLOCK
        else:
            position = _next_header(checked, pack, position + BLOCK)
        follows_damage = not member


def _member_at(checked: CheckedPack, position: int) -> tarfile.TarInfo | None:
    view = _View(checked, position)
    with (
        suppress(Damaged, StoreError, tarfile.TarError),
        tarfile.TarFile(fileobj=view, encoding="utf-8") as tar,
    ):
        return tar.next()
    return None


def _next_header(checked: CheckedPack, pack: Pack, position: int) -> int:
    """Return the offset of the next tar block that has the name of the bag, as every header has."""
    for chunk in checked.read_best(position, max(pack.index_offset - position, 0)):
        if (found := bytes(chunk).find(pack.id.encode())) >= 0:
            return position + found - found % BLOCK
        position += len(chunk)
    return pack.index_offset


class _View(io.BytesIO):
    """Lets `tarfile` read checked bytes."""

    def __init__(self, checked: CheckedPack, position: int) -> None:
        super().__init__()
        self._checked = checked
        self.seek(position)

    def read(self, size: int | None = 0, /) -> bytes:
        content = b"".join(self._checked.read(self.tell(), size or 0))
        self.seek(self.tell() + len(content))
        return content

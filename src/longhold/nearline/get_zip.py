"""Give archived files as a zip file, piece by piece."""

import stat
import time
import zipfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from longhold.errors import Damaged
from longhold.format.zip_fields import new_member
from longhold.fs.writing import Chunks
from longhold.model import Entry
from longhold.nearline.archived import Listing, VersionReader
from longhold.nearline.get_stream import MAX_BUFFERED, checked_contents
from longhold.util.names import as_folder, as_text, is_unicode, quote, show

MAX_ENTRIES = 500_000  # The list at the end of a zip is kept in memory.
MISSING_NAME = "MISSING FILES.txt"

_TYPES = {"directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}
_PIECE = 2**18


class _Pieces:
    """Collects what `zipfile` writes. It cannot seek, so `zipfile` puts each size after the content."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def write(self, data: Any) -> int:
        self.pending += data
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def take(self, at_least: int = _PIECE) -> Iterator[bytes]:
        if len(self.pending) >= at_least:
            yield bytes(self.pending)
            self.pending.clear()


def zip_chunks(archived: VersionReader, listing: Listing, base: bytes) -> Iterator[bytes]:
    """Yield the zip. A file that cannot be read is left out, and named in a text file in the zip.

    If the damage in a large file is found only while it is sent, this raises, and the zip has no end.
    """
    pieces, missing = _Pieces(), []
    archive = zipfile.ZipFile(pieces, "w")
    for entry, content in _contents(archived, listing):
        name = _unused(archive, _name_in_zip(entry.path[len(as_folder(base)) :]))
        if isinstance(content, str):
            missing.append(f"{show(name)}: no undamaged copy could be read\n")
            continue
        with archive.open(_member(entry, name), "w") as member:
            for chunk in [entry.target] if entry.kind == "symlink" and entry.target else content:
                member.write(chunk)
                yield from pieces.take()
        yield from pieces.take()
    for finding in (finding for finding in listing.findings if finding.severity != "note"):
        missing.append(f"{show(finding.path or b'Other files')}: {finding.reason}\n")
    if missing:
        notice = new_member(_unused(archive, MISSING_NAME), int(time.time()))
        notice.external_attr = (stat.S_IFREG | 0o644) << 16
        archive.writestr(notice, "".join(["This zip is not complete.\n", *missing]))
    archive.close()
    yield from pieces.take(1)


def _contents(archived: VersionReader, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Chunks | str]]:
    """A large file is checked as it is sent, because a browser would not wait for it to be read twice."""
    for is_large, group in groupby(entries, lambda entry: entry.size > MAX_BUFFERED):
        if not is_large:
            yield from checked_contents(archived, group)
            continue
        for entry in group:
            try:
                archived.read(entry, range(0))  # This raises for a file that is known to be lost.
                content: Chunks | str = archived.read(entry, range(entry.size))
            except Damaged as error:
                content = str(error)
            yield entry, content


def _unused(archive: zipfile.ZipFile, name: str) -> str:
    """Escapes can give two files the same name."""
    while name in archive.NameToInfo:
        name += "~"
    return name


def _name_in_zip(path: bytes) -> str:
    """A zip's names are UTF-8, and Windows takes a backslash in them for the end of a folder."""
    return (text if is_unicode(text := as_text(path)) else quote(path)).replace("\\", "%5C")


def _member(entry: Entry, name: str) -> zipfile.ZipInfo:
    member = new_member(name + "/" * (entry.kind == "directory"), entry.mtime)
    member.external_attr = (_TYPES.get(entry.kind, stat.S_IFREG) | entry.mode & 0o777) << 16
    member.file_size = entry.size  # From this, zipfile decides whether it needs Zip64.
    if entry.has_content:
        # Some programs cannot read a stored member whose size follows it. Level 0 only frames the bytes.
        member.compress_type, member._compresslevel = zipfile.ZIP_DEFLATED, 0  # type: ignore[attr-defined]
    return member

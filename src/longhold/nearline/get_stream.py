"""Write archived files to a stream that cannot be rewound, such as standard output."""

import tarfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from msgspec import Struct

from longhold.errors import Damaged, UsageError
from longhold.format.tar import BLOCK, padding
from longhold.fs.writing import Chunks
from longhold.model import Entry, Finding, Tally
from longhold.nearline.archived import PAGE, Listing, VersionReader
from longhold.util.names import as_folder, as_text, show
from longhold.util.spill import Spill

# Files up to this size are checked in memory. A larger file is read twice: to check it, and to write it.
MAX_BUFFERED = 16 * 2**20
_TYPES = {"directory": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE}


class Streamed(Struct):
    version: int
    is_tar: bool
    tally: Tally
    findings: list[Finding]


def write_stream(
    archived: VersionReader,
    listing: Listing,
    output: BinaryIO,
    full_paths: bool,
    is_tar: bool,
    progress: Callable[[Tally], None] | None,
) -> Streamed:
    """Write a tar file, or the content of a single file. No byte is written before it has been checked."""
    entries = iter(listing)
    first = list(islice(entries, 2))
    is_tar = is_tar or len(first) != 1 or not first[0].has_content
    if is_tar and output.isatty():
        raise UsageError(
            "the result would be a tar file, which cannot be shown in a terminal",
            "Redirect the output to a file, or pipe it into `tar x`.",
        )
    result = Streamed(archived.version.number, is_tar, Tally(), [])
    cut = len(b"/" if full_paths else as_folder(archived.version.base))
    with Spill() as first_names:
        for entry, content in checked_contents(archived, chain(first, entries)):
            if isinstance(content, str):
                if not is_tar:
                    raise Damaged(f"{show(entry.path)} could not be read: {content}")
                reason = f"the file was left out, because {content}"
                result.findings.append(Finding("failed", "damaged", entry.path, reason))
                continue
            output.writelines(_member(entry, entry.path[cut:], content, first_names) if is_tar else content)
            result.tally.count(entry)
            if progress:
                progress(result.tally)
    output.write(bytes(2 * BLOCK * is_tar))
    output.flush()
    result.findings += listing.findings
    for finding in result.findings:
        result.tally.count_finding(finding)
    return result


def checked_contents(
    archived: VersionReader, entries: Iterable[Entry]
) -> Iterator[tuple[Entry, Chunks | str]]:
    """Yield each entry in order, with its content or with the reason why no copy can be read."""
    for batch in _batches(entries):
        contents = _read(archived, [entry for entry in batch if entry.has_content])
        for entry in batch:
            content = contents.get(entry.path, [])
            is_read_again = entry.size > MAX_BUFFERED and not isinstance(content, str)
            yield entry, _read_again(archived, entry) if is_read_again else content


def _read(archived: VersionReader, files: list[Entry]) -> dict[bytes, list[bytes] | str]:
    contents: dict[bytes, list[bytes] | str] = {}

    def keep(file: Entry, chunks: Chunks) -> None:
        contents[file.path] = [bytes(chunk) for chunk in chunks if file.size <= MAX_BUFFERED]

    lost = archived.read_files(files, keep)
    return contents | {file.path: why for file, why in lost}


def _read_again(archived: VersionReader, file: Entry) -> Iterator[bytes]:
    yield from archived.read(file, range(file.size))


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        if (size := size + entry.size) >= MAX_BUFFERED or len(batch) == PAGE:
            yield batch
            batch, size = [], 0
    yield batch


def _member(entry: Entry, name: bytes, content: Chunks, first_names: Spill) -> Chunks:
    member = tarfile.TarInfo(as_text(name))
    member.type, member.linkname = _TYPES.get(entry.kind, tarfile.REGTYPE), as_text(entry.target or b"")
    member.mode, member.uid, member.gid, member.mtime = entry.mode, entry.uid, entry.gid, entry.mtime
    member.size = entry.size if entry.has_content else 0
    if entry.shared:
        key = b"%d %d %d" % entry.link_key
        if first_name := first_names.get(key):
            member.type, member.linkname, member.size, content = tarfile.LNKTYPE, as_text(first_name), 0, []
        else:
            first_names.add(key, name)
    # The GNU format, because GNU tar warns about the pax header that a name that is not UTF-8 would need.
    return chain([member.tobuf(tarfile.GNU_FORMAT, "utf-8")], content, [padding(member.size)])

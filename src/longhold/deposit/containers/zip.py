"""Unpack zip files, including Zip64 and the Deflate64 that Windows Explorer uses for large files."""

import bz2
import copy
import io
import lzma
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import IO

import inflate64

from longhold.deposit.containers import decompress, program
from longhold.deposit.containers.intake import BoundedReader, Intake, encrypted, reading
from longhold.deposit.containers.zip_names import UNIX_SYSTEMS, ZipNames, wrongly_marked
from longhold.deposit.findings import PackageError
from longhold.format.zip_fields import time_of
from longhold.fs.reading import CHUNK_SIZE

MAGIC = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00")

_DEFLATE64 = 9
# `zipfile` reads bzip2 and LZMA too, but with no limit on the memory that one piece takes.
_READERS: dict[int, decompress.Opener] = {
    zipfile.ZIP_BZIP2: bz2.open,
    zipfile.ZIP_LZMA: decompress.open_zip_lzma,
    20: decompress.open_zstd,
    93: decompress.open_zstd,
    95: lzma.open,
}
_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64, *_READERS}
_OTHER_METHODS = {1: "Shrink", 6: "Implode", 94: "MP3", 96: "JPEG", 97: "WavPack", 98: "PPMd"}
_ENCRYPTED = 0x1
_SPLIT_MARK_BYTES = 4
_DIRECTORY_BYTES_PER_MEMBER = 1024
# The inflater cannot limit its output, which can be 30,000 times as large as its input.
_DEFLATE64_INPUT = 2048


class _MemberCountingReader(BoundedReader):
    """Checks the number of members before `zipfile` makes an object for each entry in the directory."""

    intake: Intake | None = None

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if self.intake:
            self.intake.expect(data.count(b"PK\x01\x02"), 0)
        return data


def unpack(intake: Intake, descriptor: int) -> str:
    limit = CHUNK_SIZE + intake.limits.max_members * _DIRECTORY_BYTES_PER_MEMBER
    with reading("zip"), _MemberCountingReader(io.FileIO(descriptor, closefd=False), limit) as stream:
        stream.intake = intake
        try:
            archive = zipfile.ZipFile(stream)
        except UnicodeDecodeError as error:
            raise wrongly_marked(error.object) from error
        with archive:
            stream.intake = None
            _add_members(intake, archive, descriptor)
    return "zip"


def _add_members(intake: Intake, archive: zipfile.ZipFile, descriptor: int) -> None:
    members = archive.infolist()
    _check_start(min((member.header_offset for member in members), default=archive.start_dir))
    if locked := next((member for member in members if member.flag_bits & _ENCRYPTED), None):
        raise encrypted(locked.orig_filename.encode() if locked.orig_filename.isascii() else None)
    intake.expect(len(members), sum(member.file_size for member in members))
    names = ZipNames(intake.sip, members, intake.limits.zip_encoding)
    others = sorted({member.compress_type for member in members if member.file_size} - _METHODS)
    methods = " and ".join(_OTHER_METHODS.get(method, f"method {method}") for method in others)
    with program.contents("zip", descriptor, methods) if others else nullcontext() as read:
        for member in members:
            name = names.of(member)
            if not _add_member(intake, member, name, _content(archive, member, name, read)) and read:
                intake.findings.refuse_if_failed()  # The program's output has the refused member's bytes.


def _check_start(first: int) -> None:
    """`zipfile` reads the last list of contents that it finds, even that of a zip inside a cut zip."""
    if not 0 <= first <= _SPLIT_MARK_BYTES:
        why = (
            "the list of contents at the end of the zip file does not cover the start of the file. The file "
            "was cut short or altered, or two zip files were joined. Copy or create it again"
        )
        raise PackageError("bad-container", None, why, "a first file at byte 0", f"byte {first:,}")


def _add_member(intake: Intake, member: zipfile.ZipInfo, name: bytes, chunks: Iterator[bytes]) -> bool:
    """Return False if the member is refused."""
    mode = member.external_attr >> 16 if member.create_system in UNIX_SYSTEMS else 0
    is_piped_in = stat.S_ISFIFO(mode) and member.file_size  # As in `tar c . | zip a.tar.zip -`.
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR) and not is_piped_in:
        intake.refuse(name, "a symbolic link" if stat.S_ISLNK(mode) else "a device or FIFO")
        return False
    if (name.endswith(b"/") or stat.S_ISDIR(mode)) and not member.file_size:
        intake.directory(name, mode or 0o755, time_of(member))
    else:
        intake.file(name, member.file_size, mode or 0o644, time_of(member), chunks)
    return True


def _content(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: bytes, read: Callable[[int], bytes] | None
) -> Iterator[bytes]:
    """`read` reads from the 7-Zip program, if that is used."""
    with reading("zip", name):
        if read:
            yield from program.with_crc_check(program.chunks_of(read, member.file_size), member.CRC)
        elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with archive.open(member) as content:
                yield from iter(partial(content.read, CHUNK_SIZE), b"")
        else:
            with archive.open(_as_stored(member)) as compressed:
                yield from program.with_crc_check(_decompressed(member, compressed), member.CRC)


def _as_stored(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
    raw = copy.copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC  # This CRC belongs to the decompressed bytes.
    return raw


def _decompressed(member: zipfile.ZipInfo, compressed: IO[bytes]) -> Iterator[bytes]:
    if member.compress_type == _DEFLATE64:
        yield from map(inflate64.Inflater().inflate, iter(partial(compressed.read, _DEFLATE64_INPUT), b""))
    elif member.file_size:
        with _READERS[member.compress_type](compressed) as content:
            yield from program.chunks_of(content.read, member.file_size)

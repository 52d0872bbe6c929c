"""Unpack zip files, including Zip64 and the Deflate64 that Windows Explorer uses for large files."""

import copy
import io
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

import inflate64

from longhold.deposit.containers.intake import BoundedReader, Intake, encrypted, reading
from longhold.fs.reading import CHUNK_SIZE

MAGIC = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00")

_DEFLATE64 = 9
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX_SYSTEMS = (3, 19)
_UNICODE_PATH = 0x7075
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
        with zipfile.ZipFile(stream) as archive:
            stream.intake, members = None, archive.infolist()
            if locked := next((member for member in members if member.flag_bits & _ENCRYPTED), None):
                raise encrypted(_name(locked))
            intake.expect(len(members), sum(member.file_size for member in members))
            for member in members:
                _add_member(intake, archive, member)
    return "zip"


def _add_member(intake: Intake, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    name, mtime = _name(member), int(time.mktime((*member.date_time, 0, 0, -1)))
    mode = member.external_attr >> 16 if member.create_system in _UNIX_SYSTEMS else 0
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
        intake.refuse(name, "a symbolic link" if stat.S_ISLNK(mode) else "a device or FIFO")
    elif (name.endswith(b"/") or stat.S_ISDIR(mode)) and not member.file_size:
        intake.directory(name, mode or 0o755, mtime)
    elif member.compress_type not in _METHODS:
        method = f"method {member.compress_type}"
        intake.findings.fail(
            "bad-container",
            name,
            "the file is compressed with a method that is not supported. Create the zip file again with "
            "Deflate compression",
            "Deflate, Deflate64 or none",
            method,
        )
    else:
        chunks = _inflate64 if member.compress_type == _DEFLATE64 else _chunks
        intake.file(name, member.file_size, mode or 0o644, mtime, chunks(archive, member))


def _name(member: zipfile.ZipInfo) -> bytes:
    """Return the member's name. Many tools write UTF-8 without the flag. Any other name is CP437."""
    name = member.orig_filename.encode()
    if not member.flag_bits & _UTF8 and not name.isascii():
        written = member.orig_filename.encode("cp437")
        is_utf8 = written.decode(errors="replace").encode() == written
        name = _unicode_path(member.extra, written) or (written if is_utf8 else name)
    return name if member.create_system in _UNIX_SYSTEMS else name.replace(b"\\", b"/")


def _unicode_path(extra: bytes, written: bytes) -> bytes | None:
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == zlib.crc32(written).to_bytes(4, "little"):
            return extra[9 : 4 + size]
        extra = extra[4 + size :]
    return None


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int = CHUNK_SIZE) -> Iterator[bytes]:
    with archive.open(member) as content:
        yield from iter(partial(content.read, size), b"")


def _inflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    raw = copy.copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC  # This CRC belongs to the inflated bytes.
    inflater, crc = inflate64.Inflater(), 0
    for chunk in map(inflater.inflate, _chunks(archive, raw, _DEFLATE64_INPUT)):
        crc = zlib.crc32(chunk, crc)
        yield chunk
    if crc != member.CRC:
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")

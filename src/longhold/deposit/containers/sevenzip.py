"""Unpack 7z files. py7zr is slow to import, so this module is imported only when it is needed."""

import os
import stat
from collections.abc import Iterator

import py7zr
from py7zr.io import NullIO, Py7zIO, WriterFactory
from py7zr.py7zr import ArchiveFile

from longhold.deposit.containers import program
from longhold.deposit.containers.intake import Intake, encrypted, reading
from longhold.deposit.findings import PackageError
from longhold.util.names import as_bytes

# The methods and filters, by their ids in hexadecimal.
_LZMA2 = "21"
_RELIABLE_ALONE = {
    _LZMA2: "LZMA2",
    "00": "Copy",
    "030101": "LZMA",
    "040108": "Deflate",
    "040109": "Deflate64",
    "040202": "BZip2",
    "04f71101": "Zstandard",
    "04f71102": "Brotli",
}
# After other methods, py7zr applies these filters itself, and then fails on some sound files.
_RELIABLE_AFTER_LZMA2 = {
    "03": "Delta",
    "03030103": "BCJ",
    "03030205": "PPC",
    "03030401": "IA64",
    "03030501": "ARM",
    "03030701": "ARMT",
    "03030805": "SPARC",
}
_OTHERS = {
    "030401": "PPMd",
    "0303011b": "BCJ2",
    "0a": "ARM64",
    "0b": "RISCV",
    "020302": "Swap2",
    "020304": "Swap4",
    "04f71104": "LZ4",
}
_NAMES = _RELIABLE_ALONE | _RELIABLE_AFTER_LZMA2 | _OTHERS


def unpack(intake: Intake, descriptor: int) -> str:
    # py7zr names a member that has no name after the stream, so the stream's name must be text.
    with reading("7z"), open("contents", "rb", opener=lambda *_: os.dup(descriptor)) as stream:
        try:
            archive = py7zr.SevenZipFile(stream)
        except py7zr.PasswordRequired:
            raise encrypted(None) from None
        with archive:
            if archive.needs_password():
                raise encrypted(None)
            intake.expect(len(archive.files), sum(member.uncompressed for member in archive.files))
            filled = [member for member in archive.files if _needs_extracting(intake, member)]
            intake.findings.refuse_if_failed()
            methods = _doubtful_methods(filled)
            if methods and program.installed():
                _extract_with_program(intake, descriptor, filled, methods)
            elif filled:
                _extract_with_library(intake, archive, filled, methods)
    return "7z"


def _doubtful_methods(members: list[ArchiveFile]) -> str:
    """Return the names of the methods that py7zr cannot read, or cannot always read."""
    chains = {tuple(coder["method"].hex() for coder in member.folder.coders) for member in members}
    names = {
        " + ".join(dict.fromkeys(_NAMES.get(method, f"method {method}") for method in chain))
        for chain in chains
        if not _is_reliable(*chain)
    }
    return " and ".join(sorted(names))


def _is_reliable(method: str, *filters: str) -> bool:
    if not filters:
        return method in _RELIABLE_ALONE
    return method == _LZMA2 and len(filters) == 1 and filters[0] in _RELIABLE_AFTER_LZMA2


def _extract_with_library(
    intake: Intake, archive: py7zr.SevenZipFile, members: list[ArchiveFile], doubtful_methods: str
) -> None:
    try:
        with reading("7z"):
            spooler = _Spooler(intake, iter(members))
            archive.extract(targets=[member.filename for member in members], factory=spooler)
            spooler.finish()
    except PackageError as fault:
        if doubtful_methods and fault.args[0] == "bad-container":
            raise program.unsupported("7z", doubtful_methods, "install") from fault
        raise


def _extract_with_program(intake: Intake, descriptor: int, members: list[ArchiveFile], methods: str) -> None:
    with program.contents("7z", descriptor, methods) as read:
        for member in members:
            name, mode, mtime = _metadata(member)
            chunks = program.with_crc_check(program.chunks_of(read, member.uncompressed), member.crc32)
            intake.file(name, member.uncompressed, mode or 0o644, mtime, chunks)


def _needs_extracting(intake: Intake, member: ArchiveFile) -> bool:
    """Return True for a member with content to extract. Add or refuse any other member at once."""
    name, mode, mtime = _metadata(member)
    is_piped_in = member.st_fmt == stat.S_IFIFO and not member.emptystream  # As with `7z a -si`.
    if member.is_symlink or member.is_junction:
        intake.refuse(name, "a symbolic link")
    elif member.st_fmt not in (None, 0, stat.S_IFREG, stat.S_IFDIR) and not is_piped_in:
        intake.refuse(name, "a device or FIFO")
    elif member.is_directory:
        intake.directory(name, mode or 0o755, mtime)
    elif member.emptystream:
        intake.file(name, 0, mode or 0o644, mtime, ())
    else:
        return intake.path_of(name, is_directory=False) is not None
    return False


def _metadata(member: ArchiveFile) -> tuple[bytes, int, int]:
    written = member.lastwritetime
    return as_bytes(member.filename), member.posix_mode or 0, int(written.totimestamp()) if written else 0


class _Spooler(WriterFactory, NullIO):
    """Writes files to the spool. py7zr asks for a writer for each in order, and checks size and CRC."""

    def __init__(self, intake: Intake, members: Iterator[ArchiveFile]) -> None:
        self._intake = intake
        self._members = members

    def create(self, filename: str) -> Py7zIO:
        member = next(self._members)
        name, mode, mtime = _metadata(member)
        self._intake.begin_file(name, member.uncompressed, mode or 0o644, mtime)
        return self

    def write(self, data: bytes | bytearray) -> int:
        return self._intake.write(data)

    def finish(self) -> None:
        if missed := next(self._members, None):
            raise ValueError(f"no content for {missed.filename}")

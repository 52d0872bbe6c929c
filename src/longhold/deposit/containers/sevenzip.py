"""Unpack 7z files. py7zr is slow to import, so this module is imported only when it is needed."""

import stat
from collections.abc import Iterator

import py7zr
from py7zr.io import NullIO, Py7zIO, WriterFactory
from py7zr.py7zr import ArchiveFile

from longhold.deposit.containers.intake import Intake, encrypted, reading
from longhold.util.names import as_bytes


def unpack(intake: Intake, descriptor: int) -> str:
    with reading("7z"), open(descriptor, "rb", closefd=False) as stream:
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
            spooler = _Spooler(intake, iter(filled))
            archive.extract(targets=[member.filename for member in filled], factory=spooler)
            spooler.finish()
    return "7z"


def _needs_extracting(intake: Intake, member: ArchiveFile) -> bool:
    """Return True for a member with content to extract. Add or refuse any other member at once."""
    name, mode, mtime = _metadata(member)
    if member.is_symlink or member.is_junction:
        intake.refuse(name, "a symbolic link")
    elif member.st_fmt not in (None, 0, stat.S_IFREG, stat.S_IFDIR):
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

"""Unpack a package. A file's name says whether it is a container, and its first bytes say which kind."""

import os
import stat

from longhold.config.settings import DepositSettings
from longhold.config.volumes import is_full
from longhold.deposit.containers import tar, zip
from longhold.deposit.containers.intake import Intake
from longhold.deposit.findings import PackageError
from longhold.deposit.sip import Sip
from longhold.deposit.uploads import ENDINGS, container_ending
from longhold.fs.cursor import Cursor
from longhold.fs.reading import OpenFile, reason
from longhold.fs.walk import ArchivePaths, Excludes, Walk
from longhold.model import Finding
from longhold.util.names import as_folder

_SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c"


def open_container(sip: Sip, path: bytes) -> OpenFile | None:
    """Open the package's file. Return None if the package is a folder."""
    try:
        with Cursor() as cursor:
            mode = cursor.lstat(path).st_mode
            if stat.S_ISDIR(mode):
                return None
            if not stat.S_ISREG(mode):
                raise PackageError(
                    "link",
                    None,
                    "the package is a link or a special file, such as a device. Deposit the actual file or "
                    "folder instead",
                    "a file or folder",
                    "neither",
                )
            file = sip.closer.enter_context(OpenFile(*cursor.locate(path)))
    except OSError as error:
        raise PackageError("unreadable", path, f"the package cannot be read: {reason(error)}") from error
    sip.descriptors["container"] = file.descriptor
    return file


def unpack(
    sip: Sip,
    path: bytes,
    name: bytes,
    file: OpenFile | None,
    limits: DepositSettings,
    own: ArchivePaths,
    as_file: bool,
) -> str:
    """Fill the inventory, and return the kind of container. `as_file` allows a single plain file."""
    intake = Intake(sip, limits)
    if file is None:
        kind = _copy_folder(intake, path, own)
    elif container_ending(name):
        kind = _unpack_file(intake, file.descriptor)
    elif as_file:
        intake.in_place(name, file.status.st_size, file.status.st_mode, int(file.status.st_mtime), 0)
        kind = "file"
    else:
        why = (
            "the file's name does not end like that of a tar, zip or 7z file. To archive it as a single "
            "file, deposit it with an identifier (`--id NAME`)"
        )
        raise PackageError(
            "unknown-ending", name, why, ", ".join(ENDINGS), os.path.splitext(name)[1] or "none"
        )
    intake.finish()
    return kind


def _unpack_file(intake: Intake, descriptor: int) -> str:
    start = os.pread(descriptor, 8, 0)
    if start.startswith(_SEVEN_ZIP):
        from longhold.deposit.containers import sevenzip

        return sevenzip.unpack(intake, descriptor)
    return (
        zip.unpack(intake, descriptor)
        if start.startswith(zip.MAGIC)
        else tar.unpack(intake, descriptor, start)
    )


def _copy_folder(intake: Intake, top: bytes, own: ArchivePaths) -> str:
    cut = len(as_folder(top))
    with Cursor() as cursor:
        for found in Walk([top], Excludes([]), own.marks()):
            if isinstance(found, Finding):
                report = intake.findings.note if found.severity == "note" else intake.findings.fail
                report(found.code, (found.path or b"")[cut:] or top, found.reason)
                continue
            path, status = found
            if stat.S_ISDIR(status.st_mode):
                intake.directory(path[cut:], status.st_mode, int(status.st_mtime))
            elif stat.S_ISREG(status.st_mode):
                _copy_file(intake, cursor, path, path[cut:])
            else:
                intake.refuse(
                    path[cut:], "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a device or FIFO"
                )
    return "folder"


def _copy_file(intake: Intake, cursor: Cursor, path: bytes, name: bytes) -> None:
    try:
        with OpenFile(*cursor.locate(path)) as file:
            status = file.status
            intake.file(name, status.st_size, status.st_mode, int(status.st_mtime), file.chunks())
    except OSError as error:
        if is_full(error):
            raise
        intake.findings.fail("unreadable", name, f"the file cannot be read: {reason(error)}")

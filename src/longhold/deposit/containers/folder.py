"""A package that is a folder. It is copied, so that what was checked is what is stored."""

import stat

from longhold.config.volumes import is_full
from longhold.deposit.containers.intake import Intake
from longhold.fs.cursor import Cursor
from longhold.fs.reading import OpenFile, reason
from longhold.fs.walk import Excludes, OwnPlaces, Walk
from longhold.model import Finding
from longhold.util.names import as_folder


def unpack(intake: Intake, top: bytes, own: OwnPlaces) -> str:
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
                _copy(intake, cursor, path, path[cut:])
            else:
                intake.refuse(
                    path[cut:], "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a device or FIFO"
                )
    return "folder"


def _copy(intake: Intake, cursor: Cursor, path: bytes, name: bytes) -> None:
    try:
        with OpenFile(*cursor.locate(path)) as file:
            status = file.status
            intake.file(name, status.st_size, status.st_mode, int(status.st_mtime), file.chunks())
    except OSError as error:
        if is_full(error):
            raise
        intake.findings.fail("unreadable", name, reason(error))

"""Unpack a package. Its name says that it is a container; its first bytes say which."""

import os
import stat

from longhold.config.settings import DepositSettings
from longhold.deposit.containers import folder, tar, zip
from longhold.deposit.containers.intake import Intake
from longhold.deposit.findings import Fault
from longhold.deposit.sip import Sip
from longhold.deposit.uploads import ENDINGS, container_ending
from longhold.fs.cursor import Cursor
from longhold.fs.reading import OpenFile, reason
from longhold.fs.walk import OwnPlaces

_SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c"


def open_container(sip: Sip, path: bytes) -> OpenFile | None:
    """None for a folder."""
    try:
        with Cursor() as cursor:
            mode = cursor.lstat(path).st_mode
            if stat.S_ISDIR(mode):
                return None
            if not stat.S_ISREG(mode):
                raise Fault(
                    "link", None, "the package is a link or special file", "a file or folder", "neither"
                )
            file = sip.closer.enter_context(OpenFile(*cursor.locate(path)))
    except OSError as error:
        raise Fault("unreadable", path, reason(error)) from error
    sip.descriptors["container"] = file.descriptor
    return file


def unpack(
    sip: Sip,
    path: bytes,
    name: bytes,
    file: OpenFile | None,
    limits: DepositSettings,
    own: OwnPlaces,
    as_file: bool,
) -> str:
    """Fill the inventory, and say what the package came as. `as_file` admits a single file."""
    intake = Intake(sip, limits)
    if file is None:
        kind = folder.unpack(intake, path, own)
    elif container_ending(name):
        kind = _unpack_file(intake, file.descriptor)
    elif as_file:
        intake.in_place(name, file.status.st_size, file.status.st_mode, int(file.status.st_mtime), 0)
        kind = "file"
    else:
        why = "its ending is not that of a container; with an identifier (--id), a single file is taken"
        raise Fault("unknown-ending", name, why, ", ".join(ENDINGS), os.path.splitext(name)[1] or "none")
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

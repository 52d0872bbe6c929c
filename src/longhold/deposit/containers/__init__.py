"""Unpack a package. A file's name says whether it is a container, and its first bytes say which kind."""

import io
import os
import stat
from itertools import islice

from longhold.config.deposit import DepositSettings
from longhold.config.volumes import is_full
from longhold.deposit import unopened
from longhold.deposit.containers import causes, tar, zip
from longhold.deposit.containers.intake import Intake
from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.inventory import Member
from longhold.deposit.sip import FINDER_FOLDER, MemberFile, Sip
from longhold.deposit.uploads import ENDINGS, TAR_ENDINGS, WRAPPED_TAR_ENDINGS, container_ending
from longhold.fs.cursor import Cursor
from longhold.fs.reading import OpenFile, reason
from longhold.fs.walk import ArchivePaths, Excludes, Walk
from longhold.model import Finding
from longhold.util.names import as_folder

_EMPTY_TAR_BYTES = 10_240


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
        kind = _unpack_file(intake, file.descriptor, file.status.st_size)
    elif as_file:
        intake.in_place(name, file.status.st_size, file.status.st_mode, int(file.status.st_mtime), 0)
        kind = "file"
    else:
        raise _unknown_ending(name)
    intake.finish()
    if kind in ("zip", "7z") and not sip.findings.failures and (inner := _lone_tar(sip, name)):
        _unpack_inner_tar(intake, inner, kind)
        return f"tar.{kind}"
    return kind


def _unknown_ending(name: bytes) -> PackageError:
    if kind := unopened.kind_by_name(name):
        why = (
            f"the file is {kind}, which longhold does not open. Unpack the whole container, and deposit the "
            "resulting folder. To archive this file unopened, deposit it with an identifier (`--id NAME`)"
        )
    else:
        why = (
            "the file's name does not end like that of a tar, zip or 7z file. To archive it as a single "
            "file, deposit it with an identifier (`--id NAME`)"
        )
    return PackageError("unknown-ending", name, why, ", ".join(ENDINGS), os.path.splitext(name)[1] or "none")


def _unpack_file(intake: Intake, descriptor: int, size: int) -> str:
    start = os.pread(descriptor, 512, 0)
    try:
        if start.startswith(causes.SEVEN_ZIP):
            from longhold.deposit.containers import sevenzip

            return sevenzip.unpack(intake, descriptor)
        if start.startswith(zip.MAGIC):
            return zip.unpack(intake, descriptor)
        if not any(start) and size > _EMPTY_TAR_BYTES and (cause := causes.explain(descriptor)):
            raise cause  # Zeros would read as a tar without members.
        with io.FileIO(descriptor, closefd=False) as file:
            return tar.unpack(intake, file, start)
    except PackageError as fault:
        if fault.args[0] == "bad-container" and (cause := causes.explain(descriptor)):
            raise cause from fault
        raise


def _lone_tar(sip: Sip, container: bytes) -> Member | None:
    """Return the container's only member if that is a tar file."""
    names = [name for name in islice(sip.inventory.children(b""), 10) if name != FINDER_FOLDER + b"/"]
    others = [file for file in map(sip.file, names) if not (file and sip.is_litter(file))]
    if len(others) != 1 or not (file := others[0]):
        return None
    if container_ending(file.path, TAR_ENDINGS):
        return file
    # A tar that was piped into the container has no name of its own.
    kind = unopened.kind_by_content(sip.read(file, 0, 512))
    if container_ending(container, WRAPPED_TAR_ENDINGS):
        return file if kind == "tar" or kind in unopened.COMPRESSIONS else None
    return file if kind == "tar" and b"." not in file.path else None


def _unpack_inner_tar(intake: Intake, inner: Member, kind: str) -> None:
    sip = intake.sip
    for name in list(sip.inventory.children(b"")):
        if name != inner.path:
            sip.leave_out(name.rstrip(b"/"))
    intake.restart_inside(inner)
    sip.doubt_about_names = None
    try:
        tar.unpack(intake, MemberFile(sip, inner), sip.read(inner, 0, 512))
    except PackageError as fault:
        code, path, why, *values = fault.args
        raise PackageError(
            code, path, f"inside the {kind} file is only {quoted(inner.path)}, and {why}", *values
        ) from fault
    intake.finish()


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

"""Receive packages over HTTP. Each stays in a folder of the work area until its ticket ends."""

import logging
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from longhold.catalog import tickets
from longhold.config.volumes import disk_full, is_full, private_mode, sync_folder
from longhold.deposit import uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.tickets import Upload
from longhold.errors import CatalogError, DiskFull, TooLarge, UsageError
from longhold.format.checksums import Sha256
from longhold.util.names import show

_PART = b".part"
# This is far longer than a sender may stay silent.
_ABANDONED_SECONDS = 3600

log = logging.getLogger(__name__)


class Received(NamedTuple):
    upload: Upload
    place: bytes
    sha256: str


@contextmanager
def receiving(
    context: DepositContext, name: bytes, chunks: Iterable[bytes], length: int | None
) -> Iterator[Received]:
    """Store the package durably, then run the block. Remove the package unless the block makes a ticket."""
    if not 0 < len(name) <= 255 or b"/" in name or 0 in name or name.startswith(b"."):
        raise UsageError(
            f"'{show(name[:300])}' cannot be used as the file name of a package",
            "The name must have 1 to 255 bytes, must not begin with a dot, and must not contain a slash or "
            "a NUL character.",
        )
    _check_size(context, length or 0)
    if (length or 0) > context.work.free_space():
        raise DiskFull(
            "the server's work area (deposit.work) does not have enough free space for the package",
            "Try again later, or ask an operator to free space there.",
        )
    upload = Upload(_area(context), None, secrets.token_hex(16))
    folder = b"/".join((upload.folder, uploads.QUEUED, upload.token.encode()))
    try:
        try:
            for path in (upload.folder, os.path.dirname(folder), folder):
                os.makedirs(path, private_mode(context.work.root), exist_ok=True)
                sync_folder(os.path.dirname(path))
            sha256 = _write(context, folder + b"/" + _PART, chunks, length)
            os.rename(folder + b"/" + _PART, place := folder + b"/" + name)
            sync_folder(folder)
        except OSError as error:
            if is_full(error):
                raise disk_full(folder, "the work area") from error
            raise
        yield Received(upload, place, sha256)
    finally:
        with suppress(CatalogError):  # If the catalog cannot say, the sweep decides later.
            if not _has_ticket(context, upload.token):
                uploads.remove(folder)


def sweep(context: DepositContext) -> None:
    """Remove what a dead server left.

    A complete package may be the only copy, so it goes to the error area.
    """
    queued = _area(context) + b"/" + uploads.QUEUED
    for token in os.listdir(queued) if os.path.isdir(queued) else ():
        folder = queued + b"/" + token
        with suppress(FileNotFoundError):
            paths = [folder + b"/" + name for name in os.listdir(folder)]
            age = time.time() - max(os.lstat(path).st_mtime for path in (folder, *paths))
            if age > _ABANDONED_SECONDS and not _has_ticket(context, token.decode(errors="replace")):
                for path in paths:
                    if not (name := os.path.basename(path)).startswith(b"."):
                        _move_to_error_area(context, path, uploads.fit_name(b"no-ticket-%s-" % token, name))
                uploads.remove(folder)


def _move_to_error_area(context: DepositContext, path: bytes, name: bytes) -> None:
    assert context.settings.deposit.error
    os.makedirs(area := os.fsencode(context.settings.deposit.error), 0o700, exist_ok=True)
    uploads.move(path, area + b"/" + name)
    log.warning(
        "the package %s was uploaded but never got a ticket, so it was moved to the error folder "
        "(deposit.error)",
        show(name),
    )


def _area(context: DepositContext) -> bytes:
    return bytes(context.work.root / "received")


def _has_ticket(context: DepositContext, token: str) -> bool:
    with context.repo.catalog.reading() as tx:
        return tickets.has_token(tx, token)


def _check_size(context: DepositContext, size: int) -> None:
    if size > (limit := context.settings.deposit.max_bytes):
        raise TooLarge(
            f"the package is larger than this archive's limit of {limit:,} bytes",
            "Divide it into smaller packages, or ask an operator to raise the setting deposit.max_bytes.",
        )


def _write(context: DepositContext, path: bytes, chunks: Iterable[bytes], length: int | None) -> str:
    digest, size = Sha256(length or context.settings.deposit.max_bytes), 0
    with open(path, "xb") as file:
        for chunk in chunks:
            _check_size(context, size := size + len(chunk))
            digest.update(chunk)
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    if not size:
        raise UsageError(
            "the uploaded package is empty (0 bytes)",
            "Check that you chose the right file. A program must send the file itself as the body of the "
            "request, not as a form field.",
        )
    return digest.digest().hex()

"""Packages that arrive over HTTP. Each waits in a folder of the work area until its ticket ends."""

import hashlib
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
from longhold.util.names import show

_PART = b".part"
# Far longer than a sender may stay silent.
_ABANDONED_SECONDS = 3600

log = logging.getLogger(__name__)


class Received(NamedTuple):
    upload: Upload
    place: bytes
    sha256: str


@contextmanager
def receiving(
    door: DepositContext, name: bytes, chunks: Iterable[bytes], length: int | None
) -> Iterator[Received]:
    """The package is on stable storage when the block begins. It stays only if that gives it a ticket."""
    if not 0 < len(name) <= 255 or b"/" in name or 0 in name or name.startswith(b"."):
        raise UsageError(f"'{show(name[:300])}' is no name for a package's file")
    _check_size(door, length or 0)
    if (length or 0) > door.work.free_space():
        raise DiskFull("the work area has no room for the package at present")
    upload = Upload(_area(door), None, secrets.token_hex(16))
    folder = b"/".join((upload.folder, uploads.QUEUED, upload.token.encode()))
    try:
        try:
            for path in (upload.folder, os.path.dirname(folder), folder):
                os.makedirs(path, private_mode(door.work.root), exist_ok=True)
                sync_folder(os.path.dirname(path))
            sha256 = _write(door, folder + b"/" + _PART, chunks)
            os.rename(folder + b"/" + _PART, place := folder + b"/" + name)
            sync_folder(folder)
        except OSError as error:
            if is_full(error):
                raise disk_full(folder, "the work area") from error
            raise
        yield Received(upload, place, sha256)
    finally:
        with suppress(CatalogError):  # Then there is no telling, and the sweep decides.
            if not _has_ticket(door, upload.token):
                uploads.remove(folder)


def sweep(door: DepositContext) -> None:
    """Clear what a dead server left. A whole package goes to the error area: it may be the only copy."""
    queued = _area(door) + b"/" + uploads.QUEUED
    for token in os.listdir(queued) if os.path.isdir(queued) else ():
        folder = queued + b"/" + token
        with suppress(FileNotFoundError):
            paths = [folder + b"/" + name for name in os.listdir(folder)]
            age = time.time() - max(os.lstat(path).st_mtime for path in (folder, *paths))
            if age > _ABANDONED_SECONDS and not _has_ticket(door, token.decode(errors="replace")):
                for path in paths:
                    if not (name := os.path.basename(path)).startswith(b"."):
                        _put_aside(door, path, uploads.fitting(b"no-ticket-%s-" % token, name))
                uploads.remove(folder)


def _put_aside(door: DepositContext, path: bytes, name: bytes) -> None:
    assert door.settings.deposit.error
    os.makedirs(area := os.fsencode(door.settings.deposit.error), 0o700, exist_ok=True)
    uploads.move(path, area + b"/" + name)
    log.warning("%s was uploaded and has no ticket, so it is now in the error area", show(name))


def _area(door: DepositContext) -> bytes:
    return bytes(door.work.root / "received")


def _has_ticket(door: DepositContext, token: str) -> bool:
    with door.repo.catalog.reading() as tx:
        return tickets.has_token(tx, token)


def _check_size(door: DepositContext, size: int) -> None:
    if size > (limit := door.settings.deposit.max_bytes):
        raise TooLarge(f"the package is larger than {limit:,} bytes, the limit that deposit.max_bytes sets")


def _write(door: DepositContext, path: bytes, chunks: Iterable[bytes]) -> str:
    digest, size = hashlib.sha256(), 0
    with open(path, "xb") as file:
        for chunk in chunks:
            _check_size(door, size := size + len(chunk))
            digest.update(chunk)
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    if not size:
        raise UsageError(
            "the package is empty", "A program must send its bytes as they are, with no form around them."
        )
    return digest.hexdigest()

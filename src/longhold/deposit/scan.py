"""Scan a package's files for viruses. A file that was not fully scanned is never reported as clean."""

import gzip
import io
import socket
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import BinaryIO

from longhold.config.deposit import ScanSettings
from longhold.deposit.sip import Sip
from longhold.model import Finding, Scan
from longhold.util.names import show
from longhold.util.units import count

_LIMITS = "Heuristics.Limits.Exceeded"
_ENCRYPTED = "Heuristics.Encrypted"
_MAX_REPLY = 4096
HIDES_LIMITS = (
    "the virus scanner is set up to report a file as clean even if the file exceeds the scanner's limits. "
    "An operator must set 'AlertExceedsMax yes' in clamd.conf"
)
# clamd's MaxRecursion is always below this.
_DEEPER_THAN_ANY_LIMIT = 260


class ScannerDown(Exception):
    pass


class Clamd:
    def __init__(self, address: str, timeout: float) -> None:
        """`address` is the path of a socket, or HOST:PORT."""
        self._address = address
        self._timeout = timeout

    def version(self) -> str:
        reply = self._ask(b"zVERSION\0", ())
        if not reply.startswith("ClamAV"):
            raise ScannerDown(
                f"the program that answers at {show(self._address)} (scan.clamd) is not the virus scanner "
                "clamd"
            )
        return reply

    def scan(self, chunks: Iterable[bytes]) -> tuple[Scan, str]:
        """Return the outcome, and either the virus signature or the reason why there was no scan."""
        reply = self._ask(b"zINSTREAM\0", _framed(chunks)).removeprefix("stream: ")
        if reply == "OK":
            return "clean", ""
        if reply.endswith(" FOUND") and not reply.startswith((_LIMITS, _ENCRYPTED)):
            return "infected", reply.removesuffix(" FOUND")
        return "not-scanned", reply.removesuffix(" FOUND").removesuffix(" ERROR").rstrip(".")

    def reports_limits(self) -> bool:
        """Return whether clamd reports files that exceed its limits. Without AlertExceedsMax it says OK."""
        return self.scan([_too_deep()])[1].startswith(_LIMITS)

    def reports_encryption(self) -> bool:
        """Return whether clamd reports files that it cannot decrypt. Without AlertEncrypted it says OK."""
        return self.scan([_encrypted_zip()])[1].startswith(_ENCRYPTED)

    def _ask(self, command: bytes, body: Iterable[bytes]) -> str:
        try:
            with self._connect() as connection, connection.makefile("rb") as replies:
                with suppress(
                    BrokenPipeError, ConnectionResetError
                ):  # clamd closes the connection if the stream is too long.
                    connection.sendall(command)
                    for chunk in body:
                        connection.sendall(chunk)
                reply = b""
                while not reply.endswith(b"\0") and len(reply) < _MAX_REPLY and (more := replies.read1()):
                    reply += more
        except OSError as error:
            raise ScannerDown(
                f"clamd at {show(self._address)} does not answer: {error.strerror or error}"
            ) from error
        if not reply:
            raise ScannerDown(f"clamd at {show(self._address)} closed the connection without an answer")
        return show(reply[:_MAX_REPLY].partition(b"\0")[0].strip())

    def _connect(self) -> socket.socket:
        if not self._address.startswith("/"):
            host, _, port = self._address.rpartition(":")
            connection = socket.create_connection((host.strip("[]"), int(port)), self._timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(self._timeout)
            connection.connect(self._address)
            return connection.dup()


def _framed(chunks: Iterable[bytes]) -> Iterable[bytes]:
    for chunk in chunks:
        yield len(chunk).to_bytes(4) + chunk
    yield bytes(4)


@cache
def _too_deep() -> bytes:
    nested = b"Does this scanner say when it gives up?"
    for _ in range(_DEEPER_THAN_ANY_LIMIT):
        nested = gzip.compress(nested, compresslevel=0, mtime=0)
    return nested


@cache
def _encrypted_zip() -> bytes:
    """Return a zip whose member is only flagged as encrypted, which is all that clamd can see."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("probe", b"Does this scanner say when it cannot look inside?")
    content = bytearray(stream.getvalue())
    for flags in (6, content.index(b"PK\x01\x02") + 8):
        content[flags] |= 1
    return bytes(content)


_MAY_BE_ENCRYPTED = (b"7z\xbc\xaf", b"Rar!")


def scanner_of(settings: ScanSettings) -> Clamd | None:
    return Clamd(settings.clamd, settings.timeout_seconds) if settings.clamd else None


def scan(sip: Sip, settings: ScanSettings) -> tuple[Scan, str]:
    """Return the outcome for the package and a summary. Raise `ScannerDown` if clamd does not answer."""
    scanner = scanner_of(settings)
    if scanner is None:
        _not_scanned(sip, settings, None, "no virus scanner is set up (scan.clamd)")
        return "not-scanned", "no virus scanner is set up"
    version, outcomes = scanner.version(), Counter[Scan]()
    for file in sip.inventory.files():
        outcome, why = scan_file(
            scanner, file.size, partial(sip.chunks, file), partial(sip.open, file), settings.max_bytes
        )
        outcomes[outcome] += 1
        if outcome == "infected":
            sip.findings.fail(
                "infected",
                file.path,
                "the virus scanner reports that the file is infected. Remove or replace the file",
                "clean",
                why,
            )
        elif outcome == "not-scanned":
            _not_scanned(sip, settings, file.path, why)
    if outcomes["clean"] and not scanner.reports_limits():
        _not_scanned(sip, settings, None, HIDES_LIMITS)
        outcomes["not-scanned"] += outcomes.pop("clean")
    return summarize(version, outcomes)


def summarize(version: str, outcomes: Counter[Scan]) -> tuple[Scan, str]:
    worst: Scan = (
        "infected" if outcomes["infected"] else "not-scanned" if outcomes["not-scanned"] else "clean"
    )
    parts = (f"{count(number, 'file')} {outcome.replace('-', ' ')}" for outcome, number in outcomes.items())
    return worst, f"scanned with {version}: {', '.join(parts)}"


def scan_file(
    scanner: Clamd,
    size: int,
    chunks: Callable[[], Iterable[bytes]],
    open_file: Callable[[], BinaryIO],
    limit: int,
) -> tuple[Scan, str]:
    """Return the outcome with the virus or the reason. `open_file` is called only after `chunks` is read."""
    over = f"larger than the scan limit of {limit:,} bytes (scan.max_bytes)"
    if size > limit:
        return "not-scanned", f"the file is {over}"
    outcome, why = scanner.scan(chunks())
    if outcome == "not-scanned":
        return outcome, f"the virus scanner could not check the whole file, and answered '{why}'"
    if outcome == "infected":
        return outcome, why
    with open_file() as stream:
        start = stream.read(4)
        zip_members = _zip_members(stream) if start == b"PK\x03\x04" else []
    if start in _MAY_BE_ENCRYPTED and not scanner.reports_encryption():
        return (
            "not-scanned",
            "this 7z or RAR file may be encrypted, and the virus scanner is not set up to report encrypted "
            "files. An operator must set 'AlertEncrypted yes' in clamd.conf",
        )
    for member in zip_members:
        # clamd truncates such a member at MaxFileSize and says OK, even with AlertExceedsMax.
        if member.file_size > limit:
            return "not-scanned", f"this zip file contains a file that is {over}"
        if member.flag_bits & 1:
            return "not-scanned", "this zip file contains an encrypted file"
    return outcome, why


def _zip_members(stream: BinaryIO) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(stream) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return []


def _not_scanned(sip: Sip, settings: ScanSettings, path: bytes | None, why: str) -> None:
    subject = "the package" if path is None else "the file"
    if settings.not_scanned == "refuse":
        rule = "this archive accepts only packages that were fully scanned for viruses (scan.not_scanned)"
        sip.findings.fail("not-scanned", path, f"{rule}, but {subject} was not scanned: {why}")
    elif settings.clamd:
        reason = f"{subject} was not scanned for viruses: {why}"
        sip.findings.add(Finding("skipped", "not-scanned", path, reason))
    else:
        # Without a scanner nobody expects a scan, so the exit code stays 0.
        sip.findings.note("not-scanned", path, f"not scanned for viruses, because {why}")

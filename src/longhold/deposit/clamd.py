"""A client for the few commands of ClamAV's daemon that a scan needs."""

import gzip
import io
import socket
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from longhold.model import Scan
from longhold.util.names import show

_LIMITS = "Heuristics.Limits.Exceeded"
_ENCRYPTED = "Heuristics.Encrypted"
_MAX_REPLY = 4096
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
            raise ScannerDown(f"what answers at {show(self._address)} is not clamd")
        return reply

    def scan(self, chunks: Iterable[bytes]) -> tuple[Scan, str]:
        """Return the outcome, and either the virus signature or the reason why there was no scan."""
        reply = self._ask(b"zINSTREAM\0", _framed(chunks)).removeprefix("stream: ")
        if reply == "OK":
            return "clean", ""
        if reply.endswith(" FOUND") and not reply.startswith((_LIMITS, _ENCRYPTED)):
            return "infected", reply.removesuffix(" FOUND")
        return "not-scanned", reply.removesuffix(" FOUND").removesuffix(" ERROR").rstrip(".")

    def admits_limits(self) -> bool:
        """Return whether clamd reports files that exceed its limits. Without AlertExceedsMax it says OK."""
        return self.scan([_too_deep()])[1].startswith(_LIMITS)

    def admits_encryption(self) -> bool:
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
            raise ScannerDown(f"clamd at {show(self._address)} hung up")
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

"""Decompress with the 7-Zip program, for the methods that no Python library reads.

The program only writes the files' bytes to a pipe. Their names, sizes and CRCs come from the caller.
"""

import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from longhold.deposit.findings import PackageError
from longhold.fs.reading import CHUNK_SIZE

_PROGRAMS = ("7zz", "7z", "7za")
_REMEDIES = {"zip": "with Deflate compression", "7z": "as a zip file, or with LZMA2 and no filter"}


def chunks_of(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    while size and (chunk := read(min(size, CHUNK_SIZE))):
        size -= len(chunk)
        yield chunk


def with_crc_check(chunks: Iterable[bytes], expected: int | None) -> Iterator[bytes]:
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
        yield chunk
    if expected is not None and crc != expected:
        raise ValueError("a wrong CRC-32")


def installed() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextmanager
def contents(kind: str, descriptor: int, methods: str) -> Iterator[Callable[[int], bytes]]:
    """Yield a function that reads the bytes of all files, one file after the other in the listed order."""
    program = installed()
    if program is None:
        raise unsupported(kind, methods, "install")
    command = [program, "x", "-so", "-bd", f"-t{kind}", "--", f"/proc/self/fd/{descriptor}"]
    with (
        tempfile.TemporaryFile() as messages,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages, pass_fds=[descriptor]
        ) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout.read
            if process.stdout.read(1) or process.wait():
                raise ValueError("7-Zip reports an error")
        except (ValueError, PackageError):
            process.kill()
            process.wait()
            messages.seek(0)
            said = messages.read(CHUNK_SIZE).lower()
            if b"unsupported method" in said:
                raise unsupported(kind, methods, "update") from None
            if b"allocate" in said:
                raise MemoryError from None
            raise
        finally:
            process.kill()


def unsupported(kind: str, methods: str, action: str) -> PackageError:
    why = (
        f"the {kind} file is compressed with {methods}, which is not supported on this server. Create the "
        f"package again {_REMEDIES[kind]}, or ask an operator to {action} the 7-Zip program"
    )
    return PackageError("bad-container", None, why, "a supported compression method", methods)

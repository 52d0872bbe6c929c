"""Read a list of paths, either one on each line or separated by NULs as `find -print0` writes them."""

import codecs
import os
import stat
import tempfile
from collections.abc import Iterator
from io import UnsupportedOperation
from typing import IO

from longhold.errors import TooLarge, UsageError

MAX_PATH_LENGTH = 2**20
# These two limits are for a pipe, which may never end.
MAX_LINES = 10_000_000
MAX_SIZE = 2**30

_ENDS = (b"\0", b"\n", b"\r")


def read_path_list(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the paths. A pipe is first read to its end, so that an endless one is refused early."""
    try:
        status = os.fstat(stream.fileno())
    except UnsupportedOperation:  # The list is in memory.
        status = None
    if status is None or stat.S_ISREG(status.st_mode):
        yield from _paths(stream)
    elif _is_device(status) and not stream.isatty():
        raise UsageError(
            "the list of paths is a device", "Use a file or a pipe that has one path on each line."
        )
    else:
        with tempfile.SpooledTemporaryFile(MAX_PATH_LENGTH) as copy:
            _copy_within_limits(stream, copy)
            copy.seek(0)
            yield from _paths(copy)


def _is_device(status: os.stat_result) -> bool:
    """Return False for /dev/null, which counts as an empty list."""
    is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
    return is_device and status.st_rdev != os.stat(os.devnull).st_rdev


def _copy_within_limits(stream: IO[bytes], copy: IO[bytes]) -> None:
    lines = size = 0
    while chunk := stream.read(MAX_PATH_LENGTH):
        ends = max(map(chunk.count, _ENDS))
        if not ends and len(chunk) == MAX_PATH_LENGTH:
            raise _line_too_long()
        lines, size = lines + ends, size + len(chunk)
        if lines > MAX_LINES or size > MAX_SIZE:
            limit = f"{MAX_LINES:,} lines" if lines > MAX_LINES else "1 GiB"
            hint = (
                "If the list really is this long, save it in a file and read it from there (`--from FILE`)."
            )
            raise TooLarge(f"the piped list of paths has more than {limit}, so nothing was stored", hint)
        copy.write(chunk)


def _line_too_long() -> UsageError:
    return UsageError("the list of paths has a line of over 1 MiB", "Check that you named the right file.")


def _paths(stream: IO[bytes]) -> Iterator[bytes]:
    rest = stream.read(MAX_PATH_LENGTH).removeprefix(codecs.BOM_UTF8)
    if rest.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError("the list of paths is encoded as UTF-16", "Save it as UTF-8.")
    ends = (b"\0",) if b"\0" in rest else (b"\r", b"\n")
    while rest:
        if len(rest) >= MAX_PATH_LENGTH and not rest.strip(b"\0"):
            raise UsageError(
                "the list of paths has 1 MiB of NUL bytes in a row", "Check that you named the right file."
            )
        more = stream.read(MAX_PATH_LENGTH)
        cut = max(map(rest.rfind, ends)) + 1 if more else len(rest)
        whole, rest = rest[:cut], rest[cut:]
        if len(rest) >= MAX_PATH_LENGTH:
            raise _line_too_long()
        yield from filter(None, whole.split(b"\0") if b"\0" in ends else map(_stripped, whole.splitlines()))
        rest += more


def _stripped(line: bytes) -> bytes:
    """Strip the white space around a line, unless a file has exactly that name."""
    return line if line != line.strip() and os.path.lexists(line) else line.strip()

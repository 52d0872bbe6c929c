"""The checks that open a file. They run only in a child process, which imports each when a file needs it.

Each module has `TOOLS`, the names and versions of what it uses, and `check(file)`, which returns if the file
opens and otherwise raises a `Verdict`. Any other exception means that the check itself failed.
"""

import mmap


class Verdict(Exception):
    cause: str


class Broken(Verdict):
    cause = "damaged"


class Encrypted(Verdict):
    cause = "password"


class Unsupported(Verdict):
    """The file may be sound, but the check cannot tell."""

    cause = "unsupported"


def require_memory(size: int) -> None:
    """Raise MemoryError now if `size` bytes are not available. Decoders report a lack of memory as damage."""
    try:
        mmap.mmap(-1, size + 2**24, mmap.MAP_PRIVATE).close()
    except (OSError, OverflowError):
        raise MemoryError from None

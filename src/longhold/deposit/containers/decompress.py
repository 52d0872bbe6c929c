"""Open compressed streams. Each reader limits its output, and raises EOFError if its input is cut short."""

import bz2
import gzip
import lzma
import struct
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Opener = Callable[[Any], Any]

_LARGEST_ZSTD_WINDOW = 31  # As `zstd --long=31` writes.


def open_zstd(file: Any) -> Any:
    return zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW})


def open_zip_lzma(file: Any) -> Any:
    """Open LZMA data as a zip has it: a header of its own, and not always a mark at the end."""
    settings, dictionary = struct.unpack("<4xBI", file.read(9))
    lzma1 = {"lc": settings % 9, "lp": settings // 9 % 5, "pb": settings // 45, "dict_size": dictionary}
    return lzma.LZMAFile(file, format=lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **lzma1}])


# The file name ending and the reader, by the first bytes of a stream.
BY_MAGIC: dict[bytes, tuple[str, Opener]] = {
    b"\x1f\x8b": ("gz", gzip.open),
    b"BZh": ("bz2", bz2.open),
    b"\xfd7zXZ\0": ("xz", lzma.open),
    b"\x28\xb5\x2f\xfd": ("zst", open_zstd),
    b"\x50\x2a\x4d\x18": ("zst", open_zstd),  # pzstd begins with a frame that readers skip.
}

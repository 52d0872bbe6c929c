"""Tar headers. The common case is built by hand, several times faster than `tarfile` builds it."""

import tarfile
import zlib

BLOCK = 512

_FIELDS = b"%07o\0%07o\0%07o\0%011o\0%011o\0"
# From the type flag to the device numbers: a regular file, no link, no owner names.
_MIDDLE = b"0" + bytes(100) + b"ustar\x0000" + bytes(80)
_CONSTANT_SUM = sum(_MIDDLE) + sum(b" " * 8)
_MAX_ID = 8**7
_MAX_NUMBER = 8**11
# GNU tar warns about later dates. The index has the true time.
_LATEST = 2**40


def file_header(name: bytes, size: int, mode: int, uid: int, gid: int, mtime: int) -> bytes:
    # The file must be readable by whoever unpacks it, and never setuid.
    mode = mode & 0o777 | 0o400
    cut = name.find(b"/", -101) if len(name) > 100 else None
    if (
        (cut is None or 0 < cut <= 155)
        and name.isascii()
        and size < _MAX_NUMBER
        and 0 <= mtime < _MAX_NUMBER
        and uid < _MAX_ID
        and gid < _MAX_ID
    ):
        prefix, name = (b"", name) if cut is None else (name[:cut], name[cut + 1 :])
        fields = _FIELDS % (mode, uid, gid, size, mtime)
        # With a start value of 0, the low half of ADLER32 is the sum of the bytes. For ASCII, that sum stays
        # below the modulus.
        checksum = _CONSTANT_SUM + (zlib.adler32(name + fields + prefix, 0) & 0xFFFF)
        return b"%s%s%06o\0 %s%s" % (
            name.ljust(100, b"\0"),
            fields,
            checksum,
            _MIDDLE,
            prefix.ljust(167, b"\0"),
        )
    member = tarfile.TarInfo(name.decode())
    member.size, member.mode, member.uid, member.gid = size, mode, uid, gid
    member.mtime = min(max(mtime, 0), _LATEST)
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)

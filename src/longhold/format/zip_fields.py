"""Read and write the times of a zip's members.

The time in a member's header is a local time without a zone, in steps of two seconds, from 1980 to 2107.
Only the extra fields have the exact time in UTC.
"""

import struct
import time
import zipfile

_NTFS, _PKWARE_UNIX, _EXTENDED_TIME, _OLD_UNIX = 0x000A, 0x000D, 0x5455, 0x5855
_NTFS_TIMES = 1  # The tag of the times inside the NTFS field.
_NTFS_EPOCH = 11_644_473_600  # Seconds from 1601 to 1970.
_NTFS_TICKS = 10**7  # In one second.
_HEADER_TIMES = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58)


def extra_fields(extra: bytes) -> dict[int, bytes]:
    """Return the content of each extra field by its id."""
    fields, start = {}, 0
    while start + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, start)
        fields[kind] = extra[start + 4 : start + 4 + size]
        start += 4 + size
    return fields


def time_of(member: zipfile.ZipInfo) -> int:
    """Return the modification time. Without an extra field, the member is taken to be in the local zone."""
    fields = extra_fields(member.extra)
    ntfs = extra_fields(fields.get(_NTFS, b"")[4:]).get(_NTFS_TIMES, b"")
    if len(ntfs) >= 8 and (ticks := int.from_bytes(ntfs[:8], "little")):
        return ticks // _NTFS_TICKS - _NTFS_EPOCH
    extended = fields.get(_EXTENDED_TIME, b"")
    for unix in (
        extended[1:5] if extended and extended[0] & 1 else b"",
        fields.get(_OLD_UNIX, b"")[4:8],
        fields.get(_PKWARE_UNIX, b"")[4:8],
    ):
        if len(unix) == 4:
            # The same 32 bits can mean a time before 1970 or after 2038. The header's year tells which.
            return int.from_bytes(unix, "little", signed=member.date_time[0] < 2038)
    return int(time.mktime((*member.date_time, 0, 0, -1)))


def new_member(name: str, mtime: int) -> zipfile.ZipInfo:
    """Return a member with its time in both usual fields, since most programs read only one of them."""
    member = zipfile.ZipInfo(name, min(max(time.localtime(mtime)[:6], _HEADER_TIMES[0]), _HEADER_TIMES[1]))
    ticks = min(max((mtime + _NTFS_EPOCH) * _NTFS_TICKS, 1), 2**63 - 1)
    member.extra = struct.pack("<HH4xHH3Q", _NTFS, 32, _NTFS_TIMES, 24, ticks, ticks, ticks)
    if -(2**31) <= mtime < 2**32:
        member.extra += struct.pack("<HHBI", _EXTENDED_TIME, 5, 1, mtime % 2**32)
    return member

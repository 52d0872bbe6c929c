"""Read the kernel's list of mounted file systems."""

import os
import re
from typing import NamedTuple


class Mount(NamedTuple):
    folder: bytes
    device: int
    kind: bytes  # For example b"ext4" or b"nfs4".


def mounts() -> list[Mount]:
    with open("/proc/self/mountinfo", "rb") as table:
        return [_parse(line) for line in table]


def _parse(line: bytes) -> Mount:
    fields = line.split(b" ")
    folder = re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), fields[4])
    return Mount(folder, os.makedev(*map(int, fields[2].split(b":"))), fields[fields.index(b"-") + 1])

"""Read the kernel's list of mounted file systems."""

import os
import re
from typing import NamedTuple


class MountTableEntry(NamedTuple):
    folder: bytes
    device: int
    kind: bytes  # For example b"ext4" or b"nfs4".


def mounts() -> list[MountTableEntry]:
    with open("/proc/self/mountinfo", "rb") as table:
        return [_parse(line) for line in table]


def mount_points() -> set[bytes]:
    """A bind mount has the device number of the folder around it, so only this list shows it."""
    return {mount.folder for mount in mounts()}


def _parse(line: bytes) -> MountTableEntry:
    fields = line.split(b" ")
    folder = re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), fields[4])
    device = os.makedev(*map(int, fields[2].split(b":")))
    return MountTableEntry(folder, device, fields[fields.index(b"-") + 1])

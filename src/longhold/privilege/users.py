"""System users, and what the mode bits and POSIX access control lists allow them."""

import errno
import os
import pwd
import struct

from msgspec import Struct

_ACL_ENTRY = struct.Struct("<HHI")
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 2, 4, 8


class SystemUser(Struct, frozen=True):
    uid: int
    gid: int
    groups: frozenset[int]

    @classmethod
    def named(cls, name: str) -> "SystemUser | None":
        try:
            found = pwd.getpwnam(name)
        except KeyError:
            return None
        return cls(found.pw_uid, found.pw_gid, frozenset(os.getgrouplist(name, found.pw_gid)))

    def may(self, wanted: int, descriptor: int, status: os.stat_result) -> bool:
        """Return whether the user has the `wanted` rights, a sum of `os.R_OK`, `os.W_OK` and `os.X_OK`."""
        if self.uid == 0:
            return True
        return any(granted & wanted == wanted for granted in self._grants(descriptor, status))

    def _grants(self, descriptor: int, status: os.stat_result) -> list[int]:
        mode = status.st_mode
        if status.st_uid == self.uid:
            return [mode >> 6]
        # If there is an access control list, the mode's group bits are only its mask.
        acl = _access_list(descriptor) or [(_OWNING_GROUP, 7, 0)]
        own = [rights for tag, rights, who in acl if tag == _NAMED_USER and who == self.uid]
        of_groups = [
            rights
            for tag, rights, who in acl
            if tag in (_OWNING_GROUP, _NAMED_GROUP)
            and (who if tag == _NAMED_GROUP else status.st_gid) in self.groups
        ]
        return [rights & mode >> 3 for rights in own or of_groups] or [mode]


def _access_list(descriptor: int) -> list[tuple[int, int, int]]:
    try:
        # This uses a path, because getxattr does not accept a descriptor opened with O_PATH.
        stored = os.getxattr(f"/proc/self/fd/{descriptor}", "system.posix_acl_access")
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return []
        raise
    return list(_ACL_ENTRY.iter_unpack(stored[4:]))

"""Detect a package's profile: BagIt, E-ARK, UOF or plain files. Each implements `base.Profile`."""

from itertools import islice

from longhold.deposit.checksum_lists import is_list
from longhold.deposit.profiles.bagit import Bag
from longhold.deposit.profiles.base import Profile
from longhold.deposit.profiles.eark import Eark
from longhold.deposit.profiles.plain import Plain
from longhold.deposit.profiles.uof import Uof
from longhold.deposit.repeated import Repeated
from longhold.deposit.sip import FINDER_FOLDER, Sip

PLAIN: Profile = Plain()
# A package gets the first of these profiles that recognises it.
RECOGNISED: tuple[Profile, ...] = (Bag(), Eark(), Uof())
BY_NAME = {profile.name: profile for profile in (*RECOGNISED, PLAIN)}

__all__ = ["BY_NAME", "PLAIN", "Profile", "find_root"]

_MAX_WRAPPERS = 32
# A folder with more names than this is not a wrapper.
_MAX_BESIDE = 20


def find_root(sip: Sip, name: bytes) -> Profile:
    """Find the package's root inside any wrapper folders, and return its profile.

    For plain files, only a folder with the container's `name` is a wrapper. Any other folder is data.
    """
    sip.leave_out(FINDER_FOLDER)
    profile = _enter_wrappers(sip, name)
    if profile is not PLAIN:
        _report_inner_lists(sip, profile)
    return profile


def _report_inner_lists(sip: Sip, profile: Profile) -> None:
    why = f"this checksum list is not checked, because {profile.title} is checked against its own checksums"
    with Repeated(
        sip.findings.note, "list-not-checked", "named like checksum lists, and not checked"
    ) as report:
        for file in sip.inventory.files():
            if is_list(sip, file) and profile.is_content(file.path):
                report(file.path, why)


def _enter_wrappers(sip: Sip, name: bytes) -> Profile:
    root = plain_root = b""
    litter: list[bytes] = []
    plain_litter: list[bytes] = []
    beside: list[bytes] = []
    for depth in range(_MAX_WRAPPERS):
        if profile := next((known for known in RECOGNISED if known.recognises(sip, root)), None):
            for path in beside:
                reason = (
                    f"the file is outside the folder that contains {profile.title}. Remove the file, or add "
                    "it to the package in that folder"
                )
                sip.findings.fail("unlisted", path, reason, "nothing beside the package", "this file")
            _move_root(sip, root, litter)
            return profile
        names = list(islice(sip.inventory.children(root), _MAX_BESIDE))
        folders = [name for name in names if name.endswith(b"/")]
        for folder in folders if len(folders) > 1 else ():
            if sip.file(root + folder + b"bagit.txt"):
                reason = (
                    "this folder is a BagIt bag, but there are other folders next to it. Deposit each bag "
                    "separately, so that each bag can be checked"
                )
                sip.findings.fail("several-packages", (root + folder)[:-1], reason, "one package", "several")
        if len(folders) != 1 or len(names) == _MAX_BESIDE or beside:
            break
        for file in filter(None, (sip.file(root + name) for name in names if name not in folders)):
            (litter if sip.is_litter(file) else beside).append(file.path)
        root += folders[0]
        if depth == 0 and not beside and root == name + b"/":
            plain_root, plain_litter = root, list(litter)
    _move_root(sip, plain_root, plain_litter)
    return PLAIN


def _move_root(sip: Sip, root: bytes, litter: list[bytes]) -> None:
    for path in litter:
        sip.leave_out(path)
    if root:
        sip.inventory.move_root(root)
        sip.wrapper = root[:-1]

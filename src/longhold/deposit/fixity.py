"""Compute the checksums that a package's manifests give, and compare them."""

import hashlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Protocol

from zlib_ng import zlib_ng

from longhold.deposit.inventory import ManifestEntry, Member
from longhold.deposit.sip import Sip
from longhold.util.names import show

IN_METS = "MD5, SHA-1, SHA-256, SHA-384, SHA-512, CRC32 or Adler-32"


class _Digest(Protocol):
    def update(self, data: bytes, /) -> None: ...

    def hexdigest(self) -> str: ...


class _RunningChecksum:
    def __init__(self, function: Callable[[bytes, int], int], start: int) -> None:
        self._function = function
        self._value = start

    def update(self, data: bytes) -> None:
        self._value = self._function(data, self._value)

    def hexdigest(self) -> str:
        return f"{self._value:08x}"


_HASHES = (
    "md5",
    "sha1",
    "sha224",
    "sha256",
    "sha384",
    "sha512",
    "sha3_256",
    "sha3_512",
    "blake2b",
    "blake2s",
)
ALGORITHMS: dict[str, Callable[[], _Digest]] = {
    **{name.replace("_", ""): partial(getattr(hashlib, name), usedforsecurity=False) for name in _HASHES},
    "crc32": partial(_RunningChecksum, zlib_ng.crc32, 0),
    "adler32": partial(_RunningChecksum, zlib_ng.adler32, 1),
}


@lru_cache(maxsize=64)
def algorithm_named(name: str) -> str | None:
    """Return the key in `ALGORITHMS` for a name such as SHA-1."""
    key = "".join(filter(str.isalnum, name)).lower()
    return key if key in ALGORITHMS else None


def check_fixity(sip: Sip) -> tuple[int, list[str]]:
    """Check all listed checksums. Return how many files had one, and the algorithms used."""
    checked, used = 0, set()
    for member, listed in sip.inventory.with_manifest_entries():
        if wanted := {entry.algorithm for entry in listed if entry.algorithm}:
            checked += 1
            used |= wanted
            found = _archived(member) if member.source == "aip" else digests_of(sip, member, wanted)
            for entry in listed:
                if entry.algorithm and found.get(entry.algorithm) != entry.digest:
                    _report_mismatch(sip, member, entry, found.get(entry.algorithm))
    return checked, sorted(used)


def digests_of(sip: Sip, member: Member, algorithms: set[str]) -> dict[str, str]:
    digests = {name: ALGORITHMS[name]() for name in algorithms}
    for chunk in sip.chunks(member):
        for digest in digests.values():
            digest.update(chunk)
    return {name: digest.hexdigest() for name, digest in digests.items()}


def _archived(member: Member) -> dict[str, str]:
    return dict(checksum.split(":") for checksum in member.checksums.split())


def _report_mismatch(sip: Sip, member: Member, entry: ManifestEntry, found: str | None) -> None:
    algorithm, manifest = entry.algorithm.upper(), show(entry.manifest)
    if found is None:
        why = (
            f"{manifest} lists a checksum of the type {algorithm} for the file, but the archived package "
            "has no checksum of that type. A metadata update must use a checksum type that the archived "
            "package has"
        )
        expected, found = " or ".join(_archived(member)), entry.algorithm
    else:
        file = "archived file" if member.source == "aip" else "file"
        why = f"the {file} does not match the {algorithm} checksum that {manifest} lists for it"
        expected = entry.digest
    if entry.requirement:
        why += f" ({entry.requirement})"
    sip.findings.fail("checksum", member.path, why, expected, found, requirement=entry.requirement)

"""Compute the checksums that a package's manifests give, and compare them."""

import codecs
import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Protocol

from zlib_ng import zlib_ng

from longhold.deposit.inventory import ManifestEntry, Member
from longhold.deposit.sip import Sip
from longhold.deposit.unopened import report_unopened
from longhold.fs.reading import CHUNK_SIZE
from longhold.util.names import show

IN_METS = "MD5, SHA-1, SHA-256, SHA-384, SHA-512, CRC32 or Adler-32"
LENIENT_ADVICE = (
    "If the list is out of date, correct or remove it, or deposit the package leniently to archive it with "
    "this finding (`--lenient`)"
)

_MAX_TEXT_BYTES = 64 * 2**20  # A larger file is not read again to find out how it was changed.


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
_OTHER_NAMES = {"b2": "blake2b", "blake2": "blake2b", "blake2b512": "blake2b", "blake2s256": "blake2s"}


@lru_cache(maxsize=64)
def algorithm_named(name: str) -> str | None:
    """Return the key in `ALGORITHMS` for a name such as SHA-1."""
    key = "".join(filter(str.isalnum, name.lower().replace("sha2-", "sha")))
    key = _OTHER_NAMES.get(key, key)
    return key if key in ALGORITHMS else None


def check_fixity(sip: Sip) -> tuple[int, list[str]]:
    """Check all listed checksums, and report the containers whose content no check reaches.

    Return how many files had a checksum, and the algorithms used.
    """
    checked, used = 0, set()
    sip.refuse_if_doubtful(sip.wrapper)
    for member, listed in sip.inventory.with_manifest_entries():
        if wanted := {entry.algorithm for entry in listed if entry.algorithm}:
            checked += 1
            used |= wanted
            found = _archived(member) if member.source == "aip" else digests_of(sip, member, wanted)
            for entry in listed:
                if entry.algorithm and found.get(entry.algorithm) != entry.digest:
                    _report_mismatch(sip, member, entry, found.get(entry.algorithm))
    if sip.doubt_about_names:
        unlisted = (file.path for file in sip.inventory.unlisted() if file.source != "aip")
        for path in chain(unlisted, sip.inventory.empty_folders()):
            sip.refuse_if_doubtful(path)
    report_unopened(sip)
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
        why += _explain_change(sip, member, entry)
        expected = entry.digest
    if entry.requirement:
        why += f" ({entry.requirement})"
    report = sip.findings.fail
    if entry.from_list and (sip.options.lenient or sip.is_litter(member)):
        report = sip.findings.warn
        sip.tolerated_mismatches += 1
        sip.inventory.remove_manifest_entry(entry)  # The archive must not record it as the file's checksum.
    elif entry.from_list:
        why += f". {LENIENT_ADVICE}"
    report("checksum", member.path, why, expected, found, requirement=entry.requirement)


def _explain_change(sip: Sip, member: Member, entry: ManifestEntry) -> str:
    """Return a sentence to append to the finding, if undoing a common change gives the listed checksum."""
    if member.source == "aip" or member.size > _MAX_TEXT_BYTES:
        return ""
    if not member.size:
        return ". The file is empty"
    cause = "as Git or an FTP transfer in text mode does"
    originals = {
        f"Only its line ends were changed, from CRLF to LF, {cause}": _with_line_ends(sip, member, b"\r\n"),
        f"Only its line ends were changed, from LF to CRLF, {cause}": _with_line_ends(sip, member, b"\n"),
    }
    if sip.read(member, 0, 3) == codecs.BOM_UTF8:
        change = "Only a byte order mark (BOM) was added at its start, as some editors do"
        originals[change] = _pieces(sip, member, 3)
    for change, chunks in originals.items():
        digest = ALGORITHMS[entry.algorithm]()
        for chunk in chunks:
            digest.update(chunk)
        if digest.hexdigest() == entry.digest:
            return f". {change}"
    return ""


def _pieces(sip: Sip, member: Member, start: int = 0) -> Iterator[bytes]:
    for position in range(start, member.size, CHUNK_SIZE):
        sip.advance(0, 0)
        yield sip.read(member, position, CHUNK_SIZE)


def _with_line_ends(sip: Sip, member: Member, end: bytes) -> Iterator[bytes]:
    held = b""  # A carriage return whose line feed may be in the next piece.
    for piece in _pieces(sip, member):
        text = held + piece
        held = b"\r" if text.endswith(b"\r") else b""
        yield text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\n", end)
    yield held

"""The tar files that go to tape. Unpacked into one folder, they form an ordinary store.

A *bundle* holds packs. Its *index bundle* holds the packs' indexes, and a manifest with each pack's position.
A *ledger* holds records.
"""

import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from longhold.format.pack_key import pack_key
from longhold.format.tar import BLOCK, file_header, padding
from longhold.model import Pack

BUNDLES = "bundles"
INDEXES = "indexes"
LEDGERS = "ledgers"
END = bytes(2 * BLOCK)

_LEDGER_KEY = re.compile(rf"{LEDGERS}/([0-9]{{12}})-[0-9a-f]+\.tar")
_ADLER_BASE = 65521


class Manifest(Struct):
    format: int
    bundle: str
    size: int
    adler32: int
    positions: dict[str, int]  # The offset of each pack, by pack id.
    written: Annotated[datetime, Meta(tz=True)]  # If two bundles hold a pack, the later bundle wins.


def bundle_key(bundle_id: str) -> str:
    return f"{BUNDLES}/{bundle_id[:2]}/{bundle_id}.tar"


def indexes_key(bundle_id: str) -> str:
    return f"{INDEXES}/{bundle_id[:2]}/{bundle_id}.tar"


def bundle_id_of(key: str) -> str:
    return key.rpartition("/")[2].removesuffix(".tar")


def manifest_name(bundle_id: str) -> str:
    return f"{INDEXES}/{bundle_id}.json"


def index_name(pack_id: str) -> str:
    return f"{INDEXES}/{pack_id}.jsonl"


def ledger_key(last_record: int, ledger_id: str) -> str:
    return f"{LEDGERS}/{last_record:012}-{ledger_id}.tar"


def last_record_of(key: str) -> int | None:
    return int(found[1]) if (found := _LEDGER_KEY.fullmatch(key)) else None


def header(name: str, size: int) -> bytes:
    return file_header(name.encode(), size, 0o444, 0, 0, 0)


def member(name: str, content: bytes) -> bytes:
    return header(name, len(content)) + content + padding(len(content))


def members(file: tarfile.TarFile) -> Iterator[tuple[str, bytes]]:
    while info := file.next():
        if info.isfile() and (content := file.extractfile(info)):
            yield info.name, content.read()
        file.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every member.


def manifest_of(format: int, bundle_id: str, packs: Iterable[Pack], written: datetime) -> Manifest:
    """Return the bundle's manifest.

    It is computed from the packs' original checksums, so a bundle that matches it holds the original bytes.
    """
    size, adler32, positions = 0, 1, {}
    for pack in packs:
        head, tail = header(pack_key(pack.id), pack.size), padding(pack.size)
        positions[pack.id] = size + len(head)
        adler32 = zlib.adler32(tail, _combine_adler32(zlib.adler32(head, adler32), pack.adler32, pack.size))
        size += len(head) + pack.size + len(tail)
    return Manifest(format, bundle_id, size + len(END), zlib.adler32(END, adler32), positions, written)


def _combine_adler32(first: int, second: int, second_size: int) -> int:
    """Return the ADLER32 of two pieces joined together, from the ADLER32 of each."""
    carried = (first & 0xFFFF) - 1
    low = (carried + (second & 0xFFFF)) % _ADLER_BASE
    return ((first >> 16) + (second >> 16) + second_size * carried) % _ADLER_BASE << 16 | low

"""The tar files that go to tape. Unpacked into one folder, they form an ordinary store.

A *bundle* holds packs. Its *index bundle* holds the packs' indexes, and a manifest with each pack's position.
A *ledger* holds records. The last member of each is the parity file of the members before it.
"""

import re
import tarfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from longhold.format.layout import BUNDLES, INDEXES, LEDGERS
from longhold.format.pack_key import pack_key
from longhold.format.tar import BLOCK, file_header, padding
from longhold.model import Pack

END = bytes(2 * BLOCK)

_LEDGER_KEY = re.compile(rf"{LEDGERS}/([0-9]{{12}})-[0-9a-f]+\.tar")


class Manifest(Struct):
    format: int
    bundle: str
    size: int
    adler32: int
    positions: dict[str, int]  # The offset of each pack, by pack id.
    written: Annotated[datetime, Meta(tz=True)]  # If two bundles hold a pack, the later bundle wins.
    parity_offset: int | None = None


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


def positions_of(packs: Iterable[Pack]) -> tuple[dict[str, int], int]:
    """Return the offset of each pack in a bundle, by its id, and the size of all these members together."""
    size, positions = 0, {}
    for pack in packs:
        positions[pack.id] = size = size + len(header(pack_key(pack.id), pack.size))
        size += pack.size + len(padding(pack.size))
    return positions, size

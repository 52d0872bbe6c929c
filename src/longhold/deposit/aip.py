"""Store a package that has passed its checks: all its packs first, then one commit for all of them."""

import time
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import msgspec

from longhold.catalog import Transaction
from longhold.config.settings import PackSettings
from longhold.deposit.fixity import digests_of
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.format.batching import Batcher
from longhold.format.records import HoldingHead, PackAdded, PackageAdded, VersionHead
from longhold.format.writer import PackWriter, expected_size, max_overhead
from longhold.fs.reading import CHUNK_SIZE
from longhold.integrity.reusable_content import ReusableContent, require_still_reusable, reused_size
from longhold.jobs.lease import Lease
from longhold.journal import records
from longhold.model import Entry, Holding, Kind, Package, Tally
from longhold.model.deposits import premis_path
from longhold.packio.builder import commit_pack, new_pack
from longhold.packio.content import point_at
from longhold.repository import Repository
from longhold.util.iterate import batched
from longhold.util.names import unquote
from longhold.util.spill import Spill


class _Item(NamedTuple):
    path: bytes
    size: int
    member: Member
    checksums: tuple[str, ...]
    kind: Kind
    name_count: int = 1


class AipWriter:
    def __init__(
        self, repo: Repository, lease: Lease, sip: Sip, holding: HoldingHead, version: VersionHead
    ) -> None:
        self.tally = Tally()
        self._repo = repo
        self._lease = lease
        self._sip = sip
        self._heads = holding, version
        self._top = unquote(version.source) + b"/"
        self._replaced: list[bytes] = []
        self._may_reuse = False
        self._reusable = Spill()  # For the path of each file that the asset has, the place of its content.

    def __enter__(self) -> "AipWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._reusable.close()

    def find_reusable(self, asset: Holding) -> int:
        """Look for the files whose content the asset has already, and return their total size."""
        self._may_reuse = True
        content, size = ReusableContent(self._repo, asset.id), 0
        for items in batched((item for item in self._items() if item.size), 1000):
            known = content.known_keys({item.size for item in items})
            read = [(item, self._sha256(item)) for item in items if item.size in known]
            found = content.find_and_read({digest for _, digest in read}, lambda _: self._lease.advance())
            reusable = [(item, found[digest]) for item, digest in read if digest in found]
            self._reusable.update((item.path, msgspec.msgpack.encode(place)) for item, place in reusable)
            size += sum(item.size for item, _ in reusable)
        return size

    def _sha256(self, item: _Item) -> bytes:
        return bytes.fromhex(digests_of(self._sip, item.member, {"sha256"})["sha256"])

    def write(self, settings: PackSettings, premis: bytes, replaced: list[bytes]) -> None:
        """Write the packs and read each one back, because the depositor's own copy is about to be removed."""
        self._replaced = replaced
        for batch, following in pairwise(chain(self._batches(settings), [[]])):
            self._write_pack(batch, None if following else premis)

    def commit(self, tx: Transaction, package: Package) -> None:
        """Commit the records of all packs and of the package in one transaction."""
        for number in range(self.tally.packs):
            saved = (self._sip.folder / f"pack-{number}").read_bytes()
            added, listed = msgspec.msgpack.decode(saved, type=tuple[PackAdded, list[Entry]])
            require_still_reusable(tx, listed)
            commit_pack(tx, self._repo.primary, added, listed, verified=True)
        records.commit(tx, PackageAdded(self._heads[0].uid, package))

    def _batches(self, settings: PackSettings) -> Iterator[list[_Item]]:
        batcher = Batcher[_Item](settings)
        for items in batched(self._items(), 1000):
            yield from batcher.add(items)
        yield from batcher.rest()

    def _items(self) -> Iterator[_Item]:
        for member, claims in self._sip.inventory.with_manifest_entries():
            if member.source != "aip":
                checksums = tuple({f"{claim.algorithm}:{claim.digest}": 0 for claim in claims})
                kind: Kind = "directory" if member.is_directory else "file"
                yield _Item(self._top + member.path, member.size, member, checksums, kind)

    def _write_pack(self, batch: list[_Item], premis: bytes | None) -> None:
        max_size = sum(item.size for item in batch) + len(premis or b"") + max_overhead(len(batch) + 1)
        with new_pack(self._repo, self._lease, *self._heads) as pack:
            writer = PackWriter(pack.id, pack.info)
            sizes = [item.size for item in batch if item.kind == "file" and not self._place_of(item)]
            expected = expected_size([item.path for item in batch], sizes)
            pack.write(self._chunks(writer, batch, premis), max_size, expected + len(premis or b""))
            pack.read_back(writer.pack, writer.entries)
        # Kept in the work area until the commit, as the entries of all packs may not fit in memory.
        saved = msgspec.msgpack.encode((PackAdded(*self._heads, writer.pack), writer.entries))
        (self._sip.folder / f"pack-{self.tally.packs}").write_bytes(saved)
        self.tally.packs += 1
        self.tally.reused_size += reused_size(writer.entries)

    def _place_of(self, item: _Item) -> bytes | None:
        return self._reusable.get(item.path) if self._may_reuse else None

    def _chunks(self, writer: PackWriter, batch: list[_Item], premis: bytes | None) -> Iterator[bytes]:
        sip, large_sizes = self._sip, set()
        for item in batch:
            path, size, member, checksums, kind, _ = item
            entry = Entry(
                path, kind, size, member.mode, mtime=member.mtime, format=member.format, checksums=checksums
            )
            self.tally.count(entry)
            if member.is_directory:
                writer.note(entry)
            elif place := self._place_of(item):
                writer.reuse(point_at(entry, msgspec.msgpack.decode(place, type=Entry)))
            elif size <= CHUNK_SIZE:
                writer.add(entry, sip.read(member, 0, size))
                sip.advance(1, size)
            elif not (size in large_sizes and writer.reuse_own(entry, self._sha256(item))):
                large_sizes.add(size)
                yield from writer.stream(entry, sip.chunks(member))
            if writer.has_chunk:
                yield from writer.flush()
        if premis:
            for path in self._replaced:
                writer.note(Entry(path, "gone"))
            path = premis_path(self._heads[1].number)
            writer.add(Entry(path, "file", len(premis), 0o644, mtime=int(time.time())), premis)
        yield from writer.close()

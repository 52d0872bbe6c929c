"""Compare NLDS's catalog with its buckets, its tars and longhold. Nothing is changed or recalled."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import msgpack

from longhold.catalog import holdings, journal, nlds_files, nlds_imports, packs, repacks
from longhold.catalog.nlds_catalog import FileRow, NldsCatalog, NldsHolding, open_nlds_catalog
from longhold.catalog.nlds_files import DISAGREES, NldsFile
from longhold.config.nlds_site import NldsSite
from longhold.errors import LongholdError, ObjectMissing, StoreUnavailable
from longhold.model import Finding
from longhold.model.nlds import HoldingsAndFiles, Reconciliation, Unconverted
from longhold.nlds import rows
from longhold.nlds.register import refusal_of, require_same_site
from longhold.nlds.rows import InterpretedRow
from longhold.packio.nlds_checksums import is_same_size
from longhold.repository import Repository
from longhold.stores.nlds import NldsStorage
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.spill import Spill
from longhold.util.units import count

_NEEDED, _NOT_NEEDED = b"needed", b"not needed"


class Reconciler:
    """Read `oddities` to its end first. After that, `totals` and `no_longer_needed` are complete."""

    def __init__(self, repo: Repository, site: NldsSite, closer: ExitStack) -> None:
        self.totals = Reconciliation(
            HoldingsAndFiles(),
            HoldingsAndFiles(),
            HoldingsAndFiles(),
            HoldingsAndFiles(),
            HoldingsAndFiles(),
            Unconverted(),
        )
        self._repo = repo
        self._storage = NldsStorage(site)
        self._nlds: NldsCatalog = closer.enter_context(open_nlds_catalog(site.database_url))
        require_same_site(repo, self._nlds)
        self._unconverted = closer.enter_context(Spill())
        self._places = closer.enter_context(Spill())  # Whether longhold still needs each bucket and tar.
        self._objects = closer.enter_context(Spill())  # The objects that rows name, by bucket and path.
        self._down: set[str] = set()  # The hosts that do not answer.
        self._pending: list[Finding] = []
        self._has_tar = lru_cache(10_000)(self._check_tar)

    def oddities(self) -> Iterator[Finding]:
        with self._repo.catalog.reading() as tx:
            self._unconverted.update((id.to_bytes(8), b"1") for id in nlds_files.unconverted_ids(tx))
            self.totals.unconverted = nlds_files.unconverted(tx)
            has_gap, damaged = journal.has_gap_after(tx, 0), set(packs.holdings_with_damage(tx))
        for holding in self._nlds.holdings():
            yield from self._check_holding(holding, has_gap, damaged)
        yield from self._check_buckets()
        yield from self._unnamed_tars()

    def no_longer_needed(self) -> Iterator[str]:
        """Yield the buckets and tars in which every file is converted or purged."""
        for address, state in self._places.items():
            if state == _NOT_NEEDED:
                yield address.decode()

    def _check_holding(self, holding: NldsHolding, has_gap: bool, damaged: set[int]) -> Iterator[Finding]:
        totals = self.totals
        with self._repo.catalog.reading() as tx:
            seen = nlds_imports.holding(tx, holding.id)
            is_deleted = bool(seen and not holdings.find(tx, seen.holding_id))
            # In such a holding, a file that is no longer read from NLDS may be lost, and not converted.
            is_unsound = seen is not None and (
                has_gap or seen.holding_id in damaged or repacks.has_unlisted(tx, seen.holding_id)
            )
        if refusal := refusal_of(self._repo, holding):
            yield refusal
        is_closed = is_deleted or bool(refusal)
        if is_unsound:
            why = (
                f"longhold's copy of {rows.title_of(holding)} is damaged or incomplete, so all its data in "
                "NLDS is still needed. Repair it (`longhold verify --repair`), and rebuild the catalog "
                "(`longhold rebuild`)"
            )
            yield Finding("failed", "nlds-still-needed", None, why)
        usable, unconverted = 0, False
        for transaction in holding.transactions:
            before = usable
            for page in batched(self._nlds.files(transaction), 2000):
                with self._repo.catalog.reading() as tx:
                    known = nlds_files.by_ids(tx, [row.id for row in page])
                for row in page:
                    one = rows.imported(holding, row, 0)
                    if (
                        checked := rows.checked_against(known.get(row.id), one, holding, transaction)
                    ) is not one:
                        one = checked
                        del known[row.id]
                    is_needed = self._count(row, one, known.get(row.id), is_closed, is_unsound)
                    usable, unconverted = (
                        usable + bool(one.entry),
                        unconverted or bool(is_needed and one.entry),
                    )
                    yield from one.oddities
                    if is_closed and not refusal and one.entry and row.id not in known:
                        why = (
                            f"this path is left out, because {rows.title_of(holding)} was deleted in longhold"
                        )
                        yield Finding("skipped", "nlds-deleted", one.entry.path, why)
                    yield from self._check_copies(holding, one, known.get(row.id), is_needed)
            if usable == before:
                yield rows.empty_transaction(holding, transaction)
        totals.in_nlds.holdings += 1
        (
            totals.imported if seen else totals.to_import if usable and not refusal else totals.left_out
        ).holdings += 1
        totals.converted.holdings += bool(seen and not unconverted)
        if not (usable or seen):
            yield rows.empty_holding(holding)

    def _count(
        self, row: FileRow, one: InterpretedRow, known: NldsFile | None, is_closed: bool, is_unsound: bool
    ) -> bool:
        """Return whether NLDS's copy is still needed."""
        totals, is_needed = (
            self.totals,
            not known or is_unsound or bool(self._unconverted.get(row.id.to_bytes(8))),
        )
        if known:
            amounts = [totals.imported] if is_needed else [totals.imported, totals.converted]
        else:
            amounts = [totals.to_import if one.entry and not is_closed else totals.left_out]
        for amount in (totals.in_nlds, *amounts):
            if (row.path_type or "").startswith("LINK"):
                amount.links += 1
            elif row.path_type != "DIRECTORY":
                amount.files += 1
                amount.size += row.size or 0
        return is_needed

    def _note_place(self, address: str, is_needed: bool) -> None:
        if is_needed or not self._places.get(address.encode()):
            self._places.add(address.encode(), _NEEDED if is_needed else _NOT_NEEDED)

    def _check_copies(
        self, holding: NldsHolding, one: InterpretedRow, known: NldsFile | None, is_needed: bool
    ) -> Iterator[Finding]:
        bucket, tar, adler32 = one.copies
        if not one.entry:
            for address in filter(None, (bucket, tar)):
                self._note_place(address, True)
        if not (one.entry and (bucket or tar)):
            return
        path, has_tar = one.entry.path, False
        if tar:
            has_tar = self._has_tar(tar, adler32, bool(known and known.tar_state == "damaged"))
            self._note_place(tar, is_needed)
            yield from self._pending
            self._pending.clear()
        if known and known.tar_offset == DISAGREES:
            yield Finding(
                "failed",
                "nlds-disagree",
                path,
                f"in {rows.title_of(holding)}, this file's object and its copy on tape differ",
            )
        if bucket:
            self._note_place(bucket, is_needed)
            facts = (holding.id, one.entry.size, is_needed and not has_tar)
            self._objects.add(b"%s\0%s" % (bucket.encode(), path), msgpack.encode(facts))
        elif is_needed and not has_tar:
            yield _lost(path, holding.id)

    def _check_tar(self, tar: str, adler32: int | None, is_damaged: bool) -> bool:
        """Return False if the tar is known to be of no use. A tar is reported only once."""
        is_new, fault = not self._places.get(tar.encode()), None
        try:
            if tar.split("/")[2] not in self._down:
                (tape := self._storage.tape_of(tar)).stat(tar)
                theirs = tape.adler32(tar) if adler32 is not None else None
                if is_damaged or theirs not in (None, adler32):
                    fault = (
                        "nlds-damaged-tar",
                        f"the tar {show(tar)} is damaged, or does not match its Adler-32 checksum",
                    )
        except ObjectMissing:
            fault = "nlds-missing", f"the tar {show(tar)} is missing"
        except LongholdError as error:
            self._pending += [self._not_checked(tar, error)] if is_new else []
        with self._repo.catalog.reading() as tx:
            unnamed = nlds_files.unnamed_members(tx, tar) if is_new else 0
        if unnamed:
            self._note_place(tar, True)
            why = (
                f"the tar {show(tar)} has {count(unnamed, 'file')} that no usable row of NLDS's catalog names"
            )
            self._pending.append(Finding("skipped", "nlds-unnamed", None, why))
        if fault and is_new:
            self._pending.append(Finding("note", fault[0], None, fault[1]))
        return not fault

    def _not_checked(self, address: str, error: LongholdError) -> Finding:
        what = show(address)
        if isinstance(error, StoreUnavailable):
            self._down.add(host := address.split("/")[2])
            what = f"the data on {show(host)}"
        return Finding("skipped", "nlds-not-checked", None, f"{what} was not checked, because {error}")

    def _check_buckets(self) -> Iterator[Finding]:
        with Spill() as buckets, Spill() as unlisted:
            buckets.update(
                (address, b"") for address, _ in self._places.items() if address.startswith(b"s3:")
            )
            for host in self._storage.site.tenancies:
                try:
                    buckets.update((address.encode(), b"") for address in self._storage.buckets(host))
                except LongholdError as error:
                    yield self._not_checked(f"s3://{host}/", error)
            for address, _ in buckets.items():
                try:
                    if address.decode().split("/")[2] in self._down:
                        unlisted.add(address, b"1")
                    else:
                        yield from self._check_bucket(address.decode())
                except ObjectMissing:
                    pass  # Each of its objects is reported below.
                except LongholdError as error:
                    unlisted.add(address, b"1")
                    yield self._not_checked(address.decode(), error)
            self._places.update((address, _NEEDED) for address, _ in unlisted.items())
            for key, body in self._objects.items():
                address, _, path = key.partition(b"\0")
                if not unlisted.get(address):
                    holding_id, _, is_only_copy = msgpack.decode(body)
                    yield Finding("note", "nlds-missing", path, f"the object is missing from {show(address)}")
                    yield from [_lost(path, holding_id)] if is_only_copy else ()

    def _check_bucket(self, bucket: str) -> Iterator[Finding]:
        for path, size in self._storage.objects(bucket):
            if not (body := self._objects.pop(b"%s\0%s" % (bucket.encode(), path))):
                self._note_place(bucket, True)
                why = f"this object in {show(bucket)} is left out, because no row of NLDS's catalog names it"
                yield Finding("skipped", "nlds-unnamed", path, why)
                continue
            holding_id, expected, is_only_copy = msgpack.decode(body)
            if size != expected:
                is_usable = is_same_size(expected, size)
                why = f"the object in {show(bucket)} has another size than its row"
                why += (
                    ". NLDS has rounded the size down, and longhold uses the true size" if is_usable else ""
                )
                yield Finding("note", "nlds-size", path, why, f"{expected:,} bytes", f"{size:,} bytes")
                yield from [_lost(path, holding_id)] if is_only_copy and not is_usable else ()

    def _unnamed_tars(self) -> Iterator[Finding]:
        for url in self._storage.site.tape_urls:
            try:
                for tar in () if urlsplit(url).netloc in self._down else self._storage.tars(url):
                    if not self._places.get(tar.encode()):
                        self._note_place(tar, True)
                        why = f"the tar {show(tar)} is left out, because no row of NLDS's catalog names it"
                        yield Finding("skipped", "nlds-unnamed", None, why)
            except LongholdError as error:
                yield self._not_checked(url, error)


def _lost(path: bytes, holding_id: int) -> Finding:
    return Finding(
        "failed", "nlds-lost", path, f"NLDS has no good copy of this file of its holding {holding_id}"
    )

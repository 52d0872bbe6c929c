"""The verify job: read copies back, name what is damaged, and look for objects that do not belong."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from longhold.care.bundling import notice_losses
from longhold.care.inspection import verify_copy
from longhold.care.vault import Vault
from longhold.catalog import entries, holdings, journal, packs, reservations
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Offline, StoreError
from longhold.iterate import batched
from longhold.jobs.lease import Lease
from longhold.model import Entry, Finding, Tally
from longhold.names import count
from longhold.pack.layout import PACKS, pack_id_of, pack_key, record_key
from longhold.pack.records import MAX_RECORD_SIZE
from longhold.stores.base import Store


class VerifyRequest(Struct):
    holding_id: int | None


class Verify:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def plan(self, lease: Lease) -> None:
        health = {name: store.health() for name, store in self._vault.stores.items()}
        down = set()
        for page in batched(self._vault.packs(lease.request(VerifyRequest).holding_id), 100):
            work, findings, size = [], [], 0
            for stored in page:
                copies = self._vault.locate(stored.number)[1]
                if not copies:
                    reason = f"no store in the settings has pack {stored.pack.id}"
                    findings.append(Finding("failed", "no-copy", None, reason))
                for copy in copies:
                    if health[copy.store].up:
                        work.append((stored.number, copy.store))
                        size += stored.pack.size
                    elif copy.store not in down:
                        down.add(copy.store)
                        reason = f"not checked: {health[copy.store].reason}"
                        findings.append(Finding("failed", "store-down", None, reason))
            lease.report(Tally(planned_size=size), findings, work)

    def work(self, lease: Lease) -> None:
        number, name = lease.payload(tuple[int, str])
        stored = self._vault.locate(number)[0]
        assert stored
        store = self._vault.stores[name]
        copy = verify_copy(self._vault, stored, store, lambda size: lease.advance(size=size))
        if all(known.store != name for known in self._vault.locate(number)[1]):
            return  # It was evicted meanwhile.
        if copy.state == "good" and store.has_tape and not store.is_ready(pack_key(stored.pack.id)):
            lease.complete(Tally(unchanged=1))
        else:
            findings = [] if copy.state == "good" else [_bad_copy(stored, copy)]
            lease.complete(Tally(packs=1, size=stored.pack.size), findings)

    def finish(self, lease: Lease) -> None:
        for findings in batched(self._findings(lease), 1000):
            lease.report(Tally(), findings)

    def _findings(self, lease: Lease) -> Iterator[Finding]:
        only = lease.request(VerifyRequest).holding_id
        with self._vault.catalog.reading() as tx:
            damaged = packs.holdings_with_damage(tx)
        for holding_id in damaged:
            if only in (None, holding_id):
                yield from self._damaged_files(holding_id)
        for store in self._vault.stores.values():
            if store.health().up:
                for key in notice_losses(self._vault, store):
                    reason = f"{key} in the store '{store.name}' is lost; `longhold migrate` replaces it"
                    yield Finding("failed", "bad-record", None, reason)
                if not self._vault.takes_bundles(store.name):
                    yield from self._damaged_records(store, only, lease)
                if only is None:
                    yield from unknown_objects(self._vault, store)

    def _damaged_files(self, holding_id: int) -> Iterator[Finding]:
        with self._vault.catalog.reading() as tx:
            holding = holdings.by_id(tx, holding_id)
        copies_of = lru_cache(maxsize=1000)(lambda number: self._vault.locate(number)[1])
        for entry in entries.beneath(self._vault.catalog.reading, holding_id, None, b"/"):
            if entry.has_content:
                copies = copies_of(entry.location[0])
                good = [copy.store for copy in copies if not copy.has_lost(entry.offset)]
                if len(good) < len(copies):
                    yield _damaged_file(entry, holding.label, good)

    def _damaged_records(self, store: Store, holding_id: int | None, lease: Lease) -> Iterator[Finding]:
        for number, body in self._stored_records(store, holding_id):
            lease.advance()
            try:
                if body and store.read_all(record_key(number), 0, MAX_RECORD_SIZE) == body:
                    continue
                reason = f"{record_key(number)} in the store '{store.name}' is damaged"
            except Offline:
                continue
            except StoreError as error:
                reason = str(error)
            yield Finding("failed", "bad-record", None, reason)

    def _stored_records(self, store: Store, holding_id: int | None) -> Iterator[tuple[int, bytes]]:
        reading = self._vault.catalog.reading
        with reading() as tx:
            last = journal.stored_up_to(tx, store.name) or 0
        numbers: Iterable[int] = range(1, last + 1)
        if holding_id:
            numbers = (stored.number for stored in self._vault.packs(holding_id) if stored.number <= last)
        for some in batched(numbers, 200):
            with reading() as tx:
                bodies = journal.bodies(tx, some)
            yield from ((number, bodies.get(number, b"")) for number in some)


def unknown_objects(vault: Vault, store: Store) -> Iterator[Finding]:
    for page in batched(store.list(PACKS), 500):
        with vault.catalog.reading() as tx:
            unknown = [
                key
                for key, _ in page
                if not packs.is_known(tx, pack_id_of(key) or "")
                and not (pack_id_of(key) and reservations.is_reserved(tx, store.name, key))
            ]
        for key in unknown:
            reason = (
                f"the store '{store.name}' has {ascii(key)[1:-1]}, which no record names; it is left alone"
            )
            yield Finding("note", "unknown-object", None, reason)


def _bad_copy(stored: StoredPack, copy: Copy) -> Finding:
    files = count(len(copy.damaged_offsets), "file")
    what = {
        "missing": "is missing",
        "damaged": f"has damage in {files}",
        "broken": f"is cut or has damage outside its files' content, and has lost {files}",
    }[copy.state]
    return Finding(
        "failed", "bad-copy", None, f"{pack_key(stored.pack.id)} in the store '{copy.store}' {what}"
    )


def _damaged_file(entry: Entry, label: str, good_stores: list[str]) -> Finding:
    where = f"as stored in version {entry.since} of '{label}'"
    if good_stores:
        return Finding(
            "failed", "damaged", entry.path, f"damaged {where}; '{good_stores[0]}' has a good copy"
        )
    advice = "; if you still have the file, put it again" if entry.until is None else ""
    return Finding("failed", "lost", entry.path, f"no good copy is left {where}{advice}")

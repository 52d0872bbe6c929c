"""A tape store as a rebuild sees it: its ledgers and index bundles are recalled, and unpacked here."""

import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from heapq import merge
from itertools import groupby
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import msgspec

from longhold.catalog import Transaction, packs, tape
from longhold.config.settings import PolicySettings
from longhold.errors import Damaged, ObjectMissing, Offline, StoreError, TapeTimeout
from longhold.format import bundle
from longhold.format.layout import INDEXES, LEDGERS, PACKS, RECORDS, pack_id_of, record_key, record_number_of
from longhold.format.records import are_same_record, decode_record, erasures_in
from longhold.model import Finding
from longhold.parity import embedded
from longhold.parity.stored import has_parity
from longhold.recovery.record_sources import RecordSource, in_spill
from longhold.stores.base import Store, StoredObject
from longhold.stores.wrapper import StoreWrapper
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.spill import Spill
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.encoding.stored import EncodedObject

_SLOT = "slot/"


class TapeMetadata(StoreWrapper):
    """Gives records from the ledgers. For a bundled pack it gives the index, whatever range is asked for."""

    def __init__(self, inner: Store, policy: PolicySettings, spill: Spill) -> None:
        super().__init__(inner)
        self.encoding = None  # It gives decoded bytes.
        self.findings: list[Finding] = []
        self.healed: list[str] = []  # The damaged ledgers and index bundles that could still be read.
        self._policy = policy
        self._spill = spill
        self._objects: list[tape.TapeObject] = []
        self._manifests: dict[str, bundle.Manifest] = {}
        self._on_tape: set[str] = set()
        self._damaged_ledgers: list[tape.TapeObject] = []
        # For each history in the ledgers: the prefix of its keys in the spill. The first has none.
        self._histories = [""]
        small = {found.key: found.size for folder in (LEDGERS, INDEXES) for found in inner.list(folder)}
        self.ledgers = list(filter(bundle.last_record_of, small))
        bring_online(inner, [*small, *(found.key for found in inner.list(RECORDS))], policy)
        for key in small:
            try:
                self._unpack(key)
            except (tarfile.TarError, msgspec.DecodeError, StoreError, Damaged) as error:
                reason = (
                    "a tar file that is needed to rebuild the catalog is damaged in the store "
                    f"'{self.name}' ({key}): {error}"
                )
                self.findings.append(Finding("skipped", "bad-bundle", None, reason))
                if key in self.ledgers:  # It may hold the only copy of some records, so it is never removed.
                    self._damaged_ledgers.append(tape.TapeObject(key, small[key], 0, now(), True, True, True))

    def other_histories(self) -> Sequence[RecordSource]:
        """Return the ledgers that contradict earlier ones, because a restored catalog has written them."""
        return [in_spill(self.name, self._spill, prefix) for prefix in self._histories[1:]]

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        prefix = f"{folder}/".encode()
        own = (
            StoredObject(key.decode(), len(body))
            for key, body in self._spill.items()
            if key.startswith(prefix)
        )
        merged = merge((found for found in own if found.key > after), self.inner.list(folder, after))
        return (next(same) for _, same in groupby(merged, lambda found: found.key))

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        pack_id = pack_id_of(key)
        if (body := self._spill.get((bundle.index_name(pack_id) if pack_id else key).encode())) is not None:
            return iter([body])
        read: Callable[[int, int | None], Iterator[bytes]] = partial(self.inner.read, key)
        if self.inner.encoding and key.startswith((PACKS, RECORDS)):
            read = _encoded(self.inner, key).read
        with suppress(Offline):
            return iter([b"".join(read(offset, size))])
        bring_online(self.inner, [key], self._policy)
        return read(offset, size)

    def holds(self, pack_id: str) -> bool | None:
        """Return whether the pack's bundle is on tape, or None if the pack is in no bundle."""
        bundle_id = self._bundle_of(pack_id)
        return None if bundle_id is None else bundle_id in self._on_tape

    def has_parity(self, pack_id: str) -> bool:
        """Return whether the pack is in a bundle that has parity."""
        bundle_id = self._bundle_of(pack_id)
        if bundle_id and self.inner.encoding:
            return has_parity(self.inner, bundle.bundle_key(bundle_id))
        return bool(bundle_id and self._manifests[bundle_id].parity_offset)

    def records_on_tape(self, last: int) -> int:
        """Return the number up to which the records are on tape. A ledger in the buffer does not count."""
        ledgers = [(bundle.last_record_of(found.object_key), found.on_tape) for found in self._objects]
        if all(on_tape for number, on_tape in ledgers if number):
            return last
        return min(last, max((number for number, on_tape in ledgers if number and on_tape), default=0))

    def save(self, tx: Transaction) -> Sequence[Finding]:
        """Write the bundles and ledgers to the catalog. Call this after the records have been replayed."""
        tape.forget(tx, self.name)
        for batch in batched(self._objects + self._damaged_ledgers, 500):
            tape.add(tx, self.name, batch)
        findings = []
        for manifest in self._manifests.values():
            numbers = packs.numbers_of(tx, manifest.positions)
            own = {
                numbers[id]: manifest.positions[id]
                for id in numbers
                if self._bundle_of(id) == manifest.bundle
            }
            tape.place(tx, self.name, manifest.bundle, own)
            if len(own) < len(numbers):
                tape.set_stale(tx, self.name, [bundle.bundle_key(manifest.bundle)])
            if unknown := len(manifest.positions) - len(numbers):
                tape.set_has_unknown(tx, self.name, key := bundle.bundle_key(manifest.bundle))
                reason = (
                    f"the tar file {key} in the store '{self.name}' contains {count(unknown, 'pack')} of no "
                    "known holding"
                )
                findings.append(
                    Finding(
                        "note", "unknown-object", None, f"{reason}. longhold has not changed or removed it"
                    )
                )
        for manifest in (
            candidate for candidate in self._manifests.values() if candidate.bundle not in self._on_tape
        ):
            self._move_later(tx, manifest)
        return findings

    def _move_later(self, tx: Transaction, buffered: bundle.Manifest) -> None:
        numbers = packs.numbers_of(tx, filter(self.holds, buffered.positions))
        free = set(tape.to_move(tx, self.name, numbers.values()))
        positions = {number: buffered.positions[id] for id, number in numbers.items() if number in free}
        tape.place_later(tx, self.name, buffered.bundle, positions)

    def _bundle_of(self, pack_id: str) -> str | None:
        found = self._spill.get((_SLOT + pack_id).encode())
        return found.decode() if found else None

    def _unpack(self, key: str) -> None:
        manifest = None
        with TemporaryFile() as file:
            if self.inner.encoding:
                size, adler32, is_damaged = _encoded(self.inner, key).download(file)
            else:
                size, adler32, is_damaged = embedded.download(self.inner, key, file)
            prefix = self._history_of(file) if bundle.last_record_of(key) else ""
            for name, body in _members(file):
                if _is_better(body, self._sound_record(prefix + name)):
                    self._spill.add((prefix + name).encode(), body)
                if name == bundle.manifest_name(bundle.bundle_id_of(key)):
                    manifest = msgspec.json.decode(body, type=bundle.Manifest)
        unpacked = tape.TapeObject(key, size, adler32, now(), self.inner.is_on_tape(key))
        if is_damaged:
            self.healed.append(key)
            reason = (
                f"the tar file {key} in the store '{self.name}' is damaged, and was read with the help of "
                "its parity data. To replace it, update the copies (`longhold migrate`)"
            )
            self.findings.append(Finding("note", "bad-bundle", None, reason))
        if manifest:
            self._add_bundle(manifest, unpacked)
        else:
            self._objects.append(unpacked)

    def _history_of(self, ledger: IO[bytes]) -> str:
        """Return a history that the ledger continues, or else the first that it does not contradict."""
        fitting, first = list(self._histories), 0
        with suppress(tarfile.TarError):  # It is reported when the ledger is unpacked.
            for name, body in _members(ledger):
                first = first or record_number_of(name) or 0
                differing = [
                    prefix
                    for prefix in fitting
                    if not are_same_record(self._sound_record(prefix + name) or body, body)
                ]
                if differing and _is_sound(body):
                    fitting = [prefix for prefix in fitting if prefix not in differing]
        if not fitting:
            self._histories.append(f"history {len(self._histories)}/")
            return self._histories[-1]
        before = record_key(max(first - 1, 0))
        return next(
            (prefix for prefix in reversed(fitting) if self._spill.get((prefix + before).encode())),
            fitting[0],
        )

    def _sound_record(self, key: str) -> bytes | None:
        body = self._spill.get(key.encode())
        return body if body and _is_sound(body) else None

    def _add_bundle(self, manifest: bundle.Manifest, indexes: tape.TapeObject) -> None:
        key = bundle.bundle_key(manifest.bundle)
        with suppress(ObjectMissing):
            # If only the parity at its end is cut off, the bundle still has all its packs.
            if (manifest.parity_offset or manifest.size) <= self.inner.stat(key).size <= manifest.size:
                on_tape = indexes.on_tape and self.inner.is_on_tape(key)
                payload = tape.TapeObject(key, manifest.size, manifest.adler32, now(), on_tape)
                payload = payload._replace(
                    manifest_time=manifest.written, parity_offset=manifest.parity_offset
                )
                self._objects += [payload, indexes._replace(on_tape=on_tape)]
                self._manifests[manifest.bundle] = manifest
                if on_tape:
                    self._on_tape.add(manifest.bundle)
                rank = self._rank(manifest.bundle)
                new = [id for id in manifest.positions if self._rank(self._bundle_of(id)) < rank]
                self._spill.update(((_SLOT + id).encode(), manifest.bundle.encode()) for id in new)

    def _rank(self, bundle_id: str | None) -> tuple[bool, float]:
        """Rank the bundles that hold one pack.

        A later bundle replaces an earlier one, which may be damaged.
        """
        if bundle_id is None:
            return False, float("-inf")
        return bundle_id in self._on_tape, self._manifests[bundle_id].written.timestamp()


def bring_online(store: Store, keys: Sequence[str], policy: PolicySettings) -> None:
    hours = policy.tape_timeout_hours
    deadline = time.monotonic() + 3600 * hours
    store.recall(keys)
    while keys := [key for key in keys if not store.is_ready(key)]:
        if time.monotonic() > deadline:
            raise TapeTimeout(
                f"the store '{store.name}' did not recall {keys[0]} from tape within {hours:g} hours"
            )
        time.sleep(policy.poll_seconds)


def _encoded(store: Store, key: str) -> "EncodedObject":
    from longhold.encoding.stored import EncodedObject  # It is slow to load, and few stores need it.

    return EncodedObject(store, key)


def _members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as opened:
        yield from bundle.members(opened)


def _is_better(member: bytes, known_record: bytes | None) -> bool:
    """A record may be in two ledgers, of which the later one was written after a purge erased names."""
    return not known_record or (_is_sound(member) and erasures_in(member) > erasures_in(known_record))


def _is_sound(record: bytes) -> bool:
    try:
        decode_record(record)
    except Damaged:
        return False
    return True

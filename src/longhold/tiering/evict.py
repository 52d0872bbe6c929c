"""The evict job: free the caches between their watermarks, and empty the stores that are being drained."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from longhold.catalog import Transaction, packs, tape, tiers
from longhold.catalog.journal import stored_up_to
from longhold.catalog.packs import StoredPack
from longhold.errors import StoreUnavailable
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.journal import identity, records
from longhold.model import CopyState, Finding, Tally
from longhold.packio.availability import is_on_tape, recall_key
from longhold.packio.checking import check_before_removal
from longhold.packio.store_alias_check import refuse_aliases, shared_file
from longhold.packio.sweep import sweep
from longhold.repository import Repository, capacity
from longhold.repository.holding_names import name_holdings
from longhold.stores.base import Store
from longhold.tiering import bundling
from longhold.util.clock import latest_present
from longhold.util.units import count

_SWEEP_AFTER = 50


class EvictRequest(Struct):
    holding_id: int | None = None
    everything: bool = False  # Ignore the watermarks.


class Evict:
    def __init__(self, repo: Repository, queue: JobQueue) -> None:
        self._repo = repo
        self._queue = queue

    def plan(self, lease: Lease) -> None:
        self._queue.take_lock(lease, lock_name("evict"), "is removing data from the cache")
        repo, request = self._repo, lease.request(EvictRequest)
        guard = _LastCopyGuard(repo, lease)
        for name in repo.connected(repo.policy.cache + repo.policy.drain):
            store = repo.stores[name]
            identity.check(repo, store)
            with lease.transaction() as tx:
                tiers.correct_future_uses(tx, name, latest_present())
                if not tiers.least_used(tx, name, (-1, 0), None):
                    continue  # The store has no copies, and may not even exist yet.
            is_whole = request.everything or request.holding_id or name in repo.policy.drain
            if wanted := float("inf") if is_whole else capacity.excess(repo, store):
                guard.check_not_an_alias(store)
                self._free(lease, guard, store, wanted, request.holding_id)

    def finish(self, lease: Lease) -> None:
        sweep(self._repo)

    def _free(
        self, lease: Lease, guard: "_LastCopyGuard", store: Store, wanted: float, holding_id: int | None
    ) -> None:
        kept: dict[str, list[int]] = defaultdict(list)  # For each reason, the holding of each pack.
        for place, stored in enumerate(self._least_used(store, holding_id), 1):
            lease.advance()
            if why := guard.reason_to_keep(stored, store) or self._remove(lease, guard, stored, store):
                kept[why].append(stored.holding_id)
            elif (wanted := wanted - stored.pack.size) <= 0:
                kept.clear()
                break
            if place % _SWEEP_AFTER == 0:
                sweep(self._repo)
        reasons = (
            f"data of {name_holdings(self._repo, ids)} was kept in the store '{store.name}' "
            f"({count(len(ids), 'pack')}), because {why}"
            for why, ids in kept.items()
        )
        lease.report(Tally(), [Finding("skipped", "kept", None, reason) for reason in reasons])

    def _least_used(self, store: Store, holding_id: int | None) -> Iterator[StoredPack]:
        after = (-1, 0)
        while True:
            with self._repo.catalog.reading() as tx:
                places = tiers.least_used(tx, store.name, after, holding_id)
                page = [packs.by_number(tx, number) for _, number in places]
            if not places:
                return
            yield from filter(None, page)
            after = places[-1]

    def _remove(self, lease: Lease, guard: "_LastCopyGuard", stored: StoredPack, store: Store) -> str | None:
        with lease.transaction() as tx:
            if why := guard.catalog_reason(tx, stored, store):
                return why
            bundling.discard_copy(tx, stored, store.name)
        lease.report(Tally(packs=1, size=stored.pack.size))
        return None


class _LastCopyGuard:
    """Says why a copy must be kept. It asks each permanent store, since the catalog would miss a loss."""

    def __init__(self, repo: Repository, lease: Lease) -> None:
        self._repo = repo
        self._lease = lease
        self._outages: dict[str, str] = {}
        for name in repo.required:
            try:
                identity.check(repo, repo.stores[name])
                bundling.confirm_on_tape(repo, repo.stores[name])
                bundling.notice_losses(repo, repo.stores[name])
            except StoreUnavailable as outage:
                self._outages[name] = str(outage)

    def check_not_an_alias(self, store: Store) -> None:
        """Raise if the store is the same place as a permanent store."""
        others = (self._repo.stores[name] for name in self._repo.required if name not in self._outages)
        self._outages |= refuse_aliases(self._repo, self._lease, store, others)

    def reason_to_keep(self, stored: StoredPack, store: Store) -> str | None:
        with self._repo.catalog.reading() as tx:
            if why := self.catalog_reason(tx, stored, store):
                return why
        if self._outages:
            return next(iter(self._outages.values()))
        if why := shared_file(self._repo, stored, [store.name, *self._repo.required]):
            return why
        permanent = [self._repo.stores[name] for name in self._repo.required]
        try:
            for other, state in check_before_removal(self._repo, stored, permanent, self._advance):
                if why := self._fault_of(stored, other, state):
                    return why
        except StoreUnavailable as outage:
            # A fault of one object does not keep the other packs.
            self._outages = {asked.name: str(outage) for asked in permanent if not asked.health().up}
            return str(outage)
        return None

    def catalog_reason(self, tx: Transaction, stored: StoredPack, store: Store) -> str | None:
        """Return a reason to keep the copy that the catalog alone can give."""
        is_pinned, is_needed = tiers.eviction_blockers(tx, stored.number)
        if is_pinned and store.name in self._repo.policy.cache:
            return "the data is pinned to the cache"
        if is_needed:
            return "a running job is reading the data"
        copies = packs.copies_of(tx, stored.number)
        good = {copy.store for copy in copies if copy.state == "good"}
        for name in self._repo.required:
            if name not in good or (stored_up_to(tx, name) or 0) < stored.number:
                if tape.slot_of(tx, name, stored.pack.id) and name not in {copy.store for copy in copies}:
                    return f"the copy in the store '{name}' is not on tape yet"
                if packs.loss_of(tx, stored.number) is not None:
                    return (
                        "some of the files have no good copy left. Verify the data to see which files are "
                        "lost and what to do (`longhold verify`)"
                    )
                return (
                    f"the store '{name}' has no good copy yet. Make the missing copies first "
                    "(`longhold migrate`)"
                )
        return None

    def _advance(self, _: int) -> None:
        self._lease.advance()

    def _fault_of(self, stored: StoredPack, permanent: Store, state: CopyState) -> str | None:
        if state != "good":
            fault = "incomplete or damaged" if state == "broken" else state
            return (
                f"the copy in the store '{permanent.name}' is {fault}. Replace that copy first "
                "(`longhold migrate`)"
            )
        if not permanent.has_tape:
            if records.holds_records(self._repo, permanent, [stored.number]):
                return None
            return (
                f"a change record for this data is damaged or missing in the store '{permanent.name}'. "
                "Repair that store first (`longhold verify --repair`)"
            )
        if self._must_be_read(stored, permanent):
            return (
                f"the copy in the store '{permanent.name}' has to be verified first, and is being recalled "
                "from tape for that"
            )
        if not is_on_tape(permanent, stored.pack):
            return f"the copy in the store '{permanent.name}' is not on tape"
        return None

    def _must_be_read(self, stored: StoredPack, permanent: Store) -> bool:
        """Return whether the bytes of this offline copy have never been checked. If so, start its recall."""
        with self._repo.catalog.reading() as tx:
            if permanent.name in tiers.verified_in(tx, stored.number):
                return False
            key = recall_key(tx, permanent.name, stored.pack)
        permanent.recall([key])
        return True


def is_due(repo: Repository) -> bool:
    with repo.catalog.reading() as tx:
        if any(tiers.has_copies(tx, name) for name in repo.connected(repo.policy.drain)):
            return True
        caches = [name for name in repo.policy.cache if tiers.has_copies(tx, name)]
    return any(capacity.excess(repo, repo.stores[name]) for name in caches)

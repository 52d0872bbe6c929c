"""The migrate job: make the copies that the policy asks for, oldest first."""

from contextlib import suppress

from longhold.care import identity, journal
from longhold.care.inspection import counted, files_of, inspect_copy, verify_copy
from longhold.care.vault import Vault
from longhold.catalog import packs
from longhold.catalog.columns import now
from longhold.catalog.packs import StoredPack
from longhold.errors import ObjectExists, TryAgain
from longhold.iterate import batched
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.model import Finding, Tally
from longhold.pack.layout import pack_key
from longhold.stores.base import Store


class Migrate:
    def __init__(self, vault: Vault, queue: JobQueue) -> None:
        self._vault = vault
        self._queue = queue

    def plan(self, lease: Lease) -> None:
        self._queue.take_lock(lease, lock_name("migrate"), "is making copies")
        for name in self._vault.policy.copies:
            identity.prepare(self._vault, self._vault.stores[name])
            for page in batched(self._vault.packs(not_in_store=name), 100):
                size = sum(stored.pack.size for stored in page)
                lease.report(Tally(planned_size=size), work=[(stored.number, name) for stored in page])

    def work(self, lease: Lease) -> None:
        number, name = lease.payload(tuple[int, str])
        stored, copies = self._vault.locate(number)
        assert stored
        for copy in copies:
            source = self._vault.stores[copy.store]
            if copy.store != name and self._copy(lease, stored, source, self._vault.stores[name]):
                return
        advice = "`longhold verify` names the files; a put to a new label stores afresh those still on disk"
        reason = f"pack {stored.pack.id} has no whole copy to bring to '{name}'; {advice}"
        lease.complete(Tally(), [Finding("failed", "no-copy", None, reason)])

    def _copy(self, lease: Lease, stored: StoredPack, source: Store, target: Store) -> bool:
        """False if the source is not whole."""
        pack, key = stored.pack, pack_key(stored.pack.id)

        def keep_going(_: int) -> None:
            lease.advance()

        if verify_copy(self._vault, stored, source, keep_going).state != "good":
            return False
        is_ours = False
        with suppress(ObjectExists):  # From a run that was cut short: it is checked like a new one.
            target.write(key, counted(source.read(key), lambda size: lease.advance(size=size)), pack.size)
            is_ours = True
        copy = inspect_copy(target, pack, files_of(self._vault, stored, source), keep_going)
        findings = []
        if copy.state != "good":
            reason = f"{key} did not read back whole from the store '{target.name}'"
            if is_ours:
                target.delete(key)
                raise TryAgain(reason)
            advice = "remove that file and migrate again to replace it"
            findings.append(Finding("failed", "bad-copy", None, f"{reason}; {advice}"))
        with lease.completing(Tally() if findings else Tally(packs=1, size=pack.size), findings) as tx:
            packs.set_copy(tx, stored.number, copy, verified=now())
        return True

    def finish(self, lease: Lease) -> None:
        for name in self._vault.policy.copies:
            journal.store_owed(self._vault, self._vault.stores[name])

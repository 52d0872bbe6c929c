"""A catalog together with its stores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from longhold.catalog import Catalog, packs
from longhold.catalog.packs import Copy, StoredPack
from longhold.config.settings import PolicySettings
from longhold.stores.base import Store


@dataclass(frozen=True)
class Vault:
    catalog: Catalog
    stores: Mapping[str, Store]
    policy: PolicySettings

    @property
    def primary(self) -> Store:
        """The store that new packs go to."""
        return self.stores[self.policy.stores[0]]

    def locate(self, number: int) -> tuple[StoredPack | None, list[Copy]]:
        """A pack, and its copies in the stores that the settings name, the most promising first."""
        with self.catalog.reading() as tx:
            stored, copies = packs.by_number(tx, number), packs.copies_of(tx, number)
        order = [*self.policy.stores, *self.stores]
        reachable = [copy for copy in copies if copy.store in self.stores]
        return stored, sorted(reachable, key=lambda copy: (copy.state != "good", order.index(copy.store)))

    def packs(self, holding_id: int | None = None, not_in_store: str | None = None) -> Iterator[StoredPack]:
        after = 0
        while True:
            with self.catalog.reading() as tx:
                page = packs.page(tx, after, holding_id, not_in_store)
            if not page:
                return
            yield from page
            after = page[-1].number

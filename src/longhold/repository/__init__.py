"""A catalog together with its stores."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from longhold.catalog import Catalog, packs
from longhold.catalog.packs import Copy, StoredPack
from longhold.config.settings import PolicySettings
from longhold.stores.base import Store


@dataclass
class Repository:
    """A catalog, its stores and their policy. The policy never changes, so a task follows only one."""

    catalog: Catalog
    stores: Mapping[str, Store]
    policy: PolicySettings
    # The stores that the settings name now. A reader that began earlier may need one that was added since.
    newest_stores: Callable[[], Mapping[str, Store]] = dict
    # For each slow store, the time on the monotonic clock until which writes do not wait for its answer.
    not_asked_until: dict[str, float] = field(default_factory=dict)
    # If the catalog is a snapshot: whether the real one has given up a pack's copy in a store since then.
    is_copy_given_up: Callable[[int, str], bool] = lambda number, store: False

    @property
    def primary(self) -> Store:
        """The store that new packs go to."""
        return self.stores[self.policy.stores[0]]

    @property
    def order(self) -> list[str]:
        """The names of all stores in the order in which a read tries them, online stores first."""
        names = {**dict.fromkeys(self.policy.stores), **self.stores}
        return sorted(names, key=lambda name: (self.stores[name].has_tape, self.stores[name].answers_slowly))

    @property
    def required(self) -> list[str]:
        """The permanent stores that must have their copy before another copy is removed.

        If all permanent stores are removable, all of them are required.
        """
        fixed = [name for name in self.policy.copies if not self.stores[name].is_removable]
        return fixed or self.policy.copies

    @property
    def optional(self) -> list[str]:
        """The other permanent stores. They are removable, so nothing waits for them."""
        return [name for name in self.policy.copies if name not in self.required]

    def connected(self, names: Iterable[str]) -> list[str]:
        """Return these stores, except for the removable ones that are away."""
        return [name for name in names if not self.stores[name].is_away()]

    def is_slow(self, name: str) -> bool:
        return self.stores[name].has_tape or self.stores[name].answers_slowly

    @property
    def online(self) -> list[str]:
        return [name for name, store in self.stores.items() if not store.has_tape]

    @property
    def has_tape(self) -> bool:
        return len(self.online) < len(self.stores)

    @property
    def is_tiered(self) -> bool:
        return bool(self.has_tape or self.policy.cache or self.policy.drain)

    def takes_bundles(self, name: str) -> bool:
        """Return whether the store gets packs in bundles and records in ledgers.

        That is every tape store except the first store, which gets each pack and record at once as its own
        object.
        """
        return self.stores[name].has_tape and name != self.primary.name

    def ranked(self, copies: Iterable[Copy]) -> list[Copy]:
        """Return the copies that are in configured stores: good ones first, and those that are away last."""
        self.stores = {**self.stores, **self.newest_stores()}
        order, reachable = self.order, (copy for copy in copies if copy.store in self.stores)
        return sorted(
            reachable,
            key=lambda copy: (
                self.stores[copy.store].is_away(),
                copy.state != "good",
                order.index(copy.store),
            ),
        )

    def locate(self, number: int) -> tuple[StoredPack | None, list[Copy]]:
        """Return the pack with this number and its copies, the best copy first."""
        with self.catalog.reading() as tx:
            return packs.by_number(tx, number), self.ranked(packs.copies_of(tx, number))

    def packs(self, holding_id: int | None = None, not_in_store: str | None = None) -> Iterator[StoredPack]:
        return self.catalog.paged(
            lambda tx, last: packs.page(tx, last, holding_id, not_in_store), 0, attrgetter("number")
        )

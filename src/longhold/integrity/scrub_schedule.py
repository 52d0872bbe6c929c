"""Choose the copies that a verify checks: all, those known to be bad, or those that have waited longest."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from longhold.catalog import packs, scrub_state
from longhold.catalog.scrub_state import Measure, Waiting
from longhold.catalog.tiers import microseconds
from longhold.config.maintenance import ScrubSettings
from longhold.integrity.repair import damaged
from longhold.repository import Repository
from longhold.util.clock import latest_present

# This limit keeps a run with a short time budget from queueing millions of tasks.
_MAX_CHECKS = 50_000
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class VerifyRequest(Struct):
    holding_id: int | None
    repair: bool = False
    recall: bool = False  # Also read the copies that are offline.
    only_due: bool = False  # Check and recall only what is due by the intervals in the settings.
    only_damaged: bool = False
    max_bytes: int | None = None
    max_seconds: float | None = None
    read_only: bool = False  # Add no record of the checks.
    except_in: list[str] = []  # These stores are not checked.

    @property
    def is_in_part(self) -> bool:
        return bool(self.only_due or self.max_bytes or self.max_seconds)


class ScheduledCheck(NamedTuple):
    pack: int
    stores: list[str]
    recall: bool
    size: int


class ScrubSchedule:
    """Yields the checks of one verify. Afterwards `is_cut` says whether the budget has left any out."""

    def __init__(
        self,
        repo: Repository,
        settings: ScrubSettings,
        request: VerifyRequest,
        stores: list[str],
        began: datetime,
    ) -> None:
        self.is_cut = False
        self._repo = repo
        self._settings = settings
        self._request = request
        self._stores = stores
        self._began = began

    def __iter__(self) -> Iterator[ScheduledCheck]:
        request = self._request
        if request.only_damaged:
            return self._known_damage()
        return self._longest_waiting() if request.is_in_part else self._all()

    def _all(self) -> Iterator[ScheduledCheck]:
        for stored in self._repo.packs(self._request.holding_id):
            names = [copy.store for copy in self._repo.locate(stored.number)[1]]
            if (up := [name for name in names if name in self._stores]) or not names:
                yield ScheduledCheck(stored.number, up, self._request.recall, stored.pack.size * len(up))

    def _known_damage(self) -> Iterator[ScheduledCheck]:
        for stored in damaged(self._repo, self._request.holding_id):
            with self._repo.catalog.reading() as tx:
                is_wanted = packs.is_worth_repair(
                    tx, stored.number, self._repo.connected(self._repo.policy.stores)
                )
            bad = [copy.store for copy in self._repo.locate(stored.number)[1] if copy.state != "good"]
            if is_wanted and (up := [name for name in bad if name in self._stores]):
                yield ScheduledCheck(stored.number, up, False, stored.pack.size * len(up))

    def _longest_waiting(self) -> Iterator[ScheduledCheck]:
        request, tapes = self._request, [name for name in self._stores if self._repo.stores[name].has_tape]
        recalls = dict(self._recalls(tapes)) if request.only_due and not request.recall else {}
        yield from recalls.values()
        waiting = heapq.merge(
            *(self._waiting(name, "checked", self._settings.days_of(name)) for name in self._stores)
        )
        size, recalled = 0, set()
        for place, copy in enumerate(waiting):
            if place == _MAX_CHECKS or size >= (request.max_bytes or float("inf")):
                self.is_cut = True
                return
            # A job recalls a pack from one store at a time.
            if copy.pack in recalls or (copy.store in tapes and copy.pack in recalled):
                continue
            if recall := request.recall and copy.store in tapes:
                recalled.add(copy.pack)
            size += (cost := copy.size if recall or copy.store not in tapes else 0)
            yield ScheduledCheck(copy.pack, [copy.store], recall, cost)

    def _recalls(self, tapes: list[str]) -> Iterator[tuple[int, ScheduledCheck]]:
        size = 0
        for copy in heapq.merge(
            *(self._waiting(name, "read_back", self._settings.recall_days) for name in tapes)
        ):
            if size >= self._settings.recall_bytes:
                return
            size += copy.size
            yield copy.pack, ScheduledCheck(copy.pack, [copy.store], True, copy.size)

    def _waiting(self, store: str, measure: Measure, days: float) -> Iterator[Waiting]:
        """Yield the copies that are due, the longest waiting first.

        A time in the future comes from a wrong clock and proves no check, so those copies come before all
        others.
        """
        future = Waiting(microseconds(latest_present()), 0, store, 0)
        yield from (copy._replace(since=0) for copy in self._between(store, measure, future, _END_OF_TIME))
        before = self._began - timedelta(days=days * self._request.only_due)
        yield from self._between(store, measure, None, before)

    def _between(
        self, store: str, measure: Measure, last: Waiting | None, before: datetime
    ) -> Iterator[Waiting]:
        while True:
            with self._repo.catalog.reading() as tx:
                page = scrub_state.longest_waiting(tx, store, measure, before, self._request.holding_id, last)
            if not page:
                return
            yield from page
            last = page[-1]

"""Check a server's copies, move them between its stores, and keep groups to their quotas."""

from collections.abc import Iterator

from longhold.client import from_json
from longhold.client.base import Base
from longhold.client.from_json import convert
from longhold.client.managing import part
from longhold.model import CopySummary, Event, Holding, Job, Progress, Usage
from longhold.model.reports import Report
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.util.names import as_text


class CareCalls(Base):
    def verify(
        self,
        label: str | None = None,
        *,
        repair: bool = False,
        recall: bool = False,
        only_due: bool = False,
        max_bytes: int | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Job:
        options = {"repair": repair, "recall": recall, "only_due": only_due}
        budget = {"max_bytes": max_bytes, "max_seconds": max_seconds}
        return self._run("/verifications", False, progress, holding=self._id_of(label), **options, **budget)

    def events(self, label: str) -> Iterator[Event]:
        return (convert(one, Event) for one in self._link.pages(f"{self._url_of(label)}/events"))

    def report(self) -> Report:
        return from_json.report(self._link.get("/preservation"))

    def migrate(self, *, progress: Progress | None = None) -> Job:
        return self._run("/migrations", False, progress)

    def evict(
        self, label: str | None = None, *, everything: bool = False, progress: Progress | None = None
    ) -> Job:
        return self._run("/evictions", False, progress, holding=self._id_of(label), everything=everything)

    def purge(self, *, progress: Progress | None = None) -> Job:
        return self._run("/purges", False, progress)

    def stage(
        self,
        label: str,
        paths: Paths = (),
        *,
        version: int | None = None,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        archived = self.archived(label, version)
        wanted = list(map(as_text, archived.spelled(arguments.encoded(paths))))
        return self._run(
            "/stagings", queue, progress, holding=archived.holding.id, version=version, paths=wanted
        )

    def pin(self, label: str, pinned: bool = True) -> None:
        self._link.change("PUT" if pinned else "DELETE", f"{self._url_of(label)}/pin")

    def copies(self, holding: str | Holding | None = None) -> CopySummary:
        number = holding.id if isinstance(holding, Holding) else self._id_of(holding)
        return convert(self._link.get(f"/holdings/{number}/copies" if number else "/copies"), CopySummary)

    def usage(self) -> list[Usage]:
        return [convert(one, Usage) for one in self._link.pages("/usage")]

    def set_quota(self, group: str, size: int | None) -> Usage:
        if size is not None:
            return convert(self._link.change("PUT", f"/quotas/{part(group)}", size=size), Usage)
        self._link.change("DELETE", f"/quotas/{part(group)}")
        return next((one for one in self.usage() if one.group == group), Usage(group, 0, 0, None))

    def _id_of(self, label: str | None) -> int | None:
        return None if label is None else self.holding(label).id

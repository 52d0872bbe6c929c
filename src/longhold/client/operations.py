"""Watch a server, and pause it."""

from collections.abc import Iterator

from longhold.client.base import Base
from longhold.client.from_json import convert
from longhold.client.managing import part
from longhold.errors import RedisUnavailable
from longhold.model import AuditLine, Heartbeat, Pause, Resolution, Statistics, Workload
from longhold.model.reports import Overview


class OperationCalls(Base):
    def pause(self, what: str = "ingest") -> Pause:
        return convert(self._link.change("PUT", f"/pauses/{part(what)}"), Pause)

    def resume(self, what: str = "ingest") -> Pause | None:
        ending = next((one for one in self.pauses() if one.what == what), None)
        self._link.change("DELETE", f"/pauses/{part(what)}")
        return ending

    def pauses(self) -> list[Pause]:
        return self.overview().pauses

    def overview(self) -> Overview:
        return convert(self._link.get("/health"), Overview)

    def statistics(self, resolution: Resolution = "day") -> Statistics:
        return convert(self._link.get("/statistics", resolution=resolution), Statistics)

    def workers(self) -> list[Heartbeat]:
        if (alive := self.overview().workers) is None:
            raise RedisUnavailable("the server's Redis does not answer")
        return alive

    def workload(self) -> dict[str, Workload]:
        return self.overview().tasks

    def differences(self) -> list[str]:
        """A client has no stores or areas that could differ from the workers'."""
        return []

    def audit(self, *, actor: str | None = None, event: str | None = None) -> Iterator[AuditLine]:
        return (convert(one, AuditLine) for one in self._link.pages("/audit", actor=actor, event=event))

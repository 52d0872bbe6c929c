"""The overview in Prometheus's text format. Every web process gives the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from longhold import model
from longhold.catalog import activity
from longhold.config.settings import RoleName
from longhold.model.reports import Overview
from longhold.monitoring.monitor import Monitor
from longhold.monitoring.overview import overview

_Samples = Iterable[tuple[Sequence[str], float]]
# A counter that first appears with its first job would hide that job from `increase`.
_KINDS = ("deposit", "put", "retrieve", "get")


def exposition(monitor: Monitor) -> bytes:
    return generate_latest(_Snapshot(monitor))


class _Snapshot(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        seen = overview(self._monitor)
        yield from _of_archive(seen)
        yield from _of_stores(seen)
        with self._monitor.catalog.reading() as tx:
            counted = {kind: amounts for _, kind, amounts in activity.since(tx, activity.ALL_TIME)}
        for name, field, text in (
            ("jobs_done", "done", "Jobs that ended as done."),
            ("jobs_failed", "failed", "Jobs that failed, or were done in part."),
            ("job_files", "files", "Files of the jobs that have ended."),
            ("job_bytes", "size", "Bytes of the jobs that have ended."),
        ):
            family = CounterMetricFamily(f"longhold_{name}", text, labels=["kind"])
            for kind, amounts in (dict.fromkeys(_KINDS, activity.Amounts()) | counted).items():
                family.add_metric([kind], getattr(amounts, field))
            yield family


def _of_archive(seen: Overview) -> Iterator[Metric]:
    for name, text, value in (
        ("well", "1 if the dashboard says that all is well.", seen.level == "well"),
        ("ready_for_ingest", "1 unless ingest is paused.", seen.ready_for_ingest),
        ("holdings", "Holdings and assets.", seen.holdings),
        ("packs", "Packs, however many copies each has.", seen.packs),
        ("packs_bytes", "The size of one copy of all packs.", seen.size),
        (
            "outage_failed_tickets",
            "Tickets that an outage failed, and nobody has retried.",
            seen.failed_by_outage,
        ),
        ("mail_unsent", "Mails that wait to be sent.", seen.unsent_mail),
    ):
        yield _gauge(name, text, [], [((), value)])
    in_force, roles = {(one.what, one.reason) for one in seen.pauses}, get_args(RoleName)
    possible = [*(("ingest", reason) for reason in model.PAUSE_REASONS), ("retrieval", model.MANUAL)]
    yield _gauge(
        "paused", "1 while it is paused.", ["what", "reason"], ((one, one in in_force) for one in possible)
    )
    raised = ((one.name.partition(":")[::2], 1) for one in seen.alerts)
    yield _gauge("alert", "1 for each alert that is raised.", ["kind", "subject"], raised)
    waiting = (([role], seen.tasks[role].waiting if role in seen.tasks else 0) for role in roles)
    yield _gauge("tasks_waiting", "Tasks that no worker has in hand.", ["role"], waiting)
    if seen.workers is not None:
        alive = Counter(beat.role for beat in seen.workers)
        yield _gauge(
            "workers", "Workers with a heartbeat.", ["role"], (([role], alive[role]) for role in roles)
        )
    services = (([name], not last.fault) for name, last in seen.services.items())
    yield _gauge("service_up", "1 if its last health check passed.", ["service"], services)


def _of_stores(seen: Overview) -> Iterator[Metric]:
    for name, text, values in (
        (
            "up",
            "0 while it counts as down.",
            [not s.fault if s.fault or s.checked else None for s in seen.stores],
        ),
        ("packs", "Good copies.", [s.packs for s in seen.stores]),
        ("packs_short", "Packs that the policy wants there, and it lacks.", [s.short for s in seen.stores]),
        ("packs_damaged", "Damaged or missing copies.", [s.damaged for s in seen.stores]),
        ("records_owed", "Records that it has yet to get.", [s.records_owed for s in seen.stores]),
        (
            "used_bytes",
            "Of its max_bytes, or its volume.",
            [s.checked.used if s.checked else None for s in seen.stores],
        ),
        (
            "capacity_bytes",
            "Its max_bytes, or its volume.",
            [s.checked.capacity if s.checked else None for s in seen.stores],
        ),
    ):
        pairs = zip(seen.stores, values, strict=True)
        yield _gauge(
            f"store_{name}",
            text,
            ["store", "use"],
            (([s.name, s.use], value) for s, value in pairs if value is not None),
        )


def _gauge(name: str, text: str, labels: list[str], samples: _Samples) -> Metric:
    family = GaugeMetricFamily(f"longhold_{name}", text, labels=labels)
    for names, value in samples:
        family.add_metric(names, value)
    return family

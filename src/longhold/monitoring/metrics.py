"""Export the overview in Prometheus's text format. Every web process gives the same values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from longhold import model
from longhold.catalog import totals
from longhold.config.settings import RoleName
from longhold.model.reports import Overview
from longhold.monitoring.monitor import Monitor
from longhold.monitoring.overview import overview

_Samples = Iterable[tuple[Sequence[str], float]]
# These counters start at zero, because Prometheus's `increase` misses the first value of a new series.
_KINDS = ("deposit", "put", "retrieve", "get")


def exposition(monitor: Monitor) -> bytes:
    return generate_latest(_Snapshot(monitor))


class _Snapshot(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        state = overview(self._monitor)
        yield from _archive_metrics(state)
        yield from _store_metrics(state)
        with self._monitor.catalog.reading() as tx:
            counted = {kind: amounts for _, kind, amounts in totals.activity_since(tx, totals.ALL_TIME)}
        for name, field, text in (
            ("jobs_done", "done", "Jobs that ended as done."),
            ("jobs_failed", "failed", "Jobs that failed, or were done in part."),
            ("job_files", "files", "Files of the jobs that have ended."),
            ("job_bytes", "size", "Bytes of the jobs that have ended."),
        ):
            family = CounterMetricFamily(f"longhold_{name}", text, labels=["kind"])
            for kind, amounts in (dict.fromkeys(_KINDS, totals.Amounts()) | counted).items():
                family.add_metric([kind], getattr(amounts, field))
            yield family


def _archive_metrics(state: Overview) -> Iterator[Metric]:
    for name, text, value in (
        ("well", "1 if the dashboard says that all is well.", state.level == "well"),
        ("ready_for_ingest", "1 unless ingest is paused.", state.ready_for_ingest),
        ("holdings", "Holdings and assets.", state.holdings),
        ("packs", "Packs, however many copies each has.", state.packs),
        ("packs_bytes", "The size of one copy of all packs.", state.size),
        (
            "outage_failed_tickets",
            "Tickets that an outage failed, and nobody has retried.",
            state.failed_by_outage,
        ),
        ("mail_unsent", "Mails that wait to be sent.", state.unsent_mail),
    ):
        yield _gauge(name, text, [], [((), value)])
    in_force, roles = {(pause.what, pause.reason) for pause in state.pauses}, get_args(RoleName)
    possible = [*(("ingest", reason) for reason in model.PAUSE_REASONS), ("retrieval", model.MANUAL)]
    yield _gauge(
        "paused",
        "1 while it is paused.",
        ["what", "reason"],
        ((labels, labels in in_force) for labels in possible),
    )
    raised = ((alert.name.partition(":")[::2], 1) for alert in state.alerts)
    yield _gauge("alert", "1 for each alert that is raised.", ["kind", "subject"], raised)
    waiting = (([role], state.tasks[role].waiting if role in state.tasks else 0) for role in roles)
    yield _gauge("tasks_waiting", "Tasks that no worker has in hand.", ["role"], waiting)
    if state.workers is not None:
        alive = Counter(beat.role for beat in state.workers)
        yield _gauge(
            "workers", "Workers with a heartbeat.", ["role"], (([role], alive[role]) for role in roles)
        )
    services = (([name], not last.fault) for name, last in state.services.items())
    yield _gauge("service_up", "1 if its last health check passed.", ["service"], services)


def _store_metrics(state: Overview) -> Iterator[Metric]:
    for name, text, values in (
        (
            "up",
            "0 while it counts as down.",
            [not store.fault if store.fault or store.checked else None for store in state.stores],
        ),
        ("packs", "Good copies.", [store.packs for store in state.stores]),
        (
            "packs_short",
            "Packs that the policy wants there, and it lacks.",
            [store.short for store in state.stores],
        ),
        ("packs_damaged", "Damaged or missing copies.", [store.damaged for store in state.stores]),
        ("records_owed", "Records that it has yet to get.", [store.records_owed for store in state.stores]),
        (
            "used_bytes",
            "Of its max_bytes, or its volume.",
            [store.checked.used if store.checked else None for store in state.stores],
        ),
        (
            "capacity_bytes",
            "Its max_bytes, or its volume.",
            [store.checked.capacity if store.checked else None for store in state.stores],
        ),
    ):
        pairs = zip(state.stores, values, strict=True)
        yield _gauge(
            f"store_{name}",
            text,
            ["store", "use"],
            (([store.name, store.use], value) for store, value in pairs if value is not None),
        )


def _gauge(name: str, text: str, labels: list[str], samples: _Samples) -> Metric:
    family = GaugeMetricFamily(f"longhold_{name}", text, labels=labels)
    for names, value in samples:
        family.add_metric(names, value)
    return family

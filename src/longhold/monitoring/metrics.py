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
            ("jobs_done", "done", "Number of jobs that finished successfully."),
            ("jobs_failed", "failed", "Number of jobs that failed or were only partly done."),
            ("job_files", "files", "Number of files processed by jobs that have ended."),
            ("job_bytes", "size", "Number of bytes processed by jobs that have ended."),
        ):
            family = CounterMetricFamily(f"longhold_{name}", text, labels=["kind"])
            for kind, amounts in (dict.fromkeys(_KINDS, totals.Amounts()) | counted).items():
                family.add_metric([kind], getattr(amounts, field))
            yield family


def _archive_metrics(state: Overview) -> Iterator[Metric]:
    for name, text, value in (
        ("well", "1 if the dashboard shows no problem, otherwise 0.", state.level == "well"),
        (
            "ready_for_ingest",
            "0 while ingest (puts and deposits) is paused, otherwise 1.",
            state.ready_for_ingest,
        ),
        (
            "holdings",
            "Number of holdings, including assets (holdings made from deposited packages).",
            state.holdings,
        ),
        (
            "packs",
            "Number of packs (tar files in the stores). Each pack counts once, whatever its number of "
            "copies.",
            state.packs,
        ),
        ("packs_bytes", "Total size of all packs in bytes, counting one copy of each.", state.size),
        (
            "outage_failed_tickets",
            "Number of deposited packages that failed because a store was down and have not been retried.",
            state.failed_by_outage,
        ),
        ("mail_unsent", "Number of mails that are waiting to be sent.", state.unsent_mail),
    ):
        yield _gauge(name, text, [], [((), value)])
    in_force, roles = {(pause.what, pause.reason) for pause in state.pauses}, get_args(RoleName)
    possible = [*(("ingest", reason) for reason in model.PAUSE_REASONS), ("retrieval", model.MANUAL)]
    yield _gauge(
        "paused",
        "1 while ingest or retrieval is paused for this reason, otherwise 0.",
        ["what", "reason"],
        ((labels, labels in in_force) for labels in possible),
    )
    raised = ((alert.name.partition(":")[::2], 1) for alert in state.alerts)
    yield _gauge("alert", "1 for each active alert.", ["kind", "subject"], raised)
    waiting = (([role], state.tasks[role].waiting if role in state.tasks else 0) for role in roles)
    yield _gauge("tasks_waiting", "Number of tasks that no worker has started.", ["role"], waiting)
    if state.workers is not None:
        alive = Counter(beat.role for beat in state.workers)
        yield _gauge(
            "workers",
            "Number of running workers that have recently reported in.",
            ["role"],
            (([role], alive[role]) for role in roles),
        )
    services = (([name], not last.fault) for name, last in state.services.items())
    yield _gauge(
        "service_up", "1 if the service passed its latest health check, otherwise 0.", ["service"], services
    )


def _store_metrics(state: Overview) -> Iterator[Metric]:
    for name, text, values in (
        (
            "up",
            "0 while the store is considered down, otherwise 1.",
            [not store.fault if store.fault or store.checked else None for store in state.stores],
        ),
        (
            "packs",
            "Number of packs that have a good copy in the store.",
            [store.packs for store in state.stores],
        ),
        (
            "packs_short",
            "Number of packs that the copy policy requires in the store, but that have no good copy there.",
            [store.short for store in state.stores],
        ),
        (
            "packs_damaged",
            "Number of packs whose copy in the store is damaged or missing.",
            [store.damaged for store in state.stores],
        ),
        (
            "records_owed",
            "Number of change records that have not been copied to the store yet.",
            [store.records_owed for store in state.stores],
        ),
        (
            "used_bytes",
            "Bytes in use, out of the store's max_bytes setting or out of its volume.",
            [store.checked.used if store.checked else None for store in state.stores],
        ),
        (
            "capacity_bytes",
            "Capacity in bytes: the store's max_bytes setting, or the size of its volume.",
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

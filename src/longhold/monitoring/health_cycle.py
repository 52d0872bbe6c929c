"""One cycle of the `stats` role: check health, resume ingest, raise and end alerts, cache the statistics."""

from collections import defaultdict, deque
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import msgspec

from longhold import model
from longhold.catalog import Transaction, audit, jobs, kv_cache, notices
from longhold.deposit.outage import store_down_problem
from longhold.deposit.scan import scanner_of
from longhold.errors import RedisUnavailable, StoreDown
from longhold.jobs import pauses
from longhold.journal import store_health
from longhold.model import HealthCheck, Pause
from longhold.monitoring import alert_rules
from longhold.monitoring.monitor import HEALTH_CHECKS_KEY, Monitor
from longhold.monitoring.statistics import RESOLUTIONS
from longhold.notifications import alerts
from longhold.notifications.alerts import Problem
from longhold.repository import capacity
from longhold.util.clock import is_in_future, now
from longhold.util.units import count, duration

# Statistics coarser than a minute are refreshed once in this many cycles.
_SLOW_REFRESH_CYCLES = 6
_SERVICE_NAMES = {"broker": "The message broker (RabbitMQ)", "redis": "Redis", "scanner": "The virus scanner"}


class HealthCycle:
    def __init__(self, monitor: Monitor) -> None:
        self.repo = monitor.repo
        self._monitor = monitor
        self._catalog, self._settings = monitor.catalog, monitor.settings
        self._prober = store_health.Prober(self._settings.outage.timeout_seconds)
        self._cycle = 0
        self._checked: dict[str, HealthCheck] = {}
        self._fills: dict[str, capacity.Fill | None] = {}
        # For each store or service, the start times of its latest consecutive healthy checks.
        self._healthy_checks: dict[str, deque[datetime]] = defaultdict(
            lambda: deque(maxlen=self._settings.outage.healthy_checks)
        )

    def cycle(self) -> None:
        with self._catalog.reading() as tx:
            pause, raised = self._automatic_pause(tx), [alert.name for alert in alerts.raised(tx)]
        # A store or service that is down is checked in every cycle.
        down = {name.replace("-down:", ":", 1) for name in raised} | set(
            self._ingest_stores() if pause else ()
        )
        is_full_check = self._cycle % self._settings.stats.health_cycles == 0
        probes = self._probes(bool(pause))
        if wanted := {name: probe for name, probe in probes.items() if is_full_check or name in down}:
            self._check(wanted)
        if pause and all(self._has_recovered(name, pause.since) for name in self._ingest_stores()):
            self._resume(pause)
        self._update_alerts()
        with suppress(RedisUnavailable):
            self._refresh_statistics()
        self._cycle += 1

    def _automatic_pause(self, tx: Transaction) -> Pause | None:
        """Return the pause of ingest, if it is one that ends automatically."""
        pause = pauses.in_force(tx, "ingest")
        return pause if pauses.ends_by_itself(pause, self._settings.outage) else None

    def _ingest_stores(self) -> list[str]:
        return [f"store:{name}" for name in store_health.stores_for_ingest(self.repo)]

    def _probes(self, is_paused: bool) -> dict[str, store_health.Probe]:
        monitor, needed = self._monitor, self._ingest_stores()
        probes: dict[str, store_health.Probe] = {
            f"store:{name}": partial(self._probe_store, name, is_paused and f"store:{name}" in needed)
            for name in monitor.repo.order
        }
        if monitor.dispatch:
            probes["service:broker"] = partial(monitor.dispatch.publisher.publish, ())
        if self._settings.redis.url:
            probes["service:redis"] = partial(monitor.kv_cache.get, HEALTH_CHECKS_KEY)
        if scanner := scanner_of(self._settings.scan):
            probes["service:scanner"] = scanner.version
        return probes

    def _probe_store(self, name: str, to_write: bool) -> None:
        repo = self.repo
        if (store_health.probe_writing if to_write else store_health.probe_store)(repo, repo.stores[name]):
            self._fills[f"store:{name}"] = capacity.fill_of(repo, repo.stores[name])

    def _check(self, probes: dict[str, store_health.Probe]) -> None:
        began, stats = now(), self._settings.stats
        for name, fault in self._prober.faults(probes).items():
            self._healthy_checks[name].clear() if fault else self._healthy_checks[name].append(began)
            self._checked[name] = HealthCheck(began, fault, *(self._fills.get(name) or ()))
        life = 3 * (stats.health_cycles * stats.interval_seconds + self._settings.outage.timeout_seconds)
        with self._catalog.writing() as tx:
            kv_cache.put(
                tx, HEALTH_CHECKS_KEY, msgspec.json.encode(self._checked), now() + timedelta(seconds=life)
            )

    def _has_recovered(self, name: str, down_since: datetime) -> bool:
        times = self._healthy_checks[name]
        return len(times) == times.maxlen and (times[0] > down_since or is_in_future(down_since))

    def _resume(self, pause: Pause) -> None:
        with self._catalog.writing() as tx:
            if (
                self._automatic_pause(tx) != pause
            ):  # An operator has made the pause a manual one in the meantime.
                return
            pauses.release(tx, "ingest")
            lasted = now() - pause.since
            facts = f"reason: {pause.reason}; duration: {lasted.total_seconds():.0f} s"
            audit.add(tx, model.SYSTEM, "auto_resume", "ingest", facts)
            stores = store_health.stores_for_ingest(self.repo)
            # A store that keeps failing and recovering must not cause an email each time.
            if sum(alerts.end(tx, f"store-down:{name}", quietly=True) for name in stores):
                text = (
                    "The storage is working again. Ingest (incoming data) has resumed after a pause of "
                    f"{duration(lasted)}."
                )
                parts = text, self._outage_advice(tx), alerts.RECURRENCE_NOTE
                alerts.queue_email(tx, "Ingest resumed", "\n\n".join(filter(None, parts)))
        self._monitor.pauses.mirror_if_possible()

    def _update_alerts(self) -> None:
        found, unchecked = alert_rules.find(self._monitor, self._checked)
        found += [_outage_problem(name, last.fault) for name, last in self._checked.items() if last.fault]
        with self._catalog.reading() as tx:
            known, is_resuming = notices.alert_states(tx), bool(self._automatic_pause(tx))
        to_report = [problem for problem in found if alerts.needs_report(known.get(problem.name), problem)]
        checked_alerts = (
            alert for alert in known.values() if not alert.name.startswith((pauses.BREAKER_ALERT, *unchecked))
        )
        gone = (alert for alert in checked_alerts if all(alert.name != problem.name for problem in found))
        over = [alert.name for alert in gone if not alert.is_over and self._is_over(alert, is_resuming)]
        if to_report or over:
            with self._catalog.writing() as tx:
                for problem in to_report:
                    alerts.report(tx, problem)
                for name in over:
                    alerts.end(tx, name, self._outage_advice(tx) if name.startswith("store-down:") else "")

    def _is_over(self, alert: notices.AlertState, is_resuming: bool) -> bool:
        """Return whether to end an alert whose problem was not found in this cycle.

        An outage ends only after several healthy checks. If ingest is about to resume, `_resume` ends the
        alert.
        """
        checked = alert.name.replace("-down:", ":", 1)
        if checked not in self._checked:
            return True
        return self._has_recovered(checked, alert.since) and not (
            is_resuming and checked in self._ingest_stores()
        )

    def _outage_advice(self, tx: Transaction) -> str:
        """Return what the operators still have to do after an outage."""
        lines = []
        if failed := jobs.count_with_error(tx, StoreDown.code):
            advice = (
                "To deposit these packages again, choose Retry all on the dashboard "
                "(`longhold retry --outage`)."
            )
            lines.append(
                f"Because of the outage, {count(failed, 'package')} could not be stored. Failed packages "
                f"are kept in the error folder. {advice}"
            )
        if pauses.in_force(tx, "ingest") and not self._automatic_pause(tx):
            lines.append(
                "Ingest (incoming data) stays paused until an operator resumes it (`longhold resume ingest`)."
            )
        return "\n".join(lines)

    def _refresh_statistics(self) -> None:
        for resolution in RESOLUTIONS:
            cycles = 1 if resolution == "minute" else _SLOW_REFRESH_CYCLES
            if self._cycle % cycles == 0:
                self._monitor.statistics.refresh(
                    resolution, (cycles + 1) * self._settings.stats.interval_seconds
                )


def _outage_problem(name: str, fault: str) -> Problem:
    kind, _, subject = name.partition(":")
    if kind == "store":
        return store_down_problem(subject, fault)
    return Problem(f"service-down:{subject}", f"{_SERVICE_NAMES[subject]} is down: {fault}")

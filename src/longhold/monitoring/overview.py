"""The state of the whole archive, for the dashboard, the metrics and `longhold health`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from longhold import model
from longhold.catalog import jobs, journal, notices, totals
from longhold.errors import RedisUnavailable, StoreDown
from longhold.jobs import pauses
from longhold.jobs.policies import alert_name
from longhold.model import BAD_STATES, Alert, Heartbeat, Pause
from longhold.model.reports import Level, Overview, StoreState
from longhold.monitoring import alert_rules
from longhold.monitoring.monitor import Monitor, health_checks
from longhold.notifications import alerts
from longhold.notifications.alerts import Problem
from longhold.tiering.copy_summary import has_one_copy, summarize
from longhold.util.clock import now
from longhold.util.units import count

_FIRST_CHECK_WITHIN = timedelta(minutes=2)
# The worst comes first.
_SEVERE_ALERTS = ("files-lost", "store-down", "damage", "service-down", "records-owed")
_ONE_COPY = "Everything is running, but the archive keeps only one permanent copy."


def overview(monitor: Monitor) -> Overview:
    copies = summarize(monitor.repo, None)
    paused = monitor.pauses.all()
    policy = monitor.settings.policy
    workers = None
    with suppress(RedisUnavailable):
        workers = monitor.workers.alive()
    away = list(alert_rules.stores_away(monitor.repo))
    with monitor.catalog.reading() as tx:
        held = totals.read(tx)
        raised = _with_current(alerts.raised(tx), [*alert_rules.damage(tx, monitor.settings), *away])
        checked = health_checks(tx)
        last = journal.last_number(tx)
        owed = {
            name: last - (journal.stored_up_to(tx, name) or 0) for name in policy.stores[:1] + policy.copies
        }
        failed, unsent = jobs.count_with_error(tx, StoreDown.code), notices.count_unsent_mail(tx)
    # Policy disagreements are shown at once, even if no `stats` role runs.
    for differing in monitor.policies.disagreements(policy):
        name = alert_name(differing)
        raised = [
            *(alert for alert in raised if alert.name != name),
            Alert(name, differing.text, differing.since),
        ]
    raised.sort(key=_rank)
    outages = {alert.name: alert.text for alert in raised}
    stores = [
        StoreState(
            name=summary.store,
            kind=str(monitor.settings.stores[summary.store].__struct_config__.tag),
            use=summary.use,
            is_tape=summary.is_tape,
            packs=summary.packs,
            size=summary.size,
            short=summary.short,
            damaged=held.of(summary.store, *BAD_STATES).number,
            records_owed=owed.get(summary.store, 0),
            fault=outages.get(f"store-down:{summary.store}"),
            checked=checked.get(f"store:{summary.store}"),
            is_away=summary.is_away,
        )
        for summary in copies.stores
    ]
    level, headline = _level_and_headline(raised, paused, workers, failed, bool(checked))
    # One copy is a choice and no failure, so `longhold health` and the metric still report success.
    is_single = has_one_copy(store.use for store in stores)
    return Overview(
        level=level,
        headline=_ONE_COPY if is_single and level == "well" else headline,
        ready_for_ingest=all(pause.what != "ingest" for pause in paused),
        holdings=held[totals.HOLDINGS].number,
        packs=copies.packs,
        size=copies.size,
        alerts=raised,
        pauses=paused,
        workers=workers,
        tasks=monitor.workers.workload(),
        stores=stores,
        services={
            name.removeprefix("service:"): check
            for name, check in checked.items()
            if name.startswith("service:")
        },
        failed_by_outage=failed,
        unsent_mail=unsent,
        has_one_copy=is_single,
    )


def _rank(alert: Alert) -> int:
    kind = alert.name.partition(":")[0]
    return _SEVERE_ALERTS.index(kind) if kind in _SEVERE_ALERTS else len(_SEVERE_ALERTS)


def _with_current(raised: list[Alert], found: Iterable[Problem]) -> list[Alert]:
    """Show damage and absent disks as they are now, even if no health check has run since they changed."""
    since = {alert.name: alert.since for alert in raised}
    others = [
        alert
        for alert in raised
        if not alert.name.startswith((*alert_rules.DAMAGE_ALERTS, alert_rules.AWAY_ALERT))
    ]
    current = [Alert(problem.name, problem.text, since.get(problem.name) or now()) for problem in found]
    return sorted(others + current, key=lambda alert: alert.since)


def _level_and_headline(
    raised: list[Alert], paused: list[Pause], workers: list[Heartbeat] | None, failed: int, is_checked: bool
) -> tuple[Level, str]:
    found = [
        (alert.name.startswith(_SEVERE_ALERTS), alerts.title_of(alert.name))
        for alert in raised
        if alert.name != pauses.BREAKER_ALERT
    ]
    for pause in paused:
        by_breaker = pause.reason == model.BREAKER
        found.append(
            (
                by_breaker,
                f"{pause.what.title()} is paused{' after repeated errors (circuit breaker)' * by_breaker}",
            )
        )
    if workers is None:
        if all(alert.name != "service-down:redis" for alert in raised):
            found.append((True, alerts.title_of("service-down:redis")))
    elif all(beat.role != "stats" for beat in workers):
        found.insert(0, (False, "Health checks are off. Start the server to turn them on (`longhold serve`)"))
    elif not is_checked and any(
        beat.role == "stats" and beat.started < now() - _FIRST_CHECK_WITHIN for beat in workers
    ):
        found.insert(
            0,
            (
                False,
                "Health checks are overdue. Look for errors in the log of the worker with the role 'stats'",
            ),
        )
    if failed and not found:
        found.append(
            (
                False,
                f"{count(failed, 'package')} failed while a store was down, and can be retried "
                "(`longhold retry --outage`)",
            )
        )
    if not found:
        return "well", "All is well."
    found.sort(key=lambda finding: not finding[0])
    more = [f"And {count(len(found) - 2, 'more problem')}"] if len(found) > 2 else []
    return "alarm" if found[0][0] else "warning", ". ".join([text for _, text in found[:2]] + more) + "."

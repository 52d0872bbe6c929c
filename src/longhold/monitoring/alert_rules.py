"""Find problems that no failing job would reveal, such as a stalled migration or a full store."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from rich.filesize import decimal

from longhold.catalog import Transaction, jobs, journal, notices, packs, recalls, totals
from longhold.config.settings import Settings
from longhold.errors import RedisUnavailable
from longhold.jobs.policies import alert_name
from longhold.model import BAD_STATES, HealthCheck
from longhold.monitoring.monitor import Monitor
from longhold.notifications.alerts import Problem
from longhold.util.clock import now
from longhold.util.units import count, duration

_MAIL_GRACE = timedelta(minutes=10)


def find(monitor: Monitor, checked: Mapping[str, HealthCheck]) -> tuple[list[Problem], list[str]]:
    """Return the current problems, and the name prefixes of alerts whose state could not be checked."""
    settings = monitor.settings
    unchecked = [name.replace("store:", "store-filling:") for name, last in checked.items() if last.fault]
    with monitor.catalog.reading() as tx:
        found = [
            *_copy_problems(tx, settings),
            *_lost_files(tx),
            *_failed_backup(tx),
            *_unstored_records(tx, settings),
            *_stuck_recall(tx, settings),
            *_stuck_mail(tx, settings),
        ]
    try:
        found += _missing_workers(monitor)
    except RedisUnavailable:
        unchecked.append("no-worker:")
    return [*found, *_full_stores(settings, checked), *_policy_problems(monitor)], unchecked


def _policy_problems(monitor: Monitor) -> Iterator[Problem]:
    policy, grace = monitor.settings.policy, timedelta(hours=monitor.settings.alerts.worker_hours)
    for disagreement in monitor.policies.disagreements(policy) + monitor.policies.disagreements_with_command(
        policy
    ):
        yield Problem(alert_name(disagreement), disagreement.text, grace)


def _copy_problems(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    held, grace = totals.read(tx), timedelta(hours=settings.alerts.migration_hours)
    for name in settings.stores:
        good, bad = held[name, "good"].number, held.of(name, *BAD_STATES).number
        if bad and name not in settings.policy.cache:
            text = f"The store '{name}' has {count(bad, 'damaged or missing pack')}."
            yield Problem(f"damage:{name}", f"{text} `longhold verify --repair` mends what it can.")
        if name in settings.policy.copies and (short := held[totals.PACKS].number - good - bad) > 0:
            text = f"The store '{name}' lacks {count(short, 'pack')}, and has got none for {duration(grace)}."
            yield Problem(f"migration-stalled:{name}", f"{text} `longhold migrate` says why.", grace, good)


def _lost_files(tx: Transaction) -> Iterator[Problem]:
    if files := packs.lost_files(tx):
        text = f"No good copy is left of {count(files, 'file')}. `longhold report` names what is lost."
        yield Problem("files-lost", text, progress=files)


def _failed_backup(tx: Transaction) -> Iterator[Problem]:
    if error := jobs.last_error(tx, "backup", "scheduled"):
        yield Problem("backup-failed", f"The catalog was not backed up: {error}")


def _unstored_records(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    last, alerts = journal.last_number(tx), settings.alerts
    for name in dict.fromkeys([first := settings.policy.stores[0], *settings.policy.copies]):
        if (stored := journal.stored_up_to(tx, name) or 0) < last:
            grace = timedelta(hours=alerts.records_hours if name == first else alerts.migration_hours)
            owed = count(last - stored, "record")
            text = f"The store '{name}' is owed {owed}, and has got none for {duration(grace)}."
            yield Problem(f"records-owed:{name}", f"{text} A rebuild from it would miss them.", grace, stored)


def _stuck_recall(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    limit = timedelta(hours=settings.alerts.recall_hours)
    if (longest := recalls.longest_offline(tx)) and longest[1] < now() - limit:
        yield Problem(
            "recall-stuck", f"Job {longest[0]} has waited for tape for more than {duration(limit)}."
        )


def _stuck_mail(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    if settings.mail.host and (oldest := notices.oldest_mail_id(tx)):
        text = (
            f"Mail has waited for more than {duration(_MAIL_GRACE)}. `longhold doctor` tries the mail server."
        )
        yield Problem("mail-stuck", text, _MAIL_GRACE, oldest)


def _missing_workers(monitor: Monitor) -> Iterator[Problem]:
    grace = timedelta(hours=monitor.settings.alerts.worker_hours)
    alive = {beat.role for beat in monitor.workers.alive()}
    needs = dict.fromkeys(monitor.workers.waiting(), "Tasks wait")
    if "loader" in alive:
        needs = dict.fromkeys(("scheduler", "purger"), "Loaders are running") | needs
    for role in needs.keys() - alive:
        text = f"{needs[role]}, and no {role} is at work. Run `longhold run {role}`."
        yield Problem(f"no-worker:{role}", text, grace)


def _full_stores(settings: Settings, checked: Mapping[str, HealthCheck]) -> Iterator[Problem]:
    for name in settings.policy.stores:
        last, limit = checked.get(f"store:{name}"), settings.alerts.store_fill
        if name in settings.policy.cache:  # A cache is expected to fill up to its eviction threshold.
            limit = max(limit, (1 + settings.policy.evict_above) / 2)
        if last and last.used and last.capacity and last.used > limit * last.capacity:
            text = f"The store '{name}' is more than {limit:.0%} full, of {decimal(last.capacity)}."
            yield Problem(f"store-filling:{name}", text)

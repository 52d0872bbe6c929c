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
from longhold.monitoring.wording import describe_role
from longhold.notifications.alerts import Problem
from longhold.repository import Repository, removable
from longhold.util.clock import now
from longhold.util.units import count, duration

_MAIL_GRACE = timedelta(minutes=10)
_PACKS = "(a pack is a tar file of archived data)"
AWAY_ALERT = "store-away:"
DAMAGE_ALERTS = ("damage:", "files-lost")


def find(monitor: Monitor, checked: Mapping[str, HealthCheck]) -> tuple[list[Problem], list[str]]:
    """Return the current problems, and the name prefixes of alerts whose state could not be checked."""
    settings = monitor.settings
    unchecked = [name.replace("store:", "store-filling:") for name, last in checked.items() if last.fault]
    copies = monitor.repo.connected(monitor.repo.policy.copies)
    with monitor.catalog.reading() as tx:
        found = [
            *_copy_problems(tx, settings, copies),
            *damage(tx, settings),
            *_failed_backup(tx),
            *_unstored_records(tx, settings, copies),
            *_stuck_recall(tx, settings),
            *_stuck_mail(tx, settings),
        ]
    try:
        found += _missing_workers(monitor)
    except RedisUnavailable:
        unchecked.append("no-worker:")
    return [
        *found,
        *_full_stores(settings, checked),
        *_policy_problems(monitor),
        *stores_away(monitor.repo),
    ], unchecked


def stores_away(repo: Repository) -> Iterator[Problem]:
    for name in repo.policy.copies:
        if removable.is_overdue(repo, name):
            yield Problem(
                f"{AWAY_ALERT}{name}",
                f"The removable store '{name}' has not been connected for more than "
                f"{duration(timedelta(days=repo.stores[name].away_days or 0))}. Connect it, and update its "
                "copies (`longhold migrate`). If its disk is lost, retire the store (`longhold store "
                "retire`).",
            )


def _policy_problems(monitor: Monitor) -> Iterator[Problem]:
    policy, grace = monitor.settings.policy, timedelta(hours=monitor.settings.alerts.worker_hours)
    for disagreement in monitor.policies.disagreements(policy) + monitor.policies.disagreements_with_command(
        policy
    ):
        yield Problem(alert_name(disagreement), disagreement.text, grace)


def _copy_problems(tx: Transaction, settings: Settings, copies: list[str]) -> Iterator[Problem]:
    held, grace = totals.read(tx), timedelta(hours=settings.alerts.migration_hours)
    for name in copies:
        good, bad = held[name, "good"].number, held.of(name, *BAD_STATES).number
        if (short := held[totals.PACKS].number - good - bad) > 0:
            text = (
                f"The store '{name}' still needs a copy of {count(short, 'pack')} {_PACKS}, and has "
                f"received none for {duration(grace)}."
            )
            yield Problem(
                f"migration-stalled:{name}",
                f"{text} Start the copying by hand to see what stops it (`longhold migrate`).",
                grace,
                good,
            )


def damage(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    """Yield the problems whose names start with one of `DAMAGE_ALERTS`."""
    held = totals.read(tx)
    for name in settings.stores:
        bad = held.of(name, *BAD_STATES).number
        if bad and name not in settings.policy.cache:
            text = f"The store '{name}' has {count(bad, 'damaged or missing pack')} {_PACKS}."
            yield Problem(
                f"damage:{name}",
                f"{text} Run a repair, which uses the parity data and the other copies "
                "(`longhold verify --repair`).",
            )
    if files := packs.lost_files(tx):
        text = (
            f"No good copy is left of {count(files, 'file')}. The preservation report lists the lost files "
            "(`longhold report`)."
        )
        yield Problem("files-lost", text, progress=files)


def _failed_backup(tx: Transaction) -> Iterator[Problem]:
    if error := jobs.last_error(tx, "backup", "scheduled"):
        yield Problem("backup-failed", f"The scheduled backup of the catalog database failed: {error}")


def _unstored_records(tx: Transaction, settings: Settings, copies: list[str]) -> Iterator[Problem]:
    last, alerts = journal.last_number(tx), settings.alerts
    for name in dict.fromkeys([first := settings.policy.stores[0], *copies]):
        if (stored := journal.stored_up_to(tx, name) or 0) < last:
            grace = timedelta(hours=alerts.records_hours if name == first else alerts.migration_hours)
            owed = count(last - stored, "change record")
            text = f"The store '{name}' is missing {owed}, and has received none for {duration(grace)}."
            yield Problem(
                f"records-owed:{name}",
                f"{text} If the catalog were rebuilt from this store, those changes would be lost. Check "
                "that the store can be written, and copy the change records to it (`longhold migrate`).",
                grace,
                stored,
            )


def _stuck_recall(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    limit = timedelta(hours=settings.alerts.recall_hours)
    if (longest := recalls.longest_offline(tx)) and longest[1] < now() - limit:
        yield Problem(
            "recall-stuck",
            f"Job {longest[0]} has been waiting for a recall from tape for more than {duration(limit)}. "
            "Check the tape system.",
        )


def _stuck_mail(tx: Transaction, settings: Settings) -> Iterator[Problem]:
    if settings.mail.host and (oldest := notices.oldest_mail_id(tx)):
        text = (
            f"Mail has been waiting to be sent for more than {duration(_MAIL_GRACE)}. Check the connection "
            "to the mail server (`longhold doctor`)."
        )
        yield Problem("mail-stuck", text, _MAIL_GRACE, oldest)


def _missing_workers(monitor: Monitor) -> Iterator[Problem]:
    grace = timedelta(hours=monitor.settings.alerts.worker_hours)
    alive = {beat.role for beat in monitor.workers.alive()}
    needs = dict.fromkeys(monitor.workers.waiting(), "Tasks are waiting")
    if "loader" in alive:
        needs = dict.fromkeys(("scheduler", "purger"), "Workers are accepting packages") | needs
    for role in needs.keys() - alive:
        text = f"{needs[role]}, but {describe_role(role)} is not running. Start it (`longhold run {role}`)."
        yield Problem(f"no-worker:{role}", text, grace)


def _full_stores(settings: Settings, checked: Mapping[str, HealthCheck]) -> Iterator[Problem]:
    for name in settings.policy.stores:
        last, limit = checked.get(f"store:{name}"), settings.alerts.store_fill
        if name in settings.policy.cache:  # A cache is expected to fill up to its eviction threshold.
            limit = max(limit, (1 + settings.policy.evict_above) / 2)
        if last and last.used and last.capacity and last.used > limit * last.capacity:
            text = (
                f"The store '{name}' is more than {limit:.0%} full. Its capacity is "
                f"{decimal(last.capacity)}. Free some space or enlarge the store."
            )
            yield Problem(f"store-filling:{name}", text)

"""The settings for the scrub (the section `audit`), deletion, backups, health checks, alerts and mail."""

from typing import Annotated, Literal

from msgspec import Meta

from longhold.config.values import Place, Positive, Section
from longhold.util.names import ADDRESS

_Days = Annotated[float, Meta(ge=0, le=36_500)]
_Hours = Annotated[float, Meta(ge=0, le=8760)]


class ScrubSettings(Section, frozen=True):
    """The scheduled check reads stored copies to find damage. `longhold serve` runs it, or the role `auditor`
    in a cluster.
    """

    every_hours: _Hours = 6
    """The time from one scheduled check to the next. 0 turns the scheduled check off."""
    max_minutes: Annotated[float, Meta(gt=0, le=525_600)] = 60
    """How long one scheduled check may run. The next check continues with the copies that
    were not reached.
    """
    max_bytes: Positive | None = None
    """How much data one scheduled check may read. Default: no limit."""
    days: _Days = 90
    """A copy is due to be checked again after this many days."""
    store_days: dict[str, _Days] = {}
    """Replaces `audit.days` for single stores, for example `{ tape = 365 }`."""
    recall_days: _Days = 730
    """A copy on tape is recalled and read in full after this many days."""
    recall_bytes: Annotated[int, Meta(ge=0)] = 100 * 10**9
    """How much data one scheduled check may recall from tape."""
    repair: bool = True
    """Whether longhold repairs damaged copies automatically. This includes damage that a get has found."""

    def days_of(self, store: str) -> float:
        return self.store_days.get(store, self.days)


class DeletionSettings(Section, frozen=True):
    """Deleted data is hidden at once, but stays in the stores until a purge removes it."""

    grace_days: _Days = 7
    """The grace period: for how many days a deletion can be undone before a purge may remove the data. A new
    value applies only to later deletions.
    """
    purge_hours: _Hours = 6
    """The time from one scheduled purge to the next. With 0, data is removed only when you run `longhold
    purge`.
    """


class BackupSettings(Section, frozen=True):
    """longhold backs up the catalog, because the stores do not contain accounts, tokens, jobs or quotas."""

    every_hours: _Hours = 24
    """The time from one scheduled backup to the next. 0 turns scheduled backups off."""
    path: Place | None = None
    """The folder for the backups. **Put it on a different device from the catalog.** The backups contain
    password hashes. If a folder outside the home folder has held backups and then disappears, longhold does
    not create it again. Default: `backups/` in the home folder.
    """
    keep: Annotated[int, Meta(gt=0, le=10_000)] = 7
    """How many backups are kept."""


Address = Annotated[str, Meta(pattern=ADDRESS, description="one email address, such as name@example.org")]
_Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
_PositiveHours = Annotated[float, Meta(gt=0, le=8760)]


class BreakerSettings(Section, frozen=True):
    """The circuit breaker pauses the processing of deposited packages when many of them fail
    in the same way.
    """

    enabled: bool = False
    """Whether the circuit breaker is on. Refused packages count as errors, so one depositor's faulty packages
    can pause deposits for everyone.
    """
    max_errors: Annotated[int, Meta(gt=0, le=100_000)] = 10
    """Deposits are paused when there are more errors of one type than this within
    `breaker.window_seconds`.
    """
    window_seconds: _Seconds = 600
    """The length of the period in which errors are counted."""


class OutageSettings(Section, frozen=True):
    """These settings say what happens to deposits when a store is down."""

    fail_fast: bool = True
    """With `true`, a deposit fails at once if its store is down, and further deposits are paused. With
    `false`, each deposit is tried again after `jobs.retry_delays`, and nothing is paused.
    """
    auto_resume: bool = True
    """Whether longhold ends that pause automatically when the store works again."""
    healthy_checks: Annotated[int, Meta(gt=0, le=100_000)] = 3
    """How many health checks in a row must succeed before the pause ends. The same number ends an alert about
    a store or a service.
    """
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 20
    """The time limit for one health check."""


class StatsSettings(Section, frozen=True):
    """The role `stats` checks the health of stores and services, and raises alerts. It works in cycles."""

    interval_seconds: Annotated[float, Meta(gt=0, le=3600)] = 5
    """The length of one cycle."""
    health_cycles: Positive = 12
    """The number of cycles from one check of all stores and services to the next. A store or service that is
    down is checked in every cycle.
    """


class AlertSettings(Section, frozen=True):
    """These settings say when longhold raises an alert. Alerts are logged, shown on the dashboard and sent to
    `mail.to`.
    """

    migration_hours: _PositiveHours = 36
    """The alert `migration-stalled` is raised when a permanent store lacks copies and has received none for
    this long.
    """
    records_hours: _PositiveHours = 0.25
    """The alert `records-owed` is raised when the store that is written first lacks change records and has
    received none for this long. For the other stores, `alerts.migration_hours` applies.
    """
    recall_hours: _PositiveHours = 12
    """The alert `recall-stuck` is raised when a job has waited this long for tape."""
    worker_hours: _PositiveHours = 0.1
    """The alert `no-worker` is raised when work has waited this long for a role that no running worker has.
    The alert `settings-differ` uses the same time.
    """
    store_fill: Annotated[float, Meta(gt=0, le=1)] = 0.95
    """The alert `store-filling` is raised when a store is fuller than this fraction. For a cache, it is
    raised only well above `policy.evict_above`.
    """


class MailSettings(Section, frozen=True):
    """longhold can email alerts to the operators, and tell users when their jobs have ended."""

    host: (
        Annotated[str, Meta(pattern=r"^[A-Za-z0-9._:-]+\Z", description="a host name or an IP address")]
        | None
    ) = None
    """The name or address of the mail (SMTP) server, without a port. Without it, no mail is sent."""
    port: Annotated[int, Meta(gt=0, le=65_535)] | None = None
    """The port of the mail server. Default: 587 for `"starttls"`, 465 for `"tls"`, 25 for `"none"`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection to the mail server is encrypted. You cannot use a password with `"none"`."""
    ca_file: Place | None = None
    """A file with the certificate authorities that longhold trusts when it connects to the mail server.
    Default: the system's certificate authorities.
    """
    user: Place | None = None
    """The user name for the mail server, in ASCII characters. It requires `mail.password`."""
    password: Place | None = None
    """The password for the mail server, in ASCII characters. It requires `mail.user`."""
    sender: Address | None = None
    """The address from which mail is sent. It is required if `mail.host` is set."""
    to: list[Address] = []
    """The addresses of the operators, who receive the alerts. It requires `mail.host`."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10
    """How long longhold waits for an answer from the mail server."""
    retry_seconds: _Seconds = 60
    """How long longhold waits before it tries again to send a mail."""

"""The checks of `longhold doctor`: try every service, store and folder, and say what to fix."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from longhold.accounts.authenticators import Authenticator, configured
from longhold.accounts.users import Users
from longhold.app.application import App
from longhold.app.log_routing import central_log_files
from longhold.app.store_changes import same_device_warning
from longhold.catalog import journal, tasks, totals
from longhold.config.load import Configuration
from longhold.config.stores import S3, Directory, Hsm, place_of
from longhold.deposit.scan import Clamd, ScannerDown
from longhold.errors import LongholdError, MissingExtra, StoreError
from longhold.journal import identity
from longhold.model import Actor
from longhold.monitoring.wording import describe_pause
from longhold.notifications import smtp
from longhold.recovery.backup import refuse_if_unmounted
from longhold.repository import removable
from longhold.stores.base import Store
from longhold.util.names import show
from longhold.util.units import count

State = Literal["ok", "warning", "failed"]


class Check(NamedTuple):
    subject: str
    state: State
    detail: str


_Outcomes = Iterator[tuple[State, str]]

_ADVICE = {
    "catalog-unavailable": "Start the database server, or correct the setting catalog.url.",
    "broker-unavailable": "Start RabbitMQ, or correct the setting broker.url.",
    "redis-unavailable": "Start Redis, or correct the setting redis.url.",
}


def run_checks(app: App, configuration: Configuration) -> Iterator[Check]:
    app.catalog.retries_in_outage = False
    failed: set[str] = set()
    probes: list[tuple[str, Callable[[], _Outcomes]]] = [
        ("settings", partial(_check_settings, app, configuration)),
        ("catalog", partial(_check_catalog, app)),
        *(
            (f"store {name}", partial(_check_store, app, store, failed))
            for name, store in app.repo.stores.items()
        ),
        ("broker", partial(_check_broker, app)),
        ("redis", partial(_check_redis, app)),
        ("scanner", partial(_check_scanner, app)),
        ("mail", partial(_check_mail, app)),
        ("folders", partial(_check_folders, app)),
        ("files", partial(_check_files, app)),
        ("backups", partial(_check_backups, app, failed)),
        ("accounts", partial(_check_accounts, app, failed)),
        ("workers", partial(_check_workers, app, failed)),
    ]
    with suppress(MissingExtra):  # The "accounts" check reports this error.
        services = (method for method in configured(app.settings) if method.kind != "local")
        probes[-1:-1] = [(f"sign-in {method.kind}", partial(_check_sign_in, method)) for method in services]
    for subject, probe in probes:
        try:
            yield from (Check(subject, *outcome) for outcome in probe())
        except LongholdError as error:
            failed.add(subject)
            yield Check(subject, "failed", ". ".join(filter(None, (str(error), _ADVICE.get(error.code)))))


def _check_settings(app: App, configuration: Configuration) -> _Outcomes:
    warnings = list(settings_warnings(app, configuration))
    yield from (("warning", warning) for warning in warnings)
    if fault := app.settings_fault:
        yield (
            "failed",
            "the changed settings cannot be used, so this process keeps its previous stores and copy "
            f"policy: {fault}",
        )
    elif not warnings:
        yield "ok", "the settings are valid, and none of them is ignored"


def settings_warnings(app: App, configuration: Configuration) -> Iterator[str]:
    if unused := configuration.unused:
        yield (
            f"longhold ignores {count(len(unused), 'setting')}, such as {unused[0].key}. Run "
            "`longhold config` to see why."
        )
    settings = app.settings
    if settings.files.roots and not settings.files.check_permissions and os.geteuid() != 0:
        yield (
            "files.check_permissions is off, so every account can read and write all files under the "
            "folders in files.roots."
        )
    if (settings.ldap.url or "").startswith("ldap:") and not settings.ldap.start_tls:
        yield (
            "passwords are sent to the LDAP directory unencrypted. Use ldaps:// in ldap.url, or turn on "
            "ldap.start_tls."
        )
    if settings.web.host not in ("127.0.0.1", "::1", "localhost") and not (settings.web.url or "").startswith(
        "https:"
    ):
        yield (
            "other machines can reach the web server, and its connections are not encrypted. Put a proxy "
            "with TLS in front of it, and set web.url to the proxy's https:// address."
        )
    if app.settings.broker.url and app.catalog.file:
        yield (
            f"a message broker is configured, but {app.catalog.title} is a SQLite file, which workers on "
            "other machines cannot use. Set catalog.url to a database server."
        )


def _check_files(app: App) -> _Outcomes:
    files = app.settings.files
    if not files.roots:
        yield (
            "ok",
            "the setting files.roots is not set. Only a server that archives files from its own file "
            "system needs it",
        )
        return
    yield from (
        (
            "failed",
            f"{show(root)} is listed in files.roots, but it is not a folder. Create the folder, or correct "
            "the setting.",
        )
        for root in files.roots
        if not os.path.isdir(root)
    )
    if os.geteuid() == 0:
        yield (
            "ok",
            "each job runs as its account's system user, and can use files under "
            f"{', '.join(map(show, files.roots))}",
        )
    elif not files.chown:
        yield (
            "warning",
            "files that the server restores for other users will belong to the system user that runs "
            "longhold. Turn on files.chown, or run longhold as root.",
        )
    elif not shutil.which(files.chown_command):
        yield (
            "failed",
            f"the program {show(files.chown_command)} was not found. Correct the setting "
            "files.chown_command.",
        )
    else:
        yield (
            "ok",
            "the system user that runs longhold reads and writes files for the accounts, under "
            f"{', '.join(map(show, files.roots))}",
        )


def _check_accounts(app: App, failed: set[str]) -> _Outcomes:
    methods = {method.kind for method in configured(app.settings)}
    if "catalog" in failed:
        return
    number = 0
    for account in Users(app.catalog, Actor("")).all():
        number += 1
        if account.sign_in not in methods:
            yield (
                "warning",
                f"the account '{account.name}' signs in through {account.sign_in}, which is not configured. "
                f"Add [{account.sign_in}] to the settings, or change the account's sign-in method.",
            )
    yield "ok", count(number, "account")


def _check_sign_in(authenticator: Authenticator) -> _Outcomes:
    yield "ok", authenticator.check()


def _check_catalog(app: App) -> _Outcomes:
    catalog = app.catalog
    catalog.check()
    for store in app.repo.stores.values():
        identity.refuse_if_catalog_lost(app.repo, store)
    with catalog.reading() as tx:
        records, held = journal.last_number(tx), totals.read(tx)
    faults = catalog.faults()
    yield from (("failed", f"{catalog.title}: {fault}. {advice}") for fault, advice in faults)
    for name in sorted({name for name, _ in held if name} - app.settings.stores.keys()):
        advice = (
            "Add the store under [stores] again. If the store was renamed or no longer exists, run "
            "`longhold rebuild`."
        )
        yield (
            "failed",
            f"the catalog lists copies in the store '{name}', but that store is not in the settings. "
            f"{advice}",
        )
    if catalog.file:
        _require_writable(str(catalog.file))
    if not faults:
        yield "ok", f"{catalog.title} works and has {count(records, 'change record')}"


def _check_store(app: App, store: Store, failed: set[str]) -> _Outcomes:
    settings, health = app.settings.stores[store.name], store.health()
    place = place_of(settings)[1]
    if health.is_away:
        is_overdue = "catalog" not in failed and removable.is_overdue(app.repo, store.name)
        yield "warning" if is_overdue else "ok", f"{health.reason}. {health.advice}"
        return
    if "catalog" not in failed:
        identity.check(app.repo, store)
    if isinstance(settings, Directory | Hsm):
        _require_writable(place)
    if not health.up and not health.is_absent:
        yield "failed", health.reason
    elif "catalog" in failed:
        yield (
            "warning",
            f"{show(place)} could not be compared with the catalog, because the check of the catalog failed",
        )
    else:
        yield "ok", show(place) + ("" if health.up else " will be set up when the first data is stored")
    yield from (("warning", warning) for warning in store.warnings())
    if store is not app.repo.primary and (warning := same_device_warning(app.repo, app.settings, store.name)):
        yield "warning", f"{warning}."
    if store.name in app.settings.policy.cache and isinstance(settings, S3) and not settings.max_bytes:
        yield (
            "warning",
            "old data is never removed from this cache store automatically, because the store has no size "
            f"limit. Set stores.{store.name}.max_bytes.",
        )


def _check_broker(app: App) -> _Outcomes:
    if app.dispatch:
        app.dispatch.publisher.publish(())
    yield (
        "ok",
        f"{app.dispatch.publisher.title} answers, and has the exchange and queues that longhold needs"
        if app.dispatch
        else "not configured (RabbitMQ is optional)",
    )


def _check_redis(app: App) -> _Outcomes:
    if app.settings.redis.url:
        app.kv_cache.put("longhold:doctor", b"", seconds=1)
    yield (
        "ok",
        "Redis answers and can store values"
        if app.settings.redis.url
        else "not configured (Redis is optional)",
    )


def _check_scanner(app: App) -> _Outcomes:
    if not (address := app.settings.scan.clamd):
        yield "ok", "no virus scanner is configured (scan.clamd), so deposited packages are not scanned"
        return
    scanner = Clamd(address, timeout=10)
    try:
        if not scanner.reports_limits():
            yield (
                "failed",
                "clamd reports files as clean when they are too large for it to scan. Set "
                "`AlertExceedsMax yes` in clamd.conf.",
            )
        elif not scanner.reports_encryption():
            yield (
                "warning",
                "clamd reports encrypted files as clean although it cannot scan them. Set "
                "`AlertEncrypted yes` in clamd.conf.",
            )
        else:
            yield "ok", scanner.version()
    except ScannerDown as outage:
        yield "failed", f"{outage}. Start clamd, or correct the setting scan.clamd."


def _check_mail(app: App) -> _Outcomes:
    if not (settings := app.settings.mail).host:
        yield (
            "ok",
            "no mail server is configured (mail.host), so alerts appear only in the log, on the dashboard "
            "and in `longhold health`",
        )
        return
    with smtp.session(settings):
        yield "ok", f"{smtp.title_of(settings)} answers"
    if not settings.to:
        yield "warning", "alerts are not mailed to anyone. Set mail.to to the operators' addresses."


def _check_folders(app: App) -> _Outcomes:
    settings = app.settings
    paths = [str(app.home), settings.deposit.work, settings.deposit.error, settings.download.path]
    paths += [path for upload in settings.uploads.values() for path in (upload.path, upload.receipts)]
    paths += [path for name in ("", *settings.logs) for path in settings.logging_of(name).files or ()]
    paths += [*central_log_files(settings, app.home), settings.backup.path]
    faults = {fault: None for path in paths if path and (fault := _why_unwritable(path))}
    yield from (("failed", fault) for fault in faults)
    if not faults:
        yield (
            "ok",
            "longhold can write to the archive's home folder, the folders for packages and the log files",
        )


def _check_backups(app: App, failed: set[str]) -> _Outcomes:
    if "catalog" not in failed and (path := app.settings.backup.path):
        refuse_if_unmounted(app.catalog, Path(path), app.home)
        yield "ok", f"backups of the catalog go to {show(path)}"


def _check_workers(app: App, failed: set[str]) -> _Outcomes:
    if failed & {"catalog", "redis"}:
        return
    with app.catalog.reading() as tx:
        waiting = tasks.unclaimed_by_role(tx)
        orphans = app.queue.overdue(tx, tasks.Queued("loader"))
    roles = sorted({beat.role for beat in app.workers.alive()})
    for role in sorted(waiting.keys() - set(roles)):
        yield (
            "warning",
            f"no worker with the role '{role}' is running to do {count(waiting[role], 'waiting task')}. "
            f"Start one with `longhold run {role}`.",
        )
    if orphans and "purger" not in roles:
        yield (
            "warning",
            f"the worker that was checking the package of ticket {orphans[0].job_id} has stopped "
            "responding. Run `longhold run purger` to clean up after it.",
        )
    if "loader" in roles and "stats" not in roles:
        yield (
            "warning",
            "health checks are off, so no alerts are raised and deposits do not resume automatically after "
            "an outage. Turn them on with `longhold run stats`.",
        )
    yield from (("warning", difference) for difference in app.workers.differences())
    yield from (("failed", disagreement.text) for disagreement in app.policies.disagreements(app.repo.policy))
    for pause in app.pauses.all():
        yield "warning", f"{describe_pause(pause)}. To end the pause, run `longhold resume {pause.what}`."
    yield "ok", f"running roles: {', '.join(roles)}" if roles else "no workers are running"


def _require_writable(path: str) -> None:
    if fault := _why_unwritable(path):
        raise StoreError(fault)


def _why_unwritable(path: str) -> str | None:
    """Return why the path cannot be written, or None.

    A missing path is created by the first write, so its nearest existing ancestor is checked.
    """
    nearest = path
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if nearest != path and not os.path.isdir(nearest):
        return (
            f"the folder for {show(path)} cannot be created, because {show(nearest)} is not a folder. Move "
            "that file, or choose another path in the settings."
        )
    if not os.access(nearest, os.W_OK, effective_ids=True):
        return (
            f"{show(nearest)} cannot be written by the current user. Give this user write permission, or "
            "choose another path in the settings."
        )
    return None

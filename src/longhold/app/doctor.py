"""The checks of `longhold doctor`: try every service, store and folder, and say what to fix."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from longhold.accounts.authenticators import Authenticator, configured
from longhold.accounts.users import Users
from longhold.app.application import App
from longhold.app.log_routing import central_log_files
from longhold.catalog import journal, tasks, totals
from longhold.config.load import Configuration
from longhold.config.stores import S3, Directory, Hsm, place_of
from longhold.deposit.scan import Clamd, ScannerDown
from longhold.errors import LongholdError, MissingExtra, StoreError
from longhold.journal import identity
from longhold.model import Actor
from longhold.notifications import smtp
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
    "catalog-unavailable": "Start the server, or correct catalog.url.",
    "broker-unavailable": "Start RabbitMQ, or correct broker.url.",
    "redis-unavailable": "Start Redis, or correct redis.url.",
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
        yield "failed", f"this process keeps its previous stores and policy: {fault}"
    elif not warnings:
        yield "ok", "every key has an effect"


def settings_warnings(app: App, configuration: Configuration) -> Iterator[str]:
    if unused := configuration.unused:
        yield f"no effect: {count(len(unused), 'key')}, such as {unused[0].key}. `longhold config` says why."
    settings = app.settings
    if settings.files.roots and not settings.files.check_permissions and os.geteuid() != 0:
        yield "files.check_permissions is off, so every account may read and write all under the roots."
    if (settings.ldap.url or "").startswith("ldap:") and not settings.ldap.start_tls:
        yield "passwords go to the directory in the clear. Use ldaps://, or set ldap.start_tls."
    if settings.web.host not in ("127.0.0.1", "::1", "localhost") and not (settings.web.url or "").startswith(
        "https:"
    ):
        yield "other machines can reach the server, which has no TLS. Use a proxy, and set web.url."
    if app.settings.broker.url and app.catalog.file:
        yield f"there is a broker, but {app.catalog.title} serves only this machine. Set catalog.url."


def _check_files(app: App) -> _Outcomes:
    files = app.settings.files
    if not files.roots:
        yield "ok", "files.roots is not set, so accounts put and get only under what `serve --root` names"
        return
    yield from (
        ("failed", f"the root {show(root)} is no folder") for root in files.roots if not os.path.isdir(root)
    )
    if os.geteuid() == 0:
        yield "ok", f"each job runs as its account's system user, under {', '.join(map(show, files.roots))}"
    elif not files.chown:
        yield (
            "warning",
            "what other users get belongs to this service account. Set files.chown, or run as root.",
        )
    elif not shutil.which(files.chown_command):
        yield "failed", f"there is no program {show(files.chown_command)}. Correct files.chown_command."
    else:
        yield "ok", f"this service account works for the users, under {', '.join(map(show, files.roots))}"


def _check_accounts(app: App, failed: set[str]) -> _Outcomes:
    methods = {method.kind for method in configured(app.settings)}
    if "catalog" in failed:
        return
    number = 0
    for account in Users(app.catalog, Actor("")).all():
        number += 1
        if account.sign_in not in methods:
            yield "warning", f"{account.name} signs in through {account.sign_in}, which is not set."
    yield "ok", count(number, "account")


def _check_sign_in(authenticator: Authenticator) -> _Outcomes:
    yield "ok", authenticator.check()


def _check_catalog(app: App) -> _Outcomes:
    catalog = app.catalog
    catalog.check()
    with catalog.reading() as tx:
        records, held = journal.last_number(tx), totals.read(tx)
    faults = catalog.faults()
    yield from (("failed", f"{catalog.title}: {fault}. {advice}") for fault, advice in faults)
    for name in sorted({name for name, _ in held if name} - app.settings.stores.keys()):
        advice = "Name it under [stores] again or, if it is renamed or gone, run `longhold rebuild`."
        yield "failed", f"the store '{name}' has copies, and is not in the settings. {advice}"
    if catalog.file:
        _require_writable(str(catalog.file))
    if not faults:
        yield "ok", f"{catalog.title} has {count(records, 'record')}"


def _check_store(app: App, store: Store, failed: set[str]) -> _Outcomes:
    settings, health = app.settings.stores[store.name], store.health()
    place = place_of(settings)[1]
    if "catalog" not in failed:
        identity.check(app.repo, store)
    if isinstance(settings, Directory | Hsm):
        _require_writable(place)
    if not health.up and not health.is_absent:
        yield "failed", health.reason
    elif "catalog" in failed:
        yield "warning", f"{show(place)} cannot be compared with the catalog"
    else:
        yield "ok", show(place) + ("" if health.up else " is made by the first write")
    yield from (("warning", warning) for warning in store.warnings())
    if store.name in app.settings.policy.cache and isinstance(settings, S3) and not settings.max_bytes:
        yield "warning", f"it is never evicted by itself. Set stores.{store.name}.max_bytes."


def _check_broker(app: App) -> _Outcomes:
    if app.dispatch:
        app.dispatch.publisher.publish(())
    yield (
        "ok",
        f"{app.dispatch.publisher.title} has the exchange and queues" if app.dispatch else "none is set",
    )


def _check_redis(app: App) -> _Outcomes:
    if app.settings.redis.url:
        app.kv_cache.put("longhold:doctor", b"", seconds=1)
    yield "ok", "it takes values" if app.settings.redis.url else "none is set"


def _check_scanner(app: App) -> _Outcomes:
    if not (address := app.settings.scan.clamd):
        yield "ok", "none is set, so deposits are not scanned"
        return
    scanner = Clamd(address, timeout=10)
    try:
        if not scanner.reports_limits():
            yield "failed", "clamd calls clean whatever exceeds its limits. Set AlertExceedsMax yes."
        elif not scanner.reports_encryption():
            yield "warning", "clamd calls clean what it cannot decrypt. Set AlertEncrypted yes."
        else:
            yield "ok", scanner.version()
    except ScannerDown as outage:
        yield "failed", f"{outage}. Start clamd, or correct scan.clamd."


def _check_mail(app: App) -> _Outcomes:
    if not (settings := app.settings.mail).host:
        yield "ok", "no server is set, so alerts are only logged and shown"
        return
    with smtp.session(settings):
        yield "ok", f"{smtp.title_of(settings)} answers"
    if not settings.to:
        yield "warning", "nobody is told of alerts. Set mail.to."


def _check_folders(app: App) -> _Outcomes:
    settings = app.settings
    paths = [str(app.home), settings.deposit.work, settings.deposit.error, settings.download.path]
    paths += [path for upload in settings.uploads.values() for path in (upload.path, upload.receipts)]
    paths += [path for name in ("", *settings.logs) for path in settings.logging_of(name).files or ()]
    paths += central_log_files(settings, app.home)
    faults = {fault: None for path in paths if path and (fault := _why_unwritable(path))}
    yield from (("failed", fault) for fault in faults)
    if not faults:
        yield "ok", "the home, the deposit door's areas and the logs can be written"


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
            f"no {role} is at work on its {count(waiting[role], 'task')}. Run `longhold run {role}`.",
        )
    if orphans and "purger" not in roles:
        yield "warning", f"the loader of ticket {orphans[0].job_id} has died. Run `longhold run purger`."
    if "loader" in roles and "stats" not in roles:
        yield "warning", "nothing raises alerts, or resumes ingest after an outage. Run `longhold run stats`."
    yield from (("warning", difference) for difference in app.workers.differences())
    yield from (("failed", disagreement.text) for disagreement in app.policies.disagreements(app.repo.policy))
    for pause in app.pauses.all():
        yield "warning", f"{pause.what} is paused. `longhold resume {pause.what}` releases it."
    yield "ok", f"at work: {', '.join(roles) or 'none'}"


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
        return f"{show(nearest)} is in the way of {show(path)}. Move it, or choose another place."
    if not os.access(nearest, os.W_OK, effective_ids=True):
        return f"{show(nearest)} cannot be written. Give this user the right, or choose another place."
    return None

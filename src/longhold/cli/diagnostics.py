"""The commands `health`, `stats`, `config` and `doctor`."""

import json
import socket
from typing import get_args

import click

from longhold.cli.base import Invocation, command
from longhold.cli.choice import SuggestingChoice
from longhold.cli.exit_codes import EXIT_FAILED, EXIT_PARTIAL
from longhold.cli.output import format_size, format_time
from longhold.config.load import find_home, load_configuration
from longhold.config.settings import RoleName
from longhold.errors import RedisUnavailable
from longhold.model import Resolution, as_json
from longhold.monitoring.wording import describe_pause
from longhold.util.names import show
from longhold.util.units import count


@command
def config(run: Invocation) -> None:
    """Show every setting, its value and where it was set.

    The command shows the settings of this machine, even if you are logged in to a server. Passwords are
    hidden. Settings that longhold ignores are listed at the end, each with the reason.

    \b
    Examples:
      longhold config
      longhold config --json
    """
    home = find_home(run.home)
    if run.login:
        run.message(
            f"You are logged in to {run.login.url}, but the settings below are those of this machine."
        )
    configuration = load_configuration(home, run.config)
    if run.as_json:
        settings = {
            key: {"value": value, "source": source} for key, value, source in configuration.in_force()
        }
        run.json(home=str(home), settings=settings, unused=dict(configuration.unused))
        return
    run.line(f"The archive's home folder is {show(str(home))}\n")
    for key, value, source in configuration.in_force():
        setting = f"{key} is not set" if value is None else f"{key} = {_literal(value)}"
        run.line(f"{setting:52}  # {source}")
    if configuration.unused:
        run.line()
        run.table(("IGNORED SETTING", "REASON"), configuration.unused)


def _literal(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


@command
def doctor(run: Invocation) -> int:
    """Test the set-up and say what needs to be fixed.

    The command tests the settings, the catalog database, every store, the folders, the accounts and the
    workers. It also tests each service that you have configured: RabbitMQ, Redis, the virus scanner, the
    mail server and the sign-in services. Run it after you change the settings, and first of all during an
    outage.

    Each line starts with ok, warning or failed. The exit code is 1 if a test has failed. Warnings do not
    change the exit code.

    \b
    Examples:
      longhold doctor
    """
    checks = []
    for check in run.local.doctor():
        checks.append(check)
        if not run.as_json:
            run.line(f"{check.state:7}  {check.subject}: {check.detail}")
    if run.as_json:
        run.json(checks=(check._asdict() for check in checks))
    return EXIT_FAILED if any(check.state == "failed" for check in checks) else 0


@command
@click.argument("role", required=False, type=SuggestingChoice(get_args(RoleName)), metavar="[ROLE]")
@click.option(
    "--anywhere",
    is_flag=True,
    help="Also count workers with this role on other machines. By default, only this machine counts.",
)
def health(run: Invocation, role: str | None, anywhere: bool) -> int:
    """Show current alerts, or check that a worker is running.

    Without ROLE, the command shows the archive's alerts and pauses. The exit code is 0 if there is no
    problem, and 1 otherwise. Alerts come from the regular health checks of a running server (role
    `stats`), so the command also reports a problem if those checks are off. To test the stores and
    services directly, use `longhold doctor`.

    With ROLE, the command checks that a worker with that role is running on this machine. The help of
    `longhold run` lists the roles. The exit code is 0 if a worker is running, 1 if none is running, and 3 if
    this is unknown because Redis is down.

    \b
    Examples:
      longhold health
      longhold health loader --anywhere
    """
    return _role_health(run, role, anywhere) if role else _archive_health(run)


def _archive_health(run: Invocation) -> int:
    overview = run.archive.overview()
    if run.as_json:
        run.json(**as_json.plain(overview))
    else:
        run.line(overview.headline)
        for alert in overview.alerts:
            run.line(f"  since {format_time(alert.since)}: {alert.text}")
        for pause in overview.pauses:
            run.line(f"  since {format_time(pause.since)}: {describe_pause(pause)}.")
    return 0 if overview.level == "well" else EXIT_FAILED


def _role_health(run: Invocation, role: str, anywhere: bool) -> int:
    try:
        alive = [worker for worker in run.archive.workers() if worker.role == role]
    except RedisUnavailable as outage:
        run.error(outage.code, str(outage))
        return EXIT_PARTIAL
    alive = [worker for worker in alive if anywhere or worker.host == socket.gethostname()]
    if run.as_json:
        run.json(role=role, workers=map(as_json.plain, alive))
    else:
        where = "in total" if anywhere else "on this machine"
        run.line(f"{role}: {count(len(alive), 'worker')} running {where}.")
    return 0 if alive else EXIT_FAILED


@command
@click.option(
    "--by",
    "resolution",
    type=click.Choice(get_args(Resolution)),
    default="day",
    help="The length of the period that each row covers. The default is day.",
)
def stats(run: Invocation, resolution: Resolution) -> None:
    """Show how much data was archived and retrieved over time.

    Each row covers one period, and periods without activity are left out. The IN columns count puts and
    deposits. The OUT columns count gets and retrievals of packages. JOBS is the number of jobs that
    succeeded, and FAILED is the number that failed or were only partly done.

    \b
    Examples:
      longhold stats
      longhold stats --by hour
    """
    statistics = run.archive.statistics(resolution)
    if run.as_json:
        run.json(**as_json.plain(statistics))
        return
    rows = (
        (
            f"{pair[0].start:%Y-%m-%d %H:%M}",
            *(
                cell
                for period in pair
                for cell in (f"{period.done:,}", f"{period.failed:,}", format_size(period.size))
            ),
        )
        for pair in zip(statistics.ingest, statistics.retrieval, strict=True)
        if any(period.done or period.failed or period.size for period in pair)
    )
    headings = ("FROM (UTC)", "JOBS IN", "FAILED IN", "SIZE IN", "JOBS OUT", "FAILED OUT", "SIZE OUT")
    if not run.table(headings, rows, right=headings[1:]):
        run.message(
            f"No data was archived or retrieved in the last {count(len(statistics.ingest), resolution)}."
        )

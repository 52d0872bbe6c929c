"""The commands `health`, `stats`, `config` and `doctor`."""

import json
import socket
from typing import get_args

import click

from longhold.cli.base import EXIT_FAILED, EXIT_PARTIAL, Invocation, command
from longhold.cli.output import format_size, format_time
from longhold.config.load import find_home, load_configuration
from longhold.config.settings import RoleName
from longhold.errors import RedisUnavailable
from longhold.model import PAUSE_REASONS, Resolution, as_json
from longhold.util.names import show
from longhold.util.units import count


@command
def config(run: Invocation) -> None:
    """Show each setting in force and its source.

    Passwords are masked. Keys that have no effect are listed with the reason.
    """
    home = find_home(run.home)
    if run.login:
        run.message(f"Other commands go to {run.login.url}. These are the settings of this machine.")
    configuration = load_configuration(home, run.config)
    if run.as_json:
        settings = {
            key: {"value": value, "source": source} for key, value, source in configuration.in_force()
        }
        run.json(home=str(home), settings=settings, unused=dict(configuration.unused))
        return
    run.line(f"The home is {show(str(home))}\n")
    for key, value, source in configuration.in_force():
        setting = f"{key} is not set" if value is None else f"{key} = {_literal(value)}"
        run.line(f"{setting:52}  # {source}")
    if configuration.unused:
        run.line()
        run.table(("NO EFFECT", "REASON"), configuration.unused)


def _literal(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


@command
def doctor(run: Invocation) -> int:
    """Try every service and store, and say what to fix.

    Exits with 1 if something has failed.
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
@click.argument("role", required=False, type=click.Choice(get_args(RoleName)), metavar="[ROLE]")
@click.option("--anywhere", is_flag=True, help="A worker on another machine counts too.")
def health(run: Invocation, role: str | None, anywhere: bool) -> int:
    """Say whether all is well, or whether ROLE is at work on this machine.

    The exit code is 0 if so, 1 if not, and 3 if there is no telling because Redis is down.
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
            run.line(
                f"  since {format_time(pause.since)}: {pause.what.title()}: {PAUSE_REASONS[pause.reason]}"
            )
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
        run.line(f"{role}: {count(len(alive), 'worker')} {'in all' if anywhere else 'on this machine'}.")
    return 0 if alive else EXIT_FAILED


@command
@click.option(
    "--by", "resolution", type=click.Choice(get_args(Resolution)), default="day", help="Default: day."
)
def stats(run: Invocation, resolution: Resolution) -> None:
    """Show how much has come in and gone out."""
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
    headings = ("FROM (UTC)", "INGESTS", "FAILED", "SIZE", "RETRIEVALS", "FAILED", "SIZE")
    if not run.table(headings, rows, right=headings[1:]):
        run.message(
            f"Nothing has come in or gone out in the last {count(len(statistics.ingest), resolution)}."
        )

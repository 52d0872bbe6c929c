"""`health`, `stats` and `notify`."""

import socket
from typing import get_args

import click

from longhold.cli.base import EXIT_FAILED, EXIT_PARTIAL, Invocation, command
from longhold.cli.output import size, when
from longhold.config.settings import RoleName
from longhold.errors import RedisUnavailable
from longhold.model import PAUSE_REASONS, Resolution, as_json
from longhold.util.units import count


@command
@click.argument("role", required=False, type=click.Choice(get_args(RoleName)), metavar="[ROLE]")
@click.option("--anywhere", is_flag=True, help="A worker on another machine counts too.")
def health(run: Invocation, role: str | None, anywhere: bool) -> int:
    """Say whether all is well, or whether ROLE is at work on this machine.

    The exit code is 0 if so, 1 if not, and 3 if there is no telling because Redis is down.
    """
    return _of_role(run, role, anywhere) if role else _of_archive(run)


def _of_archive(run: Invocation) -> int:
    seen = run.archive.overview()
    if run.as_json:
        run.json(**as_json.plain(seen))
    else:
        run.line(seen.headline)
        for alert in seen.alerts:
            run.line(f"  since {when(alert.since)}: {alert.text}")
        for pause in seen.pauses:
            run.line(f"  since {when(pause.since)}: {pause.what.title()}: {PAUSE_REASONS[pause.reason]}")
    return 0 if seen.level == "well" else EXIT_FAILED


def _of_role(run: Invocation, role: str, anywhere: bool) -> int:
    try:
        alive = [one for one in run.archive.workers() if one.role == role]
    except RedisUnavailable as outage:
        run.error(outage.code, str(outage))
        return EXIT_PARTIAL
    alive = [one for one in alive if anywhere or one.host == socket.gethostname()]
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
    found = run.archive.statistics(resolution)
    if run.as_json:
        run.json(**as_json.plain(found))
        return
    rows = (
        (
            f"{pair[0].start:%Y-%m-%d %H:%M}",
            *(cell for one in pair for cell in (f"{one.done:,}", f"{one.failed:,}", size(one.size))),
        )
        for pair in zip(found.ingest, found.retrieval, strict=True)
        if any(one.done or one.failed or one.size for one in pair)
    )
    heads = ("FROM (UTC)", "INGESTS", "FAILED", "SIZE", "RETRIEVALS", "FAILED", "SIZE")
    if not run.table(heads, rows, right=heads[1:]):
        run.say(f"Nothing has come in or gone out in the last {count(len(found.ingest), resolution)}.")


@command
@click.argument("job_id", type=int, metavar="JOB")
@click.argument("address")
def notify(run: Invocation, job_id: int, address: str) -> None:
    """Have a mail sent to ADDRESS when JOB ends.

    It is sent by `longhold serve`, or by any running role.
    """
    run.archive.notify(job_id, address)
    run.json(job=job_id, address=address) if run.as_json else run.line(
        f"{address} is told when job {job_id} ends."
    )

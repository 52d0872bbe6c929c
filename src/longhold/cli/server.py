"""The commands `serve`, `run`, `workers`, `pause` and `resume`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from longhold.cli.base import Invocation, command
from longhold.cli.output import format_time
from longhold.cli.watchdog import WATCHDOG
from longhold.errors import RedisUnavailable
from longhold.model import as_json

_activity_argument = click.argument("what", type=click.Choice(["ingest", "retrieval"]), default="ingest")


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Treat a signal as the normal way to stop, and give the roles time to release their tasks."""
    WATCHDOG.seconds = {signal.SIGINT: 8, signal.SIGTERM: 25}
    with suppress(KeyboardInterrupt):
        yield


@command
@click.argument("roles", nargs=-1, required=True, metavar="ROLE...")
@click.option("--once", is_flag=True, help="Do all that is due, then exit.")
def run(run: Invocation, roles: tuple[str, ...], once: bool) -> None:
    """Work in one or more roles, until Ctrl-C or SIGTERM.

    Run as many processes of each role as you like. One that is stopped hands its work back.

    \b
      scheduler     makes a ticket for each package in upload/
      loader        checks and stores packages
      retriever     builds the DIPs that were queued, in download/
      purger        cleans up after dead loaders, and removes old DIPs
      index         walks the trees of queued puts
      transfer-put  packs and stores their files
      transfer-get  restores the files of queued gets
      archive-put   makes the policy's copies, evicts, and purges what was deleted
      archive-get   recalls from tape
      stats         checks health, resumes ingest after an outage, and raises alerts
      auditor       checks and repairs copies, backs the catalog up, and compares for accounts
      logger        gathers every worker's log from the broker
      web           serves the web UI, the HTTP API and NLDS's client

    \b
      longhold run scheduler loader retriever purger
    """
    if once:
        run.local_ignoring_login.run(roles, once=True)
    else:
        with _until_stopped():
            run.local_ignoring_login.run(roles)
    if run.as_json:
        run.json(roles=roles)


@command
@click.option("--port", type=click.IntRange(0, 65_535), metavar="N", help="Default: 8000.")
@click.option("--host", metavar="ADDRESS", help="Default: 127.0.0.1, for this machine alone.")
@click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, readable=False, resolve_path=True),
    metavar="DIR",
    help="Accounts may put and get files under this folder. May be repeated. Default: none.",
)
def serve(run: Invocation, port: int | None, host: str | None, roots: tuple[str, ...]) -> None:
    """Run the web server and every role, until Ctrl-C or SIGTERM.

    It serves the web UI, the HTTP API and NLDS's client, and takes in what is dropped into upload/.

    \b
      longhold user add ada --permission admin
      longhold serve --root /data
    """
    options = {"web.port": port, "web.host": host, "files.roots": list(roots) or None}
    run.setting_overrides = {key: value for key, value in options.items() if value is not None}
    with _until_stopped():
        run.local_ignoring_login.serve()
    if run.as_json:
        run.json(stopped=True)


@command
def workers(run: Invocation) -> None:
    """Show who is at work, what waits, and what is paused."""
    workload, pauses = run.archive.workload(), run.archive.pauses()
    try:
        alive, if_none = run.archive.workers(), "No worker is running. `longhold run ROLE` starts one."
    except RedisUnavailable as outage:
        run.message(str(outage))
        alive, if_none = [], "Who is at work is not known until Redis is back."
    if run.as_json:
        by_role = {role: as_json.plain(load) for role, load in workload.items()}
        run.json(workers=map(as_json.plain, alive), tasks=by_role, pauses=map(as_json.plain, pauses))
        return
    rows = (
        (
            worker.role,
            worker.host,
            str(worker.pid),
            format_time(worker.started),
            f"job {worker.job_id} ({worker.step})" if worker.job_id else "idle",
        )
        for worker in alive
    )
    if not run.table(("ROLE", "HOST", "PID", "STARTED", "DOING"), rows, right=("PID",)):
        run.line(if_none)
    if workload:
        run.line()
        loads = ((role, f"{load.waiting:,}", f"{load.done:,}") for role, load in workload.items())
        run.table(("TASKS OF", "WAITING", "DONE"), loads, right=("WAITING", "DONE"))
    for pause in pauses:
        run.line(f"{pause.what.title()} is paused since {format_time(pause.since)} ({pause.reason}).")


@command
@_activity_argument
def pause(run: Invocation, what: str) -> None:
    """Hold ingest, or retrieval. Pause both before work on a store's disk.

    \b
      ingest      puts, deposits, changes to holdings, and the roles' migrate, evict, purge and verify
      retrieval   gets, downloads, other reads of files, recalls, DIPs, and the roles' verify

    Tasks that have begun are finished, and all other jobs wait. Your own migrate, evict, purge, verify and
    rebuild commands in the server's shell still run.
    """
    current = run.archive.pause(what)
    if run.as_json:
        run.json(**as_json.plain(current))
    else:
        since = format_time(current.since)
        run.line(f"{what.title()} is paused since {since}. `longhold resume {what}` releases it.")
        run.line("Tasks that have begun are finished first. `longhold workers` shows them.")


@command
@_activity_argument
def resume(run: Invocation, what: str) -> None:
    """Release ingest, or retrieval."""
    ended = run.archive.resume(what)
    if run.as_json:
        run.json(what=what, was_paused=ended is not None)
    else:
        run.line(f"{what.title()} {'goes on' if ended else 'was not paused'}.")

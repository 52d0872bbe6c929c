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
from longhold.monitoring.wording import describe_pause

_activity_argument = click.argument("what", type=click.Choice(["ingest", "retrieval"]), default="ingest")


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Treat a signal as the normal way to stop, and give the roles time to release their tasks."""
    WATCHDOG.seconds = {signal.SIGINT: 8, signal.SIGTERM: 25}
    with suppress(KeyboardInterrupt):
        yield


@command
@click.argument("roles", nargs=-1, required=True, metavar="ROLE...")
@click.option(
    "--once",
    is_flag=True,
    help="Do all the work that is due now, and then exit. By default, the workers keep running.",
)
def run(run: Invocation, roles: tuple[str, ...], once: bool) -> None:
    """Run background workers for the roles that you name.

    A role is one kind of background work. `longhold serve` runs the roles together in one process. Use
    `run` instead to spread them over several processes or machines. You can run any number of processes
    with the same role.

    The workers run until you press Ctrl-C or send SIGTERM. Their unfinished tasks then return to the
    queue, where other workers can pick them up.

    \b
    The roles are:
      scheduler     Creates a job (a ticket) for each package in the upload folders.
      loader        Checks and stores deposited packages.
      retriever     Builds requested download packages in the download folder.
      purger        Cleans up after crashed loaders, and removes old download packages.
      index         Lists the files in the folders of queued puts.
      transfer-put  Stores the files of queued puts.
      transfer-get  Restores the files of queued gets.
      archive-put   Makes the copies that the copy policy requires, frees space in
                    cache stores, and removes deleted data from the stores.
      archive-get   Recalls data from tape.
      stats         Checks health, raises alerts, and resumes deposits after an outage.
      auditor       Checks and repairs copies, backs up the catalog database, and
                    compares folders with holdings (diff) for the server's accounts.
      logger        Collects the logs of all workers through RabbitMQ.
      web           Serves the web pages, the HTTP API and the NLDS client.

    \b
    Examples:
      longhold run scheduler loader retriever purger
      longhold run archive-put --once
    """
    if once:
        run.local_ignoring_login.run(roles, once=True)
    else:
        with _until_stopped():
            run.local_ignoring_login.run(roles)
    if run.as_json:
        run.json(roles=roles)


@command
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="Listen on this port. The default is the setting web.port, or 8000.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    help=(
        "Listen on this address. The default is the setting web.host, or 127.0.0.1, which only this "
        "machine can reach."
    ),
)
@click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, readable=False, resolve_path=True),
    metavar="DIR",
    help=(
        "Let accounts put and get files under this folder on the server. You can repeat this option. The "
        "default is the setting files.roots, or no folder."
    ),
)
def serve(run: Invocation, port: int | None, host: str | None, roots: tuple[str, ...]) -> None:
    """Run the web server and all background workers.

    The server provides the web pages and the HTTP API, and answers the NLDS client. Its workers run queued
    jobs, deposit the packages that arrive in the upload folders, make copies and check the archive's
    health. It runs until you press Ctrl-C or send SIGTERM.

    There is no default account. Create the first one with `longhold user add NAME --permission admin`.

    The server does not encrypt its connections. Before you let other machines reach it, put a proxy with
    TLS in front of it.

    \b
    Examples:
      longhold serve
      longhold serve --port 8080 --root /home
    """
    options = {"web.port": port, "web.host": host, "files.roots": list(roots) or None}
    run.setting_overrides = {key: value for key, value in options.items() if value is not None}
    with _until_stopped():
        run.local_ignoring_login.serve()
    if run.as_json:
        run.json(stopped=True)


@command
def workers(run: Invocation) -> None:
    """Show the running workers, waiting tasks and pauses.

    A worker does the background work of one role, and a task is one part of a job. The first table
    shows what each worker is doing. The second table counts the tasks of each role. The help of
    `longhold run` explains the roles.

    \b
    Examples:
      longhold workers
    """
    workload, pauses = run.archive.workload(), run.archive.pauses()
    try:
        alive, if_none = (
            run.archive.workers(),
            "No worker is running. Start all roles with `longhold serve`, or one role with "
            "`longhold run ROLE`.",
        )
    except RedisUnavailable as outage:
        run.message(str(outage))
        alive, if_none = [], "The running workers cannot be listed while Redis is down."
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
            f"job {worker.job_id} (step: {worker.step})" if worker.job_id else "idle",
        )
        for worker in alive
    )
    if not run.table(("ROLE", "HOST", "PID", "STARTED", "CURRENT WORK"), rows, right=("PID",)):
        run.line(if_none)
    if workload:
        run.line()
        loads = ((role, f"{load.waiting:,}", f"{load.done:,}") for role, load in workload.items())
        run.table(("ROLE", "TASKS WAITING", "TASKS DONE"), loads, right=("TASKS WAITING", "TASKS DONE"))
    for pause in pauses:
        run.line(f"{describe_pause(pause)}. The pause began at {format_time(pause.since)}.")


@command
@_activity_argument
def pause(run: Invocation, what: str) -> None:
    """Pause incoming data (ingest) or outgoing data (retrieval).

    Without an argument, the command pauses ingest. Pause both before you do maintenance on a store's disk.
    A pause lasts until you run `longhold resume`.

    \b
      ingest     Pauses puts, deposits and changes to holdings, and the migrate,
                 evict, purge and verify jobs of the background workers.
      retrieval  Pauses gets, downloads, other reads of archived files, recalls from
                 tape, the building of download packages, and the verify jobs of
                 the background workers.

    Tasks that have already started will finish, and `longhold workers` shows them. Other affected jobs
    wait. Downloads and changes to holdings are refused until the pause ends.

    You can still run the commands migrate, evict, purge, verify and rebuild yourself on the server's
    machine.

    \b
    Examples:
      longhold pause ingest
      longhold pause retrieval
    """
    current = run.archive.pause(what)
    if run.as_json:
        run.json(**as_json.plain(current))
    else:
        since = format_time(current.since)
        run.line(f"{describe_pause(current)}. The pause began at {since}.")
        run.line("Tasks that have already started will finish first. To see them, run `longhold workers`.")
        run.line(f"To end the pause, run `longhold resume {what}`.")


@command
@_activity_argument
def resume(run: Invocation, what: str) -> None:
    """End a pause, so that the waiting jobs continue.

    Name what to resume: ingest (puts, deposits and changes to holdings) or retrieval (gets and downloads).
    Without an argument, the command resumes ingest.

    The command also ends a pause that longhold started automatically, because a store went down or because
    too many packages failed. Fix the cause first: `longhold health` shows it.

    \b
    Examples:
      longhold resume ingest
      longhold resume retrieval
    """
    ended = run.archive.resume(what)
    if run.as_json:
        run.json(what=what, was_paused=ended is not None)
    else:
        run.line(f"{what.title()} {'has resumed' if ended else 'was not paused'}.")

"""`config`, `doctor` and `catalog`."""

import json

import click

from longhold.cli.base import EXIT_FAILED, PATH, Invocation, command
from longhold.cli.care import run_rebuild
from longhold.cli.progress import Bar
from longhold.cli.report import run_job
from longhold.config.load import find_home, load_configuration
from longhold.config.urls import masked
from longhold.util.names import show
from longhold.util.units import count


@command
def config(run: Invocation) -> None:
    """Show each setting in force and its source.

    Passwords are masked. Keys that have no effect are listed with the reason.
    """
    home = find_home(run.home)
    if run.login:
        run.say(f"Other commands go to {run.login.url}. These are the settings of this machine.")
    configuration = load_configuration(home, run.config)
    if run.as_json:
        settings = {one.key: {"value": one.value, "source": one.source} for one in configuration.in_force()}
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


@click.group()
def catalog() -> None:
    """Back the catalog up, restore it, upgrade it, or move it to a database server."""


@command
def upgrade(run: Invocation) -> None:
    """Bring the catalog's tables up to this longhold.

    Stop the workers and back the database up first. A SQLite catalog upgrades itself.
    """
    before, after = run.local.upgrade_catalog()
    if run.as_json:
        run.json(before=before, after=after)
    elif before == after:
        run.line(f"The catalog has schema {after} already.")
    else:
        run.line(
            f"Upgraded the catalog from schema {before} to {after}." if before else "Made a new catalog."
        )


@command
@click.argument("url", envvar="LONGHOLD_COPY_URL")
def copy(run: Invocation, url: str) -> None:
    """Copy the whole catalog into an empty database.

    Holdings, jobs, tickets and all else are copied and read back, or nothing is. Stop the workers first.
    To keep a password out of the process list, give the URL in $LONGHOLD_COPY_URL.

    \b
      longhold catalog copy postgresql://longhold@db/longhold
    """
    with Bar(run) as bar:
        rows = run.local.copy_catalog(url, progress=lambda rows: bar.show(count(rows, "row"), 0))
    if run.as_json:
        run.json(rows=rows, url=masked(url))
    else:
        run.line(f"Done: copied {count(rows, 'row')} and read them back. The old catalog is as it was.")
        run.line(f"Now set catalog.url to {show(masked(url))} wherever longhold runs.")


@command
def backup(run: Invocation) -> int:
    """Save the whole catalog as a file in backup.path.

    Work goes on meanwhile. It has what the stores do not, such as accounts and jobs. `serve` makes one a day.
    """
    return run_job(run, lambda progress: run.local.backup_catalog(progress=progress))


@command
@click.argument("file", type=PATH, required=False)
@click.option("--force", is_flag=True, help="As for `rebuild`.")
def restore(run: Invocation, file: str | None, force: bool) -> int:
    """Fill an empty catalog from a backup, and bring it up to date from the stores.

    With no FILE, the newest in backup.path.
    """
    with Bar(run) as bar:
        used = show(
            str(run.local.restore_catalog(file, progress=lambda rows: bar.show(count(rows, "row"), 0)))
        )
    run.say(f"Restored {used}. What has happened since comes from the stores, by a rebuild.")
    return run_rebuild(run, force, backup=used)


catalog.add_command(backup)
catalog.add_command(restore)
catalog.add_command(upgrade)
catalog.add_command(copy)

"""The commands `rebuild` and `catalog`."""

import click

from longhold.cli.base import EXIT_PARTIAL, PATH, Invocation, command
from longhold.cli.job_output import run_job
from longhold.cli.output import ProgressBar, format_finding
from longhold.config.urls import masked
from longhold.model import as_json
from longhold.util.names import show
from longhold.util.units import count

_ONLY_IN_THE_CATALOG = "accounts, tokens, jobs, the audit log, quotas, pins, file types or schemas"


@command
@click.option("--force", is_flag=True, help="Go on even if the catalog knows more than the stores still do.")
def rebuild(run: Invocation, force: bool) -> int:
    """Make the catalog anew from the stores alone.

    Use it when the catalog is lost, damaged, or restored from a backup. Holdings, labels, tags, versions,
    events, deletions and the search index come back. Accounts, jobs and the like are only in the catalog:
    see `longhold catalog restore`.
    """
    return _run_rebuild(run, force)


def _run_rebuild(run: Invocation, force: bool, **extra_json: str) -> int:
    with ProgressBar(run) as bar:
        result = run.local.rebuild(
            force=force,
            progress=lambda so_far: bar.show(count(so_far.entries, "entry", "entries"), so_far.size),
        )
    is_partial = any(finding.severity != "note" for finding in result.findings)
    if run.as_json:
        run.json(**{**as_json.plain(result), **extra_json, "findings": map(as_json.finding, result.findings)})
    else:
        if result.replaced_catalog:
            run.message(
                f"The old catalog, damaged or another archive's, is kept as {show(result.replaced_catalog)}."
            )
        for finding in result.findings:
            run.message(format_finding(finding))
        state = "are as the catalog last knew them" if result.had_catalog else "did not come back"
        run.message(f"The stores do not hold {_ONLY_IN_THE_CATALOG}, so those {state}.")
        run.line(
            f"{'Done in part' if is_partial else 'Done'}: rebuilt {count(result.holdings, 'holding')} with "
            f"{count(result.entries, 'entry', 'entries')} from {count(result.records, 'record')} and "
            f"{count(result.packs, 'pack')}."
        )
    return EXIT_PARTIAL if is_partial else 0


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
    with ProgressBar(run) as bar:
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
    with ProgressBar(run) as bar:
        backup_file = show(
            str(run.local.restore_catalog(file, progress=lambda rows: bar.show(count(rows, "row"), 0)))
        )
    run.message(f"Restored {backup_file}. What has happened since comes from the stores, by a rebuild.")
    return _run_rebuild(run, force, backup=backup_file)


catalog.add_command(backup)
catalog.add_command(restore)
catalog.add_command(upgrade)
catalog.add_command(copy)

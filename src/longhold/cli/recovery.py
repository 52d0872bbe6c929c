"""The commands `rebuild` and `catalog`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from longhold.cli.base import PATH, Invocation, command
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import run_job
from longhold.cli.output import ProgressBar
from longhold.cli.stores import endpoint_option, signer_option
from longhold.config.urls import masked
from longhold.errors import UsageError
from longhold.model import Finding, as_json
from longhold.util.names import show
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.recovery.replay import Rebuilt

_ONLY_IN_THE_CATALOG = "Accounts, tokens, jobs, the audit log, quotas, pins, file types and schemas"

_force_option = click.option(
    "--force",
    is_flag=True,
    help=(
        "Continue even if the catalog or its backup lists data that the stores no longer have. "
        "With this option, longhold also treats a store that it cannot read as empty, "
        "but deletes nothing in it. By default, "
        "the rebuild stops if it would lose information."
    ),
)


@command
@click.option(
    "--from",
    "location",
    type=PATH,
    metavar="LOCATION",
    help="Set up an empty home folder from the store at LOCATION, which has one of the forms that `longhold "
    "store add` takes. By default, the stores in the settings are used.",
)
@click.option(
    "--key-file", type=PATH, metavar="FILE", help="With --from: read an encrypted store with the key in FILE."
)
@signer_option
@click.option("--name", metavar="NAME", help="With --from: call the store NAME. The default is 'recovered'.")
@endpoint_option
@_force_option
def rebuild(
    run: Invocation,
    location: str | None,
    key_file: str | None,
    signers: tuple[str, ...],
    name: str | None,
    endpoint: str | None,
    force: bool,
) -> int:
    """Rebuild the catalog database from the stores.

    The catalog is the database that lists the archive's holdings and files. Use this command when the
    catalog is lost, damaged, or older than the stores. It reads the change records (small files that each
    describe one change to the archive) and the index of each pack (a tar file in a store). It does not read
    the content of your files.

    The rebuild brings back the holdings with their labels, tags, versions, events and deletions, and the
    search index. Accounts, tokens, jobs, the audit log, quotas, pins, file types and schemas exist only in
    the catalog. If the catalog is lost and you have a backup of it, use `longhold catalog restore`, which
    brings those back too.

    On a new machine, name any one of the archive's stores with --from. The command writes the settings for
    it, and you can then list and restore your files.

    \b
    Examples:
      longhold rebuild
      longhold rebuild --from rclone:b2:my-bucket --key-file ~/longhold.key
    """
    if location is None:
        if key_file or signers or name or endpoint:
            raise UsageError("--key-file, --signer, --name and --endpoint apply only together with --from")
        return _run_rebuild(run, run.local.rebuild, force)
    rebuild_from = partial(
        run.local.rebuild_from,
        location,
        name=name or "recovered",
        key_file=key_file,
        signers=signers,
        endpoint=endpoint,
    )
    exit_code = _run_rebuild(run, rebuild_from, force)
    run.message(
        f"The archive now has only the store '{name or 'recovered'}'. Add its other stores again, or add a "
        "new one (`longhold store add`)."
    )
    return exit_code


def _run_rebuild(run: Invocation, start: Callable[..., "Rebuilt"], force: bool, **extra_json: str) -> int:
    with ProgressBar(run) as bar:
        result = start(
            force=force,
            progress=lambda so_far: bar.show(count(so_far.entries, "entry", "entries"), so_far.size),
        )
    if not (result.records or result.had_catalog):
        why = (
            "the store has no change records, so nothing was recovered. It may never have been filled. Try "
            "another store"
        )
        result.findings.append(Finding("skipped", "no-records", None, why))
    is_partial = any(finding.severity != "note" for finding in result.findings)
    if run.as_json:
        run.json(**{**as_json.plain(result), **extra_json, "findings": map(as_json.finding, result.findings)})
    else:
        if result.replaced_catalog:
            run.message(
                "The old catalog was damaged or belonged to another archive. It has been kept as "
                f"{show(result.replaced_catalog)}."
            )
        print_all(run.message, result.findings)
        if "backup" in extra_json:
            run.message(f"{_ONLY_IN_THE_CATALOG} are as they were at the time of the backup.")
        elif result.had_catalog:
            run.message(f"{_ONLY_IN_THE_CATALOG} were not changed.")
        else:
            run.message(
                f"{_ONLY_IN_THE_CATALOG} could not be recovered, because the stores do not contain them. "
                "If you have a backup of the catalog, remove this new catalog and run "
                "`longhold catalog restore`."
            )
        run.line(
            f"{'Done in part' if is_partial else 'Done'}: rebuilt {count(result.holdings, 'holding')} in "
            f"the catalog, from {count(result.records, 'change record')} and {count(result.packs, 'pack')} "
            f"with {count(result.entries, 'entry', 'entries')} (files, folders and links)."
        )
    return EXIT_PARTIAL if is_partial else 0


@click.group()
def catalog() -> None:
    """Back up, restore, upgrade or move the catalog database.

    The catalog is the database that lists the archive's holdings and files. It also contains the accounts,
    the jobs and the audit log, which are not saved in the stores.

    \b
    Examples:
      longhold catalog backup
      longhold catalog restore
    """


@command
def upgrade(run: Invocation) -> None:
    """Upgrade the catalog database for this version of longhold.

    Run this command after you install a new version of longhold, if the catalog is on a database server.
    First stop all longhold servers and workers, and back up the database. A SQLite catalog is upgraded
    automatically.

    \b
    Examples:
      longhold catalog upgrade
    """
    before, after = run.local.upgrade_catalog()
    if run.as_json:
        run.json(before=before, after=after)
    elif before == after:
        run.line(f"The catalog is already up to date (schema {after}).")
    else:
        run.line(
            f"Upgraded the catalog from schema {before} to {after}."
            if before
            else "Created a new, empty catalog."
        )


@command
@click.argument("url", envvar="LONGHOLD_COPY_URL")
def copy(run: Invocation, url: str) -> None:
    """Copy the whole catalog into an empty database.

    Use this command to move the catalog to a database server. URL is the address of the new database. First
    stop all longhold servers and workers.

    The command copies everything in the catalog, including holdings, accounts and jobs, and reads the copy
    back to check it. If any step fails, nothing is copied. The old catalog is not changed. Afterwards, set
    catalog.url to the new database.

    To keep a password out of the process list, leave out URL and set the environment variable
    LONGHOLD_COPY_URL instead.

    \b
    Examples:
      longhold catalog copy postgresql://longhold@db/longhold
    """
    with ProgressBar(run) as bar:
        rows = run.local.copy_catalog(url, progress=lambda rows: bar.show(count(rows, "row"), 0))
    if run.as_json:
        run.json(rows=rows, url=masked(url))
    else:
        run.line(f"Done: copied {count(rows, 'row')} and checked the copy. The old catalog was not changed.")
        run.line(
            f"To use the new catalog, set catalog.url to {show(masked(url))} on every machine where "
            "longhold runs."
        )


@command
def backup(run: Invocation) -> int:
    """Save a backup of the catalog database.

    The command saves the whole catalog as one file in the folder that the setting backup.path names. The
    archive can be used while the backup is made. The backup includes what the stores do not contain, such
    as accounts and jobs. It does not include your archived files.

    By default, a running server (`longhold serve`) makes a backup every day (backup.every_hours), and only
    the newest 7 backups are kept (backup.keep).

    \b
    Examples:
      longhold catalog backup
    """
    return run_job(run, lambda progress: run.local.backup_catalog(progress=progress))


@command
@click.argument("file", type=PATH, required=False)
@_force_option
def restore(run: Invocation, file: str | None, force: bool) -> int:
    """Restore the catalog database from a backup.

    FILE is a backup that `longhold catalog backup` has made. Without FILE, the command uses the newest
    backup in the folder that the setting backup.path names. The current catalog must be missing, empty or
    damaged.

    The command then rebuilds the catalog from the stores, as `longhold rebuild` does. That adds the changes
    to holdings that were made after the backup.

    \b
    Examples:
      longhold catalog restore
      longhold catalog restore catalog-20300101T020000Z-000000000042.db
    """
    with ProgressBar(run) as bar:
        backup_file = show(
            str(run.local.restore_catalog(file, progress=lambda rows: bar.show(count(rows, "row"), 0)))
        )
    run.message(
        f"Restored {backup_file}. A rebuild from the stores now adds the changes that were made after this "
        "backup."
    )
    return _run_rebuild(run, run.local.rebuild, force, backup=backup_file)


catalog.add_command(backup)
catalog.add_command(restore)
catalog.add_command(upgrade)
catalog.add_command(copy)

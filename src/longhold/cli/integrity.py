"""The commands `verify`, `report` and `events`."""

import sys

import click

from longhold.cli.base import LABEL, Invocation, command, quiet_option, tag_option
from longhold.cli.exit_codes import EXIT_FAILED
from longhold.cli.findings import print_all
from longhold.cli.job_output import run_job
from longhold.cli.output import STORE_PURPOSES, format_size, format_time
from longhold.cli.sync_warnings import warns_if_stale
from longhold.model import as_json
from longhold.model.reports import Report, StoreReport
from longhold.util.units import count, size_of

_MAX_ROWS = 10


@command
@click.argument("label", type=LABEL, required=False)
@click.option(
    "--repair",
    is_flag=True,
    help="Repair damaged or missing copies from the good copies. By default, damage is only reported.",
)
@click.option(
    "--recall",
    is_flag=True,
    help=(
        "Recall the copies that are on tape, and read them. By default, only their size and the tape "
        "server's checksum are compared."
    ),
)
@click.option(
    "--due",
    "only_due",
    is_flag=True,
    help=(
        "Check only the copies whose regular check is due (every 90 days, unless audit.days or "
        "audit.store_days sets another interval). By default, all copies are checked."
    ),
)
@click.option(
    "--max-bytes",
    type=size_of,
    metavar="SIZE",
    help="Stop after reading about this much data, such as 500GB. By default, there is no limit.",
)
@click.option(
    "--max-minutes",
    type=float,
    metavar="N",
    help="Stop after about this many minutes. By default, there is no limit.",
)
@click.option(
    "--read-only",
    is_flag=True,
    help=(
        "Write nothing to the stores or the catalog database. This cannot be combined with --repair or "
        "--recall. By default, the results of the check are saved."
    ),
)
@quiet_option
def verify(
    run: Invocation,
    label: str | None,
    repair: bool,
    recall: bool,
    only_due: bool,
    max_bytes: int | None,
    max_minutes: float | None,
    read_only: bool,
) -> int:
    """Check the stored copies for damage, and repair them.

    The command reads the copies of the holding LABEL from every store, and compares each file with its
    checksum. Without LABEL, it checks the whole archive. It repairs damage only if you add --repair.

    Each problem is printed with the holding, the files and the store that it affects. A file is reported as
    lost only if no store has a good copy of it. The output also uses two special words: a pack is a tar
    file in a store that contains some of a holding's files, and a change record is a small file in a store
    that describes one change to the archive.

    With --max-bytes or --max-minutes, the command starts with the copies that have not been checked for the
    longest time, so the next such run continues where this one stopped. A running server (`longhold serve`)
    checks and repairs the copies automatically.

    The exit code is 1 if damage remains, if a copy has not been made yet, or if a store could not be
    checked.

    \b
    Examples:
      longhold verify photos
      longhold verify --repair --max-minutes 60
    """
    seconds = None if max_minutes is None else 60 * max_minutes
    if read_only:
        run.switch_to_read_only()
    return run_job(
        run,
        lambda progress: run.archive.verify(
            label,
            repair=repair,
            recall=recall,
            only_due=only_due,
            max_bytes=max_bytes,
            max_seconds=seconds,
            progress=progress,
        ),
    )


@command
@click.argument("label", type=LABEL)
@click.option(
    "--premis",
    is_flag=True,
    help=(
        "Print a PREMIS 3 XML document with the holding's files, events and agents. By default, the events "
        "are printed as a table."
    ),
)
@warns_if_stale
def events(run: Invocation, label: str, premis: bool) -> None:
    """List what has happened to a holding, from its ingest on.

    The command lists the preservation events of the holding LABEL, oldest first. The events have their
    PREMIS names: "ingestion" is the storing of a version, "fixity check" is a comparison of checksums,
    "recovery" is a repair, and "deaccession" is a deletion. An undone deletion is recorded as a new
    "accession", and a retention date or legal hold as a "policy assignment". A deposited package also has
    an event for each of its checks. A pack is a tar file in a store that contains some of the holding's
    files.

    With --premis, the document also lists the files of all versions, each with its checksums, size and
    format. If the document cannot be finished, it has no last end tag, and the exit code is 1.

    \b
    Examples:
      longhold events photos
      longhold events photos --premis
    """
    if run.as_json:
        run.json(events=map(as_json.plain, run.archive.events(label)))
    elif premis:
        sys.stdout.buffer.writelines(run.archive.premis(label))
        sys.stdout.buffer.flush()
    else:
        rows = (
            (format_time(one.time), one.type, one.outcome, one.detail) for one in run.archive.events(label)
        )
        run.table(("TIME", "EVENT", "OUTCOME", "DETAIL"), rows)


@command
@click.argument("label", type=LABEL, required=False)
@tag_option("Report only on the holdings that have this tag. You can repeat this option.")
@warns_if_stale
def report(run: Invocation, label: str | None, tags: dict[str, str]) -> int:
    """Show how well the archive's data is protected.

    The report shows whether each store has the copies that it must have (policy.copies), when the copies
    were last checked, what damage was found and repaired, which files are lost, what was not scanned for
    viruses, and the most common file formats. Copies are counted in packs. A pack is a tar file in a store
    that contains some of a holding's files. With LABEL or --tag, the report covers only those holdings.

    The report uses the results of earlier checks. To check the copies now, run `longhold verify`. The exit
    code is 1 if any files are lost.

    \b
    Examples:
      longhold report
      longhold report --tag accession:2026-014 --json
    """
    result = run.archive.report(label, tags=tags)
    if run.as_json:
        run.json(**as_json.report(result))
    else:
        subject = [f"'{label}'"] * (label is not None) + [f"the tag {name}:{tags[name]}" for name in tags]
        _print_report(run, result, " and ".join(subject))
    return EXIT_FAILED if result.lost_files else 0


def _print_report(run: Invocation, result: Report, subject: str) -> None:
    run.line(f"Preservation report for {subject or run.archive.place}, {format_time(result.time)}\n")
    run.line(
        f"{'The report covers' if subject else 'The archive has'} {count(result.holdings, 'holding')}, "
        f"stored in {count(result.packs, 'pack')} ({format_size(result.size)}). A pack is a tar file in a "
        "store."
    )
    for concern in result.concerns or [
        "No files are lost. All required copies exist, have no known damage, and were checked on time."
    ]:
        run.line(concern)
    run.line("\nNumber of packs in each store:")
    headings = (
        "STORE",
        "PURPOSE",
        "GOOD",
        "NOT COPIED",
        "DAMAGED",
        "NEVER CHECKED",
        "CHECK OVERDUE",
        "OLDEST CHECK",
    )
    run.table(headings, map(_store_row, result.stores), right=headings[2:7])
    for store in (store for store in result.stores if store.size):
        share = f"{100 * store.protected_size // store.size}%"
        run.line(
            f"In the store '{store.store}', parity data protects {share} of the good copies "
            f"({format_size(store.protected_size)} of {format_size(store.size)})."
        )
    if result.damage_found or result.repairs:
        found, repairs = (
            count(result.damage_found, "check has", "checks have"),
            count(result.repairs, "repair"),
        )
        run.line(f"\nSo far, {found} found damage, and longhold has made {repairs}.")
    else:
        run.line("\nNo check has ever found damage in the stored copies.")
    for incident in result.incidents[:_MAX_ROWS]:
        event = incident.event
        run.line(f"  {format_time(event.time)}  {incident.label or '(deleted)'}: {event.detail[:200]}")
    print_all(run.line, result.lost)
    unscanned = result.unscanned
    if unscanned.aips:
        packages = f"{count(unscanned.aips, 'package')} ({count(unscanned.files_in_aips, 'file')})"
        run.line(f"{packages} {'was' if unscanned.aips == 1 else 'were'} not fully scanned for viruses.")
    if unscanned.files_put:
        files = count(unscanned.files_put, "file was", "files were")
        run.line(f"{files} put, and not fully scanned for viruses since (`longhold scan`).")
    if result.last_backup:
        run.line(f"The catalog database was last backed up at {format_time(result.last_backup)}.\n")
    else:
        run.line(
            "No backup of the catalog database is recorded. To make one, run `longhold catalog backup`.\n"
        )
    rows = (
        (
            total.format or "(none)",
            total.name or "",
            "put" if total.door == "nearline" else "deposit",
            f"{total.files:,}",
            format_size(total.size),
        )
        for total in result.formats[:_MAX_ROWS]
    )
    run.table(("FORMAT", "NAME", "STORED BY", "FILES", "SIZE"), rows, right=("FILES", "SIZE"))
    if result.formats[_MAX_ROWS:]:
        run.line("There are more formats. Add the option --json to list them.")


def _store_row(store: StoreReport) -> tuple[str, ...]:
    numbers = (
        store.packs,
        max(store.short - store.damaged, 0),
        store.damaged,
        store.never_checked,
        store.overdue,
    )
    return (
        store.store,
        STORE_PURPOSES[store.use],
        *map("{:,}".format, numbers),
        format_time(store.oldest_check) if store.oldest_check else "-",
    )

"""The commands `verify`, `report` and `events`."""

import sys

import click

from longhold.cli.base import EXIT_FAILED, LABEL, Invocation, command
from longhold.cli.job_output import run_job
from longhold.cli.output import format_finding, format_size, format_time
from longhold.cli.sync_warnings import warns_if_stale
from longhold.model import as_json
from longhold.model.reports import Report, StoreReport
from longhold.util.units import count, size_of

_MAX_ROWS = 10


@command
@click.argument("label", type=LABEL, required=False)
@click.option("--repair", is_flag=True, help="Mend what can be mended from other copies.")
@click.option(
    "--recall", is_flag=True, help="Recall and read what is on tape, and not only ask for its checksum."
)
@click.option("--due", "only_due", is_flag=True, help="Only what the audit's intervals ask for.")
@click.option("--max-bytes", type=size_of, metavar="SIZE", help="Stop after so much, such as 500GB.")
@click.option("--max-minutes", type=float, metavar="N", help="Stop after so long.")
@click.option("--read-only", is_flag=True, help="Change neither the stores nor the catalog.")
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
    """Read the stores back, name any damage, and repair it.

    Checks one holding, or with no LABEL the whole archive. Exits with 1 if damage is left. With a budget
    it takes what has gone longest without a check, so the next run goes on where this one stopped.
    `serve` checks and repairs by itself.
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
@click.option("--premis", is_flag=True, help="Print them as a PREMIS 3 document.")
@warns_if_stale
def events(run: Invocation, label: str, premis: bool) -> None:
    """List a holding's checks, repairs and deletions.

    `longhold asset` shows the events of an ingest.
    """
    history = run.archive.events(label)
    if run.as_json:
        run.json(events=map(as_json.plain, history))
    elif premis:
        from longhold.deposit.premis import premis_xml  # It is slow to import.

        sys.stdout.buffer.write(premis_xml(label, run.archive.holding(label).uid, history))
    elif not run.table(
        ("TIME", "EVENT", "OUTCOME", "DETAIL"),
        ((format_time(event.time), event.type, event.outcome, event.detail) for event in history),
    ):
        run.message(f"Nothing has happened to '{label}' since it was stored.")


@command
@warns_if_stale
def report(run: Invocation) -> int:
    """Say how well the archive is kept.

    Copies against the policy, the age of the checks, damage and repairs, what was not scanned, and formats.
    Exits with 1 if files are lost.
    """
    result = run.archive.report()
    if run.as_json:
        run.json(**as_json.report(result))
    else:
        _print_report(run, result)
    return EXIT_FAILED if result.lost_files else 0


def _print_report(run: Invocation, result: Report) -> None:
    run.line(
        f"{count(result.holdings, 'holding')} in {count(result.packs, 'pack')} ({format_size(result.size)})."
    )
    for concern in result.concerns or ["Each copy is there, undamaged, and was checked in time."]:
        run.line(concern)
    run.line()
    headings = ("STORE", "USE", "GOOD", "LACKS", "DAMAGED", "UNCHECKED", "OVERDUE", "OLDEST CHECK")
    run.table(headings, map(_store_row, result.stores), right=headings[2:7])
    run.line(
        f"\nSo far: {count(result.damage_found, 'failed check')}, and {count(result.repairs, 'repair')}."
    )
    for incident in result.incidents[:_MAX_ROWS]:
        event = incident.event
        run.line(f"  {format_time(event.time)}  {incident.label or '(deleted)'}: {event.detail[:200]}")
    for finding in result.lost:
        run.line(format_finding(finding))
    unscanned = result.unscanned
    aips = f"{count(unscanned.aips, 'AIP')} with {count(unscanned.files_in_aips, 'file')}"
    run.line(
        f"Not scanned for viruses, or not in full: {aips}, and {count(unscanned.files_put, 'file')} put."
    )
    run.line(
        f"The catalog's last backup: {format_time(result.last_backup) if result.last_backup else 'none'}.\n"
    )
    rows = (
        (
            total.format or "(none)",
            "put" if total.door == "nearline" else "deposit",
            f"{total.files:,}",
            format_size(total.size),
        )
        for total in result.formats[:_MAX_ROWS]
    )
    run.table(("FORMAT", "CAME BY", "FILES", "SIZE"), rows, right=("FILES", "SIZE"))
    if result.formats[_MAX_ROWS:]:
        run.line("... and more, which --json lists.")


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
        store.use,
        *map("{:,}".format, numbers),
        format_time(store.oldest_check) if store.oldest_check else "-",
    )

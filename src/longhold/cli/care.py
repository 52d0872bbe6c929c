"""`verify`, `events`, `report` and `rebuild`."""

import sys

import click

from longhold.cli.base import EXIT_FAILED, EXIT_PARTIAL, LABEL, Invocation, command
from longhold.cli.output import finding_line, size, when
from longhold.cli.progress import Bar
from longhold.cli.report import run_job
from longhold.cli.staleness import warns_if_stale
from longhold.model import as_json
from longhold.model.reports import Report, StoreReport
from longhold.util.names import show
from longhold.util.units import count, size_of

_SHOWN = 10
_ONLY_IN_THE_CATALOG = "accounts, tokens, jobs, the audit log, quotas, pins, file types or schemas"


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
    found = run.archive.events(label)
    if run.as_json:
        run.json(events=map(as_json.plain, found))
    elif premis:
        from longhold.deposit.premis import premis_xml  # Slow to load.

        sys.stdout.buffer.write(premis_xml(label, run.archive.holding(label).uid, found))
    elif not run.table(
        ("TIME", "EVENT", "OUTCOME", "DETAIL"),
        ((when(one.time), one.type, one.outcome, one.detail) for one in found),
    ):
        run.say(f"Nothing has happened to '{label}' since it was stored.")


@command
@warns_if_stale
def report(run: Invocation) -> int:
    """Say how well the archive is kept.

    Copies against the policy, the age of the checks, damage and repairs, what was not scanned, and formats.
    Exits with 1 if files are lost.
    """
    found = run.archive.report()
    if run.as_json:
        run.json(**as_json.report(found))
    else:
        _print_report(run, found)
    return EXIT_FAILED if found.lost_files else 0


def _print_report(run: Invocation, found: Report) -> None:
    run.line(f"{count(found.holdings, 'holding')} in {count(found.packs, 'pack')} ({size(found.size)}).")
    for concern in found.concerns or ["Each copy is there, undamaged, and was checked in time."]:
        run.line(concern)
    run.line()
    heads = ("STORE", "USE", "GOOD", "LACKS", "DAMAGED", "UNCHECKED", "OVERDUE", "OLDEST CHECK")
    run.table(heads, map(_row_of, found.stores), right=heads[2:7])
    run.line(f"\nSo far: {count(found.damage_found, 'failed check')}, and {count(found.repairs, 'repair')}.")
    for one in found.incidents[:_SHOWN]:
        run.line(f"  {when(one.event.time)}  {one.label or '(deleted)'}: {one.event.detail[:200]}")
    for finding in found.lost:
        run.line(finding_line(finding))
    unscanned = found.unscanned
    aips = f"{count(unscanned.aips, 'AIP')} with {count(unscanned.files_in_aips, 'file')}"
    run.line(
        f"Not scanned for viruses, or not in full: {aips}, and {count(unscanned.files_put, 'file')} put."
    )
    run.line(f"The catalog's last backup: {when(found.last_backup) if found.last_backup else 'none'}.\n")
    rows = (
        (
            one.format or "(none)",
            "put" if one.door == "nearline" else "deposit",
            f"{one.files:,}",
            size(one.size),
        )
        for one in found.formats[:_SHOWN]
    )
    run.table(("FORMAT", "CAME BY", "FILES", "SIZE"), rows, right=("FILES", "SIZE"))
    if found.formats[_SHOWN:]:
        run.line("... and more, which --json lists.")


def _row_of(one: StoreReport) -> tuple[str, ...]:
    numbers = (one.packs, max(one.short - one.damaged, 0), one.damaged, one.never_checked, one.overdue)
    return (
        one.store,
        one.use,
        *map("{:,}".format, numbers),
        when(one.oldest_check) if one.oldest_check else "-",
    )


@command
@click.option("--force", is_flag=True, help="Go on even if the catalog knows more than the stores still do.")
def rebuild(run: Invocation, force: bool) -> int:
    """Make the catalog anew from the stores alone.

    Use it when the catalog is lost, damaged, or restored from a backup. Holdings, labels, tags, versions,
    events, deletions and the search index come back. Accounts, jobs and the like are only in the catalog:
    see `longhold catalog restore`.
    """
    return run_rebuild(run, force)


def run_rebuild(run: Invocation, force: bool, **more: str) -> int:
    with Bar(run) as bar:
        result = run.local.rebuild(
            force=force,
            progress=lambda so_far: bar.show(count(so_far.entries, "entry", "entries"), so_far.size),
        )
    is_partial = any(finding.severity != "note" for finding in result.findings)
    if run.as_json:
        run.json(**{**as_json.plain(result), **more, "findings": map(as_json.finding, result.findings)})
    else:
        if result.replaced_catalog:
            run.say(
                f"The old catalog, damaged or another archive's, is kept as {show(result.replaced_catalog)}."
            )
        for finding in result.findings:
            run.say(finding_line(finding))
        state = "are as the catalog last knew them" if result.had_catalog else "did not come back"
        run.say(f"The stores do not hold {_ONLY_IN_THE_CATALOG}, so those {state}.")
        run.line(
            f"{'Done in part' if is_partial else 'Done'}: rebuilt {count(result.holdings, 'holding')} with "
            f"{count(result.entries, 'entry', 'entries')} from {count(result.records, 'record')} and "
            f"{count(result.packs, 'pack')}."
        )
    return EXIT_PARTIAL if is_partial else 0

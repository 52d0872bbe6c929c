"""The command `import-nlds`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
import msgspec

from longhold.cli.base import Invocation, command
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.job_output import exit_code, job_json, print_result, run_job, run_with_progress
from longhold.cli.output import format_finding, format_size
from longhold.model import Finding, as_json
from longhold.util.names import show
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.nlds.reconcile import Reconciler


@command
@click.argument("server_config", type=click.Path())
@click.option(
    "--dry-run", is_flag=True, help="Show what an import would do, and list every oddity. Change nothing."
)
@click.option(
    "--report",
    is_flag=True,
    help="Show what is imported and converted, and list every oddity. Change nothing.",
)
@click.option(
    "--convert",
    is_flag=True,
    help="After the import, copy the content of all imported files into the archive's own stores.",
)
def import_nlds(run: Invocation, server_config: str, dry_run: bool, report: bool, convert: bool) -> int:
    """Import the holdings of an NLDS site.

    SERVER_CONFIG is NLDS's settings file. The command reads NLDS's catalog, and adds each holding with its
    transactions and files. It moves no content: longhold reads the files from NLDS's buckets and tars until
    they are converted. It never changes or deletes anything in NLDS.

    Run the command again to pick up what NLDS has gained since. The exit code is 3 if anything was left out.

    \b
    Examples:
      longhold import-nlds /etc/nlds/server_config --dry-run
      longhold import-nlds /etc/nlds/server_config
    """
    if dry_run + report + convert > 1:
        raise click.UsageError("Give only one of --dry-run, --report and --convert.")
    archive = run.local
    if dry_run or report:
        with archive.reconcile_nlds(server_config) as reconciler:
            return _reconcile(run, reconciler)
    if not convert:
        return run_job(run, lambda progress: archive.import_nlds(server_config, progress=progress))
    jobs = [run_with_progress(run, lambda progress: archive.import_nlds(server_config, progress=progress))]
    if jobs[0].state in ("done", "partial"):
        jobs.append(run_with_progress(run, lambda progress: archive.convert_nlds(progress=progress)))
    if run.as_json:
        run.json(jobs=(job_json(run, job) for job in jobs))
    else:
        for job in jobs:
            print_result(run, job)
    return exit_code(jobs[-1]) or exit_code(jobs[0])


def _reconcile(run: Invocation, reconciler: "Reconciler") -> int:
    severities = set()

    def oddities() -> Iterator[Finding]:
        for finding in reconciler.oddities():
            severities.add(finding.severity)
            yield finding

    if run.as_json:
        run.json(
            findings=map(as_json.finding, oddities()),
            totals=lambda: msgspec.to_builtins(reconciler.totals),
            no_longer_needed=({"address": one} for one in reconciler.no_longer_needed()),
        )
    else:
        for finding in oddities():
            run.line(f"[{finding.code}] {format_finding(finding)}")
        _print_totals(run, reconciler)
    return EXIT_PARTIAL if severities - {"note"} else 0


def _print_totals(run: Invocation, reconciler: "Reconciler") -> None:
    totals = reconciler.totals
    amounts = {
        "In NLDS": totals.in_nlds,
        "Left out": totals.left_out,
        "Still to import": totals.to_import,
        "Imported": totals.imported,
        "Of those, converted or purged": totals.converted,
    }
    rows = (
        (name, *(f"{n:,}" for n in (one.holdings, one.files, one.links, one.size)))
        for name, one in amounts.items()
    )
    headings = ("WHAT", "HOLDINGS", "FILES", "LINKS", "BYTES")
    run.table(headings, rows, right=headings[1:])
    if (left := totals.unconverted).files:
        run.line(
            f"longhold still reads {count(left.files, 'file')} ({format_size(left.size)}) from NLDS. "
            f"The number of those without a checksum, because they were never read, is {left.unread:,}."
        )
    unneeded = 0
    for address in reconciler.no_longer_needed():
        run.line(f"No longer needed: {show(address)}")
        unneeded += 1
    if totals.imported.holdings and not unneeded:
        run.line("longhold still needs all of NLDS's buckets and tars.")

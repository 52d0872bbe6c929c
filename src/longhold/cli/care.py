"""`verify` and `rebuild`."""

import click

from longhold import as_json
from longhold.cli.base import EXIT_PARTIAL, Invocation, command
from longhold.cli.output import finding_line
from longhold.cli.progress import Bar
from longhold.cli.report import run_job
from longhold.names import count, show


@command
@click.argument("label", required=False)
def verify(run: Invocation, label: str | None) -> int:
    """Read the stores back and name any damage.

    Checks one holding, or with no LABEL the whole archive. Exits with 1 if it finds damage. The next put
    stores a damaged file again, if it is still on disk.
    """
    return run_job(run, lambda progress: run.archive.verify(label, progress=progress))


@command
@click.option("--force", is_flag=True, help="Go on even if the catalog knows more than the stores still do.")
def rebuild(run: Invocation, force: bool) -> int:
    """Make the catalog anew from the stores alone.

    Use it when the catalog is lost, damaged, or restored from a backup. Holdings, labels, tags and
    versions come back. The stores do not hold the history of jobs.
    """
    with Bar(run) as bar:
        result = run.archive.rebuild(
            force=force,
            progress=lambda so_far: bar.show(count(so_far.entries, "entry", "entries"), so_far.size),
        )
    is_partial = any(finding.severity != "note" for finding in result.findings)
    if run.as_json:
        run.json(**{**as_json.plain(result), "findings": map(as_json.finding, result.findings)})
    else:
        if result.replaced_catalog:
            run.say(
                f"The old catalog, damaged or another archive's, is kept as {show(result.replaced_catalog)}."
            )
        for finding in result.findings:
            run.say(finding_line(finding))
        run.line(
            f"{'Done in part' if is_partial else 'Done'}: rebuilt {count(result.holdings, 'holding')} with "
            f"{count(result.entries, 'entry', 'entries')} from {count(result.records, 'record')} and "
            f"{count(result.packs, 'pack')}."
        )
    return EXIT_PARTIAL if is_partial else 0

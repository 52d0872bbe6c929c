"""The commands `migrate`, `evict`, `stage` and `pin`."""

import click

from longhold.cli.base import LABEL, Invocation, command, queue_options, version_option
from longhold.cli.job_output import report_queued, run_job
from longhold.cli.output import format_copies
from longhold.model import as_json


@command
def migrate(run: Invocation) -> int:
    """Make the copies that the policy asks for.

    A put writes to the first store. This brings its packs and records to the stores of policy.copies,
    and checks each new copy. `serve` does so by itself, and lets bundles for tape fill first.
    """
    return run_job(run, lambda progress: run.archive.migrate(progress=progress))


@command
@click.argument("label", type=LABEL, required=False)
@click.option("--all", "everything", is_flag=True, help="Evict all that may go, whatever the watermarks say.")
def evict(run: Invocation, label: str | None, everything: bool) -> int:
    """Free room in the cache, and empty the stores of policy.drain.

    What was not used for longest goes first, and only if every permanent store has a good copy.
    With a LABEL, that holding goes.
    """
    return run_job(run, lambda progress: run.archive.evict(label, everything=everything, progress=progress))


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH-OR-GLOB...]")
@version_option
@queue_options
def stage(
    run: Invocation, label: str, paths: tuple[str, ...], version: int | None, queue: bool, follow: bool
) -> int:
    """Recall from tape now, so that a later get need not wait."""
    if queue or follow:
        return report_queued(run, run.archive.stage(label, paths, version=version, queue=True), follow)
    return run_job(run, lambda progress: run.archive.stage(label, paths, version=version, progress=progress))


@command
@click.argument("label", type=LABEL)
@click.option("--off", is_flag=True, help="Let it be evicted again.")
def pin(run: Invocation, label: str, off: bool) -> None:
    """Keep a holding in the cache.

    What is on tape only stays there until a get or `longhold stage` brings it back.
    """
    run.archive.pin(label, not off)
    copies = run.archive.copies(label)
    if run.as_json:
        run.json(label=label, copies=as_json.plain(copies))
    else:
        state = "may be evicted again" if off else "will not be evicted"
        run.line(f"'{label}' {state}. Copies: {format_copies(copies)}.")

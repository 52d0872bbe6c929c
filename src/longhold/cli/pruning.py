"""The command `prune`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from longhold.cli.base import LABEL, F, Invocation, command, confirm, quiet_option, yes_option
from longhold.cli.deletion import how_to_undo
from longhold.cli.exit_codes import EXIT_FAILED
from longhold.cli.output import format_size, format_time
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.model import Deletion, as_json
from longhold.model.history import Pruning
from longhold.util.units import count


def _keep_option(rule: str, help_text: str) -> Callable[[F], F]:
    return click.option(f"--keep-{rule}", type=click.IntRange(min=0), default=0, metavar="N", help=help_text)


@command
@click.argument("label", type=LABEL)
@_keep_option("last", "Keep the N newest versions.")
@_keep_option("daily", "Keep the last version of each of the N latest days that have one.")
@_keep_option("weekly", "Keep the last version of each of the N latest weeks that have one.")
@_keep_option("monthly", "Keep the last version of each of the N latest months that have one.")
@_keep_option("yearly", "Keep the last version of each of the N latest years that have one.")
@click.option(
    "--drop-deleted-files",
    is_flag=True,
    help="Also delete a version that has the only copy of a file that you have deleted from your disk. "
    "That file is then lost.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Show what would be deleted, and delete nothing.")
@yes_option
@quiet_option
@warns_if_stale
def prune(run: Invocation, label: str, dry_run: bool, yes: bool, **rules: Any) -> int:
    """Delete old versions of a holding by rule.

    A version stays if any rule keeps it. The newest version always stays. So does the last version that has
    a file which you have deleted from your disk, because the archive may have the only copy.

    In a terminal, the command asks before it deletes. You can undo a prune with `longhold undelete` during
    the grace period, which is 7 days by default. After that, a purge frees the space.

    \b
    Examples:
      longhold prune survey --keep-last 5 --keep-monthly 12 --dry-run
    """
    start, changes = partial(run.archive.prune, label, **rules), ChangeTracker(run)
    result = start(dry_run=True)
    asks = not (yes or dry_run) and sys.stdin.isatty()
    if not run.as_json:
        _print_plan(run, result)
    if result.deletion and not dry_run:
        if asks and not confirm(f"Do you want to delete {_subject(result.deletion)}?"):
            run.error("declined", "nothing was deleted")
            return EXIT_FAILED
        result = changes.make("the versions were deleted", partial(start, expected=result.deletion))
    if run.as_json:
        run.json(label=label, dry_run=dry_run, **as_json.pruning(result))
    elif not result.deletion:
        run.line(f"{'Dry run' if dry_run else 'Done'}: every version of '{label}' stays.")
    elif dry_run:
        run.line(f"Dry run: this would delete {_subject(result.deletion)}.")
    else:
        run.line(f"Done: deleted {_subject(result.deletion)}. {how_to_undo(result.deletion)}")
    return changes.finish()


def _print_plan(run: Invocation, plan: Pruning) -> None:
    rows = (
        (
            str(one.number),
            format_time(one.created),
            "keep" if one.keep else "delete",
            one.note or "",
            ", ".join(one.reasons),
        )
        for one in plan.versions
    )
    run.table(("VERSION", "ARCHIVED", "ACTION", "NOTE", "WHY"), rows)


def _subject(deletion: Deletion) -> str:
    return (
        f"{count(len(deletion.versions), 'version')} of '{deletion.label}', with "
        f"{count(deletion.files, 'file')} ({format_size(deletion.size)}) that no other version has at the "
        "same path"
    )

"""The commands `rm`, `undelete`, `retain`, `usage`, `quota` and `purge`."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

import click

from longhold.cli.base import EXIT_FAILED, LABEL, F, Invocation, command, confirm, yes_option
from longhold.cli.job_output import run_job
from longhold.cli.output import format_size, format_time
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.errors import UsageError
from longhold.model import Deletion, Usage, as_json
from longhold.model.deletions import retention_of, subject_of
from longhold.util.names import show
from longhold.util.units import count, size_of

_MAX_PATHS_SHOWN = 20


def _number_option(name: str, help_text: str) -> Callable[[F], F]:
    def at_most_one(_: click.Context, __: click.Parameter, given: tuple[int, ...]) -> int | None:
        if len(set(given)) > 1:
            raise click.BadParameter("delete one at a time")
        return next(iter(given), None)

    return click.option(
        name, type=click.IntRange(min=1), metavar="N", multiple=True, callback=at_most_one, help=help_text
    )


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH-OR-GLOB...]")
@_number_option("--version", "Delete this version.")
@_number_option("--aip", "Delete this AIP of an asset.")
@yes_option
@click.option("--dry-run", "-n", is_flag=True, help="Only show what would go.")
@warns_if_stale
def rm(
    run: Invocation,
    label: str,
    paths: tuple[str, ...],
    version: int | None,
    aip: int | None,
    yes: bool,
    dry_run: bool,
) -> int:
    """Delete a holding or asset, a version, an AIP, or paths.

    It shows what will go, and asks. A path goes from every version. `longhold undelete` brings it back
    until the grace period, 7 days by default, is over. Then a purge removes the bytes from every store.

    \b
      longhold rm photos photos/2019/blurred '*.tmp'
      longhold rm photos --version 3
    """
    deletion = preview = run.archive.preview_delete(label, paths or None, version=version, aip=aip)
    changes = ChangeTracker(run)
    if not (run.as_json and (yes or dry_run)):
        _print_preview(run, preview)
    if not dry_run:
        if not (yes or confirm("Delete?")):
            run.error("declined", "nothing was deleted")
            return EXIT_FAILED
        delete = partial(run.archive.delete, label, paths or None, version=version, aip=aip, expected=preview)
        deletion = changes.make("the deletion was made", delete)
    if run.as_json:
        run.json(**as_json.deletion(deletion))
    elif not dry_run:
        run.line(
            f"Deleted. It is purged after {format_time(deletion.due)}; "
            f"until then `longhold undelete --id {deletion.id}` brings it back."
        )
    return changes.finish()


def _print_preview(run: Invocation, deletion: Deletion) -> None:
    files, name = (
        f"{count(deletion.files, 'file')} ({format_size(deletion.size)})",
        f"'{deletion.label}' of {deletion.owner}",
    )
    if deletion.is_whole:
        run.message(f"This deletes {subject_of(deletion)} {name}, with all its versions: {files}.")
    elif deletion.versions:
        run.message(f"This deletes {subject_of(deletion)} of {name}, and the {files} that no other shows.")
    else:
        run.message(f"This deletes {files} from all versions of {name}:")
    for path in deletion.paths[:_MAX_PATHS_SHOWN]:
        run.message(f"  {show(path)}")
    if more := deletion.paths[_MAX_PATHS_SHOWN:]:
        run.message(f"  ... and {len(more):,} more, which --dry-run --json lists")
    if deletion.back_to:
        run.message(f"Version {deletion.back_to} will be the newest.")


@command
@click.argument("label", type=LABEL, required=False)
@click.option("--id", "deletion_id", type=int, metavar="N", help="Undo this deletion.")
@click.option("--label", "-l", "new_label", metavar="NEW", help="Bring a holding back under this label.")
@warns_if_stale
def undelete(run: Invocation, label: str | None, deletion_id: int | None, new_label: str | None) -> int:
    """Undo the last deletion in LABEL, or list those that can be undone."""
    label_or_id = label if deletion_id is None else deletion_id
    if (label is not None and deletion_id is not None) or (label_or_id is None and new_label is not None):
        raise UsageError("give either a LABEL or --id")
    if label_or_id is None:
        _list_deletions(run)
        return 0
    changes = ChangeTracker(run)
    deletion = changes.make(
        "the deletion was undone", lambda: run.archive.undelete(label_or_id, label=new_label)
    )
    label = new_label or deletion.label
    if run.as_json:
        run.json(**as_json.deletion(deletion))
        return changes.finish()
    run.line(f"Undeleted {subject_of(deletion)}{' of' * (not deletion.is_whole)} '{label}'.")
    if deletion.until:
        later = f"Version {deletion.until} and later ones were made without it, and stay as they are"
        run.message(f"{later}: get it from an earlier one, with --version.")
    return changes.finish()


def _list_deletions(run: Invocation) -> None:
    deletions = run.archive.deletions()
    if run.as_json:
        run.json(deletions=map(as_json.deletion, deletions))
        return
    rows = (
        (
            str(deletion.id),
            deletion.label,
            subject_of(deletion),
            f"{deletion.files:,}",
            format_size(deletion.size),
            deletion.by,
            format_time(deletion.due),
        )
        for deletion in deletions
    )
    if not run.table(
        ("ID", "LABEL", "WHAT", "FILES", "SIZE", "BY", "UNTIL"), rows, right=("ID", "FILES", "SIZE")
    ):
        run.message("Nothing that was deleted waits to be purged.")


@command
def purge(run: Invocation) -> int:
    """Remove the bytes of deletions whose grace period is over.

    Packs and bundles that hold other files too are written anew. `serve` does all this by itself.
    """
    return run_job(run, lambda progress: run.archive.purge(progress=progress))


@command
@click.argument("label", type=LABEL)
@click.option(
    "--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="To the end of this day, in UTC."
)
@click.option("--hold", metavar="REASON", help="Place a legal hold.")
@click.option("--release", is_flag=True, help="Release the legal hold.")
@yes_option
@warns_if_stale
def retain(
    run: Invocation, label: str, until: datetime | None, hold: str | None, release: bool, yes: bool
) -> int:
    """Block deletion from a holding, until a date or by a legal hold.

    Both bind admins too. A date can be put off, and never brought forward.
    """
    if hold is not None and release:
        raise UsageError("give either --hold or --release")
    holding, changes = run.archive.holding(label), ChangeTracker(run)
    if until:
        if not (
            yes
            or confirm(
                f"Nobody can delete from '{label}' until {until:%Y-%m-%d} is over, or undo this. Go on?"
            )
        ):
            run.error("declined", "nothing was changed")
            return EXIT_FAILED
        holding = changes.make("the retention date was set", lambda: run.archive.retain(label, until.date()))
    if hold is not None or release:
        what = f"the legal hold was {'released' if release else 'placed'}"
        holding = changes.make(what, lambda: run.archive.set_legal_hold(label, hold))
    if run.as_json:
        run.json(**as_json.holding(holding))
    else:
        why = retention_of(holding)
        run.line(f"Nothing of '{label}' can be deleted, as {why}." if why else f"'{label}' may be deleted.")
    return changes.finish()


@command
@warns_if_stale
def usage(run: Invocation) -> None:
    """Show what each group has stored, and its quota.

    All versions count, and so does what is deleted until it is purged.
    """
    _print_usage(run, run.archive.usage())


@command
@click.argument("group")
@click.argument("limit", metavar="SIZE")
def quota(run: Invocation, group: str, limit: str) -> None:
    """Set a group's quota, such as 500GB, or lift it with `none`."""
    number = None if limit.lower() == "none" else size_of(limit)
    _print_usage(run, [after := run.archive.set_quota(group, number)])
    if number is not None and not after.used:
        run.message(f"The group '{group}' has stored nothing so far. Is its name right?")


def _print_usage(run: Invocation, groups: list[Usage]) -> None:
    if run.as_json:
        run.json(groups=map(as_json.plain, groups))
        return
    headings = ("GROUP", "USED", "CLAIMED", "QUOTA", "FREE")
    if not run.table(headings, map(_usage_row, groups), right=headings[1:]):
        run.message("No group has data or a quota.")


def _usage_row(group: Usage) -> tuple[str, ...]:
    cells = (group.group, format_size(group.used), format_size(group.claimed) if group.claimed else "-")
    if group.quota is None:
        return *cells, "-", "-"
    return *cells, format_size(group.quota), format_size(max(group.quota - group.used - group.claimed, 0))

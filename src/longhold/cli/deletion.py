"""The commands `rm`, `undelete`, `retain`, `usage`, `quota` and `purge`."""

from collections.abc import Callable
from datetime import date
from functools import partial

import click

from longhold.cli.base import (
    LABEL,
    F,
    Invocation,
    as_of_option,
    command,
    confirm,
    quiet_option,
    yes_option,
)
from longhold.cli.exit_codes import EXIT_FAILED
from longhold.cli.job_output import run_job
from longhold.cli.output import format_size, format_time
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.errors import UsageError
from longhold.model import Deletion, Usage, as_json
from longhold.model.deletions import retention_of, subject_of, subject_with_label
from longhold.service import nlds_import
from longhold.service.operation import ById
from longhold.util.advice import did_you_mean
from longhold.util.names import show
from longhold.util.units import count, size_of

_MAX_PATHS_SHOWN = 20


def _date(typed: str) -> date:
    try:
        return date.fromisoformat(typed)
    except ValueError:
        raise click.BadParameter("Write the date as YYYY-MM-DD, for example 2040-12-31.") from None


def _number_option(name: str, *aliases: str, help_text: str) -> Callable[[F], F]:
    def at_most_one(_: click.Context, __: click.Parameter, given: tuple[int, ...]) -> int | None:
        if len(set(given)) > 1:
            raise click.BadParameter(
                "only one can be deleted at a time. Run the command once for each number."
            )
        return next(iter(given), None)

    return click.option(
        name,
        *aliases,
        type=click.IntRange(min=1),
        metavar="N",
        multiple=True,
        callback=at_most_one,
        help=help_text,
    )


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@_number_option(
    "--version", help_text="Delete only version N of the holding. By default, all versions are affected."
)
@as_of_option
@_number_option(
    "--aip",
    "--package",
    help_text="Delete only archived package N of an asset, with its metadata updates. By default, "
    "the whole asset is "
    "deleted.",
)
@yes_option
@click.option(
    "--dry-run",
    "-n",
    is_flag=True,
    help="Show what would be deleted, and delete nothing. By default, the command deletes after you confirm.",
)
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
    """Delete a holding, one of its versions, or some of its files.

    With only LABEL, the command deletes the whole holding. With paths, it deletes those files and folders
    from every version of the holding. It first shows what will be deleted, and asks you to confirm.

    You can write a path in the same ways as for `longhold get` and `longhold ls`: as a full path, as
    `longhold ls` shows it, or as the end of a path, such as d0/f1.dat, if only one file or folder ends that
    way. You can also use a shell pattern in quotes, such as '*.tmp'.

    From an asset (a holding made from deposited packages), you can delete one archived package with --aip,
    but not single files or versions.

    You can undo a deletion with `longhold undelete` during the grace period, which is 7 days by default
    (deletion.grace_days). After that, a purge removes the data from every store permanently.

    \b
    Examples:
      longhold rm photos photos/2019/blurred '*.tmp'
      longhold rm photos --version 3
    """
    deletion = preview = run.archive.preview_delete(label, paths or None, version=version, aip=aip)
    changes = ChangeTracker(run)
    in_nlds = run.archive.call(nlds_import.nlds_places, ById(preview.holding)).addresses
    if not (run.as_json and (yes or dry_run)):
        _print_preview(run, preview, "Dry run: this would delete" if dry_run else "This will delete")
        if in_nlds:
            run.message("longhold never deletes NLDS's data. NLDS keeps this holding's files in:")
        for address in in_nlds[:_MAX_PATHS_SHOWN]:
            run.message(f"  {show(address)}")
        if more := in_nlds[_MAX_PATHS_SHOWN:]:
            run.message(f"  ... and {len(more):,} more. To list them all, add the options --dry-run --json.")
    if not dry_run:
        if not (yes or confirm("Do you want to delete this?")):
            run.error("declined", "nothing was deleted")
            return EXIT_FAILED
        delete = partial(run.archive.delete, label, paths or None, version=version, aip=aip, expected=preview)
        deletion = changes.make("the deletion was made", delete)
    if run.as_json:
        run.json(**as_json.deletion(deletion), **({"still_in_nlds": in_nlds} if in_nlds else {}))
    elif not dry_run:
        run.line(f"Deleted. {how_to_undo(deletion)}")
    return changes.finish()


def how_to_undo(deletion: Deletion) -> str:
    return (
        f"You can bring it back with `longhold undelete --id {deletion.id}`, at least until "
        f"{format_time(deletion.due)}. After that, a server or `longhold purge` removes the data permanently."
    )


def _print_preview(run: Invocation, deletion: Deletion, opening: str) -> None:
    files, owner = (
        f"{count(deletion.files, 'file')} ({format_size(deletion.size)})",
        f"(owner: {deletion.owner})",
    )
    subject = f"{subject_with_label(deletion)} {owner}"
    if deletion.is_whole:
        run.message(f"{opening} {subject}, with all its versions: {files}.")
    elif deletion.versions:
        run.message(f"{opening} {subject}, including {files} that will no longer appear in any version.")
    else:
        run.message(f"{opening} {files} from all versions of '{deletion.label}' {owner}:")
    for path in deletion.paths[:_MAX_PATHS_SHOWN]:
        run.message(f"  {show(path)}")
    if more := deletion.paths[_MAX_PATHS_SHOWN:]:
        run.message(f"  ... and {len(more):,} more. To list them all, add the options --dry-run --json.")
    if deletion.back_to:
        run.message(f"Version {deletion.back_to} will then be the newest version.")


@command
@click.argument("label", type=LABEL, required=False)
@click.option(
    "--id",
    "deletion_id",
    type=int,
    metavar="N",
    help="Undo the deletion with this ID. By default, the most recent deletion in LABEL is undone.",
)
@click.option(
    "--label",
    "-l",
    "new_label",
    metavar="NEW",
    help="Bring a deleted holding back under this new label. By default, it gets its old label.",
)
@warns_if_stale
def undelete(run: Invocation, label: str | None, deletion_id: int | None, new_label: str | None) -> int:
    """Undo a deletion, or list the deletions that can be undone.

    With LABEL, the command undoes the most recent deletion in that holding, or the deletion of the holding
    itself. If you give neither LABEL nor --id, it lists the deletions that can be undone, with their IDs.

    A deletion can be undone until it is purged. That happens after the grace period, which is 7 days by
    default.

    \b
    Examples:
      longhold undelete
      longhold undelete photos
    """
    label_or_id = label if deletion_id is None else deletion_id
    if (label is not None and deletion_id is not None) or (label_or_id is None and new_label is not None):
        raise UsageError(
            "name the deletion to undo with either a LABEL or the option --id, but not with both"
        )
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
    run.line(f"Undeleted {subject_with_label(deletion, label)}.")
    if deletion.until:
        run.message(
            f"Version {deletion.until} and any later versions were made after the deletion, so they do not "
            "contain the undeleted files. To restore those files, run `longhold get` with --version and an "
            "earlier version."
        )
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
        ("ID", "LABEL", "DELETED", "FILES", "SIZE", "DELETED BY", "CAN BE UNDONE UNTIL"),
        rows,
        right=("ID", "FILES", "SIZE"),
    ):
        run.message("There are no deletions that can be undone.")


@command
@quiet_option
def purge(run: Invocation) -> int:
    """Permanently remove deleted data after its grace period.

    The command removes the data of each deletion whose grace period (7 days by default) is over from every
    store. After that, the deletion cannot be undone. A running server (`longhold serve`) purges
    automatically.

    Files are stored in packs (tar files in a store), and on tape in bundles (several packs written to tape
    as one file). If a pack or bundle also contains files that were not deleted, the command first writes a
    new one with only those files.

    \b
    Examples:
      longhold purge
    """
    return run_job(run, lambda progress: run.archive.purge(progress=progress))


@command
@click.argument("label", type=LABEL)
@click.option(
    "--until",
    type=_date,
    metavar="DATE",
    help=(
        "Block deletion until the end of this day in UTC, written as YYYY-MM-DD. By default, the retention "
        "date is not changed."
    ),
)
@click.option(
    "--hold",
    metavar="REASON",
    help=(
        "Place a legal hold with this reason, which blocks deletion until it is released. By default, the "
        "legal hold is not changed."
    ),
)
@click.option(
    "--release", is_flag=True, help="Release the legal hold. By default, an existing legal hold stays."
)
@yes_option
@warns_if_stale
def retain(
    run: Invocation, label: str, until: date | None, hold: str | None, release: bool, yes: bool
) -> int:
    """Protect a holding from deletion.

    You can protect the holding LABEL until a retention date, or with a legal hold that lasts until it is
    released. While either applies, nobody can delete anything from the holding, not even an admin. A
    retention date can be moved to a later day, but never to an earlier day, and it cannot be removed.

    Without options, the command shows whether the holding is protected.

    \b
    Examples:
      longhold retain photos --until 2040-12-31
      longhold retain photos --hold 'Court case 2031/17'
    """
    if hold is not None and release:
        raise UsageError("the options --hold and --release cannot be used together")
    holding, changes = run.archive.holding(label), ChangeTracker(run)
    if until:
        if not (
            yes
            or confirm(
                f"Nobody will be able to delete anything from '{label}' until the end of {until:%Y-%m-%d} "
                "(UTC), and this date can only be extended. Continue?"
            )
        ):
            run.error("declined", "nothing was changed")
            return EXIT_FAILED
        holding = changes.make("the retention date was set", lambda: run.archive.retain(label, until))
    if hold is not None or release:
        what = f"the legal hold was {'released' if release else 'placed'}"
        holding = changes.make(what, lambda: run.archive.set_legal_hold(label, hold))
    if run.as_json:
        run.json(**as_json.holding(holding))
    else:
        if why := retention_of(holding):
            run.line(f"Nothing can be deleted from '{label}', because {why}.")
        else:
            run.line(f"The holding '{label}' is not protected, and can be deleted.")
    return changes.finish()


@command
@warns_if_stale
def usage(run: Invocation) -> None:
    """Show how much data each group has stored, and its quota.

    USED is the size of the group's data in all versions of its holdings. Deleted data counts until it is
    purged. RESERVED BY JOBS is the part of the quota that running puts and deposits have reserved for data
    that they have not stored yet. FREE is the part of the quota that is neither used nor reserved.

    \b
    Examples:
      longhold usage
    """
    _print_usage(run, run.archive.usage())


@command
@click.argument("group")
@click.argument("limit", metavar="SIZE")
def quota(run: Invocation, group: str, limit: str) -> None:
    """Set or remove the limit on how much a group may store.

    SIZE is the quota of the group GROUP, such as 500GB or 2TiB. To remove the quota, write none as the
    SIZE. A put or deposit that would exceed the quota fails. `longhold usage` shows the quotas and how much
    of them is used.

    You can set a quota before the group has any accounts or data. The command then prints a note, in case
    the name was mistyped.

    \b
    Examples:
      longhold quota physics 500GB
      longhold quota physics none
    """
    number = None if limit.lower() == "none" else size_of(limit)
    known = {share.group for share in run.archive.usage()}
    if group not in known:
        known.update(name for account in run.archive.users.all() for name in account.groups)
    _print_usage(run, [run.archive.set_quota(group, number)])
    if number and limit.strip().isdecimal():
        run.message(f"note: the size has no unit, so the quota is {count(number, 'byte')}.")
    if group not in known:
        advice = did_you_mean(group, known) or "Check that the name is right."
        run.message(
            f"note: the group '{group}' has no accounts and no stored data, and had no quota before. {advice}"
        )


def _print_usage(run: Invocation, groups: list[Usage]) -> None:
    if run.as_json:
        run.json(groups=map(as_json.plain, groups))
        return
    headings = ("GROUP", "USED", "RESERVED BY JOBS", "QUOTA", "FREE")
    if not run.table(headings, map(_usage_row, groups), right=headings[1:]):
        run.message("No group has stored any data or has a quota.")


def _usage_row(group: Usage) -> tuple[str, ...]:
    cells = (group.group, format_size(group.used), format_size(group.claimed) if group.claimed else "-")
    if group.quota is None:
        return *cells, "-", "-"
    return *cells, format_size(group.quota), format_size(max(group.quota - group.used - group.claimed, 0))

"""The command `free`."""

from collections.abc import Iterator

import click

from longhold.cli.base import (
    LABEL,
    PATH,
    Invocation,
    command,
    confirm,
    quiet_option,
    yes_option,
)
from longhold.cli.diff import risks_of_deleting
from longhold.cli.exit_codes import EXIT_FAILED, EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.output import ProgressBar, format_contents
from longhold.model import as_json
from longhold.nearline.free import FreeOutcome, FreeRun
from longhold.util.names import show
from longhold.util.units import count


@command
@click.argument("label", type=LABEL)
@click.argument("path", type=PATH)
@click.option(
    "--dry-run",
    "-n",
    is_flag=True,
    help="Make all checks and list what would be deleted, but delete nothing.",
)
@yes_option
@quiet_option
def free(run: Invocation, label: str, path: str, dry_run: bool, yes: bool) -> int:
    """Delete from your disk the files that are safely archived.

    A file under PATH is deleted only if the newest version of the holding LABEL has the same content, and
    the archive's copies have just been read back. A copy on tape is not read, but the tape system must
    confirm that it has the copy. Every other file stays, and is listed with the reason.
    Folders that become empty are removed. The command follows no link and enters no other file system.

    The exit code is 0 if everything was deleted, 3 if a part was kept, and 1 if nothing was deleted.

    \b
    Examples:
      longhold free photos ~/photos --dry-run
      longhold free photos ~/photos
    """
    with ProgressBar(run) as bar:
        freeing = run.archive.free(
            label,
            path,
            dry_run=dry_run,
            progress=None if run.as_json else lambda done: bar.show(f"{done.files:,} files", done.size),
        )
        source = f"version {freeing.version.number} of '{label}'"
        if not run.as_json or not (yes or dry_run):
            print_all(run.message, risks_of_deleting(run, freeing.path))
        if not (
            yes
            or dry_run
            or confirm(f"Delete from {show(freeing.path)} every file that is safe in {source}?")
        ):
            run.error("declined", "nothing was deleted")
            return EXIT_FAILED
        if run.as_json:
            _print_json(run, freeing)
        else:
            for outcome in _noting_changes(run, freeing):
                if outcome.reason or dry_run:
                    bar.clear()
                    run.line(
                        f"kept    {show(outcome.path)}: {outcome.reason}"
                        if outcome.reason
                        else f"delete  {show(outcome.path)}"
                    )
    deleted = freeing.deleted
    exit_code = freeing.kept and (
        EXIT_PARTIAL if deleted.files or deleted.links or deleted.directories else EXIT_FAILED
    )
    if not run.as_json:
        run.line(_summary(freeing, source, exit_code))
    return exit_code


def _noting_changes(run: Invocation, freeing: FreeRun) -> Iterator[FreeOutcome]:
    """An error after the first deletion must say that files are gone."""
    try:
        for outcome in freeing:
            if outcome.action == "deleted" and not (freeing.dry_run or run.changes):
                run.changes.append("some archived files were deleted from the disk")
            yield outcome
    except KeyboardInterrupt:
        if not freeing.dry_run:
            run.message(
                f"The command has deleted at least {count(freeing.deleted.files, 'file')}, which version "
                f"{freeing.version.number} has."
            )
        raise


def _print_json(run: Invocation, freeing: FreeRun) -> None:
    run.json(
        label=freeing.holding.label,
        version=freeing.version.number,
        **as_json.name("path", freeing.path),
        dry_run=freeing.dry_run,
        items=(one._asdict() | as_json.name("path", one.path) for one in _noting_changes(run, freeing)),
        deleted=lambda: as_json.plain(freeing.deleted),
        kept=lambda: freeing.kept,
    )


def _summary(freeing: FreeRun, source: str, exit_code: int) -> str:
    kept, contents = count(freeing.kept, "path"), format_contents(freeing.deleted)
    if freeing.dry_run:
        return f"Dry run: would delete {contents}" + (f", and keep {kept}." if freeing.kept else ".")
    if exit_code == EXIT_FAILED:
        return f"Nothing was deleted. Kept {kept}."
    done = f"deleted {contents}, which you can get back from {source}"
    return f"Done in part: {done}; kept {kept}." if freeing.kept else f"Done: {done}."

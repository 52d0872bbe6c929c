"""The command `diff`."""

import os
from collections.abc import Iterator
from contextlib import suppress

import click

from longhold.cli.base import (
    LABEL,
    PATH,
    Invocation,
    command,
    exclude_option,
    version_option,
)
from longhold.cli.exit_codes import EXIT_FAILED
from longhold.cli.findings import print_all
from longhold.cli.output import ProgressBar, format_contents
from longhold.config.stores import folders_of
from longhold.model import Finding, as_json
from longhold.nearline.diff import Comparison, by_cause, describe_copies
from longhold.util.names import show
from longhold.util.units import count

_EXCLUDE_ADVICE = (
    " Files that the put has ignored or excluded are not safe to delete. If you do not need them, name "
    "them with --exclude."
)
_DIFFERENCES = {
    "new": "not in the archive",
    "changed": "different from the archive",
    "unsafe": "not stored safely",
    "unreadable": "unreadable",
}


@command
@click.argument("label", type=LABEL)
@click.argument("path", type=PATH)
@version_option
@exclude_option
@click.option(
    "--quick", is_flag=True, help="Only check that the archive's copies exist, and do not read them back."
)
def diff(
    run: Invocation, label: str, path: str, version: int | None, exclude: tuple[str, ...], quick: bool
) -> int:
    """Check whether files on disk are safe to delete.

    This compares the file or folder PATH on your disk with the holding LABEL, by content. It also reads the
    archive's copies back to check them. The answer is yes, with exit code 0, only if everything in PATH is
    archived and has enough verified copies. By default, every permanent store that is not removable must
    have one. The setting policy.min_copies asks for a number of copies instead. Nothing is deleted.
    To delete the files that are safe, use `longhold free`.

    If PATH is a relative path that does not exist, longhold looks for that name in the holding. It then
    checks the original file or folder, at the path that it had when you archived it.

    If you archived the folder with --exclude, repeat those options here. Files that a
    .longholdignore file names are not in the archive, so they make the answer no.

    \b
    Each difference is listed with one of these words:
      new            The path is not in the archive.
      changed        The archive has different content.
      unsafe         The path is archived, but not safely. The line says why.
      unreadable     The path could not be read, so it was not compared.
      only-archived  The path is archived but not on disk. This is no problem.

    \b
    Examples:
      longhold diff photos ~/photos
    """
    with ProgressBar(run) as bar:
        comparison = run.archive.diff(
            label,
            path,
            version=version,
            exclude=exclude,
            read_back=not quick,
            progress=None if run.as_json else lambda read: bar.show(f"{read.files:,} files", read.size),
        )
        if run.as_json:
            _print_comparison_json(run, comparison)
        else:
            if comparison.archived_path != comparison.path:
                run.message(
                    f"Comparing {show(comparison.path)} with the archived {show(comparison.archived_path)}."
                )
            for cause in by_cause(comparison):
                bar.clear()
                run.line(f"{cause.first.state:13}  {cause.subject}: {cause.first.reason}")
    if not run.as_json:
        if comparison.counts.keys() & {"new", "changed"}:
            run.message(
                "To archive the new and changed paths, run `longhold put` again."
                + _EXCLUDE_ADVICE * ("new" in comparison.counts)
            )
        if comparison.safe:
            print_all(run.message, risks_of_deleting(run, comparison.path))
        copies = describe_copies(comparison.copies)
        run.line(_verdict(comparison, run.archive.user, bool(exclude)) + (f" {copies}." if copies else ""))
    return 0 if comparison.safe else EXIT_FAILED


def _print_comparison_json(run: Invocation, comparison: Comparison) -> None:
    run.json(
        label=comparison.holding.label,
        owner=comparison.holding.owner,
        version=comparison.version.number,
        **as_json.name("path", comparison.path),
        **as_json.name("archived_path", comparison.archived_path),
        differences=(
            {"state": d.state, **as_json.name("path", d.path), "reason": d.reason} for d in comparison
        ),
        matched=lambda: as_json.plain(comparison.matched),
        copies=lambda: comparison.copies.verified,
        stores_behind=lambda: sorted(comparison.copies.behind),
        stores_away=lambda: sorted(comparison.copies.away - comparison.copies.behind),
        safe=lambda: comparison.safe,
    )


def risks_of_deleting(run: Invocation, path: bytes) -> Iterator[Finding]:
    """Yield what a user should know before deleting, although the archive has every copy that it requires."""
    if sum(store.use == "copy" for store in run.archive.copies().stores) == 1:
        yield Finding("note", "one-copy", None, "the archive keeps only one copy of your files")
    if not run.login:
        folders = folders_of(run.local.settings.stores)
        with suppress(OSError):
            devices = {os.stat(folder).st_dev for folder in folders.values()}
            if len(folders) == len(run.local.settings.stores) and devices == {os.lstat(path).st_dev}:
                yield Finding("note", "same-disk", None, "the archive is on the same disk as your files")


def _verdict(comparison: Comparison, user: str, has_excludes: bool) -> str:
    path, version = (
        show(comparison.path),
        f"version {comparison.version.number} of '{comparison.holding.label}'",
    )
    if comparison.holding.owner != user:
        version += f" (owned by {comparison.holding.owner})"
    if comparison.safe:
        proviso = ", if you do not need the excluded files" if has_excludes else ""
        contents = format_contents(comparison.matched)
        return f"Yes, you may delete {path}{proviso}. Its content is safe in {version}: {contents}."
    differences = (
        f"{count(number, 'path is', 'paths are')} {_DIFFERENCES[state]}"
        for state, number in comparison.counts.items()
        if state in _DIFFERENCES
    )
    return f"No, do not delete {path}. Compared with {version}, {' and '.join(differences)}."

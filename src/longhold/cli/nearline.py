"""The commands `put`, `get` and `diff`."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import click

from longhold.cli.base import (
    LABEL,
    PATH,
    Invocation,
    command,
    exclude_option,
    group_option,
    queue_options,
    quiet_option,
    tag_option,
    version_option,
)
from longhold.cli.exit_codes import EXIT_FAILED, EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import already_stored, closing_line, report_queued, run_job
from longhold.cli.output import ProgressBar, format_contents
from longhold.cli.standard_output import STANDARD_OUTPUT, check_usage
from longhold.cli.sync_warnings import warns_if_stale
from longhold.config.stores import folders_of
from longhold.fs.path_lists import read_path_list
from longhold.model import Finding, as_json
from longhold.nearline.diff import Comparison, by_cause, describe_copies
from longhold.nearline.previews import GetPreview, PutPreview
from longhold.util.names import show
from longhold.util.units import count

_GET_ACTIONS = {
    "restore": "restore  {}",
    "replace": "replace  {}",
    "present": "keep     {} (already there and identical)",
    "conflict": "fail     {} (a different file is there; --overwrite would replace it)",
    "blocked": "fail     {} (a folder is there, and folders are never replaced)",
}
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
@click.argument("paths", type=PATH, nargs=-1, metavar="PATH...")
@click.option(
    "--label",
    "-l",
    type=LABEL,
    help="Put the files into the holding with this label. The default is the name of the file or folder.",
)
@click.option(
    "--owner",
    metavar="USER",
    help="Say whose holding the label means, if a colleague has a holding with that label and you have none. "
    "Name the colleague to add to that holding, or yourself to make a separate one.",
)
@group_option
@tag_option("Add a tag to the holding, such as year:2024. You can repeat this option.")
@click.option(
    "--from",
    "path_list",
    type=click.File("rb"),
    metavar="LIST",
    help="Also archive the paths that the file LIST names, one on each line or separated by NUL "
    "characters. Use - to read the list from standard input.",
)
@click.option("--note", metavar="TEXT", help="Give the new version a note, which `ls --versions` shows.")
@exclude_option
@click.option(
    "--exclude-from",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="Leave out what the patterns in FILE match. FILE has the form of a .longholdignore file. You can "
    "repeat this option.",
)
@click.option(
    "--no-ignore",
    "ignore_files",
    flag_value=False,
    default=True,
    help="Also archive the files that a .longholdignore file names.",
)
@click.option(
    "--moved-from",
    type=PATH,
    metavar="OLD",
    help="The folder has moved, and the holding has it at the path OLD. The new version has it only at its "
    "new place, and equal content is not stored again.",
)
@click.option(
    "--keep-both",
    is_flag=True,
    help="Add the folder to the holding, although it looks like one that the holding has at another place.",
)
@click.option(
    "--snapshot",
    is_flag=True,
    help="Make the new version match your disk, so that it does not contain the files that you have "
    "deleted. Without this option, the new version keeps them. Earlier versions keep them in both cases.",
)
@click.option("--verify", is_flag=True, help="Read the stored data back and check it before finishing.")
@click.option(
    "--rehash",
    is_flag=True,
    help="Read every file to find out whether it has changed. Without this option, a file whose size and "
    "times are the same counts as unchanged.",
)
@click.option("--dry-run", "-n", is_flag=True, help="List what would be stored, but store nothing.")
@quiet_option
@queue_options
def put(
    run: Invocation,
    paths: tuple[str, ...],
    label: str | None,
    group: str | None,
    tags: dict[str, str],
    path_list: BinaryIO | None,
    verify: bool,
    dry_run: bool,
    queue: bool,
    follow: bool,
    **choices: Any,
) -> int:
    """Archive files and folders.

    The files go into a holding, which is a named collection with numbered versions. The first put creates
    the holding. Each later put with the same label stores only new and changed files, as a new version.
    Your own files are never changed or deleted.

    If a put is interrupted, run the same command again, and it continues where it stopped.

    A file named .longholdignore lists what to leave out of its folder, with the rules of .gitignore.

    A symbolic link is archived as a link. To archive the folder that a link points to, add a slash: LINK/.

    \b
    Examples:
      longhold put photos --tag year:2024
      find runs -name '*.nc' -print0 | longhold put --from - --label runs
    """
    run.note_similar_group(group)
    all_paths: Iterator[str | bytes] = chain(paths, read_path_list(path_list) if path_list else ())
    if dry_run:
        preview = run.archive.preview_put(all_paths, label, **choices)
        return warns_if_stale(partial(_print_put_preview, preview=preview))(run)
    start = partial(run.archive.put, all_paths, label, group=group, tags=tags, verify=verify, **choices)
    if queue or follow:
        return report_queued(run, start(queue=True), follow)
    return run_job(run, lambda progress: start(progress=progress))


def _print_put_preview(run: Invocation, preview: PutPreview) -> int:
    if run.as_json:
        run.json(
            dry_run=True,
            label=preview.label,
            items=_put_items_json(preview),
            tally=lambda: as_json.plain(preview.tally),
        )
    else:
        print_all(run.message, _print_additions(run, preview))
        text = f"would store {format_contents(preview.tally)} in '{preview.label}'"
        text += already_stored(preview.tally)
        run.line(closing_line(text, preview.tally, "unchanged", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0


def _print_additions(run: Invocation, preview: PutPreview) -> Iterator[Finding]:
    """Print each path that the put would change, and yield the findings."""
    for item in preview:
        if isinstance(item, Finding):
            yield item
        elif item.kind == "gone":
            run.line(f"leave out  {show(item.path)} (no longer on disk)")
        else:
            run.line(f"store      {show(item.path)}")


def _put_items_json(preview: PutPreview) -> Iterator[as_json.Json]:
    for item in preview:
        if isinstance(item, Finding):
            yield as_json.finding(item)
        else:
            yield {**as_json.name("path", item.path), "kind": item.kind, "size": item.size}


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option(
    "--target",
    type=PATH,
    required=True,
    metavar="DIR",
    help="Restore into the folder DIR, which is created if it does not exist. "
    "Use - to write to standard output.",
)
@version_option
@click.option(
    "--full-paths",
    is_flag=True,
    help="Recreate the full original paths inside the target folder, as in out/home/ada/photos.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace files and links in the target folder that differ from the archived ones.",
)
@click.option("--dry-run", "-n", is_flag=True, help="List what would be restored, but write nothing.")
@queue_options
def get(
    run: Invocation,
    label: str,
    paths: tuple[str, ...],
    dry_run: bool,
    queue: bool,
    follow: bool,
    **options: Any,
) -> int:
    """Restore files from the archive.

    This restores the holding LABEL, or only the files and folders that you name. If you archived the folder
    /home/ada/photos, then `--target out` creates out/photos. Each file is checked against its SHA-256
    checksum. Existing files are not replaced unless you add --overwrite.

    A PATH can be a full path, a path as `longhold ls LABEL` shows it, a path inside the folder that you
    archived, or just the end of a path. It can also be a pattern in quotes, such as '*.jpg'.

    With `--target -`, a single file is written to standard output as it is. Several files or a folder are
    written as one tar file.

    \b
    Examples:
      longhold get photos --target out
      longhold get photos 2024/notes.txt --version 2 --target -
    """
    if options["target"] == STANDARD_OUTPUT:
        check_usage(run, dry_run=dry_run, queue=queue, follow=follow)
        return _get_to_standard_output(run, label, paths, options["version"], options["full_paths"])
    if options["target"].lower().endswith((".tar", ".zip")) and not os.path.isdir(options["target"]):
        run.message("note: the target will be a folder. For a tar file, use `--target - >NAME.tar`.")
    if dry_run:
        return _print_get_preview(run, run.archive.preview_get(label, paths, **options))
    if queue or follow:
        return report_queued(run, run.archive.get(label, paths, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.get(label, paths, progress=progress, **options))


def _get_to_standard_output(
    run: Invocation, label: str, paths: tuple[str, ...], version: int | None, full_paths: bool
) -> int:
    result = run.archive.get_stream(
        label, paths, output=sys.stdout.buffer, version=version, full_paths=full_paths
    )
    print_all(run.message, result.findings)
    if result.is_tar or result.tally.is_partial:
        text = f"wrote {format_contents(result.tally)} from version {result.version} of '{label}'"
        run.message(closing_line(text + " as a tar file" * result.is_tar, result.tally, ""))
    return EXIT_PARTIAL if result.tally.is_partial else 0


def _print_get_preview(run: Invocation, preview: GetPreview) -> int:
    if run.as_json:
        items = (
            {**as_json.entry(entry), **as_json.name("destination", destination), "action": action}
            for entry, destination, action in preview
        )
        findings = map(as_json.finding, preview.findings)
        run.json(
            dry_run=True,
            items=items,
            findings=findings,
            tally=lambda: as_json.plain(preview.tally),
            from_tape=lambda: as_json.plain(preview.from_tape),
        )
    else:
        for _, destination, action in preview:
            run.line(_GET_ACTIONS[action].format(show(destination)))
        print_all(run.message, preview.findings)
        text = f"would restore {format_contents(preview.tally)}"
        if preview.from_tape.files:
            text += f"; {format_contents(preview.from_tape)} would be recalled from tape"
        run.line(closing_line(text, preview.tally, "already in the target folder", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0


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

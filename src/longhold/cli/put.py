"""The command `put`."""

from collections.abc import Iterator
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
)
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import already_stored, closing_line, report_queued, run_job
from longhold.cli.output import format_contents
from longhold.cli.sync_warnings import warns_if_stale
from longhold.fs.path_lists import read_path_list
from longhold.model import Finding, as_json
from longhold.nearline.previews import PutPreview
from longhold.util.names import show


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

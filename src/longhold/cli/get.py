"""The command `get`."""

import os
import sys
from typing import Any

import click

from longhold.cli.base import (
    LABEL,
    PATH,
    Invocation,
    command,
    queue_options,
    version_option,
)
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.job_output import closing_line, report_queued, run_job
from longhold.cli.output import format_contents
from longhold.cli.standard_output import STANDARD_OUTPUT, check_usage
from longhold.model import as_json
from longhold.nearline.previews import GetPreview
from longhold.util.names import show

_GET_ACTIONS = {
    "restore": "restore  {}",
    "replace": "replace  {}",
    "present": "keep     {} (already there and identical)",
    "conflict": "fail     {} (a different file is there; --overwrite would replace it)",
    "blocked": "fail     {} (a folder is there, and folders are never replaced)",
}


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

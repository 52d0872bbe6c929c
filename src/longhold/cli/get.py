from typing import Any

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, PATH, Invocation, command, queue_options, version_option
from longhold.cli.output import contents, finding_line
from longhold.cli.report import hand_over, run_job, sentence
from longhold.model import as_json
from longhold.nearline.previews import GetPreview
from longhold.util.names import show


@command
@click.argument("label", type=LABEL)
@click.argument("paths", nargs=-1, metavar="[PATH-OR-GLOB...]")
@click.option(
    "--target",
    type=PATH,
    required=True,
    metavar="DIR",
    help="The directory to restore into. Made if missing.",
)
@version_option
@click.option("--full-paths", is_flag=True, help="Lay files out by their whole original paths.")
@click.option("--overwrite", is_flag=True, help="Replace files and links that differ from the archived ones.")
@click.option("--dry-run", "-n", is_flag=True, help="List what would be done, and write nothing.")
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
    """Bring files back.

    Files are laid out as `cp -r` would: after `put /a/b/photos`, `--target out` gives out/photos.
    Each is checked against its SHA-256 before it gets its name. An identical file that is already there
    counts as delivered. Give paths as `ls` shows them, and quote patterns.

    \b
      longhold get photos --target out
      longhold get photos photos/2024 '*.raw' --version 2 --target out
    """
    if dry_run:
        return _preview(run, run.archive.preview_get(label, paths, **options))
    if queue or follow:
        return hand_over(run, run.archive.get(label, paths, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.get(label, paths, progress=progress, **options))


def _preview(run: Invocation, preview: GetPreview) -> int:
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
            run.line(f"{action:8}  {show(destination)}")
        for finding in preview.findings:
            run.say(finding_line(finding))
        text = f"would restore {contents(preview.tally)}"
        if preview.from_tape.files:
            text += f", of which {contents(preview.from_tape)} from tape"
        run.line(sentence(text, preview.tally, "already there", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0

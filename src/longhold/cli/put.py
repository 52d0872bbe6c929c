from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import click

from longhold.cli.base import (
    EXIT_PARTIAL,
    LABEL,
    PATH,
    Invocation,
    command,
    exclude_option,
    group_option,
    queue_options,
    tag_option,
)
from longhold.cli.output import contents, finding_line
from longhold.cli.report import hand_over, run_job, sentence
from longhold.cli.staleness import warns_if_stale
from longhold.fs.path_lists import read_path_list
from longhold.model import Finding, as_json
from longhold.nearline.previews import PutPreview
from longhold.util.names import show


@command
@click.argument("paths", type=PATH, nargs=-1, metavar="PATH...")
@click.option("--label", "-l", type=LABEL, help="The holding to put into. Default: the name of what is put.")
@group_option
@tag_option("Tag the holding. May be repeated.")
@click.option(
    "--from",
    "path_list",
    type=click.File("rb"),
    metavar="LIST",
    help="Also put the paths in this file, one a line or NUL-ended. - is standard input.",
)
@exclude_option
@click.option("--snapshot", is_flag=True, help="Leave out of the new version what is gone from these paths.")
@click.option("--verify", is_flag=True, help="Read the store back before saying done.")
@click.option("--rehash", is_flag=True, help="Read every file, and store those whose content has changed.")
@click.option("--dry-run", "-n", is_flag=True, help="List what would be stored, and store nothing.")
@queue_options
def put(
    run: Invocation,
    paths: tuple[str, ...],
    label: str | None,
    group: str | None,
    tags: dict[str, str],
    path_list: BinaryIO | None,
    exclude: tuple[str, ...],
    snapshot: bool,
    verify: bool,
    rehash: bool,
    dry_run: bool,
    queue: bool,
    follow: bool,
) -> int:
    """Archive files and trees.

    Putting to a label again stores only what is new or changed, as a new version. A put that was
    stopped goes on where it was when you run it again. Links are kept as links; write LINK/ to put the
    directory that one leads to.

    \b
      longhold put photos --tag year:2024 --verify
      find runs -name '*.nc' -print0 | longhold put --from - --label runs
    """
    everything: Iterator[str | bytes] = chain(paths, read_path_list(path_list) if path_list else ())
    if dry_run:
        preview = run.archive.preview_put(
            everything, label, exclude=exclude, snapshot=snapshot, rehash=rehash
        )
        return warns_if_stale(partial(_preview, preview=preview))(run)
    start = partial(
        run.archive.put,
        everything,
        label,
        group=group,
        tags=tags,
        exclude=exclude,
        snapshot=snapshot,
        verify=verify,
        rehash=rehash,
    )
    if queue or follow:
        return hand_over(run, start(queue=True), follow)
    return run_job(run, lambda progress: start(progress=progress))


def _preview(run: Invocation, preview: PutPreview) -> int:
    if run.as_json:
        run.json(
            dry_run=True,
            label=preview.label,
            items=_items(preview),
            tally=lambda: as_json.plain(preview.tally),
        )
    else:
        for item in preview:
            if isinstance(item, Finding):
                run.say(finding_line(item))
            else:
                run.line(f"{'end' if item.kind == 'gone' else 'store':5}  {show(item.path)}")
        text = f"would store {contents(preview.tally)} in '{preview.label}'"
        run.line(sentence(text, preview.tally, "unchanged", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0


def _items(preview: PutPreview) -> Iterator[as_json.Json]:
    for item in preview:
        if isinstance(item, Finding):
            yield as_json.finding(item)
        else:
            yield {**as_json.name("path", item.path), "kind": item.kind, "size": item.size}

"""The commands `put`, `get` and `diff`."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import click

from longhold.cli.base import (
    EXIT_FAILED,
    EXIT_PARTIAL,
    LABEL,
    PATH,
    Invocation,
    command,
    exclude_option,
    group_option,
    queue_options,
    tag_option,
    version_option,
)
from longhold.cli.job_output import closing_line, report_queued, run_job
from longhold.cli.output import ProgressBar, format_contents, format_finding
from longhold.cli.sync_warnings import warns_if_stale
from longhold.fs.path_lists import read_path_list
from longhold.model import Finding, as_json
from longhold.nearline.diff import Comparison, by_cause
from longhold.nearline.previews import GetPreview, PutPreview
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
    all_paths: Iterator[str | bytes] = chain(paths, read_path_list(path_list) if path_list else ())
    if dry_run:
        preview = run.archive.preview_put(all_paths, label, exclude=exclude, snapshot=snapshot, rehash=rehash)
        return warns_if_stale(partial(_print_put_preview, preview=preview))(run)
    start = partial(
        run.archive.put,
        all_paths,
        label,
        group=group,
        tags=tags,
        exclude=exclude,
        snapshot=snapshot,
        verify=verify,
        rehash=rehash,
    )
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
        for item in preview:
            if isinstance(item, Finding):
                run.message(format_finding(item))
            else:
                run.line(f"{'end' if item.kind == 'gone' else 'store':5}  {show(item.path)}")
        text = f"would store {format_contents(preview.tally)} in '{preview.label}'"
        run.line(closing_line(text, preview.tally, "unchanged", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0


def _put_items_json(preview: PutPreview) -> Iterator[as_json.Json]:
    for item in preview:
        if isinstance(item, Finding):
            yield as_json.finding(item)
        else:
            yield {**as_json.name("path", item.path), "kind": item.kind, "size": item.size}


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
        return _print_get_preview(run, run.archive.preview_get(label, paths, **options))
    if queue or follow:
        return report_queued(run, run.archive.get(label, paths, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.get(label, paths, progress=progress, **options))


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
            run.line(f"{action:8}  {show(destination)}")
        for finding in preview.findings:
            run.message(format_finding(finding))
        text = f"would restore {format_contents(preview.tally)}"
        if preview.from_tape.files:
            text += f", of which {format_contents(preview.from_tape)} from tape"
        run.line(closing_line(text, preview.tally, "already there", opening="Dry run"))
    return EXIT_PARTIAL if preview.tally.is_partial else 0


@command
@click.argument("label", type=LABEL)
@click.argument("path", type=PATH)
@version_option
@exclude_option
@click.option("--quick", is_flag=True, help="Check that the copies exist, but do not read them back.")
def diff(
    run: Invocation, label: str, path: str, version: int | None, exclude: tuple[str, ...], quick: bool
) -> int:
    """Answer "may I delete this from disk?".

    Compares all under PATH with the holding by content, and reads the archive's copies back. Exits with
    0 only if all of it is archived, with every copy that the policy asks for.

    \b
      longhold diff photos photos && rm -r photos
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
                run.message(f"Comparing it with {show(comparison.archived_path)} in the archive.")
            for cause in by_cause(comparison):
                bar.clear()
                run.line(f"{cause.first.state:13}  {cause.subject}: {cause.first.reason}")
    if not run.as_json:
        run.line(_verdict(comparison, run.archive.user, bool(exclude)))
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
        safe=lambda: comparison.safe,
    )


def _verdict(comparison: Comparison, user: str, has_excludes: bool) -> str:
    path, version = (
        show(comparison.path),
        f"version {comparison.version.number} of '{comparison.holding.label}'",
    )
    if comparison.holding.owner != user:
        version += f" (owned by {comparison.holding.owner})"
    if comparison.safe:
        proviso = ", if you do not need what was excluded" if has_excludes else ""
        return (
            f"Yes, you may delete {path}{proviso}: {version} has its {format_contents(comparison.matched)}."
        )
    differences = (
        f"{number:,} {state}" for state, number in comparison.counts.items() if state != "only-archived"
    )
    return f"No, do not delete {path}: against {version}, {', '.join(differences)}."

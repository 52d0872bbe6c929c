"""The commands `cat`, `changes` and `history`."""

import base64
import sys
from io import BytesIO
from itertools import islice
from typing import get_args

import click

from longhold.cli.base import LABEL, Invocation, command, version_option
from longhold.cli.holdings import report_findings
from longhold.cli.output import format_size, format_time
from longhold.errors import TooLarge, UsageError
from longhold.model import Entry, as_json
from longhold.model.history import FileChange, How
from longhold.nearline.archived import Listing
from longhold.util.names import as_folder, show

_MAX_JSON_CONTENT = 64 * 2**20
_VERSION = click.IntRange(min=1)


@command
@click.argument("label", type=LABEL)
@click.argument("path")
@version_option
def cat(run: Invocation, label: str, path: str, version: int | None) -> int:
    """Write one archived file to standard output.

    The file is checked against its SHA-256 checksum before any of it is written. You can write PATH in the
    same ways as for `longhold get`. With --json, the content is given in Base64, for files of up to 64 MiB.

    \b
    Examples:
      longhold cat survey notes.txt
      longhold cat survey notes.txt --as-of 2026-04-03 | diff - notes.txt
    """
    listing = run.archive.entries(label, path, version=version)
    file, number = _only_file(listing, path), listing.version.number
    if run.as_json and file.size > _MAX_JSON_CONTENT:
        raise TooLarge(f"{show(file.path)} is too large for --json", "Leave out --json.")
    content = BytesIO()
    run.archive.get_stream(
        label, file.path, output=content if run.as_json else sys.stdout.buffer, version=number
    )
    if run.as_json:
        run.json(
            label=label,
            version=number,
            entry=as_json.entry(file),
            content_base64=base64.b64encode(content.getvalue()).decode(),
            findings=map(as_json.finding, listing.findings),
        )
    return report_findings(run, listing.findings)


def _only_file(listing: Listing, typed: str) -> Entry:
    first, *others = islice(listing, 2)
    if first.kind == "directory" or (others and others[0].path.startswith(as_folder(first.path))):
        raise UsageError(f"{show(first.path)} is a folder", "Name a file, or use `longhold get`.")
    if others:
        raise UsageError(
            f"'{show(typed)}' fits several files, such as {show(first.path)} and {show(others[0].path)}",
            "Give more of the path.",
        )
    if not first.has_content:
        raise UsageError(
            f"{show(first.path)} is a link to {show(first.target or b'')}", "Name the file itself."
        )
    return first


@command
@click.argument("label", type=LABEL)
@click.option(
    "--from", "old", type=_VERSION, metavar="N", help="The older version. The default is the one before --to."
)
@click.option("--to", "new", type=_VERSION, metavar="N", help="The newer version. The default is the newest.")
def changes(run: Invocation, label: str, old: int | None, new: int | None) -> int:
    """List the files that changed between two versions.

    Each file or link is listed as added, changed, removed or moved. A file whose content is the same is not
    listed, even if its time or mode has changed. A version keeps the files that you have deleted from disk,
    unless it was put with --snapshot, so only such a version can show files as removed or renamed.

    \b
    Examples:
      longhold changes survey
      longhold changes survey --from 1 --to 4
    """
    found = run.archive.changes(label, old, new)
    if run.as_json:
        run.json(
            label=label,
            **{"from": found.old and found.old.number, "to": found.new.number},
            changes=map(as_json.file_change, found),
            counts=lambda: {how: found.counts[how] for how in get_args(How)},
            findings=map(as_json.finding, found.findings),
        )
        return report_findings(run, found.findings)
    for change in found:
        run.line(f"{change.change:8} {_paths(change, found.new.base)}")
    counts = ", ".join(f"{found.counts[how]:,} {how}" for how in get_args(How) if found.counts[how])
    span = f"From version {found.old.number} to" if found.old else "In the oldest version,"
    run.line(f"{span} version {found.new.number} of '{label}': {counts or 'no file has changed'}.")
    return report_findings(run, found.findings)


@command
@click.argument("label", type=LABEL)
@click.argument("path")
def history(run: Invocation, label: str, path: str) -> int:
    """List the versions in which a file changed.

    You can write PATH in the same ways as for `longhold get`, but not as a pattern. The history goes on
    across a move of the folder (`longhold put --moved-from`).

    \b
    Examples:
      longhold history survey notes.txt
    """
    with run.archive.warned() as warnings:
        found = list(run.archive.history(label, path))
    if run.as_json:
        run.json(
            label=label, changes=map(as_json.file_change, found), findings=map(as_json.finding, warnings)
        )
    else:
        notes = {version.number: version.note or "" for version in run.archive.versions(label)}
        rows = (
            (
                str(one.version),
                format_time(one.time),
                one.change,
                format_size(one.size),
                show(one.path),
                notes.get(one.version, ""),
            )
            for one in found
        )
        run.table(("VERSION", "ARCHIVED", "CHANGE", "SIZE", "PATH", "NOTE"), rows, ("SIZE",))
    return report_findings(run, warnings)


def _paths(change: FileChange, base: bytes) -> str:
    paths = filter(None, (change.previous_path, change.path))
    return " -> ".join(show(path.removeprefix(as_folder(base))) for path in paths)

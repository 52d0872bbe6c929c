"""`ls` and `find`."""

import stat
import time

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, Invocation, command, tag_option, version_option
from longhold.cli.output import finding_line, places, size, when
from longhold.errors import CatalogMismatch
from longhold.model import Entry, Finding, Version, as_json
from longhold.util.names import as_folder, show

_TYPES = {"directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


@command
@click.argument("label", type=LABEL, required=False)
@click.argument("paths", nargs=-1, metavar="[PATH-OR-GLOB...]")
@version_option
@click.option("--versions", is_flag=True, help="List the holding's versions.")
@tag_option("List only holdings with this tag. May be repeated.")
def ls(
    run: Invocation,
    label: str | None,
    paths: tuple[str, ...],
    version: int | None,
    versions: bool,
    tags: dict[str, str],
) -> int:
    """List holdings, or what is in one.

    \b
      longhold ls
      longhold ls photos photos/2024
      longhold ls photos --versions
    """
    if label is None:
        if version or versions:
            raise click.UsageError("--version and --versions need a LABEL")
        return _list_holdings(run, tags)
    if tags:
        raise click.UsageError("--tag picks holdings, so it cannot go with a LABEL")
    if versions:
        if version or paths:
            raise click.UsageError("--versions cannot go with --version or a path")
        return _list_versions(run, label)
    return _list_entries(run, label, paths, version)


def _conclude(run: Invocation, findings: list[Finding]) -> int:
    """An unfinished version is listed as it is, but a listing from a stale catalog may be wrong."""
    for finding in () if run.as_json else findings:
        run.say(finding_line(finding))
    is_partial = any(one.severity == "failed" or one.code == CatalogMismatch.code for one in findings)
    return EXIT_PARTIAL if is_partial else 0


def _list_holdings(run: Invocation, tags: dict[str, str]) -> int:
    warnings = run.archive.warnings()
    holdings, copies = run.archive.holdings(tags), run.archive.copies
    if run.as_json:
        run.json(
            holdings=({**as_json.holding(h), "copies": as_json.plain(copies(h))} for h in holdings),
            findings=map(as_json.finding, warnings),
        )
        return _conclude(run, warnings)
    has_copies = run.has_several_stores
    rows = (
        (
            h.label,
            h.owner,
            *_version_cells(h.newest),
            *([places(copies(h))] if has_copies else []),
            ", ".join(f"{k}:{v}" for k, v in h.tags.items()),
        )
        for h in holdings
    )
    heads = ("LABEL", "OWNER", "VERSION", "FILES", "SIZE", "PUT", *(["COPIES"] if has_copies else []), "TAGS")
    if not run.table(heads, rows, ("FILES", "SIZE")):
        empty = f"No holdings in {run.archive.place}. `longhold put PATH` makes one."
        run.say("No holding has these tags." if tags else empty)
    return _conclude(run, warnings)


def _list_versions(run: Invocation, label: str) -> int:
    with run.archive.warned() as warnings:
        versions = run.archive.versions(label)
    if run.as_json:
        run.json(
            label=label, versions=map(as_json.version, versions), findings=map(as_json.finding, warnings)
        )
    else:
        rows = ((*_version_cells(version), show(version.source)) for version in versions)
        run.table(("VERSION", "FILES", "SIZE", "PUT", "FROM"), rows, ("FILES", "SIZE"))
    return _conclude(run, warnings)


def _version_cells(version: Version) -> tuple[str, ...]:
    number = f"{version.number}{'' if version.finished else ' (unfinished)'}"
    return number, f"{version.files:,}", size(version.size), when(version.created)


def _list_entries(run: Invocation, label: str, paths: tuple[str, ...], version: int | None) -> int:
    listing = run.archive.entries(label, paths, version=version)
    if run.as_json:
        run.json(
            holding=as_json.holding(listing.holding),
            version=as_json.version(listing.version),
            entries=map(as_json.entry, listing),
            findings=map(as_json.finding, listing.findings),
        )
    else:
        base = listing.version.base
        run.say(f"Version {listing.version.number} of '{label}', in {show(base)}:")
        for entry in listing:
            run.line(f"{_details(entry)}  {_name(entry, len(as_folder(base)))}")
    return _conclude(run, listing.findings)


@command
@click.argument("glob")
@click.option("--label", "-l", type=LABEL, help="Look only in this holding.")
@tag_option("Look only in holdings with this tag. May be repeated.")
@click.option("--all-versions", is_flag=True, help="Also find what only earlier versions have.")
def find(run: Invocation, glob: str, label: str | None, tags: dict[str, str], all_versions: bool) -> int:
    """Find files by name or path in all holdings.

    GLOB matches the last names of a path, or the whole path if it starts with a slash. * and ? stay
    within a name, and ** spans directories.

    \b
      longhold find '*.nc'
      longhold find '/data/2024/**/summary.csv'
    """
    with run.archive.warned() as warnings:
        matches = run.archive.find(glob, label=label, tags=tags, all_versions=all_versions)
    if run.as_json:
        run.json(
            entries=({"label": h.label, "owner": h.owner, **as_json.entry(entry)} for h, entry in matches),
            findings=map(as_json.finding, warnings),
        )
        return _conclude(run, warnings)
    rows = (
        (
            h.label,
            _versions(entry, h.newest.number),
            size(entry.size) if entry.has_content else "",
            _name(entry),
        )
        for h, entry in matches
    )
    if not run.table(("LABEL", "VERSIONS", "SIZE", "PATH"), rows, ("SIZE",)):
        run.say(f"Nothing matches {show(glob)}.")
    return _conclude(run, warnings)


def _versions(entry: Entry, newest: int) -> str:
    last = newest if entry.until is None else entry.until - 1
    return str(last) if last == entry.since else f"{entry.since}-{last}"


def _details(entry: Entry) -> str:
    try:
        modified = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.mtime))
    except (OverflowError, OSError):
        modified = f"@{entry.mtime}"
    mode = stat.filemode(_TYPES.get(entry.kind, stat.S_IFREG) | entry.mode)
    return f"{mode}  {size(entry.size) if entry.has_content else '':>9}  {modified}"


def _name(entry: Entry, cut: int = 0) -> str:
    ending = f" -> {show(entry.target)}" if entry.target else "/" if entry.kind == "directory" else ""
    return show(entry.path[cut:]) + ending

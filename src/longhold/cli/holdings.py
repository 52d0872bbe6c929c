"""The commands `ls`, `find` and `meta`."""

import stat
import time
from functools import partial
from typing import Any

import click

from longhold.cli.base import DATE, LABEL, Invocation, command, tag_option, version_option
from longhold.cli.exit_codes import EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.output import format_contents, format_copies, format_size, format_time
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.errors import CatalogMismatch
from longhold.model import Entry, Finding, Holding, Tally, Version, as_json
from longhold.model.deletions import retention_of
from longhold.util.format_names import with_name
from longhold.util.names import as_folder, show
from longhold.util.units import size_of

_OWN_FILES = ", including the PREMIS record that longhold has added"
_TYPES = {"directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


@command
@click.argument("label", type=LABEL, required=False)
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@version_option
@click.option("--versions", is_flag=True, help="List the versions of the holding instead of its files.")
@tag_option("List only the holdings that have this tag. You can repeat this option.")
def ls(
    run: Invocation,
    label: str | None,
    paths: tuple[str, ...],
    version: int | None,
    versions: bool,
    tags: dict[str, str],
) -> int:
    """List the holdings, or the files in one holding.

    Without LABEL, this lists the holdings. With LABEL, it lists the files and folders in the newest version
    of that holding, or only those that you name.

    A PATH can be a full path, a path as this command shows it, a path inside the folder that you archived,
    or just the end of a path. It can also be a pattern in quotes, such as '*.jpg'.

    \b
    Examples:
      longhold ls
      longhold ls photos 2024
    """
    if label is None:
        if version or versions:
            raise click.UsageError("--version and --versions need the LABEL of a holding.")
        return _list_holdings(run, tags)
    if tags:
        raise click.UsageError("--tag filters the list of holdings, so it cannot be combined with a LABEL.")
    if versions:
        if version or paths:
            raise click.UsageError("--versions cannot be combined with --version or a path.")
        return _list_versions(run, label)
    return _list_entries(run, label, paths, version)


def report_findings(run: Invocation, findings: list[Finding]) -> int:
    """Print the findings and return the exit code.

    The listing of an unfinished version is correct, but a listing from a stale catalog may be wrong.
    """
    if not run.as_json:
        print_all(run.message, findings)
    is_partial = any(
        finding.severity == "failed" or finding.code == CatalogMismatch.code for finding in findings
    )
    return EXIT_PARTIAL if is_partial else 0


def _list_holdings(run: Invocation, tags: dict[str, str]) -> int:
    warnings = run.archive.warnings()
    holdings, copies = run.archive.holdings(tags), run.archive.copies
    if run.as_json:
        run.json(
            holdings=(
                {**as_json.holding(holding), "copies": as_json.plain(copies(holding))} for holding in holdings
            ),
            findings=map(as_json.finding, warnings),
        )
        return report_findings(run, warnings)
    has_copies = run.has_several_stores
    rows = (
        (
            holding.label,
            holding.owner,
            *_version_cells(holding.newest),
            *([format_copies(copies(holding))] if has_copies else []),
            ", ".join(f"{k}:{v}" for k, v in holding.tags.items()),
        )
        for holding in holdings
    )
    headings = (
        "LABEL",
        "OWNER",
        "VERSION",
        "FILES",
        "SIZE",
        "ARCHIVED",
        *(["STORES"] if has_copies else []),
        "TAGS",
    )
    if not run.table(headings, rows, ("FILES", "SIZE")):
        empty = f"The archive in {run.archive.place} has no holdings. To create one, run `longhold put PATH`."
        run.message("No holding has these tags." if tags else empty)
    return report_findings(run, warnings)


def _list_versions(run: Invocation, label: str) -> int:
    with run.archive.warned() as warnings:
        versions = run.archive.versions(label)
    if run.as_json:
        run.json(
            label=label, versions=map(as_json.version, versions), findings=map(as_json.finding, warnings)
        )
    else:
        rows = ((*_version_cells(version), show(version.source), version.note or "") for version in versions)
        run.table(("VERSION", "FILES", "SIZE", "ARCHIVED", "FROM", "NOTE"), rows, ("FILES", "SIZE"))
    return report_findings(run, warnings)


def _version_cells(version: Version) -> tuple[str, ...]:
    number = f"{version.number}{'' if version.finished else ' (unfinished)'}"
    return number, f"{version.files:,}", format_size(version.size), format_time(version.created)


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
        run.message(f"Version {listing.version.number} of '{label}'. The paths are relative to {show(base)}.")
        for entry in listing:
            run.line(f"{_entry_details(entry)}  {_entry_name(entry, len(as_folder(base)))}")
    return report_findings(run, listing.findings)


def _size_limits(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    limits = {}
    for text in given:
        size = size_of(text.lstrip("+-"))
        if not text.startswith("-"):
            limits["min_size"] = size + text.startswith("+")
        if not text.startswith("+"):
            limits["max_size"] = size - text.startswith("-")
    return limits


@command
@click.argument("glob", metavar="[PATTERN]", default="*")
@click.option("--label", "-l", type=LABEL, help="Search only the holding with this label.")
@tag_option("Search only the holdings that have this tag. You can repeat this option.")
@click.option("--all-versions", is_flag=True, help="Search all versions, and not only the newest one.")
@click.option("--ignore-case", "-i", is_flag=True, help="Let upper and lower case match each other.")
@click.option(
    "--size",
    multiple=True,
    metavar="[+|-]SIZE",
    callback=_size_limits,
    help="Find files that are larger (+1G) or smaller (-10k) than SIZE, or have exactly that size. 1G is "
    "1,000,000,000 bytes, and 1GiB is 1,073,741,824. You can give both limits.",
)
@click.option("--newer", type=DATE, metavar="DATE", help="Find what was last modified on or after DATE.")
@click.option("--older", type=DATE, metavar="DATE", help="Find what was last modified before DATE.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    metavar="FORMAT",
    help="Find files of this format: a PRONOM id such as fmt/43, or a part of a format's name such as JPEG. "
    "You can repeat this option. Files that were put have a format only after `longhold identify`.",
)
def find(run: Invocation, glob: str, size: dict[str, Any], **filters: Any) -> int:
    """Find files by name or path in all holdings.

    PATTERN is a name or a shell pattern. Put it in quotes, so that your shell does not expand it. A pattern
    that starts with a slash must match the full path. Any other pattern must match the end of the path.
    `*` and `?` match within one name, and `**` matches any number of folders. Accented letters match
    however they are encoded, so 'Müller' also finds a name that was made on a Mac.

    \b
    Examples:
      longhold find '*.nc' --size +1G --older 2025-01-01
      longhold find '/data/2024/**/summary.csv' --all-versions
    """
    with run.archive.warned() as warnings:
        matches = run.archive.find(glob, **size, **filters)
    if run.as_json:
        run.json(
            entries=(
                {"label": holding.label, "owner": holding.owner, **as_json.entry(entry)}
                for holding, entry in matches
            ),
            findings=map(as_json.finding, warnings),
        )
        return report_findings(run, warnings)
    rows = (
        (
            holding.label,
            _version_range(entry, holding.newest.number),
            format_size(entry.size) if entry.has_content else "",
            _modified(entry),
            *([with_name(entry.format or "")] if filters["formats"] else []),
            _entry_name(entry),
        )
        for holding, entry in matches
    )
    if not run.table(
        ("LABEL", "VERSIONS", "SIZE", "MODIFIED", *["FORMAT"] * bool(filters["formats"]), "PATH"),
        rows,
        ("SIZE",),
    ):
        advice = "" if "*" in glob else " To find a part of a name, write '*part*'."
        if not filters["ignore_case"]:
            advice = f" Letter case matters, unless you add --ignore-case.{advice}"
        limited = " and the other conditions" * bool(
            size or filters["newer"] or filters["older"] or filters["formats"]
        )
        if filters["formats"]:
            advice = " Files that were put have a format only after `longhold identify LABEL`."
        wanted = "these conditions" if glob == "*" and limited else f"'{show(glob)}'{limited}"
        run.message(f"No file or folder matches {wanted}.{advice}")
    return report_findings(run, warnings)


def _version_range(entry: Entry, newest: int) -> str:
    last = newest if entry.until is None else entry.until - 1
    return str(last) if last == entry.since else f"{entry.since}-{last}"


def _modified(entry: Entry) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.mtime))
    except (OverflowError, OSError):
        return f"@{entry.mtime}"


def _entry_details(entry: Entry) -> str:
    mode = stat.filemode(_TYPES.get(entry.kind, stat.S_IFREG) | entry.mode)
    return f"{mode}  {format_size(entry.size) if entry.has_content else '':>9}  {_modified(entry)}"


def _entry_name(entry: Entry, prefix_length: int = 0) -> str:
    ending = f" -> {show(entry.target)}" if entry.target else "/" if entry.kind == "directory" else ""
    return show(entry.path[prefix_length:]) + ending


@command
@click.argument("label", type=LABEL)
@click.option("--label", "-l", "new_label", metavar="NEW", help="Rename the holding to NEW.")
@tag_option("Add a tag, or change its value. You can repeat this option.")
@click.option(
    "--untag", multiple=True, metavar="NAME", help="Remove the tag NAME. You can repeat this option."
)
@click.option("--owner", metavar="USER", help="Hand the holding over to USER. Only an admin may do this.")
@click.option(
    "--group",
    "-g",
    metavar="GROUP",
    help="Move the holding to GROUP, whose quota then counts its data. Only an admin may do this.",
)
@warns_if_stale
def meta(
    run: Invocation,
    label: str,
    new_label: str | None,
    tags: dict[str, str],
    untag: tuple[str, ...],
    owner: str | None,
    group: str | None,
) -> int:
    """Show a holding, or change its label, tags or owner.

    Without options, this shows the owner, size, copies and tags of the holding LABEL. A tag is a name with
    a value, such as year:2024. `longhold ls` and `longhold find` can filter holdings by their tags.

    \b
    Examples:
      longhold meta photos --label photos-2024 --tag camera:d750 --untag draft
      longhold meta photos --owner grace --group climate
    """
    changes = ChangeTracker(run)
    if owner is not None or group is not None:
        if tags or untag:
            raise click.UsageError("--owner and --group cannot be combined with --tag or --untag.")
        hand_over = partial(run.archive.hand_over, label, owner=owner, group=group, new_label=new_label)
        holding = changes.make("the holding was handed over", hand_over)
    elif new_label is not None or tags or untag:
        update = partial(run.archive.update, label, new_label=new_label, tags=tags, untag=untag)
        holding = changes.make("the holding was changed", update)
    else:
        holding = run.archive.holding(label)
    if run.as_json:
        run.json(**as_json.holding(holding))
    else:
        _print_holding(run, holding)
    return changes.finish()


def _print_holding(run: Invocation, holding: Holding) -> None:
    newest = holding.newest
    totals = Tally(files=newest.files, size=newest.size, links=newest.links, directories=newest.directories)
    for name, value in (
        ("Label", holding.label),
        ("Owner", f"{holding.owner} (group {holding.group})"),
        ("Created", format_time(holding.created)),
        (
            "Version",
            f"{newest.number}, archived {format_time(newest.created)}"
            + ("" if newest.finished else ", unfinished"),
        ),
        *((("From", show(newest.source)),) if holding.door == "nearline" else ()),
        ("Contents", format_contents(totals) + _OWN_FILES * (holding.door == "deposit")),
        ("Stores", format_copies(run.archive.copies(holding))),
        *((("Protected", f"yes, because {why}"),) if (why := retention_of(holding)) else ()),
        *(
            (("Embargo", f"until {holding.embargo_until:%Y-%m-%d %H:%M} UTC"),)
            if holding.is_embargoed
            else ()
        ),
        *(("Tag", f"{key}:{value}") for key, value in holding.tags.items()),
    ):
        run.line(f"{name + ':':10} {value}")

"""The commands `describe` and `search`."""

import sys
from functools import partial
from pathlib import Path

import click

from longhold.cli.base import LABEL, PATH, Invocation, command
from longhold.cli.exit_codes import EXIT_FAILED, EXIT_PARTIAL
from longhold.cli.findings import print_all
from longhold.cli.sync_warnings import ChangeTracker, warns_if_stale
from longhold.model import as_json
from longhold.model.descriptions import DescribedItem, Description
from longhold.model.search import SearchHit
from longhold.util.names import show
from longhold.util.units import count

PACKAGE_TYPES = {"bagit": "BagIt", "eark": "E-ARK", "uof": "koala", "plain": "plain files"}
_TITLE_LENGTH = 80


@command
@click.argument("label", type=LABEL, required=False)
@click.argument("arguments", nargs=-1, metavar="[PATH] [FIELD=VALUE...]")
@click.option(
    "--file", "path", metavar="PATH", help="Describe this file or folder. Use this if its path contains `=`."
)
@click.option(
    "--from",
    "sheet",
    type=PATH,
    metavar="SHEET",
    help="Take the descriptions from a CSV file that has the column `filename` and columns such as "
    "`dc.title`. Without LABEL, the sheet needs the column `label`, or each file name must begin with a "
    "label.",
)
@click.option(
    "--csv", "as_sheet", is_flag=True, help="Print all descriptions of the holding and its files as a sheet."
)
@warns_if_stale
def describe(
    run: Invocation,
    label: str | None,
    arguments: tuple[str, ...],
    path: str | None,
    sheet: str | None,
    as_sheet: bool,
) -> int:
    """Show or edit the Dublin Core description of a holding or a file.

    Without FIELD=VALUE, this shows the description of the holding LABEL, or of the file or folder PATH in it.
    FIELD=VALUE sets a field. Repeat a field to give it several values, or write FIELD= to remove it. The
    other fields stay as they are, and no file is stored again.

    The main fields are title, creator, contributor, date, description, subject, coverage, publisher, type,
    format, language, identifier, source, relation and rights. The DCMI terms, such as provenance, work too.

    With --from, a row that names no file is reported and left out, and the exit code is then 3.

    \b
    Examples:
      longhold describe letters title='Letters from Bergen' subject=trade subject=ships
      longhold describe letters scans/001.tif date=1887-05-03
    """
    if (sheet is not None) + as_sheet + bool(arguments or path) > 1 or (as_sheet and run.as_json):
        raise click.UsageError("--from and --csv cannot be combined with each other, a PATH or FIELD=VALUE.")
    if sheet is not None:
        return _describe_from(run, Path(sheet), label)
    if label is None:
        raise click.UsageError("Give the LABEL of a holding, or a sheet with --from.")
    if as_sheet:
        sys.stdout.buffer.writelines(line.encode() for line in run.archive.description_sheet(label))
        return 0
    if path is None and arguments and "=" not in arguments[0]:
        path, arguments = arguments[0], arguments[1:]
    changes = ChangeTracker(run)
    if arguments:
        edit = partial(run.archive.describe, label, _fields(arguments), path=path)
        subject = changes.make("the description was changed", edit)
    else:
        subject = run.archive.description(label, path)
    _print_description(run, label, subject)
    return changes.finish()


def _fields(arguments: tuple[str, ...]) -> Description:
    fields: Description = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals:
            raise click.UsageError(
                f"'{show(argument)}' is not of the form FIELD=VALUE. If a value has spaces, put it in "
                "quotes, as in title='Letters from Bergen'."
            )
        fields.setdefault(name, []).append(value)
    return fields


def _print_description(run: Invocation, label: str, subject: DescribedItem) -> None:
    if run.as_json:
        run.json(label=label, **as_json.subject(subject))
        return
    width = max(map(len, subject.fields), default=0) + 2
    for name, values in subject.fields.items():
        for value in values:
            run.line(f"{name + ':':{width}}" + value.replace("\n", "\n" + " " * width))
    if not subject.fields:
        what = f"{show(subject.path)} in '{label}'" if subject.path else f"The holding '{label}'"
        run.message(f"{what} has no description. To add one, give fields such as title=TEXT.")


def _describe_from(run: Invocation, sheet: Path, label: str | None) -> int:
    changes = ChangeTracker(run)
    result = changes.make("the descriptions were changed", partial(run.archive.describe_from, sheet, label))
    left_out = sum(finding.severity != "note" for finding in result.findings)
    is_used = bool(result.changed or result.unchanged)
    if run.as_json:
        run.json(**as_json.descriptions_edited(result))
    else:
        print_all(run.message, result.findings)
        parts = [f"changed {count(result.changed, 'description')}"]
        parts += [f"{result.unchanged:,} already had these values"] * bool(result.unchanged)
        parts += [f"{count(left_out, 'row')} not used"] * bool(left_out)
        opening = "Nothing was done" if not is_used else "Done in part" if left_out else "Done"
        run.line(f"{opening}: {'; '.join(parts)}.")
    return changes.finish() or (EXIT_FAILED if not is_used else EXIT_PARTIAL if left_out else 0)


@command
@click.argument("words", nargs=-1, required=True)
@click.option(
    "--all-versions",
    is_flag=True,
    help="Also search the earlier editions of packages, and metadata that has been corrected since.",
)
@warns_if_stale
def search(run: Invocation, words: tuple[str, ...], all_versions: bool) -> None:
    """Find holdings and files by their descriptions.

    The command searches the current descriptions, the labels and tags, and the metadata and checksums that
    came with deposited packages. It lists what contains all the WORDS. Upper and lower case and accents are
    ignored. A file whose own description matches is listed under its holding.

    A word that ends in * matches every word with that beginning. FIELD:WORD searches only one field. FIELD is
    a Dublin Core field (such as title), the name of a tag, id, checksum, the name of a metadata element, or a
    label in a bag's bag-info.txt.

    The column PACKAGE shows the package's number, which you can use with `longhold retrieve --package`.

    \b
    Examples:
      longhold search muller 'kart*'
      longhold search title:faust creator:goethe
    """
    # The shell has removed the quotes from a phrase such as title:"der faust".
    query = " ".join(_quote_phrase(word) for word in words)
    hits = run.archive.search_hits(query, all_versions=all_versions)
    if run.as_json:
        run.json(results=map(as_json.search_hit, hits))
    elif not run.table(
        ("IDENTIFIER", "PACKAGE", "TYPE", "TITLE"), (row for hit in hits for row in _rows(hit))
    ):
        run.message(
            f"Nothing matches the search '{show(query)}'. To find files by name, use `longhold find`."
        )


def _rows(hit: SearchHit) -> list[tuple[str, ...]]:
    package = hit.package
    kind = PACKAGE_TYPES.get(package.profile, package.profile) if package else "put"
    rows: list[tuple[str, ...]] = [
        (hit.identifier, str(package.aip) if package else "", kind, shortened(hit.title))
    ]
    rows += ((f"  {show(file.path)}", "", "", shortened(file.title)) for file in hit.files)
    return rows + [("  and more files; add a word to see fewer", "", "", "")] * hit.has_more_files


def _quote_phrase(word: str) -> str:
    field, colon, rest = word.partition(":")
    return (
        f'{field}:"{rest}"'
        if colon and " " not in field and not set(rest) & set(':"') and " " in rest
        else word
    )


def shortened(title: str) -> str:
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 3] + "..."

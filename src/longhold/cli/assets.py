"""`search` and `asset`."""

import click

from longhold.cli.base import LABEL, Invocation, command
from longhold.cli.output import when
from longhold.cli.staleness import warns_if_stale
from longhold.model import Package, as_json
from longhold.util.names import show, unquote

_TITLES = ("title", "unittitle", "titleproper", "label", "name", "external-description")
_TITLE_LENGTH = 80


@command
@click.argument("words", nargs=-1, required=True)
@warns_if_stale
def search(run: Invocation, words: tuple[str, ...]) -> None:
    """Find deposited packages by their metadata.

    Looks in identifiers, descriptive metadata and the producers' checksums, blind to case and accents.
    Every word must occur. WORD* is a prefix. FIELD:WORD looks in one field: id, checksum, or the name of
    a metadata element or bag-info label.

    \b
      longhold search muller 'kart*'
      longhold search title:faust creator:goethe
    """
    # The shell has taken the quotes off title:"der faust".
    query = " ".join(_requoted(word) for word in words)
    results = run.archive.search(query)
    if run.as_json:
        run.json(results=({"identifier": name, **as_json.package(package)} for name, package in results))
        return
    rows = ((name, str(package.aip), package.profile, _title(package)) for name, package in results)
    if not run.table(("IDENTIFIER", "AIP", "PROFILE", "TITLE"), rows):
        run.say(f"Nothing matches {show(query)}.")


def _requoted(word: str) -> str:
    field, colon, rest = word.partition(":")
    return (
        f'{field}:"{rest}"'
        if colon and " " not in field and not set(rest) & set(':"') and " " in rest
        else word
    )


def _title(package: Package) -> str:
    title = next((package.description[name][0] for name in _TITLES if name in package.description), "")
    return title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 3] + "..."


@command
@click.argument("identifier", type=LABEL, metavar="ID")
@warns_if_stale
def asset(run: Invocation, identifier: str) -> None:
    """Show an asset's AIPs, metadata updates and events.

    `longhold ls ID` lists its files.
    """
    packages = run.archive.packages(identifier)
    if run.as_json:
        run.json(identifier=identifier, packages=map(as_json.package, packages))
        return
    for package in packages:
        what = "AIP" if package.aip == package.version else "new metadata for AIP"
        source = f"{package.profile}, from {show(unquote(package.file_name))}"
        run.line(f"Version {package.version}: {what} {package.aip} ({source})  {_title(package)}".rstrip())
        for event in package.events:
            run.line(f"  {when(event.time)}  {event.type:21}  {event.outcome:11}  {event.detail}")

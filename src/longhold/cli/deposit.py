"""The commands `deposit`, `retrieve`, `search` and `asset`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, PATH, Invocation, command, group_option, queue_options
from longhold.cli.job_output import (
    exit_code,
    job_json,
    print_result,
    report_queued,
    run_job,
    run_with_progress,
)
from longhold.cli.output import format_time
from longhold.cli.sync_warnings import warns_if_stale
from longhold.model import Job, Package, Progress, as_json
from longhold.util.names import show, unquote

_TITLE_FIELDS = ("title", "unittitle", "titleproper", "label", "name", "external-description")
_TITLE_LENGTH = 80


@command
@click.argument("packages", type=PATH, nargs=-1, required=True, metavar="PACKAGE...")
@click.option("--id", "identifier", help="The persistent identifier. Plain files need one.")
@group_option
@click.option("--check", is_flag=True, help="Run every check, and store nothing.")
def deposit(
    run: Invocation, packages: tuple[str, ...], identifier: str | None, group: str | None, check: bool
) -> int:
    """Check packages and archive them.

    A package is a tar, zip or 7z file, or a folder, that holds a koala SIP (UOF), a BagIt bag, an E-ARK SIP
    or plain files. It is taken whole or refused with all its faults. The original is left alone.

    \b
      longhold deposit thesis.zip
      longhold deposit scans/ --id urn:nbn:de:example-7
    """
    if identifier is not None and len(packages) > 1:
        raise click.UsageError("--id names one package, so give only one")
    exit_codes = set()

    def start(path: str, progress: Progress) -> Job:
        return run.archive.deposit(path, identifier, group=group, check=check, progress=progress).job

    def jobs() -> Iterator[Job]:
        for path in packages:
            job = run_with_progress(run, partial(start, path))
            exit_codes.add(exit_code(job))
            yield job

    if run.as_json:
        ended = list(jobs())
        run.json(tickets=(job_json(run, job) for job in ended))
    for job in ended if run.as_json else jobs():
        print_result(run, job)
    return exit_codes.pop() if len(exit_codes) == 1 else EXIT_PARTIAL


@command
@click.argument("identifier", type=LABEL, metavar="ID")
@click.option(
    "--target", type=PATH, required=True, metavar="FILE", help="The DIP to make. It ends in .zip or .tar."
)
@click.option(
    "--aip", type=click.IntRange(min=1), metavar="N", help="This AIP of the asset, and not the newest."
)
@click.option(
    "--version", type=click.IntRange(min=1), metavar="N", help="This version, with the metadata that it had."
)
@click.option("--metadata-only", is_flag=True, help="Leave the content out.")
@click.option("--overwrite", is_flag=True, help="Replace the target if it is there.")
@queue_options
def retrieve(run: Invocation, identifier: str, queue: bool, follow: bool, **options: Any) -> int:
    """Get a package back as it was deposited.

    It has its newest metadata, and every file is checked against its SHA-256. `longhold asset ID` lists the
    AIPs and versions. A retriever builds a queued DIP in the download area.

    \b
      longhold retrieve urn:nbn:de:example-7 --target scans.zip
    """
    if queue or follow:
        return report_queued(run, run.archive.retrieve(identifier, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.retrieve(identifier, progress=progress, **options))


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
    # The shell has removed the quotes from a phrase such as title:"der faust".
    query = " ".join(_quote_phrase(word) for word in words)
    results = run.archive.search(query)
    if run.as_json:
        run.json(results=({"identifier": name, **as_json.package(package)} for name, package in results))
        return
    rows = ((name, str(package.aip), package.profile, _title(package)) for name, package in results)
    if not run.table(("IDENTIFIER", "AIP", "PROFILE", "TITLE"), rows):
        run.message(f"Nothing matches {show(query)}.")


def _quote_phrase(word: str) -> str:
    field, colon, rest = word.partition(":")
    return (
        f'{field}:"{rest}"'
        if colon and " " not in field and not set(rest) & set(':"') and " " in rest
        else word
    )


def _title(package: Package) -> str:
    title = next((package.description[name][0] for name in _TITLE_FIELDS if name in package.description), "")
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
            run.line(f"  {format_time(event.time)}  {event.type:21}  {event.outcome:11}  {event.detail}")

"""`deposit` and `retrieve`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from longhold.cli.base import EXIT_PARTIAL, LABEL, PATH, Invocation, command, group_option, queue_options
from longhold.cli.report import exit_code, hand_over, job_json, print_result, run_job, run_under_bar
from longhold.model import Job, Progress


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
    codes = set()

    def start(path: str, progress: Progress) -> Job:
        return run.archive.deposit(path, identifier, group=group, check=check, progress=progress).job

    def jobs() -> Iterator[Job]:
        for path in packages:
            job = run_under_bar(run, partial(start, path))
            codes.add(exit_code(job))
            yield job

    if run.as_json:
        ended = list(jobs())
        run.json(tickets=(job_json(run, job) for job in ended))
    for job in ended if run.as_json else jobs():
        print_result(run, job)
    return codes.pop() if len(codes) == 1 else EXIT_PARTIAL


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
        return hand_over(run, run.archive.retrieve(identifier, queue=True, **options), follow)
    return run_job(run, lambda progress: run.archive.retrieve(identifier, progress=progress, **options))

"""The commands `identify` and `scan`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click

from longhold.cli.base import LABEL, F, Invocation, command, queue_options, tag_option
from longhold.cli.exit_codes import EXIT_FAILED
from longhold.cli.job_output import (
    exit_code,
    job_json,
    print_result,
    report_queued,
    run_job,
    run_with_progress,
)
from longhold.errors import NotFound
from longhold.model import Job, Progress
from longhold.service import later_checks
from longhold.service.operation import ById, Operation


def _selection(function: F) -> F:
    for decorate in (
        queue_options,
        click.option("--all", "everything", is_flag=True, help="Check every holding that you can see."),
        tag_option("Check the holdings that have this tag. You can repeat this option."),
        click.argument("label", type=LABEL, required=False),
    ):
        function = decorate(function)
    return function


@command
@_selection
def identify(run: Invocation, **options: Any) -> int:
    """Identify and check the formats of stored files.

    The command reads the files in all versions of the holding LABEL, whether they were put or deposited. It
    notes each file's format, for `find --format` and `report`. It lists the files that are empty, that do not
    open, or whose format is doubtful. No file is changed.

    \b
    Examples:
      longhold identify photos
      longhold identify --tag project:atlas
    """
    return _check(run, later_checks.identify, **options)


@command
@_selection
def scan(run: Invocation, **options: Any) -> int:
    """Scan stored files for viruses.

    The command reads the files in all versions of the holding LABEL, whether they were put or deposited, and
    sends them to the virus scanner (scan.clamd). No file is changed or removed.

    The exit code is 1 if a file is infected or cannot be read, and 3 if the scanner could not check every
    file.

    \b
    Examples:
      longhold scan photos
      longhold scan --all
    """
    return _check(run, later_checks.scan, **options)


def _check(
    run: Invocation,
    operation: Operation[ById, Job],
    label: str | None,
    tags: dict[str, str],
    everything: bool,
    queue: bool,
    follow: bool,
) -> int:
    if (label is not None) + bool(tags) + everything != 1:
        raise click.UsageError("Give either the LABEL of a holding, or --tag, or --all.")
    archive = run.archive
    if label is not None:
        start = partial(archive.run_job, operation, ById(archive.holding(label).id))
        return report_queued(run, start(queue=True), follow) if queue or follow else run_job(run, start)
    if not (ids := [holding.id for holding in archive.holdings(tags)]):
        raise NotFound("no holding has these tags" if tags else "the archive has no holdings")
    codes = {0}

    def jobs() -> Iterator[Job]:
        for holding_id in ids:
            start = partial(archive.run_job, operation, ById(holding_id))
            if queue and not follow:
                yield start(queue=True)
                continue
            job = run_with_progress(run, _following(run, start) if follow else start)
            codes.add(exit_code(job))
            yield job

    if run.as_json:
        run.json(jobs=(job_json(run, job) for job in jobs()))
    else:
        for job in jobs():
            report_queued(run, job, False) if queue and not follow else print_result(run, job)
    return EXIT_FAILED if EXIT_FAILED in codes else max(codes)


def _following(run: Invocation, start: Callable[..., Job]) -> Callable[[Progress], Job]:
    return lambda progress: run.archive.follow(start(queue=True).id, progress=progress)

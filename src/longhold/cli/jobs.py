"""The commands `status`, `retry`, `cancel` and `notify`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import click

from longhold.cli.base import Invocation, command, queue_options
from longhold.cli.findings import print_all
from longhold.cli.job_output import (
    blockers,
    follow_job,
    job_json,
    job_noun,
    job_summary,
    report_queued,
    run_job,
)
from longhold.cli.output import STORE_PURPOSES, format_copies, format_size, format_time
from longhold.cli.sync_warnings import warns_if_stale
from longhold.errors import NotFound, UsageError
from longhold.model import ACTIVE_STATES, BY_CLIENT, TICKET_KINDS, Job, as_json
from longhold.util.names import show
from longhold.util.units import count

_RECENT = 20
_KINDS_THAT_COUNT_FILES = ("put", "get", "diff", "retrieve", *TICKET_KINDS)


@command
@click.argument("name", required=False, metavar="[JOB]")
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help=f"List all jobs instead of the last {_RECENT}. With a package's name as JOB, list all its tickets.",
)
@click.option("--follow", is_flag=True, help="Wait until JOB has ended, and return the job's exit code.")
@warns_if_stale
def status(run: Invocation, name: str | None, show_all: bool, follow: bool) -> int:
    """List recent jobs, or show the details of one job.

    Each put, get, deposit or check is a job with a number. The job for a deposited package is also called a
    ticket. Without JOB, this lists the most recent jobs. With JOB, it shows the job's history and every
    problem that the job found.

    JOB is the job's number. For a deposit, it can also be the package's file name or identifier, which
    shows the newest ticket for that package.

    \b
    Examples:
      longhold status
      longhold status 12 --follow
    """
    if follow:
        if name is None or show_all:
            raise click.UsageError("--follow needs a JOB, and cannot be combined with --all.")
        return follow_job(run, next(_jobs_named(run, name)).id)
    if name is not None and not show_all:
        _print_job(run, next(_jobs_named(run, name)))
    else:
        _list_jobs(run, name, show_all)
    return 0


def _list_jobs(run: Invocation, name: str | None, show_all: bool) -> None:
    jobs = islice(
        run.archive.jobs() if name is None else _jobs_named(run, name), None if show_all else _RECENT
    )
    if run.as_json:
        run.json(jobs=map(as_json.job, jobs), copies=as_json.plain(run.archive.copies()))
        return
    rows = (
        (
            str(job.id),
            job.kind,
            job.label or _file_name(run, job),
            _state(job),
            f"{job.tally.files:,}" if job.kind in _KINDS_THAT_COUNT_FILES else "",
            format_size(job.tally.size),
            format_time(job.created),
        )
        for job in jobs
    )
    headings = ("JOB", "KIND", "LABEL", "STATE", "FILES", "SIZE", "STARTED")
    if not run.table(headings, rows, right=("JOB", "FILES", "SIZE")):
        run.message("There are no jobs yet.")
    if name is None and run.has_several_stores:
        shares = (
            (
                share.store,
                STORE_PURPOSES[share.use],
                f"{share.packs:,}",
                format_size(share.size),
                count(share.short, "pack") if share.short else "",
            )
            for share in run.archive.copies().stores
        )
        run.line("\nThe stores keep the data in tar files, called packs:")
        run.table(("STORE", "PURPOSE", "GOOD PACKS", "SIZE", "MISSING OR DAMAGED"), shares, right=("SIZE",))


def _jobs_named(run: Invocation, name: str) -> Iterator[Job]:
    if re.fullmatch("[0-9]{1,18}", name):
        with suppress(NotFound):
            return iter([run.archive.job(int(name))])
    jobs = (ticket.job for ticket in run.archive.tickets(name))
    if first := next(jobs, None):
        return chain([first], jobs)
    raise NotFound(f"there is no job or ticket '{show(name)}'", "To list the jobs, run `longhold status`.")


def _file_name(run: Invocation, job: Job) -> str:
    return show(run.archive.ticket(job.id).file_name) if job.kind in TICKET_KINDS else ""


def _how_to_resume(job: Job) -> str:
    command = "the same command again" if job.origin == BY_CLIENT else f"`longhold retry {job.id}`"
    return f"To continue the job, run {command}."


def _state(job: Job) -> str:
    if job.state == "partial":
        return "found problems" if job.kind in ("verify", "diff") else "done in part"
    return "waiting" if job.waiting_for else job.state


def _print_job(run: Invocation, job: Job) -> None:
    steps, findings = run.archive.steps(job.id), run.archive.findings(job.id)
    job_blockers = list(blockers(run, job))
    if run.as_json:
        run.json(**job_json(run, job), steps=map(as_json.plain, steps), obstacles=job_blockers)
        return
    subject = f" '{job.label}'" if job.label else ""
    if job.kind in TICKET_KINDS:
        ticket = run.archive.ticket(job.id)
        subject += f" from {show(ticket.file_name)}"
        subject += f", replacing the interrupted ticket {ticket.previous}" if ticket.previous else ""
        subject += f", replaced by ticket {ticket.next}" if ticket.next else ""
    run.line(f"{job_noun(job).title()} {job.id}: {job.kind}{subject}, by {job.owner}: {_state(job)}")
    for step in steps:
        run.line(f"  {step.time.astimezone():%Y-%m-%d %H:%M:%S}  {step.name}  {step.detail}".rstrip())
    print_all(run.line, findings)
    if job.state in ("done", "partial"):
        run.line(job_summary(run, job))
    elif job.waiting_for:
        run.line(f"Waiting for {job.waiting_for}")
    elif job.kind not in TICKET_KINDS:
        total = format_size(job.tally.planned_size) + (" or more" if job.planning else "")
        advice = "" if job.state in ACTIVE_STATES else f" {_how_to_resume(job)}"
        run.line(f"The job has processed {format_size(job.tally.size)} of {total}.{advice}")
    if job.workers:
        run.line(f"The job is running in these processes (host:process id): {', '.join(job.workers)}.")
    elif job.state in ACTIVE_STATES and not (job.waiting_for or job_blockers):
        run.line("The job is waiting for a free worker.")
    if job.label and job.kind in ("put", "deposit") and run.has_several_stores:
        with suppress(NotFound, UsageError):
            run.line(f"Stores: {format_copies(run.archive.copies(job.label))}.")
    for blocker in job_blockers:
        run.line(blocker)


@command
@click.argument("job_id", type=int, required=False, metavar="[JOB]")
@queue_options
@click.option(
    "--outage",
    is_flag=True,
    help="Instead of one JOB, retry every deposit that failed because a store was down.",
)
def retry(run: Invocation, job_id: int | None, queue: bool, follow: bool, outage: bool) -> int:
    """Run a failed, stopped or partly done job again.

    JOB is the job's number, as `longhold status` shows it. The work that the job has already finished is
    not repeated.

    \b
    Examples:
      longhold retry 12
      longhold retry --outage
    """
    if outage == (job_id is not None) or (outage and follow):
        raise click.UsageError("Give either the number of a job, or --outage without other options.")
    if job_id is None:
        queued = run.archive.retry_outage()
        run.json(tickets=queued) if run.as_json else run.line(f"Queued {count(len(queued), 'ticket')} again.")
        return 0
    if queue or follow:
        return report_queued(run, run.archive.retry(job_id, queue=True), follow)
    return run_job(run, lambda progress: run.archive.retry(job_id, progress=progress))


@command
@click.argument("job_id", type=int, metavar="JOB")
def cancel(run: Invocation, job_id: int) -> None:
    """Stop a job that is running or waiting.

    JOB is the job's number, as `longhold status` shows it. The job may be running in another terminal or on
    a server. The files that it has already stored or restored are kept, and `longhold retry` continues it.

    \b
    Examples:
      longhold cancel 12
    """
    job = run.archive.cancel(job_id)
    if run.as_json:
        run.json(**as_json.job(job))
    else:
        run.line(f"Cancelled job {job.id}. {_how_to_resume(job)}")


@command
@click.argument("job_id", type=int, metavar="JOB")
@click.argument("address")
def notify(run: Invocation, job_id: int, address: str) -> None:
    """Ask for an email when a job ends.

    JOB is the job's number, and ADDRESS is the email address. The email is sent by a running server
    (`longhold serve` or `longhold run`), which must have a mail server in its settings.

    \b
    Examples:
      longhold notify 12 ada@example.org
    """
    run.archive.notify(job_id, address)
    run.json(job=job_id, address=address) if run.as_json else run.line(
        f"An email will be sent to {address} when job {job_id} ends."
    )

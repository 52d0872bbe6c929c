"""`status`, `retry` and `cancel`."""

from itertools import islice

import click

from longhold.cli import as_json
from longhold.cli.base import Invocation, command
from longhold.cli.output import finding_line, size, when
from longhold.cli.report import run_job, summary
from longhold.model import ACTIVE_STATES, Job

_RECENT = 20


@command
@click.argument("job_id", type=int, required=False, metavar="[JOB]")
@click.option("--all", "show_all", is_flag=True, help=f"List every job, not only the last {_RECENT}.")
def status(run: Invocation, job_id: int | None, show_all: bool) -> None:
    """List jobs, or show one with its history and findings."""
    if job_id is not None:
        _show(run, run.archive.job(job_id))
        return
    jobs = islice(run.archive.jobs(), None if show_all else _RECENT)
    if run.as_json:
        run.json(jobs=map(as_json.job, jobs))
        return
    rows = (
        (
            str(j.id),
            j.kind,
            j.label or "",
            _state(j),
            f"{j.tally.files:,}",
            size(j.tally.size),
            when(j.created),
        )
        for j in jobs
    )
    heads = ("JOB", "KIND", "LABEL", "STATE", "FILES", "SIZE", "STARTED")
    if not run.table(heads, rows, right=("JOB", "FILES", "SIZE")):
        run.say("No jobs yet.")


def _state(job: Job) -> str:
    return "waiting" if job.waiting_for else job.state


def _show(run: Invocation, job: Job) -> None:
    steps, findings = run.archive.steps(job.id), run.archive.findings(job.id)
    if run.as_json:
        run.json(**as_json.job(job), steps=map(as_json.plain, steps), findings=map(as_json.finding, findings))
        return
    subject = f" '{job.label}'" if job.label else ""
    run.line(f"Job {job.id}: {job.kind}{subject}, by {job.owner}: {_state(job)}")
    for step in steps:
        run.line(f"  {step.time.astimezone():%Y-%m-%d %H:%M:%S}  {step.name}  {step.detail}".rstrip())
    for finding in findings:
        run.line(finding_line(finding))
    if job.state in ("done", "partial"):
        run.line(summary(job))
    elif job.waiting_for:
        run.line(f"Waiting for {job.waiting_for}")
    else:
        total = size(job.tally.planned_size) + (" or more" if job.planning else "")
        advice = "" if job.state in ACTIVE_STATES else f" `longhold retry {job.id}` goes on from there."
        run.line(f"{size(job.tally.size)} of {total} so far.{advice}")


@command
@click.argument("job_id", type=int, metavar="JOB")
def retry(run: Invocation, job_id: int) -> int:
    """Run a job again that failed, was stopped or was done in part.

    What it had finished is not done twice.
    """
    return run_job(run, lambda progress: run.archive.retry(job_id, progress=progress))


@command
@click.argument("job_id", type=int, metavar="JOB")
def cancel(run: Invocation, job_id: int) -> None:
    """Stop a job, in whichever process it runs.

    What it has stored or restored stays, and `retry` goes on from there.
    """
    job = run.archive.cancel(job_id)
    if run.as_json:
        run.json(**as_json.job(job))
    else:
        run.line(f"Cancelled job {job.id}. `longhold retry {job.id}` takes it up again.")

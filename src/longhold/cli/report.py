"""Run a job under a progress bar, and say how it ended."""

from collections import Counter
from collections.abc import Callable

from longhold.cli import as_json
from longhold.cli.base import EXIT_FAILED, EXIT_PARTIAL, Invocation
from longhold.cli.output import contents, finding_line, size
from longhold.cli.progress import Bar
from longhold.errors import JobFailed
from longhold.jobs.crew import Progress
from longhold.model import Job, Tally
from longhold.names import count

_SHOWN = {"failed": 20, "skipped": 20, "note": 5}


def run_job(run: Invocation, start: Callable[[Progress], Job]) -> int:
    try:
        with Bar(run) as bar:
            job = start(bar.follow)
    except JobFailed as failure:
        job = run.archive.job(failure.job_id)
    if run.as_json:
        run.json(**as_json.job(job), findings=map(as_json.finding, run.archive.findings(job.id)))
    else:
        _print_findings(run, job)
    if job.state not in ("done", "partial"):
        run.say(f"longhold: job {job.id} " + (f"failed: {job.error}" if job.error else f"was {job.state}"))
        return EXIT_FAILED
    if not run.as_json:
        run.line(f"{summary(job)} (job {job.id})")
    if job.state == "done":
        return 0
    return EXIT_FAILED if job.kind == "verify" else EXIT_PARTIAL


def _print_findings(run: Invocation, job: Job) -> None:
    seen: Counter[str] = Counter()
    for finding in run.archive.findings(job.id):
        seen[finding.severity] += 1
        # The damage that `verify` finds is its result, and is listed in full.
        if job.kind == "verify":
            run.line(finding_line(finding))
        # However many notes there are, the one about the archive's own home must be seen.
        elif seen[finding.severity] <= _SHOWN[finding.severity] or finding.code == "own-home":
            run.say(finding_line(finding))
        else:
            seen["hidden"] += 1
    if seen["hidden"]:
        run.say(f"... and {seen['hidden']:,} more: `longhold status {job.id}` lists all.")


def summary(job: Job) -> str:
    tally, place = job.tally, f"version {job.version} of '{job.label}'"
    copies = f"{count(tally.packs, 'pack')} ({size(tally.size)})"
    if job.kind == "verify":
        return f"Verified {copies}: {count(tally.failed, 'fault') if tally.failed else 'no damage'} found."
    if job.kind == "migrate":
        text = f"copied {copies}" if tally.packs or tally.failed else "no copy was missing"
    elif job.kind == "get":
        text = f"restored {contents(tally)} from {place}"
    else:
        text = f"stored {contents(tally)} as {place}" if tally.packs else f"nothing new to store in {place}"
    return sentence(text, tally, "already there" if job.kind == "get" else "unchanged")


def sentence(text: str, tally: Tally, unchanged: str, opening: str | None = None) -> str:
    extras = {
        unchanged: tally.unchanged,
        "gone": tally.removed,
        "failed": tally.failed,
        "skipped": tally.skipped,
    }
    parts = [text, *(f"{number:,} {word}" for word, number in extras.items() if number)]
    if tally.notes:
        parts.append(count(tally.notes, "note"))
    return f"{opening or ('Done in part' if tally.is_partial else 'Done')}: {'; '.join(parts)}."

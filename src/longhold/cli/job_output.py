"""Run or follow a job under a progress bar, and print how it ended."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from longhold.cli.base import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PARTIAL, Invocation
from longhold.cli.output import ProgressBar, format_contents, format_finding, format_size
from longhold.errors import JobFailed
from longhold.model import TICKET_KINDS, Job, Progress, Tally, Ticket, as_json
from longhold.util.names import show
from longhold.util.units import count

_MAX_FINDINGS = {"failed": 20, "skipped": 20, "note": 5}
_BLOCKER_POLL_SECONDS = 2


def run_job(run: Invocation, start: Callable[[Progress], Job]) -> int:
    job = run_with_progress(run, start)
    if run.as_json:
        run.json(**job_json(run, job))
    print_result(run, job)
    return exit_code(job)


def report_queued(run: Invocation, job: Job, follow: bool) -> int:
    """Print that a job was queued for the workers, or follow it to its end. Return the exit code."""
    if follow:
        return follow_job(run, job.id)
    if run.as_json:
        run.json(**job_json(run, job))
    elif job.kind == "retrieve":
        run.line(f"Queued: a retriever will build {show(run.archive.dip_path(job.id))}. (job {job.id})")
    else:
        run.line(f"Queued as {job_noun(job)} {job.id}. `longhold status {job.id} --follow` waits for it.")
    for blocker in blockers(run, job):
        run.message(blocker)
    return 0


def follow_job(run: Invocation, job_id: int) -> int:
    printed: set[str] = set()
    next_check = time.monotonic() + _BLOCKER_POLL_SECONDS

    def follow(progress: Progress) -> Job:
        def watch(job: Job) -> None:
            nonlocal next_check
            progress(job)
            if time.monotonic() > next_check:
                next_check = time.monotonic() + _BLOCKER_POLL_SECONDS
                for blocker in set(blockers(run, job)) - printed:
                    printed.add(blocker)
                    run.message(blocker)

        return run.archive.follow(job_id, progress=watch)

    try:
        return run_job(run, follow)
    except KeyboardInterrupt:
        run.error("interrupted", f"stopped following. The job goes on; `longhold cancel {job_id}` stops it.")
        return EXIT_INTERRUPTED


def blockers(run: Invocation, job: Job) -> Iterator[str]:
    """Yield the reasons why the workers cannot run the job now."""
    yield from run.archive.obstacles(job.id)
    prefixes = ("stores.", "download.") if job.kind == "retrieve" else "stores."
    yield from (difference for difference in run.archive.differences() if difference.startswith(prefixes))


def run_with_progress(run: Invocation, start: Callable[[Progress], Job]) -> Job:
    try:
        with ProgressBar(run) as bar:
            job = start(bar.show_job)
    except JobFailed as failure:
        job = run.archive.job(failure.job_id)
    if job.has_changed_holdings:
        run.changes.append(f"{job_noun(job)} {job.id} has changed the archive")
    return job


def job_json(run: Invocation, job: Job) -> as_json.Json:
    fields = as_json.ticket(run.archive.ticket(job.id)) if job.kind in TICKET_KINDS else as_json.job(job)
    if job.kind == "retrieve":
        fields |= as_json.name("path", run.archive.dip_path(job.id))
    return fields | {"findings": map(as_json.finding, run.archive.findings(job.id))}


def print_result(run: Invocation, job: Job) -> None:
    """Print the job's findings and summary. With --json, print only the message of a failure."""
    name = f"{job_noun(job)} {job.id}"
    if not run.as_json:
        _print_findings(run, job)
    if job.state not in ("done", "partial"):
        if job.kind in TICKET_KINDS:
            name += f" for {show(run.archive.ticket(job.id).file_name)}"
        run.message(f"longhold: {name} " + (f"failed: {job.error}" if job.error else f"was {job.state}"))
        if job.has_changed_holdings:
            run.message(
                f"Done in part: {_changes_made(job)}. To finish, run the same command again. ({name})"
            )
    elif not run.as_json:
        run.line(f"{job_summary(run, job)} ({name})")


def _changes_made(job: Job) -> str:
    if job.kind == "purge":
        return (
            f"made {count(job.tally.removed, 'deletion')} final, and rewrote {count(job.tally.packs, 'pack')}"
        )
    return f"what was stored so far stays in version {job.version} of '{job.label}'"


def job_noun(job: Job) -> str:
    """Return the word that users know this kind of job by."""
    return "ticket" if job.kind in TICKET_KINDS else "job"


def exit_code(job: Job) -> int:
    if job.state not in ("done", "partial"):
        return EXIT_PARTIAL if job.has_changed_holdings else EXIT_FAILED
    if job.kind == "verify" and job.tally.is_partial:
        return EXIT_FAILED
    return EXIT_PARTIAL if job.tally.is_partial else 0


def _print_findings(run: Invocation, job: Job) -> None:
    seen: Counter[str] = Counter()
    for finding in run.archive.findings(job.id):
        seen[finding.severity] += 1
        # The damage that `verify` finds is its result, and is listed in full.
        if job.kind == "verify":
            run.line(format_finding(finding))
        # The note about the archive's own home is always shown, however many notes there are.
        elif seen[finding.severity] <= _MAX_FINDINGS[finding.severity] or finding.code == "own-home":
            run.message(format_finding(finding))
        else:
            seen["hidden"] += 1
    if seen["hidden"]:
        run.message(f"... and {seen['hidden']:,} more: `longhold status {job.id}` lists all.")


def job_summary(run: Invocation, job: Job) -> str:
    if job.kind in TICKET_KINDS:
        return _ticket_summary(run.archive.ticket(job.id))
    tally, version = job.tally, f"version {job.version} of '{job.label}'"
    copies = f"{count(tally.packs, 'pack')} ({format_size(tally.size)})"
    if job.kind == "verify":
        return _verify_summary(run, job, copies)
    if job.kind == "backup":
        return (
            f"Done: saved the catalog as {run.archive.steps(job.id)[-2].detail} ({format_size(tally.size)})."
        )
    if job.kind == "purge":
        text = f"made {count(tally.removed, 'deletion')} final, and rewrote {count(tally.packs, 'pack')}"
        if not (tally.removed or tally.packs):
            text = "no deletion became final"
        text += "" if tally.is_partial else "; no store has bytes left to remove"
        return closing_line(text, replace(tally, removed=0), "")
    if job.kind == "diff":
        return f"Compared with '{job.label}': {count(tally.failed, 'difference')} in the way of deleting."
    if job.kind == "migrate":
        text = f"copied {copies}" if tally.packs or tally.failed else "every store is up to date"
    elif job.kind == "evict":
        text = f"evicted {copies}" if tally.packs or tally.skipped else "nothing had to be evicted"
    elif job.kind == "stage":
        return closing_line(
            f"recalled {copies}" if tally.packs else "nothing was offline", tally, "online already"
        )
    elif job.kind == "retrieve":
        text = f"wrote {format_contents(tally)} from {version} to {show(run.archive.dip_path(job.id))}"
    elif job.kind == "get":
        text = f"restored {format_contents(tally)} from {version}"
    else:
        text = (
            f"stored {format_contents(tally)} as {version}"
            if tally.packs
            else f"nothing new to store in {version}"
        )
    return closing_line(text, tally, "already there" if job.kind == "get" else "unchanged")


def _verify_summary(run: Invocation, job: Job, copies: str) -> str:
    tally, codes = job.tally, Counter(finding.code for finding in run.archive.findings(job.id))
    offline = f", and looked at {tally.unchanged:,} on tape without a recall" if tally.unchanged else ""
    damage = tally.failed - codes["not-copied"] - codes["store-down"]
    faults = count(damage, "fault") if damage else "no damage"
    if codes["repaired"]:
        results = [f"{count(codes['repaired'], 'repair')} made, and {faults} left"]
    else:
        results = [f"{faults} found"] if damage or not tally.failed else []
    if codes["store-down"]:
        results.append("a store could not be checked")
    if codes["not-copied"]:
        results.append(f"copies are missing from {count(codes['not-copied'], 'store')}")
    is_repairable = codes["bad-copy"] or codes["bad-record"]
    is_worth_repair = damage and is_repairable and not (codes["repaired"] or codes["not-repaired"])
    advice = " `longhold verify --repair` mends what it can." if is_worth_repair else ""
    return f"Verified {copies}{offline}: {'; '.join(results)}.{advice}"


def closing_line(text: str, tally: Tally, unchanged: str, opening: str | None = None) -> str:
    """Return a closing line, as in "Done: TEXT; 2 unchanged; 1 failed."

    `unchanged` is the wording for the files that needed no work.
    """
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


def _ticket_summary(ticket: Ticket) -> str:
    job, name = ticket.job, show(ticket.file_name)
    aip, files = (
        f"AIP {ticket.aip} of '{ticket.identifier}'",
        f"{count(job.tally.files, 'file')} ({format_size(job.tally.size)})",
    )
    text = {
        None: f"Valid: {name} would be taken as '{ticket.identifier}', with {files}; nothing was stored",
        "stored": f"Done: stored {name}, {files}, as {aip}",
        "updated": f"Done: {name} is the new metadata of {aip}",
        "duplicate": f"Done: {name} is already stored, undamaged, as {aip}",
    }[ticket.outcome]
    scan = (
        "no virus found"
        if ticket.scan == "clean"
        else "NOT scanned for viruses" + " in full" * job.tally.is_partial
    )
    return f"{text}; profile {ticket.profile}; {scan}; schemas used: {', '.join(ticket.schemas) or 'none'}."

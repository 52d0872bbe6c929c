"""Run or follow a job under a progress bar, and print how it ended."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from longhold.cli.base import Invocation
from longhold.cli.exit_codes import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PARTIAL
from longhold.cli.findings import SERIOUS_NOTES, print_all, print_some
from longhold.cli.output import ProgressBar, format_contents, format_size, format_time
from longhold.errors import JobFailed, Refused
from longhold.model import MAX_IGNORED_COUNT, TICKET_KINDS, Finding, Job, Progress, Tally, Ticket, as_json
from longhold.util.names import show
from longhold.util.units import count

_BLOCKER_POLL_SECONDS = 2
_FILE_CODES = ("damaged", "lost", "unreadable")
# These notes say nothing against a package.
_HARMLESS_CODES = (
    "not-scanned",
    "identifier",
    "litter",
    "bag-count",
    "manifest-style",
    "normalised",
    "unlisted",
)
_PROFILES = {
    "bagit": "a BagIt bag",
    "eark": "an E-ARK package",
    "uof": "a koala package",
    "plain": "plain files",
}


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
        run.line(
            f"Queued: a worker will write the package to {show(run.archive.dip_path(job.id))}. (job {job.id})"
        )
    else:
        run.line(
            f"Queued as {job_noun(job)} {job.id}. To wait for it, run `longhold status {job.id} --follow`."
        )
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
        advice = f"To stop the job, run `longhold cancel {job_id}`."
        run.error("interrupted", f"you stopped waiting, but job {job_id} continues. {advice}")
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
        run.message(f"longhold: {name} {_failure(job, has_printed_findings=not run.as_json)}")
        if job.has_changed_holdings:
            run.message(
                f"Done in part: {_changes_made(job)}. To finish, run the same command again. ({name})"
            )
    elif not run.as_json:
        run.line(job_summary(run, job) + ("" if run.is_read_only else f" ({name})"))


def _failure(job: Job, has_printed_findings: bool) -> str:
    if has_printed_findings and job.error_code == Refused.code and job.tally.failed:
        problems = "problem" if job.tally.failed == 1 else f"{job.tally.failed:,} problems"
        if job.kind == "check":
            return f"failed: the package would be refused because of the {problems} above."
        return f"failed: the package was refused because of the {problems} above. Nothing was stored."
    return f"failed: {job.error}" if job.error else f"was {job.state}"


def _changes_made(job: Job) -> str:
    if job.kind == "purge":
        return _purged(job.tally)
    return f"the files stored so far are kept in version {job.version} of '{job.label}'"


def _purged(tally: Tally) -> str:
    rewritten = f", and rewrote {count(tally.packs, 'pack')} without the deleted files" if tally.packs else ""
    return f"made {count(tally.removed, 'deletion')} permanent{rewritten}"


def job_noun(job: Job) -> str:
    """Return the word that users know this kind of job by."""
    return "ticket" if job.kind in TICKET_KINDS else "job"


def exit_code(job: Job) -> int:
    if job.state not in ("done", "partial"):
        return EXIT_PARTIAL if job.has_changed_holdings else EXIT_FAILED
    if job.kind == "verify" and job.tally.is_partial:
        return EXIT_FAILED
    if job.kind in ("identify", "scan") and job.tally.failed:
        return EXIT_FAILED
    return EXIT_PARTIAL if job.tally.is_partial else 0


def _print_findings(run: Invocation, job: Job) -> None:
    if job.kind == "verify":
        _print_damage(run, job)
    elif job.kind in ("identify", "scan"):  # The findings are the result.
        print_all(run.line, run.archive.findings(job.id))
    else:
        print_some(run.message, run.archive.findings(job.id), f"run `longhold status {job.id}`")


def _print_damage(run: Invocation, job: Job) -> None:
    """The damage that `verify` finds is its result. A damaged file has a finding, and so has its copy."""
    has_files = any(finding.code in _FILE_CODES for finding in run.archive.findings(job.id))

    def findings(of_copies: bool) -> Iterator[Finding]:
        everything = run.archive.findings(job.id)
        return (one for one in everything if (has_files and one.code == "bad-copy") == of_copies)

    print_all(run.line, findings(of_copies=False))
    if any(findings(of_copies=True)):
        run.line("The damage is in these places:")
        for finding in findings(of_copies=True):
            run.line(f"    {finding.reason}")


def job_summary(run: Invocation, job: Job) -> str:
    if job.kind in TICKET_KINDS:
        return _ticket_summary(run.archive.ticket(job.id), run.archive.findings(job.id))
    tally, version = job.tally, f"version {job.version} of '{job.label}'"
    copies = f"{count(tally.packs, 'pack')} ({format_size(tally.size)})"
    if job.kind == "verify":
        return _verify_summary(run, job)
    if job.kind in ("identify", "scan"):
        return _check_summary(run, job)
    if job.kind == "backup":
        size = f" ({format_size(tally.size)})" if tally.size else ""  # A backup cannot contain its own size.
        return f"Done: saved the catalog as {run.archive.steps(job.id)[-2].detail}{size}."
    if job.kind == "purge":
        return _purge_summary(run, job)
    if job.kind == "diff":
        if not tally.failed:
            return f"Compared with '{job.label}': everything is archived, so you may delete the original."
        paths = count(tally.failed, "path is", "paths are")
        return f"Compared with '{job.label}': {paths} not safely archived, so do not delete the original."
    if job.kind == "migrate":
        text = f"copied {copies}" if tally.packs or tally.failed else "every connected store is up to date"
    elif job.kind == "import":
        text = f"imported {format_contents(tally)}" if tally.packs else "NLDS has no new files"
    elif job.kind == "convert":
        text = f"converted {format_contents(tally)}" if tally.packs else "no file was converted"
    elif job.kind == "evict":
        text = f"removed the copies of {copies}" if tally.packs else "no copy was removed"
    elif job.kind == "stage":
        size = format_size(tally.size)
        text = f"recalled {size} from tape" if tally.packs else "nothing had to be recalled from tape"
        return closing_line(text, replace(tally, unchanged=0), "")
    elif job.kind == "retrieve":
        text = f"wrote {format_contents(tally)} from {version} to {show(run.archive.dip_path(job.id))}"
    elif job.kind == "get":
        text = f"restored {format_contents(tally)} from {version}"
    elif tally.packs:
        text = f"stored {format_contents(tally)} as {version}{already_stored(tally)}"
    else:
        text = f"there was nothing new to store, so {version} is still the newest"
    return closing_line(text, tally, "already in the target folder" if job.kind == "get" else "unchanged")


def already_stored(tally: Tally) -> str:
    size = format_size(tally.reused_size)
    return (
        f"; {size} of that takes no extra space, because equal content is stored once"
        if tally.reused_size
        else ""
    )


def _check_summary(run: Invocation, job: Job) -> str:
    tally, files = (
        job.tally,
        f"{count(job.tally.files, 'file')} ({format_size(job.tally.size)}) in '{job.label}'",
    )
    codes = Counter(finding.code for finding in run.archive.findings(job.id))
    if job.kind == "identify":
        results = [count(tally.notes, "finding") if tally.notes else "found no flaw"]
    else:
        results = [
            count(codes["infected"], "file is infected", "files are infected")
            if codes["infected"]
            else "found no virus"
        ]
        results += ["the scanner could not check everything"] * bool(tally.skipped)
    results += [f"{count(codes['damaged'], 'file')} could not be read"] * bool(codes["damaged"])
    return (
        f"Checked {files} for {'viruses' if job.kind == 'scan' else 'their formats'}: {'; '.join(results)}."
    )


def _purge_summary(run: Invocation, job: Job) -> str:
    tally = job.tally
    text = _purged(tally) if tally.removed or tally.packs else "no deletion was made permanent"
    summary = closing_line(text, replace(tally, removed=0), "")
    if waiting := [deletion.due for deletion in run.archive.deletions()]:
        deletions = count(len(waiting), "deletion is", "deletions are")
        return (
            f"{summary} {deletions} not purged yet. The next grace period ends at "
            f"{format_time(min(waiting))}."
        )
    return summary if tally.is_partial else f"{summary} Nothing else is waiting to be purged."


def _verify_summary(run: Invocation, job: Job) -> str:
    found = Counter((finding.code, finding.severity) for finding in run.archive.findings(job.id))
    tally, codes = job.tally, Counter(code for code, _ in found.elements())
    damage = tally.failed - found["not-copied", "failed"] - found["store-down", "failed"]
    files = sum(codes[code] for code in _FILE_CODES)
    # A damaged file has two findings: one for the file, and one for the copy that contains it.
    is_only_in_files = files and damage == files + codes["bad-copy"]
    what = f"damage in {count(files, 'file')}" if is_only_in_files else count(damage, "problem")
    if codes["repaired"]:
        left = f"could not repair {what}" if damage else "no damage remains"
        results = [f"made {count(codes['repaired'], 'repair')}, and {left}"]
    elif damage:
        results = [f"found {what}"]
    else:
        results = [] if tally.failed else ["found no damage"]
    if codes["store-down"]:
        results.append("a store could not be checked")
    if codes["not-copied"]:
        results.append(f"copies are missing from {count(codes['not-copied'], 'store')}")
    text = f"Checked {format_size(tally.size)} of stored data: {'; '.join(results)}."
    if tally.unchanged:
        on_tape = count(tally.unchanged, "copy on tape was", "copies on tape were")
        text += f" {on_tape} not read, and only compared with what the tape system reports."
    is_repairable = codes["damaged"] or codes["bad-record"] or (codes["bad-copy"] and not codes["lost"])
    if damage and is_repairable and not (codes["repaired"] or codes["not-repaired"]):
        where = " in the archive's own installation" if run.is_read_only else ""
        text += f" To repair the damage, run `longhold verify --repair`{where}."
    return text


def closing_line(text: str, tally: Tally, unchanged: str, opening: str | None = None) -> str:
    """Return a closing line, as in "Done: TEXT; 2 paths unchanged; 1 failed."

    `unchanged` is the wording for the files that needed no work.
    """
    paths = {unchanged: tally.unchanged, "no longer on disk": tally.removed}
    problems = {"failed": tally.failed, "skipped": tally.skipped}
    parts = [text, *(f"{count(number, 'path')} {words}" for words, number in paths.items() if number)]
    if tally.ignored:
        parts.append(
            "at least " * (tally.ignored >= MAX_IGNORED_COUNT) + f"{count(tally.ignored, 'file')} ignored"
        )
    parts += [f"{number:,} {word}" for word, number in problems.items() if number]
    if tally.notes:
        parts.append(count(tally.notes, "note"))
    return f"{opening or ('Done in part' if tally.is_partial else 'Done')}: {'; '.join(parts)}."


def _ticket_summary(ticket: Ticket, findings: Iterator[Finding]) -> str:
    kinds = {(finding.code, finding.requirement) for finding in findings}
    broken = {requirement for _, requirement in kinds if requirement}
    verdict = "Acceptable, with notes" if any(code not in _HARMLESS_CODES for code, _ in kinds) else "Valid"
    job, name = ticket.job, show(ticket.file_name)
    package = f"package {ticket.aip} of '{ticket.identifier}'"
    files = f"{count(job.tally.files, 'file')}, {format_size(job.tally.size)}"
    if job.tally.reused_size:
        files += f", of which the asset already had {format_size(job.tally.reused_size)}"
    text = {
        None: f"{verdict}: {name} ({files}) would be accepted as '{ticket.identifier}'. Nothing was stored.",
        "stored": f"Done: stored {name} ({files}) as {package}.",
        "updated": f"Done: stored {name} as the new metadata of {package}.",
        "duplicate": f"Done: {name} is already stored as {package}, which is undamaged.",
    }[ticket.outcome]
    checks = f"It was checked as {_PROFILES.get(ticket.profile or '', ticket.profile)}"
    if ticket.schemas:
        checks += f", with the XML schemas {', '.join(ticket.schemas)}"
    if broken:
        checks += f", and it breaks {count(len(broken), 'requirement')}"
    elif any(code in SERIOUS_NOTES for code, _ in kinds):
        checks += ", and the notes above name files that are damaged or not valid"
    if ticket.scan == "clean":
        return f"{text} {checks}. No virus was found."
    return f"{text} {checks}. It was NOT {'fully ' * job.tally.is_partial}scanned for viruses."

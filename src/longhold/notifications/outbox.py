"""Send the email that is queued in the catalog. Jobs only queue email, so no mail server delays them."""

import logging
from datetime import timedelta

from msgspec.structs import replace
from rich.filesize import decimal

from longhold.catalog import Catalog, jobs, notices
from longhold.config.settings import Settings
from longhold.errors import Conflict
from longhold.model import TICKET_KINDS, Email, Job
from longhold.notifications import alerts
from longhold.util.clock import now
from longhold.util.names import check_address
from longhold.util.units import count, duration

_LEAVE_TO_OTHERS_FOR = timedelta(minutes=5)
_GIVE_UP_AFTER = timedelta(days=5)
# While an email is being sent, other processes leave it alone for one timeout per step of SMTP.
_SMTP_STEPS = 10

log = logging.getLogger(__name__)


def follow(catalog: Catalog, settings: Settings, job_id: int, address: str) -> None:
    """Arrange for an email to `address` when the job ends."""
    check_address(address)
    if not settings.mail.host:
        raise Conflict(
            "this archive cannot send mail, because no mail server is configured",
            "An operator can add one with the setting mail.host.",
        )
    with catalog.writing() as tx:
        notices.follow(tx, job_id, address)


def notify_followers(catalog: Catalog, settings: Settings) -> None:
    """Queue an email to each follower of a job that has ended."""
    with catalog.reading() as tx:
        if not notices.due_job_notices(tx):
            return
    with catalog.writing() as tx:
        for job_id, address in notices.due_job_notices(tx):
            notices.unfollow(tx, job_id, address)
            if job := jobs.get(tx, job_id):
                alerts.queue_email(tx, *_job_email(job, settings.web.url), to=[address])


def send_next(catalog: Catalog, settings: Settings) -> bool:
    """Send the next due email. Return False if none is due.

    An email that this process has no settings to send is left to other processes for a while, then dropped.
    """

    def may_take(email: Email) -> bool:
        return (
            bool(settings.mail.host and (email.to or settings.mail.to))
            or email.time < now() - _LEAVE_TO_OTHERS_FOR
        )

    with catalog.reading() as tx:
        if not notices.first_due_mail(tx, may_take):
            return False
    with catalog.writing() as tx:
        if not (found := notices.first_due_mail(tx, may_take)):
            return False
        number, email = found
        notices.postpone_mail(
            tx, number, email, now() + timedelta(seconds=_SMTP_STEPS * settings.mail.timeout_seconds)
        )
    remaining = email.to or settings.mail.to
    try:
        remaining = _send(settings, replace(email, to=remaining))
    finally:
        with catalog.writing() as tx:
            if remaining:
                retry_at = now() + timedelta(seconds=settings.mail.retry_seconds)
                notices.postpone_mail(tx, number, replace(email, to=remaining), retry_at)
            else:
                notices.remove_mail(tx, number)
    return True


def _send(settings: Settings, email: Email) -> list[str]:
    """Send the email, and return the addresses to try again later."""
    from longhold.notifications import smtp  # Slow to load.

    if not settings.mail.host or not email.to:
        return []
    if email.time < now() - _GIVE_UP_AFTER:
        log.error(
            "the mail '%s' was discarded, because it could not be sent within %s",
            email.subject,
            duration(_GIVE_UP_AFTER),
        )
        return []
    link = f"\n\n{settings.web.url}" if settings.web.url and settings.web.url not in email.text else ""
    return smtp.send(settings.mail, replace(email, text=email.text + link))


def _job_email(job: Job, url: str | None) -> tuple[str, str]:
    """Return the subject and text of the email about an ended job. User input goes only into the text."""
    name, tally = f"{'Ticket' if job.kind in TICKET_KINDS else 'Job'} {job.id}", job.tally
    state = "partly done" if job.state == "partial" else job.state
    took = duration((job.ended or now()) - job.created)
    lines = [
        f"{name} ({job.kind}{f' of {job.label}' if job.label else ''}) has ended: {state}.",
        f"It processed {count(tally.files, 'file')} ({decimal(tally.size)}) in {took}.",
        job.error,
        f"Some items were not processed: {tally.failed:,} failed and {tally.skipped:,} skipped."
        if tally.is_partial
        else None,
        "Keep your own copy of the files, because they may not all be in the archive."
        if job.kind in ("put", "deposit") and job.state != "done"
        else None,
        f"{url.rstrip('/')}/jobs/{job.id}" if url else f"For details, run `longhold status {job.id}`.",
    ]
    return f"{name} ({job.kind}): {state}", "\n".join(filter(None, lines))

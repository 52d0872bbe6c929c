"""Send the mail that waits in the catalog. Jobs only ever add to that, so no mail server delays them."""

import logging
from datetime import timedelta

from msgspec.structs import replace
from rich.filesize import decimal

from longhold.catalog import Catalog, jobs, mail
from longhold.config.settings import Settings
from longhold.errors import Conflict
from longhold.model import TICKET_KINDS, Email, Job
from longhold.notifications import alerts
from longhold.util.clock import now
from longhold.util.names import check_address, count, duration

_LEFT = timedelta(minutes=5)
_GIVEN_UP = timedelta(days=5)
# While a letter is being sent, no other process takes it: so many time-outs, one for each step of SMTP.
_STEPS = 10

log = logging.getLogger(__name__)


def follow(catalog: Catalog, settings: Settings, job_id: int, address: str) -> None:
    check_address(address)
    if not settings.mail.host:
        raise Conflict("this archive sends no mail", "Its operator can set mail.host.")
    with catalog.writing() as tx:
        mail.follow(tx, job_id, address)


def tell_followers(catalog: Catalog, settings: Settings) -> None:
    with catalog.reading() as tx:
        if not mail.to_be_told(tx):
            return
    with catalog.writing() as tx:
        for job_id, address in mail.to_be_told(tx):
            mail.unfollow(tx, job_id, address)
            if job := jobs.get(tx, job_id):
                alerts.write(tx, *_news_of(job, settings.web.url), to=[address])


def send_next(catalog: Catalog, settings: Settings) -> bool:
    """False if none is due. What this process cannot send is left to others for a while, and then dropped."""

    def is_ours(letter: Email) -> bool:
        return bool(settings.mail.host and (letter.to or settings.mail.to)) or letter.time < now() - _LEFT

    with catalog.reading() as tx:
        if not mail.first_due(tx, is_ours):
            return False
    with catalog.writing() as tx:
        if not (found := mail.first_due(tx, is_ours)):
            return False
        number, letter = found
        mail.postpone(tx, number, letter, now() + timedelta(seconds=_STEPS * settings.mail.timeout_seconds))
    left = letter.to or settings.mail.to
    try:
        left = _send(settings, replace(letter, to=left))
    finally:
        with catalog.writing() as tx:
            if left:
                again = now() + timedelta(seconds=settings.mail.retry_seconds)
                mail.postpone(tx, number, replace(letter, to=left), again)
            else:
                mail.remove(tx, number)
    return True


def _send(settings: Settings, letter: Email) -> list[str]:
    from longhold.notifications import smtp  # Slow to load.

    if not settings.mail.host or not letter.to:
        return []
    if letter.time < now() - _GIVEN_UP:
        log.error("'%s' is dropped, as it could not be sent in %s", letter.subject, duration(_GIVEN_UP))
        return []
    link = f"\n\n{settings.web.url}" if settings.web.url and settings.web.url not in letter.text else ""
    return smtp.send(settings.mail, replace(letter, text=letter.text + link))


def _news_of(job: Job, url: str | None) -> tuple[str, str]:
    """Subject and text. A user's own words go only into the text."""
    name, tally = f"{'Ticket' if job.kind in TICKET_KINDS else 'Job'} {job.id}", job.tally
    state = "done in part" if job.state == "partial" else job.state
    took = duration((job.ended or now()) - job.created)
    lines = [
        f"{name} ({job.kind}{f' of {job.label}' if job.label else ''}) has ended: {state}.",
        f"{count(tally.files, 'file')} ({decimal(tally.size)}) in {took}.",
        job.error,
        f"{tally.failed:,} failed and {tally.skipped:,} skipped." if tally.is_partial else None,
        "Keep your own copy." if job.kind in ("put", "deposit") and job.state != "done" else None,
        f"{url.rstrip('/')}/jobs/{job.id}" if url else f"`longhold status {job.id}` tells more.",
    ]
    return f"{name} ({job.kind}): {state}", "\n".join(filter(None, lines))

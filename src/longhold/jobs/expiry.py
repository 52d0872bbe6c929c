"""Remove the jobs that ended more than `jobs.keep_days` ago, at most once a day."""

from datetime import timedelta

from longhold.catalog import Catalog, job_expiry, kv_cache
from longhold.util.clock import now

_LAST_RUN = "longhold:jobs-expired"
_INTERVAL = timedelta(days=1)


def expire_jobs(catalog: Catalog, keep_days: float) -> None:
    before = now() - timedelta(days=keep_days)
    with catalog.reading() as tx:
        first = job_expiry.first_created(tx)
        if not (keep_days and first and first < before) or kv_cache.starting_with(tx, _LAST_RUN):
            return
    with catalog.writing() as tx:  # First, so that other commands do not start the same search.
        kv_cache.put(tx, _LAST_RUN, b"", now() + _INTERVAL)
    explanation = (
        f"this job ended more than {keep_days:g} days ago (the setting jobs.keep_days), so its steps and "
        "findings were removed"
    )
    start: int | None = 0
    while start is not None:
        with catalog.reading() as tx:
            due = job_expiry.due(tx, start, before)
            following = job_expiry.next_id(tx, start + job_expiry.WINDOW)
        if due:
            with catalog.writing(patient=True) as tx:  # A job may have been retried meanwhile, so ask again.
                job_expiry.expire(tx, job_expiry.due(tx, start, before), explanation)
        start = following

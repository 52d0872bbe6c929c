"""Compare stored times with a clock that may have been wrong when they were stored."""

from datetime import datetime, timedelta

from longhold.catalog.columns import now

# The clocks of two machines may differ by this much.
_TOLERANCE = timedelta(minutes=1)


def latest_present() -> datetime:
    """A stored event with a later time than this was dated by a wrong clock."""
    return now() + _TOLERANCE


def is_in_future(time: datetime) -> bool:
    return time > latest_present()


def has_elapsed(since: datetime, period: timedelta) -> bool:
    """Also true if `since` is in the future. Use it only where acting too early does no harm."""
    return since <= now() - period or is_in_future(since)

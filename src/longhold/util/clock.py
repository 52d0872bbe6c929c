"""Compare stored times with a clock that may have been wrong when they were stored."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path


def now() -> datetime:
    return datetime.now(UTC)


# The clocks of two machines may differ by this much.
TOLERANCE = timedelta(minutes=1)


def latest_present() -> datetime:
    """Return the latest time that counts as the present. A later event was dated by a wrong clock."""
    return now() + TOLERANCE


def is_in_future(moment: datetime) -> bool:
    return moment > latest_present()


def has_elapsed(since: datetime, period: timedelta) -> bool:
    """Return whether the period is over, or `since` is in the future.

    Use this only where acting too early does no harm.
    """
    return since <= now() - period or is_in_future(since)


def boot_clock() -> tuple[str, timedelta]:
    """Return the id of this boot of the machine, and the time since the boot, including any sleep."""
    return _boot_id(), timedelta(seconds=time.clock_gettime(time.CLOCK_BOOTTIME))


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""

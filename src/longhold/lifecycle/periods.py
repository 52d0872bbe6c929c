"""Decide whether a grace period or a retention period is over, although the wall clock may be wrong.

Nobody can set the boot clock, so it measures a period for as long as the machine runs. After a reboot, and on
another machine, only the wall clock is left. A grace period then starts again if the dates are implausible.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from longhold.catalog import Transaction, journal
from longhold.catalog.deletions import Timer, find_timers, start_timer
from longhold.model import Deletion
from longhold.util import clock
from longhold.util.clock import now

# A deletion that is overdue by more than this suggests a clock that is far ahead, or that was far behind.
_MAX_OVERDUE = timedelta(days=365)
# A scheduled purge meets a deletion sooner than this, unless the machine was off or its clock has jumped.
_MAX_OVERDUE_UNATTENDED = timedelta(days=1)
_RECORDS_COMPARED = 50


def start_grace(tx: Transaction, deletion: Deletion, started: datetime) -> None:
    start_timer(tx, (deletion.id, deletion.due), Timer(started, *clock.boot_clock()))


def start_retention(tx: Transaction, holding_id: int, until: datetime) -> None:
    start_timer(tx, (holding_id, until), Timer(now(), *clock.boot_clock()))


def grace_period(deletion: Deletion) -> timedelta:
    return deletion.due - deletion.time


def grace_left(
    tx: Transaction, deletions: Sequence[Deletion], is_unattended: bool = False
) -> list[timedelta | None]:
    """Return the time left for each deletion, or None where its grace period must start again."""
    found = find_timers(tx, [(deletion.id, deletion.due) for deletion in deletions])
    return [
        _grace_left(tx, pending, found.get((pending.id, pending.due)), is_unattended) for pending in deletions
    ]


def is_retention_over(tx: Transaction, holding_id: int, until: datetime) -> bool:
    if until > now():
        return False
    timer = find_timers(tx, [(holding_id, until)]).get((holding_id, until))
    if timer is None or (elapsed := _elapsed_in_this_boot(timer)) is None:
        return True
    return elapsed >= until - timer.started


def _grace_left(
    tx: Transaction, deletion: Deletion, timer: Timer | None, is_unattended: bool
) -> timedelta | None:
    if (period := grace_period(deletion)) <= timedelta():
        return timedelta()
    if timer and (elapsed := _elapsed_in_this_boot(timer)) is not None:
        return period - elapsed
    started = timer.started if timer else deletion.time
    left = period - (now() - started)
    # The strict limit applies once, so that a machine that is often off still purges.
    limit = _MAX_OVERDUE_UNATTENDED if is_unattended and started == deletion.time else _MAX_OVERDUE
    if clock.is_in_future(started) or left < -limit:
        return None
    return None if left <= timedelta() and _was_clock_behind(tx, deletion, started) else left


def _was_clock_behind(tx: Transaction, deletion: Deletion, started: datetime) -> bool:
    """Return whether a record from before the deletion is dated after the start of its grace period."""
    earlier = journal.times_before(tx, deletion.id, _RECORDS_COMPARED)
    if started != deletion.time:
        # A record that is dated far ahead would otherwise start the period again after every reboot.
        earlier = [time for time in earlier if not clock.is_in_future(time)]
    return any(time - clock.TOLERANCE > started for time in earlier)


def _elapsed_in_this_boot(timer: Timer) -> timedelta | None:
    boot, uptime = clock.boot_clock()
    # A virtual machine that is restored from a snapshot keeps its boot id, but its uptime goes back.
    is_same_boot = boot and boot == timer.boot and timedelta() <= timer.uptime <= uptime
    return uptime - timer.uptime if is_same_boot else None

"""Translate offsets in a pack to the offsets in its successor after a repack."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

from longhold.format.records import Shifts


def shifts_of(moves: Iterable[tuple[int, int]]) -> Shifts:
    """Return the shifts for the members' old and new offsets, which must be in order."""
    shifts: Shifts = []
    for old, new in moves:
        if not shifts or shifted(shifts[-1:], old) != new:
            shifts.append((old, new))
    return shifts


def shifted(shifts: Shifts, offset: int) -> int:
    if not (place := bisect_right(shifts, offset, key=itemgetter(0))):
        return offset
    old, new = shifts[place - 1]
    return offset - old + new

"""Read dates as people type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from longhold.errors import UsageError
from longhold.util.clock import now

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_HINT = "Write the year first, as in 2026-04-03 or '2026-04-03 14:30'."


def parse_date(typed: str) -> date:
    """Return a date, or a datetime if a time of day is given."""
    day, _, clock = re.sub(r"(?<=\d)T(?=\d)", " ", typed.strip()[:100]).partition(" ")
    with suppress(ValueError):
        found = _day(day)
        return (
            datetime.combine(found, time.fromisoformat(re.sub(r"^(?=\d:)", "0", clock.strip())))
            if clock
            else found
        )
    raise UsageError(f"{typed[:100]!r} is not a date", _HINT)


def _day(text: str) -> date:
    if text.lower() in _DAYS_AGO:
        return now().astimezone().date() - timedelta(days=_DAYS_AGO[text.lower()])
    if found := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, found.groups()))
    if not (found := _YEAR_LAST.fullmatch(text)):
        return date.fromisoformat(text)
    first, second, year = map(int, found.groups())
    if first != second and max(first, second) <= 12:
        one, other = date(year, second, first), date(year, first, second)
        raise UsageError(
            f"the date {text} is ambiguous: it could mean {one.day} {one:%B} or {other.day} {other:%B}",
            f"Write {one} or {other}.",
        )
    return date(year, min(first, second), max(first, second))


def with_zone(moment: date, time_of_day: time = time.min) -> datetime:
    """Return the moment in UTC. A date gets `time_of_day`, and local time applies unless a zone is given."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
    try:
        return exact.astimezone(UTC)
    except (OverflowError, ValueError):
        raise UsageError(f"the date {moment} is too far from today") from None


def seconds_of(moment: datetime) -> float:
    """Return the seconds since 1970. A time without a zone counts as UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

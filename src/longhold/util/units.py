"""Parse sizes, and format counts and durations for people."""

import re
from datetime import timedelta

from longhold.errors import UsageError

_SIZE = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})? ?([kmgtp]i?)?b?")


def size_of(typed: str) -> int:
    from pydantic import ByteSize, TypeAdapter  # Imported late, because it is slow to load.

    # pydantic would read "1,5 TB" as 1 byte.
    if not _SIZE.fullmatch(text := " ".join(typed.lower().split())):
        raise UsageError(f"{typed[:100]!r} is not a size such as 500GB, 1.5TB or 2TiB")
    return int(TypeAdapter(ByteSize).validate_python(text.removesuffix("b") + "b"))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(span: timedelta) -> str:
    """Format a time span, for example as 40 s, 12 min, 3 h 5 min or 2 d 4 h."""
    minutes, seconds = divmod(max(int(span.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days} d {hours} h" if days else f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds} s"

"""Parse sizes such as 500GB."""

import re

from longhold.errors import UsageError

_SIZE = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})? ?([kmgtp]i?)?b?")


def size_of(typed: str) -> int:
    from pydantic import ByteSize, TypeAdapter  # Imported late, because it is slow to load.

    # pydantic would read "1,5 TB" as 1 byte.
    if not _SIZE.fullmatch(text := " ".join(typed.lower().split())):
        raise UsageError(f"{typed[:100]!r} is not a size such as 500GB, 1.5TB or 2TiB")
    return int(TypeAdapter(ByteSize).validate_python(text.removesuffix("b") + "b"))

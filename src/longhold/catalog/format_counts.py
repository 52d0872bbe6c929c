"""Running totals of the files held, by format."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from longhold.catalog.schema import census
from longhold.model import Door, Entry

# Serial numbers and dates do not count as extensions, or a holding could have as many formats as files.
_EXTENSION = re.compile(rb"(?=.*[a-z])(?!.*[0-9]{2})[a-z0-9]{1,8}")
_GROW = (
    update(census)
    .where(census.c.door == bindparam("of"), census.c.format == bindparam("kind"))
    .values(files=census.c.files + bindparam("more"), size=census.c.size + bindparam("bytes"))
)


class Count(NamedTuple):
    door: Door
    format: str  # A PRONOM id, a file name extension with its dot, or "".
    files: int
    size: int


def add(tx: Connection, door: Door, listed: Iterable[Entry], sign: int = 1) -> None:
    sizes: dict[bytes | str, list[int]] = {}
    for entry in listed:
        if entry.kind == "file":
            sizes.setdefault(entry.format or entry.path[-9:].rpartition(b".")[2], []).append(entry.size)
    files, total = Counter[str](), Counter[str]()
    for key, file_sizes in sizes.items():
        files[name := _format_of(key)] += len(file_sizes)
        total[name] += sum(file_sizes)
    for name in files:
        more, size = sign * files[name], sign * total[name]
        if not tx.execute(_GROW, {"of": door, "kind": name, "more": more, "bytes": size}).rowcount:
            tx.execute(insert(census), {"door": door, "format": name, "files": more, "size": size})


def _format_of(key: bytes | str) -> str:
    if isinstance(key, str):
        return key[:255]
    return f".{key.lower().decode()}" if _EXTENSION.fullmatch(key.lower()) else ""


def read(tx: Connection) -> list[Count]:
    """Return the totals, with the most common format first."""
    query = select(census).where(census.c.files > 0)
    return [Count(*row) for row in tx.execute(query.order_by(census.c.files.desc(), *census.primary_key))]

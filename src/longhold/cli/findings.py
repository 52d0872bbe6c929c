"""Print findings. Many findings with the same reason share one line with a count."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby

import msgspec

from longhold.cli.output import format_finding, format_values
from longhold.model import Finding
from longhold.util.names import show
from longhold.util.spill import Spill

_MAX_SEPARATE = 3  # Up to this many equal findings get a line each.
_MAX_LINES = {"failed": 20, "skipped": 20, "serious note": 20, "note": 5}
SERIOUS_NOTES = ("damaged-file", "invalid-file", "checksum")


def print_all(write: Callable[[str], None], findings: Iterable[Finding]) -> None:
    """Print every finding. The paths of a shared line are listed below it."""
    for first, number, others in _by_reason(findings):
        write(_shared_line(first, number))
        for member in chain([first], others) if number > 1 and first.path is not None else ():
            write(f"    {show(member.path or b'')}{format_values(member)}")


def print_some(write: Callable[[str], None], findings: Iterable[Finding], how_to_see_all: str) -> None:
    """Print no more than fits on a screen or two."""
    lines: Counter[str] = Counter()
    hidden, has_hidden_paths = 0, False
    for first, number, _ in _by_reason(findings):
        kind = "serious note" if first.code in SERIOUS_NOTES and first.severity == "note" else first.severity
        lines[kind] += 1
        # The note about the archive's own home is always shown, however many notes there are.
        if lines[kind] <= _MAX_LINES[kind] or first.code == "own-home":
            write(_shared_line(first, number))
            has_hidden_paths |= number > 1 and first.path is not None
        else:
            hidden += number
    if hidden or has_hidden_paths:
        write((f"... and {hidden:,} more. " if hidden else "") + f"To see the full list, {how_to_see_all}.")


def _shared_line(first: Finding, number: int) -> str:
    if number == 1:
        return format_finding(first)
    if first.path is None:
        return f"{format_finding(first)} ({number:,} times)"
    return f"{first.severity}: {number:,} paths, such as {show(first.path)}: {first.reason}"


def _by_reason(findings: Iterable[Finding]) -> Iterator[tuple[Finding, int, Iterator[Finding]]]:
    """Yield the first finding of each line, the number of findings on the line, and the other findings."""
    with Spill() as groups, Spill() as ordered:
        for place, finding in enumerate(findings):
            key = _key(finding)
            start, number = _decode_group(known) if (known := groups.get(key)) else (place, 0)
            groups.add(key, msgspec.msgpack.encode((start, number + 1)))
            ordered.add(start.to_bytes(8) + place.to_bytes(8), msgspec.msgpack.encode(finding))
        for _, items in groupby(ordered.items(), key=lambda item: item[0][:8]):
            members = (msgspec.msgpack.decode(body, type=Finding) for _, body in items)
            first = next(members)
            number = _decode_group(groups.get(_key(first)) or b"")[1]
            if number > _MAX_SEPARATE:
                yield first, number, members
            else:
                yield from ((finding, 1, iter(())) for finding in chain([first], members))


def _key(finding: Finding) -> bytes:
    values = format_values(finding) if finding.path is None else None
    return ascii((finding.severity, finding.reason, values)).encode()


_decode_group = msgspec.msgpack.Decoder(tuple[int, int]).decode

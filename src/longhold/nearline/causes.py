"""Say once why many files are unsafe, as a store that is down would otherwise fill the screen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from longhold.nearline.survey import Difference
from longhold.util.names import count, show

_NAMED = 5
_MAX_CAUSES = 1000  # That are held at a time.


@dataclass
class Cause:
    """The differences that share a state and a reason."""

    first: Difference
    paths: list[bytes]  # The first few.
    number: int = 1

    @property
    def subject(self) -> str:
        if self.number == 1:
            return show(self.first.path)
        more = f" and {self.number - _NAMED:,} more" if self.number > _NAMED else ""
        return f"{count(self.number, 'path')} ({', '.join(map(show, self.paths))}{more})"


def by_cause(differences: Iterable[Difference]) -> Iterator[Cause]:
    """Unsafe paths come last, one item for each reason. All other differences pass one by one."""
    causes: dict[str, Cause] = {}
    for difference in differences:
        if difference.state != "unsafe":
            yield Cause(difference, [difference.path])
        elif cause := causes.get(difference.reason):
            cause.number += 1
            if cause.number <= _NAMED:
                cause.paths.append(difference.path)
        else:
            if len(causes) == _MAX_CAUSES:
                yield from causes.values()
                causes.clear()
            causes[difference.reason] = Cause(difference, [difference.path])
    yield from causes.values()

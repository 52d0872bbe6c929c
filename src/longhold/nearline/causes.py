"""Say once why many files are unsafe, as a store that is down would otherwise fill the screen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from longhold.nearline.survey import Difference
from longhold.util.names import count, show

_MAX_PATHS_SHOWN = 5
_MAX_CAUSES = 1000  # The most that are kept in memory at a time.


@dataclass
class Cause:
    """A group of differences that have the same state and reason."""

    first: Difference
    paths: list[bytes]  # Only the first few paths are kept.
    number: int = 1

    @property
    def subject(self) -> str:
        if self.number == 1:
            return show(self.first.path)
        more = f" and {self.number - _MAX_PATHS_SHOWN:,} more" if self.number > _MAX_PATHS_SHOWN else ""
        return f"{count(self.number, 'path')} ({', '.join(map(show, self.paths))}{more})"


def by_cause(differences: Iterable[Difference]) -> Iterator[Cause]:
    """Yield the unsafe paths last, grouped by reason, and each other difference by itself.

    Without the grouping, one store that is down would fill the screen.
    """
    causes: dict[str, Cause] = {}
    for difference in differences:
        if difference.state != "unsafe":
            yield Cause(difference, [difference.path])
        elif cause := causes.get(difference.reason):
            cause.number += 1
            if cause.number <= _MAX_PATHS_SHOWN:
                cause.paths.append(difference.path)
        else:
            if len(causes) == _MAX_CAUSES:
                yield from causes.values()
                causes.clear()
            causes[difference.reason] = Cause(difference, [difference.path])
    yield from causes.values()

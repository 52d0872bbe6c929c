"""Answer "may I delete this from disk?" by comparing content."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

from longhold.catalog import entries
from longhold.disk.reading import kind_of, special
from longhold.errors import NotFound
from longhold.iterate import batched
from longhold.model import Entry, Finding, Tally
from longhold.names import as_folder, show, split
from longhold.nearline.archived import Archived
from longhold.nearline.survey import Difference, Seen, State, Survey, walk
from longhold.privilege.access import Access
from longhold.trees.walk import OwnPlaces

_OWN = "the archive itself lies here"


class Comparison:
    """Iterate once for the differences. `safe` is the answer; asking for it finishes the comparison."""

    def __init__(
        self,
        archived: Archived,
        path: bytes,
        excludes: list[bytes],
        access: Access,
        own: OwnPlaces,
        read_back: bool,
        progress: Callable[[Tally], None] | None,
    ) -> None:
        self.holding = archived.holding
        self.version = archived.version
        self.path = path
        self.matched = Tally()
        self.counts: Counter[State] = Counter()
        self._archived = archived
        self._why_unsafe = archived.safety(read_back, partial(self._advance, 0))
        self._excludes = excludes
        self._access = access
        self._own = own
        self._progress = progress
        self._read = Tally()
        self._complete = False
        self.archived_path = self._counterpart()
        self._differences = self._compare()

    def __iter__(self) -> Iterator[Difference]:
        for difference in self._differences:
            self.counts[difference.state] += 1
            yield difference

    @property
    def safe(self) -> bool:
        for _ in self:
            pass
        return self._complete and self.counts.keys() <= {"only-archived"}

    def _counterpart(self) -> bytes:
        """The path itself or, for a tree that was moved or restored elsewhere, its place in the holding."""
        with self._access.hands(Survey, self._advance) as survey:
            (look,) = survey.look([self.path])
            if look.fault:
                raise NotFound(f"cannot look at {show(self.path)}: {look.fault}")
            base, source = self.version.base, self.version.source
            for candidate in (self.path, as_folder(base) + split(self.path)[1]):
                if self._archived.exists(candidate):
                    return candidate
            if look.kind != "directory" or self.path.startswith(as_folder(source)):
                return self.path
            for top in (base, b"/"):
                if not any(survey.are_gone([as_folder(self.path) + source[len(as_folder(top)) :]])):
                    return top
            return source

    def _compare(self) -> Iterator[Difference]:
        own = self._own.under(self.path)  # Whatever is excluded.
        yield from (Difference("unsafe", place, _OWN) for place in own)
        with self._access.hands(Survey, self._advance) as survey:
            for found, findings in walk(survey, [self.path], self._excludes, self._access.marks):
                yield from self._compare_page(survey, found)
                yield from (_not_compared(finding) for finding in findings if finding.path not in own)
            top = self.archived_path
            archived = self._archived.beneath(top)
            for paths in batched((_moved(entry.path, top, self.path) for entry in archived), entries.PAGE):
                for path in compress(paths, survey.are_gone(paths)):
                    yield Difference("only-archived", path, "it is in the archive, and not on disk")
        self._complete = True

    def _compare_page(self, survey: Survey, found: list[Seen]) -> Iterator[Difference]:
        names = [_moved(path, self.path, self.archived_path) for path, _ in found]
        known = self._archived.lookup(names)
        same: dict[bytes, Entry] = {}
        for (path, status), name in zip(found, names, strict=True):
            if entry := known.get(name):
                if difference := survey.compare(path, kind_of(status), entry):
                    yield difference
                else:
                    same[path] = entry
            elif kind_of(status) is None:
                yield Difference("new", path, special(path, status).reason)
            # Files that were put one by one have no entry for their directory.
            elif not (kind_of(status) == "directory" and self._archived.exists(name)):
                yield Difference("new", path, "it is not in the archive")
        unsafe = self._why_unsafe(list(same.values()))
        for path, entry in same.items():
            if entry.path in unsafe:
                yield Difference("unsafe", path, unsafe[entry.path])
            else:
                self.matched.count(entry)

    def _advance(self, files: int, size: int) -> None:
        self._read.files += files
        self._read.size += size
        if self._progress:
            self._progress(self._read)


def _moved(path: bytes, old_top: bytes, new_top: bytes) -> bytes:
    return new_top if path == old_top else as_folder(new_top) + path[len(as_folder(old_top)) :]


def _not_compared(finding: Finding) -> Difference:
    if finding.code == "own-home":
        return Difference("unsafe", finding.path or b"", _OWN)
    return Difference("unreadable", finding.path or b"", finding.reason)

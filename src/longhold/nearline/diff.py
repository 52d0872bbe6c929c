"""Answer "may I delete this from disk?" by comparing content."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

from longhold.care.inspection import drain
from longhold.care.reading import read_from_copy
from longhold.care.reliance import Reliance
from longhold.care.vault import Vault
from longhold.catalog import entries
from longhold.disk.reading import kind_of, special
from longhold.errors import NotFound, Offline, StoreUnavailable
from longhold.iterate import batched
from longhold.model import Entry, Finding, Holding, Tally, Version
from longhold.names import as_folder, show, split
from longhold.nearline.survey import Difference, Seen, State, Survey, walk
from longhold.privilege.access import Access
from longhold.trees.walk import OwnPlaces

_OWN = "the archive itself lies here"


class Comparison:
    """Iterate once for the differences. `safe` is the answer; asking for it finishes the comparison."""

    def __init__(
        self,
        vault: Vault,
        holding: Holding,
        version: Version,
        path: bytes,
        excludes: list[bytes],
        access: Access,
        own: OwnPlaces,
        read_back: bool,
        progress: Callable[[Tally], None] | None,
    ) -> None:
        self.holding = holding
        self.version = version
        self.path = path
        self.matched = Tally()
        self.counts: Counter[State] = Counter()
        self._vault = vault
        self._reliance = Reliance(vault, indexes=read_back)
        self._excludes = excludes
        self._access = access
        self._own = own
        self._read_back = read_back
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
                if entries.exists(
                    self._vault.catalog.reading, self.holding.id, self.version.number, candidate
                ):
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
            reading, top = self._vault.catalog.reading, self.archived_path
            archived = entries.beneath(reading, self.holding.id, self.version.number, top)
            for paths in batched((_moved(entry.path, top, self.path) for entry in archived), entries.PAGE):
                for path in compress(paths, survey.are_gone(paths)):
                    yield Difference("only-archived", path, "it is in the archive, and not on disk")
        self._complete = True

    def _compare_page(self, survey: Survey, found: list[Seen]) -> Iterator[Difference]:
        names = [_moved(path, self.path, self.archived_path) for path, _ in found]
        with self._vault.catalog.reading() as tx:
            known = entries.lookup(tx, self.holding.id, self.version.number, names)
        same: dict[bytes, Entry] = {}
        for (path, status), name in zip(found, names, strict=True):
            if entry := known.get(name):
                if difference := survey.compare(path, kind_of(status), entry) or self._check(path, entry):
                    yield difference
                else:
                    same[path] = entry
            elif kind_of(status) is None:
                yield Difference("new", path, special(path, status).reason)
            elif not (kind_of(status) == "directory" and self._leads_to_entries(name)):
                yield Difference("new", path, "it is not in the archive")
        lost = self._lost(list(same.values())) if self._read_back else {}
        for path, entry in same.items():
            if entry.has_content and entry.location in lost:
                yield Difference("unsafe", path, lost[entry.location])
            else:
                self.matched.count(entry)

    def _leads_to_entries(self, directory: bytes) -> bool:
        """Files that were put one by one have no entry for their directory."""
        return entries.exists(self._vault.catalog.reading, self.holding.id, self.version.number, directory)

    def _check(self, path: bytes, entry: Entry) -> Difference | None:
        newest = self.holding.newest
        if entry.since == newest.number and not newest.finished:
            # A resumed put may still replace it, and leave no version that shows this content.
            return Difference("unsafe", path, f"the put of version {newest.number} has not finished")
        having = self._reliance.stores_holding(entry)
        for store in self._vault.policy.copies:
            if store in self._reliance.stores_down:
                return Difference("unsafe", path, f"the store '{store}' is down")
            if store not in having:
                advice = "`longhold migrate` makes missing copies" if having else "put it again"
                return Difference("unsafe", path, f"the store '{store}' has no good copy; {advice}")
            if not self._reliance.has_records(store, entry):
                return Difference("unsafe", path, f"the store '{store}' lacks the record of its pack")
            if self._vault.stores[store].has_tape and not self._reliance.is_on_tape(store, entry):
                return Difference("unsafe", path, f"the store '{store}' has not brought it to tape yet")
        return None

    def _lost(self, same: list[Entry]) -> dict[tuple[int, int], str]:
        """Read each copy that the policy asks for, since this may be the last chance to find it rotten."""
        by_pack: dict[int, dict[int, Entry]] = defaultdict(dict)
        for entry in same:
            if entry.has_content:
                by_pack[entry.location[0]][entry.offset] = entry
        lost: dict[tuple[int, int], str] = {}
        for number, by_offset in by_pack.items():
            files, stored = [by_offset[offset] for offset in sorted(by_offset)], self._vault.locate(number)[0]
            assert stored
            for store in self._vault.policy.copies:
                try:
                    failed, why = read_from_copy(
                        self._vault,
                        number,
                        stored.pack,
                        store,
                        files,
                        lambda _, c: drain(c, partial(self._advance, 0)),
                    )
                except StoreUnavailable as error:
                    # What is offline has been looked at, and is not recalled for this.
                    failed, why = [] if isinstance(error.__cause__, Offline) else files, str(error)
                lost |= {file.location: why for file in failed}
        return lost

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

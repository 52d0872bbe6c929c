"""A version of a holding, read directly from the catalog and the stores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from longhold.catalog import changed_files, entries, holdings, nlds_files, repacks
from longhold.integrity.copy_checker import CopyChecker
from longhold.integrity.reusable_content import ReusableContent
from longhold.lifecycle.labels import find_version
from longhold.model import Consumer, Entry, Holding, Version
from longhold.nearline.archived import Listing, Safety, VersionReader
from longhold.nearline.exact_names import KnownNames
from longhold.nearline.find import at_paths
from longhold.nearline.safety import SafetyCheck
from longhold.nearline.selection import Selection, select, selected
from longhold.packio import streaming
from longhold.packio.content import content_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository


class InCatalog(VersionReader):
    def __init__(
        self, repo: Repository, holding: Holding, version: Version, checker: CopyChecker | None = None
    ) -> None:
        super().__init__(holding, version)
        self._repo = repo
        self._catalog = repo.catalog
        self._place = holding.id, version.number
        self._checker = checker or CopyChecker(repo)
        self._content = ReusableContent(repo, holding.id)
        self._copies = lru_cache(10_000)(lambda number: repo.locate(number)[1])

    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]:
        with self._catalog.reading() as tx:
            return entries.lookup(tx, *self._place, paths)

    def exists(self, path: bytes) -> bool:
        return entries.exists(self._catalog.reading, *self._place, path)

    def children(self, directory: bytes, after: bytes, limit: int) -> list[Entry]:
        with self._catalog.reading() as tx:
            return entries.children(tx, *self._place, directory, after, limit)

    def beneath(self, directory: bytes) -> Iterator[Entry]:
        return entries.beneath(self._catalog.reading, *self._place, directory)

    def select(self, wanted: Iterable[bytes]) -> Listing:
        return self.listing(select(self._catalog, self.holding, self.version, wanted))

    def listing(self, selection: Selection) -> Listing:
        entries = partial(selected, self._catalog, selection)
        return Listing(self.holding, self.version, selection.findings, entries)

    def can_reuse(self, entry: Entry) -> bool:
        return self._checker.can_restore(entry)

    def known_content_keys(self, keys: Sequence[int]) -> set[int]:
        return self._content.known_keys(keys)

    def reusable_digests(self, digests: Sequence[bytes]) -> set[bytes]:
        return set(filter(None, self._content.find(digests)))

    def note_changed(self, files: Sequence[Entry]) -> None:
        with self._catalog.writing() as tx:
            changed_files.add(tx, self.holding.id, files)

    def found_changed(self, entries: Sequence[Entry]) -> set[bytes]:
        with self._catalog.reading() as tx:
            return changed_files.among(tx, self.holding.id, entries)

    def known_among(self, paths: list[bytes]) -> set[bytes]:
        with KnownNames(self._catalog, self.holding.id) as known:
            return known.among(paths)

    def refreshed(self) -> VersionReader:
        with self._catalog.reading() as tx:
            holding = holdings.by_id(tx, self.holding.id)
            return InCatalog(self._repo, holding, find_version(tx, holding, self.version.number))

    def is_offline(self, file: Entry) -> bool:
        if file.is_in_nlds:
            with self._repo.catalog.reading() as tx:
                known = nlds_files.by_ids(tx, [file.nlds_id]).get(file.nlds_id)
            return bool(known and not known.bucket)
        if not (self._repo.has_tape and file.has_content):
            return False
        ref = content_of(file)
        having = [copy.store for copy in self._copies(ref.pack) if not ref.has_failed_in(copy)]
        return bool(having) and set(having).isdisjoint(self._repo.connected(self._repo.online))

    def safety(self, read_back: bool, advance: Callable[[int], None], counts_away: bool = True) -> Safety:
        return SafetyCheck(self._repo, self.holding.newest, read_back, advance, counts_away)

    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        return streaming.stream(self._repo, file, wanted)

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        return PackReader(self._repo).read_files(files, consume)


class NewestAcrossHoldings(InCatalog):
    """Hides a file if one of the `rivals` has a newer file at its path, so that a put stores it again."""

    def __init__(
        self, repo: Repository, holding: Holding, checker: CopyChecker, rivals: Sequence[int]
    ) -> None:
        super().__init__(repo, holding, holding.newest, checker)
        self._rivals = rivals

    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]:
        known = super().lookup(paths)
        files = [path for path, entry in known.items() if entry.kind != "directory"] if self._rivals else []
        for _, path, theirs in at_paths(self._catalog, self._rivals, files):
            ours = known.get(path)
            if ours and (theirs.sha256, theirs.target) != (ours.sha256, ours.target):
                with self._catalog.reading() as tx:
                    if repacks.origin_of(tx, theirs.pack) > repacks.origin_of(tx, ours.pack):
                        del known[path]
        return known

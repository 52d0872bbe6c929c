"""A version of a holding, read directly from the catalog and the stores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from longhold.catalog import changed_files, entries, holdings, repacks
from longhold.errors import Offline, StoreUnavailable
from longhold.integrity.copy_checker import CopyChecker
from longhold.integrity.reusable_content import ReusableContent
from longhold.lifecycle.labels import find_version
from longhold.model import Consumer, Entry, Holding, Version
from longhold.nearline.archived import Listing, Safety, VersionReader, unfinished
from longhold.nearline.exact_names import KnownNames
from longhold.nearline.find import at_paths
from longhold.nearline.selection import Selection, select, selected
from longhold.packio import streaming
from longhold.packio.content import ContentRef, content_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository

_REPAIR = "Run a repair, which fixes the copy or says what else to do (`longhold verify --repair`)"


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
        if not (self._repo.has_tape and file.has_content):
            return False
        ref = content_of(file)
        having = [copy.store for copy in self._copies(ref.pack) if not ref.has_failed_in(copy)]
        return bool(having) and set(having).isdisjoint(self._repo.online)

    def safety(self, read_back: bool, advance: Callable[[int], None]) -> Safety:
        return SafetyCheck(self._repo, self.holding.newest, read_back, advance)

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


class SafetyCheck:
    """Says why any entry could not be restored from each store in which the policy wants a copy."""

    def __init__(
        self, repo: Repository, newest: Version, read_back: bool, advance: Callable[[int], None]
    ) -> None:
        self._repo = repo
        self._newest = newest
        self._read_back = read_back
        self._advance = advance
        self._checker = CopyChecker(repo, indexes=read_back)
        self._copies = lru_cache(10_000)(lambda number: repo.locate(number)[1])

    def __call__(self, entries: list[Entry]) -> dict[bytes, str]:
        unsafe = {entry.path: why for entry in entries if (why := self._reason_against(entry))}
        files = [entry for entry in entries if entry.has_content and entry.path not in unsafe]
        lost = self._lost(files) if self._read_back else {}
        return unsafe | {file.path: why for file in files if lost and (why := lost.get(content_of(file)))}

    def _reason_against(self, entry: Entry) -> str | None:
        if why := unfinished(self._newest, entry):
            return why
        having = self._checker.stores_holding(entry)
        for store in self._repo.policy.copies:
            if store in self._checker.stores_down:
                return f"the store '{store}' cannot be reached, so its copy could not be checked"
            if store not in having and self._has_failed_in(store, entry):
                return f"the copy in the store '{store}' is damaged. {_REPAIR}"
            if store not in having:
                advice = (
                    "A running server makes the copy by itself, so compare again later. Without a server, "
                    "make the copy now (`longhold migrate`)"
                    if having
                    else "No other store has one either, so archive the file again"
                )
                return f"the store '{store}' has no good copy yet. {advice}"
            if not self._checker.has_records(store, entry):
                return (
                    f"the store '{store}' lacks some of the change records that describe this holding. "
                    "Copy the new ones (`longhold migrate`), and repair any damaged ones "
                    "(`longhold verify --repair`)"
                )
            if self._repo.stores[store].has_tape and not self._checker.is_on_tape(store, entry):
                return f"the store '{store}' has not written its copy to tape yet"
        return self._checker.shared_file(entry)

    def _has_failed_in(self, store: str, entry: Entry) -> bool:
        ref = content_of(entry)
        copies = self._copies(ref.pack) if entry.has_content else ()
        return any(copy.store == store and ref.offset in copy.damaged_offsets for copy in copies)

    def _lost(self, files: list[Entry]) -> dict[ContentRef, str]:
        """Read the files from each copy, since the user may be about to remove the originals."""
        lost: dict[ContentRef, str] = {}
        reader = PackReader(self._repo)

        for store in self._repo.policy.copies:
            for ref, error in reader.check_files(files, self._repo.stores[store], self._advance).items():
                if not isinstance(error, Offline):  # An offline copy has been checked without a recall.
                    lost[ref] = (
                        str(error)
                        if isinstance(error, StoreUnavailable)
                        else f"{str(error).rstrip('.')}. {_REPAIR}"
                    )
        return lost

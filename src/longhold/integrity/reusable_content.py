"""Find the content of a holding that a new file may refer to, instead of storing it again."""

from collections.abc import Callable, Collection, Iterable, Sequence

from longhold.catalog import Transaction, contents, repacks
from longhold.errors import Offline, TryAgain
from longhold.integrity.copy_checker import CopyChecker
from longhold.model import Entry
from longhold.packio.content import content_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository


class ReusableContent:
    def __init__(self, repo: Repository, holding_id: int) -> None:
        self._repo = repo
        self._holding_id = holding_id
        self._checker = CopyChecker(repo)

    def known_keys(self, keys: Collection[int]) -> set[int]:
        """Return those of the content keys that some content of the holding has."""
        self._build_index()
        with self._repo.catalog.reading() as tx:
            return contents.known_keys(tx, self._holding_id, keys)

    def find(self, digests: Collection[bytes]) -> dict[bytes | None, Entry]:
        """Return a place for each content that is not known to be damaged, lost or part of a purge."""
        return {file.sha256: file for file in reversed(self._candidates(digests))}

    def find_and_read(
        self, digests: Collection[bytes], advance: Callable[[int], None]
    ) -> dict[bytes | None, Entry]:
        """Like `find`, but also read the content back, because the user may delete the file after the put.

        Content that is only on tape is not recalled. Its copy is checked by its size and checksum.
        """
        found: dict[bytes | None, Entry] = {}
        left = self._candidates(digests)
        while left:
            trying = {file.sha256: file for file in reversed(left)}
            for name in self._repo.order:
                here = [
                    file for file in trying.values() if file.sha256 not in found and self._is_in(name, file)
                ]
                found |= {file.sha256: file for file in self._readable(name, here, advance)}
            left = [file for file in left if file.sha256 not in found and trying[file.sha256] is not file]
        return found

    def _candidates(self, digests: Collection[bytes]) -> list[Entry]:
        self._build_index()
        with self._repo.catalog.reading() as tx:
            files = contents.with_digests(tx, self._holding_id, digests)
            stable = repacks.stable_among(tx, {file.pack for file in files})
        return [file for file in files if file.pack in stable and self._checker.can_restore(file)]

    def _is_in(self, store: str, file: Entry) -> bool:
        return store in self._checker.stores_holding(file) and store not in self._checker.stores_down

    def _readable(self, name: str, files: list[Entry], advance: Callable[[int], None]) -> list[Entry]:
        store = self._repo.stores[name]
        errors = {} if store.has_tape else PackReader(self._repo).check_files(files, store, advance)
        return [file for file in files if isinstance(errors.get(content_of(file)), Offline | None)]

    def _build_index(self) -> None:
        with self._repo.catalog.reading() as tx:
            if contents.is_indexed(tx, self._holding_id):
                return
        with self._repo.catalog.writing(patient=True) as tx:
            contents.build(tx, self._holding_id)


def require_still_reusable(tx: Transaction, listed: Sequence[Entry]) -> None:
    """Raise if a purge or a repair has begun to rewrite a pack since these entries were pointed at it."""
    numbers = {
        entry.content_pack for entry in listed if entry.reused and entry.kind == "file" and entry.content_pack
    }
    if numbers and numbers != repacks.stable_among(tx, numbers):
        raise TryAgain("a purge or a repair is rewriting stored content that the new files were to share")


def reused_size(listed: Iterable[Entry]) -> int:
    return sum(entry.size for entry in listed if entry.reused and entry.kind == "file")

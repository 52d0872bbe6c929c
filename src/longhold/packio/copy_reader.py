"""Read files from one copy of a pack, and decide what each failure says about that copy."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from longhold.errors import Damaged, ObjectMissing, StoreError, StoreUnavailable
from longhold.format.checksums import Sha256
from longhold.model import Consumer, Entry, Pack
from longhold.packio import copy_states
from longhold.packio.content import ContentRef
from longhold.packio.pack_object import CheckedPack, PackObject
from longhold.packio.unprotected import read_unprotected
from longhold.repository import Repository

# Small files are fetched in one request, across gaps of up to the store's span divided by this number.
_GAP_DIVISOR = 16

# The place of a file's bytes in the pack that is being read, and the file as the caller knows it.
Located = tuple[ContentRef, Entry]
ReadError = Damaged | StoreError | StoreUnavailable


class CopyReader:
    """Collects what its reads show about the copy. `record` then writes that to the catalog."""

    def __init__(self, source: PackObject) -> None:
        self.store_name = source.store.name
        self.store_error: StoreError | StoreUnavailable | None = None  # The latest one.
        # The offsets of the files that have been read, by the result.
        self.intact: set[int] = set()
        self.damaged: set[int] = set()
        self.unreadable: set[int] = set()
        self._source = source

    @property
    def error(self) -> ReadError:
        """Why a file could not be read."""
        return self.store_error or self._checksum_error()

    @property
    def is_cut_off(self) -> bool:
        """Whether the copy is missing or out of reach, so that no further file can be read."""
        return isinstance(self.store_error, ObjectMissing | StoreUnavailable)

    def read_files(self, files: Sequence[Located], consume: Consumer) -> list[Located]:
        """Pass the checked bytes of each file to `consume`, and return the files that could not be read.

        The files must be in order of offset.
        """
        failed: list[Located] = []
        for span in _spans(files, self._source.store.span):
            if len(span) == 1 or (fetched := self._fetch(span)) is None:
                failed += [located for located in span if not self._read_alone(*located, consume)]
                continue
            start = span[0][0].offset
            for ref, file in span:
                content = fetched[ref.offset - start : ref.offset - start + ref.size]
                if hashlib.sha256(content).digest() == ref.sha256:
                    self.intact.add(ref.offset)
                    consume(file, (content,))
                else:
                    self.damaged.add(ref.offset)
                    failed.append((ref, file))
        return failed

    def heal_files(self, files: Sequence[Located], checked: CheckedPack, consume: Consumer) -> list[Located]:
        """Like `read_files`, but through the parity. That says nothing new about the stored bytes."""
        failed = []
        for ref, file in files:
            try:
                consume(file, self._checked_chunks(ref, checked.read_best(ref.offset, ref.size)))
            except (Damaged, StoreError):
                failed.append((ref, file))
            except StoreUnavailable as outage:
                self.store_error = outage
                failed.append((ref, file))
        return failed

    def read_range(
        self, ref: ContentRef, start: int, stop: int, pack: Pack, others: Sequence[PackObject]
    ) -> Iterator[bytes]:
        """Yield checked bytes of a range of a file. If the copy fails, the chunks end early."""
        checked, is_whole = None, stop - start == ref.size
        try:
            if start == stop:  # The caller only wants to know whether the copy can be read.
                self._source.read_all(ref.offset, 1)
                return
            with suppress(Damaged):  # The bad part of a block may belong to a neighbouring file.
                if checked := self._source.checked(pack, others):
                    for chunk in checked.read(ref.offset + start, stop - start):
                        start += len(chunk)
                        yield chunk
            if start < stop:
                yield from read_unprotected(self._source.read, ref, start, stop)
            if is_whole and not (checked and checked.healer.has_healed):
                self.intact.add(ref.offset)
        except (Damaged, StoreError, StoreUnavailable) as error:
            self._note_failure(ref, error)
        finally:
            if checked and checked.healer.has_healed:
                (self.unreadable if checked.healer.source.error else self.damaged).add(ref.offset)

    def record(self, repo: Repository, number: int) -> None:
        """Save what is new about the copy. A good read of a good copy writes nothing."""
        store = self.store_name
        if isinstance(self.store_error, ObjectMissing):
            with repo.catalog.writing() as tx:
                copy_states.note_missing(tx, number, store)
            return
        if damaged := self.damaged - self.unreadable:
            with repo.catalog.writing() as tx:
                copy_states.note_damaged(tx, number, store, damaged)
        if self.unreadable:
            with repo.catalog.writing() as tx:
                copy_states.note_unreadable(tx, number, store, self.unreadable)
        for copy in repo.locate(number)[1] if self.intact else ():
            is_marked = copy.store == store and (copy.damaged_offsets or copy.state == "missing")
            if is_marked and (wrongly_marked := list(filter(copy.lacks, self.intact))):
                with repo.catalog.writing() as tx:
                    copy_states.note_intact(tx, number, store, wrongly_marked)

    def _note_failure(self, ref: ContentRef, error: ReadError) -> None:
        if isinstance(error, Damaged):
            self.damaged.add(ref.offset)
            return
        self.store_error = error
        if not self.is_cut_off:
            self.unreadable.add(ref.offset)

    def _fetch(self, span: list[Located]) -> memoryview | None:
        if self.is_cut_off:
            return None
        first, last = span[0][0], span[-1][0]
        try:
            return memoryview(self._source.read_all(first.offset, last.offset + last.size - first.offset))
        except (ObjectMissing, StoreUnavailable) as error:
            self._note_failure(first, error)
        except StoreError:
            pass  # The files are then read one by one, so that a bad sector costs only its own file.
        return None

    def _read_alone(self, ref: ContentRef, file: Entry, consume: Consumer) -> bool:
        if self.is_cut_off:
            return False
        try:
            consume(file, self._checked_chunks(ref, self._source.read(ref.offset, ref.size), self.intact))
        except (Damaged, StoreError, StoreUnavailable) as error:
            self._note_failure(ref, error)
            return False
        return True

    def _checked_chunks(
        self, ref: ContentRef, chunks: Iterable[bytes], intact: set[int] | None = None
    ) -> Iterator[bytes]:
        digest = Sha256(ref.size)
        for chunk in chunks:
            digest.update(chunk)
            yield chunk
        if digest.digest() != ref.sha256:
            raise self._checksum_error()
        if intact is not None:
            intact.add(ref.offset)

    def _checksum_error(self) -> Damaged:
        return Damaged(
            f"the file's copy in the store '{self.store_name}' is damaged (pack {self._source.pack_id})"
        )


def _spans(files: Sequence[Located], limit: int) -> Iterator[list[Located]]:
    """Split the files into runs that lie close enough together to be fetched in one request."""
    span: list[Located] = []
    start = end = 0
    for located in files:
        ref = located[0]
        if span and (ref.offset - end > limit // _GAP_DIVISOR or ref.offset + ref.size - start > limit):
            yield span
            span = []
        if not span:
            start = ref.offset
        span.append(located)
        end = ref.offset + ref.size
    if span:
        yield span

"""Read the files whose bytes are still in NLDS's buckets and tars.

NLDS has no checksum of a file. So a file is first read once to take its SHA-256, which a record keeps, and
every read that hands out bytes is checked against that SHA-256.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any

from msgspec.structs import replace

from longhold.catalog import events, nlds_files, nlds_imports
from longhold.catalog.nlds_files import DISAGREES, NldsFile
from longhold.config.nlds_site import load_site
from longhold.errors import Damaged, LongholdError, ObjectMissing, Offline, StoreUnavailable, TryAgain
from longhold.format.checksums import checked
from longhold.format.records import EventsAdded, NldsFilesRead, NldsRead
from longhold.journal import identity, records
from longhold.model import Consumer, Entry, Event
from longhold.model.nlds import SIZE_CORRECTED
from longhold.packio.content import MAX_BUFFERED_SIZE, content_of, pack_of
from longhold.packio.nlds_checksums import check_object, check_tar
from longhold.packio.nlds_recall import recall_tar
from longhold.packio.offline import OnNldsTape
from longhold.packio.unprotected import read_unprotected
from longhold.repository import Repository
from longhold.stores.nlds import NldsStorage, NotReadable
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.names import show

# These say that one copy is of no use. After any other error, the same copy is tried again later.
_BAD_COPY = (Damaged, ObjectMissing, NotReadable)
_EVENTS_IN_A_RECORD = 1000
WAS_WRONG = (
    "this file's object differs from its copy on tape, which has passed its check and is used from now on. "
    "Whoever has read the file before has got damaged data, and should get it again"
)


class NldsReader:
    def __init__(self, repo: Repository, advance: Callable[[], None] = lambda: None) -> None:
        self.faults: dict[int, dict[str, str]] = {}  # By NLDS's id of a file: what is wrong with each copy.
        self.waits_for_tape = True
        self._repo = repo
        self._advance = advance
        self._known: dict[int, NldsFile] = {}
        self._paths: dict[int, bytes] = {}  # The keys of the objects.
        self._failed_tars: dict[str, str] = {}
        self._just_read: set[int] = set()

    @cached_property
    def _storage(self) -> NldsStorage:
        with self._repo.catalog.reading() as tx:
            path = nlds_imports.server_config(tx) or ""
        try:
            return _storage_at(path, os.stat(path).st_mtime_ns)
        except (OSError, LongholdError) as error:
            raise StoreUnavailable(
                f"the imported files cannot be read without NLDS's server_config ({show(path)}): {error}",
                "If the file has moved, run `longhold import-nlds` with its new path.",
            ) from error

    def with_checksums(self, files: Sequence[Entry]) -> list[Entry]:
        """Return the entries with their true sizes and checksums, as far as the files can be read."""
        self._look_up(imported := [file for file in files if file.is_in_nlds])
        if unread := [file for file in imported if not self._known[file.nlds_id].sha256]:
            reads = [read for file in unread if (read := self._first_read(file))]
            if reads:
                self._record(NldsFilesRead(reads))
                self._look_up(unread)
            self.check_tars([file for file in unread if not self._known[file.nlds_id].sha256])
        return [self._as_known(file) if file.is_in_nlds else file for file in files]

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        """Works like `PackReader.read_files`."""
        lost = []
        for given, file in zip(files, self.with_checksums(files), strict=True):
            if file.size != given.size:
                lost.append((given, SIZE_CORRECTED))
            elif not self._deliver(file, partial(consume, given)):
                lost.append((given, self.why_lost(file)))
        return lost

    def read_range(self, given: Entry, wanted: range) -> Iterator[bytes]:
        (file,) = self.with_checksums([given])
        if file.size != given.size:
            raise TryAgain(f"{show(file.path)} was not read, because {SIZE_CORRECTED}")
        for place in self._places(file):
            try:
                if file.size <= MAX_BUFFERED_SIZE:
                    return iter([b"".join(self._checked(file, place))[wanted.start : wanted.stop]])
                source, ref = partial(self._read, file, place), replace(content_of(file), offset=0)
                chunks = read_unprotected(source, ref, wanted.start, wanted.stop)
                return chain([next(chunks, b"")], chunks)
            except self._faults_of(file, place) as error:
                self._note_fault(file, place, str(error))
        raise Damaged(self.why_lost(file))

    def can_give(self, file: Entry) -> bool:
        """Return whether a copy has the file whole. `chunks` then reads that copy."""
        return file.nlds_id in self._just_read or self._deliver(file, lambda chunks: sum(map(len, chunks)))

    def chunks(self, file: Entry) -> Iterator[bytes]:
        for place in self._places(file):
            return self._checked(file, place)
        raise Damaged(self.why_lost(file))

    def why_lost(self, file: Entry) -> str:
        reasons = "; ".join(self.faults.get(file.nlds_id, {}).values())
        return (
            f"this imported file cannot be read from NLDS: {reasons or 'no copy is known'}. If NLDS has "
            "moved the file, run `longhold import-nlds` again"
        )

    def state_of(self, file: Entry) -> NldsFile:
        """Return what the catalog had about the file when this reader last looked."""
        return self._known[file.nlds_id]

    def recall(self, files: Sequence[Entry], even_if_object_exists: bool = False) -> None:
        """Ask for the files' tars, and raise `OnNldsTape` until all are online."""
        self._look_up(files)
        tars = {
            one.tar
            for one in (self._known[file.nlds_id] for file in files)
            if one.tar and (even_if_object_exists or not one.bucket)
            if one.tar_state != "sound" or one.tar_offset not in (None, DISAGREES)
        }
        self._require_online(tars, files)

    def skip_damaged_tars(self, files: Sequence[Entry]) -> None:
        self._look_up(files)
        for one in self._known.values():
            if one.tar and one.tar_state == "damaged":
                self._failed_tars[one.tar] = (
                    f"an earlier check has found that the tar {show(one.tar)} is damaged"
                )

    def check_tars(self, files: Sequence[Entry]) -> None:
        """Read each of the files' tars that has not passed a check yet, and note where its members are."""
        self._look_up(files)
        known = [self._known[file.nlds_id] for file in files]
        tars = {one.tar: one.adler32 for one in known if one.tar and one.tar_state != "sound"}
        self._require_online(tars, files)
        for tar in sorted(tars.keys() - self._failed_tars.keys()):
            try:
                self._record(check_tar(self._repo, self._storage, tar, tars[tar], self._advance))
            except _BAD_COPY as error:
                self._failed_tars[tar] = str(error)
                if isinstance(error, Damaged):
                    self._record(NldsFilesRead([], tar, is_damaged=True))
        self._look_up(files)
        for file in files:
            if (one := self._known[file.nlds_id]).tar and one.tar_offset in (None, DISAGREES):
                what = (
                    "differs from the object"
                    if one.tar_offset
                    else f"was not found with the size {file.size:,}"
                )
                fault = self._failed_tars.get(one.tar, f"the file's member in the tar {show(one.tar)} {what}")
                self._note_fault(file, one.tar, fault)

    def _require_online(self, tars: Iterable[str], files: Sequence[Entry]) -> None:
        offline = []
        for tar in sorted(set(tars) - self._failed_tars.keys()):
            self._advance()
            try:
                if not recall_tar(self._repo, self._storage, tar, self.waits_for_tape):
                    offline.append(tar)
            except _BAD_COPY as error:
                self._failed_tars[tar] = str(error)
        if offline:
            raise OnNldsTape(
                f"NLDS's tar {show(offline[0])} is being recalled from tape", [pack_of(files[0])]
            )

    def _look_up(self, files: Sequence[Entry]) -> None:
        if files:
            with self._repo.catalog.reading() as tx:
                found = nlds_files.by_ids(tx, [file.nlds_id for file in files])
                self._paths |= nlds_files.original_paths(
                    tx, [one for one in files if one.nlds_id not in self._paths]
                )
            for id in (file.nlds_id for file in files):
                known = found.get(id) or NldsFile(id)  # Its record may be lost.
                # A file without an entry has been converted or purged.
                self._known[id] = known if id in self._paths else known._replace(bucket=None, tar=None)

    def _as_known(self, file: Entry) -> Entry:
        known = self._known[file.nlds_id]
        return replace(file, size=known.size or 0, sha256=known.sha256) if known.sha256 else file

    def _record(self, change: NldsFilesRead) -> None:
        identity.prepare(self._repo, self._repo.primary)
        with self._repo.catalog.writing() as tx:
            # An event outlasts the job, which may be interrupted before it has reported the damage.
            damage = [
                (holding_id, Event(events.CHECK, now(), "failure", f"{show(file.path)}: {WAS_WRONG}"))
                for holding_id, file in nlds_files.overruled_by(tx, change)
            ]
            records.commit(tx, change)
            for batch in batched(damage, _EVENTS_IN_A_RECORD):
                records.commit(tx, EventsAdded(list(batch)))
        with suppress(LongholdError):  # The next change stores it too.
            records.store_new_records(self._repo, self._repo.primary)

    def _faults_of(self, file: Entry, place: str) -> tuple[type[LongholdError], ...]:
        """Return the errors after which the next copy is tried. A recall is better than a wait."""
        known = self._known[file.nlds_id]
        return (*_BAD_COPY, StoreUnavailable) if place == known.bucket and known.tar else _BAD_COPY

    def _note_fault(self, file: Entry, place: str, why: str) -> None:
        self.faults.setdefault(file.nlds_id, {})[place] = why

    def _first_read(self, file: Entry) -> NldsRead | None:
        bucket = self._known[file.nlds_id].bucket
        if not bucket or bucket in self.faults.get(file.nlds_id, ()):
            return None
        try:
            read = check_object(self._storage, bucket, self._paths[file.nlds_id], file, self._advance)
        except self._faults_of(file, bucket) as error:
            self._note_fault(file, bucket, str(error))
            return None
        self._just_read.add(file.nlds_id)
        return read

    def _places(self, file: Entry) -> Iterator[str]:
        """Yield the bucket and then the tar, unless they are known to lack a good copy."""
        known = self._known[file.nlds_id]
        if known.sha256 and known.bucket and known.bucket not in self.faults.get(known.id, ()):
            yield known.bucket
        if known.sha256 and known.tar:
            if known.tar_offset in (None, DISAGREES):
                self.check_tars([file])
            if known.tar not in self.faults.get(known.id, ()):
                yield known.tar

    def _deliver(self, file: Entry, consume: Callable[[Iterable[bytes]], Any]) -> bool:
        for place in self._places(file):
            try:
                chunks = self._checked(file, place)
                consume([b"".join(chunks)] if file.size <= MAX_BUFFERED_SIZE else chunks)
                return True
            except self._faults_of(file, place) as error:
                self._note_fault(file, place, str(error))
        return False

    def _checked(self, file: Entry, place: str) -> Iterator[bytes]:
        try:
            yield from checked(self._read(file, place, 0, file.size), file.size, file.sha256)
        except Damaged:
            raise Damaged(f"the copy in {show(place)} does not match the file's checksum") from None

    def _read(self, file: Entry, place: str, offset: int, size: int) -> Iterator[bytes]:
        self._advance()
        known = self._known[file.nlds_id]
        if place == known.bucket:
            part = None if size == file.size else range(offset, offset + size)
            with self._storage.opened(place, self._paths[known.id], part) as (_, chunks):
                yield from chunks if size or part is None else ()
            return
        assert known.tar_offset is not None
        try:
            yield from self._storage.tape_of(place).read(place, known.tar_offset + offset, size)
        except Offline as error:
            self._require_online([place], [file])
            if place in self._failed_tars:
                raise NotReadable(self._failed_tars[place]) from error
            raise OnNldsTape(str(error), [pack_of(file)]) from error


@lru_cache(maxsize=4)
def _storage_at(server_config: str, _modified: int) -> NldsStorage:
    return NldsStorage(load_site(server_config))

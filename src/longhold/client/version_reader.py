"""Read a version of a holding from a server. The client checks each file again as it arrives."""

import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any
from urllib.parse import quote

import msgspec

from longhold.client.connection import BackgroundCall, Connection, not_understood
from longhold.errors import BeingRecalled, Damaged, LongholdError, NotFound, Unreachable
from longhold.format.checksums import checked
from longhold.model import Consumer, Entry, Holding, Version
from longhold.model.nlds import SIZE_CORRECTED
from longhold.nearline import messages
from longhold.nearline.archived import (
    Listing,
    Safety,
    SafetyReport,
    VersionReader,
    unfinished,
)
from longhold.nearline.messages import JOB_HEADER, ContentRequest, Found, PathsRequest
from longhold.service import holdings, nlds_import
from longhold.service.operation import ById
from longhold.util.iterate import batched
from longhold.util.names import show

_TRIES = 3
_DELETED = "the file was deleted from the archive while it was being read"
_READ_BACK_BATCH_BYTES = 2**28


class RemoteVersionReader(VersionReader):
    def __init__(
        self, connection: Connection, holding: Holding, version: Version, for_put: bool = False
    ) -> None:
        super().__init__(holding, version)
        self._connection = connection
        self._url = f"/holdings/{holding.id}"
        self._for_put = for_put
        self._offline: set[bytes] = set()
        self._not_reusable: set[bytes] = set()
        self._changed: set[bytes] = set()
        self._job_headers: dict[str, str] = {}

    def read_for_job(self, job_id: int) -> None:
        """Tell the server with each later read that the read belongs to this get."""
        self._job_headers = {JOB_HEADER: str(job_id)}

    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]:
        pages = [
            self._connection.call_with_retries(
                f"{self._url}/lookups", PathsRequest(self.version.number, batch, self._for_put), Found
            )
            for batch in batched(paths, messages.PAGE)
        ]
        self._offline = {path for page in pages for path in page.offline}
        self._not_reusable = {path for page in pages for path in page.unsound}
        self._changed = {path for page in pages for path in page.changed}
        return {entry.path: entry for page in pages for entry in page.entries}

    def exists(self, path: bytes) -> bool:
        return bool(self.lookup([path]) or self.children(path, b"", 1))

    def children(self, directory: bytes, after: bytes, limit: int) -> list[Entry]:
        request = messages.BrowseRequest(self.version.number, directory, after, limit)
        return list(self._connection.call_with_retries(f"{self._url}/children", request, Found).entries)

    def beneath(self, directory: bytes) -> Iterator[Entry]:
        return iter(self._listing(messages.SelectRequest(self.version.number, directory)))

    def select(self, wanted: Iterable[bytes]) -> Listing:
        return self._listing(messages.SelectRequest(self.version.number, paths=list(wanted)))

    def can_reuse(self, entry: Entry) -> bool:
        return entry.path not in self._not_reusable

    def known_content_keys(self, keys: Sequence[int]) -> set[int]:
        return {
            key for batch in batched(keys, messages.PAGE) for key in self._ask(ContentRequest(batch)).keys
        }

    def reusable_digests(self, digests: Sequence[bytes]) -> set[bytes]:
        answers = (self._ask(ContentRequest(digests=batch)) for batch in batched(digests, messages.PAGE))
        return {digest for answer in answers for digest in answer.digests}

    def _ask(self, request: ContentRequest) -> ContentRequest:
        url = f"{self._url}/known-content"
        answer: ContentRequest = self._connection.call_with_retries(
            url, request, ContentRequest, is_slow=True
        )
        return answer

    def note_changed(self, files: Sequence[Entry]) -> None:
        for paths in batched((file.path for file in files), messages.PAGE):
            self._connection.call_with_retries(
                f"{self._url}/changes", PathsRequest(self.version.number, paths), Any
            )

    def found_changed(self, entries: Sequence[Entry]) -> set[bytes]:
        return self._changed

    def refreshed(self) -> "RemoteVersionReader":
        holding = self._connection.run(holdings.get_holding, ById(self.holding.id))
        version = self._connection.run(
            holdings.get_version, holdings.GetVersion(holding.id, self.version.number)
        )
        return RemoteVersionReader(self._connection, holding, version)

    def is_offline(self, file: Entry) -> bool:
        return file.path in self._offline

    def safety(self, read_back: bool, advance: Callable[[int], None], counts_away: bool = True) -> Safety:
        def check(entries: list[Entry]) -> SafetyReport:
            report = SafetyReport()
            for batch in _batches_by_size(entries, _READ_BACK_BATCH_BYTES if read_back else 2**63):
                request = PathsRequest(
                    self.version.number,
                    [entry.path for entry in batch],
                    read_back=read_back,
                    counts_away=counts_away,
                )
                part = self._connection.call_with_retries(
                    f"{self._url}/checks", request, SafetyReport, is_slow=True
                )
                report.unsafe |= part.unsafe
                report.copies.add(part.copies)
                advance(sum(entry.size for entry in batch) * read_back)
            # Use the state that the version had when the entries were looked up.
            report.unsafe |= {
                entry.path: why for entry in entries if (why := unfinished(self.holding.newest, entry))
            }
            return report

        return check

    def _with_checksum(self, file: Entry) -> Entry:
        """A file that was imported from NLDS gets its checksum when the server first reads it."""
        if file.known_sha256:
            return file
        request = nlds_import.ReadChecksum(self.holding.id, self.version.number, file.path)
        if (known := self._connection.run(nlds_import.read_checksum, request)).size != file.size:
            raise LongholdError(f"{show(file.path)} was not read, because {SIZE_CORRECTED}")
        return known

    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        file = self._with_checksum(file)
        try:
            chunks = self._download(self.version.number, file, wanted)
        except NotFound:
            if not (other := self._version_with(file)):
                raise
            chunks = self._download(other, file, wanted)
        return checked(chunks, file.size, file.sha256) if len(wanted) == file.size else chunks

    def _download(self, version: int, file: Entry, wanted: range) -> Iterator[bytes]:
        assert file.sha256
        url, etag = f"{self._url}/files{quote(file.path)}", f'"{file.sha256.hex()}"'
        try:
            return self._connection.download(url, {"version": version}, wanted, etag, self._job_headers)
        except BeingRecalled as recall:
            raise BeingRecalled(show(file.path), recall.job_id) from None

    def _version_with(self, file: Entry) -> int | None:
        """Return a neighbouring version that still has the file, after this version was deleted."""
        versions = self._connection.run(holdings.list_versions, holdings.ListVersions(self.holding.id))
        numbers, own = [version.number for version in versions], self.version.number
        later, earlier = [n for n in numbers if n > own], [n for n in numbers if n < own]
        for number in (*later[:1], *earlier[-1:]):
            found: Found = self._connection.call_with_retries(
                f"{self._url}/lookups", PathsRequest(number, [file.path]), Found
            )
            if any(entry.sha256 == file.sha256 for entry in found.entries):
                return number
        return None

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        singles, lost = [file for file in files if file.size > messages.SMALL_FILE], []
        batches = list(
            _batches_by_size(
                (file for file in files if file.size <= messages.SMALL_FILE), messages.SMALL_FILE
            )
        )
        requests = (BackgroundCall(partial(self._contents, batch)) for batch in batches)
        pending = next(requests, None)
        for batch in batches:
            assert pending
            contents = pending.result()
            pending = next(requests, None)  # The server reads the next batch while this one is written.
            for file, content in zip(batch, contents, strict=True):
                if isinstance(content, str):
                    lost.append((file, content))
                elif hashlib.sha256(content).digest() == self._with_checksum(file).sha256:
                    consume(file, (content,))
                else:
                    singles.append(file)
        return lost + [(file, why) for file in singles if (why := self._read_single(file, consume))]

    def known_among(self, paths: list[bytes]) -> set[bytes]:
        found: Found = self._connection.call_with_retries(
            f"{self._url}/lookups", PathsRequest(self.version.number, paths, ask_former=True), Found
        )
        return {*found.former, *(entry.path for entry in found.entries)}

    def _contents(self, files: list[Entry]) -> list[bytes | str]:
        request = PathsRequest(self.version.number, [file.path for file in files])
        url = f"{self._url}/contents"
        try:
            return list(self._connection.call_with_retries(url, request, list, headers=self._job_headers))
        except NotFound:
            return [_DELETED] * len(files)

    def _read_single(self, file: Entry, consume: Consumer) -> str | None:
        """Read one file. Return why it is lost, or None. After damage, the server tries another copy."""
        for _ in range(_TRIES):
            try:
                consume(file, self.read(file, range(file.size)))
                return None
            except NotFound:
                return _DELETED
            except Damaged as error:
                why = str(error)
        return why

    def _listing(self, request: messages.SelectRequest) -> Listing:
        """Download the whole listing first, so that a slow reader does not hold a connection."""
        spool = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115

        def pages() -> Iterator[Found]:
            try:
                yield from messages.frames_in(spool, Found)
            except msgspec.ValidationError as error:
                raise not_understood(error) from None

        def entries() -> Iterator[Entry]:
            for page in pages():
                self._offline = set(page.offline)
                yield from page.entries

        weakref.finalize(pages, spool.close)
        self._connection.with_retries(partial(self._download_listing, spool, request))
        return Listing(self.holding, self.version, next(pages()).findings, entries)

    def _download_listing(self, spool: IO[bytes], request: messages.SelectRequest) -> None:
        spool.seek(0)
        spool.truncate()
        response = self._connection.send(
            "POST",
            f"{self._url}/selections",
            body=msgspec.msgpack.encode(request),
            is_stream=True,
            is_slow=True,
        )
        with self._connection.reading(response):
            for chunk in response.stream():
                spool.write(chunk)
        spool.seek(max(spool.tell() - len(messages.LAST_FRAME), 0))
        if spool.read() != messages.LAST_FRAME:
            raise Unreachable(f"the list of files from {self._connection.url} arrived incomplete")


def _batches_by_size(entries: Iterable[Entry], limit: int) -> Iterator[list[Entry]]:
    """Yield batches that end once they reach `limit` bytes or a page of entries."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        if (size := size + entry.size) >= limit or len(batch) == messages.PAGE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

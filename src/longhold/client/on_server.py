"""A version of a holding on a server. Each file is checked here once more, as it arrives."""

import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any
from urllib.parse import quote

import msgspec

from longhold.client.background import Background
from longhold.client.connection import Connection, not_understood
from longhold.errors import BeingRecalled, Damaged, NotFound, Unreachable
from longhold.format.checksums import checked
from longhold.fs.paths import resolve
from longhold.model import Consumer, Entry, Holding, Version
from longhold.nearline import messages
from longhold.nearline.archived import Listing, Safety, VersionReader, absolute, unfinished
from longhold.nearline.messages import Found, PathsRequest
from longhold.service import holdings
from longhold.service.operation import ById
from longhold.util.iterate import batched
from longhold.util.names import show

_TRIES = 3
_DELETED = "it was deleted from the archive while the version was being read"
_READ_BACK_AT_ONCE = 2**28


class OnServer(VersionReader):
    def __init__(
        self, connection: Connection, holding: Holding, version: Version, for_put: bool = False
    ) -> None:
        super().__init__(holding, version)
        self._connection = connection
        self._url = f"/holdings/{holding.id}"
        self._for_put = for_put
        self._offline: set[bytes] = set()
        self._unsound: set[bytes] = set()
        self._changed: set[bytes] = set()

    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]:
        pages = [
            self._connection.ask(
                f"{self._url}/lookups", PathsRequest(self.version.number, some, self._for_put), Found
            )
            for some in batched(paths, messages.PAGE)
        ]
        self._offline = {path for page in pages for path in page.offline}
        self._unsound = {path for page in pages for path in page.unsound}
        self._changed = {path for page in pages for path in page.changed}
        return {entry.path: entry for page in pages for entry in page.entries}

    def exists(self, path: bytes) -> bool:
        return bool(self.lookup([path]) or self.children(path, b"", 1))

    def children(self, directory: bytes, after: bytes, limit: int) -> list[Entry]:
        asked = messages.BrowseRequest(self.version.number, directory, after, limit)
        return list(self._connection.ask(f"{self._url}/children", asked, Found).entries)

    def beneath(self, directory: bytes) -> Iterator[Entry]:
        return iter(self._listing(messages.SelectRequest(self.version.number, directory)))

    def select(self, wanted: Iterable[bytes]) -> Listing:
        return self._listing(messages.SelectRequest(self.version.number, paths=self.spelled(wanted)))

    def spelled(self, wanted: Iterable[bytes]) -> list[bytes]:
        """The server cannot tell what a path means in this machine's working directory."""
        spelled: list[bytes] = []
        for some in batched(wanted, messages.PAGE // 2):
            readings = [(absolute(self.version.base, one), resolve(one.rstrip(b"/") or b"/")) for one in some]
            known = self._known_among([path for pair in readings for path in pair])
            pairs = zip(some, readings, strict=True)
            spelled += [here if here in known and plain not in known else one for one, (plain, here) in pairs]
        return spelled

    def can_reuse(self, entry: Entry) -> bool:
        return entry.path not in self._unsound

    def note_changed(self, files: Sequence[Entry]) -> None:
        for paths in batched((file.path for file in files), messages.PAGE):
            self._connection.ask(f"{self._url}/changes", PathsRequest(self.version.number, paths), Any)

    def found_changed(self, entries: Sequence[Entry]) -> set[bytes]:
        return self._changed

    def has_had(self, path: bytes) -> bool:
        return bool(self._known_among([path]))

    def refreshed(self) -> "OnServer":
        holding = self._connection.run(holdings.get_holding, ById(self.holding.id))
        version = self._connection.run(
            holdings.get_version, holdings.GetVersion(holding.id, self.version.number)
        )
        return OnServer(self._connection, holding, version)

    def is_offline(self, file: Entry) -> bool:
        return file.path in self._offline

    def safety(self, read_back: bool, advance: Callable[[int], None]) -> Safety:
        def why_unsafe(entries: list[Entry]) -> dict[bytes, str]:
            unsafe: dict[bytes, str] = {}
            for some in _up_to(entries, _READ_BACK_AT_ONCE if read_back else 2**63):
                wanted = PathsRequest(
                    self.version.number, [entry.path for entry in some], read_back=read_back
                )
                unsafe |= self._connection.ask(
                    f"{self._url}/checks", wanted, dict[bytes, str], is_patient=True
                )
                advance(sum(entry.size for entry in some) * read_back)
            # As the version was when they were looked up.
            return unsafe | {
                one.path: why for one in entries if (why := unfinished(self.holding.newest, one))
            }

        return why_unsafe

    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        try:
            chunks = self._download(self.version.number, file, wanted)
        except NotFound:
            if not (other := self._version_with(file)):
                raise
            chunks = self._download(other, file, wanted)
        return checked(chunks, file.size, file.sha256) if len(wanted) == file.size else chunks

    def _download(self, version: int, file: Entry, wanted: range) -> Iterator[bytes]:
        assert file.sha256
        url = f"{self._url}/files{quote(file.path)}"
        try:
            return self._connection.download(url, {"version": version}, wanted, f'"{file.sha256.hex()}"')
        except BeingRecalled as recall:
            raise BeingRecalled(show(file.path), recall.job_id) from None

    def _version_with(self, file: Entry) -> int | None:
        """After a deletion of this version, the nearest versions on either side may still have the file."""
        versions = self._connection.run(holdings.list_versions, holdings.ListVersions(self.holding.id))
        numbers, own = [version.number for version in versions], self.version.number
        later, earlier = [one for one in numbers if one > own], [one for one in numbers if one < own]
        for number in (*later[:1], *earlier[-1:]):
            found: Found = self._connection.ask(
                f"{self._url}/lookups", PathsRequest(number, [file.path]), Found
            )
            if any(entry.sha256 == file.sha256 for entry in found.entries):
                return number
        return None

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        alone, lost = [file for file in files if file.size > messages.SMALL_FILE], []
        groups = list(
            _up_to((file for file in files if file.size <= messages.SMALL_FILE), messages.SMALL_FILE)
        )
        ahead = (Background(partial(self._contents, some)) for some in groups)
        coming = next(ahead, None)
        for some in groups:
            assert coming
            contents, coming = (
                coming.result(),
                next(ahead, None),
            )  # The server reads on while these are written.
            for file, content in zip(some, contents, strict=True):
                if isinstance(content, str):
                    lost.append((file, content))
                elif hashlib.sha256(content).digest() == file.sha256:
                    consume(file, (content,))
                else:
                    alone.append(file)
        return lost + [(file, why) for file in alone if (why := self._read_alone(file, consume))]

    def _known_among(self, paths: list[bytes]) -> set[bytes]:
        found: Found = self._connection.ask(
            f"{self._url}/lookups", PathsRequest(self.version.number, paths, ask_former=True), Found
        )
        return {*found.former, *(entry.path for entry in found.entries)}

    def _contents(self, files: list[Entry]) -> list[bytes | str]:
        wanted = PathsRequest(self.version.number, [file.path for file in files])
        try:
            return list(self._connection.ask(f"{self._url}/contents", wanted, list))
        except NotFound:
            return [_DELETED] * len(files)

    def _read_alone(self, file: Entry, consume: Consumer) -> str | None:
        """Each try that meets a damaged copy makes the server turn to another."""
        for _ in range(_TRIES):
            try:
                consume(file, self.read(file, range(file.size)))
                return None
            except NotFound:
                return _DELETED
            except Damaged as error:
                why = str(error)
        return why

    def _listing(self, asked: messages.SelectRequest) -> Listing:
        """It is taken in whole first, so that a slow reader holds no connection."""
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
        self._connection.persist(partial(self._fill, spool, asked))
        return Listing(self.holding, self.version, next(pages()).findings, entries)

    def _fill(self, spool: IO[bytes], asked: messages.SelectRequest) -> None:
        spool.seek(0)
        spool.truncate()
        answer = self._connection.send(
            "POST",
            f"{self._url}/selections",
            body=msgspec.msgpack.encode(asked),
            is_stream=True,
            is_patient=True,
        )
        with self._connection.reading(answer):
            for chunk in answer.stream():
                spool.write(chunk)
        spool.seek(max(spool.tell() - len(messages.LAST_FRAME), 0))
        if spool.read() != messages.LAST_FRAME:
            raise Unreachable(f"the list from {self._connection.url} is cut short")


def _up_to(entries: Iterable[Entry], limit: int) -> Iterator[list[Entry]]:
    """Each list closes when it has that many bytes, or a page of entries."""
    some: list[Entry] = []
    size = 0
    for entry in entries:
        some.append(entry)
        if (size := size + entry.size) >= limit or len(some) == messages.PAGE:
            yield some
            some, size = [], 0
    if some:
        yield some

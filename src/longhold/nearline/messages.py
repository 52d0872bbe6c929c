"""The MessagePack messages between the remote client and the server in a put, get or diff.

A client and a server may be of different releases, so fields are only ever added, and with a default.
"""

from collections.abc import Iterator
from typing import IO, Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from longhold.config.settings import PackSettings
from longhold.format.records import VersionHead
from longhold.model import Entry, Finding, Tally
from longhold.util.names import MAX_TAGS, is_plain_path

T = TypeVar("T")

MEDIA_TYPE = "application/vnd.msgpack"
RUN_HEADER = "Longhold-Run"
PAGE = 2000
MAX_PATHS = 500_000  # The limit for one request.
MAX_PATH_LENGTH = 2**16
# The get for which a request asks for content. That job's line in the audit log then stands for the request.
JOB_HEADER = "Longhold-Get-Job"
LAST_FRAME = bytes(4) + b"end of the list"
_LENGTH_BYTES = 4
# Files larger than `SMALL_FILE` are downloaded one by one.
SMALL_FILE, MAX_CONTENTS = 4 * 2**20, 8 * 2**20

_Key = Annotated[bytes, Meta(max_length=32)]
_Number = Annotated[int, Meta(gt=0, lt=2**31)]
_Count = Annotated[int, Meta(ge=0, le=2**62)]
_Path = Annotated[bytes, Meta(min_length=1, max_length=MAX_PATH_LENGTH)]


class ServerPaths(Struct):
    """The archive's folders on the server. A client may have the same folders mounted."""

    archive: str | None
    home: bytes
    stores: list[bytes]
    warnings: list[Finding] = []  # Why the server's data may be out of date.


class PutSettingsRequest(Struct):
    label: str | None
    source: _Path
    owner: str | None = None


class PutSettings(Struct):
    """The holding that a put would write to, and the limits for its packs."""

    label: str
    holding: int | None
    max_bytes: int
    max_entries: int
    max_files: int | None
    max_file_bytes: int | None

    @property
    def packs(self) -> PackSettings:
        return PackSettings(self.max_bytes, self.max_entries, self.max_files)


class PutOpening(Struct, tag="put"):
    key: _Key  # It is equal for the same command on the same machine.
    label: str
    group: str | None
    tags: Annotated[dict[str, str], Meta(max_length=MAX_TAGS)]
    verify: bool
    resumes: _Count | None = None  # An interrupted job to resume, unless it has ended since.
    note: str | None = None
    moved_from: _Path | None = None
    owner: str | None = None  # Whose holding the label means.


class GetOpening(Struct, tag="get"):
    key: _Key
    holding: _Count
    version: _Number
    resumes: _Count | None = None
    format: int = 1  # The newest storage format whose entries the client understands.
    # The deepest path that has all the files which the get will read. The audit log names it.
    folder: Annotated[bytes, Meta(min_length=1, max_length=MAX_PATH_LENGTH)] = b"/"


class Opened(Struct):
    job: int
    run: str  # The token for `RUN_HEADER`.
    lease_seconds: float
    warnings: list[Finding]


class WriteLock(Struct):
    """Says either what the put still waits for, or which holding it may now write to."""

    waiting_for: str | None = None
    holding: int | None = None
    version: VersionHead | None = None
    has_quota: bool = False


class Report(Struct):
    """A progress report. The tally is the total so far, and the findings are only the new ones."""

    tally: Tally = field(default_factory=Tally)
    findings: Annotated[list[Finding], Meta(max_length=PAGE)] = []
    claim: _Count | None = None  # The bytes to reserve from the group's quota.


class EndRequest(Struct):
    packs: _Count = 0  # How many packs the client believes are stored.
    is_stopped: bool = False
    error: tuple[str, str] | None = None  # The code and the message.


class PathsRequest(Struct):
    """A request about exact paths in a version."""

    version: _Number
    paths: Annotated[list[_Path], Meta(max_length=PAGE)]
    check_copies: bool = False  # Only for a lookup.
    read_back: bool = False  # Only for a safety check.
    ask_former: bool = False  # Makes a lookup fill in `Found.former`.
    counts_away: bool = True  # Only for a safety check.


class ContentRequest(Struct):
    """Asks which of these content keys and digests a holding has."""

    keys: Annotated[list[Annotated[int, Meta(ge=0, le=2**63 - 1)]], Meta(max_length=PAGE)] = []
    digests: Annotated[list[_Key], Meta(max_length=PAGE)] = []


class Found(Struct):
    entries: list[Entry]
    offline: list[bytes] = []  # The paths of the entries that need a recall.
    unsound: list[bytes] = []
    findings: list[Finding] = []  # Only on the first page of a selection.
    changed: list[bytes] = []  # Paths for which a diff found different content on disk.
    former: list[bytes] = []  # Paths that only another version has, or that were deleted.

    def __post_init__(self) -> None:
        # No path may lead out of a target directory, whoever sent it.
        if not all(is_plain_path(entry.path) for entry in self.entries):
            raise ValueError("a path is not plain and absolute")


class SelectRequest(Struct):
    """Selects everything under `directory`, or else a user's paths and patterns, or else everything."""

    version: _Number
    directory: _Path | None = None
    paths: Annotated[list[_Path], Meta(max_length=MAX_PATHS)] = []


class BrowseRequest(Struct):
    version: _Number
    directory: _Path
    after: Annotated[bytes, Meta(max_length=1024)]
    limit: Annotated[int, Meta(gt=0, le=PAGE)]


def framed(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def frames_in(file: IO[bytes], kind: type[T]) -> Iterator[T]:
    """Yield the decoded frames. It seeks before each read, so several readers can share the file."""
    start = 0
    while True:
        file.seek(start)
        if not (size := int.from_bytes(file.read(_LENGTH_BYTES))):
            return
        yield msgspec.msgpack.decode(file.read(size), type=kind)
        start += _LENGTH_BYTES + size

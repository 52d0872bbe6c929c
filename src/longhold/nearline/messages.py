"""What the remote client and the server say to each other in a put, get or diff, in MessagePack.

Clients and servers of different releases meet, so fields are only ever added, with a default.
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
MAX_PATHS = 500_000  # In one request.
MAX_PATH_LENGTH = 2**16
LAST_FRAME = bytes(4) + b"end of the list"
_LENGTH_BYTES = 4
# Larger files are downloaded one by one.
SMALL_FILE, MAX_CONTENTS = 4 * 2**20, 8 * 2**20

_Key = Annotated[bytes, Meta(max_length=32)]
_Number = Annotated[int, Meta(gt=0, lt=2**31)]
_Count = Annotated[int, Meta(ge=0, le=2**62)]
_Path = Annotated[bytes, Meta(min_length=1, max_length=MAX_PATH_LENGTH)]


class Places(Struct):
    """Where the archive lies on the server. A client may see the same folders."""

    archive: str | None
    home: bytes
    stores: list[bytes]
    warnings: list[Finding] = []  # Why what the server lists and gives may not be the newest.


class PutSettingsRequest(Struct):
    label: str | None
    source: _Path


class PutSettings(Struct):
    """Where a put would go, and how it is to be packed."""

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
    key: _Key  # The same for the same command on the same machine.
    label: str
    group: str | None
    tags: Annotated[dict[str, str], Meta(max_length=MAX_TAGS)]
    verify: bool
    resumes: _Count | None = None  # The job of a run that broke off, unless that has ended since.


class GetOpening(Struct, tag="get"):
    key: _Key
    holding: _Count
    version: _Number
    resumes: _Count | None = None


class Opened(Struct):
    job: int
    run: str  # The token for `RUN_HEADER`.
    lease_seconds: float
    warnings: list[Finding]


class WriteLock(Struct):
    """Either it has not come, or the holding is this put's to write to."""

    waiting_for: str | None = None
    holding: int | None = None
    version: VersionHead | None = None
    has_quota: bool = False


class Report(Struct):
    """The tally is the whole so far, and the findings are new."""

    tally: Tally = field(default_factory=Tally)
    findings: Annotated[list[Finding], Meta(max_length=PAGE)] = []
    claim: _Count | None = None  # Bytes of the group's quota.


class Ending(Struct):
    packs: _Count = 0  # That the client takes for stored.
    is_stopped: bool = False
    error: tuple[str, str] | None = None  # Code and message.


class PathsRequest(Struct):
    """Whole paths in a version."""

    version: _Number
    paths: Annotated[list[_Path], Meta(max_length=PAGE)]
    check_copies: bool = False  # For a lookup.
    read_back: bool = False  # For a check.
    ask_former: bool = False  # For a lookup, which then fills in `Found.former`.


class Found(Struct):
    entries: list[Entry]
    offline: list[bytes] = []  # The paths of some of them.
    unsound: list[bytes] = []
    findings: list[Finding] = []  # On the first page of a selection.
    changed: list[bytes] = []  # A diff has found other content on disk.
    former: list[bytes] = []  # Paths that only another version has, or that were deleted.

    def __post_init__(self) -> None:
        # Whoever has sent it, no path may lead out of a target directory.
        if not all(is_plain_path(entry.path) for entry in self.entries):
            raise ValueError("a path is not plain and absolute")


class Selecting(Struct):
    """All under `directory`; or else paths and patterns as a user gives them, or everything."""

    version: _Number
    directory: _Path | None = None
    paths: Annotated[list[_Path], Meta(max_length=MAX_PATHS)] = []


class Browsing(Struct):
    version: _Number
    directory: _Path
    after: Annotated[bytes, Meta(max_length=1024)]
    limit: Annotated[int, Meta(gt=0, le=PAGE)]


def framed(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def frames_in(file: IO[bytes], kind: type[T]) -> Iterator[T]:
    """Several readers may share the file."""
    start = 0
    while True:
        file.seek(start)
        if not (size := int.from_bytes(file.read(_LENGTH_BYTES))):
            return
        yield msgspec.msgpack.decode(file.read(size), type=kind)
        start += _LENGTH_BYTES + size

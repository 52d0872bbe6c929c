"""What changed between versions, and which versions a prune keeps."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from longhold.model import Deletion, Entry, Version

How = Literal["added", "changed", "removed", "moved"]
LINK_MARK = b"symbolic link to "
_Count = Annotated[int, Meta(ge=0)]


class FileChange(Struct, frozen=True):
    """A change to a file or link. A change of only its times, mode or owner does not count."""

    change: How
    path: bytes
    version: Annotated[int, Meta(description="The first of the compared versions that shows the change.")]
    time: Annotated[datetime, Meta(description="When that version was made.")]
    size: Annotated[int, Meta(description="The new size. For a removed file, the last size.")]
    sha256: Annotated[str | None, Meta(description="The checksum of that content. A link has none.")]
    previous_path: Annotated[bytes | None, Meta(description="The path before a move.")] = None


def change_of(how: How, entry: Entry, version: Version, previous: bytes | None = None) -> FileChange:
    digest, previous = (
        entry.known_sha256 and entry.known_sha256.hex(),
        None if previous == entry.path else previous,
    )
    return FileChange(how, entry.path, version.number, version.created, entry.size, digest or None, previous)


def content_mark(entry: Entry) -> bytes:
    """Return bytes that are equal for files with the same content, and for links with the same target."""
    return entry.sha256 or LINK_MARK + (entry.target or b"")


class KeepRules(Struct, frozen=True, forbid_unknown_fields=True):
    """Each number counts only the days, weeks, months or years in which a version was made."""

    last: Annotated[_Count, Meta(description="Keep this many of the newest versions.")] = 0
    daily: Annotated[_Count, Meta(description="Keep the last version of this many days.")] = 0
    weekly: Annotated[_Count, Meta(description="Keep the last version of this many weeks.")] = 0
    monthly: Annotated[_Count, Meta(description="Keep the last version of this many months.")] = 0
    yearly: Annotated[_Count, Meta(description="Keep the last version of this many years.")] = 0


class PrunedVersion(Struct, frozen=True):
    number: int
    created: datetime
    note: str | None
    keep: bool
    reasons: Annotated[list[str], Meta(description="Why the version is kept.")]


class Pruning(Struct, frozen=True):
    versions: list[PrunedVersion]
    deletion: Annotated[Deletion | None, Meta(description="It is null if every version is kept.")]

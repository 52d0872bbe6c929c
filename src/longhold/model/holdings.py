"""Holdings, their versions and deletions, and the space that they use."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from longhold.model.entries import Entry
from longhold.model.field_docs import about
from longhold.util.clock import now

# How a holding was made: by a put, or by the deposit of a package.
Door = Literal["nearline", "deposit"]
DeletionState = Literal["pending", "undone", "purged"]


class Version(Struct, frozen=True):
    """A holding as it was after one put. The totals count all its entries, and not only the new ones."""

    number: int
    created: datetime
    source: Annotated[
        bytes, about("The file or folder that was put. For several, their closest common folder.")
    ]
    base: Annotated[bytes, about("A get restores the paths relative to this folder.")]
    finished: bool
    files: int
    links: int
    directories: int
    size: int
    unreadable_packs: Annotated[
        int, about("The number of packs whose index the last rebuild could not read.")
    ]
    reference: Annotated[str | None, about("The name that the client gave to the put.")] = None
    note: Annotated[str | None, about("The note that was given to the put.")] = None
    moved_from: Annotated[
        bytes | None, about("Where the previous version has `source`, if the folder has moved.")
    ] = None


class Holding(Struct, frozen=True):
    id: int
    uid: str
    label: Annotated[str, about("For an asset, this is its persistent identifier.")]
    owner: str
    group: str
    created: datetime
    door: Door
    tags: dict[str, str]
    newest: Version
    last_number: Annotated[int, about("The highest version number ever used, which is never used again.")]
    retain_until: datetime | None
    legal_hold: Annotated[str | None, about("The reason for the legal hold, if there is one.")]
    embargo_until: Annotated[
        datetime | None, about("Until this time, only the owner and the admins can see the holding.")
    ] = None

    @property
    def is_embargoed(self) -> bool:
        return self.embargo_until is not None and self.embargo_until > now()


class Match(NamedTuple):
    holding: Holding
    entry: Entry


class Deletion(Struct, frozen=True):
    """The deletion of a holding, of some of its versions, or of some paths in every version."""

    id: Annotated[int, about("The number of the deletion. It is 0 in a dry run.")]
    holding: int
    label: str
    owner: str
    group: str
    door: Door
    paths: list[bytes]
    versions: list[int]
    back_to: Annotated[int | None, about("The version that becomes the newest, if the newest is deleted.")]
    files: Annotated[int, about("The number of files. A file that is in several versions counts once.")]
    size: int
    by: str
    time: datetime
    due: Annotated[datetime, about("The end of the grace period.")]
    state: DeletionState = "pending"
    until: Annotated[int | None, about("After an undelete: the first version made without these files.")] = (
        None
    )
    is_prune: Annotated[bool, about("Whether a prune chose the versions.")] = False

    @property
    def is_whole(self) -> bool:
        return not self.paths and not self.versions


class Usage(Struct, frozen=True):
    """The bytes that a group has stored. All versions count, and so do deletions until they are purged."""

    group: str
    used: int
    claimed: Annotated[int, about("The bytes that running jobs have reserved.")]
    quota: int | None

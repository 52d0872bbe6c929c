"""Packs, and their copies in the stores."""

from typing import Annotated, Literal

from msgspec import Struct

from longhold.model.field_docs import about

# A "damaged" copy has lost known files. A "broken" copy is cut short, or has lost its index or tar headers.
# An "unreadable" copy gave an I/O error, which may pass, so its files do not count as lost.
# An "obsolete" copy belongs to a retired pack, and waits to be removed.
CopyState = Literal["good", "damaged", "broken", "unreadable", "missing", "obsolete"]
BAD_STATES = ("damaged", "broken", "unreadable", "missing")
# What the policy uses a store for. A "copy" is permanent.
Use = Literal["cache", "copy", "drain", "none"]


class Pack(Struct, frozen=True):
    """What is needed to find a pack in a store and to check it."""

    id: str
    size: int
    adler32: int
    index_offset: int
    index_size: int
    index_sha256: str


class StoreCopies(Struct, frozen=True):
    """The good copies in one store."""

    store: str
    use: Use
    is_tape: bool
    packs: Annotated[int, about("The number of packs that have a good copy in this store.")]
    size: int
    short: Annotated[int, about("The number of packs that the policy wants here and that are missing.")]
    records_owed: Annotated[int, about("How many of the archive's records the store still lacks.")] = 0
    is_away: Annotated[bool, about("Whether this is a removable store that is not connected.")] = False


class CopySummary(Struct, frozen=True):
    """The packs of a holding or of the whole archive, and where their copies are."""

    packs: int
    size: int
    pinned: bool
    stores: list[StoreCopies]

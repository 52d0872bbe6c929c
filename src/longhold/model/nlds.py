"""The figures about holdings that were imported from NLDS."""

from typing import Annotated

from msgspec import Meta, Struct

SIZE_CORRECTED = "NLDS's catalog had the wrong size for the file. The size is now corrected, so try again"
ONLY_IN_NLDS = (
    "the archived file was imported from NLDS, and only NLDS has its content so far. Compare again when an "
    "operator has converted it (`longhold import-nlds --convert`)"
)


class Unconverted(Struct, frozen=True):
    """The imported files whose bytes are still only in NLDS's buckets and tars."""

    files: int = 0
    size: int = 0
    unread: Annotated[int, Meta(description="How many of them were never read, and so have no checksum.")] = 0


class HoldingsAndFiles(Struct):
    holdings: int = 0
    files: int = 0
    links: int = 0
    size: int = 0


class Reconciliation(Struct):
    in_nlds: HoldingsAndFiles
    to_import: HoldingsAndFiles  # What the next import adds.
    imported: HoldingsAndFiles
    converted: HoldingsAndFiles  # It includes what was purged.
    left_out: HoldingsAndFiles
    unconverted: Unconverted

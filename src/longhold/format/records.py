"""Records: small JSON objects that say what happened. Replaying them by number rebuilds the catalog."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from longhold.errors import Damaged, LongholdError, TooLarge
from longhold.format import FORMAT_VERSION
from longhold.model import Door, Event, Pack, Package
from longhold.model.descriptions import Description
from longhold.model.sharing import GrantKind

# No record is written or read beyond this size. The limits on requests keep records far below it.
MAX_RECORD_SIZE = 256 * 2**20

_OPENING, _CLOSING = b'{"sha256":"%s","record":', b"}\n"

_Serial = Annotated[int, Meta(gt=0, lt=10**12)]  # A record's number.
_Ordinal = Annotated[int, Meta(gt=0, lt=2**31)]  # A version's number.
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Time = Annotated[datetime, Meta(tz=True)]
# For each run of members that a repack has kept: its old offset and its new offset.
Shifts = list[tuple[_Count, _Count]]
# For a pack from a merged history: each record number in its index, with the present number or 0.
Renumbered = list[tuple[_Serial, _Count]]
# The pack and the offset of some content as an index gives them, and the pack and the offset that it has now.
Relocated = list[tuple[_Count, _Count, _Count, _Count]]


class HoldingHead(Struct, frozen=True):
    uid: str
    label: str
    owner: str
    group: str
    door: Door = "nearline"


class VersionHead(Struct, frozen=True):
    number: _Ordinal
    source: str  # Both paths are quoted as in an index.
    base: str
    # True if the version starts empty, and does not inherit the previous version's entries.
    fresh: bool = False
    reference: Annotated[str, Meta(max_length=255)] | None = None  # The client's own id for the put.
    note: Annotated[str, Meta(max_length=255)] | None = None
    moved_from: str | None = None  # The version has at `source` what earlier ones have at this quoted path.
    created: _Time | UnsetType = UNSET  # The date of an imported version. Otherwise the record's time counts.
    by: Annotated[str, Meta(max_length=255)] | UnsetType = UNSET  # The user who put or deposited it.


class PackAdded(Struct, frozen=True, tag="pack-added"):
    """Adds a pack.

    It repeats its holding and version, so that it is usable even if other records are lost.
    """

    holding: HoldingHead
    version: VersionHead
    pack: Pack
    void_size: _Count = 0  # The size of the files that changed while they were read.
    renumbered: Renumbered | UnsetType = UNSET
    relocated: Relocated | UnsetType = UNSET


class VersionFinished(Struct, frozen=True, tag="version-finished"):
    holding: str
    version: int
    base: str | None = None  # Replaces the version's base, which included the old place of a moved folder.


class HoldingChanged(Struct, frozen=True, tag="holding-changed"):
    """Sets a holding's label and replaces all its tags."""

    holding: str
    label: str
    tags: dict[str, str]


class PackageAdded(Struct, frozen=True, tag="package-added"):
    """Finishes a version of an asset."""

    holding: str
    package: Package


class Deleted(Struct, frozen=True, tag="deleted"):
    """Deletes paths or versions. If both lists are empty, it deletes the whole holding."""

    holding: str
    by: str
    due: _Time
    paths: list[str]  # Quoted as in an index. No path is under another.
    versions: list[_Ordinal]
    back_to: _Ordinal | None  # If the newest version is deleted, the version that becomes the newest.
    is_prune: bool = False  # A prune has checked that no later prune needs these versions.


class Undeleted(Struct, frozen=True, tag="undeleted"):
    deletion: _Serial
    label: str  # The label under which a whole holding is restored.
    until: _Ordinal | None  # The first version made since the deletion. It and later versions do not change.


class Purged(Struct, frozen=True, tag="purged"):
    """Makes a deletion final. These packs (for a whole holding, all its packs) hold bytes to remove."""

    deletion: _Serial
    packs: list[_Serial]


class RetentionSet(Struct, frozen=True, tag="retention-set"):
    holding: str
    until: _Time | None
    legal_hold: str | None


class Granted(Struct, frozen=True, tag="granted"):
    """Lets an account, a group or the holders of a link read a holding."""

    holding: str
    kind: GrantKind
    name: str | None  # Of the account or group, or the id of the link. It is None once a purge has erased it.
    by: str
    digest: str | None = None  # The SHA-256 of a link's secret.
    expires: _Time | None = None


class GrantEnded(Struct, frozen=True, tag="grant-ended"):
    holding: str
    kind: GrantKind
    name: str | None  # It is None once a purge has erased it.


class HandedOver(Struct, frozen=True, tag="handed-over"):
    """Sets a holding's owner and group. It sets the label too, which is unique only for one owner."""

    holding: str
    owner: str
    group: str
    label: str


class EmbargoSet(Struct, frozen=True, tag="embargo-set"):
    """Closes a holding to all but its owner and the admins. With `until` None, it opens the holding again."""

    holding: str
    until: _Time | None
    by: str


class Described(Struct, frozen=True, tag="described"):
    """Replaces the description of each path, which is quoted as in an index. The path "" is the holding."""

    holding: str
    descriptions: dict[str, Description]
    by: str | None = None  # The user who has edited them. It is None if no user has.
    aip: _Count = 0  # The package that brought them. With 0 they are edits, which take precedence.


class FormatsIdentified(Struct, frozen=True, tag="formats-identified"):
    """Sets the PRONOM ids of stored files. Each file is given by its quoted path and its first version."""

    holding: str
    formats: list[tuple[str, _Ordinal, str]]


class Scanned(Struct, frozen=True, tag="scanned"):
    """The result of a virus scan of a holding's stored files."""

    holding: str
    clean_version: _Count  # All files up to this version are known to be clean.
    infected: _Count  # The number of infected files.


class NldsSiteSet(Struct, frozen=True, tag="nlds-site-set"):
    server_config: str  # The quoted path of the file that has the keys for NLDS's buckets.


class NldsHoldingImported(Struct, frozen=True, tag="nlds-holding-imported"):
    holding: str
    nlds_id: _Count
    keeps_id: bool  # Whether NLDS's client knows the holding by `nlds_id`.
    digest: str | None  # Of the label and the tags that were last taken from NLDS.


class NldsPlace(Struct, frozen=True):
    bucket: str | None
    tar: str | None
    adler32: _Count | None
    files: list[_Count]  # NLDS's ids.


class NldsFilesPlaced(Struct, frozen=True, tag="nlds-files-placed"):
    """Says where NLDS has some files of one transaction."""

    holding: str
    transaction: str
    fingerprint: str  # The transaction is read again if this changes.
    places: list[NldsPlace]


class NldsRead(Struct, frozen=True, array_like=True):
    file: _Count
    size: _Count
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    tar_offset: _Count | None = None


class NldsFilesRead(Struct, frozen=True, tag="nlds-files-read"):
    """The result of reading some objects for the first time, or of checking a tar."""

    files: list[NldsRead]
    tar: str | None = None
    is_damaged: bool = False
    members: _Count | None = None  # The number of files in the tar.


class PackRepacked(Struct, frozen=True, tag="pack-repacked"):
    """Adds a pack's successor, which must reach every store before it replaces the pack."""

    replaces: _Serial
    pack: Pack
    content: _Count
    shifts: Shifts
    renumbered: Renumbered | UnsetType = UNSET
    relocated: Relocated | UnsetType = UNSET
    in_nlds: _Count | UnsetType = UNSET  # The number of its files whose content is still in NLDS.


class PacksRetired(Struct, frozen=True, tag="packs-retired"):
    """Retires packs of one holding. Each is paired with its successor, if it needs one."""

    packs: list[tuple[_Serial, _Serial | None]]


class EventsAdded(Struct, frozen=True, tag="events-added"):
    events: list[tuple[_Serial, Event]]  # Each event is paired with its holding's id.


Change = (
    PackAdded
    | VersionFinished
    | HoldingChanged
    | PackageAdded
    | Deleted
    | Undeleted
    | Purged
    | RetentionSet
    | Granted
    | GrantEnded
    | HandedOver
    | EmbargoSet
    | Described
    | FormatsIdentified
    | Scanned
    | NldsSiteSet
    | NldsHoldingImported
    | NldsFilesPlaced
    | NldsFilesRead
    | PackRepacked
    | PacksRetired
    | EventsAdded
)


class Record(Struct, frozen=True, omit_defaults=True):
    format: int
    archive: str
    number: _Serial
    time: _Time
    change: Change
    erasures: _Count = 0  # How often a purge has rewritten the record to erase names from it.


class _Format(Struct):
    format: int


class Encryption(Struct, frozen=True):
    """Says which keys an encrypted store is written with. It contains public keys only."""

    signer: str  # Of the key that wrote this.
    recipients: list[str]
    other_signers: list[str]
    signature: str


class Identity(Struct, frozen=True, omit_defaults=True):
    """The content of `archive.json`."""

    format: int
    archive: str
    compressed: bool = False
    encryption: Encryption | None = None


def encode_record(record: Record) -> bytes:
    return _enclosed(msgspec.json.encode(record))


def _enclosed(inner: bytes) -> bytes:
    return _OPENING % hashlib.sha256(inner).hexdigest().encode() + inner + _CLOSING


def encode_readable(record: Record) -> bytes:
    """Encode the record, and raise unless a rebuild could read the result."""
    try:
        body = encode_record(record)
        if len(body) > MAX_RECORD_SIZE:
            raise TooLarge(
                f"this change was not made, because its change record would have {len(body):,} bytes, "
                f"and the limit is {MAX_RECORD_SIZE:,} bytes",
                "Divide the change into several smaller changes.",
            )
        decode_record(body)
    except (Damaged, UnicodeEncodeError) as error:
        why = error.__cause__ or error
        raise LongholdError(
            "this change was not made, because longhold would not be able to read its change record later: "
            f"{why}"
        ) from error
    return body


def check_envelope(content: bytes) -> bytes:
    """Check every byte of a record's file, and return the record that it encloses."""
    inner = content[len(_OPENING % bytes(64)) : -len(_CLOSING)]
    if content != _enclosed(inner):
        raise Damaged("the change record does not match its checksum")
    return inner


def decode_record(content: bytes) -> Record:
    inner = check_envelope(content)
    try:
        check_format(msgspec.json.decode(inner, type=_Format).format)
        return msgspec.json.decode(inner, type=Record)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"the change record cannot be read: {error}") from error


def are_same_record(first: bytes, second: bytes) -> bool:
    """Return whether both are valid forms of one record, from which a purge may have erased names."""
    if first == second:
        return True
    try:
        one, other = decode_record(first), decode_record(second)
    except Damaged:
        return False
    same = ((record.archive, record.number, record.time, type(record.change)) for record in (one, other))
    return bool(one.erasures or other.erasures) and len(set(same)) == 1


def erasures_in(body: bytes) -> int:
    return decode_record(body).erasures


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise LongholdError(
            f"the store uses storage format {version}, but this version of longhold can read only formats "
            f"up to {FORMAT_VERSION}",
            "Upgrade longhold to use this store.",
        )


def shifts_of(moves: Iterable[tuple[int, int]]) -> Shifts:
    """Return the shifts for the members' old and new offsets, which must be in order."""
    shifts: Shifts = []
    for old, new in moves:
        if not shifts or shifted(shifts[-1:], old) != new:
            shifts.append((old, new))
    return shifts


def shifted(shifts: Shifts, offset: int) -> int:
    if not (place := bisect_right(shifts, offset, key=itemgetter(0))):
        return offset
    old, new = shifts[place - 1]
    return offset - old + new

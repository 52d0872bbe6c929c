"""Decide what a holding's records look like without the names and descriptions that were purged."""

from collections.abc import Collection

from msgspec import UNSET
from msgspec.structs import replace

from longhold.catalog import Transaction, live_names, nlds_files
from longhold.catalog.events import REPAIR, VALIDATION, VIRUS_CHECK
from longhold.format.records import (
    Change,
    Deleted,
    Described,
    EventsAdded,
    FormatsIdentified,
    Granted,
    GrantEnded,
    HandedOver,
    HoldingChanged,
    NldsFilesRead,
    NldsHoldingImported,
    PackAdded,
    PackageAdded,
    RetentionSet,
    Undeleted,
    VersionFinished,
    VersionHead,
)
from longhold.fs.patterns import has_magic
from longhold.lifecycle.purged_holdings import PurgedHolding
from longhold.model import Event, erased
from longhold.model.deletions import DeletedPaths
from longhold.util.names import lineage, quote, unquote

_LOSS = "the repair could not restore all data. A purge has erased the details, which named files"
_BAD_FILE = "a file did not pass the check. A purge has erased its name"


class RecordEraser:
    """Returns the erased form of each change to one holding. No pack may list the purged entries any more."""

    def __init__(self, tx: Transaction, holding: PurgedHolding) -> None:
        self._tx = tx
        self._holding_id = holding.id
        self._uid = holding.uid
        self._is_whole = holding.is_whole
        self._versions = holding.versions
        self._label = erased.label_for(holding.uid)
        self._live_parts: dict[str, str] = {}
        self._deleted = DeletedPaths(holding.due)
        self._is_named_in = holding.is_named_in

    def erased(self, number: int, change: Change) -> Change:
        match change:
            case PackAdded():
                head = replace(change.holding, label=self._label) if self._is_whole else change.holding
                return replace(change, holding=head, version=self._version(change.version))
            case VersionFinished() if change.base:
                return replace(change, base=self._live_part(change.base))
            case PackageAdded() if self._is_purged(change.package.version):
                blank = replace(
                    change.package, file_name="", wrapper="", sha256=None, description={}, events=[]
                )
                return replace(change, package=blank)
            case Deleted():
                return replace(change, paths=list(map(quote, self._paths(list(map(unquote, change.paths))))))
            case EventsAdded():
                return EventsAdded(
                    [
                        (id, self._event(event) if id == self._holding_id else event)
                        for id, event in change.events
                    ]
                )
            case Described():
                kept = set() if self._is_purged(change.aip) else self._kept(number, change.descriptions)
                return replace(
                    change,
                    descriptions={
                        path: fields for path, fields in change.descriptions.items() if path in kept
                    },
                )
            case FormatsIdentified():
                kept = (
                    set() if self._is_whole else self._kept(number, [path for path, _, _ in change.formats])
                )
                return replace(change, formats=[item for item in change.formats if item[0] in kept])
            case NldsFilesRead():
                done = nlds_files.no_longer_read(
                    self._tx, self._holding_id, [read.file for read in change.files]
                )
                return replace(change, files=[read for read in change.files if read.file not in done])
            case NldsHoldingImported() if self._is_whole:
                return replace(change, digest=None)
            case HoldingChanged() if self._is_whole:
                return replace(change, label=self._label, tags={})
            case Granted() if self._is_whole:
                return replace(change, name=None, by=erased.TEXT, digest=None, expires=None)
            case GrantEnded() if self._is_whole:
                return replace(change, name=None)
            case Undeleted() | HandedOver() if self._is_whole:
                return replace(change, label=self._label)
            case RetentionSet() if self._is_whole:
                return replace(change, legal_hold=change.legal_hold and erased.TEXT)
        return change

    def _version(self, old: VersionHead) -> VersionHead:
        new = replace(old, source=self._live_part(old.source), base=self._live_part(old.base))
        if old.moved_from and (new.source, self._live_part(old.moved_from)) != (old.source, old.moved_from):
            new = replace(new, moved_from=None)
        return replace(new, reference=None, note=None, by=UNSET) if self._is_purged(old.number) else new

    def _is_purged(self, version: int) -> bool:
        return self._is_whole or version in self._versions

    def _live_part(self, quoted: str) -> str:
        """Return the path, or else the nearest folder above it that the holding still has."""
        if quoted not in self._live_parts:
            live = live_names.live_among(self._tx, self._holding_id, [b"/", *lineage(unquote(quoted))])
            self._live_parts[quoted] = quote(max(live, key=len))
        return self._live_parts[quoted]

    def _kept(self, number: int, quoted: Collection[str]) -> set[str]:
        """Return the paths of a record that are not purged. A new file of a purged name does not count."""
        paths = [unquote(path) for path in quoted if path]
        return {""} | {
            quote(path)
            for path in live_names.live_among(self._tx, self._holding_id, paths)
            if not self._deleted.has_since(number, path)
        }

    def _paths(self, paths: list[bytes]) -> list[bytes]:
        """A path that the holding has again must stay, because the deletion applies to the older entries."""
        live = live_names.live_among(self._tx, self._holding_id, paths)
        return [path if path in live or erased.is_erased(path) else self._stand_in(path) for path in paths]

    def _stand_in(self, path: bytes) -> bytes:
        """A deleted path must stay recognisable, or deleting it again could delete a different file."""
        patterns = [name for name in path.split(b"/") if has_magic(name)]
        return erased.digest_path(self._uid, patterns[-1] if patterns else path)

    def _event(self, event: Event) -> Event:
        if (event.type, event.outcome) == (REPAIR, "failure"):
            return replace(event, detail=_LOSS)
        names_a_file = event.type in (VIRUS_CHECK, VALIDATION) or event.detail.startswith("/")
        if names_a_file and event.outcome == "failure":
            return replace(event, detail=_BAD_FILE) if self._is_named_in(event.detail) else event
        return event

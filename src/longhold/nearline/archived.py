"""The interface for reading one version of a holding, from the local catalog or from a server."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct, field

from longhold.errors import CatalogMismatch, NotFound
from longhold.model import Consumer, Entry, Finding, Holding, Version
from longhold.util.names import is_within, moved
from longhold.util.units import count

PAGE = 2000  # How many entries are looked up at once.
SEVERAL_MATCHES = "several-matches"  # The code of the note that a typed name ends several paths.
_MAX_TREES = 20
_INCOMPLETE = "files may be missing or out of date"


class CopyCount(Struct):
    """How many copies some entries have."""

    verified: int | None = None  # The fewest that any of the entries has. None if there are no entries.
    behind: set[str] = set()  # The permanent stores that lack a verified copy of any of the entries.
    away: set[str] = set()  # The removable stores whose copies count, although they are not connected.

    def add(self, other: "CopyCount") -> None:
        self.verified = min((n for n in (self.verified, other.verified) if n is not None), default=None)
        self.behind |= other.behind
        self.away |= other.away


class SafetyReport(Struct):
    unsafe: dict[bytes, str] = {}  # By path, why entries are not stored as safely as the policy requires.
    copies: CopyCount = field(default_factory=CopyCount)


Safety = Callable[[list[Entry]], SafetyReport]


@dataclass(frozen=True)
class Listing:
    """An iterable of entries. After the iteration, `findings` says what may be missing and why."""

    holding: Holding
    version: Version
    findings: list[Finding]
    _entries: Callable[[], Iterator[Entry]]

    def __iter__(self) -> Iterator[Entry]:
        return self._entries()


class VersionReader(ABC):
    def __init__(self, holding: Holding, version: Version) -> None:
        self.holding = holding
        self.version = version

    @abstractmethod
    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]: ...

    @abstractmethod
    def exists(self, path: bytes) -> bool:
        """Return whether the version has anything at the path or under it."""

    @abstractmethod
    def children(self, directory: bytes, after: bytes, limit: int) -> list[Entry]:
        """Return one page of the directory's entries, sorted by name."""

    @abstractmethod
    def beneath(self, directory: bytes) -> Iterator[Entry]: ...

    @abstractmethod
    def select(self, wanted: Iterable[bytes]) -> Listing:
        """Return the entries that match a user's paths and patterns."""

    @abstractmethod
    def can_reuse(self, entry: Entry) -> bool:
        """Return whether a put need not store the entry again. Call this before the next lookup."""

    @abstractmethod
    def known_content_keys(self, keys: Sequence[int]) -> set[int]:
        """Return those of the content keys that some file in any version of the holding has."""

    @abstractmethod
    def reusable_digests(self, digests: Sequence[bytes]) -> set[bytes]:
        """Return the digests of the content that a put need not store, as far as the catalog knows."""

    @abstractmethod
    def note_changed(self, files: Sequence[Entry]) -> None:
        """Record that these files have different content on disk, but the same size and times."""

    @abstractmethod
    def found_changed(self, entries: Sequence[Entry]) -> set[bytes]:
        """Return the paths of the entries that `note_changed` recorded. Call this before the next lookup."""

    @abstractmethod
    def known_among(self, paths: list[bytes]) -> set[bytes]:
        """Return those of the paths that any version of the holding has, or had before a deletion."""

    @abstractmethod
    def refreshed(self) -> "VersionReader":
        """Return the current state of the same version. Raise `NotFound` if it has been deleted."""

    @abstractmethod
    def is_offline(self, file: Entry) -> bool:
        """Return whether the file needs a recall. Call this before the next lookup or listed entry."""

    @abstractmethod
    def safety(self, read_back: bool, advance: Callable[[int], None], counts_away: bool = True) -> Safety:
        """Without `counts_away`, a copy on a removable disk counts only while the disk is connected."""

    @abstractmethod
    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        """Return a range of the file's content. Raise at once if no copy can be read.

        If the range is the whole file and the file is damaged, the iterator raises before its end.
        """

    @abstractmethod
    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        """Read the files. Return those that no copy has, with the reasons."""


def incompleteness_findings(version: Version) -> Iterator[Finding]:
    """Yield the reasons why a version may show fewer files than were put."""
    if not version.finished:
        why = f"the put that made version {version.number} has not finished, so {_INCOMPLETE}"
        yield Finding("skipped", "unfinished", None, why)
    if version.unreadable_packs:
        why = (
            f"when the catalog was last rebuilt, {count(version.unreadable_packs, 'stored file list')} "
            f"of this holding could not be read, so {_INCOMPLETE}"
        )
        yield Finding("skipped", "bad-index", None, why)


def top_folders(archived: VersionReader) -> list[bytes]:
    """Return the outermost folders that were put, or the first few of them."""
    found, pending = list[bytes](), [archived.version.base]
    for folder in islice(pending, _MAX_TREES):
        for child in archived.children(folder, b"", PAGE):
            if (
                child.kind == "directory"
            ):  # A folder that no pack lists is only above the paths that were put.
                (found if child.pack else pending).append(child.path)
    return found[:_MAX_TREES]


def former_paths(versions: Iterable[Version], path: bytes) -> Iterator[tuple[int, bytes]]:
    """For each move of the path, yield the version that made it and the path before. The newest is first."""
    for version in sorted(versions, key=lambda version: -version.number):
        if version.moved_from and is_within(path, version.source):
            yield version.number, (path := moved(path, version.source, version.moved_from))


def absolute(base: bytes, path: bytes) -> bytes:
    return b"/" + posixpath.normpath(posixpath.join(base, path)).lstrip(b"/")


def is_dotted(argument: bytes) -> bool:
    """Return whether a path starts with `.` or `..`, which ties it to the working folder."""
    return argument.partition(b"/")[0] in (b".", b"..")


def unfinished(newest: Version, entry: Entry) -> str | None:
    """Return a reason if the entry belongs to an unfinished put.

    When the put resumes it may replace the entry, and then no version would have this content.
    """
    if entry.since == newest.number and not newest.finished:
        return f"the put that made version {entry.since} has not finished. Run that put again to finish it"
    return None


def refuse_if_stale(warnings: list[Finding]) -> None:
    """Raise if the catalog is behind a store.

    For readers of the newest version that cannot show a warning.
    """
    for warning in warnings:
        hint = "You can still read a version if you give its number."
        raise CatalogMismatch(f"the newest version is not known, because {warning.reason.rstrip('.')}", hint)


@contextmanager
def explaining_absence(warnings: list[Finding]) -> Iterator[list[Finding]]:
    """Add the warning to a `NotFound`, since a store may have the holding or path that the catalog lacks."""
    try:
        yield warnings
    except NotFound as error:
        if warnings:
            raise NotFound(str(error).rstrip("."), f"However, {warnings[0].reason}") from None
        raise

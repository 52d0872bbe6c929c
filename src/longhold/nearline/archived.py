"""One version of a holding, as all who read it see it: in this catalog, or on a server."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from longhold.model import Consumer, Entry, Finding, Holding, Version
from longhold.util.names import count

PAGE = 2000  # How many entries are looked up at once.
# Says, by path, why any of these entries could not be got back as the policy wants.
Safety = Callable[[list[Entry]], dict[bytes, str]]


@dataclass(frozen=True)
class Listing:
    """Iterate for the entries. After that, `findings` says what may be missing from them, and why."""

    holding: Holding
    version: Version
    findings: list[Finding]
    _entries: Callable[[], Iterator[Entry]]

    def __iter__(self) -> Iterator[Entry]:
        return self._entries()


class Archived(ABC):
    def __init__(self, holding: Holding, version: Version) -> None:
        self.holding = holding
        self.version = version

    @abstractmethod
    def lookup(self, paths: Sequence[bytes]) -> dict[bytes, Entry]: ...

    @abstractmethod
    def exists(self, path: bytes) -> bool:
        """Whether there is anything at the path or under it."""

    @abstractmethod
    def children(self, directory: bytes, after: bytes, limit: int) -> list[Entry]:
        """By name."""

    @abstractmethod
    def beneath(self, directory: bytes) -> Iterator[Entry]: ...

    @abstractmethod
    def select(self, wanted: Iterable[bytes]) -> Listing:
        """By paths and patterns, as a user gives them."""

    @abstractmethod
    def can_lean_on(self, entry: Entry) -> bool:
        """Whether a put need not store it again. Ask before the next lookup."""

    @abstractmethod
    def note_changed(self, files: Sequence[Entry]) -> None:
        """Remember that these files have other content on disk, but the same size and times."""

    @abstractmethod
    def found_changed(self, entries: Sequence[Entry]) -> set[bytes]:
        """The paths of the entries that `note_changed` was told of. Ask before the next lookup."""

    @abstractmethod
    def has_had(self, path: bytes) -> bool:
        """Whether any version of the holding has the path, or had it until a deletion."""

    @abstractmethod
    def refreshed(self) -> "Archived":
        """The same version as it is now. Raises `NotFound` if it has been deleted."""

    @abstractmethod
    def is_offline(self, file: Entry) -> bool:
        """Ask before the next lookup, or the next entry of a list."""

    @abstractmethod
    def safety(self, read_back: bool, advance: Callable[[int], None]) -> Safety: ...

    @abstractmethod
    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        """Raises at once if no copy can be read. A whole file that is damaged raises before its end."""

    @abstractmethod
    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        """They lie in one pack, in order of offset. Returns those that no copy has, and why."""


def shortfalls(version: Version) -> Iterator[Finding]:
    """Why a version may show less than was put."""
    if not version.finished:
        why = f"the put of version {version.number} has not finished, so files may be missing or older"
        yield Finding("skipped", "unfinished", None, why)
    if version.unreadable_packs:
        packs = count(version.unreadable_packs, "pack")
        why = f"the last rebuild could not read the index of {packs}, so files may be missing or older"
        yield Finding("skipped", "bad-index", None, why)


def absolute(base: bytes, path: bytes) -> bytes:
    return b"/" + posixpath.normpath(posixpath.join(base, path)).lstrip(b"/")


def unfinished(newest: Version, entry: Entry) -> str | None:
    """A resumed put may still replace the entry, and leave no version that shows its content."""
    if entry.since == newest.number and not newest.finished:
        return f"the put of version {entry.since} has not finished"
    return None

"""The calls that are written once for a home and for a server, as they only read a version."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Self

from longhold.errors import Conflict, NotFound, UsageError
from longhold.export import Exported, Form, export
from longhold.fs.walk import OwnPlaces
from longhold.model import Deletion, Finding, Holding, Job, Progress, Tally, Version
from longhold.nearline import arguments
from longhold.nearline.archived import Archived, Listing, absolute
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.diff import Comparison, DiffOptions
from longhold.nearline.get_target import Placement
from longhold.nearline.previews import GetPreview
from longhold.nearline.staleness import explaining_absence, refuse_if_stale
from longhold.privilege.access import Access
from longhold.util.names import show


class SharedCalls(ABC):
    place: str  # The home or the URL, for people.

    @property
    @abstractmethod
    def _own(self) -> OwnPlaces: ...

    @property
    @abstractmethod
    def user(self) -> str: ...

    @abstractmethod
    def archived(self, label: str, version: int | None = None) -> Archived: ...

    @abstractmethod
    def versions(self, label: str) -> Iterator[Version]: ...

    @abstractmethod
    def deletions(self, label: str | None = None) -> Iterator[Deletion]: ...

    @abstractmethod
    def stage(
        self,
        label: str,
        paths: Paths = (),
        *,
        version: int | None = None,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def entries(self, label: str, paths: Paths = (), *, version: int | None = None) -> Listing:
        """The entries of a version, or those at and under `paths`, which may be patterns."""
        with self.warned() as warnings:
            listing = self.archived(label, version).select(arguments.encoded(paths))
        listing.findings.extend(warnings)
        return listing

    @abstractmethod
    def warnings(self) -> list[Finding]:
        """Why listings may be out of date: the catalog is behind a store, or is another archive's."""

    def warned(self) -> AbstractContextManager[list[Finding]]:
        """Gives the warnings, and adds them to a `NotFound`."""
        return explaining_absence(self.warnings())

    def require_current(self) -> None:
        """For a reader of "the newest version" that has no way to pass a warning on."""
        refuse_if_stale(self.warnings())

    def read(
        self,
        label: str,
        path: AnyPath,
        *,
        version: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[bytes]:
        """A file's content, or the bytes [start:stop] of it. A part of a file above 4 MiB is not checked."""
        if version is None:
            self.require_current()
        archived = self.archived(label, version)
        whole = absolute(archived.version.base, next(arguments.encoded(path)))
        file = archived.lookup([whole]).get(whole)
        if not file or not file.has_content:
            raise NotFound(f"version {archived.version.number} of '{label}' has no file {show(whole)}")
        wanted = range(file.size)[start:stop]
        return archived.read(file, wanted) if wanted else iter(())

    def preview_get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
    ) -> GetPreview:
        """What `get` would do about each entry."""
        with self.warned() as warnings:
            archived = self.archived(label, version)
            placement = self._placement(archived.version, target, full_paths, overwrite)
            listing = archived.select(arguments.encoded(paths))
        listing.findings.extend(warnings)
        return GetPreview(archived, listing, placement)

    def diff(
        self,
        label: str,
        path: AnyPath,
        *,
        version: int | None = None,
        exclude: Paths = (),
        read_back: bool = True,
        progress: Callable[[Tally], None] | None = None,
    ) -> Comparison:
        """Compare `path` with the holding by content. The result's `safe` says whether it may be deleted."""
        archived, excludes = self.archived(label, version), arguments.exclude_patterns(exclude)
        self._prepare_to_compare()
        on_disk = next(arguments.resolved(path))
        question = DiffOptions(on_disk, excludes, read_back, self._may_undelete(archived.holding))
        own = self._own
        return Comparison(archived, question, Access(own), own, self._prepare_to_compare, progress)

    def export(
        self,
        label: str,
        form: Form,
        *,
        target: AnyPath,
        version: int | None = None,
        progress: Callable[[Tally], None] | None = None,
    ) -> Exported:
        """Make the directory `target`: a bag of one version, or an OCFL object of all up to that."""
        with self.warned() as warnings:
            last, path = self.archived(label, version), next(arguments.resolved(target))
        self._refuse_target_in_store(path)
        earlier = (one.number for one in self.versions(label) if one.number < last.version.number)
        numbers = [*(earlier if form == "ocfl" else ()), last.version.number]

        def online(number: int) -> Archived:
            archived = self.archived(label, number)
            if any(map(archived.is_offline, archived.beneath(b"/"))):
                self.stage(label, version=number)
                return self.archived(label, number)
            return archived

        return export(form, map(online, numbers), path, warnings, progress)

    def _placement(self, shown: Version, target: AnyPath, full_paths: bool, overwrite: bool) -> Placement:
        directory = os.path.realpath(next(arguments.resolved(target)))
        self._refuse_target_in_store(directory)
        return Placement(directory, b"/" if full_paths else shown.base, overwrite)

    def _refuse_target_in_store(self, target: bytes) -> None:
        if self._own.is_in_store(target):
            raise UsageError(f"the target {show(target)} lies in one of the archive's stores")

    def _deletion_id(self, which: str | int) -> int:
        """A label stands for its newest deletion."""
        if isinstance(which, int):
            return which
        found = list(self.deletions(which))
        own = [one for one in found if one.owner == self.user]
        if not found:
            raise NotFound(f"nothing of '{which}' waits to be purged", "`longhold undelete` lists what does.")
        if not own and len({one.owner for one in found}) > 1:
            raise Conflict(f"several owners have deleted from a '{which}'", "Give the deletion's id.")
        return (own or found)[-1].id

    def _may_undelete(self, holding: Holding) -> bool:
        """On a home, whoever can open it can undo any deletion."""
        return True

    def _prepare_to_compare(self) -> None:
        """A server does that for each page."""
        return

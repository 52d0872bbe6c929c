"""The calls of the Python API that read a version."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import BinaryIO

from longhold.archive.description_calls import DescriptionCalls
from longhold.archive.storage_calls import StorageCalls
from longhold.errors import Forbidden, NotFound, UsageError
from longhold.export import Exported, Form, export
from longhold.fs.removal import put_back_file
from longhold.model import (
    Tally,
    Version,
)
from longhold.mount.mount_point import check_mount_point, remove_dead_mount, require_fuse
from longhold.nearline import arguments
from longhold.nearline.archived import Listing, VersionReader, absolute
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.diff import Comparison, DiffOptions
from longhold.nearline.diff_paths import paths_to_compare
from longhold.nearline.free import FreeOptions, FreeRun
from longhold.nearline.get_stream import Streamed, write_stream
from longhold.nearline.get_target import Placement
from longhold.nearline.previews import GetPreview
from longhold.nearline.working_folder import with_local_paths
from longhold.privilege.access import Access
from longhold.service import (
    holdings,
    pruning,
)
from longhold.service.operation import ById
from longhold.util.names import show

log = logging.getLogger(__name__)


class ReadCalls(StorageCalls, DescriptionCalls):
    def entries(self, label: str, paths: Paths = (), *, version: int | None = None) -> Listing:
        """List the entries of a version, or those at and under `paths`, which may be patterns."""
        with self.warned() as warnings:
            archived = self.archived(label, version)
            listing = archived.select(with_local_paths(archived, arguments.encoded(paths)))
        listing.findings.extend(warnings)
        return listing

    def read(
        self,
        label: str,
        path: AnyPath,
        *,
        version: int | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[bytes]:
        """Read a file, or its bytes [start:stop]. Every byte is checked before it is given."""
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
        """Say what `get` would do with each entry."""
        with self.warned() as warnings:
            archived = self.archived(label, version)
            placement = self._placement(archived.version, target, full_paths, overwrite)
            listing = archived.select(with_local_paths(archived, arguments.encoded(paths)))
        listing.findings.extend(warnings)
        return GetPreview(archived, listing, placement)

    def get_stream(
        self,
        label: str,
        paths: Paths = (),
        *,
        output: BinaryIO,
        version: int | None = None,
        full_paths: bool = False,
        progress: Callable[[Tally], None] | None = None,
    ) -> Streamed:
        """Write one file's content to `output`, or a tar file if the paths select anything else."""
        with self.warned() as warnings:
            archived = self.archived(label, version)
            wanted = with_local_paths(archived, arguments.encoded(paths))
            listing = archived.select(wanted)
        if any(map(archived.is_offline, listing)):
            self.stage(label, wanted, version=archived.version.number)
            archived = self.archived(label, archived.version.number)
            listing = archived.select(wanted)
        listing.findings.extend(warnings)
        return write_stream(archived, listing, output, full_paths, len(wanted) > 1, progress)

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
        on_disk, named = paths_to_compare(
            archived, next(arguments.encoded(path)), next(arguments.resolved(path))
        )
        question = DiffOptions(on_disk, excludes, read_back, self._may_change(archived.holding), named)
        own = self._archive_paths
        return Comparison(archived, question, Access(own), own, self._prepare_to_compare, progress)

    def free(
        self,
        label: str,
        path: AnyPath,
        *,
        dry_run: bool = False,
        progress: Callable[[Tally], None] | None = None,
    ) -> FreeRun:
        """Delete from disk each file under `path` that has been read back from the archive and is unchanged.

        The files are deleted while the result is iterated.
        """
        archived, on_disk, own = self.archived(label), next(arguments.resolved(path)), self._archive_paths
        if not self._may_change(holding := archived.holding):
            raise Forbidden(
                f"nothing was deleted, because the holding '{label}' belongs to {holding.owner}, who could "
                "delete it",
                "Archive the files in a holding of your own.",
            )
        self._prepare_to_compare()
        self.require_current()
        if not dry_run:
            put_back_file(on_disk)
        question = DiffOptions(on_disk, [], False, True)
        archived_path = Comparison(
            archived, question, Access(own), own, self._prepare_to_compare, None
        ).archived_path
        announce = partial(
            self.call, pruning.note_freeing, holdings.GetVersion(holding.id, archived.version.number)
        )
        options = FreeOptions(on_disk, archived_path, own.marks(), own.key_digests(), dry_run)
        return FreeRun(archived, options, self._prepare_to_compare, announce, progress)

    def export(
        self,
        label: str,
        form: Form,
        *,
        target: AnyPath,
        version: int | None = None,
        progress: Callable[[Tally], None] | None = None,
    ) -> Exported:
        """Make the directory `target`: a bag of one version, or an OCFL object of all versions up to it."""
        with self.warned() as warnings:
            last, path = self.archived(label, version), next(arguments.resolved(target))
        self._refuse_target_in_store(path)
        earlier = (one.number for one in self.versions(label) if one.number < last.version.number)
        numbers = [*(earlier if form == "ocfl" else ()), last.version.number]

        def online(number: int) -> VersionReader:
            archived = self.archived(label, number)
            if any(map(archived.is_offline, archived.beneath(b"/"))):
                self.stage(label, version=number)
                return self.archived(label, number)
            return archived

        return export(
            form,
            map(online, numbers),
            lambda number: self.descriptions(label, version=number),
            path,
            warnings,
            progress,
        )

    def mount(
        self,
        folder: AnyPath,
        *,
        stop: threading.Event | None = None,
        ready: Callable[[], None] = lambda: None,
        report: Callable[[str], None] = log.warning,
    ) -> None:
        """Show the holdings in an empty folder, until `stop` is set or the folder is unmounted.

        `ready` is called once the folder can be read, and `report` with the reason for each failed read.
        """
        require_fuse()
        from longhold.mount.layout import MountedArchive
        from longhold.mount.session import serve

        remove_dead_mount(path := os.path.realpath(next(arguments.resolved(folder))))
        check_mount_point(path, self._archive_paths)
        for warning in self.warnings():
            report(warning.reason)
        source = MountedArchive(
            self.call, self._archived_by_id, self.require_current, self._owner or self.user
        )
        serve(source, path, stop or threading.Event(), ready, report)

    def _archived_by_id(self, holding_id: int, version: int) -> VersionReader:
        """Open a version of exactly this holding, although other owners may use its label too."""
        holding, view = self.call(holdings.get_holding, ById(holding_id)), copy(self)
        view._owner = holding.owner
        if (archived := view.archived(holding.label, version)).holding.id != holding_id:
            raise NotFound(f"the label '{holding.label}' now belongs to another holding")
        return archived

    def _placement(self, shown: Version, target: AnyPath, full_paths: bool, overwrite: bool) -> Placement:
        directory = os.path.realpath(next(arguments.resolved(target)))
        self._refuse_target_in_store(directory)
        return Placement(directory, b"/" if full_paths else shown.base, overwrite)

    def _refuse_target_in_store(self, target: bytes) -> None:
        if self._archive_paths.is_in_store(target):
            raise UsageError(
                f"the target {show(target)} is inside one of the archive's stores", "Choose another folder."
            )

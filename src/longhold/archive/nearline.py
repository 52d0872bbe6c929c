"""The near-line door: put, get and compare trees."""

import os
from collections.abc import Callable

import msgspec

from longhold.archive.base import Base, Tags
from longhold.care import labels
from longhold.catalog import entries
from longhold.iterate import batched
from longhold.jobs.crew import Progress
from longhold.model import Job, Tally
from longhold.names import check_text
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.diff import Comparison
from longhold.nearline.get import GetRequest
from longhold.nearline.get_target import Placement
from longhold.nearline.previews import GetPreview, PutPreview
from longhold.nearline.put import PutRequest
from longhold.nearline.selection import Selection, select
from longhold.privilege.access import Access, Requester
from longhold.trees.roots import Roots


class NearlineCalls(Base):
    def put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        tags: Tags | None = None,
        exclude: Paths = (),
        snapshot: bool = False,
        verify: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Store what is new or changed under `paths` as a version of the holding `label`."""
        with Roots(arguments.resolved(paths)) as roots:
            request = self._put_request(roots, label, tags or {}, exclude, snapshot, verify)
            self._prepare_to_write()
            self._check_broker(queue)
            pages = map(msgspec.msgpack.encode, batched(roots, entries.PAGE))
            job_id = self._queue.submit("put", self.user, request.label, request, pages, queue)
        return self._start(job_id, queue, progress)

    def preview_put(
        self, paths: Paths, label: str | None = None, *, exclude: Paths = (), snapshot: bool = False
    ) -> PutPreview:
        """What `put` would store."""
        roots = Roots(arguments.resolved(paths))
        try:
            return self._parts.put.preview(
                self._put_request(roots, label, {}, exclude, snapshot, False), roots
            )
        except BaseException:
            roots.close()
            raise

    def get(
        self,
        label: str,
        paths: Paths = (),
        *,
        target: AnyPath,
        version: int | None = None,
        full_paths: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Restore a holding, or the `paths` and patterns in it, into the directory `target`."""
        selection, placement = self._what_and_where(label, paths, target, version, full_paths, overwrite)
        request = GetRequest(selection, placement, Requester(os.geteuid()))
        self._parts.recover()
        self._check_broker(queue)
        return self._start(self._queue.submit("get", self.user, label, request, (), queue), queue, progress)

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
        return GetPreview(
            self._vault, *self._what_and_where(label, paths, target, version, full_paths, overwrite)
        )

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
        holding, shown = self._holding_at(label, version)
        self._parts.check_current()
        self._parts.recover()
        excludes = arguments.exclude_patterns(exclude)
        on_disk = next(arguments.resolved(path))
        return Comparison(
            self._vault,
            holding,
            shown,
            on_disk,
            excludes,
            Access(self._parts.own),
            self._parts.own,
            read_back,
            progress,
        )

    def _put_request(
        self, roots: Roots, label: str | None, tags: Tags, exclude: Paths, snapshot: bool, verify: bool
    ) -> PutRequest:
        self._parts.check_readable()
        source, digest = arguments.summarise(roots)
        if label is None:
            label = labels.default_label(self._catalog, self.user, source)
        check_text("label", label)
        labels.check_tags(tags)
        patterns = arguments.exclude_patterns(exclude)
        group = arguments.current_group()
        return PutRequest(
            label, self.user, group, digest, dict(tags), patterns, snapshot, verify, Requester(os.geteuid())
        )

    def _what_and_where(
        self,
        label: str,
        paths: Paths,
        target: AnyPath,
        version: int | None,
        full_paths: bool,
        overwrite: bool,
    ) -> tuple[Selection, Placement]:
        holding, shown = self._holding_at(label, version)
        directory = os.path.realpath(next(arguments.resolved(target)))
        self._refuse_target_in_store(directory)
        selection = select(self._catalog, holding, shown, arguments.encoded(paths))
        selection.findings += self._parts.warnings_for_readers()
        return selection, Placement(directory, b"/" if full_paths else shown.base, overwrite)

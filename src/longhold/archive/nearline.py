"""The near-line door: put and get trees."""

import os

import msgspec

from longhold.archive.base import Base, Tags
from longhold.catalog import entries
from longhold.fs.roots import Roots
from longhold.lifecycle import labels
from longhold.model import Job, Progress
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.get import GetRequest
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.previews import PutPreview
from longhold.nearline.put import PutRequest
from longhold.nearline.put_plan import PutOptions
from longhold.nearline.selection import select
from longhold.nearline.staleness import explaining_absence
from longhold.privilege.access import Requester
from longhold.util import names
from longhold.util.iterate import batched
from longhold.util.names import check_text


class NearlineCalls(Base):
    def put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        group: str | None = None,
        tags: Tags | None = None,
        exclude: Paths = (),
        snapshot: bool = False,
        verify: bool = False,
        rehash: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Store what is new or changed under `paths` as a version of the holding `label`."""
        with Roots(arguments.resolved(paths)) as roots:
            request = self._put_request(roots, label, group, tags or {}, exclude, snapshot, verify, rehash)
            self._prepare_to_write()
            self._check_broker(queue)
            pages = map(msgspec.msgpack.encode, batched(roots, entries.PAGE))
            job_id = self._queue.submit("put", self.user, request.label, request, pages, queue)
        return self._start(job_id, queue, progress)

    def preview_put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        exclude: Paths = (),
        snapshot: bool = False,
        rehash: bool = False,
    ) -> PutPreview:
        """What `put` would store."""
        roots = Roots(arguments.resolved(paths))
        try:
            request = self._put_request(roots, label, None, {}, exclude, snapshot, False, rehash)
            holding = self._app.put.holding_for(request)
            newest = InCatalog(self._repo, holding, holding.newest) if holding else None
            scheme = PutOptions(
                request.excludes, self._own.marks(), self.settings.put.max_file_bytes, snapshot, rehash
            )
            return PutPreview(request.label, newest, roots, scheme)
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
        with explaining_absence(self._app.warnings_for_readers()) as warnings:
            holding, shown = self._holding_at(label, version)
            placement = self._placement(shown, target, full_paths, overwrite)
            selection = select(self._catalog, holding, shown, arguments.encoded(paths))
        selection.findings += warnings
        request = GetRequest(selection, placement, Requester(os.geteuid()))
        self._app.recover()
        self._check_broker(queue)
        return self._start(self._queue.submit("get", self.user, label, request, (), queue), queue, progress)

    def _put_request(
        self,
        roots: Roots,
        label: str | None,
        group: str | None,
        tags: Tags,
        exclude: Paths,
        snapshot: bool,
        verify: bool,
        rehash: bool,
    ) -> PutRequest:
        self._app.check_readable()
        source, digest = arguments.summarise(roots)
        if label is None:
            label = labels.default_label(self._catalog, self.user, source)
        check_text("label", label)
        names.check_tags(tags)
        if group is not None:
            check_text("group", group)
        return PutRequest(
            label,
            self.user,
            group or arguments.current_group(),
            digest,
            dict(tags),
            arguments.exclude_patterns(exclude),
            snapshot,
            verify,
            Requester(os.geteuid()),
            insists_on_group=group is not None,
            rehash=rehash,
        )

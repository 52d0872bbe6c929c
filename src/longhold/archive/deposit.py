"""The deposit door: packages in and out."""

import os
from collections.abc import Iterator

from longhold.archive.base import Base
from longhold.catalog import audit
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import assets
from longhold.deposit.retrieve import dip_path, request_for
from longhold.deposit.search import search
from longhold.deposit.tickets import DepositRequest, add_ticket, find_tickets, get_ticket
from longhold.errors import UsageError
from longhold.lifecycle import labels
from longhold.model import Job, Package, Progress, SearchResult, Ticket
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath
from longhold.util.names import check_text, show, split


class DepositCalls(Base):
    def deposit(
        self,
        package: AnyPath,
        identifier: str | None = None,
        *,
        group: str | None = None,
        check: bool = False,
        progress: Progress | None = None,
    ) -> Ticket:
        """Check a package and store it; with `check`, only check it. The original is left alone."""
        for what, text in (("identifier", identifier), ("group", group)):
            if text is not None:
                check_text(what, text)
        path = os.path.realpath(next(arguments.resolved(package)))
        request = DepositRequest(
            split(path)[1][:1024],
            self.user,
            group or arguments.current_group(),
            identifier,
            is_group_chosen=group is not None,
        )
        self._app.check_readable()
        self._app.recover()
        with self._catalog.writing() as tx:
            job_id = add_ticket(
                tx, self._queue, "check" if check else "deposit", request, TicketProgress(path)
            )
            if not check:
                audit.add(tx, self._actor, "deposit", show(request.file_name), f"job {job_id}")
        return self.ticket(self._app.run(job_id, progress).id)

    def retrieve(
        self,
        identifier: str,
        *,
        target: AnyPath,
        aip: int | None = None,
        version: int | None = None,
        metadata_only: bool = False,
        overwrite: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Build a DIP. With `queue`, return at once: a retriever builds it, at `dip_path`."""
        if aip is not None and version is not None:
            raise UsageError("give an AIP or a version, not both")
        self._app.check_readable()
        with self.warned() as warnings, self._catalog.reading() as tx:
            asset = labels.find_asset(tx, identifier)
            package = assets.package_of(tx, asset, aip, version)
        path = next(arguments.encoded(target) if queue else arguments.resolved(target))
        if queue and b"/" in path:
            raise UsageError(
                "a queued DIP is built in the download area, so its target is only a file's name"
            )
        self._refuse_target_in_store(path)
        request = request_for(asset.id, package, metadata_only, path, overwrite)
        request.warnings = warnings
        self._app.recover()
        self._check_broker(queue)
        with self._catalog.writing() as tx:
            job_id = self._queue.add(tx, "retrieve", self.user, identifier, request, for_roles=queue)
        return self._start(job_id, queue, progress)

    def dip_path(self, job_id: int) -> bytes:
        """Where a retrieve job builds its DIP."""
        if self._queue.get(job_id).kind != "retrieve":
            raise UsageError(f"job {job_id} is no retrieval")
        return dip_path(self._app.door, job_id)

    def packages(self, identifier: str) -> Iterator[Package]:
        """The AIPs and metadata updates of an asset, oldest first."""
        self._app.check_readable()
        with self._catalog.reading() as tx:
            return assets.all_packages(self._catalog, labels.find_asset(tx, identifier))

    def search(self, query: str) -> Iterator[SearchResult]:
        """The AIPs that have all the words, by identifier."""
        self._app.check_readable()
        return search(self._catalog, query)

    def ticket(self, job_id: int) -> Ticket:
        self._queue.notice_interrupted()
        return get_ticket(self._catalog, job_id)

    def tickets(self, name: str) -> Iterator[Ticket]:
        """Those with this file name or persistent identifier, newest first."""
        self._queue.notice_interrupted()
        return find_tickets(self._catalog, name)

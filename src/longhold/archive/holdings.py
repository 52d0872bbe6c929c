"""Look at holdings, change their labels and tags."""

from collections.abc import Collection, Iterator, Sequence

from longhold.app.application import App
from longhold.archive.base import Base, Tags
from longhold.catalog import Transaction, holdings
from longhold.errors import BeingRecalled
from longhold.fs.globs import Glob
from longhold.jobs.pauses import refuse_if_paused
from longhold.lifecycle import labels
from longhold.model import Consumer, Entry, Holding, Match, Version
from longhold.monitoring.blockers import blockers_of
from longhold.nearline import arguments
from longhold.nearline.archived import Archived
from longhold.nearline.arguments import AnyPath
from longhold.nearline.find import find
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.stage import recall_for_reader
from longhold.packio.reader import OnTape
from longhold.util import names
from longhold.util.iterate import one_or_many
from longhold.util.names import is_control, show


class HoldingCalls(Base):
    def holdings(self, tags: Tags | None = None, *, prefix: str = "") -> Iterator[Holding]:
        """By label: all that have these tags, and whose labels begin so."""
        names.check_tags(tags or {})
        self._app.check_readable()
        if any(map(is_control, prefix)):
            return iter(())
        return labels.all_holdings(self._catalog, holdings.HoldingFilter(tags=tags or {}, prefix=prefix))

    def holding(self, label: str) -> Holding:
        return self._holding_at(label, None)[0]

    def versions(self, label: str) -> Iterator[Version]:
        return labels.all_versions(self._catalog, self.holding(label))

    def archived(self, label: str, version: int | None = None) -> Archived:
        return _Recalling(self._app, self.user, *self._holding_at(label, version))

    def find(
        self,
        pattern: AnyPath,
        *,
        label: str | None = None,
        tags: Tags | None = None,
        all_versions: bool = False,
    ) -> Iterator[Match]:
        """Entries whose path matches, or ends in names that match, in all holdings or in one."""
        names.check_tags(tags or {})
        self._app.check_readable()
        only = None if label is None else self.holding(label)
        return find(self._catalog, Glob(next(arguments.encoded(pattern))), only, tags or {}, all_versions)

    def update(
        self,
        label: str,
        *,
        new_label: str | None = None,
        tags: Tags | None = None,
        untag: Collection[str] = (),
    ) -> Holding:
        """Relabel a holding, and set and remove its tags: all of that, or nothing."""
        self.holding(label)
        self._prepare_to_write()

        def edit(tx: Transaction) -> Holding:
            holding = labels.find_holding(tx, self.user, label)
            labels.edit_holding(tx, self._actor, holding, new_label, tags or {}, one_or_many(untag))
            return holdings.by_id(tx, holding.id)

        return self._app.record(edit)


class _Recalling(InCatalog):
    def __init__(self, app: App, reader: str, holding: Holding, version: Version) -> None:
        super().__init__(app.repo, holding, version)
        self._app = app
        self._reader = reader

    def read_files(self, files: Sequence[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        refuse_if_paused(self._catalog, "retrieval")
        return super().read_files(files, consume)

    def read(self, file: Entry, wanted: range) -> Iterator[bytes]:
        refuse_if_paused(self._catalog, "retrieval")
        try:
            return super().read(file, wanted)
        except OnTape as offline:
            with self._catalog.writing() as tx:
                job_id = recall_for_reader(tx, self._app.queue, self._reader, self.holding, offline.packs[0])
        in_the_way = " ".join(blockers_of(self._app.monitor, self._app.queue.get(job_id)))
        raise BeingRecalled(show(file.path), job_id, in_the_way)

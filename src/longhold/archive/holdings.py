"""Look at holdings, change their labels and tags."""

from collections.abc import Collection, Iterator

from longhold.archive.base import Base, Tags
from longhold.care import labels
from longhold.catalog import holdings
from longhold.model import Holding, Version
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.find import Match, all_holdings, find
from longhold.nearline.selection import Listing, select
from longhold.trees.globs import Glob


class HoldingCalls(Base):
    def holdings(self, tags: Tags | None = None) -> Iterator[Holding]:
        """All holdings that have these tags, by label."""
        labels.check_tags(tags or {})
        self._parts.check_readable()
        return all_holdings(self._catalog, tags or {})

    def holding(self, label: str) -> Holding:
        return self._holding_at(label, None)[0]

    def versions(self, label: str) -> Iterator[Version]:
        return labels.all_versions(self._catalog, self.holding(label))

    def entries(self, label: str, paths: Paths = (), *, version: int | None = None) -> Listing:
        """The entries of a version, or those at and under `paths`, which may be patterns."""
        holding, shown = self._holding_at(label, version)
        return Listing(
            self._catalog, holding, shown, select(self._catalog, holding, shown, arguments.encoded(paths))
        )

    def find(
        self,
        pattern: AnyPath,
        *,
        label: str | None = None,
        tags: Tags | None = None,
        all_versions: bool = False,
    ) -> Iterator[Match]:
        """Entries whose path matches, or ends in names that match, in all holdings or in one."""
        labels.check_tags(tags or {})
        self._parts.check_readable()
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
        with self._parts.recording() as tx:
            holding = labels.find_holding(tx, self.user, label)
            labels.edit_holding(tx, self._actor, holding, new_label, tags or {}, untag)
            return holdings.by_id(tx, holding.id)

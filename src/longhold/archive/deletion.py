"""Delete and undelete, retain, and keep groups to their quotas."""

from collections.abc import Iterator
from datetime import date

from longhold.archive.base import Base
from longhold.catalog import quotas
from longhold.catalog.scope import Scope
from longhold.lifecycle import deletion, quota
from longhold.lifecycle.deletion import Target
from longhold.model import Deletion, Holding, Job, Progress, Usage, deletions
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.nearline.removal import paths_to_delete
from longhold.util.names import check_text


class DeletionCalls(Base):
    def preview_delete(
        self, label: str, paths: Paths | None = None, *, version: int | None = None, aip: int | None = None
    ) -> Deletion:
        """What `delete` would take away."""
        holding, target = self._target(label, paths, version, aip)
        self._queue.notice_interrupted()
        with self._catalog.reading() as tx:
            return deletion.preview(tx, self._actor, holding, target, self.settings.deletion.grace_days)

    def delete(
        self,
        label: str,
        paths: Paths | None = None,
        *,
        version: int | None = None,
        aip: int | None = None,
        expected: Deletion | None = None,
    ) -> Deletion:
        """Paths and patterns from every version; or a version; or an AIP; or, with none of them, everything.

        An empty list of paths is an error. With a preview as `expected`, it is refused if more would go.
        """
        holding, target = self._target(label, paths, version, aip)
        self._prepare_to_write()
        days, seen = self.settings.deletion.grace_days, deletions.mark_of(expected) if expected else None
        return self._app.record(lambda tx: deletion.delete(tx, self._actor, holding, target, days, seen))

    def deletions(self, label: str | None = None) -> Iterator[Deletion]:
        """Those that can be undone, oldest first."""
        if label is not None:
            check_text("label", label)
        self._app.check_readable()
        return deletion.pending(self._catalog, Scope(), label=label)

    def undelete(self, which: str | int, *, label: str | None = None) -> Deletion:
        """By its id, or the newest one of a label. A whole holding may come back under another `label`."""
        deletion_id = self._deletion_id(which)
        self._app.check_has_content()
        self._prepare_to_write()
        return self._app.record(lambda tx: deletion.undelete(tx, self._actor, deletion_id, label))

    def purge(self, *, progress: Progress | None = None) -> Job:
        """Remove from every store what was deleted, and is past its grace period."""
        self._app.check_has_content()
        self._app.recover()
        return self._app.run(self._queue.submit("purge", self.user, None, {}), progress)

    def retain(self, label: str, until: date) -> Holding:
        """Nobody can delete from it before then, or bring that time forward."""
        holding_id = self._holding_at(label, None)[0].id
        return self._app.record(
            lambda tx: deletion.retain(tx, self._actor, holding_id, deletions.end_of(until))
        )

    def set_legal_hold(self, label: str, reason: str | None) -> Holding:
        """Nobody can delete from it until the hold is released, with None."""
        holding_id = self._holding_at(label, None)[0].id
        return self._app.record(lambda tx: deletion.set_legal_hold(tx, self._actor, holding_id, reason))

    def usage(self) -> list[Usage]:
        """Of each group that has data or a quota."""
        self._app.check_readable()
        self._queue.notice_interrupted()
        with self._catalog.reading() as tx:
            return [quotas.usage_of(tx, group) for group in quotas.groups(tx)]

    def set_quota(self, group: str, size: int | None) -> Usage:
        self._app.check_readable()
        with self._catalog.writing() as tx:
            return quota.set_quota(tx, self._actor, group, size)

    def _target(
        self, label: str, paths: Paths | None, version: int | None, aip: int | None
    ) -> tuple[Holding, Target]:
        holding = self._holding_at(label, None)[0]
        found = (
            [] if paths is None else paths_to_delete(self._catalog, holding, arguments.encoded(paths), True)
        )
        return holding, Target(found, version, aip)

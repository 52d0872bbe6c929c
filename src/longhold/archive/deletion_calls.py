"""The calls of the Python API for deletion, retention and quotas."""

from collections.abc import Iterator
from datetime import date
from time import localtime
from typing import Any

from longhold.archive.holding_calls import HoldingCalls
from longhold.errors import Conflict, NotFound
from longhold.model import (
    Deletion,
    Holding,
    Job,
    Progress,
    Usage,
)
from longhold.model.deletions import end_of, mark_of
from longhold.model.history import KeepRules, Pruning
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.nearline.working_folder import with_local_paths
from longhold.service import deletion, pruning
from longhold.service.operation import ById, NoArguments


class DeletionCalls(HoldingCalls):
    def preview_delete(
        self, label: str, paths: Paths | None = None, *, version: int | None = None, aip: int | None = None
    ) -> Deletion:
        """Say what `delete` would delete."""
        return self._delete(label, paths, version=version, aip=aip, dry_run=True)

    def delete(
        self,
        label: str,
        paths: Paths | None = None,
        *,
        version: int | None = None,
        aip: int | None = None,
        expected: Deletion | None = None,
    ) -> Deletion:
        """Delete paths from every version, or a version, or an AIP, or with none of them the whole holding.

        An empty list of paths is an error. With a preview as `expected`, nothing else than that is deleted.
        """
        return self._delete(label, paths, version=version, aip=aip, mark=expected and mark_of(expected))

    def _delete(self, label: str, paths: Paths | None, **options: Any) -> Deletion:
        archived, given = self.archived(label), None
        if paths is not None:
            given = with_local_paths(archived, arguments.encoded(paths), for_deletion=True)
        return self.call(deletion.delete, deletion.Delete(archived.holding.id, given, **options))

    def prune(
        self,
        label: str,
        *,
        keep_last: int = 0,
        keep_daily: int = 0,
        keep_weekly: int = 0,
        keep_monthly: int = 0,
        keep_yearly: int = 0,
        drop_deleted_files: bool = False,
        dry_run: bool = False,
        expected: Deletion | None = None,
    ) -> Pruning:
        """Delete the versions that no rule keeps. `expected` is a dry run's deletion, which must still apply.

        Without `drop_deleted_files`, the last version with a file that was deleted from disk is kept too.
        """
        rules = KeepRules(keep_last, keep_daily, keep_weekly, keep_monthly, keep_yearly)
        offset, mark = localtime().tm_gmtoff // 60, mark_of(expected) if expected else None
        request = pruning.Prune(self.holding(label).id, rules, drop_deleted_files, offset, dry_run, mark)
        return self.call(pruning.prune, request)

    def deletions(self, label: str | None = None) -> Iterator[Deletion]:
        """List the deletions that can be undone, oldest first."""
        return iter(self.call(deletion.list_deletions, deletion.ListDeletions(label)))

    def undelete(self, which: str | int, *, label: str | None = None) -> Deletion:
        """Undo a deletion by its id, or the newest one of a label. A whole holding may get a new `label`."""
        deletion_id = which if isinstance(which, int) else self._newest_deletion(which).id
        return self.call(deletion.undelete, deletion.Undelete(deletion_id, label))

    def _newest_deletion(self, label: str) -> Deletion:
        if not (found := list(self.deletions(label))):
            raise NotFound(
                f"no holding with the label '{label}' has a deletion that can be undone",
                "To list the deletions with their labels, run `longhold undelete`.",
            )
        own = [one for one in found if one.owner == self.user]
        if not own and len({one.owner for one in found}) > 1:
            raise Conflict(
                f"several owners have deletions in a holding called '{label}'",
                "Choose one by its number with --id. `longhold undelete` lists the numbers.",
            )
        return (own or found)[-1]

    def purge(self, *, progress: Progress | None = None) -> Job:
        """Remove from every store what was deleted, once its grace period is over."""
        return self.run_job(deletion.purge, NoArguments(), progress)

    def retain(self, label: str, until: date) -> Holding:
        """Forbid all deletion from the holding until then. Nobody can bring that time forward again."""
        return self.call(deletion.retain, deletion.Retain(self.holding(label).id, end_of(until)))

    def set_legal_hold(self, label: str, reason: str | None) -> Holding:
        """Forbid all deletion from the holding. A `reason` of None releases the hold."""
        if reason is None:
            return self.call(deletion.release_legal_hold, ById(self.holding(label).id))
        return self.call(deletion.place_legal_hold, deletion.PlaceLegalHold(self.holding(label).id, reason))

    def usage(self) -> list[Usage]:
        return self.call(deletion.list_usage, NoArguments())

    def set_quota(self, group: str, size: int | None) -> Usage:
        if size is None:
            return self.call(deletion.lift_quota, deletion.LiftQuota(group))
        return self.call(deletion.set_quota, deletion.SetQuota(group, size))

"""The calls of the Python API that list, change and share holdings."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import date, time

from longhold.archive.core import ArchiveCore, Tags, check_names, tag_filter
from longhold.errors import NotFound, UsageError
from longhold.model import (
    Finding,
    Holding,
    Match,
    Version,
)
from longhold.model.deletions import end_of
from longhold.model.history import FileChange
from longhold.model.sharing import DEFAULT_LINK_DAYS, Grant, Handover, NewLink
from longhold.nearline import arguments
from longhold.nearline.archived import explaining_absence, refuse_if_stale
from longhold.nearline.arguments import AnyPath
from longhold.nearline.version_changes import Changes
from longhold.nearline.working_folder import with_local_paths
from longhold.service import embargo, holdings, sharing
from longhold.service.operation import ById, NoArguments
from longhold.util.dates import with_zone
from longhold.util.iterate import one_or_many
from longhold.util.names import check_tags, check_text, is_control


class HoldingCalls(ArchiveCore):
    def holdings(self, tags: Tags | None = None, *, prefix: str = "") -> Iterator[Holding]:
        """List by label the holdings that have these tags, and whose labels begin with the prefix."""
        request = holdings.ListHoldings(tag_filter(tags), prefix=prefix, order="label")
        return iter(() if any(map(is_control, prefix)) else self.call(holdings.list_holdings, request))

    def holding(self, label: str) -> Holding:
        check_text("label", label)
        return self.call(holdings.get_labelled, holdings.ByLabel(label, self._owner))

    def versions(self, label: str) -> Iterator[Version]:
        return iter(self.call(holdings.list_versions, holdings.ListVersions(self.holding(label).id)))

    def version_at(self, label: str, when: date) -> Version:
        """Return the version that was the newest at that time. A date alone means the end of that day."""
        moment, versions = with_zone(when, time.max), list(self.versions(label))
        if earlier := [version for version in versions if version.created <= moment]:
            return earlier[-1]
        raise NotFound(
            f"'{label}' has no version from {when} or earlier",
            f"Its oldest version is from {versions[0].created.astimezone():%Y-%m-%d %H:%M:%S}.",
        )

    def changes(self, label: str, old: int | None = None, new: int | None = None) -> Changes:
        """Compare two versions. `new` is the newest by default, and `old` is the version before `new`."""
        with self.warned() as warnings:
            after = self.archived(label, new)
            versions = list(self.versions(label))
            if old is None:
                old = max((one.number for one in versions if one.number < after.version.number), default=None)
            before = None if old is None else self.archived(label, old)
        if before and before.version.number > after.version.number:
            raise UsageError(
                f"version {old} is newer than version {after.version.number}", "Name the older version first."
            )
        return Changes(before, after, versions, warnings)

    def history(self, label: str, path: AnyPath) -> Iterator[FileChange]:
        """List the versions in which a file was added, changed, moved or removed, oldest first."""
        archived = self.archived(label)
        (meant,) = with_local_paths(archived, [next(arguments.encoded(path))])
        return iter(self.call(holdings.get_history, holdings.GetHistory(archived.holding.id, meant)))

    def find(
        self,
        pattern: AnyPath,
        *,
        label: str | None = None,
        tags: Tags | None = None,
        all_versions: bool = False,
        ignore_case: bool = False,
        min_size: int | None = None,
        max_size: int | None = None,
        newer: date | None = None,
        older: date | None = None,
        formats: str | Iterable[str] = (),
    ) -> Iterator[Match]:
        """Find the entries whose path, or the last names of whose path, match the pattern.

        `newer` and `older` apply to the time of modification. A date without a time means the start of that
        day.
        """
        owner = None if label is None else self.holding(label).owner
        request = holdings.FindEntries(
            next(arguments.encoded(pattern)),
            tag_filter(tags),
            label,
            owner,
            all_versions,
            None,
            ignore_case,
            min_size,
            max_size,
            with_zone(newer) if newer else None,
            with_zone(older) if older else None,
            one_or_many(formats),
        )
        return iter(self.call(holdings.find_entries, request))

    def update(
        self,
        label: str,
        *,
        new_label: str | None = None,
        tags: Tags | None = None,
        untag: Collection[str] = (),
    ) -> Holding:
        """Relabel a holding, and set and remove its tags. Either all of that is done, or none of it."""
        check_tags(tags := dict(tags or {}))
        request = holdings.ChangeHolding(self.holding(label).id, new_label, tags, one_or_many(untag))
        return self.call(holdings.change_holding, request)

    def warnings(self) -> list[Finding]:
        """Say why lists may be out of date: the catalog is behind a store, or is another archive's."""
        return self.call(holdings.list_warnings, NoArguments())

    def warned(self) -> AbstractContextManager[list[Finding]]:
        """Yield the warnings, and add them to the message of any `NotFound` in the block."""
        return explaining_absence(self.warnings())

    def require_current(self) -> None:
        """Raise if there are warnings. This is for a reader that has no way to pass them on."""
        refuse_if_stale(self.warnings())

    def _holding_and_version(self, label: str, number: int | None) -> tuple[Holding, Version]:
        holding = self.holding(label)
        if number is None or number == holding.newest.number:
            return holding, holding.newest
        return holding, self.call(holdings.get_version, holdings.GetVersion(holding.id, number))

    def _id_or_all(self, label: str | None) -> int | None:
        return None if label is None else self.holding(label).id

    def grants(self, label: str) -> list[Grant]:
        """List the users, groups and links with which a holding is shared."""
        return self.call(sharing.list_grants, ById(self.holding(label).id))

    def share(self, label: str, *, user: str | None = None, group: str | None = None) -> Grant:
        """Let one account, or the members of one group, read a holding."""
        check_names(user=user, group=group)
        return self.call(sharing.share, sharing.Share(self.holding(label).id, user, group))

    def add_link(self, label: str, *, days: int | None = DEFAULT_LINK_DAYS) -> NewLink:
        """Make a link that needs no account. Its `url` cannot be shown again."""
        return self.call(sharing.add_link, sharing.AddLink(self.holding(label).id, days))

    def unshare(
        self, label: str, *, user: str | None = None, group: str | None = None, link: str | None = None
    ) -> list[Grant]:
        """End one grant or link or, if none is named, all of them. Return what has ended."""
        check_names(user=user, group=group, link=link)
        return self.call(sharing.unshare, sharing.Unshare(self.holding(label).id, user, group, link))

    def embargo(self, label: str, until: date | None) -> Holding:
        """Close a holding to all but its owner and the admins. An `until` of None lifts the embargo."""
        if until is None:
            return self.call(embargo.lift_embargo, ById(self.holding(label).id))
        return self.call(embargo.place_embargo, embargo.PlaceEmbargo(self.holding(label).id, end_of(until)))

    def hand_over(
        self, label: str, *, owner: str | None = None, group: str | None = None, new_label: str | None = None
    ) -> Holding:
        """Give a holding another owner or group."""
        check_names(owner=owner, group=group, label=new_label)
        return self.call(sharing.hand_over, sharing.HandOver(self.holding(label).id, owner, group, new_label))

    def hand_over_all(self, user: str, *, owner: str | None = None, group: str | None = None) -> Handover:
        """Give all holdings of `user` another owner or group."""
        check_names(user=user, owner=owner, group=group)
        return self.call(sharing.hand_over_all, sharing.HandOverAll(user, owner, group))

"""The calls of the Python API. Each turns its arguments into the request of one operation."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from datetime import date, time
from functools import partial
from time import localtime
from typing import Any, BinaryIO, Self, TypeVar, cast

from longhold.archive.administration import FileTypes, Schemas, Tokens, Users
from longhold.errors import Conflict, Forbidden, NotFound, UsageError
from longhold.export import Exported, Form, export
from longhold.fs.paths import Roots
from longhold.fs.removal import put_back_file
from longhold.fs.walk import ArchivePaths
from longhold.model import (
    AuditLine,
    CopySummary,
    Deletion,
    Event,
    Finding,
    Heartbeat,
    Holding,
    Job,
    Match,
    Package,
    Pause,
    Progress,
    Resolution,
    SearchResult,
    Statistics,
    Step,
    Tally,
    Ticket,
    Usage,
    Version,
    Workload,
)
from longhold.model.deletions import end_of, mark_of
from longhold.model.history import FileChange, KeepRules, Pruning
from longhold.model.reports import Overview, Report, StoreStatus
from longhold.model.sharing import DEFAULT_LINK_DAYS, Grant, Handover, NewLink
from longhold.mount.mount_point import check_mount_point, require_fuse
from longhold.nearline import arguments
from longhold.nearline.archived import Listing, VersionReader, absolute, explaining_absence, refuse_if_stale
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.diff import Comparison, DiffOptions
from longhold.nearline.diff_paths import paths_to_compare
from longhold.nearline.free import Freeing, FreeOptions
from longhold.nearline.get_stream import Streamed, write_stream
from longhold.nearline.get_target import Placement
from longhold.nearline.previews import GetPreview, PutPreview
from longhold.nearline.put_choices import PutChoices, choices_from
from longhold.nearline.version_changes import Changes
from longhold.nearline.working_folder import with_local_paths
from longhold.privilege.access import Access
from longhold.service import deletion, deposit, holdings, jobs, monitoring, pruning, sharing, storage
from longhold.service.operation import ById, NoArguments, Operation, RequestT
from longhold.util.dates import with_zone
from longhold.util.iterate import one_or_many
from longhold.util.names import as_bytes, check_tags, check_text, is_control, show

log = logging.getLogger(__name__)

T = TypeVar("T")
Tags = Mapping[str, str]


class BaseArchive(ABC):
    """An archive, either in a home or on a server.

    A call that runs a job returns when the job has ended as "done" or "partial", and otherwise raises
    `JobFailed`. Check `job.state`: "partial" means that something was left out, and `findings` says what.
    With `queue` such a call returns at once and leaves the job to the workers; `follow` waits for it.
    A `progress` function is called from another thread, several times a second.
    """

    place: str  # The home or the URL, for messages.
    _owner: str | None = None  # Whose holding a label means, if not the caller's.

    def __init__(self) -> None:
        self.users, self.tokens = Users(self), Tokens(self)
        self.file_types, self.schemas = FileTypes(self), Schemas(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What a home and a server do differently

    @abstractmethod
    def call(self, operation: Operation[RequestT, T], request: RequestT) -> T:
        """Run an operation of the service layer. If it makes a job, the workers run that job."""

    @abstractmethod
    def run_job(
        self,
        operation: Operation[RequestT, Job],
        request: RequestT,
        progress: Progress | None = None,
        queue: bool = False,
    ) -> Job:
        """Run an operation that starts a job. Unless `queue` is set, return only when the job has ended."""

    @abstractmethod
    def follow(self, job_id: int, *, progress: Progress | None = None) -> Job:
        """Wait for a job that others run. Ctrl-C ends the wait, and not the job."""

    @abstractmethod
    def archived(self, label: str, version: int | None = None) -> VersionReader:
        """Open one version of a holding, to look up and read its entries."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    @abstractmethod
    def user(self) -> str: ...

    @property
    @abstractmethod
    def _archive_paths(self) -> ArchivePaths:
        """The archive's own folders on this machine, which no put may read and no get may write."""

    @abstractmethod
    def _may_change(self, holding: Holding) -> bool:
        """Return whether the user may change the holding, and so could undo a deletion from it."""

    @abstractmethod
    def _prepare_to_compare(self) -> None: ...

    @abstractmethod
    def _put(
        self,
        roots: Roots,
        label: str | None,
        owner: str | None,
        choices: PutChoices,
        group: str | None,
        tags: dict[str, str],
        verify: bool,
        queue: bool,
        progress: Progress | None,
    ) -> Job: ...

    @abstractmethod
    def _preview_put(
        self, roots: Roots, label: str | None, owner: str | None, choices: PutChoices
    ) -> PutPreview: ...

    # Putting files

    def put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        owner: str | None = None,
        group: str | None = None,
        tags: Tags | None = None,
        exclude: Paths = (),
        exclude_from: Paths = (),
        ignore_files: bool = True,
        snapshot: bool = False,
        rehash: bool = False,
        note: str | None = None,
        moved_from: AnyPath | None = None,
        keep_both: bool = False,
        verify: bool = False,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Store what is new or changed under `paths` as a version of the holding `label`.

        If only a colleague has a holding with that label, `owner` must name the colleague or yourself.
        """
        choices = choices_from(
            exclude, exclude_from, ignore_files, snapshot, rehash, note, moved_from, keep_both
        )
        check_tags(tags := dict(tags or {}))
        _check_names(label=label, owner=owner, group=group)
        with Roots(arguments.resolved(paths)) as roots:
            return self._put(roots, label, owner, choices, group, tags, verify, queue, progress)

    def preview_put(
        self,
        paths: Paths,
        label: str | None = None,
        *,
        owner: str | None = None,
        exclude: Paths = (),
        exclude_from: Paths = (),
        ignore_files: bool = True,
        snapshot: bool = False,
        rehash: bool = False,
        note: str | None = None,
        moved_from: AnyPath | None = None,
        keep_both: bool = False,
    ) -> PutPreview:
        """Say what `put` would store."""
        choices = choices_from(
            exclude, exclude_from, ignore_files, snapshot, rehash, note, moved_from, keep_both
        )
        _check_names(label=label, owner=owner)
        roots = Roots(arguments.resolved(paths))
        try:
            return self._preview_put(roots, label, owner, choices)
        except BaseException:
            roots.close()
            raise

    # Holdings

    def holdings(self, tags: Tags | None = None, *, prefix: str = "") -> Iterator[Holding]:
        """List by label the holdings that have these tags, and whose labels begin with the prefix."""
        request = holdings.ListHoldings(_tag_filter(tags), prefix=prefix, order="label")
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
    ) -> Iterator[Match]:
        """Find the entries whose path, or the last names of whose path, match the pattern.

        `newer` and `older` apply to the time of modification. A date without a time means the start of that
        day.
        """
        owner = None if label is None else self.holding(label).owner
        request = holdings.FindEntries(
            next(arguments.encoded(pattern)),
            _tag_filter(tags),
            label,
            owner,
            all_versions,
            None,
            ignore_case,
            min_size,
            max_size,
            with_zone(newer) if newer else None,
            with_zone(older) if older else None,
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

    # Sharing and handover

    def grants(self, label: str) -> list[Grant]:
        """List the users, groups and links with which a holding is shared."""
        return self.call(sharing.list_grants, ById(self.holding(label).id))

    def share(self, label: str, *, user: str | None = None, group: str | None = None) -> Grant:
        """Let one account, or the members of one group, read a holding."""
        _check_names(user=user, group=group)
        return self.call(sharing.share, sharing.Share(self.holding(label).id, user, group))

    def add_link(self, label: str, *, days: int | None = DEFAULT_LINK_DAYS) -> NewLink:
        """Make a link that needs no account. Its `url` cannot be shown again."""
        return self.call(sharing.add_link, sharing.AddLink(self.holding(label).id, days))

    def unshare(
        self, label: str, *, user: str | None = None, group: str | None = None, link: str | None = None
    ) -> list[Grant]:
        """End one grant or link or, if none is named, all of them. Return what has ended."""
        _check_names(user=user, group=group, link=link)
        return self.call(sharing.unshare, sharing.Unshare(self.holding(label).id, user, group, link))

    def hand_over(
        self, label: str, *, owner: str | None = None, group: str | None = None, new_label: str | None = None
    ) -> Holding:
        """Give a holding another owner or group."""
        _check_names(owner=owner, group=group, label=new_label)
        return self.call(sharing.hand_over, sharing.HandOver(self.holding(label).id, owner, group, new_label))

    def hand_over_all(self, user: str, *, owner: str | None = None, group: str | None = None) -> Handover:
        """Give all holdings of `user` another owner or group."""
        _check_names(user=user, owner=owner, group=group)
        return self.call(sharing.hand_over_all, sharing.HandOverAll(user, owner, group))

    # Reading a version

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
    ) -> Freeing:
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
        options = FreeOptions(on_disk, archived_path, own.marks(), dry_run)
        return Freeing(archived, options, self._prepare_to_compare, announce, progress)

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

        return export(form, map(online, numbers), path, warnings, progress)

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

        check_mount_point(path := os.path.realpath(next(arguments.resolved(folder))), self._archive_paths)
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

    # Jobs

    def jobs(self) -> Iterator[Job]:
        """List the jobs, newest first."""
        return iter(self.call(jobs.list_jobs, jobs.ListJobs()))

    def job(self, job_id: int) -> Job:
        return self.call(jobs.get_job, ById(job_id))

    def steps(self, job_id: int) -> list[Step]:
        return list(self.call(jobs.list_steps, jobs.ListSteps(job_id)))

    def findings(self, job_id: int) -> Iterator[Finding]:
        return iter(self.call(jobs.list_findings, jobs.ListFindings(job_id)))

    def obstacles(self, job_id: int) -> list[str]:
        """List the pauses and missing roles that hold the job up, each as a sentence."""
        return self.call(jobs.list_obstacles, ById(job_id))

    def notify(self, job_id: int, address: str) -> None:
        """Send a mail when the job ends, or at once if it has ended."""
        self.call(jobs.ask_for_mail, jobs.AskForMail(job_id, address))

    def retry(self, job_id: int, *, queue: bool = False, progress: Progress | None = None) -> Job:
        """Run a job again that did not end as "done". Whatever it had finished is not done twice."""
        return self.run_job(jobs.retry_job, ById(job_id), progress, queue)

    def retry_outage(self) -> list[int]:
        """Queue all the tickets again that have failed because a store was down. Return their numbers."""
        return self.call(monitoring.retry_after_outage, NoArguments()).tickets

    def cancel(self, job_id: int) -> Job:
        """Stop a job, in whichever process it runs. Whatever it has stored or restored stays."""
        return self.call(jobs.cancel_job, ById(job_id))

    # Deletion, retention and quotas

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

    # Copies and stores

    def verify(
        self,
        label: str | None = None,
        *,
        repair: bool = False,
        recall: bool = False,
        only_due: bool = False,
        max_bytes: int | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Job:
        """Read copies back. The job is "partial" if anything stays damaged, and its findings say what.

        With a budget or with `only_due`, it begins with the copies that have gone longest without a check.
        """
        request = storage.Verify(self._id_or_all(label), repair, recall, only_due, max_bytes, max_seconds)
        return self.run_job(storage.verify, request, progress)

    def events(self, label: str) -> Iterator[Event]:
        """List a holding's preservation events from its ingest on, oldest first."""
        return iter(self.call(storage.list_events, storage.ListEvents(self.holding(label).id)))

    def report(self) -> Report:
        return self.call(storage.get_report, NoArguments())

    def copies(self, holding: str | Holding | None = None) -> CopySummary:
        """Count the copies of a holding in each store, or those of the whole archive."""
        if holding_id := holding.id if isinstance(holding, Holding) else self._id_or_all(holding):
            return self.call(storage.get_copies, ById(holding_id))
        return self.call(storage.get_all_copies, NoArguments())

    def stores(self) -> list[StoreStatus]:
        """List the stores, each with its state and what it lacks."""
        return self.call(storage.list_stores, NoArguments()).stores

    def migrate(self, *, progress: Progress | None = None) -> Job:
        """Make the copies that the policy asks for. Bundles go to tape even if they are not full."""
        return self.run_job(storage.migrate, NoArguments(), progress)

    def evict(
        self, label: str | None = None, *, everything: bool = False, progress: Progress | None = None
    ) -> Job:
        """Free the caches down to the low watermark, or evict one holding, or `everything` that may go."""
        return self.run_job(storage.evict, storage.Evict(self._id_or_all(label), everything), progress)

    def stage(
        self,
        label: str,
        paths: Paths = (),
        *,
        version: int | None = None,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Recall a holding from tape, or the `paths` and patterns in it, so that a get need not wait."""
        archived = self.archived(label, version)
        request = storage.Stage(
            archived.holding.id, with_local_paths(archived, arguments.encoded(paths)), version
        )
        return self.run_job(storage.stage, request, progress, queue)

    def pin(self, label: str, pinned: bool = True) -> None:
        """A pinned holding is not evicted from a cache."""
        self.call(storage.pin if pinned else storage.unpin, ById(self.holding(label).id))

    # Deposited packages

    def packages(self, identifier: str) -> Iterator[Package]:
        """List the AIPs and metadata updates of an asset, oldest first."""
        return iter(self.call(deposit.list_packages, deposit.ListPackages(self._asset(identifier).id)))

    def search(self, query: str) -> Iterator[SearchResult]:
        """Find the AIPs that have all the words, in the order of their identifiers."""
        hits = self.call(deposit.search_assets, deposit.SearchAssets(query))
        return (SearchResult(hit.identifier, hit.package) for hit in hits)

    def ticket(self, job_id: int) -> Ticket:
        return self.call(deposit.get_ticket, ById(job_id))

    def tickets(self, name: str) -> Iterator[Ticket]:
        """List the tickets with this file name or persistent identifier, newest first."""
        return iter(self.call(deposit.list_tickets, deposit.ListTickets(as_bytes(name))))

    def _asset(self, identifier: str) -> Holding:
        check_text("identifier", identifier)
        return self.call(holdings.get_labelled, holdings.ByLabel(identifier, asset=True))

    # Monitoring

    def pause(self, what: str = "ingest") -> Pause:
        """Pause "ingest" or "retrieval". Tasks that have begun are finished, and other jobs wait."""
        return self.call(monitoring.pause, monitoring.ChangePause(cast(Any, what)))

    def resume(self, what: str = "ingest") -> Pause | None:
        """Return the pause that has ended, if there was one."""
        return self.call(monitoring.resume, monitoring.ChangePause(cast(Any, what)))

    def pauses(self) -> list[Pause]:
        return self.call(monitoring.list_pauses, NoArguments())

    def overview(self) -> Overview:
        """Return all that the dashboard shows. Its `level` is "well", "warning" or "alarm"."""
        return self.call(monitoring.get_health, NoArguments())

    def statistics(self, resolution: Resolution = "day") -> Statistics:
        return self.call(monitoring.get_statistics, monitoring.GetStatistics(resolution))

    def workers(self) -> list[Heartbeat]:
        """Return one heartbeat for each role of each running process."""
        return self.call(monitoring.list_heartbeats, NoArguments())

    def workload(self) -> dict[str, Workload]:
        """Count the tasks of each role. The figures may be a few seconds old."""
        return self.call(monitoring.get_workload, NoArguments())

    def differences(self) -> list[str]:
        """Say where running workers have other stores or folders than this process. A client has none."""
        return []

    def audit(self, *, actor: str | None = None, event: str | None = None) -> Iterator[AuditLine]:
        """Read the audit log, newest line first."""
        return iter(self.call(monitoring.read_audit_log, monitoring.ReadAuditLog(actor, event)))


def _check_names(**given: str | None) -> None:
    for what, text in given.items():
        if text is not None:
            check_text(what, text)


def _tag_filter(tags: Tags | None) -> list[str]:
    check_tags(tags or {})
    return [f"{name}:{value}" for name, value in (tags or {}).items()]

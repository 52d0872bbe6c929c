"""The calls of the Python API that put files."""

from abc import abstractmethod

from longhold.archive.core import ArchiveCore, Tags, check_names
from longhold.fs.paths import Roots
from longhold.model import (
    Job,
    Progress,
)
from longhold.nearline import arguments
from longhold.nearline.arguments import AnyPath, Paths
from longhold.nearline.previews import PutPreview
from longhold.nearline.put_choices import PutChoices, choices_from
from longhold.util.names import check_tags


class PutCalls(ArchiveCore):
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
        check_names(label=label, owner=owner, group=group)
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
        check_names(label=label, owner=owner)
        roots = Roots(arguments.resolved(paths))
        try:
            return self._preview_put(roots, label, owner, choices)
        except BaseException:
            roots.close()
            raise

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

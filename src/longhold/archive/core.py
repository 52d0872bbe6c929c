"""What every part of the Python API builds on, and what a home and a server do differently."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypeVar

from longhold.fs.walk import ArchivePaths
from longhold.model import (
    Holding,
    Job,
    Progress,
)
from longhold.nearline.archived import VersionReader
from longhold.service.operation import Operation, RequestT
from longhold.util.names import check_tags, check_text

T = TypeVar("T")
Tags = Mapping[str, str]


class ArchiveCore(ABC):
    place: str  # The home or the URL, for messages.
    _owner: str | None = None  # Whose holding a label means, if not the caller's.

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


def check_names(**given: str | None) -> None:
    for what, text in given.items():
        if text is not None:
            check_text(what, text)


def tag_filter(tags: Tags | None) -> list[str]:
    check_tags(tags or {})
    return [f"{name}:{value}" for name, value in (tags or {}).items()]

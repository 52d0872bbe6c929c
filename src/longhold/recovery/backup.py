"""Back the catalog up into a SQLite file, whichever database it is in, and restore it from one."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from longhold.catalog import Catalog, Transaction, copying, jobs, journal, notices, reservations
from longhold.catalog.scope import Scope
from longhold.config.maintenance import BackupSettings
from longhold.config.settings import CatalogSettings
from longhold.config.volumes import sync_folder
from longhold.errors import CatalogDamaged, CatalogError, Conflict, NotFound
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.model import Job, Tally
from longhold.util.clock import now
from longhold.util.names import show

_SCRATCH = ".unfinished-"
_NAMES = "catalog-????????T??????Z-*.db"
_TIME = "%Y%m%dT%H%M%SZ"


class Backup:
    def __init__(self, queue: JobQueue, settings: BackupSettings, home: Path) -> None:
        assert settings.path
        self._queue = queue
        self._folder = Path(settings.path)
        self._home = home
        self._keep = settings.keep

    def plan(self, lease: Lease) -> None:
        self._queue.take_lock(lease, lock_name("backup"), "is backing up the catalog")
        try:
            refuse_if_unmounted(self._queue.catalog, self._folder, self._home)
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            for leftover in self._folder.glob(f"{_SCRATCH}*"):
                shutil.rmtree(leftover)
            file = self._folder / f"catalog-{_next_time(self._folder):{_TIME}}-{lease.job_id:012}.db"
            _write(self._queue.catalog, file, lease)
            for old in backups_in(self._folder)[: -self._keep]:
                old.unlink()
            size = file.stat().st_size
        except OSError as error:
            raise CatalogError(
                f"cannot write a backup to {show(str(self._folder))}: {error.strerror}"
            ) from error
        with lease.completing(Tally(files=1, size=size)) as tx:
            jobs.add_step(tx, lease.job_id, "saved", show(str(file)))

    def finish(self, lease: Lease) -> None:
        pass


def refuse_if_unmounted(catalog: Catalog, folder: Path, home: Path) -> None:
    """Raise if the folder of earlier backups is gone.

    A new folder under an empty mount point would be hidden when the volume is mounted again.
    """
    if folder.exists() or folder.is_relative_to(home):
        return
    with catalog.reading() as tx:
        last = last_backup(tx)
        steps = jobs.steps_of(tx, last.id) if last else []
    if any(step.detail.startswith(f"{show(str(folder))}/catalog-") for step in steps):
        hint = (
            "Check that its volume is mounted. If you have removed the folder on purpose, "
            "create it again, or change the setting backup.path."
        )
        raise CatalogError(f"the backup folder {show(str(folder))} no longer exists", hint)


def last_backup(tx: Transaction) -> Job | None:
    found = jobs.within(tx, Scope(), jobs.JobFilter(["backup"], "done"), None, 1, backwards=True)
    return found[0] if found else None


def backups_in(folder: Path) -> list[Path]:
    """Return the backups in the folder, oldest first."""
    return sorted(folder.glob(_NAMES))


def _next_time(folder: Path) -> datetime:
    """Return a time for the name of a new backup that sorts last, even if the clock has gone back.

    The order of the names decides which backup is removed and which is restored.
    """
    times = [now()]
    for file in backups_in(folder):
        with suppress(ValueError):
            made = datetime.strptime(file.name.split("-")[1], _TIME).replace(tzinfo=UTC)
            times.append(made + timedelta(seconds=1))
    return max(times)


def _write(source: Catalog, file: Path, lease: Lease) -> None:
    """Write the backup from a snapshot of the catalog, so that no other process waits for it."""
    with _scratch(file.parent) as copy:
        with source.reading() as old, copy.writing() as new:
            if table := copying.copy_all(old, new, lambda _: lease.advance()):
                raise CatalogError(
                    f"the backup was not saved, because its copy of the table {table} differs from the "
                    "original"
                )
            jobs.add_step(new, lease.job_id, "saved", show(str(file)))
            jobs.end(new, lease.job_id, "done")
            end_work_in_progress(new)
        copy.close()
        assert copy.file
        copy.file.chmod(0o600)
        with copy.file.open("rb") as written:
            os.fsync(written.fileno())
        copy.file.rename(file)
    sync_folder(file.parent)


def end_work_in_progress(copy: Transaction) -> None:
    """End the running jobs in a copy of a catalog, since their processes belong to the original."""
    for job_id in jobs.active(copy):
        jobs.end(copy, job_id, "interrupted")
    reservations.clear(copy)
    notices.clear_mail(copy)


def restore(file: Path, target: Catalog, progress: Callable[[int], None] | None) -> int:
    """Restore a backup into an empty catalog, and return the number of rows."""
    with _scratch(None) as copy:
        assert copy.file
        try:
            if not stat.S_ISREG(file.stat().st_mode):  # A device may never end.
                raise NotFound(f"cannot read {show(str(file))}: it is not a regular file")
            shutil.copyfile(file, copy.file)  # Opening a catalog may upgrade it, so a copy is opened.
        except OSError as error:
            raise NotFound(f"cannot read {show(str(file))}: {error.strerror}") from error
        try:
            copy.check()
            with copy.reading() as tx:
                is_backup = journal.archive_id(tx)
        except CatalogError:
            is_backup = None
        if not is_backup:
            raise CatalogError(
                f"{show(str(file))} is damaged, or is not a catalog backup that this version of longhold "
                "can read"
            )
        try:
            target.check()
        except CatalogDamaged:
            target.set_aside()
        return copy_catalog(
            copy,
            target,
            progress,
            "A backup can be restored only into an empty catalog. Move the old catalog file to another "
            "folder, or set catalog.url to an empty database.",
        )


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Catalog]:
    with (
        TemporaryDirectory(prefix=_SCRATCH, dir=parent) as folder,
        closing(Catalog(CatalogSettings(), Path(folder))) as copy,
    ):
        yield copy


def copy_catalog(
    source: Catalog,
    target: Catalog,
    progress: Callable[[int], None] | None,
    if_in_use: str = "Choose a database that does not contain a longhold catalog.",
) -> int:
    """Copy all rows in one transaction while every writer waits, and return the number of rows."""
    rows = 0

    def advance(more: int) -> None:
        nonlocal rows
        rows += more
        if progress:
            progress(rows)

    with target.reading() as tx:  # Also keeps a catalog that is its own target from waiting for itself.
        is_empty = copying.is_empty(tx)
    if is_empty:
        with source.writing(patient=True) as old, target.writing(patient=True) as new:
            jobs.require_none_running(old)
            if copying.is_empty(new):
                if table := copying.copy_all(old, new, advance):
                    raise CatalogError(
                        f"nothing was copied, because the copy of the table {table} in {target.title} "
                        "differed from the original"
                    )
                return rows
    raise Conflict(f"{target.title} already contains data", if_in_use)

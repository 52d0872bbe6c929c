"""Clean the download area, where DIPs stay until the area is fuller than its watermark."""

import fcntl
import logging
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from longhold.catalog import Catalog, jobs
from longhold.config.deposit import DownloadSettings
from longhold.fs.reading import is_open_elsewhere
from longhold.util.names import show

log = logging.getLogger(__name__)

_DIP = re.compile(r"[0-9]+-.*\.(zip|tar)", re.IGNORECASE | re.DOTALL)
# Such files exist only on file systems that have no unnamed files.
_UNFINISHED = re.compile(r"\.longhold-[0-9a-f]+\.part")


def purge(settings: DownloadSettings) -> list[str]:
    """Remove the oldest DIPs until the area is below its watermark. Return their names."""
    assert settings.path
    folder, dips = Path(settings.path), []
    if not folder.is_dir():
        return []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if _DIP.fullmatch(path.name) and path.is_file():
                status = path.lstat()
                dips.append((status.st_mtime_ns, path, status.st_size))
            elif _UNFINISHED.fullmatch(path.name):
                _remove_unless_in_use(path)
    if settings.max_bytes:
        used, capacity = sum(size for _, _, size in dips), settings.max_bytes
    else:
        usage = shutil.disk_usage(folder)
        used, capacity = usage.used, usage.used + usage.free
    removed = []
    for _, path, size in sorted(dips):
        if used > settings.watermark * capacity and _remove_unless_in_use(path):
            log.info(
                "removed the download package %s, because the download area is fuller than "
                "download.watermark allows",
                show(path.name),
            )
            used -= size
            removed.append(path.name)
    return removed


def note_removed(catalog: Catalog, names: list[str]) -> None:
    """Record the removal in each DIP's job, so that a user who asks for the DIP learns why it is gone."""
    for name in names:
        with catalog.writing() as tx:
            if (job := jobs.get(tx, int(name.partition("-")[0][:18]))) and job.kind == "retrieve":
                jobs.add_step(
                    tx,
                    job.id,
                    "purged",
                    "the download package was removed to free space, because the download area was fuller "
                    "than the setting download.watermark allows",
                )


def _remove_unless_in_use(path: Path) -> bool:
    """Remove the file unless a reader has it open or, on a network file system, holds a shared lock."""
    try:
        with suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not is_open_elsewhere(file.fileno()):
                os.unlink(path)
                return True
    except OSError as error:
        log.warning("the download package %s cannot be removed: %s", show(str(path)), error.strerror)
    return False

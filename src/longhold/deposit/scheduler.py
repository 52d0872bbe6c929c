"""Watch the upload folders, and create one ticket for each complete package."""

import logging
import os
import re
import secrets
import stat
import time
from contextlib import suppress

from longhold.catalog import audit, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.config.deposit import UploadSettings
from longhold.deposit import uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.tickets import DepositRequest, Upload, add_ticket
from longhold.deposit.uploads import QUEUED
from longhold.fs.cursor import Cursor
from longhold.fs.reading import is_open_elsewhere, reason
from longhold.jobs.leadership import Leadership
from longhold.model import Actor
from longhold.util.names import show

log = logging.getLogger(__name__)

# The names that SFTP clients, rsync and browsers give to a file while it is incomplete.
_UNFINISHED = re.compile(
    rb"\..*|lost\+found|.*\.(tmp|filepart|part|partial|crdownload)", re.IGNORECASE | re.DOTALL
)
# Inside a package, only these endings certainly mean an incomplete file.
_STALLED = (b".filepart", b".crdownload")
_TOKEN = re.compile("[0-9a-f]{32}")


class Scheduler:
    def __init__(self, context: DepositContext, user: str, group: str) -> None:
        """`user` and `group` own the packages from a folder whose settings name no owner."""
        self._context = context
        self._catalog = context.repo.catalog
        self._user = user
        self._group = group
        self.leadership = Leadership(context.queue, "scheduler")
        self._checked_folders: set[str] = set()  # The folders in which every queued package has a ticket.
        # Each upload's state, and the time when that state was first seen.
        self._seen: dict[bytes, tuple[bytes, float]] = {}

    def tick(self) -> bool:
        """Check the folders once. Return True while any upload is not yet known to be complete."""
        if not self._lead():
            return False
        before, self._seen = self._seen, {}
        for area in self._context.settings.uploads.values():
            try:
                self._watch(area, before)
            except OSError as error:
                log.warning(
                    "the upload folder %s cannot be checked for new packages: %s",
                    show(area.path),
                    reason(error),
                )
        return bool(self._seen)

    def _lead(self) -> bool:
        was_leader = self.leadership.is_held
        if (is_leader := self.leadership.acquire()) != was_leader:
            folders = ", ".join(show(area.path) for area in self._context.settings.uploads.values())
            if is_leader:
                log.info("watching %s for new packages", folders)
            else:
                log.info("standing by, because another scheduler is watching the upload folders")
            self._checked_folders = set()
        return is_leader

    def _watch(self, area: UploadSettings, before: dict[bytes, tuple[bytes, float]]) -> None:
        folder = os.fsencode(area.path)
        os.makedirs(folder, exist_ok=True)
        if area.path not in self._checked_folders:
            self._make_missing_tickets(area)
            self._checked_folders.add(area.path)
        for name in _oldest_first(folder):
            path = folder + b"/" + name
            state = uploads.state_of(path, self._context.own)
            since = before[path][1] if before.get(path, (None,))[0] == state else time.monotonic()
            is_quiet = (
                path in before and time.monotonic() - since >= self._context.settings.deposit.quiet_seconds
            )
            if is_quiet and before[path][0] == state and not self._is_being_written(path):
                self._enqueue(area, name)
            else:
                self._seen[path] = state, since

    def _is_being_written(self, path: bytes) -> bool:
        with Cursor() as cursor:
            for found, status in uploads.walk(path, self._context.own):
                if found.lower().endswith(_STALLED):
                    log.warning(
                        "the upload %s gets no ticket yet, because it contains the unfinished file %s",
                        show(path),
                        show(found[len(path) + 1 :]),
                    )
                    return True
                if stat.S_ISREG(status.st_mode):
                    with suppress(OSError):
                        folder, name = cursor.locate(found)
                        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
                        try:
                            if is_open_elsewhere(descriptor, for_writing=True):
                                return True
                        finally:
                            os.close(descriptor)
        return False

    def _enqueue(self, area: UploadSettings, name: bytes) -> None:
        """Move the upload and then create its ticket.

        Only one scheduler can move it, and the move is durable.
        """
        # Tokens sort by time, so the order of uploads is known even if the catalog is lost.
        token, folder = f"{time.time_ns():016x}{secrets.token_hex(8)}", os.fsencode(area.path)
        waiting = b"/".join((folder, QUEUED, token.encode()))
        self._checked_folders.discard(area.path)
        try:
            for path in (folder + b"/" + QUEUED, waiting):
                with suppress(FileExistsError), uploads.folder_of(path) as (above, own):
                    os.mkdir(own, 0o700, dir_fd=above)
            with uploads.folder_of(waiting + b"/" + name) as (inside, _):
                os.rename(folder + b"/" + name, name, dst_dir_fd=inside)
                os.fsync(inside)
        except OSError as error:
            uploads.remove_if_empty(waiting)
            log.warning(
                "the upload %s cannot be moved to the queue, so it gets no ticket yet: %s",
                show(folder + b"/" + name),
                reason(error),
            )
            return
        self._make_ticket(area, token, name)
        self._checked_folders.add(area.path)

    def _make_missing_tickets(self, area: UploadSettings) -> None:
        """Create tickets for moved packages that have none, because of a crash or a lost catalog."""
        queued = os.fsencode(area.path) + b"/" + QUEUED
        for token in sorted(filter(_TOKEN.fullmatch, _names_in(queued))):
            waiting = queued + b"/" + token.encode()
            for name in [name for name in map(os.fsencode, _names_in(waiting)) if not name.startswith(b".")][
                :1
            ]:
                self._make_ticket(area, token, name)
            uploads.remove_if_empty(waiting)

    def _make_ticket(self, area: UploadSettings, token: str, name: bytes) -> None:
        upload = Upload(os.fsencode(area.path), os.fsencode(area.receipts), token)
        owner, group = area.owner or self._user, area.group or area.owner or self._group
        request = DepositRequest(name, owner, group, upload=upload, is_group_chosen=bool(area.group))
        place = b"/".join((upload.folder, QUEUED, token.encode(), name))
        with self._catalog.writing() as tx:
            if not tickets.has_token(tx, token):
                ticket = add_ticket(tx, self._context.queue, "deposit", request, TicketProgress(place))
                audit.add(tx, Actor(request.owner), "deposit", show(name), f"job {ticket}")
                log.info("ticket %s: created for the upload %s", ticket, show(name))


def _oldest_first(folder: bytes) -> list[bytes]:
    """Return the uploads, oldest first, so that a metadata update follows the package that it updates."""
    found = []
    with os.scandir(folder) as listing:
        for item in listing:
            if not _UNFINISHED.fullmatch(item.name):
                with suppress(FileNotFoundError):
                    found.append((item.stat(follow_symlinks=False).st_ctime_ns, item.name))
    return [name for _, name in sorted(found)]


def _names_in(path: bytes) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError), uploads.folder_of(path + b"/.") as (folder, _):
        return os.listdir(folder)
    return []

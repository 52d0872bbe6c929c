"""Decide with whose rights, and in which folders, a task may access files."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from longhold.config.settings import FileSettings
from longhold.errors import Forbidden, NotFound
from longhold.fs.guard import TRUSTING, Guard, PathGuard
from longhold.fs.walk import ArchivePaths
from longhold.model import Entry
from longhold.privilege.users import SystemUser
from longhold.util.names import is_within, show

if TYPE_CHECKING:  # A client uses `Access` too, and must not load the catalog.
    from longhold.catalog import Catalog

Advance = Callable[[int, int], None]  # Reports files and bytes done. It raises if the task must stop.


class FileOps(Protocol):
    """Does a task's work on files, possibly in a child process, so arguments and results are plain values."""

    def close(self) -> None: ...


H = TypeVar("H", bound=FileOps)
P = ParamSpec("P")

_ACLS_AND_OWN_XATTRS = (b"user.", b"system.posix_acl_")


class Requester(Struct, frozen=True):
    """Who asked for a job: the uid that ran a command, or the system user of an account."""

    uid: int | None = None
    system_user: str | None = None


class Access:
    """Access with the process's own rights, to everything except the archive itself."""

    guard = TRUSTING
    is_for_account = False

    def __init__(self, own: ArchivePaths) -> None:
        self.marks = own.marks()

    @contextmanager
    def file_ops(
        self,
        kind: Callable[Concatenate[Guard, Advance, P], H],
        advance: Advance,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Iterator[H]:
        with closing(kind(self.guard, advance, *args, **kwargs)) as file_ops:
            yield file_ops


class FolderAccess(Access):
    """Access to a folder of longhold's own, in which the paths begin as if it were the root."""

    def __init__(self, folder: bytes) -> None:
        super().__init__(ArchivePaths([], []))
        if not os.path.isdir(folder):
            raise NotFound(
                "the uploaded files are not in the work area (deposit.work)",
                "They may have expired. Upload them again. In a cluster, all machines must share that "
                "folder.",
            )
        self.guard = Guard()
        self.guard.root = folder


class AccountAccess(Access):
    """Access with the rights of an account's system user, limited to the folders in `files.roots`."""

    is_for_account = True

    def __init__(self, name: str, settings: FileSettings, own: ArchivePaths, catalog: "Catalog") -> None:
        super().__init__(own)
        self.roots = list(map(os.fsencode, settings.roots))
        if not self.roots:
            hint = (
                "An operator can allow folders in the setting files.roots, or when starting the server "
                "(`longhold serve --root DIR`)."
            )
            raise Forbidden("the server is not allowed to put or get files in any of its own folders", hint)
        self.user = _user_for(name, settings)
        self._drops_privileges = os.geteuid() == 0
        self.guard = PathGuard(self.marks.identities)
        if not self._drops_privileges and (self.user.uid != os.geteuid() or _has_capabilities()):
            from longhold.privilege.emulator import PermissionEmulator

            self.guard = PermissionEmulator(self.marks.identities, self.user, settings, catalog)
        self.cannot_chown = (
            not self._drops_privileges and self.user.uid != os.geteuid() and not settings.chown
        )

    @contextmanager
    def file_ops(
        self,
        kind: Callable[Concatenate[Guard, Advance, P], H],
        advance: Advance,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Iterator[H]:
        if not self._drops_privileges:
            with super().file_ops(kind, advance, *args, **kwargs) as file_ops:
                yield file_ops
            return
        from longhold.privilege.child import ChildConfig
        from longhold.privilege.forkserver import ChildProxy

        with closing(ChildProxy(cast(type, kind), advance)) as remote:
            remote.start(ChildConfig(self.user, self.marks.identities, kind.__name__), args)
            yield cast(H, remote)

    def refusal(self, path: bytes) -> str | None:
        """Return why the account may not use the path, or None. Links in the path must be resolved."""
        if not any(is_within(path, root) for root in self.roots):
            return (
                f"the path is outside the folders that the server may use: {', '.join(map(show, self.roots))}"
            )
        return "the path is part of the archive itself" if self.marks.covers(path) else None

    def as_restored(self, entry: Entry, path: bytes) -> Entry:
        """Return the entry as it is restored at `path`: owned by the requester, and without privileges."""
        gid = entry.gid if entry.gid in self.user.groups else -1
        return replace(without_privileges(entry), path=path, uid=self.user.uid, gid=gid)


def without_privileges(entry: Entry) -> Entry:
    bits = stat.S_ISUID | (0 if entry.kind == "directory" else stat.S_ISGID)
    xattrs = entry.xattrs and {k: v for k, v in entry.xattrs.items() if k.startswith(_ACLS_AND_OWN_XATTRS)}
    return replace(entry, mode=entry.mode & ~bits, xattrs=xattrs)


class Rights:
    """Gives each task the access rights of the user who asked for its job."""

    def __init__(
        self, settings: FileSettings, own: ArchivePaths, all_own: ArchivePaths, catalog: "Catalog"
    ) -> None:
        """Commands are kept out of `own`, and accounts are kept out of `all_own`."""
        self._settings = settings
        self._own = own
        self._all_own = all_own
        self._catalog = catalog

    def of(self, requester: Requester, is_worker: bool = False) -> Access:
        if requester.system_user is not None:
            return AccountAccess(requester.system_user, self._settings, self._all_own, self._catalog)
        if is_worker and requester.uid not in (0, os.geteuid()):
            raise Forbidden(
                f"the job was queued by the system user with uid {requester.uid}, but the worker runs with "
                f"uid {os.geteuid()} and cannot use that user's file permissions",
                "Run the job directly instead of queueing it, run the worker as that user, or send the job "
                "through the server.",
            )
        return Access(self._own)

    def start_fork_server(self) -> None:
        """Start the fork server now, so that the first task does not have to wait for it."""
        if self._settings.roots and os.geteuid() == 0:
            from longhold.privilege.forkserver import FORK_SERVER

            FORK_SERVER.start()


def _has_capabilities() -> bool:
    """Return whether the process has Linux capabilities, and so can do more than its user can."""
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) for line in status)


def _user_for(name: str, settings: FileSettings) -> SystemUser:
    user = SystemUser.named(name)
    if user is None and os.geteuid() != 0 and not settings.check_permissions:
        return SystemUser(os.geteuid(), os.getegid(), frozenset({os.getegid(), *os.getgroups()}))
    if user is None:
        hint = (
            "Ask an admin to set the account's system user to one that exists "
            "(`longhold user set NAME --system-user USER`)."
        )
        raise Forbidden(
            f"the job needs the file permissions of the system user '{name}', but the server's machine has "
            "no such user",
            hint,
        )
    if user.uid == 0 and not settings.allow_root:
        raise Forbidden(
            f"the system user '{name}' is root (uid 0), and the server does not run jobs as root",
            "Ask an admin to give the account another system user, or to turn on the setting "
            "files.allow_root.",
        )
    return user

"""With whose rights, and within which folders, a task touches files."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from longhold.config.settings import FileSettings
from longhold.errors import Forbidden
from longhold.fs.guard import TRUSTING, Guard, PathGuard
from longhold.fs.walk import OwnPlaces
from longhold.model import Entry
from longhold.privilege.users import SystemUser
from longhold.util.names import is_within, show

if TYPE_CHECKING:  # A client uses `Access` too, and must not load the catalog.
    from longhold.catalog import Catalog

Advance = Callable[[int, int], None]  # Files and bytes done. It raises when the task is to stop.


class FileOps(Protocol):
    """An object that does a task's work on files. Its arguments and results are plain, typed values."""

    def close(self) -> None: ...


H = TypeVar("H", bound=FileOps)
P = ParamSpec("P")

_ACLS_AND_OWN_XATTRS = (b"user.", b"system.posix_acl_")


class Requester(Struct, frozen=True):
    """A command's own user; or, for an account, the name of its system user."""

    uid: int | None = None
    system_user: str | None = None


class Access:
    """The process's own rights, anywhere but in the archive."""

    guard = TRUSTING
    is_for_account = False

    def __init__(self, own: OwnPlaces) -> None:
        self.marks = own.marks()

    @contextmanager
    def file_ops(
        self,
        kind: Callable[Concatenate[Guard, Advance, P], H],
        advance: Advance,
        *given: P.args,
        **_: P.kwargs,
    ) -> Iterator[H]:
        with closing(kind(self.guard, advance, *given, **_)) as file_ops:
            yield file_ops


class AccountAccess(Access):
    """An account's rights, under the roots."""

    is_for_account = True

    def __init__(self, name: str, settings: FileSettings, own: OwnPlaces, catalog: "Catalog") -> None:
        super().__init__(own)
        self.roots = list(map(os.fsencode, settings.roots))
        if not self.roots:
            hint = "An operator names them with `longhold serve --root DIR`, or in files.roots."
            raise Forbidden("the server has no folders in which it may put and get files", hint)
        self.user = _user_for(name, settings)
        self._drops = os.geteuid() == 0
        self.guard = PathGuard(self.marks.identities)
        if not self._drops and (self.user.uid != os.geteuid() or _has_capabilities()):
            from longhold.privilege.emulator import PermissionEmulator

            self.guard = PermissionEmulator(self.marks.identities, self.user, settings, catalog)
        self.keeps_files = not self._drops and self.user.uid != os.geteuid() and not settings.chown

    @contextmanager
    def file_ops(
        self,
        kind: Callable[Concatenate[Guard, Advance, P], H],
        advance: Advance,
        *given: P.args,
        **_: P.kwargs,
    ) -> Iterator[H]:
        if not self._drops:
            with super().file_ops(kind, advance, *given, **_) as file_ops:
                yield file_ops
            return
        from longhold.privilege.child import ChildConfig
        from longhold.privilege.proxy import ChildProxy

        with closing(ChildProxy(cast(type, kind), advance)) as remote:
            remote.commission(ChildConfig(self.user, self.marks.identities, kind.__name__), given)
            yield cast(H, remote)

    def refusal(self, path: bytes) -> str | None:
        """Why a path, whose links are resolved, is out of bounds."""
        if not any(is_within(path, root) for root in self.roots):
            return f"it lies outside the folders that the server works in: {', '.join(map(show, self.roots))}"
        return "it is part of the archive itself" if self.marks.covers(path) else None

    def as_own(self, entry: Entry, path: bytes) -> Entry:
        """As it is restored at `path`: the requester's, and with no privilege."""
        gid = entry.gid if entry.gid in self.user.groups else -1
        return replace(without_privileges(entry), path=path, uid=self.user.uid, gid=gid)


def without_privileges(entry: Entry) -> Entry:
    bits = stat.S_ISUID | (0 if entry.kind == "directory" else stat.S_ISGID)
    xattrs = entry.xattrs and {k: v for k, v in entry.xattrs.items() if k.startswith(_ACLS_AND_OWN_XATTRS)}
    return replace(entry, mode=entry.mode & ~bits, xattrs=xattrs)


class Rights:
    """Gives each task the access of whoever asked for its job."""

    def __init__(
        self, settings: FileSettings, own: OwnPlaces, all_own: OwnPlaces, catalog: "Catalog"
    ) -> None:
        """A command is kept out of `own`, and an account out of `all_own`."""
        self._settings = settings
        self._own = own
        self._all_own = all_own
        self._catalog = catalog

    def of(self, requester: Requester, is_worker: bool = False) -> Access:
        if requester.system_user is not None:
            return AccountAccess(requester.system_user, self._settings, self._all_own, self._catalog)
        if is_worker and requester.uid not in (0, os.geteuid()):
            raise Forbidden(
                f"it was queued by uid {requester.uid}, and its worker runs as uid {os.geteuid()}",
                "Run it without --queue, or as that user, or through the server.",
            )
        return Access(self._own)

    def get_ready(self) -> None:
        """So that the first task need not wait for the process that its child comes from."""
        if self._settings.roots and os.geteuid() == 0:
            from longhold.privilege.forkserver import NURSERY

            NURSERY.start()


def _has_capabilities() -> bool:
    """With any, the process can do more than its user."""
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) for line in status)


def _user_for(name: str, settings: FileSettings) -> SystemUser:
    user = SystemUser.named(name)
    if user is None and os.geteuid() != 0 and not settings.check_permissions:
        return SystemUser(os.geteuid(), os.getegid(), frozenset({os.getegid(), *os.getgroups()}))
    if user is None:
        hint = "An admin gives the account another with `longhold user set NAME --system-user USER`."
        raise Forbidden(f"the server's machine has no user '{name}', whose rights the job needs", hint)
    if user.uid == 0 and not settings.allow_root:
        raise Forbidden(f"the user '{name}' has uid 0, and files.allow_root is not set")
    return user

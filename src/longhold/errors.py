"""The errors that users see. Each has a stable code, names the thing and the cause, and may give a hint."""

from importlib.util import find_spec
from typing import Any


class LongholdError(Exception):
    """Something could not be done."""

    code = "failed"
    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}. {hint}" if hint else message)


class UsageError(LongholdError):
    """The request itself is wrong."""

    code = "usage"
    exit_code = 2


class SettingsError(UsageError):
    """A setting is unknown or has a wrong value."""

    code = "settings"


class MissingExtra(LongholdError):
    """The settings ask for a package that is not installed."""

    code = "missing-extra"


class NotFound(LongholdError):
    """No such holding, version, path or job."""

    code = "not-found"


class Unauthorized(LongholdError):
    """Nobody is signed in: the password or token is missing or wrong."""

    code = "unauthorized"


class Throttled(LongholdError):
    """Too many sign-ins have failed."""

    code = "throttled"

    def __init__(self, seconds: int) -> None:
        super().__init__("too many sign-ins have failed", f"Try again in {seconds} s.")
        self.seconds = seconds


class Forbidden(LongholdError):
    """The user has no permission for this."""

    code = "forbidden"


class TooLarge(UsageError):
    """A request exceeds a documented limit."""

    code = "too-large"


class Gone(NotFound):
    """A DIP has been removed from the download area."""

    code = "gone"


class Conflict(LongholdError):
    """The request clashes with what is there: a label is taken, or a job has ended."""

    code = "conflict"


class KeyReused(Conflict):
    """An idempotency key was already used for a different request."""

    code = "key-reused"


class Retained(Conflict):
    """A retention date or a legal hold blocks a deletion."""

    code = "retained"


class OverQuota(LongholdError):
    """A group has no room for this within its quota."""

    code = "over-quota"


class NothingDone(LongholdError):
    """Every path of a job has failed, each for its own reason."""

    code = "nothing-done"


class RecordNotStored(LongholdError):
    """A change has taken effect, but no store has its record yet. `result` is what the call would return."""

    code = "record-not-stored"
    exit_code = 3

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

    @staticmethod
    def describe(cause: str = "the server's log says why") -> str:
        return (
            f"the change has taken effect, but no store has its record yet ({cause.rstrip('.')}). "
            "If the catalog were lost now, the change would be lost too. "
            "When a store can be written again, `longhold migrate` or the next change stores the record."
        )


class OutcomeUnknown(LongholdError):
    """A connection broke at a moment when a change may or may not have been committed."""

    code = "outcome-unknown"
    exit_code = 3

    @classmethod
    def after(cls, cause: object) -> "OutcomeUnknown":
        return cls(
            f"the change may have taken effect, but no answer has confirmed it ({cause})",
            "Look at the holding before you repeat the change.",
        )


class Halt(LongholdError):
    """A role cannot continue, so its process ends."""

    code = "halt"


class Refused(LongholdError):
    """A package is not acceptable. The findings of its ticket say why."""

    code = "refused"


class DiskFull(LongholdError):
    """A volume has no room left."""

    code = "disk-full"


class Damaged(LongholdError):
    """Stored bytes are not what was written."""

    code = "damaged"


class TryAgain(LongholdError):
    """A temporary fault. A task that raises one runs again after a delay."""

    code = "try-again"


class CatalogError(LongholdError):
    """The catalog cannot be opened or used."""

    code = "catalog"


class CatalogUnavailable(CatalogError, TryAgain):
    """The database server is down, or has dropped the connection."""

    code = "catalog-unavailable"


class BrokerError(LongholdError):
    """RabbitMQ does not fit the settings, and trying again would not help."""

    code = "broker"


class SharedWithNlds(BrokerError, Halt):
    """NLDS uses the same queues."""

    code = "shared-with-nlds"


class BrokerUnavailable(TryAgain):
    """RabbitMQ is down, or has dropped the connection."""

    code = "broker-unavailable"


class RedisUnavailable(TryAgain):
    """Redis is down, or refuses the sign-in."""

    code = "redis-unavailable"


class SignInUnavailable(TryAgain):
    """The LDAP directory or the identity provider does not answer."""

    code = "sign-in-unavailable"


class CatalogDamaged(CatalogError):
    """The catalog's file is corrupt."""

    code = "catalog-damaged"


class CatalogMismatch(CatalogError):
    """The catalog is behind its store, or belongs to another archive."""

    code = "catalog-mismatch"


class JobFailed(LongholdError):
    """A job failed or was cancelled. `Archive.job` and `Archive.findings` tell more."""

    code = "job-failed"

    def __init__(self, job_id: int, message: str) -> None:
        super().__init__(message)
        self.job_id = job_id


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a job, which can be resumed."""

    def __init__(self, job_id: int, advice: str = "") -> None:
        super().__init__(job_id)
        self.job_id = job_id
        self.advice = advice or f"To go on, run the same command again, or `longhold retry {job_id}`."


class StoreError(LongholdError):
    """A store refused a call, and would refuse it again."""

    code = "store"


class ObjectMissing(StoreError):
    """The store is up and does not have the object."""

    code = "object-missing"


class ObjectExists(StoreError):
    """The key is taken, and objects are written once."""

    code = "object-exists"


class StoreUnavailable(TryAgain):
    """The store is down or not mounted."""

    code = "store-unavailable"


class Offline(StoreUnavailable):
    """The object is on tape, and must be recalled first."""

    code = "offline"


class StoreFull(StoreUnavailable):
    """The store has reached its limit. Eviction may make room."""

    code = "store-full"


class StoreDown(LongholdError):
    """A package was not stored, because its store was down. `longhold retry --outage` retries all such."""

    code = "store-down"


class MailUnavailable(TryAgain):
    """The mail server is down, or refuses the sign-in or the sender."""

    code = "mail-unavailable"


class BeingRecalled(TryAgain):
    """A file is on tape, and the job `job_id` is bringing it back."""

    code = "being-recalled"

    def __init__(self, what: str, job_id: int, hint: str = "") -> None:
        advice = hint or f"Try again when that has ended: `longhold status {job_id} --follow` waits for it."
        super().__init__(f"{what} is being recalled from tape by job {job_id}", advice)
        self.job_id = job_id

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (type(self), str(self)), vars(self)


class Paused(TryAgain):
    """An operator has paused ingest or retrieval."""

    code = "paused"


class Unreachable(TryAgain):
    """A longhold server does not answer, or the connection to it has broken."""

    code = "unreachable"


class BadPack(UsageError):
    """What a client has sent as a pack is garbled, or is not allowed."""

    code = "bad-pack"


class TransferEnded(Conflict):
    """A client's put or get was cancelled, has timed out, or was taken over."""

    code = "transfer-ended"


class TapeTimeout(LongholdError):
    """A tape server has not recalled an object, or written one to tape, in the time allowed."""

    code = "tape-timeout"


def with_code(code: str, message: str) -> LongholdError:
    """Return the error that another process has reported with this code and message."""
    kinds = (
        value for value in globals().values() if isinstance(value, type) and issubclass(value, LongholdError)
    )
    return _restored(next((kind for kind in kinds if kind.code == code), LongholdError), message)


def _restored(kind: type[LongholdError], message: str) -> LongholdError:
    return kind.__new__(kind, message)


def as_longhold_error(error: Exception) -> LongholdError:
    if isinstance(error, LongholdError):
        return error
    return LongholdError(
        f"unexpected fault: {type(error).__name__}: {ascii(str(error))[1:-1]}",
        "Set LONGHOLD_DEBUG=1 to see where it happened.",
    )


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(
            f"{extra} support needs the package {module}, which is not installed",
            f"In longhold's folder, run: pip install '.[{extra}]'",
        )

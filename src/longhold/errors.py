"""The errors that users see. Each has a stable code, names the thing and the cause, and may give a hint.

docs/errors.md is generated from the docstrings: the first paragraph is the meaning, the second is what to do.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any


class LongholdError(Exception):
    """The operation failed, and no more specific code applies.

    Read the message, which names the cause.
    """

    code = "failed"
    exit_code = 1
    field: str | None = None  # The field of the request that has caused the error, if that is known.

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}. {hint}" if hint else message)


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Blame the field `name` for an error in this block, so that a form can show the error beside it."""
    try:
        yield
    except LongholdError as error:
        error.field = error.field or name
        raise


class UsageError(LongholdError):
    """An argument, option or field of the request is wrong.

    Correct the request as the message describes. Repeating it unchanged does not help.
    """

    code = "usage"
    exit_code = 2


class SettingsError(UsageError):
    """A setting is unknown or has a wrong value, or the settings file cannot be read.

    Correct the setting that the message names.
    """

    code = "settings"


class MissingExtra(LongholdError):
    """A feature needs an optional Python package that is not installed.

    Run the `pip install` command that the message shows.
    """

    code = "missing-extra"


class NotFound(LongholdError):
    """The holding, version, path, job or other item does not exist, or your account may not read it.

    Check the spelling. `longhold ls` lists the holdings that you may read.
    """

    code = "not-found"


class Unauthorized(LongholdError):
    """You are not signed in, because the password or token is missing, wrong or no longer valid.

    Sign in again with `longhold login`, or send a valid token.
    """

    code = "unauthorized"


class Throttled(LongholdError):
    """The server refuses sign-ins for a while, because too many have failed.

    Wait for the time that the message states, then sign in again.
    """

    code = "throttled"

    def __init__(self, seconds: int) -> None:
        super().__init__(
            "too many sign-ins have failed", f"Try again in {seconds} second{'s' * (seconds != 1)}."
        )
        self.seconds = seconds


class Forbidden(LongholdError):
    """Your account does not have the permission for this operation.

    Ask an admin for the permission, or ask the holding's owner to make the change.
    """

    code = "forbidden"


class TooLarge(UsageError):
    """The request exceeds a limit on size or number.

    Split the request into smaller ones. The message states the limit.
    """

    code = "too-large"


class Gone(NotFound):
    """The download package has been removed from the server's download folder.

    Retrieve the asset again to build a new download package.
    """

    code = "gone"


class Conflict(LongholdError):
    """The request does not fit the present state. For example, a label is in use or a job has ended.

    Look at the holding or job that the message names, and change the request.
    """

    code = "conflict"


class KeyReused(Conflict):
    """The `Idempotency-Key` of an HTTP request was already used for a different request.

    Send a new key with each new request.
    """

    code = "key-reused"


class Retained(Conflict):
    """A retention date or a legal hold forbids the deletion.

    Wait until the retention date has passed, or ask an admin to release the legal hold.
    """

    code = "retained"


class OverQuota(LongholdError):
    """The data does not fit within the group's quota.

    Ask an admin to raise the quota, or delete data. Deleted data counts until it is purged. `longhold usage`
    shows how much each group uses.
    """

    code = "over-quota"


class NothingDone(LongholdError):
    """A put or get could not process any of its paths.

    Run `longhold status JOB` to see the reason for each path.
    """

    code = "nothing-done"


class RecordNotStored(LongholdError):
    """The change has taken effect in the catalog, but its change record is not in any store yet. In Python,
    the error's `result` is what the call would have returned.

    Do not repeat the change. Make a store writable again, then run `longhold migrate` to write the change
    record.
    """

    code = "record-not-stored"
    exit_code = 3

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

    @staticmethod
    def describe(cause: str = "see the server's log") -> str:
        return (
            "the change has taken effect, but its change record is not in any store yet. "
            f"The cause: {cause.rstrip('.')}. "
            "If the catalog were lost now, the change would be lost too. "
            "When a store can be written again, longhold writes the change record with the next change, "
            "or the next time that it makes copies (`longhold migrate`)."
        )


class OutcomeUnknown(LongholdError):
    """A connection broke before the change was confirmed, so the change may or may not have been made.

    Check the holding, for example with `longhold ls`, before you repeat the change.
    """

    code = "outcome-unknown"
    exit_code = 3

    @classmethod
    def after(cls, cause: object) -> "OutcomeUnknown":
        return cls(
            f"the change may have taken effect, but longhold received no confirmation ({cause})",
            "Check whether the holding has changed before you try again.",
        )


class Halt(LongholdError):
    """A worker cannot continue, so its process ends.

    Correct the cause that the message or the log names, then start the worker again.
    """

    code = "halt"


class Refused(LongholdError):
    """A deposited package did not pass the checks, so it was not archived.

    Run `longhold status JOB` to see what is wrong. Correct the package and deposit it again.
    """

    code = "refused"


class DiskFull(LongholdError):
    """A volume or a store has no free space left.

    Free some space in the place that the message names, then try again.
    """

    code = "disk-full"


class Damaged(LongholdError):
    """Stored data differs from what was written.

    Run `longhold verify --repair`, which repairs a damaged copy from a good one.
    """

    code = "damaged"


class TryAgain(LongholdError):
    """A temporary problem stopped the operation. A task that meets one is tried again after a delay.

    Try again later. `longhold retry JOB` continues a job that has failed.
    """

    code = "try-again"
    is_worth_retrying = True  # False if only a person can remove the cause.


class CatalogError(LongholdError):
    """The catalog database cannot be opened or used.

    Follow the advice in the message. `longhold doctor` checks the catalog and its settings.
    """

    code = "catalog"


class CatalogUnavailable(CatalogError, TryAgain):
    """The database server of the catalog is down, or has closed the connection.

    Check the database server and `catalog.url`, then try again.
    """

    code = "catalog-unavailable"


class BrokerError(LongholdError):
    """The setup of RabbitMQ does not match longhold's settings.

    Correct the `broker` settings, or the exchange or queue that the message names.
    """

    code = "broker"


class SharedWithNlds(BrokerError, Halt):
    """longhold has found a message from NLDS in one of its RabbitMQ queues.

    Give longhold a RabbitMQ virtual host of its own, and name it in `broker.url`.
    """

    code = "shared-with-nlds"


class BrokerUnavailable(TryAgain):
    """RabbitMQ is down, or has closed the connection.

    Check RabbitMQ and `broker.url`, then try again.
    """

    code = "broker-unavailable"


class RedisUnavailable(TryAgain):
    """Redis is down, or does not accept longhold's password.

    Check Redis and `redis.url`, then try again.
    """

    code = "redis-unavailable"


class SignInUnavailable(TryAgain):
    """The LDAP directory or the identity provider does not answer.

    Try again later. If the error continues, ask the operator to check that service.
    """

    code = "sign-in-unavailable"


class CatalogDamaged(CatalogError):
    """The catalog's database file is corrupt. The data in the stores is not affected.

    Run `longhold rebuild` to make a new catalog from the stores.
    """

    code = "catalog-damaged"


class CatalogMismatch(CatalogError):
    """The catalog is older than the contents of a store, or belongs to a different archive.

    Check that the settings name the right catalog and stores. If they do, run `longhold rebuild`.
    """

    code = "catalog-mismatch"


class JobFailed(LongholdError):
    """A job has failed or was cancelled. In Python, the error's `job_id` is the number of the job.

    Run `longhold status JOB` to see why. After you have corrected the cause, run `longhold retry JOB`.
    """

    code = "job-failed"

    def __init__(self, job_id: int, message: str) -> None:
        super().__init__(message)
        self.job_id = job_id


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a job, which can be resumed."""

    def __init__(self, job_id: int, advice: str = "") -> None:
        super().__init__(job_id)
        self.job_id = job_id
        self.advice = advice or f"To continue, run the same command again, or run `longhold retry {job_id}`."


class StoreError(LongholdError):
    """A store has refused a request, and would refuse the same request again.

    Correct the cause that the message names. `longhold doctor` checks each store.
    """

    code = "store"


class ObjectMissing(StoreError):
    """A store is working, but a file that longhold expects there is missing.

    Run `longhold verify --repair`, which replaces a missing copy from another store.
    """

    code = "object-missing"


class ObjectExists(StoreError):
    """A store already has a file with the name that longhold wanted to write. longhold does not overwrite it.

    Check that no second catalog writes to the same store.
    """

    code = "object-exists"


class StoreUnavailable(TryAgain):
    """A store is down, is not mounted, or denies access.

    Make the store available again, then try again. `longhold doctor` checks each store.
    """

    code = "store-unavailable"


class Offline(StoreUnavailable):
    """The data is only on tape, and must be recalled before it can be read.

    Run `longhold stage` to recall the files. If the message says that a recall was requested, try again
    later.
    """

    code = "offline"


class StoreAway(StoreUnavailable):
    """A removable store is not connected, and the operation cannot be done without it.

    Connect the disk and mount it at the path that the message names, then try again.
    """

    code = "store-away"
    is_worth_retrying = False


class KeyUnusable(StoreUnavailable):
    """The key of an encrypted store is missing, cannot be read, or is not the key of that store. The stored
    data is not affected.

    Put the right key file at the path that the message names, then try again.
    """

    code = "key-unusable"
    is_worth_retrying = False


class StoreFull(StoreUnavailable):
    """A store has reached the size limit that its setting `max_bytes` sets.

    Raise the limit. If the store is a cache, you can also run `longhold evict` to make room.
    """

    code = "store-full"


class StoreDown(LongholdError):
    """A deposited package was not archived, because a store was down.

    When the store works again, run `longhold retry --outage` to retry all such packages.
    """

    code = "store-down"


class MailUnavailable(TryAgain):
    """The mail server is down, or does not accept longhold's password or sender address.

    Check the `mail` settings. `longhold doctor` tests the connection to the mail server.
    """

    code = "mail-unavailable"


class BeingRecalled(TryAgain):
    """A file is on tape, and a job is recalling it. In Python, the error's `job_id` is the number of the job.

    Wait for the job with `longhold status JOB --follow`, then read the file again.
    """

    code = "being-recalled"

    def __init__(self, what: str, job_id: int, hint: str = "") -> None:
        advice = (
            hint or f"Wait until that job has ended (`longhold status {job_id} --follow`), then try again."
        )
        super().__init__(f"{what} is being recalled from tape by job {job_id}", advice)
        self.job_id = job_id

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (type(self), str(self)), vars(self)


class Paused(TryAgain):
    """An operator has paused incoming data (puts and deposits) or retrieval.

    Try again after the operator has run `longhold resume`.
    """

    code = "paused"


class Unreachable(TryAgain):
    """The longhold server does not answer, or the connection to it has broken.

    Check the server's URL and your network, then run the same command again.
    """

    code = "unreachable"


class BadPack(UsageError):
    """The data that a client sent for a put was corrupted on the way, or contains something that is not
    allowed.

    Run the put again. If the error is repeated, look at the file that the message names.
    """

    code = "bad-pack"


class TransferEnded(Conflict):
    """A put or get through a server was cancelled, has timed out, or was taken over by another command.

    Run the same command again if you still need the transfer.
    """

    code = "transfer-ended"


class TapeTimeout(LongholdError):
    """A tape server did not finish a recall or a write within `policy.tape_timeout_hours`.

    Ask the operator of the tape system about the delay, then run `longhold retry JOB`.
    """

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
        f"unexpected error: {type(error).__name__}: {ascii(str(error))[1:-1]}",
        "This may be a bug in longhold. To log where it happens, set the environment variable "
        "LONGHOLD_DEBUG=1 and try again.",
    )


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(
            f"{extra} support needs the Python package {module}, which is not installed",
            f"To install it, run this in longhold's source folder: pip install '.[{extra}]'",
        )

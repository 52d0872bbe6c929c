"""The keys that an NLDS `server_config` may have, and the reasons why some of them have no effect."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from longhold.config.checking import Key
from longhold.config.logs import Level
from longhold.config.settings import AmqpName, ExchangeType, Heartbeat
from longhold.config.values import Count, HttpUrl, Place, Positive, Seconds


class _Section(Struct, kw_only=True):
    pass


class _Jasmin(_Section):
    user_profile_url: HttpUrl | None = None
    user_services_url: HttpUrl | None = None
    user_grants_url: str | None = None
    oauth_token_introspect_url: HttpUrl | None = None


class _Authentication(_Section):
    authenticator_backend: Literal["jasmin_authenticator"] | None = None
    jasmin_authenticator: _Jasmin | None = None


class _Exchange(_Section):
    name: AmqpName
    type: ExchangeType = "topic"
    delayed: bool = False


class _Binding(_Section):
    exchange: AmqpName
    routing_key: Annotated[str, Meta(max_length=255)]


class _Queue(_Section):
    name: AmqpName
    bindings: list[_Binding] | None = None


class _Rabbit(_Section):
    user: str
    password: str
    server: Place
    vhost: str = "/"
    port: Positive | None = None
    heartbeat: Heartbeat | None = None
    exchange: _Exchange | list[_Exchange] | None = None
    queues: list[_Queue] | None = None
    admin_port: Count | None = None
    timeout: Seconds | None = None
    compress: bool | None = None


class _Logging(_Section):
    enable: bool | None = None
    log_level: Level | None = None
    log_format: str | None = None
    add_stdout_fl: bool | None = None
    stdout_log_level: Level | None = None
    log_files: list[Place] | None = None
    max_bytes: Count | None = None
    backup_count: Count | None = None
    rollover: str | None = None


class _General(_Section):
    retry_delays: list[Seconds] | None = None
    max_retries: Count | None = None


class _Consumer(_General):
    logging: _Logging | None = None
    print_tracebacks_fl: bool | None = None


class _Logger(_Logging):
    logging: _Logging | None = None
    print_tracebacks_fl: bool | None = None
    retry_delays: list[Seconds] | None = None
    max_retries: Count | None = None


class _FileLists(_Consumer):
    filelist_max_length: Annotated[int, Meta(gt=0, le=100_000)] | None = None
    filelist_max_size: Positive | None = None
    check_permissions_fl: bool | None = None
    check_filesize_fl: bool | None = None


class _Index(_FileLists):
    message_threshold: Positive | None = None
    max_filesize: Positive | None = None


class _Transfer(_FileLists):
    tenancy: str | None = None
    require_secure_fl: bool | None = None
    chunk_size: Positive | None = None
    num_parallel_uploads: Positive | None = None
    http_timeout: Seconds | None = None


class _TransferGet(_Transfer):
    chown_fl: bool | None = None
    chown_cmd: Place | None = None
    chown_user: str | None = None


class _Archive(_Transfer):
    tape_url: str | None = None
    tape_pool: str | None = None
    query_checksum_fl: bool | None = None
    prepare_requeue: Count | None = None


class _DatabaseOptions(_Section):
    db_name: str
    db_user: str | None = None
    db_passwd: str | None = None
    db_password: str | None = None
    echo: bool | None = None


class _Database(_Consumer):
    db_engine: str | None = None
    db_options: _DatabaseOptions | None = None
    default_tenancy: str | None = None
    default_tape_url: str | None = None


class _Rpc(_Section):
    time_limit: Seconds | None = None
    queue_exclusivity_fl: bool | None = None


class _Cronjob(_Section):
    access_key: str | None = None
    secret_key: str | None = None
    tenancy: str | None = None
    tape_url: str | None = None


class _AccessPolicy(_Section):
    nlds_user: dict[str, Any] | None = None
    group: dict[str, Any] | None = None


class ServerConfig(_Section):
    """No section is required, because deployments give each process only the sections that it needs."""

    authentication: _Authentication | None = None
    rabbitMQ: _Rabbit | None = None
    logging: _Logging | None = None
    general: _General | None = None
    nlds_q: _Consumer | None = None
    index_q: _Index | None = None
    catalog_q: _Database | None = None
    catalog_q_user: _Database | None = None
    monitor_q: _Database | None = None
    monitor_q_user: _Database | None = None
    transfer_put_q: _Transfer | None = None
    transfer_get_q: _TransferGet | None = None
    transfer_del_q: _Transfer | None = None
    logging_q: _Logger | None = None
    archive_put_q: _Archive | None = None
    archive_get_q: _Archive | None = None
    rpc_publisher: _Rpc | None = None
    cronjob_publisher: _Cronjob | None = None
    object_store_access_policy: _AccessPolicy | None = None


_NO_S3 = (
    "it is used only if a tenancy and the keys in cronjob_publisher are set, "
    "and longhold.toml defines no store"
)
_NO_TAPE = "it is used only if tape_url is set and longhold.toml defines no store"

_BY_SECTION = {
    "authentication": "a group's managers are set in longhold's own accounts",
    "object_store_access_policy": "longhold does not give users direct access to a store",
    "transfer_del_q": "neither NLDS nor longhold has a worker for this section",
}
_BY_NAME = {
    "admin_port": "RabbitMQ's management interface is not used",
    "timeout": "longhold's tasks do not wait while RabbitMQ is blocked",
    "compress": "longhold's messages contain no file lists, so there is nothing to compress",
    "exchange": "only the first exchange is used",
    "queues": "no role uses this queue, so longhold does not create it",
    "rollover": "longhold rotates log files by size, not by time",
    "check_filesize_fl": "file sizes are checked only if index_q asks for it",
    "max_filesize": "check_filesize_fl is false",
    "queue_exclusivity_fl": "longhold sends queries directly to the database, not through a queue",
    **dict.fromkeys(("db_engine", "db_options"), "longhold uses only the database that catalog_q names"),
    "chown_user": "longhold changes the owner only of the files and folders that a get has created",
    **dict.fromkeys(("require_secure_fl", "chunk_size", "num_parallel_uploads", "http_timeout"), _NO_S3),
    **dict.fromkeys(("access_key", "secret_key"), _NO_S3),
    **dict.fromkeys(("tape_url", "default_tape_url", "tape_pool", "query_checksum_fl"), _NO_TAPE),
    "check_permissions_fl": "the worker for this section does not read or write users' files",
    **dict.fromkeys(
        ("filelist_max_length", "filelist_max_size"),
        "only archive_put_q.filelist_max_size limits the size of a file on tape",
    ),
    "prepare_requeue": "only the value in archive_get_q applies to recalls from tape",
}


def why_unused(key: Key) -> str:
    section = str(key[0])
    if section in _BY_SECTION:
        return _BY_SECTION[section]
    if named := next((_BY_NAME[part] for part in key if isinstance(part, str) and part in _BY_NAME), None):
        return named
    if section == "logging_q":
        return "the logger has no tasks, so it never retries anything"
    return "the value is empty"

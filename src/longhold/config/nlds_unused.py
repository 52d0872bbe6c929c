"""Why a key of NLDS's has no effect."""

from longhold.config.checking import Key

_NO_S3 = "this release has no S3 store: [stores] says where the data goes"
_NO_TAPE = "this release has no tape store"

_BY_SECTION = {
    "authentication": "managers are named in their accounts",
    "object_store_access_policy": "users get no direct access to a store",
    "cronjob_publisher": _NO_TAPE,
    "archive_put_q": _NO_TAPE,
    "archive_get_q": _NO_TAPE,
    "transfer_del_q": "NLDS has no such consumer, and longhold no such role",
}
_BY_NAME = {
    "admin_port": "RabbitMQ's management interface is not used",
    "timeout": "no task waits for a broker that is blocked",
    "compress": "a message only names a task, and holds no file list",
    "exchange": "only the first exchange is used",
    "queues": "no role of this release uses that queue, so it is not declared",
    "rollover": "log files rotate by size",
    "check_filesize_fl": "only index_q checks sizes",
    "max_filesize": "check_filesize_fl is false",
    "queue_exclusivity_fl": "queries go straight to the database, with no queue",
    **dict.fromkeys(("db_engine", "db_options"), "catalog_q names the one database"),
    "chown_user": "only what a get has made is handed over, whoever owns the rest",
    **dict.fromkeys(("require_secure_fl", "chunk_size", "num_parallel_uploads", "http_timeout"), _NO_S3),
    "default_tape_url": _NO_TAPE,
}


def reason_for(key: Key) -> str:
    section = str(key[0])
    if section in _BY_SECTION:
        return _BY_SECTION[section]
    if named := next((_BY_NAME[part] for part in key if isinstance(part, str) and part in _BY_NAME), None):
        return named
    if section == "logging_q":
        return "the logger has no tasks to try again"
    return "it is empty"

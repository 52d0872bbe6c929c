"""The reasons why keys in an NLDS `server_config` have no effect."""

from longhold.config.checking import Key

_NO_S3 = "it needs a tenancy and cronjob_publisher's keys, and no store in longhold.toml"
_NO_TAPE = "it needs a tape_url, and no store in longhold.toml"

_BY_SECTION = {
    "authentication": "managers are named in their accounts",
    "object_store_access_policy": "users get no direct access to a store",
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
    **dict.fromkeys(("access_key", "secret_key"), _NO_S3),
    **dict.fromkeys(("tape_url", "default_tape_url", "tape_pool", "query_checksum_fl"), _NO_TAPE),
    "check_permissions_fl": "no user's file is touched there",
    **dict.fromkeys(
        ("filelist_max_length", "filelist_max_size"), "only archive_put_q's size bounds a bundle"
    ),
    "prepare_requeue": "only archive_get_q looks after recalls",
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

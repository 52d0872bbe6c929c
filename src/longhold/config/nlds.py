"""Translate an NLDS `server_config` into longhold's settings. docs/nlds-config.md has the table."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, get_type_hints
from urllib.parse import quote

from longhold.config.checking import Checker, Given, Key, Unused, dotted, leaves
from longhold.config.nlds_model import ServerConfig, why_unused
from longhold.config.routing import QUEUES, matches, routing_keys
from longhold.config.settings import DEFAULT_STORE
from longhold.config.stores import S3, Xrootd

_ROOT = "nlds-api"
_ROLES = {"index_q": "index", "transfer_put_q": "transfer-put", "transfer_get_q": "transfer-get"}
_TAPE_ROLES = {"archive_put_q": "archive-put", "archive_get_q": "archive-get"}
# longhold replaces these consumers with database calls. If two of them set one value, the first wins.
_REPLACED_CONSUMERS = {
    "catalog_q": "catalog",
    "catalog_q_user": "catalog",
    "monitor_q": "jobs",
    "monitor_q_user": "jobs",
    "nlds_q": "broker",
}
_LOGGING = {
    "enable": "to_files",
    "log_level": "level",
    "log_format": "format",
    "stdout_log_level": "console_level",
    "max_bytes": "max_bytes",
    "backup_count": "backup_count",
}
TENANCY_KEYS = ("tenancy", "default_tenancy")
_JASMIN = {
    "oauth_token_introspect_url": "introspect_url",
    "user_profile_url": "profile_url",
    "user_services_url": "services_url",
}
_DEFAULTS: dict[Key, Any] = {
    ("packs", "max_files"): 1000,
    ("put", "max_file_bytes"): 500 * 10**9,
    ("catalog", "query_seconds"): 30,
    ("policy", "poll_seconds"): 30,
}


class Translation:
    def __init__(self, values: Any, source: str, has_stores: bool) -> None:
        """`has_stores` is true if longhold.toml names the stores."""
        self._source = source
        self._checker = Checker(source, "docs/nlds-config.md", lenient=True)
        self._values = self._checker.check(values, ServerConfig)
        self._remaining = dict(leaves(self._values))
        self._given: dict[Key, Given] = {}
        self._overruled: list[Unused] = []
        self._broker()
        self._database()
        self._retries()
        self._file_lists()
        self._all_logging()
        self._authentication()
        self._stores(has_stores)
        self._users_files()

    @property
    def given(self) -> list[Given]:
        defaults = (Given(key, value, "NLDS's default") for key, value in _DEFAULTS.items())
        return list(({item.key: item for item in defaults} | self._given).values())

    @property
    def unused(self) -> list[Unused]:
        # Report a whole queue, exchange or policy in one line, and not each of its keys.
        left = {
            key[:3] if key[0] in ("rabbitMQ", "authentication") else key[:2]: why_unused(key)
            for key in self._remaining
        }
        return [
            *(Unused(dotted(key), reason) for key, reason in left.items()),
            *self._overruled,
            *(
                Unused(dotted(key), "this key is not in NLDS's manual, and longhold does not know it")
                for key in self._checker.unknown
            ),
        ]

    def _set(self, ours: Key, value: Any, theirs: Key) -> None:
        if (earlier := self._given.get(ours)) is None:
            self._given[ours] = Given(ours, value, f"{self._source}: {dotted(theirs)}")
        elif earlier.value != value:
            winner = earlier.source.removeprefix(f"{self._source}: ")
            self._overruled.append(
                Unused(dotted(theirs), f"{winner} already sets {dotted(ours)} to a different value")
            )

    def _translate(self, theirs: Key, ours: Key, convert: Callable[[Any], Any] = lambda value: value) -> None:
        if self._remaining.get(theirs, []) != []:
            self._set(ours, convert(self._remaining.pop(theirs)), theirs)

    def _mark_used(self, top: Key) -> None:
        self._remaining = {key: value for key, value in self._remaining.items() if key[: len(top)] != top}

    def _refuse_url(self, value: str, key: Key, form: str) -> None:
        if "://" in value:
            raise self._checker.fault(
                key, f"the value must have the form {form}, and must not be a whole URL", ""
            )

    def _broker(self) -> None:
        if "rabbitMQ" not in self._values:
            return
        user, password, server, port, vhost = (
            self._remaining.pop(("rabbitMQ", name), None)
            for name in ("user", "password", "server", "port", "vhost")
        )
        self._refuse_url(server, ("rabbitMQ", "server"), "HOST or HOST:PORT")
        user, password, vhost = (quote(text, safe="") for text in (user, password, vhost or "/"))
        place = f"{server}:{port}" if port else server
        self._set(("broker", "url"), f"amqp://{user}:{password}@{place}/{vhost}", ("rabbitMQ",))
        self._set(("broker", "routing_root"), _ROOT, ("rabbitMQ",))
        self._translate(("rabbitMQ", "heartbeat"), ("broker", "heartbeat_seconds"))
        exchanges = self._values["rabbitMQ"].get("exchange", [])
        first, exchanges = ((0,), exchanges) if isinstance(exchanges, list) else ((), [exchanges])
        for theirs, ours in (("name", "exchange"), ("type", "exchange_type"), ("delayed", "delayed")):
            self._translate(("rabbitMQ", "exchange", *first, theirs), ("broker", ours))
        queues = list(enumerate(self._values["rabbitMQ"].get("queues", ())))
        for role, default in QUEUES.items():
            named = [(place, queue) for place, queue in queues if queue["name"] == default]
            if found := named or [(place, queue) for place, queue in queues if _roles_of(queue) == [role]]:
                self._queue(role, *found[0], [exchange["name"] for exchange in exchanges])

    def _queue(self, role: str, place: int, queue: dict[str, Any], exchanges: list[str]) -> None:
        key, bindings = ("rabbitMQ", "queues", place), []
        for number, binding in enumerate(queue.get("bindings", ())):
            if binding["exchange"] not in exchanges:
                problem = "this exchange is not defined in rabbitMQ.exchange"
                raise self._checker.fault((*key, "bindings", number, "exchange"), problem, "")
            if binding["exchange"] == exchanges[0]:
                bindings.append(binding["routing_key"])
            else:
                self._overruled.append(Unused(dotted((*key, "bindings", number)), why_unused(("exchange",))))
        self._set(("roles", role, "queue"), queue["name"], (*key, "name"))
        self._set(("roles", role, "bindings"), bindings, (*key, "bindings"))
        self._mark_used(key)

    def _database(self) -> None:
        self._translate(("rpc_publisher", "time_limit"), ("catalog", "query_seconds"))
        for name in ("catalog_q", "catalog_q_user"):
            section = self._values.get(name, {})
            engine = section.get("db_engine", "sqlite")
            if "db_options" in section:
                key = (name, "db_options", "db_name")
                self._refuse_url(section["db_options"]["db_name"], key, "HOST[:PORT]/DATABASE")
                self._set(
                    ("catalog", "url"), database_url(engine, section["db_options"]), (name, "db_options")
                )
                self._translate((name, "db_options", "echo"), ("catalog", "echo"))
                self._mark_used((name, "db_options"))
            elif not engine.startswith("sqlite"):
                raise self._checker.fault(
                    (name, "db_options"), "this key is missing, and the chosen db_engine requires it"
                )
            self._mark_used((name, "db_engine"))

    def _retries(self) -> None:
        for name in ("retry_delays", "max_retries"):
            self._translate(("general", name), ("jobs", name))
            for section, role in (_ROLES | _TAPE_ROLES).items():
                self._translate((section, name), ("roles", role, name))
            for section in _REPLACED_CONSUMERS:
                self._translate((section, name), ("catalog", name))

    def _file_lists(self) -> None:
        """Translate the limits on file lists.

        NLDS splits a put twice and longhold once, so the lowest wins.
        """
        for ours, names in (
            ("max_files", ["filelist_max_length"]),
            ("max_bytes", ["message_threshold", "filelist_max_size"]),
        ):
            keys = [(section, name) for section in ("index_q", "transfer_put_q") for name in names]
            for key in sorted(keys, key=lambda key: self._remaining.get(key, 0)):
                self._translate(key, ("packs", ours))
        self._translate(("transfer_get_q", "filelist_max_length"), ("get", "task_files"))
        self._translate(("transfer_get_q", "filelist_max_size"), ("get", "task_bytes"))
        if self._remaining.pop(("index_q", "check_filesize_fl"), True):
            self._translate(("index_q", "max_filesize"), ("put", "max_file_bytes"))
        else:
            self._set(("put", "max_file_bytes"), None, ("index_q", "check_filesize_fl"))

    def _authentication(self) -> None:
        if "authentication" not in self._values:
            return
        self._mark_used(("authentication", "authenticator_backend"))
        for theirs, ours in _JASMIN.items():
            key = ("authentication", "jasmin_authenticator", theirs)
            if key not in self._remaining:
                raise self._checker.fault(
                    key, "this key is missing, and the JASMIN authenticator requires it"
                )
            self._translate(key, ("jasmin", ours))

    def _stores(self, has_stores: bool) -> None:
        self._translate(("archive_put_q", "filelist_max_size"), ("policy", "bundle_bytes"))
        self._translate(
            ("archive_get_q", "prepare_requeue"), ("policy", "poll_seconds"), lambda ms: max(ms, 1) / 1000
        )
        settings = [] if has_stores else list(_store_settings(self._remaining))
        for ours, value, theirs in settings:
            if ours[0] == "stores" and ours[-1] != "kind":
                kind = get_type_hints(S3 if ours[1] == "s3" else Xrootd, include_extras=True)[str(ours[-1])]
                self._checker.check(value, kind, theirs)
            self._set(ours, value, theirs)
        for key in {item.theirs for item in settings if item.theirs[-1] not in TENANCY_KEYS}:
            del self._remaining[key]

    def _users_files(self) -> None:
        """Translate the settings for users' files. Permissions are checked if any section asks for that."""
        checks = [(section, "check_permissions_fl") for section in _ROLES]
        for key in sorted(checks, key=lambda key: not self._remaining.get(key)):
            self._translate(key, ("files", "check_permissions"))
        self._translate(("transfer_get_q", "chown_fl"), ("files", "chown"))
        self._translate(("transfer_get_q", "chown_cmd"), ("files", "chown_command"))
        if named := [key for key in self._remaining if key[-1] in TENANCY_KEYS]:
            self._set(
                ("nlds", "tenancies"), sorted({self._remaining.pop(key) for key in named} - {""}), named[0]
            )

    def _all_logging(self) -> None:
        self._logging(("logging",), ("logging",))
        for section, part in (_ROLES | _TAPE_ROLES | _REPLACED_CONSUMERS | {"logging_q": "logger"}).items():
            self._logging((section, "logging"), ("logs", part))
            self._translate((section, "print_tracebacks_fl"), ("logs", part, "tracebacks"))
        self._logging(("logging_q",), ("logs", "logger"))

    def _logging(self, theirs: Key, ours: Key) -> None:
        for name, own in _LOGGING.items():
            self._translate((*theirs, name), (*ours, own))
        self._translate(
            (*theirs, "add_stdout_fl"), (*ours, "console"), lambda on: "stdout" if on else "stderr"
        )
        if (files := self._remaining.pop((*theirs, "log_files"), None)) is not None:
            self._set((*ours, "files"), list(map(os.path.abspath, files)), (*theirs, "log_files"))


def _roles_of(queue: dict[str, Any]) -> list[str]:
    patterns = [binding["routing_key"] for binding in queue.get("bindings", ())]
    return [
        role
        for role in QUEUES
        if any(matches(pattern, key) for pattern in patterns for key in routing_keys(_ROOT, role))
    ]


def database_url(engine: str, options: dict[str, str]) -> str:
    name = options["db_name"]
    if engine.startswith("sqlite"):
        # As in NLDS, /x.db is in the working directory and //x.db is absolute.
        return f"sqlite:///{os.path.abspath(name.removeprefix('/'))}"
    # NLDS pastes these into a URL, so a password may be percent-encoded already.
    login = options.get("db_user"), options.get("db_passwd") or options.get("db_password")
    credentials = ":".join(quote(part, safe="%") for part in login if part) if login[0] else ""
    return f"{engine}://{credentials}{'@' if credentials else ''}{name}"


def s3_scheme(require_secure: list[Any]) -> str:
    """Return "http" only if `require_secure_fl` is set somewhere, and is false wherever it is set."""
    return "http" if require_secure and not any(require_secure) else "https"


CRON_SECTION = "cronjob_publisher"
TRANSFER_SECTIONS = ("transfer_put_q", "transfer_get_q", "archive_put_q", "archive_get_q")
_TAPE = ("archive_put_q", "archive_get_q")
_CATALOGS = ("catalog_q", "catalog_q_user")
_SMALLEST_PART = 5 * 2**20


class _StoreSetting(NamedTuple):
    ours: Key
    value: Any
    theirs: Key


def _store_settings(values: Mapping[Key, Any]) -> Iterator[_StoreSetting]:
    """Yield settings for the S3 tenancy as a cache, and for tape. If two keys set a value, the first wins."""

    def found(sections: tuple[str, ...], name: str) -> list[Key]:
        return [(section, name) for section in sections if values.get((section, name), "") != ""]

    def translated(ours: Key, keys: list[Key]) -> Iterator[_StoreSetting]:
        return (_StoreSetting(ours, values[key], key) for key in keys)

    tenancies = found((*TRANSFER_SECTIONS, CRON_SECTION), "tenancy") + found(_CATALOGS, "default_tenancy")
    tape_urls = found((*_TAPE, CRON_SECTION), "tape_url") + found(_CATALOGS, "default_tape_url")
    has_s3 = tenancies and found((CRON_SECTION,), "access_key") and found((CRON_SECTION,), "secret_key")
    if has_s3:
        s3, secure = ("stores", "s3"), found(TRANSFER_SECTIONS, "require_secure_fl")
        scheme = s3_scheme([values[key] for key in secure])
        yield _StoreSetting((*s3, "kind"), "s3", tenancies[0])
        yield _StoreSetting((*s3, "bucket"), "longhold", tenancies[0])
        for key in (tenancies[0], *secure):
            yield _StoreSetting((*s3, "url"), f"{scheme}://{values[tenancies[0]]}", key)
        for name in ("access_key", "secret_key"):
            yield from translated((*s3, name), found((CRON_SECTION,), name))
        for key in found(TRANSFER_SECTIONS[:2], "chunk_size"):
            yield _StoreSetting((*s3, "part_bytes"), max(values[key], _SMALLEST_PART), key)
        yield from translated((*s3, "uploads"), found(TRANSFER_SECTIONS, "num_parallel_uploads"))
        yield from translated((*s3, "timeout_seconds"), found(TRANSFER_SECTIONS, "http_timeout"))
    if tape_urls:
        tape = ("stores", "tape")
        yield _StoreSetting((*tape, "kind"), "xrootd", tape_urls[0])
        yield from translated((*tape, "url"), tape_urls)
        for ours, theirs in (
            ("pool", "tape_pool"),
            ("chunk_bytes", "chunk_size"),
            ("query_checksum", "query_checksum_fl"),
        ):
            yield from translated((*tape, ours), found(_TAPE, theirs))
        yield _StoreSetting(("policy", "cache"), ["s3" if has_s3 else DEFAULT_STORE], tape_urls[0])

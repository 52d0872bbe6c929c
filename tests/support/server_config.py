"""NLDS `server_config` files."""

import json
from pathlib import Path

from tests.support.services import PASSWORD

SECRETS = (PASSWORD, "an-access-key", "a-secret-key")


def queue(name, *keys, exchange="near-line"):
    return {"name": name, "bindings": [{"exchange": exchange, "routing_key": key} for key in keys]}


def rabbit_section(port=5672, **more):
    login = {"user": "longhold", "password": PASSWORD, "server": f"127.0.0.1:{port}", "vhost": "archive"}
    return login | {"exchange": {"name": "near-line", "type": "topic", "delayed": False}} | more


def database_section(url="postgresql://longhold:password@127.0.0.1/nlds"):
    engine, _, rest = url.partition("://")
    options = {"db_name": rest.partition("@")[2], "db_user": "longhold", "db_passwd": PASSWORD, "echo": False}
    return {"db_engine": engine, "db_options": options}


def with_every_section():
    retries = {"max_retries": 4, "retry_delays": [0, 30], "print_tracebacks_fl": False}
    s3 = {"tenancy": "s3.example.org", "require_secure_fl": True, "check_permissions_fl": True}
    lists = {"filelist_max_length": 1000, "filelist_max_size": 16_000_000_000}
    tape = {"tape_url": "root://tape.example.org//nlds", "tape_pool": "p", "query_checksum_fl": True}
    urls = ("user_profile_url", "user_services_url", "oauth_token_introspect_url")
    return {
        "authentication": {
            "authenticator_backend": "jasmin_authenticator",
            "jasmin_authenticator": dict.fromkeys(urls, "https://accounts.example.org/"),
        },
        "rabbitMQ": rabbit_section(
            heartbeat="300",
            admin_port=15672,
            timeout=1800,
            compress=False,
            queues=[queue("index_q", "#.index.init", "#.index.start"), queue("nlds_q", "nlds-api.route.*")],
        ),
        "logging": {"enable": True, "log_level": "info", "add_stdout_fl": False, "max_bytes": "1000000"},
        "general": {"retry_delays": [1, 60]},
        "nlds_q": {"logging": {"log_level": "warning"}, "print_tracebacks_fl": False},
        "index_q": retries | {"filelist_max_length": 1000, "check_filesize_fl": True, "max_filesize": 10**9},
        "catalog_q": database_section() | retries | {"default_tenancy": "s3.example.org"},
        "catalog_q_user": database_section(),
        "monitor_q": database_section("postgresql://@127.0.0.1/monitor"),
        "transfer_put_q": retries | s3 | lists | {"chunk_size": 5_242_880, "num_parallel_uploads": 2},
        "transfer_get_q": retries | s3 | lists | {"chown_fl": True, "chown_cmd": "chown_nlds"},
        "logging_q": {"log_files": ["logs/nlds_q.log", "logs/index_q.log"], "backup_count": 3},
        "archive_put_q": retries | s3 | tape,
        "archive_get_q": retries | s3 | tape | {"prepare_requeue": 30_000},
        "rpc_publisher": {"time_limit": 20, "queue_exclusivity_fl": True},
        "cronjob_publisher": {"access_key": SECRETS[1], "secret_key": SECRETS[2]},
        "object_store_access_policy": {"nlds_user": {"Effect": "Allow", "Action": ["*"]}},
    }


def save(content):
    path = Path("server_config").absolute()
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=4))
    return path

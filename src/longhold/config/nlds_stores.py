"""The stores that an NLDS `server_config` implies: its S3 tenancy as the cache, and its tape server."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from longhold.config.checking import Key
from longhold.config.settings import DEFAULT_STORE

_CRON = "cronjob_publisher"
_ONLINE = ("transfer_put_q", "transfer_get_q", "archive_put_q", "archive_get_q")
_TAPE = ("archive_put_q", "archive_get_q")
_CATALOGS = ("catalog_q", "catalog_q_user")
_SMALLEST_PART = 5 * 2**20


class Setting(NamedTuple):
    ours: Key
    value: Any
    theirs: Key


def store_settings(values: Mapping[Key, Any]) -> Iterator[Setting]:
    """Yield the stores' settings. If several keys set one value, the first wins."""

    def found(sections: tuple[str, ...], name: str) -> list[Key]:
        return [(section, name) for section in sections if values.get((section, name), "") != ""]

    def carried(ours: Key, keys: list[Key]) -> Iterator[Setting]:
        return (Setting(ours, values[key], key) for key in keys)

    tenancies = found((*_ONLINE, _CRON), "tenancy") + found(_CATALOGS, "default_tenancy")
    tape_urls = found((*_TAPE, _CRON), "tape_url") + found(_CATALOGS, "default_tape_url")
    has_s3 = tenancies and found((_CRON,), "access_key") and found((_CRON,), "secret_key")
    if has_s3:
        s3, secure = ("stores", "s3"), found(_ONLINE, "require_secure_fl")
        scheme = "http" if secure and not any(values[key] for key in secure) else "https"
        yield Setting((*s3, "kind"), "s3", tenancies[0])
        yield Setting((*s3, "bucket"), "longhold", tenancies[0])
        for key in (tenancies[0], *secure):
            yield Setting((*s3, "url"), f"{scheme}://{values[tenancies[0]]}", key)
        for name in ("access_key", "secret_key"):
            yield from translated((*s3, name), found((_CRON,), name))
        for key in found(_ONLINE[:2], "chunk_size"):
            yield Setting((*s3, "part_bytes"), max(values[key], _SMALLEST_PART), key)
        yield from translated((*s3, "uploads"), found(_ONLINE, "num_parallel_uploads"))
        yield from translated((*s3, "timeout_seconds"), found(_ONLINE, "http_timeout"))
    if tape_urls:
        tape = ("stores", "tape")
        yield Setting((*tape, "kind"), "xrootd", tape_urls[0])
        yield from translated((*tape, "url"), tape_urls)
        for ours, theirs in (
            ("pool", "tape_pool"),
            ("chunk_bytes", "chunk_size"),
            ("query_checksum", "query_checksum_fl"),
        ):
            yield from translated((*tape, ours), found(_TAPE, theirs))
        yield Setting(("policy", "cache"), ["s3" if has_s3 else DEFAULT_STORE], tape_urls[0])

"""The JSON form of results. docs/commands.md describes it."""

import base64
from typing import Any

import msgspec

from longhold.model import Entry, Finding, Holding, Job, Version
from longhold.names import show

Json = dict[str, Any]


def name(key: str, value: bytes | None) -> Json:
    """A name that is not UTF-8 is shown with escapes, and given exactly under KEY_base64."""
    try:
        return {key: None if value is None else value.decode()}
    except UnicodeDecodeError as error:
        return {key: show(error.object), f"{key}_base64": base64.b64encode(error.object).decode()}


def entry(value: Entry) -> Json:
    return {
        **name("path", value.path),
        "kind": value.kind,
        "size": value.size,
        "mode": f"{value.mode:04o}",
        "uid": value.uid,
        "gid": value.gid,
        "mtime_ns": value.mtime_ns,
        "sha256": value.sha256.hex() if value.sha256 else None,
        **name("target", value.target),
        "since": value.since,
        "until": value.until,
    }


def version(value: Version) -> Json:
    return {**plain(value), **name("source", value.source), **name("base", value.base)}


def holding(value: Holding) -> Json:
    return {**plain(value), "newest": version(value.newest)}


def finding(value: Finding) -> Json:
    return {**plain(value), **name("path", value.path)}


def job(value: Job) -> Json:
    return plain(value)


def plain(value: msgspec.Struct) -> Json:
    fields: Json = msgspec.to_builtins(value)
    return fields

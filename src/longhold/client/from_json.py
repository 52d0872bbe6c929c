"""The objects that `as_json` has written."""

import base64
from typing import Any, TypeVar

import msgspec

from longhold.errors import LongholdError
from longhold.model import Deletion, Entry, Finding, Holding, Job, Package, Ticket, Version
from longhold.model.as_json import Json
from longhold.model.reports import Report
from longhold.util.names import show
from longhold.util.quoting import quote

T = TypeVar("T")


def name(given: Json, key: str) -> bytes | None:
    if exact := given.get(f"{key}_base64"):
        return base64.b64decode(exact)
    return None if given[key] is None else str(given[key]).encode()


def convert(given: Json, kind: type[T], *names: str, **parts: Any) -> T:
    """`names` are the keys of bytes."""
    try:
        return msgspec.convert(given | {key: name(given, key) for key in names} | parts, kind)
    except msgspec.ValidationError as error:
        raise not_understood(error) from None


def not_understood(error: msgspec.ValidationError) -> LongholdError:
    hint = "If the server is newer, upgrade longhold here."
    return LongholdError(f"the server's answer is not understood: {show(str(error)[:300])}", hint)


def entry(given: Json) -> Entry:
    return Entry(
        name(given, "path") or b"",
        given["kind"],
        given["size"],
        int(given["mode"], 8),
        given["uid"],
        given["gid"],
        given["mtime_ns"] // 10**9,
        given["mtime_ns"] % 10**9,
        sha256=bytes.fromhex(given["sha256"]) if given["sha256"] else None,
        target=name(given, "target"),
        since=given["since"],
        until=given["until"],
        format=given["format"],
        checksums=tuple(given["checksums"]),
    )


def version(given: Json) -> Version:
    return convert(given, Version, "source", "base")


def holding(given: Json) -> Holding:
    return convert(given, Holding, newest=version(given["newest"]))


def deletion(given: Json) -> Deletion:
    return convert(given, Deletion, paths=[name(one, "path") for one in given["paths"]])


def finding(given: Json) -> Finding:
    return convert(given, Finding, "path")


def job(given: Json) -> Job:
    return convert(given, Job)


def ticket(given: Json) -> Ticket:
    return convert(given, Ticket, "file_name", job=job(given))


def package(given: Json) -> Package:
    return convert(
        given, Package, **{key: quote(name(given, key) or b"") for key in ("file_name", "wrapper")}
    )


def report(given: Json) -> Report:
    return convert(given, Report, lost=list(map(finding, given["lost"])))

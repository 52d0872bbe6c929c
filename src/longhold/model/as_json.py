"""The JSON form of results. docs/commands.md describes it."""

import base64
import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from longhold.model import Deletion, Entry, Finding, Holding, Job, Package, Ticket, Version
from longhold.model.descriptions import DescribedItem, DescriptionsEdited
from longhold.model.history import FileChange, Pruning
from longhold.model.reports import Report
from longhold.model.search import SearchHit
from longhold.util.names import show, unquote

Json = dict[str, Any]


def name(key: str, value: bytes | None) -> Json:
    """Return the name as text. One that is not UTF-8 gets escapes, and its exact bytes go in KEY_base64."""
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
        "sha256": value.known_sha256.hex() if value.known_sha256 else None,
        **name("target", value.target),
        "since": value.since,
        "until": value.until,
        "format": value.format,
        "checksums": value.checksums,
    }


def version(value: Version) -> Json:
    paths = name("source", value.source) | name("base", value.base) | name("moved_from", value.moved_from)
    return {**plain(value), **paths}


def file_change(value: FileChange) -> Json:
    return {**plain(value), **name("path", value.path), **name("previous_path", value.previous_path)}


def pruning(value: Pruning) -> Json:
    return {
        "versions": list(map(plain, value.versions)),
        "deletion": value.deletion and deletion(value.deletion),
    }


def holding(value: Holding) -> Json:
    return {**plain(value), "newest": version(value.newest)}


def deletion(value: Deletion) -> Json:
    return {**plain(value), "paths": [name("path", path) for path in value.paths]}


def report(value: Report) -> Json:
    return {**plain(value), "lost": list(map(finding, value.lost))}


def finding(value: Finding) -> Json:
    return {**plain(value), **name("path", value.path)}


def job(value: Job) -> Json:
    return plain(value)


def ticket(value: Ticket) -> Json:
    own = {key: fact for key, fact in plain(value).items() if key != "job"}
    return {**job(value.job), **own, **name("file_name", value.file_name)}


def package(value: Package) -> Json:
    return {
        **plain(value),
        **name("file_name", unquote(value.file_name)),
        **name("wrapper", unquote(value.wrapper)),
    }


def subject(value: DescribedItem) -> Json:
    return {**name("path", value.path), "fields": value.fields}


def descriptions_edited(value: DescriptionsEdited) -> Json:
    return {**plain(value), "findings": list(map(finding, value.findings))}


def search_hit(value: SearchHit) -> Json:
    """A hit has the keys of its package too, if it has a package."""
    own = {key: getattr(value, key) for key in ("identifier", "asset", "owner", "title", "has_more_files")}
    files = [name("path", file.path) | {"title": file.title} for file in value.files]
    return {**own, "files": files, **(package(value.package) if value.package else {})}


def plain(value: msgspec.Struct) -> Json:
    fields: Json = msgspec.to_builtins(value)
    return fields


# The types whose JSON form is not simply their fields.
FORMS: dict[type, Callable[[Any], Json]] = {
    Version: version,
    Holding: holding,
    Report: report,
    Finding: finding,
    Ticket: ticket,
    Package: package,
    DescribedItem: subject,
    DescriptionsEdited: descriptions_edited,
    SearchHit: search_hit,
}


def streamed(fields: Json, between: str = ", ") -> Iterator[str]:
    """Yield the JSON text of an object. An iterator becomes a list, and a function is called when reached."""
    for place, (key, value) in enumerate(fields.items()):
        yield f'{between if place else "{"}"{key}": '
        if isinstance(value, Iterator):
            yield "["
            for number, item in enumerate(value):
                yield ",\n" if number else "\n"
                yield from (
                    streamed(item) if isinstance(item.get("findings"), Iterator) else (json.dumps(item),)
                )
            yield "]"
        else:
            yield json.dumps(value() if callable(value) else value)
    yield "}"

"""The results of operations as JSON, and the types that describe that JSON in OpenAPI.

A result has the form that the commands print with --json. A few kinds have further keys here.
"""

from datetime import datetime
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from longhold.model import (
    Deletion,
    FileType,
    Issued,
    Job,
    Kind,
    ListedEntry,
    Match,
    Package,
    Ticket,
    Token,
    XmlSchema,
    as_json,
)
from longhold.model.deletions import mark_of
from longhold.model.history import FileChange, Pruning
from longhold.model.search import SearchHit
from longhold.model.uploads import Upload, UploadedFile, Uploads, UploadState
from longhold.web.downloads import file_url


def to_json(value: Any, base: str) -> Any:
    """`base` is the server's URL."""
    match value:
        case ListedEntry(holding_id, entry):
            return as_json.entry(entry) | {
                "url": file_url(base, holding_id, entry) if entry.has_content else None
            }
        case Match(holding, entry):
            own = {"holding": holding.id, "label": holding.label, "owner": holding.owner}
            return to_json(ListedEntry(holding.id, entry), base) | own
        case Deletion():
            return as_json.deletion(value) | {"mark": mark_of(value)}
        case Issued(token, secret):
            return as_json.plain(token) | {"secret": secret}
        case FileType():
            return value._asdict()
        case XmlSchema(name, namespace):
            return {"name": name, "namespace": namespace}
        case bytes():
            return as_json.name("", value)[""]
        case FileChange():
            return as_json.file_change(value)
        case Pruning() | Upload() | Uploads() | UploadState() | UploadedFile():
            return as_json.plain(value) | {
                name: to_json(field, base)
                for name, field in asdict(value).items()
                if not isinstance(field, datetime)
            }
        case list():
            return [to_json(item, base) for item in value]
        case dict():
            return {key: to_json(item, base) for key, item in value.items()}
        case Struct():
            return as_json.FORMS.get(type(value), as_json.plain)(value)
    return value


class _Entry(Struct):
    """The keys of `as_json.entry`, which differ from the fields of an `Entry`."""

    path: bytes
    kind: Kind
    size: int
    mode: Annotated[str, Meta(examples=["0644"])]
    uid: int
    gid: int
    mtime_ns: int
    sha256: str | None
    target: bytes | None
    since: Annotated[int, Meta(description="The first version of the holding that contains this entry.")]
    until: Annotated[
        int | None, Meta(description="The first version of the holding that no longer contains this entry.")
    ]
    format: Annotated[
        str | None, Meta(description="The file's format as a PRONOM identifier, if it has been identified.")
    ]
    checksums: list[str]
    url: Annotated[str | None, Meta(description="The URL from which the file can be downloaded.")]


class _Path(Struct):
    path: bytes


def _fields(kind: type, *left_out: str) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in hints.items() if name not in left_out and not name.startswith("_")}


_PACKAGE = _fields(Package) | {"file_name": bytes, "wrapper": bytes}
# The name and the keys of each kind of result whose JSON form differs from its fields.
_SPECIAL: dict[Any, tuple[str, dict[str, Any]]] = {
    ListedEntry: ("Entry", _fields(_Entry)),
    Match: ("Match", _fields(_Entry) | {"holding": int, "label": str, "owner": str}),
    Package: ("Package", _PACKAGE),
    SearchHit: ("Hit", _fields(SearchHit, "package") | _PACKAGE),
    Deletion: ("Deletion", _fields(Deletion) | {"paths": list[_Path], "mark": str}),
    Ticket: ("Ticket", _fields(Job) | _fields(Ticket, "job")),
    Issued: (
        "NewToken",
        _fields(Token)
        | {
            "secret": Annotated[
                str, Meta(description="The token itself. Save it now, because it is shown only once.")
            ]
        },
    ),
    FileType: ("FileType", _fields(FileType)),
    XmlSchema: ("Schema", _fields(XmlSchema, "body")),
}
_EXACT_NAME = Annotated[
    str,
    Meta(description="The exact bytes of the name, in base64. Present only if the name is not valid UTF-8."),
]


@cache
def json_type(kind: Any) -> Any:
    """Return a type whose JSON Schema describes what `to_json` gives for this type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return Annotated[json_type(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(or_, map(json_type, arguments))
    if origin in (list, dict):
        return origin[*map(json_type, arguments)]
    if kind in _SPECIAL:
        return _struct(*_SPECIAL[kind])
    if origin is None and issubclass(kind, Struct):
        return _struct(kind.__name__.lstrip("_"), _fields(kind))
    return str if kind is bytes else kind


@cache
def page_type(item: Any) -> Any:
    following = Annotated[
        str | None,
        Meta(
            description=(
                "To get the next page, send this value as the parameter `after`. It is null on the last page."
            )
        ),
    ]
    return _struct(f"{json_type(item).__name__}Page", {"items": list[item], "next": following})


def _struct(name: str, fields: dict[str, Any]) -> Any:
    # A hit on a holding that was put has none of the keys of a package.
    optional = _PACKAGE if name == "Hit" else {}
    specs: list[Any] = [
        (key, json_type(kind), *[msgspec.UNSET] * (key in optional)) for key, kind in fields.items()
    ]
    for key, kind in fields.items():
        if (get_args(kind)[0] if get_origin(kind) is Annotated else kind) in (bytes, bytes | None):
            specs.append((f"{key}_base64", _EXACT_NAME | msgspec.UnsetType, msgspec.UNSET))
    return msgspec.defstruct(name, specs, kw_only=True)

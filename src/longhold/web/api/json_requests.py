"""Build an operation's request from the path, the query and the JSON body of an HTTP request."""

import json
import re
from functools import cache
from typing import Annotated, Any, NamedTuple, cast, get_args, get_origin

import anyio
import msgspec
from fastapi import Request
from fastapi.exceptions import RequestValidationError
from msgspec import Meta, Struct

from longhold.service.operation import INTERNAL, Operation
from longhold.web.routes import path_of


class Options(Struct):
    """The query parameters that the web layer handles, for the operations that page or can wait."""

    limit: Annotated[int, Meta(ge=1, le=1000, description="The largest number of items in one page.")] = 100
    after: Annotated[
        str | None, Meta(description="To get the next page, send the value of `next` from the previous page.")
    ] = None
    wait: Annotated[
        float,
        Meta(
            ge=0,
            le=60,
            description=(
                "The longest time, in seconds, that the server waits for the job to end before it answers."
            ),
        ),
    ] = 0


class Layout(NamedTuple):
    """Where a route takes the fields of its request from. Each part is a Struct, or None."""

    path: Any
    query: Any
    body: Any


@cache
def layout_of(operation: Operation[Any, Any]) -> Layout:
    assert operation.route
    in_path, request_type = re.findall(r"{(\w+)", operation.route), operation.request_type
    fields = [field for field in msgspec.structs.fields(request_type) if _is_public(field)]

    def struct_of(chosen: list[msgspec.structs.FieldInfo]) -> Any:
        specs = [(field.name, _json_type(field.type), _json_default(field)) for field in chosen]
        namespace = {"__doc__": request_type.__doc__}
        made = msgspec.defstruct(
            request_type.__name__, specs, forbid_unknown_fields=True, namespace=namespace
        )
        return made if chosen else None

    path = struct_of([field for field in fields if field.name in in_path])
    others = struct_of([field for field in fields if field.name not in in_path])
    return Layout(path, others, None) if operation.route.startswith("GET") else Layout(path, None, others)


async def read(request: Request, operation: Operation[Any, Any]) -> Any:
    layout = layout_of(operation)
    given: dict[str, Any] = {}
    if layout.path:
        given |= _fields(request.path_params, layout.path, "path")
    if layout.query:
        given |= _fields(_query_values(request, layout.query), layout.query, "query")
    if layout.body:
        body, media_type = await request.body(), request.headers.get("content-type", "json")
        given |= await anyio.to_thread.run_sync(
            lambda: _fields(_parsed(body, media_type), layout.body, "body")
        )
    for name, kind in field_types(cast(Any, operation.request_type)).items():
        if given.get(name) is not None and _json_type(kind) != kind:
            value: Any = given[name]
            given[name] = list(map(path_of, value)) if type(value) is list else path_of(value)
    return operation.request_type(**given)


def read_options(request: Request) -> Options:
    return Options(**_fields(_query_values(request, Options), Options, "query"))


@cache
def field_types(struct: Any) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}


def _fields(given: object, struct: type[Struct], place: str) -> dict[str, Any]:
    """Only a body has values with types. Those in a URL are text, and are converted."""
    try:
        return msgspec.structs.asdict(msgspec.convert(given, struct, strict=place == "body"))
    except (ValueError, OverflowError) as error:
        raise _invalid(place, str(error).replace("`$", f"`{place}")[:500]) from None


def _query_values(request: Request, struct: type[Struct]) -> dict[str, Any]:
    query = request.query_params
    return {
        name: query.getlist(name) if _is_list(kind) else query[name]
        for name, kind in field_types(struct).items()
        if name in query
    }


def _parsed(body: bytes, media_type: str) -> object:
    """Unlike msgspec, the json module accepts the escapes of a file name that is not UTF-8."""
    if body and "json" not in media_type:
        raise _invalid("body", "The request body is not JSON")
    try:
        parsed = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        raise _invalid("body", "The request body is not valid JSON") from None
    return {} if parsed is None else parsed


def _invalid(place: str, message: str) -> RequestValidationError:
    return RequestValidationError([{"loc": (place,), "msg": message}])


def _is_public(field: msgspec.structs.FieldInfo) -> bool:
    return field.name != "after" and INTERNAL not in get_args(field.type)


def _is_list(kind: Any) -> bool:
    return get_origin(get_args(kind)[0] if get_origin(kind) is Annotated else kind) is list


_PATHS_AS_TEXT: dict[Any, Any] = {
    bytes: str,
    bytes | None: str | None,
    list[bytes]: list[str],
    list[bytes] | None: list[str] | None,
}


def _json_type(kind: Any) -> Any:
    """Paths are bytes in a request, and text in JSON and URLs."""
    if metadata := getattr(kind, "__metadata__", ()):
        return Annotated[_json_type(kind.__origin__), *metadata]
    return _PATHS_AS_TEXT.get(kind, kind)


def _json_default(field: msgspec.structs.FieldInfo) -> Any:
    default = field.default.decode() if isinstance(field.default, bytes) else field.default
    if field.default_factory is not msgspec.NODEFAULT:
        return msgspec.field(default_factory=field.default_factory)
    return default

"""The list of HTTP routes, from the OpenAPI description that the server gives out."""

import json
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

from fastapi import Request

from docgen.markup import from_plain, paragraphs, table
from longhold.app.application import App
from longhold.config.settings import Settings
from longhold.web.docs import openapi
from longhold.web.routes import API
from longhold.web.server import make_app

Json = dict[str, Any]

_PLACES = {"path": "Path", "query": "Query", "header": "Header"}
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def description() -> Json:
    # Describing the routes touches no archive.
    app = make_app(cast(App, SimpleNamespace(catalog=None, settings=Settings())))
    return cast(Json, json.loads(bytes(openapi(Request({"type": "http", "app": app})).body)))


def blocks() -> Iterator[str]:
    api, by_tag = description(), defaultdict(list)
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            by_tag[operation["tags"][0]].append((f"{method.upper()} {path.removeprefix(API)}", operation))
    for tag in sorted(by_tag):
        yield f"## {tag}"
        for route, operation in by_tag[tag]:
            yield f"### {route}"
            yield from _operation(operation, api["components"]["schemas"])


def _operation(operation: Json, schemas: Json) -> Iterator[str]:
    # The server adds the permission as the last paragraph.
    *text, permission = paragraphs(operation["description"])
    yield from map(from_plain, text or [f"{operation['summary'].capitalize()}."])
    yield f"**Permission:** {permission}"
    rows = [
        _row(
            given["name"],
            _PLACES[given["in"]],
            given.get("required", False),
            given | given["schema"],
            schemas,
        )
        for given in operation.get("parameters", ())
    ]
    if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
        body = _resolved(body["schema"], schemas)
        rows += [
            _row(name, "JSON body", name in body.get("required", ()), schema, schemas)
            for name, schema in body["properties"].items()
        ]
    yield table(("Parameter", "Where", "Type", "Description"), rows)
    responses = sorted(operation["responses"].items())
    yield "\n".join(_response(int(status), response) for status, response in responses if status.isdigit())


def _response(status: int, response: Json) -> str:
    line = f"- Response `{status} {HTTPStatus(status).phrase}`"
    if name := response.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref"):
        line += f" with the JSON object `{name.rpartition('/')[2]}`"
    if response.get("description", "") not in ("", "Successful Response"):
        return f"{line}. {from_plain(response['description'])}"
    return f"{line}."


def _row(name: str, place: str, is_required: bool, schema: Json, schemas: Json) -> tuple[str, ...]:
    described = (choice.get("description") for choice in (schema, *schema.get("anyOf", ())))
    notes = list(map(from_plain, paragraphs(next(filter(None, described), ""))))
    if name == "id" and not notes:
        notes.append("The `id` of the object that the path names.")
    if is_required and place != "Path":
        notes.append("Required.")
    if schema.get("default") not in (None, "", [], {}):
        notes.append(f"Default: `{json.dumps(schema['default'])}`.")
    return f"`{name}`", place, _type(schema, schemas), " ".join(notes)


def _type(schema: Json, schemas: Json) -> str:
    match _resolved(schema, schemas):
        case {"anyOf": choices}:
            return " or ".join(_type(choice, schemas) for choice in choices if choice.get("type") != "null")
        case {"enum": values}:
            return " or ".join(f"`{value}`" for value in values)
        case {"type": "array", "items": items}:
            return f"list of {_type(items, schemas)}"
        case {"properties": properties}:
            return "object with " + ", ".join(f"`{name}`" for name in properties)
        case {"format": "date-time"}:
            return "date and time (RFC 3339)"
        case {"type": name, "minimum": lowest, "maximum": highest} if highest < 2**31 - 1:
            return f"{_TYPES.get(name, name)} from {lowest:,} to {highest:,}"
        case {"type": str(name)}:
            return _TYPES.get(name, name)
    return "any"


def _resolved(schema: Json, schemas: Json) -> Json:
    return cast(Json, schemas[schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema

"""Describe the operations in OpenAPI, from their request and result types."""

from typing import Any, get_args, get_origin

import msgspec

from longhold.service.operation import Operation
from longhold.web.api.json_requests import Options, layout_of
from longhold.web.api.json_results import json_type, page_type

_REFERENCE = "#/components/schemas/{name}"
_RECORD_NOT_STORED = (
    "The change has taken effect, but its change record has not been written to any store yet. The "
    "response body is the same as after a full success."
)
_IDEMPOTENCY_KEY = {
    "name": "idempotency-key",
    "in": "header",
    "description": (
        "A unique text of your choice. If you repeat the request with the same key, no second job is created."
    ),
    "schema": {"type": "string"},
}

# The named schemas to which the descriptions refer. They are collected while the routes are made.
components: dict[str, Any] = {}


def describe(operation: Operation[Any, Any], has_body: bool) -> dict[str, Any]:
    layout = layout_of(operation)
    parameters = (
        _parameters(layout.path, "path") + _parameters(layout.query, "query") + option_parameters(operation)
    )
    description: dict[str, Any] = {"parameters": parameters, "responses": {}}
    if layout.body:
        is_required = any(field.required for field in msgspec.structs.fields(layout.body))
        description["requestBody"] = {"required": is_required, **_json_content(layout.body)}
    if has_body:
        description["responses"][str(operation.status)] = _json_content(_result_type(operation))
    if operation.effect == "record":
        description["responses"]["202"] = {"description": _RECORD_NOT_STORED}
    return description


def option_parameters(operation: Operation[Any, Any]) -> list[dict[str, Any]]:
    names = ("limit", "after") if operation.item_type else ("wait",) if operation.can_wait else ()
    chosen = (
        [parameter for parameter in _parameters(Options, "query") if parameter["name"] in names]
        if names
        else []
    )
    return [*chosen, _IDEMPOTENCY_KEY] if operation.effect == "job" else chosen


def result(kind: type, description: str) -> dict[str, Any]:
    """Describe an answer of a route that is written by hand."""
    return {"description": description, **_json_content(json_type(kind))}


def _result_type(operation: Operation[Any, Any]) -> Any:
    if operation.item_type or get_origin(operation.result_type) is list:
        return page_type(get_args(operation.result_type)[0])
    return json_type(operation.result_type)


def _json_content(kind: Any) -> dict[str, Any]:
    (schema,), named = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    components.update(named)
    return {"content": {"application/json": {"schema": schema}}}


def _parameters(struct: Any, place: str) -> list[dict[str, Any]]:
    if not struct:
        return []
    (schema,) = msgspec.json.schema_components([struct])[1].values()
    return [
        {
            "name": name,
            "in": place,
            "required": name in schema["required"],
            "description": field.pop("description", ""),
            "schema": field,
        }
        for name, field in schema["properties"].items()
    ]

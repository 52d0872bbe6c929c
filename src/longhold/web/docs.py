"""Serve the OpenAPI description and Swagger UI. The pages load nothing from another site."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import iter_route_contexts

from longhold.accounts.principal import permissions_for
from longhold.web.api.openapi import components
from longhold.web.problems import MEDIA_TYPE, Problem
from longhold.web.routes import API, router

public = router(None, prefix="")
ROUTERS = [public]

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>longhold API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>
"""
_START_SCRIPT = (
    'SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null, deepLinking: true});'
)
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)


@public.get(f"{API}/docs")
async def api_pages() -> Response:
    return HTMLResponse(_PAGE, headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})


@public.get(f"{API}/docs/{{name}}")
def api_page_asset(name: Literal["swagger-ui.css", "swagger-ui-bundle.js", "start.js"]) -> Response:
    content = (
        _START_SCRIPT if name == "start.js" else (files("fastapi_swagger.resources") / name).read_bytes()
    )
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(content, headers={"Cache-Control": "max-age=3600"}, media_type=media_type)


@public.get(f"{API}/openapi.json")
def openapi(request: Request) -> Response:
    return JSONResponse(_description(request.app))


def _description(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's description, completed with our authentication and our error format."""
    description = app.openapi()
    schemas = description["components"]["schemas"]
    schemas |= components
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    schemas["Problem"] = Problem.model_json_schema(mode="serialization")
    schemes = {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")}
    description["components"]["securitySchemes"] = schemes
    problem = {
        "description": "An error, described as an RFC 9457 problem document.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for route in iter_route_contexts(app.routes):
        for method in route.methods if route.methods and route.include_in_schema else ():
            operation = description["paths"][route.path_format][method.lower()]
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": problem, "5XX": problem}
            if (need := route.original_route.needs) and ("security") not in operation:  # type: ignore[attr-defined]
                operation["security"] = [{name: []} for name in schemes]
                needs = (
                    "Needs the permission "
                    f"{' or '.join(f'`{permission}`' for permission in permissions_for(need))}."
                )
                operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
    return description

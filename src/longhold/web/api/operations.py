"""Workers and pauses, file types and schemas, and the audit log."""

import hashlib
from typing import Annotated, Any, Literal

from fastapi import Path, Request, Response
from pydantic import Base64Bytes, Field

from longhold.catalog.audit import AuditFilter, audit_lines
from longhold.deposit.outage import retry_failed
from longhold.deposit.registries import MAX_SCHEMA_BYTES, FileTypes, XmlSchemas
from longhold.desk.visit import RequestContext
from longhold.errors import NotFound
from longhold.model import Resolution, as_json
from longhold.monitoring.overview import overview
from longhold.util.names import show
from longhold.web import downloads
from longhold.web.api import shapes
from longhold.web.api.asking import Body
from longhold.web.api.paging import Name, Page, Paged, Serial
from longhold.web.routes import Context, router

watchers = router("monitor", "Operations")
admins = router("admin", "Operations")
readers = router("use", "File types and schemas")
keepers = router("admin", "File types and schemas", max_body=4 * MAX_SCHEMA_BYTES)
ROUTERS = [watchers, admins, readers, keepers]

_What = Literal["ingest", "retrieval"]
_TypeId = Annotated[str, Path(description="A PRONOM id, a media type, or a format id of mets.xml.")]


class FileType(Body):
    description: str = ""


class Schemas(Body):
    files: Annotated[dict[str, Base64Bytes], Field(fail_fast=True)] = Field(
        description="By file name, in base64. Send those that one imports with it."
    )


@watchers.get("/workers", response_model=shapes.Workers)
def list_workers(context: Context) -> Any:
    """Who is at work, what waits, and what is paused."""
    workers = context.app.workers
    return {
        "workers": list(map(as_json.plain, workers.alive())),
        "tasks": {role: as_json.plain(load) for role, load in workers.workload().items()},
        "pauses": list(map(as_json.plain, context.app.pauses.all())),
    }


@watchers.get("/health", response_model=shapes.Overview)
def get_health(context: Context) -> Any:
    """All that the dashboard shows."""
    return as_json.plain(overview(context.app.monitor))


@watchers.get("/statistics", response_model=shapes.Statistics)
def get_statistics(context: Context, resolution: Resolution = "day") -> Any:
    """Ingest and retrieval, oldest period first. They may be half a minute old."""
    return as_json.plain(context.app.monitor.statistics.get(resolution))


@admins.post("/outage/retry", status_code=202, response_model=shapes.Retried)
def retry_after_outage(context: Context) -> Any:
    """Queue all the tickets again that a storage outage has failed."""
    return {"tickets": retry_failed(context.app.door, context.who.actor)}


@admins.put("/pauses/{what}", response_model=shapes.Pause)
def pause(context: Context, what: _What) -> Any:
    """Tasks that have begun are finished. Other jobs wait, and downloads or changes are answered with 503."""
    return as_json.plain(context.app.pauses.pause(what, context.who.actor))


@admins.delete("/pauses/{what}", status_code=204)
def resume(context: Context, what: _What) -> None:
    context.app.pauses.resume(what, context.who.actor)


@admins.get("/audit", response_model=Page[shapes.AuditLine])
def read_audit_log(context: Context, pager: Paged, actor: str | None = None, event: str | None = None) -> Any:
    """Sign-ins, changes and deletions, newest first."""
    found = audit_lines(context.catalog, AuditFilter(actor, event), pager.after(Serial))
    return pager.page(found, lambda line: line.id, as_json.plain)


@readers.get("/file-types", response_model=Page[shapes.FileType])
def list_file_types(context: Context, pager: Paged) -> Any:
    after = pager.after(Name, "")
    found = (one for one in _file_types(context).all() if one.id > after)
    return pager.page(found, lambda one: one.id, lambda one: one._asdict())


@keepers.put("/file-types/{id:any}", response_model=shapes.FileType)
def set_file_type(context: Context, id: _TypeId, given: FileType | None = None) -> Any:
    _file_types(context).add(id, description := given.description if given else "")
    return {"id": id, "description": description}


@keepers.delete("/file-types/{id:any}", status_code=204)
def remove_file_type(context: Context, id: _TypeId) -> None:
    """What is archived stays."""
    _file_types(context).remove(id)


@readers.get("/schemas", response_model=Page[shapes.Schema])
def list_schemas(context: Context, pager: Paged) -> Any:
    after = pager.after(Name, "")
    found = (one for one in _schemas(context).all() if one.name > after)
    return pager.page(found, lambda one: one.name, lambda one: one._asdict())


@readers.get("/schemas/{name}", response_class=Response, responses=downloads.RESPONSES)
def read_schema(request: Request, context: Context, name: str) -> Response:
    if (body := next((one.body for one in _schemas(context).all() if one.name == name), None)) is None:
        raise NotFound(f"there is no schema '{show(name)}'")
    etag = hashlib.sha256(body).hexdigest()
    return downloads.download(
        request, name, len(body), etag, lambda part: iter([body[part.start : part.stop]]), is_retrieval=False
    )


@keepers.post("/schemas", status_code=204)
def add_schemas(context: Context, given: Schemas) -> None:
    """Each in place of any that has its name. It is refused unless all then compile with nothing fetched."""
    _schemas(context).add_bodies(given.files)


@keepers.delete("/schemas/{name}", status_code=204)
def remove_schema(context: Context, name: str) -> None:
    _schemas(context).remove(name)


def _file_types(context: RequestContext) -> FileTypes:
    return FileTypes(context.catalog, context.who.actor)


def _schemas(context: RequestContext) -> XmlSchemas:
    return XmlSchemas(context.catalog, context.who.actor)

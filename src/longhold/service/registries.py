"""Manage the file types and the XML schemas against which deposited packages are checked."""

from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from longhold.errors import NotFound, TooLarge
from longhold.model import FileType, XmlSchema
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, deposit
from longhold.service.operation import Name, Paged, Request, operation
from longhold.util.names import check_text, show

if TYPE_CHECKING:
    from longhold.catalog import Transaction

MAX_SCHEMA_BYTES = 16 * 2**20

_TypeId = Annotated[str, Meta(description="A PRONOM id, a media type, or a format id of mets.xml.")]


class ListByName(Request):
    after: Name = ""


@operation("use", "GET /file-types")
def list_file_types(context: RequestContext, request: ListByName) -> Paged[FileType]:
    with context.catalog.reading() as tx:
        known = catalog.registry.all_file_types(tx)
    return Paged.by(attrgetter("id"), (file_type for file_type in known if file_type.id > request.after))


class SetFileType(Request):
    id: _TypeId
    description: str = ""


@operation("admin", "PUT /file-types/{id:any}", effect="change")
def set_file_type(context: RequestContext, request: SetFileType) -> FileType:
    check_text("file type's id", request.id)
    if request.description:
        check_text("description", request.description)
    with context.catalog.writing() as tx:
        catalog.registry.set_file_type(tx, file_type := FileType(request.id, request.description))
        context.audit(tx, "file_type_added", request.id, request.description)
    return file_type


class RemoveFileType(Request):
    id: _TypeId


@operation("admin", "DELETE /file-types/{id:any}", effect="change")
def remove_file_type(context: RequestContext, request: RemoveFileType) -> None:
    """Files of this type that are archived already stay."""
    check_text("file type's id", request.id)
    with context.catalog.writing() as tx:
        if not catalog.registry.remove_file_type(tx, request.id):
            raise NotFound(f"'{request.id}' is not a known file type")
        context.audit(tx, "file_type_removed", request.id)


@operation("use", "GET /schemas")
def list_schemas(context: RequestContext, request: ListByName) -> Paged[XmlSchema]:
    with context.catalog.reading() as tx:
        known = catalog.registry.all_schemas(tx)
    return Paged.by(attrgetter("name"), (schema for schema in known if schema.name > request.after))


class AddSchemas(Request):
    files: Annotated[
        dict[str, bytes], Meta(description="The schemas by file name, in base64, with all that they import.")
    ]


@operation("admin", "POST /schemas", effect="change", max_body=4 * MAX_SCHEMA_BYTES)
def add_schemas(context: RequestContext, request: AddSchemas) -> None:
    """Each schema replaces any that has its name. All schemas must then compile with nothing fetched."""
    for name, body in request.files.items():
        check_text("schema's name", name)
        if len(body) > MAX_SCHEMA_BYTES:
            raise TooLarge(f"{name} is larger than 16 MiB, the limit for a schema")
    new = {name: deposit.xml.read_schema(name, body) for name, body in request.files.items()}
    with context.catalog.writing() as tx:
        _save(tx, ({old.name: old for old in catalog.registry.all_schemas(tx)} | new).values())
        context.audit(tx, "schema_added", ", ".join(new))


class RemoveSchema(Request):
    name: str


class RemoveSchemas(Request):
    names: list[str]


@operation("admin", "DELETE /schemas/{name}", effect="change")
def remove_schema(context: RequestContext, request: RemoveSchema) -> None:
    remove_schemas(context, RemoveSchemas([request.name]))


@operation("admin", effect="change")
def remove_schemas(context: RequestContext, request: RemoveSchemas) -> None:
    """Remove schemas together, as some may import each other."""
    with context.catalog.writing() as tx:
        kept = {schema.name: schema for schema in catalog.registry.all_schemas(tx)}
        for name in request.names:
            if not kept.pop(name, None):
                raise NotFound(f"there is no schema '{show(name)}'")
        _save(tx, kept.values())
        context.audit(tx, "schema_removed", ", ".join(request.names))


def _save(tx: "Transaction", schemas: Iterable[XmlSchema]) -> None:
    wanted = list(schemas)
    deposit.xml.Schemas(wanted).validator()  # It raises if the schemas do not compile together.
    catalog.registry.set_schemas(tx, wanted)

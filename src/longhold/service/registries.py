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
from longhold.util.advice import did_you_mean
from longhold.util.names import check_text, show

if TYPE_CHECKING:
    from longhold.catalog import Transaction

MAX_SCHEMA_BYTES = 16 * 2**20

_TypeId = Annotated[
    str,
    Meta(
        description="The file type: a PRONOM id such as `fmt/95`, a media type such as `image/tiff`, or a "
        "format id that the mets.xml of a koala package declares."
    ),
]


class ListByName(Request):
    after: Name = ""


@operation("use", "GET /file-types")
def list_file_types(context: RequestContext, request: ListByName) -> Paged[FileType]:
    """List the known file types.

    If the setting `deposit.unknown_types` is `refuse`, a package with content of any other type is refused.
    """
    with context.catalog.reading() as tx:
        known = catalog.registry.all_file_types(tx)
    return Paged.by(attrgetter("id"), (file_type for file_type in known if file_type.id > request.after))


class SetFileType(Request):
    id: _TypeId
    description: Annotated[str, Meta(description="A name for the file type that people can read.")] = ""


@operation("admin", "PUT /file-types/{id:any}", effect="change")
def set_file_type(context: RequestContext, request: SetFileType) -> FileType:
    """Add a file type to the known file types, or replace its description."""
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
    """Remove a file type from the known file types. Archived files of this type stay in the archive."""
    check_text("file type's id", request.id)
    with context.catalog.writing() as tx:
        if not catalog.registry.remove_file_type(tx, request.id):
            known = (file_type.id for file_type in catalog.registry.all_file_types(tx))
            hint = did_you_mean(request.id, known) or "Check the list of file types (`longhold types ls`)."
            raise NotFound(f"'{request.id}' is not a known file type", hint)
        context.audit(tx, "file_type_removed", request.id)


@operation("use", "GET /schemas")
def list_schemas(context: RequestContext, request: ListByName) -> Paged[XmlSchema]:
    """List the registered XML schemas, against which the XML files of deposited packages are validated."""
    with context.catalog.reading() as tx:
        known = catalog.registry.all_schemas(tx)
    return Paged.by(attrgetter("name"), (schema for schema in known if schema.name > request.after))


class AddSchemas(Request):
    files: Annotated[
        dict[str, bytes],
        Meta(
            description="An object that maps the file name of each schema to its content in base64. "
            "Include every schema that these schemas import or include, unless it is already "
            "registered."
        ),
    ]


@operation("admin", "POST /schemas", effect="change", max_body=4 * MAX_SCHEMA_BYTES)
def add_schemas(context: RequestContext, request: AddSchemas) -> None:
    """Register XML schemas. A schema replaces the registered schema that has the same file name.

    longhold never downloads schemas. The request is refused if a schema contains an error, or needs a schema
    that is neither registered nor in the request.
    """
    for name, body in request.files.items():
        check_text("schema's name", name)
        if len(body) > MAX_SCHEMA_BYTES:
            raise TooLarge(f"the file {name} is larger than 16 MiB, which is the limit for a schema")
    new = {name: deposit.xml.read_schema(name, body) for name, body in request.files.items()}
    with context.catalog.writing() as tx:
        _save(tx, ({old.name: old for old in catalog.registry.all_schemas(tx)} | new).values())
        context.audit(tx, "schema_added", ", ".join(new))


class RemoveSchema(Request):
    name: Annotated[str, Meta(description="The file name of the schema, such as `mets.xsd`.")]


class RemoveSchemas(Request):
    names: list[str]


@operation("admin", "DELETE /schemas/{name}", effect="change")
def remove_schema(context: RequestContext, request: RemoveSchema) -> None:
    """Remove a registered XML schema. The request is refused if another registered schema needs it."""
    remove_schemas(context, RemoveSchemas([request.name]))


@operation("admin", effect="change")
def remove_schemas(context: RequestContext, request: RemoveSchemas) -> None:
    """Remove several XML schemas at once, which is necessary if they import each other."""
    with context.catalog.writing() as tx:
        kept = {schema.name: schema for schema in catalog.registry.all_schemas(tx)}
        for name in request.names:
            if not kept.pop(name, None):
                hint = did_you_mean(name, kept) or "Check the list of schemas (`longhold schemas ls`)."
                raise NotFound(f"there is no schema named '{show(name)}'", hint)
        _save(tx, kept.values())
        context.audit(tx, "schema_removed", ", ".join(request.names))


def _save(tx: "Transaction", schemas: Iterable[XmlSchema]) -> None:
    wanted = list(schemas)
    deposit.xml.Schemas(wanted).validator()  # It raises if the schemas do not compile together.
    catalog.registry.set_schemas(tx, wanted)

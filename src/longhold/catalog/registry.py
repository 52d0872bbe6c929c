"""The known file types and XML schemas."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import file_types, xml_schemas
from longhold.model import FileType, XmlSchema

_FILE_TYPES = Prepared(select(file_types).order_by(file_types.c.id))
_SCHEMAS = Prepared(select(xml_schemas).order_by(xml_schemas.c.name))


def all_file_types(tx: Connection) -> list[FileType]:
    return [FileType(*row) for row in _FILE_TYPES.rows(tx)]


def set_file_type(tx: Connection, file_type: FileType) -> None:
    remove_file_type(tx, file_type.id)
    tx.execute(insert(file_types), file_type._asdict())


def remove_file_type(tx: Connection, type_id: str) -> bool:
    return tx.execute(delete(file_types).where(file_types.c.id == type_id)).rowcount > 0


def all_schemas(tx: Connection) -> list[XmlSchema]:
    return [XmlSchema(*row) for row in _SCHEMAS.rows(tx)]


def set_schemas(tx: Connection, schemas: Iterable[XmlSchema]) -> None:
    tx.execute(delete(xml_schemas))
    for schema in schemas:
        tx.execute(insert(xml_schemas), schema._asdict())

"""Manage the known file types and XML schemas."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from longhold.catalog import Catalog, Transaction, audit, registry
from longhold.errors import NotFound, TooLarge
from longhold.model import Actor, FileType, XmlSchema
from longhold.util.names import check_text, show

MAX_SCHEMA_BYTES = 16 * 2**20


class FileTypes:
    """The known file types. An id is a PRONOM id, a media type, or a format id used in mets.xml."""

    def __init__(self, catalog: Catalog, actor: Actor) -> None:
        self._catalog = catalog
        self._actor = actor

    def all(self) -> list[FileType]:
        with self._catalog.reading() as tx:
            return registry.all_file_types(tx)

    def add(self, type_id: str, description: str = "") -> None:
        check_text("file type's id", type_id)
        if description:
            check_text("description", description)
        with self._catalog.writing() as tx:
            registry.set_file_type(tx, FileType(type_id, description))
            audit.add(tx, self._actor, "file_type_added", type_id, description)

    def remove(self, type_id: str) -> None:
        check_text("file type's id", type_id)
        with self._catalog.writing() as tx:
            if not registry.remove_file_type(tx, type_id):
                raise NotFound(f"'{type_id}' is not a known file type")
            audit.add(tx, self._actor, "file_type_removed", type_id)


class XmlSchemas:
    """The registered XML schemas. A change is refused unless they then compile without any other schema."""

    def __init__(self, catalog: Catalog, actor: Actor) -> None:
        self._catalog = catalog
        self._actor = actor

    def all(self) -> list[XmlSchema]:
        with self._catalog.reading() as tx:
            return registry.all_schemas(tx)

    def add(self, *files: str | os.PathLike[str]) -> None:
        """Register each file under its name, replacing any schema of that name."""
        self.add_bodies(read_schemas(files))

    def add_bodies(self, bodies: Mapping[str, bytes]) -> None:
        from longhold.deposit.xml import read_schema

        for name, body in bodies.items():
            check_text("schema's name", name)
            if len(body) > MAX_SCHEMA_BYTES:
                raise TooLarge(f"{name} is larger than 16 MiB, the limit for a schema")
        new = {name: read_schema(name, body) for name, body in bodies.items()}
        with self._catalog.writing() as tx:
            _save(tx, ({old.name: old for old in registry.all_schemas(tx)} | new).values())
            audit.add(tx, self._actor, "schema_added", ", ".join(new))

    def remove(self, *names: str) -> None:
        with self._catalog.writing() as tx:
            kept = {schema.name: schema for schema in registry.all_schemas(tx)}
            for name in names:
                if not kept.pop(name, None):
                    raise NotFound(f"there is no schema '{show(name)}'")
            _save(tx, kept.values())
            audit.add(tx, self._actor, "schema_removed", ", ".join(names))


def read_schemas(files: Iterable[str | os.PathLike[str]]) -> dict[str, bytes]:
    return {path.name: _read(path) for path in map(Path, files)}


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise NotFound(f"cannot read {show(str(path))}: {error.strerror}") from error


def _save(tx: Transaction, schemas: Iterable[XmlSchema]) -> None:
    from longhold.deposit.xml import Schemas

    Schemas(wanted := list(schemas)).validator()
    registry.set_schemas(tx, wanted)

"""The registered XML schemas. An import finds its schema by namespace, and an include by file name."""

import posixpath
from collections.abc import Sequence
from typing import Any

from lxml import etree

from longhold.errors import UsageError
from longhold.model import XmlSchema
from longhold.util.names import show

_XS = "{http://www.w3.org/2001/XMLSchema}"
_SCHEME = "registry:"


def read_schema(name: str, body: bytes) -> XmlSchema:
    return XmlSchema(name, _parse(name, body).get("targetNamespace", ""), body)


def _parse(name: str, body: bytes) -> etree._Element:
    try:
        root = etree.fromstring(body, etree.XMLParser(resolve_entities="internal", no_network=True))
    except etree.XMLSyntaxError as error:
        raise UsageError(f"{name} is not well-formed XML: {show(error.msg)}") from error
    if root.tag != f"{_XS}schema":
        raise UsageError(f"{name} is not an XML schema: its root is {show(str(root.tag))}")
    return root


class Schemas(etree.Resolver):
    """Raises `UsageError` unless the schemas fit together and need no other."""

    def __init__(self, registered: Sequence[XmlSchema]) -> None:
        super().__init__()
        self._roots = {schema.name: _parse(schema.name, schema.body) for schema in registered}
        self._validator: etree.XMLSchema | None = None
        parts = {_file_of(part) for root in self._roots.values() for part in _includes(root)}
        self._by_namespace: dict[str, str] = {}
        for name, namespace, _ in (schema for schema in registered if schema.name not in parts):
            if (other := self._by_namespace.setdefault(namespace, name)) != name:
                raise UsageError(
                    f"{other} and {name} are both for the namespace '{show(namespace)}'", "Keep one."
                )
        self._places = {name: f"{_SCHEME}{number}" for number, name in enumerate(self._roots)}
        for name, root in self._roots.items():
            self._point_inwards(name, root)

    def name_of(self, namespace: str) -> str | None:
        return self._by_namespace.get(namespace)

    def validator(self) -> etree.XMLSchema:
        """One for all of them, so that metadata embedded in a METS file is validated too."""
        if self._validator is None:
            parser = etree.XMLParser(resolve_entities=False, no_network=True)
            parser.resolvers.add(self)
            whole = parser.makeelement(f"{_XS}schema", targetNamespace=f"{_SCHEME}all")
            for namespace, name in self._by_namespace.items():
                part = etree.SubElement(whole, f"{_XS}import", schemaLocation=self._places[name])
                if namespace:
                    part.set("namespace", namespace)
            try:
                self._validator = etree.XMLSchema(whole)
            except etree.XMLSchemaParseError as error:
                raise UsageError(f"the schemas do not compile: {show(str(error))}") from error
        return self._validator

    def resolve(self, url: str | None, public_id: str | None, context: Any) -> Any:
        root = next((self._roots[name] for name, place in self._places.items() if place == url), None)
        return self.resolve_string(b"" if root is None else etree.tostring(root), context, base_url=url)

    def _point_inwards(self, name: str, root: etree._Element) -> None:
        for part in _includes(root):
            if (file := _file_of(part)) not in self._roots:
                raise UsageError(f"{name} includes {show(file)}, which is not registered")
            part.set("schemaLocation", self._places[file])
        for part in root.iterchildren(f"{_XS}import"):
            if other := self.name_of(namespace := part.get("namespace", "")):
                part.set("schemaLocation", self._places[other])
            elif part.get("schemaLocation"):
                raise UsageError(
                    f"{name} imports the namespace '{show(namespace)}', which has no registered schema",
                    f"Nothing is fetched: add {show(_file_of(part))} together with it.",
                )


def _includes(root: etree._Element) -> list[etree._Element]:
    return list(root.iterchildren(f"{_XS}include", f"{_XS}redefine"))


def _file_of(part: etree._Element) -> str:
    return posixpath.basename(part.get("schemaLocation", ""))

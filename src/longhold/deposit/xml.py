"""Read a package's XML in constant memory, and validate it against the registered schemas.

Nothing that a document refers to is ever loaded.
"""

import codecs
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lxml import etree

from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.errors import UsageError
from longhold.model import XmlSchema
from longhold.util.names import show

Element = etree._Element

MAX_DEPTH = 256  # This is libxml2's own limit.
# A parsed tree takes about ten times the size of its file.
MAX_TREE_BYTES = 8 * 2**20

# When libxml2 reads a stream, it mistakes these byte order marks for those of UTF-16.
_UTF_32 = {codecs.BOM_UTF32_LE: "UTF-32LE", codecs.BOM_UTF32_BE: "UTF-32BE"}
_BLANKS_BEFORE_DECLARATION = re.compile(b"(?:%s)?[ \t\r\n]+(?=<\\?xml )" % codecs.BOM_UTF8)
_XS = "{http://www.w3.org/2001/XMLSchema}"
_SCHEME = "registry:"


def parse(sip: Sip, member: Member, entities: bool = True, **options: Any) -> Iterator[tuple[str, Any]]:
    # Strict parsers refuse a blank line before the declaration, but koala's own tutorial writes one.
    blanks = _BLANKS_BEFORE_DECLARATION.match(start := sip.read(member, 0, 4096))
    skipped = blanks.end() if blanks else 0
    if encoding := _UTF_32.get(start[:4]):
        skipped, options["encoding"] = 4, encoding
    with _errors(member):
        yield from etree.iterparse(
            sip.open(member, skipped),
            resolve_entities="internal" if entities else False,  # type: ignore[arg-type]
            no_network=True,
            load_dtd=False,
            remove_comments=True,
            remove_pis=True,
            **options,
        )


def root_of(sip: Sip, member: Member) -> Element:
    """Return the root element with only its name, attributes and namespaces."""
    root: Element = next(parse(sip, member, entities=False, events=("start",)))[1]
    declared = root.getroottree().docinfo.internalDTD
    for entity in declared.iterentities() if declared else ():
        if entity.system_url:
            raise PackageError(
                "xml-entity",
                member.path,
                "the XML file declares an external entity, which is not allowed. Remove the entity from "
                "the DOCTYPE declaration",
                "none",
                entity.system_url,
            )
    return root


@contextmanager
def _errors(member: Member) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg.lower():
            raise PackageError(
                "limit",
                member.path,
                "the elements of the XML file are nested too deeply",
                f"at most {MAX_DEPTH} levels",
                "more",
            ) from error
        raise PackageError(
            "bad-xml",
            member.path,
            "the file is not well-formed XML, so it cannot be read",
            "well-formed XML",
            error.msg,
        ) from error


def forget(element: Element, among: Sequence[str] | None = None) -> None:
    """Free a processed element, and also its previous sibling if that has one of the tags in `among`."""
    element.clear()
    previous, parent = element.getprevious(), element.getparent()
    if previous is not None and parent is not None and (among is None or previous.tag in among):
        parent.remove(previous)


def read_schema(name: str, body: bytes) -> XmlSchema:
    return XmlSchema(name, _parse(name, body).get("targetNamespace", ""), body)


def _parse(name: str, body: bytes) -> etree._Element:
    try:
        root = etree.fromstring(body, etree.XMLParser(resolve_entities="internal", no_network=True))
    except etree.XMLSyntaxError as error:
        raise UsageError(f"the schema file {name} is not well-formed XML: {show(error.msg)}") from error
    if root.tag != f"{_XS}schema":
        raise UsageError(
            f"the file {name} is not an XML schema: its root element is {show(str(root.tag))}, not xs:schema"
        )
    return root


class Schemas(etree.Resolver):
    """The registered schemas. Raises `UsageError` if they conflict or need an unregistered schema.

    An import finds its schema by namespace, and an include finds it by file name.
    """

    def __init__(self, registered: Sequence[XmlSchema]) -> None:
        super().__init__()
        self._roots = {schema.name: _parse(schema.name, schema.body) for schema in registered}
        self._validator: etree.XMLSchema | None = None
        parts = {_file_of(part) for root in self._roots.values() for part in _includes(root)}
        self._by_namespace: dict[str, str] = {}
        for name, namespace, _ in (schema for schema in registered if schema.name not in parts):
            if (other := self._by_namespace.setdefault(namespace, name)) != name:
                raise UsageError(
                    f"the schemas {other} and {name} are both for the namespace '{show(namespace)}'",
                    "A namespace can have only one schema, so remove or leave out one of the two.",
                )
        self._locations = {name: f"{_SCHEME}{number}" for number, name in enumerate(self._roots)}
        for name, root in self._roots.items():
            self._redirect_locations(name, root)

    def name_of(self, namespace: str) -> str | None:
        return self._by_namespace.get(namespace)

    def validator(self) -> etree.XMLSchema:
        """Return one validator for all schemas, so that metadata embedded in METS is validated too."""
        if self._validator is None:
            parser = etree.XMLParser(resolve_entities=False, no_network=True)
            parser.resolvers.add(self)
            whole = parser.makeelement(f"{_XS}schema", targetNamespace=f"{_SCHEME}all")
            for namespace, name in self._by_namespace.items():
                part = etree.SubElement(whole, f"{_XS}import", schemaLocation=self._locations[name])
                if namespace:
                    part.set("namespace", namespace)
            try:
                self._validator = etree.XMLSchema(whole)
            except etree.XMLSchemaParseError as error:
                raise UsageError(
                    "the schemas cannot be used for validation, because they contain an error: "
                    f"{show(str(error))}"
                ) from error
        return self._validator

    def resolve(self, url: str | None, public_id: str | None, context: Any) -> Any:
        root = next((self._roots[name] for name, place in self._locations.items() if place == url), None)
        return self.resolve_string(b"" if root is None else etree.tostring(root), context, base_url=url)

    def _redirect_locations(self, name: str, root: etree._Element) -> None:
        for part in _includes(root):
            if (file := _file_of(part)) not in self._roots:
                raise UsageError(
                    f"the schema {name} includes the schema {show(file)}, so it can be registered only if "
                    "that schema is registered too",
                    "Add both schemas together, or remove both together.",
                )
            part.set("schemaLocation", self._locations[file])
        for part in root.iterchildren(f"{_XS}import"):
            if other := self.name_of(namespace := part.get("namespace", "")):
                part.set("schemaLocation", self._locations[other])
            elif part.get("schemaLocation"):
                raise UsageError(
                    f"the schema {name} imports the namespace '{show(namespace)}', so it can be registered "
                    "only if a schema for that namespace is registered too",
                    f"longhold never downloads schemas. Add {show(_file_of(part))} together with {name}, or "
                    "remove both together.",
                )


def _includes(root: etree._Element) -> list[etree._Element]:
    return list(root.iterchildren(f"{_XS}include", f"{_XS}redefine"))


def _file_of(part: etree._Element) -> str:
    return posixpath.basename(part.get("schemaLocation", ""))


class XmlReader:
    """Checks each document against the limits and the registered schemas."""

    def __init__(self, sip: Sip, schemas: Schemas, max_bytes: int) -> None:
        self.schemas_used: set[str] = set()
        self._sip = sip
        self._schemas = schemas
        self._max_bytes = max_bytes

    def open(self, member: Member) -> Element:
        """Check a document and return its `root_of`. Raise `PackageError` if it cannot be read."""
        if member.size > self._max_bytes:
            limit = f"at most {self._max_bytes:,} bytes (deposit.max_xml_bytes)"
            why = "the XML file is larger than this archive allows"
            raise PackageError("limit", member.path, why, limit, f"{member.size:,}")
        root = root_of(self._sip, member)
        if self._schemas.name_of(etree.QName(root).namespace or ""):
            self._validate(member)
        return root

    def tree(self, member: Member) -> Element | None:
        """Return the whole document.

        If it is too large, only check that it is well-formed and return None.
        """
        is_small, root = member.size <= MAX_TREE_BYTES, None
        for _, root in parse(self._sip, member):
            if not is_small:
                forget(root)
        return root if is_small else None

    def _validate(self, member: Member) -> None:
        schema, is_small = self._schemas.validator(), member.size <= MAX_TREE_BYTES
        namespaces, last = {""}, None
        etree.clear_error_log()  # An exception carries the error log of the whole thread.
        try:
            for event, item in parse(
                self._sip, member, events=("start-ns", "end"), schema=None if is_small else schema
            ):
                if event == "start-ns":
                    namespaces.add(item[1])
                elif is_small:
                    last = item
                else:
                    forget(item)
        except PackageError as fault:
            cause = fault.__cause__
            errors = cause.error_log if isinstance(cause, etree.XMLSyntaxError) else []
            invalid = [error for error in errors if error.domain == etree.ErrorDomains.SCHEMASV]
            if is_small or not invalid:
                raise
        else:
            invalid = [] if last is None or schema.validate(last) else list(schema.error_log)
        self.schemas_used.update(filter(None, map(self._schemas.name_of, namespaces)))
        for error in invalid:
            line = f"line {error.line} of the file" if error.line else "the file"
            self._sip.findings.fail(
                "schema",
                member.path,
                f"{line} is not valid according to its XML schema: {quoted(error.message)}",
            )

"""Read a package's XML in flat memory. Nothing outside the file is ever loaded."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lxml import etree

from longhold.deposit.findings import Fault, quoted
from longhold.deposit.inventory import Member
from longhold.deposit.schemas import Schemas
from longhold.deposit.sip import Sip

Element = etree._Element

MAX_DEPTH = 256  # libxml2's own limit.
# A tree takes about ten times its file's size.
MAX_TREE_BYTES = 8 * 2**20

# Read as a stream, libxml2 takes these marks for those of UTF-16.
_UTF_32 = {codecs.BOM_UTF32_LE: "UTF-32LE", codecs.BOM_UTF32_BE: "UTF-32BE"}
_BLANKS_BEFORE_DECLARATION = re.compile(b"(?:%s)?[ \t\r\n]+(?=<\\?xml )" % codecs.BOM_UTF8)


def parse(sip: Sip, member: Member, entities: bool = True, **options: Any) -> Iterator[tuple[str, Any]]:
    # Strict parsers refuse a blank line before the declaration, and koala's own tutorial writes one.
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
    """The root's name, attributes and namespaces."""
    root: Element = next(parse(sip, member, entities=False, events=("start",)))[1]
    declared = root.getroottree().docinfo.internalDTD
    for entity in declared.iterentities() if declared else ():
        if entity.system_url:
            raise Fault(
                "xml-entity", member.path, "it declares an external entity", "none", entity.system_url
            )
    return root


@contextmanager
def _errors(member: Member) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg.lower():
            raise Fault(
                "limit", member.path, "it is nested too deeply", f"at most {MAX_DEPTH} levels", "more"
            ) from error
        raise Fault("bad-xml", member.path, "it is not well-formed", "well-formed XML", error.msg) from error


def forget(element: Element, among: Sequence[str] | None = None) -> None:
    """Free an element that has been dealt with, and its elder sibling if that has one of these tags."""
    element.clear()
    elder, parent = element.getprevious(), element.getparent()
    if elder is not None and parent is not None and (among is None or elder.tag in among):
        parent.remove(elder)


class XmlReader:
    """Holds each document to the limits and to the registered schemas."""

    def __init__(self, sip: Sip, schemas: Schemas, max_bytes: int) -> None:
        self.schemas_used: set[str] = set()
        self._sip = sip
        self._schemas = schemas
        self._max_bytes = max_bytes

    def open(self, member: Member) -> Element:
        """Check a document, and return what `root_of` does. Raises `Fault` if it cannot be read."""
        if member.size > self._max_bytes:
            limit = f"at most {self._max_bytes:,} bytes (deposit.max_xml_bytes)"
            raise Fault("limit", member.path, "it is too large", limit, f"{member.size:,}")
        root = root_of(self._sip, member)
        if self._schemas.name_of(etree.QName(root).namespace or ""):
            self._validate(member)
        return root

    def tree(self, member: Member) -> Element | None:
        """The whole document, or None if it is too large for that and was only read through."""
        is_small, root = member.size <= MAX_TREE_BYTES, None
        for _, root in parse(self._sip, member):
            if not is_small:
                forget(root)
        return root if is_small else None

    def _validate(self, member: Member) -> None:
        schema, is_small = self._schemas.validator(), member.size <= MAX_TREE_BYTES
        namespaces, last = {""}, None
        etree.clear_error_log()  # An exception carries the log of the whole thread.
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
        except Fault as fault:
            cause = fault.__cause__
            errors = cause.error_log if isinstance(cause, etree.XMLSyntaxError) else []
            invalid = [error for error in errors if error.domain == etree.ErrorDomains.SCHEMASV]
            if is_small or not invalid:
                raise
        else:
            invalid = [] if last is None or schema.validate(last) else list(schema.error_log)
        self.schemas_used.update(filter(None, map(self._schemas.name_of, namespaces)))
        for error in invalid:
            line = f"line {error.line} " if error.line else "it "
            self._sip.findings.fail(
                "schema", member.path, f"{line}breaks its schema: {quoted(error.message)}"
            )

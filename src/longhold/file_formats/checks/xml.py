"""Check that XML is well-formed. No DTD, entity or schema that it names is loaded."""

import re
from collections.abc import Callable
from typing import IO, Any

from lxml import etree

from longhold.file_formats.checks import Broken, Unsupported

OnElement = Callable[[str, dict[str, str]], None]

TOOLS = [f"lxml {etree.__version__}", "libxml2 " + ".".join(map(str, etree.LIBXML_VERSION))]

_VERSION_1_1 = re.compile(rb"""<\?xml\s+version\s*=\s*["']1\.1""")
_UTF32_STARTS = b"\xff\xfe\0\0", b"\0\0\xfe\xff", b"<\0\0\0", b"\0\0\0<"
_PARSER_LIMITS = {"ERR_RESOURCE_LIMIT", "ERR_NAME_TOO_LONG", "ERR_UNSUPPORTED_ENCODING"}


class _Discard:
    """A parser target that builds no tree."""

    def close(self) -> None:
        pass


class _Listener(_Discard):
    def __init__(self, on_element: OnElement) -> None:
        self._on_element = on_element

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._on_element(_local(tag), {_local(name): value for name, value in attributes.items()})


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def check(file: IO[bytes], on_element: OnElement | None = None) -> None:
    """`on_element` gets the name and the attributes of each element, without their namespaces."""
    target: Any = _Listener(on_element) if on_element else _Discard()
    parser = etree.XMLParser(
        target=target, resolve_entities=False, load_dtd=False, no_network=True, huge_tree=True
    )
    head = file.read(100)
    if head.startswith(_UTF32_STARTS):
        raise Unsupported("the encoding UTF-32")
    file.seek(0)
    try:
        etree.parse(file, parser)
    except (etree.XMLSyntaxError, OSError) as error:
        # Lesser errors, such as an entity that only the external DTD declares, leave the XML well-formed.
        fatal = next(iter(parser.error_log.filter_from_fatals()), None)
        if isinstance(error, OSError) and (error.errno or not fatal):
            raise
        if fatal and fatal.type == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from error
        if fatal:
            # libxml2 knows only the rules of XML 1.0.
            is_beyond_parser = fatal.type_name in _PARSER_LIMITS or _VERSION_1_1.search(
                head.replace(b"\0", b"")
            )
            words = f"an error in line {fatal.line}: {fatal.message}"
            raise (Unsupported(words) if is_beyond_parser else Broken(words)) from error

"""Check that XML is well-formed. No DTD, entity or schema that it names is loaded."""

import re
from collections.abc import Callable
from typing import IO, Any

from lxml import etree

from longhold.formats.checks import Broken, Unsupported

TOOLS = [f"lxml {etree.__version__}", "libxml2 " + ".".join(map(str, etree.LIBXML_VERSION))]

_VERSION_1_1 = re.compile(rb"""<\?xml\s+version\s*=\s*["']1\.1""")
_LIMIT = re.compile(
    r"amplification|Excessive depth|too long|too big|limit|Unsupported encoding", re.IGNORECASE
)


class _Discard:
    """A parser target that builds no tree."""

    def close(self) -> None:
        pass


class _Listener(_Discard):
    def __init__(self, on_element: Callable[[str, dict[str, str]], None]) -> None:
        self._on_element = on_element

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._on_element(_local(tag), {_local(name): value for name, value in attributes.items()})


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def check(file: IO[bytes], on_element: Callable[[str, dict[str, str]], None] | None = None) -> None:
    """`on_element` gets the name and the attributes of each element, without their namespaces."""
    target: Any = _Listener(on_element) if on_element else _Discard()
    parser = etree.XMLParser(
        target=target, resolve_entities=False, load_dtd=False, no_network=True, huge_tree=True
    )
    is_version_1_1 = _VERSION_1_1.search(file.read(100).replace(b"\0", b""))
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
            verdict = Unsupported if is_version_1_1 or _LIMIT.search(fatal.message) else Broken
            raise verdict(f"an error in line {fatal.line}: {fatal.message}") from error

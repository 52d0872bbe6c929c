"""Bytes as JSON strings: UTF-8 stays as it is, and `%` and all other bytes are percent-encoded."""

import re
from urllib.parse import unquote_to_bytes

from longhold.util.names import as_bytes, as_text

_UNSAFE = re.compile("[%\udc80-\udcff]")


def quote(name: bytes) -> str:
    if name.isascii() and 37 not in name:  # 37 is "%". Searching for a number is faster than for a string.
        return name.decode()
    return _UNSAFE.sub(lambda found: f"%{as_bytes(found[0])[0]:02X}", as_text(name))


def unquote(text: str) -> bytes:
    return unquote_to_bytes(text) if "%" in text else text.encode()

"""File names are bytes; labels and tags are text. This module checks them and shows them safely."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from urllib.parse import unquote_to_bytes

from longhold.errors import UsageError

MAX_TEXT_LENGTH = 255
# One plain mail address without a display name. It allows nothing that a header could read as a second.
ADDRESS = r"^(?!.*=\?)[A-Za-z0-9#$&'*+/=?^_`{|}~.-]{1,64}@[A-Za-z0-9][A-Za-z0-9.-]{0,189}\Z"

_SHORT_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPED = {escape.encode(): char.encode() for char, escape in _SHORT_ESCAPES.items()}
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(rb"\\(?:x[0-9a-fA-F]{2}|[\\nrt])")


def as_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def as_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def show(name: bytes | str) -> str:
    """Return the name as one printable line, with the escapes of the shell's $'...'."""
    text = as_text(name) if isinstance(name, bytes) else name
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(map(_show_character, text))


def _show_character(char: str) -> str:
    if char in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[char]
    # A surrogate that stands for no byte, as JSON allows.
    if not is_unicode(char) and not "\udc80" <= char <= "\udcff":
        return f"\\u{ord(char):04x}"
    return char if char.isprintable() else "".join(f"\\x{byte:02x}" for byte in as_bytes(char))


def unshow(shown: bytes) -> bytes:
    """Return the name that `show` would print as `shown`."""
    return _ESCAPE.sub(lambda found: _UNESCAPED.get(found[0]) or bytes([int(found[0][2:], 16)]), shown)


def folded(text: str) -> str:
    """Return the same text for all spellings that differ only in letter case or Unicode normalisation."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())


def is_unicode(text: str) -> bool:
    """Return False for a lone surrogate, which is also what a byte that is not UTF-8 decodes to."""
    return not _SURROGATE.search(text)


def is_control(char: str) -> bool:
    """Return True for control characters, line breaks and bytes that were not UTF-8."""
    return unicodedata.category(char) in {"Cc", "Cs", "Zl", "Zp"}


def check_text(what: str, text: str) -> None:
    """Refuse a label or tag that could not be typed and told apart later."""
    if not isinstance(text, str):
        raise UsageError(f"the {what} must be text, but is a {type(text).__name__}")
    if not text.strip():
        raise UsageError(f"the {what} is empty")
    if len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"the {what} has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH}")
    if any(map(is_control, text)):
        raise UsageError(f"the {what} '{show(text)}' contains a control character or is not valid UTF-8")
    if text != text.strip():
        raise UsageError(f"the {what} '{show(text)}' starts or ends with a space")


def check_address(address: str) -> None:
    if not re.match(ADDRESS, address):
        raise UsageError(f"'{show(address[:300])}' is not a single email address, such as name@example.org")


def is_text(text: str) -> bool:
    """Return whether the text is valid as a label or a name."""
    return 0 < len(text) <= MAX_TEXT_LENGTH and text == text.strip() and not any(map(is_control, text))


def split(path: bytes) -> tuple[bytes, bytes]:
    """Return the path's folder, with its closing slash, and its last name."""
    cut = path.rfind(b"/") + 1
    return path[:cut], path[cut:]


def as_folder(path: bytes) -> bytes:
    return path if path.endswith(b"/") else path + b"/"


def parent(path: bytes) -> bytes:
    return path[: path.rfind(b"/")] or b"/"


def lineage(path: bytes) -> Iterator[bytes]:
    """Yield the absolute path and each directory above it, except the root."""
    while path != b"/":
        yield path
        path = parent(path)


def is_plain_path(path: bytes) -> bool:
    """Return whether the path is absolute, is not the root, and has no empty, `.` or `..` part."""
    closed = path + b"/"
    return path[:1] == b"/" and not (b"//" in closed or b"/./" in closed or b"/../" in closed or 0 in path)


def is_within(path: bytes, top: bytes) -> bool:
    return path == top or path.startswith(as_folder(top))


def moved(path: bytes, old_top: bytes, new_top: bytes) -> bytes:
    """Return the path that a path at or under `old_top` has when that folder is at `new_top`."""
    return new_top if path == old_top else as_folder(new_top) + path[len(as_folder(old_top)) :]


MAX_TAGS = 1000


def check_tags(tags: Mapping[str, str]) -> None:
    if len(tags) > MAX_TAGS:
        raise UsageError(f"the holding would have {len(tags):,} tags; the limit is {MAX_TAGS:,}")
    for name, value in tags.items():
        check_text("tag's name", name)
        check_text(f"value of the tag '{name}'", value)
        if ":" in name:
            raise UsageError(f"the tag's name '{name}' must not contain a colon")


_UNSAFE = re.compile("[%\udc80-\udcff]")


def quote(name: bytes) -> str:
    """Return bytes as text for JSON. UTF-8 stays as it is; `%` and all other bytes are percent-encoded."""
    if name.isascii() and 37 not in name:  # 37 is "%". Searching for a number is faster than for a string.
        return name.decode()
    return _UNSAFE.sub(lambda found: f"%{as_bytes(found[0])[0]:02X}", as_text(name))


def unquote(text: str) -> bytes:
    return unquote_to_bytes(text) if "%" in text else text.encode()

"""Cursors for paged lists. A cursor holds the key of the last item, so no change makes a list skip items."""

import base64
from typing import Any

import msgspec

from longhold.errors import UsageError


def encode_cursor(key: object) -> str | None:
    """Return None for the key None, which stands for the end of a list."""
    return None if key is None else base64.urlsafe_b64encode(msgspec.msgpack.encode(key)).decode().rstrip("=")


def decode_cursor(cursor: str, key_type: Any) -> Any:
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(cursor + "=="), type=key_type)
    except (ValueError, RecursionError):
        raise UsageError(
            "the parameter `after` is not valid for this list",
            "Send the value of `next` from the previous page.",
        ) from None

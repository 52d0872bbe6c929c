"""Encode replies, errors, times, paths and transaction ids as NLDS's client expects them."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.responses import JSONResponse, StreamingResponse

from longhold.util.names import show

PREFIX = "/api/1.0.0"

_CHUNK_SIZE = 2**18
_SYNTHETIC_PREFIX = 0x10E6_401D << 96


class LazyObject(NamedTuple):
    """A JSON object whose members are computed while they are sent."""

    members: Iterable[tuple[str, Any]]


def reply(body: Mapping[str, Any]) -> Response:
    """Return `body` encoded twice: as a JSON string whose text is JSON.

    An iterator is sent as a list, item by item, so a long reply needs little memory.
    """
    chunks = _in_chunks(chain('"', (json.dumps(piece)[1:-1] for piece in _json_pieces(body)), '"'))
    first = list(islice(chunks, 2))
    if len(first) == 1:
        return Response(first[0], 202, media_type="application/json")
    return StreamingResponse(chain(first, chunks), 202, media_type="application/json")


def error(status: int, message: str, headers: Mapping[str, str]) -> Response:
    """Return an error reply.

    A 403 becomes a 400, because the client would renew its token and hide the message.
    """
    status = 400 if status in (403, 413, 422) else status
    detail = json.dumps({"loc": [], "msg": message, "type": "error"}) if status == 400 else message
    return JSONResponse({"detail": detail}, status, headers)


def timestamp(time: datetime) -> str:
    """Format a time in the server's zone, without an offset, because the client cannot compare times with
    one.
    """
    return time.astimezone().replace(tzinfo=None).isoformat()


def path(name: bytes) -> str:
    """Return a path as text. Bytes that are not UTF-8 are escaped, because the client cannot print them."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return show(name)


def is_uuid(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) is not None


def synthetic_id(number: int, part: int = 0) -> str:
    """Return a transaction id for a job or a version that NLDS's client did not make."""
    return str(uuid.UUID(int=_SYNTHETIC_PREFIX | number << 32 | part))


def parse_synthetic_id(transaction_id: uuid.UUID) -> tuple[int, int] | None:
    """Return the two numbers that `synthetic_id` was given, or None for any other id."""
    return (
        divmod(transaction_id.int - _SYNTHETIC_PREFIX, 2**32)
        if transaction_id.int >> 96 << 96 == _SYNTHETIC_PREFIX
        else None
    )


def _json_pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and any(
        isinstance(child, dict | LazyObject | Iterator) for child in value.values()
    ):
        value = LazyObject(value.items())
    if isinstance(value, LazyObject):
        yield "{"
        for index, (key, member) in enumerate(value.members):
            yield f"{', ' if index else ''}{json.dumps(key)}: "
            yield from _json_pieces(member)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _json_pieces(item)
        yield "]"
    else:
        yield json.dumps(value)


def _in_chunks(pieces: Iterable[str]) -> Iterator[str]:
    pending, size = [], 0
    for piece in pieces:
        pending.append(piece)
        if (size := size + len(piece)) >= _CHUNK_SIZE:
            yield "".join(pending)
            pending, size = [], 0
    yield "".join(pending)

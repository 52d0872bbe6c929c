"""What the client needs on the wire."""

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

_CHUNK = 2**18
_MADE_UP = 0x10E6_401D << 96


class Pairs(NamedTuple):
    """An object whose members are made as they are sent."""

    members: Iterable[tuple[str, Any]]


def reply(body: Mapping[str, Any]) -> Response:
    """A JSON string whose text is JSON. Lists may be iterators, so a long reply takes no memory."""
    chunks = _joined(chain('"', (json.dumps(piece)[1:-1] for piece in _pieces(body)), '"'))
    first = list(islice(chunks, 2))
    if len(first) == 1:
        return Response(first[0], 202, media_type="application/json")
    return StreamingResponse(chain(first, chunks), 202, media_type="application/json")


def error(status: int, message: str, headers: Mapping[str, str]) -> Response:
    """At a 403 the client would ask for a new token, and not show the message."""
    status = 400 if status in (403, 413, 422) else status
    detail = json.dumps({"loc": [], "msg": message, "type": "error"}) if status == 400 else message
    return JSONResponse({"detail": detail}, status, headers)


def timestamp(time: datetime) -> str:
    """In the server's zone. The client cannot compare one that has an offset."""
    return time.astimezone().replace(tzinfo=None).isoformat()


def path(name: bytes) -> str:
    """The client fails to print bytes that are not UTF-8, so those are escaped."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return show(name)


def is_uuid(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) is not None


def made_up_id(number: int, part: int = 0) -> str:
    """A transaction id for a job or version that did not come through this door."""
    return str(uuid.UUID(int=_MADE_UP | number << 32 | part))


def read_made_up_id(transaction_id: uuid.UUID) -> tuple[int, int] | None:
    return (
        divmod(transaction_id.int - _MADE_UP, 2**32) if transaction_id.int >> 96 << 96 == _MADE_UP else None
    )


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and any(isinstance(one, dict | Pairs | Iterator) for one in value.values()):
        value = Pairs(value.items())
    if isinstance(value, Pairs):
        yield "{"
        for place, (key, member) in enumerate(value.members):
            yield f"{', ' if place else ''}{json.dumps(key)}: "
            yield from _pieces(member)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        for place, item in enumerate(value):
            yield ", " if place else ""
            yield from _pieces(item)
        yield "]"
    else:
        yield json.dumps(value)


def _joined(pieces: Iterable[str]) -> Iterator[str]:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) >= _CHUNK:
            yield "".join(kept)
            kept, size = [], 0
    yield "".join(kept)

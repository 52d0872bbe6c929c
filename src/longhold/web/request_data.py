"""Read a request's URL without losing bytes, and its body within limits of size and time."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import cached_property
from typing import Any, BinaryIO
from urllib.parse import parse_qsl, unquote_to_bytes

import anyio
from fastapi import HTTPException, Request
from starlette.datastructures import QueryParams
from starlette.types import Message

from longhold.errors import TooLarge, TryAgain, UsageError
from longhold.util.names import as_text, is_unicode, show

_BATCH_BYTES = 2**20
_BUFFER_BYTES = 2**16
_POLL_SECONDS = 0.5
_IDLE_TIMEOUT_SECONDS = 300
_MAX_COMMAS = 1_000_000
# The parameters that hold file names, which may have any byte. Pages use `name` for an account's name.
_FILE_NAMES = frozenset({"path", "under", "pattern", "name", "filepath", "target"})
_FILE_NAMES_IN_PAGES = frozenset({"path"})


class ExactRequest(Request):
    """A request whose `query_params` keep each byte that is not UTF-8, as \\udcXX.

    The framework would replace each such byte with U+FFFD, and so take two different names for the same.
    """

    @cached_property
    def query_params(self) -> QueryParams:
        query = as_text(self.scope["query_string"])
        return QueryParams(parse_qsl(query, keep_blank_values=True, errors="surrogateescape"))


def refuse_bad_text(request: ExactRequest, is_page: bool) -> None:
    """Raise if the URL has bytes that are not UTF-8 anywhere but in a file name."""
    file_names = _FILE_NAMES_IN_PAGES if is_page else _FILE_NAMES
    for name, value in request.query_params.multi_items():
        if not is_unicode(name) or not (name in file_names or is_unicode(value)):
            raise UsageError(f"the parameter '{show(name[:100])}' is not UTF-8 text", "Send it in UTF-8.")
    url_path = as_text(unquote_to_bytes(request.scope["raw_path"]))
    if "path" not in request.path_params and not is_unicode(url_path):
        raise UsageError("the path of the URL is not UTF-8 text", "Send it in UTF-8.")


def body_in_thread(request: Request) -> Iterator[bytes]:
    """Yield the body to a worker thread. The next part arrives while the thread works on this one.

    Small chunks are joined, because each switch of thread takes time.
    """
    chunks, loop = body_chunks(request), anyio.from_thread.run_sync(asyncio.get_running_loop)

    async def batch() -> bytes:
        parts, size = [], 0
        while size < _BATCH_BYTES and (chunk := await anext(chunks, b"")):
            parts.append(chunk)
            size += len(chunk)
        return b"".join(parts)

    pending = asyncio.run_coroutine_threadsafe(batch(), loop)
    try:
        while joined := _result_of(pending, loop):
            pending = asyncio.run_coroutine_threadsafe(batch(), loop)
            yield joined
    finally:
        with suppress(RuntimeError):  # The loop has closed.
            pending.cancel()


def _result_of(pending: Future[bytes], loop: asyncio.AbstractEventLoop) -> bytes:
    while not loop.is_closed():
        if wait([pending], _POLL_SECONDS).done:
            with suppress(CancelledError):
                return pending.result()
            break
    raise TryAgain("the server is shutting down")


def body_as_file(request: Request) -> BinaryIO:
    """Return the body as a file that a worker thread can read."""
    return io.BufferedReader(_ChunkStream(body_in_thread(request)), _BUFFER_BYTES)


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    chunks = request.stream()
    while True:
        try:
            with anyio.fail_after(_IDLE_TIMEOUT_SECONDS):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            raise HTTPException(
                408, f"the request was abandoned, because no data arrived for {_IDLE_TIMEOUT_SECONDS} seconds"
            ) from None
        if not chunk:
            return
        yield chunk


def content_length(request: Request) -> int | None:
    return int(length) if (length := request.headers.get("content-length")) else None


async def with_buffered_body(request: Request, limit: int) -> ExactRequest:
    """Read the whole body, up to `limit` bytes, and return a request from which it can be read again."""
    body = bytearray()
    too_large = TooLarge(f"the request body is larger than the limit of {limit:,} bytes for this route")
    if (content_length(request) or 0) > limit:
        raise too_large
    async for chunk in body_chunks(request):
        body += chunk
        if len(body) > limit:
            raise too_large
    # Parsing blocks every other request, and its time grows with the number of values.
    if body.count(b",") > _MAX_COMMAS:
        raise TooLarge(
            f"the request body has more than {_MAX_COMMAS:,} values", "Split it into several requests."
        )
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return ExactRequest(request.scope, receive)

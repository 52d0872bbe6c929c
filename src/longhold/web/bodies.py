"""The body of a request as it arrives, for code that runs in a thread."""

import io
from asyncio import CancelledError
from collections.abc import Iterator
from typing import Any, BinaryIO

import anyio
from fastapi import Request

from longhold.errors import TryAgain
from longhold.web.routes import body_chunks

_BATCH = 2**20


def body_in_thread(request: Request) -> Iterator[bytes]:
    """Small chunks are joined, as each passage costs time."""
    chunks = body_chunks(request)

    async def batch() -> bytes | None:
        parts, size = [], 0
        try:
            while size < _BATCH and (chunk := await anext(chunks, b"")):
                parts.append(chunk)
                size += len(chunk)
        except CancelledError:
            return None
        return b"".join(parts)

    for joined in iter(lambda: anyio.from_thread.run(batch), b""):
        if joined is None:
            raise TryAgain("the server is shutting down")
        yield joined


def body_as_file(request: Request) -> BinaryIO:
    return io.BufferedReader(_Raw(body_in_thread(request)), _BATCH)


class _Raw(io.RawIOBase):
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

"""Frames between a worker and its child. They hold JSON or plain bytes, and never code."""

import inspect
import socket
import struct
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, get_type_hints

_HEAD = struct.Struct("<BQQQ")
_BUFFER = 2**18


class Tag(IntEnum):
    CALL = 1  # JSON: a method's name and arguments.
    VALUE = 2
    CHUNK = 3
    END = 4
    BROKEN = 5  # The chunks have raised.
    FAULT = 6


class Frame(NamedTuple):
    tag: int
    body: bytes
    files: int  # The progress since the last frame.
    size: int


class Channel:
    """If the socket has a time-out, `waiting` is called at each, and may raise."""

    def __init__(self, connection: socket.socket, waiting: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._waiting = waiting
        self._unsent = bytearray()
        self._received = memoryview(b"")

    def send(self, tag: Tag, body: bytes | memoryview = b"", files: int = 0, size: int = 0) -> None:
        """Small frames are gathered, until `flush` or `receive`."""
        self._unsent += _HEAD.pack(tag, len(body), files, size)
        if len(body) >= _BUFFER:
            self.flush()
            self._write(body)
        else:
            self._unsent += body
            if len(self._unsent) >= _BUFFER:
                self.flush()

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        self._write(unsent)

    def receive(self) -> Frame:
        """Raises `EOFError` if the other side has gone."""
        tag, length, files, size = _HEAD.unpack(self._read(_HEAD.size))
        return Frame(tag, self._read(length), files, size)

    def _write(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._connection.send(rest) :]
            except TimeoutError:
                self._waiting()
            except ConnectionError:
                raise EOFError from None

    def _read(self, size: int) -> bytes:
        parts = []
        while size > len(self._received):
            parts.append(self._received)
            size -= len(self._received)
            self._received = memoryview(self._more())
        parts.append(self._received[:size])
        self._received = self._received[size:]
        return b"".join(parts)

    def _more(self) -> bytes:
        self.flush()
        while True:
            try:
                if data := self._connection.recv(_BUFFER):
                    return data
                raise EOFError
            except TimeoutError:
                self._waiting()
            except ConnectionError:
                raise EOFError from None


class Signature(NamedTuple):
    values: list[Any]  # The types of the arguments that travel as JSON.
    takes_chunks: bool  # Its last parameter is `chunks`.
    gives_chunks: bool  # It is a generator.
    result: Any


@cache
def signature_of(method: Callable[..., Any]) -> Signature:
    hints = get_type_hints(method)
    result = hints.pop("return")
    values = [kind for name, kind in hints.items() if name not in ("guard", "advance", "chunks")]
    return Signature(values, "chunks" in hints, inspect.isgeneratorfunction(method), result)

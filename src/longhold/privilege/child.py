"""The child process that permanently becomes a user and does one task's work on that user's files."""

import ctypes
import inspect
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import msgspec
from msgspec import Raw, Struct

from longhold.errors import LongholdError, as_longhold_error
from longhold.fs.guard import Identities, PathGuard
from longhold.privilege.users import SystemUser

_HEAD = struct.Struct("<BQQQ")
_BUFFER = 2**18
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_POLL_SECONDS = 0.2


class Tag(IntEnum):
    CALL = 1  # JSON: a method's name and arguments.
    VALUE = 2
    CHUNK = 3
    END = 4
    BROKEN = 5  # The source of the chunks has raised an error.
    FAULT = 6


class Frame(NamedTuple):
    tag: int
    body: bytes
    files: int  # The progress since the last frame.
    size: int


class Channel:
    """Sends frames between a worker and its child. Frames hold JSON or plain bytes, never code.

    Each time that the socket times out, `waiting` is called, and may raise.
    """

    def __init__(self, connection: socket.socket, waiting: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._waiting = waiting
        self._unsent = bytearray()
        self._received = memoryview(b"")

    def send(self, tag: Tag, body: bytes | memoryview = b"", files: int = 0, size: int = 0) -> None:
        """Send a frame. Small frames are buffered until `flush` or `receive`."""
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
        """Return the next frame. Raise `EOFError` if the other side has closed the connection."""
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
    values: list[Any]  # The types of the arguments that are sent as JSON.
    takes_chunks: bool  # The method's last parameter is `chunks`.
    gives_chunks: bool  # The method is a generator.
    result: Any


@cache
def signature_of(method: Callable[..., Any]) -> Signature:
    hints = get_type_hints(method)
    result = hints.pop("return")
    values = [kind for name, kind in hints.items() if name not in ("guard", "advance", "chunks")]
    return Signature(values, "chunks" in hints, inspect.isgeneratorfunction(method), result)


class ChildConfig(Struct):
    user: SystemUser
    own: Identities
    kind: str


class _ChunksAborted(Exception):
    """The worker could not send the whole file. The worker knows the cause and handles it."""


def serve(connection: socket.socket, kinds: Mapping[str, type]) -> None:
    """Create an object of one of the `kinds`, and call its methods for the worker until it disconnects."""
    _Child(connection).run(kinds)


def _become(user: SystemUser) -> None:
    os.setgroups(sorted(user.groups))
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)
    # The user's other processes must not be able to trace this process and so talk to the worker.
    prctl, number = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong
    for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_NO_NEW_PRIVS, 1)):
        if prctl(option, number(value), number(0), number(0), number(0)):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class _Child:
    def __init__(self, connection: socket.socket) -> None:
        self._channel = Channel(connection)
        self._hang_up = select.poll()
        self._hang_up.register(connection, select.POLLHUP)
        self._next_poll = 0.0
        self._files = self._size = 0

    def run(self, kinds: Mapping[str, type]) -> None:
        try:
            config = msgspec.json.decode(self._channel.receive().body, type=ChildConfig)
            _become(config.user)
            kind, (_, arguments) = kinds[config.kind], self._next_call()
            values = _decoded(arguments, kind.__init__)  # type: ignore[misc]
            file_ops = kind(PathGuard(config.own), self._advance, *values)
            while True:
                name, arguments = self._next_call()
                self._call(file_ops, getattr(kind, name), arguments)
        except Exception as error:
            fault: LongholdError = as_longhold_error(error)
            self._send(Tag.FAULT, msgspec.json.encode((fault.code, str(fault))))
            self._channel.flush()

    def _next_call(self) -> tuple[str, list[Raw]]:
        return msgspec.json.decode(self._channel.receive().body, type=tuple[str, list[Raw]])

    def _call(self, file_ops: object, method: Callable[..., Any], arguments: list[Raw]) -> None:
        signature, values = signature_of(method), _decoded(arguments, method)
        if signature.takes_chunks:
            chunks = self._chunks()
            try:
                method(file_ops, *values, chunks)
                for _ in chunks:
                    pass
            except _ChunksAborted:
                pass
        elif signature.gives_chunks:
            for chunk in method(file_ops, *values):
                self._send(Tag.CHUNK, chunk)
            self._send(Tag.END, b"")
        else:
            self._send(Tag.VALUE, msgspec.json.encode(method(file_ops, *values)))

    def _chunks(self) -> Iterator[bytes]:
        while (frame := self._channel.receive()).tag == Tag.CHUNK:
            yield frame.body
        if frame.tag != Tag.END:
            raise _ChunksAborted

    def _send(self, tag: Tag, body: bytes) -> None:
        self._channel.send(tag, body, self._files, self._size)
        self._files = self._size = 0

    def _advance(self, files: int, size: int) -> None:
        self._files += files
        self._size += size
        if time.monotonic() > self._next_poll:
            self._next_poll = time.monotonic() + _POLL_SECONDS
            if self._hang_up.poll(0):
                raise EOFError


def _decoded(arguments: list[Raw], method: Callable[..., Any]) -> list[Any]:
    kinds = signature_of(method).values
    return [msgspec.json.decode(value, type=kind) for value, kind in zip(arguments, kinds, strict=True)]

"""A process that has become a user for good, and does one task's work on that user's files."""

import ctypes
import os
import select
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from longhold.errors import LongholdError, for_people
from longhold.fs.guard import Identities, PathGuard
from longhold.privilege.channel import Channel, Tag, signature_of
from longhold.privilege.users import SystemUser

_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
_LOOK_SECONDS = 0.2


class ChildConfig(Struct):
    user: SystemUser
    own: Identities
    kind: str


class _Broken(Exception):
    """The worker could not give all of a file. It knows why, and deals with it."""


def serve(connection: socket.socket, kinds: Mapping[str, type]) -> None:
    """Make one object of `kinds`, and call its methods as the worker asks, until that hangs up."""
    _Child(connection).run(kinds)


def _become(user: SystemUser) -> None:
    os.setgroups(sorted(user.groups))
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)
    # The user's other processes must not be able to trace this one, and speak to the worker.
    prctl, number = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong
    for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_NO_NEW_PRIVS, 1)):
        if prctl(option, number(value), number(0), number(0), number(0)):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class _Child:
    def __init__(self, connection: socket.socket) -> None:
        self._channel = Channel(connection)
        self._hang_up = select.poll()
        self._hang_up.register(connection, select.POLLHUP)
        self._next_look = 0.0
        self._files = self._size = 0

    def run(self, kinds: Mapping[str, type]) -> None:
        try:
            commission = msgspec.json.decode(self._channel.receive().body, type=ChildConfig)
            _become(commission.user)
            kind, (_, given) = kinds[commission.kind], self._next_call()
            values = _decoded(given, kind.__init__)  # type: ignore[misc]
            file_ops = kind(PathGuard(commission.own), self._advance, *values)
            while True:
                name, given = self._next_call()
                self._call(file_ops, getattr(kind, name), given)
        except Exception as error:
            fault: LongholdError = for_people(error)
            self._send(Tag.FAULT, msgspec.json.encode((fault.code, str(fault))))
            self._channel.flush()

    def _next_call(self) -> tuple[str, list[Raw]]:
        return msgspec.json.decode(self._channel.receive().body, type=tuple[str, list[Raw]])

    def _call(self, file_ops: object, method: Callable[..., Any], given: list[Raw]) -> None:
        signature, values = signature_of(method), _decoded(given, method)
        if signature.takes_chunks:
            chunks = self._chunks()
            try:
                method(file_ops, *values, chunks)
                for _ in chunks:
                    pass
            except _Broken:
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
            raise _Broken

    def _send(self, tag: Tag, body: bytes) -> None:
        self._channel.send(tag, body, self._files, self._size)
        self._files = self._size = 0

    def _advance(self, files: int, size: int) -> None:
        self._files += files
        self._size += size
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            if self._hang_up.poll(0):
                raise EOFError


def _decoded(given: list[Raw], method: Callable[..., Any]) -> list[Any]:
    kinds = signature_of(method).values
    return [msgspec.json.decode(value, type=kind) for value, kind in zip(given, kinds, strict=True)]

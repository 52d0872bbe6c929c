"""A worker's stand-in for an object that lives in a child."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from longhold.errors import DiskFull, LongholdError, NotFound, TryAgain, UsageError
from longhold.privilege.channel import Channel, Frame, Tag, signature_of
from longhold.privilege.child import ChildConfig
from longhold.privilege.forkserver import NURSERY

_LOOK_SECONDS = 0.2
_FAULTS = {kind.code: kind for kind in (DiskFull, NotFound, UsageError)}


class ChildProxy:
    """Has the methods of `kind`. One that takes `chunks` returns at once; a later call reports its fault."""

    def __init__(self, kind: type, advance: Callable[[int, int], None]) -> None:
        self._kind = kind
        self._advance = advance
        self._connection = NURSERY.new_child()
        self._connection.settimeout(_LOOK_SECONDS)
        self._channel = Channel(self._connection, partial(advance, 0, 0))

    def commission(self, commission: ChildConfig, arguments: Iterable[object]) -> None:
        self._send(Tag.VALUE, msgspec.json.encode(commission))
        self._send(Tag.CALL, msgspec.json.encode(("__init__", list(arguments))))

    def close(self) -> None:
        self._connection.close()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: Any) -> Any:
        signature = signature_of(getattr(self._kind, name))
        self._send(Tag.CALL, msgspec.json.encode((name, arguments[: len(signature.values)])))
        if signature.takes_chunks:
            return self._send_chunks(arguments[-1])
        if signature.gives_chunks:
            return self._chunks()
        return msgspec.json.decode(self._receive().body, type=signature.result)

    def _send_chunks(self, chunks: Iterable[bytes | memoryview]) -> None:
        remaining = iter(chunks)
        while True:
            try:
                chunk = next(remaining, None)
            except LongholdError:
                self._send(Tag.BROKEN, b"")
                raise
            if chunk is None:
                return self._send(Tag.END, b"")
            self._send(Tag.CHUNK, chunk)

    def _chunks(self) -> Iterator[bytes]:
        while (frame := self._receive()).tag == Tag.CHUNK:
            yield frame.body

    def _send(self, tag: Tag, body: bytes | memoryview) -> None:
        try:
            self._channel.send(tag, body)
        except EOFError:
            self._receive()  # It has said why it ended, or has died.
            raise

    def _receive(self) -> Frame:
        with suppress(EOFError):
            self._channel.flush()
        try:
            frame = self._channel.receive()
        except EOFError:
            raise TryAgain("the process that works with the user's rights has died") from None
        self._advance(frame.files, frame.size)
        if frame.tag == Tag.FAULT:
            code, message = msgspec.json.decode(frame.body, type=tuple[str, str])
            raise _FAULTS.get(code, LongholdError)(message)
        return frame

"""A signed-on session with the server. The API allows one call at a time, in a fixed order."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import addressof, byref, c_int, c_int16, c_uint8, c_uint16, c_uint32, sizeof
from functools import cache
from typing import Any, NamedTuple

from longhold.config.stores import Tsm
from longhold.errors import DiskFull, LongholdError, StoreUnavailable
from longhold.stores.base import CHUNK_SIZE
from longhold.stores.tsm import layouts
from longhold.stores.tsm.layouts import Block, number, value_of
from longhold.util.names import show

_OK, _NO_MATCH, _FINISHED, _WILL_ABORT, _ALREADY_THERE, _MORE_DATA = 0, 2, 121, 157, 2062, 2200
_NO_ROOM = (11, 29)
_COMMIT = 1
_SEND_AND_WAIT_FOR_MOUNT, _GET_ARCHIVE, _QUERY_ARCHIVE, _DELETE_ARCHIVE = 3, 1, 0, 0
_FILE, _FOREVER = 1, 0xFFFF
_NOT_COMPRESSED, _WHOLE_OBJECTS = 2, 2
_DESCRIPTION = b"longhold, uncompressed"  # Release 0.1.0 wrote "longhold", and let the library compress.
_OLDEST_API = (7, 1, 1, 0)


class Object(NamedTuple):
    folder: str
    name: str
    id: int
    info: str
    expires: bool
    has_ranges: bool  # False if the library compressed or encrypted the object, which prevents ranged reads.


@cache
def _library(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.dsmSetUp.restype = c_int16
    if code := library.dsmSetUp(c_int(1), None):  # 1 selects multithreaded mode.
        raise OSError(f"dsmSetUp returned the error code {code}")
    return library


class Session:
    """Close a session after any error, because that is the only call that is valid in every state."""

    def __init__(self, settings: Tsm, title: str) -> None:
        self._settings = settings
        self._title = title
        self._handle = c_uint32()
        try:
            self._library = _library(settings.library)
        except (OSError, AttributeError) as error:
            raise StoreUnavailable(f"{title} cannot load IBM's client library: {show(str(error))}") from None
        version, release, level, sublevel = _OLDEST_API
        wanted = layouts.ApiVersion(version=version, release=release, level=level, subLevel=sublevel)
        ours = layouts.AppVersion()
        given = layouts.InitIn(
            apiVersion=addressof(wanted),
            node=_optional(settings.node),
            password=_optional(settings.password),
            applicationType=b"longhold",
            options=_optional(settings.options),
            dirDelimiter=b"/",
            appVersion=addressof(ours),
        )
        if code := self._function("dsmInitEx")(byref(self._handle), byref(given), byref(layouts.InitOut())):
            refusal = self._failure("sign on", code)
            self.close()
            raise refusal

    def close(self) -> None:
        self._function("dsmTerminate")(self._handle)

    def register_filespace(self) -> None:
        filespace = layouts.Filespace(name=self._settings.filespace.encode(), type=b"longhold")
        self._call("dsmRegisterFS", byref(filespace), allowed=(_OK, _ALREADY_THERE))

    def find(self, folder: str, name: str) -> list[Object]:
        """Return the matching objects, oldest first. `folder` and `name` may contain a *."""
        wanted, last = self._name(folder, name), layouts.Date(year=_FOREVER)
        query = layouts.Query(
            name=addressof(wanted), owner=b"", insertedUntil=last, expiresUntil=last, description=b"*"
        )
        self._call("dsmBeginQuery", c_int(_QUERY_ARCHIVE), byref(query))
        found, code = [], _MORE_DATA
        while code == _MORE_DATA:
            reply = layouts.Found()
            block = Block(bufferLen=sizeof(reply), buffer=addressof(reply))
            code = self._call("dsmGetNextQObj", byref(block), allowed=(_MORE_DATA, _FINISHED, _NO_MATCH))
            if code != _NO_MATCH and block.numBytes:
                names = (text.decode(errors="replace") for text in (reply.name.hl, reply.name.ll))
                info = reply.info[: reply.infoLength].decode(errors="replace")
                is_plain = reply.description == _DESCRIPTION or reply.compressType == _NOT_COMPRESSED
                facts = reply.expires.year != _FOREVER, is_plain and not reply.encryptionType
                found.append(Object(next(names), next(names), value_of(reply.id), info, *facts))
        self._call("dsmEndQuery")
        return sorted(found, key=lambda reply: reply.id)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit what the block sends. Raise unless the return code and the reason code are both 0."""
        self._call("dsmBeginTxn")
        reason, was_refused = c_uint16(), False
        try:
            yield
        except _WillAbort:
            was_refused = True  # Voting to commit then returns the real reason.
        code = self._function("dsmEndTxn")(self._handle, c_uint8(_COMMIT), byref(reason))
        if code or reason.value or was_refused:
            raise self._failure("commit", reason.value or code or _WILL_ABORT)

    def send(self, folder: str, name: str, info: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Send an object. Call this within a transaction."""
        named, kind, management_class = (
            self._name(folder, name),
            c_int(_SEND_AND_WAIT_FOR_MOUNT),
            self._settings.management_class,
        )
        self._call("dsmBindMC", byref(named), kind, byref(layouts.Binding()))
        attributes = layouts.Attributes(
            sizeEstimate=number(max_size),
            isCompressed=1,  # This keeps the library from compressing the data.
            infoLength=len(info),
            info=info.encode(),
            mcName=_optional(management_class),
        )
        description = layouts.Description(text=_DESCRIPTION)
        expected = (_OK, _WILL_ABORT)
        if self._call(
            "dsmSendObj", kind, byref(description), byref(named), byref(attributes), None, allowed=expected
        ):
            raise _WillAbort
        for chunk in chunks:
            start, sent = ctypes.cast(ctypes.c_char_p(chunk), ctypes.c_void_p).value or 0, 0
            while sent < len(chunk):
                block = Block(bufferLen=min(len(chunk) - sent, CHUNK_SIZE), buffer=start + sent)
                if self._call("dsmSendData", byref(block), allowed=expected):
                    self._call("dsmEndSendObj", allowed=expected)
                    raise _WillAbort
                if not block.numBytes:
                    raise StoreUnavailable(f"{self._title} stopped accepting data during a write")
                sent += block.numBytes
        if self._call("dsmEndSendObj", allowed=expected):
            raise _WillAbort

    def delete(self, object_id: int) -> None:
        """Delete an object. Call this within a transaction."""
        self._call("dsmDeleteObj", c_int(_DELETE_ARCHIVE), layouts.Deletion(id=number(object_id)))

    def retrieve(self, object_id: int, span: range | None) -> Iterator[bytes]:
        """Yield a range of an object, or all of it. This waits while the server mounts a tape."""
        wanted = number(object_id)
        listed = layouts.GetList(count=1, ids=addressof(wanted))
        if span:
            part = layouts.Part(offset=number(span.start), length=number(len(span)))
            listed.parts = addressof(part)
        else:
            listed.stVersion = _WHOLE_OBJECTS
        self._call("dsmBeginGetData", c_int(1), c_int(_GET_ARCHIVE), byref(listed))
        buffer = ctypes.create_string_buffer(CHUNK_SIZE)
        block, expected = Block(bufferLen=CHUNK_SIZE, buffer=addressof(buffer)), (_MORE_DATA, _FINISHED)
        code = self._call("dsmGetObj", byref(wanted), byref(block), allowed=expected)
        while True:
            if block.numBytes:  # The call that returns "finished" may return data too.
                yield ctypes.string_at(buffer, block.numBytes)
            if code == _FINISHED:
                break
            block.numBytes = 0
            code = self._call("dsmGetData", byref(block), allowed=expected)
        self._call("dsmEndGetObj")
        self._call("dsmEndGetData")

    def _name(self, folder: str, name: str) -> Any:
        return layouts.Name(self._settings.filespace.encode(), folder.encode(), name.encode(), _FILE)

    def _function(self, name: str) -> Any:
        function = getattr(self._library, name)
        function.restype = c_int16  # Network errors are negative.
        return function

    def _call(self, name: str, *arguments: Any, allowed: tuple[int, ...] = (_OK,)) -> int:
        code: int = self._function(name)(self._handle, *arguments)
        if code not in allowed:
            raise self._failure(f"run {name}", code)
        return code

    def _failure(self, action: str, code: int) -> LongholdError:
        message = ctypes.create_string_buffer(1025)
        self._function("dsmRCMsg")(self._handle, c_int16(code), message)
        # No code is sure to mean a failed medium. Even "data unavailable" does not say for how long.
        kind = DiskFull if code in _NO_ROOM and not action.startswith("run dsmGet") else StoreUnavailable
        return kind(f"{self._title} cannot {action}: {show(message.value.strip()) or code}")


class _WillAbort(Exception):
    pass


def _optional(text: str | None) -> bytes | None:
    return text.encode() if text else None

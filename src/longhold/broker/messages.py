"""The messages that go through the broker. Each is a JSON object with the key "longhold"."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from longhold.model import LogLine


class _LongholdMessage(Struct, tag_field="longhold"):
    pass


class TaskDue(_LongholdMessage, tag="task"):
    task: int
    job: int


class Logged(_LongholdMessage, tag="log"):
    line: LogLine


class _NldsMessage(Struct):
    details: dict[str, Any]


Message = TaskDue | Logged

encode = msgspec.json.encode
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)


def decode(body: bytes) -> Message | None:
    with suppress(*_UNREADABLE):
        message: Message = msgspec.json.decode(body, type=Message)
        return message
    return None


def is_from_nlds(body: bytes) -> bool:
    with suppress(*_UNREADABLE):
        msgspec.json.decode(body, type=_NldsMessage)
        return True
    return False

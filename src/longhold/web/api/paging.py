"""Lists, a page at a time. A cursor is the key of the last item, so no change makes a list skip or repeat."""

import base64
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from fastapi import Depends, Query
from pydantic import BaseModel, Field

from longhold.errors import UsageError

T = TypeVar("T")

MAX_LIMIT = 1000

# Keys of cursors, within what the catalog's columns take.
Serial = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Ordinal = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Send it as `after` for the next page. Null on the last.")


class Pager:
    def __init__(self, limit: int, after: str | None) -> None:
        self.limit = limit
        self._after = after

    def after(self, kind: Any, default: Any = None) -> Any:
        if not self._after:
            return default
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(self._after + "=="), type=kind)
        except (ValueError, RecursionError):
            raise UsageError("`after` is not the `next` of a page of this list") from None

    def page(
        self, items: Iterable[T], key: Callable[[T], object], shape: Callable[[T], object]
    ) -> dict[str, Any]:
        found = list(islice(items, self.limit + 1))
        last = cursor(key(found[-2])) if len(found) > self.limit else None
        return {"items": list(map(shape, found[: self.limit])), "next": last}


def cursor(key: object) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(key)).decode().rstrip("=")


async def _pager(
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 100,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Pager:
    return Pager(limit, after)


Paged = Annotated[Pager, Depends(_pager)]

"""Answer the second request of a double click like the first, without doing the work again."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from fastapi import Response
from fastapi.responses import RedirectResponse

_DOUBLE_CLICK_SECONDS = 2


@dataclass
class _Submission:
    digest: str
    has_ended: anyio.Event = field(default_factory=anyio.Event)
    expires: float = float("inf")
    next_page: str | None = None  # Only a form that has succeeded leads to another page.


class RepeatedForms:
    """The last form of each session. Only the event loop uses this, so it needs no lock."""

    def __init__(self) -> None:
        self._last: dict[str, _Submission] = {}

    async def answer(self, session: str, digest: str, handle: Callable[[], Awaitable[Response]]) -> Response:
        now = time.monotonic()
        self._last = {key: last for key, last in self._last.items() if last.expires > now}
        if (last := self._last.get(session)) and last.digest == digest:
            await last.has_ended.wait()
            if last.next_page:
                return RedirectResponse(last.next_page, 303)
        self._last[session] = submission = _Submission(digest)
        try:
            response = await handle()
            if response.status_code == 303:
                submission.next_page = response.headers["location"]
            return response
        finally:
            submission.expires = time.monotonic() + _DOUBLE_CLICK_SECONDS
            submission.has_ended.set()

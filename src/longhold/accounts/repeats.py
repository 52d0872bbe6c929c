"""Keep a form that is sent again, as by a reload, from issuing a second token or link."""

from datetime import timedelta

from longhold.catalog import Transaction, kv_cache
from longhold.errors import Conflict
from longhold.util.clock import now


class AlreadyIssued(Conflict):
    """The same request has made a token or a link before."""


def refuse_repeat(tx: Transaction, request_id: str | None, session_hours: float) -> None:
    """Remember the request for as long as the session that sent it can last."""
    if request_id:
        if kv_cache.starting_with(tx, key := f"longhold:issued-for:{request_id}"):
            raise AlreadyIssued("this request was sent before, so it was not carried out again")
        kv_cache.put(tx, key, b"", now() + timedelta(hours=session_hours))

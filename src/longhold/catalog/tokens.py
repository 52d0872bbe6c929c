"""Tokens. The catalog stores only the digest of each token's secret."""

from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, or_, select, update

from longhold.catalog.schema import tokens
from longhold.model import Token
from longhold.util.clock import now

_IS_VALID = or_(tokens.c.expires.is_(None), tokens.c.expires > bindparam("now"))
_VALID = select(*(tokens.c[name] for name in Token.__struct_fields__)).where(_IS_VALID)
# A token from the future shows that a clock is or was wrong, so nobody can tell whether it has expired.
_HAS_BEGUN = or_(tokens.c.expires.is_(None), tokens.c.created <= bindparam("latest"))
_BY_DIGEST = _VALID.where(tokens.c.digest == bindparam("digest"), _HAS_BEGUN)
_CLOCK_SKEW = timedelta(hours=1)  # How far the clocks of a cluster's machines may differ.
_LISTED = ("api", "refresh")
_EXPIRED_KEPT = 100


def add(tx: Connection, **values: Any) -> None:
    _remove_expired(tx, values["account"])
    tx.execute(insert(tokens), {"created": now(), **values})


def _remove_expired(tx: Connection, account: str) -> None:
    """Remove expired tokens, but keep the latest API and refresh tokens in case the clock is ahead."""
    expired = tokens.c.account == account, tokens.c.expires <= now()
    tx.execute(delete(tokens).where(*expired, tokens.c.kind.not_in(_LISTED)))
    for kind in _LISTED:
        latest_first = (
            select(tokens.c.expires).where(*expired, tokens.c.kind == kind).order_by(tokens.c.expires.desc())
        )
        if limit := tx.scalar(latest_first.offset(_EXPIRED_KEPT).limit(1)):
            tx.execute(delete(tokens).where(*expired, tokens.c.kind == kind, tokens.c.expires <= limit))


def by_digest(tx: Connection, digest: str) -> Token | None:
    row = tx.execute(_BY_DIGEST, {"digest": digest, "now": now(), "latest": now() + _CLOCK_SKEW}).first()
    return Token(*row) if row else None


def by_id(tx: Connection, token_id: int) -> Token | None:
    return next(iter(_select(tx, tokens.c.id == token_id, 1)), None)


def page(tx: Connection, account: str | None, after: int, limit: int) -> list[Token]:
    """Return a page of API and refresh tokens. Sessions and access tokens are not listed."""
    listed = (tokens.c.id > after) & tokens.c.kind.in_(_LISTED)
    return _select(tx, listed if account is None else listed & (tokens.c.account == account), limit)


def change(tx: Connection, token_id: int, **values: Any) -> None:
    tx.execute(update(tokens).where(tokens.c.id == token_id).values(values))


def remove(tx: Connection, token: Token) -> None:
    with_children = (tokens.c.id == token.id) | (tokens.c.parent == token.id)
    tx.execute(delete(tokens).where(tokens.c.account == token.account, with_children))


def remove_all(tx: Connection, account: str, but_kind: str = "") -> None:
    tx.execute(delete(tokens).where(tokens.c.account == account, tokens.c.kind != but_kind))


def _select(tx: Connection, condition: ColumnElement[bool], limit: int) -> list[Token]:
    query = _VALID.where(condition).order_by(tokens.c.id).limit(limit)
    return [Token(*row) for row in tx.execute(query, {"now": now()})]

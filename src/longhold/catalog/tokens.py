"""Tokens, known by the digests of their secrets."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, or_, select, update

from longhold.catalog.columns import now
from longhold.catalog.schema import tokens
from longhold.model import Token

_IS_VALID = or_(tokens.c.expires.is_(None), tokens.c.expires > bindparam("now"))
_VALID = select(*(tokens.c[name] for name in Token.__struct_fields__)).where(_IS_VALID)
_BY_DIGEST = _VALID.where(tokens.c.digest == bindparam("digest"))


def add(tx: Connection, **values: Any) -> None:
    """And remove those of the account that have expired."""
    tx.execute(delete(tokens).where(tokens.c.account == values["account"], tokens.c.expires <= now()))
    tx.execute(insert(tokens), {"created": now(), **values})


def by_digest(tx: Connection, digest: str) -> Token | None:
    row = tx.execute(_BY_DIGEST, {"digest": digest, "now": now()}).first()
    return Token(*row) if row else None


def by_id(tx: Connection, token_id: int) -> Token | None:
    return next(iter(_select(tx, tokens.c.id == token_id, 1)), None)


def page(tx: Connection, account: str | None, after: int, limit: int) -> list[Token]:
    """Without sessions, and access tokens, which go with their refresh token."""
    listed = (tokens.c.id > after) & tokens.c.kind.in_(("api", "refresh"))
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

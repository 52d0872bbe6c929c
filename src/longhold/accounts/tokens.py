"""Issue, check and revoke tokens. Secrets are random, so storing a plain SHA-256 digest of each is safe."""

import hashlib
import secrets
from collections.abc import Iterator
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

from longhold.accounts.passwords import TOKEN_PREFIX
from longhold.accounts.repeats import refuse_repeat
from longhold.accounts.users import require
from longhold.catalog import Catalog, Transaction, accounts, audit, tokens
from longhold.config.web import SignInSettings
from longhold.errors import Conflict, NotFound, Unauthorized, UsageError
from longhold.model import MAX_DAYS, Actor, Issued, Token
from longhold.util.clock import now
from longhold.util.names import check_text

_PAGE = 1000
_RECORD_USE_EVERY = timedelta(hours=1)


class Grant(NamedTuple):
    """A token response, with the field names of OAuth 2."""

    access_token: str
    refresh_token: str
    expires_in: int
    token_type: str = "Bearer"


class Tokens:
    def __init__(self, catalog: Catalog, settings: SignInSettings, actor: Actor) -> None:
        self._catalog = catalog
        self._settings = settings
        self._actor = actor

    def all(self, account: str | None = None, after: int = 0) -> Iterator[Token]:
        def page(tx: Transaction, last: int) -> list[Token]:
            return tokens.page(tx, account and require(tx, account).name, last, _PAGE)

        return self._catalog.paged(page, after, attrgetter("id"), _PAGE)

    def add(self, account: str, name: str, days: int | None = None, request_id: str | None = None) -> Issued:
        """Issue an API token. Its secret cannot be shown again.

        Raise `AlreadyIssued` if a token has already been issued for `request_id`.
        """
        check_text("token name", name)
        if days is not None and not 0 < days <= MAX_DAYS:
            raise UsageError(f"a token's lifetime must be 1 to {MAX_DAYS:,} days")
        with self._catalog.writing() as tx:
            refuse_repeat(tx, request_id, self._settings.session_hours)
            issued = _issue(tx, _require_enabled(tx, account), "api", name, timedelta(days) if days else None)
            audit.add(tx, self._actor, "token_added", account, f"{issued.token.id}: {name}")
        return issued

    def remove(self, token_id: int, account: str | None = None) -> Token:
        with self._catalog.writing() as tx:
            token = tokens.by_id(tx, token_id) if 0 < token_id < 2**63 else None
            if not token or account not in (None, token.account):
                raise NotFound(f"there is no token {token_id}")
            tokens.remove(tx, token)
            audit.add(tx, self._actor, "token_revoked", token.account, f"{token.id}: {token.name}")
        return token

    def grant(self, account: str, name: str, password_hash: str | None = None) -> Grant:
        with self._catalog.writing() as tx:
            refresh = _issue(
                tx, _require_enabled(tx, account, password_hash), "refresh", name, self._refresh_life
            )
            audit.add(tx, self._actor, "token_added", account, f"{refresh.token.id}: {name}")
            return self._issue_access_token(tx, refresh)

    def begin_session(self, account: str, password_hash: str | None = None) -> str:
        """Start a browser session, and return the secret for its cookie."""
        with self._catalog.writing() as tx:
            name = _require_enabled(tx, account, password_hash)
            return _issue(tx, name, "session", "browser", self._session_life).secret

    def end_session(self, secret: str) -> None:
        with self._catalog.writing() as tx:
            if (token := find_valid(tx, secret)) and token.kind == "session":
                tokens.remove(tx, token)
                audit.add(tx, self._actor, "signed_out", token.account)

    def refresh(self, secret: str) -> Grant:
        """Issue a new access token, and extend the life of the refresh token.

        The refresh token is not replaced, because several commands may share one token file.
        """
        with self._catalog.reading() as tx:
            _require_refresh_token(tx, secret)  # Reject an invalid token before taking the write lock.
        with self._catalog.writing() as tx:
            token = _require_refresh_token(tx, secret)
            # A clock that is behind must not shorten the token's life.
            expires = max(now() + self._refresh_life, token.expires or now())
            tokens.change(tx, token.id, used=now(), expires=expires)
            audit.add(
                tx, self._actor._replace(name=token.account), "signed_in", token.account, f"token {token.id}"
            )
            return self._issue_access_token(tx, Issued(token, secret))

    @property
    def _session_life(self) -> timedelta:
        return timedelta(hours=self._settings.session_hours)

    @property
    def _refresh_life(self) -> timedelta:
        return timedelta(self._settings.refresh_days)

    def _issue_access_token(self, tx: Transaction, refresh: Issued) -> Grant:
        token, seconds = refresh.token, self._settings.access_seconds
        access = _issue(tx, token.account, "access", token.name, timedelta(seconds=seconds), token.id)
        return Grant(access.secret, refresh.secret, seconds)


def find_valid(tx: Transaction, secret: str) -> Token | None:
    return tokens.by_digest(tx, _digest(secret))


def record_use(catalog: Catalog, token: Token, address: str) -> None:
    """Record the use of an API token, at most once an hour."""
    if token.kind == "api" and (not token.used or token.used + _RECORD_USE_EVERY < now()):
        with catalog.writing() as tx:
            tokens.change(tx, token.id, used=now())
            audit.add(tx, Actor(token.account, address), "signed_in", token.account, f"token {token.id}")


def _require_enabled(tx: Transaction, name: str, password_hash: str | None = None) -> str:
    """Return the name, or raise if the account was disabled or got a new password during the sign-in."""
    if require(tx, name).disabled:
        raise Conflict(
            f"the account '{name}' is disabled, so it cannot get a token", "Enable the account first."
        )
    if password_hash not in (None, accounts.proof_of(tx, name)):
        raise Unauthorized(
            "the password was changed during the sign-in", "Sign in again with the new password."
        )
    return name


def _require_refresh_token(tx: Transaction, secret: str) -> Token:
    token = find_valid(tx, secret)
    account = accounts.get(tx, token.account) if token and token.kind == "refresh" else None
    if not token or not account or account.disabled:
        raise Unauthorized("the refresh token is unknown, revoked or expired", "Sign in again.")
    return token


def _issue(
    tx: Transaction, account: str, kind: str, name: str, life: timedelta | None, parent: int | None = None
) -> Issued:
    secret, expires = TOKEN_PREFIX + secrets.token_urlsafe(32), now() + life if life else None
    tokens.add(
        tx, digest=_digest(secret), account=account, kind=kind, name=name, expires=expires, parent=parent
    )
    token = find_valid(tx, secret)
    assert token
    return Issued(token, secret)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

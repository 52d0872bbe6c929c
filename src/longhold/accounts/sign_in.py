"""Turn a password or a token into a `Principal`, by whichever way the account signs in."""

import hmac
import re
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from longhold.accounts import passwords, tokens
from longhold.accounts.authenticators import configured
from longhold.accounts.authenticators.base import Authenticator, Identity
from longhold.accounts.authenticators.oidc import Oidc
from longhold.accounts.principal import Principal
from longhold.accounts.throttle import Attempt
from longhold.catalog import Catalog, accounts, audit
from longhold.config.settings import Settings
from longhold.errors import NotFound, Unauthorized
from longhold.jobs.pauses import SYSTEM
from longhold.model import Account, Actor
from longhold.util.names import is_text

_TOKEN = re.compile(r"[!-~]{1,16384}")
_MAX_REMEMBERED = 10_000
_LOCKS = 256
_WRONG_PASSWORD = "the name or the password is wrong"
_WRONG_TOKEN = "the token is unknown, revoked or too old"


class SignInService:
    """The account is read for each request, so a change to it holds at once. Only proofs are remembered."""

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.authenticators = {one.kind: one for one in configured(settings)}
        self._catalog = catalog
        self._seconds = settings.sign_in.cache_seconds
        self._key = secrets.token_bytes(32)
        self._remembered: dict[bytes, tuple[Identity, float]] = {}
        # Tries for one name take turns, so guesses cannot race past the count, and a crowd needs one check.
        self._turns = [threading.Lock() for _ in range(_LOCKS)]

    @property
    def oidc(self) -> Oidc:
        if isinstance(found := self.authenticators.get("oidc"), Oidc):
            return found
        raise NotFound("no OpenID provider is set")

    def by_password(self, name: str, password: str, address: str) -> Principal:
        """One of our tokens may stand in for the password, for clients that know only Basic."""
        if password.startswith(passwords.TOKEN_PREFIX):
            if (found := self._by_own_token(password, address)) and found.name == name:
                return found
            raise Unauthorized(_WRONG_PASSWORD)
        with self._catalog.reading() as tx:
            account = accounts.get(tx, name) if is_text(name) else None
            proof = accounts.proof_of(tx, name) if account else None
        local = self.authenticators["local"]
        way = self.authenticators.get(account.sign_in, local) if account else local
        proof = proof if account and account.sign_in == "local" else None
        is_possible = len(password) <= passwords.MAX_LENGTH

        def prove() -> Identity | None:
            return way.by_password(name, password, proof) if is_possible else None

        return self._enter(way, name, (name, password, proof), address, prove)._replace(password_hash=proof)

    def by_token(self, token: str, address: str) -> Principal:
        if token.startswith(passwords.TOKEN_PREFIX):
            if found := self._by_own_token(token, address):
                return found
        elif _TOKEN.fullmatch(token):
            for way in self.authenticators.values():
                if way.takes(token):
                    return self._enter(way, None, (token,), address, partial(way.by_token, token))
        raise Unauthorized(_WRONG_TOKEN)

    def by_code(self, code: str, state: str, secret: str, callback: str, address: str) -> Principal:
        """The end of an OpenID sign-in."""
        prove = partial(self.oidc.by_code, code, state, secret, callback)
        return self._enter(self.oidc, None, (secrets.token_hex(),), address, prove)

    def by_session(self, secret: str, address: str) -> Principal:
        if found := self._by_own_token(secret, address, ("session",)):
            return found
        raise Unauthorized("the session has ended", "Sign in again.")

    def _by_own_token(
        self, secret: str, address: str, kinds: tuple[str, ...] = ("api", "access")
    ) -> Principal | None:
        with self._catalog.reading() as tx:
            token = tokens.valid(tx, secret)
            account = accounts.get(tx, token.account) if token and token.kind in kinds else None
        if not token or not account or account.disabled:
            return None
        tokens.note_use(self._catalog, token, address)
        return Principal(account, address, token.kind)

    def _enter(
        self,
        way: Authenticator,
        name: str | None,
        given: tuple[str | None, ...],
        address: str,
        prove: Callable[[], Identity | None],
    ) -> Principal:
        attempt = Attempt(name, address)
        key = hmac.digest(self._key, ascii((way.kind, *given)).encode(), "sha256")
        with self._turns[hash(name or key) % _LOCKS]:
            known, until = self._remembered.get(key, (None, 0.0))
            known = known if time.monotonic() < until else None
            has_failed = False
            if name or not known:  # A remembered password must not be a way to go on guessing.
                with self._catalog.reading() as tx:
                    has_failed = attempt.admit(tx)
            identity = known or prove()
            account = identity and self._account_of(way, identity)
            if not identity or not account:
                raise self._refusal(way, attempt, identity.name if identity else name, address, bool(name))
            if not known or has_failed:
                self._note(way, attempt, identity, address)
            if not known:
                self._remember(key, identity)
        return Principal(account, address)

    def _account_of(self, way: Authenticator, identity: Identity) -> Account | None:
        if not is_text(name := identity.name) or name == SYSTEM.name:
            return None
        with self._catalog.reading() as tx:
            account, subject = accounts.get(tx, name), accounts.proof_of(tx, name)
        if identity.groups is not None:
            account = account or Account(name, ["api_restricted"], [], [], way.kind, name)
            account = replace(account, groups=sorted({*account.groups, *filter(is_text, identity.groups)}))
        is_another = identity.subject and subject not in (None, identity.subject)
        return (
            account
            if account and account.sign_in == way.kind and not (account.disabled or is_another)
            else None
        )

    def _note(self, way: Authenticator, attempt: Attempt, identity: Identity, address: str) -> None:
        with self._catalog.writing() as tx:
            attempt.succeed(tx)
            if identity.subject:
                accounts.set_proof(tx, identity.name, identity.subject)
            audit.add(tx, Actor(identity.name, address), "signed_in", identity.name, way.kind)

    def _remember(self, key: bytes, identity: Identity) -> None:
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered = {}
        seconds = self._seconds if identity.seconds is None else min(self._seconds, identity.seconds)
        self._remembered[key] = identity, time.monotonic() + seconds

    def _refusal(
        self, way: Authenticator, attempt: Attempt, name: str | None, address: str, by_password: bool
    ) -> Unauthorized:
        with self._catalog.writing() as tx:
            attempt.fail(tx)
            # What was typed as an unknown name may be a password.
            is_safe = name and is_text(name) and (not by_password or accounts.get(tx, name))
            who = name if name and is_safe else "(unknown)"
            audit.add(tx, Actor(who, address), "sign_in_failed", who, way.kind)
        if name and not by_password:
            return Unauthorized(f"'{who}' has no account here that signs in through {way.kind}")
        return Unauthorized(_WRONG_PASSWORD if by_password else _WRONG_TOKEN)

"""Turn a password or a token into a `Principal`, and slow down repeated failures.

The failure counts are in the catalog, so they apply to every web process.
"""

import hashlib
import hmac
import ipaddress
import math
import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from longhold.accounts import passwords, tokens
from longhold.accounts.authenticators import Authenticator, Identity, configured
from longhold.accounts.authenticators.oidc import Oidc
from longhold.accounts.principal import Principal
from longhold.catalog import Catalog, Transaction, accounts, audit, kv_cache
from longhold.config.settings import Settings
from longhold.errors import NotFound, Throttled, Unauthorized
from longhold.model import SYSTEM, Account, Actor
from longhold.util.clock import now
from longhold.util.names import is_text

_TOKEN = re.compile(r"[!-~]{1,16384}")
_MAX_CACHED = 10_000
_LOCKS = 256
_WRONG_PASSWORD = "the name or the password is wrong"
_WRONG_TOKEN = "the token is unknown, revoked or expired"

_FORGET_FAILURES_AFTER = timedelta(hours=1)


class _Limit(NamedTuple):
    # The number of failures before the first wait. The wait starts at one second, and then doubles.
    free_failures: int
    max_wait_seconds: int


_BY_BOTH = _Limit(5, 900)
# These two limits are looser, because they also affect innocent users: colleagues who share an address, and
# the account's owner.
_BY_ADDRESS = _Limit(100, 60)
_BY_NAME = _Limit(100, 60)


class _Attempt:
    """One sign-in attempt, which is counted by name, by address, and by the two together."""

    def __init__(self, name: str | None, address: str) -> None:
        network = _network(address)
        self._limits = {_failure_key("", network): _BY_ADDRESS}
        self._name_and_address = _failure_key(name or "", network)
        if name:
            self._limits |= {self._name_and_address: _BY_BOTH, _failure_key(name, ""): _BY_NAME}

    def admit(self, tx: Transaction) -> bool:
        """Raise `Throttled` if the attempt must wait.

        Return whether this name has failed from this address since its last success.
        """
        counts = {key: _failures(tx, key) for key in self._limits}
        waits = {key: (until - now()).total_seconds() for key, (_, until) in counts.items()}
        # A wait that is far longer than its rule allows comes from a clock that has been set back.
        wait = max(
            (seconds for key, seconds in waits.items() if seconds <= 2 * self._limits[key].max_wait_seconds),
            default=0,
        )
        if wait > 0:
            raise Throttled(math.ceil(wait))
        return counts[self._name_and_address][0] > 0

    def fail(self, tx: Transaction) -> None:
        for key, limit in self._limits.items():
            failures = _failures(tx, key)[0] + 1
            wait = (
                min(2 ** min(failures - limit.free_failures, 20), limit.max_wait_seconds)
                if failures >= limit.free_failures
                else 0
            )
            kv_cache.put(
                tx,
                key,
                msgspec.json.encode((failures, now() + timedelta(seconds=wait))),
                now() + _FORGET_FAILURES_AFTER,
            )

    def succeed(self, tx: Transaction) -> None:
        if self._limits[self._name_and_address] is _BY_BOTH:
            kv_cache.remove(tx, self._name_and_address)


class SignInService:
    """Checks credentials, and caches the successful checks.

    The account is read again for each request, so a change to it takes effect at once.
    """

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self.authenticators = {method.kind: method for method in configured(settings)}
        self._catalog = catalog
        self._cache_seconds = settings.sign_in.cache_seconds
        self._key = secrets.token_bytes(32)
        self._cache: dict[bytes, tuple[Identity, float]] = {}
        # Attempts for one name run one at a time. Parallel guesses then cannot outrun the failure count, and
        # parallel requests with the right password need only one check.
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    @property
    def oidc(self) -> Oidc:
        if isinstance(found := self.authenticators.get("oidc"), Oidc):
            return found
        raise NotFound("sign-in with OpenID Connect is not configured on this server")

    def by_password(self, name: str, password: str, address: str) -> Principal:
        """Sign in with a password. A longhold token also works, for clients that know only HTTP Basic."""
        if password.startswith(passwords.TOKEN_PREFIX):
            if (found := self._by_own_token(password, address)) and found.name == name:
                return found
            raise Unauthorized(_WRONG_PASSWORD)
        with self._catalog.reading() as tx:
            account = accounts.get(tx, name) if is_text(name) else None
            proof = accounts.proof_of(tx, name) if account else None
        local = self.authenticators["local"]
        authenticator = self.authenticators.get(account.sign_in, local) if account else local
        proof = proof if account and account.sign_in == "local" else None
        is_short_enough = len(password) <= passwords.MAX_LENGTH

        def verify() -> Identity | None:
            return authenticator.by_password(name, password, proof) if is_short_enough else None

        return self._authenticate(authenticator, name, (name, password, proof), address, verify)._replace(
            password_hash=proof
        )

    def by_token(self, token: str, address: str) -> Principal:
        if token.startswith(passwords.TOKEN_PREFIX):
            if found := self._by_own_token(token, address):
                return found
        elif _TOKEN.fullmatch(token):
            for authenticator in self.authenticators.values():
                if authenticator.recognizes(token):
                    return self._authenticate(
                        authenticator, None, (token,), address, partial(authenticator.by_token, token)
                    )
        raise Unauthorized(_WRONG_TOKEN)

    def by_code(self, code: str, state: str, secret: str, callback: str, address: str) -> Principal:
        """Complete an OpenID Connect sign-in."""
        verify = partial(self.oidc.by_code, code, state, secret, callback)
        return self._authenticate(self.oidc, None, (secrets.token_hex(),), address, verify)

    def by_session(self, secret: str, address: str) -> Principal:
        if found := self._by_own_token(secret, address, ("session",)):
            return found
        raise Unauthorized("your session has ended", "Sign in again.")

    def _by_own_token(
        self, secret: str, address: str, kinds: tuple[str, ...] = ("api", "access")
    ) -> Principal | None:
        with self._catalog.reading() as tx:
            token = tokens.find_valid(tx, secret)
            account = accounts.get(tx, token.account) if token and token.kind in kinds else None
        if not token or not account or account.disabled:
            return None
        tokens.record_use(self._catalog, token, address)
        return Principal(account, address, token.kind)

    def _authenticate(
        self,
        authenticator: Authenticator,
        name: str | None,
        credentials: tuple[str | None, ...],
        address: str,
        verify: Callable[[], Identity | None],
    ) -> Principal:
        """Check the credentials with `verify`, unless they are cached.

        `name` is None for a token or a code.
        """
        attempt = _Attempt(name, address)
        key = hmac.digest(self._key, ascii((authenticator.kind, *credentials)).encode(), "sha256")
        with self._locks[hash(name or key) % _LOCKS]:
            cached, until = self._cache.get(key, (None, 0.0))
            cached = cached if time.monotonic() < until else None
            has_failed = False
            if name or not cached:  # A cached password is throttled too, or guessing could continue.
                with self._catalog.reading() as tx:
                    has_failed = attempt.admit(tx)
            identity = cached or verify()
            account = identity and self._account_of(authenticator, identity)
            if not identity or not account:
                raise self._record_failure(
                    authenticator, attempt, identity.name if identity else name, address, bool(name)
                )
            if not cached or has_failed:
                self._record_success(authenticator, attempt, identity, address)
            if not cached:
                self._add_to_cache(key, identity)
        return Principal(account, address)

    def _account_of(self, authenticator: Authenticator, identity: Identity) -> Account | None:
        if not is_text(name := identity.name) or name == SYSTEM.name:
            return None
        with self._catalog.reading() as tx:
            account, subject = accounts.get(tx, name), accounts.proof_of(tx, name)
        if identity.groups is not None:
            account = account or Account(name, ["api_restricted"], [], [], authenticator.kind, name)
            account = replace(account, groups=sorted({*account.groups, *filter(is_text, identity.groups)}))
        is_other_person = identity.subject and subject not in (None, identity.subject)
        return (
            account
            if account and account.sign_in == authenticator.kind and not (account.disabled or is_other_person)
            else None
        )

    def _record_success(
        self, authenticator: Authenticator, attempt: _Attempt, identity: Identity, address: str
    ) -> None:
        with self._catalog.writing() as tx:
            attempt.succeed(tx)
            if identity.subject:
                accounts.set_proof(tx, identity.name, identity.subject)
            audit.add(tx, Actor(identity.name, address), "signed_in", identity.name, authenticator.kind)

    def _add_to_cache(self, key: bytes, identity: Identity) -> None:
        if len(self._cache) >= _MAX_CACHED:
            self._cache = {}
        seconds = (
            self._cache_seconds if identity.seconds is None else min(self._cache_seconds, identity.seconds)
        )
        self._cache[key] = identity, time.monotonic() + seconds

    def _record_failure(
        self,
        authenticator: Authenticator,
        attempt: _Attempt,
        name: str | None,
        address: str,
        by_password: bool,
    ) -> Unauthorized:
        with self._catalog.writing() as tx:
            attempt.fail(tx)
            # An unknown name is not logged, because it may be a password typed into the wrong field.
            is_safe = name and is_text(name) and (not by_password or accounts.get(tx, name))
            who = name if name and is_safe else "(unknown)"
            audit.add(tx, Actor(who, address), "sign_in_failed", who, authenticator.kind)
        if name and not by_password:
            return Unauthorized(
                f"this archive has no account '{who}' that can sign in through {authenticator.kind}",
                "Ask an admin to create or enable the account.",
            )
        return Unauthorized(_WRONG_PASSWORD if by_password else _WRONG_TOKEN)


def _failures(tx: Transaction, key: str) -> tuple[int, datetime]:
    """Return the number of failures so far, and the time at which the next attempt is allowed."""
    found = kv_cache.starting_with(tx, key).get(key)
    return msgspec.json.decode(found[0], type=tuple[int, datetime]) if found else (0, now())


def _failure_key(name: str, network: str) -> str:
    return "longhold:failed-sign-ins:" + hashlib.sha256(ascii((name, network)).encode()).hexdigest()


def _network(address: str) -> str:
    """Return the address, or its /64 network for IPv6, since one machine may own a whole /64."""
    with suppress(ValueError):
        found = ipaddress.IPv6Address(address)
        return str(found.ipv4_mapped or ipaddress.IPv6Network((int(found), 64), strict=False))
    return address

"""Local accounts, their tokens, and the throttling of password guesses."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from longhold.accounts.sign_in import SignInService
from longhold.catalog import accounts
from longhold.errors import Throttled, Unauthorized
from longhold.service.accounts import tokens_of
from longhold.util import clock as archive_clock
from longhold.util.clock import now
from tests.support.backends import on_every_backend
from tests.support.waiting import wait_for
from tests.support.web import PASSWORD, Client


@pytest.fixture
def clock(monkeypatch):
    """Return a function that moves the clock by a time span, such as `days=1`."""
    ahead = []
    for module in ("accounts.sign_in", "accounts.tokens", "catalog.tokens", "catalog.kv_cache"):
        monkeypatch.setattr(f"longhold.{module}.now", lambda: archive_clock.now() + sum(ahead, timedelta()))
    return lambda **span: ahead.append(timedelta(**span))


@pytest.fixture
def quick_hashes(monkeypatch):
    from argon2 import PasswordHasher

    monkeypatch.setattr("argon2.PasswordHasher", lambda: PasswordHasher(1, 8, 1))


@pytest.fixture
def sign_in_service(archive):
    return SignInService(archive._catalog, archive.settings)


def test_a_password_is_kept_only_as_an_argon2id_hash(longhold, archive, sign_in_service, home):
    longhold("user", "add", "ada", "-p", "admin", "--password-stdin", stdin=f"\ufeff{PASSWORD}\r\n")
    with archive._catalog.reading() as tx:
        assert accounts.proof_of(tx, "ada").startswith("$argon2id$")
    assert sign_in_service.by_password("ada", unicodedata.normalize("NFD", PASSWORD), "::1").is_admin
    secret = longhold("token", "add", "ada").out.strip()
    assert (
        sign_in_service.by_token(secret, "::1").name
        == sign_in_service.by_password("ada", secret, "::1").name
        == "ada"
    )
    for name, password in (
        ("ada", PASSWORD + " "),
        ("Ada", PASSWORD),
        (PASSWORD, "ada"),
        ("bo", secret),
        ("\0", ""),
    ):
        with pytest.raises(Unauthorized, match="the name or the password is wrong"):
            sign_in_service.by_password(name, password, "::1")
    kept = b"".join(file.read_bytes() for file in home.glob("catalog.db*"))
    assert not any(text.encode() in kept for text in (PASSWORD, secret))


@on_every_backend
def test_accounts_and_tokens_are_managed_from_the_shell(longhold, quick_hashes):
    for name in ("ada", "Zoe", "🎧"):
        longhold("user", "add", name, "-p", "api", "-p", "monitor", "--no-password")
    longhold("user", "set", "ada", "-g", "climate", "--manages", "ocean", "--system-user", "lovelace")
    longhold("user", "set", "ada", "--disable")
    listed = longhold("user", "ls", "--json").json["users"]
    assert [(user["name"], user["groups"], user["manages"], user["disabled"]) for user in listed] == [
        ("Zoe", ["Zoe"], [], False),
        ("ada", ["climate", "ocean"], ["ocean"], True),
        ("🎧", ["🎧"], [], False),
    ]
    assert "climate, ocean (manager)" in longhold("user", "ls").out
    number = longhold("token", "add", "Zoe", "--name", "backup", "--days", 3, "--json").json["id"]
    longhold("token", "add", "🎧")
    assert "backup" in longhold("token", "ls", "Zoe").out
    longhold("token", "rm", number)
    longhold("user", "rm", "🎧")
    assert longhold("token", "ls", "--json").json == {"tokens": []}
    events = [line["event"] for line in longhold("audit", "--json").json["lines"]]
    assert events[:5] == ["user_removed", "token_revoked", "token_added", "token_added", "user_changed"]
    assert "system_user: lovelace" in longhold("audit", "--event", "user_changed").out


@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        (["a:b", "--no-password"], None, "colon"),
        (["system", "--no-password"], None, "audit log"),
        (["ada"], None, "--password-stdin"),
        (["ada", "--password-stdin"], "short\n", "8 to 1,024"),
        (["ada", "--password-stdin"], b"caf\xe9 au lait\n", "not UTF-8"),
        (["ada", "--password-stdin", "--sign-in", "ldap"], PASSWORD, "cannot have a password in longhold"),
    ],
)
def test_a_wrong_account_is_refused(longhold, arguments, typed, message):
    assert message in longhold("user", "add", "-p", "api", *arguments, stdin=typed, code=2).err


def test_parallel_guesses_are_throttled_but_the_owner_at_another_address_is_not(
    archive, sign_in_service, clock, quick_hashes, monkeypatch
):
    frozen = now()
    monkeypatch.setattr(archive_clock, "now", lambda: frozen)
    archive.users.add("ada", ["api"], password=PASSWORD)

    def attempt(password, address="2001:db8::1"):
        try:
            return sign_in_service.by_password("ada", password, address).name
        except Unauthorized:
            return "wrong"
        except Throttled as error:
            return error.seconds

    assert attempt(PASSWORD) == "ada"
    with ThreadPoolExecutor(12) as pool:
        assert sorted(pool.map(attempt, map(str, range(12))), key=str) == [1] * 7 + ["wrong"] * 5
    assert (attempt(PASSWORD), attempt(PASSWORD, "2001:db8::2"), attempt(PASSWORD, "192.0.2.1")) == (
        1,
        1,
        "ada",
    )
    for wait in (2, 4, 8):
        clock(seconds=wait // 2)
        assert (attempt("guess"), attempt("guess")) == ("wrong", wait)
    clock(seconds=8)
    assert attempt(PASSWORD) == "ada"
    assert [attempt("typo") for _ in range(3)] == ["wrong"] * 3
    assert len(list(archive.audit(actor="ada", event="sign_in_failed"))) == 11


def test_one_address_cannot_try_name_after_name(sign_in_service, quick_hashes, clock, monkeypatch):
    frozen = now()
    monkeypatch.setattr(archive_clock, "now", lambda: frozen)
    for number in range(101):
        with pytest.raises(Unauthorized if number < 100 else Throttled):
            sign_in_service.by_password(f"user-{number}", "summer2026", "192.0.2.1")


def test_tokens_expire_and_end_with_their_account_or_password(archive, sign_in_service, clock, quick_hashes):
    def works(secret):
        try:
            return sign_in_service.by_token(secret, "::1").name == "ada"
        except Unauthorized:
            return False

    archive.users.add("ada", ["api"], password=PASSWORD)
    lasting, brief = (archive.tokens.add("ada", "t", days).secret for days in (None, 1))
    grant = tokens_of(archive._context()).grant("ada", "test")
    assert list(map(works, (lasting, brief, grant.access_token, grant.refresh_token))) == [
        True,
        True,
        True,
        False,
    ]
    for _ in range(2):
        clock(days=179)
        assert list(map(works, (lasting, brief, grant.access_token))) == [True, False, False]
        grant = tokens_of(archive._context()).refresh(grant.refresh_token)
        assert works(grant.access_token)
    assert sign_in_service.by_password("ada", PASSWORD, "::1")
    archive.users.change("ada", password="another one")
    assert (works(lasting), works(grant.access_token)) == (True, False)
    for refused in (
        lambda: tokens_of(archive._context()).refresh(grant.refresh_token),
        lambda: sign_in_service.by_password("ada", PASSWORD, "::1"),
    ):
        with pytest.raises(Unauthorized):
            refused()
    archive.users.change("ada", disabled=True)
    assert not works(lasting)
    archive.users.remove("ada")
    archive.users.add("ada", ["admin"])
    assert not works(lasting)


def test_accounts_tokens_and_grants_over_http(site, quick_hashes):
    admin = site.start(["web"]).account("root", "admin")
    admin.post("/users", 201, name="ada", permissions=["api"], password=PASSWORD)
    admin("PATCH", "/users/ada", json={"manages": ["maps"]})
    assert [user["groups"] for user in admin.all("/users", limit=1)] == [["ada", "maps"], ["climate"]]
    assert PASSWORD not in admin("POST", "/users", 422, json={"name": "bo", "password": PASSWORD}).text
    ada = Client(site.url, auth=("ada", PASSWORD.encode()))
    made = ada.post("/tokens", 201, name="script")
    script = Client(site.url, "ada", made["secret"])
    assert [token["name"] for token in script.all("/tokens")] == ["script"]
    script.post("/tokens", 403, name="heir")
    script("PUT", "/me/password", 403, json={"password": "taken over"})
    script("DELETE", "/tokens/1", 404)

    def grant(status, **form):
        return site.anybody("POST", f"{site.url}/auth/token", status, data=form).json()

    assert (
        grant(400, grant_type="password", username="ada", password=made["secret"])["error"] == "invalid_grant"
    )
    first = grant(200, grant_type="password", username="ada", password=PASSWORD)
    second = grant(200, grant_type="refresh_token", refresh_token=first["refresh_token"])
    assert Client(site.url, "ada", second["access_token"]).get("/me")["manages"] == ["maps"]
    Client(site.url, "ada", second["access_token"]).post("/tokens", 403, name="heir")
    assert grant(400, grant_type="client_credentials")["error"] == "unsupported_grant_type"
    ada("DELETE", f"/tokens/{made['id']}", 204)
    assert "Bearer" in script("GET", "/me", 401).headers["WWW-Authenticate"]
    ada("PUT", "/me/password", 204, json={"password": "another one"})
    refusal = wait_for(lambda: (answer := ada("GET", "/me", "any")).status_code == 429 and [answer])[0]
    assert int(refusal.headers["Retry-After"]) >= 1
    admin("DELETE", "/users/ada", 204)
    admin.get("/users/ada", 404)


def test_a_wrong_clock_neither_destroys_nor_revives_a_token(archive, sign_in_service, clock):
    def works(secret):
        with suppress(Unauthorized):
            return bool(sign_in_service.by_token(secret, "::1"))
        return False

    archive.users.add("ada", ["api"])
    lasting, yearly, daily = (archive.tokens.add("ada", "t", days).secret for days in (None, 365, 1))
    grant = tokens_of(archive._context()).grant("ada", "t")
    clock(days=3650)
    from_the_future = tokens_of(archive._context()).begin_session("ada")
    clock(days=-3640)
    assert list(map(works, (lasting, yearly, daily))) == [True, True, False]
    with pytest.raises(Unauthorized):
        sign_in_service.by_session(from_the_future, "::1")
    clock(days=160)
    tokens_of(archive._context()).refresh(grant.refresh_token)
    clock(days=-169)
    tokens_of(archive._context()).refresh(grant.refresh_token)
    clock(days=-3650)
    assert list(map(works, (lasting, daily))) == [True, False]
    clock(days=3650 + 200)
    assert works(tokens_of(archive._context()).refresh(grant.refresh_token).access_token)


def test_expired_tokens_do_not_pile_up(archive, clock, monkeypatch):
    monkeypatch.setattr("longhold.catalog.tokens._EXPIRED_KEPT", 2)
    archive.users.add("ada", ["api"])
    for _ in range(6):
        tokens_of(archive._context()).grant("ada", "t")
        clock(days=200)
    clock(days=-1200)
    assert len(list(archive.tokens.all())) == 3


def test_a_clock_that_is_set_back_locks_nobody_out(archive, sign_in_service, clock, quick_hashes):
    archive.users.add("ada", ["api"], password=PASSWORD)
    with pytest.raises(Unauthorized):
        sign_in_service.by_password("ada", "a slip", "::1")
    clock(days=-3650)
    assert sign_in_service.by_password("ada", PASSWORD, "::1").name == "ada"

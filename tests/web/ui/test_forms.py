"""Forms that are out of date or are sent twice, and the changes that end sessions and tokens."""

import pytest
from msgspec.structs import replace

from longhold.catalog import accounts
from longhold.errors import Conflict
from longhold.service.accounts import tokens_of
from longhold.web import auth
from tests.accounts.test_accounts import quick_hashes  # noqa: F401
from tests.support.commands import Commands
from tests.support.web import PASSWORD, Client, PlainBrowser, words_of

pytestmark = pytest.mark.usefixtures("quick_hashes")
NEW = "a new password"


def form_in(page, action):
    return next(form for form in page.forms if action in form.action)


def submit(reader, form, status=200, **changes):
    values = {}
    for name, value in form.form_values():
        values.setdefault(name, []).append(value)
    return reader.post(form.action, status, **values | changes)


@pytest.mark.parametrize(
    "change", [{"disabled": True}, {"permissions": ["monitor"]}, {"groups": ["ocean"]}, {"system_user": "x"}]
)
def test_a_stale_user_form_undoes_nothing(site, change):
    ada = site.start(["web"]).reader("ada")
    site.account("bo", "admin")
    stale = form_in(ada.get("/users/edit", name="bo"), "/users/edit")
    refused = form_in(submit(ada, stale, 400, email="no address"), "/users/edit")
    changed = site.archive.users.change("bo", **change)
    ada.post(stale.action, 409, sign_in="local", permissions="admin")
    for form in (stale, refused):
        page = submit(ada, form, 409, email="bo@example.org")
        assert "Make your change again" in words_of(page)
    assert site.archive.users.get("bo") == changed
    submit(ada, form_in(page, "/users/edit"), email="bo@example.org")
    saved = site.archive.users.get("bo")
    assert (saved.email, {key: getattr(saved, key) for key in change}) == ("bo@example.org", change)


def test_a_stale_mail_form_undoes_nothing(site):
    bo = site.start(["web"]).reader("bo", "api", email="old@example.org")
    stale = form_in(bo.get("/account"), "/account/mail")
    site.archive.users.change("bo", email="new@example.org")
    submit(bo, form_in(submit(bo, stale, 400, notify="on"), "/account/mail"), notify="on")
    account = site.archive.users.get("bo")
    assert (account.email, account.notify) == ("new@example.org", True)


def test_a_stale_page_does_not_release_a_newer_legal_hold(site, tree):
    ada, api = site.start(["web"]).reader("ada"), site.account("bo", "admin")
    site.archive.put(tree)
    api("PUT", "/holdings/1/legal-hold", json={"reason": "case 7"})
    stale = form_in(ada.get("/holdings/1", tab="settings"), "legal-hold")
    api("PUT", "/holdings/1/legal-hold", json={"reason": "case 7, case 8"})
    assert "its reason has changed" in words_of(submit(ada, stale, 400))
    assert site.archive.holding("tree").legal_hold == "case 7, case 8"
    submit(ada, form_in(ada.get("/holdings/1", tab="settings"), "legal-hold"))
    assert site.archive.holding("tree").legal_hold is None


@pytest.mark.parametrize("way", ["disabled", "disabled by 0.1.0", "removed"])
def test_sessions_and_tokens_do_not_come_back_with_their_account(site, way):
    bo, archive = site.start(["web"]).reader("bo", "api"), site.archive
    token, grant = (
        archive.tokens.add("bo", "script").secret,
        tokens_of(archive._context()).grant("bo", "login"),
    )
    if way == "removed":
        archive.users.remove("bo")
        archive.users.add("bo", ["api"], password=PASSWORD)
    elif way == "disabled":
        archive.users.change("bo", disabled=True)
        with pytest.raises(Conflict, match="Enable the account first"):
            archive.tokens.add("bo", "script")
    else:
        account = archive.users.get("bo")
        with archive._catalog.writing() as tx:
            accounts.save(tx, replace(account, disabled=True))
    archive.users.change("bo", disabled=False)
    assert bo.text("/jobs").startswith("Sign in")
    for secret in (token, grant.access_token):
        Client(site.url, token=secret).get("/me", 401)
    refresh = {"grant_type": "refresh_token", "refresh_token": grant.refresh_token}
    site.anybody("POST", f"{site.url}/auth/token", 400, data=refresh)
    Client(site.url, token=archive.tokens.add("bo", "script").secret).get("/me")


def test_a_sign_in_during_a_password_change_gets_no_session_or_token(site, monkeypatch):
    def overtaken(*arguments):
        site.archive.users.change("bo", password=PASSWORD)
        who = by_password(*arguments)
        site.archive.users.change("bo", password=NEW)
        return who

    site.start(["web"]).account("bo")
    by_password = auth.by_password
    monkeypatch.setattr(auth, "by_password", overtaken)
    form = {"name": "bo", "username": "bo", "password": PASSWORD, "grant_type": "password"}
    site.anybody("POST", f"{site.url}/auth/token", 400, data=form)
    assert not site.anybody("POST", f"{site.url}/sign-in", "any", data=form, allow_redirects=False).cookies


@pytest.mark.parametrize("page", ["/account", "/users/edit?name=ada"])
def test_reloading_the_new_token_page_makes_no_second_token(site, page):
    def made():
        return [one.id for one in site.archive.tokens.all() if one.name == "script"]

    ada = site.start(["web"]).reader("ada")
    form = next(one for one in ada.get(page).forms if one.action.endswith("/tokens"))
    assert submit(ada, form, name="script").find_class("secret")
    reloaded = submit(ada, form, name="script")
    assert "revoke the token below and make a new one" in words_of(reloaded)
    (first,) = made()
    submit(ada, form_in(reloaded, f"/tokens/{first}/revoke"))
    submit(ada, form, name="script")
    assert made() == []
    assert submit(ada, form_in(ada.get(page), form.action), name="script").find_class("secret")


@pytest.mark.parametrize("revoke", [False, True])
def test_a_password_form_offers_to_revoke_the_tokens(site, revoke):
    ada, bo = site.start(["web"]).reader("ada"), site.account("bo", password=PASSWORD)
    own = Client(site.url, token=site.archive.tokens.add("ada", "script").secret)
    for client, page, action, fields in (
        (bo, "/users/edit?name=bo", "/users/edit", {"password": NEW}),
        (own, "/account", "/account/password", {"old": PASSWORD, "new": NEW, "again": NEW}),
    ):
        form = form_in(ada.get(page), action)
        form.inputs["revoke_tokens"].checked = revoke
        assert ("still work" in words_of(submit(ada, form, **fields))) != revoke
        client.get("/me", 401 if revoke else 200)
    ada = PlainBrowser(site.url, "ada", NEW)
    for page in ("/account", "/tokens"):
        for form in [one for one in ada.get(page).forms if one.action.endswith("/revoke")]:
            submit(ada, form)
    assert list(site.archive.tokens.all()) == []


@pytest.mark.parametrize("revoke", [False, True])
def test_a_password_change_over_http_says_how_many_tokens_are_kept(site, revoke):
    ada = site.start(["web"]).account("ada", "admin", password=PASSWORD)
    bo, change = site.account("bo"), {"password": NEW, "revoke_tokens": revoke}
    for answer in (
        ada("PATCH", "/users/bo", json=change),
        Client(site.url, auth=("ada", PASSWORD.encode()))("PUT", "/me/password", 204, json=change),
    ):
        assert answer.headers["Longhold-Tokens-Kept"] == ("0" if revoke else "1")
    for client in (ada, bo):
        client.get("/me", 401 if revoke else 200)


@pytest.mark.parametrize("where", ["home", "server"])
def test_a_password_change_in_the_shell_says_how_to_revoke_the_tokens(site, longhold, monkeypatch, where):
    ada, bo = site.start(["web"]).account("ada", "admin"), site.account("bo")
    if where == "server":
        monkeypatch.setenv("LONGHOLD_URL", site.url)
        monkeypatch.setenv("LONGHOLD_TOKEN", ada.token)
        longhold = Commands(None)
    said = longhold("user", "set", "bo", "--password-stdin", stdin=NEW).err
    assert "has not revoked 1 API token" in said
    bo.get("/me")
    longhold(*said.split("`")[1].split()[1:])
    bo.get("/me", 401)
    assert "token" not in longhold("user", "set", "bo", "--password-stdin", stdin=NEW).err


@pytest.mark.parametrize(("answer", "left"), [("y", 0), ("n", 1)])
def test_the_shell_asks_about_the_tokens_when_it_asks_for_the_password(
    archive, longhold, monkeypatch, answer, left
):
    monkeypatch.setattr("longhold.cli.users.read_password", lambda _: NEW)
    archive.users.add("bo", ["api"])
    archive.tokens.add("bo", "script")
    assert "Also revoke 1 API token" in longhold("user", "set", "bo", "--password", stdin=f"{answer}\n").err
    assert len(list(archive.tokens.all())) == left

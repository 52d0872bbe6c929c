"""Sign-in through a real slapd, a real OpenID provider, and a stand-in for JASMIN's three URLs."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest
import requests
from joserfc import jwt
from joserfc.jwk import RSAKey

from longhold.accounts.sign_in import SignInService
from longhold.errors import SignInUnavailable, Unauthorized
from tests.support import server_config, trees
from tests.support.services import PASSWORD as SERVICE_PASSWORD
from tests.support.services import OpenIdProvider, Slapd
from tests.support.web import PASSWORD, Client, peer


@pytest.fixture
def service_with(open_archive):
    def service_with(settings):
        archive = open_archive(settings)
        return SignInService(archive._catalog, archive.settings)

    return service_with


@pytest.mark.parametrize("way", ["template", "search", "ldaps", "start_tls"])
def test_ldap_knows_the_password_and_the_account_is_local(service, archive, service_with, way):
    slapd = service(Slapd)
    url = f"ldaps://127.0.0.1:{slapd.tls_port}" if way == "ldaps" else f"ldap://127.0.0.1:{slapd.port}"
    search = f"base = '{slapd.BASE}'\nbind_dn = 'cn=admin,{slapd.BASE}'\nbind_password = '{SERVICE_PASSWORD}'"
    settings = f"[ldap]\nurl = '{url}'\nstart_tls = {str(way == 'start_tls').lower()}\n"
    settings += search if way == "search" else f"user_dn = 'uid={{name}},{slapd.BASE}'"
    sign_in_service = service_with(f"{settings}\n[sign_in]\nca_file = '{slapd.certificate}'")
    for name in ("ada", "a*", "lovelace, a"):
        archive.users.add(name, ["monitor"], sign_in="ldap")
    archive.users.add("local", ["admin"])
    for name in ("ada", "lovelace, a"):
        assert sign_in_service.by_password(name, PASSWORD, "::1").account.permissions == ["monitor"]
    for name, password in (("ada", "wrong"), ("ada", ""), ("a*", PASSWORD), ("local", PASSWORD)):
        with pytest.raises(Unauthorized):
            sign_in_service.by_password(name, password, "::1")
    if way in ("ldaps", "start_tls"):
        with pytest.raises(SignInUnavailable, match="certificate"):
            service_with(settings).by_password("ada", PASSWORD, "::1")
    if way == "search":
        with pytest.raises(Unauthorized):
            sign_in_service.by_password("no-account", PASSWORD, "::1")
        with slapd.stopped():
            assert sign_in_service.by_password("ada", PASSWORD, "::1").name == "ada"
            with pytest.raises(SignInUnavailable):
                service_with(settings).by_password("ada", PASSWORD, "::1")


def test_a_service_that_never_answers_times_out(archive, service_with, longhold):
    archive.users.add("ada", ["api"], sign_in="ldap")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        urls = "".join(
            f"jasmin.{name}_url = 'http://{place}/'\n" for name in ("introspect", "profile", "services")
        )
        sign_in_service = service_with(
            f"{urls}sign_in.timeout_seconds = 0.1\nldap.url = 'ldap://{place}'\nldap.user_dn = 'uid={{name}}'"
        )
        with pytest.raises(SignInUnavailable):
            sign_in_service.by_password("ada", PASSWORD, "::1")
        with pytest.raises(SignInUnavailable, match="does not answer"):
            sign_in_service.by_token("any", "::1")
        assert "failed   sign-in jasmin" in longhold("doctor", code=1).out


def test_openid_connect(site, service):
    peer("oidc-provider-mock")
    provider = service(OpenIdProvider)
    site.start(["web"], oidc__issuer=provider.url, oidc__client_secret="a secret")
    for name, way in (("ada", "oidc"), ("local", "local")):
        site.archive.users.add(name, ["api"], sign_in=way)

    def sign_in(subject, name, status, change=lambda url: url):
        with requests.Session() as browser:
            browser.trust_env = False
            browser.put(
                f"{provider.url}/users/{subject}", json={"preferred_username": name}
            ).raise_for_status()
            form = browser.get(f"{site.url}/auth/oidc").url
            back = browser.post(form, {"sub": subject}, allow_redirects=False).headers["Location"]
            answer = browser.get(change(back))
        assert answer.status_code == status, answer.text
        return answer.json()

    ada = Client(site.url, token=sign_in("1", "ada", 200)["access_token"])
    with requests.Session() as browser:
        browser.trust_env = False
        assert "/auth/oidc?page=%2Fjobs" in browser.get(f"{site.url}/jobs").text
        form = browser.get(f"{site.url}/auth/oidc?page=%2Fjobs").url
        assert "No jobs yet" in browser.post(form, {"sub": "1"}).text
    assert ada.post("/tokens", name="script")["account"] == "ada"
    for subject, name in (("2", "stranger"), ("3", "local"), ("4", "ada")):
        assert f"has no account '{name}' that can sign in" in sign_in(subject, name, 401)["detail"]
    sign_in("1", "ada", 401, lambda url: url.replace("state=", "state=x"))
    sign_in("1", "ada", 401, lambda url: url.replace("code=", "code=x"))

    assert Client(site.url, token=provider.id_token("1", "longhold")).get("/me")["name"] == "ada"
    claims = {
        "iss": provider.url,
        "aud": "longhold",
        "sub": "1",
        "preferred_username": "ada",
        "exp": int(time.time()) + 99,
    }
    forged = jwt.encode({"alg": "RS256"}, claims, RSAKey.generate_key(2048))
    for token in (
        provider.id_token("1", "another-client"),
        forged,
        forged.rpartition(".")[0] + ".",
        "opaque",
    ):
        Client(site.url, token=token).get("/me", 401)


class Jasmin(BaseHTTPRequestHandler):
    """A stand-in that answers as NLDS's source code expects. The token `of-NAME` belongs to the user NAME."""

    def do_GET(self):
        token = self.headers["Authorization"].removeprefix("Bearer ")
        self.server.asked.append((self.path, token))
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode())
        answer = {
            "/introspect": {"active": form.get("token") == [token] and token.startswith("of-")},
            "/profile": {"username": token.removeprefix("of-")},
            "/services": {"group_workspaces": {"gws": ["USER"]}},
        }[self.path]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<html>" if token == "garbled" else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def jasmin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Jasmin) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_jasmin_users_need_no_account_when_nlds_s_file_names_the_urls(site, jasmin, nlds_for, as_root):
    url = f"http://127.0.0.1:{jasmin.server_port}"
    names = {
        "oauth_token_introspect_url": "introspect",
        "user_profile_url": "profile",
        "user_services_url": "services",
    }
    urls = {key: f"{url}/{name}" for key, name in names.items()}
    authentication = {"authenticator_backend": "jasmin_authenticator", "jasmin_authenticator": urls}
    config = server_config.save(
        {"authentication": authentication, "transfer_put_q": {"tenancy": "s3.example.org"}}
    )
    local = site.start(config=config).account("bin", "admin")
    nlds = nlds_for(local)
    nlds.configure("user", default_user="daemon", default_group="gws")
    nlds.configure("object_storage", tenancy="s3.example.org")
    (nlds.home / ".nlds-token").write_text('{"access_token": "of-daemon"}')
    nlds.run("put", "-l", "h", trees.build(site.root / "s", {"f": b"1"}))
    assert [(holding["owner"], holding["group"]) for holding in local.all("/holdings")] == [("daemon", "gws")]
    assert "not a member" in nlds("list", "-g", "other", code=2).err
    assert jasmin.asked == [(f"/{name}", "of-daemon") for name in names.values()]
    for token, status in (("expired", 401), ("of-bin", 401), ("garbled", 503), ("longhold_unknown", 401)):
        Client(site.url, token=token).get("/me", status)
    assert not any(token.startswith("longhold_") for _, token in jasmin.asked)

import json
import os
import stat
from pathlib import Path

import pytest

from longhold import Archive, RemoteArchive, connect
from longhold.config.login import checked_url, file_of_login
from longhold.errors import Unauthorized, UsageError
from tests.support import packages, trees
from tests.support.commands import Commands
from tests.support.services import free_port
from tests.support.web import PASSWORD

longhold = Commands(None)


def log_in(site, name="bo", password=PASSWORD, code=0):
    return longhold(
        "login", f"{site.url}/", "-u", name, "--password-stdin", stdin=f"{password}\r\n", code=code
    )


def test_a_login_keeps_a_token_until_the_logout_revokes_it(site, ada, tree):
    site.account("bo", password=PASSWORD)
    assert "not logged in" in longhold("login", code=1).err
    assert "password is wrong" in log_in(site, password="wrong", code=1).err
    assert "http://" in longhold("login", site.url[7:], "--token-stdin", stdin="any", code=1).err
    log_in(site)
    assert "selects an archive on this machine" in longhold("--home", "local", "login", code=1).err
    assert "as bo" in log_in(site).out
    assert [token.name[:8] for token in site.archive.tokens.all("bo")] == ["test", "login on"]
    saved = file_of_login().read_text()
    assert (stat.S_IMODE(file_of_login().stat().st_mode), PASSWORD in saved) == (0o600, False)
    assert "own home" in longhold("put", tree, file_of_login().parent, "--label", "all").err
    assert not list(site.archive.find("login.json"))
    assert "cannot be sent to a server" in longhold("rebuild", code=2).err
    assert "has no holdings" in longhold("--home", "local", "ls").err
    with connect() as remote, connect("local") as local:
        assert (type(remote), type(local), remote.holding("all").owner) == (RemoteArchive, Archive, "bo")
    longhold("logout")
    assert "has no holdings" in longhold("ls").err
    with (
        connect(site.url, token=json.loads(saved)["token"]) as remote,
        pytest.raises(Unauthorized, match="login"),
    ):
        remote.holding("all")


def test_variables_name_a_server_and_a_saved_token_goes_to_no_other(site, ada, monkeypatch):
    longhold("login", site.url, "--token-stdin", stdin=ada.token)
    monkeypatch.setenv("LONGHOLD_URL", f"http://127.0.0.1:{free_port()}")
    assert "not logged in to" in longhold("ls", code=1).err
    monkeypatch.setenv("LONGHOLD_TOKEN", ada.token)
    refused = longhold("ls", code=1).err
    assert ("connection refused" in refused, ada.token in refused) == (True, False)
    with pytest.raises(Unauthorized, match="not logged in to"):
        connect(f"http://localhost:{site.port}")
    longhold("logout")
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    assert longhold("login", "--json").json["account"]["name"] == "ada"


def test_urls_are_taken_as_people_type_them(monkeypatch):
    monkeypatch.setattr("longhold.client.connection.Connection.send", None)
    for typed in (
        "Archive.example.org",
        "https://archive.example.org/",
        " https://archive.example.org/jobs?x=1",
    ):
        assert checked_url(typed) == "https://archive.example.org"
    assert "unencrypted" in longhold("login", "http://archive.example.org", code=2).err
    assert "secret" not in longhold("login", "https://ada:secret@archive.example.org", code=2).err
    assert "not a server's URL" in longhold("login", "ftp://archive.example.org", code=2).err


def test_an_admin_manages_the_server_remotely(site, ada, tree):
    longhold("login", site.url, "--token-stdin", stdin=ada.token)
    longhold("user", "add", "bo", "-p", "api", "--password-stdin", stdin=PASSWORD)
    assert longhold("user", "set", "bo", "--group", "ocean", "--json").json["groups"] == ["ocean"]
    longhold("put", tree)
    trees.build(Path("scans"), {"a": b"1", "b": trees.SameAs("a")})
    longhold("deposit", "scans", "--id", "urn:scans")
    assert "urn:scans" in longhold("status", "scans").out
    longhold("retrieve", "urn:scans", "--target", "dip.tar")
    assert packages.read(Path("dip.tar")) == {"scans/a": b"1", "scans/b": b"1"}
    for command in (
        "report",
        "stats",
        "workers",
        "audit",
        "migrate",
        "purge",
        "token ls",
        "user ls",
        "schemas ls",
    ):
        remote, local = (run(*command.split(), "--json").json for run in (longhold, Commands(site.home)))
        assert remote.keys() == local.keys()
    longhold("user", "rm", "bo")
    assert [user.name for user in site.archive.users.all()] == ["ada"]


def test_another_groups_holdings_are_not_even_suggested(site, remote, remote_for, tree):
    remote.put(tree, "secret-plans")
    stranger = remote_for(site.account("bo", groups=["ocean"]))
    assert list(stranger.holdings(prefix="secret")) == list(stranger.find("*")) == []
    with pytest.raises(Exception, match=r"no holding 'secret-plan'\. You have no holdings yet"):
        stranger.holding("secret-plan")


def test_wrong_arguments_to_the_python_api_get_a_clear_error(archive, tree):
    with pytest.raises(UsageError, match="a server or a folder"):
        connect("localhost:8000")
    with pytest.raises(UsageError, match="must be text"):
        archive.put(tree, tags={"year": 2024})


def test_help_and_commands_on_a_server_do_not_load_the_catalog(site, ada, tree):
    environment = os.environ | {
        "LONGHOLD_URL": site.url,
        "LONGHOLD_TOKEN": ada.token,
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    for words in (
        ["--help"],
        ["put", tree],
        ["ls"],
        ["diff", "tree", tree],
        ["get", "tree", "--target", "out"],
        ["rm", "tree", "--yes"],
    ):
        imports = longhold.finish(longhold.start(*words, env=environment)).err
        assert ("click" in imports, "sqlalchemy" in imports) == (True, False), words

import csv
import io
import os
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support import packages, trees
from tests.support.backends import on_every_backend
from tests.support.faults import Gate, on
from tests.support.store_servers import toml
from tests.support.waiting import PATIENCE, wait_for
from tests.support.web import PASSWORD, Client, PlainBrowser, words_of


def names(page):
    return page.xpath("//td/*[@class='folder' or @class='file']/text()")


def link(page, text):
    return page.xpath("//a[text()=$text]/@href", text=text)[0]


def test_an_empty_archive_says_how_to_begin(site):
    site.start(["web"])
    assert "longhold user add NAME" in site.anybody("GET", f"{site.url}/jobs").text
    ada = site.reader("ada")
    hints = {
        "/": "Nothing has been queued",
        "/jobs": "No jobs yet",
        "/holdings": "No holdings yet",
        "/deposit": "No deposits yet",
    }
    assert [path for path, hint in hints.items() if hint not in ada.text(path)] == []
    assert "no job 7" in ada.text("/jobs/7", 404)
    assert "no page at this address" in ada.text("/nothing", 404)


def test_a_session_ends_with_sign_out_a_new_password_or_its_account(site):
    first, second = site.start(["web"]).reader("ada"), PlainBrowser(site.url, "ada")
    stolen = {"Cookie": first.cookie}
    site.anybody("GET", "/me", 200, stolen)
    Client(site.url, token=first.cookie.partition("=")[2]).get("/me", 401)
    site.anybody("GET", f"{site.url}/api/1.0.0/status/", 401, stolen)
    first.post("/sign-out")
    site.anybody("GET", "/me", 401, stolen)
    assert "is wrong" in words_of(
        second.post("/account/password", 400, old="no", new="a new one", again="a new one")
    )
    second.post("/account/password", old=PASSWORD, new="a new one", again="a new one")
    assert second.text("/jobs").startswith("Sign in")
    third = PlainBrowser(site.url, "ada", "a new one")
    site.archive.users.change("ada", disabled=True)
    assert third.text("/jobs").startswith("Sign in")


@pytest.mark.parametrize(
    "page", ["//other.example", "/\\other.example", "https://other.example", "/\t/other.example"]
)
def test_the_sign_in_leads_to_no_other_site(site, page):
    site.start(["web"], web__url="https://archive.example.org").account("ada", password=PASSWORD)
    form = {"name": "ada", "password": PASSWORD, "page": page}
    answer = site.anybody("POST", f"{site.url}/sign-in", 303, data=form, allow_redirects=False)
    assert answer.headers["Location"] == "/"
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(answer.headers["Set-Cookie"].split("; "))


def test_a_token_opens_no_session(site):
    token = site.start(["web"]).account("ada").token
    site.anybody("POST", f"{site.url}/sign-in", 403, data={"name": "ada", "password": token})


def test_no_form_or_call_of_a_session_works_without_its_csrf_token(site):
    ada, other = site.start(["web"]).reader("ada"), PlainBrowser(site.url, "ada")
    for csrf in ("", other.csrf, "ü"):
        ada.post("/manage/ingest/pause", 403, csrf=csrf)
    ada("PUT", "/api/v1/pauses/ingest", 403)
    ada("POST", "/api/v1/tickets?name=x.zip", 403, data=b"csrf=" + ada.csrf.encode())
    ada(
        "POST",
        "/manage/ingest/pause",
        403,
        data={"csrf": ada.csrf},
        headers={"Origin": "https://other.example"},
    )
    assert site.archive.pauses() == []
    ada("PUT", "/api/v1/pauses/ingest", headers={"X-CSRF-Token": ada.csrf})
    policy = ada("GET", "/").headers["Content-Security-Policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_the_live_socket_checks_origin_session_and_rights(site):
    ada, watcher = site.start(["web"]).reader("ada"), site.reader("watcher", "monitor")
    for origin in ("https://other.example", None):
        with pytest.raises(InvalidStatus):
            ada.live("/", origin=origin)
    with watcher.live("/jobs") as socket, pytest.raises(ConnectionClosed, match="4403"):
        socket.recv(PATIENCE)
    with ada.live("/") as socket:
        assert "Paused by hand" not in socket.recv(PATIENCE)
        site.archive.pause()
        wait_for(lambda: "Paused by hand" in socket.recv(PATIENCE))
        ada.post("/sign-out")
        with pytest.raises(ConnectionClosed, match="4403"):
            wait_for(lambda: socket.recv(PATIENCE) is None)
    with ada.live("/") as socket, pytest.raises(ConnectionClosed, match="4403"):
        socket.recv(PATIENCE)


def test_the_dashboard_lists_each_process_with_its_uptime_job_and_pause(site):
    gate = Gate()
    ada = site.start(["web", "scheduler", "loader"], wrap_store=on("write", gate)).reader("ada")
    packages.write("sip.zip", packages.uof()).rename(
        wait_for(lambda: next(site.home.glob("upload"), None)) / "s.zip"
    )
    gate.wait()
    try:
        site.archive.pause()
        shown = wait_for(lambda: "(loader): job 1" in (text := ada.text("/")) and text)
    finally:
        gate.open()
    assert (f":{os.getpid()} Up for" in shown, "(scheduler): paused" in shown) == (True, True)


def test_a_monitor_sees_the_dashboard_with_no_names_and_a_user_only_its_groups(site):
    secret = site.start().account("secret-owner", groups=["secret-group"])
    files = packages.uof(identifier="secret-id") | {"content/secret-file": b"not listed"}
    ticket = secret.deposit(packages.write("secret.zip", files), "error")
    asset = secret.deposit(packages.write("secret.zip", packages.uof(identifier="secret-id")))["holding"]
    watcher, user = site.reader("watcher", "monitor"), site.reader("bo", "api")
    assert "secret-file" in site.reader("ada").text("/")
    assert f"Job {ticket['id']}: Deposit" in watcher.text("/")
    assert watcher.get("/").xpath("//nav[@aria-label='Main']/a/text()") == ["Dashboard"]
    for path in ("/", "/metrics", "/api/v1/health"):
        assert "secret" not in watcher("GET", path).text
    with watcher.live("/") as socket:
        assert "secret" not in socket.recv(PATIENCE)
    for path in ("/", "/jobs", "/holdings", "/holdings?q=atlas", "/holdings?q=Flüsse", "/holdings?q=id"):
        assert "secret" not in user.text(path)
    for path in (f"/jobs/{ticket['id']}", f"/holdings/{asset}"):
        user.get(path, 404)


@on_every_backend
def test_a_holding_is_browsed_as_a_tree_page_by_page(site, tmp_path):
    ada, odd = site.start(["web"]).reader("ada"), os.fsdecode(b"caf\xe9 %41")
    many = {f"a-{number:03}": {"f": b""} for number in range(105)}
    tree = trees.build(
        tmp_path / "t", many | {"a": {"deep": {"f": b""}}, odd: {"g": b"content"}, "z.txt": b""}
    )
    site.archive.put([*tree.glob("*/*"), tree / "z.txt"], "t")  # The folders get no entries.
    first = ada.get("/holdings/1")
    second = ada.get(link(first, "Next page"))
    assert names(first) + names(second) == ["a", *many, r"caf\xe9 %41", "z.txt"]
    inner = ada.get(link(second, r"caf\xe9 %41"))
    assert ada("GET", link(inner, "Download")).content == b"content"
    assert "nearest folder" in ada.text("/holdings/1", path=f"{tree}/absent")
    (tree / "z.txt").write_bytes(b"new")
    site.archive.put(tree / "z.txt", "t")
    assert ada.get("/holdings/1", tab="versions").xpath("//td[1]/a/text()") == ["Version 2", "Version 1"]
    file_page = ada.get(link(ada.get(link(ada.get("/holdings/1", version=1), "Next page")), "z.txt"))
    assert ada("GET", link(file_page, "Download")).content == b""


@on_every_backend
def test_one_box_searches_labels_metadata_and_file_names(site):
    ada = site.start(["web"]).reader("ada")
    site.archive.deposit(packages.write("sip.zip", packages.uof()))
    site.archive.put(trees.build("Ölberg_50%", {"river.nc": b""}))

    def found(text):
        return ada.get("/holdings", q=text).xpath("//main//section//a[not(@aria-label)]/text()")

    assert found("ölberg")[:1] == found("0%")[:1] == ["Ölberg_50%"]
    assert (found("flüsse"), found("*.nc"), found("g%5"), found("\0")) == (
        [packages.ID],
        ["river.nc"],
        [],
        [],
    )
    for text, jobs in (("sip.zip", ["1"]), ("NBN", ["1"]), ("berg", ["2"])):
        assert ada.get("/jobs", q=text).xpath("//td[1]/a/text()") == jobs
    assert ada.get("/jobs", kind="put", state="done").xpath("//td[1]/a/text()") == ["2"]


def test_a_ticket_is_cancelled_and_retried(site):
    ada = site.start().reader("ada")
    site.archive.pause()
    headers = {"X-CSRF-Token": ada.csrf, "Content-Type": "application/octet-stream"}
    ada(
        "POST",
        "/api/v1/tickets?name=a.zip",
        202,
        data=packages.write("a.zip", packages.uof()).read_bytes(),
        headers=headers,
    )
    assert ada.post("/jobs/1/cancel").xpath("//main//button/text()") == ["Retry"]
    site.archive.resume()
    ada.post("/jobs/1/retry")
    wait_for(lambda: "The package is stored as version 1" in ada.text("/jobs/1"))
    assert "Validate" in ada.text("/jobs/1")
    assert "Checksum check" in ada.text("/holdings/1", tab="events")


def test_a_form_that_is_refused_keeps_what_was_typed_and_no_admin_locks_themself_out(site):
    ada, form = site.start(["web"]).reader("ada"), {"sign_in": "local", "groups": " a b \r\n\r\nc"}
    page = ada.post("/users/edit", 400, name="bo", **form)
    assert (
        "needs at least one permission" in words_of(page),
        page.xpath("//input[@name='name']/@value"),
    ) == (
        True,
        ["bo"],
    )
    ada.post("/users/edit", name=" bo ", permissions=["api", "monitor"], **form)
    assert site.archive.users.get("bo").groups == ["a b", "c"]
    ada.post("/users/edit?name=ada", 400, permissions="api", **form)
    ada.post("/users/remove", 409, name="ada")
    secret = ada.post("/users/tokens", account="bo", name="script", days="").find_class("secret")[0].text
    assert Client(site.url, token=secret).get("/me")["name"] == "bo"
    ada.post(ada.get("/tokens").xpath("//td/form/@action")[-1])
    Client(site.url, token=secret).get("/me", 401)


def test_the_audit_log_is_filtered_and_exported_with_formulas_escaped(site):
    ada, texts = site.start(["web"]).reader("ada"), ["=1+1", "+1", "-1", "@x", "\uff1d1", "'q", 'ü, "a";=b']
    for text in texts:
        ada.post("/manage/file-types", id=text, description=text)
    answer = ada("GET", "/audit.csv?event=file_type_added")
    rows = list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))[::-1]
    assert (
        [row["subject"] for row in rows]
        == [row["detail"] for row in rows]
        == [f"'{one}" for one in texts[:-1]] + texts[-1:]
    )
    assert len(
        ada.get("/audit", user="ada", event="file_type_added", **{"from": "2000-01-01"}).xpath("//tbody/tr")
    ) == len(texts)
    assert "Nothing matches" in ada.text("/audit", to="2000-01-01")
    ada.get("/audit", 400, to="yesterday")


def test_a_file_on_tape_leads_to_its_recall(site, home, xrootd, tree):
    home.mkdir()
    stores = {"disk": {"kind": "directory", "path": "store"}, "tape": (tape := xrootd.settings())}
    (home / "longhold.toml").write_text(toml(**stores, policy={"cache": ["disk"], "poll_seconds": 0.05}))
    archive = site.start(["web", "archive-get"]).archive
    archive.put(tree)
    archive.migrate()
    archive.evict(everything=True)
    xrootd.take_offline(tape)
    ada = site.reader("ada")
    answer = ada("GET", url := ada.get("/holdings/1").xpath("//a[@aria-label='Download notes.txt']/@href")[0])
    assert "recalled from tape" in answer.text
    archive.follow(int(urlsplit(answer.url).path.rpartition("/")[2]))
    assert ada("GET", url).content == (tree / "notes.txt").read_bytes()

"""`longhold serve` and `longhold run web`, as processes."""

import re
import socket

from tests.support import packages, trees
from tests.support.waiting import wait_for
from tests.support.web import PASSWORD, Client


def test_one_command_serves_everything_and_says_how_to_begin(site, longhold, home, monkeypatch):
    monkeypatch.setenv("LONGHOLD_FILES_ALLOW_ROOT", "true")
    server = longhold.start("serve", "--port", 0, "--root", site.root)
    greeting = ""
    while "longhold user add NAME --permission admin" not in greeting:
        greeting += server.stderr.readline() or server.stderr.close()
    site.url = re.search(r"listening on (http://127\.0\.0\.1:\d+)", greeting)[1]
    me = site.open().account("me")
    longhold("user", "add", "ada", "--permission", "admin", "--password-stdin", stdin=f"{PASSWORD}\r\n")
    ada = Client(site.url, auth=("ada", PASSWORD.encode()))
    me.put(trees.build(site.root / "tree", trees.SAMPLE))
    packages.write(home / "sip.zip", packages.uof()).rename(home / "upload/sip.zip")
    assert ada.ended(wait_for(lambda: ada.all("/tickets"))[0], "tickets")["outcome"] == "stored"
    roles = {"web", "scheduler", "loader", "retriever", "purger", "index", "transfer-put", "transfer-get"}
    assert {worker["role"] for worker in ada.get("/workers")["workers"]} > roles
    with me.post_without_body("/tickets?name=late.zip", 9) as upload:
        wait_for(lambda: any(home.glob("work/received/.queued/*/.part")))
        server.terminate()
        assert upload.recv(100).startswith(b"HTTP/1.1 503")
    assert PASSWORD not in longhold.finish(server).err


def test_a_port_that_is_taken_and_a_root_in_the_archive_are_refused(longhold, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "address already in use" in longhold("serve", "--port", taken.getsockname()[1], code=1).err
    (home / "store/inner").mkdir(parents=True)
    assert "closed to accounts" in longhold("serve", "--root", home / "store/inner", code=2).err


def test_web_and_workers_are_apart_in_a_cluster_and_an_outage_is_a_503(
    postgresql_cluster, site, longhold, monkeypatch
):
    monkeypatch.setenv("LONGHOLD_WEB_PORT", str(site.port))
    longhold.start("run", "web")
    ada = site.open().account("ada")
    wait_for(site.answers)
    job = ada.post("/puts", 202, paths=[trees.build(site.root / "tree", trees.SAMPLE)])
    site.start(["index", "transfer-put"])
    assert ada.ended(job)["state"] == "done"
    with postgresql_cluster.database.stopped():
        answer = ada("GET", "/holdings", 503)
        assert (answer.headers["Retry-After"], "127.0.0.1" in answer.text) == ("10", False)
    assert len(wait_for(lambda: ada("GET", "/holdings", "any").json().get("items"))) == 1

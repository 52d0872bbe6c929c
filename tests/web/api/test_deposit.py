import base64
import hashlib
import os
from pathlib import Path

import pytest

from tests.support import packages, trees
from tests.support.backends import on_every_backend
from tests.support.packages import ID, mets_xml, uof
from tests.support.waiting import wait_for

XSD = b'<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:example"/>'


@pytest.fixture
def ada(site):
    return site.start().account("ada")


def waiting(site):
    return list(site.home.glob("work/received/.queued/*"))


@on_every_backend
def test_a_sip_goes_in_and_its_dip_comes_out(site, ada):
    ticket = ada.deposit(packages.write("Köln 1.zip", uof()))
    assert (ticket["identifier"], ticket["aip"], ticket["group"]) == (ID, 1, "climate")
    steps = [step["name"] for step in ada.all(f"/jobs/{ticket['id']}/steps")]
    assert steps[:3] + steps[-1:] == ["queued", "unpack", "virus_scan", "done"]
    update = {"mets.xml": mets_xml(title="Neue Flüsse")}
    assert ada.deposit(packages.write("update.tar", update))["outcome"] == "updated"
    ada.deposit(packages.write("plain.tar", {"f": b"1"}), identifier="10.1/a b")
    assert [one["file_name"] for one in ada.all("/tickets", name=ID, limit=1)] == ["update.tar", "Köln 1.zip"]

    (asset,) = ada.all("/assets", identifier=ID)
    path = f"/assets/{ticket['holding']}"
    assert [(one["version"], one["aip"]) for one in ada.all(f"{path}/packages", limit=1)] == [(1, 1), (2, 1)]
    assert ada.get(f"{path}/aips/1")["description"]["title"] == ["Neue Flüsse"]
    mets, premis = ada.all(f"{path}/metadata", limit=1)
    assert ada("GET", mets["url"]).content == update["mets.xml"]
    assert b"fixity check" in ada("GET", premis["url"]).content
    assert [hit["asset"] for hit in ada.all("/search", q="title:flusse")] == [asset["id"]]
    assert [hit["identifier"] for hit in ada.all("/search", q="1", limit=1)] == ["10.1/a b", ID]

    for options, files in (({}, uof() | update), ({"container": "tar", "version": 1}, uof())):
        dip = f"/dips/{ada.run(f'{path}/dips', **options)['id']}"
        answer, name = ada("GET", dip), f"dip.{options.get('container', 'zip')}"
        Path(name).write_bytes(answer.content)
        assert packages.read(name) == files
    assert 'filename="urn_nbn_de_test-1.tar"' in answer.headers["Content-Disposition"]
    assert ada("GET", dip, 206, {"Range": "bytes=100-"}).content == answer.content[100:]
    ada("DELETE", dip, 204)
    assert ada.get(dip, 410)["code"] == "gone"
    assert next(site.archive.audit()).event == "dip_removed"
    wait_for(lambda: not waiting(site))


def test_a_refused_package_has_its_findings_and_a_check_stores_nothing(site, ada):
    bad = packages.write("bad.zip", uof() | {"content/atlas.pdf": b"altered"})
    ticket = ada.deposit(bad, "error")
    assert "content/atlas.pdf" in {one["path"] for one in ada.all(f"/jobs/{ticket['id']}/findings")}
    ada.deposit(bad, "error", check=True)
    assert ada.deposit(packages.write("good.zip", uof()), check=True)["outcome"] is None
    wait_for(lambda: not waiting(site))
    assert sorted(os.listdir(site.home / "error")) == ["1-bad.zip", "1-bad.zip.report.txt"]
    assert ada.all("/assets") == []
    assert ada.ended(ada.post("/jobs/1/retry", 202))["error_code"] == "refused"


def test_only_its_owner_and_managers_add_to_an_asset(site, ada):
    ada.deposit(packages.write("1.zip", uof()))
    newer = packages.write("2.zip", uof(title="Newer"))
    assert "another owner" in site.account("bo").deposit(newer, "error")["error"]
    assert site.account("cy", manages=["climate"]).deposit(newer)["aip"] == 2
    assert ada.all("/assets")[0]["owner"] == "ada"


def test_an_upload_is_checked_and_a_repeated_one_makes_one_ticket(site):
    ada = site.start(["web"], deposit__max_bytes=100_000).account("ada")
    body = packages.write("sip.zip", uof()).read_bytes()

    def send(status, data=body, key=None, **query):
        headers = {"Idempotency-Key": key} if key else {}
        return ada("POST", "/tickets", status, headers, data=data, params={"name": "sip.zip"} | query).json()

    digest = hashlib.sha256(body).hexdigest()
    assert [send(202, key="k", sha256=digest)["id"] for _ in range(2)] == [1, 1]
    assert send(422, body + b"!", "k")["code"] == "key-reused"
    assert "differs from the SHA-256" in send(400, body[:-1], sha256=digest)["detail"]
    assert "deposit.max_bytes" in send(413, iter([trees.noise(100_001)]))["detail"]
    assert "is empty" in send(400, b"")["detail"]
    for name in ("../sip.zip", ".part", "", "a" * 256):
        assert "cannot be used as the file name" in send(400, name=name)["detail"]
    assert "form" in ada("POST", "/tickets?name=a.zip", 400, files={"file": body}).text
    for headers in ({"Content-Type": "application/x-www-form-urlencoded"}, {"Content-Encoding": "gzip"}):
        ada("POST", "/tickets?name=a.zip", 400, headers, data=body)
    assert "dry_run" in send(400, dry_run=True)["detail"]
    assert len(waiting(site)) == 1
    ada.get("/dips/1", 404)


def test_an_upload_that_breaks_off_leaves_nothing(site):
    with site.start(["web"]).account("ada").post_without_body("/tickets?name=a.tar", 9) as client:
        client.sendall(b"half")
        wait_for(lambda: waiting(site))
    wait_for(lambda: not waiting(site))
    assert list(site.archive.jobs()) == []


def test_the_purger_clears_what_a_dead_server_left_and_keeps_whole_packages(site):
    ada = site.start(["web"]).account("ada")
    ada("POST", "/tickets?name=queued.zip", 202, data=b"has a ticket")
    (queued,) = waiting(site)
    trees.build(queued.parent, {"cut": {".part": b"half"}, "whole": {"sip.zip": b"all"}})
    for path in queued.parent.rglob("*"):
        os.utime(path, (0, 0))
    trees.build(queued.parent, {"arriving": {".part": b"so far"}})
    site.archive.run(["purger"], once=True)
    assert {path.name for path in waiting(site)} == {queued.name, "arriving"}
    assert trees.files_in(site.home / "error") == {"no-ticket-whole-sip.zip": b"all"}


def test_an_admin_manages_file_types_schemas_and_pauses(site):
    admin = site.start(["web"]).account("ada", "admin")
    admin("PUT", "/file-types/fmt/95", json={"description": "PDF/A"})
    admin("PUT", "/file-types/text/plain")
    assert [tuple(one.values()) for one in admin.all("/file-types", limit=1)] == [
        ("fmt/95", "PDF/A"),
        ("text/plain", ""),
    ]
    admin("DELETE", "/file-types/fmt/95", 204)
    admin("POST", "/schemas", 204, json={"files": {"a.xsd": base64.b64encode(XSD).decode()}})
    admin("POST", "/schemas", 400, json={"files": {"b.xsd": base64.b64encode(b"<no").decode()}})
    assert admin.all("/schemas") == [{"name": "a.xsd", "namespace": "urn:example"}]
    assert admin("GET", "/schemas/a.xsd").content == XSD
    admin("DELETE", "/schemas/a.xsd", 204)
    admin("PUT", "/pauses/ingest")
    assert [one["what"] for one in admin.get("/workers")["pauses"]] == ["ingest"]
    admin("DELETE", "/pauses/ingest", 204)
    assert [line["event"] for line in admin.all("/audit", actor="ada", limit=3)] == [
        *("resumed", "paused", "schema_removed", "schema_added"),
        *("file_type_removed", "file_type_added", "file_type_added", "signed_in"),
    ]


def test_a_ticket_is_not_retried_with_a_right_that_its_owner_has_lost(site):
    ada, eve = site.start(["web"]).account("ada"), site.account("eve", groups=["eves"], manages=["climate"])
    for client, title, query in (
        (ada, "First", ""),
        (eve, "Second", "&group=climate"),
        (eve, "Third", "&group=climate"),
    ):
        client(
            "POST", f"/tickets?name=a.zip{query}", data=packages.write("a.zip", uof(title=title)).read_bytes()
        )
    eve.post("/jobs/3/cancel")
    site.archive.run(["loader"], once=True)
    assert (ada.get("/tickets/2")["group"], ada.get("/tickets/2")["aip"]) == ("climate", 2)
    site.archive.users.change("eve", groups=["eves"])
    assert "no longer have a permission" in eve.post("/jobs/3/retry", 403)["detail"]

"""Deletion, retention, quotas and the report, through the API and the pages."""

import os
import re

import pytest

from tests.support import packages, trees
from tests.support.faults import rot


@pytest.fixture
def ada(site):
    return site.start().account("ada")


@pytest.fixture
def holding(site, ada):
    (folder := site.root / "data").mkdir()
    for name in ("a.txt", "<script>", os.fsdecode(b"caf\xe9"), "*"):
        (folder / name).write_bytes(b"content")
    return ada.put(folder)["holding"]


def names(client, holding):
    return [one["path"].rpartition("/")[2] for one in client.all(f"/holdings/{holding}/entries")]


def test_only_the_owner_and_the_groups_managers_delete_and_undelete(site, ada, holding):
    member, stranger = site.account("bo"), site.account("cy", groups=["other"])
    manager = site.account("di", manages=["climate"])
    member.post("/deletions", 403, holding=holding)
    stranger.post("/deletions", 404, holding=holding, dry_run=True)
    ada.post("/deletions", 400, holding=holding, paths=[])
    preview = manager.post("/deletions", holding=holding, paths=["*.txt"], dry_run=True)
    assert (preview["files"], ada.all("/deletions")) == (1, [])
    manager.post("/deletions", 409, holding=holding, mark=preview["mark"])
    made = manager.post("/deletions", holding=holding, paths=["*.txt"], mark=preview["mark"])
    ada("GET", f"/holdings/{holding}/files{site.root}/data/a.txt", 404)
    assert (member.all("/deletions"), stranger.all("/deletions")) == ([made], [])
    stranger.post(f"/deletions/{made['id']}/undo", 404)
    member.post(f"/deletions/{made['id']}/undo", 403)
    assert ada("POST", f"/deletions/{made['id']}/undo").json()["state"] == "undone"
    assert "a.txt" in names(ada, holding)
    assert [one["type"] for one in member.all(f"/holdings/{holding}/events")] == [
        "ingestion",
        "deaccession",
        "accession",
    ]
    assert b"deleted by di" in member("GET", f"/holdings/{holding}/premis").content


def test_a_legal_hold_and_a_date_bind_admins_too(site, ada, holding):
    admin = site.account("root-admin", "admin")
    admin("PUT", f"/holdings/{holding}/legal-hold", json={"reason": "case 7"})
    assert admin.post("/deletions", 409, holding=holding)["code"] == "retained"
    admin("PUT", f"/holdings/{holding}/legal-hold", 409, json={"reason": "case 8"})
    admin("DELETE", f"/holdings/{holding}/legal-hold", 204)
    assert [one["type"] for one in admin.all(f"/holdings/{holding}/events")] == [
        "ingestion",
        *["policy assignment"] * 2,
    ]
    admin("PUT", f"/holdings/{holding}/retention", 422, json={"until": 2_900_000_000})
    admin.post("/deletions", 422, holding=holding, version=True)
    admin("PUT", f"/holdings/{holding}/retention", json={"until": "2999-01-01T00:00:00+01:00"})
    admin("PUT", f"/holdings/{holding}/retention", 409, json={"until": "2998-01-01T00:00:00Z"})
    admin.post("/deletions", 409, holding=holding)
    assert admin.run("/purges")["kind"] == "purge"


def test_a_group_sees_its_own_usage_and_is_held_to_its_quota(site, ada, holding):
    site.account("root-admin", "admin")("PUT", "/quotas/climate", json={"size": 30})
    assert ada.all("/usage") == [{"group": "climate", "used": 7, "claimed": 0, "quota": 30}]
    assert [one["group"] for one in site.account("cy", groups=["other"]).all("/usage")] == ["other"]
    assert (
        ada.deposit(packages.write(site.root / "sip.zip", packages.uof()), "error")["error_code"]
        == "over-quota"
    )


def test_the_pages_ask_first_and_delete_just_the_name_that_was_shown(site, ada, holding):
    reader = site.reader("eve")
    links = reader.get(f"/holdings/{holding}").xpath("//a[contains(@href, '/delete?')]/@href")
    assert len(links) == 4
    for link, left in zip(links, (4, 3, 2, 1), strict=True):
        asking = reader("GET", link).text
        assert ("1 file, 7 bytes" in asking, "<script>" in asking) == (True, False)
        reader.post(link, 409, mark="of something else")
        reader.post(link, mark=re.search(r'name="mark" value="(\w+)"', asking)[1])
        assert len(names(ada, holding)) == left
    first = ada.all("/deletions")[0]["id"]
    assert f"deletion {first}" in reader.text("/deleted")
    reader.post(f"/deleted/{first}/undo")
    reader.post(f"/holdings/{holding}/legal-hold", reason="case 7")
    assert ("Delete…" in (text := reader.text(f"/holdings/{holding}")), "case 7" in text) == (False, True)
    reader.post(f"/holdings/{holding}/retention", 400, until="soon")
    reader.post("/preservation/quota", group="climate", size="2 GB")
    for words in ("only one permanent copy", "2.0 GB", ".txt", "4 files Such files are scanned only on"):
        assert words in reader.text("/preservation")


def test_a_holdings_page_names_its_lost_files(site, ada):
    holding = ada.put(trees.build(site.root / "tree", trees.SAMPLE))["holding"]
    rot(site.home / "store", b"first words")
    ada.run("/verifications", "partial", holding=holding, repair=True)
    assert f"No good copy is left of 1 file: {site.root}/tree/notes.txt" in site.reader("eve").text(
        f"/holdings/{holding}"
    )

"""Grants, links and handovers are records, and last exactly as long as they should."""

import shutil

import pytest

from longhold.errors import Conflict, NotFound, RecordNotStored, UsageError
from tests.support import packages
from tests.support.faults import lose_catalog, records_in, unprotect
from tests.support.promises import check_store_is_enough, restore_without_longhold

SETTINGS = "user = 'ada'\n[deletion]\ngrace_days = 0\n"


@pytest.fixture
def archive(open_archive, tree):
    archive = open_archive(SETTINGS)
    for name, group in (("ada", "climate"), ("grace", "ocean"), ("hedy", "radio")):
        archive.users.add(name, ["api"], groups=[group])
    archive.put(tree, group="climate")
    return archive


def grantees(archive, label="tree"):
    return [grant.name for grant in archive.grants(label)]


def usage(archive):
    return {one.group: one.used for one in archive.usage()}


def test_grants_and_owners_survive_the_loss_of_the_catalog(archive, open_archive, home, out):
    archive.share("tree", user="grace")
    archive.share("tree", user="hedy")
    archive.share("tree", group="radio")
    archive.add_link("tree")  # The former owner knows this one, so it must end.
    archive.unshare("tree", user="hedy")
    archive.hand_over("tree", owner="hedy", group="ocean", new_label="moved")
    link = archive.add_link("moved")
    before = archive.grants("moved"), archive.holding("moved"), usage(archive)
    assert grantees(archive, "moved") == ["grace", "radio", link.name]
    archive.close()
    lose_catalog(home)
    (archive := open_archive()).rebuild()
    assert (archive.grants("moved"), archive.holding("moved"), usage(archive)) == before
    assert restore_without_longhold(home / "store", out).returncode == 0
    assert list(out.glob("*/hedy/moved"))
    secret = link.url.rpartition("/")[2].encode()
    assert [path for path in home.rglob("*") if path.is_file() and secret in path.read_bytes()] == []


def test_an_undelete_brings_back_the_grants_but_not_those_of_a_removed_account(backend, archive):
    archive.share("tree", user="grace")
    archive.share("tree", user="hedy")
    assert archive.share("tree", user="grace") == archive.grants("tree")[0]
    archive.delete("tree")
    archive.users.remove("hedy")
    archive.users.add("hedy", ["api"])
    archive.undelete("tree")
    assert grantees(archive) == ["grace"]
    archive.rebuild()
    assert grantees(archive) == ["grace"]


@pytest.mark.parametrize("with_parity", [False, True])
def test_a_lost_record_never_brings_a_link_back(archive, open_archive, home, with_parity):
    archive.add_link("tree")
    archive.unshare("tree")
    ending = records_in(home / "store")[-1]
    if with_parity:
        archive.share("tree", user="grace")
        unprotect(ending)
    ending.unlink()
    archive.close()
    lose_catalog(home)
    archive = open_archive()
    found = [finding.code for finding in archive.rebuild().findings]
    assert (found, grantees(archive)) == ((["missing-record"], ["grace"]) if with_parity else ([], []))
    if not with_parity:
        assert archive.migrate().state == archive.verify().state == "done"
        assert ending.exists()


def test_an_account_is_removed_only_without_holdings_and_its_links_end(archive):
    archive.hand_over("tree", owner="grace")
    archive.add_link("tree")
    archive.share("tree", user="hedy")
    archive.users.remove("ada")
    assert grantees(archive) == ["hedy"]
    for _ in range(2):
        with pytest.raises(Conflict, match="owns holdings"):
            archive.users.remove("grace")
        if list(archive.holdings()):
            archive.delete("tree")
    archive.purge()
    archive.users.remove("grace")


def test_a_purge_erases_the_grants(archive, home):
    archive.share("tree", user="grace")
    archive.share("tree", group="radio")
    link = archive.add_link("tree")
    archive.unshare("tree", group="radio")
    archive.hand_over("tree", owner="hedy", new_label="confidential")
    archive.delete("confidential")
    assert archive.purge().state == "done"
    stored = "".join(record.read_text() for record in records_in(home / "store"))
    logged = " ".join(
        f"{line.subject} {line.detail}" for line in archive.audit() if "holding" in line.subject
    )
    for word in ("grace", "radio", link.name, "confidential"):
        assert word not in stored + logged
    check_store_is_enough(archive)


def test_usage_and_deletions_follow_a_handover(backend, archive, tree):
    used = usage(archive)["climate"]
    deletion = archive.delete("tree", ["b.dat"])
    archive.hand_over("tree", owner="grace", group="ocean")
    assert usage(archive) == {"ocean": used}
    assert [(one.id, one.owner, one.group) for one in archive.deletions()] == [
        (deletion.id, "grace", "ocean")
    ]
    archive.purge()
    assert usage(archive) == {"ocean": used - deletion.size}
    assert (
        next(archive.audit(event="handed_over")).detail == "from ada (group climate) to grace (group ocean)"
    )


def test_all_holdings_of_a_user_are_handed_over_or_none(archive, tree, longhold):
    archive.deposit(packages.write("sip.zip", packages.uof()), group="climate")
    archive.put(tree / "raw", "theirs", group="climate")
    archive.hand_over("theirs", owner="grace")
    archive.put(tree / "raw", "theirs", owner="ada", group="climate")
    with pytest.raises(Conflict, match="grace already has a holding 'theirs'"):
        archive.hand_over_all("ada", owner="grace")
    assert sorted(holding.owner for holding in archive.holdings()) == ["ada", "ada", "ada", "grace"]
    assert (
        longhold("meta", "theirs", "--owner", "grace", "--label", "second", "--json").json["owner"] == "grace"
    )
    assert longhold("handover", "ada", "--owner", "grace", "--json").json == {"holdings": 2}
    assert {holding.owner for holding in archive.holdings()} == {"grace"}
    check_store_is_enough(archive)


def test_a_name_that_does_not_exist_is_refused(archive):
    for call, options in (
        (archive.share, {"user": "nobody"}),
        (archive.share, {"group": "nobody"}),
        (archive.unshare, {"user": "nobody"}),
        (archive.hand_over, {"owner": "nobody"}),
        (archive.hand_over, {"group": "nobody"}),
    ):
        with pytest.raises(NotFound, match="'nobody'"):
            call("tree", **options)
    for call in (archive.share, archive.hand_over):
        with pytest.raises(UsageError):
            call("tree")
    assert (archive.grants("tree"), archive.holding("tree").owner) == ([], "ada")


@pytest.mark.parametrize("obstacle", ["pause", "outage"])
def test_a_grant_ends_even_if_no_record_can_be_stored(archive, home, obstacle):
    archive.share("tree", user="grace")
    archive.pause() if obstacle == "pause" else shutil.move(home / "store", home / "away")
    with pytest.raises(RecordNotStored):
        archive.unshare("tree")
    assert archive.grants("tree") == []
    archive.resume() if obstacle == "pause" else shutil.move(home / "away", home / "store")
    archive.migrate()
    assert "grant-ended" in records_in(home / "store")[-1].read_text()


def test_the_commands(archive, longhold):
    assert "is not shared" in longhold("share", "tree").out
    assert "the user 'grace'" in longhold("share", "tree", "--with", "grace").out
    link = longhold("share", "tree", "--link", "--json").json
    assert link["url"].startswith("http://127.0.0.1:8000/s/")
    assert link["expires"]
    assert link["url"] not in (listed := longhold("share", "tree").out)
    assert f"{link['name']}  (shared by ada" in listed
    longhold("share", "tree", "--with", "grace", "--days", 3, code=2)
    assert len(longhold("unshare", "tree", "--link", link["name"], "--json").json["ended"]) == 1
    assert [grant["name"] for grant in longhold("unshare", "tree", "--json").json["ended"]] == ["grace"]
    assert [line.event for line in archive.audit()][:4] == ["unshared", "unshared", "shared", "shared"]

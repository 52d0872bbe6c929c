"""Known bugs of NLDS itself must not appear in longhold. Each test has the smallest input that showed one."""

import json
import os
import shutil
from datetime import datetime

import pytest

from tests.support import trees
from tests.support.promises import bytes_in
from tests.support.web import ROLES


@pytest.fixture
def tree(site):
    return trees.build(site.root / "s", {"a.txt": b"alpha", "b.dat": b"beta", "sub": {"c.txt": b"gamma"}})


@pytest.fixture
def out(site):
    (site.root / "out").mkdir()
    return site.root / "out"


@pytest.fixture
def ada(site):
    return site.start(logging__level="debug").account("ada", groups=("g1", "g2"))


@pytest.fixture
def nlds(ada, nlds_for):
    return nlds_for(ada, "g1")


def test_patterns_work_on_paths_and_labels_in_linear_time(nlds, tree, out):
    (tree / ("a" * 200)).touch()
    for label in ("demo", "demo2"):
        nlds.run("put", "-l", label, tree if label == "demo" else tree / "b.dat")
    assert nlds.found("-x", "-p", ".*txt") == [f"{tree}/a.txt", f"{tree}/sub/c.txt"]
    assert nlds.labels("-x", "-l", "demo.*") == ["demo2", "demo"]
    assert "No file" in nlds("find", "-x", "-p", "(a+)+b$", code=2).err
    assert "RE2" in nlds("find", "-x", "-p", "(?=a)", code=2).err
    assert "the limit is 4,096" in nlds("find", "-x", "-p", "a" * 4097, code=2).err
    nlds.run("get", "-l", "demo", "-r", out, "-x", ".*")
    assert trees.describe(out / tree.relative_to("/")) == trees.describe(tree)


def test_a_file_and_a_link_return_to_their_own_paths_with_their_times(nlds, site, tree):
    (tree / "link").symlink_to("a.txt")
    os.utime(tree / "a.txt", (10**9, 10**9))
    nlds.run("put", tree)
    before = trees.describe(tree)
    parents = {folder: folder.stat()[:6] for folder in (tree, *tree.parents[:2])}
    for name in ("a.txt", "link"):
        (tree / name).rename(site.root / name)
        nlds.run("get", tree / name)
    assert (tree / "a.txt").stat().st_mtime == 10**9
    assert [trees.describe(tree)[name] for name in (b"./a.txt", b"./link")] == [
        before[b"./a.txt"],
        before[b"./link"],
    ]
    assert {folder: folder.stat()[:6] for folder in parents} == parents


def test_a_put_works_after_the_directory_of_an_earlier_one_is_deleted(nlds, tree):
    nlds.run("put", tree / "sub")
    shutil.rmtree(tree / "sub")
    nlds.run("put", tree / "a.txt")


def test_a_get_by_tag_or_by_a_list_of_one_line_works(nlds, tree, out, tmp_path):
    nlds.run("put", "-t", "a:1,b:2", tree)
    assert len(nlds.holdings("-t", "a:1,b:2")) == 1
    assert "No holding" in nlds("list", "-t", "a:1,b:3", code=2).err
    (tmp_path / "list").write_text(f"{tree}/a.txt\n")
    nlds.run("getlist", "-r", out, "-t", "a:1,b:2", tmp_path / "list")
    assert os.listdir(out / tree.relative_to("/")) == ["a.txt"]
    assert "tags            : a : 1" in nlds("get", "-r", out, "-t", "a:1", tree / "b.dat").out


def test_a_missing_file_fails_alone_and_stat_lists_it_with_no_selector(nlds, tree, tmp_path):
    (tmp_path / "list").write_text("\n".join(f"{tree}/{name}" for name in ("a.txt", "gone", "b.dat")))
    record = nlds.run("putlist", tmp_path / "list", state="COMPLETE_WITH_ERRORS")
    assert nlds("stat", "-F").out == nlds("stat", "-F", "-i", record["id"]).out == f"{tree}/gone\n"
    assert nlds.found() == [f"{tree}/a.txt", f"{tree}/b.dat"]


def test_meta_reports_old_and_new_and_changes_all_or_nothing(nlds, tree):
    nlds.run("put", "-l", "old", "-t", "k:v", tree)
    for selector, old, new in (
        (("-i", nlds.holdings()[0]["id"]), "old", "new"),
        (("-l", "new"), "new", "newer"),
    ):
        (changed,) = nlds("meta", *selector, "-L", new, "-j").json["data"]["holdings"]
        assert (changed["old_meta"]["label"], changed["new_meta"]["label"]) == (old, new)
    assert "no tag 'unknown'" in nlds("meta", "-l", "newer", "-T", "a:1", "-D", "unknown:1", code=2).err
    nlds.run("put", "-l", "other", "-t", "k:v", tree)
    assert "2 holdings match" in nlds("meta", "-t", "k:v", "-L", "same", code=2).err
    nlds("meta", "-t", "k:v", "-D", "k:another")
    assert [(one["label"], one["tags"]) for one in nlds.holdings()] == [
        ("other", {"k": "v"}),
        ("newer", {"k": "v"}),
    ]
    assert "does not name a holding" in nlds("meta", "-T", "a:1", code=2).err


def test_times_are_those_of_the_request(nlds, tree):
    before = datetime.now().astimezone()
    record = nlds.run("put", tree)
    for time in (record["creation_time"], nlds.holdings()[0]["date"]):
        assert before <= datetime.fromisoformat(time).astimezone() <= datetime.now().astimezone()


def test_only_a_manager_puts_into_or_changes_another_members_holding(site, nlds, nlds_for, tree):
    nlds.run("put", "-l", "adas", tree / "a.txt")
    number = nlds.holdings()[0]["id"]
    member, manager = (
        nlds_for(site.account("bo", groups=["g1"])),
        nlds_for(site.account("cy", groups=[], manages=["g1"])),
    )
    refused = member.run("put", "-i", number, tree / "b.dat", state="FAILED")
    assert "only its owner" in refused["failed"][f"{tree}/b.dat"]
    assert (refused["reply"]["success"], "only its owner" in refused["reply"]["msg"]) == (False, True)
    assert "only its owner" in member("meta", "-i", number, "-L", "mine", code=2).err
    manager.run("put", "-i", number, tree / "sub")
    manager("meta", "-i", number, "-T", "seen:yes")
    assert nlds.found("-t", "seen:yes") == [f"{tree}/sub/c.txt", f"{tree}/a.txt"]


def test_a_get_leaves_a_changed_file_alone_and_says_so(nlds, tree, out):
    nlds.run("put", tree)
    (tree / "a.txt").write_bytes(b"a day's work")
    assert "move it away" in nlds.run("get", tree / "a.txt", state="FAILED")["failed"][f"{tree}/a.txt"]
    assert (tree / "a.txt").read_bytes() == b"a day's work"
    trees.build(out / tree.relative_to("/"), {"b.dat": b"in the way"})
    assert nlds.run("get", "-r", out, tree, state="COMPLETE_WITH_ERRORS")["failed"].keys() == {
        f"{tree}/b.dat"
    }


def test_the_clients_keys_and_token_are_kept_nowhere(capfd, nlds, site, tree):
    nlds.configure("object_storage", access_key="the-access-key", secret_key="the-secret-key")
    nlds.run("put", tree)
    nlds.run("get", tree / "a.txt")
    token = json.loads((nlds.home / ".nlds-token").read_text())["access_token"]
    log = capfd.readouterr().err
    assert "ada PUT /api/1.0.0/files/ 202" in log
    for kept in (
        log.encode(),
        bytes_in(site.home / "store"),
        *(file.read_bytes() for file in site.home.glob("catalog.db*")),
    ):
        assert not any(secret in kept for secret in (b"the-access-key", b"the-secret-key", token.encode()))


def test_a_label_that_is_used_in_another_group_names_that_group(nlds, tree):
    nlds.run("put", "-l", "test", "-g", "g1", tree / "a.txt")
    refused = nlds.run("put", "-l", "test", "-g", "g2", tree / "b.dat", state="FAILED")
    assert "belongs to the group 'g1'" in refused["failed"][f"{tree}/b.dat"]
    nlds.run("put", "-l", "other", "-g", "g2", tree / "b.dat")


def test_stat_has_the_label_from_the_first_poll_and_finds_jobs_by_theirs(site, nlds_for, tree):
    nlds = nlds_for(site.start(["web"]).account("ada"))
    nlds("put", "-l", "h", "-b", "j", tree)
    queued = nlds("stat").out
    assert ("label           : h\n" in queued, "state           : QUEUED" in queued) == (True, True)
    site.archive.run(["index"], once=True)
    assert "state           : TRANSFER_PUTTING" in nlds("stat").out
    site.archive.run(ROLES[1:], once=True)
    nlds("get", "-l", "h", "-b", "jj", tree / "a.txt")
    assert [one["label"] for one in nlds("stat", "-j").json["data"]["records"]] == ["h", "h"]
    assert [one["api_action"] for one in nlds("stat", "-j", "-b", "j").json["data"]["records"]] == ["put"]
    site.archive.cancel(2)
    assert nlds("stat", "-F", "-b", "jj").out == f"{tree}/a.txt\n"


def test_overlapping_paths_are_stored_once_and_each_has_a_url(ada, nlds, tree, tmp_path):
    (tmp_path / "list").write_text(f"{tree}/sub\n{tree}/sub/c.txt\n")
    nlds.run("putlist", "-l", "h", tmp_path / "list")
    assert [ada("GET", url).content for url in nlds.found("-U", "-l", "h")] == [b"gamma"]
    assert "No file at /nothing was found" in nlds("find", "-p", "/nothing", code=2).err


def test_the_keys_are_gone_before_the_application_sees_the_request(ada, site, tree):
    """A request that differs only in its keys counts as a repeat."""
    query = {"user": "ada", "group": "g1", "transaction_id": "904ef483-1b24-4d1d-a23f-75187e8aac64"}
    for key in ("one", "another"):
        keys = {"access_key": key, "secret_key": key}
        ada("PUT", f"{site.url}/api/1.0.0/files/", 202, params=query | keys, json={"filelist": [str(tree)]})
    assert len(list(site.archive.jobs())) == 1


def test_no_odd_value_is_a_server_error(ada, site):
    for text in ("", "\0", "\ud800", "9" * 30, "{(a:,}", "x" * 300):
        _send_everywhere(ada, site, text)


def _send_everywhere(ada, site, text):
    body = {"filelist": [text, "/a"], "label": text, "new_label": text, "state": [text], "api_action": [text]}
    body |= {name: {text: text} for name in ("tag", "new_tag", "del_tag")}
    common = {"user": "ada", "group": "g1", "transaction_id": "904ef483-1b24-4d1d-a23f-75187e8aac64"}
    for route in (
        "PUT files",
        "GET files",
        "PUT files/getlist",
        "GET catalog/list",
        "GET catalog/find",
        "POST catalog/meta",
        "GET status",
    ):
        method, path = route.split()
        for name in ("label", "holding_id", "id", "tag", "path", "target", "job_label", "limit", "group"):
            query = common | {"filepath": "/a", "regex": name == "label", name: text.encode(errors="replace")}
            answer = ada(method, f"{site.url}/api/1.0.0/{path}/", "any", params=query, json=body)
            assert answer.status_code < 500, (route, name)

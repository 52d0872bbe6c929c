"""Every command of NLDS's real client, with its options."""

import json
import os
import shutil
import socket

import pytest

from tests.support import trees
from tests.support.services import free_port
from tests.support.web import PASSWORD, Nlds


@pytest.fixture
def ada(site):
    return site.start().account("ada", groups=("climate", "ocean"))


@pytest.fixture
def nlds(ada, nlds_for):
    return nlds_for(ada, "climate")


def lines(path, *paths, ending="\n"):
    path.write_bytes(os.fsencode("".join(f"{one}{ending}" for one in paths)))
    return path


def test_every_command_end_to_end(backend, site, ada, nlds, tmp_path):
    tree = trees.build(
        site.root / "s", {"a.txt": b"alpha", "sub": {"b.txt": b"beta"}, "zero": b"", "empty": {}}
    )
    (tree / "link").symlink_to("a.txt")
    (out := site.root / "out").mkdir()
    restored = out / tree.relative_to("/")

    put = nlds.run("put", "-l", "demo", "-b", "first", "-t", "site:north,year:2026", tree)
    assert (put["api_action"], put["job_label"], put["label"], put["group"]) == (
        "put",
        "first",
        "demo",
        "climate",
    )
    (holding,) = nlds.holdings("-l", "demo")
    assert (holding["tags"], holding["transactions"]) == (
        {"site": "north", "year": "2026"},
        [put["transaction_id"]],
    )
    assert f"transaction id  : {put['transaction_id']}" in nlds("list", "-i", holding["id"]).out

    more = trees.build(site.root / "more", {"c": b"gamma", "d": b"delta"})
    second = nlds.run("putlist", "-i", holding["id"], lines(tmp_path / "list", more / "c", more / "d"))
    assert (second["api_action"], second["label"]) == ("putlist", "demo")
    files = [str(tree / name) for name in ("a.txt", "link", "sub/b.txt", "zero")]
    assert nlds.found("-l", "demo") == [str(more / "c"), str(more / "d"), *files]
    assert nlds.found("-n", second["transaction_id"], "--ascending", "-L", 3) == files[:3]
    table = nlds("find", "-t", "site:north").out.splitlines()
    assert [row.split()[-2] for row in table[2:]] == ["O", "O", "O", "L", "O", "O"]
    (url,) = nlds.found("-U", "-p", tree / "a.txt")
    assert ada("GET", url).content == b"alpha"

    assert nlds.run("get", "-r", out, tree / "a.txt")["api_action"] == "get"
    wanted = lines(tmp_path / "list", tree / "sub/b.txt", tree / "link", tree / "zero", tree / "empty")
    assert nlds.run("getlist", "-l", "demo", "-r", out, wanted)["api_action"] == "getlist"
    assert trees.describe(restored).keys() == trees.describe(tree).keys()
    assert trees.describe(restored / "sub") == trees.describe(tree / "sub")
    (more / "c").unlink()
    nlds.run("get", "c", folder=more)
    assert (more / "c").read_bytes() == b"gamma"

    assert (
        "{'site': 'south'}"
        in nlds("meta", "-l", "demo", "-L", "new", "-T", "site:south", "-D", "year:2026").out
    )
    rows = [row.split() for row in nlds("stat", "-0").out.splitlines()[2:]]
    assert [(row[2], row[4], row[5], row[6]) for row in rows] == [
        (action, "new", "100%", "COMPLETE") for action in ("put", "putlist", "get", "getlist", "get")
    ]


def test_lists_are_filtered_ordered_and_limited(site, ada, nlds, nlds_for):
    file = trees.build(site.root / "s", {"f": b"1"}) / "f"
    colleague = nlds_for(site.account("bo"))
    for client, label, group in ((nlds, "b", "climate"), (nlds, "a", "climate"), (nlds, "c", "ocean")):
        client.run("put", "-g", group, "-l", label, "-b", f"job-{label}", "-t", f"kind:{label}", file)
    file.write_bytes(b"newer")
    theirs = colleague.run("put", "-l", "a", "-b", "job-bo", file)
    again = nlds.run("put", "-l", "c", "-g", "ocean", file)
    unchanged = nlds.run("put", "-l", "c", "-g", "ocean", file)

    assert (nlds.labels(), nlds.labels("-0"), nlds.labels("-L", 1)) == (["a", "b"], ["b", "a"], ["a"])
    assert [(one["user"], one["label"]) for one in nlds.holdings("-A", "-l", "a")] == [
        ("bo", "a"),
        ("ada", "a"),
    ]
    assert nlds.labels("-t", "kind:b") == ["b"]
    for put in (again, unchanged):
        assert nlds.labels("-g", "ocean", "-n", put["transaction_id"]) == ["c"]
    assert len(nlds.found("-A", "-p", file)) == 3
    assert "No holding" in nlds("list", "-n", theirs["transaction_id"], code=2).err

    def jobs(*arguments):
        return [one["job_label"] for one in nlds("stat", "-j", *arguments).json["data"]["records"]]

    assert jobs("-A") == ["job-bo", "job-a", "job-b"]
    assert jobs("-A", "-i", theirs["id"]) == ["job-bo"]
    assert jobs("-x", "-b", "-[ab]$", "-0") == ["job-b", "job-a"]
    nlds.run("get", "-b", "lost", "-l", "a", site.root / "nothing", state="FAILED")
    assert jobs("-s", "COMPLETE", "-L", 1) == jobs("-c", "get", "-L", 1) == ["job-a"]
    assert jobs("-s", "FAILED", "-s", "INDEXING") == jobs("-a", "get") == ["lost"]
    assert "state        : FAILED" in nlds("stat", "-b", "lost", "-S").out
    assert "no holding has it" in nlds("stat", "-b", "lost", "-E").out
    assert "NOPE is not a state" in nlds("stat", "-s", "NOPE", code=2).err
    assert "No transaction matches" in nlds("stat", "-i", theirs["id"], code=2).err

    for options, content in ((["-A"], b"newer"), ([], b"1")):
        file.unlink()
        nlds.run("get", *options, file)
        assert file.read_bytes() == content


@pytest.mark.parametrize("command", ["putlist", "getlist"])
def test_a_list_file_may_be_saved_by_any_editor(site, nlds, tmp_path, command):
    tree = trees.build(site.root / "s", {"a": b"1", "b": b"2", "c": b"3"})
    (out := site.root / "out").mkdir()
    listed = lines(tmp_path / "list", f"\ufeff{tree}/a", "", "", "", f"{tree}/b", "", "", ending="\r\n")
    if command == "putlist":
        nlds.run("putlist", listed, folder=tree)
        assert nlds.found() == [f"{tree}/a", f"{tree}/b"]
    else:
        nlds.run("put", tree)
        nlds.run("getlist", "-r", out, listed)
        assert sorted(os.listdir(out / tree.relative_to("/"))) == ["a", "b"]


def test_a_put_to_a_holding_keeps_its_tags_and_its_earlier_files(site, ada, nlds):
    file = trees.build(site.root / "s", {"f": b"old"}) / "f"
    nlds.run("put", "-l", "h", "-t", "k:1", file)
    (old_url,) = nlds.found("-U")
    file.write_bytes(b"new")
    record = nlds.run("put", "-l", "h", "-t", "k:2,more:3", file, state="COMPLETE_WITH_WARNINGS")
    assert record["warnings"] == [
        "the tag k already exists and keeps its value 1; use `nlds meta` to change the value"
    ]
    assert nlds.holdings()[0]["tags"] == {"k": "1", "more": "3"}
    assert [ada("GET", url).content for url in (old_url, *nlds.found("-U"))] == [b"old", b"new"]


def test_awkward_names_and_paths_through_links_come_back(site, nlds):
    tree = trees.build(site.root / "s", {os.fsdecode(b"Th\xe9r\xe8se"): b"1", "a\nb": b"2", "ü %20&?": b"3"})
    (site.root / "short").symlink_to(site.root)
    (out := site.root / "out").mkdir()
    nlds.run("put", "-l", "h", site.root / "short/s")
    assert rf"{tree}/Th\xe9r\xe8se" in nlds.found()
    nlds.run("get", "-r", out, site.root / "short/s/ü %20&?")
    nlds.run("get", "-l", "h", "-r", out, "-x", "/s/[^/]*$")
    assert trees.describe(out / tree.relative_to("/")).keys() == trees.describe(tree).keys()


def test_holdings_from_other_clients_show_too_and_transaction_ids_outlive_the_catalog(
    site, ada, nlds, longhold, tmp_path
):
    file = trees.build(site.root / "s", {"f": b"1"}) / "f"
    ada.put(file, label="api", group="climate")
    (made_up,) = nlds.holdings()[0]["transactions"]
    assert nlds.labels("-n", made_up) == ["api"]
    (record,) = nlds("stat", "-j").json["data"]["records"]
    assert nlds("stat", "-j", "-n", record["transaction_id"]).json["data"]["records"] == [record]
    put = nlds.run("put", "-l", "kept", file)
    config = tmp_path / "other.toml"
    config.write_text(f"catalog.url = 'sqlite:///{tmp_path}/new.db'")
    longhold("--config", config, "rebuild")
    assert (
        longhold("--config", config, "meta", "kept", "--json").json["newest"]["reference"]
        == put["transaction_id"]
    )


def test_another_user_group_or_tenancy_is_refused_with_a_reason(site, nlds):
    assert "not a member of the group strangers" in nlds("list", "-g", "strangers", code=2).err
    assert "the token belongs to ada" in nlds("list", "-u", "bo", code=2).err
    with socket.create_server(("127.0.0.1", 0)) as object_store:
        nlds.configure("object_storage", tenancy=f"127.0.0.1:{object_store.getsockname()[1]}")
        assert "does not have the tenancy" in nlds("put", site.root, code=2).err
        object_store.setblocking(False)
        with pytest.raises(BlockingIOError):
            object_store.accept()
    assert list(site.archive.jobs()) == []


def test_an_old_token_is_renewed_and_a_revoked_one_is_not(site, nlds):
    file = nlds.home / ".nlds-token"
    assert [path.stat().st_mode & 0o777 for path in nlds.home.iterdir()] == [0o600] * 2
    file.write_text(json.dumps(json.loads(file.read_text()) | {"access_token": "longhold_too-old"}))
    assert "No holding" in nlds("list", code=2).err
    assert "too-old" not in file.read_text()
    site.archive.tokens.remove(next(one.id for one in site.archive.tokens.all() if one.kind == "refresh"))
    assert "Could not obtain an Oauth2 token" in nlds("list", code=2, typed="anything\n").err


def test_init_leaves_a_working_config_and_token_before_it_misses_its_object_store(
    site, nlds_driver, tmp_path
):
    site.start().account("daemon", groups=["daemon"], password=PASSWORD)
    nlds = Nlds(nlds_driver, tmp_path)
    init = ("init", "-U", site.url, "-u", "daemon", "-g", "daemon")
    assert "tenancy keyword not in" in nlds(*init, typed=f"{PASSWORD}\n", code=2).err
    nlds.run("put", trees.build(site.root / "s", {"f": b"1"}))


def test_a_get_gives_what_the_last_put_saw_even_if_that_found_it_unchanged(site, nlds):
    current, aside = trees.build(site.root / "current", {"f": b"good"}), site.root / "aside"
    nlds.run("put", "-l", "a", current)
    current.rename(aside)
    nlds.run("put", "-l", "b", trees.build(current, {"f": b"trial"}))
    shutil.rmtree(current)
    nlds.run("put", "-l", "a", aside.rename(current))
    shutil.rmtree(current)
    nlds.run("get", current / "f")
    assert (current / "f").read_bytes() == b"good"


def test_a_tenancy_that_the_server_lists_is_taken(site, nlds_for):
    nlds = nlds_for(site.start(nlds__tenancies=[tenancy := f"127.0.0.1:{free_port()}"]).account("ada"))
    nlds.configure("object_storage", tenancy=tenancy)
    nlds.run("put", trees.build(site.root / "tree", {"a": b"1"}))

import base64
import hashlib
import os
import subprocess

import pytest

from tests.support import trees
from tests.support.faults import lose_catalog, rot


def test_the_basic_commands_work_together(longhold, tree, out):
    assert "longhold put PATH" in longhold("ls").err
    put = longhold("put", "tree", "--tag", "year:2024")
    assert put.out == "Done: stored 6 files (8.7 kB), 1 link and 4 folders as version 1 of 'tree'. (job 1)\n"
    assert put.err == ""
    assert longhold("ls").out.splitlines()[1].endswith("year:2024")
    assert "tree/latest -> raw/b.dat" in longhold("ls", "tree").out
    assert longhold("find", "*.nc").out.splitlines()[1].endswith(f"{tree}/raw/deep/c.nc")
    assert longhold("diff", "tree", "tree").out.startswith(f"Yes, you may delete {tree}.")
    assert "Tag:       place:lab" in longhold("meta", "tree", "--label", "final", "--tag", "place:lab").out
    assert "restored 6 files" in longhold("get", "final", "--target", "out").out
    assert "found no damage" in longhold("verify").out
    assert [line.split()[1] for line in longhold("status").out.splitlines()] == [
        "KIND",
        "verify",
        "get",
        "put",
    ]
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_every_command_answers_in_json(longhold, home, tree):
    def json(*arguments, code=0):
        return longhold(*arguments, "--json", code=code).json

    assert json("put", "tree", "--dry-run")["tally"]["files"] == 6
    assert json("put", "tree", "typo", "--label=tree", code=3)["findings"][0]["code"] == "missing"
    assert json("retry", 1, code=3)["tally"]["unchanged"] == 11
    assert json("ls")["holdings"][0]["newest"]["size"] == 8711
    assert json("ls", "tree", "--versions")["versions"][0]["finished"]
    assert len(json("ls", "tree")["entries"]) == 11
    assert json("find", "notes.txt")["entries"][0]["sha256"] == hashlib.sha256(b"first words").hexdigest()
    assert json("diff", "tree", "tree")["safe"]
    assert json("meta", "tree", "--tag", "a:b:c")["tags"] == {"a": "b:c"}
    assert json("get", "tree", "--target=out", "--dry-run")["items"][0]["action"] == "restore"
    assert json("get", "tree", "--target=out")["state"] == "done"
    assert json("verify")["tally"]["packs"] == 1
    assert json("migrate")["tally"]["packs"] == 0
    assert [job["id"] for job in json("status")["jobs"]] == [4, 3, 2, 1]
    assert [step["name"] for step in json("status", 1)["steps"]] == [
        "queued",
        "partial",
        "resumed",
        "partial",
    ]
    assert json("cancel", 2, code=1)["error"]["code"] == "conflict"
    lose_catalog(home)
    assert json("rebuild")["entries"] == 11


def test_awkward_names_take_one_line_and_can_be_typed_back(longhold, tmp_path, out):
    trees.build(tmp_path / "odd", {b"caf\xe9\n\x1b[2J": b"x"})
    longhold("put", "odd")
    shown = longhold("ls", "odd").out.splitlines()[1].split()[-1]
    assert shown == r"odd/caf\xe9\n\x1b[2J"
    entry = longhold("ls", "odd", "--json").json["entries"][1]
    assert base64.b64decode(entry["path_base64"]).endswith(b"/caf\xe9\n\x1b[2J")
    longhold("get", "odd", shown, "--target", out)
    assert os.listdir(bytes(out / "odd")) == [b"caf\xe9\n\x1b[2J"]


def test_paths_from_a_list(longhold, tree, out):
    longhold("put", "--from", "-", "--label", "some", stdin=b"tree/notes.txt\r\ntree/raw/deep\r\n")
    longhold("get", "some", "--target", out)
    assert sorted(trees.files_in(out)) == ["notes.txt", "raw/deep/c.nc"]


def test_damage_shows_in_the_exit_codes(longhold, home, tree):
    longhold("put", "tree")
    rot(home / "store", b"first words")
    verified = longhold("verify", code=1).out
    assert (
        f"{tree}/notes.txt: the archived copy of this file (version 1 of the holding 'tree') is lost"
        in verified
    )
    assert "To repair the damage" not in verified
    assert longhold("diff", "tree", "tree", code=1).out.splitlines()[-1].startswith("No, do not delete")
    assert longhold("get", "tree", "--target=out", code=3).out.startswith("Done in part")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["put"], 2, "no path was given"),
        (["put", "tree", "--tag", "year"], 2, "Write a tag as NAME:VALUE"),
        (["put", "tree", "--label", ""], 2, "the label is empty"),
        (["put", "typo"], 1, "no such file or directory"),
        (["get", "tree"], 2, "--target"),
        (["get", "trea", "--target=out"], 1, "Did you mean 'tree'?"),
        (["get", "tree", "--target=tree/notes.txt"], 1, "not a directory"),
        (["ls", "--versions"], 2, "need the LABEL"),
        (["diff", "tree", "typo"], 1, "cannot be compared"),
        (["status", 10**30], 1, "there is no job or ticket"),
        (["retry", 1], 1, "nothing to retry"),
    ],
)
def test_mistakes_get_a_cause_and_an_exit_code(longhold, tree, arguments, code, message):
    longhold("put", "tree")
    result = longhold(*arguments, code=code)
    assert message in result.err
    assert result.out == ""


def test_verify_in_a_mistyped_home_does_not_say_that_all_is_well(longhold):
    assert "no data has been archived" in longhold("verify", code=1).err


def test_a_closed_pipe_ends_a_listing_quietly(longhold, tmp_path):
    longhold("put", trees.build(tmp_path / "many", {f"{n:0100}": b"" for n in range(2000)}))
    process = longhold.start("find", "*")
    head = subprocess.run(["head", "-1"], stdin=process.stdout, capture_output=True, text=True)
    process.stdout.close()
    assert head.stdout.startswith("LABEL")
    assert process.stderr.read() == ""


def test_the_demo_restores_a_real_tree_and_leaves_the_home_alone(longhold, home):
    result = longhold.finish(longhold.start("demo", "--json")).json
    results = {step["command"].split()[1]: step["result"] for step in reversed(result["steps"])}
    put, deposited = results["put"]["tally"]["files"], results["deposit"]["tickets"][0]["tally"]["files"]
    assert result["identical_files"] == put + deposited > 500
    assert len(results["search"]["results"]) == 1
    assert not home.exists()


def test_a_store_is_not_mistaken_for_a_home(longhold, home, tree):
    longhold("put", tree)
    longhold.home = home / "store"
    assert "is a store, and not the archive's home" in longhold("ls", code=2).err

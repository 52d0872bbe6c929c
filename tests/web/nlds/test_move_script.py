"""scripts/move-from-nlds with NLDS's real client. longhold's own server stands in for NLDS's."""

import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from longhold import Archive
from tests.support import trees
from tests.support.waiting import wait_for
from tests.support.web import peer

SCRIPT = Path(__file__).parents[3] / "scripts/move-from-nlds"


@pytest.fixture
def nlds(site, nlds_for):
    return nlds_for(site.start().account("ada"))


@pytest.fixture
def new(tmp_path):
    with Archive(tmp_path / "new") as archive:
        yield archive


@pytest.fixture
def staging(site):
    return site.root / "staging"


@pytest.fixture
def move(nlds, new, staging, monkeypatch, capsys):
    """Return a function that runs the script in this process. Its `change` may alter each reply, or raise."""

    def move(target=staging, code=0, change=lambda command, answer: answer):
        def call(*arguments):
            return change(arguments[0], nlds(*arguments, "--json").json)

        main = runpy.run_path(SCRIPT)["main"]
        main.__globals__["nlds"] = call  # The same client, without a new Python process for each call.
        with monkeypatch.context() as patch:
            patch.setenv("LONGHOLD_HOME", str(new.home))
            patch.setattr(sys, "argv", ["move-from-nlds", str(target)])
            capsys.readouterr()
            assert main() == code
        return capsys.readouterr().out

    return move


def contents(archive, label="run"):
    files = (entry for entry in archive.entries(label) if entry.has_content)
    return {os.path.basename(os.fsdecode(one.path)): b"".join(archive.read(label, one.path)) for one in files}


def test_a_later_run_moves_just_the_new_files_even_to_a_renamed_holding(site, nlds, new, move, staging):
    tree = trees.build(site.root / "tree", {"a": b"1", "changed": b"1"})
    (tree / "link").symlink_to("a")
    (tree / "twin").hardlink_to(tree / "a")
    nlds.run("put", "-l", "run", tree)
    assert move() == "run: moved\n"
    new.update("run", new_label="renamed")
    (tree / "changed").write_bytes(b"2")
    (tree / "added").write_bytes(b"3")
    nlds.run("put", "-l", "run", tree)
    assert move() == "run: moved\n"
    assert contents(new, "renamed") == {"a": b"1", "twin": b"1", "changed": b"2", "added": b"3"}
    assert max(new.jobs(), key=lambda job: job.id).tally.files == 2
    assert move() == ""
    assert not staging.exists()


def test_files_that_arrive_during_the_run_are_moved(site, nlds, new, move):
    def add_one(command, answer):
        if command == "getlist" and not (site.root / "late").exists():
            nlds.run("put", "-l", "run", trees.build(site.root / "late", {"b": b"2"}))
        return answer

    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"1"}))
    assert move(change=add_one) == "run: moved\n"
    assert contents(new) == {"a": b"1", "b": b"2"}


def test_more_files_than_the_client_lists_by_default(site, nlds, new, move):
    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {str(n): b"" for n in range(1001)}))
    move()
    assert sum(entry.kind == "file" for entry in new.entries("run")) == 1001


def test_a_killed_run_is_resumed(site, nlds, new, move, staging, tmp_path):
    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"whole"}))
    (wrapper := tmp_path / "nlds").write_text(
        f'#!/bin/sh\n[ "$1" = stat ] && exec kill -KILL $PPID\nexec {peer("nlds")} "$@"\n'
    )
    wrapper.chmod(0o755)
    environment = {"HOME": nlds.home, "PATH": f"{tmp_path}:/bin", "LONGHOLD_HOME": new.home}
    assert subprocess.run([sys.executable, SCRIPT, staging], env=environment).returncode == -signal.SIGKILL
    restored = staging / site.root.relative_to("/") / "tree/a"
    wait_for(lambda: all(job.ended for job in site.archive.jobs()))
    restored.write_bytes(b"wh")
    assert move() == "run: moved\n"
    assert contents(new) == {"a": b"whole"}


def test_a_put_that_was_cut_short_is_finished(site, nlds, new, move, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"1"}))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("longhold.nearline.put.Put.finish", interrupt)
        move()
    assert not new.holding("run").newest.finished
    assert move() == "run: moved\n"
    assert new.holding("run").newest.finished


def test_a_folder_of_other_files_is_left_alone(site, nlds, move, capsys):
    nlds.run("put", "-l", "run", tree := trees.build(site.root / "tree", {"a": b"1"}))
    with pytest.raises(SystemExit, match="2"):
        move(tree)
    assert "Give a new folder" in capsys.readouterr().err
    assert os.listdir(tree) == ["a"]
    assert move() == "run: moved\n"


def test_a_second_run_leaves_the_folder_of_a_running_one_alone(site, nlds, move, capsys):
    def start_another(command, answer):
        if command == "getlist":
            with pytest.raises(SystemExit, match="2"):
                move()
            assert "Wait for it to end" in capsys.readouterr().err
        return answer

    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"1"}))
    assert move(change=start_another) == "run: moved\n"
    assert move() == ""


def test_an_unrelated_holding_with_the_same_label_is_left_alone(site, nlds, new, move):
    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"1"}))
    new.put(trees.build(site.root / "other", {"b": b"2"}), "run")
    assert "Rename it" in move(code=3)
    new.update("run", new_label="other")
    assert move() == "run: moved\n"
    assert (contents(new), contents(new, "other")) == ({"a": b"1"}, {"b": b"2"})


def test_a_newer_file_in_the_old_place_is_not_overwritten(site, nlds, new, move):
    nlds.run("put", "-l", "run", tree := trees.build(site.root / "tree", {"same": b"1", "newer": b"2"}))
    (tree / "newer").write_bytes(b"3")
    assert f"{tree}/newer differs from NLDS's copy. Move it away" in move("/", code=3)
    assert (tree / "newer").rename(site.root / "kept").read_bytes() == b"3"
    assert move("/") == "run: moved\n"
    assert contents(new) == {"same": b"1", "newer": b"2"}
    assert sorted(os.listdir(tree)) == ["newer", "same"]


def test_a_file_that_arrives_short_is_not_called_moved(site, nlds, new, move, staging):
    def cut_short_and_split(command, answer):
        if command == "stat":
            parts = answer["data"]["records"][0]["sub_records"]
            if [part["state"] for part in parts] == ["COMPLETE"]:
                next(staging.rglob("a")).write_bytes(b"wh")
            parts.append({"state": "SPLIT"})  # NLDS's own server has such batches.
        return answer

    nlds.run("put", "-l", "run", trees.build(site.root / "tree", {"a": b"whole"}))
    assert "a did not arrive with the size that NLDS lists" in move(code=3, change=cut_short_and_split)
    assert move() == "run: moved\n"
    assert contents(new) == {"a": b"whole"}

import os
import random
import subprocess

import pytest

from longhold.fs.ignore import IgnoreRules
from longhold.fs.walk import ArchivePaths, Excludes, Walk
from tests.support import trees
from tests.support.commands import need

RULES = "# Scratch files\n*.tmp\nMüll/\n!keep.tmp\n"
FILES = {"a.tmp": b"", "keep.tmp": b"", "data": b"", "Müll": {"1": b"", "deep": {"2": b""}}}


def walked(top):
    walk = Walk([bytes(top)], Excludes([]), ArchivePaths([], []).marks(), ignore=IgnoreRules())
    return {os.path.relpath(path, bytes(top)).decode() for path, _ in walk if os.path.isfile(path)}


@pytest.mark.parametrize("seed", range(30))
def test_the_same_files_are_ignored_as_by_git(tmp_path, seed):
    need("git")
    rng, leaf = random.Random(seed), {"a.o": b"", "b.c": b"", "x y": b"", "#z": b""}
    top = trees.build(tmp_path / "top", leaf | {"d": leaf | {"e": leaf, "d": leaf}, "e": leaf | {"d": leaf}})
    patterns = [
        "*",
        "*/",
        "*.o",
        "/a.o",
        "d",
        "d/",
        "/e/",
        "d/e",
        "d/*",
        "d/**",
        "**/d",
        "**/e/*.c",
        "d/**/a.o",
        "[ab].?",
        "\\#z",
        "x\\_y",
        "*.c",
    ]
    for folder in (top, top / "d"):
        rules = (
            rng.choice(["", "", "!"]) + rng.choice(patterns).replace("_", " ")
            for _ in range(rng.randint(1, 4))
        )
        (folder / ".longholdignore").write_text("\n".join(rules))
    git = ["git", f"--git-dir={tmp_path}/git", f"--work-tree={top}"]
    subprocess.run([*git, "init", "-q"], check=True)
    listed = subprocess.check_output(
        [*git, "ls-files", "-oz", "--exclude-per-directory=.longholdignore"], cwd=top, text=True
    )
    assert walked(top) == set(filter(None, listed.split("\0"))), [
        path.read_text() for path in top.rglob(".long*")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("is_option", [False, True])
def test_rules_work_as_editors_save_them(longhold, tmp_path, encoding, is_option):
    top = trees.build(tmp_path / "top", FILES)
    file = tmp_path / "rules" if is_option else top / ".longholdignore"
    file.write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    assert (
        "3 files ignored" in longhold("put", top, *["--exclude-from", file] * is_option).out.splitlines()[-1]
    )
    assert [line.split("/")[-1] for line in longhold("ls", "top").out.splitlines()][-2:] == [
        "data",
        "keep.tmp",
    ]
    assert "No, do not delete" in longhold("diff", "top", top, code=1).out


def test_the_count_comes_through_a_server_and_the_files_can_be_turned_off(either, tmp_path):
    top = trees.build(tmp_path / "top", FILES | {".longholdignore": RULES.encode(), b"\xff.tmp": b""})
    assert either.put(top).tally.ignored == 4
    tally = either.put(top, ignore_files=False).tally
    assert (tally.ignored, tally.files) == (0, 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RULES.encode("cp1252"), "not UTF-8"),
        (b"a\n" * 6000, "limit"),
        (b"#" * 2**19, "limit"),
        (trees.Link("../x"), "link"),
        (b"a\\", "not valid"),
    ],
    ids=["ANSI", "many", "large", "link", "pattern"],
)
def test_nothing_is_taken_from_a_folder_whose_rules_cannot_be_read(longhold, tmp_path, content, cause):
    top = trees.build(tmp_path / "top", {"data": b"", "sub": {".longholdignore": content, "secret": b""}})
    assert cause in longhold("put", top, code=3).err
    assert "secret" not in longhold("ls", "top").out


def test_a_pattern_with_many_stars_does_not_take_exponential_time(tmp_path):
    top = trees.build(tmp_path / "top", {"a" * 200: b"", ".longholdignore": b"*a" * 30 + b"*b"})
    assert "a" * 200 in walked(top)


def test_quiet_prints_only_when_something_is_wrong(longhold, tree):
    for words in (["put", tree], ["migrate"], ["verify"], ["prune", "tree", "--keep-last", 1], ["purge"]):
        assert longhold(*words, "--quiet")[1:] == ("", "")
    done = longhold("put", tree, "absent", "-l", "tree", "--quiet", code=3)
    assert (done.out, "absent" in done.err, "Done in part" in done.err) == ("", True, True)
    assert "no holding" in longhold("verify", "nothing", "-q", code=1).err

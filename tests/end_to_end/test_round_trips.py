"""Whatever a Linux file system can hold comes back, with longhold and without it."""

import os
import struct
import subprocess
import sysconfig
import tempfile
from functools import reduce
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longhold import Archive
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import packs_in
from tests.support.trees import Link, SameAs


def nested(names, leaf):
    return reduce(lambda inner, name: {name: inner}, reversed(names), leaf)


def named(*names):
    return {name: trees.noise(20, number) for number, name in enumerate(names)}


KINDS = {
    "not utf-8": {b"Th\xe9r\xe8se.pdf": b"1", b"\xff\xfe": {b"\x80": Link(b"../Th\xe9r\xe8se.pdf")}},
    "normal forms": named("Caf\u00e9", "Cafe\u0301", "\u212b", "\u00c5"),
    "line breaks": named("Icon\r", "a\nb", "a\r\nb", "a\u2028b", "a\x85b", "a\x0bb", "\x1b[2J"),
    "percent and plus": named("file%0A1.txt", "file\n1.txt", "%25", "%", "a+b", "a b"),
    "blanks and backslashes": named(" ", "a ", " a", "a\t", "a\u00a0", "a\\n", "\\"),
    "shell words": named("-rf", "*", "?", "[a]", "~", "~root", "$(x)", "'", '"', "..."),
    "case and emoji": named("a", "A", "🎧", "🌠", "Česká"),
    "long names": named("n" * 99, "n" * 100, "n" * 101, "n" * 255, "é" * 127, b"\xe9" * 255),
    "a path of 1,100 bytes": nested(["d" * 219] * 5, b"deep"),
    "a path beyond PATH_MAX": nested(["d" * 250] * 20, {"f": b"deep", "link": Link("t" * 4000)}),
    "300 levels": nested(["d"] * 300, b"deep"),
    "empty and hidden": {"a": {".mbox": b""}, "b": {}, "c": {"d": {}}},
    "links": {"out": Link("/etc"), "dangling": Link("none"), "loop": Link("loop"), "up": Link("..")},
    "hard links": {"a": b"x", "d": {"b": SameAs("a"), "c": SameAs("a")}, "e": b"", "f": SameAs("e")},
    "names of a bag": {"bagit.txt": b"x", "data": {"no-files.txt": b"y"}, "index.jsonl": b"z"},
    "sizes at the edges": {str(size): trees.noise(size) for size in (511, 512, 513, 2**20, 2**20 + 1)},
}


def check_all_ways_back(archive, tree, out):
    assert archive.put(tree, "it").state == "done"
    promises.check_round_trip(archive, "it", tree)
    assert archive.diff("it", tree).safe
    assert archive.put(tree, "it").tally.packs == 0
    promises.check_sound(archive)
    promises.check_with_outside_tools(archive.home / "store")
    assert promises.restore_without_longhold(archive.home / "store", out).stderr == ""
    assert trees.describe(out / "OUT" / archive.user / "it" / tree.relative_to("/")) == trees.describe(tree)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_trees(archive, tmp_path, out, kind):
    check_all_ways_back(archive, trees.build(tmp_path / "tree", KINDS[kind]), out)


def test_awkward_trees_through_a_cluster(cluster, archive, tmp_path, out):
    for kind, content in KINDS.items():
        trees.build(tmp_path / "tree" / kind, content)
    check_all_ways_back(archive, tmp_path / "tree", out)


@on_every_backend
def test_modes_times_and_attributes(archive, tree, out):
    for name, mode in (("notes.txt", 0o4751), ("empty", 0o400), ("raw", 0o3775), ("nothing-here", 0o700)):
        (tree / name).chmod(mode)
    times = {"notes.txt": -(10**18) + 1, "empty": 0, "raw": 10**19 + 7, "latest": 1_234_567_890_123_456_789}
    for name, time in times.items():
        os.utime(tree / name, ns=(time, time), follow_symlinks=False)
    os.setxattr(tree / "raw", b"user.\xe9", b"\0\xff")
    rights = [(1, 6, -1), (2, 4, 4321), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *right) for right in rights)
    os.setxattr(tree / "raw/b.dat", "system.posix_acl_access", acl)
    os.setxattr(tree / "raw", "system.posix_acl_default", acl)
    check_all_ways_back(archive, tree, out)


@on_every_backend
def test_owners(archive, tree, out, as_root):
    for number, name in enumerate(("notes.txt", "raw", "latest")):
        os.chown(tree / name, 2**21 + number, 2**32 - 2, follow_symlinks=False)
    (tree / "notes.txt").chmod(0o6755)
    (tree / "empty").chmod(0)
    check_all_ways_back(archive, tree, out)


def sparse_file(path, size):
    with path.open("wb") as file:
        file.seek(size // 2 + 5)
        file.write(b"x")
        file.truncate(size)
    return path


def test_holes_come_back_as_holes(archive, tmp_path, out):
    archive.put(original := sparse_file(tmp_path / "disk.img", 2**26))
    archive.get("disk.img", target=out)
    assert trees.describe(out / "disk.img") == trees.describe(original)
    assert (out / "disk.img").stat().st_blocks <= original.stat().st_blocks


def test_gnu_tar_knows_the_size_of_a_file_of_8_gib(archive, home, tmp_path):
    archive.put(sparse_file(tmp_path / "disk.img", 2**33))
    assert [entry.size for entry in archive.entries("disk.img")] == [2**33]
    assert f" {2**33} " in subprocess.check_output(["tar", "-tvf", *packs_in(home / "store")], text=True)


@on_every_backend
def test_many_files_in_one_directory_with_several_workers(open_archive, tmp_path):
    archive = open_archive("[jobs]\nworkers = 3\n[packs]\nmax_entries = 2000")
    tree = trees.build(tmp_path / "many", {str(number): b"%d" % number for number in range(7000)})
    job = archive.put(tree)
    assert (job.tally.files, job.tally.packs, len(archive.steps(job.id))) == (7000, 4, 2)
    promises.check_round_trip(archive, "many", tree)
    promises.check_sound(archive)


def test_pythons_standard_library(longhold, home, tmp_path, out):
    # A copy, since other tests may add to its caches meanwhile.
    library = Path(sysconfig.get_path("stdlib")).resolve()
    own = [path for path in library.iterdir() if path.name != "site-packages"]
    subprocess.run(["cp", "-a", *own, trees.build(tmp_path / "stdlib", {})], check=True)
    longhold("put", "stdlib", "--verify")
    longhold("get", "stdlib", "--target", out)
    original = trees.describe(tmp_path / "stdlib")
    assert len(original) > 500
    assert trees.describe(out / "stdlib") == original
    promises.check_with_outside_tools(home / "store")


names = st.one_of(
    st.binary(min_size=1, max_size=255), st.text(min_size=1, max_size=60).map(str.encode)
).filter(lambda name: name not in (b".", b"..") and not set(name) & set(b"/\0"))
leaves = st.one_of(st.binary(max_size=2000), names.map(Link))
folders = st.dictionaries(
    names,
    st.recursive(leaves, lambda inner: st.dictionaries(names, inner, max_size=4), max_leaves=12),
    max_size=6,
)


@settings(max_examples=10)
@given(st.lists(folders, min_size=1, max_size=3), st.integers(1, 9), st.randoms(use_true_random=False))
def test_random_trees_in_several_versions(states, entries_per_pack, random):
    with tempfile.TemporaryDirectory() as scratch:
        home, tree = trees.build(Path(scratch, "home"), {}), Path(scratch, "tree")
        (home / "longhold.toml").write_text(f"[packs]\nmax_entries = {entries_per_pack}")
        with Archive(home) as archive:
            versions = {}
            for number, state in enumerate(states):
                if number:
                    tree.rename(Path(scratch, f"old{number}"))
                trees.build(tree, state)
                for place, path in enumerate(sorted(tree.rglob("*"))):
                    if not path.is_symlink():
                        path.chmod(random.randrange(0o10000) | 0o700)
                        if path.is_file() and random.random() < 0.2:
                            os.link(path, tree / f"another name {place}")
                    os.utime(path, ns=(0, random.randrange(2**61)), follow_symlinks=False)
                versions[archive.put(tree, snapshot=True).version] = trees.describe(tree)
            for number, described in versions.items():
                promises.check_round_trip(archive, "tree", described, version=number)
            promises.check_sound(archive)
            promises.check_with_outside_tools(home / "store")

import os
import shutil
import subprocess

from tests.support import trees
from tests.support.faults import SMALL_PACKS, rot
from tests.support.promises import restore_without_longhold


def restored(out, archive, label, tree):
    return out / "OUT" / archive.user / label / tree.relative_to("/")


def test_the_script_restores_the_newest_version_with_true_names_and_links(open_archive, home, tree, out):
    archive = open_archive(SMALL_PACKS)
    trees.build(tree, {b"caf\xe9\n%41": b"awkward", "turns": {"into": b"a file"}})
    archive.put(tree, "draft")
    (tree / "notes.txt").write_bytes(b"second words")
    os.setxattr(tree / "notes.txt", "user.kind", b"\0text")
    shutil.rmtree(tree / "raw/deep")
    shutil.rmtree(tree / "turns")
    trees.build(tree, {"turns": b"a file"})
    archive.put(tree, "draft", snapshot=True)
    archive.update("draft", new_label="final")
    assert restore_without_longhold(home / "store", out).returncode == 0
    assert trees.describe(restored(out, archive, "final", tree)) == trees.describe(tree)


def test_the_script_names_a_damaged_file_and_restores_the_rest(archive, home, tree, out):
    archive.put(tree)
    rot(home / "store", b"first words")
    done = restore_without_longhold(home / "store", out)
    assert done.returncode == 1
    assert "notes.txt" in done.stderr
    (tree / "notes.txt").unlink()
    assert trees.files_in(restored(out, archive, "tree", tree)) == trees.files_in(tree)


def test_the_two_shell_lines_unpack_and_check_every_pack(archive, home, tree, out):
    archive.put(tree)
    lines = [
        line
        for line in (home / "store/README.txt").read_text().splitlines()
        if line.startswith(("    for pack", "    for bag"))
    ]
    out.mkdir()
    environment = os.environ | {"STORE": str(home / "store")}
    done = subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=out, env=environment, capture_output=True)
    assert (len(lines), done.returncode, done.stdout, done.stderr) == (2, 0, b"", b"")
    assert [path.read_bytes() for path in out.rglob("notes.txt")] == [b"first words"]

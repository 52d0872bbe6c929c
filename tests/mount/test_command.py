import errno
import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest


def is_mounted(folder):
    return f" {folder} ".replace("d here", r"d\040here") in Path("/proc/self/mounts").read_text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_unmounts_a_busy_folder(archive, tree, longhold, folder, ending):
    archive.put(tree)
    process = longhold.start("mount", folder, "--json")
    assert json.loads(process.stdout.readline()) == {"folder": str(folder)}
    assert is_mounted(folder)
    descriptor = os.open(folder / "tree/latest/tree/notes.txt", os.O_RDONLY)
    process.send_signal(ending)
    assert longhold.finish(process) == (0, "", "")
    assert not is_mounted(folder)
    with pytest.raises(OSError, match=os.strerror(errno.ENOTCONN)):
        os.read(descriptor, 5)
    os.closerange(descriptor, descriptor + 1)


def test_fusermount_ends_the_command(either, tree, run, folder):
    either.put(tree)
    process = run.start("mount", folder)
    assert f"at {folder}. To unmount" in process.stdout.readline()
    assert (folder / "tree/latest/tree/latest").read_bytes() == (tree / "latest").read_bytes()
    assert "already has a file system" in run("mount", folder, code=2).err
    subprocess.run(["fusermount3", "-u", folder], check=True)
    assert run.finish(process) == (0, "", "")


def test_a_new_mount_replaces_that_of_a_killed_command(archive, tree, longhold, folder):
    archive.put(tree)
    (killed := longhold.start("mount", folder)).stdout.readline()
    (fusermount,) = (one for one in psutil.Process(killed.pid).children() if one.name() == "fusermount3")
    fusermount.kill()  # It would remove the mount in most runs, but not in all.
    killed.kill()
    killed.wait()
    with pytest.raises(OSError, match=os.strerror(errno.ENOTCONN)):
        os.listdir(folder)
    process = longhold.start("mount", folder)
    assert "To unmount" in process.stdout.readline()
    assert os.listdir(folder) == ["tree"]
    process.terminate()
    assert longhold.finish(process) == (0, "", "")
    assert not is_mounted(folder)


def test_a_bad_mount_point_is_refused(archive, tree, longhold, folder, home):
    archive.put(tree)
    (home / "store/inside").mkdir()
    for place, reason in {
        "absent": "does not exist",
        tree: "is not empty",
        tree / "empty": "Not a directory",
        home / "store/inside": "inside one of the archive's stores",
        home: "would hide a folder that longhold uses",
    }.items():
        assert reason in longhold("mount", place, code=2).err


def test_what_is_missing_is_named(longhold, folder, monkeypatch):
    monkeypatch.setattr("longhold.mount.mount_point._DEVICE", "absent")
    assert "needs the device" in longhold("mount", folder, code=1).err
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert "package fuse3" in longhold("mount", folder, code=1).err
    monkeypatch.setattr("longhold.errors.find_spec", lambda _: None)
    error = longhold("mount", folder, "--json", code=1).json["error"]
    assert error["code"] == "missing-extra"
    assert "pip install '.[mount]'" in error["message"]

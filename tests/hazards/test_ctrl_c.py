"""Ctrl-C ends a command while it waits for something that never answers."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from longhold.cli.base import confirm
from tests.support.faults import packs_in
from tests.support.promises import check_sound
from tests.support.waiting import PATIENCE, wait_for


@pytest.fixture
def silent():
    """A server that takes connections, and never sends a byte."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        yield server


@pytest.fixture
def hung_mount(tmp_path):
    """A FUSE mount that no program serves. Each call on it hangs in the kernel, as on a dead NFS server."""
    libc, folder = ctypes.CDLL(None), tmp_path / "hung"
    folder.mkdir()
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs FUSE")
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device.fileno()
        if libc.mount(b"hung", bytes(folder), b"fuse", 0, options):
            pytest.skip("needs the right to mount")
        yield folder
    libc.umount2(bytes(folder), 2)  # MNT_DETACH


def test_while_an_xrootd_server_hangs(longhold, home, tree, silent, open_archive):
    url = f"root://127.0.0.1:{silent.getsockname()[1]}//data"
    open_archive(f'[stores.far]\nkind = "xrootd"\nurl = "{url}"\ntape = false\ntimeout_seconds = 3600')
    process = longhold.start("put", tree, "--json", env=os.environ | {"XRD_CONNECTIONWINDOW": "3600"})
    with silent.accept()[0]:
        process.send_signal(signal.SIGINT)
        assert longhold.finish(process, 130).json["error"]["code"] == "interrupted"


def test_while_a_mount_hangs(longhold, tree, hung_mount):
    process = longhold.start("put", hung_mount / "data")
    wait_for(lambda: "fuse" in Path(f"/proc/{process.pid}/wchan").read_text())
    process.send_signal(signal.SIGINT)
    assert "run the same command again" in longhold.finish(process, 130).err


def test_at_a_confirmation_prompt(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("click.termui.visible_prompt_func", interrupted)
    with pytest.raises(KeyboardInterrupt):
        confirm("Delete?")


_HANGING_STORE = """
import sys, threading
from pathlib import Path
from longhold.__main__ import main
from longhold.stores.directory import DirectoryStore

def hang(*_):
    Path("hanging").touch()
    threading.Event().wait()

def write(self, key, chunks, size, real=DirectoryStore.write):
    real(self, key, chunks, size)
    if key.startswith("packs/"):
        DirectoryStore.health = hang
        hang()

DirectoryStore.write = write
main()
"""


def test_while_the_clean_up_hangs_too_and_the_same_command_then_goes_on(longhold, archive, home, tree):
    command = [sys.executable, "-c", _HANGING_STORE, "--home", home, "put", tree]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(Path("hanging").exists)
            process.send_signal(signal.SIGINT)
            assert "run the same command again" in process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert (process.returncode, archive.job(1).state) == (130, "interrupted")
    longhold("put", tree)
    assert (archive.job(1).state, len(packs_in(home / "store"))) == ("done", 1)
    check_sound(archive)

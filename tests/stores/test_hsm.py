import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from longhold.errors import Offline, StoreUnavailable
from tests.support.faults import packs_in
from tests.support.promises import check_round_trip
from tests.support.store_servers import toml
from tests.support.trees import build, noise
from tests.support.waiting import wait_for


def test_a_missing_mount_is_down_and_nothing_is_written_there(make_store, tmp_path):
    (tmp_path / "mount/store").mkdir(parents=True)
    (tmp_path / "mount/store/stray").touch()
    store = make_store(
        {"kind": "hsm", "mount": str(tmp_path / "mount"), "path": str(tmp_path / "mount/store")}, False
    )
    for call in (store.create, lambda: store.write("a", [b"x"], 1), lambda: list(store.list("packs"))):
        with pytest.raises(StoreUnavailable, match="nothing is mounted"):
            call()
    assert os.listdir(tmp_path / "mount/store") == ["stray"]


def test_a_stub_is_offline_until_it_is_recalled(hsm, make_store, tmp_path):
    content, tape = noise(2**20), tmp_path / "tape"
    store = make_store(
        hsm | {"recall_command": ["sh", "-c", f'dd if={tape} of="$0" conv=notrunc status=none']}
    )
    store.write("a", [content], len(content))
    store.write("zeros", [bytes(2**20)], 2**20)
    tape.write_bytes(content)
    (stub := Path(hsm["path"], "a")).chmod(0o644)
    subprocess.run(["fallocate", "--punch-hole", "--length", str(2**20), stub], check=True)
    assert (store.is_ready("a"), store.is_ready("zeros")) == (False, True)
    with pytest.raises(Offline):
        store.read_all("a")
    store.recall(["a"])
    wait_for(lambda: stub.read_bytes() == content)
    assert store.read_all("a") == content


def punch_holes(path, *options):
    path.chmod(0o644)
    subprocess.run(["fallocate", *options, path], check=True)


def test_a_pack_with_few_blocks_is_online_if_the_file_system_has_only_left_out_zeros(hsm, open_archive):
    archive, tree = open_archive(toml(hsm=hsm)), build("data", {"zeros": bytes(2**22) + b"end"})
    archive.put(tree)
    (pack,) = packs_in(hsm["path"])
    punch_holes(pack, "--dig-holes")
    os.utime(pack, (0, 0))
    assert pack.stat().st_blocks * 512 < pack.stat().st_size / 10
    assert archive.verify().tally.packs == 1
    assert archive.stage("data").state == "done"
    check_round_trip(archive, "data", tree)


@pytest.mark.parametrize("kept", [0, 8192])
def test_an_old_stub_is_offline_also_if_it_keeps_the_beginning_of_its_file(hsm, make_store, kept):
    store = make_store(hsm)
    store.write("a", [noise(2**20)], 2**20)
    punch_holes(stub := Path(hsm["path"], "a"), "--punch-hole", f"--offset={kept}", f"--length={2**20}")
    os.utime(stub, (0, 0))
    assert not store.is_ready("a")


def test_a_new_file_whose_blocks_are_not_counted_yet_is_online(hsm, make_store, monkeypatch):
    store, stat = make_store(hsm), Path.stat
    store.write("a", [content := noise(2**20)], 2**20)

    def as_on_zfs(path, **options):
        status = stat(path, **options)
        return SimpleNamespace(st_size=status.st_size, st_mtime=status.st_mtime, st_blocks=1)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", as_on_zfs)
        assert store.read_all("a") == content

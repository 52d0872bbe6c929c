import os
import subprocess
from pathlib import Path

import pytest

from longhold.errors import Offline, StoreUnavailable
from tests.support.trees import noise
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

import os
import socket
from pathlib import Path

import pytest

from longhold.client.package_upload import PackageUpload
from longhold.errors import LongholdError
from longhold.fs.reading import OpenFile
from tests.support import trees
from tests.support.packages import verdict

FILES = {"a": trees.noise(2**21), "empty": b"", "inner": {b"caf\xe9" * 30: b"latin"}}


def test_a_folder_arrives_whole(site, remote):
    os.link((folder := trees.build(Path("sip"), FILES)) / "a", folder / "twin")
    assert remote.deposit(folder, "urn:a").job.state == "done"
    site.archive.get("urn:a", target="out")
    assert sorted(trees.files_in(folder).values()) == sorted(
        content for path, content in trees.files_in("out").items() if "premis" not in path
    )


def test_links_and_special_files_are_refused_as_in_a_local_deposit(site, remote):
    trees.build(Path("sip"), FILES | {"link": trees.Link("a")})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("sip/socket")
    assert [code for code, _ in verdict(remote, "sip", "urn:a")] == ["link", "special"]
    assert [code for code, _ in verdict(site.archive, "sip", "urn:a")] == ["link", "special"]


@pytest.mark.parametrize("package", ["sip", "sip/a"])
@pytest.mark.parametrize("moment", ["in a reading", "between the readings"])
def test_a_package_that_changes_is_not_deposited(remote, monkeypatch, package, moment):
    trees.build(Path("sip"), FILES)
    owner = OpenFile if moment == "in a reading" else PackageUpload
    read = owner.chunks

    def chunks(self):
        reading = read(self)
        with open("sip/a", "ab") as file:
            file.write(b"more")
        return reading

    monkeypatch.setattr(owner, "chunks", chunks)
    with pytest.raises(LongholdError, match=r"nothing was deposited.*chang"):
        remote.deposit(package, "urn:a")
    assert list(remote.jobs()) == []

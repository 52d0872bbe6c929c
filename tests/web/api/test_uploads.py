"""Uploads with tus, which become a version of a holding."""

import base64
import os
import time
from types import SimpleNamespace

import pytest

from longhold.fs import uploaded_files
from tests.support import promises, trees

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}


@pytest.fixture
def ada(site):
    return site.start(files__roots=[]).account("ada")


def begin(client, upload, path, size, content=b"", status=201, mtime=1_700_000_000_123):
    pairs = (
        f"{name} {base64.b64encode(os.fsencode(value)).decode()}"
        for name, value in (("path", path), ("mtime", str(mtime)))
    )
    headers = BYTES | {"Upload-Length": str(size), "Upload-Metadata": ",".join(pairs)}
    return client("POST", f"/uploads/{upload['id']}/files", status, headers, data=content)


def listed(sizes):
    return [{"path": path, "size": size, "mtime_ms": 1_700_000_000_123} for path, size in sizes.items()]


def test_a_file_resumes_and_the_upload_becomes_one_version(site, ada):
    upload = ada.post("/uploads", label="maps", files=2, size=6, note="by hand")
    address = site.url + begin(ada, upload, "maps/a/b", 6, b"abc").headers["Location"]
    begin(ada, upload, "maps/empty", 0)
    begin(ada, upload, "maps/unwanted/file", 1, b"1")
    files = listed({"maps/a/b": 6, "maps/empty": 0})
    for named in (files, files[1:]):
        assert (
            "1 file has not arrived"
            in ada.post(f"/uploads/{upload['id']}/finish", 409, files=named)["detail"]
        )
    assert begin(ada, upload, "maps/a/b", 6, b"ab").headers["Upload-Offset"] == "3"
    assert ada("HEAD", address, 200, TUS).headers["Upload-Offset"] == "3"
    ada("PATCH", address, 409, BYTES | {"Upload-Offset": "2"}, data=b"cdef")
    ada("PATCH", address, 413, BYTES | {"Upload-Offset": "3"}, data=b"defg")
    site.account("bob")("PATCH", address, 404, BYTES | {"Upload-Offset": "3"}, data=b"xyz")
    ada("PATCH", address, 204, BYTES | {"Upload-Offset": "3"}, data=b"def")
    assert ada.run(f"/uploads/{upload['id']}/finish", files=files, folders=["maps/nothing"])["version"] == 1

    assert promises.files_of(site.archive, "maps") == {"a/b": b"abcdef", "empty": b""}
    entries = {entry.path: entry for entry in site.archive.entries("maps")}
    assert (entries[b"/maps/a/b"].mtime_ns, entries[b"/maps/nothing"].kind) == (
        1_700_000_000_123_000_000,
        "directory",
    )
    assert site.archive.holding("maps").newest.note == "by hand"
    assert os.listdir(site.home / "work/browser-uploads") == []
    promises.check_sound(site.archive)


def test_an_upload_into_a_holding_leaves_its_folders_as_they_are(site, ada, remote_for, tree):
    (tree / "raw").chmod(0o700)
    remote_for(ada).put(tree)
    holding = site.archive.holding("tree")
    upload = ada.post("/uploads", holding=holding.id, folder=tree, files=2, size=2)
    for path in ("raw/b.dat", "raw/new/.longholdignore"):
        begin(ada, upload, path, 1, b"*")
    ada.run(f"/uploads/{upload['id']}/finish", files=listed({"raw/b.dat": 1, "raw/new/.longholdignore": 1}))
    assert promises.files_of(site.archive, "tree") == trees.files_in(tree) | {
        "raw/b.dat": b"*",
        "raw/new/.longholdignore": b"*",
    }
    assert next(iter(site.archive.entries("tree", "tree/raw"))).mode == 0o700
    site.account("bob").post("/uploads", 403, holding=holding.id, files=1, size=1)
    ada.post("/uploads", 409, label="tree", files=1, size=1)


def test_a_bad_path_or_size_is_refused(site, ada):
    upload = ada.post("/uploads", label="a", files=1, size=1)
    begin(ada, upload, "file", 1, b"1")
    for path in ("../up", "/absolute", "a//b", "", "a\0b", "x" * 256, "d/" * 300 + "f", "file/inside"):
        begin(ada, upload, path, 1, b"1", 400)
    begin(ada, upload, "huge", 10**17, status=507)
    assert [file["path"] for file in ada.get(f"/uploads/{upload['id']}")["arrived"]] == ["file"]
    site.archive.set_quota("climate", 10)
    assert "quota" in ada.post("/uploads", 413, label="b", files=1, size=11)["detail"]


def test_an_upload_that_nobody_continues_is_removed(site, ada, monkeypatch):
    ada.post("/uploads", label="a", files=1, size=1)
    for days, left in ((6, 1), (8, 0)):
        with monkeypatch.context() as patch:
            patch.setattr(
                uploaded_files, "time", SimpleNamespace(time=lambda days=days: time.time() + days * 86400)
            )
            site.archive._app.recover()
        assert len(ada.get("/uploads")["uploads"]) == left


def test_an_upload_for_a_new_holding_never_joins_one_that_was_made_meanwhile(ada, remote_for, tree):
    upload = ada.post("/uploads", label="tree", files=1, size=1)
    begin(ada, upload, "private", 1, b"1")
    remote_for(ada).put(tree)
    assert (
        "since this upload began"
        in ada.post(f"/uploads/{upload['id']}/finish", 409, files=listed({"private": 1}))["detail"]
    )


def test_a_job_notices_a_vanished_file_and_a_purge_removes_the_rest(site, remote_for, tree):
    ada = site.start(deletion__grace_days=0).account("ada")
    holding = remote_for(ada).put(tree).holding
    upload = ada.post("/uploads", holding=holding, files=2, size=2)
    for name in "ab":
        begin(ada, upload, name, 1, b"1")
    site.archive.pause()
    job = ada.post(f"/uploads/{upload['id']}/finish", files=listed({"a": 1, "b": 1}))
    (site.home / "work/browser-uploads" / upload["id"] / "files/a").unlink()
    site.archive.resume()
    assert "disappeared" in ada.ended(job)["error"]
    assert len(ada.get("/uploads")["uploads"]) == 1
    ada.post("/deletions", holding=holding)
    site.archive.purge()
    assert os.listdir(site.home / "work/browser-uploads") == []

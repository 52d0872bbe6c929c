"""Import the capture of a real NLDS server from PostgreSQL, MinIO and xrootd, and use NLDS's own client."""

import hashlib
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.nlds_site import place_on_tape, s3_client, write_server_config
from tests.support.services import PostgreSQL, program
from tests.support.store_servers import Minio, XrootdServer


@pytest.fixture
def capture(corpora, service, tmp_path):
    """The test gets servers of its own, because it stops them."""
    folder = corpora / "nlds-site"
    with Minio() as minio, XrootdServer() as xrootd, service(PostgreSQL).database() as url:
        tenancy, tape = (f"127.0.0.1:{one.port}" for one in (minio, xrootd))
        dump = (
            (folder / "catalog.sql")
            .read_text()
            .replace("127.0.0.1:18610", tenancy)
            .replace("127.0.0.1:18611", tape)
        )
        dump = "".join(line for line in dump.splitlines(keepends=True) if " OWNER TO " not in line)
        psql = [program("psql"), "-q", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=dump.encode(), check=True, stdout=subprocess.DEVNULL)
        s3, buckets = s3_client(minio), set()
        with tarfile.open(folder / "objects.tar.gz") as objects:
            for member in filter(tarfile.TarInfo.isfile, objects):
                bucket, _, key = member.name.partition("/")
                if bucket not in buckets:
                    buckets.add(s3.create_bucket(Bucket=bucket) and bucket)
                s3.put_object(Bucket=bucket, Key=f"/{key}", Body=objects.extractfile(member).read())
        with tarfile.open(folder / "tape.tar.gz") as tars:
            for member in filter(tarfile.TarInfo.isfile, tars):
                place_on_tape(xrootd, member.name, tars.extractfile(member).read()).chmod(
                    0o200
                )  # It is offline.
        login, _, name = url.partition("://")[2].rpartition("@")
        user, _, password = login.partition(":")
        database = {
            "db_engine": "postgresql",
            "db_options": {"db_name": name, "db_user": user, "db_passwd": password},
        }
        config = write_server_config(
            tmp_path / "server_config", database, tenancy, f"root://{tape}//archive/nlds"
        )
        yield config, json.loads((folder / "expected.json").read_text()), minio, xrootd


def check_with_client(site, nlds_for, expected, target):
    for holding in expected["holdings"]:
        files = [
            file for file in holding["files"] if file["type"] == "LINK" or file["object"] or file["tape"]
        ]
        if not files:
            continue
        nlds = nlds_for(site.client(holding["user"]), holding["group"])
        (listed,) = nlds.holdings("-i", holding["id"])
        assert [listed[key] for key in ("id", "label", "tags")] == [
            holding[key] for key in ("id", "label", "tags")
        ]
        assert set(listed["transactions"]) == {file["transaction_id"] for file in files}
        assert nlds.labels("-n", files[0]["transaction_id"]) == [holding["label"]]
        assert sorted(nlds.found("-i", holding["id"])) == sorted(file["original_path"] for file in files)
        (out := site.root / target / str(holding["id"])).mkdir(parents=True)
        nlds.run("get", "-i", holding["id"], "-r", out, "/data")
        for file in files:
            path = Path(f"{out}{file['original_path']}")
            if file["type"] == "LINK":
                assert os.readlink(path) == file["link_target"]
            else:
                assert hashlib.sha256(path.read_bytes()).hexdigest() == file["sha256"]
                assert path.stat().st_mode & 0o777 == file["mode"]
    stranger = nlds_for(site.client("chenwei"), "monsoon")
    assert stranger.labels("-A") == ["5fe4db0e", "rain gauges 2019"]
    assert "No holding" in stranger("list", "-i", 1, code=2).err


def test_the_client_gets_every_file_before_and_after_the_conversion(capture, site, nlds_for, longhold):
    config, expected, minio, xrootd = capture
    dry = longhold("import-nlds", config, "--dry-run", "--json", code=3).json
    every = [file for holding in expected["holdings"] for file in holding["files"] if file["type"] == "FILE"]
    assert dry["totals"]["in_nlds"]["size"] == sum(file["size"] for file in every)
    assert [dry["totals"][part]["files"] for part in ("to_import", "left_out")] == [len(every) - 1, 1]
    assert {one["code"] for one in dry["findings"]} == {
        "nlds-no-bytes",
        "nlds-placeholder",
        "nlds-empty",
    }
    assert "late.csv" in longhold("import-nlds", config, code=3).err

    archive = site.start(policy__poll_seconds=0.05).archive
    for name in expected["accounts"]:
        archive.users.change(name, system_user="root" if os.geteuid() == 0 else os.environ["USER"])
    assert archive.users.get("bjorn").groups == ["glacier", "monsoon"]
    assert archive.report().in_nlds.unread == len(every) - 1
    check_with_client(site, nlds_for, expected, "before")
    assert archive.report().in_nlds.unread == 0
    before = list(archive.versions("ice-cores"))
    assert [f"{one.created.astimezone():%Y-%m-%dT%H:%M:%S.%f}" for one in before] == [
        one["ingest_time"] for one in expected["holdings"][0]["transactions"]
    ]

    assert archive.convert_nlds().tally.files == len(every) - 1
    report = longhold("import-nlds", config, "--report", "--json", code=3).json
    assert report["totals"]["converted"] == report["totals"]["imported"] == dry["totals"]["to_import"]
    assert sum(one["address"].endswith(".tar") for one in report["no_longer_needed"]) == 5
    minio.stop()
    xrootd.stop()
    archive.rebuild()
    assert list(archive.versions("ice-cores")) == before
    check_with_client(site, nlds_for, expected, "after")
    assert (archive.verify().state, archive.report().in_nlds.files) == ("done", 0)

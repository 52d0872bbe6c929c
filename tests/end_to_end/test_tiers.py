import pytest

from longhold.config.load import load_configuration
from longhold.errors import SettingsError
from tests.support import packages, trees
from tests.support.server_config import save
from tests.support.services import PASSWORD
from tests.support.store_servers import toml
from tests.support.waiting import wait_for


def test_nlds_puts_to_s3_and_gets_from_tape_with_its_own_config(site, nlds_for, minio, xrootd, make_store):
    tape, s3 = xrootd.settings(), {"tenancy": f"127.0.0.1:{minio.port}", "require_secure_fl": False}
    config = {
        "transfer_put_q": s3,
        "archive_put_q": {"tape_url": tape["url"], "tape_pool": "pool", "query_checksum_fl": True},
        "archive_get_q": {"prepare_requeue": 50, "chunk_size": 262_144},
        "cronjob_publisher": {"access_key": "longhold", "secret_key": PASSWORD},
    }
    site.start(config=save(config), policy__interval_seconds=3600)
    me, admin = site.account("me"), site.account("admin", "admin")
    nlds, bucket = nlds_for(me), make_store(minio.settings(bucket="longhold"))
    tree = trees.build(site.root / "tree", {"a": trees.noise(6 * 2**20), "in": {"b": b"words"}})

    def places():
        return nlds("find", "-l", "data").out.splitlines()[-1].split()

    nlds.run("put", tree, "-l", "data")
    assert ("O" in places(), len(list(bucket.list("packs")))) == (True, 1)
    admin.run("/migrations")
    assert "O+T" in places()
    admin.run("/evictions", holding=1)
    assert ("T" in places(), list(bucket.list("packs"))) == (True, [])
    assert [(store["store"], store["packs"]) for store in me.get("/holdings/1/copies")["stores"]] == [
        ("s3", 0),
        ("tape", 1),
    ]

    xrootd.take_offline(tape)
    (site.root / "out").mkdir()
    with xrootd.being("stuck"):
        asked = nlds("get", tree, "-l", "data", "-r", site.root / "out", "-j").json
        stat = ("stat", "-n", asked["transaction_id"])
        wait_for(lambda: "state           : ARCHIVE_PREPARING" in nlds(*stat).out)
        wait_for(lambda: xrootd.requests(tape, "stage"))
    for file in xrootd.objects(tape):
        file.chmod(0o644)
    wait_for(lambda: "state           : COMPLETE" in nlds(*stat).out)
    assert trees.files_in(site.root / f"out{tree}") == trees.files_in(tree)
    assert "O+T" in places()

    wait_for(lambda: xrootd.requests(tape, "evict"))
    admin("PUT", "/holdings/1/pin", 204)
    admin.run("/evictions", "partial", holding=1)
    admin("DELETE", "/holdings/1/pin", 204)
    for name in ("a", "in/b"):
        admin.run("/evictions", holding=1)
        xrootd.take_offline(tape)
        released, url = len(xrootd.requests(tape, "evict")), f"/holdings/1/files{tree}/{name}"
        answer = me("GET", url, 202)
        assert answer.headers["Retry-After"] == "1"
        assert me.ended(answer.json())["state"] == "done"
        assert me("GET", url, 200).content == (tree / name).read_bytes()
        wait_for(lambda released=released: len(xrootd.requests(tape, "evict")) > released)
    assert me.run("/stagings", holding=1)["tally"]["unchanged"] == 1


def test_a_sip_goes_to_the_tsm_stand_in_and_comes_back_as_a_dip(open_archive, tsm, home, monkeypatch):
    monkeypatch.setenv("LTP_IMPLEMENTATION", "TSMClient")
    archive = open_archive(
        toml(nfs={"kind": "hsm", "mount": "/", "path": str(home / "nfs")}, tsm=tsm.settings)
    )
    packages.write(home / "upload/sip.zip", packages.uof())
    packages.ingest_uploads(archive)
    assert packages.retrieved(archive) == packages.uof()
    assert (archive.settings.policy.copies, (home / "nfs").exists()) == (["tsm"], False)


def test_with_s3_stopped_a_put_fails_with_a_clear_message_and_resumes_later(
    open_archive, minio, longhold, tree, out
):
    open_archive(toml(s3=minio.settings())).put(tree, "first")
    with minio.stopped():
        assert "the store 's3'" in longhold("put", tree, code=1).err
        assert "the store 's3'" in longhold("get", "first", "--target", out, code=1).err
    longhold("put", tree)
    longhold("get", "tree", "--target", out)
    assert trees.describe(out / "tree") == trees.describe(tree)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[stores.a]\npath = 'x'", "stores.a.kind: this setting is missing"),
        ("[stores.a]\nkind = 'tape'", "'tape' is not one of directory, hsm, s3, rclone, xrootd, tsm"),
        ("[stores.a]\nkind = 'xrootd'\nurl = 'root://127.0.0.1/x'", "of the form root://HOST//FOLDER"),
        ("[stores.a]\nkind = 'tsm'\nfilespce = '/x'", "Did you mean stores.a.filespace"),
        ("[stores.a]\nkind = 'hsm'\nmount = '/a'\npath = '/b'", "is not inside"),
        ("[stores.a]\nkind = 'tsm'\n[stores.b]\nkind = 'tsm'", "not two copies"),
        ("[stores.a]\nkind = 'tsm'\n[policy]\ncache = ['a']\ncopies = ['disk']", "cannot be a cache"),
        ("[policy]\nkind = 'hsm'", "asks for a permanent store of the kind hsm"),
        ("[stores.a]\nkind = 'tsm'\n[policy]\ncopies = ['disk']\nwait_for = ['a']", "not in policy.copies"),
        ("[policy]\nevict_to = 0.9", "is higher than"),
    ],
)
def test_settings_that_do_not_fit_are_named(home, text, message):
    home.mkdir()
    (home / "longhold.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_configuration(home)

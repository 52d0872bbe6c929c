"""`store add`, `store ls`, `store retire` and `rebuild --from`."""

import shutil
import stat
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from longhold import Archive, LongholdError
from longhold.config import volumes
from tests.support import encoded, promises, trees
from tests.support.commands import Commands
from tests.support.faults import Gate, on, packs_in, rot
from tests.support.waiting import wait_for
from tests.support.web import ROLES

B_DAT = trees.SAMPLE["raw"]["b.dat"]
COMMENTED = """# My archive.
[stores.disk]  # The built-in disk.
kind = "directory"
path = "store"

# Keep two.
[policy]
copies = [
    "disk",  # First.
]

# Few workers.
[jobs]
workers = 1  # One core.
"""
LAYOUTS = {
    "comments": COMMENTED,
    "Windows": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "no last line feed": "# Mine.\n[jobs]\nworkers = 1  # One core.",
    "inline": 'stores = { disk = { kind = "directory", path = "store" } }  # Inline.\n[jobs]\nworkers = 1\n',
    "dotted": '# Dotted.\nstores.disk.kind = "directory"\nstores.disk.path = "store"\njobs.workers = 1\n',
    "scattered": '[stores.disk]\nkind = "directory"\npath = "store"\n# Job\n[jobs]\nworkers = 1\n[stores]\n',
}


@pytest.fixture
def stored(longhold, tree):
    longhold("put", tree)


def states(longhold):
    return {
        store["name"]: (store["state"], store["short"])
        for store in longhold("store", "ls", "--json").json["stores"]
    }


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_adding_and_retiring_keep_the_comments_and_the_other_settings(longhold, home, layout):
    (file := home / "longhold.toml").write_text(text := LAYOUTS[layout], newline="")
    file.chmod(0o640)
    comments = [line.partition("#")[2].strip() for line in text.splitlines() if "#" in line]
    for words, names in ((["add", "new", "new"], ["disk", "new"]), (["retire", "disk"], ["new"])):
        longhold("store", *words)
        assert list(states(longhold)) == names
        now = file.read_bytes().decode("utf-8-sig")
        assert [comment for comment in comments if comment not in now] in ([], ["First."])
        assert (tomllib.loads(now)["jobs"], stat.S_IMODE(file.stat().st_mode)) == ({"workers": 1}, 0o640)
        assert now.count("\r\n") == now.count("\n") * (layout == "Windows")


@pytest.mark.usefixtures("stored")
def test_a_new_store_is_listed_with_what_it_lacks_until_it_is_filled(longhold, volume):
    assert "same device as the store 'disk'" in longhold("store", "add", "near", "near").err
    assert "same device" not in longhold("store", "add", "far", volume("far", "16m") / "longhold").err
    assert states(longhold) == {"disk": ("online", 0), "near": ("online", 1), "far": ("online", 1)}
    longhold("migrate")
    Path("near").rename("gone")
    assert states(longhold) == {"disk": ("online", 0), "near": ("down", 0), "far": ("online", 0)}
    assert all(store["last_check"] for store in longhold("store", "ls", "--json").json["stores"])


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["disk", "new"], 1, "already a store named"),
        (["my disk", "new"], 2, "a name of 1 to 64 characters"),
        (["x", "tree"], 1, "is not empty"),
        (["x", "tree/notes.txt"], 1, "Not a directory"),
        (["x", "home/store/packs"], 2, "share a folder"),
        (["x", "other/store"], 1, "another archive"),
        (["x", "b2:bucket"], 2, "put rclone: before it"),
        (["x", "sftp://ada:hunter2@host/folder"], 2, "begins with 'sftp:'"),
        (["x", "rclone::sftp,pass=hunter2:folder"], 2, "the name of a remote"),
        (["x", "s3://bucket"], 2, "AWS_ACCESS_KEY_ID"),
        (["x", "new", "--encrypt"], 2, "--key-file"),
        (["x", "new", "--key-file", "new/key"], 2, "inside the store"),
        (["x", "new", "--key-file", "key", "--escrow", "hunter2"], 2, "valid public key of age"),
        (["x", "new", "--key-file", "tree/notes.txt"], 1, "no valid private key"),
        (["x", "rclone:b2:bucket", "--removable"], 2, "only a folder"),
    ],
)
def test_a_store_that_is_refused_changes_no_settings(longhold, home, tree, monkeypatch, words, code, cause):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    Commands(home.with_name("other"))("put", tree)
    before = trees.files_in(tree)
    message = longhold("store", "add", *words, code=code).err
    assert (cause in message, "hunter2" in message) == (True, False), message
    assert ((home / "longhold.toml").exists(), Path("key").exists(), trees.files_in(tree)) == (
        False,
        False,
        before,
    )
    longhold("verify")


def test_a_folder_that_cannot_be_written_is_refused(longhold, home, tmp_path):
    (folder := tmp_path / "locked").mkdir(0o555)
    assert "Permission denied" in longhold.as_user("store", "add", "x", folder, code=1).err
    assert not (home / "longhold.toml").exists()


def test_a_new_key_is_private_and_the_user_is_told_to_keep_it_elsewhere(longhold):
    done = longhold("store", "add", "far", "far", "--encrypt", "--key-file", "my.key")
    assert ("USELESS" in done.err, "other than this machine" in done.err) == (True, True)
    key = Path("my.key").read_text()
    assert (stat.S_IMODE(Path("my.key").stat().st_mode), encoded.public_key_of("my.key") in key) == (
        0o600,
        True,
    )
    longhold("store", "add", "next", "next", "--encrypt", "--key-file", "my.key")
    assert Path("my.key").read_text() == key
    assert key.split()[-1] not in done.out + done.err + longhold("config").out


@pytest.fixture(params=["folder", "removable", "s3", "xrootd", "sftp", "webdav"])
def location(request, monkeypatch):
    """Return the arguments of `store add` for a new place of each kind."""
    if request.param in ("folder", "removable"):
        return ["far", *["--removable"] * (request.param == "removable")]
    settings = request.getfixturevalue("minio" if request.param == "s3" else request.param).settings()
    if request.param == "s3":
        for name, key in (
            ("ACCESS_KEY_ID", "access_key"),
            ("SECRET_ACCESS_KEY", "secret_key"),
            ("ENDPOINT_URL", "url"),
        ):
            monkeypatch.setenv(f"AWS_{name}", settings[key])
        return [f"s3://{settings['bucket']}/my/archive"]
    if request.param == "xrootd":
        return [settings["url"], "--no-tape"]
    monkeypatch.setenv("RCLONE_CONFIG", settings["config_file"])
    monkeypatch.setenv("PATH", str(Path(settings["program"]).parent), prepend=":")
    return [f"rclone:{settings['remote']}"]


@pytest.mark.usefixtures("stored")
def test_a_new_machine_gets_everything_back_from_one_encrypted_store(longhold, home, tree, location, out):
    longhold("store", "add", "far", *location, "--encrypt", "--key-file", "my.key", "--compress")
    assert stat.S_IMODE((home / "longhold.toml").stat().st_mode) == 0o600
    longhold("migrate")
    with Archive(home) as archive:
        expected = promises.contents(archive)
    shutil.rmtree(home)
    encoded.new_key("wrong.key")
    assert "is encrypted" in longhold("rebuild", "--from", location[0], code=1).err
    assert (
        "is not a key of" in longhold("rebuild", "--from", location[0], "--key-file", "wrong.key", code=1).err
    )
    longhold("rebuild", "--from", location[0], "--key-file", "my.key")
    longhold("store", "add", "disk", home / "store", "--first")
    longhold("migrate")
    with Archive(home) as archive:
        assert (promises.contents(archive), archive.stores()[0].name) == (expected, "disk")
        assert archive.diff("tree", tree).safe


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("options", [[], ["--compress"], ["--key-file", "my.key"]])
def test_a_store_that_has_lost_its_archive_json_is_still_recognised(longhold, tmp_path, options):
    longhold("store", "add", "far", "far", *options)
    longhold("migrate")
    for path in Path("far").rglob("archive.json*"):
        path.unlink()
    (new := Commands(tmp_path / "new"))("rebuild", "--from", "far", *options * (len(options) == 2))
    new("verify")


@pytest.mark.usefixtures("stored")
def test_a_rebuild_from_a_location_leaves_an_existing_archive_alone(longhold, home, tree, tmp_path):
    Commands(tmp_path / "other")("put", tree)
    assert "already has an archive" in longhold("rebuild", "--from", "other/store", code=1).err
    assert "is not a store" in Commands(tmp_path / "new")("rebuild", "--from", "other", code=1).err
    assert not list(tmp_path.glob("*/longhold.toml"))


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("has_written", [False, True])
def test_a_newer_store_can_be_added_after_a_rebuild_from_an_older_one(longhold, home, tree, has_written):
    longhold("store", "add", "usb", "usb", "--removable")
    longhold("migrate")
    longhold("put", tree, "-l", "later")
    (home / "store").rename("newer")
    shutil.rmtree(home)
    longhold("rebuild", "--from", "usb")
    if has_written:
        longhold("verify")
    assert "longhold rebuild" in longhold("store", "add", "newer", "newer", code=3).err
    longhold("rebuild")
    longhold("migrate")
    for label in ("tree", "later"):
        assert longhold("diff", label, tree, "--json").json["copies"] == 2


def test_retiring_replaces_a_copy_that_has_rotted_and_leaves_the_files(archive, home, tree):
    archive.put(tree)
    archive.add_store("new", home / "new")
    archive.migrate()
    archive.put(tree, "more")
    rot(home / "new", B_DAT)
    before = promises.objects_in(home / "store")
    assert archive.retire_store("disk").copied_packs == 1
    assert promises.objects_in(home / "store") == before
    shutil.rmtree(home / "store")
    assert promises.findings(archive, archive.verify()) == []
    promises.check_store_is_enough(archive, "new")
    promises.check_totals(archive)


@pytest.mark.parametrize("down", ["store", "new"])
def test_a_store_with_the_only_copy_is_not_retired(archive, home, tree, down):
    archive.put(tree)
    with pytest.raises(LongholdError, match="only permanent store"):
        archive.retire_store("disk")
    archive.add_store("new", home / "new")
    settings = (home / "longhold.toml").read_text()
    (home / down).rename(home / "away")
    with pytest.raises(LongholdError):
        archive.retire_store("disk")
    assert (home / "longhold.toml").read_text() == settings
    (home / "away").rename(home / down)
    promises.check_round_trip(archive, "tree", tree)


def test_a_retired_store_can_be_added_again_and_then_loses_what_was_purged(open_archive, home, tree):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(tree)
    archive.add_store("far", home / "far")
    archive.migrate()
    archive.retire_store("far")
    archive.delete("tree", ["raw/b.dat"])
    archive.purge()
    assert archive.add_store("far", home / "far").had_archive
    archive.migrate()
    archive.purge()
    assert [gone for gone in (B_DAT, b"tree/raw/b.dat") if gone in promises.bytes_in(home / "far")] == []
    promises.check_store_is_enough(archive, "far")


def test_a_put_that_is_writing_to_a_store_while_it_is_retired_ends_up_in_the_new_store(
    open_archive, home, tree
):
    archive, gate = open_archive(), Gate()
    archive.put(tree)
    archive.add_store("new", home / "new")
    with ThreadPoolExecutor() as pool:
        put = pool.submit(open_archive(wrap_store=on("written", gate)).put, tree, "late")
        gate.wait()
        try:
            archive.retire_store("disk")
        finally:
            gate.open()
        assert put.result().state == "done"
    shutil.rmtree(home / "store")
    promises.check_round_trip(archive, "late", tree)


def test_a_running_server_follows_all_three_commands(site, tree, monkeypatch):
    monkeypatch.setenv("LONGHOLD_POLICY_INTERVAL_SECONDS", "0.05")
    longhold = Commands(site.home)
    longhold("put", tree)
    site.start([*ROLES, "archive-put"])
    longhold("store", "add", "far", "far", "--key-file", "my.key")
    wait_for(lambda: states(longhold)["far"] == ("online", 0))
    longhold("store", "retire", "disk")
    shutil.rmtree(site.home / "store")
    longhold("put", tree, "-l", "more", "--follow")
    assert len(packs_in("far")) == 2


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("only_there", ["holding", "pack"])
def test_a_store_that_has_more_than_the_catalog_knows_is_not_retired(longhold, home, tree, only_there):
    longhold("store", "add", "old", "old")
    longhold("migrate")
    if only_there == "holding":
        longhold("put", tree, "-l", "later")
    else:
        packs_in(Path("old"))[0].unlink()
    (home / "store").rename("newer")
    shutil.rmtree(home)
    longhold("rebuild", "--from", "old", code=3 * (only_there == "pack"))
    longhold("store", "add", "newer", "newer", code=3 * (only_there == "holding"))
    assert "was not retired" in longhold("store", "retire", "newer", code=1).err


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("options", [[], ["--removable"]])
def test_a_disk_at_another_mount_point_is_not_a_further_store(longhold, options):
    longhold("store", "add", "usb", "here", "--removable")
    Path("here").rename("there")
    assert "stores.usb.path" in longhold("store", "add", "again", "there", *options, code=1).err


def test_a_removable_store_is_not_set_up_where_no_disk_is_mounted(longhold, tmp_path, monkeypatch):
    (media := tmp_path / "media").mkdir()
    monkeypatch.setattr(volumes, "MOUNT_FOLDERS", [media])
    refused = longhold("store", "add", "usb", media / "disk/archive", "--removable", code=2)
    assert "no disk is mounted" in refused.err
    assert not any(media.iterdir())


def test_no_new_key_is_made_in_the_place_of_a_missing_one(longhold):
    longhold("store", "add", "one", "one", "--key-file", "my.key")
    Path("my.key").unlink()
    assert "store 'one'" in longhold("store", "add", "two", "two", "--key-file", "my.key", code=1).err
    assert not Path("my.key").exists()


def test_a_key_on_the_removable_disk_itself_is_refused(longhold, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setattr("os.path.ismount", lambda path: path in ("/", str(disk)))
    words = "store", "add", "usb", disk / "archive", "--removable", "--key-file", disk / "my.key"
    assert "on the disk that it protects" in longhold(*words, code=2).err


@pytest.mark.usefixtures("stored")
def test_a_rebuild_from_a_store_that_was_never_filled_is_no_success(longhold, tmp_path):
    longhold("store", "add", "usb", "usb", "--removable")
    assert "nothing was recovered" in Commands(tmp_path / "new")("rebuild", "--from", "usb", code=3).err


@pytest.mark.usefixtures("stored")
def test_a_removable_store_that_is_behind_is_not_counted_as_a_problem(longhold):
    longhold("store", "add", "usb", "usb", "--removable")
    assert "found no damage" in longhold("verify").out

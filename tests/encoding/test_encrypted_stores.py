import random
import re
import shutil
import subprocess

import pytest

from longhold import Archive, LongholdError
from longhold.errors import KeyUnusable, SettingsError
from longhold.stores.wrapper import StoreWrapper
from tests.support import encoded, packages, promises, trees
from tests.support.commands import Commands
from tests.support.faults import damage, on, packs_in, parity_of, records_in, rewrite
from tests.support.sectors import within_promise
from tests.support.store_servers import toml

ONLY_STORE = toml(disk=encoded.ENCODED | {"path": "store"})


@pytest.fixture
def key(home):
    home.mkdir()
    encoded.new_key(home / encoded.KEY_NAME)
    return home / encoded.KEY_NAME


@pytest.fixture
def archive(open_archive, key, tree):
    """An archive whose only store is encrypted and compressed."""
    archive = open_archive(ONLY_STORE)
    archive.put(tree, "holiday", tags={"place": "Seaside"})
    return archive


def has_no_damage_on_record(archive):
    return (archive.report().damage_found, [store.damaged for store in archive.stores()]) == (
        0,
        [0] * len(archive.stores()),
    )


def test_the_store_shows_no_content_name_label_or_tag(archive, home, key):
    archive.deposit(packages.write("sip.zip", packages.uof()))
    archive.backup_catalog()
    visible = promises.bytes_in(home / "store") + repr(list((home / "store").rglob("*"))).encode().replace(
        bytes(home), b""
    )
    secrets = [b"holiday", b"Seaside", b"notes.txt", trees.SAMPLE["raw"]["a.dat"][:16], packages.ID.encode()]
    plain = encoded.plain_bytes_in(home / "store")
    assert [(secret in plain, secret in visible) for secret in secrets] == [(True, False)] * len(secrets)
    promises.check_sound(archive)
    elsewhere = [
        path
        for path in home.rglob("*")
        if path.is_file() and key.read_bytes().split()[-1] in path.read_bytes()
    ]
    assert elsewhere == [key]


def test_the_commands_in_the_readme_restore_the_files(archive, home, key, tree, tmp_path):
    readme = (home / "store/README.txt").read_text()
    script = re.search(r"(?s)    decrypt\(\).*?\n\n", readme)[0]
    (copy := tmp_path / "plain").mkdir()
    variables = {"STORE": home / "store", "KEY": key, "PATH": "/usr/bin:/bin"}
    subprocess.run(["sh", "-e", "-c", script], cwd=copy, env=variables, check=True)
    promises.check_with_outside_tools(copy)
    assert promises.restore_without_longhold(copy, tmp_path / "by-script").returncode == 0
    (restored,) = (tmp_path / "by-script").glob(f"OUT/*/holiday{tree}")
    assert trees.files_in(restored) == trees.files_in(tree)


def test_one_small_file_needs_only_its_own_part_of_the_pack(open_archive, key, home, tmp_path, out):
    class Counting(StoreWrapper):
        def read(self, key, offset=0, size=None):
            for chunk in self.inner.read(key, offset, size):
                sizes.append(len(chunk))
                yield chunk

    sizes, files = [], {"a": trees.noise(6 * 2**20, "a"), "b": b"small", "c": trees.noise(6 * 2**20, "c")}
    archive = open_archive(ONLY_STORE, Counting)
    archive.put(trees.build(tmp_path / "data", files))
    sizes.clear()
    archive.get("data", ["b"], target=out)
    assert trees.files_in(out / "data") == {"b": b"small"}
    assert sum(sizes) < 2**20
    assert (
        b"".join(archive.read("data", "data/c", start=3_000_000, stop=3_000_010))
        == files["c"][3_000_000:3_000_010]
    )


@pytest.mark.parametrize("where", ["header", "wrong sectors", "run", "tail"])
@pytest.mark.parametrize(
    "way", [{"compress": False}, {"key_file": None}, {}], ids=["encrypted", "compressed", "both"]
)
def test_parity_heals_the_stored_bytes(open_archive, key, home, tmp_path, way, where):
    settings = {name: value for name, value in (encoded.ENCODED | way).items() if value}
    archive, rng = open_archive(toml(disk=settings | {"path": "store"})), random.Random(1)
    tree = trees.build(tmp_path / "data", {"large": trees.noise(5 * 2**20), "small": b"words " * 1000})
    archive.put(tree)
    for path in packs_in(home / "store") + records_in(home / "store"):
        damage(
            path,
            lambda old: bytes(200) + old[200:] if where == "header" else within_promise(old, where, rng)[0],
        )
    promises.check_round_trip(archive, "data", tree)
    assert b"".join(archive.read("data", "data/large")) == (tree / "large").read_bytes()
    with promises.rebuilt_from(home / "store") as rebuilt:
        promises.check_round_trip(rebuilt, "data", tree)
    assert archive.verify().state == "partial"
    assert archive.verify(repair=True).state == "done"
    promises.check_sound(archive)


@pytest.mark.parametrize("also_lost", ["nothing", "end", "end and parity"])
def test_damage_beyond_the_parity_costs_only_the_files_near_it(
    open_archive, key, home, tmp_path, out, also_lost
):
    files = {f"{number:02}": trees.noise(2**19, str(number)) for number in range(12)}
    archive = open_archive(ONLY_STORE)
    archive.put(trees.build(tmp_path / "data", files))
    damage(packs_in(home / "store")[0], lambda old: old[: 2**21] + bytes(2**19) + old[2**21 + 2**19 :])
    if "end" in also_lost:
        damage(packs_in(home / "store")[0], lambda old: old[:-4096] + bytes(4096))
    if "parity" in also_lost:
        shutil.rmtree(home / "store/parity/packs")
    assert archive.verify(repair=True).state == "partial"
    assert archive.get("data", target=out).state == "partial"
    given = trees.files_in(out / "data")
    assert given.items() < files.items()
    assert given.keys() >= {"00", "01", "06", "07", "08", "09"}


def test_lost_parity_and_the_parity_of_another_write_are_replaced(archive, home, tree):
    (pack,) = packs_in(home / "store")
    old_parity = parity_of(pack).read_bytes()
    damage(pack, lambda old: b"x" + old[1:])
    archive.verify(repair=True)
    for spoil in (lambda: damage(parity_of(pack), lambda _: old_parity), parity_of(pack).unlink):
        spoil()
        assert archive.verify().state == "partial"
        archive.verify(repair=True)
        promises.check_sound(archive)


def test_a_pack_that_a_repair_replaces_during_a_get_is_not_taken_for_damaged(
    archive, open_archive, home, tree
):
    (pack,), reads = packs_in(home / "store"), iter(range(99))
    first = pack.read_bytes()
    damage(pack, lambda old: b"x" + old[1:])
    archive.verify(repair=True)
    second = pack.read_bytes()
    for after in (1, 2):
        damage(pack, lambda _: first)
        reads = iter(range(99))
        swap = on(
            "read", lambda after=after, reads=reads: next(reads) == after and damage(pack, lambda _: second)
        )
        promises.check_round_trip(open_archive(wrap_store=swap), "holiday", tree)
        assert [store.damaged for store in archive.stores()] == [0]


@pytest.mark.parametrize("fault", ["missing", "wrong", "wrong, and archive.json is lost"])
def test_a_wrong_or_missing_key_is_an_error_and_never_damage(archive, home, key, tree, longhold, out, fault):
    key.rename(home / "right.key")
    if fault != "missing":
        encoded.new_key(key)
    if "lost" in fault:
        for path in home.glob("store/**/archive.json*"):
            path.unlink()
    before = promises.objects_in(home / "store")
    for words in (
        ["get", "holiday", "--target", out],
        ["put", tree, "-l", "other"],
        ["verify", "--repair"],
        ["rebuild"],
    ):
        assert longhold(*words, "--json", code=1).json["error"]["code"] == "key-unusable"
    assert str(key) in longhold("doctor", code=1).out
    assert promises.objects_in(home / "store") == before
    (home / "right.key").replace(key)
    assert has_no_damage_on_record(archive)
    promises.check_round_trip(archive, "holiday", tree)


def test_the_other_stores_work_while_the_key_is_missing(open_archive, home, key, tree):
    archive = open_archive()
    archive.put(tree)
    archive.add_store("far", home / "far", key_file=key)
    archive.migrate()
    key.rename(home / "right.key")
    archive.put(tree, "more")
    promises.check_round_trip(archive, "tree", tree)
    assert not archive.diff("tree", tree).safe
    assert promises.findings(archive, archive.migrate()) == [("key-unusable", "")]
    assert archive.verify(repair=True).state == "partial"
    assert has_no_damage_on_record(archive)


@pytest.mark.parametrize("changed", [{"compress": False}, {"key_file": None}])
def test_settings_that_do_not_match_the_store_are_refused(archive, open_archive, changed, out):
    settings = {name: value for name, value in (encoded.ENCODED | changed).items() if value}
    other = open_archive(toml(disk=settings | {"path": "store"}))
    for call in (lambda: other.get("holiday", target=out), other.verify, other.rebuild):
        with pytest.raises(SettingsError, match="was set up as encrypted and compressed"):
            call()


@pytest.mark.parametrize("how", ["plain", "age", "own key", "own key and archive.json"])
def test_a_rebuild_accepts_no_object_from_someone_who_can_only_write(archive, home, key, tree, tmp_path, how):
    """The forger knows the public key, and has a plain copy of the archive to which he adds a holding."""
    expected, public, store = promises.contents(archive), encoded.public_key_of(key), home / "store"
    archive.add_store("plain", tmp_path / "forger/store")
    archive.migrate()
    archive.retire_store("plain")
    with Archive(tmp_path / "forger") as forger:
        forger.rebuild()
        forger.update("holiday", new_label="forged")
        forger.put(trees.build(tmp_path / "bad", {"file": b"forged"}))
        forger.add_store(
            "far", tmp_path / "far", compress=True, key_file=tmp_path / "own.key", escrow=[public]
        )
        forger.migrate()
    source = tmp_path / ("far" if "own key" in how else "forger/store")
    for path in packs_in(source) + records_in(source):
        if not (target := store / path.relative_to(source)).exists():
            target.parent.mkdir(exist_ok=True)
            command = f"zstd -c {path} | age -r {public}" if how == "age" else f"cat {path}"
            target.write_bytes(subprocess.run(command, shell=True, check=True, capture_output=True).stdout)
    if "archive.json" in how:
        for name in ("archive.json", "parity/archive.json.parity"):
            shutil.copy(source / name, store / name)
    with Archive(tmp_path / "new") as new:
        if "archive.json" in how:
            with pytest.raises(LongholdError, match="another key has written"):
                new.rebuild_from(store, key_file=key)
            return
        assert {finding.code for finding in new.rebuild_from(store, key_file=key).findings} >= {"bad-record"}
        assert promises.contents(new) == expected


def test_a_plain_store_in_the_place_of_an_encrypted_one_is_refused(key, tree, tmp_path):
    with Archive(tmp_path / "forger") as forger:
        forger.put(tree)
    with Archive(tmp_path / "new") as new, pytest.raises(KeyUnusable, match="not an encrypted store"):
        new.rebuild_from(tmp_path / "forger/store", key_file=key)


def test_a_forged_pack_is_damage_that_a_repair_replaces(archive, home, key, tree):
    archive.add_store("second", home / "second")
    archive.migrate()
    command = f"zstd -c {packs_in(home / 'second')[0]} | age -r {encoded.public_key_of(key)}"
    rewrite(
        packs_in(home / "store")[0], lambda _: subprocess.run(command, shell=True, capture_output=True).stdout
    )
    assert archive.verify().state == "partial"
    assert archive.verify(repair=True).state == "done"
    promises.check_sound(archive)


def test_an_escrow_key_opens_the_store_and_the_first_key_still_does(longhold, tree, tmp_path, out):
    escrow = encoded.new_key("escrow.key")
    longhold("put", tree)
    signer = longhold(
        "store", "add", "far", "far", "--encrypt", "--key-file", "own.key", "--escrow", escrow, "--json"
    ).json["signer"]
    longhold("migrate")
    assert b"notes.txt" in encoded.plain_bytes_in("far", "escrow.key")
    heir, rebuild = Commands(tmp_path / "heir"), ["rebuild", "--from", "far", "--key-file"]
    assert "--signer" in heir(*rebuild, "escrow.key", code=2).err
    heir(*rebuild, "escrow.key", "--signer", signer)
    heir("put", trees.build(tmp_path / "later", {"file": b"by the heir"}))
    assert b"by the heir" in encoded.plain_bytes_in("far", "own.key")
    (again := Commands(tmp_path / "again"))(*rebuild, "escrow.key")
    for label in ("tree", "later"):
        again("get", label, "--target", out)
        assert trees.files_in(out / label) == trees.files_in(tmp_path / label)


def test_the_key_is_never_archived_and_never_safe_to_delete(open_archive, home, tree):
    archive = open_archive()
    archive.add_store("far", home.parent / "far", key_file=tree / "my.key")
    assert promises.findings(archive, archive.put(tree)) == [("own-home", "my.key")]
    archive.migrate()
    assert [difference.path for difference in archive.diff("tree", tree)] == [bytes(tree / "my.key")]


def test_an_encrypted_tape_store(tiered, tape, xrootd, home, key, tree, tmp_path):
    tape |= {"compress": True, "key_file": str(key)}
    archive = tiered()
    archive.put(tree, "holiday")
    assert archive.migrate().state == "done"
    assert archive.evict(everything=True).state == "done"
    folder = xrootd.folder_of(tape)
    assert [word for word in (b"holiday", b"notes.txt") if word in promises.bytes_in(folder)] == []
    (bundle,), (ledger,) = folder.glob("bundles/*/*"), folder.glob("ledgers/*")
    assert b"notes.txt" in encoded.plain(bundle, key)
    xrootd.take_offline(tape)
    assert archive.diff("holiday", tree).safe
    assert promises.findings(archive, archive.verify(recall=True)) == []
    for path in (bundle, ledger):
        damage(path, lambda old: bytes(100) + old[100:])
    xrootd.take_offline(tape)
    with Archive(tmp_path / "new", settings={"policy.poll_seconds": 0.05}) as new:
        assert [
            finding
            for finding in new.rebuild_from(tape["url"], key_file=key).findings
            if finding.severity != "note"
        ] == []
        promises.check_round_trip(new, "holiday", tree)


def test_the_holder_of_an_escrow_key_can_add_a_second_store(longhold, tree, tmp_path):
    escrow = encoded.new_key("escrow.key")
    longhold("put", tree)
    for name in ("one", "two"):
        words = "store", "add", name, name, "--key-file", "own.key", "--escrow", escrow, "--json"
        signer = longhold(*words).json["signer"]
    longhold("migrate")
    heir, keys = Commands(tmp_path / "heir"), ["--key-file", "escrow.key", "--signer", signer]
    heir("rebuild", "--from", "one", *keys)
    assert "--signer" in heir("store", "add", "two", "two", *keys[:2], code=2).err
    heir("store", "add", "two", "two", *keys)
    heir("put", trees.build(tmp_path / "later", {"file": b"by the heir"}))
    heir("migrate")
    assert b"by the heir" in encoded.plain_bytes_in("two", "own.key")


def test_a_rebuild_does_not_believe_a_changed_word_about_compression(archive, home, key, tree, tmp_path):
    shutil.rmtree(home / "store/parity")
    damage(home / "store/archive.json", lambda old: old.replace(b'"compressed":true,', b""))
    assert b"compressed" not in (home / "store/archive.json").read_bytes()
    (fresh := Commands(tmp_path / "fresh"))("rebuild", "--from", home / "store", "--key-file", key)
    assert fresh("ls", "--json").json["holdings"]


def test_free_keeps_a_spare_copy_of_the_key(archive, tree, tmp_path):
    archive.add_store("locked", tmp_path / "locked", key_file=tmp_path / "the.key")
    (tree / "spare").write_bytes((tmp_path / "the.key").read_bytes())
    archive.put(tree)
    archive.migrate()
    list(archive.free("tree", tree))
    assert list(trees.files_in(tree)) == ["spare"]

"""Follow the advice in each message about a fault, and check that the fault is gone afterwards."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest

import longhold as package
from longhold.cli import cli
from tests.support import trees
from tests.support.faults import TWO_STORES, flip_at, lose_catalog, pack_with, packs_in, records_in, rot
from tests.support.packages import bag, write

CONTENT = b"content that gets damaged"
COMMAND = re.compile(r"`longhold ([^`]+)`")


def test_every_command_and_option_that_a_message_names_exists():
    texts = (
        "".join(
            part.value if isinstance(part, ast.Constant) else "1" for part in getattr(node, "values", [node])
        )
        for file in Path(package.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    )
    named = {advice for text in texts for advice in COMMAND.findall(text)}
    assert len(named) > 50
    for advice in named:
        command, words = cli, advice.split()
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, advice
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert {word for word in words if word.startswith("--")} <= known, advice


@pytest.fixture
def data(tmp_path):
    return trees.build(tmp_path / "data", {"file": CONTENT, "other": b"content that stays intact"})


@pytest.fixture
def follow(longhold):
    def follow(result, start, *more, code=0):
        """Run the first command in the output that starts with these words."""
        advised = [
            command for command in COMMAND.findall(result.out + result.err) if command.startswith(start)
        ]
        assert advised, result
        return longhold(*shlex.split(advised[0]), *more, code=code)

    return follow


@pytest.fixture
def one_copy(longhold, home, data):
    """Put the data in an archive whose policy has a second store, which is still empty."""
    home.mkdir()
    (home / "longhold.toml").write_text(TWO_STORES)
    longhold("put", data)


@pytest.fixture
def two_copies(one_copy, longhold):
    longhold("migrate")


@pytest.mark.parametrize("command", ["verify", "diff"])
def test_a_missing_second_copy(one_copy, longhold, follow, data, command):
    words = ["verify"] if command == "verify" else ["diff", "data", data]
    follow(longhold(*words, code=1), "migrate")
    longhold(*words)


@pytest.mark.parametrize("harm", ["file", "pack", "record"])
@pytest.mark.parametrize("store", ["store", "second"])
def test_damage_to_one_copy(two_copies, longhold, follow, home, harm, store):
    damage(home / store, harm)
    follow(longhold("verify", code=1), "verify --repair")
    longhold("verify")


@pytest.mark.parametrize("harm", ["file", "pack", "record"])
def test_damage_that_diff_meets(two_copies, longhold, follow, home, data, harm):
    damage(home / "second", harm)
    follow(longhold("diff", "data", data, code=1), "migrate" if harm == "pack" else "verify --repair")
    longhold("diff", "data", data)


def damage(store, harm):
    if harm == "file":
        rot(store, CONTENT)
    elif harm == "pack":
        pack_with(store, CONTENT).unlink()
    else:
        flip_at(records_in(store)[0], 100)


@pytest.mark.parametrize("harm", ["file", "pack"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_lost_file_that_the_user_still_has(longhold, follow, home, data, out, harm, is_old):
    longhold("put", data)
    if is_old:
        (data / "file").write_bytes(b"newer")
        longhold("put", data)
        (data / "file").write_bytes(CONTENT)
    damage(home / "store", harm)
    result = longhold("verify", code=1)
    assert "put it into this holding again" in result.out
    longhold("put", data)
    follow(result, "verify --repair")
    longhold("verify")
    longhold("get", "data", "--version", 1, "--target", out)
    assert trees.files_in(out / "data") == trees.files_in(data)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_lost_file_that_nobody_has(longhold, follow, home, data, is_old):
    home.mkdir()
    (home / "longhold.toml").write_text("[deletion]\ngrace_days = 0\n")
    longhold("put", data)
    if is_old:
        (data / "file").write_bytes(b"newer")
        longhold("put", data)
    rot(home / "store", CONTENT)
    result = longhold("verify", code=1)
    follow(result, "rm", *([1, "data"] if is_old else ["data", data / "file"]), "--yes")
    longhold("purge")
    longhold("verify")


def test_a_lost_file_of_a_package(longhold, follow, home):
    home.mkdir()
    (home / "longhold.toml").write_text("[deletion]\ngrace_days = 0\n")
    longhold("deposit", sip := write("sip.zip", bag({"file": CONTENT})))
    rot(home / "store", CONTENT)
    result = longhold("verify", code=1)
    longhold("deposit", sip)
    follow(result, "rm --aip", 1, "bag-1", "--yes")
    longhold("purge")
    longhold("verify")


def test_a_source_that_migrate_finds_damaged(one_copy, longhold, follow, home):
    rot(home / "store", CONTENT)
    assert "data/file" in follow(longhold("migrate", code=3), "verify", code=1).out


@pytest.mark.parametrize("harm", ["nothing yet", "file", "pack", "record"])
def test_what_keeps_a_store_from_being_drained(one_copy, longhold, follow, home, harm):
    if harm != "nothing yet":
        longhold("migrate")
        damage(home / "second", harm)
    (home / "longhold.toml").write_text(TWO_STORES + '[policy]\ncopies = ["two"]\ndrain = ["one"]\n')
    follow(longhold("evict", code=3), "")
    longhold("evict")
    longhold("verify")


@pytest.mark.parametrize("harm", ["lost", "damaged", "old", "of another archive"])
def test_a_catalog_that_cannot_be_used(longhold, follow, home, data, tmp_path, harm):
    longhold("put", data, "--label", "first")
    shutil.copy(home / "catalog.db", tmp_path / "old")
    longhold("put", data)
    longhold("--home", tmp_path / "other", "put", data)
    lose_catalog(home)
    if harm == "damaged":
        (home / "catalog.db").write_bytes(b"no database" * 1000)
    elif harm != "lost":
        shutil.copy(tmp_path / ("old" if harm == "old" else "other/catalog.db"), home / "catalog.db")
    follow(longhold("put", data, code=1), "rebuild")
    longhold("diff", "data", data)


def test_a_catalog_that_is_lost_and_has_a_backup(longhold, follow, home, data):
    longhold("put", data)
    longhold("catalog", "backup")
    lose_catalog(home)
    follow(longhold("ls", code=1), "catalog restore")
    longhold("diff", "data", data)


def test_a_store_that_was_renamed(longhold, follow, home, data, out):
    longhold("put", data)
    (home / "longhold.toml").write_text('[stores.renamed]\nkind = "directory"\npath = "store"\n')
    follow(longhold("doctor", code=1), "rebuild")
    longhold("doctor")
    longhold("get", "data", "--target", out)


def test_records_that_a_rebuild_would_forget(longhold, follow, home, data):
    longhold("put", data, "--label", "first")
    longhold("put", data)
    flip_at(records_in(home / "store")[0], 100)
    result = longhold("rebuild", code=1)
    follow(follow(result, "verify", code=1), "verify --repair")
    longhold("rebuild")


def test_a_record_that_a_store_lacks(two_copies, longhold, follow, home, data):
    (home / "second").rename(home / "away")
    result = longhold("meta", "data", "--tag", "a:b")
    (home / "away").rename(home / "second")
    follow(result, "migrate")
    longhold("verify")


def test_a_deletion(longhold, follow, data):
    longhold("put", data)
    follow(longhold("rm", "data", "--yes"), "undelete --id")
    longhold("rm", "data", "--yes")
    follow(longhold("ls", "data", code=1), "undelete", "data")
    longhold("diff", "data", data)


def test_a_pause(longhold, follow, data):
    longhold("put", data)
    result = longhold("pause", "ingest")
    longhold("rm", "data", "--yes", code=1)
    follow(result, "resume")
    longhold("rm", "data", "--yes")


def test_a_job_that_no_worker_takes(longhold, follow, data):
    result = longhold("put", data, "--queue")
    for _ in range(3):  # One role lists the files, another stores them, and a third run ends the job.
        if "longhold run" in (status := longhold("status", 1)).out + status.err:
            follow(status, "run", "--once")
    assert longhold("status", 1, "--json").json["state"] == "done"
    assert "Done" in follow(result, "status").out


def test_a_lost_file_that_keeps_a_store_from_being_drained(one_copy, longhold, follow, home, data):
    rot(home / "store", CONTENT)
    (home / "longhold.toml").write_text(TWO_STORES + '[policy]\ncopies = ["two"]\ndrain = ["one"]\n')
    result = follow(longhold("evict", code=3), "migrate", code=3)
    follow(result, "verify --repair", code=1)
    result = follow(longhold("evict", code=3), "verify", code=1)
    assert "put it into this holding again" in result.out
    longhold("put", data)
    follow(result, "verify --repair")
    longhold("purge")
    longhold("evict")
    assert not packs_in(home / "store")


def test_doctor_and_the_list_of_accounts_notice_a_lost_catalog(longhold, follow, home, data):
    longhold("put", data)
    longhold("catalog", "backup")
    lose_catalog(home)
    assert "is missing" in longhold("user", "ls", code=1).err
    result = longhold("doctor", code=1)
    assert re.findall(r"^failed +(.*?):", result.out, re.MULTILINE) == ["catalog"]
    assert COMMAND.findall(result.out)[0] == "catalog restore"
    follow(result, "catalog restore")
    longhold("doctor")


def test_doctor_notices_that_the_backup_folder_is_gone(longhold, home, data, tmp_path):
    home.mkdir()
    (home / "longhold.toml").write_text(f'[backup]\npath = "{tmp_path}/disk/backups"\n')
    longhold("put", data)
    longhold("catalog", "backup")
    longhold("doctor")
    shutil.rmtree(tmp_path / "disk")
    assert re.search("^failed +backups: .* no longer exists", longhold("doctor", code=1).out, re.MULTILINE)


def test_closing_lines_say_what_a_user_needs_next(two_copies, longhold, home, data):
    assert "(job" not in longhold("verify", "--read-only").out
    (data / "scratch.tmp").touch()
    assert "name them with --exclude" in longhold("diff", "data", data, code=1).err
    rot(home / "second", CONTENT)
    assert "found damage in 1 file." in longhold("verify", code=1).out
    assert longhold("rm", "data", "other", "--dry-run").err.startswith("Dry run")
    longhold("rm", "data", "other", "--yes")
    assert "1 deletion is not purged yet" in longhold("purge").out


def test_a_backup_is_found_by_its_bare_name(longhold, home, data):
    longhold("put", data)
    longhold("user", "add", "ada", "--permission", "admin", "--no-password")
    longhold("catalog", "backup")
    (backup,) = (home / "backups").glob("catalog-*")
    lose_catalog(home)
    longhold("catalog", "restore", backup.name)
    assert "ada" in longhold("user", "ls").out


def test_health_agrees_at_once_with_a_check_and_with_a_repair(two_copies, longhold, follow, home):
    rot(home / "second", CONTENT)
    longhold("verify", code=1)
    result = longhold("health", code=1)
    assert result.out.startswith("Damaged copies in the store 'two'.")
    follow(result, "verify --repair")
    assert "Damaged" not in longhold("health", code=1).out


def test_a_yes_from_diff_says_if_the_only_copy_is_on_the_same_disk(longhold, home, data):
    longhold("put", data)
    notes = longhold("diff", "data", data).err
    assert ("only one copy" in notes, "same disk" in notes) == (True, True)
    (home / "longhold.toml").write_text(TWO_STORES.replace("[stores.one]", "[stores.disk]"))
    longhold("migrate")
    assert "only one copy" not in longhold("diff", "data", data).err

"""A holding stores each content once."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from longhold.client.transfer import Transfer
from longhold.client.version_reader import RemoteVersionReader
from longhold.errors import JobFailed, LongholdError
from tests.support import faults, packages, promises, trees
from tests.support.faults import packs_in
from tests.support.trees import SameAs, noise

BIG, MEDIUM, SMALL = noise(2_000_000, 1), noise(300_000, 2), noise(3000, 3)
NO_GRACE = "[deletion]\ngrace_days = 0\n"


@pytest.fixture
def project(tmp_path):
    return trees.build(tmp_path / "project", {"raw": {"big": BIG, "medium": MEDIUM}, "small": SMALL})


def times_stored(store, content):
    return sum(pack.read_bytes().count(content) for pack in packs_in(store))


def test_edits_moves_and_new_times_store_only_what_is_new(either, home, project):
    states, jobs = [], []
    for change in (
        lambda: None,
        lambda: (project / "notes").write_bytes(b"an edit"),
        lambda: (project / "raw").rename(project / "data"),
        lambda: os.utime(project / "data/big", (5, 5)),
        lambda: [path.chmod(0o600) for path in (project / "small", project / "data/medium")],
    ):
        change()
        jobs.append(either.put(project, snapshot=True))
        states.append(trees.describe(project))
    assert [times_stored(home / "store", content) for content in (BIG, MEDIUM, SMALL)] == [1, 1, 1]
    assert [job.tally.reused_size for job in jobs] == [0, 0, 2_300_000, 2_000_000, 303_000]
    assert [usage.used for usage in either.usage()] == [2_303_007]
    for number, state in enumerate(states, 1):
        assert either.get("project", target=f"out-{number}", version=number).state == "done"
        assert trees.describe(f"out-{number}/project") == state
    assert either.put("out-5/project", "project", keep_both=True).tally.reused_size == 2_303_007


@pytest.mark.parametrize("start_either", ["server"], indirect=True)
def test_a_client_does_not_upload_what_the_holding_has(either, project, monkeypatch):
    either.put(project)
    (project / "raw").rename(project / "data")
    sent, send = [], type(either._connection).send

    def counting(self, *arguments, body=None, **options):
        body = [*body] if hasattr(body, "__next__") else body
        sent.append(sum(map(len, body)) if isinstance(body, list) else len(body or b""))
        return send(self, *arguments, body=iter(body) if isinstance(body, list) else body, **options)

    monkeypatch.setattr(type(either._connection), "send", counting)
    assert either.put(project).tally.size == 2_300_000
    assert 0 < sum(sent) < 20_000


def test_equal_files_in_one_put_are_stored_once_and_come_back_apart(either, home, tmp_path, out):
    files = {"big": BIG, "medium": MEDIUM, "small": SMALL}
    links = {"big-link": SameAs("b/big"), "small-link": SameAs("b/small"), "other-link": SameAs("a/small")}
    tree = trees.build(tmp_path / "tree", {"a": files, "b": files, "c": files, **links})
    assert either.put(tree).state == "done"
    assert [times_stored(home / "store", content) for content in (BIG, MEDIUM, SMALL)] == [1, 1, 1]
    assert either.get("tree", target=out).state == "done"
    assert trees.describe(out / "tree") == trees.describe(tree)
    with open("tree.tar", "wb") as stream:
        either.get_stream("tree", output=stream)
    os.mkdir("untarred")
    subprocess.run(["tar", "-xf", "tree.tar", "-C", "untarred"], check=True)
    names = [
        {path: facts.get("names") for path, facts in trees.describe(top).items()}
        for top in (tree, "untarred/tree")
    ]
    assert names[0] == names[1]
    assert promises.restore_without_longhold(home / "store", tmp_path / "plain").returncode == 0
    assert trees.describe(
        next((tmp_path / "plain").glob("OUT/*/tree")) / tree.relative_to("/")
    ) == trees.describe(tree)


def test_files_that_differ_outside_their_samples_are_both_stored(either, tmp_path, out):
    content = {"one": BIG, "two": BIG[:9000] + b"x" + BIG[9001:]}
    assert either.put(trees.build(tmp_path / "tree", content)).tally.reused_size == 0
    either.get("tree", target=out)
    assert trees.files_in(out / "tree") == content


@pytest.mark.parametrize("start_either", ["server"], indirect=True)
def test_a_client_cannot_refer_to_the_content_of_another_holding(either, tmp_path, monkeypatch):
    other = trees.build(tmp_path / "other", {"file": BIG[:9000] + b"x" + BIG[9001:]})
    either.put(other)
    either.put(trees.build(tmp_path / "own", {"file": BIG}))
    monkeypatch.setattr(RemoteVersionReader, "reusable_digests", lambda _, digests: set(digests))
    monkeypatch.setattr(Transfer, "confirm_content", lambda _, digests: set(digests))
    with pytest.raises(LongholdError, match="content that the holding does not have"):
        either.put(other, "own", keep_both=True)
    assert either.holding("own").newest.number == 1


@pytest.mark.parametrize("start_either", ["server"], indirect=True)
def test_a_client_of_format_1_is_told_to_upgrade(either, project, out, monkeypatch):
    either.put(project)
    monkeypatch.setattr("longhold.client.remote_archive.FORMAT_VERSION", 1)
    with pytest.raises(LongholdError, match="too old"):
        either.get("project", target=out)


def test_another_holding_stores_the_content_again(archive, home, project):
    archive.put(project, "one")
    archive.put(project, "two")
    assert times_stored(home / "store", BIG) == 2


@pytest.mark.parametrize("fate", ["healable", "rotten", "missing", "deleted"])
def test_content_that_cannot_be_relied_on_is_stored_again(fate, either, home, project, out):
    either.put(project)
    (pack,) = packs_in(home / "store")
    if fate == "healable":
        faults.damage(pack, lambda old: old.replace(BIG[:99], bytes(99)))
    elif fate == "rotten":
        faults.rot(home / "store", BIG)
    elif fate == "missing":
        pack.unlink()
    else:
        either.delete("project", [project / "raw/big"])
    (project / "raw/big").rename(project / "moved")
    job = either.put(project / "moved", "project")
    assert (job.state, job.tally.reused_size) == ("done", 0)
    assert either.get("project", [project / "moved"], target=out).state == "done"
    assert (out / "project/moved").read_bytes() == BIG


def test_content_is_stored_again_if_a_purge_begins_to_rewrite_its_pack(open_archive, home, project):
    purges = []

    def purge_once():
        if purges:
            purges.pop().purge()

    archive = open_archive(NO_GRACE, faults.on("written", purge_once))
    archive.put(project)
    archive.delete("project", [project / "small"])
    shutil.copy(project / "raw/big", project / "copy")
    purges.append(open_archive())
    assert archive.put(project / "copy", "project").tally.reused_size == 0
    assert archive.purge().state == "done"
    assert promises.files_of(archive, "project")["copy"] == BIG
    promises.check_sound(archive)


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_purge_keeps_content_until_its_last_entry_goes(is_rebuilt, open_archive, home, project):
    archive = open_archive(NO_GRACE)
    archive.put(project)
    for name in ("second", "third"):
        shutil.copy(project / "raw/big", project / name)
        archive.put(project)
    for path, times in (("raw", 1), ("small", 1), ("third", 1), ("second", 0)):
        assert promises.files_of(archive, "project")["second"] == BIG
        if is_rebuilt:
            archive.close()
            faults.lose_catalog(home)
            (archive := open_archive()).rebuild()
        archive.delete("project", [project / path])
        assert archive.purge().state == "done"
        assert times_stored(home / "store", BIG) == times
        promises.check_sound(archive)
    assert not any(usage.used for usage in archive.usage())


def test_an_emptied_holding_takes_its_folder_again_without_a_label(archive, project):
    archive.put(project)
    archive.delete("project", [project])
    assert archive.put(project).label == "project"


def test_a_quota_counts_only_what_is_stored(archive, project):
    archive.put(project)
    archive.set_quota(archive.holding("project").group, 2_400_000)
    (project / "raw").rename(project / "data")
    assert archive.put(project).state == "done"
    (project / "new").write_bytes(noise(200_000, 7))
    with pytest.raises(JobFailed, match="quota"):
        archive.put(project)


def test_a_corrected_package_stores_only_the_correction(open_archive, home, tmp_path):
    archive, files = open_archive(NO_GRACE), {"big": BIG, "same": BIG, "small": SMALL}
    for title in (b"Teh title", b"The title"):
        ticket = archive.deposit(packages.write("package.zip", files | {"title": title}), identifier="asset")
    assert ticket.job.tally.reused_size == 4_003_000
    archive.delete("asset", aip=1)
    assert archive.purge().state == "done"
    assert [times_stored(home / "store", content) for content in (BIG, SMALL, b"Teh title")] == [1, 1, 0]
    assert (files | {"title": b"The title"}).items() <= packages.retrieved(archive, "asset").items()
    promises.check_sound(archive)


def test_the_standard_tools_of_the_readme_give_every_file(open_archive, home, project, tmp_path):
    archive = open_archive(NO_GRACE)
    archive.put(project)
    archive.delete("project", [project / "small"])
    moved = shutil.copytree(project, tmp_path / "with spaces & signs")
    shutil.copy(moved / "small", moved / "small again")
    archive.put(moved, "project", keep_both=True)
    archive.delete("project", [project])
    archive.purge()
    promises.check_with_outside_tools(home / "store")

    readme = (home / "store/README.txt").read_text().partition("STANDARD TOOLS")[2].partition("RESTORE")[0]
    script = "\n".join(line for line in readme.splitlines() if line.startswith("    "))
    os.mkdir("bags")
    variables = {"STORE": str(home / "store"), "PATH": "/usr/bin:/bin"}
    variables |= {"HOLDING": archive.holding("project").uid, "VERSION": "2"}
    done = subprocess.run(["sh", "-ec", script], cwd="bags", env=variables, capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
    assert trees.files_in(Path(f"version{moved}")) == trees.files_in(moved)

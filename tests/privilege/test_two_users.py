"""Two real system users, served by root and by a service account that could read and write anything."""

import os
import pwd
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import packages, trees
from tests.support.commands import need
from tests.support.faults import Gate, on
from tests.support.waiting import wait_for
from tests.support.web import SYSTEM_USERS, give

pytestmark = pytest.mark.usefixtures("as_root")

WORKERS = ("index", "transfer-put", "transfer-get", "auditor")
ANN, BOB = SYSTEM_USERS
SERVICE = pwd.getpwnam("nobody")
_CAPABILITIES = "+dac_override,+chown"
AS_SERVICE = ["setpriv", f"--reuid={SERVICE.pw_uid}", f"--regid={SERVICE.pw_gid}", "--clear-groups"]
AS_SERVICE += ["--inh-caps", _CAPABILITIES, "--ambient-caps", _CAPABILITIES]
DENIED = "permission denied"


def uid(user):
    return pwd.getpwnam(user).pw_uid


def restrict(path, *entries):
    """Set a POSIX access control list. Each entry is a tag, rights and an id."""
    packed = b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", struct.pack("<I", 2) + packed)


class Users:
    def __init__(self, site, longhold, way, monkeypatch):
        self.site, self.way, self._longhold = site, way, longhold
        self.prefix = AS_SERVICE if way == "service" else ()
        need("setpriv")
        monkeypatch.setenv("LONGHOLD_FILES_ROOTS", str(site.root))
        monkeypatch.setenv("LONGHOLD_FILES_CHOWN", "true")
        site.start(["web", "loader", "retriever"], files__allow_root=False)
        self.ann = site.account("ann", groups=["anns"], system_user=ANN)
        self.bob = site.account("bob", groups=["bobs"], system_user=BOB)
        private = {"secret": b"ann's secret", "open": {"inner": b"behind a closed door"}}
        self.anns = give(trees.build(site.root / "ann", private), ANN, 0o700)
        self.bobs = give(trees.build(site.root / "bob", {"own": {"secret": b"bob's own"}}), BOB, 0o700)

    def work(self, *roles, once=False):
        prefix = self.prefix
        log = {} if once else {"stderr": subprocess.DEVNULL}
        if once and not prefix:
            return self.site.archive.run(roles, once=True)
        worker = self._longhold.start("run", *(roles or WORKERS), *["--once"] * once, prefix=prefix, **log)
        return self._longhold.finish(worker) if once else None

    def stored(self):
        return b"".join(pack.read_bytes() for pack in self.site.home.glob("store/packs/*/*"))


@pytest.fixture(params=["root", "service"])
def users(request, site, longhold, monkeypatch):
    return Users(site, longhold, request.param, monkeypatch)


def test_neither_reads_overwrites_or_learns_of_the_others_files(users, reachable):
    users.work()
    bob, anns, bobs, root = users.bob, users.anns, users.bobs, users.site.root
    (anns / "link").symlink_to(bobs)
    (bobs / "to-ann").symlink_to(anns)
    (bobs / "outside").symlink_to(trees.build(reachable / "outside", {"f": b"not under a root"}))
    shared = give(
        trees.build(root / "shared", dict.fromkeys(("public", "private", "granted", "barred"), b"x")), ANN
    )
    (shared / "private").chmod(0o600)
    restrict(shared / "granted", (1, 6, -1), (2, 4, uid(BOB)), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    restrict(shared / "barred", (1, 6, -1), (2, 0, uid(BOB)), (4, 4, -1), (16, 4, -1), (32, 4, -1))

    # The answer reveals neither whether a path exists nor where a link there leads.
    hidden = [anns / "secret", anns / "absent", anns / "open/inner", anns / "link/own"]
    assert bob.put(*hidden, label="x", state="failed")["findings"] == dict.fromkeys(map(str, hidden), DENIED)
    assert bob.put(bobs / "to-ann/secret", label="x", state="failed")["findings"] == {
        f"{anns}/secret": DENIED
    }
    assert (
        "outside the folders" in bob.put(bobs / "outside/f", state="failed")["findings"][f"{bobs}/outside/f"]
    )
    whole = bob.put(root, label="all", state="partial")
    refused = {path for path, reason in whole["findings"].items() if reason == DENIED}
    assert refused == {str(anns), f"{shared}/private", f"{shared}/barred"}
    assert b"ann's secret" not in users.stored()
    assert b"closed door" not in users.stored()
    assert DENIED in bob.run("/diffs", "failed", holding=whole["holding"], path=anns / "secret")["error"]

    mine = bob.put(bobs / "own/secret", label="mine")["holding"]
    sticky = give(trees.build(root / "sticky", {"secret": b"ann's too"}), ANN, 0o1777)
    before = [trees.describe(folder) for folder in (anns, shared)], trees.files_in(sticky)
    for target in (
        anns,
        anns / "open",
        anns / "new",
        bobs / "to-ann",
        shared,
        shared / "new",
        sticky,
        bobs / "outside",
    ):
        bob.run("/gets", "failed", holding=mine, target=target, overwrite=True)
    assert ([trees.describe(folder) for folder in (anns, shared)], trees.files_in(sticky)) == before
    assert os.listdir(reachable / "outside") == ["f"]


def test_restored_files_are_the_requesters_and_have_no_privilege(users):
    users.work()
    tree = trees.build(users.site.root / "roots", trees.SAMPLE)
    (tree / "notes.txt").chmod(0o6755)
    os.setxattr(tree / "notes.txt", "user.kept", b"yes")
    os.setxattr(tree / "notes.txt", "security.capability", struct.pack("<5I", 0x02000001, 1 << 7, 0, 0, 0))
    (tree / "raw").chmod(0o555)
    holding = users.bob.put(tree)["holding"]
    os.chown(existing := trees.build(users.bobs / "existing", {}), SERVICE.pw_uid, SERVICE.pw_gid)
    existing.chmod(0o777)
    users.bob.run("/gets", holding=holding, target=(target := existing / "new/deep"))
    assert trees.files_in(target / "roots") == trees.files_in(tree)
    made = [path for path in existing.rglob("*") if users.way == "root" or not path.is_symlink()]
    assert {path.lstat().st_uid for path in made} == {uid(BOB)}
    assert (existing.stat().st_uid, existing.stat().st_mode & 0o7777) == (SERVICE.pw_uid, 0o777)
    facts = trees.describe(target / "roots")
    assert (facts[b"./notes.txt"]["mode"], facts[b"./raw"]["mode"]) == ("-rwxr-xr-x", "dr-xr-xr-x")
    assert facts[b"./notes.txt"]["xattrs"] == {"user.kept": b"yes"}
    assert facts[b"./twin.dat"]["names"] == [b"./raw/a.dat", b"./twin.dat"]
    users.bob.run("/diffs", holding=holding, path=tree)


@pytest.mark.parametrize("way", ["root", "service"])
def test_a_second_get_of_a_worker_writes_into_a_read_only_folder(site, longhold, monkeypatch, way):
    users = Users(site, longhold, way, monkeypatch)
    monkeypatch.setenv("LONGHOLD_FILES_CHOWN", "false")
    give(trees.build(users.bobs / "raw", {"a": b"1", "b": b"2"}), BOB, 0o555)
    users.work()
    get = {"holding": users.bob.put(users.bobs / "raw")["holding"], "target": users.bobs / "back"}
    for name in "ab":
        users.bob.run("/gets", paths=[f"raw/{name}"], **get)
    assert trees.files_in(users.bobs / "back/raw") == {"a": b"1", "b": b"2"}
    assert (users.bobs / "back/raw").stat().st_mode & 0o7777 == 0o555


def test_a_link_that_is_swapped_in_midway_gains_nothing(users):
    bob, bobs, anns = users.bob, users.bobs, users.anns
    give(trees.build(bobs / "two", {"secret": b"plain", "other": b"stays"}), BOB)
    job = bob.post("/puts", paths=[bobs], label="h")
    users.work("index", once=True)
    shutil.rmtree(bobs / "own")
    (bobs / "own").symlink_to(anns)
    (bobs / "two/secret").unlink()
    (bobs / "two/secret").symlink_to(anns / "secret")
    users.work("transfer-put", once=True)
    assert bob.ended(job)["state"] == "partial"
    assert b"stays" in users.stored()
    assert b"ann's secret" not in users.stored()


def test_the_archives_own_folders_are_closed_even_to_root(site, reachable, tmp_path):
    site.home = site.root / "archive"
    (config := site.root / "settings.toml").write_text(
        f"[stores.disk]\nkind = 'directory'\npath = '{site.root}/store'"
    )
    ada = site.start(config=config).account("ada")
    mirror = trees.build(
        site.root / "mirror", {"archive": {"planted": b"1"}, "settings.toml": b"2", "fine": b"3"}
    )
    holding = ada.put(*mirror.iterdir(), label="m")["holding"]
    own = [site.home / "catalog.db", site.root / "store/packs", config]
    assert set(ada.put(*own, label="x", state="failed")["findings"].values()) == {
        "the path is part of the archive itself"
    }
    whole = ada.put(site.root)["holding"]
    assert {
        entry["path"].split("/")[len(site.root.parts)] for entry in ada.all(f"/holdings/{whole}/entries")[1:]
    } == {"mirror"}
    assert "part of the archive" in ada.run("/gets", "failed", holding=holding, target=site.home)["error"]
    refused = ada.run("/gets", "partial", holding=holding, target=site.root, overwrite=True)["findings"]
    assert refused.keys() == {str(site.home), f"{site.home}/planted", str(config)}
    assert (site.root / "fine").exists()
    assert not (site.home / "planted").exists()


@pytest.mark.parametrize(
    ("settings", "system_user", "message"),
    [
        ({"files__allow_root": False}, "root", "turn on the setting files.allow_root"),
        (
            {"files__check_permissions": False},
            "no-such-user",
            "'no-such-user', but the server's machine has no such user",
        ),
        ({"files__roots": []}, ANN, "--root DIR"),
    ],
)
def test_a_job_without_usable_rights_fails_and_says_why(site, settings, system_user, message):
    account = site.start(**settings).account("ada", system_user=system_user)
    assert message in account.put(trees.build(site.root / "s", {"f": b"1"}), state="failed")["error"]


def test_the_child_drops_root_permanently_holds_no_secret_and_may_be_stopped(site, monkeypatch):
    monkeypatch.setenv("LONGHOLD_LDAP_BIND_PASSWORD", "a-server-secret")
    gate = Gate()
    ann = site.start(wrap_store=on("chunk", gate)).account("ann", system_user=ANN)
    tree = give(trees.build(site.root / "s", {"large": trees.noise(8 * 2**20)}), ANN, 0o700)
    job = ann.post("/puts", paths=[tree])
    gate.wait()
    try:
        (child,) = wait_for(lambda: (found := _children_of(ANN)) and len(found) == 1 and found)
        status = dict(
            line.split(":\t")
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines()
            if ":\t" in line
        )
        assert (set(child.uids()), set(child.gids())) == ({uid(ANN)}, {pwd.getpwnam(ANN).pw_gid})
        assert status["Groups"].split() == list(map(str, os.getgrouplist(ANN, pwd.getpwnam(ANN).pw_gid)))
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
        assert os.stat(f"/proc/{child.pid}/mem").st_uid == 0
        assert not any(name.startswith("LONGHOLD") for name in child.environ())
        assert [file.path for file in child.open_files()] == [f"{tree}/large"]
        child.send_signal(signal.SIGSTOP)
    finally:
        gate.open()
    assert ann.ended(job)["state"] == "done"
    assert "stopped unexpectedly" in "".join(step["detail"] for step in ann.all(f"/jobs/{job['id']}/steps"))


def _children_of(user):
    found = []
    for child in psutil.Process().children(recursive=True):
        try:
            if child.uids().real == uid(user) and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def test_a_service_account_without_checks_or_chown_says_so(site, longhold, monkeypatch):
    users = Users(site, longhold, "service", monkeypatch)
    monkeypatch.setenv("LONGHOLD_FILES_CHECK_PERMISSIONS", "false")
    monkeypatch.setenv("LONGHOLD_FILES_CHOWN", "false")
    users.work()
    holding = users.bob.put(users.anns / "open")["holding"]
    job = users.bob.run("/gets", holding=holding, target=users.bobs)
    assert "belong to longhold's service account" in job["findings"][None]
    assert (users.bobs / "open/inner").stat().st_uid == SERVICE.pw_uid
    (users.bobs / "own/secret").chmod(0o600)
    private = {"holding": users.bob.put(users.bobs / "own")["holding"], "target": users.bobs / "back"}
    assert (
        "you would not be able to read"
        in users.bob.run("/gets", "partial", **private)["findings"][f"{users.bobs}/back/own/secret"]
    )
    assert users.bob.run("/gets", **private)["tally"]["unchanged"] == 1
    advice = longhold.finish(longhold.start("doctor", prefix=AS_SERVICE), code=0).out
    assert "every account can read and write all" in advice


def test_the_nlds_chown_helper_gets_its_arguments_without_a_shell(site, longhold, monkeypatch, reachable):
    users = Users(site, longhold, "service", monkeypatch)
    helper = reachable / "chown nlds; false"
    helper.write_text('#!/bin/sh\nexec chown "$1:$2" "$3"\n')
    helper.chmod(0o755)
    monkeypatch.setenv("LONGHOLD_FILES_CHOWN_COMMAND", str(helper))
    users.work()
    holding = users.bob.put(users.bobs / "own")["holding"]
    users.bob.run("/gets", holding=holding, target=users.bobs / "$(a b)")
    assert (users.bobs / "$(a b)/own/secret").stat().st_uid == uid(BOB)
    helper.write_text("#!/bin/sh\necho not today >&2\n")
    findings = users.bob.run("/gets", "partial", holding=holding, target=users.bobs / "again")["findings"]
    assert "owner (files.chown_command) failed: not today" in findings[f"{users.bobs}/again/own/secret"]


def test_neither_learns_of_the_others_holdings_jobs_tickets_or_dips(site, nlds_for):
    ann = site.start().account("ann", groups=["anns"], system_user=ANN)
    bob = site.account("bob", groups=["bobs"], system_user=BOB)
    tree = give(trees.build(site.root / "ann", {"secret": b"1"}), ANN, 0o700)
    put = ann.put(tree, label="plans", tags={"k": "v"})
    ticket = ann.deposit(packages.write("sip.zip", packages.uof()))
    holding, asset = put["holding"], ann.all("/assets")[0]["id"]
    dip = ann.run(f"/assets/{asset}/dips")["id"]

    for path, query in (
        ("/holdings", {}),
        ("/holdings", {"owner": "ann"}),
        ("/holdings", {"group": "anns"}),
        ("/jobs", {}),
        ("/jobs", {"owner": "ann"}),
        ("/tickets", {"name": "sip.zip"}),
        ("/assets", {}),
        ("/entries", {"pattern": "*"}),
        ("/search", {"q": "strassen"}),
    ):
        assert (bool(ann.all(path, **query)), bob.all(path, **query)) == (True, [])
    for method, path, number, body in (
        *(
            ("GET", f"/holdings/N{end}", holding, None)
            for end in ("", "/versions", "/entries", f"/files{tree}/secret")
        ),
        *(("GET", f"/assets/N{end}", asset, None) for end in ("", "/packages", "/aips/1", "/metadata")),
        *(("GET", f"/jobs/N{end}", put["id"], None) for end in ("", "/steps", "/findings")),
        *(("POST", f"/jobs/N/{end}", put["id"], None) for end in ("cancel", "retry")),
        *((method, "/dips/N", dip, None) for method in ("GET", "DELETE")),
        ("GET", "/tickets/N", ticket["id"], None),
        ("PATCH", "/holdings/N", holding, lambda _: {"label": "mine"}),
        ("POST", "/assets/N/dips", asset, None),
        ("POST", "/puts", holding, lambda one: {"holding": one, "paths": ["/x"]}),
        ("POST", "/gets", holding, lambda one: {"holding": one, "target": "/x"}),
        ("POST", "/diffs", holding, lambda one: {"holding": one, "path": "/x"}),
        ("POST", "/verifications", holding, lambda one: {"holding": one}),
    ):
        theirs, absent = (
            bob(method, path.replace("/N", f"/{job_id}"), 404, json=body and body(job_id)).json()["detail"]
            for job_id in (number, 999)
        )
        assert theirs == absent.replace("999", str(number))
    assert (
        "another owner" in bob.deposit(packages.write("2.zip", packages.uof(title="Mine")), "error")["error"]
    )
    bob.put(give(trees.build(site.root / "bob", {"f": b"2"}), BOB), label="plans")

    nlds = nlds_for(bob)
    for command in (("list", "-i", holding), ("find", "-p", tree / "secret"), ("stat", "-i", put["id"])):
        assert "ann" not in nlds(*command, "-A", code=2).err.replace(str(tree), "")
    assert (
        "No holding" in nlds.run("get", "-A", "-i", holding, tree / "secret", state="FAILED")["warnings"][0]
    )
    assert [path.stat().st_mode & 0o077 for path in site.home.glob("download/*")] == [0]


def test_a_closed_file_is_closed_under_any_name(site):
    (config := site.root / "settings.toml").write_text("ldap.bind_password = 'a-server-secret'")
    ada = site.start(config=config).account("ada")
    os.link(config, site.root / "twin")
    assert (
        "part of the archive" in ada.put(site.root / "twin", state="failed")["findings"][f"{site.root}/twin"]
    )
    holding = ada.put(trees.build(site.root / "s", {"twin": b"other"}) / "twin", label="h")["holding"]
    ada.run("/gets", "failed", holding=holding, target=site.root, overwrite=True)
    assert (site.root / "twin").samefile(config)


def test_a_link_that_is_swapped_in_during_a_get_gains_nothing(users):
    bob, bobs = users.bob, users.bobs
    users.site.archive.put(bobs / "own")
    users.site.archive.users.change("bob", groups=["root"])
    (holding,) = bob.all("/holdings")
    job = bob.post("/gets", holding=holding["id"], target=bobs / "out", overwrite=True)
    archive = users.site.archive
    plan = "import sys; from longhold import Archive; from longhold.catalog.tasks import Queued\n"
    plan += "with Archive(sys.argv[1]) as archive: archive._app.worker.run_next(Queued('transfer-get'))"
    subprocess.run([*users.prefix, sys.executable, "-c", plan, archive.home], check=True)
    (bobs / "out/own").rmdir()
    (bobs / "out/own").symlink_to(users.anns)
    users.work("transfer-get", once=True)
    assert bob.ended(job)["state"] == "failed"
    assert (users.anns / "secret").read_bytes() == b"ann's secret"
    assert users.anns.stat().st_uid == uid(ANN)


def test_a_service_account_shares_no_rights_and_finishes_what_earlier_gets_left(site, longhold, monkeypatch):
    users = Users(site, longhold, "service", monkeypatch)
    users.work()
    bob, bobs = users.bob, users.bobs
    itself = site.account("service", system_user=SERVICE.pw_name)
    assert set(itself.put(bobs / "own", state="failed")["findings"].values()) == {DENIED}

    holding = bob.put(bobs / "own")["holding"]
    # A worker that dies just after creating the directory leaves it like this.
    give(trees.build(bobs / "cut/own", {}), SERVICE.pw_name, 0o700)
    os.chown(bobs / "cut", uid(BOB), -1)
    bob.run("/gets", holding=holding, target=bobs / "cut/")
    assert {path.stat().st_uid for path in (bobs / "cut").rglob("*")} == {uid(BOB)}

    (sticky := site.root / "sticky").mkdir()
    sticky.chmod(0o1777)
    bob.run("/gets", holding=bob.put(bobs / "own/secret")["holding"], target=sticky)
    assert [(path.name, path.stat().st_uid) for path in sticky.iterdir()] == [("secret", uid(BOB))]
